//! Using one key.

use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Catalog, KeyState, Operations};
use quorate_protocol::Secret;
use quorate_protocol::rsa;
use quorate_types::{DecryptPadding, Hash, KeyType, SignPadding};
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, Operation};
use quorate_wire::unix_time;
use rand::Rng;

use crate::cluster::Cluster;
use crate::error::Reason;
use crate::partials::{Call, Problem, Solved};
use crate::whole::Whole;
use crate::{ClientString, Error};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a full batch of objects.
pub(crate) const BATCH_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// A key of the cluster. It stays the same key even if its name is later given to another.
#[derive(Clone, Debug)]
pub struct Key {
    pub(crate) cluster: Arc<Cluster>,
    /// The catalog's entry for this version, as it was when it was looked up.
    pub(crate) facts: Arc<quorate_catalog::Key>,
    pub(crate) timeout: Duration,
}

impl Key {
    pub(crate) fn new(cluster: &Arc<Cluster>, facts: Arc<quorate_catalog::Key>) -> Self {
        Self { cluster: cluster.clone(), facts, timeout: DEFAULT_TIMEOUT }
    }

    /// Signs a digest with an RSA key. A restricted grant needs [`Self::sign_any`] instead.
    pub async fn sign(
        &self,
        hash: Hash,
        digest: &[u8],
        padding: SignPadding,
    ) -> Result<Vec<u8>, Error> {
        self.sign_rsa(hash, digest, padding, None).await
    }

    pub(crate) async fn sign_rsa(
        &self,
        hash: Hash,
        digest: &[u8],
        padding: SignPadding,
        whole: Option<Whole<'_>>,
    ) -> Result<Vec<u8>, Error> {
        let key = self.usable_for(Operation::Sign, self.facts.public.as_rsa())?;
        let (block, input) = signing_input(key, hash, digest, padding)?;
        let call = Call { whole, ..self.call(Operation::Sign, input) };
        self.check_whole(whole, call.deadline).await?;
        Ok(call.run((key, &block)).await?.root.into_bytes())
    }

    /// Decrypts. The nodes see neither the ciphertext nor the plaintext.
    pub async fn decrypt(
        &self,
        ciphertext: &[u8],
        padding: &DecryptPadding,
    ) -> Result<Secret, Error> {
        let key = self.usable_for(Operation::Decrypt, self.facts.public.as_rsa())?;
        let (block, unblinder) = key.blind(ciphertext, &mut rand::rng())?;
        let input = Input::RsaDecrypt(block.to_bytes());
        let solved = self.solve(Operation::Decrypt, input, (key, &block)).await?;
        Ok(unblinder.finish(solved.root, padding)?)
    }

    /// Sets how long each call may take, up to an hour. The default is five seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// How long each call with this key may take, retries included.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The key's name in the catalog.
    pub fn name(&self) -> &str {
        &self.facts.name
    }

    /// The key's id, which is the same for all its versions and never given to another key.
    pub fn id(&self) -> [u8; 16] {
        self.facts.family.0
    }

    /// The operations that the key was made for. A client also needs a grant.
    pub fn uses(&self) -> Operations {
        self.facts.uses
    }

    /// The version that this value stands for. It stays the same when the key is rotated.
    pub fn version(&self) -> u32 {
        self.facts.version
    }

    /// The id of this version, which is never given to another version, of this key or any other.
    pub fn version_id(&self) -> [u8; 16] {
        self.facts.id.0
    }

