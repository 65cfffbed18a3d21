//! The loop that every port and door runs.
//!
//! It never stops accepting. Past a limit it ends an open connection instead: the oldest of
//! whichever source has the most, and a stranger's before that of a caller who has shown a right.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::io::Errno;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};
use tokio::task::{AbortHandle, JoinSet};
use tracing::{debug, warn};

/// Linux lowers it to `net.core.somaxconn`.
const BACKLOG: u32 = 4096;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// The most connections that stay open.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The most connections that have yet to be admitted.
    pub strangers: usize,
    pub all: usize,
}

/// The connections that one set of [`Limits`] counts. Several listeners may share it.
pub struct Pool {
    limits: Limits,
    /// The oldest first, and each as often as it counts.
    open: Mutex<VecDeque<Connection>>,
}

/// Where a connection comes from, as far as one party cannot vary it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Uid(u32),
    /// An IPv4 address, or an IPv6 /64. All of loopback is one.
    Network(IpAddr),
}

/// Whether a connection's caller has shown a token or a known identity.
#[derive(Clone, Default)]
pub struct Admission(Arc<AtomicBool>);

/// A socket that accepts connections, and can say where each comes from.
pub trait Listener {
    type Stream;

    fn next(&self) -> impl Future<Output = io::Result<(Self::Stream, Source)>> + Send;
}

#[derive(Clone)]
struct Connection {
    task: AbortHandle,
    source: Source,
    admission: Admission,
}

