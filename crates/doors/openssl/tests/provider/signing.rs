//! ECDSA and Ed25519 from references, judged by OpenSSL without the provider.

use quorate_agent_proto::Operation;

use crate::commands::{HASHES, same};
use crate::site::{P256, P384, Site};

const SIGN_WHOLE: &str = "pkeyutl -sign -rawin -inkey ref.pem";
const AUTHORITY: &str = "
[ca]
default_ca = ours
[ours]
database = index
serial = serial
new_certs_dir = .
certificate = ca.pem
private_key = ref.pem
default_md = default
default_days = 1
default_crl_days = 1
policy = any_name
[any_name]
commonName = supplied
";

#[test]
fn ecdsa_signs_messages_and_digests_under_each_hash() {
    for algorithm in [P256, P384] {
        let Some((site, _agent)) = Site::with_key(algorithm) else { return };
        for (hash, _) in HASHES {
            site.stock(&format!("dgst -{hash} -binary -out digest message"));
            for sign in [
                format!("dgst -{hash} -sign ref.pem -out sig message"),
                format!("{SIGN_WHOLE} -digest {hash} -in message -out sig"),
                format!("pkeyutl -sign -inkey ref.pem -pkeyopt digest:{hash} -in digest -out sig"),
                "pkeyutl -sign -inkey ref.pem -in digest -out sig".into(),
            ] {
                site.run(&sign);
                site.stock(&format!("dgst -{hash} -prverify whole.pem -signature sig message"));
            }
            site.run(&format!("req -x509 -key ref.pem -subj /CN=www -{hash} -out cert.pem"));
            site.stock("verify -check_ss_sig -CAfile cert.pem cert.pem");
            let text = String::from_utf8(site.stock("x509 -in cert.pem -text -noout")).unwrap();
            assert!(text.contains(&format!("ecdsa-with-{}", hash.to_uppercase())), "{text}");
        }
    }
}

#[test]
fn with_no_hash_named_a_p384_reference_signs_as_its_key_file_would() {
    let Some((site, _agent)) = Site::with_key(P384) else { return };
    site.run("dgst -sign ref.pem -out sig message");
    site.stock("dgst -prverify whole.pem -signature sig message");
    site.run(&format!("{SIGN_WHOLE} -in message -out sig"));
    site.stock("pkeyutl -verify -rawin -inkey whole.pem -in message -sigfile sig");
}

#[test]
fn ecdsa_writes_its_numbers_as_short_as_der_wants_them() {
    for (algorithm, len, longest) in [(P256, 32, 72), (P384, 48, 104)] {
        let Some((site, agent)) = Site::with_key(algorithm) else { return };
        let (short, high) = ([&vec![0; len - 2][..], &[0x7f, 1]].concat(), vec![0x80; len]);
        agent.always_answer(Ok([&short[..], &high].concat().into()));
        let expected =
            [&[0x30, len as u8 + 7, 2, 2, 0x7f, 1, 2, len as u8 + 1, 0][..], &high].concat();
        assert_eq!(site.run("dgst -sign ref.pem message"), expected);
        agent.always_answer(Ok(vec![0xff; 2 * len].into()));
        assert_eq!(site.run("dgst -sign ref.pem message").len(), longest);
    }
}

#[test]
fn ed25519_signs_the_whole_message() {
    let Some((site, agent)) = Site::with_key("ED25519") else { return };
    site.write("long", vec![7; 100_000]);
    same(&site, "pkeyutl -sign -rawin -inkey KEY -in long");
    assert_eq!(agent.operations(), [Operation::Ed25519Sign { message: vec![7; 100_000] }]);
    same(&site, "req -new -config openssl.cnf -subj /CN=www -key KEY");
    site.write("long", vec![7; 17 << 20]);
    site.refuses(&format!("{SIGN_WHOLE} -in long"), "over the limit");
}

