//! The data keys of named objects, from the verified OPRF.

use std::io::Read;

use quorate_envelope::{
    self as envelope, DataKey, Decryptor, Head, KeyVersion, NamedSealer, Salt, SaltedName,
};
use quorate_protocol::Secret;
use quorate_wire::pb::Operation;

use crate::data_keys::DataKeys;
use crate::key::BATCH_TIMEOUT;
use crate::{Client, Error, Key};

impl Key {
    /// Fresh keys for 1 to 1,024 objects with these names, in one round trip. The key must be for
    /// the OPRF. The nodes see neither the names nor the keys.
    pub async fn named_sealers(&self, names: &[&[u8]]) -> Result<Vec<NamedSealer>, Error> {
        let version = self.oprf_version()?;
        let names = names.iter().map(|name| SaltedName::new(&version, name));
        let names = names.collect::<Result<Vec<_>, _>>()?;
        let key = self.clone().with_timeout(self.timeout.max(BATCH_TIMEOUT));
        let outputs = key.outputs(names.iter().map(SaltedName::input).collect()).await?;
        Ok(names.into_iter().zip(&outputs).map(|(name, it)| name.into_sealer(it)).collect())
    }

    /// Opens the object that was written under `name` with this key, and refuses any other. It
    /// blocks while it reads the first 512 bytes.
    pub async fn decrypt_named<R: Read>(
        &self,
        mut input: R,
        name: &[u8],
    ) -> Result<Decryptor<R>, Error> {
        let (salt, body) = match Head::read(&mut input)? {
            Head::Named(salt, body) if salt.version().key_id() == self.id() => (salt, body),
            _ => return Err(envelope::Error::OtherKey(self.name().into()).into()),
        };
        let key = open(((&salt, name), self.oprf(&salt.input(name)).await?))?;
        Ok(Decryptor::new(input, &body, &key, name)?)
    }

    /// This key as named objects refer to it. It must be for the OPRF.
    pub fn oprf_version(&self) -> Result<KeyVersion, Error> {
        let curve = self.usable_for(Operation::Oprf, self.facts.public.as_curve())?.curve();
        let version = (self.version(), self.version_id());
        Ok(KeyVersion::new((self.name(), self.id()), version, curve)
            .expect("the catalog has checked an OPRF key's name and curve"))
    }

    async fn outputs(&self, inputs: Vec<Vec<u8>>) -> Result<Vec<Secret>, Error> {
        self.oprf_batch(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>()).await
    }
}

impl Client {
    /// As [`Self::unwrap`], for named objects: each is its salt, and the name to open it under.
    /// Any key will do, so check [`Salt::version`] first if it matters who wrote them.
    pub async fn open_named(
        &self,
        objects: &[(&Salt, &[u8])],
    ) -> Result<Vec<Result<DataKey, Error>>, Error> {
        let versions: Vec<_> = objects.iter().map(|(salt, _)| salt.version()).collect();
        let (mut keys, batches) = DataKeys::plan(self, &versions).await?;
        for batch in batches {
            let objects: Vec<_> = batch.positions.iter().map(|at| objects[*at]).collect();
            let inputs = objects.iter().map(|(salt, name)| salt.input(name)).collect();
            let outputs = batch.key.outputs(inputs).await;
            keys.add(&batch, outputs.map(|it| objects.into_iter().zip(it).map(open).collect()))?;
        }
        Ok(keys.in_order())
    }
}

/// The output is verified, so if it does not fit, no node is to blame.
fn open(((salt, name), output): ((&Salt, &[u8]), Secret)) -> Result<DataKey, envelope::Error> {
    salt.open(&output).ok_or(match name {
        [] => envelope::Error::NameNeeded,
        _ => envelope::Error::WrongName,
    })
}
