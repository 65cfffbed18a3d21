//! A whole backup: a line that names the format, the catalog and the nodes' parts, and a checksum.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use prost::Message;
use quorate_catalog::{Catalog, Key, KeyState, Ledger, PublicKey};
use quorate_protocol::KeyId;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::epoch::Placement;
use quorate_wire::{pb, printable};

use crate::opened::OTHER_KEY;
use crate::{Error, Identities, Opened, Part};

const FORMAT: &[u8] = b"quorate-backup ";
const HEADER: &[u8] = b"quorate-backup 1\n";

/// A backup that has enough shares of every live version, as far as can be told without opening it.
pub struct Archive {
    pub unix_time: u64,
    ledger: Ledger,
    parts: Vec<Part>,
    sharings: HashMap<KeyId, Sharing>,
}

/// The best that the parts hold of one version.
struct Sharing {
    threshold: u8,
    wanted: usize,
    /// The position of a part, and of the share in it, by rising index.
    places: Vec<(usize, usize)>,
}

/// What a backup has of one version.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// How many shares of one epoch the backup holds.
    pub shares: usize,
    pub threshold: u8,
    /// See [`shares_wanted`].
    pub wanted: usize,
}

impl Archive {
    /// The parts have been verified against the ledger's catalog.
    pub fn new(unix_time: u64, ledger: Ledger, parts: Vec<Part>) -> Result<Self, Error> {
        let mut places = HashMap::<&[u8], Vec<_>>::new();
        for (at, part) in parts.iter().enumerate() {
            for (position, share) in part.shares().iter().enumerate() {
                places.entry(&share.key).or_default().push((at, position));
            }
        }
        let best = |key: &Key| {
            let places = places.get(&key.id.0[..]).map_or(&[][..], Vec::as_slice);
            Ok((key.id, best_sharing(key, &parts, places)?))
        };
        let sharings: HashMap<_, _> =
            versions_to_back_up(ledger.catalog()).map(best).collect::<Result<_, Error>>()?;
        // With nothing to decrypt, it would open with any identity.
        if sharings.is_empty() {
            return Err(Error::NoKeys);
        }
        Ok(Self { unix_time, ledger, parts, sharings })
    }

