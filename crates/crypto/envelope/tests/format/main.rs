//! The object format, with whole keys in place of a cluster.

mod attributes;
mod named;
mod objects;
mod texts;
mod tokens;
mod vectors;

use std::io::{Cursor, Read, Write};

use quorate_envelope::{
    Attributes, Decryptor, Error, FileKind, Head, Recipient, Stamp, UpdateToken, Wrap,
};
use quorate_math::Engine;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{Curve, Delta, Share, Unwrapping, evaluate};
use quorate_protocol::{Secret, Shape};

const CURVES: [Curve; 2] = [Curve::P256, Curve::Ristretto255];

/// Version `number` of a key whose private key doubles with each rotation.
#[derive(Clone, Copy)]
struct Key {
    curve: Curve,
    number: u8,
}

const FIRST: Key = Key { curve: Curve::P256, number: 1 };

impl Key {
    fn version(self, number: u8) -> Self {
        Self { number, ..self }
    }

    fn scalar(self, value: u8) -> Secret {
        let last = if self.curve == Curve::P256 { 31 } else { 0 };
        (0..32).map(|at| if at == last { value } else { 0 }).collect::<Vec<_>>().into()
    }

    fn private(self) -> Secret {
        self.scalar(3 << self.number)
    }

    fn recipient(self) -> Recipient {
        let public = self.curve.public_key_for(&self.private()).unwrap();
        let key_id = [self.curve.point_len() as u8; 16];
        Recipient::new(("data", key_id), (self.number.into(), [self.number; 16]), public).unwrap()
    }

    /// To the next version.
    fn token(self) -> UpdateToken {
        let (next, shape) = (self.version(self.number + 1), Shape::new(1, 1).unwrap());
        let [from, to] = [self, next].map(|key| self.curve.public_key_for(&key.private()).unwrap());
        let share =
            self.curve.deal_key(&self.scalar(2), shape, &mut rand::rng()).unwrap().shares.remove(0);
        let delta = Delta::from_shares(&from, &to, shape, &[(1, share)]).unwrap();
        UpdateToken::uncommitted(self.recipient(), next.recipient(), delta).committed()
    }

    fn encrypt(self, plaintext: &[u8], context: &[u8]) -> Vec<u8> {
        let mut encryptor = self.recipient().encrypt(Vec::new(), context).unwrap();
        plaintext.chunks(10_007).for_each(|part| encryptor.write_all(part).unwrap());
        encryptor.finish().unwrap()
    }

    fn encrypt_file(self, source: Stamp, plaintext: &[u8], context: &[u8]) -> Vec<u8> {
        let sealer = self.recipient().sealers(1).remove(0).of_file(source);
        let mut encryptor = sealer.attached(Vec::new(), context).unwrap();
        encryptor.write_all(plaintext).unwrap();
        encryptor.finish().unwrap()
    }

    fn open<'a>(
        self,
        object: &'a [u8],
        context: &[u8],
    ) -> Result<Decryptor<Cursor<&'a [u8]>>, Error> {
        let mut input = Cursor::new(object);
        let (wrap, body) = Head::read(&mut input)?.whole()?;
        let key =
            wrap.open(&multiply(self.curve, &self.private(), &wrap)).ok_or(Error::AlteredHeader)?;
        Decryptor::new(input, &body, &key, context)
    }

    fn decrypt(self, object: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
        let mut plaintext = Vec::new();
        self.open(object, context)?.read_to_end(&mut plaintext)?;
        Ok(plaintext)
    }
}

/// What the cluster does, as a cluster of one.
fn multiply(curve: Curve, private: &Secret, wrap: &Wrap) -> Secret {
    let dealt = curve.deal_key(private, Shape::new(1, 1).unwrap(), &mut rand::rng()).unwrap();
    let share = Share::load(curve, &dealt.public, 1, &dealt.shares[0]).unwrap();
    let request = Unwrapping::begin(curve, &[wrap.point()], &mut rand::rng()).unwrap();
    let answer = evaluate(Engine::detect(), &[(&share, request.points())]).remove(0).unwrap();
    request.combine(share.header(), &[(1, &answer)]).unwrap().into_secrets().remove(0)
}

fn source(kind: FileKind, mode: u16, len: usize) -> Stamp {
    let modified = (1_700_000_000, 123_456_789);
    let attributes = Attributes { kind, mode, user: 1000, group: 100, modified };
    Stamp { attributes, len: len as u64, changed: (1_700_000_001, 5) }
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn wrap_of(object: &[u8]) -> Wrap {
    Head::read(object).unwrap().whole().unwrap().0
}
