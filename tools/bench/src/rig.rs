//! A fresh cluster of real processes with one RSA-2048 key that any two can use, and load to put on it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use quorate::commands::bench::cluster;
pub(super) use quorate::commands::bench::cluster::{NODES, REQUEST_TIMEOUT, THRESHOLD};
use quorate::commands::dev::DevCluster;
use quorate::failure::Outcome;
use quorate_agent_proto::{Hash, Operation, Reference};
use quorate_client::admin::{Admin, NewKey, Placing};
use quorate_client::{Client, Curve, Key, Operations};
use quorate_keyfile::PrivateKey;
use quorate_protocol::Shape;
use quorate_protocol::rsa::{Block, PublicKey, Share, SignPadding};
use rcgen::{KeyPair, PKCS_RSA_SHA256, RsaKeySize};
use tempfile::TempDir;

use super::broken;
use super::usage::Service;

/// Callers under load: enough to fill the lanes of a few workers on each node.
pub(super) const CROWD: usize = 64;
pub(super) type Request = fn(Vec<u8>) -> Operation;

pub(super) struct Rig {
    pub(super) cluster: DevCluster,
    pub(super) client: Client,
    pub(super) admin: Admin,
    pub(super) key: Key,
    pub(super) whole_key: KeyPair,
    pub(super) reference: Arc<Reference>,
    pub(super) nodes: Vec<Service>,
    pub(super) agent: Service,
    callers: Arc<quorate_agent_proto::Client>,
    /// Last, so that it is removed after the cluster has stopped.
    dir: TempDir,
}

/// What one spell of signing did and cost.
pub(super) struct Spell {
    pub(super) signatures: f64,
    pub(super) elapsed: Duration,
    /// The CPU time of all nodes together.
    pub(super) node_cpu: Duration,
    pub(super) agent_cpu: Duration,
}

impl Rig {
    pub(super) async fn start() -> Outcome<Self> {
        Self::with(NODES, &[]).await
    }

    pub(super) async fn with(nodes: u8, workers: &'static [u8]) -> Outcome<Self> {
        let (dir, cluster) = cluster::start(crate::quorate_program()?, nodes, workers).await?;
        let (client, agent) = (Client::open(&cluster.home())?, cluster.home().agent()?);
        let admin = cluster.admin(&client)?;
        let whole_key =
            KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048).map_err(broken)?;
        deal(&admin, &whole_key, 0..1).await?;
        let key = client.key(&key_name(0)).await?;
        let (reference, _) = quorate_agent::issue_reference(&agent, &key, "-", REQUEST_TIMEOUT)?;
        let rig = Self {
            nodes: node_dirs(&dir, nodes.into())
                .map(|dir| Service::running_in(&dir))
                .collect::<Outcome<_>>()?,
            agent: Service::running_in(agent.dir())?,
            reference: Arc::new(reference),
            callers: Arc::default(),
            cluster,
            client,
            admin,
            key,
            whole_key,
            dir,
        };
        // Opens the connections, and builds the tables that a key's first use builds.
        rig.sign(nodes.into(), Duration::from_millis(100)).await?;
        Ok(rig)
    }

    /// Imports the same key under more names. The first key is number 0.
    pub(super) async fn add_keys(&self, numbers: Range<u32>) -> Outcome {
        deal(&self.admin, &self.whole_key, numbers).await
    }

    /// Imports a signing key, `k` of the first `n` nodes.
    pub(super) async fn import(
        &self,
        name: &str,
        key: &KeyPair,
        (n, k): (u8, u8),
    ) -> Outcome<Arc<Reference>> {
        let key = NewKey::read(name, Operations::SIGN, key.serialized_der(), None)?;
        let nodes = (1..=n).map(|number| format!("node-{number}")).collect();
        self.admin.deal(vec![key], &Placing { threshold: Some(k), nodes }).await?;
        self.reference_to(name).await
    }

    /// A share of the key with the same size as a node's, and so with the same cost.
    pub(super) fn like_a_nodes_share(&self) -> Outcome<(Share, Block)> {
        let (_, mut shares, block) = self.deal_apart((self.nodes.len() as u8, THRESHOLD))?;
        Ok((shares.remove(0), block))
    }

    /// The key, a sharing of it that no node has, and a block to sign.
    pub(super) fn deal_apart(&self, (n, k): (u8, u8)) -> Outcome<(PublicKey, Vec<Share>, Block)> {
        let PrivateKey::Rsa(key) =
            quorate_keyfile::read(self.whole_key.serialized_der(), None)?.key
        else {
            unreachable!("the rig's key is RSA")
        };
        let public = PublicKey::new(key.modulus(), key.public_exponent()).map_err(broken)?;
        let shape = Shape::new(k.into(), n.into()).map_err(broken)?;
        let dealt = public.deal(&key.private_exponent().to_vec().into(), shape, &mut rand::rng());
        let dealt = dealt.map_err(broken)?;
        let load = |(index, share)| Share::load(&public, &dealt.public, index, share);
        let shares =
            (1..).zip(&dealt.shares).map(load).collect::<Result<_, _>>().map_err(broken)?;
        let block =
            public.signature_block(quorate_client::Hash::Sha256, &[1; 32], &SignPadding::Pkcs1);
        Ok((public, shares, block.map_err(broken)?))
    }

    /// Has the nodes generate a key that is named after its curve.
    pub(super) async fn generate(&self, curve: Curve, uses: Operations) -> Outcome<Key> {
        self.admin.generate(curve.name(), curve, uses, &Placing::default()).await?;
        Ok(self.client.key(curve.name()).await?.with_timeout(REQUEST_TIMEOUT))
    }

    pub(super) async fn reference_to(&self, name: &str) -> Outcome<Arc<Reference>> {
        let (agent, key) = (self.cluster.home().agent()?, self.client.key(name).await?);
        Ok(Arc::new(quorate_agent::issue_reference(&agent, &key, "-", REQUEST_TIMEOUT)?.0))
    }

    /// Has `callers` threads ask the agent for one signature after another, as the provider does.
    pub(super) async fn sign(&self, callers: usize, window: Duration) -> Outcome<Spell> {
        self.sign_with(&self.reference, pss, callers, window).await
    }

    /// As [`Self::sign`] with another key, given the request for 32 random bytes.
    pub(super) async fn sign_with(
        &self,
        reference: &Arc<Reference>,
        request: Request,
        callers: usize,
        window: Duration,
    ) -> Outcome<Spell> {
        let (node_cpu, agent_cpu, started) = (self.node_cpu()?, self.agent.cpu()?, Instant::now());
        let signatures =
            count_signatures(&self.callers, reference, request, callers, window).await?;
        Ok(Spell {
            signatures,
            elapsed: started.elapsed(),
            node_cpu: self.node_cpu()? - node_cpu,
            agent_cpu: self.agent.cpu()? - agent_cpu,
        })
    }

    /// The CPU time of all nodes together for one epoch, averaged over `epochs` of them.
    pub(super) async fn refresh_cost(&self, epochs: u32) -> Outcome<Duration> {
        let before = self.node_cpu()?;
        for _ in 0..epochs {
            self.key.refresh().await?;
        }
        Ok((self.node_cpu()? - before) / epochs)
    }

    pub(super) fn node_dirs(&self) -> impl Iterator<Item = PathBuf> {
        node_dirs(&self.dir, self.nodes.len())
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(super) fn node_cpu(&self) -> Outcome<Duration> {
        self.nodes.iter().map(|node| node.cpu()).sum()
    }
}

