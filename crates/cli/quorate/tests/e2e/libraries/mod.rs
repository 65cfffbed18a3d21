//! Programs that link a library of ours: the Go module, the Caddy module and the rustls key.

mod caddy;
pub(crate) mod go;
mod handshakes;
mod rustls_key;

use crate::harness::{Cluster, Shell};

/// Each names a key of that type, its reference `TYPE.key` and its certificate `TYPE.crt`.
const KEY_TYPES: [&str; 4] = ["rsa2048", "p256", "p384", "ed25519"];

/// A 2-of-4 cluster with a key of each type, whose certificate is for the host `TYPE.example.com`.
fn cluster_with_sites(shell: &Shell) -> Option<Cluster> {
    quorate_testkit::program("openssl")?;
    let cluster = Cluster::start_in(shell, "--nodes 4 --threshold 2");
    for name in KEY_TYPES {
        let uses = if name == "rsa2048" { "sign,decrypt" } else { "sign" };
        // The timeout is one that no loaded machine reaches.
        cluster.run(&format!(
            "quorate key create {name} --type {name} --use {uses}
            quorate key reference {name} --out {name}.key --timeout 60s
            openssl req -x509 -key {name}.key -out {name}.crt -subj /CN={name} \
                -addext subjectAltName=DNS:{name}.example.com"
        ));
    }
    Some(cluster)
}

/// Revokes the token in the reference `file`.
fn revoke(cluster: &Cluster, file: &str) {
    let tokens = cluster.json("quorate token list --json");
    let is_in_file = |token: &&serde_json::Value| token["label"].as_str().unwrap().ends_with(file);
    let token = tokens.as_array().unwrap().iter().find(is_in_file).unwrap();
    cluster.run(&format!("quorate token revoke {}", token["id"]));
}

/// Fetches a page over a full TLS 1.3 handshake, and accepts only the certificate of the key `name`.
fn fetch(shell: &Shell, name: &str, port: u16, flags: &str) -> Result<(), String> {
    let output = shell.output(&format!(
        "printf 'GET / HTTP/1.0\\r\\nHost: {name}.example.com\\r\\n\\r\\n' |
            OPENSSL_CONF=/dev/null timeout 90 openssl s_client -quiet -tls1_3 -verify_return_error \
            -connect 127.0.0.1:{port} -servername {name}.example.com -CAfile {name}.crt {flags}"
    ));
    match output.stdout.ends_with(b"hello") {
        true => Ok(()),
        false => Err(format!("{name} on {port}: {}", String::from_utf8_lossy(&output.stderr))),
    }
}
