//! Keys that leave through `backup export`, judged by the programs that own the formats.

use curve25519_dalek::{EdwardsPoint, RistrettoPoint, Scalar};
use hex::FromHex;
use quorate_testkit::{program, skip};

use super::backup::with_keyholders;
use crate::harness::{Cluster, Shell};

const EXPORT: &str =
    "quorate backup export --in backup --identity ann --identity cy --expect $(cat fingerprint)";

/// Makes a backup, ends the cluster, and gives a shell with plain OpenSSL.
fn leave(cluster: Cluster) -> Shell {
    cluster.back_up();
    let shell = cluster.with("OPENSSL_CONF", "/dev/null");
    drop(cluster);
    shell.run("rm -r dev");
    shell
}

#[test]
fn openssl_and_openssh_read_rsa_and_ecdsa_keys() {
    let Some(cluster) = program("ssh-keygen").and_then(|_| with_keyholders("")) else {
        return;
    };
    let keys = "www three p256 p384";
    cluster.run(&format!(
        "OPENSSL_CONF=/dev/null openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_primes:3 -out three.key
        quorate key import three three.key; quorate key create p256 --type p256
        quorate key reshare www --threshold 3; quorate key refresh p256
        quorate key create p384 --type p384; quorate key refresh p384
        for key in {keys}; do
            quorate key public $key --out $key.pub; quorate key public $key --format ssh > $key.ssh
        done
        quorate sign --key www --in www.crt --out www.sig"
    ));
    let shell = leave(cluster);
    shell.run(&format!(
        "for key in {keys}; do
            {EXPORT} --key $key --out $key.pem
            test $(stat -c %a $key.pem) = 600; grep -q -x -e '-----BEGIN PRIVATE KEY-----' $key.pem
            openssl pkey -in $key.pem -check -noout
            openssl dgst -sha256 -sign $key.pem -out signature www.crt
            openssl dgst -sha256 -verify $key.pub -signature signature www.crt
            test \"$(ssh-keygen -y -f $key.pem) $key\" = \"$(cat $key.ssh)\"
        done
        openssl dgst -sha256 -sign www.pem www.crt | cmp - www.sig"
    ));

    let other = "0".repeat(64);
    for (command, words) in [
        (format!("{EXPORT} --key www --out p256.pem"), "replaces no file"),
        (format!("{EXPORT} --key www --out backup"), "replaces no file"),
        (format!("{EXPORT} --key absent --out new"), "no key named absent"),
        (format!("{EXPORT} --key www --version 2 --out new"), "no version 2"),
        (format!("{EXPORT} --key www --format age --out new"), "only an x25519 key"),
        (format!("{EXPORT} --key www --out new").replace("--identity cy", ""), "those of 1"),
        (
            format!("echo {other} > fingerprint; {EXPORT} --key www --out new"),
            "another fingerprint",
        ),
    ] {
        shell.fails(&command, words);
    }
    shell.run("test ! -e new; openssl pkey -in p256.pem -pubout | cmp - p256.pub");
}

#[test]
fn openssl_wg_and_age_read_x25519_keys() {
    let Some(cluster) = program("wg").and(program("age")).and_then(|_| with_keyholders("")) else {
        return;
    };
    // Of generated keys, about half are the negative of a clamped one.
    let keys = "imported 1 2 3 4 5 6";
    cluster.run(&format!(
        "(umask 077; wg genkey > imported.key); quorate key import imported imported.key
        for key in {keys}; do
            [ $key = imported ] || quorate key create $key --type x25519
            for form in pem wireguard age; do quorate key public $key --format $form > $key.$form; done
        done"
    ));
    leave(cluster).run(&format!(
        "for key in {keys}; do
            {EXPORT} --key $key --out - | openssl pkey -pubout | cmp - $key.pem
            {EXPORT} --key $key --format wireguard --out $key.wg; wg pubkey < $key.wg | cmp - $key.wireguard
            {EXPORT} --key $key --format age --out $key.identity
            age -R $key.age www.crt | age -d -i $key.identity | cmp - www.crt
        done
        cmp imported.wg imported.key"
    ));
}

#[test]
fn the_gost_engine_reads_a_gost_key() {
    let Some(cluster) = with_keyholders("") else { return };
    let peer = "OPENSSL_CONF=/dev/null openssl genpkey -engine gost -algorithm gost2012_256 \
        -pkeyopt paramset:A -out peer.key";
    if !cluster.output(peer).status.success() {
        return skip("OpenSSL cannot make a key of type gost256");
    }
    cluster.run(
        "OPENSSL_CONF=/dev/null openssl pkey -engine gost -in peer.key -pubout -out peer.pub
        quorate key create gost --type gost256
        quorate derive --key gost --peer peer.pub --ukm 0102030405060708 --out secret",
    );
    leave(cluster).run(&format!(
        "{EXPORT} --key gost --out gost.pem
        openssl pkeyutl -engine gost -derive -inkey gost.pem -peerkey peer.pub \
            -pkeyopt ukmhex:0102030405060708 -pkeyopt vko:256 | cmp - secret"
    ));
}

#[test]
fn a_key_with_no_pkcs8_form_leaves_as_its_scalar_and_comes_back() {
    let Some(cluster) = with_keyholders("") else { return };
    cluster.run("for type in ed25519 ristretto255; do quorate key create $type --type $type; done");
    cluster.back_up();
    let exported = |name: &str| {
        let said = cluster.run(&format!(
            "{EXPORT} --key {name} --out {name} 2>&1; quorate key import {name}-2 {name} --scalar {name}"
        ));
        assert!(said.contains("no PKCS#8 form"), "{said}");
        let bytes = <[u8; 32]>::from_hex(cluster.read(name).trim_ascii()).unwrap();
        Scalar::from_canonical_bytes(bytes).unwrap()
    };
    let public = |name| cluster.run(&format!("quorate key public {name} --format hex"));
    let point = EdwardsPoint::mul_base(&exported("ed25519")).compress();
    assert_eq!(hex::encode(point.as_bytes()), public("ed25519"));
    let point = RistrettoPoint::mul_base(&exported("ristretto255")).compress();
    assert_eq!(hex::encode(point.as_bytes()), public("ristretto255"));
    assert_eq!(public("ristretto255-2"), public("ristretto255"));
    cluster.run(
        "quorate key public ed25519 --out public.pem
        quorate sign --key ed25519-2 --in www.crt --out signature
        openssl pkeyutl -verify -pubin -inkey public.pem -rawin -in www.crt -sigfile signature",
    );
}

#[test]
fn a_storage_key_leaves_at_any_version_that_the_backup_or_a_token_gives() {
    let Some(cluster) = with_keyholders("") else { return };
    cluster.run("quorate key create data --type p256 --use storage; quorate key public data > 1");
    cluster.back_up();
    cluster.run(&format!(
        "quorate key rotate data --token token; quorate key public data > 2
        public() {{ {EXPORT} --key data --out - \"$@\" | OPENSSL_CONF=/dev/null openssl pkey -pubout; }}
        public | cmp - 1; public --token token | cmp - 2; public --token token --version 1 | cmp - 1"
    ));
    cluster.run("quorate key create other --type p256 --use storage; quorate key rotate other --token foreign");
    cluster.fails(&format!("{EXPORT} --key data --token foreign --out -"), "a token is for other");
}
