//! The folder with a caller's identity and its cluster's description.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use quorate_catalog::ticket::{ClientString, Invitation};
use quorate_catalog::{Evidence, Ledger, LedgerCache, LedgerFile};
use quorate_wire::Identity;
use quorate_wire::dial::Dialer;
use quorate_wire::history::Pages;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::channel::{reason, svid_refusal};
use crate::error::Reason;

const IDENTITY: &str = "identity.pem";
const CATALOG: &str = "catalog";
const SETTINGS: &str = "client.toml";

/// What `QUORATE_HOME` names. An agent's folder is one too.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The optional file `client.toml`. Its paths are relative to the home.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The SSH key that signs changes.
    pub admin_key: Option<PathBuf>,
    /// The folder of this host's agent, if it is not this one.
    pub agent_dir: Option<PathBuf>,
    /// Where an agent in this folder listens: `@name` or an absolute path.
    pub socket: Option<String>,
    /// Where an agent in this folder serves `/metrics`, `/health` and `/ready`.
    pub metrics: Option<SocketAddr>,
    /// A SPIFFE identity, in place of the folder's own.
    pub svid: Option<SvidSettings>,
    /// The other tables, which open an agent's doors. The agent reads and checks them.
    #[serde(flatten)]
    pub doors: toml::Table,
}

/// The table `[svid]`. Both files are PEM, and are read again for each new connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SvidSettings {
    /// The X.509 SVID, and then any intermediates.
    pub certificate: PathBuf,
    /// The SVID's private key.
    pub key: PathBuf,
}

impl Home {
    /// The home in this folder. Nothing is read or created yet.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// The folder's path.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Makes the folder and an identity, unless they exist, and returns what an admin enrols.
    pub fn init(&self) -> Result<ClientString, Error> {
        let path = self.0.join(IDENTITY);
        if !path.exists() && self.settings()?.svid.is_none() {
            quorate_fs::create_private_dir(&self.0)?;
            Identity::create(&path)?;
        }
        self.client_string()
    }

    /// This home's public identity, in the form that an admin enrols.
    pub fn client_string(&self) -> Result<ClientString, Error> {
        Ok(ClientString(self.identity()?.key()))
    }

    /// Fetches the catalog that `invitation` vouches for, and returns our name in it.
    pub async fn join(&self, invitation: &Invitation) -> Result<String, Error> {
        self.join_cluster(invitation, false).await
    }

    /// As [`Self::join`], but leaves any other cluster, as after a restore. Tokens stay valid.
    pub async fn switch(&self, invitation: &Invitation) -> Result<String, Error> {
        self.join_cluster(invitation, true).await
    }

    async fn join_cluster(
        &self,
        invitation: &Invitation,
        may_switch: bool,
    ) -> Result<String, Error> {
        let identity = self.identity().map_err(|error| match error {
            Error::NoCluster(_) => Error::NotEnrolled,
            other => other,
        })?;
        let dialer = Dialer::new(&identity, &invitation.address, invitation.identity);
        let failed = |why| Error::Node { address: invitation.address.clone(), why };
        let (mut pages, mut ledger) = (Pages::new(&dialer, &[]), None);
        while let Some(page) = pages.next().await.map_err(|status| match svid_refusal(&status) {
            Some(why) => Error::Refused(Reason::SvidRefused { why }),
            None if status.code() == tonic::Code::PermissionDenied => Error::NotEnrolled,
            None => failed(reason(&status)),
        })? {
            ledger = Some(Ledger::continued(ledger, page.changes)?);
        }
        let ledger = ledger.and_then(|ledger| ledger.anchored(invitation.head));
        let mut ledger =
            ledger.ok_or_else(|| failed("its catalog is not the invitation's".into()))?;
        ledger.receive(Vec::new(), &Evidence::at(quorate_wire::unix_time()));
        if !may_switch
            && self.has_cluster()
            && self.ledger()?.catalog().cluster != ledger.catalog().cluster
        {
            return Err(Error::HomeInUse(self.0.clone()));
        }
        let client = ledger.catalog().clients.get(&identity.key()).ok_or(Error::NotEnrolled)?;
        self.save(&ledger)?;
        Ok(client.name.clone())
    }

    /// Whether the home holds a cluster's catalog.
    pub fn has_cluster(&self) -> bool {
        self.0.join(CATALOG).exists()
    }

    /// Reads `client.toml`, or gives the defaults if there is none.
    pub fn settings(&self) -> Result<Settings, Error> {
        let path = self.settings_path();
        let settings: Settings = match quorate_fs::read_toml(&path) {
            Err(error) if error.is_absent() => Settings::default(),
            read => read?,
        };
        match settings.doors.iter().find(|(_, value)| !value.is_table() && !value.is_array()) {
            Some((name, _)) => Err(quorate_fs::unknown_field(&path, name).into()),
            None => Ok(settings),
        }
    }

    /// Where `client.toml` is.
    pub fn settings_path(&self) -> PathBuf {
        self.0.join(SETTINGS)
    }

    /// Replaces `client.toml`.
    pub fn save_settings(&self, settings: &Settings) -> Result<(), Error> {
        Ok(quorate_fs::write_toml(&self.settings_path(), settings, quorate_fs::PUBLIC)?)
    }

    /// The folder of the agent that serves this host.
    pub fn agent(&self) -> Result<Self, Error> {
        let dir = self.settings()?.agent_dir;
        Ok(dir.map_or_else(|| self.clone(), |dir| Self(self.0.join(dir))))
    }

    pub(crate) fn identity(&self) -> Result<Identity, Error> {
        match self.settings()?.svid {
            Some(svid) => {
                Ok(Identity::load_svid(&self.0.join(svid.certificate), &self.0.join(svid.key))?)
            }
            None => Identity::load(&self.0.join(IDENTITY)).map_err(|error| self.explain(error)),
        }
    }

    pub(crate) fn ledger(&self) -> Result<Ledger, Error> {
        LedgerFile::read_cache(&self.0.join(CATALOG)).map_err(|error| self.explain(error))
    }

    pub(crate) fn save(&self, ledger: &Ledger) -> Result<(), Error> {
        LedgerFile::create(&self.0.join(CATALOG), ledger)?;
        Ok(())
    }

    /// For a process that saves its ledger again and again.
    pub(crate) fn cache(&self) -> LedgerCache {
        LedgerCache::new(self.0.join(CATALOG))
    }

    fn explain(&self, error: quorate_fs::FileError) -> Error {
        if error.is_absent() { Error::NoCluster(self.0.clone()) } else { error.into() }
    }
}
