//! Calls to the agent, and the codes for their failures.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use cryptoki_sys::*;
use quorate_agent_proto::{Client, Error, KeyInfo, KeyQuery, Operation, Pin, RefusalKind, Whole};
use zeroize::Zeroizing;

use crate::host::Host;
use crate::key::Key;
use crate::{Result, ffi};

/// The agent that a PIN names, and the connections to it.
pub(crate) struct Agent {
    client: Client,
    pin: Pin,
    explains: bool,
    is_checked: AtomicBool,
}

impl Agent {
    /// Connects to nothing yet.
    pub(crate) fn new(pin: &[u8], host: &Host) -> Result<Self> {
        let explains = host.explains;
        let pin = Pin::from_text(pin).map_err(|why| failure(explains, why, CKR_PIN_INCORRECT))?;
        let pin = pin.sent_to(host.socket.as_deref());
        let pin = pin.map_err(|why| failure(explains, why, CKR_DEVICE_ERROR))?;
        Ok(Self { client: Client::new(), pin, explains, is_checked: AtomicBool::new(false) })
    }

    /// Asks only until it has succeeded. The agent then also learns of the latest keys and chains.
    pub(crate) fn check_pin(&self) -> Result {
        if !self.is_checked.load(Ordering::Relaxed) {
            let answer = self.client.find_keys(&self.pin, KeyQuery::Nothing);
            answer.map_err(|error| self.failure(error, CKR_PIN_INCORRECT, CKR_DEVICE_ERROR))?;
            self.is_checked.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Gathers every page. A revoked PIN gives `CKR_PIN_EXPIRED`.
    pub(crate) fn find(&self, mut query: KeyQuery) -> Result<Vec<KeyInfo>> {
        self.check_pin()?;
        let (mut keys, mut reached) = (Vec::new(), None);
        loop {
            let is_listing = matches!(query, KeyQuery::All(_));
            let page = self.client.find_keys(&self.pin, query);
            let page =
                page.map_err(|error| self.failure(error, CKR_PIN_EXPIRED, CKR_DEVICE_ERROR))?;
            keys.extend(page.keys);
            if !is_listing || page.next.is_none() {
                return Ok(keys);
            } else if page.next <= reached {
                return Err(failure(self.explains, "the agent repeats a page", CKR_DEVICE_ERROR));
            }
            (query, reached) = (KeyQuery::All(page.next), page.next);
        }
    }

    /// `whole` is the message behind a digest in `operation`, and `bad_input` the code for an input
    /// that the agent finds fault with.
    pub(crate) fn perform(
        &self,
        key: &Key,
        operation: Operation,
        whole: Option<Whole<'_>>,
        bad_input: CK_RV,
    ) -> Result<Zeroizing<Vec<u8>>> {
        let may_be_shorter = matches!(operation, Operation::RsaDecrypt { .. });
        let call = |operation| self.client.call_with_pin(&self.pin, key.info.id, operation);
        let output = quorate_agent_proto::sign(operation, whole, call);
        let output =
            output.map_err(|error| self.failure(error, CKR_FUNCTION_REJECTED, bad_input))?;
        if output.len() > key.output_len() || (output.len() < key.output_len() && !may_be_shorter) {
            let why = "the agent's answer does not fit the key";
            return Err(failure(self.explains, why, CKR_DEVICE_ERROR));
        }
        Ok(output)
    }

    fn failure(&self, error: Error, denied: CK_RV, bad_input: CK_RV) -> CK_RV {
        let code = match &error {
            Error::Refused(refusal) => match refusal.kind {
                RefusalKind::Denied => denied,
                RefusalKind::UnknownKey => CKR_KEY_HANDLE_INVALID,
                RefusalKind::BadRequest | RefusalKind::Decryption => bad_input,
                // Unlike a device's error, this does not make hosts give the token up.
                RefusalKind::Busy => CKR_FUNCTION_FAILED,
                RefusalKind::Unavailable | RefusalKind::Failed => CKR_DEVICE_ERROR,
            },
            _ => CKR_DEVICE_ERROR,
        };
        // No code can say which rule was broken.
        let is_by_rule = matches!(&error, Error::Refused(it) if it.is_by_restricted_grant());
        failure(self.explains || is_by_rule, error, code)
    }
}

fn failure(explains: bool, why: impl Display, code: CK_RV) -> CK_RV {
    if explains {
        ffi::write_to_stderr(&format!("quorate: {why}\n"));
    }
    code
}
