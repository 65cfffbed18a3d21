use std::io;
use std::path::PathBuf;

use quorate_catalog::ChangeError;
use quorate_catalog::ticket::TicketError;
use quorate_engines::{HsmError, StartError};
use quorate_fs::FileError;
use quorate_protocol::epoch;

/// Why a node could not be set up or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} is not a node's folder", .0.display())]
    NotInitialised(PathBuf),
    #[error("{} holds a node's files, and no node.toml", .0.display())]
    AlreadyInitialised(PathBuf),
    #[error("{} already holds a node, with {difference}", dir.display())]
    OtherSettings { dir: PathBuf, difference: &'static str },
    #[error(transparent)]
    Name(ChangeError),
    #[error(transparent)]
    Address(#[from] TicketError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error(transparent)]
    Catalog(FileError),
    #[error(transparent)]
    Bars(FileError),
    #[error("the catalog in this folder does not know this node's identity")]
    ForeignCatalog,
    #[error("cannot open the shares: {0}")]
    Shares(#[from] epoch::Error),
    #[error("an admin has given this node a new identity, so this folder is an old copy")]
    Replaced,
    #[error("this node has been removed from its cluster")]
    Removed,
    #[error("this node's folder is sealed")]
    Sealed,
    #[error("that is not the passphrase of this node's folder")]
    WrongPassphrase,
    #[error("the passphrase is empty, or is not text")]
    BadPassphrase,
    #[error("this node's folder is sealed, and its file seal.hsm or seal.age is missing")]
    SealMissing,
    #[error("this node's folder is sealed by an HSM, and node.toml names none with `seal = true`")]
    SealedByHsm,
    #[error("{name}, which seals this node's folder: {cause}")]
    SealingHsm { name: String, cause: HsmError },
    #[error(transparent)]
    Engines(#[from] StartError),
    #[error("this node's memory cannot be locked, and could be swapped out with its shares")]
    Swappable,
    #[error("the thread that keeps the shares has stopped")]
    ManagerStopped,
}

impl Error {
    /// What to try.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::File(error) if error.cause.kind() == io::ErrorKind::ResourceBusy => {
                "stop that process first: a folder serves one node at a time"
            }
            Self::File(error) => error.hint(),
            Self::NotInitialised(_) => "check --dir, or make a node with `quorate node init`",
            Self::AlreadyInitialised(_) => "put that file back, or choose an empty folder",
            Self::OtherSettings { .. } => "edit its node.toml, or choose an empty folder",
            Self::Name(_) => "choose a name such as node-1",
            Self::Address(_) => "write it as node1.example.com:7400 or [2001:db8::1]:7400",
            Self::Listen { .. } => {
                "stop what uses the port, or change `listen` or `metrics` in node.toml"
            }
            Self::Catalog(_) => {
                "upgrade quorate if the file is newer; otherwise copy the file `catalog` from \
                 another node of this cluster"
            }
            Self::Bars(_) => {
                "upgrade quorate if the file is newer; otherwise delete it once you trust the \
                 nodes that it barred"
            }
            Self::ForeignCatalog => {
                "the folder mixes files of different clusters: put its own files back"
            }
            Self::Shares(_) => {
                "nothing was changed: upgrade quorate if the files are newer, put the node's own \
                 files back, or see \"A lost or rolled-back disk\" in docs/operate/incidents.md"
            }
            Self::Replaced => {
                "it may hold old shares, so destroy it once `quorate status` shows no alarm"
            }
            Self::Removed => "destroy its folder, and make a new node with `quorate node init`",
            Self::Sealed => "pass --passphrase-file, or the systemd credential quorate-seal",
            Self::WrongPassphrase | Self::SealMissing => {
                "if it is lost, make a new folder with `quorate node init` and readmit the node"
            }
            Self::BadPassphrase => "put it on the first line of the file",
            Self::SealedByHsm => "put its [[hsm]] table back",
            Self::SealingHsm { cause, .. } => cause.hint(),
            Self::Engines(_) => "correct `exclude_engines` in node.toml, or check the hardware",
            Self::Swappable => {
                "lift the limit on locked memory (LimitMEMLOCK=infinity, or `ulimit -l unlimited`) \
                 or turn swap off; if swap is encrypted, set `encrypted_swap = true` in node.toml"
            }
            Self::ManagerStopped => "start the node again, and report the message above as a bug",
        }
    }
}
