//! What the pool does for keys that live whole in its HSMs. An error in text is for people.

use std::sync::Arc;

use quorate_catalog::pb::Provenance;
use quorate_catalog::{Key, KeyState, PublicKey};
use quorate_protocol::curve::signing::Message;
use quorate_protocol::curve::{self, MAX_BATCH};
use quorate_protocol::rsa::Block;
use quorate_protocol::{KeyId, Secret};

use crate::hsm::resident::{Input, Lookup, Material, Presence};
use crate::member::{Fault, Job, Kind, Member};
use crate::{Hsm, HsmError, Pool, State, Withheld};

const NO_TOKEN: &str = "node.toml names no HSM for whole keys";
/// A review of more keys lists the token once, and does not search it for each.
const MAX_SEARCHES: usize = 4;

/// What a caller wants of a resident key.
pub enum HsmTask {
    Sign(Block),
    Decrypt(Block),
    Ecdsa(Message),
    /// Encoded points, not yet checked.
    Multiply(Vec<u8>),
}

/// Why a resident key gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    Malformed,
    /// Every HSM is in service, and none has the key.
    NoKey,
    /// An HSM that has the key is in service, and did not get to it.
    Busy,
    Withheld,
}

#[derive(Clone, Copy)]
struct Use<'a> {
    key: &'a Arc<Key>,
    input: Input<'a>,
}

impl Job<Hsm> for Use<'_> {
    type Output = Vec<u8>;
    const SLICE: usize = 1;

    fn kind(&self) -> Kind {
        match self.input {
            Input::Sign(_) | Input::Decrypt(_) => Kind::Power,
            Input::Ecdsa(_) => Kind::ShortPower,
            Input::Multiply(_) => Kind::Product,
        }
    }

    fn run(hsm: &Hsm, jobs: &[Self]) -> Result<Vec<Vec<u8>>, Fault> {
        if !hsm.config.holds_keys() {
            return Err(Fault::Incapable);
        }
        jobs.iter().map(|job| Ok(hsm.serve(job.key, job.input)?)).collect()
    }
}

impl Pool {
    /// The verified result, from whichever HSM with the key should finish first.
    pub fn use_resident_key(&self, key: &Arc<Key>, task: &HsmTask) -> Result<Vec<u8>, Unserved> {
        let inputs = match task {
            HsmTask::Sign(block) => vec![Input::Sign(block)],
            HsmTask::Decrypt(block) => vec![Input::Decrypt(block)],
            HsmTask::Ecdsa(message) => vec![Input::Ecdsa(message)],
            HsmTask::Multiply(points) => each_point(key, points).ok_or(Unserved::Malformed)?,
        };
        let jobs = Vec::from_iter(inputs.into_iter().map(|input| Use { key, input }));
        let results = self.hsms.spread(&jobs, |member, jobs, _| {
            member.note(|report| report.checked += jobs.len() as u64);
        });
        results.map(|all| all.concat()).map_err(|Withheld| match self.held(key.id) {
            Some(_) => Unserved::Busy,
            None if self.key_hsms().all(Member::is_in_service) => Unserved::NoKey,
            None => Unserved::Withheld,
        })
    }

    /// How many HSMs for whole keys are in service.
    pub fn hsms_for_keys(&self) -> usize {
        self.key_hsms().filter(|member| member.is_in_service()).count()
    }

    /// The public half of the key, if an HSM in service holds it as far as is known.
    pub fn held(&self, key: KeyId) -> Option<PublicKey> {
        let mut in_service = self.key_hsms().filter(|member| member.is_in_service());
        in_service.find_map(|member| match member.engine.presence(key)? {
            Presence::Held(_, public) => Some(public),
            Presence::Absent | Presence::Lost(_) => None,
        })
    }

    /// The public half of the private key with this label, which must be the same in every HSM that
    /// has one.
    pub fn find_key(&self, label: &str) -> Result<PublicKey, String> {
        let mut found = Vec::new();
        for member in self.key_hsms() {
            match attempt(member, |hsm| hsm.describe(label).map(Some).or_else(none_if_absent))? {
                Some(public) if found.iter().any(|other| *other != public) => {
                    return Err("its HSMs hold different keys under that label".into());
                }
                public => found.extend(public),
            }
        }
        self.key_hsms().next().ok_or(NO_TOKEN)?;
        found.pop().ok_or_else(|| "none of its HSMs has a private key with the label".into())
    }

    /// Has the first HSM generate the key, and says whether it was still to be made.
    pub fn generate_key(&self, key: &Arc<Key>) -> Result<bool, String> {
        let is_made = key.hsm_label.as_ref().is_some_and(|label| self.find_key(label).is_ok());
        let first = self.key_hsms().next().ok_or(NO_TOKEN)?;
        if is_made { Ok(false) } else { attempt(first, |hsm| hsm.generate(key)).map(|()| true) }
    }

    /// Puts the key into every HSM, and says whether any lacked it.
    pub fn import_key(&self, key: &Arc<Key>, private: &Secret) -> Result<bool, String> {
        let private = Arc::new(Material::new(&key.public, private)?);
        self.key_hsms().try_fold(false, |is_new, member| {
            let import = |hsm: &Hsm| {
                let is_new = hsm.import(key, &private)?;
                hsm.look_for(key, Lookup::Search, true).map(|_| is_new)
            };
            Ok(is_new | attempt(member, import)?)
        })
    }

