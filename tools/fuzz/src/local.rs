//! What runs inside other people's programs: reference files, PINs, age identities, the agent's
//! frames, and the DER that the provider and the PKCS#11 module take apart.

use std::sync::LazyLock;

use bech32::{Bech32, Bech32m, Hrp};
use quorate_agent_proto::{Address, Pin, Reference};

use crate::assert_rereads;
use crate::files::{CLUSTER, files_in, in_project, made_by, sample};

static REFERENCE: LazyLock<Reference> =
    LazyLock::new(|| Reference::from_pem(sample(&format!("{CLUSTER}/x25519.ref"))).unwrap());

pub fn seeds() -> Vec<Vec<u8>> {
    let files = files_in(&in_project("crates/api/agent-proto/tests/samples"));
    let mut seeds: Vec<_> = files.into_iter().map(|(_, content)| content).collect();
    let Reference { agent, agent_uid, token, timeout, .. } = REFERENCE.clone();
    for text in [Pin { agent, agent_uid, token, timeout }.to_text(), REFERENCE.to_age_identity()] {
        seeds.extend([text.as_bytes().into(), bech32::decode(&text).unwrap().1]);
    }
    let references = seeds.iter().filter_map(|pem| Reference::from_pem(pem).ok());
    let public_keys = references.map(|reference| reference.public_key).collect();
    let der = seeds.iter().flat_map(|seed| quorate_keyfile::read_blocks(seed).unwrap());
    let der = der.map(|der| der.to_vec()).collect();
    let from_hosts = made_by(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -subj /CN=www -outform DER -out crt
        openssl dgst -sha256 -sign key -out signature crt
        openssl pkeyutl -verifyrecover -inkey key -in signature -out digest-info
        openssl pkeyutl -verifyrecover -inkey key -in signature -out block -pkeyopt rsa_padding_mode:none
        rm key signature",
    );
    [seeds, public_keys, der, from_hosts, quorate_agent_proto::fuzzing::seeds(&REFERENCE)].concat()
}

pub fn check(bytes: &[u8]) {
    quorate_agent_proto::fuzzing::check(bytes);
    quorate_openssl::fuzzing::check(bytes);
    quorate_pkcs11::fuzzing::check(bytes, &REFERENCE.public_key);
    assert_eq!(
        quorate_openssl::fuzzing::digest_info(bytes),
        quorate_pkcs11::fuzzing::digest_info(bytes)
    );
    for reference in [Reference::from_der(bytes), Reference::from_pem(bytes)] {
        let written = reference.ok().map(|it| it.to_pem());
        assert_rereads(written, |pem| Some(Reference::from_pem(&**pem).ok()?.to_pem()));
    }
    if let Ok(text) = str::from_utf8(bytes) {
        check_text(text);
    }
    // With a checksum that is right, mutations reach the fields. It is slow to work out, so only
    // what starts with a likely version gets one.
    if bytes.first().is_none_or(|version| *version <= 2) {
        let pin = bech32::encode::<Bech32m>(Hrp::parse_unchecked("qpin"), bytes);
        let identity = bech32::encode::<Bech32>(Hrp::parse_unchecked("age-plugin-quorate-"), bytes);
        [pin, identity].iter().flatten().for_each(|text| check_text(text));
    }
}

fn check_text(text: &str) {
    let pin = |text: &str| Some(Pin::from_text(text.as_bytes()).ok()?.to_text());
    assert_rereads(pin(text), |text| pin(text));
    let identity = |text: &str| Some(Reference::from_age_identity(text).ok()?.to_age_identity());
    assert_rereads(identity(text), |text| identity(text));
    if let Ok(address) = text.parse::<Address>() {
        assert_eq!(address.to_string(), text);
    }
}
