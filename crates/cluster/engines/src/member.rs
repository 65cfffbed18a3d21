//! One engine of a pool: its health, its measured speed and its queue.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tracing::{info, warn};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A measurement counts as twice as fast once it has been passed over this often, so that an
/// unlucky one does not stand for ever.
const FORGETTING: f64 = 2048.0;
/// Interruptions only ever add time, so a slow call raises the estimate by at most this factor.
const SLOWING: f64 = 1.125;
/// Lanes make the cost of a job depend on whether it comes alone, in a pair or in a batch.
const BATCH_SIZES: usize = 3;

/// What the scheduler needs of any engine, on the CPU or in an HSM.
pub(crate) trait Engine: Send + Sync {
    fn clock() -> Duration;

    fn retire(&self) {}
}

/// A piece of arithmetic that engines of type `E` can do.
pub(crate) trait Job<E: ?Sized>: Copy + Sync {
    type Output: PartialEq + Send;
    /// The most that one call of an engine takes.
    const SLICE: usize;

    fn kind(&self) -> Kind {
        Kind::Product
    }

    /// The job's cost, in proportion to its time among jobs of one kind.
    fn weight(&self) -> f64 {
        1.0
    }

    /// Takes at least one job.
    fn run(engine: &E, jobs: &[Self]) -> Result<Vec<Self::Output>, Fault>;
}

/// The classes of job whose speeds are measured apart.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Power,
    ShortPower,
    Product,
    Product25519,
}

/// Why an engine gave no result.
pub(crate) enum Fault {
    /// Another engine may have what this one lacks.
    Incapable,
    Failed(String),
    Wrong(String),
}

/// Whether an engine is given work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    InService,
    /// The engine failed, and is tested again after a pause.
    Failed(String),
    /// The engine gave a wrong result. The next might pass a test, so it stays out until a restart.
    Disabled(String),
}

/// What is known of one engine.
#[derive(Clone, Debug)]
pub struct Report {
    pub name: String,
    pub is_hsm: bool,
    pub state: State,
    /// An engine that it once contradicted, with nothing to show which of them was right.
    pub disputed_by: Option<String>,
    /// For an HSM, how many of the keys that it should hold are gone.
    pub missing_keys: usize,
    pub results: u64,
    pub checked: u64,
}

/// An engine, with the record of its health, speed and load.
pub(crate) struct Member<E: ?Sized> {
    pub(crate) name: String,
    pub(crate) engine: Arc<E>,
    /// The calls that it serves at once.
    pub(crate) width: usize,
    stats: Mutex<Stats>,
}

struct Stats {
    report: Report,
    running: usize,
    paces: [[Pace; BATCH_SIZES]; 4],
    pause: Duration,
    retry_at: Instant,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    /// The time that a job of weight one takes. Zero until it is measured.
    seconds: f64,
    passed_over: u32,
}

impl<E: Engine + ?Sized> Member<E> {
    pub(crate) fn new(name: &str, engine: Arc<E>, width: usize) -> Self {
        let report = Report {
            name: name.into(),
            is_hsm: false,
            state: State::InService,
            disputed_by: None,
            missing_keys: 0,
            results: 0,
            checked: 0,
        };
        let (paces, pause, retry_at) = (Default::default(), FIRST_PAUSE, Instant::now());
        let stats = Mutex::new(Stats { report, running: 0, paces, pause, retry_at });
        Self { name: name.into(), engine, width, stats }
    }

    /// A number in proportion to the time until the engine would be done with the jobs, if it is in
    /// service.
    pub(crate) fn bid<J: Job<E>>(&self, jobs: &[J]) -> Option<f64> {
        let mut stats = self.stats();
        let (is_in, turns) = (stats.report.state == State::InService, stats.running / self.width);
        let pace = stats.pace(jobs);
        pace.passed_over = pace.passed_over.saturating_add(1);
        let age = 1.0 + f64::from(pace.passed_over) / FORGETTING;
        is_in.then_some(pace.seconds / age * (turns + 1) as f64)
    }

    /// Runs and times the jobs, whatever its state.
    pub(crate) fn time<J: Job<E>>(&self, jobs: &[J]) -> Result<Vec<J::Output>, Fault> {
        self.stats().running += 1;
        let started = E::clock();
        let outputs = J::run(&self.engine, jobs);
        let took = E::clock().saturating_sub(started);
        let sample = took.as_secs_f64() / jobs.iter().map(J::weight).sum::<f64>();

        let mut stats = self.stats();
        stats.running -= 1;
        if outputs.is_ok() {
            let pace = stats.pace(jobs);
            let limit = if pace.seconds > 0.0 { pace.seconds * SLOWING } else { sample };
            *pace = Pace { seconds: sample.min(limit), passed_over: 0 };
        }
        outputs
    }

    /// A fault takes it out of service.
    pub(crate) fn run<J: Job<E>>(&self, jobs: &[J]) -> Option<Vec<J::Output>> {
        self.time(jobs).map_err(|fault| self.take_out(fault)).ok()
    }

    pub(crate) fn take_out(&self, fault: Fault) {
        let mut stats = self.stats();
        match (fault, &stats.report.state) {
            (Fault::Incapable, _) | (_, State::Disabled(_)) => {}
            (Fault::Wrong(why), _) => {
                warn!("the engine {} is disabled: {why}", self.name);
                stats.report.state = State::Disabled(why);
                self.engine.retire();
            }
            (Fault::Failed(why), before) => {
                if *before != State::Failed(why.clone()) {
                    warn!("the engine {} is out of service: {why}", self.name);
                }
                stats.report.state = State::Failed(why);
                stats.retry_at = Instant::now() + stats.pause;
            }
        }
    }

    pub(crate) fn is_due_for_retry(&self, now: Instant) -> bool {
        let stats = self.stats();
        matches!(stats.report.state, State::Failed(_)) && now >= stats.retry_at
    }

    /// Takes the outcome of a self-test.
    pub(crate) fn judge(&self, outcome: Result<(), Fault>) {
        let mut stats = self.stats();
        let was_out = matches!(stats.report.state, State::Failed(_));
        match outcome {
            Ok(()) if was_out => {
                info!("the engine {} is back in service", self.name);
                (stats.report.state, stats.pause) = (State::InService, FIRST_PAUSE);
            }
            Ok(()) => {}
            Err(fault) => {
                if was_out {
                    stats.pause = LONGEST_PAUSE.min(2 * stats.pause);
                }
                drop(stats);
                self.take_out(fault);
            }
        }
    }

    pub(crate) fn is_in_service(&self) -> bool {
        self.stats().report.state == State::InService
    }

    pub(crate) fn running(&self) -> usize {
        self.stats().running
    }

    pub(crate) fn note(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.stats().report);
    }

    pub(crate) fn report(&self) -> Report {
        self.stats().report.clone()
    }

    fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().unwrap()
    }
}

impl Stats {
    fn pace<E: ?Sized, J: Job<E>>(&mut self, jobs: &[J]) -> &mut Pace {
        &mut self.paces[jobs[0].kind() as usize][jobs.len().min(BATCH_SIZES) - 1]
    }
}
