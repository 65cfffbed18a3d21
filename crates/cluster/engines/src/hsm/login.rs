//! Finding a token and logging in, without ever locking its PIN.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use cryptoki::context::Pkcs11;
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::MechanismType;
use cryptoki::session::{Session, SessionState, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use tracing::warn;
use zeroize::Zeroizing;

use super::module::Module;
use super::{HsmConfig, HsmError};

const MAX_PIN_FILE_LEN: u64 = 4096;

/// What it takes to open a logged-in session on one PKCS#11 token.
pub(super) struct Login {
    module_path: PathBuf,
    module: OnceLock<Arc<Module>>,
    label: String,
    pin_file: PathBuf,
    /// While this file exists no PIN is tried, so that restarts do not use up the token's tries.
    refusal_file: PathBuf,
    mechanisms: Vec<MechanismType>,
    /// Held throughout a login, so that a PIN is tried by one session at a time. It has the slot of
    /// the last login, with the module's generation then.
    turn: Mutex<Option<(u64, Slot)>>,
}

impl Login {
    pub(super) fn new(config: &HsmConfig, dir: &Path) -> Self {
        let needs = [
            (config.shares, MechanismType::ECDH1_DERIVE),
            (config.seal, MechanismType::AES_KEY_GEN),
            (config.seal, MechanismType::AES_GCM),
        ];
        Self {
            module_path: dir.join(&config.module),
            module: OnceLock::new(),
            label: config.token.clone(),
            pin_file: dir.join(&config.pin_file),
            refusal_file: dir.join(format!("pin-refused-{}", config.safe_label())),
            mechanisms: needs
                .into_iter()
                .filter_map(|(is_needed, it)| is_needed.then_some(it))
                .collect(),
            turn: Mutex::default(),
        }
    }

    pub(super) fn module(&self) -> Result<&Module, HsmError> {
        match self.module.get() {
            Some(module) => Ok(module),
            None => Module::load(&self.module_path).map(|it| &**self.module.get_or_init(|| it)),
        }
    }

    /// A session that is logged in.
    pub(super) fn open(&self, library: &Pkcs11, generation: u64) -> Result<Session, HsmError> {
        let mut last = self.turn.lock().unwrap();
        // Looking again could miss the token: SoftHSM2 hides one while another process logs in.
        if let Some((_, slot)) = last.filter(|(then, _)| *then == generation)
            && !library.get_token_info(slot).is_ok_and(|token| token.label() != self.label)
            && let Ok(session) = library.open_rw_session(slot)
            && is_logged_in(&session).unwrap_or(false)
        {
            return Ok(session);
        }
        let (slot, token) = self.find(library)?;
        let offered = library.get_mechanism_list(slot)?;
        if let Some(lacking) = self.mechanisms.iter().find(|it| !offered.contains(it)) {
            return Err(HsmError::Mechanism(lacking.to_string()));
        }
        let session = library.open_rw_session(slot)?;
        if !is_logged_in(&session)? {
            self.log_in(&session, &token, || library.get_token_info(slot).ok())?;
        }
        *last = Some((generation, slot));
        Ok(session)
    }

    /// Has the next session look for the token afresh, since another may have taken its slot.
    pub(super) fn forget_slot(&self) {
        *self.turn.lock().unwrap() = None;
    }

    fn find(&self, library: &Pkcs11) -> Result<(Slot, TokenInfo), HsmError> {
        let slots = library.get_slots_with_token()?.into_iter();
        let tokens = slots.filter_map(|slot| Some((slot, library.get_token_info(slot).ok()?)));
        let mut ours = tokens.filter(|(_, it)| it.token_initialized() && it.label() == self.label);
        match (ours.next(), ours.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(HsmError::Absent),
            _ => Err(HsmError::Ambiguous),
        }
    }

    fn log_in(
        &self,
        session: &Session,
        token: &TokenInfo,
        token_now: impl Fn() -> Option<TokenInfo>,
    ) -> Result<(), HsmError> {
        let refused = || Err(HsmError::WrongPin(self.refusal_file.clone()));
        if self.refusal_file.try_exists().unwrap_or(true) {
            return refused();
        } else if token.user_pin_final_try() || token.user_pin_locked() {
            return Err(HsmError::LastTry);
        }
        let unreadable = |cause| HsmError::PinFile { path: self.pin_file.clone(), cause };
        let pin = read_pin(&self.pin_file).map_err(unreadable)?;
        // Beforehand, since a token may stall on a wrong PIN for longer than the process lives.
        self.record(|path| File::create(path).map(drop))?;
        // Some tokens answer a wrong PIN with a general error, and own up to it only in their flags.
        let cost_a_try =
            || !token.user_pin_count_low() && token_now().is_some_and(|it| it.user_pin_count_low());
        let outcome = match session.login(UserType::User, Some(&pin)) {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
            Err(error @ Error::Pkcs11(code, _)) if is_outage(code) && !cost_a_try() => {
                Err(error.into())
            }
            // Tokens differ in what they call a wrong PIN, so any other answer may have cost a try.
            Err(error) => {
                warn!("logging in to {}: {}", self.label, HsmError::from(error));
                return refused();
            }
        };
        self.record(|path| fs::remove_file(path)).and(outcome)
    }

    /// Makes or removes the refusal file, durably. It is empty, to fit on a full disk.
    fn record(&self, change: impl Fn(&Path) -> io::Result<()>) -> Result<(), HsmError> {
        let attempt = || {
            change(&self.refusal_file)?;
            File::open(self.refusal_file.with_file_name("."))?.sync_all()
        };
        attempt().map_err(|cause| HsmError::Unrecorded { path: self.refusal_file.clone(), cause })
    }
}

fn is_logged_in(session: &Session) -> Result<bool, Error> {
    Ok(session.get_session_info()?.session_state() == SessionState::RwUser)
}

/// Whether the code speaks of the device, the module or the session, and not of the PIN.
fn is_outage(code: RvError) -> bool {
    matches!(
        code,
        RvError::CryptokiNotInitialized
            | RvError::DeviceError
            | RvError::DeviceMemory
            | RvError::DeviceRemoved
            | RvError::FunctionFailed
            | RvError::GeneralError
            | RvError::HostMemory
            | RvError::SessionClosed
            | RvError::SessionHandleInvalid
            | RvError::TokenNotPresent
            | RvError::TokenNotRecognized
            // No PIN was compared. SoftHSM2 says so if it read the token during another's login.
            | RvError::UserPinNotInitialized
    )
}

/// The first line, without its ending or a byte order mark.
fn read_pin(path: &Path) -> io::Result<AuthPin> {
    let mut bytes = Zeroizing::new(Vec::new());
    File::open(path)?.take(MAX_PIN_FILE_LEN).read_to_end(&mut bytes)?;
    // A PIN with a guessed character would count against the token's limit on tries.
    let bytes = quorate_fs::text_or_binary(&bytes);
    let text = str::from_utf8(&bytes).map_err(io::Error::other)?;
    let line = text.lines().next().filter(|line| !line.is_empty());
    Ok(line.ok_or_else(|| io::Error::other("its first line is empty"))?.into())
}
