//! `key csr` and `key attach`.

use super::{SIGNERS, cluster_with, make_authority};
use crate::harness::Shell;

#[test]
fn a_split_key_asks_for_a_certificate_and_keeps_only_its_own_chain() {
    let types = [&SIGNERS[..], &["ed25519"]].concat();
    let Some(cluster) = cluster_with(&Shell::new(), &[], &types) else { return };
    make_authority(&cluster);
    for name in types {
        let request = cluster.run(&format!(
            "quorate key csr {name} --subject '/O=Müller, A\\/S/CN=www' --san a.example,::1 --out www.csr
            openssl req -in www.csr -noout -pubkey | cmp - {name}.pem
            openssl req -in www.csr -noout -verify -text -nameopt utf8,sep_multiline 2>&1"
        ));
        for words in ["verify OK", "O=Müller, A/S\n", "DNS:a.example, IP Address:0:0:0:0:0:0:0:1"]
        {
            assert!(request.contains(words), "{request}");
        }
        assert_eq!(request.contains("ecdsa-with-SHA384"), name == "p384", "{request}");
        cluster.run(&format!(
            "openssl x509 -req -in www.csr -CA issuer.crt -CAkey issuer.key -out {name}.crt
            quorate key attach {name} root.crt {name}.crt issuer.crt
            cat {name}.crt issuer.crt root.crt > {name}.chain
            quorate key certificates {name} | cmp - {name}.chain"
        ));
    }

    cluster.run(
        "quorate key create vpn --type x25519
        openssl crl2pkcs7 -nocrl -certfile rsa2048.crt -out bundle.p7b",
    );
    for (command, words) in [
        ("attach rsa2048 issuer.crt root.crt", "none of these certificates is for the key"),
        ("attach vpn rsa2048.crt", "none of these certificates is for the key"),
        ("attach rsa2048 www.csr", "a certificate request"),
        ("attach rsa2048 root.key", "no certificate"),
        ("csr vpn --subject /CN=vpn", "does not sign"),
    ] {
        cluster.fails(&format!("quorate key {command}"), words);
    }
    cluster.run(
        "quorate key certificates rsa2048 | cmp - rsa2048.chain
        (echo 'From the CA:'; cat root.crt; echo; cat rsa2048.crt root.key) | sed 's/$/\r/' > mail.txt
        openssl x509 -in issuer.crt -outform DER -out issuer.der
        quorate key attach rsa2048 mail.txt
        quorate key certificates rsa2048 | cmp - rsa2048.crt
        quorate key attach rsa2048 bundle.p7b
        quorate key attach rsa2048 mail.txt issuer.der
        quorate key certificates rsa2048 | cmp - rsa2048.chain",
    );
}