/// `[::]` takes callers of both families, or of IPv4 on a host that has no other.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let is_any = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() } {
        Err(error) if is_any && Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            return bind((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        made => made?,
    };
    if is_any {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Runs each conversation as a task of its own, until dropped, which also ends them.
pub async fn accept<L: Listener, F, E: Display>(
    name: &'static str,
    listener: &L,
    limits: Limits,
    converse: impl Fn(L::Stream, Source, Admission) -> F,
) -> Infallible
where
    F: Future<Output = Result<(), E>> + Send + 'static,
{
    let pool = Pool::new(limits);
    pool.accept(name, listener, 1, converse).await
}

impl Pool {
    pub const fn new(limits: Limits) -> Self {
        Self { limits, open: Mutex::new(VecDeque::new()) }
    }

    /// As [`accept`], where each of this listener's connections counts as `weight` of the pool's.
    pub async fn accept<L: Listener, F, E: Display>(
        &self,
        name: &'static str,
        listener: &L,
        weight: usize,
        converse: impl Fn(L::Stream, Source, Admission) -> F,
    ) -> Infallible
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
    {
        let (mut tasks, limits) = (JoinSet::new(), self.limits);
        loop {
            let accepted = tokio::select! {
                accepted = listener.next() => accepted,
                Some(_) = tasks.join_next() => continue,
            };
            let (stream, source) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    warn!("cannot accept a connection to the {name}: {error}");
                    // The process may be out of descriptors, which strangers must not keep.
                    self.evict(Limits { strangers: 0, all: usize::MAX });
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    continue;
                }
            };
            let admission = Admission::default();
            let conversation = Box::pin(converse(stream, source, admission.clone()));
            let task = tasks.spawn(async move {
                if let Err(error) = conversation.await {
                    debug!("a connection to the {name} from {source:?} ended: {error}");
                }
            });
            let count = self.add(Connection { task, source, admission }, weight);
            // A finished task's memory goes only with its handle.
            if count > limits.strangers.min(limits.all) || count > 2 * weight * tasks.len() {
                (0..weight).for_each(|_| self.evict(limits));
                // The newcomers have yet to be heard, and the evicted to close their sockets.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Returns how many the pool then counts, with some that have ended.
    fn add(&self, connection: Connection, weight: usize) -> usize {
        let mut open = self.open.lock().unwrap();
        open.extend(std::iter::repeat_n(connection, weight));
        open.len()
    }

    fn evict(&self, limits: Limits) {
        let mut open = self.open.lock().unwrap();
        open.retain(|it| !it.task.is_finished());
        let standing = Vec::from_iter(open.iter().map(|it| (it.source, it.admission.is_granted())));
        if let Some(at) = choose_victim(&standing, limits) {
            let victim = open[at].task.clone();
            open.retain(|it| it.task.id() != victim.id());
            victim.abort();
        }
    }
}

/// Takes each connection's source and whether it is admitted, from the oldest to the newest.
fn choose_victim(open: &[(Source, bool)], limits: Limits) -> Option<usize> {
    let strangers = open.iter().filter(|(_, is_admitted)| !is_admitted).count();
    if strangers <= limits.strangers && open.len() <= limits.all {
        return None;
    }
    // Every caller begins as a stranger, so the admitted may not take all the room.
    let among_admitted = strangers <= limits.strangers.min(limits.all / 8);
    let candidates = || open.iter().enumerate().filter(|(_, it)| it.1 == among_admitted);
    let mut counts = HashMap::<_, usize>::new();
    candidates().for_each(|(_, (source, _))| *counts.entry(source).or_default() += 1);
    let most = counts.values().max()?;
    candidates().find(|(_, (source, _))| counts[source] == *most).map(|(at, _)| at)
}

impl Source {
    fn of(address: IpAddr) -> Self {
        Self::Network(match address.to_canonical() {
            // Any local user can pick among these.
            address if address.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address @ IpAddr::V4(_) => address,
        })
    }
}

impl Admission {
    /// Marks the connection as a known caller's, so that it no longer counts as a stranger.
    pub fn grant(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::grant`] has been called.
    pub fn is_granted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn next(&self) -> io::Result<(TcpStream, Source)> {
        let (stream, peer) = self.accept().await?;
        Ok((stream, Source::of(peer.ip())))
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    async fn next(&self) -> io::Result<(UnixStream, Source)> {
        let (stream, _) = self.accept().await?;
        let uid = stream.peer_cred()?.uid();
        Ok((stream, Source::Uid(uid)))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const LIMITS: Limits = Limits { strangers: 8, all: 16 };

    fn connections(runs: &[(usize, u32, bool)]) -> Vec<(Source, bool)> {
        let run = |&(len, uid, is_admitted)| vec![(Source::Uid(uid), is_admitted); len];
        runs.iter().flat_map(run).collect()
    }

    #[test]
    fn addresses_that_one_party_can_pick_from_are_one_source() {
        let same =
            |a: &str, b: &str| Source::of(a.parse().unwrap()) == Source::of(b.parse().unwrap());
        assert!(same("127.0.0.1", "127.8.9.10") && same("::1", "::ffff:127.0.0.2"));
        assert!(same("2001:db8::1", "2001:db8::2") && !same("192.0.2.1", "192.0.2.2"));
    }

    #[tokio::test]
    async fn listeners_that_share_a_pool_share_its_limit_by_weight() {
        static POOL: Pool = Pool::new(Limits { strangers: 4, all: 4 });

        async fn echo(mut stream: TcpStream) -> io::Result<()> {
            loop {
                let byte = stream.read_u8().await?;
                stream.write_u8(byte).await?;
            }
        }
        async fn is_open(stream: &mut TcpStream) -> bool {
            stream.write_u8(1).await.is_ok() && stream.read_u8().await.is_ok()
        }

        let [light, heavy] = [(); 2].map(|()| bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap());
        let callers = async {
            let (mut streams, mut standing) = (Vec::new(), Vec::new());
            for listener in [&light, &light, &light, &heavy, &heavy, &light] {
                let mut stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
                assert!(is_open(&mut stream).await);
                streams.push(stream);
                let mut marks = String::new();
                for stream in &mut streams {
                    marks.push(if is_open(stream).await { 'o' } else { '-' });
                }
                standing.push(marks);
            }
            standing
        };
        let standing = tokio::select! {
            standing = callers => standing,
            _ = POOL.accept("light", &light, 1, |stream, _, _| echo(stream)) => Vec::new(),
            _ = POOL.accept("heavy", &heavy, 2, |stream, _, _| echo(stream)) => Vec::new(),
        };
        assert_eq!(standing, ["o", "oo", "ooo", "-ooo", "---oo", "----oo"]);
    }

    #[test]
    fn a_flood_ends_its_own_connections() {
        let open = |flood| connections(&[(3, 7, true), (1, 1, false), (flood, 7, false)]);
        assert_eq!([7, 8].map(|flood| choose_victim(&open(flood), LIMITS)), [None, Some(4)]);
    }

    #[test]
    fn strangers_go_first_but_keep_some_room() {
        let open = |admitted, strangers| {
            connections(&[(1, 1, true), (admitted, 2, true), (strangers, 3, false)])
        };
        assert_eq!(choose_victim(&open(13, 3), LIMITS), Some(14));
        assert_eq!(choose_victim(&open(14, 2), LIMITS), Some(1));
    }
}
