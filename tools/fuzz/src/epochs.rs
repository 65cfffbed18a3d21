//! What a node's epoch manager reads: its peers' messages, an admin's requests, and its own files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use quorate_catalog::{Catalog, LedgerFile};
use quorate_protocol::epoch::{
    Alarm, Disk, EpochManager, Error, LinkPublic, Output, dealer, fuzzing,
};
use quorate_protocol::{NodeId, Transcript};

use crate::files::{CLUSTER, files_in, in_project};

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
const TICK: Duration = Duration::from_millis(100);
const CHECKSUM_LEN: usize = 32;
/// Starts an input that a peer is to sign. The peer's position and a message's body follow.
const TO_SIGN: &[u8] = b"sign";

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let path = in_project(&format!("{CLUSTER}/dev/node-1/catalog"));
    LedgerFile::read_cache(&path).unwrap().catalog().clone()
});
static DISKS: LazyLock<[Memory; 3]> = LazyLock::new(|| {
    let folder = |node| in_project(&format!("{CLUSTER}/dev/{node}/shares"));
    NODES.map(|node| Memory(files_in(&folder(node)).into_iter().collect()))
});

thread_local! {
    static MANAGER: RefCell<EpochManager> = open(0, DISKS[0].clone()).unwrap().into();
    static PEERS: [EpochManager; 2] = [1, 2].map(|at| open(at, DISKS[at].clone()).unwrap());
}

/// The first node's files, each behind its number, and what the nodes say in a refresh.
pub fn seeds() -> Vec<Vec<u8>> {
    let unsummed =
        |(file, at): (&Vec<u8>, u8)| [&[at], &file[..file.len() - CHECKSUM_LEN]].concat();
    let mut seeds: Vec<_> = DISKS[0].0.values().zip(0..).map(unsummed).collect();
    let mut managers = [0, 1, 2].map(|at| open(at, DISKS[at].clone()).unwrap());
    // Many messages are alike, so one of each length will do.
    let mut to_sign = BTreeMap::new();
    for (now, from) in (0..60).flat_map(|step| [0, 1, 2].map(|from| (TICK * step, from))) {
        managers[from].tick(now);
        while let Some(output) = managers[from].poll() {
            match output {
                Output::Send { to, message } => {
                    let to = (0..NODES.len()).find(|&at| id(at) == to).unwrap();
                    managers[to].receive(id(from), &message, now);
                    if to == 0 {
                        let body = fuzzing::body_of(&message).unwrap();
                        to_sign.insert(body.len(), [TO_SIGN, &[from as u8], &body].concat());
                    }
                    seeds.push(message);
                }
                Output::LinkReplaced => managers[from].reseed([from as u8; 32]),
                Output::HoldingsChanged(_) | Output::Notice(_) => {}
            }
        }
    }
    let (link, key) = (&CATALOG.nodes[&id(0)].admission.link, managers[0].holdings().remove(0));
    let rng = &mut rand::rng();
    let sealed_share =
        dealer::sealed_share(CATALOG.cluster, key.key, id(0), link, &key.public, &key.share, rng);
    seeds.extend([link.to_bytes(), sealed_share]);
    seeds.extend(to_sign.into_values());
    seeds
}

pub fn check(bytes: &[u8]) {
    if let [at, content @ ..] = bytes
        && content.starts_with(b"QRTE")
    {
        return check_file(usize::from(*at), content);
    }
    if let Some((from, message)) = signed(bytes) {
        return check_signed(from, &message);
    }
    if let Ok(link) = LinkPublic::from_bytes(bytes) {
        assert!(LinkPublic::from_bytes(&link.to_bytes()) == Ok(link));
    }
    MANAGER.with_borrow_mut(|manager| {
        manager.receive(id(1), bytes, Duration::ZERO);
        let _ = manager.accept_sealed_shares(&[bytes], Duration::ZERO);
        let _ = manager.generate(bytes, Duration::ZERO);
        while manager.poll().is_some() {}
    });
}

/// Replaces one file, with a checksum that is right so that mutations reach its fields.
fn check_file(at: usize, content: &[u8]) {
    let mut disk = DISKS[0].clone();
    let Some((name, file)) = disk.0.iter_mut().nth(at) else { return };
    let checksum = Transcript::new("quorate file v1").bytes(name).bytes(content).finish();
    *file = [content, &checksum].concat();
    if let Ok(manager) = open(0, disk) {
        manager.report(Duration::ZERO);
        manager.holdings();
    }
}

/// The sender and the signed message that an input stands for.
fn signed(bytes: &[u8]) -> Option<(NodeId, Vec<u8>)> {
    let [from @ (1 | 2), body @ ..] = bytes.strip_prefix(TO_SIGN)? else { return None };
    let from = usize::from(*from);
    Some((id(from), PEERS.with(|peers| fuzzing::signed(&peers[from - 1], id(0), body))?))
}

/// A signed message can change a node for good, so each gets a node that has just started.
fn check_signed(from: NodeId, message: &[u8]) {
    let mut manager = open(0, DISKS[0].clone()).unwrap();
    manager.tick(Duration::ZERO);
    manager.receive(from, message, Duration::ZERO);
    manager.tick(TICK);
    let blames_another = |it: &Alarm| matches!(it, Alarm::Misbehaved { node, .. } if *node != from);
    assert!(!manager.report(TICK).alarms.iter().any(blames_another), "a good node was blamed");
}

fn id(at: usize) -> NodeId {
    CATALOG.node_named(NODES[at]).unwrap().id
}

fn open(at: usize, disk: Memory) -> Result<EpochManager, Error> {
    EpochManager::open(id(at), CATALOG.roster(), Box::new(disk), [at as u8; 32], Duration::ZERO)
}

#[derive(Clone)]
struct Memory(BTreeMap<String, Vec<u8>>);

impl Disk for Memory {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.insert(name.into(), bytes.into());
        Ok(())
    }

    fn erase(&mut self, name: &str) -> io::Result<()> {
        self.remove(name)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_input_passes_authentication() {
        // It asks for the record of a sharing.
        let fetch = [TO_SIGN, &[1, 3, 32], &[0; 32]].concat();
        let (from, message) = signed(&fetch).unwrap();
        assert!(fuzzing::is_authentic(open(0, DISKS[0].clone()).unwrap(), from, &message));
    }
}
