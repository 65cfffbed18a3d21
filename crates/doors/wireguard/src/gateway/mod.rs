//! The gateway: a TUN device, a UDP socket and a control socket around one [`Tunnel`].
//!
//! One thread carries packets out and one carries them in. Both encrypt outside the tunnel's lock,
//! and nobody holds that lock across a system call or a call to the agent.

mod control;
mod inbound;
mod outbound;
mod reload;
pub(crate) mod uapi;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crossbeam_channel::Sender;
use tracing::info;
use tun_rs::{DeviceBuilder, SyncDevice};

use self::control::SocketFile;
use crate::clock::Now;
use crate::config::Interface;
use crate::output::Question;
use crate::threads::Threads;
use crate::tunnel::{Purpose, Tunnel};
use crate::udp::Udp;
use crate::{Config, Error, InterfaceName, StaticKey, program};

const TICK: Duration = Duration::from_millis(200);

/// A running gateway. Dropping it removes its control socket, and its interface ends with the process.
pub struct Gateway {
    core: Arc<Core>,
    _socket_file: SocketFile,
}

struct Core {
    name: InterfaceName,
    tun: SyncDevice,
    tunnel: Mutex<Tunnel>,
    /// The UDP socket, and its firewall mark.
    udp: Mutex<(Arc<Udp>, u32)>,
    questions: Sender<Question<Purpose>>,
}

impl Gateway {
    /// Makes the interface and serves it, whether or not the key can be used yet. The control socket
    /// is served on the caller's Tokio runtime.
    pub fn start(
        name: InterfaceName,
        config: &Config,
        key: StaticKey,
        on_failure: impl Fn(Error) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let Interface { port, mark, mtu, .. } = config.interface;
        let tun = make_interface(&name, &config.interface)?;
        let udp = Udp::bind(port, mark).map_err(|cause| Error::Listen(port, cause))?;
        let (listener, socket_file) = control::listen(&name)?;
        let (public, port) = (key.public, udp.port);

        let (questions, asked) = crossbeam_channel::unbounded();
        let tunnel = Mutex::new(Tunnel::new(public, mtu, rand::make_rng()));
        let core =
            Arc::new(Core { name, tun, tunnel, udp: Mutex::new((udp.into(), mark)), questions });
        for peer in &config.peers {
            let added =
                core.drive(|tunnel| tunnel.set_peer(peer.key, peer.settings(), Now::read()));
            added.expect("a file has no more peers than a tunnel");
        }

        let (threads, answered) = (Threads::new(on_failure), core.clone());
        key.serve(&threads, asked, move |purpose, secret| {
            answered.drive(|tunnel| tunnel.answer(purpose, secret, Now::read()));
        });
        for work in [inbound::run, outbound::run, keep_time] {
            let core = core.clone();
            threads.spawn(move || work(&core));
        }
        info!("{} is up on UDP port {port}, with the public key {public}", core.name);
        tokio::spawn(control::serve(listener, core.clone()));
        Ok(Self { core, _socket_file: socket_file })
    }
}

impl Core {
    /// Lends the tunnel to `work`, and then does what the tunnel has asked for.
    fn drive<T>(&self, work: impl FnOnce(&mut Tunnel) -> T) -> T {
        let mut tunnel = lock(&self.tunnel);
        let (result, output) = (work(&mut tunnel), tunnel.take_output());
        drop(tunnel);
        // The workers are gone only if the process is about to end.
        output.questions.into_iter().for_each(|question| drop(self.questions.send(question)));
        if !output.datagrams.is_empty() {
            self.udp().send_all(output.datagrams);
        }
        result
    }

    fn udp(&self) -> Arc<Udp> {
        lock(&self.udp).0.clone()
    }

    fn set_port(&self, port: u16) -> io::Result<()> {
        let (udp, mark) = lock(&self.udp).clone();
        if port != udp.port {
            lock(&self.udp).0 = Udp::bind(port, mark)?.into();
        }
        Ok(())
    }

    fn set_mark(&self, mark: u32) -> io::Result<()> {
        self.udp().set_mark(mark)?;
        lock(&self.udp).1 = mark;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("another thread has crashed")
}

fn make_interface(name: &InterfaceName, settings: &Interface) -> Result<SyncDevice, Error> {
    let builder = DeviceBuilder::new().name(&name.0).mtu(settings.mtu).offload(true);
    let tun = builder.build_sync().map_err(|cause| Error::Interface(name.clone(), cause))?;
    for address in &settings.addresses {
        program::run("ip", &["address", "replace", &address.to_string(), "dev", &name.0], b"")?;
    }
    Ok(tun)
}

fn keep_time(core: &Core) -> Result<(), Error> {
    loop {
        std::thread::sleep(TICK);
        // `ip link` may have changed it.
        let mtu = core.tun.mtu();
        core.drive(|tunnel| {
            mtu.into_iter().for_each(|mtu| tunnel.set_mtu(mtu));
            tunnel.tick(Now::read());
        });
    }
}
