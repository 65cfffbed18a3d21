//! Signers without a cluster, and a way to make one lie, for the `rounds` fuzz target.

use std::collections::BTreeSet;

use rand_core::CryptoRng;

use super::Pairs;
pub use super::liar::with_lies;
use crate::NodeId;
use crate::epoch::Keyring;

/// A keyring for each of `nodes`, which all trust each other.
pub fn keyrings(nodes: &[NodeId], rng: &mut dyn CryptoRng) -> Vec<Keyring> {
    Keyring::for_test(nodes, rng)
}

/// Gives each two nodes a pair, from a trusted dealer.
pub fn pairs(keyrings: &[Keyring], rng: &mut dyn CryptoRng) -> Vec<Pairs> {
    let pairs = Vec::from_iter(keyrings.iter().map(|_| Pairs::new(BTreeSet::new())));
    for (a, b) in (0..pairs.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        Pairs::deal([a, b].map(|at| (&pairs[at], &keyrings[at])), rng).expect("none is barred");
    }
    pairs
}
