//! Link keys, and the lineage key that ties one node's link keys together.

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::codec::{Array, Hidden, Signature, decode_versioned, encode, encode_versioned};
use crate::epoch::folder::Owner;
use crate::epoch::primitives::{self, Context, Opener, PublicKey, Signer};
use crate::scheme::Invalid;
use crate::{Secret, Transcript};

const VERSION: u8 = 1;

/// Stands for a link key in a report. Only a second preimage would be of use to a thief.
pub(in crate::epoch) type Fingerprint = Array<16>;

/// One generation of a node's signing and sealing keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkPublic {
    generation: u64,
    signing: PublicKey,
    sealing: PublicKey,
    lineage: PublicKey,
    /// A MAC by which any copy of the node recognises this key as one of its lineage.
    mark: Array<16>,
}

impl LinkPublic {
    /// The key's position in its node's chain.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Encodes the key after a version byte, as the catalog stores it.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode_versioned(VERSION, self)
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Invalid> {
        decode_versioned(VERSION, bytes).map_err(|_| Invalid("malformed or newer link key"))
    }

    pub(in crate::epoch) fn verifies(&self, context: &Context, signature: &Signature) -> bool {
        primitives::verify(&self.signing, context, signature)
    }

    /// Seals to this key with no check that it is fresh. That is for an admin, who has no
    /// certificates to go by; a node seals through a `FreshLink`.
    pub(in crate::epoch) fn seal_unchecked(
        &self,
        context: &Context,
        plaintext: &Secret,
        rng: &mut dyn rand_core::CryptoRng,
    ) -> Vec<u8> {
        primitives::seal(&self.sealing, context, plaintext, rng)
    }

    /// Whether both are of one chain, and this one comes later.
    pub(in crate::epoch) fn is_after(&self, other: &Self) -> bool {
        self.is_related(other) && self.generation > other.generation
    }

    pub(in crate::epoch) fn is_related(&self, other: &Self) -> bool {
        self.lineage == other.lineage
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let hash = Transcript::new("quorate link fingerprint v1").bytes(encode(self)).finish();
        Array(*hash.first_chunk().expect("32 bytes"))
    }

    pub(super) fn lineage_verifies(&self, context: &Context, signature: &Signature) -> bool {
        primitives::verify(&self.lineage, context, signature)
    }

    pub(super) fn endorses(&self, owner: Owner, step: &Step) -> bool {
        step.link.is_after(self)
            && step.link.generation - self.generation == 1
            && self.verifies(&succession(owner, &step.link), &step.endorsement)
    }
}

/// A link key with its predecessor's signature (Herzberg, Jarecki, Krawczyk and Yung's private key
/// renewal).
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::epoch) struct Step {
    pub link: LinkPublic,
    pub endorsement: Signature,
}

/// A link key under its lineage key's signature. It shows only that a holder of the node's disk
/// made the key, and lets one peer prove to another what it has seen.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::epoch) struct SignedLink {
    pub link: LinkPublic,
    pub signature: Signature,
}

impl SignedLink {
    pub(super) fn is_valid(&self) -> bool {
        self.link.lineage_verifies(&ownership(&self.link), &self.signature)
    }
}

fn ownership(link: &LinkPublic) -> Context {
    Transcript::new("quorate link ownership v1").bytes(encode(link)).finish()
}

fn succession(owner: Owner, link: &LinkPublic) -> Context {
    let start = Transcript::new("quorate link succession v1");
    start.bytes(owner.cluster.0).bytes(owner.node.0).bytes(encode(link)).finish()
}

/// The private halves of one link key.
pub(in crate::epoch) struct LinkSecret {
    pub public: LinkPublic,
    pub signer: Signer,
    pub opener: Opener,
}

impl LinkSecret {
    #[cfg(any(test, debug_assertions))]
    pub(in crate::epoch) fn for_test(rng: &mut dyn rand_core::CryptoRng) -> Self {
        Lineage::new(Hidden::random(rng)).link(0, &Hidden::random(rng))
    }

    pub(super) fn endorse(&self, owner: Owner, link: LinkPublic) -> Step {
        Step { endorsement: self.signer.sign(&succession(owner, &link)), link }
    }
}

/// A key that lasts as long as the chain. It has no authority: all that it can do is to show that
/// there is a copy, which spares peers from remembering every old link key.
pub(super) struct Lineage {
    pub seed: Hidden,
    pub signer: Signer,
}

impl Lineage {
    pub(super) fn new(seed: Hidden) -> Self {
        Self { signer: Signer::new(&seed), seed }
    }

    pub(super) fn link(&self, generation: u64, seed: &Hidden) -> LinkSecret {
        let (signer, opener) = (Signer::new(seed), Opener::new(seed));
        let mut public = LinkPublic {
            generation,
            signing: signer.public,
            sealing: opener.public,
            lineage: self.signer.public,
            mark: Array([0; 16]),
        };
        public.mark = self.mark(&public);
        LinkSecret { public, signer, opener }
    }

    pub(super) fn sign(&self, link: &LinkPublic) -> Signature {
        self.signer.sign(&ownership(link))
    }

    pub(super) fn made(&self, link: &LinkPublic) -> bool {
        self.mark(link).0.ct_eq(&link.mark.0).into()
    }

    fn mark(&self, link: &LinkPublic) -> Array<16> {
        let fields = encode(&(link.generation, link.signing, link.sealing, link.lineage));
        Array(*primitives::derive(&self.seed, &fields).first_chunk().expect("32 bytes"))
    }
}
