//! The pool, and what it computes on the CPU.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use quorate_math::p256::Product;
use quorate_math::{Engine, Power, Residue};
use quorate_protocol::rsa::{Block, Extraction, WholeKey};

use crate::arithmetic::{Arithmetic, Encoded, Product25519};
use crate::member::{Fault, Job, Member};
use crate::reference::Reference;
use crate::scheduler::Scheduler;
use crate::{Fraction, Hsm, Report, Scrutiny, Withheld, self_test};

const NAMES: [&str; 4] = ["avx512-ifma", "avx2-fma", "aws-lc", Reference::NAME];
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// An HSM is tested this often, so that one that is gone is missed before it is needed.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Which engines a [`Pool`] has, and how often they check each other.
pub struct Settings<'a> {
    /// The threads that will call the engines on the CPU.
    pub workers: usize,
    pub cross_check: Fraction,
    /// The names of engines on the CPU to leave out.
    pub excluded: &'a [String],
    pub hsms: &'a [Arc<Hsm>],
}

/// Why a [`Pool`] could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("`exclude_engines` takes names from {}", NAMES.join(", "))]
    UnknownEngine,
    #[error("every engine is excluded, or has failed its self-test")]
    NoEngine,
}

/// All of a node's engines. It gives each job to the one that should finish first, and has others
/// check some results.
pub struct Pool {
    pub(crate) cpus: Scheduler<dyn Arithmetic>,
    pub(crate) hsms: Scheduler<Hsm>,
    pub(crate) fraction: Fraction,
}

impl Pool {
    /// Tests every engine. An HSM that fails is no error, since it may come back.
    pub fn start(settings: &Settings<'_>) -> Result<Arc<Self>, StartError> {
        if settings.excluded.iter().any(|name| !NAMES.contains(&name.as_str())) {
            return Err(StartError::UnknownEngine);
        }
        let native = |it: Engine| (it.name(), Arc::new(it) as Arc<dyn Arithmetic>);
        let mut engines = Vec::from_iter(Engine::available().map(native));
        engines.push((Reference::NAME, Arc::new(Reference)));
        let excluded =
            engines.extract_if(.., |(name, _)| settings.excluded.iter().any(|it| it == name));
        excluded.for_each(|(_, engine)| engine.retire());
        #[cfg(debug_assertions)]
        if let Some((_, first)) = engines.first_mut() {
            *first = crate::faulty::Faulty::if_asked_for(first.clone());
        }
        Self::of(engines, settings)
    }

    pub(crate) fn of(
        engines: Vec<(&str, Arc<dyn Arithmetic>)>,
        &Settings { workers, cross_check, hsms, .. }: &Settings<'_>,
    ) -> Result<Arc<Self>, StartError> {
        let cpus = engines.into_iter().map(|(name, engine)| Member::new(name, engine, workers));
        let hsms = hsms.iter().filter(|hsm| hsm.config.shares || hsm.config.holds_keys());
        let hsms =
            Vec::from_iter(hsms.map(|hsm| Member::new(&hsm.name(), hsm.clone(), hsm.sessions())));
        let pool = Arc::new(Self {
            cpus: Scheduler { members: cpus.collect(), width: workers },
            hsms: Scheduler { width: hsms.iter().map(|hsm| hsm.width).sum(), members: hsms },
            fraction: cross_check,
        });
        pool.cpus.members.iter().for_each(|member| member.judge(self_test::run(member)));
        pool.preferred().ok_or(StartError::NoEngine)?;
        pool.hsms.members.iter().for_each(|member| member.judge(member.engine.self_test()));

        let (weak, thread) = (Arc::downgrade(&pool), std::thread::Builder::new());
        thread.name("engines".into()).spawn(move || watch(&weak)).expect("a thread can be started");
        Ok(pool)
    }

