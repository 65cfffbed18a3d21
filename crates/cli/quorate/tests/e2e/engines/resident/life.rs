//! Each type and use of a resident key, and each command on one.

use futures_util::future::try_join_all;
use quorate_client::{Hash, SignPadding};
use quorate_testkit::program;
use serde_json::json;

use super::super::softhsm::{key_count, keys, token, tool};
use super::{PAGE, assert_agrees, assert_verifies, cluster, generate, links, results};
use crate::harness::manual::blocks;
use crate::harness::{Shell, eventually};
use crate::keys::raw::RUNTIME;

const RESTORE: &str = "quorate restore --in backup --identity holder --expect $(cat fingerprint)";

/// Standard error too.
fn said(shell: &Shell, command: &str) -> String {
    shell.run(&format!("{command} 2>&1"))
}

#[test]
fn an_imported_key_is_in_every_token_and_they_share_its_load() {
    let Some(mut cluster) = cluster("") else { return };
    cluster.reconfigure("node-1", &(token(&cluster, "a") + &token(&cluster, "b")));
    cluster.reconfigure("node-2", &token(&cluster, "c"));
    // The first refresh interval is an hour away.
    eventually("each node that starts with a token has another link key", || {
        links(&cluster, "node-3").iter().filter(|(_, link)| link.generation() > 0).count() == 2
    });
    cluster.import_site("site", "--use sign,decrypt --hsm node-1");
    cluster.assert_signs("site");
    cluster.run(
        "echo secret | openssl pkeyutl -encrypt -inkey site.key -pkeyopt rsa_padding_mode:oaep > sealed
        openssl pkeyutl -decrypt -inkey site.ref -pkeyopt rsa_padding_mode:oaep -in sealed | grep secret
        openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out wide.key
        quorate key import wide wide.key --use derive --hsm node-1,node-2
        openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_primes:3 -out odd.key",
    );
    assert_agrees(&cluster, "wide", "P-384");
    cluster.fails("quorate key import odd odd.key --hsm node-1", "more than two primes");
    cluster.fails(
        "quorate key create ed --type ed25519 --hsm node-1",
        "only an RSA, P-256 or P-384 key",
    );
    cluster.fails("quorate key import site site.key --use sign,decrypt", "lives whole in HSMs");
    cluster.fails("quorate key import other site.key --hsm node-3", "node-3 cannot serve the key");

    // No epoch replaces the link key of a node with only such keys.
    cluster.run("quorate cluster set --refresh 1s");
    eventually("a node has another link key", || {
        links(&cluster, "node-3").iter().any(|(_, link)| link.generation() > 1)
    });
    cluster
        .fails("quorate key reshare site --nodes node-1,node-2", "hsm-c: it does not hold the key");
    let import = "quorate key import site site.key --use sign,decrypt --hsm node-1,node-2 --json";
    assert_eq!([0; 2].map(|_| cluster.json(import)["result"].clone()), ["changed", "unchanged"]);
    let key = RUNTIME.block_on(cluster.library_client().key("site")).unwrap();
    let counts = || [results(&cluster, 0), results(&cluster, 1)].concat();
    let before = counts();
    eventually("every token has signed", || {
        let calls = (0..32).map(|_| key.sign(Hash::Sha256, &[1; 32], SignPadding::Pkcs1));
        RUNTIME.block_on(try_join_all(calls)).unwrap();
        counts().iter().zip(&before).all(|(now, before)| now > before)
    });

    cluster.run("quorate key delete site --now --yes; quorate key delete wide --now --yes");
    eventually("nothing is left in any token", || {
        ["a", "b", "c"].iter().all(|token| cluster.run(&tool(token, "--list-objects")).is_empty())
    });
}

