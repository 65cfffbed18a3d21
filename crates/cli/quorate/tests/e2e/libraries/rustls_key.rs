//! The rustls signing key, called as rustls calls it.

use std::time::Duration;

use quorate_client::tls::{TlsClient, TlsKey};
use quorate_client::{Error, Home};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SigningKey;
use rustls::{InconsistentKeys, SignatureScheme};

use crate::harness::Cluster;

#[path = "../../../../../api/client/examples/https.rs"]
#[expect(dead_code, reason = "the tests call `serve` in place of `main`")]
pub(super) mod example;

fn sign(key: &TlsKey, scheme: SignatureScheme) -> Result<Vec<u8>, rustls::Error> {
    key.choose_scheme(&[SignatureScheme::ED448, scheme]).unwrap().sign(b"hello")
}

/// This runtime has one thread, which the key blocks, and in which it is dropped.
#[tokio::test]
async fn it_signs_for_tls_1_2_without_the_callers_runtime_and_says_why_it_cannot() {
    let Some(_) = quorate_testkit::program("openssl") else { return };
    let cluster = Cluster::start("");
    cluster.import_site("www", "");
    cluster.run(
        "quorate key create vpn --type x25519; quorate key create other --type p256
        openssl genpkey -algorithm RSA-PSS -out pss.key; quorate key import pss pss.key
        printf hello > message",
    );
    let client = TlsClient::open(&Home::new(cluster.path("dev/admin"))).unwrap();
    let key = client.key("www").unwrap().with_timeout(Duration::from_secs(60));
    for (scheme, hash) in [
        (SignatureScheme::RSA_PKCS1_SHA256, "sha256"),
        (SignatureScheme::RSA_PKCS1_SHA384, "sha384"),
        (SignatureScheme::RSA_PKCS1_SHA512, "sha512"),
    ] {
        cluster.write("split.sig", sign(&key, scheme).unwrap());
        cluster.run(&format!("openssl dgst -{hash} -sign www.key message | cmp - split.sig"));
    }
    assert!(key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA1]).is_none());

    let chain = vec![CertificateDer::from_pem_file(cluster.path("www.crt")).unwrap()];
    key.at_version(1).unwrap().certified(chain.clone()).unwrap();
    let mismatch = client.key("other").unwrap().certified(chain.clone()).unwrap_err();
    assert_eq!(mismatch, InconsistentKeys::KeyMismatch.into());
    assert!(matches!(key.at_version(2), Err(Error::UnknownVersion { .. })));
    assert!(matches!(client.key("vpn"), Err(Error::WrongUse { .. })));
    assert!(matches!(client.key("pss"), Err(Error::Refused(_))));
    assert!(matches!(client.key("none"), Err(Error::UnknownKey(_))));

    // A server that restarts after a rotation still has the first version's certificate.
    cluster.run("quorate key rotate www --now");
    let certified = key.at_version(2).unwrap().certified(chain).unwrap();
    assert_eq!(certified.key.public_key(), key.public_key());

    cluster.kill("node-1");
    cluster.kill("node-2");
    let failure = sign(&key.with_timeout(Duration::from_secs(1)), SignatureScheme::RSA_PSS_SHA256);
    let Err(rustls::Error::Other(cause)) = failure else { panic!("{failure:?}") };
    assert!(matches!(cause.0.downcast_ref(), Some(Error::TooFewNodes { .. })), "{cause}");
}
