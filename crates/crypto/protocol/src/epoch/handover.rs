//! Carrying a whole key from an admin to a node, which puts it into its HSMs and keeps no copy.
//!
//! It is sealed as a dealt share is, so that a copy of the node cannot open it once the node has
//! replaced its link key.

use rand_core::CryptoRng;

use super::primitives::Context;
use super::state::State;
use super::{Error, LinkPublic};
use crate::codec::{Bytes, decode_versioned, encode, encode_versioned};
use crate::scheme::Invalid;
use crate::{ClusterId, KeyId, NodeId, Secret, Transcript};

const VERSION: u8 = 1;

/// A private key, sealed to the current link key of the node `to`.
pub fn seal_whole_key(
    (cluster, key): (ClusterId, KeyId),
    (to, link): (NodeId, &LinkPublic),
    private: &Secret,
    rng: &mut dyn CryptoRng,
) -> Vec<u8> {
    let sealed: Bytes = link.seal_unchecked(&sealing(cluster, key, to), private, rng).into();
    encode_versioned(VERSION, &(link, sealed))
}

pub(super) fn open(state: &State, key: KeyId, sealed: &[u8]) -> Result<Secret, Error> {
    let (link, sealed): (LinkPublic, Bytes) =
        decode_versioned(VERSION, sealed).map_err(Error::SealedShare)?;
    let current = state.links.current();
    if link != current.public {
        return Err(Error::StaleLink);
    }
    let private = current.opener.open(&sealing(state.roster.cluster, key, state.me), &sealed);
    private.ok_or(Error::SealedShare(Invalid("it does not decrypt")))
}

fn sealing(cluster: ClusterId, key: KeyId, to: NodeId) -> Context {
    Transcript::new("quorate whole key v1").bytes(encode(&(cluster, key, to))).finish()
}
