//! Patterns, expiry and rates, which each node enforces for itself.

use quorate_wire::pb::Refusal;

use super::NODES;
use crate::harness::{Cluster, eventually};
use crate::keys::raw::{Got, Stream, signing};

const DENIED: Got = Got::Refused(Refusal::Denied);

#[test]
fn a_grant_holds_for_its_pattern_at_its_rate_until_it_expires() {
    let Some(cluster) = Cluster::with_www("") else { return };
    let web = cluster.enrol_signer("web");
    cluster.run(
        "quorate grant remove web sign --all-keys
        quorate grant add web sign --pattern 'shop-*' --rate 3/h
        quorate key import shop-1 www.key",
    );
    let (www, shop) = (signing(&cluster, "www"), signing(&cluster, "shop-1"));
    for node in NODES {
        // A new connection brings no new allowance.
        let got = [&www, &shop, &shop, &shop, &shop]
            .map(|it| Stream::open(&cluster, "web", node).ask(it));
        assert_eq!(
            got,
            [DENIED, Got::Partial, Got::Partial, Got::Partial, Got::Refused(Refusal::Limited)]
        );
    }
    web.fails("echo | quorate sign --key shop-1", "as often as its grant allows");
    cluster.fails("quorate grant remove web sign --key shop-1", "through its grant on shop-*");

    cluster
        .run("quorate key create ec --type p256; quorate grant add web sign --key ec --rate 2/h");
    web.run("echo | quorate sign --key ec > one; echo | quorate sign --key ec > two");
    web.fails("echo | quorate sign --key ec", "as often as its grant allows");

    let mut streams = NODES.map(|node| Stream::open(&cluster, "web", node));
    cluster.run("quorate grant add web sign --key www --expires 1h");
    assert!(streams.iter_mut().all(|stream| stream.ask(&www) == Got::Partial));
    cluster.run("quorate grant add web sign --key www --expires 2s");
    eventually("the grant expires", || streams.iter_mut().all(|it| it.ask(&www) == DENIED));
    let listed = cluster.run("quorate client list");
    assert!(listed.contains("shop-*") && listed.contains("3/h"), "{listed}");
}
