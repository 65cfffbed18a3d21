//! Encrypt, decrypt, rewrap and datakey. A ciphertext is an object of a storage key.

use base64ct::{Base64, Encoding};
use quorate_client::Key;
use rand::Rng;
use serde_json::Value;

use super::fields::{Bytes, Fields, versioned, wrong};
use super::{Failure, Outcome};
use crate::object::{self, Object};
use crate::storage::Storage;

/// The longest plaintext, with its context. The request to decrypt it must fit in a body, line
/// breaks and all.
const MAX_PLAINTEXT_LEN: usize = 3_000_000;

pub(super) async fn encrypt(key: &Key, fields: Fields<'_>) -> Outcome {
    seal(key, fields, &fields.bytes("plaintext")?).await
}

pub(super) async fn data_key(key: &Key, fields: Fields<'_>, reveals: bool) -> Outcome {
    let mut plaintext = match fields.number("bits")?.unwrap_or(256) {
        bits @ (128 | 256 | 512) => Bytes::new(vec![0; bits as usize / 8]),
        _ => return Err(wrong("bits", "128, 256 or 512")),
    };
    rand::rng().fill_bytes(&mut plaintext);
    let mut reply = seal(key, fields, &plaintext).await?;
    if reveals {
        reply["plaintext"] = Base64::encode_string(&plaintext).into();
    }
    Ok(reply)
}

pub(super) async fn decrypt(storage: &Storage<Failure>, key: &Key, fields: Fields<'_>) -> Outcome {
    let plaintext = Base64::encode_string(&open(storage, key, fields).await?);
    Ok(Value::from_iter([("plaintext", plaintext)]))
}

pub(super) async fn rewrap(storage: &Storage<Failure>, key: &Key, fields: Fields<'_>) -> Outcome {
    seal(key, fields, &open(storage, key, fields).await?).await
}

async fn open(storage: &Storage<Failure>, key: &Key, fields: Fields<'_>) -> Outcome<Bytes> {
    let ((version, bytes), context) = (fields.versioned::<Base64>("ciphertext")?, context(fields)?);
    let object = Object::parse(&bytes)?;
    // A wrap names its own key, and the token is only for the one in the path.
    if object.wrap.version().key_id() != key.id() {
        return Err(Failure::invalid("invalid ciphertext: it is for another key"));
    } else if object.wrap.version().number() != version {
        return Err(Failure::invalid("invalid ciphertext: its prefix names another version"));
    }
    Ok(object.decrypt(&storage.unwrap(&object.wrap).await?, &context)?)
}

async fn seal(key: &Key, fields: Fields<'_>, plaintext: &[u8]) -> Outcome {
    let (key, context) = (fields.key_version(key).await?, context(fields)?);
    if plaintext.len() + context.len() > MAX_PLAINTEXT_LEN {
        return Err(Failure::invalid(format!(
            "the plaintext and its context are longer than {MAX_PLAINTEXT_LEN} bytes; hint: \
             encrypt it yourself, with a key from `datakey`"
        )));
    }
    let object = object::encrypt(&key, plaintext, &context)?;
    Ok(versioned::<Base64>("ciphertext", &key, &object))
}

/// The object's context: nothing, or the length of `context` and then both parameters.
fn context(fields: Fields<'_>) -> Outcome<Vec<u8>> {
    let first = fields.optional_bytes("context")?;
    let second = fields.optional_bytes("associated_data")?;
    if first.is_empty() && second.is_empty() {
        return Ok(Vec::new());
    }
    Ok([&(first.len() as u32).to_be_bytes()[..], &first, &second].concat())
}
