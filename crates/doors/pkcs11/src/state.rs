//! All that outlives a call, under one lock.
//!
//! The lock is never held while waiting for the agent, and never while the host's code runs. So a
//! slow call holds up no other thread, and `fork` can wait for the lock and hand the child a
//! consistent copy of everything: its sessions, login and handles go on working.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cryptoki_sys::*;

use crate::Result;
use crate::agent::Agent;
use crate::digest::Digest;
use crate::handles::{self, Objects};
use crate::host::Host;
use crate::key::Key;
use crate::object::{Object, Part};
use crate::operation::Operation;

/// Our limit, for a host that never closes them.
pub(crate) const MAX_SESSIONS: usize = 65_536;

/// `None` outside `C_Initialize` and `C_Finalize`.
static STATE: Mutex<Option<State>> = Mutex::new(None);

type Guard = MutexGuard<'static, Option<State>>;

thread_local! {
    /// The lock, while this thread forks. With a destructor, it would keep the library from being
    /// unloaded.
    static HELD_OVER_FORK: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

pub(crate) struct State {
    /// The process that called `C_Initialize`.
    process: u32,
    sessions: BTreeMap<CK_SESSION_HANDLE, Session>,
    user: Option<Arc<Agent>>,
    /// The agent of a PIN in the environment. It shows public objects to a host that has not logged
    /// in.
    pub(crate) guest: Option<Arc<Agent>>,
    pub(crate) host: Host,
    pub(crate) objects: Objects,
}

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) is_read_write: bool,
    /// What a search has yet to hand out.
    pub(crate) found: Option<std::vec::IntoIter<CK_OBJECT_HANDLE>>,
    pub(crate) digest: Option<Digest>,
    signing: Option<Operation>,
    decrypting: Option<Operation>,
}

pub(crate) fn with<T>(act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    act(lock().as_mut().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?)
}

/// A forked child may call this again. It then starts with no session, and keeps the keys' handles.
pub(crate) fn initialize(guest_pin: Option<&[u8]>, host: Host) -> Result {
    let guest = guest_pin.and_then(|pin| Agent::new(pin, &host).ok()).map(Arc::new);
    let (process, mut state) = (std::process::id(), lock());
    if state.as_ref().is_some_and(|state| state.process == process) {
        return Err(CKR_CRYPTOKI_ALREADY_INITIALIZED);
    }
    let mut objects = state.take().map(|inherited| inherited.objects).unwrap_or_default();
    objects.destroy_secrets(|_| true);
    *state = Some(State { process, sessions: BTreeMap::new(), user: None, guest, host, objects });
    Ok(())
}

pub(crate) fn finalize() -> Result {
    lock().take().map(drop).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)
}

pub(crate) extern "C" fn before_fork() {
    HELD_OVER_FORK.set(Some(ManuallyDrop::new(lock())));
}

/// Releases the lock, in the parent and in the child.
pub(crate) extern "C" fn after_fork() {
    drop(HELD_OVER_FORK.take().map(ManuallyDrop::into_inner));
}

fn lock() -> Guard {
    // A panic loses at most the call that had it, and the host has been told.
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    pub(crate) fn open_session(&mut self, is_read_write: bool) -> Result<CK_SESSION_HANDLE> {
        if self.sessions.len() == MAX_SESSIONS {
            return Err(CKR_SESSION_COUNT);
        }
        let handle = handles::fresh()?;
        self.sessions.insert(handle, Session { is_read_write, ..Session::default() });
        Ok(handle)
    }

    pub(crate) fn session(&mut self, handle: CK_SESSION_HANDLE) -> Result<&mut Session> {
        self.sessions.get_mut(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values()
    }

    pub(crate) fn close_session(&mut self, handle: CK_SESSION_HANDLE) -> Result {
        self.sessions.remove(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)?;
        self.objects.destroy_secrets(|owner| owner == handle);
        if self.sessions.is_empty() {
            self.log_out();
        }
        Ok(())
    }

    pub(crate) fn close_all_sessions(&mut self) {
        self.sessions.clear();
        self.log_out();
    }

    pub(crate) fn log_in(&mut self, agent: Arc<Agent>) -> Result {
        if self.user.is_some() {
            return Err(CKR_USER_ALREADY_LOGGED_IN);
        }
        self.user = Some(agent);
        Ok(())
    }

    pub(crate) fn log_out(&mut self) {
        self.user = None;
        self.objects.destroy_secrets(|_| true);
        for session in self.sessions.values_mut() {
            (session.signing, session.decrypting) = (None, None);
        }
    }

    /// The agent of whoever is logged in.
    pub(crate) fn user(&self) -> Result<Arc<Agent>> {
        self.user.clone().ok_or(CKR_USER_NOT_LOGGED_IN)
    }

    pub(crate) fn object(&self, handle: CK_OBJECT_HANDLE) -> Result<Object> {
        let is_visible = |object: &&Object| self.user.is_some() || !object.is_private();
        self.objects.get(handle).filter(is_visible).cloned().ok_or(CKR_OBJECT_HANDLE_INVALID)
    }

    pub(crate) fn private_key(&self, handle: CK_OBJECT_HANDLE) -> Result<Arc<Key>> {
        self.user()?;
        match self.objects.get(handle) {
            Some(Object::Token(key, Part::Private)) => Ok(key.clone()),
            Some(Object::Token(_, Part::Public) | Object::Session(_)) => {
                Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
            }
            Some(Object::Token(_, Part::Certificate(_))) | None => Err(CKR_KEY_HANDLE_INVALID),
        }
    }
}

impl Session {
    /// `usage` is `CKF_SIGN` or `CKF_DECRYPT`.
    pub(crate) fn operation(&mut self, usage: CK_FLAGS) -> &mut Option<Operation> {
        if usage == CKF_SIGN { &mut self.signing } else { &mut self.decrypting }
    }
}
