//! Why a call failed, and every type that an [`Error`] can hold.

mod reason;

use std::fmt;
use std::path::PathBuf;

pub use quorate_backup::Error as BackupError;
pub use quorate_catalog::ChangeError;
pub use quorate_fs::FileError;
pub use quorate_keyfile::Error as KeyFileError;
pub use quorate_protocol::ShapeError;
pub use quorate_protocol::curve::Error as CurveError;
pub use quorate_protocol::rsa::Error as RsaError;
pub use quorate_protocol::scheme::Invalid;

pub use self::reason::Reason;
use crate::Operations;

/// Why a call failed. [`Error::hint`] says what to try.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    // The caller must act.
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The home at this path has not joined a cluster.
    #[error("{} describes no cluster", .0.display())]
    NoCluster(PathBuf),
    /// The home at this path already belongs to a cluster.
    #[error("{} already belongs to a cluster", .0.display())]
    HomeInUse(PathBuf),
    /// The catalog has no key of this name.
    #[error("there is no key named {0}")]
    UnknownKey(String),
    /// The catalog has no such node, client, admin or other entry.
    #[error("there is no {what} named {name}")]
    Unknown {
        /// The kind of entry, such as `node`.
        what: &'static str,
        /// The name that was looked for.
        name: String,
    },
    /// The key of this name is deleted, and can be brought back until it is erased.
    #[error("the key {0} has been deleted")]
    Deleted(String),
    /// A key that differs from the one that was to be made has this name.
    #[error("there is already a key named {name}, which {difference}")]
    KeyExists {
        /// The key's name.
        name: String,
        /// How it differs, in words.
        difference: String,
    },
    /// The key was erased, and this name now belongs to another.
    #[error("the key {0} has been erased, and another has taken its name")]
    Replaced(String),
    /// The key has no such version.
    #[error("the key {key} has no version {version}")]
    UnknownVersion {
        /// The key's name.
        key: String,
        /// The number that was asked for.
        version: u32,
    },
    /// The nodes no longer serve this version of a key.
    #[error("version {version} of the key {key} has been retired")]
    Retired {
        /// The key's name.
        key: String,
        /// The number that was asked for.
        version: u32,
        /// Whether its shares are gone too, so that the retirement cannot be cancelled.
        is_erased: bool,
    },
    /// The object belongs to a key of this name that is not this cluster's.
    #[error("it was encrypted to a key named {0} that this cluster does not hold")]
    ForeignKey(String),
    /// An encrypted object or an update token could not be used.
    #[error(transparent)]
    Object(#[from] quorate_envelope::Error),
    /// The key was not made for this operation.
    #[error("the key {key} is for {uses}, and cannot {}", verb(*wanted))]
    WrongUse {
        /// The key's name.
        key: String,
        /// What the key was made for.
        uses: Operations,
        /// What the call would have done.
        wanted: Operations,
    },
    /// This client has no grant for this operation on the key.
    #[error("this client has no grant to {} with the key {key}", verb(*wanted))]
    Denied {
        /// The key's name.
        key: String,
        /// What the call would have done.
        wanted: Operations,
    },
    /// The message breaks a rule of this client's restricted grant.
    #[error("the grant on the key {key} forbids this: {rule}")]
    Forbidden {
        /// The key's name.
        key: String,
        /// The rule, in the nodes' words.
        rule: String,
    },
    /// This client's grant on the named key is restricted, and it was given a digest, or a message
    /// that is too long for the nodes to read.
    #[error(
        "the grant on the key {0} is restricted, so it signs only whole messages of up to {max} MiB, \
         and no bare digest",
        max = quorate_wire::MAX_WHOLE_MESSAGE_LEN >> 20
    )]
    NeedsMessage(String),
    /// The rate of this client's grant on the named key is used up.
    #[error("this client has used the key {0} as often as its grant allows for now")]
    Limited(String),
    /// This client was never enrolled, or has been revoked.
    #[error("the nodes do not know this client's identity")]
    NotEnrolled,
    /// An RSA operation failed.
    #[error(transparent)]
    Rsa(#[from] RsaError),
    /// An operation on a curve failed.
    #[error(transparent)]
    Curve(#[from] CurveError),
    /// A request that makes no sense as things stand.
    #[error(transparent)]
    Refused(Reason),

    // An admin must act.
    /// The signing key is not an admin's.
    #[error("the SSH key {0} does not belong to an admin of this cluster")]
    NotAdmin(String),
    /// A key or certificate file could not be used.
    #[error(transparent)]
    KeyFile(#[from] KeyFileError),
    /// The catalog's rules refuse the change.
    #[error(transparent)]
    Change(#[from] ChangeError),
    /// The change waits for other admins under this id, and this admin does not wait for them.
    #[error("the change waits for approval, as the proposal {0}")]
    Proposed(String),
    /// The job takes a secret that would be gone by the time that other admins approve it.
    #[error("this takes a secret that only the waiting command would hold")]
    MustWait,
    /// A cluster file has a mistake, or does not fit the cluster. Nothing was changed.
    #[error("{problem}")]
    ClusterFile {
        /// What is wrong, beginning with the line and the field if it lies in one.
        problem: String,
        /// What to try.
        hint: &'static str,
    },
    /// A backup could not be made or opened.
    #[error(transparent)]
    Backup(#[from] BackupError),
    /// Admins have signed conflicting changes, which must be merged first.
    #[error("the catalog has forked")]
    Forked,

    // An operator must see to the nodes.
    /// Too few nodes gave a usable answer in time.
    #[error("only {answered} of the {needed} required nodes answered")]
    TooFewNodes {
        /// How many nodes did their part.
        answered: usize,
        /// How many had to.
        needed: usize,
        /// The nodes that did not, and why.
        absent: Absent,
    },
    /// The nodes gave too few shares for a complete backup.
    #[error("a backup takes {wanted} shares of {what}, and the nodes gave {shares}")]
    PartialBackup {
        /// The key version that is short of shares, in words.
        what: String,
        /// How many shares of it the nodes gave.
        shares: usize,
        /// How many a complete backup takes.
        wanted: usize,
        /// The nodes that gave none, and why.
        absent: Absent,
    },
    /// The nodes are overloaded. A later call may succeed.
    #[error("the nodes are busy")]
    Busy,
    /// Nodes answered, but no set of their answers passed verification.
    #[error("the nodes' answers do not combine to a correct result")]
    WrongAnswers {
        /// The names of the nodes among which the wrong answer lies.
        suspects: Vec<String>,
    },
    /// Raft cannot order a change, since too few of its voters are up.
    #[error("only {answered} of the {voters} voting nodes answered, too few to order a change")]
    NoMajority {
        /// How many voters answered.
        answered: usize,
        /// How many voters there are.
        voters: usize,
        /// The voters that did not answer, and why.
        absent: Absent,
    },
    /// The change is in force, but these nodes may not have it yet.
    #[error("the change is signed and stands, but is not confirmed by {}", .0.names())]
    Unconfirmed(Absent),
    /// A node that was dialled by a join string or an invitation refused, or could not be reached.
    #[error("the node at {address} did not accept: {why}")]
    Node {
        /// Where the node was dialled.
        address: String,
        /// What it said, or why it could not be reached.
        why: String,
    },
    /// The wait for the nodes ran out. Repeating the call is safe.
    #[error("{what} has not finished: waiting for {}", waiting_for.join(", "))]
    Unfinished {
        /// The work that was waited for.
        what: &'static str,
        /// What it is still waiting for, such as the names of nodes.
        waiting_for: Vec<String>,
    },
    /// A move is complete, except that these former holders have not confirmed erasing their
    /// shares.
    #[error("the new committee holds the shares, but {} has not confirmed erasing the old", .0.join(", "))]
    NotErased(Vec<String>),
}

/// Nodes that gave no usable answer, each with its reason.
#[derive(Clone, Debug, Default)]
pub struct Absent(pub Vec<(String, String)>);

impl Absent {
    fn names(&self) -> String {
        self.0.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl FromIterator<(String, String)> for Absent {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(nodes: I) -> Self {
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort();
        Self(nodes)
    }
}

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.0.iter().map(|(name, why)| format!("{name} ({why})")).collect();
        f.write_str(&each.join(", "))
    }
}

impl From<ShapeError> for Error {
    fn from(error: ShapeError) -> Self {
        Self::Change(error.into())
    }
}

impl Error {
    pub(crate) fn unknown(what: &'static str, name: &str) -> Self {
        Self::Unknown { what, name: quorate_wire::printable(name) }
    }

    /// What to try.
    pub fn hint(&self) -> String {
        match self {
            Self::File(error) => error.hint().into(),
            Self::NoCluster(_) => {
                "set QUORATE_HOME, try a cluster with `quorate dev`, or join one \
                with `quorate client join`"
                    .into()
            }
            Self::HomeInUse(_) => {
                "point QUORATE_HOME at a new folder, or give `client join` --switch".into()
            }
            Self::UnknownKey(_) => "`quorate key list` shows the keys".into(),
            Self::Unknown { what: "node", .. } => "`quorate node list` shows them".into(),
            Self::Unknown { what: "trust domain", .. } => "`quorate trust list` shows them".into(),
            Self::Unknown { what, .. } => format!("`quorate {what} list` shows them"),
            Self::Deleted(key) => format!(
                "`quorate key undelete {key}` brings it back, and `quorate key delete {key} --now` \
                 erases it and frees the name"
            ),
            Self::KeyExists { .. } => {
                "choose another name; `quorate key reshare` changes a key's threshold or nodes"
                    .into()
            }
            Self::Replaced(key) => format!("`quorate key reference {key}` refers to the new one"),
            Self::UnknownVersion { key, .. } => format!("`quorate key show {key}` lists them"),
            Self::Retired { key, version, is_erased } => {
                let update = "use a later version; a stored object needs `quorate update` and the tokens since";
                match is_erased {
                    true => update.into(),
                    false => format!(
                        "{update}, or run `quorate key retire {key} --version {version} --cancel`"
                    ),
                }
            }
            Self::ForeignKey(_) => {
                "use the cluster that it was encrypted for, unless the key has been erased".into()
            }
            Self::Object(error) => error.hint().into(),
            Self::WrongUse { .. } => {
                "a key's use is fixed with --use when it is created or imported".into()
            }
            Self::Denied { key, wanted } => {
                format!(
                    "an admin can run `quorate grant add CLIENT {wanted} --key {key}`; `quorate client \
                     list` shows what has expired or is suspended"
                )
            }
            Self::Forbidden { .. } => "`quorate grant list` shows what the grant allows".into(),
            Self::NeedsMessage(_) => {
                "have the program pass the message itself, and leave the hashing to Quorate".into()
            }
            Self::Limited(_) => "slow down, or have an admin grant a higher --rate".into(),
            Self::Backup(error) => error.hint().into(),
            Self::NotEnrolled => {
                "if its SVID is refused, a warning says why; otherwise it was revoked \
                or never enrolled: give an admin the output of `quorate client init`"
                    .into()
            }
            Self::Rsa(error) => rsa_hint(error).into(),
            Self::Curve(error) => curve_hint(error).into(),
            Self::Refused(reason) => reason.hint().into(),
            Self::NotAdmin(_) => {
                "pass --admin-key; `quorate admin list` shows the admins' keys".into()
            }
            Self::KeyFile(error) => error.hint().into(),
            Self::Change(error) => change_hint(error).into(),
            Self::Proposed(id) => {
                format!("others run `quorate proposal approve {id}`; then repeat the command")
            }
            Self::MustWait => "nothing was proposed; leave out --no-wait".into(),
            Self::ClusterFile { hint, .. } => format!("nothing was changed; {hint}"),
            Self::Forked => "review and join its branches with `quorate cluster merge`".into(),
            Self::TooFewNodes { absent, .. } => format!("see to {absent}"),
            Self::PartialBackup { absent, .. } => {
                let whom = match absent.0.is_empty() {
                    true => "the alarms in `quorate status`".into(),
                    false => absent.to_string(),
                };
                format!("nothing was written; see to {whom}, or add --partial and name a new file")
            }
            Self::Busy => "try again, send less, or give the nodes more workers".into(),
            Self::WrongAnswers { suspects } => format!("examine {}", suspects.join(", ")),
            Self::NoMajority { absent, .. } => {
                format!("see to {absent}; if they are gone for good, run `quorate cluster recover`")
            }
            Self::Unconfirmed(absent) => format!(
                "see to {absent}; a node gets the change from another or from your next command, and \
                 `quorate status` shows which are behind"
            ),
            Self::Node { .. } => "check that `quorate node run` is running there and that the \
                string is its latest, then repeat the command"
                .into(),
            Self::Unfinished { .. } => {
                "`quorate status` shows why; repeating the command is safe".into()
            }
            Self::NotErased(_) => "repeat the command when it is back, or with --write-off if it \
                is gone; its share stays valid together with other old ones"
                .into(),
        }
    }
}

fn verb(operations: Operations) -> String {
    match operations {
        Operations::OPRF => "evaluate an OPRF".into(),
        Operations::STORAGE => "protect stored data".into(),
        Operations::UNLOCK => "unlock disks".into(),
        Operations::BACKUP => "make a backup".into(),
        other => other.to_string(),
    }
}

fn rsa_hint(error: &RsaError) -> &'static str {
    match error {
        RsaError::UnsupportedSize { .. } => {
            "make a new key with `quorate key create NAME --type rsa2048`"
        }
        RsaError::ExponentNotCoprime { .. } => {
            "choose fewer nodes with --nodes, or make a new key with `quorate key create`"
        }
        RsaError::ShareTooLarge { .. } => "leave the key where it is, or replace it with a new one",
        RsaError::PrivateExponent => "check the file with `openssl pkey -check`",
        _ => "check that the input was made for this key, with these parameters",
    }
}

fn curve_hint(error: &CurveError) -> &'static str {
    match error {
        CurveError::OtherKeyType { .. } => "give a public key of the same type as your key",
        CurveError::UkmMissing | CurveError::UkmLength { .. } | CurveError::UkmZero => {
            "pass the value that the other side uses, in hex, with --ukm"
        }
        CurveError::UkmUnwanted(_) => "leave out --ukm",
        CurveError::EmptyDigest | CurveError::MessageLength | CurveError::InputLength => {
            "hash the input first"
        }
        CurveError::BatchLength { .. } => "split the batch",
        CurveError::PrivateKey(_) => "check the file with `openssl pkey -check`",
        _ => "no key generator makes such a key; get the other side's public key again",
    }
}

fn change_hint(error: &ChangeError) -> &'static str {
    match error {
        ChangeError::BadName(_) | ChangeError::NameInUse { .. } => "choose another name",
        ChangeError::IdentityInUse => "make a new identity in a new folder",
        ChangeError::Shape(_) => "choose other values for --threshold or --nodes",
        ChangeError::Use { .. } => "choose one of those with --use",
        ChangeError::UnusableKey(_) => "choose fewer nodes, or another key",
        ChangeError::NodeInUse { .. } => "move the key with `quorate key reshare`, or delete it",
        ChangeError::Expired
        | ChangeError::Cancelled
        | ChangeError::Outdated
        | ChangeError::OtherBranch => "nothing was changed; propose it again",
        ChangeError::Newer => "upgrade quorate",
        _ => "nothing was changed; `quorate status` shows how things stand",
    }
}
