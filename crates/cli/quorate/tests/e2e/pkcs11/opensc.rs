//! Each family of mechanisms through `pkcs11-tool`, with OpenSSL as the judge.

use super::{LOGIN, SIGNERS, TOOL, cluster_with, recipe, with_key};
use crate::harness::Shell;

#[test]
fn every_type_of_key_signs() {
    let types = [&SIGNERS[..], &["ed25519"]].concat();
    let Some(cluster) = cluster_with(&Shell::new(), &["pkcs11-tool"], &types) else { return };
    let mechanisms = [
        ("SHA256-RSA-PKCS", "-digest sha256"),
        ("ECDSA-SHA256", "-digest sha256"),
        ("ECDSA-SHA384", "-digest sha384"),
        ("EDDSA", ""),
    ];
    for (name, (mechanism, digest)) in types.into_iter().zip(mechanisms) {
        let listing =
            with_key(&cluster, name).with("MECHANISM", mechanism).run(recipe("pkcs11-tool"));
        assert_eq!(listing.matches(&format!(" {name}\n")).count(), 2, "{listing}");
        cluster.run(&format!(
            "openssl pkeyutl -verify -pubin -inkey {name}.pem -rawin {digest} -in message -sigfile message.sig"
        ));
    }

    let rsa = with_key(&cluster, "rsa2048");
    rsa.run(&format!(
        "{TOOL} {LOGIN} --sign -m SHA384-RSA-PKCS-PSS -i message -o pss.sig
        openssl dgst -sha384 -verify rsa2048.pem -sigopt rsa_padding_mode:pss \
            -sigopt rsa_pss_saltlen:48 -signature pss.sig message"
    ));
    for (request, code) in [
        ("--sign -m RSA-PKCS", "CKR_DATA_INVALID"),
        ("--sign -m RSA-X-509", "CKR_MECHANISM_INVALID"),
        ("--decrypt -m RSA-PKCS", "CKR_KEY_FUNCTION_NOT_PERMITTED"),
    ] {
        rsa.refuses(&format!("{TOOL} {LOGIN} {request} -i message"), code);
    }
}

#[test]
fn keys_decrypt_and_derive_and_the_self_test_passes() {
    let Some(cluster) = cluster_with(&Shell::new(), &["pkcs11-tool"], &[]) else { return };
    cluster.run(
        "quorate key create mail --type rsa2048 --use sign,decrypt
        for key in p256 p384; do quorate key create $key --type $key --use derive; done
        for key in mail p256 p384; do quorate key public $key --out $key.pem; done",
    );
    with_key(&cluster, "mail").run(&format!(
        "encrypt='openssl pkeyutl -encrypt -pubin -inkey mail.pem -in message -out sealed'
        $encrypt
        {TOOL} {LOGIN} --decrypt -m RSA-PKCS -i sealed | cmp - message
        $encrypt -pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256
        {TOOL} {LOGIN} --decrypt -m RSA-PKCS-OAEP --hash-algorithm SHA256 -i sealed | cmp - message"
    ));
    for bits in [256, 384] {
        with_key(&cluster, &format!("p{bits}")).run(&format!(
            "openssl genpkey -algorithm EC -pkeyopt group:P-{bits} -out peer.key
            openssl pkey -in peer.key -pubout -outform DER -out peer.der
            {TOOL} {LOGIN} --derive -m ECDH1-DERIVE -i peer.der -o secret
            openssl pkeyutl -derive -inkey peer.key -peerkey $KEY.pem | cmp - secret"
        ));
    }

    let report = with_key(&cluster, "mail,p256,p384").run(&format!("{TOOL} {LOGIN} --test"));
    for line in ["all 4 signature functions", "SHA256-RSA-PKCS: OK", " RSA-PKCS: OK", "No errors"] {
        assert!(report.contains(line), "{report}");
    }
}
