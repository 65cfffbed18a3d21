use std::io;
use std::path::PathBuf;

use crate::member::Fault;

/// Why an HSM did not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HsmError {
    #[error("cannot load its module: {0}")]
    Module(String),
    #[error("no token with that label is present")]
    Absent,
    #[error("several tokens have that label")]
    Ambiguous,
    #[error("it lacks the mechanism {0}")]
    Mechanism(String),
    #[error("cannot read a PIN from {}: {cause}", path.display())]
    PinFile { path: PathBuf, cause: io::Error },
    #[error(
        "it refused the PIN or never answered, so none is tried until you delete {}",
        .0.display()
    )]
    WrongPin(PathBuf),
    #[error("cannot keep track of logins in {}: {cause}", path.display())]
    Unrecorded { path: PathBuf, cause: io::Error },
    #[error("its PIN is locked, or one more wrong try would lock it")]
    LastTry,
    #[error("it did not answer within {0} ms")]
    Hung(u128),
    #[error("it is busy, and did not answer in time")]
    Busy,
    #[error("{function} failed with {code}")]
    Call { function: String, code: String },
    #[error("it does not hold the key")]
    NoKey,
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error("it would let a key be read out")]
    Extractable,
    #[error("it returned a wrong value")]
    Wrong,
    #[error("the file that it sealed is damaged, or in a newer format")]
    BadSeal,
}

/// Why what has a resident key's label cannot serve. The token's other keys are unharmed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    #[error("it holds another key under the label")]
    OtherKey,
    #[error("several private keys have the label")]
    Ambiguous,
    #[error("the key is not RSA of 2048 to 4096 bits, P-256 or P-384")]
    Unsupported,
    #[error("it has no single public key with the id of the private one")]
    NoPublicKey,
    #[error("the key is extractable, or not sensitive")]
    Extractable,
    #[error("the key wants the PIN at each use")]
    WantsPin,
    #[error("it refuses the key for {0}")]
    Refused(String),
    #[error("what it computes with the key does not fit the public half")]
    Mismatch,
}

impl HsmError {
    /// Whether a login that failed so is sure to have cost none of the token's tries.
    pub(super) fn compared_no_pin(&self) -> bool {
        matches!(self, Self::Absent)
            || matches!(self, Self::Call { code, .. } if code == "UserPinNotInitialized")
    }

    /// What to try.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Module(_) => "check `module` in node.toml",
            Self::Absent | Self::Ambiguous => "connect the token, and check `token` in node.toml",
            Self::Mechanism(_) | Self::Extractable => "change the token's policy, or use another",
            Self::PinFile { .. } => "put the PIN on the first line of `pin_file`",
            Self::WrongPin(_) => "correct `pin_file` first",
            Self::Unrecorded { .. } => "mend the node's disk",
            Self::LastTry => "log in once with the token's own tool, or have the PIN reset",
            Self::Hung(_) | Self::Busy => "check the token, or raise `timeout_ms` in node.toml",
            Self::Call { .. } | Self::Wrong | Self::Unfit(_) => "check the token with its own tool",
            Self::NoKey => "connect the token that was in use before, or restore its keys",
            Self::BadSeal => "upgrade quorate if the file is newer; otherwise restore it",
        }
    }
}

impl From<cryptoki::error::Error> for HsmError {
    fn from(error: cryptoki::error::Error) -> Self {
        match error {
            // The library's own text for a code runs to a paragraph.
            cryptoki::error::Error::Pkcs11(code, function) => {
                Self::Call { function: format!("C_{function:?}"), code: format!("{code:?}") }
            }
            other => Self::Call { function: "a call".into(), code: other.to_string() },
        }
    }
}

impl From<HsmError> for Fault {
    fn from(error: HsmError) -> Self {
        match error {
            HsmError::NoKey | HsmError::Unfit(_) | HsmError::Busy => Self::Incapable,
            HsmError::Wrong => Self::Wrong(error.to_string()),
            _ => Self::Failed(format!("{error}; {}", error.hint())),
        }
    }
}
