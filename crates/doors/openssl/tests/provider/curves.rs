//! Key agreement with P-256, P-384 and X25519 references, and the ordinary keys beside them.

use crate::agent::Agent;
use crate::commands::same;
use crate::site::{P256, P384, Site};

const DERIVE: &str = "pkeyutl -derive -inkey KEY -peerkey peer.pem";

/// A site whose key is of this type, with another such key in `peer.key` and `peer.pem`.
fn site_with(algorithm: &str) -> Option<(Site, Agent)> {
    let (site, agent) = Site::with_key(algorithm)?;
    make_peer(&site, algorithm);
    Some((site, agent))
}

fn make_peer(site: &Site, algorithm: &str) {
    site.stock(&format!("genpkey -algorithm {algorithm} -out peer.key"));
    site.stock("pkey -in peer.key -pubout -out peer.pem");
}

#[test]
fn secrets_and_public_keys_are_identical() {
    for algorithm in [P256, P384, "X25519"] {
        let Some((site, agent)) = site_with(algorithm) else { return };
        same(&site, "pkey -in KEY -pubout");
        same(&site, "pkey -in KEY -text_pub -noout");
        site.refuses("pkey -in ref.pem", "exporting the private key");
        assert_eq!(agent.operations(), []);
        same(&site, DERIVE);
        assert_eq!(agent.operations().len(), 1);
    }
}

#[test]
fn an_ec_peer_comes_in_any_form() {
    for algorithm in [P256, P384] {
        let Some((site, _agent)) = site_with(algorithm) else { return };
        for form in ["-conv_form compressed", "-param_enc explicit"] {
            site.stock(&format!("ec -in peer.key -pubout {form} -out peer.pem"));
            same(&site, DERIVE);
        }
    }
}

#[test]
fn a_peer_of_another_curve_never_reaches_the_agent() {
    let Some((site, agent)) = site_with(P256) else { return };
    let derive = DERIVE.replace("KEY", "ref.pem");
    make_peer(&site, "EC -pkeyopt group:secp256k1");
    site.refuses(&derive, "on \"secp256k1\"");
    make_peer(&site, P384);
    site.refuses(&derive, "on \"secp384r1\"");
    make_peer(&site, "X25519");
    site.refuses(&derive, "peer");
    site.use_key(&site.stock("genpkey -algorithm X25519"));
    for algorithm in [P256, "ED25519"] {
        make_peer(&site, algorithm);
        site.refuses(&derive, "peer");
    }
    assert_eq!(agent.operations(), []);
}

#[test]
fn a_short_answer_is_no_secret() {
    for (algorithm, len) in [("X25519", 31), (P384, 32)] {
        let Some((site, agent)) = site_with(algorithm) else { return };
        agent.always_answer(Ok(vec![1; len].into()));
        site.refuses(&DERIVE.replace("KEY", "ref.pem"), "not a secret");
    }
}

#[test]
fn the_x963_kdf_is_openssls() {
    let Some((site, _agent)) = site_with(P256) else { return };
    let kdf = format!("{DERIVE} -pkeyopt kdf-type:X963KDF");
    for (hash, len) in [("sha1", 16), ("sha256", 32), ("sha384", 100)] {
        same(
            &site,
            &format!(
                "{kdf} -pkeyopt kdf-digest:{hash} -pkeyopt kdf-outlen:{len} -pkeyopt kdf-ukm:info"
            ),
        );
    }
    site.refuses(&kdf.replace("KEY", "ref.pem"), "a hash and a length");
}

#[test]
fn cms_decrypts_with_an_ec_reference() {
    for algorithm in [P256, P384] {
        let Some((site, _agent)) = site_with(algorithm) else { return };
        for form in ["uncompressed", "compressed"] {
            site.stock(&format!("ec -in whole.pem -conv_form {form} -out subject.pem"));
            site.stock(
                "req -config openssl.cnf -x509 -key subject.pem -subj /CN=www -out cert.pem",
            );
            for options in ["", "-keyopt ecdh_kdf_md:sha256 -keyopt ecdh_cofactor_mode:1"] {
                site.stock(&format!(
                    "cms -encrypt -aes256 -recip cert.pem {options} -in message -out secret"
                ));
                same(&site, "cms -decrypt -recip cert.pem -inkey KEY -in secret");
            }
        }
    }
}

#[test]
fn ordinary_keys_agree_without_the_agent() {
    for algorithm in [P256, P384, "X25519"] {
        let Some(site) = Site::new() else { return };
        site.run(&format!("genpkey -algorithm {algorithm} -out key.pem"));
        make_peer(&site, algorithm);
        for command in [&DERIVE.replace("KEY", "key.pem"), "pkey -in key.pem -check -text"] {
            assert_eq!(site.run(command), site.stock(command));
        }
    }
}
