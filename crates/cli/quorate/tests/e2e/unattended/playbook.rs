//! A platform team's first year, by script.

use quorate_testkit::program;

use crate::authority::AS_BOB;
use crate::harness::{Shell, eventually, free_port, manual};

const JWT_MANUAL: &str = include_str!("../../../../../../docs/guide/jwt.md");
/// Debian's own, which has Debian's PyJWT.
const PYTHON: &str = "/usr/bin/python3";

#[test]
fn one_script_builds_the_cluster_and_its_second_run_changes_nothing() {
    let Some(_) = program("ssh-keygen").and(program("openssl")).and(program(PYTHON)) else {
        return;
    };
    let shell = Shell::new().with("QUORATE_HOME", "alice");
    let _nodes = [1, 2, 3, 4].map(|number| {
        let wait = format!("until [ -e node-{number}/node.toml ]; do sleep 0.1; done");
        let service = format!("sh -c '{wait}; exec quorate node run --dir node-{number}'");
        shell.spawn(&service, &format!("node-{number}.log"))
    });
    shell.write("playbook.sh", include_str!("playbook.sh"));
    let playbook =
        format!("sh playbook.sh {} 2>&1", [(); 4].map(|()| free_port().to_string()).join(" "));

    shell.run(&format!("({playbook}) >&2"));
    assert_eq!(shell.run("wc -l < approvals"), "1");
    shell.run(
        "echo hello > message; quorate key public site-20.example --out public.pem
        quorate sign --home web --key site-20.example --in message --out signature
        openssl dgst -sha256 -verify public.pem -signature signature message",
    );

    let state = "cksum approvals joins node-?/catalog *.key; ls web/tokens";
    let before = shell.run(state);
    let said = shell.run(&playbook);
    let is_news = |line: &&str| {
        *line != "unchanged" && !line.starts_with("note: ") && !line.contains("it works only while")
    };
    assert_eq!(Vec::from_iter(said.lines().filter(is_news)), [""; 0]);
    assert_eq!((shell.run(state), shell.proposal_ids()), (before, Vec::new()));

    renew_a_certificate(&shell);
    rotate_the_jwt_key(&shell);
    off_board_carol(&shell);
}

/// Runs one of Alice's commands, with Bob's approval, and gives the result of its repeat.
fn approved(shell: &Shell, command: &str) -> String {
    shell.run(&format!("{AS_BOB} proposal approve $(quorate {command} --no-wait) --yes"));
    shell.result(&format!("{command} --no-wait"))
}

fn renew_a_certificate(shell: &Shell) {
    let issue = |days: u32| {
        shell.run(&format!(
            "quorate key csr site-1.example --home web --subject /CN=site-1.example |
                openssl x509 -req -CA ca.crt -CAkey ca.key -days {days} -out site.crt"
        ))
    };
    shell.run("openssl req -x509 -newkey ed25519 -nodes -keyout ca.key -out ca.crt -subj /CN=ca -days 400");
    issue(1);
    assert_eq!(approved(shell, "key attach site-1.example site.crt ca.crt"), "unchanged");
    let is_alarming = || shell.status()["alarms"].to_string().contains("site-1.example");
    assert!(is_alarming());

    let before = shell.catalog_sequence();
    issue(90);
    shell.run("quorate key renew site-1.example site.crt --home web");
    shell.run("quorate key certificates site-1.example | openssl x509 | cmp - site.crt");
    assert!(!is_alarming() && shell.catalog_sequence() == before);
}

fn rotate_the_jwt_key(shell: &Shell) {
    let door = format!("127.0.0.1:{}", free_port());
    shell.write("web/client.toml", format!("[http]\nlisten = '{door}'\njwks_keys = ['jwt']\n"));
    let agent = shell.spawn("quorate agent run --dir web", "agent.log");
    eventually("the agent listens", || agent.log().contains("is listening on"));
    let issue = manual::blocks(JWT_MANUAL, "Issuing")[0];
    shell.write("issue", format!("set -e; until [ -e stop ]; do {issue}done; touch issued"));
    shell.write("verify.py", manual::blocks(JWT_MANUAL, "Verifying")[0]);
    let web = shell.with("QUORATE_HOME", "web").with("QUORATE_HTTP", format!("http://{door}"));
    let pipeline = format!("sh -c 'sh issue | tee tokens | {PYTHON} verify.py > subjects'");
    let mut traffic = web.spawn(&pipeline, "traffic.log");
    let mut await_headers = |count: &str| {
        eventually("tokens of each version are issued", || {
            assert!(traffic.child.try_wait().unwrap().is_none(), "a token has failed");
            shell.run("touch tokens; cut -d. -f1 tokens | sort -u | wc -l") == count
        });
    };
    await_headers("1");
    assert_eq!(approved(shell, "key rotate jwt --delay 2s"), "changed");
    await_headers("2");
    shell.write("stop", "");
    assert!(traffic.child.wait().unwrap().success() && shell.path("issued").exists());
    assert_eq!(shell.run("wc -l < subjects"), shell.run("wc -l < tokens"));
}

fn off_board_carol(shell: &Shell) {
    let file = String::from_utf8(shell.read("cluster.toml")).unwrap();
    let entries = file.split("\n\n").filter(|entry| !entry.contains("\"carol\""));
    shell.write("cluster.toml", Vec::from_iter(entries).join("\n\n"));
    let (proposer, id) = shell.propose("quorate apply --file cluster.toml --prune");
    let read = shell.run(&format!("{AS_BOB} proposal approve {id} --yes 2>&1"));
    assert!(read.contains("remove the admin carol") && read.contains("revoke the client carol"));
    assert_eq!(proposer.end().0, Some(0));
    shell.fails("quorate status --home carol", "do not know this client");
    shell.fails("quorate client suspend web --admin-key carol.ssh", "does not belong to an admin");
    shell.fails("quorate apply --file team.toml", "add the admin carol");
}
