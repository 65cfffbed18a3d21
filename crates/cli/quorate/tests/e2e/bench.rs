//! The benchmark runs, and its report is whole. Nothing here depends on how fast anything is.

use std::fs;
use std::path::Path;

use quorate_testkit::program;
use serde_json::Value;

use crate::harness::{Cluster, Shell};
use crate::libraries::go;

const PAGE: &str = include_str!("../../../../../docs/operate/benchmarks.md");

/// Each group, with how many figures it has and how many of those have a baseline and a target.
const GROUPS: [(&str, [usize; 3]); 38] = [
    ("nginx", [11, 11, 9]),
    ("modexp", [6, 6, 6]),
    ("sign", [6, 4, 2]),
    ("engines", [6, 6, 5]),
    ("hsm", [2, 2, 1]),
    ("handshake", [1, 1, 1]),
    ("programs", [7, 7, 0]),
    ("ecdsa", [15, 12, 6]),
    ("outage", [2, 0, 2]),
    ("idle", [4, 0, 4]),
    ("refresh", [3, 2, 3]),
    ("scale", [4, 4, 3]),
    ("growth", [10, 10, 10]),
    ("storage", [3, 3, 2]),
    ("apply", [3, 3, 2]),
    ("curves", [7, 7, 6]),
    ("wraps", [8, 8, 4]),
    ("bulk", [9, 7, 8]),
    ("named", [4, 4, 2]),
    ("door", [4, 4, 2]),
    ("transit", [6, 6, 3]),
    ("aws", [2, 2, 2]),
    ("pkcs11", [3, 3, 3]),
    ("tang", [1, 1, 1]),
    ("go", [4, 4, 4]),
    ("audit", [2, 0, 2]),
    ("restricted", [2, 2, 2]),
    ("wireguard", [5, 4, 5]),
    ("hermes", [10, 10, 0]),
    ("committees", [5, 5, 0]),
    ("okms", [14, 14, 0]),
    ("confined", [3, 3, 0]),
    ("exchange", [4, 4, 0]),
    ("concurrency", [4, 4, 0]),
    ("distant", [5, 5, 0]),
    ("peers", [5, 2, 0]),
    ("capacity", [6, 6, 0]),
    ("latency", [3, 3, 0]),
];
const IFMA_GROUPS: [&str; 5] = ["modexp", "sign", "engines", "curves", "wraps"];

#[test]
fn a_quick_run_reports_every_figure_and_leaves_nothing_behind() {
    let programs = [
        "openssl",
        "nginx",
        "apache2",
        "haproxy",
        "ssh-agent",
        "dovecot",
        "cc",
        "age",
        "rsync",
        "softhsm2-util",
        "vault",
        "jose",
    ];
    if programs.into_iter().any(|name| program(name).is_none()) {
        return;
    }
    let go_bench = Path::new(env!("CARGO_BIN_EXE_quorate")).with_file_name("go-bench");
    let Some(()) = go::build("tools/bench/go", &go_bench) else { return };
    let shell = Shell::new();
    let has_tunnels = ["iperf3", "ping", "wireguard-go"].iter().all(|name| program(name).is_some())
        && shell.isolated().is_some();
    let has_delays =
        ["ping", "vde_switch", "wirefilter"].iter().all(|name| program(name).is_some())
            && shell.isolated().is_some();
    fs::write(shell.path("page.md"), PAGE).unwrap();
    let report = shell.json(
        "chmod 755 .; mkdir tmp; TMPDIR=$PWD/tmp quorate-bench --quick --json --epochs 4 --publish page.md",
    );
    let page = fs::read_to_string(shell.path("page.md")).unwrap();
    assert_eq!(prose(&page), prose(PAGE));
    assert!(shell.run("cat charts/apache.svg").contains("key file"));
    assert_eq!(shell.run("ls -A tmp"), "");
    assert_eq!(report["openssl"], shell.run("openssl version"));
    assert_eq!(report["engine"], quorate_math::Engine::detect().name());

    let groups = report["groups"].as_array().unwrap();
    assert_eq!(groups.len(), GROUPS.len());
    for (group, (name, counts)) in groups.iter().zip(GROUPS) {
        assert_eq!(group["name"], name);
        let counts = match name {
            "wireguard" if !has_tunnels => [0; 3],
            "distant" if !has_delays => [0; 3],
            "hermes" if !rustix::process::geteuid().is_root() => [6, 6, 0],
            _ => counts,
        };
        let figures = group["figures"].as_array().unwrap();
        let row = |figure: &Value| format!("| {} |", figure["name"].as_str().unwrap());
        assert!(figures.iter().all(|figure| page.contains(&row(figure))), "{page}");
        let with = |field: &'static str| figures.iter().filter(move |it| !it[field].is_null());
        assert_eq!(["value", "baseline", "target"].map(|it| with(it).count()), counts, "{group}");
        assert!(figures.iter().all(|figure| figure["value"]["median"].is_number()), "{group}");

        let is_judged = |figure: &Value| figure["verdict"] != "not_applicable";
        let all_apply = report["ifma"] == true || !IFMA_GROUPS.contains(&name);
        assert_eq!(with("target").all(is_judged), all_apply, "{group}");
    }
}

