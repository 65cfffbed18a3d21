use super::*;

#[test]
fn a_writer_needs_no_cluster_and_a_reader_needs_k_nodes() {
    for key_type in TYPES {
        let cluster = cluster_with_key("", key_type);
        cluster.with("QUORATE_HOME", "nowhere").run(
            "head -c 300000 /dev/urandom > plain
            cat plain | quorate encrypt --recipient data.1 | cat > object",
        );
        cluster.kill("node-2");
        cluster.run(
            "cat object | quorate decrypt | cmp - plain; quorate decrypt --in object --out back",
        );
        assert_eq!(cluster.run("cmp back plain; stat -c %a back"), "600");
        cluster.kill("node-3");
        cluster.fails("quorate decrypt --in object", "only 1 of the 2 required nodes answered");
    }
}

#[test]
fn a_range_is_read_from_a_file_or_a_pipe() {
    let cluster = cluster_with_key("", "p256");
    cluster.run("head -c 300000 /dev/urandom > plain; quorate encrypt --key data < plain > object");
    let plain = cluster.read("plain");
    for (offset, len) in [(0, 10), (65_530, 70_000), (299_999, 10), (400_000, 10)] {
        let range = format!("--offset {offset} --length {len}");
        cluster.run(&format!(
            "quorate decrypt --in object {range} > part; cat object | quorate decrypt {range} | cmp - part"
        ));
        assert!(plain.iter().skip(offset).take(len).eq(&cluster.read("part")), "{range}");
    }
}

#[test]
fn each_kind_of_bad_object_has_its_message_and_leaves_no_file() {
    let cluster = cluster_with_key("", "p256");
    cluster.run("head -c 200000 /dev/urandom > plain; quorate encrypt --key data < plain > object");
    let object = cluster.read("object");
    let flipped =
        |at: usize, bits: u8| [&object[..at], &[object[at] ^ bits], &object[at + 1..]].concat();
    let stranger = cluster_with_key("", "p256");
    stranger.run("echo x | quorate encrypt --key data > object");
    cluster.run("mkdir out; echo kept > out/old");
    for (bytes, message) in [
        (object[..150_000].to_vec(), "it is truncated"),
        (flipped(150_000, 1), "altered, in the chunk that starts at byte 131072"),
        (flipped(60, 1), "its header has been altered"),
        (flipped(8, 3), "it is in format 2, which is newer"),
        (b"plain text".to_vec(), "not an object that quorate encrypted"),
        (stranger.read("object"), "a key named data that this cluster does not hold"),
    ] {
        cluster.write("bad", bytes);
        cluster.fails("quorate decrypt --in bad --out out/new", message);
        cluster.fails("quorate decrypt --in bad --out out/old", message);
        assert_eq!(cluster.run("ls -A out; cat out/old"), "old\nkept");
    }

    cluster.write("bad", flipped(150_000, 1));
    let piped = cluster.output("cat bad | quorate decrypt");
    assert_eq!(piped.status.code(), Some(1));
    assert!(piped.stdout == cluster.read("plain")[..131_072]);
}

#[test]
fn no_command_replaces_its_input() {
    let cluster = cluster_with_key("", "p256");
    cluster.run(
        "echo plain > plain; quorate encrypt --key data --in plain --out object; ln -s plain link
        quorate encrypt --key data --in plain --out body --detach
        quorate key create names --type p256 --use oprf; mkdir kept; cp plain object data.1 kept",
    );
    for command in [
        "encrypt --key data --in plain --out plain",
        "encrypt --key data --in plain --out link",
        "encrypt --key data --in plain --out .",
        "encrypt --key data --out plain < plain",
        "encrypt --key data --in plain >> plain",
        "encrypt --recipient data.1 --in plain --out data.1",
        "decrypt --in object --out object",
        "decrypt --in body --out body.*.qwrap",
        "oprf --key names --in plain --out plain",
    ] {
        cluster.fails(&format!("quorate {command}"), "would replace the input");
    }
    cluster.run("for file in plain object data.1; do cmp $file kept/$file; done");
    let appended = "echo first > log; quorate decrypt --in body --out /dev/stdout >> log; cat log";
    assert_eq!(cluster.run(appended), "first\nplain");
}

#[test]
fn a_key_serves_one_use_and_only_a_client_with_the_grant() {
    let cluster = cluster_with_key("", "p256");
    cluster.run(
        "quorate key create names --type p256 --use oprf
        echo x | quorate encrypt --key data > object",
    );
    cluster.fails("quorate key recipient names", "is for oprf, and cannot protect stored data");
    cluster.fails("quorate oprf --key data", "is for storage, and cannot evaluate an OPRF");
    cluster.fails("quorate key rotate names --token token", "and unlock keys rotate");

    let agent = cluster.with("QUORATE_HOME", "dev/agent");
    cluster.run("quorate grant remove agent storage --all-keys");
    agent.fails("quorate decrypt --in object", "no grant to protect stored data");
    cluster
        .run("quorate grant add agent storage --key data; quorate key rotate data --token token");
    cluster.run(
        "quorate update --token token object; quorate key retire data --version 1 --now --yes",
    );
    assert_eq!(agent.run("quorate decrypt --in object"), "x");
}
