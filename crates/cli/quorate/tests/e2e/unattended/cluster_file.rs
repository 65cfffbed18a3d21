//! `export` and `apply`, and what a wrong or stale file cannot do.

use quorate_testkit::program;
use serde_json::{Value, json};

use crate::harness::{Cluster, Shell, manual};

const MANUAL: &str = include_str!("../../../../../../docs/operate/cluster-file.md");
const APPLY: &str = "apply --file cluster.toml";

/// A cluster with something of everything, and its export in `cluster.toml`.
fn furnished() -> Option<Cluster> {
    program("ssh-keygen").and(program("age-keygen"))?;
    let cluster = Cluster::with_www("--nodes 4")?;
    cluster.run(
        "ssh-keygen -q -t ed25519 -N '' -f bob; ssh-keygen -q -t ed25519 -N '' -f dave
        for home in web laptop; do quorate client add $home $(quorate client init --home $home); done
        quorate client add job spiffe://example.org/job
        quorate admin add bob bob.pub --client laptop
        quorate key create data --type p256 --use storage --nodes node-1,node-2,node-3
        quorate key create api --type ed25519
        quorate grant add web sign --key www --expires 90d --rate 100/10min
        quorate grant add web sign,storage --pattern 'a*'
        quorate grant add job sign --key api --expires 100000y
        for n in 1 2; do age-keygen 2>/dev/null | age-keygen -y; done > recipients
        quorate recovery set --threshold 2 $(cat recipients)
        quorate export --out cluster.toml",
    );
    Some(cluster)
}

impl Shell {
    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    #[track_caller]
    fn assert_export_is_in_force(&self) {
        let before = self.catalog_sequence();
        self.run("quorate export --out now.toml");
        for flags in ["", "--prune", "--prune --dry-run"] {
            let report = self.json(&format!("quorate apply --file now.toml {flags} --json"));
            assert_eq!((&report["result"], &report["changes"]), (&"unchanged".into(), &json!([])));
        }
        assert_eq!(self.catalog_sequence(), before);
    }

    /// Each client that can use the key, with its operations.
    fn users_of(&self, key: &str) -> Vec<String> {
        let listed = self.json(&format!("quorate grant list --key {key} --json"));
        let user = |it: &Value| {
            format!("{} {}", it["client"].as_str().unwrap(), it["operations"].as_str().unwrap())
        };
        let users = listed.as_array().unwrap().iter().filter(|it| it["client"] != "admin");
        users.map(user).collect()
    }
}

#[test]
fn the_manuals_example_is_applied_and_its_mistake_is_reported_as_shown() {
    let (cluster, blocks) = (Cluster::start(""), manual::blocks(MANUAL, "The format"));
    cluster.write("cluster.toml", blocks[0].replace("expires", "expiry"));
    cluster.fails(&format!("quorate {APPLY}"), blocks[1]);
    cluster.write("cluster.toml", blocks[0]);
    assert_eq!([cluster.result(APPLY), cluster.result(APPLY)], ["changed", "unchanged"]);
    assert_eq!(cluster.users_of("www.example.com"), ["agent sign", "web sign"]);
}

/// The file without the entries that hold `words`.
fn without(file: &str, words: &str) -> String {
    Vec::from_iter(file.split("\n\n").filter(|entry| !entry.contains(words))).join("\n\n")
}

