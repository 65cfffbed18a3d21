use std::io::{Read, Write};
use std::net::TcpStream;

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::{RistrettoPoint, Scalar};
use quorate_envelope::Head;
use quorate_testkit::program;
use serde_json::json;

use super::web::{AUTHORISED, call, evaluate, post};
use super::*;
use crate::harness::{eventually, free_port};
use crate::keys::relay::{Conduct, Relay};

fn cluster() -> Option<Cluster> {
    program("curl").map(|_| cluster_with_key("", "ristretto255"))
}

fn point(bytes: &[u8]) -> RistrettoPoint {
    CompressedRistretto::from_slice(bytes).unwrap().decompress().unwrap()
}

fn encode(point: RistrettoPoint) -> Vec<u8> {
    point.compress().as_bytes().into()
}

/// Checks, from the public key alone, the door's answer for `count` multiples of the generator.
fn assert_evaluates(shell: &Shell, count: u32) {
    let (_, key) = call(shell, AUTHORISED, "/v1/keys/data");
    let public = key["versions"].as_array().unwrap().last().unwrap()["public_key"].as_str();
    let public = point(&hex::decode(public.unwrap()).unwrap());
    let scalars: Vec<_> = (0..count).map(|_| Scalar::from(rand::random::<u128>())).collect();
    let elements: Vec<_> = scalars.iter().map(|it| encode(RistrettoPoint::mul_base(it))).collect();
    let expected: Vec<_> = scalars.iter().map(|it| encode(public * it)).collect();
    assert_eq!(evaluate(shell, "data", &elements), expected);
}

#[test]
fn concurrent_callers_each_get_their_own_answer_while_a_node_lies() {
    let Some(mut cluster) = cluster() else { return };
    // The agent prefers quick nodes, so the others may not be nearer than the liar.
    let [_first, relay, _third] =
        ["node-1", "node-2", "node-3"].map(|node| Relay::before(&mut cluster, node));
    relay.behave(Conduct::Alters(super::liars::lie));
    let shell: &Shell = &cluster;
    eventually("the agent has met the liar", || {
        std::thread::scope(|scope| {
            (1..12).for_each(|count| drop(scope.spawn(move || assert_evaluates(shell, count))));
        });
        shell.run("quorate status").contains("a wrong answer for the key data")
    });
}

#[test]
fn a_wrap_of_any_version_is_opened_through_the_door() {
    let Some(cluster) = cluster() else { return };
    cluster.run("echo x | quorate encrypt --key data > object");
    assert_evaluates(&cluster, 1024);
    cluster.run("quorate key rotate data --token token");
    assert_evaluates(&cluster, 1);

    let (wrap, _) = Head::read(&cluster.read("object")[..]).unwrap().whole().unwrap();
    let blind = Scalar::from(rand::random::<u128>());
    let request =
        json!({ "version": 1, "elements": [hex::encode(encode(point(wrap.point()) * blind))] });
    let (_, reply) = post(&cluster, "data", &request);
    let answer = point(&hex::decode(reply["elements"][0].as_str().unwrap()).unwrap());
    assert!(wrap.open(&encode(answer * blind.invert()).into()).is_some());

    cluster.run("quorate key retire data --version 1 --now --yes");
    assert_eq!(post(&cluster, "data", &request).0, 410);
}

#[test]
fn a_token_opens_one_key_at_one_door_until_it_is_revoked() {
    let Some(cluster) = cluster() else { return };
    cluster
        .run("quorate key create names --type p256 --use oprf; quorate key reference names > ref");
    let status = |token: &str, key: &str| {
        call(&cluster.with("QUORATE_HTTP_TOKEN", token), AUTHORISED, &format!("/v1/keys/{key}")).0
    };
    let token = cluster.run("quorate token create --key names --label backups");
    assert_eq!(["names", "data", "none"].map(|key| status(&token, key)), [200, 403, 403]);
    assert_eq!(call(&cluster, "", "/v1/keys/names").0, 401);
    assert_eq!(call(&cluster, "-d '{}'", "/v1/keys/names/evaluate").0, 401);
    let reference = quorate_agent_proto::Reference::from_pem(cluster.read("ref")).unwrap();
    assert_eq!(status(&format!("quorate-{}", hex::encode(reference.token.expose())), "names"), 401);

    cluster.run("quorate token revoke $(quorate token list | awk '/backups/ { print $1 }')");
    assert_eq!(status(&token, "names"), 401);
}

