//! Real signers, one of them bad, and what must hold of each reply of a good one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quorate_protocol::curve::signing::{
    Bytes, MemoryQuota, Pairs, Refusal, Request, SignerContext, SignerSessions, Step, fuzzing,
    read_reply, write_reply,
};
use quorate_protocol::curve::{Curve, CurveKeys, PublicKey, Share};
use quorate_protocol::epoch::Keyring;
use quorate_protocol::{Committee, KeyId, NodeId, SharingId};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::faults::{Fault, Faults, Tap};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Fast,
    General,
    Frost,
}

/// A key among `2k-1` nodes, and the link keys of those that sign. No run changes it.
pub(super) struct Setup {
    pub(super) protocol: Protocol,
    pub(super) key: PublicKey,
    pub(super) committee: Committee,
    /// The first members of the committee, so a signer's index is its position plus one.
    pub(super) nodes: Vec<NodeId>,
    shares: Vec<Share>,
    keyrings: Vec<Keyring>,
}

/// The signers of one run.
pub(super) struct Signers<'a> {
    pub(super) setup: &'a Setup,
    /// The bad signer's position.
    pub(super) bad: usize,
    /// Whether a fault has changed or added a request.
    pub(super) is_caller_bad: bool,
    /// Those of the good signers.
    pub(super) refusals: Vec<Refusal>,
    sessions: Vec<SignerSessions>,
    faults: Rc<RefCell<Faults>>,
    /// Each good signer's position, with the start of each public nonce that it has used.
    spent: BTreeSet<(usize, Vec<u8>)>,
    rng: StdRng,
}

impl Setup {
    pub(super) fn new(protocol: Protocol, curve: Curve, threshold: u8) -> Self {
        let rng = &mut StdRng::seed_from_u64(0);
        let mut nodes: Vec<_> = (0..2 * threshold - 1).map(|at| NodeId([at; 16])).collect();
        let committee = Committee::new(threshold.into(), nodes.clone()).unwrap();
        if protocol != Protocol::Fast {
            nodes.truncate(threshold.into());
        }
        let dealt = curve.deal_key(&vec![7; curve.field_len()].into(), committee.shape(), rng);
        let dealt = dealt.unwrap();
        let load = |(share, index)| Share::load(curve, &dealt.public, index, share).unwrap();
        let shares = dealt.shares.iter().zip(1..).map(load).collect();
        let key = curve.public_key_of(&dealt.public).unwrap();
        let keyrings = fuzzing::keyrings(&nodes, rng);
        Self { protocol, key, committee, nodes, shares, keyrings }
    }
}

impl<'a> Signers<'a> {
    pub(super) fn new(setup: &'a Setup, bad: u8, faults: Vec<Fault>) -> Self {
        let mut rng = StdRng::seed_from_u64(1);
        let pairs = match setup.protocol {
            Protocol::General => fuzzing::pairs(&setup.keyrings, &mut rng),
            Protocol::Fast | Protocol::Frost => {
                setup.nodes.iter().map(|_| Pairs::new(BTreeSet::new())).collect()
            }
        };
        let start = |pairs| SignerSessions::new([1; 32], MemoryQuota::default(), Arc::new(pairs));
        Self {
            setup,
            bad: usize::from(bad) % setup.nodes.len(),
            is_caller_bad: false,
            refusals: Vec::new(),
            sessions: pairs.into_iter().map(start).collect(),
            faults: Rc::new(RefCell::new(Faults::new(faults))),
            spent: BTreeSet::new(),
            rng,
        }
    }

    /// The reply of the signer at this position, unless it refuses or a message does not decode.
    pub(super) fn ask(&mut self, at: usize, request: &Request) -> Option<Vec<Bytes>> {
        let written = request.to_bytes();
        let (mut extra, mut sent) = (written.clone(), written.clone());
        let has_extra = self.faults.borrow_mut().apply(Tap::Extra, &mut extra);
        self.faults.borrow_mut().apply(Tap::Request, &mut sent);
        self.is_caller_bad |= has_extra || sent != written;
        if has_extra {
            self.serve(at, &extra);
        }
        self.serve(at, &sent)
    }

    fn serve(&mut self, at: usize, request: &[u8]) -> Option<Vec<Bytes>> {
        let (setup, request) = (self.setup, Request::from_bytes(request)?);
        let step = request.step.clone();
        let context = SignerContext {
            me: setup.nodes[at],
            keyring: Some(&setup.keyrings[at]),
            key: KeyId([2; 16]),
            sharing: SharingId([3; 32]),
            committee: &setup.committee,
            share: &setup.shares[at],
            now: Duration::ZERO,
        };
        if at == self.bad {
            let faults = self.faults.clone();
            let lie = move |body: &mut Vec<u8>| {
                faults.borrow_mut().apply(Tap::Body, body);
            };
            let serve = || self.sessions[at].serve(&context, request, &mut self.rng);
            let mut reply = write_reply(&fuzzing::with_lies(lie, serve));
            self.faults.borrow_mut().apply(Tap::Reply, &mut reply);
            return read_reply(&reply)?.ok();
        }
        match self.sessions[at].serve(&context, request, &mut self.rng) {
            Ok(reply) => {
                self.spend_nonce(at, &step, &reply);
                Some(reply)
            }
            Err(refusal) => {
                // Not even a bad caller can set good signers against each other.
                if let Refusal::Barred(node) = refusal {
                    assert_eq!(node, setup.nodes[self.bad], "a good signer was barred");
                }
                self.refusals.push(refusal);
                None
            }
        }
    }

    /// Two signatures with one nonce would give the key away.
    fn spend_nonce(&mut self, at: usize, step: &Step, reply: &[Bytes]) {
        let nonce = match step {
            Step::Finish => &reply[0],
            Step::Begin(offers) | Step::Commit(offers) => {
                &offers.iter().find(|(node, _)| *node == self.setup.nodes[at]).unwrap().1
            }
            _ => return,
        };
        assert!(self.spent.insert((at, nonce[..32].to_vec())), "a nonce was used twice");
    }
}
