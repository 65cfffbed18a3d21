//! A PKCS#11 token, behind threads that may hang in its place.

mod activity;
mod ecdh;
mod error;
mod listing;
mod login;
mod module;
pub(crate) mod resident;
mod seal;
mod shares;
mod sign_of_y;

use std::collections::{BTreeSet, HashMap};
use std::num::{NonZeroU8, NonZeroU16};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use cryptoki::object::{Attribute, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use quorate_types::{Curve, oid};
use serde::{Deserialize, Serialize};

use self::activity::Activity;
pub use self::error::{HsmError, Unfit};
use self::listing::Listings;
use self::login::Login;
use self::resident::Inventory;

const MAX_HSMS: usize = 8;
const QUEUE_LEN: usize = 1024;
const SESSIONS: u8 = 2;
const TIMEOUT_MS: u16 = 2000;

/// One `[[hsm]]` of `node.toml`. Paths may be relative to the node's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HsmConfig {
    module: PathBuf,
    /// The token's label.
    token: String,
    pin_file: PathBuf,
    /// Whether it holds confined shares.
    #[serde(default = "yes")]
    pub(crate) shares: bool,
    /// Whether it holds whole keys.
    keys: Option<bool>,
    /// Whether it seals the node's folder.
    #[serde(default)]
    seal: bool,
    sessions: Option<NonZeroU8>,
    timeout_ms: Option<NonZeroU16>,
}

/// A handle to one PKCS#11 token, whose calls run on threads of its own and can time out.
pub struct Hsm {
    pub(crate) config: HsmConfig,
    calls: Sender<Call>,
    /// The ids of keys that it should hold, and does not.
    missing: Mutex<BTreeSet<Vec<u8>>>,
    inventory: Inventory,
    listings: Listings,
    activity: Activity,
}

type Call = Box<dyn FnOnce(&mut HsmWorker) + Send>;

/// A call's work, which goes to whoever takes it first: a session, or its caller who gives up.
struct Queued<W> {
    work: Option<W>,
    /// When the work was queued or, once it is gone, taken.
    since: Instant,
}

/// One thread's session with the PKCS#11 token, opened when first needed.
struct HsmWorker {
    login: Arc<Login>,
    connection: Option<Connection>,
}

struct Connection {
    /// The module's generation when the session was opened.
    generation: u64,
    session: Session,
    handles: HashMap<Vec<u8>, ObjectHandle>,
}

impl Hsm {
    /// Each loads its module and logs in when it is first used. The error says what is wrong with
    /// the list.
    pub fn all(configs: &[HsmConfig], dir: &Path) -> Result<Vec<Arc<Self>>, &'static str> {
        let labels = BTreeSet::from_iter(configs.iter().map(HsmConfig::safe_label));
        if configs.len() > MAX_HSMS || labels.len() < configs.len() {
            Err("a node takes at most 8 HSMs, each with a label of its own")
        } else if configs.iter().filter(|config| config.seal).count() > 1 {
            Err("only one HSM can have `seal = true`")
        } else {
            Ok(configs.iter().map(|config| Self::new(config, dir)).collect())
        }
    }

    fn new(config: &HsmConfig, dir: &Path) -> Arc<Self> {
        let (calls, inbox) = crossbeam_channel::bounded(QUEUE_LEN);
        let (login, missing) = (Arc::new(Login::new(config, dir)), Mutex::default());
        let hsm = Self {
            config: config.clone(),
            calls,
            missing,
            inventory: Inventory::default(),
            listings: Listings::default(),
            activity: Activity::default(),
        };
        for _ in 0..hsm.sessions() {
            let (login, inbox) = (login.clone(), inbox.clone());
            let thread = std::thread::Builder::new().name("hsm".into());
            thread.spawn(move || serve(login, &inbox)).expect("a thread can be started");
        }
        Arc::new(hsm)
    }

    /// The name under which `status` and the metrics show this HSM.
    pub fn name(&self) -> String {
        format!("hsm-{}", self.config.safe_label())
    }

    /// Whether the settings have it seal the node's folder.
    pub fn seals(&self) -> bool {
        self.config.seal
    }

    pub(crate) fn sessions(&self) -> usize {
        self.config.sessions.map_or(SESSIONS, NonZeroU8::get).into()
    }

    /// `work` may run twice, and may go on after the timeout.
    fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T, HsmError> + Send + 'static,
    ) -> Result<T, HsmError> {
        self.on_thread(self.timeout(), move |worker| worker.attempt(&work))
    }

    /// As [`Self::call`], but if the token is absent or fails, restarts the module and tries again.
    fn call_or_restart<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T, HsmError> + Send + 'static,
    ) -> Result<T, HsmError> {
        self.on_thread(self.timeout(), move |worker| match worker.attempt(&work) {
            Err(HsmError::Absent | HsmError::Call { .. }) => {
                worker.login.module()?.restart();
                worker.attempt(&work)
            }
            outcome => outcome,
        })
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.config.timeout_ms.map_or(TIMEOUT_MS, NonZeroU16::get).into())
    }

    /// `limit` holds for the wait for a free session, and again for the call.
    ///
    /// The call waits in a queue, so that a session takes its next without waking anyone. If it
    /// waits too long it is withdrawn, and never runs.
    fn on_thread<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&mut HsmWorker) -> Result<T, HsmError> + Send + 'static,
    ) -> Result<T, HsmError> {
        let (activity, started) = (&self.activity, Instant::now());
        let (reply, answer) = crossbeam_channel::bounded(1);
        let queued = Arc::new(Mutex::new(Queued { work: Some(work), since: started }));
        let shared = queued.clone();
        let call = move |worker: &mut HsmWorker| {
            if let Some(work) = Queued::take(&shared).work {
                drop(reply.send(work(worker)));
            }
        };
        let late = |is_busy: bool| match is_busy || activity.has_generated_since(started) {
            true => HsmError::Busy,
            false => HsmError::Hung(limit.as_millis()),
        };
        let sent = self.calls.send_timeout(Box::new(call), limit);
        sent.map_err(|_| late(activity.has_answered_since(started)))?;
        let outcome = answer.recv_deadline(started + limit).or_else(|_| {
            let Queued { work, since } = Queued::take(&queued);
            match work {
                Some(_) => Err(late(activity.has_answered_since(started))),
                None => answer.recv_deadline(since + limit).map_err(|_| late(false)),
            }
        })?;
        activity.note_answer();
        outcome
    }
}

