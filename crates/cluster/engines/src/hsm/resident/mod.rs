//! Whole keys in one token: where each is, and using it.

mod challenge;
mod objects;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cryptoki::object::{Attribute, AttributeType, ObjectHandle};
use quorate_catalog::{Key, PublicKey};
use quorate_protocol::KeyId;

use self::challenge::Challenge;
pub(crate) use self::challenge::Input;
pub(crate) use self::objects::Material;
use super::error::Unfit;
use super::{Connection, Hsm, HsmError};

/// A slow token takes minutes to find the primes of an RSA-4096 key.
const GENERATION_TIMEOUT: Duration = Duration::from_secs(240);

/// What a token was last seen to have of each key.
#[derive(Default)]
pub(super) struct Inventory(Mutex<HashMap<KeyId, Presence>>);

/// What a token was last seen to have of one key.
#[derive(Clone)]
pub(crate) enum Presence {
    Held(Place, PublicKey),
    /// Nothing has had its label since the node started.
    Absent,
    /// It is gone, or what has its label cannot serve. The text is for people.
    Lost(String),
}

/// A private key's handle, which every session of one generation of the module can use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    generation: u64,
    handle: ObjectHandle,
}

impl Hsm {
    /// The verified result of one use of the key.
    pub(crate) fn serve(&self, key: &Arc<Key>, input: Input<'_>) -> Result<Vec<u8>, HsmError> {
        let known = match self.presence(key.id) {
            Some(Presence::Held(place, _)) => Some(place),
            Some(Presence::Absent | Presence::Lost(_)) => return Err(HsmError::NoKey),
            None => None,
        };
        let Challenge { order, verify } =
            Challenge::new(&key.public, input).ok_or(HsmError::NoKey)?;
        let wanted = key.clone();
        let outcome = self.call(move |connection| {
            if let Some(place) = known.filter(|place| place.generation == connection.generation)
                && let Ok(answer) = order.carry_out(&connection.session, place.handle)
            {
                return Ok((place, answer));
            }
            let place = connection.locate(&wanted)?;
            Ok((place, order.carry_out(&connection.session, place.handle)?))
        });
        let (place, answer) = match outcome {
            // A trial shows whether it objects to the key, or only to this caller's input.
            Err(HsmError::Unfit(Unfit::Refused(_))) => {
                return self.look_for(key, true).and(Err(HsmError::NoKey));
            }
            Err(error) => return self.note(key, Err(error)).and(Err(HsmError::NoKey)),
            Ok(answered) => answered,
        };
        match verify(&answer) {
            Some(result) if known == Some(place) => Ok(result),
            Some(result) => self.note(key, Ok(place)).map(|_| result),
            // The handle may have passed to another key, which is no fault of the token's.
            None if self.look_for(key, false)? != place => Err(HsmError::NoKey),
            None => Err(HsmError::Wrong),
        }
    }

    /// Finds the key afresh. With `is_on_trial`, the token must also perform each of its uses.
    pub(crate) fn look_for(&self, key: &Arc<Key>, is_on_trial: bool) -> Result<Place, HsmError> {
        let wanted = key.clone();
        let found = self.call(move |connection| {
            let place = connection.locate(&wanted)?;
            if is_on_trial && !challenge::passes_trial(&connection.session, place.handle, &wanted)?
            {
                return Err(Unfit::Mismatch.into());
            }
            Ok(place)
        });
        self.note(key, found)
    }

    /// Whether the key's last known handle still has its label. A search may go over every object.
    pub(crate) fn is_in_place(&self, key: &Arc<Key>) -> Result<bool, HsmError> {
        let Some(Presence::Held(place, _)) = self.presence(key.id) else { return Ok(false) };
        let label = [Attribute::Label(objects::label(key).into())];
        self.call(move |connection| {
            let read = || connection.session.get_attributes(place.handle, &[AttributeType::Label]);
            Ok(place.generation == connection.generation && read().is_ok_and(|it| it == label))
        })
    }

    /// The public half of the one private key with this label.
    pub(crate) fn describe(&self, label: &str) -> Result<PublicKey, HsmError> {
        let label = label.to_owned();
        self.call(move |connection| objects::describe(&connection.session, &label))
    }

    /// Generates the key, unless something has its label.
    pub(crate) fn generate(&self, key: &Arc<Key>) -> Result<(), HsmError> {
        let key = key.clone();
        self.activity.generate(|| {
            self.on_thread(GENERATION_TIMEOUT, move |worker| {
                worker.attempt(&|connection| objects::generate(&connection.session, &key))
            })
        })
    }

    /// Imports the key, and says whether the token lacked it.
    pub(crate) fn import(&self, key: &Arc<Key>, private: &Arc<Material>) -> Result<bool, HsmError> {
        let (key, private) = (key.clone(), private.clone());
        self.call(move |connection| match connection.locate(&key) {
            Err(HsmError::NoKey | HsmError::Unfit(_)) => {
                objects::import(&connection.session, &key, &private).map(|()| true)
            }
            found => found.map(|_| false),
        })
    }

    /// Shows that the token answers, without asking it for any mechanism.
    pub(crate) fn ping(&self) -> Result<(), HsmError> {
        self.call_or_restart(|connection| {
            objects::labelled(&connection.session, "quorate self-test").map(drop)
        })
    }

    pub(crate) fn presence(&self, key: KeyId) -> Option<Presence> {
        self.inventory.0.lock().unwrap().get(&key).cloned()
    }

    pub(crate) fn forget_keys(&self, is_gone: impl Fn(KeyId) -> bool) {
        self.inventory.0.lock().unwrap().retain(|key, _| !is_gone(*key));
    }

    /// Records what was `found`, unless the token itself has failed.
    fn note(&self, key: &Key, found: Result<Place, HsmError>) -> Result<Place, HsmError> {
        let mut inventory = self.inventory.0.lock().unwrap();
        let presence = match (&found, inventory.get(&key.id)) {
            (Ok(place), _) => Presence::Held(*place, key.public.clone()),
            (Err(HsmError::NoKey), None | Some(Presence::Absent)) => Presence::Absent,
            (Err(why @ (HsmError::NoKey | HsmError::Unfit(_))), _) => {
                Presence::Lost(why.to_string())
            }
            (Err(_), _) => return found,
        };
        inventory.insert(key.id, presence);
        found
    }
}

impl Connection {
    /// Of the private keys with the label, the one that has the public half in the catalog.
    fn locate(&self, key: &Key) -> Result<Place, HsmError> {
        let mut failure = HsmError::NoKey;
        for handle in objects::labelled(&self.session, objects::label(key))? {
            let judge = || {
                let is_it = match objects::public_half(&self.session, handle) {
                    Ok(public) => public.restricted_like(&key.public) == key.public,
                    Err(HsmError::Unfit(Unfit::NoPublicKey)) => {
                        challenge::passes_trial(&self.session, handle, key)?
                    }
                    Err(HsmError::Unfit(_)) => false,
                    Err(error) => return Err(error),
                };
                is_it.then_some(()).ok_or(Unfit::OtherKey)?;
                objects::check_guards(&self.session, handle)
            };
            match judge() {
                Ok(()) => return Ok(Place { generation: self.generation, handle }),
                Err(unfit @ HsmError::Unfit(_)) => failure = unfit,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }
}
