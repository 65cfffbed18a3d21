//! A whole key's objects in a token: reading their public half, and making them.

use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use quorate_catalog::{Key, Operations, PublicKey};
use quorate_protocol::curve::{self, Curve, CurveKeys};
use quorate_protocol::{Secret, rsa};

use crate::hsm::error::Unfit;
use crate::hsm::listing::Listing;
use crate::hsm::{HsmError, ec_parameters, guarded};

/// The attributes that make up a private key. The node wipes them as it frees them.
pub(crate) struct Material(Vec<Attribute>);

impl Material {
    /// Takes RSA's private exponent or a curve's scalar, if that belongs to the key. The error is
    /// for people.
    pub(crate) fn new(public: &PublicKey, private: &Secret) -> Result<Self, &'static str> {
        const OTHER_KEY: &str = "that is not the key in the catalog";
        let PublicKey::Rsa(key) = public else {
            let key = public.as_curve().ok_or(OTHER_KEY)?;
            let fits = key.curve().public_key_for(private).is_ok_and(|it| it == *key);
            let value = Attribute::Value(private.expose().into());
            let numbers = vec![Attribute::KeyType(KeyType::EC), ec_parameters(key.curve()), value];
            return fits.then_some(Self(numbers)).ok_or(OTHER_KEY);
        };
        let numbers = key.numbers_of(private.clone()).or(Err(OTHER_KEY))?;
        let [p, q] = &numbers.primes[..] else {
            return Err("PKCS#11 has no form for an RSA key of more than two primes");
        };
        let number = |it: &Secret| it.expose().iter().copied().skip_while(|it| *it == 0).collect();
        Ok(Self(vec![
            Attribute::KeyType(KeyType::RSA),
            Attribute::Modulus(key.modulus()),
            Attribute::PublicExponent(key.exponent()),
            Attribute::PrivateExponent(number(&numbers.exponent)),
            Attribute::Prime1(number(&p.value)),
            Attribute::Prime2(number(&q.value)),
            Attribute::Exponent1(number(&p.exponent)),
            Attribute::Exponent2(number(&q.exponent)),
            Attribute::Coefficient(number(&p.coefficient)),
        ]))
    }
}

pub(super) fn label(key: &Key) -> &str {
    key.hsm_label.as_deref().expect("the key is resident")
}

/// The private keys with this label.
pub(super) fn labelled(session: &Session, label: &str) -> Result<Vec<ObjectHandle>, HsmError> {
    let template = [Attribute::Class(ObjectClass::PRIVATE_KEY), Attribute::Label(label.into())];
    Ok(session.find_objects(&template)?)
}

pub(super) fn has_label(session: &Session, key: ObjectHandle, label: &str) -> bool {
    let read = session.get_attributes(key, &[AttributeType::Label]);
    read.is_ok_and(|it| it == [Attribute::Label(label.into())])
}

pub(super) fn describe(session: &Session, label: &str) -> Result<PublicKey, HsmError> {
    match labelled(session, label)?[..] {
        [] => Err(HsmError::NoKey),
        [only] => check_guards(session, only).and_then(|()| public_half(session, only, None)),
        _ => Err(Unfit::Ambiguous.into()),
    }
}

/// Fails if the private key could be read out, or wants the PIN at each use.
pub(super) fn check_guards(session: &Session, key: ObjectHandle) -> Result<(), HsmError> {
    let wanted =
        [AttributeType::Sensitive, AttributeType::Extractable, AttributeType::AlwaysAuthenticate];
    match session.get_attributes(key, &wanted)?[..] {
        [.., Attribute::AlwaysAuthenticate(true)] => Err(Unfit::WantsPin.into()),
        [Attribute::Sensitive(true), Attribute::Extractable(false), ..] => Ok(()),
        _ => Err(Unfit::Extractable.into()),
    }
}

/// On a curve, it searches the token unless it has a `listing`.
pub(super) fn public_half(
    session: &Session,
    key: ObjectHandle,
    listing: Option<&Listing>,
) -> Result<PublicKey, HsmError> {
    let read = |wanted: &[AttributeType]| session.get_attributes(key, wanted);
    match read(&[AttributeType::KeyType])?[..] {
        [Attribute::KeyType(KeyType::RSA)] => {
            match &read(&[AttributeType::Modulus, AttributeType::PublicExponent])?[..] {
                [Attribute::Modulus(n), Attribute::PublicExponent(e)] => {
                    Ok(PublicKey::Rsa(rsa::PublicKey::new(n, e).or(Err(Unfit::Unsupported))?))
                }
                _ => Err(Unfit::NoPublicKey.into()),
            }
        }
        [Attribute::KeyType(KeyType::EC)] => {
            let named = read(&[AttributeType::EcParams])?;
            let curve =
                [Curve::P256, Curve::P384].into_iter().find(|it| named == [ec_parameters(*it)]);
            point(session, key, curve.ok_or(Unfit::Unsupported)?, listing).map(PublicKey::Curve)
        }
        _ => Err(Unfit::Unsupported.into()),
    }
}