impl<W> Queued<W> {
    fn take(queued: &Mutex<Self>) -> Self {
        std::mem::replace(&mut *queued.lock().unwrap(), Self { work: None, since: Instant::now() })
    }
}

impl HsmConfig {
    /// By default, any token does but one that is only there to seal.
    pub(crate) fn holds_keys(&self) -> bool {
        self.keys.unwrap_or(self.shares || !self.seal)
    }

    /// The token's label in a form that is safe in file names and metrics.
    fn safe_label(&self) -> String {
        self.token.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }
}

fn yes() -> bool {
    true
}

fn serve(login: Arc<Login>, inbox: &Receiver<Call>) {
    let mut worker = HsmWorker { login, connection: None };
    inbox.iter().for_each(|call| call(&mut worker));
    // The process is ending, and a module may not survive a call that overlaps its exit handlers.
    std::mem::forget(worker);
}

impl HsmWorker {
    /// A session does not outlast the token's absence, so an old one that fails gets a successor.
    fn attempt<T>(
        &mut self,
        work: &impl Fn(&mut Connection) -> Result<T, HsmError>,
    ) -> Result<T, HsmError> {
        let module = self.login.module()?;
        let generation = module.hold();
        if let Some(stale) = self.connection.take_if(|it| it.generation != *generation) {
            // Its handle may be another session's by now, so it must not be closed.
            std::mem::forget(stale.session);
        }
        if let Some(connection) = &mut self.connection {
            match work(connection) {
                Err(HsmError::Call { .. }) => {
                    self.connection = None;
                    self.login.forget_slot();
                }
                outcome => return outcome,
            }
        }
        let session = self.login.open(module.library()?, *generation)?;
        let connection = Connection { generation: *generation, session, handles: HashMap::new() };
        work(self.connection.insert(connection))
    }
}

impl Connection {
    fn find(&mut self, class: ObjectClass, id: &[u8]) -> Result<ObjectHandle, HsmError> {
        if let Some(handle) = self.handles.get(id) {
            return Ok(*handle);
        }
        let found =
            self.session.find_objects(&[Attribute::Class(class), Attribute::Id(id.into())])?;
        Ok(*self.handles.entry(id.into()).or_insert(*found.first().ok_or(HsmError::NoKey)?))
    }
}

/// What every key that a node puts into a token has.
fn guarded(id: &[u8], label: &str) -> [Attribute; 5] {
    [
        Attribute::Id(id.into()),
        Attribute::Label(label.into()),
        Attribute::Private(true),
        Attribute::Sensitive(true),
        Attribute::Extractable(false),
    ]
}

/// Names P-256 or P-384, in DER.
fn ec_parameters(curve: Curve) -> Attribute {
    let name = if curve == Curve::P384 { oid::P384 } else { oid::P256 };
    Attribute::EcParams([&[6, name.as_bytes().len() as u8], name.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_queues_for_a_busy_session_and_never_runs_once_it_is_given_up() {
        let config = HsmConfig {
            module: PathBuf::new(),
            token: "token".into(),
            pin_file: PathBuf::new(),
            shares: false,
            keys: None,
            seal: false,
            sessions: NonZeroU8::new(1),
            timeout_ms: None,
        };
        let hsm = Hsm::new(&config, Path::new(""));
        let (release, released) = crossbeam_channel::bounded::<()>(0);
        hsm.calls.send(Box::new(move |_: &mut HsmWorker| _ = released.recv())).unwrap();

        let (run, runs) = crossbeam_channel::unbounded();
        let late = hsm.on_thread(Duration::from_millis(1), move |_| Ok(run.send(()).is_ok()));
        assert!(matches!(late, Err(HsmError::Hung(1))) && !hsm.calls.is_empty());
        drop(release);
        hsm.on_thread(Duration::from_secs(3600), |_| Ok(())).unwrap();
        assert!(runs.is_empty());
    }
}
