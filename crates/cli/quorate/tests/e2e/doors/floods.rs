//! Callers that hold connections open, stall, read nothing or send the most that they may.

use std::io::Write;
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use quorate_agent_proto::{Address, Client, Operation, Reference, frame};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::*;
use crate::harness::eventually;

const ENCRYPT: &str = r#"curl -sS -o /dev/null -w '%{http_code}\n' -H "X-Vault-Token: $QUORATE_HTTP_TOKEN" "$QUORATE_HTTP/v1/transit/encrypt/data""#;

/// The agent ends if it ever holds more than the manual's worst case.
fn capped() -> Option<(Cluster, crate::harness::Daemon, Reference)> {
    program("curl").and(program("prlimit"))?;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let cluster = Cluster::start("");
    cluster.run(
        "quorate key create data --type p256 --use storage; quorate key create ed --type ed25519",
    );
    let reference = Reference::from_pem(cluster.run("quorate key reference ed --timeout 30s"));
    cluster.kill("agent");
    let agent = cluster
        .with("TOKIO_WORKER_THREADS", "4")
        .spawn("prlimit --data=256000000 quorate agent run --dir dev/agent", "capped.log");
    eventually("the agent is up", || agent.log().contains("is listening on"));
    Some((cluster, agent, reference.unwrap()))
}

fn resident_kb(cluster: &Cluster) -> u32 {
    status_kb(cluster, "RssAnon")
}

fn status_kb(cluster: &Cluster, field: &str) -> u32 {
    let pid = cluster.holder("agent").expect("the agent has ended");
    cluster.run(&format!("awk '/{field}/ {{ print $2 }}' /proc/{pid}/status")).parse().unwrap()
}

fn http(cluster: &Cluster) -> impl Fn() -> TcpStream + use<> {
    let address = cluster.run("echo ${QUORATE_HTTP#http://}");
    move || TcpStream::connect(&address).unwrap()
}

fn local(reference: &Reference) -> UnixStream {
    let Address::Abstract(name) = &reference.agent else { panic!("it listens at a path") };
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
}

fn transit_head(token: &str, len: usize) -> String {
    let path = "/v1/transit/encrypt/data";
    format!(
        "POST {path} HTTP/1.1\r\nHost: x\r\nX-Vault-Token: {token}\r\nContent-Length: {len}\r\n\r\n"
    )
}

#[test]
fn large_and_deep_bodies_fit_under_a_memory_cap_and_leave_nothing_behind() {
    let Some((cluster, _agent, _)) = capped() else { return };
    let before = resident_kb(&cluster);
    let items = |item: &str| item.repeat(4_000_000 / item.len());
    for (body, status) in [
        (format!(r#"{{"plaintext":"{}"}}"#, "A".repeat(3_000_000)), "200"),
        (format!(r#"{{"plaintext":[{}0]}}"#, items(r#"{"":0},"#)), "400"),
        (format!(r#"{{"batch_input":[{}{{}}]}}"#, items("{},")), "400"),
        (format!(r#"{{{}"type":""}}"#, items(r#""type":0,"#)), "400"),
    ] {
        cluster.write("body", body);
        let replies = cluster
            .run(&format!("for _ in $(seq 12); do {ENCRYPT} --data-binary @body & done; wait"));
        assert_eq!(replies.lines().collect::<Vec<_>>(), [status; 12]);
    }
    eventually("the memory is given back", || resident_kb(&cluster) < before + 10_000);
}

#[test]
fn the_longest_message_is_held_only_twice_and_only_for_its_call_with_a_node_stalled() {
    let Some((cluster, _agent, reference)) = capped() else { return };
    let sign = |len: usize| {
        let operation = Operation::Ed25519Sign { message: vec![7; len] };
        assert_eq!(Client::new().call(&reference, operation).unwrap().len(), 64);
    };
    // By now the agent has a stream to each node, and cannot know that one has stopped.
    (0..3).for_each(|_| sign(1));
    let (before, peak) = (resident_kb(&cluster), status_kb(&cluster, "VmHWM"));
    cluster.signal("node-1", Signal::STOP);
    (0..2).for_each(|_| sign(quorate_agent_proto::MAX_MESSAGE_LEN));
    let growth = status_kb(&cluster, "VmHWM").saturating_sub(peak);
    assert!(growth < 46_000, "{growth} kB is room for a third copy");
    eventually("the memory is given back", || resident_kb(&cluster) < before + 10_000);
    cluster.signal("node-1", Signal::CONT);
}

#[test]
fn callers_that_idle_or_stall_keep_nobody_out() {
    let Some((cluster, _agent, reference)) = capped() else { return };
    let (connect, token) = (http(&cluster), cluster.run("quorate token create --key data"));
    let long_frame = [&[1][..], &(frame::MAX_BODY_LEN as u32).to_be_bytes(), &[0; 2000]].concat();
    // The door may have hung up on any of them already.
    let stall = |mut stream: Box<dyn Write>, bytes: &[u8]| (stream.write_all(bytes).ok(), stream);
    let mut held = Vec::new();
    held.extend((0..8400).map(|_| stall(Box::new(local(&reference)), b"")));
    held.extend((0..1000).map(|_| stall(Box::new(local(&reference)), &long_frame)));
    let head = transit_head(&token, 4 << 20);
    held.extend((0..100).map(|_| stall(Box::new(connect()), head.as_bytes())));
    held.extend(
        (0..2000).map(|_| stall(Box::new(connect()), b"GET /v1/openapi.json HTTP/1.1\r\n")),
    );

    for message in [vec![0; 2], vec![0; 60_000]] {
        Client::new().call(&reference, Operation::Ed25519Sign { message }).unwrap();
    }
    cluster.write("body", format!(r#"{{"plaintext":"{}"}}"#, "A".repeat(3_000_000)));
    assert_eq!(cluster.run(&format!("{ENCRYPT} --data-binary @body")), "200");
}

#[test]
fn a_caller_that_reads_no_reply_loses_its_connection() {
    let Some((cluster, _agent, _)) = capped() else { return };
    let (mut stream, body) =
        (http(&cluster)(), format!(r#"{{"plaintext":"{}"}}"#, "A".repeat(3_000_000)));
    let request = transit_head(&cluster.run("echo $QUORATE_HTTP_TOKEN"), body.len()) + &body;
    stream.set_write_timeout(Some(Duration::from_secs(120))).unwrap();
    let ended =
        std::iter::repeat_with(|| stream.write_all(request.as_bytes())).find_map(Result::err);
    assert_ne!(ended.unwrap().kind(), std::io::ErrorKind::WouldBlock);
}
