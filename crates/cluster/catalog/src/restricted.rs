//! How a restricted grant keeps its client's other grants from getting around it.

use aws_lc_rs::digest::{SHA256, digest};
use imbl::{OrdMap, OrdSet};
use quorate_protocol::KeyId;

use crate::pb::Operation;
use crate::{Catalog, Client, Key, PublicKey, Reach, Terms};

/// The keys that have a private key in common, as when one file is imported under two names.
#[derive(Clone, Debug, Default)]
pub(super) struct Twins {
    /// By the hash of a modulus or a point.
    by_public: OrdMap<Vec<u8>, OrdSet<KeyId>>,
    /// Only for the few keys that have a twin, so that the data path looks at nothing else.
    of: OrdMap<KeyId, OrdSet<KeyId>>,
}

impl Twins {
    /// Takes note of a version that is pinned.
    pub(super) fn note(&mut self, family: KeyId, public: &PublicKey) {
        let bytes = public.as_rsa().map_or_else(|| public.to_bytes(), |key| key.modulus());
        let alike = self.by_public.entry(digest(&SHA256, &bytes).as_ref().into()).or_default();
        for twin in alike.iter().filter(|twin| **twin != family) {
            self.of.entry(*twin).or_default().insert(family);
            self.of.entry(family).or_default().insert(*twin);
        }
        alike.insert(family);
    }
}

impl Catalog {
    /// Whether a restricted grant puts the client's grant with this reach out of force on `key`.
    ///
    /// One that covers a key, expired or not, is the client's only way to sign with it, and ends
    /// its right to decrypt. Among several, the closest counts.
    pub fn overrules(
        &self,
        client: &Client,
        key: &Key,
        operation: Operation,
        reach: &Reach,
    ) -> bool {
        self.ruling(client, key, operation)
            .is_some_and(|ruling| ruling.is_none_or(|(other, _)| other != *reach))
    }

    /// The restricted grant that binds the client on `key`, expired or not, or a fence if one on a
    /// twin does.
    pub fn restriction_on(&self, client: &Client, key: &Key) -> Option<Terms> {
        let ruling = self.ruling(client, key, Operation::Sign)?;
        Some(ruling.map_or_else(Terms::fence, |(_, terms)| terms.clone()))
    }

    /// `None` if no restricted grant has a say. Otherwise the one that counts, if any does.
    pub(super) fn ruling<'a>(
        &self,
        client: &'a Client,
        key: &Key,
        operation: Operation,
    ) -> Option<Option<(Reach, &'a Terms)>> {
        if !client.was_restricted || !can_sign(operation) {
            return None;
        }
        let restriction = |key: &Key| {
            let signs = key.uses.contains(Operation::Sign);
            client.closest(key, Operation::Sign, |terms| signs && terms.only.is_some())
        };
        if let Some(own) = restriction(key) {
            return Some((operation == Operation::Sign).then_some(own));
        }
        let mut twins = self.twins.of.get(&key.family)?.iter().filter_map(|it| self.latest(*it));
        twins.any(|twin| restriction(twin).is_some()).then_some(None)
    }

    /// Whether a grant could sign with a key in `reach`, or with its twin, if no restricted one
    /// were there. The clock has no part in this, so all ledgers agree.
    pub fn is_other_way(
        &self,
        reach: &Reach,
        (other, may, terms): (&Reach, Operation, &Terms),
    ) -> bool {
        let overlaps = || match (reach, other) {
            (Reach::Pattern(one), Reach::Pattern(other)) if may_overlap(one, other) => true,
            (Reach::Key(one), Reach::Key(other)) if one == other => true,
            (Reach::Key(id), pattern @ Reach::Pattern(_))
            | (pattern @ Reach::Pattern(_), Reach::Key(id))
                if self.latest(*id).is_some_and(|key| pattern.covers(key)) =>
            {
                true
            }
            _ => self.twins.of.iter().any(|(family, twins)| {
                let covers = |it: &Reach, id| self.latest(id).is_some_and(|key| it.covers(key));
                covers(reach, *family) && twins.iter().any(|twin| covers(other, *twin))
            }),
        };
        can_sign(may) && !terms.is_fence() && overlaps()
    }
}

/// An RSA key that decrypts will sign too, since nodes cannot see what they decrypt.
fn can_sign(operation: Operation) -> bool {
    matches!(operation, Operation::Sign | Operation::Decrypt)
}

/// False only if the patterns begin or end so that no name can fit both.
fn may_overlap(one: &str, other: &str) -> bool {
    fn agree(pairs: impl Iterator<Item = (u8, u8)>) -> bool {
        pairs
            .take_while(|(a, b)| *a != b'*' && *b != b'*')
            .all(|(a, b)| a == b || [a, b].contains(&b'?'))
    }
    agree(one.bytes().zip(other.bytes())) && agree(one.bytes().rev().zip(other.bytes().rev()))
}
