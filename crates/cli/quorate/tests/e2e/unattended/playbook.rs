//! A platform team's first year, by script.

use quorate_testkit::program;

use crate::authority::AS_BOB;
use crate::harness::{Shell, free_port};

#[test]
fn one_script_builds_the_cluster_and_its_second_run_changes_nothing() {
    let Some(_) = program("ssh-keygen").and(program("openssl")) else { return };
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

    off_board_carol(&shell);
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
