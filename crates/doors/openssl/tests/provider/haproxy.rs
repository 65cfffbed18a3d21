//! Stock HAProxy with one thread, which must not wait for the agent.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use quorate_agent_proto::Reference;

use crate::agent::Agent;
use crate::server::{CONNECT, Server};
use crate::site::{P256, Site};
use quorate_testkit::eventually;

const CONFIG: &str = r#"
global
    nbthread 1
    maxconn 100
    ssl-mode-async

frontend https
    mode http
    timeout client 5m
    bind "unix@${SITE}https.sock" ssl crt cert.pem
    http-request return status 200
"#;

fn haproxy(site: &Site) -> Option<Server> {
    let mut command = site.command(&quorate_testkit::program("haproxy")?);
    site.write("haproxy.cfg", CONFIG);
    site.write("cert.pem.key", site.read("ref.pem"));
    command.args(["-db", "-f", "haproxy.cfg"]).env("SITE", site.path(""));
    let server = Server::start(site, &mut command, "https.sock");
    // HAProxy makes the socket's file some time before it listens.
    eventually("HAProxy listens", || UnixStream::connect(site.path("https.sock")).is_ok());
    Some(server)
}

/// A client, once its signature has reached the agent.
fn waiting_client(site: &Site, agent: &Agent, options: &str) -> Child {
    let before = agent.operations().len();
    let mut command = site.openssl(&format!("{CONNECT} {options}"));
    let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let client = quiet.spawn().unwrap();
    eventually("the agent is asked", || agent.operations().len() > before);
    client
}

#[test]
fn other_handshakes_complete_while_one_answer_is_held_back() {
    for algorithm in ["RSA", P256] {
        let Some((site, agent)) = Site::with_key(algorithm) else { return };
        let Some(_haproxy) = haproxy(&site) else { return };
        for version in ["-tls1_2", "-tls1_3"] {
            let hold = agent.hold_one();
            let mut first = waiting_client(&site, &agent, version);
            (0..3).for_each(|_| drop(site.stock(&format!("{CONNECT} {version}"))));
            assert_eq!(first.try_wait().unwrap(), None);
            drop(hold);
            assert!(first.wait().unwrap().success());
        }
    }
}

#[test]
fn a_paused_handshake_fails_at_its_deadline() {
    let Some((site, agent)) = Site::with_key(P256) else { return };
    let reference = Reference::from_pem(site.read("ref.pem")).unwrap();
    site.write("ref.pem", Reference { timeout: Duration::from_millis(200), ..reference }.to_pem());
    let Some(_haproxy) = haproxy(&site) else { return };
    let _never_released = agent.hold_one();
    site.refuses(CONNECT, "alert internal error");
}

#[test]
fn a_paused_handshake_asks_again_when_the_agent_hangs_up() {
    let Some((site, agent)) = Site::with_key(P256) else { return };
    let Some(_haproxy) = haproxy(&site) else { return };
    site.stock(CONNECT);
    let _never_released = agent.hold_one();
    let mut client = waiting_client(&site, &agent, "");
    agent.hang_up();
    assert!(client.wait().unwrap().success());
    assert_eq!((agent.operations().len(), agent.connections()), (3, 2));
}

#[test]
fn clients_that_leave_in_mid_signature_leave_no_descriptor() {
    let Some((site, agent)) = Site::with_key(P256) else { return };
    let Some(haproxy) = haproxy(&site) else { return };
    let holds = |kind: &str| {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", haproxy.0.id())).unwrap();
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().contains(kind)).count()
    };
    site.stock(CONNECT);
    for _ in 0..10 {
        let _hold = agent.hold_one();
        let mut client = waiting_client(&site, &agent, "");
        eventually("the job is paused", || holds("timerfd") > 0);
        client.kill().unwrap();
        client.wait().unwrap();
    }
    eventually("only HAProxy's own is left", || (holds("eventpoll"), holds("timerfd")) == (1, 0));
    site.stock(CONNECT);
}
