mod approvals;
mod authority;
mod confirmation;
mod dealers;
mod forks;
mod grants;
mod merges;
pub(super) mod model;
mod proposals;
mod resident;
mod restricted;
mod rules;
mod storage;
mod versions;

use std::collections::HashMap;
use std::io;

use prost::Message;
use quorate_protocol::epoch::{self, Disk};
use quorate_protocol::{ClusterId, KeyId, rsa};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, PrivateKey};

use super::*;
use crate::pb::{self, SignedChange};

const KEY: KeyId = KeyId([0x4b; 16]);
const WEB: u8 = 0x77;
const MAIL: u8 = 0x6d;

fn admin(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

fn sign(by: &PrivateKey, change: &pb::Change) -> SignedChange {
    SignedChange::new(change, |bytes| by.sign(NAMESPACE, HashAlg::Sha512, bytes)).unwrap()
}

/// Signed by admin 1.
fn after(catalog: &Catalog, actions: &[Action]) -> SignedChange {
    sign(&admin(1), &pb::Change::after(catalog, actions, 0))
}

fn commit(ledger: &mut Ledger, actions: &[Action]) -> Result<(), ChangeError> {
    ledger.take(after(ledger.catalog(), actions))
}

/// A ledger whose clock stands at 0, and that hears from no other node.
trait Take {
    fn take_all(&mut self, changes: Vec<SignedChange>) -> Result<(), ChangeError>;

    fn take(&mut self, signed: SignedChange) -> Result<(), ChangeError> {
        self.take_all(vec![signed])
    }
}

impl Take for Ledger {
    fn take_all(&mut self, changes: Vec<SignedChange>) -> Result<(), ChangeError> {
        self.receive(changes, &Evidence::at(0)).refusal.map_or(Ok(()), Err)
    }
}

/// Fetches as a node does, and returns how many changes crossed.
fn catch_up_with(ledger: &mut Ledger, from: &Ledger, evidence: &Evidence) -> usize {
    let (have, mut next, mut count, mut changes) = (ledger.landmarks(), Some(0), 0, Vec::new());
    while let Some(start) = next {
        let page = from.page(&have, start, u64::MAX);
        (next, count) = (page.next, count + page.changes.len());
        changes.extend(page.changes);
        changes = ledger.receive(changes, evidence).deferred;
    }
    count
}

fn catch_up(ledger: &mut Ledger, from: &Ledger) -> usize {
    catch_up_with(ledger, from, &Evidence::at(0))
}

/// Each gets what the other has.
fn meet(one: &mut Ledger, other: &mut Ledger) {
    catch_up(one, other);
    catch_up(other, one);
}

fn approvals(count: u32) -> Action {
    Action::Configure(pb::Configure { approvals: Some(count), ..Default::default() })
}

/// As [`founded`], but a change takes two of the admins 1, 2 and 3.
fn strict() -> Ledger {
    let mut ledger = founded();
    commit(&mut ledger, &[add_admin(3), approvals(2)]).unwrap();
    ledger
}

/// The time at which every proposal has expired.
const LATE: u64 = 1000;

/// Approved by these admins, in a proposal that was made after its parent and lasts until time 10.
fn approve(mut change: pb::Change, admins: &[u8]) -> pb::Change {
    let (after, is_placed) = (change.previous.clone(), change.merge.is_some());
    change.approval = Some(pb::Approval { after, is_placed, expires_at: 10, ..Default::default() });
    endorse(&change, admins)
}

fn endorse(change: &pb::Change, admins: &[u8]) -> pb::Change {
    let message = change.proposal().encode_to_vec();
    let sign = |by: &u8| admin(*by).sign(PROPOSAL_NAMESPACE, HashAlg::Sha512, &message).unwrap();
    change.with_approvals(admins.iter().map(|by| sign(by).to_string()))
}

fn approved(base: &Catalog, actions: &[Action], admins: &[u8]) -> pb::Change {
    approve(pb::Change::after(base, actions, 0), admins)
}

/// By admins 1 and 2, on the ledger's own branch.
fn agree(ledger: &mut Ledger, actions: &[Action]) -> ChangeHash {
    let change = approved(&ledger.bases().next().unwrap(), actions, &[1, 2]);
    ledger.take(sign(&admin(1), &change)).unwrap();
    change.hash()
}

/// Signed by admin 3 alone.
fn rogue(base: &Catalog, actions: &[Action]) -> SignedChange {
    sign(&admin(3), &pb::Change::after(base, actions, 0))
}

/// The same proposal, after another change.
fn moved(change: &pb::Change, base: &Catalog) -> pb::Change {
    let pb::Change { sequence, previous, .. } = pb::Change::after(base, &[], 0);
    pb::Change { sequence, previous, ..change.clone() }
}

/// Merges every branch into `keep`, with the approval of admins 1 and 2.
fn merge(ledger: &mut Ledger, keep: ChangeHash) {
    let (change, _) = ledger.draft_merge(keep, &[], 0).unwrap();
    ledger.take(sign(&admin(1), &approve(change, &[1, 2]))).unwrap();
    assert!(!ledger.is_forked());
}

fn suspend(client: u8) -> Action {
    Action::SuspendClient(pb::RevokeClient { identity: vec![client; 32] })
}

fn resume(client: u8) -> Action {
    Action::ResumeClient(pb::RevokeClient { identity: vec![client; 32] })
}

fn delete(unix_time: u64) -> Action {
    Action::DeleteKey(pb::DeleteKey { id: KEY.to_vec(), unix_time })
}

fn let_sign(client: u8) -> Action {
    Action::Grant(grant(client, Some(KEY), Operations::SIGN))
}

fn is_enrolled(ledger: &Ledger, client: u8) -> bool {
    ledger.catalog().clients.contains_key(&IdentityKey([client; 32]))
}

fn is_admin(ledger: &Ledger, seed: u8) -> bool {
    ledger.catalog().is_admin(admin(seed).public_key().key_data())
}

fn founding(cluster: u8) -> pb::Change {
    let mut actions = vec![add_admin(1), add_admin(2), admit(1), admit(2), admit(3)];
    actions.extend([enrol("web", WEB), enrol("mail", MAIL), begin("www", KEY), pin()]);
    actions.push(Action::Grant(grant(WEB, Some(KEY), Operations::SIGN)));
    pb::Change::founding(ClusterId([cluster; 16]), &actions, 0)
}

/// Admins 1 and 2, nodes 1 to 3, the clients web and mail, and a key that web may sign with.
fn founded() -> Ledger {
    Ledger::found(sign(&admin(1), &founding(1))).unwrap()
}

/// Another ledger with the same history.
fn copy(ledger: &Ledger) -> Ledger {
    Ledger::continued(None, ledger.changes().cloned().collect()).unwrap()
}

fn may_sign(ledger: &Ledger, client: u8) -> bool {
    ledger.catalog().granted(IdentityKey([client; 32]), KEY, unix_time()).overlaps(Operations::SIGN)
}

fn add_admin(seed: u8) -> Action {
    let ssh_key = admin(seed).public_key().to_string();
    Action::AddAdmin(pb::AddAdmin { name: format!("admin-{seed}"), ssh_key })
}

fn remove_admin(seed: u8) -> Action {
    Action::RemoveAdmin(pb::RemoveAdmin { ssh_key: admin(seed).public_key().to_string() })
}

fn admit(number: u8) -> Action {
    Action::AdmitNode(pb::AdmitNode {
        id: vec![number; 16],
        name: format!("node-{number}"),
        address: format!("node-{number}.example:7400"),
        identity: vec![number; 32],
        link: epoch::reset_link(&mut MemoryDisk::default(), &mut rand::rng()).unwrap().to_bytes(),
    })
}

fn remove_node(number: u8) -> Action {
    Action::RemoveNode(pb::RemoveNode { id: vec![number; 16] })
}

fn enrol(name: &str, identity: u8) -> Action {
    Action::EnrolClient(pb::EnrolClient {
        name: name.into(),
        identity: vec![identity; 32],
        ..Default::default()
    })
}

fn revoke(identity: u8) -> Action {
    Action::RevokeClient(pb::RevokeClient { identity: vec![identity; 32] })
}

fn grant(client: u8, key: Option<KeyId>, operations: Operations) -> pb::Grant {
    let reach = key.map_or(Reach::Pattern(ALL_KEYS.into()), Reach::Key);
    pb::Grant::new(IdentityKey([client; 32]), reach, operations, Terms::default())
}

fn committee(threshold: u32, nodes: &[u8]) -> Option<pb::Committee> {
    Some(pb::Committee { threshold, members: nodes.iter().map(|node| vec![*node; 16]).collect() })
}

fn public_key() -> Vec<u8> {
    rsa::PublicKey::new(&[0xc5; 256], &[1, 0, 1]).unwrap().to_spki()
}

fn begin(name: &str, id: KeyId) -> Action {
    Action::BeginKey(pb::BeginKey {
        id: id.to_vec(),
        name: name.into(),
        uses: Operations::SIGN.to_wire(),
        public_key: public_key(),
        committee: committee(2, &[1, 2, 3]),
        sharing: vec![0; 32],
        provenance: pb::Provenance::Imported.into(),
        ..Default::default()
    })
}

fn pin() -> Action {
    Action::PinKey(pb::PinKey {
        id: KEY.to_vec(),
        public_key: public_key(),
        sharing: vec![0; 32],
        ..Default::default()
    })
}

fn the_key() -> pb::KeyAction {
    pb::KeyAction { id: KEY.to_vec() }
}

#[derive(Default)]
struct MemoryDisk(HashMap<String, Vec<u8>>);

impl Disk for MemoryDisk {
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

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
