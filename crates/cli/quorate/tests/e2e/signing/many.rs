//! Many signatures across refreshes. `QUORATE_SIGNATURES` says how many.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use quorate_client::{Client, Home, ecdsa_to_der};
use quorate_testkit::program;

use super::cluster;
use crate::keys::raw::RUNTIME;

const EPOCHS: u32 = 5;

#[test]
fn on_the_fast_path_of_p256() {
    openssl_verifies_every_signature_and_no_r_comes_twice("--type p256", 2_000);
}

#[test]
fn on_the_fast_path_of_p384() {
    openssl_verifies_every_signature_and_no_r_comes_twice("--type p384", 500);
}

#[test]
fn on_the_general_path_of_p256() {
    openssl_verifies_every_signature_and_no_r_comes_twice("--type p256 --nodes node-1,node-2", 500);
}

#[test]
fn on_the_general_path_of_p384() {
    openssl_verifies_every_signature_and_no_r_comes_twice("--type p384 --nodes node-1,node-2", 200);
}

fn openssl_verifies_every_signature_and_no_r_comes_twice(flags: &str, usual_count: u32) {
    let Some(cluster) = program("cc").and_then(|_| cluster("")) else { return };
    let count: u32 =
        std::env::var("QUORATE_SIGNATURES").map_or(usual_count, |text| text.parse().unwrap());
    cluster.create_signer("www", flags);
    let _context = RUNTIME.enter();
    let client = Client::open(&Home::new(cluster.path("dev/admin"))).unwrap();
    let key = &RUNTIME.block_on(client.key("www")).unwrap();

    // Few digests, so that a nonce that depended only on the digest would show.
    let sign = async |number: u32| {
        if number % (count / EPOCHS) == count / EPOCHS / 2 {
            let shell = cluster.clone();
            tokio::task::spawn_blocking(move || shell.run("quorate key refresh www"))
                .await
                .unwrap();
        }
        let digest = [number as u8; 32];
        (digest, key.sign_ecdsa(&digest).await.unwrap())
    };
    let signed: Vec<_> = RUNTIME.block_on(stream::iter(0..count).map(sign).buffered(32).collect());
    assert!(cluster.json("quorate key show www --json")["epoch"].as_u64() >= Some(EPOCHS.into()));
    let distinct: HashSet<_> =
        signed.iter().map(|(_, signature)| &signature[..signature.len() / 2]).collect();
    assert_eq!(distinct.len(), count as usize);

    let record = |(digest, signature): &([u8; 32], Vec<u8>)| {
        let der = ecdsa_to_der(signature);
        [&digest[..], &[der.len() as u8], &der].concat()
    };
    let mut records: Vec<_> = signed.iter().flat_map(record).collect();
    // One more that is wrong, to show that the judge can say no.
    records.extend(record(&([1; 32], signed[0].1.clone())));
    cluster.write("records", records);
    cluster.write("verify.c", include_str!("verify.c"));
    let verdict = cluster.run(
        "cc -Wall -Wextra -Werror verify.c -lcrypto -o verify
        OPENSSL_CONF=/dev/null ./verify www.pub < records",
    );
    assert_eq!(verdict, format!("{count} good, 1 bad"));
}
