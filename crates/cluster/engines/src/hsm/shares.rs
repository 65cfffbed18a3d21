//! The P-256 keys that stand for confined shares. A key's `CKA_ID` is the `x` of its public key.

use std::collections::BTreeSet;

use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use quorate_math::p256::Point;
use quorate_protocol::Secret;
use quorate_types::Curve;
use tracing::info;
use zeroize::Zeroizing;

use super::listing::Object;
use super::{Hsm, HsmError, ec_parameters, ecdh, guarded, sign_of_y};
use crate::member::Fault;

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
        let id = id_of(&Point::mul_generator(&scalar(private)));
        let template = [Attribute::Id(id), Attribute::Label(label.into())];
        self.call(move |connection| {
            let found = connection.session.find_objects(&template)?;
            Ok(found.into_iter().try_for_each(|key| connection.session.destroy_object(key))?)
        })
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
        let listing = self.list()?;
        let anchors = anchors.iter().filter(|_| self.config.shares);
        let mut missing: BTreeSet<_> = anchors.map(|it| it[1..33].to_vec()).collect();
        let destroy_if_doomed = |key: &Object| match is_doomed(&String::from_utf8_lossy(&key.label))
        {
            true => self.destroy(listing.generation, key.clone()),
            false => Ok(false),
        };
        for key in listing.private_by_label.values().flatten() {
            missing.remove(&key.id);
            if destroy_if_doomed(key)? {
                let (label, name) = (String::from_utf8_lossy(&key.label), self.name());
                info!("destroyed the key `{label}` in {name}, as the catalog has ended it");
            }
        }
        for key in listing.public_by_label.values().flatten() {
            destroy_if_doomed(key)?;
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

    /// Destroys a listed key, and says whether it was still there. Its names are read again, since
    /// its handle may have passed to another object.
    fn destroy(&self, generation: u64, key: Object) -> Result<bool, HsmError> {
        self.call_in(generation, move |session| {
            let is_there = || Object::read(session, key.handle).map(|it| it.as_ref() == Some(&key));
            if !is_there()? {
                return Ok(false);
            }
            match session.destroy_object(key.handle) {
                // A node that shares the token may have come first.
                Err(_) if !is_there()? => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
    }
}

fn scalar(private: &Secret) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(private.expose().try_into().expect("a scalar has 32 bytes"))
}

fn id_of(anchor: &Point) -> Vec<u8> {
    anchor.encode().map(|encoded| encoded[1..33].to_vec()).unwrap_or_default()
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
