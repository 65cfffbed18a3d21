//! Asking for many objects' data keys, in batches of one key and version.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_catalog::Catalog;
use quorate_envelope::{self as envelope, DataKey, KeyVersion};
use quorate_protocol::KeyId;
use quorate_protocol::curve::MAX_BATCH;

use crate::key::BATCH_TIMEOUT;
use crate::{Client, Error, Key};

/// What has become of each object so far, by its position.
#[derive(Default)]
pub(crate) struct DataKeys(BTreeMap<usize, Result<DataKey, Error>>);

/// Objects of one version, as many as fit a request.
pub(crate) struct Batch {
    pub(crate) key: Key,
    pub(crate) positions: Vec<usize>,
}

impl DataKeys {
    /// Sorts objects that name these `versions` into batches. Those of a version that the cluster
    /// does not hold have failed already.
    pub(crate) async fn plan(
        client: &Client,
        versions: &[&KeyVersion],
    ) -> Result<(Self, Vec<Batch>), Error> {
        let cluster = &client.cluster;
        let knows = |catalog: &Catalog, version: &KeyVersion| {
            let id = KeyId(version.id());
            catalog.is_erased(id) || catalog.has_pinned(KeyId(version.key_id()), id)
        };
        let is_known = |catalog: &Catalog| {
            cluster.has_tried_to_sync() && versions.iter().all(|it| knows(catalog, it))
        };
        cluster.learn(is_known).await?;

        let (catalog, mut groups, mut keys) = (cluster.catalog(), BTreeMap::new(), Self::default());
        for (at, version) in versions.iter().enumerate() {
            match find(&catalog, version) {
                Ok(facts) => groups.entry(facts.id).or_insert((facts, Vec::new())).1.push(at),
                Err(error) => drop(keys.0.insert(at, Err(error))),
            }
        }
        let mut batches = Vec::new();
        for (facts, positions) in groups.into_values() {
            let key = Key::new(cluster, facts.clone()).with_timeout(BATCH_TIMEOUT);
            let batch =
                |positions: &[usize]| Batch { key: key.clone(), positions: positions.into() };
            batches.extend(positions.chunks(MAX_BATCH).map(batch));
        }
        Ok((keys, batches))
    }

    /// Takes the outcome of a batch. Its objects fail alone, unless the fault is the cluster's.
    pub(crate) fn add(
        &mut self,
        batch: &Batch,
        outcome: Result<Vec<Result<DataKey, envelope::Error>>, Error>,
    ) -> Result<(), Error> {
        let positions = batch.positions.iter().copied();
        match outcome {
            Ok(keys) => self.0.extend(positions.zip(keys.into_iter().map(|key| Ok(key?)))),
            Err(error) if copy_if_about_key(&error).is_none() => return Err(error),
            Err(error) => self
                .0
                .extend(positions.filter_map(|at| Some((at, Err(copy_if_about_key(&error)?))))),
        }
        Ok(())
    }

    pub(crate) fn in_order(self) -> Vec<Result<DataKey, Error>> {
        self.0.into_values().collect()
    }
}

fn find<'a>(
    catalog: &'a Catalog,
    named: &KeyVersion,
) -> Result<&'a Arc<quorate_catalog::Key>, Error> {
    let (family, id, version) = (KeyId(named.key_id()), KeyId(named.id()), named.number());
    let latest = catalog.latest(family).ok_or_else(|| Error::ForeignKey(named.name().into()))?;
    let fits = |key: &quorate_catalog::Key| {
        key.version == version && key.public.as_curve().map(|it| it.curve()) == Some(named.curve())
    };
    let key = latest.name.clone();
    match (catalog.has_pinned(family, id), catalog.keys.get(&id)) {
        (true, Some(facts)) if fits(facts) => Ok(facts),
        (true, Some(_)) => Err(envelope::Error::AlteredHeader.into()),
        (true, None) => Err(Error::Retired { key, version, is_erased: true }),
        (false, _) => Err(Error::UnknownVersion { key, version }),
    }
}

/// Copies an error that concerns only one key, and so says nothing of the objects of other keys.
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
