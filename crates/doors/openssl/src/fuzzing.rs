//! The private parsers, for the `local` fuzz target.

use quorate_agent_proto::Hash;

use crate::curve::{Ec, Ed25519, X25519};
use crate::operation::KeyType;
use crate::rsa::{Rsa, RsaPss, encoding};

pub fn check(bytes: &[u8]) {
    let parsers = [
        Rsa::public_key,
        RsaPss::public_key,
        Ec::public_key,
        X25519::public_key,
        Ed25519::public_key,
    ];
    assert!(parsers.iter().filter_map(|parse| parse(bytes)).count() <= 1, "a key has two types");
    if let Some(info) = encoding::strip_pkcs1_padding(bytes, bytes.len()) {
        assert_eq!(
            [&[0, 1][..], &vec![0xff; bytes.len() - info.len() - 3], &[0], info].concat(),
            bytes
        );
    }
}

pub fn digest_info(bytes: &[u8]) -> Option<(Hash, &[u8])> {
    encoding::parse_digest_info(bytes).map(|(hash, digest)| (hash.id, digest))
}
