//! What the pool does for shares that are confined to its HSMs.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use quorate_math::p256::{Point, PointError, Product};
use quorate_protocol::Secret;

use crate::member::{Engine, Fault, Job, Member};
use crate::{Hsm, HsmError, Pool, Scrutiny, State, Withheld};

/// A point to multiply by the HSM's key, whose public key is `anchor`.
#[derive(Clone, Copy)]
struct Derivation<'a> {
    anchor: &'a Point,
    point: &'a Point,
}

impl Engine for Hsm {
    fn clock() -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }
}

impl Job<Hsm> for Derivation<'_> {
    type Output = Point;
    /// Few enough for a slow HSM to finish within its timeout.
    const SLICE: usize = 4;

    fn run(hsm: &Hsm, jobs: &[Self]) -> Result<Vec<Point>, Fault> {
        if !hsm.config.shares {
            return Err(Fault::Incapable);
        }
        Ok(hsm.multiply(jobs[0].anchor, jobs.iter().map(|job| job.point))?)
    }
}

impl Pool {
    /// The calls that the HSMs serve at once.
    pub fn hsm_sessions(&self) -> usize {
        self.hsms.width
    }

    /// Whether any HSM is for confined shares.
    pub fn confines(&self) -> bool {
        self.share_hsms().next().is_some()
    }

    /// Whether there are such HSMs, and a new share could go into all of them.
    pub fn can_confine(&self) -> bool {
        self.confines() && self.share_hsms().all(Member::is_in_service)
    }

    fn share_hsms(&self) -> impl Iterator<Item = &Member<Hsm>> {
        self.hsms.members.iter().filter(|member| member.engine.config.shares)
    }

    /// Whether an HSM that is in service has the key, as far as is known.
    pub fn can_serve(&self, anchor: &[u8; 65]) -> bool {
        self.share_hsms().any(|it| it.is_in_service() && !it.engine.lacks(anchor))
    }

    /// The points times a confined share, one after another. `offsets` are their products with the
    /// share's part in software, and `anchor` is the public key of its part in the HSMs.
    pub fn mul_confined(
        &self,
        anchor: &[u8; 65],
        offsets: &[Product<'_>],
        scrutiny: Scrutiny,
    ) -> Result<Result<Vec<u8>, PointError>, Withheld> {
        let anchor = &Point::decode(anchor).map_err(|_| Withheld)?;
        // An HSM may not check that a point is on the curve.
        let points: Vec<_> = match offsets.iter().map(|it| Point::decode(it.point)).collect() {
            Ok(points) => points,
            Err(error) => return Ok(Err(error)),
        };
        let jobs = Vec::from_iter(points.iter().map(|point| Derivation { anchor, point }));
        let parts = self.hsms.spread(&jobs, |member, jobs, products| {
            for at in self.fraction.sample(scrutiny, jobs.len()) {
                check_under_blinding(member, jobs[at], &products[at]);
            }
        })?;
        let mut sums = Vec::new();
        for (part, offset) in parts.iter().zip(self.mul(offsets, scrutiny)?) {
            let offset = offset.and_then(|it| Point::decode(&it)).map_err(|_| Withheld)?;
            sums.extend(part.add(&offset).encode().ok_or(Withheld)?);
        }
        Ok(Ok(sums))
    }

    /// Puts a private key into every HSM, or into none. The error is for people.
    pub fn store(&self, label: &str, private: &Secret) -> Result<(), String> {
        if !self.confines() {
            return Err("node.toml names no HSM for shares".into());
        }
        for member in self.share_hsms() {
            if let State::Failed(why) | State::Disabled(why) = member.report().state {
                return Err(format!("{}: {why}", member.name));
            }
        }
        for (at, member) in self.share_hsms().enumerate() {
            let Err(error) = member.engine.store(label, private) else { continue };
            let why = format!("{}: {error}", member.name);
            // A token that is full can still use the keys that it has.
            if !matches!(error, HsmError::Call { .. }) {
                member.take_out(error.into());
            }
            // The next try brings another key. A sweep takes this one if it stays.
            for earlier in self.share_hsms().take(at) {
                let _ = earlier.engine.discard(label, private);
            }
            return Err(why);
        }
        Ok(())
    }

    /// Destroys the keys whose label `is_doomed`, and notes which of `anchors` each HSM lacks.
    pub fn sweep(&self, anchors: &BTreeSet<[u8; 65]>, is_doomed: impl Fn(&str) -> bool) {
        for member in self.hsms.members.iter().filter(|member| member.is_in_service()) {
            if let Err(error) = member.engine.sweep(anchors, &is_doomed) {
                member.take_out(error.into());
            }
        }
    }
}

/// No other engine has the key. But the HSM cannot relate `r·P + s·G` to `P`, so it cannot make a wrong
/// product with the one agree with its product with the other (Blum, Luby and Rubinfeld, 1990).
/// Without `s·G`, whose product the anchor gives, any key would pass.
fn check_under_blinding(member: &Member<Hsm>, job: Derivation<'_>, product: &Point) {
    let (r, s) = rand::random();
    let blinded = Derivation { point: &job.point.mul(&r).add(&Point::mul_generator(&s)), ..job };
    let expected = product.mul(&r).add(&job.anchor.mul(&s));
    match member.run(&[blinded]) {
        Some(again) if again[0] == expected => member.note(|it| it.checked += 1),
        Some(_) => member.take_out(Fault::Wrong("two of its results contradict each other".into())),
        None if member.is_in_service() => {
            member.take_out(Fault::Failed("it lost a key while it was being checked".into()));
        }
        None => {}
    }
}
