//! The manual's recipes for an admin who joins and one who leaves.

use super::{AS_BOB, AS_CAROL, strict};
use crate::doors::blocks;
use crate::harness::Shell;

const PAGE: &str = include_str!("../../../../../../docs/operate/admins.md");

#[test]
fn an_admin_is_added_and_off_boarded_as_the_manual_says() {
    let Some(cluster) = quorate_testkit::program("age-keygen").and_then(|_| strict()) else {
        return;
    };
    let dana = cluster.with("QUORATE_HOME", "dana-home");
    let bob = cluster.with("QUORATE_HOME", "bob").with("QUORATE_ADMIN_KEY", "bob.ssh");
    let [approve] = blocks(PAGE, "Adding and off-boarding an admin");
    let approved = |proposer: &Shell, command: &str, approver: &Shell| {
        let (waiting, id) = proposer.propose(&format!("{command} > printed"));
        let read = approver.with("ID", id).run(&format!("{} --yes 2>&1", approve.trim()));
        assert_eq!(waiting.end().0, Some(0));
        (read, proposer.run("cat printed"))
    };

    let [prepare, add, join] = blocks(PAGE, "Adding");
    let identity = dana.run(&prepare.replace("ssh-keygen", "ssh-keygen -q -N ''"));
    let (enrol, appoint) = add.trim().split_once('\n').unwrap();
    let (read, invitation) = approved(&cluster.with("IDENTITY", &identity), enrol, &bob);
    assert!(read.contains(&identity), "{read}");
    let (read, _) = approved(&cluster, appoint, &bob);
    assert!(read.contains(&cluster.run("ssh-keygen -l -f dana.pub | cut -d' ' -f2")), "{read}");
    assert!(dana.with("INVITATION", invitation).run(join).contains("dana"));

    let recovery = "quorate recovery set --threshold 1 $(age-keygen 2>&1 | grep -om1 'age1.*')";
    approved(&cluster, recovery, &dana);
    dana.run("quorate audit query");
    dana.fails("quorate sign --key www --out signature", "no grant");
    let (_left_behind, id) = dana.propose("quorate client revoke web");

    let [remove, review] = blocks(PAGE, "Off-boarding");
    let (suspend, remove) = remove.trim().split_once('\n').unwrap();
    cluster.run(suspend);
    approved(&cluster, remove, &bob);
    let reviewed = cluster.run(review);
    assert!(reviewed.lines().any(|it| it.contains("dana") && it.contains("age1")), "{reviewed}");
    assert!(!cluster.run("quorate admin list; quorate client list").contains("dana"));
    dana.fails("quorate audit query", "do not know this client");

    // Neither her old signature nor a new one makes up a second approval.
    cluster.output(&format!("{AS_BOB} proposal approve {id} --yes"));
    assert!(cluster.run("quorate client list").contains("web"));
    let (waiting, id) = cluster.propose("quorate grant add web decrypt --all-keys");
    cluster.fails(&format!("quorate --admin-key dana proposal approve {id} --yes"), "admin");
    cluster.run(&format!("{AS_CAROL} proposal approve {id} --yes"));
    assert_eq!(waiting.end().0, Some(0));
}
