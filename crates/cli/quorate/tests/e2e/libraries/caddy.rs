//! Caddy with our module, configured as `docs/guide/go.md` says.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::go::{ROOT, succeed};
use super::{KEY_TYPES, fetch, revoke};
use crate::harness::{Cluster, Daemon, Shell, eventually, free_port, manual};

const PAGE: &str = include_str!("../../../../../../docs/guide/go.md");

pub(super) struct Caddy {
    pub(super) port: u16,
    daemon: Daemon,
}

impl Caddy {
    /// Serves a site for each type of key, and on loopback alone.
    pub(super) fn start(shell: &Shell) -> Self {
        let mut build = Command::new(format!("{ROOT}/clients/caddy/minimal.sh"));
        succeed(build.args(["build", "-o"]).arg(shell.path("caddy")).arg("./cmd/caddy"));
        let port = free_port();
        shell.write("Caddyfile", options(port) + &KEY_TYPES.map(site).concat());
        Self { port, daemon: shell.spawn("./caddy run --config Caddyfile", "caddy.log") }
    }

    /// A revoked token fails its own site and is logged, and a reload takes up a new one.
    pub(super) fn assert_recovers_from_revocation(&self, cluster: &Cluster) {
        revoke(cluster, "p256.key");
        assert!(fetch(cluster, "p256", self.port, "").is_err());
        assert!(self.daemon.log().contains("the token was revoked"));
        fetch(cluster, "p384", self.port, "").unwrap();

        cluster.run("quorate key reference p256 --out p256.key --timeout 60s");
        self.reload();
        eventually("the new token is in use", || fetch(cluster, "p256", self.port, "").is_ok());
    }

    /// A reload with a bad file says why, and leaves the sites as they were.
    pub(super) fn assert_refuses_bad_files(&self, shell: &Shell) {
        shell.run("openssl genpkey -algorithm ed25519 -out whole.key");
        for (files, words) in [
            ("p256.crt whole.key", "not a reference file"),
            ("p256.crt p384.key", "no certificate is for this key"),
            ("p256.crt absent.key", "absent.key: no such file"),
            ("p256.crt", "takes a certificate file and a reference file"),
        ] {
            let site = site("p256").replace("p256.crt p256.key", files);
            shell.write("Caddyfile", options(self.port) + &site);
            self.reload();
            eventually(words, || self.daemon.log().contains(words));
        }
        fetch(shell, "rsa2048", self.port, "").unwrap();
    }

    fn reload(&self) {
        kill_process(Pid::from_child(&self.daemon.child), Signal::USR1).unwrap();
    }
}

fn site(name: &str) -> String {
    let recipe = manual::blocks(PAGE, "Caddy")[1];
    recipe.replace("/etc/quorate/", "").replace("www", name)
}

/// Keeps Caddy from calling anyone, and from changing this machine.
fn options(port: u16) -> String {
    format!(
        "{{
            admin off
            auto_https off
            ocsp_stapling off
            skip_install_trust
            acme_ca https://127.0.0.1:{port}/no-acme
            default_bind 127.0.0.1
            https_port {port}
            servers {{
                protocols h1 h2
            }}
        }}
        "
    )
}
