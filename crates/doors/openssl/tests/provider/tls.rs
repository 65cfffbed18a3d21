//! `s_server` and `s_client`, each with a certificate on a curve.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::site::{P256, P384, Site};

/// Both sides sign with `key`, and verify each other. Returns the client's report.
fn handshake(site: &Site, key: &str, options: &str) -> String {
    let _ = std::fs::remove_file(site.path("tls.sock"));
    site.run(&format!("req -x509 -key {key} -subj /CN=www -out cert.pem"));
    let both = format!(
        "-unix tls.sock -key {key} -cert cert.pem -CAfile cert.pem -verify_return_error {options}"
    );
    let mut command = site.openssl(&format!("s_server -naccept 1 -www -Verify 1 {both}"));
    let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("ACCEPT")));
    // In TLS 1.3 only the server's answer shows that it accepted the client's signature.
    site.write("request", "GET /\n");
    let request = std::fs::File::open(site.path("request")).unwrap();
    let client =
        site.openssl(&format!("s_client -ign_eof {both}")).stdin(request).output().unwrap();
    server.kill().unwrap();
    server.wait().unwrap();
    let report = String::from_utf8_lossy(&client.stdout).into_owned();
    assert!(report.contains("HTTP/1.0 200 ok"), "{options}: {client:?}");
    report
}

#[test]
fn references_serve_on_both_sides() {
    for (algorithm, name, group) in
        [(P256, "ecdsa", "P-256"), (P384, "ecdsa", "P-384"), ("ED25519", "ed25519", "P-256")]
    {
        let Some((site, agent)) = Site::with_key(algorithm) else { return };
        let [new, old] = ["-tls1_3", "-tls1_2"].map(|version| format!("{version} -groups {group}"));
        for options in ["-tls1_3", &new, "-tls1_2", &old] {
            let before = agent.operations().len();
            let report = handshake(&site, "ref.pem", options).to_lowercase();
            assert!(report.contains(&format!("peer signature type: {name}")), "{report}");
            // The certificate, the server and the client.
            assert_eq!(agent.operations().len() - before, 3);
        }
    }
}

#[test]
fn ordinary_keys_and_ecdhe_are_left_alone_on_both_sides() {
    for algorithm in [P256, "ED25519"] {
        let Some(site) = Site::new() else { return };
        site.run(&format!("genpkey -algorithm {algorithm} -out key.pem"));
        for version in ["-tls1_3", "-tls1_2"] {
            for (groups, chosen) in [("P-256", "ECDH, prime256v1"), ("X25519:P-256", "X25519")] {
                let report = handshake(&site, "key.pem", &format!("{version} -groups {groups}"));
                assert!(report.contains(&format!("Key: {chosen}")), "{report}");
            }
        }
    }
}