#[test]
fn without_a_compiler_the_table_says_why_it_has_no_baseline() {
    let Some(openssl) = program("openssl") else { return };
    let table = Shell::new().run(&format!(
        "mkdir bin; ln -s '{}' \"$(command -v quorate-bench)\" bin
        PATH=$PWD/bin quorate-bench --quick --only modexp",
        openssl.display()
    ));
    assert!(table.contains("4096 bits, 8 at a time") && table.contains("No baseline"), "{table}");
    assert!(!table.contains(">=") && !table.contains("handshake"), "{table}");
}

#[test]
fn publishing_replaces_only_the_table_of_this_engine() {
    let Some(_) = program("openssl") else { return };
    let (shell, engine) = (Shell::new(), quorate_math::Engine::detect().name());
    let tables =
        format!("Engine `other`, there:\n\n| kept |\n\nEngine `{engine}`, here:\n\n| stale |");
    fs::write(shell.path("page.md"), format!("<!-- idle -->\n{tables}\n<!-- end -->\n")).unwrap();
    shell.fails("quorate-bench --only idle,sign --publish page.md", "has no place for sign");
    let page =
        shell.run("quorate-bench --quick --only idle --publish page.md >report; cat page.md");
    assert!(page.contains("| kept |") && !page.contains("| stale |"), "{page}");
    assert!(page.contains("a quick run") && page.contains("| node memory | MB |"), "{page}");
}

#[test]
fn the_planner_takes_a_model_from_ones_own_cluster_which_keeps_no_key() {
    let Some(_) = program("openssl") else { return };
    let cluster = Cluster::start("");
    cluster.refuses("quorate bench --own-cluster", "add --only latency");
    let report = cluster.run("quorate bench --quick --only latency --own-cluster --callers 2");
    let model = report.split_whitespace().find(|word| word.starts_with("--latency-model="));
    cluster.run(&format!(
        "quorate plan best --budget 3 --node-cost 1 --max-latency 1h {}",
        model.unwrap()
    ));
    assert_eq!(cluster.json("quorate status --json")["keys"], serde_json::json!([]));
}

#[test]
fn without_a_cluster_of_ones_own_the_model_is_of_nodes_on_this_machine() {
    let Some(_) = program("openssl") else { return };
    let shell = Shell::new();
    let report = shell.run("mkdir tmp; TMPDIR=$PWD/tmp quorate bench --quick --only latency");
    assert!(report.contains("3 of 3") && report.contains("--latency-model="), "{report}");
    assert_eq!(shell.run("ls -A tmp"), "");
}

/// The lines that a run does not write.
fn prose(page: &str) -> Vec<&str> {
    let is_written =
        |line: &str| line.is_empty() || line.starts_with('|') || line.starts_with("Engine `");
    page.lines().filter(|line| !is_written(line)).collect()
}