#[test]
fn each_command_does_its_part_or_says_why_not_and_none_destroys_an_adopted_key() {
    let Some(mut cluster) = program("age-keygen").and_then(|_| cluster("")) else { return };
    let shared = token(&cluster, "shared");
    generate(&cluster, "shared", "Root CA 2019", "--key-type EC:prime256v1 --usage-sign");
    generate(&cluster, "shared", "loose", "--key-type EC:prime256v1 --extractable");
    generate(&cluster, "shared", "fussy", "--key-type EC:prime256v1 --always-auth");
    let apart = token(&cluster, "apart");
    for token in ["shared", "shared", "apart"] {
        generate(&cluster, token, "twice", "--key-type EC:prime256v1");
    }
    for token in ["shared", "apart"] {
        generate(&cluster, token, "unlike", "--key-type EC:prime256v1");
    }
    cluster.reconfigure("node-1", &shared);
    cluster.reconfigure("node-2", &shared);
    cluster.reconfigure("node-3", &apart);
    let adopt = blocks(PAGE, "Making one")[1].lines().nth(2).unwrap();
    cluster.run(adopt);
    assert!(said(&cluster, adopt).contains("unchanged"));
    assert_verifies(&cluster, "ca");
    for (flags, words) in [
        ("--label absent", "none of its HSMs has a private key with the label"),
        ("--label fussy", "wants the PIN at each use"),
        ("--label twice", "several private keys have the label"),
        ("--label unlike --hsm node-3", "another key under the label than"),
        ("--label loose", "the key is extractable"),
        ("--label 'Root CA 2019' --use derive", "refuses the key for CKM_ECDH1_DERIVE"),
    ] {
        cluster.fails(&format!("quorate key adopt other --hsm node-1 {flags}"), words);
    }
    cluster
        .fails("quorate key create data --type p256 --hsm node-1,node-3", "cannot serve the key");
    eventually("the key that one node lacked is gone", || {
        key_count(&cluster, "shared") + key_count(&cluster, "apart") == 8
    });
    cluster.run(
        "quorate key create data --type p256 --use storage --hsm node-1,node-2
        echo secret | quorate encrypt --key data | quorate decrypt | grep secret
        quorate key create soft --type p256 --threshold 1 --nodes node-1,node-2; quorate key refresh soft",
    );
    cluster.await_health();

    let shown = cluster.show_key("ca");
    let expected = json!({
        "label": "Root CA 2019", "adopted": true, "served_by": ["node-1", "node-2"], "can_rotate": true
    });
    assert_eq!(
        (&shown["resident"], &shown["epoch"], &shown["origin"]),
        (&expected, &json!(null), &json!("adopted"))
    );
    let text = cluster.run("quorate key show data; quorate status");
    assert!(text.contains("back up, export, rotate; erasing destroys it"), "{text}");
    assert!(
        text.contains("HSM key of ca: served by node-1,node-2; can change nodes, rotate"),
        "{text}"
    );
    for (command, words) in [
        ("refresh ca", "has no shares to refresh"),
        ("rotate data --token never", "has no shares to rotate"),
        ("reshare ca --threshold 2", "cannot leave them"),
        ("reshare ca --no-hsm", "cannot leave them"),
        ("reshare ca --nodes node-3", "hsm-apart: it does not hold the key"),
    ] {
        cluster.fails(&format!("quorate key {command}"), words);
    }

    cluster.run("age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)");
    assert!(cluster.back_up().contains("leaves out version 1 of ca: it lives whole in HSMs"));
    cluster.await_health();
    let lacks = &cluster.json("quorate backup check --in backup --json")["left_out"];
    assert_eq!(lacks[0], json!({"name": "ca", "version": 1, "label": "Root CA 2019"}));
    cluster.fails(&format!("{RESTORE} --key ca"), "under the label `Root CA 2019`");
    assert!(said(&cluster, RESTORE).contains("the backup lacks version 1 of data"));

    let apply = |edit: &str| {
        format!("sed '{edit}' cluster.toml > edited.toml; quorate apply --file edited.toml")
    };
    cluster.run("quorate export --out cluster.toml");
    assert!(said(&cluster, &apply("")).contains("unchanged"));
    cluster.fails(&apply("s/hsm = true/hsm = false/"), "has `hsm = true`");
    cluster.fails(&apply(r#"s/"ca"/"new"/"#), "the cluster lacks the key new");
    cluster
        .fails(&apply("s/^threshold = 1$/threshold = 2/; /recovery/,/^]/d"), "cannot leave them");
    cluster.fails(&apply(r#"s/"node-2"/"node-3"/"#), "hsm-apart: it does not hold the key");

    cluster.reconfigure("node-2", &apart);
    cluster.fails("quorate key reshare ca --nodes node-2", "hsm-apart: it does not hold the key");
    cluster.reconfigure("node-3", &(apart + &shared));
    cluster.fails(
        "quorate key adopt other --label unlike --hsm node-3",
        "different keys under that label",
    );
    cluster.reconfigure("node-3", &shared);
    cluster.run(&apply(r#"s/"node-2"/"node-3"/"#));
    assert!(
        said(&cluster, "quorate node remove node-1 --yes")
            .contains("ca will stay in the HSM of node-1")
    );
    assert_eq!(cluster.show_key("ca")["nodes"], json!(["node-3"]));
    cluster.fails("quorate node remove node-3 --yes", "fewer nodes than its threshold");
    cluster.run("quorate key rotate ca --now");
    assert_verifies(&cluster, "ca");

    assert!(
        said(&cluster, "quorate key delete ca --now --yes")
            .contains("`Root CA 2019` stays in its HSMs")
    );
    let label = cluster.show_key("data")["resident"]["label"].as_str().unwrap().to_owned();
    cluster.fails(
        &format!("quorate key adopt twin --hsm node-3 --use storage --label '{label}'"),
        "give it another before it is adopted",
    );
    cluster.run("quorate key delete data --now --yes");
    eventually("the cluster's own keys are gone", || {
        !keys(&cluster, "shared").contains("quorate-key-1")
    });
    cluster.run("quorate key adopt ca --label 'Root CA 2019' --hsm node-3");
    assert_verifies(&cluster, "ca");
}
