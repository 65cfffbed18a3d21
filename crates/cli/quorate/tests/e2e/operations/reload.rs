//! What a supervisor does to a service: waits until it is ready, reloads it and restarts it.

use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use quorate_agent_proto::{Client, Operation, Reference};
use quorate_testkit::program;
use rustix::process::Signal;

use crate::harness::{Cluster, eventually, free_port};

impl Cluster {
    /// Returns the line in which the member says what came of it.
    pub(crate) fn reload(&self, member: &str) -> String {
        let verdicts = || self.run(&format!("grep -a settings dev/{member}/log || true"));
        let before = verdicts();
        self.signal(member, Signal::HUP);
        eventually("it has reloaded", || verdicts() != before);
        verdicts().lines().last().unwrap().into()
    }
}

#[test]
fn an_agent_reloads_certificates_and_doors_and_keeps_the_old_after_a_mistake() {
    let Some(_) = program("curl").and(program("openssl")).and(program("ssh-add")) else { return };
    let (cluster, port) = (Cluster::start(""), free_port());
    cluster.run("for key in one two; do quorate key create $key --type ed25519; done");
    let certify = "cd dev/agent; openssl req -x509 -newkey ed25519 -nodes -keyout tls.key -out tls.crt \
        -subj /CN=x -addext subjectAltName=IP:127.0.0.1";
    let get = format!("curl -sSf --cacert good.crt https://127.0.0.1:{port}/v1/openapi.json");
    let settings = |key| {
        let http = format!("listen = '127.0.0.1:{port}'\ncertificate = 'tls.crt'\nkey = 'tls.key'");
        format!("[http]\n{http}\n[[ssh]]\nsocket = 'ssh.sock'\nkeys = ['{key}']")
    };
    for key in ["one", "two"] {
        cluster.run(&format!("{certify}; cp tls.crt ../../good.crt"));
        cluster.write("dev/agent/client.toml", settings(key));
        assert!(cluster.reload("agent").ends_with("are reloaded"));
        cluster.run(&get);
        assert_eq!(cluster.run("ssh-add -L | cut -d ' ' -f 3"), key);
    }
    assert!(!cluster.output("curl -s $QUORATE_HTTP").status.success());

    for file in ["tls.key", "client.toml"] {
        cluster.write(&format!("dev/agent/{file}"), "damaged");
        let verdict = cluster.reload("agent");
        assert!(verdict.contains("old settings stay") && verdict.contains(file), "{verdict}");
        cluster.run(&format!("{get}; ssh-add -L"));
    }
}

#[test]
fn a_node_reloads_what_it_can_and_names_the_rest() {
    let Some(_) = program("curl") else { return };
    let (cluster, port) = (Cluster::start(""), free_port());
    cluster.run(&format!(
        "sed -i '1i metrics = \"127.0.0.1:{port}\"\\nqueue = 99' dev/node-1/node.toml"
    ));
    assert!(cluster.reload("node-1").ends_with("it takes a restart to change queue"));
    cluster.write("dev/node-1/node.toml", "damaged");
    assert!(cluster.reload("node-1").contains("old settings stay"));
    cluster.run(&format!("curl -sSf http://127.0.0.1:{port}/health"));
}

#[test]
fn a_service_says_when_it_is_ready() {
    let cluster = Cluster::start("");
    let supervisor = UnixDatagram::bind(cluster.path("notify")).unwrap();
    supervisor.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    cluster.run(&format!(
        "quorate node init --dir new --name new --advertise 127.0.0.1:{}",
        free_port()
    ));
    ["agent", "node-1"].iter().for_each(|member| cluster.kill(member));
    for service in ["agent run --dir dev/agent", "node run --dir dev/node-1", "node run --dir new"]
    {
        let shell = cluster.with("NOTIFY_SOCKET", cluster.path("notify"));
        let (daemon, mut state) =
            (shell.spawn(&format!("quorate {service}"), "ready.log"), [0; 64]);
        let len = supervisor.recv(&mut state).unwrap();
        assert_eq!(state[..len].trim_ascii(), b"READY=1");
        assert!(daemon.log().contains(" on "), "it is ready before it listens");
    }
}

#[test]
fn no_call_fails_while_the_agent_restarts() {
    let mut cluster = Cluster::start("");
    cluster.run("quorate key create ed --type ed25519");
    let reference = Reference::from_pem(cluster.run("quorate key reference ed --timeout 60s"));
    let (reference, client, is_over) = (reference.unwrap(), Client::new(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                client.call(&reference, Operation::Ed25519Sign { message: vec![1] }).unwrap();
            }
        });
        for signal in [Signal::TERM, Signal::KILL] {
            cluster.signal("agent", signal);
            eventually("the agent has ended", || cluster.holder("agent").is_none());
            cluster.start_again("agent");
        }
        is_over.store(true, Ordering::Relaxed);
    });
}