    /// Parses and checks a backup's file, without decrypting any share.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        if !bytes.starts_with(HEADER) {
            let is_newer =
                bytes.strip_prefix(FORMAT).is_some_and(|rest| matches!(rest, [b'2'..=b'9', ..]));
            return Err(if is_newer { Error::Newer } else { Error::NotABackup });
        }
        let summed = bytes.split_last_chunk::<SHA256_OUTPUT_LEN>();
        let summed = summed.filter(|(content, sum)| digest(&SHA256, content).as_ref() == *sum);
        let body = summed.and_then(|(content, _)| content.strip_prefix(HEADER));
        let body = body.ok_or(Error::Damaged("it is cut short or altered"))?;
        let backup = pb::Backup::decode(body).map_err(|_| Error::Damaged("it is malformed"))?;
        let ledger = Ledger::continued(None, backup.catalog).map_err(|error| match error {
            quorate_catalog::ChangeError::Newer => Error::Newer,
            _ => Error::Damaged("its catalog does not verify"),
        })?;
        if ledger.is_forked() {
            return Err(Error::Damaged("its catalog has forked"));
        }
        let parts = backup.parts.into_iter().map(|part| Part::verify(part, ledger.catalog()));
        let parts = parts.collect::<Result<_, _>>()?;
        Self::new(backup.unix_time, ledger, parts)
    }

    /// The backup's file, with its header and checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let backup = pb::Backup {
            unix_time: self.unix_time,
            catalog: self.ledger.history().cloned().collect(),
            parts: self.parts.iter().map(|part| part.signed.clone()).collect(),
        };
        let mut bytes = [HEADER, &backup.encode_to_vec()].concat();
        bytes.extend(digest(&SHA256, &bytes).as_ref());
        bytes
    }

    /// The catalog as it was when the backup was made.
    pub fn catalog(&self) -> &Catalog {
        self.ledger.catalog()
    }

    /// The fingerprint is the hash of the catalog's latest change. It stands for the whole backup,
    /// since the catalog lists each version with its public key, and shares must fit that.
    pub fn check_fingerprint(&self, expected: &str) -> Result<(), Error> {
        let (expected, found) = (expected.trim(), self.catalog().head.to_string());
        if expected.len() != found.len() || !expected.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(Error::NotAFingerprint);
        }
        expected.eq_ignore_ascii_case(&found).then_some(()).ok_or(Error::OtherFingerprint)
    }

    /// The key versions that the backup holds, by name, and oldest first.
    pub fn versions(&self) -> impl Iterator<Item = &Key> {
        versions_to_back_up(self.catalog())
    }

    /// The versions in use that it has no shares of, since HSMs hold them.
    pub fn left_out(&self) -> impl Iterator<Item = &Key> {
        let catalog = self.catalog();
        let versions = catalog.keys_by_name().flat_map(|key| catalog.pinned_versions(key.family));
        versions.filter(|key| key.placement().is_final()).map(|key| &**key)
    }

    /// How many shares the backup holds of one of its [`Self::versions`], and how many it should.
    pub fn count(&self, key: &Key) -> Count {
        let Sharing { threshold, wanted, ref places } = self.sharings[&key.id];
        Count { shares: places.len(), threshold, wanted }
    }

    /// The versions of which it has fewer shares than a complete backup does.
    pub fn short_versions(&self) -> impl Iterator<Item = &Key> {
        self.versions().filter(|key| !self.sharings[&key.id].is_complete())
    }

    /// The versions in `older` that would be lost if this backup took its place. Those that its own
    /// cluster has erased are meant to go.
    pub fn lacks<'a>(&self, older: &'a Self) -> impl Iterator<Item = &'a Key> {
        let catalog = self.catalog();
        let is_erased = |id| catalog.cluster == older.catalog().cluster && catalog.is_erased(id);
        older
            .versions()
            .filter(move |key| !self.sharings.contains_key(&key.id) && !is_erased(key.id))
    }

    /// Fails unless it has shares of a key with this name.
    pub fn require_key(&self, name: &str) -> Result<(), Error> {
        let catalog = self.catalog();
        let key = catalog.key_named(name).filter(|key| key.state != KeyState::Pending);
        let key = key.ok_or_else(|| Error::UnknownKey(printable(name)))?;
        if key.placement().is_final() { Err(Error::left_out(key)) } else { Ok(()) }
    }

    /// Decrypts and checks every share, and puts no key together.
    pub fn open(&self, identities: &Identities) -> Result<Opened, Error> {
        self.open_versions(identities, self.versions())
    }

    /// As [`Self::open`], telling `on_progress` how many versions have been checked.
    pub fn open_with_progress(
        &self,
        identities: &Identities,
        on_progress: impl Fn(usize),
    ) -> Result<Opened, Error> {
        let counted = self.versions().enumerate().inspect(|(done, _)| on_progress(*done));
        self.open_versions(identities, counted.map(|(_, key)| key))
    }

    /// As [`Self::open`] for one key, whatever state the others are in.
    pub fn open_key(&self, identities: &Identities, name: &str) -> Result<Opened, Error> {
        self.require_key(name)?;
        self.open_versions(identities, self.versions().filter(|key| key.name == name))
    }

    fn open_versions<'a>(
        &self,
        identities: &Identities,
        versions: impl Iterator<Item = &'a Key>,
    ) -> Result<Opened, Error> {
        let (found, mut secrets): (Vec<_>, Vec<_>) =
            self.parts.iter().map(|part| part.open(identities)).unzip();
        let needed = self.catalog().recovery.as_ref().map_or(0, |recovery| recovery.threshold);
        if let Some(found) = found.into_iter().max().filter(|found| *found < needed as usize) {
            return Err(Error::TooFewIdentities { found, needed });
        }
        let mut opened = Opened::default();
        for key in versions {
            let (Sharing { threshold, places, .. }, scheme) =
                (&self.sharings[&key.id], key.public.scheme());
            let (mut public, mut good) = (Vec::new(), Vec::new());
            for &(at, position) in places {
                let share = &self.parts[at].shares()[position];
                let (index, secret) = (share.index as u8, secrets[at][position].take());
                public.clone_from(&share.commitments);
                match secret.filter(|secret| scheme.check_share(&public, index, secret).is_ok()) {
                    Some(secret) => good.push((index, secret)),
                    None if opened.spoiled_by.contains(&self.parts[at].node) => {}
                    None => opened.spoiled_by.push(self.parts[at].node),
                }
            }
            if good.len() < (*threshold).into() {
                return Err(Error::TooFewShares {
                    key: key.name.clone(),
                    found: good.len(),
                    needed: *threshold,
                });
            }
            if let PublicKey::Curve(key) = &key.public
                && key.curve().public_key_of(&public).as_ref() != Ok(key)
            {
                return Err(OTHER_KEY);
            }
            good.truncate((*threshold).into());
            opened.add(key.clone(), public, good);
        }
        Ok(opened)
    }
}

