//! Sets a cluster up on loopback with the steps that an operator takes across hosts.

use std::ffi::OsString;
use std::num::NonZeroU8;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_agent::{
    AccessTokens, AwsKmsSettings, DoorSettings, HttpSettings, KeyList, SshSettings, TangSettings,
};
use quorate_agent_proto::{Address, Pin};
use quorate_catalog::{MAX_REFRESH_INTERVAL, MIN_REFRESH_INTERVAL};
use quorate_client::admin::{Admin, Founding, Scope};
use quorate_client::{Client, Home, JoinString, Operations};
use quorate_fs::{At, FolderLock};
use quorate_node::Config;
use quorate_protocol::Shape;
use tempfile::TempDir;
use tracing::warn;

use super::ports::Ports;
use super::processes::Processes;
use crate::context::open_signer;
use crate::failure::{Failure, Outcome};
use crate::libraries::{self, HOW_TO_GET, PKCS11, PROVIDER};

const ADMIN: &str = "admin";
const AGENT: &str = "agent";
const ADMIN_KEY: &str = "id_ed25519";
const AWS_CREDENTIALS: &str = "aws-credentials";
const HTTP_TOKEN: &str = "http-token";
const OPENSSL_CONF: &str = "openssl.cnf";
const PKCS11_PIN: &str = "pkcs11-pin";
const SSH_SOCKET: &str = "ssh.sock";
const PKCS11_TIMEOUT: Duration = Duration::from_secs(5);

/// What is left out is the default in a new cluster, and stays as it is in a resumed one.
pub struct Plan {
    /// The `quorate` that runs the nodes and the agent.
    pub program: PathBuf,
    pub dir: Option<PathBuf>,
    pub nodes: Option<u8>,
    pub threshold: Option<u8>,
    pub refresh: Option<Duration>,
    /// How many workers each of the first nodes of a new cluster gets.
    pub workers: &'static [u8],
}

/// Running nodes and an agent. Dropping it stops them.
pub struct DevCluster {
    processes: Processes,
    ports: Ports,
    unfinished: Unfinished,
    dir: PathBuf,
    /// The HTTP door's URL, and a token for it.
    pub http: (String, String),
    /// The AWS KMS door's URL, an access key id and its secret.
    pub aws_kms: [String; 3],
    /// The Tang door's URL.
    pub tang: String,
    /// The PKCS#11 module's path, and a PIN for it.
    pkcs11: (PathBuf, String),
    _lock: FolderLock,
    _temporary: Option<TempDir>,
}

/// Folders that are removed when dropped, since half a cluster could not be resumed.
#[derive(Default)]
struct Unfinished(Vec<PathBuf>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|dir| drop(std::fs::remove_dir_all(dir)));
    }
}

impl DevCluster {
    pub async fn start(plan: Plan) -> Outcome<Self> {
        let is_resumed =
            plan.dir.as_ref().is_some_and(|dir| Home::new(dir.join(AGENT)).has_cluster());
        plan.check(is_resumed)?;
        let (dir, temporary) = match &plan.dir {
            Some(dir) => (std::path::absolute(dir)?, None),
            None => tempfile::Builder::new()
                .prefix("quorate-")
                .tempdir()
                .map(|dir| (dir.path().into(), Some(dir)))?,
        };
        std::fs::create_dir_all(&dir).at(&dir)?;
        let lock = FolderLock::acquire(&dir).map_err(|error| {
            Failure::new(error, "stop the other `quorate dev`, or choose another --dir")
        })?;
        let mut cluster = Self {
            processes: Processes::new(plan.program.clone()),
            unfinished: Unfinished::default(),
            dir,
            http: Default::default(),
            aws_kms: Default::default(),
            ports: Ports::default(),
            tang: Default::default(),
            pkcs11: Default::default(),
            _lock: lock,
            _temporary: temporary,
        };
        match is_resumed {
            true => cluster.resume(&plan).await?,
            false => cluster.found(&plan).await?,
        }
        cluster.prepare_http_door()?;
        cluster.prepare_aws_door()?;
        cluster.prepare_ssh_door()?;
        cluster.prepare_tang_door()?;
        cluster.prepare_pkcs11()?;
        cluster.start_agent().await?;
        cluster.write_openssl_config()?;
        Ok(cluster)
    }

