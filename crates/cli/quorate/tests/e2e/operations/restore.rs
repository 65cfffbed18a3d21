//! Restoring with rotation tokens, in several batches, and on a terminal.

use quorate_client::admin::{Admin, NewKey, Placing};
use quorate_client::{Client, Curve, Home, Signer};
use quorate_protocol::Secret;
use quorate_testkit::program;

use super::backup::{RESTORE, with_keyholders};
use crate::epochs::raw::ADMIN_KEY;
use crate::harness::{Cluster, Shell};
use crate::keys::raw::RUNTIME;

/// A new cluster in the folder of one that is lost.
fn replace(lost: Cluster) -> Cluster {
    let shell = Shell::clone(&lost);
    drop(lost);
    shell.run("rm -r dev");
    Cluster::start_in(&shell, "")
}

#[test]
fn tokens_bring_an_older_backup_forward() {
    let Some(old) = with_keyholders("") else { return };
    old.run(
        "for key in p256 ristretto255; do
            quorate key create $key --type $key --use storage
            quorate key rotate $key --token $key.1-2; quorate key retire $key --version 1 --now --yes
        done",
    );
    old.back_up();
    old.run(
        "for key in p256 ristretto255; do
            echo $key | quorate encrypt --key $key > $key
            for step in 2-3 3-4; do quorate key rotate $key --token $key.$step; done
            cat $key.?-? > $key.tokens; quorate update --token $key.tokens $key
        done
        quorate key create later --type p256 --use storage; quorate key rotate later --token later",
    );
    let new = replace(old);
    for token in ["p256.3-4", "later"] {
        new.fails(&format!("{RESTORE} --token {token}"), "starts from no version");
    }
    new.fails(&format!("{RESTORE} --token www.crt"), "www.crt");
    assert_eq!(new.json("quorate key list --json").as_array().unwrap().len(), 0);

    new.run(&format!("{RESTORE} --token p256.3-4 --token p256.1-2 --token p256.2-3"));
    assert_eq!(new.run("quorate decrypt --in p256"), "p256");
    new.refuses("quorate decrypt --in ristretto255", "version 4");
    new.run(&format!("{RESTORE} --token ristretto255.tokens"));
    let rotated = new.run(
        "quorate key refresh ristretto255; quorate key rotate ristretto255 --token next
        quorate update --token next ristretto255 > counts; quorate decrypt --in ristretto255",
    );
    assert_eq!(rotated, "ristretto255");
    assert_eq!(new.show_key("ristretto255")["version"], 5);
}

#[test]
fn a_version_that_was_erased_before_the_backup_is_not_written_to_while_nodes_are_down() {
    let Some(old) = with_keyholders("") else { return };
    old.run(
        "quorate key create data --type p256 --use storage; quorate key recipient data --out 1
        quorate key rotate data --token token; quorate key recipient data --out 2
        quorate key retire data --version 1 --now --yes",
    );
    old.back_up();
    let new = replace(old);
    new.run(RESTORE);
    new.kill("node-1");
    new.kill("node-2");
    new.fails("quorate encrypt --recipient 1 --in www.crt --out object", "never had");
    new.run("test ! -e object; quorate encrypt --recipient 2 --in www.crt --out object");
}

#[test]
fn a_terminal_shows_the_progress_of_a_restore_and_a_resharing() {
    let Some(old) = program("script").and_then(|_| with_keyholders("")) else { return };
    old.back_up();
    let new = replace(old);
    let shown = |command: &str| new.run(&format!("TERM=xterm script -qec '{command}' /dev/null"));
    let said = shown(RESTORE);
    assert!(said.contains("checking: 0 of 1") && said.contains("restoring: 0 of 1"), "{said}");
    let said = shown("quorate key reshare www --threshold 3");
    assert!(said.contains("resharing: 0 of 1"), "{said}");
    let said = new.run("quorate key reshare www --threshold 2 --yes 2>&1");
    assert!(!said.contains("resharing:"), "{said}");
}

/// A change holds 1,000 keys. `QUORATE_KEYS` says how many to restore.
#[test]
fn keys_that_fill_more_than_one_change_all_return() {
    let Some(old) = with_keyholders("") else { return };
    let count: u32 = std::env::var("QUORATE_KEYS").map_or(1001, |text| text.parse().unwrap());
    let key = |number: u32| {
        let scalar = Secret::from([&number.to_le_bytes()[..], &[0; 28]].concat());
        NewKey::from_scalar(&format!("key-{number}"), None, Curve::Ristretto255, scalar).unwrap()
    };
    RUNTIME.block_on(async {
        let client = Client::open(&Home::new(old.path("dev/admin"))).unwrap();
        let signer = Signer::open(&old.path(ADMIN_KEY), || unreachable!()).unwrap();
        let keys = (1..count).map(key).collect();
        Admin::new(&client, signer).deal(keys, &Placing::default()).await.unwrap();
    });
    let evaluate = format!("for n in 1 {}; do echo | quorate oprf --key key-$n; done", count - 1);
    let results = old.run(&evaluate);
    old.back_up();

    let new = replace(old);
    new.run(RESTORE);
    assert_eq!(new.json("quorate key list --json").as_array().unwrap().len(), count as usize);
    new.assert_signs("www");
    assert_eq!(new.run(&evaluate), results);
}
