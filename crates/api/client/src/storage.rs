//! Getting objects' data keys, without the nodes seeing either the wraps or the keys.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use quorate_catalog::Catalog;
use quorate_envelope::{self as envelope, DataKey, Decryptor, Head, KeyVersion, Recipient, Wrap};
use quorate_protocol::KeyId;
use quorate_protocol::curve::{self, Exchange, MAX_BATCH, Peer, Unwrapping};
use quorate_wire::pb::Operation;
use quorate_wire::pb::use_request::Input;
use quorate_wire::unix_time;

use crate::key::DEFAULT_TIMEOUT;
use crate::partials::Solved;
use crate::{Client, Error, Key, Verdict};

impl Key {
    /// All that a writer needs in order to encrypt to this version, with no cluster at hand. Take
    /// the key from [`Client::current_key`], since another may be of a version that is gone.
    pub fn recipient(&self) -> Result<Recipient, Error> {
        let public = self.usable_for(Operation::Storage, self.facts.public.as_curve())?;
        if self.afresh()?.1.is_retired(unix_time()) {
            return Err(self.retired(false));
        }
        Ok(recipient(&self.facts, (self.facts.version, self.facts.id), public))
    }

    /// A key is tried against its wrap's commitment. Only for those that fail does the two-point
    /// check then tell a bad node from an altered wrap.
    async fn unwrap(&self, wraps: &[&Wrap]) -> Result<Vec<Option<DataKey>>, Error> {
        let key = self.usable_for(Operation::Storage, self.facts.public.as_curve())?;
        let points: Vec<_> = wraps.iter().map(|wrap| wrap.point()).collect();
        let blind = || Unwrapping::begin(key.curve(), &points, &mut rand::rng());
        let request = self.cluster.compute(points.len(), blind)?;
        let input = Input::Storage(request.points().to_vec());
        let Solved { root, by } = self.solve(Operation::Storage, input, (key, &request)).await?;
        let secrets = root.into_secrets();
        let mut keys: Vec<_> = wraps.iter().zip(&secrets).map(|(it, s)| it.open(s)).collect();

        let doubtful: Vec<_> = (0..wraps.len()).filter(|at| keys[*at].is_none()).collect();
        if !doubtful.is_empty() {
            let peers = doubtful.iter().map(|at| Peer::from_raw(key.curve(), points[*at], None));
            let peers = peers.collect::<Result<Vec<_>, _>>()?;
            let blind = || Exchange::evaluate(key, &peers, &mut rand::rng());
            let exchange = self.cluster.compute(peers.len(), blind)?;
            for (at, secret) in doubtful.iter().zip(self.multiply(exchange).await?) {
                keys[*at] = wraps[*at].open(&secret);
            }
        }
        // One of the first nodes has lied, and the check caught it only if it lied again.
        if doubtful.iter().any(|at| keys[*at].is_some())
            && !by.iter().any(|node| self.cluster.channel(node).is_culprit())
        {
            by.iter().for_each(|node| self.cluster.blame(node, self.name(), Verdict::Suspect));
        }
        Ok(keys)
    }
}

impl Client {
    /// Opens an object that has its wrap in front. It blocks while it reads the first 512 bytes.
    pub async fn decrypt<R: Read>(
        &self,
        mut input: R,
        context: &[u8],
    ) -> Result<Decryptor<R>, Error> {
        let (wrap, body) = Head::read(&mut input)?.whole()?;
        let key = self.unwrap(&[&wrap]).await?.remove(0)?;
        Ok(Decryptor::new(input, &body, &key, context)?)
    }

    /// The data keys of any number of wraps, for any keys and versions, in one round trip for each
    /// 1,024. A wrap fails alone, unless the fault is the cluster's.
    pub async fn unwrap(&self, wraps: &[&Wrap]) -> Result<Vec<Result<DataKey, Error>>, Error> {
        let knows = |catalog: &Catalog, version: &KeyVersion| {
            let id = KeyId(version.id());
            catalog.is_erased(id) || catalog.has_pinned(KeyId(version.key_id()), id)
        };
        let is_known = |catalog: &Catalog| {
            self.cluster.has_tried_to_sync() && wraps.iter().all(|it| knows(catalog, it.version()))
        };
        self.cluster.learn(is_known).await?;

        let (catalog, mut groups) = (self.cluster.catalog(), BTreeMap::new());
        let mut results = BTreeMap::new();
        for (at, wrap) in wraps.iter().enumerate() {
            match find(&catalog, wrap) {
                Ok(facts) => groups.entry(facts.id).or_insert((facts, Vec::new())).1.push(at),
                Err(error) => drop(results.insert(at, Err(error))),
            }
        }
        for (facts, positions) in groups.into_values() {
            let (cluster, facts) = (self.cluster.clone(), facts.clone());
            let key = Key { cluster, facts, timeout: 6 * DEFAULT_TIMEOUT };
            for batch in positions.chunks(MAX_BATCH) {
                match key.unwrap(&batch.iter().map(|at| wraps[*at]).collect::<Vec<_>>()).await {
                    Ok(keys) => {
                        let altered = || envelope::Error::AlteredHeader.into();
                        let keys = keys.into_iter().map(|key| key.ok_or_else(altered));
                        results.extend(batch.iter().copied().zip(keys));
                    }
                    Err(error) if copy_if_about_key(&error).is_none() => return Err(error),
                    Err(error) => {
                        let each = |at: &usize| Some((*at, Err(copy_if_about_key(&error)?)));
                        results.extend(batch.iter().filter_map(each));
                    }
                }
            }
        }
        Ok(results.into_values().collect())
    }
}

/// The recipient for a version of the storage key `key`.
pub(crate) fn recipient(
    key: &quorate_catalog::Key,
    (number, id): (u32, KeyId),
    public: &curve::PublicKey,
) -> Recipient {
    Recipient::new((&key.name, key.family.0), (number, id.0), public.clone())
        .expect("the catalog has checked a storage key's name and curve")
}

fn find<'a>(catalog: &'a Catalog, wrap: &Wrap) -> Result<&'a Arc<quorate_catalog::Key>, Error> {
    let named = wrap.version();
    let (family, id, version) = (KeyId(named.key_id()), KeyId(named.id()), named.number());
    let latest = catalog.latest(family).ok_or_else(|| Error::ForeignKey(named.name().into()))?;
    let fits = |key: &quorate_catalog::Key| {
        key.version == version && key.public.as_curve().map(|it| it.curve()) == Some(wrap.curve())
    };
    let key = latest.name.clone();
    match (catalog.has_pinned(family, id), catalog.keys.get(&id)) {
        (true, Some(facts)) if fits(facts) => Ok(facts),
        (true, Some(_)) => Err(envelope::Error::AlteredHeader.into()),
        (true, None) => Err(Error::Retired { key, version, is_erased: true }),
        (false, _) => Err(Error::UnknownVersion { key, version }),
    }
}

/// Copies an error that concerns only one key, and so says nothing of the wraps for other keys.
fn copy_if_about_key(error: &Error) -> Option<Error> {
    Some(match error {
        Error::Deleted(key) => Error::Deleted(key.clone()),
        Error::UnknownKey(key) => Error::ForeignKey(key.clone()),
        &Error::Denied { ref key, wanted } => Error::Denied { key: key.clone(), wanted },
        &Error::WrongUse { ref key, uses, wanted } => {
            Error::WrongUse { key: key.clone(), uses, wanted }
        }
        &Error::Retired { ref key, version, is_erased } => {
            Error::Retired { key: key.clone(), version, is_erased }
        }
        _ => return None,
    })
}
