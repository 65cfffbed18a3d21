//! `quorate key` and `quorate sign`, with good input and bad.

use quorate_testkit::program;
use serde_json::json;

use super::cluster_with_site;
use crate::harness::{Cluster, Shell};

#[test]
fn a_key_is_created_described_and_deleted() {
    let Some(cluster) = cluster_with_site() else { return };
    cluster.run("quorate key create api --type rsa2048 --use sign,decrypt --nodes node-3,node-1");
    let shown = cluster.json("quorate key show api --json");
    let expected = json!({
        "name": "api", "type": "rsa2048", "use": "sign,decrypt", "threshold": 2,
        "nodes": ["node-1", "node-3"], "version": 1, "origin": "generated", "was_whole": true,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(shown[field], *value, "{field}");
    }
    assert!(shown["epoch"].is_u64());
    assert!(cluster.run("quorate key show www").contains("imported; it was whole"));
    let names = || cluster.run("quorate key list | tail -n +2 | cut -d' ' -f1 | xargs");
    assert_eq!(names(), "api www");
    assert_eq!(cluster.json("quorate key list --json")[1]["nodes"].as_array().unwrap().len(), 3);

    cluster.run(
        "openssl pkey -in www.key -pubout -out www.pub; quorate key public www | cmp - www.pub
        quorate key public api --out api.pub
        quorate sign --key api < www.crt > api.sig
        openssl dgst -sha256 -verify api.pub -signature api.sig www.crt
        quorate key reference api | openssl pkey -pubout | cmp - api.pub",
    );
    if program("ssh-keygen").is_some() {
        let theirs = cluster.run("ssh-keygen -i -m PKCS8 -f www.pub");
        assert_eq!(cluster.run("quorate key public www --format ssh"), theirs + " www");
    }

    cluster.fails("quorate key delete api", "add --yes");
    cluster.run("quorate key delete api --yes");
    assert_eq!(cluster.json("quorate key show api --json")["state"], "deleted");
    cluster.fails("quorate sign --key api", "has been deleted");
    cluster.fails("quorate key create api --type rsa2048", "has been deleted");
    cluster.run("quorate key delete api --now --yes");
    assert_eq!(names(), "www");
    cluster.fails("quorate sign --key api", "there is no key named api");
}

#[test]
fn a_site_moves_in_with_its_chain_and_its_key_file_is_swapped() {
    let Some(cluster) = cluster_with_site() else { return };
    cluster.run(
        "openssl req -newkey rsa:2048 -nodes -keyout site.key -subj /CN=site |
            openssl x509 -req -CA www.crt -CAkey www.key -out site.crt
        cat site.crt www.crt > chain.pem
        { echo 'renewed in May'; cat www.crt site.key site.crt; } > bundle.pem
        echo 'open sesame' > password
        openssl pkcs12 -export -inkey site.key -in chain.pem -passout file:password -out site.p12
        quorate key import site bundle.pem
        quorate key import packed site.p12 --password-file password
        openssl pkey -in site.key -outform DER | quorate key import piped -
        for key in site packed; do quorate key certificates $key | cmp - chain.pem; done
        openssl dgst -sha256 -sign site.key -out whole.sig chain.pem
        for key in site packed piped; do quorate sign --key $key < chain.pem | cmp - whole.sig; done",
    );

    let before = cluster.run("cksum www.key bundle.pem; quorate token list");
    cluster.fails("quorate key reference site --out www.key", "something other than the key");
    cluster.fails("quorate key reference site --out bundle.pem", "something other than the key");
    cluster.fails("quorate key reference site --out absent/site.key", "No such file");
    assert_eq!(cluster.run("cksum www.key bundle.pem; quorate token list"), before);

    cluster.run(
        "chmod 640 site.key; ln -s site.key live.key
        quorate key reference site --out live.key
        openssl dgst -sha256 -sign site.key chain.pem | cmp - whole.sig",
    );
    super::reference(&cluster, "site.key");
    assert_eq!(cluster.run("stat -c %a site.key www.ref | xargs"), "640 600");
}

#[test]
fn bad_input_gets_one_error_and_changes_nothing() {
    let Some(cluster) = cluster_with_site() else { return };
    cluster.run(
        "echo right > right; echo hunter2 > wrong; echo precious > kept; : > empty
        openssl pkey -in www.key -aes256 -passout file:right -out locked.key
        openssl pkey -in www.key -pubout -out www.pub
        openssl genrsa -out small.key 1024
        openssl genrsa -3 -out three.key 2048
        openssl genpkey -algorithm ed448 -out curve.key",
    );
    let before = state(&cluster);
    for (command, words) in [
        ("key import new locked.key --password-file wrong", "the password is wrong"),
        ("key import new locked.key", "no password was given"),
        ("key import new www.pub", "a public key"),
        ("key import new www.crt", "a certificate but no private key"),
        ("key import new www.ref", "a Quorate reference"),
        ("key import new small.key", "1024"),
        ("key import new three.key", "exponent"),
        ("key import new curve.key", "Ed448, which cannot be imported"),
        ("key import new empty", "empty"),
        ("key import new absent.key", "absent.key: No such file"),
        ("key import new /dev/zero", "longer than"),
        ("key import www www.key --use decrypt", "already a key named www"),
        ("key create www --type rsa2048", "already a key named www"),
        ("key import ../new www.key", "../new"),
        ("key import new www.key --threshold 4", "threshold"),
        ("key import new www.key --nodes node-1,node-9", "no node named node-9"),
        ("key show new", "there is no key named new"),
        ("key public new --out kept", "there is no key named new"),
        ("key public www --format age --out kept", "cannot hold a key of type rsa2048"),
        ("key certificates www --out kept", "has no certificate"),
        ("key reference new --out new.ref", "there is no key named new"),
        ("key delete new --now --yes", "there is no key named new"),
        ("sign --key new --out kept", "there is no key named new"),
        ("sign --key www --in absent --out kept", "absent: No such file"),
        ("sign --key www --out /dev/full", "No space left"),
        ("--home absent key list", "describes no cluster"),
    ] {
        let error = cluster.fails(&format!("quorate {command}"), words);
        assert!(error.lines().count() == 2 && !error.contains("hunter2"), "{error}");
    }
    assert_eq!(state(&cluster), before);

    cluster.kill("node-3");
    cluster.fails("quorate key import new www.key", "only 2 of the 3 required nodes");
    cluster.kill("node-2");
    let error = cluster.fails("quorate sign --key www --out kept", "of the 2 required nodes");
    assert!(error.contains("node-2") && error.contains("node-3"), "{error}");
    cluster.fails("quorate key create new --type rsa2048", "only 1 of the 3");
    assert_eq!(state(&cluster), before);
}

#[test]
fn wrong_usage_exits_with_2() {
    let shell = Shell::new();
    for command in [
        "frobnicate",
        "sign",
        "sign --key www --hash md5",
        "key create www",
        "key create www --type rsa1024",
        "key create www --type rsa2048 --use fly",
        "key reference www --timeout 1h",
    ] {
        let output = shell.output(&format!("quorate {command}"));
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &[][..]), "{command}");
        assert!(error.starts_with("error: ") && error.contains("\nhint: "), "{error}");
    }
    assert!(shell.run("quorate --help").contains("Usage: quorate"));
}

/// The catalog's length, the tokens and the operator's files.
fn state(cluster: &Cluster) -> (serde_json::Value, String) {
    let files = "quorate token list; find . -maxdepth 1 -type f -exec cksum {} + | sort";
    (cluster.json("quorate status --json")["catalog_sequence"].take(), cluster.run(files))
}
