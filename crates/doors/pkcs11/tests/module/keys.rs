//! The keys that the stand-in describes. The module does no arithmetic, so their numbers are made up.

use quorate_agent_proto::{KeyInfo, KeyUses};

pub(crate) const MODULUS: [u8; 256] = [0xc5; 256];
/// A point whose `x` starts as the length in a wrapped point would.
pub(crate) const POINT: [u8; 65] = {
    let mut point = [0x3f; 65];
    point[0] = 4;
    point
};
pub(crate) const P384_POINT: [u8; 97] = {
    let mut point = [0x5f; 97];
    point[0] = 4;
    point
};

/// In the order of their ids.
pub(crate) fn all() -> Vec<KeyInfo> {
    let sign = KeyUses { sign: true, ..KeyUses::default() };
    let derive = KeyUses { derive: true, ..KeyUses::default() };
    let chain = vec![certificate(7, "www", "CA"), certificate(1, "CA", "CA")];
    vec![
        KeyInfo { certificates: chain, was_whole: true, ..key(1, "rsa", rsa(), sign) },
        key(2, "mail", rsa(), KeyUses { decrypt: true, ..KeyUses::default() }),
        key(3, "ecdsa", p256(&POINT), sign),
        key(4, "ed25519", spki("06032b6570", &[0xed; 32]), sign),
        key(5, "ecdh", p256(&POINT), derive),
        key(6, "x25519", x25519(&[0x25; 32]), derive),
        key(7, "gost", spki("06082a85030701010101", &[0x60; 66]), derive),
        key(8, "ecdsa384", p384(&P384_POINT), sign),
        key(9, "ecdh384", p384(&P384_POINT), derive),
    ]
}

pub(crate) fn p256(point: &[u8]) -> Vec<u8> {
    spki("06072a8648ce3d020106082a8648ce3d030107", point)
}

pub(crate) fn p384(point: &[u8]) -> Vec<u8> {
    spki("06072a8648ce3d020106052b81040022", point)
}

pub(crate) fn x25519(point: &[u8]) -> Vec<u8> {
    spki("06032b656e", point)
}

/// Only the outline of one: its names are bare strings, and it has no dates or signature.
pub(crate) fn certificate(serial: u8, subject: &str, issuer: &str) -> Vec<u8> {
    let (version, empty) = (der(0xa0, &der(2, &[2])), der(0x30, &[]));
    let fields =
        [version, der(2, &[serial]), empty.clone(), name(issuer), empty, name(subject), rsa()];
    der(0x30, &der(0x30, &fields.concat()))
}

pub(crate) fn name(text: &str) -> Vec<u8> {
    der(0x30, &der(0x0c, text.as_bytes()))
}

pub(crate) fn der(tag: u8, value: &[u8]) -> Vec<u8> {
    let header = match (value.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&header, value].concat()
}

fn key(id: u8, name: &str, public_key: Vec<u8>, uses: KeyUses) -> KeyInfo {
    let (id, name) = ([id; 16], name.into());
    KeyInfo { id, name, public_key, uses, was_whole: false, certificates: Vec::new() }
}

fn rsa() -> Vec<u8> {
    let numbers = [der(2, &[&[0], &MODULUS[..]].concat()), der(2, &[1, 0, 1])];
    spki("06092a864886f70d0101010500", &der(0x30, &numbers.concat()))
}

fn spki(algorithm: &str, key: &[u8]) -> Vec<u8> {
    let fields = [der(0x30, &hex::decode(algorithm).unwrap()), der(3, &[&[0], key].concat())];
    der(0x30, &fields.concat())
}
