//! Key files going in and public keys coming out, judged by the programs that own the formats.

use base64ct::{Base64, Encoding};
use quorate_testkit::program;

use super::{P256, P384, STOCK, X25519, X25519_SPKI, der, whole_secret};

#[test]
fn every_form_of_a_key_file_imports_as_the_same_key() {
    let Some(cluster) = P256.cluster("") else { return };
    X25519.make(&cluster, "x25519");
    cluster.run(&format!(
        "export OPENSSL_CONF=/dev/null; echo secret > password
        for key in p256 p384; do
            openssl ecparam -name P-${{key#p}} -genkey -out $key.key; grep -q 'EC PARAMETERS' $key.key
            openssl pkey -in $key.key -pubout -out $key.pub
            openssl ec -in $key.key -out $key.sec1
            openssl ec -in $key.key -outform der -out $key.sec1-der
            openssl ec -in $key.key -no_public -out $key.bare
            openssl ec -in $key.key -conv_form compressed -out $key.compressed
            openssl asn1parse -in $key.sec1 | sed -n 's/.*HEX DUMP.://p' > $key.scalar
        done
        for key in p256 p384 x25519; do
            pkcs8=\"openssl pkcs8 -topk8 -in $key.key\"
            $pkcs8 -nocrypt -out $key.pkcs8
            $pkcs8 -nocrypt -outform der -out $key.pkcs8-der
            $pkcs8 -passout file:password -out $key.encrypted
            {STOCK} pkcs12 -export -nocerts -inkey $key.key -passout file:password -out $key.pkcs12
        done"
    ));
    let ec = ["key", "sec1", "sec1-der", "bare", "compressed", "scalar"];
    let ec = ec.into_iter().flat_map(|form| [P256, P384].map(|kind| (kind, form)));
    let pkcs8 = ["pkcs8", "pkcs8-der", "encrypted", "pkcs12"];
    let pkcs8 = pkcs8.into_iter().flat_map(|form| [P256, P384, X25519].map(|kind| (kind, form)));
    for (kind, form) in ec.chain(pkcs8) {
        let (key, name) = (kind.name, format!("{}-{form}", kind.name));
        let flags = match form {
            "encrypted" | "pkcs12" => "--password-file password".into(),
            "scalar" => format!("--scalar {key}"),
            _ => String::new(),
        };
        cluster.run(&format!(
            "quorate key import {name} {key}.{form} --use derive {flags}
            quorate key public {name} --out {name}.pub; cmp {name}.pub {key}.pub"
        ));
        kind.assert_agrees(&cluster, &name);
    }
    cluster.fails("quorate key import other p256.scalar --scalar p384", "96 hex digits");
}

#[test]
fn a_peer_may_come_in_der_compressed_or_in_a_certificate() {
    let Some(cluster) = P256.cluster("") else { return };
    P256.import(&cluster, "ours", "");
    P256.make(&cluster, "peer");
    cluster.run(&format!(
        "{STOCK} pkey -in peer.key -pubout -outform der -out peer.der
        {STOCK} ec -in peer.key -pubout -conv_form compressed -out peer.compressed
        {STOCK} req -x509 -key peer.key -subj /CN=peer -out peer.crt"
    ));
    let expected = whole_secret(&cluster, "ours.key", "peer.pub");
    for file in ["peer.der", "peer.compressed", "peer.crt"] {
        cluster.run(&format!("quorate derive --key ours --peer {file} --out {file}.secret"));
        assert_eq!(cluster.read(&format!("{file}.secret")), expected, "{file}");
    }
    assert_eq!(cluster.run("stat -c %a peer.der.secret"), "600");
}

#[test]
fn ssh_keygen_agrees_on_the_ssh_form() {
    let Some(cluster) = program("ssh-keygen").and_then(|_| P256.cluster("")) else { return };
    P256.import(&cluster, "host", "");
    let expected = cluster.run("ssh-keygen -i -m PKCS8 -f host.pub");
    assert_eq!(cluster.run("quorate key public host --format ssh"), format!("{expected} host"));
}

#[test]
fn wg_agrees_on_the_wireguard_form() {
    let Some(cluster) = program("wg").and_then(|_| X25519.cluster("")) else { return };
    cluster.run(
        "umask 077; for side in ours theirs; do
            wg genkey | tee $side.key | wg pubkey > $side.pub
            quorate key import $side $side.key
            quorate key public $side --format wireguard | cmp - $side.pub
        done
        quorate key public ours --out ours.pem",
    );
    let theirs = Base64::decode_vec(&cluster.run("cat theirs.key")).unwrap();
    super::write_hex(&cluster, "theirs.der", &[super::X25519_PKCS8, &hex::encode(theirs)]);
    cluster.run("quorate derive --key ours --peer theirs.pub --out split");
    assert_eq!(cluster.read("split"), whole_secret(&cluster, "theirs.der", "ours.pem"));
}

#[test]
fn age_encrypts_to_the_age_form() {
    let Some(cluster) = program("age").and_then(|_| X25519.cluster("")) else { return };
    X25519.import(&cluster, "mail", "");
    let private = der(&cluster, "mail.key");
    let label = bech32::Hrp::parse("age-secret-key-").unwrap();
    let identity = bech32::encode_upper::<bech32::Bech32>(label, &private[private.len() - 32..]);
    cluster.write("identity", identity.unwrap());
    let script = "echo hello | age -r $(quorate key public mail --format age) | age -d -i identity";
    assert_eq!(cluster.run(script), "hello");
}

#[test]
fn a_format_that_does_not_fit_names_those_that_do() {
    let Some(cluster) = P256.cluster("") else { return };
    cluster.run("quorate key create ristretto255 --type ristretto255");
    for kind in [P256, P384, X25519, super::GOST256] {
        kind.create(&cluster, kind.name, "");
    }
    for (key, format, fitting) in [
        ("p256", "age", "pem or ssh or hex or jwk or jwks"),
        ("p256", "wireguard", "pem or ssh or hex or jwk or jwks"),
        ("p384", "age", "pem or ssh or hex or jwk or jwks"),
        ("x25519", "ssh", "pem or age or wireguard or hex or jwk or jwks"),
        ("gost256", "ssh", "pem or hex"),
        ("ristretto255", "pem", "hex"),
    ] {
        let hint = format!("hint: use --format {fitting}\n");
        cluster.fails(&format!("quorate key public {key} --format {format}"), &hint);
    }
    let point = cluster.run("quorate key public x25519 --format hex");
    assert_eq!(hex::encode(der(&cluster, "x25519.pub")), format!("{X25519_SPKI}{point}"));
}
