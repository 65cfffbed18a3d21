//! Logging in (section 5.6). The agent judges the PIN, now and at every use.

use std::sync::Arc;

use cryptoki_sys::*;

use crate::agent::Agent;
use crate::{Result, state};

pub(crate) fn log_in(session: CK_SESSION_HANDLE, user_type: CK_USER_TYPE, pin: &[u8]) -> Result {
    let host = state::with(|state| match user_type {
        CKU_USER if state.user().is_ok() => Err(CKR_USER_ALREADY_LOGGED_IN),
        CKU_USER => Ok(state.host.clone()),
        // No key asks for the PIN again at each use.
        CKU_CONTEXT_SPECIFIC => Err(CKR_OPERATION_NOT_INITIALIZED),
        _ => Err(CKR_USER_TYPE_INVALID),
    })?;
    let agent = Agent::new(pin, &host)?;
    agent.check_pin()?;
    state::with(|state| {
        state.session(session).or(Err(CKR_SESSION_CLOSED))?;
        state.log_in(Arc::new(agent))
    })
}
