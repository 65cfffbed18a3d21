//! Bad input is refused by name, with a hint, and leaves no file.

use curve25519_dalek::constants::EIGHT_TORSION;

use super::{GOST256, P256, P384, STOCK, X25519, X25519_SPKI, der, write_hex};
use crate::harness::Shell;

#[track_caller]
fn assert_refused(shell: &Shell, key: &str, peer: &str, words: &str) {
    shell.fails(&format!("quorate derive --key {key} --peer {peer} --out never"), words);
    assert!(!shell.path("never").exists());
}

/// Writes `off.der`: the key in `file` with one bit of a coordinate changed.
fn move_off_the_curve(shell: &Shell, file: &str) {
    let mut key = der(shell, file);
    let position = key.len() - 9;
    key[position] ^= 1;
    shell.write("off.der", key);
}

#[test]
fn bad_points_are_refused() {
    let Some(cluster) = P256.cluster("") else { return };
    X25519.create(&cluster, "x25519", "");
    for kind in [P256, P384] {
        kind.create(&cluster, kind.name, "");
        move_off_the_curve(&cluster, &format!("{}.pub", kind.name));
        assert_refused(&cluster, kind.name, "off.der", "not a point on the curve");
    }
    // The point at infinity, which SEC 1 writes as one byte.
    let algorithm = "301306072a8648ce3d020106082a8648ce3d030107";
    write_hex(&cluster, "infinity.der", &["3019", algorithm, "03020000"]);
    assert_refused(&cluster, "p256", "infinity.der", "low order");
    write_hex(&cluster, "short.der", &["3029300506032b656e032000", &"09".repeat(31)]);
    assert_refused(&cluster, "x25519", "short.der", "31 bytes is the wrong length");

    // The second vector of RFC 7748, 5.2.
    let twisted = "e5210f12786811d3f4b7959d0538ae2c31dbe7106fc03c3efc4cd549c715a493";
    write_hex(&cluster, "twist.der", &[X25519_SPKI, twisted]);
    assert_refused(&cluster, "x25519", "twist.der", "on the twist");
    for point in &EIGHT_TORSION[1..=4] {
        write_hex(&cluster, "low.der", &[X25519_SPKI, &hex::encode(point.to_montgomery().0)]);
        assert_refused(&cluster, "x25519", "low.der", "low order");
    }

    cluster.write("empty", "");
    cluster.write("words", "not a key\n");
    for file in ["empty", "words", "absent"] {
        assert_refused(&cluster, "p256", file, file);
    }
}

#[test]
fn keys_of_another_curve_or_use_are_refused() {
    let Some(cluster) = P256.cluster("") else { return };
    P256.import(&cluster, "p256", "");
    P384.import(&cluster, "p384", "");
    X25519.import(&cluster, "x25519", "");
    cluster.import_site("rsa", "");
    cluster.run(&format!(
        "{STOCK} genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521 -out p521.key
        {STOCK} genpkey -algorithm ED25519 -out ed25519.key
        for key in p521 ed25519 rsa; do {STOCK} pkey -in $key.key -pubout -out $key.pub; done
        quorate key public x25519 --format wireguard --out wireguard.pub
        quorate key import signer p256.key"
    ));

    for (key, other) in [
        ("p256", "x25519"),
        ("p256", "p384"),
        ("p256", "rsa"),
        ("p384", "p256"),
        ("p384", "p521"),
        ("x25519", "p256"),
        ("x25519", "ed25519"),
    ] {
        assert_refused(
            &cluster,
            key,
            &format!("{other}.pub"),
            &format!("of type {other}, not {key}"),
        );
    }
    assert_refused(&cluster, "p256", "wireguard.pub", "of type x25519, not p256");
    assert_refused(&cluster, "p256", "p256.pub --ukm 01", "takes no UKM");
    for key in ["signer", "rsa"] {
        assert_refused(&cluster, key, "p256.pub", "is for sign, and cannot derive");
    }
    cluster.fails("quorate sign --key p256 --in p256.pub", "is for derive, and cannot sign");

    cluster.fails("quorate key import other p521.key --use derive", "P-521");
    for command in ["create other --type p384 --use oprf", "import other p384.key --use storage"] {
        cluster.fails(&format!("quorate key {command}"), "can be for `sign` or `derive`");
    }
    cluster.fails("quorate key age-identity p384", "age cannot use a key of type p384");
    cluster.fails("quorate key import other rsa.key --use derive", "can be for `sign` or");
    cluster.fails("quorate key create other --type x25519 --use sign", "can be for `derive`");
    cluster.fails("quorate key show other", "no key named other");
}

#[test]
fn gost_needs_a_ukm_and_a_point_on_its_curve() {
    let Some(cluster) = GOST256.cluster("") else { return };
    GOST256.import(&cluster, "gost", "");
    assert_refused(&cluster, "gost", "gost.pub", "needs a UKM");
    assert_refused(&cluster, "gost", "gost.pub --ukm 0000000000000000", "UKM is zero");
    assert_refused(&cluster, "gost", &format!("gost.pub --ukm {}", "01".repeat(33)), "not 33");

    move_off_the_curve(&cluster, "gost.pub");
    assert_refused(&cluster, "gost", "off.der --ukm 01", "not a point on the curve");
    super::Kind { algorithm: "gost2012_256 -pkeyopt paramset:B", ..GOST256 }
        .make(&cluster, "other");
    assert_refused(&cluster, "gost", "other.pub --ukm 01", "CryptoPro-B, not gost256");
}
