//! Whole keys in one token: where each is, and using it.

mod challenge;
mod objects;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cryptoki::object::ObjectHandle;
use quorate_catalog::{Key, PublicKey};
use quorate_protocol::KeyId;

pub(crate) use self::challenge::Input;
use self::challenge::{Challenge, Order};
pub(crate) use self::objects::Material;
use super::error::Unfit;
use super::listing::Listing;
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

/// What to do if the token's listing does not lead to a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// Take the listing's word.
    Listed,
    /// Search the token, since the key may have come later.
    Search,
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
        let outcome = self.carry_out(key, known, order);
        let (place, answer) = match outcome {
            // A trial shows whether it objects to the key, or only to this caller's input.
            Err(HsmError::Unfit(Unfit::Refused(_))) => {
                return self.look_for(key, Lookup::Search, true).and(Err(HsmError::NoKey));
            }
            Err(error) => return self.note(key, Err(error)).and(Err(HsmError::NoKey)),
            Ok(answered) => answered,
        };
        match verify(&answer) {
            Some(result) if known == Some(place) => Ok(result),
            Some(result) => self.note(key, Ok(place)).map(|_| result),
            // The handle may have passed to another key, which is no fault of the token's.
            None if self.look_for(key, Lookup::Search, false)? != place => Err(HsmError::NoKey),
            None => Err(HsmError::Wrong),
        }
    }

    /// Has the token carry out the order with the key at its `known` place, or else wherever it is.
    fn carry_out(
        &self,
        key: &Arc<Key>,
        known: Option<Place>,
        order: Order,
    ) -> Result<(Place, Vec<u8>), HsmError> {
        let order = Arc::new(order);
        if let Some(place) = known {
            let order = order.clone();
            let answer = self.call(move |connection| {
                let is_valid = place.generation == connection.generation;
                Ok(is_valid.then(|| order.carry_out(&connection.session, place.handle)))
            })?;
            if let Some(Ok(answer)) = answer {
                return Ok((place, answer));
            }
        }
        // A key that has not been seen since the node started is older than the listing.
        let lookup = if known.is_some() { Lookup::Search } else { Lookup::Listed };
        let (wanted, listing) = (key.clone(), self.listing().ok());
        self.call(move |connection| {
            let place = connection.locate(&wanted, listing.as_deref(), lookup)?;
            Ok((place, order.carry_out(&connection.session, place.handle)?))
        })
    }

    /// Finds the key afresh. With `is_on_trial`, the token must also perform each of its uses.
    pub(crate) fn look_for(
        &self,
        key: &Arc<Key>,
        lookup: Lookup,
        is_on_trial: bool,
    ) -> Result<Place, HsmError> {
        let (wanted, listing) = (key.clone(), self.listing().ok());
        let found = self.call(move |connection| {
            let place = connection.locate(&wanted, listing.as_deref(), lookup)?;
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
        let key = key.clone();
        self.call(move |connection| {
            Ok(place.generation == connection.generation
                && objects::has_label(&connection.session, place.handle, objects::label(&key)))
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
        self.call(move |connection| match connection.search(&key) {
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
    /// Goes by the listing, unless the token gave none or it is seen to be out of date.
    fn locate(
        &self,
        key: &Key,
        listing: Option<&Listing>,
        lookup: Lookup,
    ) -> Result<Place, HsmError> {
        let Some(listing) = listing else { return self.search(key) };
        let label = objects::label(key);
        let listed = listing.private_keys(label);
        if listing.generation != self.generation
            || !listed.iter().all(|handle| objects::has_label(&self.session, *handle, label))
        {
            return self.search(key);
        }
        match self.choose(key, listed, Some(listing)) {
            Err(lack @ (HsmError::NoKey | HsmError::Unfit(_))) if lookup == Lookup::Listed => {
                Err(lack)
            }
            found => found.or_else(|_| self.search(key)),
        }
    }

    fn search(&self, key: &Key) -> Result<Place, HsmError> {
        self.choose(key, objects::labelled(&self.session, objects::label(key))?, None)
    }

    /// Of the private keys with the label, the one that has the public half in the catalog.
    fn choose(
        &self,
        key: &Key,
        labelled: Vec<ObjectHandle>,
        listing: Option<&Listing>,
    ) -> Result<Place, HsmError> {
        let mut failure = HsmError::NoKey;
        for handle in labelled {
            let judge = || {
                let is_it = match objects::public_half(&self.session, handle, listing) {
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
