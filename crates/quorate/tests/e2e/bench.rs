//! The benchmark runs, and its report is whole. Nothing here depends on how fast anything is.

use quorate_testkit::program;
use serde_json::Value;

use crate::harness::Shell;

/// Each group, with how many figures it has and how many of those have a baseline and a target.
const GROUPS: [(&str, [usize; 3]); 17] = [
    ("modexp", [6, 6, 6]),
    ("sign", [6, 4, 2]),
    ("engines", [6, 6, 5]),
    ("handshake", [1, 1, 1]),
    ("ecdsa", [11, 9, 3]),
    ("idle", [4, 0, 4]),
    ("refresh", [3, 2, 3]),
    ("scale", [4, 4, 3]),
    ("storage", [3, 3, 2]),
    ("curves", [7, 7, 5]),
    ("wraps", [8, 8, 4]),
    ("bulk", [4, 2, 3]),
    ("door", [4, 4, 2]),
    ("transit", [6, 6, 3]),
    ("pkcs11", [3, 3, 3]),
    ("audit", [2, 0, 2]),
    ("wireguard", [5, 4, 5]),
];
const IFMA_GROUPS: [&str; 7] =
    ["modexp", "sign", "engines", "handshake", "curves", "wraps", "door"];

#[test]
fn a_quick_run_reports_every_figure_and_leaves_nothing_behind() {
    if ["openssl", "nginx", "cc", "age", "vault"].into_iter().any(|name| program(name).is_none()) {
        return;
    }
    let shell = Shell::new();
    let has_tunnels = ["iperf3", "ping", "wireguard-go"].iter().all(|name| program(name).is_some())
        && shell.isolated().is_some();
    let report = shell.json("mkdir tmp; TMPDIR=$PWD/tmp quorate bench --quick --json --epochs 4");
    assert_eq!(shell.run("ls -A tmp"), "");
    assert_eq!(report["openssl"], shell.run("openssl version"));
    assert_eq!(report["engine"], quorate_math::Engine::detect().name());

    let groups = report["groups"].as_array().unwrap();
    assert_eq!(groups.len(), GROUPS.len());
    for (group, (name, counts)) in groups.iter().zip(GROUPS) {
        assert_eq!(group["name"], name);
        let counts = if name == "wireguard" && !has_tunnels { [0; 3] } else { counts };
        let figures = group["figures"].as_array().unwrap();
        let with = |field: &'static str| figures.iter().filter(move |it| !it[field].is_null());
        assert_eq!(["value", "baseline", "target"].map(|it| with(it).count()), counts, "{group}");
        assert!(figures.iter().all(|figure| figure["value"]["median"].is_number()), "{group}");

        let applies = report["ifma"] == true || !IFMA_GROUPS.contains(&name);
        let is_judged = |figure: &Value| figure["verdict"] != "not_applicable";
        assert!(with("target").all(|figure| is_judged(figure) == applies), "{group}");
    }
}

#[test]
fn without_a_compiler_the_table_says_why_it_has_no_baseline() {
    let Some(openssl) = program("openssl") else { return };
    let table = Shell::new().run(&format!(
        "mkdir bin; ln -s '{}' \"$(command -v quorate)\" bin
        PATH=$PWD/bin quorate bench --quick --only modexp",
        openssl.display()
    ));
    assert!(table.contains("4096 bits, 8 at a time") && table.contains("No baseline"), "{table}");
    assert!(!table.contains(">=") && !table.contains("handshake"), "{table}");
}