#[test]
fn a_mistake_names_its_line_and_changes_nothing() {
    let Some(cluster) = furnished() else { return };
    cluster.assert_export_is_in_force();
    let (file, before) = (cluster.text("cluster.toml"), cluster.catalog_sequence());
    // Each file also asks for a sound change, which must not be made.
    let file = file + "\n[[key]]\nname = \"new\"\ntype = \"p384\"\n";
    for (from, to, words) in [
        ("cluster = \"", "cluster = \"0", "`cluster`: the file is for another cluster"),
        ("approvals = 1", "approvals = 3", "`approvals`: a change takes from 1"),
        ("refresh = \"1m\"", "refresh = \"1M\"", "`refresh`: the refresh interval"),
        ("name = \"web\"", "name = \"wbe\"", "`name`: that identity belongs to the client web"),
        ("name = \"bob\"", "name = \"bbo\"", "`name`: that SSH key belongs to the admin bob"),
        ("admin = \"bob\"", "admin = \"bbo\"", "`admin`: there would be no admin named bbo"),
        ("type = \"ed25519\"", "type = \"p256\"", "`type`: the key api is of type ed25519"),
        ("use = \"storage\"", "use = \"oprf\"", "`use`: the key data has"),
        ("\"node-3\"", "\"node-9\"", "`nodes`: there is no node named node-9"),
        ("type = \"p384\"", "use = \"oprf\"\ntype = \"p384\"", "`use`: a key of type p384"),
        ("type = \"p384\"", "threshold = 5\ntype = \"p384\"", "`threshold`: "),
        ("type = \"p384\"", "imported = true\ntype = \"p384\"", "`imported`: the cluster lacks"),
        ("client = \"job\"", "client = \"jbo\"", "`client`: neither the file nor the cluster"),
        ("key = \"api\"", "key = \"aip\"", "`key`: neither the file nor the cluster"),
        (
            "\"sign\"\nkey = \"api\"",
            "\"derive\"\nkey = \"api\"",
            "`operations`: the key api is for",
        ),
        ("pattern = \"a*\"", "pattern = \"a/*\"", "`pattern`: a pattern is"),
    ] {
        let line = file[..file.find(from).expect(from)].matches('\n').count() + 1;
        cluster.write("wrong.toml", file.replacen(from, to, 1));
        cluster
            .fails("quorate apply --file wrong.toml", &format!("wrong.toml: line {line}: {words}"));
    }

    let dave = format!("[[admin]]\nname = 'dave'\nkey = '{}'", cluster.run("cat dave.pub"));
    let own_key = cluster.run("ssh-keygen -y -f dev/admin/id_ed25519 | cut -d' ' -f2");
    for (text, words) in [
        ("version = 1".into(), "the last admin cannot be removed"),
        (without(&file, "name = \"admin\"\nidentity"), "the client that you are using"),
        (without(&file, &own_key), "this is a home of admin"),
        (without(&file, "name = \"bob\"").replace("admin = \"bob\"\n", ""), "a home of bob"),
        (file.replace("name = \"api\"", "name = \"aip\""), "the file has no key named api"),
        (file.replace("approvals = 1", "approvals = 2"), "freezes the catalog"),
        (file.replace("approvals = 1", "approvals = 2") + &dave, "freezes the catalog"),
        (file.replace("threshold = 2\nrefresh", "threshold = 1\nrefresh"), "lower the threshold"),
        (file.replace("threshold = 2\nrecip", "threshold = 1\nrecip"), "open a backup"),
    ] {
        cluster.write("wrong.toml", text);
        cluster.fails("quorate apply --file wrong.toml --prune", words);
    }
    assert_eq!(cluster.catalog_sequence(), before);

    cluster.write("cluster.toml", file.replace("threshold = 2\nnodes", "threshold = 3\nnodes"));
    assert_eq!(
        cluster.run(&format!("quorate {APPLY} --dry-run --admin-key absent")),
        "reshare the key data to 3 of node-1,node-2,node-3\n\
         create the key new (p384, for sign), held by 2 of node-1,node-2,node-3,node-4"
    );
    assert_eq!(cluster.catalog_sequence(), before);
    cluster.run("echo hello | quorate encrypt --key data --out object");
    assert_eq!([cluster.result(APPLY), cluster.result(APPLY)], ["changed", "unchanged"]);
    assert_eq!(cluster.json("quorate key show data --json")["threshold"], 3);
    assert_eq!(cluster.run("quorate decrypt --in object"), "hello");
    let nodes = cluster.json("quorate node list --json");
    assert_eq!(
        [&nodes[0]["keys"], &nodes[3]["keys"], &nodes[3]["name"]],
        [&json!(4), &json!(3), &json!("node-4")]
    );
}

