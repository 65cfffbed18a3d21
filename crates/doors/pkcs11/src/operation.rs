//! Signing and decrypting, in one part or several (sections 5.9 and 5.11).

use std::sync::Arc;

use cryptoki_sys::*;
use quorate_agent_proto::{Hash, KeptMessage};
use zeroize::Zeroizing;

use crate::agent::Agent;
use crate::hash::{self, Hasher};
use crate::key::Key;
use crate::mechanism::{Mechanism, Parameters};
use crate::scheme::Scheme;
use crate::{Result, state};

pub(crate) struct Operation {
    key: Arc<Key>,
    scheme: Scheme,
    input: Input,
    has_parts: bool,
}

enum Input {
    Hashed(Hash, Hasher, KeptMessage),
    Whole(Vec<u8>),
}

/// What a call gives back under the convention of section 5.2.
pub(crate) enum Answer {
    /// The host gave no buffer, or too small a one. The operation goes on.
    Needs(usize),
    Output(Zeroizing<Vec<u8>>),
}

/// An operation that is out of its session, so that the lock is free while it hashes or waits.
/// Dropping it ends the operation, as every error must.
pub(crate) struct Running {
    session: CK_SESSION_HANDLE,
    usage: CK_FLAGS,
    agent: Arc<Agent>,
    operation: Operation,
}

/// `usage` is `CKF_SIGN` or `CKF_DECRYPT`.
pub(crate) fn begin(
    session: CK_SESSION_HANDLE,
    usage: CK_FLAGS,
    (mechanism, parameters): (&Mechanism, Parameters),
    key: CK_OBJECT_HANDLE,
) -> Result {
    state::with(|state| {
        if state.session(session)?.operation(usage).is_some() {
            return Err(CKR_OPERATION_ACTIVE);
        }
        let key = state.private_key(key)?;
        let scheme = Scheme::new(mechanism, parameters, &key, usage)?;
        let input = match mechanism.hash {
            Some(hash) => Input::Hashed(hash.id, (hash.start)(), KeptMessage::default()),
            None => Input::Whole(Vec::new()),
        };
        let operation = Operation { key, scheme, input, has_parts: false };
        *state.session(session)?.operation(usage) = Some(operation);
        Ok(())
    })
}

impl Running {
    pub(crate) fn take(session: CK_SESSION_HANDLE, usage: CK_FLAGS) -> Result<Self> {
        state::with(|state| {
            let operation = state.session(session)?.operation(usage).take();
            let operation = operation.ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
            Ok(Self { session, usage, agent: state.user()?, operation })
        })
    }

    pub(crate) fn update(mut self, part: &[u8]) -> Result {
        let Operation { key, scheme, input, has_parts } = &mut self.operation;
        match input {
            Input::Hashed(_, hasher, kept) => {
                hasher.update(part);
                kept.extend(part);
            }
            Input::Whole(bytes) => {
                scheme.check_len(key, bytes.len() + part.len())?;
                bytes.extend(part);
            }
        }
        *has_parts = true;
        self.put_back()
    }

    /// Takes the `whole` input, or else the parts so far. `room` is the size of the host's buffer.
    pub(crate) fn finish(mut self, whole: Option<&[u8]>, room: Option<usize>) -> Result<Answer> {
        let Operation { key, scheme, input, has_parts } = &mut self.operation;
        if whole.is_some() && *has_parts {
            return Err(CKR_OPERATION_ACTIVE);
        }
        // Only decrypting tells how long a plaintext is.
        let len = key.output_len();
        let Some(room) = room.filter(|room| *room >= len || scheme.decrypts()) else {
            return self.needs(len);
        };
        let (request, message) = match input {
            Input::Whole(parts) => (scheme.request(key, whole.unwrap_or(parts))?, None),
            Input::Hashed(hash, hasher, kept) => {
                let last = whole.unwrap_or_default();
                kept.extend(last);
                (scheme.request(key, &hash::finish(hasher, last))?, kept.whole(*hash))
            }
        };
        match self.agent.perform(key, request, message, scheme.bad_input())? {
            // The next call decrypts again, so that no plaintext waits in a session.
            output if output.len() > room => self.needs(output.len()),
            output => Ok(Answer::Output(output)),
        }
    }

    pub(crate) fn put_back(self) -> Result {
        state::with(|state| {
            let session = state.session(self.session).or(Err(CKR_SESSION_CLOSED))?;
            session.operation(self.usage).get_or_insert(self.operation);
            Ok(())
        })
    }

    fn needs(self, len: usize) -> Result<Answer> {
        self.put_back().map(|()| Answer::Needs(len))
    }
}
