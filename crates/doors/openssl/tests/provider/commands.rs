//! `openssl` gives the same results with a reference file as with the whole key.

use quorate_agent_proto::{Operation, Refusal, RefusalKind};

use crate::agent::Agent;
use crate::site::Site;

pub(crate) const HASHES: [(&str, usize); 5] =
    [("sha1", 20), ("sha224", 28), ("sha256", 32), ("sha384", 48), ("sha512", 64)];
const PSS: &str = "-sigopt rsa_padding_mode:pss";

/// Runs a deterministic command on both files, which it calls `KEY`.
#[track_caller]
pub(crate) fn same(site: &Site, arguments: &str) {
    let expected = site.stock(&arguments.replace("KEY", "whole.pem"));
    assert!(!expected.is_empty());
    assert_eq!(site.run(&arguments.replace("KEY", "ref.pem")), expected, "{arguments}");
}

fn last_salt_len(agent: &Agent) -> Option<usize> {
    match agent.operations().pop() {
        Some(
            Operation::RsaSign { pss_salt_len, .. } | Operation::HashAndSign { pss_salt_len, .. },
        ) => pss_salt_len,
        other => panic!("unexpected {other:?}"),
    }
}

#[test]
fn pkcs1_signatures_are_identical() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    site.write("long", vec![7; 100_000]);
    same(&site, "dgst -sign KEY long");
    same(&site, "pkeyutl -sign -inkey KEY -rawin -digest sha384 -in long");
    for (hash, _) in HASHES {
        same(&site, &format!("dgst -{hash} -sign KEY message"));
        site.stock(&format!("dgst -{hash} -binary -out digest message"));
        same(&site, &format!("pkeyutl -sign -inkey KEY -in digest -pkeyopt digest:{hash}"));
    }
}

#[test]
fn pss_honours_each_salt_length() {
    let Some((site, agent)) = Site::with_agent() else { return };
    // One bit more than whole bytes, so that the encoded message is shorter than the modulus.
    site.use_key(&site.stock("genrsa -3 2049"));
    for (mode, len) in
        [("digest", 32), ("-1", 32), ("max", 222), ("auto", 222), ("0", 0), ("222", 222)]
    {
        site.run(&format!(
            "dgst -sign ref.pem {PSS} -sigopt rsa_pss_saltlen:{mode} -out sig message"
        ));
        assert_eq!(last_salt_len(&agent), Some(len));
        site.stock(&format!(
            "dgst -prverify whole.pem {PSS} -sigopt rsa_pss_saltlen:{len} -signature sig message"
        ));
    }
    site.refuses(
        &format!("dgst -sign ref.pem {PSS} -sigopt rsa_pss_saltlen:223 message"),
        "limit of 222",
    );
    site.refuses(&format!("dgst -sign ref.pem {PSS} -sigopt rsa_mgf1_md:sha1 message"), "MGF1");
}

#[test]
fn requests_name_their_algorithm_as_openssl_does() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    let without_signature = |request: Vec<u8>| request[..request.len() - 256].to_vec();
    for (hash, _) in HASHES {
        let request = format!("req -new -config openssl.cnf -subj /CN=www -outform der -{hash}");
        same(&site, &format!("{request} -key KEY"));
        for salt in ["digest", "20", "max"] {
            let request = format!("{request} {PSS} -sigopt rsa_pss_saltlen:{salt}");
            site.run(&format!("{request} -key ref.pem -verify -out request"));
            let ours = site.read("request");
            let theirs = site.stock(&format!("{request} -key whole.pem"));
            assert_eq!(without_signature(ours), without_signature(theirs), "{request}");
        }
    }
}

#[test]
fn a_reference_can_be_a_certificate_authority() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    site.run("req -new -newkey ec -pkeyopt group:P-256 -noenc -keyout leaf.key -subj /CN=leaf -out leaf.csr");
    for options in ["", PSS] {
        site.run(&format!("req -x509 -key ref.pem -subj /CN=ca -out ca.pem {options}"));
        site.run(&format!(
            "x509 -req -in leaf.csr -CA ca.pem -CAkey ref.pem -out leaf.pem {options}"
        ));
        site.stock("verify -check_ss_sig -CAfile ca.pem leaf.pem");
    }
    site.run("req -x509 -key leaf.key -subj /CN=other -out other.pem");
    site.refuses("x509 -req -in leaf.csr -CA other.pem -CAkey ref.pem", "do not match");
}

#[test]
fn a_ready_digest_info_or_pkcs1_block_is_taken_apart() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    for (hash, _) in HASHES {
        let signature = site.stock(&format!("dgst -{hash} -sign whole.pem message"));
        site.write("sig", &signature);
        site.stock("pkeyutl -verifyrecover -inkey whole.pem -in sig -out info");
        site.stock("rsautl -verify -raw -inkey whole.pem -in sig -out block");
        assert_eq!(site.run("rsautl -sign -inkey ref.pem -in info"), signature);
        assert_eq!(site.run("rsautl -sign -raw -inkey ref.pem -in block"), signature);
    }
}

