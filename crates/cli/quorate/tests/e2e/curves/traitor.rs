//! A node that has been broken into: its folder, address and identity, and the real epoch code,
//! but with every dealing altered before it is signed. So the product needs no way to misbehave.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Instant;
use std::{fs, io};

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use quorate_catalog::{Catalog, LedgerFile};
use quorate_protocol::epoch::{Disk, EpochManager, Output};
use quorate_protocol::scheme::{Dealing, Invalid, Scheme, Step};
use quorate_protocol::{NodeId, Secret, Shape};
use quorate_wire::Identity;
use quorate_wire::dial::Dialer;
use quorate_wire::pb::peer_server::{Peer, PeerServer};
use quorate_wire::pb::{Bytes, Done};
use quorate_wire::tls::{Acceptor, Credentials};
use rand::CryptoRng;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tonic::{Request, Response, Status, Streaming};

use crate::harness::Cluster;
use crate::keys::raw::{RUNTIME, identity};

pub(super) type Spoil = fn(&mut Dealing);

type Message = (NodeId, Vec<u8>);

/// Takes part in refreshes and in nothing else. When dropped, it leaves a folder on which the real
/// node can start again.
pub(super) struct Traitor {
    server: tokio::task::JoinHandle<()>,
    manager: Option<JoinHandle<()>>,
}

impl Traitor {
    pub(super) fn take_over(cluster: &Cluster, node: &str, spoil: Spoil) -> Self {
        cluster.kill(node);
        let folder = format!("dev/{node}");
        let ledger = LedgerFile::read_cache(&cluster.path(&folder).join("catalog")).unwrap();
        let (catalog, identity) = (ledger.catalog().clone(), identity(cluster, &folder));
        let me = catalog.node_named(node).unwrap().clone();

        let mut roster = catalog.roster();
        for plan in roster.keys.values_mut() {
            plan.scheme = Arc::new(Crooked { honest: plan.scheme.clone(), spoil });
        }
        let disk = Box::new(Folder(cluster.path(&folder).join("shares")));
        let manager =
            EpochManager::open(me.id, roster, disk, rand::random(), Default::default()).unwrap();

        let (heard, inbox) = mpsc::channel();
        let listener = RUNTIME.block_on(TcpListener::bind(&me.address)).unwrap();
        let server =
            RUNTIME.spawn(serve(listener, Acceptor::new(&identity), catalog.clone(), heard));
        let manager = std::thread::spawn(move || drive(manager, &inbox, &identity, &catalog));
        Self { server, manager: Some(manager) }
    }
}

impl Drop for Traitor {
    fn drop(&mut self) {
        self.server.abort();
        let _ = RUNTIME.block_on(&mut self.server);
        let _ = self.manager.take().map(JoinHandle::join);
    }
}

/// Runs the epoch manager until nobody can write to its inbox.
fn drive(
    mut manager: EpochManager,
    inbox: &Receiver<Message>,
    identity: &Identity,
    catalog: &Catalog,
) {
    let started = Instant::now();
    loop {
        match inbox.recv_timeout(manager.next_tick().saturating_sub(started.elapsed())) {
            Ok((from, message)) => manager.receive(from, &message, started.elapsed()),
            Err(RecvTimeoutError::Timeout) => manager.tick(started.elapsed()),
            Err(RecvTimeoutError::Disconnected) => return,
        }
        while let Some(output) = manager.poll() {
            match output {
                Output::Send { to, message } => {
                    let to = &catalog.nodes[&to];
                    let dialer = Dialer::new(identity, &to.address, to.identity);
                    let fragments = tokio_stream::once(Bytes { bytes: message });
                    let _ = RUNTIME.block_on(async { dialer.peer().await?.epoch(fragments).await });
                }
                Output::LinkReplaced => manager.reseed(rand::random()),
                Output::HoldingsChanged(_) | Output::Notice(_) => {}
            }
        }
    }
}

