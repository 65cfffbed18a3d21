//! ECDSA and Ed25519, in which this caller carries the nodes' messages to each other.
//!
//! A [`Race`] chooses sets of nodes for one call. Each tries on its committee's fast path, or as `k`
//! signers.

mod census;
mod fast_path;
mod job;
mod participants;
mod race;
mod selection;
mod signer_set;
mod threshold;
mod triple_pool;

use quorate_catalog::Operations;
use quorate_protocol::curve::signing::{Message, Signature};
use quorate_wire::pb::Operation;
use quorate_wire::unix_time;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::fast_path::FastPaths;
use self::job::Job;
use self::race::Race;
use crate::whole::Whole;
use crate::{Error, Key, SignatureAlgorithm};

impl Key {
    /// Signs a digest of any length with a P-256 or P-384 key, as FIPS 186-5 says. The result is `r` and then
    /// `s`, which [`ecdsa_to_der`](crate::ecdsa_to_der) encodes for X.509 and TLS. A restricted grant needs
    /// [`Self::sign_any`] instead.
    pub async fn sign_ecdsa(&self, digest: &[u8]) -> Result<Vec<u8>, Error> {
        self.sign_by(SignatureAlgorithm::Ecdsa, digest, None).await
    }

    /// Signs a message of up to 16 MiB with an Ed25519 key. The nodes see all of it.
    pub async fn sign_ed25519(&self, message: &[u8]) -> Result<[u8; 64], Error> {
        let signature = self.sign_by(SignatureAlgorithm::Ed25519, message, None).await?;
        Ok(signature.try_into().expect("it has been verified"))
    }

    /// Whether `signature` is one that [`Self::sign_ecdsa`] or [`Self::sign_ed25519`] could have
    /// given for `input`. It asks no node.
    pub fn verifies(&self, input: &[u8], signature: &[u8]) -> bool {
        let message = self.facts.public.as_curve().and_then(|key| Message::new(key, input).ok());
        message.is_some_and(|message| message.verifies(signature))
    }

    /// `whole` is the message behind the `input` of ECDSA.
    pub(crate) async fn sign_by(
        &self,
        algorithm: SignatureAlgorithm,
        input: &[u8],
        whole: Option<Whole<'_>>,
    ) -> Result<Signature, Error> {
        let public = self
            .facts
            .public
            .as_curve()
            .filter(|key| key.curve().signature_algorithm() == Some(algorithm));
        let message = Message::new(self.usable_for(Operation::Sign, public)?, input)?;
        let deadline = Instant::now() + self.timeout;
        self.check_grant(deadline).await?;
        if algorithm == SignatureAlgorithm::Ecdsa {
            self.check_whole(whole, deadline).await?;
        }
        let (catalog, facts) = self.afresh()?;
        let disclosed = self.disclose(whole, &catalog).map(Whole::attach);
        let cluster = self.cluster.clone();
        let job = Job { cluster, catalog, facts, deadline, salt: rand::random(), disclosed };
        Race::new(self, &message, whole, job).run().await
    }

    /// The nodes check for themselves. This keeps their refusals from the work that keys share.
    async fn check_grant(&self, deadline: Instant) -> Result<(), Error> {
        let (me, key) = (self.cluster.identity.key(), self.facts.id);
        let is_granted =
            || self.cluster.catalog().granted(me, key, unix_time()).contains(Operation::Sign);
        let is_retired =
            || self.cluster.catalog().keys.get(&key).is_some_and(|it| it.is_retired(unix_time()));
        if !is_granted() || is_retired() {
            timeout_at(deadline, self.cluster.sync()).await.unwrap_or(Ok(()))?;
        }
        match is_granted() {
            true if is_retired() => Err(self.retired(false)),
            true => Ok(()),
            false => self
                .afresh()
                .and(Err(Error::Denied { key: self.name().into(), wanted: Operations::SIGN })),
        }
    }
}
