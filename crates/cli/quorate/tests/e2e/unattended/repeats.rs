//! Giving a command twice.

use quorate_testkit::program;

use crate::authority::{AS_BOB, strict};
use crate::harness::{Cluster, eventually, free_port};

#[test]
fn a_repeated_command_says_unchanged_and_signs_nothing() {
    let tools = program("ssh-keygen").and(program("age-keygen"));
    let Some(mut cluster) = tools.and_then(|_| Cluster::with_www("")) else { return };
    cluster.run(
        "ssh-keygen -q -t ed25519 -N '' -f bob; age-keygen 2>/dev/null | age-keygen -y > recipient
        echo one > first; echo two > second
        quorate key create old --type ed25519; quorate key rotate old --now",
    );
    let join = cluster.start_newcomer("node-4");
    let init = format!("node init --dir new --name new --advertise 127.0.0.1:{}", free_port());
    for command in [
        &format!("{init} --passphrase-file first"),
        "node reseal --dir new --passphrase-file first --new-passphrase-file second",
        "key create api --type x25519",
        "key create big --type rsa2048 --threshold 2",
        "key import copy www.key",
        "key reference api --out api.ref",
        "key reference api --out api.ref --timeout 3s",
        "key age-identity api --out api.age",
        "key reshare api --threshold 3",
        "key attach www www.crt",
        "key retire old --version 1 --yes",
        "key retire old --version 1 --cancel",
        "key retire old --version 1 --now --yes",
        "client init --home web",
        "client add web $(quorate client init --home web)",
        "admin add bob bob.pub",
        "admin add bob bob.pub --client web",
        "grant add web sign --key www --expires 90d --rate 5/s",
        "grant add web sign --key www --expires 95d --rate 5/s",
        "grant add web derive --pattern 'a*'",
        "grant remove web derive --pattern 'a*'",
        "client suspend web",
        "client resume web",
        "client revoke web",
        "admin remove bob",
        "recovery set --threshold 1 $(cat recipient)",
        "trust set example.org www.crt",
        "trust remove example.org",
        "cluster set --refresh 1h",
        "cluster quorum www 2 --yes",
        "cluster quorum www",
        "key delete big --yes",
        "key delete big --delay 30d --yes",
        "key undelete big",
        "key delete big --now --yes",
        &format!("node replace node-3 {join}"),
    ] {
        assert_eq!(cluster.result(command), "changed", "{command}");
        let state = "cksum dev/admin/catalog; ls dev/agent/tokens";
        let before = cluster.run(state);
        assert_eq!(cluster.result(command), "unchanged", "{command}");
        assert_eq!(cluster.run(state), before, "{command}");
    }
    assert_eq!(cluster.run("quorate token list --json | grep -c api.ref"), "1");

    cluster.run("echo 'workers = 1' >> dev/node-4/node.toml");
    let address = join.split_once('@').unwrap().1;
    let init = format!("node init --dir dev/node-4 --name node-4 --advertise {address}");
    assert_eq!(cluster.run(&format!("quorate {init}")), join);
    let before = cluster.catalog_sequence();
    for command in [
        &init,
        &format!("node add {join}"),
        &format!("node set-address node-4 {address}"),
        "node remove node-3 --yes",
        "node unbar node-1",
        "grant remove web sign --key www",
        "key purge",
        "cluster merge",
    ] {
        let said = cluster.run(&format!("quorate {command} 2>&1"));
        assert!(said.lines().any(|line| line == "unchanged"), "{command}: {said}");
    }
    // A slip is no repeat.
    for (command, words) in [
        (&init.replace("--name node-4", "--name four")[..], "with another name"),
        ("key create api --type p256", "is of type x25519"),
        ("key create api --type x25519 --threshold 2", "is held by 3 of"),
        ("key create www --type rsa2048", "was imported"),
        ("client revoke wbe", "no client named wbe"),
        ("admin remove bbo", "no admin named bbo"),
        ("node remove node-9 --yes", "no node named node-9"),
        ("key delete bgi --now --yes", "no key named bgi"),
        ("grant remove agent derive --pattern 'a*'", "no such grant"),
        ("trust remove example.com", "no trust domain"),
    ] {
        cluster.fails(&format!("quorate {command}"), words);
    }
    assert_eq!(cluster.catalog_sequence(), before);

    // The repeat of a revocation is complete only when every node has it.
    cluster.kill("node-2");
    cluster.fails("quorate client revoke web", "not confirmed by node-2");
    assert_eq!(cluster.result("key create api --type x25519"), "unchanged");
}

