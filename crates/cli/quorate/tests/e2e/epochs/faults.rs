//! Trouble on one node's host ends in a clear message or an alarm, and loses no key.

use crate::harness::{Cluster, Shell, eventually};

#[test]
fn a_full_disk_pauses_refresh_until_there_is_room() {
    let Some(host) = Shell::new().isolated().filter(|_| has_openssl()) else { return };
    let cluster = Cluster::start_in(&host, "--refresh 1s");
    cluster.import_site("www", "");
    let client = cluster.enrol_signer("web");
    cluster.kill("node-3");
    host.run("mkdir small; mount -t tmpfs -o size=8m tmpfs small; mv dev/node-3 small");
    let start = || host.spawn("quorate node run --dir small/node-3", "small.log");
    let node = start();
    cluster.await_epochs("www", 1);

    // The node frees a little as it erases, so the filler has to keep up.
    let fill = || host.run("head -c 9000000 /dev/zero >> small/filler || true");
    cluster.await_status("the disk is full", |status| {
        fill();
        status["alarms"].as_array().unwrap().iter().any(|alarm| alarm["kind"] == "disk-failed")
    });
    cluster.await_alarm("disk-failed", "node-3 cannot write to its disk");
    cluster.await_alarm("refresh-paused", "node-3");
    cluster.assert_signs("www");
    for command in ["key create new --type p256", "key import new www.key"] {
        fill();
        let message = cluster.fails(&format!("quorate {command}"), "only 2 of the 3");
        let hint = message.lines().find(|line| line.starts_with("hint: ")).unwrap();
        assert!(
            hint.contains("see to node-3 (its disk has failed") && !hint.contains("node-1"),
            "{hint}"
        );
    }

    // It starts on a full disk too, and a revocation bites even if it cannot be stored.
    drop(node);
    fill();
    let _node = start();
    cluster.await_alarm("disk-failed", "No space left");
    cluster.output("quorate client revoke web");
    client.fails("quorate status", "do not know this client");

    host.run("rm small/filler");
    cluster.await_health();
    cluster.await_epochs("www", 1);
    cluster.kill("node-1");
    cluster.assert_signs("www");
}

#[test]
fn a_damaged_share_file_raises_an_alarm_and_is_recovered() {
    let Some(mut cluster) = Cluster::with_www("--refresh 1h") else { return };
    for pattern in ["shares-*[0-9a-f]", "shares-*.key"] {
        cluster.run("quorate key refresh www");
        cluster.kill("node-3");
        let names = cluster.run(&format!("find dev/node-3/shares -name '{pattern}' -type f"));
        names.lines().for_each(|name| edit(&cluster, name, |bytes| bytes[50] ^= 1));
        cluster.start_again("node-3");
        cluster.await_alarm("damaged-file", "node-3 found the file shares-");

        cluster
            .await_status("node-3 has its share", |status| status["keys"][0]["spare_nodes"] == 1);
        eventually("the file is gone", || names.lines().all(|name| !cluster.path(name).exists()));
        // The alarm outlasts the repair, though not a restart.
        cluster.assert_signs_without(&["node-3"]);
        cluster.await_health();
        cluster.assert_signs_without(&["node-1"]);
    }
}

#[test]
fn the_files_of_another_cluster_or_node_are_refused_untouched() {
    let (Some(mut cluster), Some(other)) = (Cluster::with_www(""), Cluster::with_www("")) else {
        return;
    };
    other.kill("node-1");
    cluster.kill("node-1");
    cluster.kill("node-2");
    let foreign = other.path("dev/node-1").display().to_string();
    for (source, part, words) in [
        (&*foreign, "shares", "belong to another cluster"),
        (&*foreign, "catalog", "does not know this node's identity"),
        ("dev/node-2", "shares", "belong to another node"),
    ] {
        cluster.run(&format!(
            "rm -rf mixed; cp -a dev/node-1 mixed; rm -r mixed/{part}; cp -a {source}/{part} mixed"
        ));
        assert_refused_untouched(&cluster, "mixed", words);
    }
    cluster.start_again("node-2");

    // A whole foreign folder at the node's address is simply not that node.
    cluster.run(&format!("cp -a {foreign} dev/foreign; cp dev/node-1/node.toml dev/foreign"));
    cluster.start_again("foreign");
    cluster.await_alarm("node-down", "identity");
    cluster.assert_signs("www");
    cluster.kill("foreign");

    cluster.start_again("node-1");
    cluster.await_health();
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    cluster.kill("node-1");
    let files = cluster.run("cd dev/node-1; ls catalog shares/link-* shares/shares-*");
    for name in files.lines() {
        cluster.run("rm -rf newer; cp -a dev/node-1 newer");
        let version_at = if name == "catalog" { "quorate-catalog ".len() } else { "QRTE".len() };
        edit(&cluster, &format!("newer/{name}"), |bytes| bytes[version_at] += 1);
        assert_refused_untouched(&cluster, "newer", "newer");
    }
    cluster.start_again("node-1");
    cluster.assert_signs_without(&["node-2"]);
}

