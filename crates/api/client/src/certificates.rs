//! A key's certificates, and renewing them with a grant and no admin.

use std::sync::Arc;

use quorate_catalog::{Catalog, Node, Operations};
use quorate_certificates::Certificate;
use quorate_wire::dial::within;
use quorate_wire::pb::Operation;
use quorate_wire::unix_time;
use tracing::warn;

use crate::channel::reason;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::{CALL_TIMEOUT, Needed};
use crate::{Absent, Client, Error, Key};

/// What a renewal left in force.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Renewed {
    /// The version of the key that the certificate is for.
    pub version: u32,
    /// The key's own certificate.
    pub certificate: Certificate,
    /// Whether the key had another chain before.
    pub is_changed: bool,
}

impl Key {
    /// This version's chain, in DER and leaf first, as it was imported, attached or last renewed.
    /// It asks no node, so call [`Client::catch_up_on_certificates`] first.
    pub fn certificates(&self) -> Vec<Vec<u8>> {
        self.cluster.renewals.with_chain(&self.facts, <[_]>::to_vec)
    }
}

impl Client {
    /// Learns of the latest renewed certificates, and says whether enough nodes answered for that.
    pub async fn catch_up_on_certificates(&self) -> bool {
        self.cluster.learn_renewals().await
    }

    /// Replaces a key's chain with the one among `certificates`, which are DER and in any order. It
    /// takes a grant to renew, and a later certificate for the same key and names, from an issuer in
    /// the chain that an admin attached.
    pub async fn renew(&self, name: &str, certificates: &[Vec<u8>]) -> Result<Renewed, Error> {
        self.cluster.sync().await?;
        let named = self.key(name).await?;
        self.cluster.learn_renewals().await;
        let (catalog, renewals, now) =
            (self.cluster.catalog(), &self.cluster.renewals, unix_time());
        let (key, offered) = certified_version(&catalog, &named.facts, certificates)?;
        if catalog.grant_for(self.cluster.identity.key(), key, Operation::Renew, now).is_none() {
            return Err(Error::Denied { key: key.name.clone(), wanted: Operations::RENEW });
        } else if key.is_retired(now) {
            return Err(Key::new(&self.cluster, key.clone()).retired(false));
        }
        let checked = renewals
            .check(key, &offered, now)
            .map_err(|why| Error::Refused(Reason::NoRenewal { name: key.name.clone(), why }))?
            .signed_by(&self.cluster.identity);
        let chain = &checked.renewal().certificates;
        let renewed = Renewed {
            version: key.version,
            certificate: Certificate::read(&chain[0]).expect("it has been checked"),
            is_changed: renewals.with_chain(key, |present| present != chain),
        };

        // Even with nothing changed, since a repeat is what reaches the nodes that missed it.
        let offer = |node: &Arc<Node>| {
            let (channel, renewal) = (self.cluster.channel(node), checked.renewal().clone());
            let call = async move { channel.dialer.renewals().await?.renew(renewal).await };
            (node.clone(), within(CALL_TIMEOUT, call))
        };
        if renewed.is_changed || renewals.of(key).is_some() {
            let offers = catalog.nodes.values().map(offer).collect();
            let outcomes = self.cluster.gather(Needed::Majority, offers).await.into_iter();
            let absent: Absent = outcomes
                .filter_map(|(id, it)| Some((catalog.node_name(id), reason(&it.err()?))))
                .collect();
            let (answered, needed) =
                (catalog.nodes.len() - absent.0.len(), catalog.highest_threshold().into());
            if answered < needed {
                return Err(Error::TooFewNodes { answered, needed, absent });
            } else if !absent.0.is_empty() {
                warn!("not yet stored by {absent}");
            }
            renewals.remember(checked);
        }
        Ok(renewed)
    }
}

impl Cluster {
    /// Says whether enough nodes answered to vouch for a renewal.
    pub(crate) async fn learn_renewals(&self) -> bool {
        let catalog = self.catalog();
        if catalog.keys.values().all(|key| key.certificates.is_empty()) {
            return true;
        }
        let ask = |node: &Arc<Node>| {
            (node.clone(), self.renewals.ask(&catalog, self.channel(node).dialer.clone()))
        };
        let reports =
            self.gather(Needed::Majority, catalog.nodes.values().map(ask).collect()).await;
        let reports = Vec::from_iter(reports.into_values().flatten());
        self.renewals.adopt(&catalog, &reports).await;
        reports.len() >= catalog.highest_threshold().into()
    }
}

/// The newest version of `key` that one of `certificates` is for, and its chain among them.
pub(crate) fn certified_version<'a>(
    catalog: &'a Catalog,
    key: &quorate_catalog::Key,
    certificates: &[Vec<u8>],
) -> Result<(&'a Arc<quorate_catalog::Key>, Vec<Vec<u8>>), Error> {
    for version in Vec::from_iter(catalog.pinned_versions(key.family)).into_iter().rev() {
        let Some(public_key) = version.public.to_spki() else { continue };
        let (chain, others) = quorate_keyfile::chain_for(&public_key, certificates)?;
        if !chain.is_empty() {
            if others > 0 {
                warn!("left out {others} certificate(s) not in this key's chain");
            }
            return Ok((version, chain));
        }
    }
    Err(Error::Refused(Reason::ForeignCertificates { name: key.name.clone() }))
}