impl Sharing {
    fn is_complete(&self) -> bool {
        self.places.len() >= self.wanted
    }
}

/// How many shares a complete backup has: `min(n, 2k-1)`, where `n` counts those outside HSMs. Nobody
/// can check a share without the keyholders, and of `2k-1`, `k` are good whatever bad nodes sent.
pub fn shares_wanted(placement: &Placement) -> usize {
    let shape = placement.committee.shape();
    placement.dealers().count().clamp(shape.threshold().into(), shape.multipliers().into())
}

/// Every pinned version that has enough shares outside HSMs: by name, and oldest first.
pub fn versions_to_back_up(catalog: &Catalog) -> impl Iterator<Item = &Key> {
    let versions = catalog.keys_by_name().flat_map(|key| catalog.versions(key.family));
    versions
        .filter(|key| key.state != KeyState::Pending && !key.placement().is_final())
        .map(|key| &**key)
}

/// Picks the sharing with most to spare, among those of which `k` members of one of the key's
/// committees each hold their own share. One of those members is good, so its commitments are the
/// true ones.
fn best_sharing(key: &Key, parts: &[Part], places: &[(usize, usize)]) -> Result<Sharing, Error> {
    let share = |&(at, position): &(usize, usize)| &parts[at].shares()[position];
    let scheme = key.public.scheme();
    let mut candidates = Vec::new();
    for placement @ Placement { committee, .. } in &key.placements {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for place in places {
            let pb::BackupShare { sharing, index, commitments, .. } = share(place);
            if committee.index_of(parts[place.0].node).map(u32::from) == Some(*index) {
                alike.entry((sharing, commitments)).or_default().push(*place);
            }
        }
        for ((_, commitments), mut places) in alike {
            places.sort_by_key(|place| share(place).index);
            places.dedup_by_key(|place| share(place).index);
            if scheme.shape(commitments) == Ok(committee.shape()) {
                let threshold = committee.shape().threshold();
                candidates.push(Sharing { threshold, wanted: shares_wanted(placement), places });
            }
        }
    }
    match candidates
        .into_iter()
        .max_by_key(|it| (it.is_complete(), it.places.len() as isize - isize::from(it.threshold)))
    {
        Some(best) if best.places.len() >= best.threshold.into() => Ok(best),
        best => Err(Error::TooFewShares {
            key: key.name.clone(),
            found: best.map_or(0, |best| best.places.len()),
            needed: key.placement().committee.shape().threshold(),
        }),
    }
}
