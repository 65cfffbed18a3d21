//! An agent that answers each request with a hash of it, so that a crossed reply shows.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use quorate_agent_proto::{
    KeyInfo, KeyPage, KeyQuery, Operation, Refusal, RefusalKind, Request, Response, frame,
};
use sha2::{Digest, Sha256};

use crate::keys;

pub(crate) const TOKEN: [u8; 32] = [9; 32];
pub(crate) const PLAINTEXT_LEN: usize = 40;
const KEYS_IN_A_PAGE: usize = 3;

/// Dropping it hangs up on everyone.
pub(crate) struct Agent {
    path: PathBuf,
    listener: UnixListener,
    acceptor: Option<JoinHandle<()>>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) keys: Vec<KeyInfo>,
    /// All that it has been asked.
    pub(crate) operations: Vec<Operation>,
    pub(crate) fixed_response: Option<Response>,
    /// So many of the next requests get no answer.
    pub(crate) to_ignore: usize,
    pub(crate) connections: Vec<UnixStream>,
}

impl Agent {
    pub(crate) fn start(path: &Path) -> Self {
        let listener = UnixListener::bind(path).unwrap();
        let state = Arc::new(Mutex::new(State { keys: keys::all(), ..State::default() }));
        let (incoming, shared) = (listener.try_clone().unwrap(), state.clone());
        let acceptor = thread::spawn(move || {
            for stream in incoming.incoming().map_while(Result::ok) {
                shared.lock().unwrap().connections.push(stream.try_clone().unwrap());
                let state = shared.clone();
                thread::spawn(move || serve(&state, stream));
            }
        });
        Self { path: path.into(), listener, acceptor: Some(acceptor), state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn refuse(&self, kind: RefusalKind) {
        self.state().fixed_response = Some(Err(refusal(kind)));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Closing would not do, since another test's forked child may hold these sockets too.
        rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).unwrap();
        self.acceptor.take().unwrap().join().unwrap();
        for stream in self.state.lock().iter().flat_map(|state| &state.connections) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        let _ = std::fs::remove_file(&self.path);
    }
}

/// What the agent gives for `operation` with the key of this name.
pub(crate) fn answer(key: &str, operation: &Operation) -> Vec<u8> {
    let field_len = if key.ends_with("384") { 48 } else { 32 };
    let len = match operation {
        Operation::RsaSign { .. } => keys::MODULUS.len(),
        Operation::HashAndSign { .. } if !key.starts_with("ecdsa") => keys::MODULUS.len(),
        Operation::RsaDecrypt { .. } => PLAINTEXT_LEN,
        Operation::Derive { .. } => field_len,
        _ => 2 * field_len,
    };
    Sha256::digest(format!("{key} {operation:?}")).into_iter().cycle().take(len).collect()
}

fn serve(state: &Mutex<State>, mut stream: UnixStream) -> io::Result<()> {
    loop {
        let mut header = [0; frame::HEADER_LEN];
        stream.read_exact(&mut header)?;
        let mut body = vec![0; frame::body_len(header).unwrap()];
        stream.read_exact(&mut body)?;
        let response = state.lock().unwrap().respond(&frame::decode_request(&body).unwrap());
        if let Some(response) = response {
            stream.write_all(&frame::encode_response(&response))?;
        }
    }
}

impl State {
    fn respond(&mut self, request: &Request) -> Option<Response> {
        self.operations.push(request.operation.clone());
        if self.to_ignore > 0 {
            self.to_ignore -= 1;
            return None;
        }
        Some(self.fixed_response.clone().unwrap_or_else(|| self.perform(request)))
    }

    fn perform(&self, Request { token, key_name, operation, .. }: &Request) -> Response {
        if *token.expose() != TOKEN {
            return Err(refusal(RefusalKind::Denied));
        } else if let Operation::FindKeys(query) = operation {
            return Ok(self.search(query).encode());
        }
        let key = self.keys.iter().find(|key| hex::encode(key.id) == *key_name);
        Ok(answer(&key.ok_or(refusal(RefusalKind::UnknownKey))?.name, operation).into())
    }

    fn search(&self, query: &KeyQuery) -> KeyPage {
        let matching = self.keys.iter().filter(|key| match query {
            KeyQuery::Nothing => false,
            KeyQuery::Named(name) => key.name == *name,
            KeyQuery::WithId(id) => key.id == *id,
            KeyQuery::All(after) => Some(key.id) > *after,
        });
        let keys: Vec<_> = matching.take(KEYS_IN_A_PAGE).cloned().collect();
        KeyPage { next: keys.get(KEYS_IN_A_PAGE - 1).map(|last| last.id), keys }
    }
}

fn refusal(kind: RefusalKind) -> Refusal {
    Refusal { kind, message: "no".into() }
}
