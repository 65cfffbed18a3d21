//! age, its identities, and the plugin.

use base64ct::{Base64Unpadded, Encoding};

use super::*;

const PAGE: &str = include_str!("../../../../../../docs/guide/age.md");

fn cluster() -> Option<Cluster> {
    program("age")?;
    let cluster = Cluster::start("");
    cluster.write("notes", "meet at noon");
    assert_eq!(cluster.run(blocks::<1>(PAGE, "A new key")[0]), "meet at noon");
    Some(cluster)
}

#[test]
fn age_opens_files_that_stock_age_wrote_before_and_after_an_import() {
    let Some(cluster) = cluster() else { return };
    cluster.run(
        "age-keygen -o keys.txt; cp keys.txt whole.txt; age-keygen -o other.txt
        age-keygen -y keys.txt > old.txt; age -R old.txt -o earlier.age notes",
    );
    assert_eq!(cluster.run(blocks::<1>(PAGE, "An existing identity")[0]), "meet at noon");
    cluster.run(
        "quorate key public old --format age | cmp - old.txt
        test $(stat -c %a identity.txt) = 600; test -z \"$(grep SECRET keys.txt)\"
        age --encrypt -i keys.txt notes | age --decrypt -i whole.txt | cmp - notes
        for n in $(seq 40); do age-keygen 2> /dev/null; done | age-keygen -y > crowd.txt
        ssh-keygen -q -t ed25519 -N '' -f ssh
        age -R ssh.pub -R crowd.txt -R old.txt notes | age -d -i identity.txt -i keys.txt | cmp - notes
        age-keygen -y other.txt | age -R - -o foreign.age notes
        age -d -i identity.txt -i other.txt foreign.age | cmp - notes",
    );
    cluster.refuses("age -d -i identity.txt foreign.age", "no identity matched");

    cluster.run("cat whole.txt other.txt > two.txt; cat whole.txt identity.txt > mixed.txt");
    for file in ["other.txt", "two.txt", "mixed.txt"] {
        cluster.fails(&format!("quorate key age-identity old --out {file}"), "something other");
    }
    cluster
        .run("quorate key age-identity old --out keys.txt; quorate key create ed --type ed25519");
    cluster.fails("quorate key age-identity ed", "age cannot use a key of type ed25519");

    cluster.run("quorate token revoke $(quorate token list | grep identity.txt | cut -d' ' -f1)");
    cluster.refuses("age -d -i identity.txt notes.age", "the token was revoked");
    cluster.run("age -d -i identity.txt -i other.txt foreign.age | cmp - notes");
    cluster.kill("node-1");
    cluster.run("age -d -i keys.txt earlier.age | cmp - notes");
    cluster.kill("node-2");
    cluster.run("quorate key age-identity old --timeout 500ms --out hasty.txt");
    cluster.refuses("age -d -i hasty.txt earlier.age", "cannot use the key old");
    cluster.kill("agent");
    cluster.refuses("age -d -i hasty.txt earlier.age", "cannot reach the agent");
    cluster.run("cat hasty.txt whole.txt | age -d -i - earlier.age | cmp - notes");
}

#[test]
fn the_plugin_passes_over_what_is_not_for_it_and_names_what_is_malformed() {
    let Some(cluster) = cluster() else { return };
    let identity = cluster.run("tail -n 1 identity.txt");
    let ours = cluster.run("sed -n '2s/->/-> recipient-stanza 1/p; 3p' notes.age") + "\n";
    let stanza = |share: &[u8]| {
        let [share, body] = [share, &[1; 32]].map(Base64Unpadded::encode_string);
        format!("-> recipient-stanza 0 X25519 {share}\n{body}\n")
    };
    let commands = |identity: &str, stanzas: &str| {
        let phase =
            format!("-> grease x\nAAAA\n-> add-identity {identity}\n\n{stanzas}-> done\n\n");
        cluster.write("input", phase + "-> ok\n\n");
        cluster.run(
            "age-plugin-quorate --age-plugin=identity-v1 < input > output; grep -e '->' output",
        )
    };

    // Among these are a point of low order, points of the twist and points of the curve.
    let foreign: String = (0..16).map(|byte| stanza(&[byte; 32])).collect();
    let foreign = foreign + "-> recipient-stanza 0 unknown a b\n\n";
    assert_eq!(commands(&identity, &foreign), "-> done");
    assert_eq!(commands(&identity, &(foreign.clone() + &ours)), "-> file-key 1\n-> done");
    assert_eq!(
        commands(&identity, &(foreign + &stanza(&[9; 31]))),
        "-> error stanza 0 17\n-> done"
    );
    assert_eq!(commands(&identity, &ours.repeat(1025)), "-> msg\n-> done");
    assert_eq!(commands(&identity[..99], &ours), "-> error identity 0\n-> done");

    for (input, why) in [
        ("echo hello", "not a stanza"),
        ("printf -- '-> a\\n!\\n'", "not a stanza"),
        ("echo '-> a'", "ends early"),
        ("cat /dev/zero", "over 4 MiB"),
    ] {
        cluster.fails(&format!("{input} | age-plugin-quorate --age-plugin=identity-v1"), why);
    }
    assert_eq!(
        cluster.output("age-plugin-quorate --age-plugin=identity-v2").status.code(),
        Some(2)
    );
}
