//! Many peers in one request, through each door: a bad one fails alone, and too many fail at once.

use quorate_agent_proto::{Peer, RefusalKind};
use quorate_client::{Client, Home, PeerKey};
use quorate_protocol::curve::MAX_BATCH;

use super::{Kind, P256, P384, X25519, der, whole_secret};
use crate::harness::Cluster;
use crate::keys::long_timeout_reference;
use crate::keys::raw::RUNTIME;

/// The peers' files. The second is of another curve than the key.
const PEERS: [&str; 3] = ["first.pub", "foreign.pub", "last.pub"];
const KINDS: [(Kind, Kind); 3] = [(P256, X25519), (P384, P256), (X25519, P256)];

/// Imports a key that is named as its kind, makes the peers, and returns the right outcomes.
fn prepare(cluster: &Cluster, (kind, other): (Kind, Kind)) -> [Result<Vec<u8>, String>; 3] {
    kind.import(cluster, kind.name, "");
    kind.make(cluster, "first");
    other.make(cluster, "foreign");
    kind.make(cluster, "last");
    let secret = |peer| Ok(whole_secret(cluster, &format!("{}.key", kind.name), peer));
    let refusal = format!("the public key is of type {}, not {}", other.name, kind.name);
    [secret(PEERS[0]), Err(refusal), secret(PEERS[2])]
}

fn repeated<T: Clone>(items: &[T], len: usize) -> Vec<T> {
    items.iter().cycle().take(len).cloned().collect()
}

#[test]
fn the_command_line_takes_a_batch() {
    let Some(cluster) = P256.cluster("") else { return };
    let [first, refusal, last] = prepare(&cluster, KINDS[0]);
    let lines = [(first, PEERS[0]), (last, PEERS[2])]
        .map(|(secret, file)| format!("{}  {file}", hex::encode(secret.unwrap())));
    let derive = |files: &[&str]| format!("quorate derive --key p256 --peers {}", files.join(" "));

    let full = derive(&repeated(&[PEERS[0], PEERS[2]], MAX_BATCH));
    assert_eq!(cluster.run(&full), repeated(&lines, MAX_BATCH).join("\n"));
    cluster.fails(&format!("{full} first.pub --out never"), "1 to 1024 items, not 1025");
    assert!(!cluster.path("never").exists());

    let mixed = derive(&["first.pub", "foreign.pub", "absent.pub", "last.pub"]);
    let messages = cluster.fails(&format!("{mixed} --out secrets"), "2 of the 4 peers");
    assert!(messages.contains(&format!("foreign.pub: {}", refusal.unwrap_err())), "{messages}");
    assert!(messages.contains("absent.pub"), "{messages}");
    assert_eq!(cluster.run("cat secrets"), lines.join("\n"));
}

#[test]
fn the_library_takes_a_batch() {
    let Some(cluster) = P256.cluster("") else { return };
    for kinds in KINDS {
        let expected = prepare(&cluster, kinds);
        let files = PEERS.map(|file| der(&cluster, file));
        let peers = files.each_ref().map(|der| PeerKey::spki(der));
        RUNTIME.block_on(async {
            let client = Client::open(&Home::new(cluster.path("dev/admin"))).unwrap();
            let key = client.key(kinds.0.name).await.unwrap();
            let outcomes = key.derive_batch(&repeated(&peers, MAX_BATCH)).await.unwrap();
            let outcomes = outcomes.into_iter().map(|outcome| {
                outcome.map(|secret| secret.expose().to_vec()).map_err(|error| error.to_string())
            });
            assert_eq!(outcomes.collect::<Vec<_>>(), repeated(&expected, MAX_BATCH));
            assert_eq!(key.derive(peers[0]).await.unwrap().expose(), expected[0].as_ref().unwrap());

            let error = key.derive_batch(&repeated(&peers, MAX_BATCH + 1)).await.unwrap_err();
            assert!(error.to_string().contains("not 1025"), "{error}");
        });
    }
}

#[test]
fn the_agent_takes_a_batch() {
    let Some(cluster) = P256.cluster("") else { return };
    for kinds in KINDS {
        let expected = prepare(&cluster, kinds);
        let reference = long_timeout_reference(&cluster, kinds.0.name);
        let peers = PEERS.map(|file| Peer { public_key: der(&cluster, file), ukm: None });
        let derive = |len| {
            quorate_agent_proto::Client::new().derive_batch(&reference, repeated(&peers, len))
        };

        let outcomes = derive(MAX_BATCH).unwrap().into_iter().map(|outcome| {
            outcome.map(|secret| secret.to_vec()).map_err(|refusal| {
                assert_eq!(refusal.kind, RefusalKind::BadRequest);
                refusal.message
            })
        });
        for (outcome, expected) in outcomes.zip(repeated(&expected, MAX_BATCH)) {
            match (outcome, expected) {
                (Err(message), Err(words)) => assert!(message.contains(&words), "{message}"),
                (outcome, expected) => assert_eq!(outcome, expected),
            }
        }
        let error = derive(MAX_BATCH + 1).unwrap_err();
        assert!(error.to_string().contains("1025 peers is over the limit"), "{error}");
    }
}