    /// The public half of the key, once an HSM has been seen to hold and use it. Before its pin, that
    /// of a generated key is whatever has its label.
    pub fn check_key(&self, key: &Arc<Key>) -> Result<PublicKey, String> {
        let mut key = key.clone();
        if key.state == KeyState::Pending && key.provenance == Provenance::GeneratedInHsm {
            let born = self.find_key(key.hsm_label.as_deref().unwrap_or_default())?;
            Arc::make_mut(&mut key).public = born.restricted_like(&key.public);
        }
        let mut whys = Vec::new();
        // A move asks for every key, and so must not search each HSM that lacks one.
        for lookup in [Lookup::Listed, Lookup::Search] {
            let outcomes = self.key_hsms().map(|it| attempt(it, |hsm| review(hsm, &key, lookup)));
            let outcomes = Vec::from_iter(outcomes);
            if outcomes.iter().any(Result::is_ok) {
                return Ok(key.public.clone());
            }
            whys = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        }
        Err(if whys.is_empty() { NO_TOKEN.into() } else { whys.join("; ") })
    }

    /// Looks for those of the keys that are new or in trouble or, if `is_thorough`, for all.
    pub fn review_keys(&self, keys: &[Arc<Key>], is_thorough: bool) {
        for member in self.key_hsms() {
            let is_due = |key: &&Arc<Key>| {
                is_thorough
                    || member.engine.presence(key.id).is_none()
                    || !(holds(&member.engine, key) || self.troubles_of(key).is_empty())
            };
            let due = Vec::from_iter(keys.iter().filter(is_due));
            let is_listed =
                due.len() > MAX_SEARCHES && member.is_in_service() && member.engine.list().is_ok();
            let lookup = if is_listed { Lookup::Listed } else { Lookup::Search };
            for key in due.into_iter().take_while(|_| member.is_in_service()) {
                if let Err(error) = review(&member.engine, key, lookup) {
                    member.take_out(error.into());
                }
            }
        }
    }

    /// Drops what is known of the keys that are gone.
    pub fn forget_keys(&self, is_gone: impl Fn(KeyId) -> bool) {
        self.key_hsms().for_each(|member| member.engine.forget_keys(&is_gone));
    }

    /// What is wrong with a key that this node should serve. One that is generated or adopted need
    /// not be in all of the node's HSMs.
    pub fn troubles_of(&self, key: &Key) -> Vec<String> {
        let is_absent =
            |it: &Member<Hsm>| matches!(it.engine.presence(key.id), Some(Presence::Absent));
        let is_expected = key.provenance == Provenance::Imported || self.key_hsms().all(is_absent);
        let trouble = |member: &Member<Hsm>| match member.engine.presence(key.id)? {
            Presence::Lost(why) => Some(format!("{}: {why}", member.name)),
            Presence::Absent if is_expected => {
                Some(format!("{}: {}", member.name, HsmError::NoKey))
            }
            Presence::Absent | Presence::Held(..) => None,
        };
        match self.key_hsms().next() {
            Some(_) => self.key_hsms().filter_map(trouble).collect(),
            None => vec![NO_TOKEN.into()],
        }
    }

    fn key_hsms(&self) -> impl Iterator<Item = &Member<Hsm>> {
        self.hsms.members.iter().filter(|member| member.engine.config.holds_keys())
    }
}

/// An HSM may not check that a point is on the curve, and one that is not would show part of the key.
fn each_point<'a>(key: &Key, points: &'a [u8]) -> Option<Vec<Input<'a>>> {
    let curve = key.public.curve()?;
    let points = Some(points.chunks(curve.point_len()));
    let points = points.filter(|all| (1..=MAX_BATCH + 1).contains(&all.len()))?;
    let checked =
        |point| curve::PublicKey::from_point(curve, point).ok().map(|_| Input::Multiply(point));
    points.map(checked).collect()
}

fn holds(hsm: &Hsm, key: &Key) -> bool {
    matches!(hsm.presence(key.id), Some(Presence::Held(_, public)) if public == key.public)
}

/// A key is put on trial only when it first appears, so that asking again costs no private operation.
fn review(hsm: &Hsm, key: &Arc<Key>, lookup: Lookup) -> Result<(), HsmError> {
    let is_known = holds(hsm, key);
    if is_known && hsm.is_in_place(key)? {
        Ok(())
    } else {
        hsm.look_for(key, lookup, !is_known).map(drop)
    }
}

/// Work for an admin. Its failure leaves the HSM in service, since one that is full or refuses a
/// template can still use the keys that it has.
fn attempt<T>(
    member: &Member<Hsm>,
    work: impl FnOnce(&Hsm) -> Result<T, HsmError>,
) -> Result<T, String> {
    // It may only have been generating the key for another node.
    if matches!(member.report().state, State::Failed(_)) {
        member.judge(member.engine.self_test());
    }
    let outcome = match member.report().state {
        State::InService => work(&member.engine).map_err(|error| error.to_string()),
        State::Failed(why) | State::Disabled(why) => Err(why),
    };
    outcome.map_err(|why| format!("{}: {why}", member.name))
}

fn none_if_absent<T>(error: HsmError) -> Result<Option<T>, HsmError> {
    if matches!(error, HsmError::NoKey) { Ok(None) } else { Err(error) }
}
