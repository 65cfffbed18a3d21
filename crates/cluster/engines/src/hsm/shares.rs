//! The P-256 keys that stand for confined shares. A key's `CKA_ID` is the `x` of its public key.

use std::collections::BTreeSet;

use cryptoki::error::{Error, RvError};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use quorate_math::p256::Point;
use quorate_protocol::Secret;
use quorate_types::Curve;
use tracing::info;
use zeroize::Zeroizing;

use super::{Hsm, HsmError, ec_parameters, ecdh, guarded, sign_of_y};
use crate::member::Fault;

/// Keys that one call of a sweep looks at.
const SWEEP_SLICE: usize = 16;

impl Hsm {
    pub(crate) fn multiply<'a>(
        &self,
        anchor: &Point,
        points: impl Iterator<Item = &'a Point>,
    ) -> Result<Vec<Point>, HsmError> {
        let (id, points) = (id_of(anchor), Vec::from_iter(points.cloned()));
        let (wanted, anchor) = (id.clone(), anchor.clone());
        let products = self.call(move |connection| {
            let key = connection.find(ObjectClass::PRIVATE_KEY, &wanted)?;
            points.iter().map(|point| product(&connection.session, key, &anchor, point)).collect()
        });
        match products {
            Ok(_) => self.missing.lock().unwrap().remove(&id),
            Err(HsmError::NoKey) => self.missing.lock().unwrap().insert(id),
            Err(_) => false,
        };
        products
    }

    /// Returns once the token holds the key, will not show it, and has used it correctly.
    pub(crate) fn store(&self, label: &str, private: &Secret) -> Result<(), HsmError> {
        let (label, private) = (label.to_owned(), scalar(private));
        self.call(move |connection| import(&connection.session, &private, &label, true).map(drop))
    }

    /// Undoes [`Self::store`].
    pub(crate) fn discard(&self, label: &str, private: &Secret) -> Result<(), HsmError> {
        self.destroy(id_of(&Point::mul_generator(&scalar(private))), label.into())
    }

    /// Stores and uses a fresh key, which ends with the session.
    pub(crate) fn self_test(&self) -> Result<(), Fault> {
        if !self.config.shares {
            return Ok(self.ping()?);
        }
        let mut private: [u8; 32] = rand::random();
        private[0] &= 0x7f;
        Ok(self.call_or_restart(move |connection| {
            let key = import(&connection.session, &private, "quorate self-test", false)?;
            Ok(connection.session.destroy_object(key)?)
        })?)
    }

    /// A key is judged only after it has been listed, and so by news later than its making.
    pub(crate) fn sweep(
        &self,
        anchors: &BTreeSet<[u8; 65]>,
        is_doomed: impl Fn(&str) -> bool,
    ) -> Result<(), HsmError> {
        let template = [Attribute::Class(ObjectClass::PRIVATE_KEY), Attribute::Token(true)];
        let (generation, handles) = self.call(move |connection| {
            Ok((connection.generation, connection.session.find_objects(&template)?))
        })?;
        let anchors = anchors.iter().filter(|_| self.config.shares);
        let mut missing: BTreeSet<_> = anchors.map(|it| it[1..33].to_vec()).collect();
        for slice in handles.chunks(SWEEP_SLICE).map(<[_]>::to_vec) {
            let names = self.call(move |connection| {
                let names = slice.iter().map(|key| name_of(&connection.session, *key));
                let is_current = connection.generation == generation;
                is_current.then(|| names.collect::<Result<Vec<_>, _>>()).transpose()
            })?;
            // The module has restarted, and the handles are void. The next sweep starts over.
            let Some(names) = names else { return Ok(()) };
            for (id, label) in names {
                missing.remove(&id);
                let text = String::from_utf8_lossy(&label).into_owned();
                if is_doomed(&text) {
                    self.destroy(id, label)?;
                    info!(
                        "destroyed the key `{text}` in {}, as the catalog has ended it",
                        self.name()
                    );
                }
            }
        }
        *self.missing.lock().unwrap() = missing;
        Ok(())
    }

    pub(crate) fn lacks(&self, anchor: &[u8; 65]) -> bool {
        self.missing.lock().unwrap().contains(&anchor[1..33])
    }

    pub(crate) fn missing_keys(&self) -> usize {
        self.missing.lock().unwrap().len()
    }

    /// Destroys a key and any public half, found by name since a handle may mean another object in a
    /// later session.
    fn destroy(&self, id: Vec<u8>, label: Vec<u8>) -> Result<(), HsmError> {
        let template = [Attribute::Id(id), Attribute::Label(label)];
        self.call(move |connection| {
            let (session, mut outcome) = (&connection.session, Ok(()));
            for object in session.find_objects(&template)? {
                outcome = outcome.and(session.destroy_object(object));
            }
            // A node that shares the token may have come first.
            Ok(if outcome.is_err() && session.find_objects(&template)?.is_empty() {
                Ok(())
            } else {
                outcome
            }?)
        })
    }
}

fn scalar(private: &Secret) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(private.expose().try_into().expect("a scalar has 32 bytes"))
}

fn id_of(anchor: &Point) -> Vec<u8> {
    anchor.encode().map(|encoded| encoded[1..33].to_vec()).unwrap_or_default()
}

fn name_of(session: &Session, key: ObjectHandle) -> Result<(Vec<u8>, Vec<u8>), HsmError> {
    let names = match session.get_attributes(key, &[AttributeType::Id, AttributeType::Label]) {
        // A node that shares the token has just destroyed it.
        Err(Error::Pkcs11(RvError::ObjectHandleInvalid, _)) => Vec::new(),
        names => names?,
    };
    match &names[..] {
        [Attribute::Id(id), Attribute::Label(label)] => Ok((id.clone(), label.clone())),
        _ => Ok(Default::default()),
    }
}

fn import(
    session: &Session,
    private: &[u8; 32],
    label: &str,
    is_lasting: bool,
) -> Result<ObjectHandle, HsmError> {
    let anchor = Point::mul_generator(private);
    let own = [
        Attribute::Class(ObjectClass::PRIVATE_KEY),
        Attribute::KeyType(KeyType::EC),
        ec_parameters(Curve::P256),
        Attribute::Value(private.into()),
        Attribute::Token(is_lasting),
        Attribute::Derive(true),
        Attribute::Sign(false),
        Attribute::Decrypt(false),
        Attribute::Unwrap(false),
    ];
    let key = session.create_object(&[&own[..], &guarded(&id_of(&anchor), label)].concat())?;
    let check = || {
        let flags =
            session.get_attributes(key, &[AttributeType::Sensitive, AttributeType::Extractable])?;
        if flags != [Attribute::Sensitive(true), Attribute::Extractable(false)] {
            return Err(HsmError::Extractable);
        }
        let point = Point::mul_generator(&rand::random());
        let is_right = product(session, key, &anchor, &point)? == point.mul(private);
        is_right.then_some(key).ok_or(HsmError::Wrong)
    };
    check().inspect_err(|_| drop(session.destroy_object(key)))
}

fn product(
    session: &Session,
    key: ObjectHandle,
    anchor: &Point,
    point: &Point,
) -> Result<Point, HsmError> {
    let unreadable = || HsmError::Mechanism("CKM_ECDH1_DERIVE with a readable result".into());
    sign_of_y::multiply(anchor, point, |encoded| {
        ecdh::x_of_product(session, key, encoded)?.ok_or_else(unreadable)
    })
}