    /// Computes each power, checking as many as `scrutiny` asks.
    pub fn pow(&self, jobs: &[Power<'_>], scrutiny: Scrutiny) -> Result<Vec<Residue>, Withheld> {
        self.compute(jobs, scrutiny)
    }

    /// A bad point fails alone.
    pub fn mul(&self, jobs: &[Product<'_>], scrutiny: Scrutiny) -> Result<Vec<Encoded>, Withheld> {
        self.compute(jobs, scrutiny)
    }

    /// As [`Self::mul`], on Curve25519.
    pub fn mul_25519(
        &self,
        jobs: &[Product25519<'_>],
        scrutiny: Scrutiny,
    ) -> Result<Vec<Option<[u8; 32]>>, Withheld> {
        self.compute(jobs, scrutiny)
    }

    /// The root of each block, in shared lanes. Every one is verified with its public key, so
    /// another engine is asked only about one that fails.
    pub fn roots(&self, jobs: &[(&WholeKey, &Block)]) -> Vec<Result<Vec<u8>, Withheld>> {
        let begun =
            Vec::from_iter(jobs.iter().map(|(key, block)| key.begin(block, &mut rand::rng()).ok()));
        let powers: Vec<_> = begun.iter().flatten().flat_map(|it| it.powers()).collect();
        let verify = |member: &Member<dyn Arithmetic>, results: Vec<Residue>| {
            let mut end = 0;
            let owns = Vec::from_iter(begun.iter().flatten().map(|extraction| {
                let start = end;
                end += extraction.powers().len();
                (extraction, start..end)
            }));
            let jobs = Vec::from_iter(owns.iter().map(|(it, own)| (*it, &results[own.clone()])));
            let mut finished = Extraction::finish_all(&jobs).into_iter().zip(owns);
            let settle = |begun: &Option<_>| {
                let (root, (extraction, own)) = begun.as_ref().and_then(|_| finished.next())?;
                if root.is_some() {
                    member.note(|report| report.checked += own.len() as u64);
                } else {
                    self.cpus.cross_check(member, (&powers, &results), &Vec::from_iter(own));
                    // It may be the only engine in service.
                    if member.is_in_service() && extraction.can_succeed() {
                        member.take_out(Fault::Wrong("a root failed its verification".into()));
                    }
                }
                root
            };
            Vec::from_iter(begun.iter().map(settle).map(|root| root.ok_or(Withheld)))
        };
        let roots = (!powers.is_empty()).then(|| self.cpus.run(&powers, verify).ok());
        roots.flatten().unwrap_or_else(|| vec![Err(Withheld); jobs.len()])
    }

    /// The numbers of RSA shares that the first engine in service gains by taking at once, most first.
    pub fn share_widths(&self) -> &'static [usize] {
        self.preferred().map_or(&[1], |member| member.engine.share_widths())
    }

    /// The first engine on the CPU that is in service.
    pub fn name(&self) -> &str {
        self.preferred().map_or("none", |member| &member.name)
    }

    /// The health of every engine: those on the CPU, and then the HSMs.
    pub fn reports(&self) -> Vec<Report> {
        let of_hsm = |member: &Member<Hsm>| Report {
            is_hsm: true,
            missing_keys: member.engine.missing_keys(),
            ..member.report()
        };
        let cpus = self.cpus.members.iter().map(Member::report);
        cpus.chain(self.hsms.members.iter().map(of_hsm)).collect()
    }

    fn preferred(&self) -> Option<&Member<dyn Arithmetic>> {
        self.cpus.members.iter().find(|member| member.is_in_service())
    }

    fn compute<J: Job<dyn Arithmetic>>(
        &self,
        jobs: &[J],
        scrutiny: Scrutiny,
    ) -> Result<Vec<J::Output>, Withheld> {
        self.cpus.spread(jobs, |member, jobs, outputs| {
            let chosen = self.fraction.sample(scrutiny, jobs.len());
            self.cpus.cross_check(member, (jobs, outputs), &chosen);
        })
    }

    pub(crate) fn retry(&self, now: Instant, is_heartbeat: bool) {
        for member in self.cpus.members.iter().filter(|it| it.is_due_for_retry(now)) {
            member.judge(self_test::run(member));
        }
        for member in &self.hsms.members {
            if member.is_due_for_retry(now) || (is_heartbeat && member.is_in_service()) {
                member.judge(member.engine.self_test());
            }
        }
    }
}

fn watch(pool: &Weak<Pool>) {
    let mut last_heartbeat = Instant::now();
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        let (Some(pool), now) = (pool.upgrade(), Instant::now()) else { return };
        let is_heartbeat = now >= last_heartbeat + HEARTBEAT;
        if is_heartbeat {
            last_heartbeat = now;
        }
        pool.retry(now, is_heartbeat);
    }
}