#[test]
fn a_second_process_on_a_folder_is_turned_away() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    let pid = cluster.run("cat dev/node-1/pid");
    cluster.fails("quorate node run --dir dev/node-1", &format!("in use by process {pid}"));
    assert_eq!(cluster.run("cat dev/node-1/pid"), pid);
    cluster.run("quorate key refresh www");
    cluster.assert_signs_without(&["node-2"]);
}

#[test]
fn a_damaged_raft_file_raises_an_alarm_and_may_be_deleted() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    cluster.kill("node-1");
    edit(&cluster, "dev/node-1/raft.redb", |bytes| bytes.fill(0xff));
    cluster.start_again("node-1");
    cluster.await_alarm("raft-stopped", "node-1");
    cluster.assert_signs_without(&["node-2"]);

    cluster.kill("node-1");
    cluster.run("rm dev/node-1/raft.redb");
    cluster.start_again("node-1");
    cluster.run("quorate cluster set --refresh 1h");
    cluster.await_health();
}

#[test]
fn a_jumping_wall_clock_changes_nothing_but_an_alarm() {
    let Some(cluster) =
        quorate_testkit::program("faketime").and_then(|_| Cluster::with_www("--refresh 1s"))
    else {
        return;
    };
    let jump = |time: &str| cluster.run(&format!("echo '{time}' > next; mv next clock"));
    jump("+0");
    let skewed = cluster
        .with_libfaketime()
        .with("FAKETIME_TIMESTAMP_FILE", cluster.path("clock"))
        .with("FAKETIME_NO_CACHE", "1")
        .with("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    cluster.kill("node-1");
    let node = skewed.spawn("quorate node run --dir dev/node-1", "skewed.log");
    cluster.await_epochs("www", 1);

    for (year, interval) in [("2090", "1001ms"), ("1975", "1002ms"), ("2040", "1s")] {
        jump(&format!("{year}-01-01 00:00:00"));
        skewed.run(&format!("quorate cluster set --refresh {interval}"));
        eventually("the node's log shows the jump", || node.log().contains(&format!("\n{year}-")));
        cluster.await_epochs("www", 2);
        cluster.await_alarm("clock-skew", "the clock of node-1 is");
        cluster.await_status("nothing else is wrong", |status| {
            status["alarms"].as_array().unwrap().len() == 1 && status["keys"][0]["spare_nodes"] == 1
        });
    }
    cluster.kill("node-2");
    cluster.assert_signs("www");
}

fn has_openssl() -> bool {
    quorate_testkit::program("openssl").is_some()
}

fn edit(shell: &Shell, name: &str, change: impl FnOnce(&mut [u8])) {
    let mut bytes = shell.read(name);
    change(&mut bytes);
    shell.write(name, bytes);
}

#[track_caller]
fn assert_refused_untouched(shell: &Shell, dir: &str, words: &str) {
    let contents =
        || shell.run(&format!("find {dir} -type f ! -name pid | sort | xargs sha256sum"));
    let before = contents();
    let message = shell.fails(&format!("timeout 60 quorate node run --dir {dir}"), "");
    let error = message.lines().find(|line| line.starts_with("error: ")).unwrap();
    assert!(error.replace(&format!("{dir}/"), "").contains(words), "{message}");
    assert_eq!(contents(), before);
}
