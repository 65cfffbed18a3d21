//! Encrypted objects, their wraps and salts, recipients and rotation tokens.

use std::io::{Cursor, Read, Seek, SeekFrom};
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use quorate_envelope::{DataKey, Decryptor, Head, Recipient, Salt, UpdateToken, Updater};
use serde_json::Value;

use crate::assert_rereads;
use crate::files::sample;

const PREFIX_LEN: usize = 12;
const CHECKSUM_LEN: usize = 8;

static VECTORS: LazyLock<Vec<Value>> = LazyLock::new(|| vectors(""));
static UPDATER: LazyLock<Updater> = LazyLock::new(|| {
    Updater::new(UpdateToken::from_text(texts_of("token").collect::<String>()).unwrap()).unwrap()
});
/// The key, the context and the plaintext of the first wrapped vector, and of the first named one.
static OPENED: LazyLock<[(DataKey, String, String); 2]> = LazyLock::new(|| {
    let (wrapped, named) = (&VECTORS[0], &vectors("-3")[0]);
    let text = |vector: &Value, name| vector[name].as_str().unwrap().to_owned();
    let bytes = |vector, name| unhex(&text(vector, name));
    let (wrap, _) = Head::read(&bytes(wrapped, "object")[..]).unwrap().whole().unwrap();
    let salt = Salt::from_bytes(&bytes(named, "object")).unwrap();
    [
        (wrap.open(&bytes(wrapped, "element").into()), wrapped, "context"),
        (salt.open(&bytes(named, "output").into()), named, "name"),
    ]
    .map(|(key, it, context)| (key.unwrap(), text(it, context), text(it, "plaintext")))
});

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = || ["recipient", "token"].into_iter().flat_map(texts_of);
    let records = lines().map(|text| text.rsplit(':').next().unwrap());
    let records = records.chain(["object", "updated_wrap"].into_iter().flat_map(texts_of));
    let later = ["-2", "-3"].into_iter().flat_map(vectors);
    let later = later.map(|vector| unhex(vector["object"].as_str().unwrap()));
    records.map(unhex).chain(later).chain(lines().map(Vec::from)).collect()
}

pub fn check(bytes: &[u8]) {
    let summed = with_checksums(bytes);
    check_object(bytes);
    check_object(&summed);
    check_text(bytes);
    for label in ["recipient", "token"] {
        check_text(format!("quorate-{label}:{}", hex::encode(&summed)).as_bytes());
    }
}

fn check_text(text: &[u8]) {
    assert_rereads(Recipient::from_text(text).ok(), |it| Recipient::from_text(it.to_text()).ok());
    let Ok(tokens) = UpdateToken::from_text(text) else { return };
    assert_rereads(Some(tokens[0].to_text()), |it| {
        Some(UpdateToken::from_text(&**it).ok()?[0].to_text())
    });
    let _ = Updater::new(tokens);
}

fn check_object(bytes: &[u8]) {
    let mut chunks = bytes;
    let (wrap, body) = match Head::read(&mut chunks) {
        Ok(Head::Whole(wrap, body)) => (Some(wrap), Some(body)),
        Ok(Head::Wrap(wrap)) => (Some(wrap), None),
        Ok(Head::Body(body)) => (None, Some(body)),
        Ok(Head::Named(salt, body)) => {
            assert!(bytes.starts_with(&salt.to_bytes()) && body.object_id() == salt.object_id());
            assert_eq!(Salt::from_bytes(bytes), Some(salt));
            (None, Some(body))
        }
        Err(_) => return,
    };
    if let Some(mut wrap) = wrap {
        let before = wrap.to_bytes();
        assert!(bytes.starts_with(&before));
        UPDATER.update([&mut wrap]);
        assert_eq!(wrap.to_bytes().len(), before.len());
    }
    for (key, context, expected) in &*OPENED {
        let open =
            || Decryptor::new(Cursor::new(chunks), body.as_ref()?, key, context.as_bytes()).ok();
        let Some((mut reading, mut seeking)) = open().zip(open()) else { continue };
        let mut plaintext = Vec::new();
        assert!(reading.read_to_end(&mut plaintext).is_err() || plaintext == expected.as_bytes());
        assert!(seeking.seek(SeekFrom::End(0)).ok().is_none_or(|len| len == expected.len() as u64));
    }
}

/// Mends the checksums of the leading records, so that mutations reach their fields.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let mut rest = &mut bytes[..];
    while let Some(&[b'Q', .., high, low]) = rest.first_chunk::<PREFIX_LEN>()
        && let Some(record) =
            rest.split_off_mut(..PREFIX_LEN + usize::from(u16::from_be_bytes([high, low])))
        && let Some(checksum) = rest.split_off_mut(..CHECKSUM_LEN)
    {
        checksum.copy_from_slice(&digest(&SHA256, record).as_ref()[..CHECKSUM_LEN]);
    }
    bytes
}

fn vectors(suffix: &str) -> Vec<Value> {
    serde_json::from_slice(&sample(&format!("docs/design/vectors/object-vectors{suffix}.json")))
        .unwrap()
}

fn texts_of(name: &str) -> impl Iterator<Item = &'static str> {
    VECTORS.iter().map(move |vector| vector[name].as_str().unwrap())
}

fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text.trim()).unwrap()
}
