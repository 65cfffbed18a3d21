//! A node's pairs, and the bars on peers that have cheated with one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use subtle::Choice;

use super::base_ot::{Received, Sent};
use crate::curve::signing::Refusal;
use crate::epoch::{Keyring, LinkPublic};
use crate::{NodeId, Secret};

/// One node's pairs: the state that DKLs23 needs with each peer. Each lasts only while both its
/// nodes keep their link keys, and so one epoch.
pub struct Pairs(Mutex<Table>);

struct Table {
    pairs: BTreeMap<NodeId, Arc<Pair>>,
    barred: BTreeSet<NodeId>,
}

/// The state that this node shares with one peer, for all their keys.
pub(super) struct Pair {
    pub ends: Ends,
    /// Binds every message of the set-up.
    pub id: [u8; 32],
    pub secret: Secret,
    /// The base transfers with which this node is Bob, and those with which it is Alice.
    pub sent: Sent,
    pub received: Received,
}

/// The peer and the two link keys that a pair is bound to.
pub(super) struct Ends {
    pub peer: NodeId,
    /// This node's, and the peer's.
    pub links: [LinkPublic; 2],
}

/// A result, and whether the peer passed the check that goes with it. A node reads either only
/// through [`Pairs::judge`].
#[must_use]
pub(super) struct Unchecked<T> {
    value: T,
    holds: Choice,
}

impl Pairs {
    /// Starts with no pairs, and with these peers barred.
    pub fn new(barred: BTreeSet<NodeId>) -> Self {
        Self(Mutex::new(Table { pairs: BTreeMap::new(), barred }))
    }

    /// The peers with which there is a pair. It also wipes the pairs that have outlived their
    /// epoch.
    pub fn peers(&self, keyring: Option<&Keyring>) -> Vec<NodeId> {
        let pairs = &mut self.0.lock().unwrap().pairs;
        pairs.retain(|_, pair| keyring.is_some_and(|keyring| pair.ends.are_current(keyring)));
        pairs.keys().copied().collect()
    }

    /// The node must store each of these before it passes on a [`Refusal::Barred`].
    pub fn barred(&self) -> BTreeSet<NodeId> {
        self.0.lock().unwrap().barred.clone()
    }

    /// Lets a barred peer set up a new pair.
    pub fn unbar(&self, peer: NodeId) {
        self.0.lock().unwrap().barred.remove(&peer);
    }

    pub(super) fn admit(&self, peer: NodeId) -> Result<(), Refusal> {
        self.0.lock().unwrap().admit(peer)
    }

    /// Replaces the pair with a peer, unless that is barred.
    pub(super) fn replace(&self, peer: NodeId, pair: Option<Pair>) -> Result<(), Refusal> {
        let mut table = self.0.lock().unwrap();
        table.admit(peer)?;
        table.pairs.remove(&peer);
        table.pairs.extend(pair.map(|pair| (peer, Arc::new(pair))));
        Ok(())
    }

    pub(super) fn with(
        &self,
        keyring: &Keyring,
        peers: impl Iterator<Item = NodeId>,
    ) -> Result<Vec<Arc<Pair>>, Refusal> {
        let (table, mut found, mut missing) = (self.0.lock().unwrap(), Vec::new(), Vec::new());
        for peer in peers {
            table.admit(peer)?;
            match table.pairs.get(&peer).filter(|pair| pair.ends.are_current(keyring)) {
                Some(pair) => found.push(pair.clone()),
                None => missing.push(peer),
            }
        }
        if missing.is_empty() { Ok(found) } else { Err(Refusal::Unpaired(missing)) }
    }

    /// Reads the outcome of a check. A failure destroys the pair and bars its peer under the same
    /// lock, so a cheat that runs many sessions at once still sees only one failure.
    pub(super) fn judge<T>(&self, pair: &Arc<Pair>, result: Unchecked<T>) -> Result<T, Refusal> {
        let (peer, mut table) = (pair.ends.peer, self.0.lock().unwrap());
        table.admit(peer)?;
        if !table.pairs.get(&peer).is_some_and(|current| Arc::ptr_eq(current, pair)) {
            return Err(Refusal::Gone);
        }
        if result.holds.into() {
            return Ok(result.value);
        }
        table.pairs.remove(&peer);
        table.barred.insert(peer);
        Err(Refusal::Barred(peer))
    }
}

#[cfg(any(test, debug_assertions))]
impl Pairs {
    /// Gives two nodes a pair from a trusted dealer, which is far quicker than setting one up.
    pub(crate) fn deal(
        ends: [(&Self, &Keyring); 2],
        rng: &mut dyn rand_core::CryptoRng,
    ) -> Result<(), Refusal> {
        use super::base_ot::{choices, deal};

        let [id, secret] = [(); 2].map(|()| [(); 32].map(|()| rng.next_u32() as u8));
        let [first, second] = [(); 2].map(|()| deal(choices(rng), rng));
        for (at, (sent, received)) in
            [(first.0, second.1), (second.0, first.1)].into_iter().enumerate()
        {
            let (pairs, ends) = (ends[at].0, Ends::new(ends[at].1, ends[1 - at].1.me())?);
            let pair = Pair { ends, id, secret: secret.to_vec().into(), sent, received };
            pairs.replace(pair.ends.peer, Some(pair))?;
        }
        Ok(())
    }
}

impl Table {
    fn admit(&self, peer: NodeId) -> Result<(), Refusal> {
        if self.barred.contains(&peer) { Err(Refusal::Barred(peer)) } else { Ok(()) }
    }
}

impl Ends {
    pub(super) fn new(keyring: &Keyring, peer: NodeId) -> Result<Self, Refusal> {
        let link = |node| keyring.link(node).cloned().ok_or(Refusal::Unverified);
        Ok(Self { peer, links: [link(keyring.me())?, link(peer)?] })
    }

    fn are_current(&self, keyring: &Keyring) -> bool {
        [keyring.link(keyring.me()), keyring.link(self.peer)] == self.links.each_ref().map(Some)
    }
}

impl<T> Unchecked<T> {
    pub(super) fn new(value: T, holds: Choice) -> Self {
        Self { value, holds }
    }

    /// For tests, where there is no pair to protect.
    pub(super) fn passed(self) -> Option<T> {
        bool::from(self.holds).then_some(self.value)
    }
}
