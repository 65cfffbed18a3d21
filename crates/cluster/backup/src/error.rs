/// Why a backup cannot be made, read or opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the cluster names nobody who could open a backup")]
    NoRecipients,
    #[error("recipient {0} is not an X25519 or post-quantum recipient of age")]
    Recipient(usize),
    #[error("it holds no age identity, or one that is encrypted or needs a plugin")]
    Identity,
    #[error("it is not a backup")]
    NotABackup,
    #[error("the backup was made by a newer version of quorate")]
    Newer,
    #[error("the backup is damaged: {0}")]
    Damaged(&'static str),
    #[error("the backup holds no keys")]
    NoKeys,
    #[error("a fingerprint has 64 hexadecimal digits")]
    NotAFingerprint,
    #[error("the backup has another fingerprint")]
    OtherFingerprint,
    #[error("the backup takes {needed} of its recipients, and the identities are those of {found}")]
    TooFewIdentities { found: usize, needed: u32 },
    #[error("the backup has only {found} of the {needed} good shares that {key} needs")]
    TooFewShares { key: String, found: usize, needed: u8 },
    #[error("the backup has no key named {0}")]
    UnknownKey(String),
    #[error("the backup has no shares of {0}, which were in HSMs")]
    Confined(String),
    #[error(
        "the backup lacks version {version} of {name}, which lives whole in HSMs under the label `{label}`"
    )]
    Resident { name: String, version: u32, label: String },
    #[error("the backup has no version {version} of {key}")]
    UnknownVersion { key: String, version: u32 },
    #[error(
        "the token for version {version} of {key} starts from no version that the backup or another token gives"
    )]
    StrayToken { key: String, version: u32 },
    #[error(
        "a token leads to another version {version} of {key} than the backup or another token gives"
    )]
    RivalToken { key: String, version: u32 },
}

impl Error {
    /// Why a backup has no shares of a key that HSMs hold.
    pub fn left_out(key: &quorate_catalog::Key) -> Self {
        match &key.hsm_label {
            Some(label) => Self::Resident {
                name: key.name.clone(),
                version: key.version,
                label: quorate_wire::printable(label),
            },
            None => Self::Confined(key.name.clone()),
        }
    }

    /// What to try.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::NoRecipients => "an admin can run `quorate recovery set`",
            Self::Recipient(_) => {
                "give the public keys that `age-keygen` prints, which start with age1"
            }
            Self::Identity => {
                "give the file that `age-keygen` wrote; pipe an encrypted one through `age -d`"
            }
            Self::NotABackup => "give a file that `quorate backup` wrote",
            Self::Newer => "upgrade quorate",
            Self::Damaged(_) | Self::TooFewShares { .. } => {
                "nothing was changed; use another copy or another backup"
            }
            Self::UnknownKey(_) => "`quorate backup check` lists its keys",
            Self::Confined(_) => "use a backup from before they were confined",
            Self::Resident { .. } => {
                "`quorate key adopt` serves it from a token that has it; if this cluster made it, first give it another label"
            }
            Self::UnknownVersion { .. } => {
                "`quorate backup check` lists its versions, and --token adds later ones"
            }
            Self::StrayToken { .. } => {
                "nothing was changed; give a --token for each rotation of that key since the backup"
            }
            Self::RivalToken { .. } => {
                "nothing was changed; leave out the token of a rehearsal, or of a rotation that was abandoned"
            }
            Self::NoKeys => "make a backup once the cluster has a key outside HSMs",
            Self::NotAFingerprint => {
                "give the one that `quorate backup` printed when it made the file"
            }
            Self::OtherFingerprint => "nothing was changed; it is another backup, or a forged one",
            Self::TooFewIdentities { .. } => {
                "nothing was changed; add --identity for more of those that `quorate backup check` lists"
            }
        }
    }
}
