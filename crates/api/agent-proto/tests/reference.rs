//! The reference file's format.

use std::time::Duration;

use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::{Decode, pem};
use quorate_agent_proto::{Address, Error, Reference};

const SAMPLE: &str = include_str!("samples/reference-v1.pem");
const P256_SAMPLE: &str = include_str!("samples/reference-v1-p256.pem");
const P384_SAMPLE: &str = include_str!("samples/reference-v1-p384.pem");
const X25519_SAMPLE: &str = include_str!("samples/reference-v1-x25519.pem");
const ED25519_SAMPLE: &str = include_str!("samples/reference-v1-ed25519.pem");
/// Where the sample's DER has the last byte of its OID, and its own version.
const OID_END: usize = 30;
const VERSION: usize = 41;

fn sample_der() -> Vec<u8> {
    pem::decode_vec(SAMPLE.as_bytes()).unwrap().1
}

#[test]
fn version_1_is_read_and_written_unchanged() {
    let reference = Reference::from_pem(SAMPLE).unwrap();
    assert_eq!(reference.key_name, "www");
    assert!(SubjectPublicKeyInfoRef::from_der(&reference.public_key).is_ok());
    assert_eq!(reference.agent, Address::Abstract("quorate-sample".into()));
    assert_eq!(reference.agent_uid, 998);
    assert_eq!(reference.token.expose().to_vec(), Vec::from_iter(0..32));
    assert_eq!(reference.timeout, Duration::from_secs(2));
    assert_eq!(*reference.to_pem(), SAMPLE);
    assert!(format!("{reference:?}").contains("token: AccessToken(..)"));
}

#[test]
fn each_type_of_key_keeps_its_oid() {
    for sample in [SAMPLE, P256_SAMPLE, P384_SAMPLE, X25519_SAMPLE, ED25519_SAMPLE] {
        let reference = Reference::from_pem(sample).unwrap();
        assert!(Reference::supports(&reference.public_key));
        assert_eq!(*reference.to_pem(), sample);
    }
}

#[test]
fn another_curve_is_neither_supported_nor_read_under_our_oid() {
    // The last bytes of these OIDs, and what makes them P-192's, P-521's, X448's and Ed448's.
    for (sample, ours, other) in [
        (P256_SAMPLE, [3, 1, 7], 1),
        (P384_SAMPLE, [4, 0, 34], 35),
        (X25519_SAMPLE, [43, 101, 110], 111),
        (ED25519_SAMPLE, [43, 101, 112], 113),
    ] {
        let altered = |mut der: Vec<u8>| {
            let at = der.windows(3).position(|bytes| bytes == ours).unwrap();
            der[at + 2] = other;
            der
        };
        assert!(!Reference::supports(&altered(Reference::from_pem(sample).unwrap().public_key)));
        let der = altered(pem::decode_vec(sample.as_bytes()).unwrap().1);
        assert!(matches!(Reference::from_der(&der), Err(Error::DamagedReference)));
    }
    assert!(!Reference::supports(b""));
}

#[test]
fn newer_damaged_and_foreign_files_are_told_apart() {
    let read_with = |at: usize, byte| {
        let mut der = sample_der();
        der[at] = byte;
        Reference::from_der(&der)
    };
    assert!(matches!(read_with(VERSION, 2), Err(Error::ReferenceVersion(2))));
    assert!(matches!(read_with(VERSION + 1, 0), Err(Error::DamagedReference)));
    assert!(matches!(read_with(OID_END, 0), Err(Error::NotReference)));
    let der = sample_der();
    assert!((0..der.len()).all(|len| Reference::from_der(&der[..len]).is_err()));
}

#[test]
fn extreme_timeouts_are_stored_as_the_nearest_that_works() {
    let mut reference = Reference::from_pem(SAMPLE).unwrap();
    for (timeout, stored_ms) in [(Duration::from_nanos(1), 1), (Duration::MAX, u32::MAX.into())] {
        reference.timeout = timeout;
        assert_eq!(
            Reference::from_pem(&*reference.to_pem()).unwrap().timeout.as_millis(),
            stored_ms
        );
    }
}
