//! The requests that the client itself refuses.

use crate::{KeyType, Operations};

/// Why a request makes no sense as things stand.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Reason {
    #[error("no node has the change")]
    ChangeNotHeld,
    #[error("{name} is the client that you are using")]
    OwnClient { name: String },
    #[error("this machine's clock is ahead of the nodes', so the grant would last too long")]
    ClockAhead,
    #[error("{name} has no such grant on the pattern {pattern}")]
    NoSuchGrant { name: String, pattern: String },
    #[error("{name} would keep that right through its grant on {keys}, to {operation}")]
    GrantRemains { name: String, keys: String, operation: &'static str },
    #[error("none of these certificates is for the key {name}")]
    ForeignCertificates { name: String },
    #[error("other changes kept coming first")]
    Contended,
    #[error("{key} is reshared, but {node} has no share of it in its HSM")]
    NotConfined { key: String, node: String },
    #[error("{name} cannot be reshared: fewer than a threshold of its shares are outside HSMs")]
    CannotReshare { name: String },
    #[error(
        "fewer than a threshold of the shares of {name} would be outside HSMs, so it could \
         never again be reshared, recovered, rotated or backed up"
    )]
    WouldBeFinal { name: String },
    #[error(
        "with a quorum below {safe}, one refresh could leave too few shares of {name} outside \
         HSMs ever to reshare it or back it up"
    )]
    CouldStrand { safe: usize, name: String },
    #[error("{node} has no HSM, or one that is out of service")]
    NoHsm { node: String },
    #[error("{node} cannot serve the key from an HSM: {why}")]
    NotInHsm { node: String, why: String },
    #[error("{name} lives whole in HSMs and cannot leave them, so it cannot be split")]
    CannotLeaveHsms { name: String },
    #[error("{name} lives whole in HSMs, and has no shares to {operation}")]
    NoShares { name: String, operation: &'static str },
    #[error("another admin has just changed {key}")]
    KeyChanged { key: String },
    #[error("that names no single branch")]
    NoSuchBranch,
    #[error("that would keep version {version} of {name}, whose shares are gone")]
    MergeKeepsLostVersion { version: u32, name: String },
    #[error("that would lose version {version} of {name}, which may be in use")]
    MergeLosesVersion { version: u32, name: String },
    #[error("a rotation of {name} has not finished")]
    RotationUnfinished { name: String },
    #[error("an unfinished rotation of {name} has a delay of {seconds}s")]
    OtherDelay { name: String, seconds: u64 },
    #[error("another admin has moved the key elsewhere")]
    MovedElsewhere,
    #[error("that join string has already admitted {other}")]
    JoinStringUsed { other: String },
    #[error("without {name}, the key {key} would have fewer nodes than its threshold")]
    NodeNeeded { name: String, key: String },
    #[error("that join string is from {node}, a node of this cluster")]
    AlreadyMember { node: String },
    #[error("another admin has removed the node")]
    NodeRemoved,
    #[error("only those who signed it can take back a proposal to remove an admin")]
    NotProposer,
    #[error("stopped, and withdrew the proposal")]
    ProposalWithdrawn,
    #[error("too late: the proposal has been approved, and has taken effect")]
    ProposalApproved,
    #[error("this cluster already has other recipients")]
    OtherRecipients,
    #[error("the rotation of {name} to version {version} is not complete here")]
    RestoreDuringRotation { name: String, version: u32 },
    #[error("the backup's {name} has the id of another key of this cluster")]
    ForgedBackup { name: String },
    #[error("this cluster has another key named {name}")]
    NameTaken { name: String },
    #[error(
        "nothing shows that the backup's version {version} of {name} belongs to the key {key} \
         that is here"
    )]
    UnrelatedVersion { version: u32, name: String, key: String },
    #[error("{name} has a threshold of {had}, and would have only {count} node(s)")]
    TooFewForThreshold { name: String, had: u8, count: usize },
    #[error("version {version} of {name} has already been erased")]
    VersionErased { version: u32, name: String },
    #[error("version {version} is the latest of {name}")]
    LatestVersion { version: u32, name: String },
    #[error("too few nodes hold the latest version of {key}")]
    LatestNotHeld { key: String },
    #[error("another admin has abandoned the rotation")]
    RotationAbandoned,
    #[error("no rotation of {name} is under way")]
    NoRotation { name: String },
    #[error("another admin has just changed the key")]
    RotationOvertaken,
    #[error("the key {name} is for {uses}, and only signing, storage and unlock keys rotate")]
    DoesNotRotate { name: String, uses: Operations },
    #[error("{name} is a storage key, whose rotation writes a token")]
    TokenNeeded { name: String },
    #[error("{name} is for {uses}, so its rotation writes no token")]
    TokenUnwanted { name: String, uses: Operations },
    #[error("{name} is an unlock key, whose next version is advertised at once")]
    DelayUnwanted { name: String },
    #[error("the advertisement of {name} has a bad signature")]
    BadAdvertisement { name: String },
    #[error("that version of {name} has been retired and erased")]
    VersionGone { name: String },
    #[error("that does not renew {name}: {why}")]
    NoRenewal { name: String, why: quorate_certificates::Unfit },
    #[error("the resharing of {name} is not complete")]
    MoveUnfinished { name: String },
    #[error(
        "rotating a key with a threshold of {threshold} takes {needed} nodes, and {name} is on {nodes}"
    )]
    TooFewToRotate { threshold: u8, needed: u8, name: String, nodes: u8 },
    #[error("rotating {name} takes {needed} nodes whose shares are outside HSMs")]
    TooConfinedToRotate { name: String, needed: u8 },
    #[error("{name} has shares in HSMs, and its next version would have none")]
    Confined { name: String },
    #[error("{name} is the same key as {other}, and anyone at a Tang door can use an unlock key")]
    SameAsUnlockKey { name: String, other: String },
    #[error("a token needs a file of its own")]
    TokenNeedsFile,
    #[error("{path} already exists")]
    TokenFileExists { path: String },
    #[error("{why}")]
    SvidRefused { why: String },
    #[error("a merge has left {key} with two versions numbered {version}")]
    AmbiguousVersion { key: String, version: u32 },
    #[error("a key of type {key_type} cannot {wanted} that way")]
    WrongKeyType { key_type: KeyType, wanted: Operations },
    #[error("only an RSA key can be lent")]
    CannotLend,
    #[error("this client has no grant to lend keys")]
    NoGrantToLend,
    #[error("{nodes} must be upgraded before the catalog can change")]
    Outdated { nodes: String },
    #[error("this would {act}")]
    NeedsConsent { act: String },
    #[error("nothing was changed")]
    Declined,
}

