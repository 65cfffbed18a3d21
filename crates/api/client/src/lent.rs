//! Lending an ordinary key to the nodes, which then do its arithmetic.

use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::Node;
use quorate_keyfile::PrivateKey;
use quorate_protocol::Secret;
use quorate_protocol::rsa::{self, Block, DecryptPadding, Hash, Root};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, Refusal};
use rand::seq::SliceRandom;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::channel::{ChannelError, NodeChannel, Traffic, Waiter};
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::failures::{NodeFailure, NodeFailures};
use crate::key::{DEFAULT_TIMEOUT, MAX_TIMEOUT, signing_input};
use crate::{Client, Error, SignPadding, Verdict};

const NAME: &str = "(lent)";

/// An RSA key of the caller's own. Each node that is asked for a result gets the whole key, and
/// keeps it in memory until its connection ends, as it does when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct LentKey {
    cluster: Arc<Cluster>,
    public: rsa::PublicKey,
    loan: Arc<pb::Loan>,
    borrowers: Arc<[(Arc<Node>, Arc<NodeChannel>)]>,
    timeout: Duration,
}

impl Client {
    /// Reads a key file, as [`NewKey::read`](crate::admin::NewKey::read) does, for the `nodes` to use, or
    /// with none named, all nodes. It needs a grant to lend, and **trusts each of them with the key**.
    pub async fn lend(
        &self,
        file: &[u8],
        password: Option<&[u8]>,
        nodes: &[String],
    ) -> Result<LentKey, Error> {
        let PrivateKey::Rsa(key) = quorate_keyfile::read(file, password)?.key else {
            return Err(Error::Refused(Reason::CannotLend));
        };
        let public = rsa::PublicKey::new(key.modulus(), key.public_exponent())?
            .restricted_to(key.restriction());
        public.check_private(&key.private_exponent().to_vec().into())?;
        // A node that has been removed must not get the key.
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let named =
            |name: &String| catalog.node_named(name).ok_or_else(|| Error::unknown("node", name));
        let mut chosen: Vec<_> = match nodes {
            [] => catalog.nodes.values().collect(),
            names => names.iter().map(named).collect::<Result<_, _>>()?,
        };
        chosen.shuffle(&mut rand::rng());
        let borrower = |node: &Arc<Node>| {
            let (dialer, probe) =
                (self.cluster.dialer(node), self.cluster.channel(node).probe.clone());
            (node.clone(), Arc::new(NodeChannel::new(dialer.into(), probe, Traffic::Loan)))
        };
        let private_exponent = key.private_exponent().to_vec();
        Ok(LentKey {
            cluster: self.cluster.clone(),
            loan: Arc::new(pb::Loan { public_key: public.to_spki(), private_exponent }),
            public,
            borrowers: chosen.into_iter().map(borrower).collect(),
            timeout: DEFAULT_TIMEOUT,
        })
    }
}

impl LentKey {
    /// What its file holds it to.
    pub fn restriction(&self) -> crate::RsaRestriction {
        self.public.restriction()
    }

    /// Signs a digest, as [`Key::sign`](crate::Key::sign) does.
    pub async fn sign(
        &self,
        hash: Hash,
        digest: &[u8],
        padding: SignPadding,
    ) -> Result<Vec<u8>, Error> {
        let (block, input) = signing_input(&self.public, hash, digest, padding)?;
        Ok(self.root(&block, input).await?.into_bytes())
    }

    /// The nodes see neither the ciphertext nor the plaintext.
    pub async fn decrypt(
        &self,
        ciphertext: &[u8],
        padding: &DecryptPadding,
    ) -> Result<Secret, Error> {
        let (block, unblinder) = self.public.blind(ciphertext, &mut rand::rng())?;
        let root = self.root(&block, Input::RsaDecrypt(block.to_bytes())).await?;
        Ok(unblinder.finish(root, padding)?)
    }

    /// As [`Key::with_timeout`](crate::Key::with_timeout).
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Asks one node after another, each for half the time that is left.
    async fn root(&self, block: &Block, input: Input) -> Result<Root, Error> {
        let (catalog, started) = (self.cluster.catalog(), Instant::now());
        let is_current = |node: &Node| catalog.node_with(node.identity).is_some();
        let mut queue: Vec<_> =
            self.borrowers.iter().filter(|(node, _)| is_current(node)).collect();
        queue.sort_by_cached_key(|(_, channel)| std::cmp::Reverse(channel.rank(started)));
        let (mut failures, mut suspects) = (NodeFailures::default(), Vec::new());
        while let Some((node, channel)) = queue.pop() {
            let left = self.timeout.saturating_sub(started.elapsed());
            let deadline = Instant::now() + if queue.is_empty() { left } else { left / 2 };
            // The key goes only to a node that has found the grant, and lacks the key.
            let answer = match ask(channel, &input, None, deadline).await {
                Err(NodeFailure::Refused(Refusal::NoShare)) => {
                    ask(channel, &input, Some(&self.loan), deadline).await
                }
                answer => answer,
            };
            match answer.map(|value| self.public.accept_root(block, 1, &value)) {
                Ok(Some(root)) => return Ok(root),
                Ok(None) => {
                    channel.shun(Verdict::Culprit);
                    self.cluster.blame(node, NAME, Verdict::Culprit);
                    suspects.push(node.name.clone());
                }
                Err(failure) => failures.note(node.id, failure),
            }
        }
        Err(if !suspects.is_empty() {
            Error::WrongAnswers { suspects }
        } else if failures.any_refused(Refusal::Denied) {
            Error::Refused(Reason::NoGrantToLend)
        } else if failures.any_failed(|why| matches!(why, ChannelError::NotEnrolled)) {
            Error::NotEnrolled
        } else if failures.any_refused(Refusal::Limited) {
            Error::Limited(NAME.into())
        } else if failures.any_busy() {
            Error::Busy
        } else {
            let absent = failures.iter().map(|(id, why)| (catalog.node_name(id), why.to_string()));
            Error::TooFewNodes { answered: 0, needed: 1, absent: absent.collect() }
        })
    }
}

async fn ask(
    channel: &Arc<NodeChannel>,
    input: &Input,
    loan: Option<&pb::Loan>,
    deadline: Instant,
) -> Result<Vec<u8>, NodeFailure> {
    let request = pb::UseRequest {
        timeout_ms: (deadline - Instant::now()).as_millis() as u32,
        input: Some(input.clone()),
        loan: loan.cloned(),
        ..Default::default()
    };
    let (answers, mut inbox) = mpsc::unbounded_channel();
    let _asked = channel.ask(request, None, Waiter { question: 0, answers });
    let Ok(Some((_, answer))) = timeout_at(deadline, inbox.recv()).await else {
        channel.note_late();
        return Err(NodeFailure::Silent);
    };
    match answer.map_err(NodeFailure::Failed)?.outcome {
        Some(Outcome::Partial(partial)) => Ok(partial.value),
        Some(Outcome::Refusal(code)) => {
            Err(NodeFailure::Refused(code.try_into().unwrap_or_default()))
        }
        None => Err(NodeFailure::Refused(Refusal::Unspecified)),
    }
}