async fn serve(listener: TcpListener, tls: Acceptor, catalog: Catalog, heard: Sender<Message>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let Ok((stream, Credentials::Key(caller))) = tls.accept(socket).await else { continue };
        let Some(from) = catalog.node_with(caller) else { continue };
        let service = PeerServer::new(Listener { from: from.id, heard: heard.clone() });
        let http = Builder::new(TokioExecutor::new());
        connections
            .spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    }
}

struct Listener {
    from: NodeId,
    heard: Sender<Message>,
}

#[tonic::async_trait]
impl Peer for Listener {
    type PairStream = tokio_stream::Empty<Result<Bytes, Status>>;

    async fn pair(
        &self,
        _: Request<Streaming<Bytes>>,
    ) -> Result<Response<Self::PairStream>, Status> {
        Err(Status::unavailable("no part in signing"))
    }

    async fn witness(&self, _: Request<Bytes>) -> Result<Response<Done>, Status> {
        Err(Status::unavailable("no witness"))
    }

    async fn raft(&self, _: Request<Bytes>) -> Result<Response<Bytes>, Status> {
        Err(Status::unavailable("no part in Raft"))
    }

    async fn epoch(&self, request: Request<Streaming<Bytes>>) -> Result<Response<Bytes>, Status> {
        let (mut fragments, mut message) = (request.into_inner(), Vec::new());
        while let Some(fragment) = fragments.message().await? {
            message.extend(fragment.bytes);
        }
        let _ = self.heard.send((self.from, message));
        Ok(Bytes::default().into())
    }
}

pub(crate) struct Folder(pub(crate) PathBuf);

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let names: Vec<_> = fs::read_dir(&self.0)?.map(name).collect::<io::Result<_>>()?;
        Ok(names.into_iter().filter(|name| !name.starts_with('.')).collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name))
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        fs::write(self.0.join(name), bytes)
    }

    fn erase(&mut self, name: &str) -> io::Result<()> {
        self.remove(name)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }
}

#[derive(Debug)]
struct Crooked {
    honest: Arc<dyn Scheme>,
    spoil: Spoil,
}

impl Scheme for Crooked {
    fn deal(
        &self,
        step: Step,
        public: &[u8],
        share: &Secret,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealing, Invalid> {
        let mut dealing = self.honest.deal(step, public, share, rng)?;
        (self.spoil)(&mut dealing);
        Ok(dealing)
    }

    fn shape(&self, public: &[u8]) -> Result<Shape, Invalid> {
        self.honest.shape(public)
    }

    fn check_share(&self, public: &[u8], index: u8, share: &Secret) -> Result<(), Invalid> {
        self.honest.check_share(public, index, share)
    }

    fn check_dealing(
        &self,
        step: Step,
        public: &[u8],
        by: u8,
        dealt: &[u8],
    ) -> Result<(), Invalid> {
        self.honest.check_dealing(step, public, by, dealt)
    }

    fn check_sub_share(
        &self,
        step: Step,
        public: &[u8],
        dealt: &[u8],
        to: u8,
        value: &Secret,
    ) -> Result<(), Invalid> {
        self.honest.check_sub_share(step, public, dealt, to, value)
    }

    fn next_public(
        &self,
        step: Step,
        public: &[u8],
        dealt: &[(u8, &[u8])],
    ) -> Result<Vec<u8>, Invalid> {
        self.honest.next_public(step, public, dealt)
    }

    fn next_share(
        &self,
        step: Step,
        public: &[u8],
        share: Option<&Secret>,
        sub_shares: &[(u8, &Secret)],
    ) -> Result<Secret, Invalid> {
        self.honest.next_share(step, public, share, sub_shares)
    }

    fn recovery_contribution(
        &self,
        public: &[u8],
        helper: u8,
        share: &Secret,
        helpers: &[u8],
        target: u8,
        seeds: &[(u8, &[u8; 32])],
    ) -> Result<Secret, Invalid> {
        self.honest.recovery_contribution(public, helper, share, helpers, target, seeds)
    }

    fn recover(&self, public: &[u8], contributions: &[&Secret]) -> Result<Secret, Invalid> {
        self.honest.recover(public, contributions)
    }
}