    /// An identity that may administer the cluster and use every key.
    pub fn home(&self) -> Home {
        Home::new(self.dir.join(ADMIN))
    }

    pub fn admin(&self, client: &Client) -> Outcome<Admin> {
        Ok(Admin::new(client, open_signer(&self.admin_key())?))
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("QUORATE_HOME", self.home().dir().into()),
            ("QUORATE_DEV_DIR", self.dir.clone().into()),
            ("OPENSSL_CONF", self.dir.join(OPENSSL_CONF).into()),
            ("QUORATE_PKCS11_MODULE", self.pkcs11.0.clone().into()),
            ("QUORATE_PKCS11_PIN", self.pkcs11.1.clone().into()),
            ("QUORATE_TANG", self.tang.clone().into()),
            ("SSH_AUTH_SOCK", self.ssh_socket().into()),
            ("QUORATE_HTTP", self.http.0.clone().into()),
            ("QUORATE_HTTP_TOKEN", self.http.1.clone().into()),
            ("QUORATE_AWS_KMS", self.aws_kms[0].clone().into()),
            ("QUORATE_AWS_ACCESS_KEY_ID", self.aws_kms[1].clone().into()),
            ("QUORATE_AWS_SECRET_ACCESS_KEY", self.aws_kms[2].clone().into()),
        ]
    }

    /// Points a command at this cluster and no other.
    pub fn environment<'a>(
        &self,
        command: &'a mut tokio::process::Command,
    ) -> &'a mut tokio::process::Command {
        command.env_remove("QUORATE_ADMIN_KEY").envs(self.variables())
    }

    async fn found(&mut self, plan: &Plan) -> Outcome {
        let (home, agent) = (self.home(), Home::new(self.dir.join(AGENT)));
        let shape = plan.shape()?;
        let nodes = (1..=shape.nodes()).map(|number| self.node_dir(number));
        let folders: Vec<_> = nodes.chain([home.dir().into(), agent.dir().into()]).collect();
        if folders.iter().any(|folder| folder.symlink_metadata().is_ok()) {
            return Err(Failure::new(
                format!("{} holds something other than a whole dev cluster", self.dir.display()),
                "choose an empty folder",
            ));
        }
        self.unfinished.0 = folders;
        let mut joins = Vec::new();
        for number in 1..=shape.nodes() {
            let workers = plan.workers.get(usize::from(number) - 1).copied();
            joins.push(self.start_new_node(number, workers.and_then(NonZeroU8::new)).await?);
        }

        home.init()?;
        quorate_fs::write(
            &self.admin_key(),
            quorate_keyfile::ssh::generate().as_bytes(),
            quorate_fs::PRIVATE,
        )?;
        let mut settings = home.settings()?;
        (settings.admin_key, settings.agent_dir) =
            (Some(ADMIN_KEY.into()), Some(Path::new("..").join(AGENT)));
        home.save_settings(&settings)?;

        let mut founding = Founding::new(joins);
        (founding.threshold, founding.refresh_interval) = (Some(shape.threshold()), plan.refresh);
        let admin = Admin::found(&home, open_signer(&self.admin_key())?, &founding).await?;
        admin.grant(&founding.admin_name, &Scope::AllKeys, Operations::ALL).await?;
        let invitation = admin.enrol_client(AGENT, agent.init()?).await?;
        admin.grant(AGENT, &Scope::AllKeys, Operations::ALL.without(Operations::UPKEEP)).await?;
        agent.join(&invitation).await?;
        self.unfinished.0.clear();
        Ok(())
    }

    /// Starts a node that has yet to be admitted.
    pub async fn start_new_node(
        &mut self,
        number: u8,
        workers: Option<NonZeroU8>,
    ) -> Outcome<JoinString> {
        let address = self.ports.choose(None)?.to_string();
        let (dir, name) = (self.node_dir(number), format!("node-{number}"));
        let mut config = Config::new(&name, &address, &address);
        config.workers = workers;
        let join = quorate_node::init(&dir, &config, None)?;
        self.start_node(&dir).await?;
        Ok(join)
    }

    async fn resume(&mut self, plan: &Plan) -> Outcome {
        let dirs: Vec<_> =
            (1..=u8::MAX).map(|number| self.node_dir(number)).filter(|dir| dir.exists()).collect();
        if plan.nodes.is_some_and(|nodes| usize::from(nodes) != dirs.len()) {
            return Err(Failure::new(
                format!("the cluster in {} has {} nodes", self.dir.display(), dirs.len()),
                "leave out --nodes, or choose another --dir",
            ));
        }
        for dir in &dirs {
            // The others may well be enough, and this is how one would want to try that.
            if let Err(failure) = self.start_node(dir).await {
                warn!("{}", failure.message());
            }
        }
        let client = Client::open(&self.home())?;
        let status = client.status().await?;
        let threshold = plan.threshold.filter(|wanted| *wanted != status.default_threshold);
        let refresh = plan.refresh.filter(|wanted| wanted.as_secs_f64() != status.refresh_seconds);
        if threshold.is_some() || refresh.is_some() {
            self.admin(&client)?.configure(threshold, refresh).await?;
        }
        Ok(())
    }

    pub async fn start_node(&mut self, dir: &Path) -> Outcome {
        let mut config = Config::read(dir)?;
        self.ports.keep(&config.listen);
        // One machine protects nothing, so a laptop's swap is no reason to refuse.
        if !config.encrypted_swap {
            config.encrypted_swap = true;
            config.write(dir)?;
        }
        self.processes
            .start("node", dir, || std::net::TcpStream::connect(&config.listen).is_ok())
            .await
    }

    /// A resumed cluster keeps its token, and its port if that is still free.
    fn prepare_http_door(&mut self) -> Outcome {
        let agent = Home::new(self.dir.join(AGENT));
        let mut settings = DoorSettings::read(&agent)?;
        let address = self.ports.choose(settings.http.as_ref().map(|http| http.listen))?;
        let http = settings.http.insert(HttpSettings::new(address));
        (http.transit_keys, http.jwks_keys) = (KeyList::all(), KeyList::all());
        settings.save(&agent)?;

        let path = self.home().dir().join(HTTP_TOKEN);
        if !path.exists() {
            let (token, _) = AccessTokens::of(&agent).issue_bearer(None, "quorate dev")?;
            quorate_fs::write(&path, token.as_bytes(), quorate_fs::PRIVATE)?;
        }
        self.http = (format!("http://{address}"), std::fs::read_to_string(&path).at(&path)?);
        Ok(())
    }

    /// A resumed cluster keeps its credentials, and its port if that is still free.
    fn prepare_aws_door(&mut self) -> Outcome {
        let agent = Home::new(self.dir.join(AGENT));
        let mut settings = DoorSettings::read(&agent)?;
        let address = self.ports.choose(settings.aws_kms.as_ref().map(|door| door.listen))?;
        settings.aws_kms = Some(AwsKmsSettings::new(address));
        settings.save(&agent)?;

        let path = self.home().dir().join(AWS_CREDENTIALS);
        if !path.exists() {
            let (new, _) = quorate_agent::issue_aws_credentials(&agent, None, "quorate dev", None)?;
            let text = format!("{}:{}", new.access_key_id, *new.secret_access_key);
            quorate_fs::write(&path, text.as_bytes(), quorate_fs::PRIVATE)?;
        }
        let text = quorate_fs::read_text(&path)?;
        let (id, secret) = text.trim().split_once(':').ok_or_else(|| {
            Failure::new(format!("{} is damaged", path.display()), "delete it, for new credentials")
        })?;
        self.aws_kms = [format!("http://{address}"), id.into(), secret.into()];
        Ok(())
    }

    /// A resumed cluster keeps the other sockets that it was given.
    fn prepare_ssh_door(&self) -> Outcome {
        let (agent, path) = (Home::new(self.dir.join(AGENT)), self.ssh_socket());
        let mut settings = DoorSettings::read(&agent)?;
        settings.ssh.retain(|door| door.socket != Path::new(SSH_SOCKET));
        match SocketAddr::from_pathname(&path) {
            Ok(_) => settings.ssh.push(SshSettings::new(SSH_SOCKET, KeyList::all())),
            Err(_) => warn!("{} is too long for a socket, so SSH cannot use keys", path.display()),
        }
        Ok(settings.save(&agent)?)
    }

    /// A resumed cluster keeps its settings, and its port, which bound disks name, if that is free.
    fn prepare_tang_door(&mut self) -> Outcome {
        let agent = Home::new(self.dir.join(AGENT));
        let mut settings = DoorSettings::read(&agent)?;
        let address = self.ports.choose(settings.tang.as_ref().map(|door| door.listen))?;
        settings.tang.get_or_insert(TangSettings::new(address, KeyList::all())).listen = address;
        self.tang = format!("http://{address}");
        Ok(settings.save(&agent)?)
    }

    /// A resumed cluster keeps its PIN, unless the agent has moved.
    fn prepare_pkcs11(&mut self) -> Outcome {
        let (agent, path) = (Home::new(self.dir.join(AGENT)), self.home().dir().join(PKCS11_PIN));
        let addresses = [quorate_agent::address(&agent)?, quorate_agent::pin_address(&agent)?];
        let kept = std::fs::read(&path).ok().and_then(|text| Pin::from_text(&text).ok());
        let pin = match kept.filter(|pin| addresses.contains(&pin.agent)) {
            Some(pin) => pin,
            None => {
                let (pin, _) =
                    quorate_agent::issue_pin(&agent, None, "quorate dev", PKCS11_TIMEOUT)?;
                quorate_fs::write(&path, pin.to_text().as_bytes(), quorate_fs::PRIVATE)?;
                pin
            }
        };
        self.pkcs11 = (library(PKCS11, "PKCS#11 programs")?, pin.to_text().to_string());
        Ok(())
    }

    async fn start_agent(&mut self) -> Outcome {
        use std::os::linux::net::SocketAddrExt;

        let dir = self.dir.join(AGENT);
        let address = match quorate_agent::address(&Home::new(&dir))? {
            Address::Abstract(name) => SocketAddr::from_abstract_name(name)?,
            Address::Path(path) => SocketAddr::from_pathname(path)?,
        };
        let is_listening = || std::os::unix::net::UnixStream::connect_addr(&address).is_ok();
        self.processes.start("agent", &dir, is_listening).await
    }

    fn write_openssl_config(&self) -> Outcome {
        let config = quorate_agent_proto::openssl_config(&library(PROVIDER, "OpenSSL")?);
        Ok(quorate_fs::write(&self.dir.join(OPENSSL_CONF), config.as_bytes(), quorate_fs::PUBLIC)?)
    }

    pub fn node_dir(&self, number: u8) -> PathBuf {
        self.dir.join(format!("node-{number}"))
    }

    fn ssh_socket(&self) -> PathBuf {
        self.dir.join(AGENT).join(SSH_SOCKET)
    }

    fn admin_key(&self) -> PathBuf {
        self.home().dir().join(ADMIN_KEY)
    }
}

/// Where `make build` leaves a library that `users` need.
fn library(name: &str, users: &str) -> Outcome<PathBuf> {
    let path = libraries::path(name)?;
    if !path.exists() {
        warn!("{} is missing, so {users} cannot use keys; {HOW_TO_GET}", path.display());
    }
    Ok(path)
}

impl Plan {
    /// Refuses bad flags before anything is made.
    fn check(&self, is_resumed: bool) -> Outcome {
        if self
            .refresh
            .is_some_and(|every| !(MIN_REFRESH_INTERVAL..=MAX_REFRESH_INTERVAL).contains(&every))
        {
            return Err(Failure::usage("--refresh is out of range", "choose from 1s to 7d"));
        }
        if is_resumed { Ok(()) } else { self.shape().map(drop) }
    }

    fn shape(&self) -> Outcome<Shape> {
        let nodes = self.nodes.unwrap_or(3);
        Shape::new(self.threshold.unwrap_or(nodes.min(2)).into(), nodes.into())
            .map_err(|error| Failure::usage(error, "change --threshold or --nodes"))
    }
}
