//! The structures of RFC 8017 that hosts hand over or ask for.

use pkcs8::ObjectIdentifier;
use pkcs8::der::Tag;
use pkcs8::der::asn1::Null;
use quorate_agent_proto::Hash;
use quorate_types::asn1::{Der, encode, sequence, tagged};

use crate::hash::{self, Algorithm};

/// Splits a `DigestInfo` (section 9.2, step 2) if a node would build the very same bytes.
pub(crate) fn parse_digest_info(input: &[u8]) -> Option<(&'static Algorithm, &[u8])> {
    hash::ALL.iter().find_map(|hash| {
        let digest = input.get(input.len().checked_sub(hash.len)?..)?;
        let rebuilt = sequence(&[with_null(hash.oid), tagged(Tag::OctetString, digest)]);
        (*rebuilt == input).then_some((hash, digest))
    })
}

/// Takes the `DigestInfo` out of a padded block (section 9.2, step 5).
pub(crate) fn strip_pkcs1_padding(block: &[u8], modulus_len: usize) -> Option<&[u8]> {
    let padded = block.strip_prefix(&[0, 1]).filter(|_| block.len() == modulus_len)?;
    padded[padded.iter().position(|&byte| byte != 0xff)?..].strip_prefix(&[0])
}

/// The `AlgorithmIdentifier` of appendix A.2.4.
pub(super) fn pkcs1_algorithm(hash: &Algorithm) -> Vec<u8> {
    with_null(pkcs1_oid(match hash.id {
        Hash::Sha1 => 5,
        Hash::Sha224 => 14,
        Hash::Sha256 => 11,
        Hash::Sha384 => 12,
        Hash::Sha512 => 13,
    }))
    .to_vec()
}

fn pkcs1_oid(arc: u32) -> ObjectIdentifier {
    ObjectIdentifier::from_arcs([1, 2, 840, 113549, 1, 1, arc]).expect("the arcs are valid")
}

fn with_null(algorithm: ObjectIdentifier) -> Der {
    sequence(&[encode(&algorithm), encode(&Null)])
}