#[test]
fn a_stale_file_brings_nothing_back_and_pruning_loses_no_key() {
    let Some(cluster) = furnished() else { return };
    assert_eq!(cluster.users_of("api"), ["agent sign", "job sign", "web sign"]);
    cluster.run(
        "quorate admin remove bob; quorate client suspend job
        quorate grant remove web storage --pattern 'a*'
        quorate grant add web sign --key www --expires 1d --rate 100/10min
        quorate key delete api --yes; quorate key reshare data --nodes node-1,node-2,node-4
        quorate recovery set --threshold 1 $(head -n 1 recipients)",
    );
    cluster.assert_export_is_in_force();
    assert!(cluster.users_of("api").is_empty());
    let before = cluster.catalog_sequence();
    let refusal = cluster.fails(&format!("quorate {APPLY} --yes"), "add --reinstate");
    for words in [
        "add the admin bob",
        "enrol the client laptop",
        "undelete the key api",
        "reshare the key data",
        "add a grant to web: sign with the key www",
        "add a grant to web: storage with all keys named like a*",
        "let any 2 of these open a backup",
    ] {
        assert!(refusal.contains(words), "{words}: {refusal}");
    }
    assert_eq!(cluster.catalog_sequence(), before);
    cluster.run(&format!("quorate {APPLY} --reinstate"));
    assert_eq!(cluster.users_of("api"), ["agent sign", "web sign"]);
    cluster.run("quorate client resume job; quorate export | cmp - cluster.toml");

    // Withdrawing a grant on all keys takes narrower ones with it, unless they are given again.
    cluster.run(
        "quorate grant add web sign --all-keys; quorate key create extra --type p256
        quorate client add spare $(quorate client init --home spare); quorate admin add dave dave.pub
        quorate key public extra --out extra.pub",
    );
    let kept = cluster.json(&format!("quorate {APPLY} --json"));
    assert_eq!(
        (&kept["result"], kept["notes"].as_array().unwrap().len()),
        (&"unchanged".into(), 4)
    );
    assert_eq!(cluster.result(&format!("{APPLY} --prune")), "changed");
    cluster.run("quorate export | cmp - cluster.toml");
    cluster.fails("quorate sign --key extra", "has been deleted");
    assert!(cluster.json("quorate key show extra --json")["erasable_at"].is_null());
    cluster.run("quorate key undelete extra; quorate key public extra | cmp - extra.pub");

    cluster.run("quorate key delete api --now --yes");
    cluster.assert_export_is_in_force();
    cluster.fails(&format!("quorate {APPLY}"), "in place of one that was erased");
}

#[test]
fn a_file_that_is_too_long_for_one_change_is_applied_in_parts() {
    let cluster = Cluster::start("");
    let label = "x".repeat(60);
    let names = Vec::from_iter((0..1000).map(|it| format!("{it}.{label}.{label}.{label}.example")));
    let site = |number| {
        format!(
            "[[key]]\nname = 'ca-{number}'\ntype = 'p256'\n[[grant]]\nclient = 'agent'\n\
             operations = 'sign'\nkey = 'ca-{number}'\nonly = 'x509'\nmax-life = '1d'\nnames = '{}'\n",
            names.join(",")
        )
    };
    cluster.write("cluster.toml", format!("version = 1\n{}", String::from_iter((0..6).map(site))));
    let said = cluster.run(&format!("quorate {APPLY} 2>&1 >/dev/null"));
    assert!(said.contains("take 2 change(s) of their own"), "{said}");
    assert_eq!(cluster.json(&format!("quorate {APPLY} --json"))["result"], "unchanged");
}
