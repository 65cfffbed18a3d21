//! Getting objects' data keys, without the nodes seeing either the wraps or the keys.

use std::io::Read;

use quorate_envelope::{self as envelope, DataKey, Decryptor, Head, Recipient, Wrap};
use quorate_protocol::KeyId;
use quorate_protocol::curve::{self, Exchange, Peer, Unwrapping};
use quorate_wire::pb::Operation;
use quorate_wire::pb::use_request::Input;
use quorate_wire::unix_time;

use crate::data_keys::DataKeys;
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
    async fn unwrap(
        &self,
        wraps: &[&Wrap],
    ) -> Result<Vec<Result<DataKey, envelope::Error>>, Error> {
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
        Ok(keys.into_iter().map(|key| key.ok_or(envelope::Error::AlteredHeader)).collect())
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
        let versions: Vec<_> = wraps.iter().map(|wrap| wrap.version()).collect();
        let (mut keys, batches) = DataKeys::plan(self, &versions).await?;
        for batch in batches {
            let wraps: Vec<_> = batch.positions.iter().map(|at| wraps[*at]).collect();
            keys.add(&batch, batch.key.unwrap(&wraps).await)?;
        }
        Ok(keys.in_order())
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
