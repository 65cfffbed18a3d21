//! How a restricted grant keeps its client's other grants from getting around it.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use imbl::{OrdMap, OrdSet};
use quorate_protocol::KeyId;

use crate::pb::Operation;
use crate::{Catalog, Client, Key, PublicKey, Reach, Terms};

/// The keys that have a private key in common, as when one file is imported under two names.
#[derive(Clone, Debug, Default)]
pub(super) struct Twins {
    /// By the hash of a modulus or a point.
    by_public: OrdMap<[u8; 32], OrdSet<KeyId>>,
    /// The hashes that each key shares with others. Only the few keys that have a twin are here, so
    /// that the data path looks at nothing else.
    shared_by: OrdMap<KeyId, OrdSet<[u8; 32]>>,
}

impl Twins {
    /// Takes note of a version that is pinned.
    pub(super) fn note(&mut self, family: KeyId, public: &PublicKey) {
        let bytes = public.as_rsa().map_or_else(|| public.to_bytes(), |key| key.modulus());
        let hash = digest(&SHA256, &bytes).as_ref().try_into().expect("it has 32 bytes");
        let alike = self.by_public.entry(hash).or_default();
        alike.insert(family);
        let new_twins = match alike.len() {
            1 => Vec::new(),
            2 => alike.iter().copied().collect(),
            _ => vec![family],
        };
        for twin in new_twins {
            self.shared_by.entry(twin).or_default().insert(hash);
        }
    }

    /// The key's twins.
    fn of(&self, family: KeyId) -> impl Iterator<Item = &KeyId> {
        let hashes = self.shared_by.get(&family).into_iter().flatten();
        hashes.flat_map(|hash| &self.by_public[hash]).filter(move |twin| **twin != family)
    }

    /// Each set of keys that have one private key.
    fn groups(&self) -> impl Iterator<Item = &OrdSet<KeyId>> {
        let hashes: BTreeSet<_> = self.shared_by.values().flatten().collect();
        hashes.into_iter().map(|hash| &self.by_public[hash])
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

    /// The keys that have a twin, which a restricted grant can bind without covering them.
    pub fn keys_with_twins(&self) -> impl Iterator<Item = KeyId> {
        self.twins.shared_by.keys().copied()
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
        let mut twins = self.twins.of(key.family).filter_map(|it| self.latest(*it));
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
            _ => self.twins.groups().any(|twins| {
                let covers = |it: &Reach| {
                    twins.iter().any(|id| self.latest(*id).is_some_and(|key| it.covers(key)))
                };
                covers(reach) && covers(other)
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

#[cfg(test)]
mod tests {
    use quorate_protocol::rsa;

    use super::*;

    #[test]
    fn copies_of_one_key_all_find_each_other_and_take_one_entry_each() {
        let public = |byte| PublicKey::Rsa(rsa::PublicKey::new(&[byte; 256], &[1, 0, 1]).unwrap());
        let (mut twins, id) = (Twins::default(), |number| KeyId([number; 16]));
        twins.note(id(0), &public(0xc7));
        (1..=100).for_each(|number| twins.note(id(number), &public(0xc5)));
        assert_eq!([0, 1, 2, 100].map(|number| twins.of(id(number)).count()), [0, 99, 99, 99]);
        assert_eq!(twins.shared_by.values().map(OrdSet::len).sum::<usize>(), 100);
        assert_eq!(twins.groups().count(), 1);
    }
}