#[test]
fn nothing_else_reaches_the_agent_as_a_signature() {
    let Some((site, agent)) = Site::with_agent() else { return };
    let block_of = |options| {
        site.stock(&format!("dgst -sign whole.pem {options} -out sig message"));
        site.stock("rsautl -verify -raw -inkey whole.pem -in sig")
    };
    let (good, pss) = (block_of(""), block_of(PSS));
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    let short = [&good[..2], &good[3..]].concat();
    let ciphertext = site.stock("pkeyutl -encrypt -inkey whole.pem -in message");
    for block in [pss, ciphertext, short, flipped(1), flipped(100), flipped(204), flipped(206)] {
        site.write("block", block);
        site.refuses("rsautl -sign -raw -inkey ref.pem -in block", "raw RSA");
    }
    let info = &good[205..];
    for input in [&info[19..], &info[1..], &[info, &[0]].concat()] {
        site.write("input", input);
        site.refuses("pkeyutl -sign -inkey ref.pem -in input", "not a DigestInfo");
    }
    site.refuses(
        "pkeyutl -sign -inkey ref.pem -in message -pkeyopt digest:sha256",
        "32 bytes, not 14",
    );
    site.refuses("dgst -md5 -sign ref.pem message", "use SHA-1");
    site.refuses("dgst -sign ref.pem -sigopt rsa_padding_mode:x931 message", "padding mode");
    assert_eq!(agent.operations(), []);
}

#[test]
fn decryption_takes_each_padding() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    for options in [
        "rsa_padding_mode:pkcs1",
        "rsa_padding_mode:oaep",
        "rsa_padding_mode:oaep rsa_oaep_md:sha256",
        "rsa_padding_mode:oaep rsa_oaep_md:sha512 rsa_mgf1_md:sha1 rsa_oaep_label:00ff00",
    ] {
        let options = format!("-pkeyopt {}", options.replace(' ', " -pkeyopt "));
        site.run(&format!("pkeyutl -encrypt -inkey ref.pem -in message -out secret {options}"));
        same(&site, &format!("pkeyutl -decrypt -inkey KEY -in secret {options}"));
    }
    site.refuses(
        "pkeyutl -decrypt -inkey ref.pem -in secret -pkeyopt rsa_padding_mode:none",
        "padding mode",
    );
    site.write("long", [1; 257]);
    site.refuses("pkeyutl -decrypt -inkey ref.pem -in long", "256 bytes, not 257");
}

#[test]
fn cms_signs_and_decrypts() {
    let Some((site, _agent)) = Site::with_agent() else { return };
    site.run("req -x509 -key ref.pem -subj /CN=www -out cert.pem");
    site.run("cms -sign -signer cert.pem -inkey ref.pem -keyopt rsa_padding_mode:pss -in message -out signed");
    assert_eq!(site.stock("cms -verify -noverify -in signed"), site.read("message"));
    site.stock("cms -encrypt -aes128 -recip cert.pem -keyopt rsa_padding_mode:oaep -in message -out secret");
    same(&site, "cms -decrypt -recip cert.pem -inkey KEY -in secret");
}

#[test]
fn public_operations_need_no_agent() {
    let Some(site) = Site::new() else { return };
    same(&site, "pkey -in KEY -pubout");
    same(&site, "pkey -in KEY -text_pub -noout");
    same(&site, "rsa -in KEY -modulus -noout");
    site.stock("dgst -binary -out digest message");
    site.stock("dgst -sign whole.pem -out sig message");
    same(&site, "dgst -prverify KEY -signature sig message");
    same(&site, "pkeyutl -verify -inkey KEY -sigfile sig -in digest -pkeyopt digest:sha256");
    same(&site, "pkeyutl -verifyrecover -inkey KEY -in sig");
    site.refuses("dgst -prverify ref.pem -signature sig digest", "bad signature");
    site.refuses("pkey -in ref.pem", "exporting the private key");
}

#[test]
fn the_agents_trouble_reaches_the_error_queue_as_text() {
    let Some(site) = Site::new() else { return };
    let sign = "dgst -sign ref.pem message";
    site.refuses(sign, "key \"www\": cannot reach the agent");

    let agent = site.start_agent();
    let refuse = |message| agent.always_answer(Err(Refusal { kind: RefusalKind::Denied, message }));
    refuse("100%s %n\nno\0 grant".into());
    site.refuses(sign, r#"key "www": 100%s %n\nno\u{0} grant"#);
    refuse("long ".repeat(5000));
    site.refuses(sign, "key \"www\": long long");
    agent.always_answer(Ok(vec![0; 257].into()));
    site.refuses(sign, "too long");
}
