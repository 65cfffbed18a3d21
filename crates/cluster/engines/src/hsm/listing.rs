//! A token's keys by name, from one pass over it.
//!
//! A search may go over every object, so one for each key would take quadratic time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cryptoki::error::{Error, RvError};
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;

use super::{Hsm, HsmError};

/// Keys whose names one call reads, so that other calls get their turn.
const NAMES_SLICE: usize = 16;

/// The keys that a token had at one time. Others may have changed it since.
pub(crate) struct Listing {
    /// That of the module, outside which the handles mean nothing.
    pub(super) generation: u64,
    pub(super) private_by_label: Index,
    pub(super) public_by_label: Index,
    public_by_id: Index,
}

type Index = HashMap<Vec<u8>, Vec<Object>>;

/// A key's handle and names.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Object {
    pub(super) handle: ObjectHandle,
    pub(super) id: Vec<u8>,
    pub(super) label: Vec<u8>,
}

/// A token's latest [`Listing`].
#[derive(Default)]
pub(super) struct Listings {
    latest: Mutex<Option<Arc<Listing>>>,
    /// Held while the token is listed, so that those who need a listing share one.
    turn: Mutex<()>,
}

impl Hsm {
    /// Lists the token's keys afresh.
    pub(crate) fn list(&self) -> Result<Arc<Listing>, HsmError> {
        let _turn = self.listings.turn.lock().unwrap();
        self.read_listing()
    }

    /// The latest listing, or a new one if the module has restarted since.
    pub(super) fn listing(&self) -> Result<Arc<Listing>, HsmError> {
        let generation = self.generation()?;
        let current = || {
            let latest = self.listings.latest.lock().unwrap().clone();
            latest.filter(|listing| listing.generation >= generation)
        };
        if let Some(listing) = current() {
            return Ok(listing);
        }
        let _turn = self.listings.turn.lock().unwrap();
        current().map_or_else(|| self.read_listing(), Ok)
    }

    /// As [`Self::call`], for work on the handles of one generation. In a later one the token counts
    /// as busy, so that the caller starts over.
    pub(super) fn call_in<T: Send + 'static>(
        &self,
        generation: u64,
        work: impl Fn(&Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, HsmError> {
        self.call(move |connection| match connection.generation == generation {
            true => Ok(work(&connection.session)?),
            false => Err(HsmError::Busy),
        })
    }

    fn generation(&self) -> Result<u64, HsmError> {
        self.call(|connection| Ok(connection.generation))
    }

    fn read_listing(&self) -> Result<Arc<Listing>, HsmError> {
        let generation = self.generation()?;
        let private = self.read_class(generation, ObjectClass::PRIVATE_KEY)?;
        let public = self.read_class(generation, ObjectClass::PUBLIC_KEY)?;
        let listing = Arc::new(Listing {
            generation,
            private_by_label: index(&private, |key| key.label.clone()),
            public_by_label: index(&public, |key| key.label.clone()),
            public_by_id: index(&public, |key| key.id.clone()),
        });
        *self.listings.latest.lock().unwrap() = Some(listing.clone());
        Ok(listing)
    }

    fn read_class(&self, generation: u64, class: ObjectClass) -> Result<Vec<Object>, HsmError> {
        let template = [Attribute::Class(class), Attribute::Token(true)];
        let handles = self.call_in(generation, move |session| session.find_objects(&template))?;
        let mut objects = Vec::new();
        for slice in handles.chunks(NAMES_SLICE).map(<[_]>::to_vec) {
            let read: Vec<Option<Object>> = self.call_in(generation, move |session| {
                slice.iter().map(|handle| Object::read(session, *handle)).collect()
            })?;
            objects.extend(read.into_iter().flatten());
        }
        Ok(objects)
    }
}

impl Listing {
    /// The private keys that had this label.
    pub(super) fn private_keys(&self, label: &str) -> Vec<ObjectHandle> {
        let keys = self.private_by_label.get(label.as_bytes());
        keys.into_iter().flatten().map(|key| key.handle).collect()
    }

    /// The public keys that had these names: an id, with or without a label.
    pub(super) fn public_keys(&self, names: &[Attribute]) -> Vec<ObjectHandle> {
        let (id, keys) = match names {
            [Attribute::Id(id), Attribute::Label(label)] => (id, self.public_by_label.get(label)),
            [Attribute::Id(id)] => (id, self.public_by_id.get(id)),
            _ => return Vec::new(),
        };
        keys.into_iter().flatten().filter(|key| key.id == *id).map(|key| key.handle).collect()
    }
}

impl Object {
    /// `None` if it is gone, as when a node that shares the token has just destroyed it.
    pub(super) fn read(session: &Session, handle: ObjectHandle) -> Result<Option<Self>, Error> {
        let names = match session.get_attributes(handle, &[AttributeType::Id, AttributeType::Label])
        {
            Err(Error::Pkcs11(RvError::ObjectHandleInvalid, _)) => return Ok(None),
            names => names?,
        };
        let mut object = Self { handle, id: Vec::new(), label: Vec::new() };
        for name in names {
            match name {
                Attribute::Id(id) => object.id = id,
                Attribute::Label(label) => object.label = label,
                _ => {}
            }
        }
        Ok(Some(object))
    }
}

fn index(objects: &[Object], name: impl Fn(&Object) -> Vec<u8>) -> Index {
    let mut index = Index::new();
    for object in objects {
        index.entry(name(object)).or_default().push(object.clone());
    }
    index
}