/// A private key on a curve has no point. That is in the public key with the same id and label or,
/// as some tools label only the private one, with the same id.
fn point(
    session: &Session,
    key: ObjectHandle,
    curve: Curve,
    listing: Option<&Listing>,
) -> Result<curve::PublicKey, HsmError> {
    let names = session.get_attributes(key, &[AttributeType::Id, AttributeType::Label])?;
    let has_id = matches!(names.first(), Some(Attribute::Id(id)) if !id.is_empty());
    let kind = [Attribute::Class(ObjectClass::PUBLIC_KEY), ec_parameters(curve)];
    for names in [&names[..]].into_iter().chain(has_id.then(|| &names[..1])) {
        let found = match listing {
            Some(listing) => listing.public_keys(names),
            None => session.find_objects(&[&kind[..], names].concat())?,
        };
        let [public] = found[..] else { continue };
        // The standard wraps the point in an OCTET STRING, which some tokens leave out.
        if let [Attribute::EcPoint(der)] =
            &session.get_attributes(public, &[AttributeType::EcPoint])?[..]
            && let Some(start) = der.len().checked_sub(curve.point_len())
            && let Ok(key) = curve::PublicKey::from_point(curve, &der[start..])
        {
            return Ok(key);
        }
    }
    Err(Unfit::NoPublicKey.into())
}

pub(super) fn generate(session: &Session, key: &Key) -> Result<(), HsmError> {
    if !labelled(session, label(key))?.is_empty() {
        return Ok(());
    }
    let (mechanism, size) = match key.public.key_type() {
        quorate_types::KeyType::Rsa { bits } => {
            let bits = Attribute::ModulusBits((bits as usize).try_into()?);
            (Mechanism::RsaPkcsKeyPairGen, vec![bits, Attribute::PublicExponent(vec![1, 0, 1])])
        }
        quorate_types::KeyType::Curve(curve) => {
            (Mechanism::EccKeyPairGen, vec![ec_parameters(curve)])
        }
    };
    let public = [&size[..], &public_template(key)].concat();
    let (public, private) =
        session.generate_key_pair(&mechanism, &public, &private_template(key))?;
    destroy_unless_guarded(session, private).inspect_err(|_| drop(session.destroy_object(public)))
}

pub(super) fn import(session: &Session, key: &Key, private: &Material) -> Result<(), HsmError> {
    let class = [Attribute::Class(ObjectClass::PRIVATE_KEY)];
    let private =
        session.create_object(&[&class[..], &private.0, &private_template(key)].concat())?;
    destroy_unless_guarded(session, private)?;
    let Some(public) = key.public.as_curve() else { return Ok(()) };
    let point = public.to_raw();
    let numbers = [
        Attribute::Class(ObjectClass::PUBLIC_KEY),
        Attribute::KeyType(KeyType::EC),
        ec_parameters(public.curve()),
        Attribute::EcPoint([&[4, point.len() as u8], &point[..]].concat()),
    ];
    let template = [&numbers[..], &public_template(key)].concat();
    if session.find_objects(&template)?.is_empty() {
        session.create_object(&template)?;
    }
    Ok(())
}

fn destroy_unless_guarded(session: &Session, key: ObjectHandle) -> Result<(), HsmError> {
    check_guards(session, key).inspect_err(|_| drop(session.destroy_object(key)))
}

fn private_template(key: &Key) -> Vec<Attribute> {
    let signs = key.uses.overlaps(Operations::SIGN);
    let uses = [
        Attribute::Token(true),
        Attribute::Sign(signs),
        Attribute::Decrypt(key.uses.overlaps(Operations::DECRYPT)),
        Attribute::Derive(!signs && key.public.curve().is_some()),
        Attribute::Unwrap(false),
    ];
    [&uses[..], &guarded(&key.id.0, label(key))].concat()
}

fn public_template(key: &Key) -> [Attribute; 3] {
    [Attribute::Token(true), Attribute::Id(key.id.to_vec()), Attribute::Label(label(key).into())]
}
