//! A host with a cluster and an agent, on which a recipe can use its real paths and ports.

use quorate_testkit::program;

use super::recipe;
use crate::harness::{Cluster, Shell};

pub(super) const KEY_TYPES: [&str; 3] = ["rsa2048", "p256", "p384"];

pub(super) struct Host {
    pub(super) cluster: Cluster,
    /// Has none of the cluster's variables.
    pub(super) shell: Shell,
}

impl Host {
    /// Whatever is written to `/etc`, `/run` and `/var/log` ends with the host.
    pub(super) fn start() -> Option<Self> {
        program("openssl")?;
        let shell = Shell::new().disposable(&["etc"])?;
        shell.run("mount -t tmpfs -o mode=755 log /var/log; mkdir -p /etc/quorate");
        Some(Self { cluster: Cluster::start_in(&shell, ""), shell })
    }

    /// Puts a new key, born in the cluster, and its certificate where the recipes expect them.
    pub(super) fn install_key(&self, key_type: &str) {
        let set_up = recipe::block("For every program");
        // The timeout is one that no loaded machine reaches.
        let set_up =
            set_up.replace("reference www", &format!("reference {key_type} --timeout 60s"));
        self.cluster.run(&format!(
            "quorate key create {key_type} --type {key_type}
            {set_up}
            OPENSSL_CONF=/etc/quorate/openssl.cnf openssl req -x509 -key /etc/quorate/www.key \
                -subj /CN=www.example.com -out /etc/quorate/www.crt"
        ));
    }

    /// Lets the agent sign nothing but handshakes with the key of this type.
    pub(super) fn restrict_key(&self, key_type: &str) {
        let grant = recipe::block("Signing only handshakes");
        self.cluster.run(&grant.replace("add web", "add agent").replace("www", key_type));
    }

    /// `attempt` must wait while the agent is down, and succeed once it is back.
    pub(super) fn assert_follows_agent(&mut self, attempt: impl Fn() -> Result<(), String> + Sync) {
        attempt().unwrap();
        self.cluster.across_agent_restart(&attempt).unwrap();
        attempt().unwrap();
    }
}