#[test]
fn bad_requests_are_refused_by_name() {
    let Some(cluster) = cluster() else { return };
    cluster.run("quorate key create agree --type p256 --use derive");
    let good = hex::encode(encode(RistrettoPoint::mul_base(&Scalar::ONE)));
    for (key, body, status, words) in [
        ("data", json!({ "elements": [good, "zz"] }), 400, "element 1 is not hex"),
        ("data", json!({ "elements": ["00".repeat(32)] }), 400, "element 0 is not in"),
        ("data", json!({ "elements": ["ff".repeat(32)] }), 400, "element 0 is not in"),
        ("data", json!({ "elements": [] }), 400, "1 to 1024 elements"),
        ("data", json!({ "elements": vec![&good; 1025] }), 400, "1 to 1024 elements"),
        ("data", json!({ "elements": [good], "verison": 1 }), 400, "unknown field"),
        ("data", json!({ "elements": ["0".repeat(270_000)] }), 413, "256 KiB"),
        ("data", json!({ "elements": [good], "version": 2 }), 404, "has no version 2"),
        ("none", json!({ "elements": [good] }), 404, "no key named none"),
        ("agree", json!({ "elements": [good] }), 403, "is for derive"),
    ] {
        let (found, reply) = post(&cluster, key, &body);
        assert!(found == status && reply["error"].as_str().unwrap().contains(words), "{reply}");
    }
    ["node-1", "node-2"].iter().for_each(|node| cluster.kill(node));
    assert_eq!(post(&cluster, "data", &json!({ "elements": [good] })).0, 503);
}

#[test]
fn only_a_caller_that_has_shown_a_token_keeps_its_connection() {
    let Some(cluster) = cluster() else { return };
    let (url, token) = (cluster.run("echo $QUORATE_HTTP"), cluster.run("echo $QUORATE_HTTP_TOKEN"));
    let connect = || TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let is_answered = |stream: &mut TcpStream, token: &str| {
        let request =
            format!("GET /v1/keys/data HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n");
        let _ = stream.write_all(request.as_bytes());
        stream.read(&mut [0; 4096]).is_ok_and(|len| len > 0)
    };
    let (mut known, mut stranger) = (connect(), connect());
    assert!(is_answered(&mut known, &token) && is_answered(&mut stranger, "none"));
    eventually("the stranger is cut off", || !is_answered(&mut stranger, "none"));
    assert!(is_answered(&mut known, &token));
}

#[test]
fn every_described_route_exists() {
    let Some(cluster) = cluster() else { return };
    let (_, api) = call(&cluster, "", "/v1/openapi.json");
    let paths = api["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 4);
    cluster.run("quorate key create jwt --type ed25519");
    for (path, methods) in paths {
        let method = methods.as_object().unwrap().keys().next().unwrap().to_uppercase();
        let key = if path.ends_with("jwks.json") { "jwt" } else { "data" };
        let (status, _) =
            call(&cluster, &format!("{AUTHORISED} -X {method}"), &path.replace("{name}", key));
        assert_eq!(status, if method == "POST" { 400 } else { 200 }, "{path}");
    }
    assert_eq!(call(&cluster, "", "/v1/other").0, 404);
}

#[test]
fn beyond_loopback_the_door_opens_only_with_tls() {
    let (Some(mut cluster), Some(_)) = (cluster(), program("openssl")) else { return };
    cluster.kill("agent");
    let port = free_port();
    cluster.write("dev/agent/client.toml", format!("[http]\nlisten = '0.0.0.0:{port}'\n"));
    cluster.fails("quorate agent run --dir dev/agent", "is not loopback, so it needs TLS");

    cluster.run(
        "openssl req -x509 -newkey ec -pkeyopt group:P-256 -nodes -keyout dev/agent/door.key \
            -out dev/agent/door.crt -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1",
    );
    let tls = "certificate = 'door.crt'\nkey = 'door.key'";
    cluster.write("dev/agent/client.toml", format!("[http]\nlisten = '127.0.0.1:{port}'\n{tls}"));
    cluster.start_again("agent");
    let secure = cluster.with("QUORATE_HTTP", format!("https://127.0.0.1:{port}"));
    assert_evaluates(&secure.with("CURL_CA_BUNDLE", "dev/agent/door.crt"), 2);
}