#[test]
fn what_cannot_be_signed_as_asked_never_reaches_the_agent() {
    let Some((site, agent)) = Site::with_key(P256) else { return };
    let sign = "pkeyutl -sign -inkey ref.pem -in message";
    site.refuses(&format!("{sign} -pkeyopt digest:sha256"), "32 bytes, not 14");
    site.refuses(&format!("{sign} -pkeyopt nonce-type:1"), "deterministic ECDSA");
    site.refuses("dgst -md5 -sign ref.pem message", "use SHA-1");

    site.use_key(&site.stock("genpkey -algorithm ED25519"));
    site.refuses(&format!("{sign} -rawin -digest sha512"), "hash");
    for variant in ["instance:Ed25519ph", "context-string:mine"] {
        site.refuses(&format!("{sign} -rawin -pkeyopt {variant}"), "pure Ed25519");
    }
    assert_eq!(agent.operations(), []);
}

#[test]
fn an_answer_of_another_length_is_no_signature() {
    for (algorithm, len) in [(P256, 63), (P256, 96), (P384, 64), ("ED25519", 63)] {
        let Some((site, agent)) = Site::with_key(algorithm) else { return };
        agent.always_answer(Ok(vec![1; len].into()));
        site.refuses(&format!("{SIGN_WHOLE} -in message"), "not a signature");
    }
}

#[test]
fn public_operations_need_no_agent() {
    for algorithm in [P256, P384, "ED25519"] {
        let Some((site, agent)) = Site::with_key(algorithm) else { return };
        same(&site, "pkey -in KEY -pubout");
        same(&site, "pkey -in KEY -text_pub -noout");
        site.refuses("pkey -in ref.pem", "exporting the private key");
        site.stock("pkeyutl -sign -rawin -inkey whole.pem -in message -out sig");
        let verify = "pkeyutl -verify -rawin -sigfile sig -inkey";
        same(&site, &format!("{verify} KEY -in message"));
        let forged = site.openssl(&format!("{verify} ref.pem -in sig")).output().unwrap();
        assert_eq!(forged.stdout, b"Signature Verification Failure\n");
        assert_eq!(agent.operations(), []);
    }
}

#[test]
fn a_reference_issues_and_revokes_certificates() {
    for algorithm in [P256, P384, "ED25519"] {
        let Some((site, _agent)) = Site::with_key(algorithm) else { return };
        site.run(&format!("genpkey -algorithm {algorithm} -out leaf.key"));
        site.run("req -new -key leaf.key -subj /CN=leaf -out leaf.csr");
        site.run("req -x509 -key ref.pem -subj /CN=ca -out ca.pem");
        site.run("x509 -req -in leaf.csr -CA ca.pem -CAkey ref.pem -out leaf.pem");
        site.stock("verify -check_ss_sig -CAfile ca.pem leaf.pem");
        site.run("req -x509 -key leaf.key -subj /CN=other -out other.pem");
        site.refuses("x509 -req -in leaf.csr -CA other.pem -CAkey ref.pem", "do not match");

        site.write("ca.cnf", AUTHORITY);
        site.write("index", "");
        site.write("serial", "01");
        site.run("ca -config ca.cnf -batch -in leaf.csr -out leaf.pem");
        site.run("ca -config ca.cnf -gencrl -out crl.pem");
        let verify = "verify -crl_check -CAfile ca.pem -CRLfile crl.pem leaf.pem";
        site.stock(verify);
        site.run("ca -config ca.cnf -revoke leaf.pem");
        site.run("ca -config ca.cnf -gencrl -out crl.pem");
        site.refuses(verify, "certificate revoked");
    }
}

#[test]
fn cms_signs_with_ecdsa() {
    for algorithm in [P256, P384] {
        let Some((site, _agent)) = Site::with_key(algorithm) else { return };
        site.run("req -x509 -key ref.pem -subj /CN=www -out cert.pem");
        site.run("cms -sign -signer cert.pem -inkey ref.pem -in message -out signed");
        assert_eq!(site.stock("cms -verify -CAfile cert.pem -in signed"), site.read("message"));
    }
}
