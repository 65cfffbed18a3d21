//! Caddy, `net/http` and rustls serve TLS 1.3 to OpenSSL, whatever happens to the cluster.

use std::net::TcpStream;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use super::caddy::Caddy;
use super::rustls_key::example;
use super::{KEY_TYPES, cluster_with_sites, fetch, go};
use crate::harness::{Shell, eventually, free_port};

/// A key's name, and the port of a server that has it.
type Site = (&'static str, u16);

#[test]
fn none_fails_through_a_refresh_a_restricted_grant_a_dead_node_and_an_agent_restart() {
    let Some(mut cluster) = cluster_with_sites(&Shell::new()) else { return };
    let Some(()) = go::build("clients/go/examples/https", &cluster.path("https")) else { return };
    let shell = Shell::clone(&cluster);
    let (runtime, home) = (tokio::runtime::Runtime::new().unwrap(), shell.path("dev/admin"));

    // No server needs the agent in order to start.
    cluster.kill("agent");
    let caddy = Caddy::start(&shell);
    let (mut sites, mut go_servers) = (Vec::new(), Vec::new());
    for name in KEY_TYPES {
        let (go_port, rust_port) = (free_port(), free_port());
        let command = format!("./https 127.0.0.1:{go_port} {name}.crt {name}.key");
        go_servers.push(shell.spawn(&command, &format!("https-{name}.log")));
        let (home, chain) = (quorate_client::Home::new(&home), shell.path(&format!("{name}.crt")));
        runtime.spawn(async move {
            example::serve(&home, name, &chain, &format!("127.0.0.1:{rust_port}")).await.unwrap();
        });
        for port in [caddy.port, go_port, rust_port] {
            eventually("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
            sites.push((name, port));
        }
    }
    cluster.start_again("agent");

    let fetch_all = || fetch_each(&shell, &sites);
    without_pause(fetch_all, || {
        fetch_all();
        cluster.run("quorate key refresh p256");
        fetch_all();
        cluster.run(&format!(
            "for client in agent admin; do for key in {}; do
                quorate grant add $client sign --key $key --only tls
            done; done",
            KEY_TYPES.join(" ")
        ));
        fetch_all();
        cluster.kill("node-1");
        fetch_all();
        cluster.across_agent_restart(fetch_all);
        // With only `k` nodes left, ECDSA takes its general path.
        cluster.kill("node-2");
        fetch_all();
    });
    for (name, port) in sites.iter().filter(|(name, _)| *name == "rsa2048") {
        for scheme in ["rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512"] {
            fetch(&shell, name, *port, &format!("-sigalgs {scheme}")).unwrap();
        }
    }
    caddy.assert_recovers_from_revocation(&cluster);
    caddy.assert_refuses_bad_files(&shell);
}

/// All at once.
fn fetch_each(shell: &Shell, sites: &[Site]) {
    thread::scope(|scope| {
        for (name, port) in sites {
            scope.spawn(|| fetch(shell, name, *port, "").unwrap());
        }
    });
}

/// Repeats `load` until `trouble` has ended.
fn without_pause(load: impl Fn() + Send, trouble: impl FnOnce()) {
    thread::scope(|scope| {
        let (_until_dropped, running) = mpsc::channel::<()>();
        scope.spawn(move || {
            while running.try_recv() == Err(TryRecvError::Empty) {
                load();
            }
        });
        trouble();
    });
}