impl Reason {
    /// What to try instead.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::ChangeNotHeld
            | Self::Contended
            | Self::KeyChanged { .. }
            | Self::RotationAbandoned
            | Self::RotationOvertaken => "try again",
            Self::OwnClient { .. } => {
                "revoke it from another client, which can still hear the nodes confirm"
            }
            Self::ClockAhead => "set the clock, and repeat the command",
            Self::NoSuchGrant { .. } => "`quorate grant list` shows its grants",
            Self::GrantRemains { .. } => {
                "remove that grant too, or all of them with --all-keys, then grant fewer keys"
            }
            Self::ForeignCertificates { .. } => {
                "include the key's own certificate; `quorate key csr` writes a request for one"
            }
            Self::NotConfined { .. } => {
                "see that node's log and `quorate status`, then repeat the command"
            }
            Self::CannotReshare { .. } => {
                "it keeps working where it is; to leave these nodes, change to a new key"
            }
            Self::WouldBeFinal { .. } => {
                "confine fewer shares, or take a backup and give `quorate key reshare` --for-good"
            }
            Self::CouldStrand { .. } => {
                "confine fewer shares, or first raise the quorum with `quorate cluster quorum`, or take \
                 a backup and give `quorate key reshare` --for-good"
            }
            Self::NoHsm { .. } => {
                "add an [[hsm]] to its node.toml, or see `quorate status`; `quorate key reshare \
                 --no-hsm` confines no share"
            }
            Self::NotInHsm { .. } => {
                "see `quorate status`; a key that is generated or adopted must be in a token that the \
                 node reaches, and only `quorate key import --hsm` puts one into separate tokens"
            }
            Self::CannotLeaveHsms { .. } => "--nodes alone changes the nodes that serve it",
            Self::NoShares { .. } => "change to a new key, or `quorate key rotate` one that signs",
            Self::NoSuchBranch => "copy the hash of a tip",
            Self::MergeKeepsLostVersion { .. } | Self::MergeLosesVersion { .. } => {
                "keep the other branch"
            }
            Self::RotationUnfinished { .. } | Self::RestoreDuringRotation { .. } => {
                "repeat `quorate key rotate`, or give it --abandon"
            }
            Self::OtherDelay { .. } => {
                "repeat `quorate key rotate` with that --delay, or give it --abandon"
            }
            Self::MovedElsewhere => {
                "see where it is with `quorate key list`, and repeat the command if need be"
            }
            Self::JoinStringUsed { .. } => "`quorate node reset` prints a new one",
            Self::NodeNeeded { .. } => "use `quorate node replace`, or first `quorate key reshare`",
            Self::AlreadyMember { .. } => {
                "`quorate node readmit` it under that name, or give a new node a new name"
            }
            Self::NodeRemoved => "ask them why",
            Self::NotProposer => "ask them to cancel it, or leave it to expire",
            Self::ProposalWithdrawn => "nothing else was changed",
            Self::ProposalApproved => "`quorate status` shows how things stand",
            Self::OtherRecipients => {
                "nothing was changed; leave out --recipients, and use `quorate recovery set`"
            }
            Self::ForgedBackup { .. } => "nothing was changed; the backup is forged",
            Self::NameTaken { .. } | Self::UnrelatedVersion { .. } => {
                "nothing was changed; delete that key with --now, or choose others with --key"
            }
            Self::TooFewForThreshold { .. } => {
                "nothing was changed; give it more nodes, or choose a lower --threshold"
            }
            Self::VersionErased { .. } => {
                "for a storage key, `quorate update` with the tokens since still brings its objects \
                 forward"
            }
            Self::LatestVersion { .. } => "`quorate key rotate` makes a newer one",
            Self::LatestNotHeld { .. } => "`quorate status` shows why",
            Self::NoRotation { .. } => {
                "if one was interrupted, it has finished on the nodes; for a storage key, repeat \
                 `quorate key rotate` with its token file"
            }
            Self::DoesNotRotate { .. } => "`quorate key refresh` replaces any key's shares",
            Self::TokenNeeded { .. } => "add --token FILE",
            Self::TokenUnwanted { .. } => "leave out --token",
            Self::DelayUnwanted { .. } => "leave out --delay",
            Self::BadAdvertisement { .. } => {
                "`quorate key rotate` makes another; bound disks still unlock"
            }
            Self::VersionGone { .. } => "`quorate key reference` refers to the one in use",
            Self::NoRenewal { why, .. } => why.hint(),
            Self::MoveUnfinished { .. } => "repeat `quorate key reshare` first",
            Self::TooFewToRotate { .. } => "move it to more nodes with `quorate key reshare`",
            Self::SameAsUnlockKey { .. } => "make a key of its own with `quorate key create`",
            Self::TooConfinedToRotate { .. } | Self::Confined { .. } => {
                "run `quorate key reshare` with --no-hsm, rotate, and confine the shares again"
            }
            Self::TokenNeedsFile => "name a new file",
            Self::TokenFileExists { .. } => {
                "give each rotation a new token file, and keep the old ones"
            }
            Self::SvidRefused { .. } => "get a new SVID, or see `quorate trust list` as an admin",
            Self::AmbiguousVersion { .. } => {
                "`quorate decrypt` tells a storage key's apart; for a signing key, rotate again"
            }
            Self::WrongKeyType { .. } => "use the operation for that type",
            Self::CannotLend => "import the key instead",
            Self::NoGrantToLend => "an admin can run `quorate grant add CLIENT lend --all-keys`",
            Self::Outdated { .. } => "upgrade every node and agent, and then the admins' commands",
            Self::NeedsConsent { .. } => "add --yes if you mean it",
            Self::Declined => "answer y, or add --yes",
        }
    }
}