    /// Asks the nodes for every version that has not been erased, oldest first.
    pub async fn versions(&self) -> Result<Vec<Self>, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        Ok(catalog.pinned_versions(self.facts.family).map(|facts| self.with_facts(facts)).collect())
    }

    /// Another version of this key. It asks the nodes only about one that is newer than any known.
    pub async fn at_version(&self, version: u32) -> Result<Self, Error> {
        let family = self.facts.family;
        self.cluster.learn(|it| it.latest(family).is_none_or(|key| key.version >= version)).await?;
        match numbered(&self.cluster.catalog(), &self.facts, version)?[..] {
            [only] => Ok(self.with_facts(only)),
            _ => Err(Error::Refused(Reason::AmbiguousVersion { key: self.name().into(), version })),
        }
    }

    fn with_facts(&self, facts: &Arc<quorate_catalog::Key>) -> Self {
        Self { facts: facts.clone(), ..self.clone() }
    }

    /// The key's type.
    pub fn key_type(&self) -> KeyType {
        self.facts.public.key_type()
    }

    /// The SubjectPublicKeyInfo, in DER. No standard gives ristretto255 one.
    pub fn public_key(&self) -> Option<Vec<u8>> {
        self.facts.public.to_spki()
    }

    /// A curve key's bare public point: for P-256 and P-384 in SEC1, for X25519 as in RFC 7748, and
    /// for Ed25519 as in RFC 8032.
    pub fn public_point(&self) -> Option<Vec<u8>> {
        self.facts.public.as_curve().map(|key| key.to_raw())
    }

    /// The uses of this key for which `client` has no grant.
    pub fn withheld_from(&self, client: ClientString) -> Operations {
        let granted = self.cluster.catalog().granted(client.0, self.facts.family, unix_time());
        self.facts.uses.without(granted)
    }

    /// Gives `public`, which is this key as the type that the operation is built for, if it is one.
    pub(crate) fn usable_for<T>(
        &self,
        operation: Operation,
        public: Option<T>,
    ) -> Result<T, Error> {
        let (key, uses, wanted) = (&self.facts.name, self.facts.uses, Operations::of(operation));
        if !uses.contains(operation) {
            return Err(Error::WrongUse { key: key.clone(), uses, wanted });
        }
        public.ok_or_else(|| {
            Error::Refused(Reason::WrongKeyType { key_type: self.key_type(), wanted })
        })
    }

    /// The catalog as it is now and this version in it, since the key may have moved or gone.
    pub(crate) fn afresh(&self) -> Result<(Arc<Catalog>, Arc<quorate_catalog::Key>), Error> {
        let catalog = self.cluster.catalog();
        match catalog.keys.get(&self.facts.id).cloned() {
            Some(facts) if facts.state == KeyState::Active => Ok((catalog, facts)),
            Some(_) => Err(Error::Deleted(self.name().into())),
            None if catalog.latest(self.facts.family).is_some() => Err(self.retired(true)),
            None => Err(Error::UnknownKey(self.name().into())),
        }
    }

    pub(crate) fn retired(&self, is_erased: bool) -> Error {
        Error::Retired { key: self.name().into(), version: self.version(), is_erased }
    }

    pub(crate) async fn solve<P: Problem + Copy>(
        &self,
        operation: Operation,
        input: Input,
        problem: P,
    ) -> Result<Solved<P::Root>, Error> {
        if self.cluster.backoff.is_on() {
            let call = || async { self.call(operation, input.clone()).run(problem).await };
            return Box::pin(self.cluster.backoff.repeat(call)).await;
        }
        self.call(operation, input).run(problem).await
    }

    fn call(&self, operation: Operation, input: Input) -> Call<'_> {
        let (wanted, started) = (Operations::of(operation), tokio::time::Instant::now());
        Call { key: self, wanted, input, whole: None, started, deadline: started + self.timeout }
    }
}

/// The block whose root is the signature, and the parts from which a node builds it.
pub(crate) fn signing_input(
    key: &rsa::PublicKey,
    hash: Hash,
    digest: &[u8],
    padding: SignPadding,
) -> Result<(rsa::Block, Input), Error> {
    let padding = match padding {
        SignPadding::Pkcs1 => rsa::SignPadding::Pkcs1,
        SignPadding::Pss { salt_len } => {
            let max = key.max_salt_len(hash);
            if salt_len > max {
                return Err(rsa::Error::SaltLength { max, found: salt_len }.into());
            }
            let mut salt = vec![0; salt_len];
            rand::rng().fill_bytes(&mut salt);
            rsa::SignPadding::Pss { salt }
        }
    };
    let block = key.signature_block(hash, digest, &padding)?;
    Ok((block, Input::RsaSign(pb::RsaSign::new(hash, digest, padding))))
}

/// The version of `key` that has this number. Merging a fork can leave more than one.
pub(crate) fn numbered<'a>(
    catalog: &'a Catalog,
    key: &quorate_catalog::Key,
    version: u32,
) -> Result<Vec<&'a Arc<quorate_catalog::Key>>, Error> {
    let latest = catalog.latest(key.family).ok_or_else(|| Error::UnknownKey(key.name.clone()))?;
    let found = catalog.pinned_versions(key.family).filter(|each| each.version == version);
    let (found, key) = (found.collect::<Vec<_>>(), key.name.clone());
    match found.is_empty() {
        false => Ok(found),
        true if (1..latest.version).contains(&version) => {
            Err(Error::Retired { key, version, is_erased: true })
        }
        true => Err(Error::UnknownVersion { key, version }),
    }
}
