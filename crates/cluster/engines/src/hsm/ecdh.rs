//! One key agreement in a token, whose result is read out.

use cryptoki::error::Error;
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::elliptic_curve::{EcKdf, Ecdh1DeriveParams};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;

/// The `x` of the key times an uncompressed point, unless the token will not show it.
pub(super) fn x_of_product(
    session: &Session,
    key: ObjectHandle,
    point: &[u8],
) -> Result<Option<Vec<u8>>, Error> {
    let template = [
        Attribute::Class(ObjectClass::SECRET_KEY),
        Attribute::KeyType(KeyType::GENERIC_SECRET),
        Attribute::ValueLen((point.len() / 2).try_into()?),
        Attribute::Token(false),
        Attribute::Sensitive(false),
        Attribute::Extractable(true),
    ];
    let mechanism = Mechanism::Ecdh1Derive(Ecdh1DeriveParams::new(EcKdf::null(), point));
    let secret = session.derive_key(&mechanism, key, &template)?;
    let value = session.get_attributes(secret, &[AttributeType::Value]);
    session.destroy_object(secret)?;
    Ok(if let Some(Attribute::Value(x)) = value?.pop() { Some(x) } else { None })
}
