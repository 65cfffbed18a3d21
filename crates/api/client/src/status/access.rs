//! The report on who may do what.

use std::collections::BTreeMap;

use quorate_catalog::{ALL_KEYS, Catalog, Operations, Policy, Reach};
use serde::Serialize;

use crate::{Client, ClientString, Error};

/// Who may administer the cluster, and who may use its keys.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Access {
    /// Everyone who may sign changes to the catalog.
    pub admins: Vec<AdminInfo>,
    /// How many admins a change takes.
    pub approvals: u8,
    /// The enrolled clients, by name.
    pub clients: Vec<ClientInfo>,
    /// The SPIFFE trust domains that the nodes accept.
    pub trust: Vec<TrustInfo>,
    /// Who can open a backup, if the admins have said.
    pub recovery: Option<RecoveryInfo>,
}

/// A SPIFFE trust domain.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TrustInfo {
    /// The domain's name, such as `example.org`.
    pub domain: String,
    /// How many authorities its bundle has.
    pub certificates: usize,
}

/// Who can open a backup.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RecoveryInfo {
    /// How many of the recipients must come together.
    pub threshold: u32,
    /// The keyholders' age recipients.
    pub recipients: Vec<String>,
}

/// An admin, as the catalog lists them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AdminInfo {
    /// The name given when the admin was added.
    pub name: String,
    /// The SSH key's fingerprint, as `ssh-keygen -l` prints it.
    pub fingerprint: String,
    /// The clients that are revoked when the admin is removed.
    pub homes: Vec<String>,
}

/// An enrolled client, and what it may do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClientInfo {
    /// The name given when the client was enrolled.
    pub name: String,
    /// What `client add` was given.
    pub identity: String,
    /// Whether it is suspended: it keeps its grants, and none of them counts.
    pub suspended: bool,
    /// What it may do with which keys.
    pub grants: Vec<GrantInfo>,
}

/// The operations that a client may perform with some keys, on the same terms.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GrantInfo {
    /// A name, or a pattern with `*` or `?`. `None` for all keys.
    pub key: Option<String>,
    /// The operations granted, as the command line writes them.
    pub operations: String,
    /// The Unix time at which the grant ends, if it does.
    pub expires_at: Option<u64>,
    /// The limit on uses, as `--rate` takes it.
    pub rate: Option<String>,
    /// The kinds of message that alone may be signed, as `--only` takes them.
    pub only: Option<String>,
}

impl Client {
    /// The admins, clients and grants in the latest catalog.
    pub async fn access(&self) -> Result<Access, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let admins = catalog.admins.iter().map(|(name, key)| AdminInfo {
            name: name.clone(),
            fingerprint: key.fingerprint(Default::default()).to_string(),
            homes: catalog.homes_of(name).map(|home| catalog.clients[&home].name.clone()).collect(),
        });
        let clients = catalog.clients.iter().map(|(identity, client)| ClientInfo {
            name: client.name.clone(),
            identity: client
                .spiffe_id
                .clone()
                .unwrap_or_else(|| ClientString(*identity).to_string()),
            suspended: client.is_suspended,
            grants: grants(&catalog, client),
        });
        let mut clients: Vec<_> = clients.collect();
        clients.sort_by(|a, b| a.name.cmp(&b.name));
        let trust = catalog.trust_bundles.iter();
        let trust = trust.map(|(domain, bundle)| TrustInfo {
            domain: domain.clone(),
            certificates: bundle.len(),
        });
        let recovery = catalog.recovery.as_ref();
        let recovery = recovery
            .map(|it| RecoveryInfo { threshold: it.threshold, recipients: it.recipients.clone() });
        Ok(Access {
            admins: admins.collect(),
            approvals: catalog.approvals,
            clients,
            trust: trust.collect(),
            recovery,
        })
    }
}

fn grants(catalog: &Catalog, client: &quorate_catalog::Client) -> Vec<GrantInfo> {
    let mut alike = BTreeMap::<_, Operations>::new();
    for (reach, operation, terms) in client.grants() {
        let key = match reach {
            Reach::Pattern(text) => (text != ALL_KEYS).then_some(text),
            Reach::Key(id) if let Some(key) = catalog.latest(id) => Some(key.name.clone()),
            Reach::Key(_) => continue,
        };
        let operations = alike.entry((key, terms)).or_default();
        *operations = operations.with(Operations::of(operation));
    }
    let info = |((key, terms), operations): ((_, quorate_catalog::Terms), Operations)| GrantInfo {
        key,
        operations: operations.to_string(),
        expires_at: terms.expires_at,
        rate: terms.rate.map(|rate| rate.to_string()),
        only: terms.only.as_ref().map(Policy::kinds),
    };
    alike.into_iter().map(info).collect()
}
