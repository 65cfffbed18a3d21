//! Opens the doors that the settings name, and follows the settings when they change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use quorate_agent_proto::Address;
use quorate_client::{Client, Home};
use quorate_monitor::Endpoint;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::info;

use crate::current::Current;
use crate::monitor::Monitor;
use crate::sockets::{PinSocket, Sockets};
use crate::{
    AccessTokens, AwsKmsSettings, DoorSettings, Error, HttpSettings, KmsSettings, SshSettings,
    TangSettings, aws, guarded, http, kms, local, ssh, tang,
};

pub(crate) struct Doors {
    home: Home,
    client: Client,
    local: Open<Address, ()>,
    for_pins: Arc<PinSocket>,
    ssh: Open<PathBuf, ssh::Config>,
    kms: Open<PathBuf, kms::Config>,
    http: Open<SocketAddr, http::Config>,
    aws_kms: Open<SocketAddr, aws::Config>,
    tang: Open<SocketAddr, TangSettings>,
    metrics: Open<SocketAddr, ()>,
}

/// The doors of one kind, by address. Dropping one closes it and its connections.
struct Open<A, C>(BTreeMap<A, Door<C>>);

struct Door<C> {
    config: watch::Sender<Arc<C>>,
    _task: JoinSet<Infallible>,
}

impl Doors {
    pub(crate) fn new(home: Home, client: Client) -> Self {
        let (local, ssh, kms) = (Open::none(), Open::none(), Open::none());
        let for_pins = Arc::new(PinSocket::new(home.clone()));
        Self {
            home,
            client,
            local,
            for_pins,
            ssh,
            kms,
            http: Open::none(),
            aws_kms: Open::none(),
            tang: Open::none(),
            metrics: Open::none(),
        }
    }

    /// Reads the settings and certificates. A kind of door whose new settings fail keeps its old.
    /// `metrics` takes the place of that setting.
    pub(crate) fn load(&mut self, metrics: Option<SocketAddr>) -> Result<(), Error> {
        let (settings, doors) = (self.home.settings()?, DoorSettings::read(&self.home)?);
        let outcomes = [
            self.load_ssh(doors.ssh),
            self.load_kms(doors.kms),
            self.load_http(doors.http),
            self.load_aws_kms(doors.aws_kms),
            self.load_tang(doors.tang),
            self.load_metrics(metrics.or(settings.metrics)),
        ];
        let local = self.load_local();
        outcomes.into_iter().collect::<Result<(), _>>().and(local)
    }

    fn load_local(&mut self) -> Result<(), Error> {
        self.local.follow(vec![(crate::address(&self.home)?, ())], |address, _| {
            let main =
                local::listen(address).map_err(|cause| Error::Listen(address.clone(), cause))?;
            let sockets = Sockets { main, for_pins: self.for_pins.clone() };
            Ok(local::serve(sockets, self.client.clone(), AccessTokens::of(&self.home)))
        })
    }

    fn load_ssh(&mut self, sockets: Vec<SshSettings>) -> Result<(), Error> {
        let (home, client) = (&self.home, &self.client);
        let door =
            |it: SshSettings| (home.dir().join(&it.socket), ssh::Config::new(it, home, client));
        self.ssh.follow(sockets.into_iter().map(door).collect(), |path, config| {
            Ok(ssh::serve(guarded::listen(ssh::NAME, path)?, config))
        })?;
        self.ssh.configs().try_for_each(|(path, it)| it.guests.protect(ssh::NAME, path))
    }

    fn load_kms(&mut self, settings: Option<KmsSettings>) -> Result<(), Error> {
        let door = |it: KmsSettings| Ok((self.home.dir().join(&it.socket), kms::Config::new(it)?));
        let doors = settings.into_iter().map(door).collect::<Result<_, Error>>()?;
        self.kms.follow(doors, |path, config| {
            let door = kms::Door::new(&self.home, self.client.clone(), config)?;
            Ok(door.serve(guarded::listen(kms::NAME, path)?))
        })?;
        self.kms.configs().try_for_each(|(path, it)| it.guests.protect(kms::NAME, path))
    }

    fn load_http(&mut self, settings: Option<HttpSettings>) -> Result<(), Error> {
        let door = |it: HttpSettings| Ok((it.listen, http::Config::new(it, &self.home)?));
        let doors = settings.into_iter().map(door).collect::<Result<_, Error>>()?;
        self.http.follow(doors, |&address, config| {
            let listener = listen(http::NAME, address)?;
            Ok(http::serve(listener, self.client.clone(), AccessTokens::of(&self.home), config))
        })
    }

    fn load_aws_kms(&mut self, settings: Option<AwsKmsSettings>) -> Result<(), Error> {
        let door = |it: AwsKmsSettings| Ok((it.listen, aws::Config::new(it, &self.home)?));
        let doors = settings.into_iter().map(door).collect::<Result<_, Error>>()?;
        self.aws_kms.follow(doors, |&address, config| {
            let door = aws::Door::new(self.client.clone(), AccessTokens::of(&self.home), config);
            Ok(http::server::serve(listen(aws::NAME, address)?, door))
        })
    }

    fn load_tang(&mut self, settings: Option<TangSettings>) -> Result<(), Error> {
        let doors = settings.into_iter().map(|it| (it.listen, it)).collect();
        self.tang.follow(doors, |&address, settings| {
            Ok(tang::serve(listen(tang::NAME, address)?, self.client.clone(), settings))
        })
    }

    fn load_metrics(&mut self, address: Option<SocketAddr>) -> Result<(), Error> {
        self.metrics.follow(address.into_iter().map(|it| (it, ())).collect(), |&address, _| {
            let endpoint =
                Endpoint::bind(address).map_err(|it| Error::ListenMetrics(address, it))?;
            Ok(endpoint.serve(Monitor::new(self.home.clone(), self.client.clone()).into()))
        })
    }
}

fn listen(door: &'static str, address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = quorate_monitor::bind(address);
    let listener = listener.map_err(|cause| Error::ListenHttp(door, address, cause))?;
    info!("the {door} is open on {address}");
    Ok(listener)
}

impl<A: Ord + Clone, C> Open<A, C> {
    fn none() -> Self {
        Self(BTreeMap::new())
    }

    /// A door that keeps its address keeps its connections. If one cannot be opened, nothing changes.
    fn follow<F>(
        &mut self,
        wanted: Vec<(A, C)>,
        open: impl Fn(&A, Current<C>) -> Result<F, Error>,
    ) -> Result<(), Error>
    where
        F: Future<Output = Infallible> + Send + 'static,
    {
        let (mut next, mut kept) = (BTreeMap::new(), BTreeMap::new());
        for (address, config) in wanted {
            if self.0.contains_key(&address) && !kept.contains_key(&address) {
                kept.insert(address, config);
            } else {
                let (config, mut task) = (watch::Sender::new(Arc::new(config)), JoinSet::new());
                task.spawn(open(&address, config.subscribe())?);
                next.insert(address, Door { config, _task: task });
            }
        }
        for (address, config) in kept {
            let door = self.0.remove(&address).expect("it was found above");
            door.config.send_replace(Arc::new(config));
            next.insert(address, door);
        }
        self.0 = next;
        Ok(())
    }

    fn configs(&self) -> impl Iterator<Item = (&A, Arc<C>)> {
        self.0.iter().map(|(address, door)| (address, door.config.borrow().clone()))
    }
}
