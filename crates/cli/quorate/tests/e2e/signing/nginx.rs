//! Stock nginx on both paths of ECDSA, and on FROST.

use quorate_testkit::program;
use rustix::process::Signal;

use super::{P256, cluster};
use crate::harness::{Cluster, Nginx, eventually};
use crate::keys::long_timeout_reference;

fn serve(cluster: &Cluster, site: &str) -> Nginx {
    long_timeout_reference(cluster, site);
    cluster.run(&format!(
        "openssl req -x509 -new -key {site}.ref -subj /CN=localhost -out {site}.crt"
    ));
    Nginx::start(cluster, site)
}

#[track_caller]
fn assert_serves(nginx: &Nginx) {
    ["-tls1_2", "-tls1_3"].into_iter().for_each(|version| nginx.fetch(version).unwrap());
}

#[test]
fn no_handshake_fails_while_a_node_is_stopped_or_killed() {
    let Some(mut cluster) = program("nginx").and_then(|_| cluster("")) else { return };
    cluster.create_signer("born", "--type p256");
    cluster.import_signer("whole", P256);
    cluster.create_signer("edwards", "--type ed25519");
    let [born, whole, edwards] = ["born", "whole", "edwards"].map(|site| serve(&cluster, site));
    let assert_all_serve = || [&born, &whole, &edwards].into_iter().for_each(assert_serves);
    assert_eq!(cluster.engine("born"), "fast");

    let trouble = || {
        assert_all_serve();
        cluster.signal("node-1", Signal::STOP);
        assert_all_serve();
        cluster.signal("node-1", Signal::CONT);
        eventually("the fast engine is back", || cluster.engine("born") == "fast");

        cluster.kill("node-1");
        assert_all_serve();
        let status = cluster.run("quorate status");
        assert!(
            status.contains("general (the fast engine needs 3 nodes, and 2 are up)"),
            "{status}"
        );
        cluster.start_again("node-1");
        eventually("the fast engine is back", || cluster.engine("born") == "fast");
        assert_all_serve();
    };
    born.serves_throughout(|| _ = edwards.serves_throughout(trouble));
}

#[test]
fn no_handshake_fails_through_one_second_epochs_and_a_move() {
    let Some(_) = program("nginx").and(program("openssl")) else { return };
    let cluster = Cluster::start("--nodes 4 --threshold 2 --refresh 1s");
    cluster.create_signer("www", "--type p256 --nodes node-1,node-2,node-3");
    serve(&cluster, "www").serves_throughout(|| {
        cluster.await_epochs("www", 2);
        cluster.run("quorate key reshare www --nodes node-2,node-3,node-4");
        cluster.await_epochs("www", 2);
        cluster.run("quorate key reshare www --threshold 3");
        cluster.await_epochs("www", 1);
    });
}
