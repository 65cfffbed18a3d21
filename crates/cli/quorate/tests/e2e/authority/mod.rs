//! What one admin, a bad node, a partition or a wrong clock cannot do to the catalog.

mod approvals;
mod consent;
mod offboarding;
mod partitions;
mod proposals;
mod rogues;

use prost::Message;
use quorate_catalog::{ChangeHash, PROPOSAL_NAMESPACE};
use quorate_client::Signer;
use quorate_wire::pb;

use crate::harness::{Cluster, Daemon, Shell, eventually};
use crate::operations::NODES;

pub(crate) const AS_BOB: &str = "quorate --home bob --admin-key bob.ssh";
const AS_CAROL: &str = "quorate --home carol --admin-key carol.ssh";
const SIGN_AS_WEB: &str = "quorate sign --home web --key www --out signature";

/// Bob and Carol are admins with homes of their own, and `web` may sign.
fn with_admins() -> Option<Cluster> {
    quorate_testkit::program("ssh-keygen")?;
    let cluster = Cluster::with_www("")?;
    cluster.enrol_signer("web");
    cluster.run(
        "for admin in bob carol; do
            ssh-keygen -q -t ecdsa -N '' -f $admin.ssh; quorate admin add $admin $admin.ssh.pub
            quorate client join --home $admin $(quorate client add $admin $(quorate client init --home $admin))
        done",
    );
    Some(cluster)
}

/// A cluster in which a change takes two of the three admins.
pub(crate) fn strict() -> Option<Cluster> {
    with_admins().inspect(|cluster| _ = cluster.run("quorate cluster set --approvals 2"))
}

/// With a proposal that lasts ten minutes, signed by the SSH keys in these files.
fn approved(
    shell: &Shell,
    change: &pb::Change,
    after: ChangeHash,
    made_at: u64,
    admins: &[&str],
) -> pb::Change {
    let (expires_at, after) = (made_at + 600, after.to_vec());
    let approval = Some(pb::Approval { made_at, expires_at, after, ..Default::default() });
    let change = pb::Change { approval, ..change.clone() };
    change.with_approvals(admins.iter().map(|key| {
        let signer = Signer::open(&shell.path(key), || unreachable!()).unwrap();
        signer.sign(PROPOSAL_NAMESPACE, &change.proposal().encode_to_vec()).unwrap().to_string()
    }))
}

impl Shell {
    /// Starts a command that waits for approval, and returns it with its proposal's id.
    #[track_caller]
    pub(crate) fn propose(&self, command: &str) -> (Daemon, String) {
        let mut proposer =
            self.spawn(command, &format!("proposer-{:x}.log", rand::random::<u64>()));
        let mut id = None;
        eventually("there is a proposal", || {
            assert!(proposer.child.try_wait().unwrap().is_none(), "it took no approval");
            let log = proposer.log();
            id = log
                .split_once("proposal approve ")
                .and_then(|(_, rest)| Some(rest.split_once('`')?.0.to_owned()));
            id.is_some()
        });
        (proposer, id.unwrap())
    }

    /// Runs a command that needs exactly one approval, which Bob gives. Returns what he read.
    #[track_caller]
    pub(crate) fn with_approval(&self, command: &str) -> String {
        let (proposer, id) = self.propose(command);
        let read = self.run(&format!("{AS_BOB} proposal approve {id} --yes 2>&1"));
        assert_eq!(proposer.end().0, Some(0));
        read
    }
}

impl Daemon {
    /// Waits for its exit status and its output.
    #[track_caller]
    pub(crate) fn end(mut self) -> (Option<i32>, String) {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap().code(), self.log())
    }
}
