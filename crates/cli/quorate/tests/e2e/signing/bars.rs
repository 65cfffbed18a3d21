//! A node that has been broken into cheats in the general path, with a caller's help.
#![cfg(debug_assertions)]

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::{
    MemoryQuota, Pairs, Refusal, Reply, Request, SignerContext, SignerSessions, Step,
};
use quorate_protocol::curve::{Curve, Share};
use quorate_protocol::epoch::{EpochManager, Keyring};
use quorate_wire::pb;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::cluster;
use super::raw::{Stream, catalog};
use crate::curves::traitor::Folder;
use crate::harness::{Cluster, eventually};
use crate::keys::raw::{RUNTIME, dialer, identity};

/// Sets up with node-1, as a node-2 that will cheat with the pair.
fn pair_up(cluster: &Cluster, keyring: &Keyring, victim: NodeId) -> Pairs {
    let (pairs, rng) = (Pairs::new(BTreeSet::new()), &mut rand::rng());
    let (dialer, (messages, queue)) =
        (dialer(cluster, "dev/node-2", "node-1"), mpsc::unbounded_channel());
    let call = async { dialer.peer().await?.pair(UnboundedReceiverStream::new(queue)).await };
    let mut theirs = RUNTIME.block_on(call).unwrap().into_inner();
    let mut exchange = |bytes| {
        messages.send(pb::Bytes { bytes }).unwrap();
        RUNTIME.block_on(theirs.message()).unwrap().unwrap().bytes
    };
    let (greeting, own) = pairs.greet(keyring, victim, rng).unwrap();
    let (setup, own) = greeting.hear(keyring, &exchange(own)).unwrap().begin(keyring, rng).unwrap();
    let (mut pair, own) = pairs.transfer(setup, keyring, &exchange(own)).unwrap();
    pair.spoil();
    pairs.keep(pair, &exchange(own)).unwrap();
    // The stream ends once the victim has kept its half.
    assert_eq!(RUNTIME.block_on(theirs.message()).unwrap(), None);
    pairs
}

/// What node-1 says to the first message of node-2, which is down.
fn cheat(cluster: &Cluster) -> (NodeId, Reply) {
    let catalog = catalog(cluster);
    let (me, key) = (catalog.node_named("node-2").unwrap().id, catalog.key_named("www").unwrap());
    let disk = Box::new(Folder(cluster.path("dev/node-2/shares")));
    let manager =
        EpochManager::open(me, catalog.roster(), disk, rand::random(), Duration::ZERO).unwrap();
    let (keyring, held) = (manager.keyring().unwrap(), manager.holdings().remove(0));
    let mut victim = Stream::open(cluster, "dev/admin", "node-1");
    let pairs = Arc::new(pair_up(cluster, &keyring, victim.node));

    let sessions =
        SignerSessions::new(identity(cluster, "dev/admin").key().0, MemoryQuota::default(), pairs);
    let context = SignerContext {
        me,
        keyring: Some(&keyring),
        key: key.id,
        sharing: held.sharing,
        committee: &key.placement().committee,
        share: &Share::load(Curve::P256, &held.public, held.index, &held.share).unwrap(),
        now: Duration::ZERO,
    };
    let own = |step| {
        sessions
            .serve(&context, Request { session: 1, step, messages: Vec::new() }, &mut rand::rng())
            .unwrap()
    };
    let offer = Step::Offer(vec![1; 32].into());
    let mut offers = vec![(me, own(offer.clone()).remove(0))];
    offers.push((victim.node, victim.ask(1, offer, &[]).unwrap().remove(0)));
    offers.sort_by_key(|(node, _)| *node);
    victim.ask(1, Step::Commit(offers.clone()), &[]).unwrap();
    (me, victim.ask(1, Step::Continue, &own(Step::Commit(offers))))
}

#[test]
fn a_cheat_is_barred_across_restarts_until_an_admin_unbars_it() {
    let Some(mut cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type p256 --nodes node-1,node-2");
    cluster.kill("node-2");
    let (cheat, reply) = cheat(&cluster);
    assert_eq!(reply, Err(Refusal::Barred(cheat)));

    cluster.kill("node-1");
    cluster.start_again("node-1");
    cluster.start_again("node-2");
    let is_barred = || cluster.run("quorate status").contains("node-1 has barred node-2");
    assert!(is_barred());
    cluster.fails("echo | quorate sign --key www", "node-1 (it has barred another node)");

    cluster.run("quorate node unbar node-2");
    eventually("the bar is lifted", || !is_barred());
    cluster.assert_verifies("www");
}
