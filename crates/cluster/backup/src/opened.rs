//! A backup whose shares have been decrypted and checked.

use std::collections::{HashMap, HashSet};

use quorate_catalog::{Key, Operations, PublicKey};
use quorate_envelope::UpdateToken;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::scheme::Dealt;
use quorate_protocol::{KeyId, NodeId, Secret, Shape};

use crate::Error;

pub(crate) const OTHER_KEY: Error =
    Error::Damaged("shares do not give the key that its catalog names");

/// The decrypted and checked shares of a backup's key versions.
#[derive(Default)]
pub struct Opened {
    versions: Vec<Version>,
    positions: HashMap<KeyId, usize>,
    /// The nodes whose part has a share that is wrong or does not decrypt.
    pub spoiled_by: Vec<NodeId>,
}

struct Version {
    key: Key,
    commitments: Vec<u8>,
    /// Exactly enough, by rising index.
    shares: Vec<(u8, Secret)>,
}

impl Opened {
    /// The backup's own by name and oldest first, and then those that tokens added.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Key> {
        self.versions.iter().map(|version| &version.key)
    }

    /// The catalog's entry for a version that was opened.
    pub fn version(&self, id: KeyId) -> Option<&Key> {
        Some(&self.versions[*self.positions.get(&id)?].key)
    }

    /// Adds the version that each rotation token leads to. Tokens come in any order, and one that
    /// leads to a version from before the backup is passed over.
    pub fn bring_forward(&mut self, tokens: &[UpdateToken]) -> Result<(), Error> {
        let (mut newest, mut numbers) = (HashMap::<_, u32>::new(), HashSet::new());
        for key in self.versions() {
            let number = newest.entry(key.family.0).or_default();
            *number = key.version.max(*number);
            numbers.insert((key.family.0, key.version));
        }
        let mut tokens = Vec::from_iter(tokens);
        tokens.sort_by_key(|token| token.target().number());
        for token in tokens {
            let (target, (delta, public)) = (token.target(), token.step());
            let (id, version) = (KeyId(target.id()), target.number());
            let stray = || Error::StrayToken { key: target.name().into(), version };
            if let Some(known) = self.version(id) {
                (known.public.as_curve() == Some(public)).then_some(()).ok_or_else(stray)?;
                continue;
            }
            if numbers.contains(&(target.key_id(), version)) {
                return Err(Error::RivalToken { key: target.name().into(), version });
            }
            let is_source = |key: &&Key| {
                (key.family.0, key.version, key.uses)
                    == (target.key_id(), token.source().number(), Operations::STORAGE)
            };
            let Some(source) = self.version(KeyId(token.source().id())).filter(is_source) else {
                let is_past = newest.get(&target.key_id()).is_some_and(|it| version < *it);
                is_past.then_some(()).ok_or_else(stray)?;
                continue;
            };
            let (commitments, shares) = self.sharing(source);
            let next = delta.next_version((commitments, &shares), public, &mut rand::rng());
            let Dealt { public: commitments, shares } = next.map_err(|_| stray())?;
            let public = PublicKey::Curve(public.clone());
            let key = Key {
                id,
                version,
                public,
                retires_at: None,
                certificates: Vec::new(),
                ..source.clone()
            };
            numbers.insert((key.family.0, version));
            self.add(key, commitments, (1..).zip(shares).collect());
        }
        Ok(())
    }

    /// Puts one of its versions together, splits it for a new committee, and forgets it.
    pub fn redeal(&self, key: &Key, shape: Shape) -> Result<Dealt, Error> {
        let ((public, shares), rng) = (self.sharing(key), &mut rand::rng());
        let dealt = match &key.public {
            PublicKey::Rsa(key) => key.redeal(public, &shares, shape, rng).ok(),
            PublicKey::Curve(key) => key.curve().redeal(public, &shares, shape, rng).ok(),
            PublicKey::Unborn(_) => None,
        };
        dealt.ok_or(OTHER_KEY)
    }

    /// Whether it has the private half of one of its versions. Opening has shown that for a curve
    /// key. An RSA key has to be put together.
    pub fn holds(&self, key: &Key) -> bool {
        key.public.as_rsa().is_none() || self.redeal(key, key.placement().committee.shape()).is_ok()
    }

    pub(crate) fn add(&mut self, key: Key, commitments: Vec<u8>, shares: Vec<(u8, Secret)>) {
        self.positions.insert(key.id, self.versions.len());
        self.versions.push(Version { key, commitments, shares });
    }

    pub(crate) fn sharing(&self, key: &Key) -> (&[u8], Vec<(u8, &Secret)>) {
        let Version { commitments, shares, .. } = &self.versions[self.positions[&key.id]];
        (commitments, shares.iter().map(|(index, share)| (*index, share)).collect())
    }
}