#[test]
fn a_repeat_fails_while_a_node_may_lack_what_it_is_about() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    cluster.run(
        "quorate client add web $(quorate client init --home web); quorate grant add web sign --key www
        openssl req -x509 -key www.key -subj /CN=other -out other.crt; cat www.crt other.crt > both.crt
        quorate trust set example.org both.crt; quorate key import all www.key --threshold 3
        quorate client suspend web; quorate client resume web",
    );
    let apply = |entry: &str| format!("printf 'version = 1\n{entry}' | quorate apply --file -");
    let (trust, import) =
        ("quorate trust set example.org www.crt", "quorate key import all www.key");
    cluster.kill("node-3");
    cluster.run(&format!("{}; {import}", apply("")));

    let narrow =
        apply("[[grant]]\nclient = \"web\"\noperations = \"sign\"\nkey = \"www\"\nrate = \"1/s\"");
    for command in [&narrow[..], trust] {
        cluster.fails(command, "not confirmed by node-3");
        cluster.run("quorate client add late $(quorate client init --home late)");
        cluster.fails(command, "not confirmed by node-3");
    }
    // As if no run had seen the pin confirmed.
    cluster.run("rm dev/admin/confirmed.toml");
    cluster.fails(import, "not confirmed by node-3");

    cluster.start_again("node-3");
    eventually("it confirms", || cluster.output(&narrow).status.success());
    cluster.kill("node-3");
    cluster.run(&format!("{narrow}; {trust}; {import}"));
}

#[test]
fn a_repeat_joins_its_proposal_and_finishes_once_that_is_approved() {
    let Some(cluster) = strict() else { return };
    let site = |name: &str, key_type: &str| {
        format!(
            "[[key]]\nname = '{name}'\ntype = '{key_type}'\n\
             [[grant]]\nclient = 'bob'\noperations = 'sign'\nkey = '{name}'\n"
        )
    };
    cluster
        .write("sites.toml", format!("version = 1\n{}{}", site("a", "rsa2048"), site("b", "p384")));
    for (command, rest) in [
        ("key create api --type p256", "changed"),
        ("key create big --type rsa2048", "changed"),
        ("key import copy www.key", "changed"),
        ("apply --file sites.toml", "changed"),
        ("key reshare api --threshold 3", "changed"),
        ("grant add web sign --key api --expires 90d", "unchanged"),
        ("key delete api --yes", "unchanged"),
    ] {
        let command = format!("{command} --no-wait");
        let id = cluster.run(&format!("quorate {command}"));
        let again = cluster.json(&format!("quorate {command} --json"));
        assert_eq!((&again["result"], &again["proposal"]), (&"proposed".into(), &id[..].into()));
        assert_eq!(cluster.proposal_ids(), [&id[..]], "{command}");
        cluster.run(&format!("{AS_BOB} proposal approve {id} --yes"));
        assert_eq!(cluster.result(&format!("proposal approve {id}")), "unchanged");
        assert_eq!(cluster.result(&command), rest, "{command}");
        assert_eq!(cluster.result(&command), "unchanged", "{command}");
    }

    // The keys that were dealt again are whole, and the grants are on them.
    cluster.run(
        "echo hello > message; cp www.key copy.key
        for key in a b; do
            quorate sign --home bob --key $key --hash sha256 --in message --out signature
            quorate key public $key --out public.pem
            openssl dgst -sha256 -verify public.pem -signature signature message
        done
        quorate key refresh big; quorate sign --key big --in message --out signature",
    );
    cluster.assert_signs("copy");

    // Both runs wait for one approval, and only one of them makes the shares.
    for key_type in ["ed25519", "rsa2048"] {
        let create = &format!("quorate key create {key_type} --type {key_type}");
        let ((first, id), (second, joined)) = (cluster.propose(create), cluster.propose(create));
        assert_eq!(joined, id);
        cluster.run(&format!("{AS_BOB} proposal approve {id} --yes"));
        for (status, log) in [first.end(), second.end()] {
            assert_eq!(status, Some(0), "{log}");
        }
        cluster.run(&format!("quorate sign --key {key_type} --in message --out signature"));
    }

    // Another admin who gives the very same command approves it.
    cluster.run("quorate client revoke web --no-wait");
    cluster.run(&format!("{AS_BOB} client revoke web --no-wait"));
    cluster.fails("quorate sign --home web --key www", "do not know this client");

    // Neither a proposal that is about to lapse is joined, nor one from the admin whom it removes.
    for (command, flags) in
        [("cluster set --refresh 2h", "--proposal-expiry 1min"), ("admin remove bob", "")]
    {
        let theirs =
            cluster.run(&format!("quorate {command} --no-wait --admin-key bob.ssh {flags}"));
        let ours = cluster.json(&format!("quorate {command} --no-wait --json"));
        assert_eq!(ours["result"], "proposed", "{command}");
        assert_ne!(ours["proposal"], theirs);
        cluster.run(&format!(
            "quorate proposal cancel {theirs} --admin-key bob.ssh; quorate proposal cancel {}",
            ours["proposal"]
        ));
    }

    // Pruning leaves no key that its maker could finish alone.
    cluster.run("quorate export --out all.toml");
    let id = cluster.run("quorate key create stray --type p256 --no-wait");
    cluster.run(&format!("{AS_BOB} proposal approve {id} --yes"));
    cluster.run("quorate apply --file all.toml --prune --no-wait");
    cluster.fails("quorate key show stray", "no key named stray");

    let id = cluster.run("quorate key undelete api --no-wait");
    let cancel = format!("proposal cancel {id}");
    assert_eq!([cluster.result(&cancel), cluster.result(&cancel)], ["changed", "unchanged"]);
    eventually("nothing waits", || cluster.proposal_ids().is_empty());
}
