//! Finding objects, their attributes, and what their handles stand for.

use cryptoki_sys::*;
use quorate_agent_proto::{KeyQuery, Operation};

use crate::host::{Host, attribute, plain};
use crate::keys::{self, MODULUS, POINT, der};

fn labels(host: &Host, template: &[CK_ATTRIBUTE]) -> String {
    let label = |object| String::from_utf8(host.read(object, CKA_LABEL).unwrap()).unwrap();
    host.find(template).unwrap().into_iter().map(label).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_search_covers_every_page_and_matches_every_attribute() {
    let (host, _agent) = Host::logged_in();
    let (private, issuer) = (attribute(CKA_CLASS, &CKO_PRIVATE_KEY), keys::name("CA"));
    for (template, expected) in [
        (&[private][..], "ecdh ecdh384 ecdsa ecdsa384 ed25519 mail rsa x25519"),
        (&[private, attribute(CKA_KEY_TYPE, &CKK_EC)], "ecdh ecdh384 ecdsa ecdsa384"),
        (&[attribute(CKA_SIGN, &CK_TRUE)], "ecdsa ecdsa384 ed25519 rsa"),
        (&[attribute(CKA_ID, &[1_u8; 16])], "rsa rsa rsa"),
        (&[attribute(CKA_SUBJECT, &issuer[..])], "rsa/1"),
        (&[attribute(CKA_LABEL, "rsa/1")], "rsa/1"),
        (&[attribute(CKA_LABEL, "rsa"), attribute(CKA_ID, &[2_u8; 16])], ""),
        (&[attribute(CKA_LABEL, &[0xff_u8])], ""),
        (&[attribute(CKA_ID, &[1_u8])], ""),
        (&[attribute(CKA_CLASS, &0_u8)], ""),
        (&[attribute(CKA_VENDOR_DEFINED, &0_u8)], ""),
    ] {
        assert_eq!(labels(&host, template), expected);
    }
}

#[test]
fn a_label_or_an_id_is_looked_up_without_a_listing() {
    let (host, agent) = Host::logged_in();
    agent.state().operations.clear();
    assert!(host.find(&[attribute(CKA_ID, &[3_u8; 16])]).unwrap().contains(&host.key("ecdsa")));
    let queries = [KeyQuery::WithId([3; 16]), KeyQuery::Named("ecdsa".into())];
    assert_eq!(agent.state().operations, queries.map(Operation::FindKeys));
}

#[test]
fn attributes_hold_the_public_parts() {
    let (host, _agent) = Host::logged_in();
    let allowed = CKM_EDDSA.to_ne_bytes().to_vec();
    for (class, label, attribute, expected) in [
        (CKO_PRIVATE_KEY, "rsa", CKA_MODULUS, MODULUS.to_vec()),
        (CKO_PRIVATE_KEY, "rsa", CKA_SUBJECT, keys::name("www")),
        (CKO_PRIVATE_KEY, "rsa", CKA_NEVER_EXTRACTABLE, vec![CK_FALSE]),
        (CKO_PRIVATE_KEY, "ecdsa", CKA_NEVER_EXTRACTABLE, vec![CK_TRUE]),
        (CKO_PRIVATE_KEY, "ed25519", CKA_ALLOWED_MECHANISMS, allowed),
        (CKO_PUBLIC_KEY, "rsa", CKA_PUBLIC_EXPONENT, vec![1, 0, 1]),
        (CKO_PUBLIC_KEY, "rsa", CKA_MODULUS_BITS, CK_ULONG::to_ne_bytes(2048).to_vec()),
        (CKO_PUBLIC_KEY, "ecdsa", CKA_EC_POINT, der(4, &POINT)),
        (CKO_PUBLIC_KEY, "ecdsa", CKA_EC_PARAMS, hex::decode("06082a8648ce3d030107").unwrap()),
        (CKO_PUBLIC_KEY, "ecdsa384", CKA_EC_POINT, der(4, &keys::P384_POINT)),
        (CKO_PUBLIC_KEY, "ecdsa384", CKA_EC_PARAMS, hex::decode("06052b81040022").unwrap()),
        (CKO_CERTIFICATE, "rsa", CKA_VALUE, keys::certificate(7, "www", "CA")),
        (CKO_CERTIFICATE, "rsa", CKA_ISSUER, keys::name("CA")),
        (CKO_CERTIFICATE, "rsa", CKA_SERIAL_NUMBER, der(2, &[7])),
    ] {
        assert_eq!(host.read(host.object(class, label), attribute), Ok(expected), "{attribute:#x}");
    }
    assert_eq!(host.read(host.key("ecdsa"), CKA_VALUE), Err(CKR_ATTRIBUTE_SENSITIVE));
}

#[test]
fn a_new_key_of_the_same_name_gets_a_new_handle() {
    let (host, agent) = Host::logged_in();
    let old = host.key("ecdsa");
    agent.state().keys.iter_mut().find(|key| key.name == "ecdsa").unwrap().id = [0xaa; 16];
    let new = host.key("ecdsa");
    assert_eq!(host.sign_checked(host.session, new, "digest"), Ok(()));
    assert_eq!(host.sign(plain(CKM_ECDSA), old, b"digest"), Err(CKR_KEY_HANDLE_INVALID));
}

#[test]
fn a_renewed_certificate_gets_a_new_handle_and_its_key_does_not() {
    let (host, agent) = Host::logged_in();
    let (key, old) = (host.key("rsa"), host.object(CKO_CERTIFICATE, "rsa"));
    let renewed = keys::certificate(8, "www", "CA");
    agent.state().keys[0].certificates = vec![renewed.clone(), b"damaged".into()];
    assert_eq!(labels(&host, &[attribute(CKA_CLASS, &CKO_CERTIFICATE)]), "rsa");
    assert_eq!(host.read(host.object(CKO_CERTIFICATE, "rsa"), CKA_VALUE), Ok(renewed));
    assert_eq!(host.read(old, CKA_VALUE), Err(CKR_OBJECT_HANDLE_INVALID));
    assert_eq!(host.key("rsa"), key);
}
