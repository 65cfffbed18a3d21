//! A Vault server whose seal is a key of the cluster.

use crate::harness::{Daemon, Shell, eventually};

const CONFIG: &str = r#"disable_mlock = true
    storage "file" { path = "/run/vault" }
    listener "tcp" {
      address = "127.0.0.1:8200"
      tls_disable = true
    }
"#;

/// A server that has been initialised with a note in it, and then stopped.
pub(super) struct SealedVault {
    operator: Shell,
}

impl SealedVault {
    /// Writes `vault.hcl`, with this `seal` block.
    pub(super) fn create(user: &Shell, seal: &str) -> Self {
        user.write("vault.hcl", [CONFIG, seal].concat());
        let _server = start(user, 501);
        let operator = user.with("VAULT_ADDR", "http://127.0.0.1:8200");
        let keys = operator.json("vault operator init -format=json");
        wait_for_health(user, 200);
        let operator = operator.with("VAULT_TOKEN", keys["root_token"].as_str().unwrap());
        operator.run("vault write cubbyhole/note text=kept");
        Self { operator }
    }

    /// Starts it with the credentials in `shell`, and reads the note.
    pub(super) fn assert_unseals(&self, shell: &Shell) {
        let _server = start(shell, 200);
        assert_eq!(self.operator.run("vault read -field=text cubbyhole/note"), "kept");
    }
}

/// 501 means not yet initialised, and 200 unsealed.
pub(super) fn wait_for_health(shell: &Shell, status: u16) {
    let ask = "curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:8200/v1/sys/health";
    eventually("Vault is up", || shell.output(ask).stdout == status.to_string().as_bytes());
}

fn start(shell: &Shell, health: u16) -> Daemon {
    // The variable would outrank the seal's own `address`.
    let server = shell.spawn("env -u VAULT_ADDR vault server -config vault.hcl", "vault.log");
    wait_for_health(shell, health);
    server
}
