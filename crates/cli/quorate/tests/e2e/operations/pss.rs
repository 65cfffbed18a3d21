//! A key of the type RSA-PSS, whose restriction goes wherever the key does.

use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Hash, Refusal, RsaSign, UseRequest};

use super::backup::{RESTORE, with_keyholders};
use crate::harness::Cluster;
use crate::keys::raw::{Got, Stream, decryption, signing};

/// OpenSSL leaves MGF1 at SHA-1.
const GENERATE: &str = "openssl genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha384 \
    -pkeyopt rsa_pss_keygen_saltlen:40";
const SIGN: &str =
    "quorate key public pss --out public.pem; quorate sign --key pss --in pss.key --out signature
    openssl dgst -sha384 -verify public.pem -signature signature pss.key";

/// Asks a node directly, past the checks of the agent and the command line.
#[track_caller]
fn assert_node_enforces(cluster: &Cluster) {
    let (request, mut node) =
        (signing(cluster, "pss"), Stream::open(cluster, "dev/agent", "node-1"));
    let mut ask = |hash: Hash, len, salt_len: Option<usize>| {
        let pss_salt = salt_len.map(|len| vec![2; len]);
        let parts = RsaSign { hash: hash.into(), digest: vec![1; len], pss_salt };
        node.ask(&UseRequest { input: Some(Input::RsaSign(parts)), ..request.clone() })
    };
    assert_eq!([40, 41].map(|len| ask(Hash::Sha384, 48, Some(len))), [Got::Partial; 2]);
    let refused = [
        ask(Hash::Sha384, 48, None),
        ask(Hash::Sha384, 48, Some(39)),
        ask(Hash::Sha256, 32, Some(40)),
    ];
    assert_eq!(refused, [Got::Refused(Refusal::Malformed); 3]);
    assert_eq!(node.ask(&decryption(cluster, "pss")), Got::Refused(Refusal::WrongUse));
}

#[test]
fn nodes_enforce_it_and_it_outlasts_restore_export_and_rotation() {
    let Some(cluster) = with_keyholders("") else { return };
    cluster.run(&format!(
        "{GENERATE} -out pss.key; openssl pkey -in pss.key -pubout -out whole.pem
        quorate key import pss pss.key; {SIGN}; cmp public.pem whole.pem
        quorate key csr pss --subject /CN=pss | openssl req -noout -verify 2>&1 | grep 'verify OK'
        quorate key reference pss --timeout 60s --out pss.ref; quorate doctor pss.ref; quorate doctor --key pss
        quorate key show pss | grep 'restricted to.*sha384, MGF1 with sha1 and a salt of at least 40'
        openssl genpkey -algorithm RSA-PSS | openssl rsa -traditional -out bare.key
        quorate key import bare bare.key; echo '{{}}' | quorate sign --key bare --jwt"
    ));
    assert_node_enforces(&cluster);
    for (command, words) in [
        ("sign --key pss --padding pkcs1", "restricted to PSS signatures"),
        ("sign --key pss --hash sha256", "restricted to PSS signatures"),
        ("sign --key bare --padding pkcs1", "restricted to PSS signatures"),
        ("sign --lend bare.key --padding pkcs1", "restricted to PSS signatures"),
        ("key import other pss.key --use sign,decrypt", "`sign`"),
        ("key public pss --format ssh", "cannot hold"),
    ] {
        cluster.fails(&format!("quorate {command}"), words);
    }

    cluster.back_up();
    let shell = cluster.clone();
    drop(cluster);
    shell.run(
        "rm -r dev; quorate backup export --in backup --identity ann --identity cy \
            --expect $(cat fingerprint) --key pss --out exported.key
        OPENSSL_CONF=/dev/null openssl pkey -in exported.key -pubout | cmp - whole.pem",
    );
    let cluster = Cluster::start_in(&shell, "");
    cluster.run(&format!("{RESTORE}; {SIGN}; cmp public.pem whole.pem"));
    assert_node_enforces(&cluster);
    cluster.run(
        "quorate key rotate pss
        quorate key public pss --version 2 | openssl pkey -pubin -text | grep 'Salt Length: 40'",
    );
}