impl Spell {
    pub(super) fn rate(&self) -> f64 {
        self.signatures / self.elapsed.as_secs_f64()
    }

    /// In microseconds, if there was one caller.
    pub(super) fn wait(&self) -> f64 {
        1e6 / self.rate()
    }
}

/// How many signatures `callers` threads get from the agent of `reference` in `window`.
pub(super) async fn count_signatures(
    client: &Arc<quorate_agent_proto::Client>,
    reference: &Arc<Reference>,
    request: Request,
    callers: usize,
    window: Duration,
) -> Outcome<f64> {
    let end = Instant::now() + window;
    let call = |_| {
        let (client, reference) = (client.clone(), reference.clone());
        tokio::task::spawn_blocking(move || sign_until(&client, &reference, request, end))
    };
    let mut signatures = 0.0;
    for count in join_all((0..callers).map(call)).await {
        signatures += f64::from(count.map_err(broken)??);
    }
    Ok(signatures)
}

/// Signs at least once, and returns how often.
fn sign_until(
    client: &quorate_agent_proto::Client,
    reference: &Reference,
    request: Request,
    end: Instant,
) -> Outcome<u32> {
    let mut count = 0;
    while count == 0 || Instant::now() < end {
        client.call(reference, request(rand::random::<[u8; 32]>().into())).map_err(broken)?;
        count += 1;
    }
    Ok(count)
}

async fn deal(admin: &Admin, whole_key: &KeyPair, numbers: Range<u32>) -> Outcome {
    let der = whole_key.serialized_der();
    let keys = numbers.map(|number| NewKey::read(&key_name(number), Operations::SIGN, der, None));
    Ok(admin.deal(keys.collect::<Result<_, _>>()?, &Placing::default()).await?)
}

pub(super) fn pss(digest: Vec<u8>) -> Operation {
    Operation::RsaSign { hash: Hash::Sha256, digest, pss_salt_len: Some(32) }
}

pub(super) fn key_name(number: u32) -> String {
    format!("key-{number}")
}

fn node_dirs(dir: &TempDir, nodes: usize) -> impl Iterator<Item = PathBuf> {
    (1..=nodes).map(|number| dir.path().join(format!("node-{number}")))
}
