//! Objects under the OPRF of their names, and their published vectors.

use quorate_envelope::{CHUNK_LEN, KeyVersion, MAX_HEAD_LEN, Salt, SaltedName};
use quorate_protocol::curve::{Exchange, Suite};
use serde_json::{Value, json};

use super::*;

const VECTORS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/design/vectors/object-vectors-3.json");
const NAME: &[u8] = b"notes/hello.txt";

impl Key {
    /// What the cluster does, as a cluster of one.
    fn oprf(self, input: &[u8]) -> Secret {
        let (Self { curve, .. }, rng) = (self, &mut rand::rng());
        let (suite, public) = (Suite::of(curve).unwrap(), curve.public_key_for(&self.private()));
        let dealt = curve.deal_key(&self.private(), Shape::new(1, 1).unwrap(), rng).unwrap();
        let share = Share::load(curve, &dealt.public, 1, &dealt.shares[0]).unwrap();
        let (public, point) = (public.unwrap(), suite.hash_to_group(input).unwrap());
        let request = Exchange::evaluate(&public, &[point], rng).unwrap();
        let answer = evaluate(Engine::detect(), &[(&share, request.points())]).remove(0).unwrap();
        let agreed = public.combine(share.header(), &request, &[(1, &answer)]).unwrap();
        suite.finalize(input, &agreed.into_secrets()[0]).unwrap()
    }

    fn encrypt_named(self, source: Option<Stamp>, plaintext: &[u8]) -> Vec<u8> {
        let name = SaltedName::new(self.recipient().version(), NAME).unwrap();
        let output = self.oprf(&name.input());
        let sealer = source.into_iter().fold(name.into_sealer(&output), |it, of| it.of_file(of));
        let mut encryptor = sealer.start(Vec::new()).unwrap();
        encryptor.write_all(plaintext).unwrap();
        encryptor.finish().unwrap()
    }

    fn decrypt_named(
        self,
        mut object: &[u8],
        name: &[u8],
    ) -> Result<(Vec<u8>, Option<Attributes>), Error> {
        let Head::Named(salt, body) = Head::read(&mut object)? else { return Err(Error::Foreign) };
        let key = salt.open(&self.oprf(&salt.input(name))).ok_or(Error::WrongName)?;
        let (mut reader, mut plaintext) = (Decryptor::new(object, &body, &key, name)?, Vec::new());
        reader.read_to_end(&mut plaintext)?;
        Ok((plaintext, reader.attributes()))
    }
}

fn salt_of(object: &[u8]) -> Salt {
    Salt::from_bytes(object).unwrap()
}

#[test]
fn an_object_opens_only_with_its_key_and_under_its_name() {
    for key in CURVES.map(|curve| Key { curve, ..FIRST }) {
        let plaintext = pattern(CHUNK_LEN + 1);
        let object = key.encrypt_named(None, &plaintext);
        assert_eq!(key.decrypt_named(&object, NAME).unwrap(), (plaintext, None));
        for (key, name) in [(key, &NAME[1..]), (key, b""), (key.version(2), NAME)] {
            assert!(matches!(key.decrypt_named(&object, name), Err(Error::WrongName)));
        }
        assert!(matches!(Head::read(&object[..]).unwrap().whole(), Err(Error::Named)));
    }
    assert!(matches!(SaltedName::new(FIRST.recipient().version(), b""), Err(Error::NameNeeded)));
}

#[test]
fn what_opens_one_write_of_a_name_opens_no_other() {
    let [first, second] = [(); 2].map(|()| FIRST.encrypt_named(None, b"same"));
    let output = FIRST.oprf(&salt_of(&first).input(NAME));
    assert!(salt_of(&first).open(&output).is_some());
    assert!(salt_of(&second).open(&output).is_none());
    assert!(salt_of(&first).open(&FIRST.oprf(NAME)).is_none());

    let body_at = salt_of(&first).to_bytes().len();
    let spliced = [&first[..body_at], &second[body_at..]].concat();
    assert!(matches!(Head::read(&spliced[..]), Err(Error::AlteredHeader)));
}

#[test]
fn no_byte_can_be_changed_or_cut_off() {
    let object = FIRST.encrypt_named(Some(source(FileKind::File, 0o600, 1)), b"x");
    for at in 0..object.len() {
        let mut altered = object.clone();
        altered[at] ^= 1;
        assert!(FIRST.decrypt_named(&altered, NAME).is_err(), "{at}");
        let cut = FIRST.decrypt_named(&object[..at], NAME);
        assert!(at < 4 || matches!(cut, Err(Error::Truncated)), "{at}: {cut:?}");
    }
}

#[test]
fn the_longest_header_is_within_what_readers_fetch() {
    let version = KeyVersion::new((&"n".repeat(253), [0; 16]), (1, [0; 16]), Curve::P256).unwrap();
    let sealer = SaltedName::new(&version, &[1; 70_000]).unwrap().into_sealer(&vec![0].into());
    let mut header = Vec::new();
    drop(sealer.of_file(source(FileKind::File, 0, 0)).start(&mut header).unwrap());
    assert!(header.len() <= MAX_HEAD_LEN);
}

/// A stream on P-256, and a file on ristretto255.
fn published() -> [(Key, Option<Stamp>); 2] {
    let file = Some(source(FileKind::File, 0o640, 5));
    [(FIRST, None), (Key { curve: Curve::Ristretto255, ..FIRST }, file)]
}

#[test]
fn the_vectors_of_format_3_open() {
    let vectors: [Value; 2] = serde_json::from_slice(&std::fs::read(VECTORS).unwrap()).unwrap();
    for (vector, (key, source)) in vectors.iter().zip(published()) {
        let object = hex::decode(vector["object"].as_str().unwrap()).unwrap();
        let expected = (b"hello".to_vec(), source.map(|it| it.attributes));
        assert_eq!(key.decrypt_named(&object, NAME).unwrap(), expected);
    }
}

/// Released vectors are never replaced: a new format gets new ones beside them.
#[test]
#[ignore = "rewrites the vectors"]
fn write_the_vectors() {
    let vector = |(key, source): (Key, _)| {
        let object = key.encrypt_named(source, b"hello");
        let input = salt_of(&object).input(NAME);
        json!({
            "group": key.curve.name(),
            "private_key": hex::encode(key.private().expose()),
            "name": str::from_utf8(NAME).unwrap(),
            "plaintext": "hello",
            "output": hex::encode(key.oprf(&input).expose()),
            "input": hex::encode(input),
            "object": hex::encode(object),
        })
    };
    std::fs::write(VECTORS, format!("{:#}\n", json!(published().map(vector)))).unwrap();
}
