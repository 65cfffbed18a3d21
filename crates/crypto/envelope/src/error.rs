use std::io;

/// Why an object, a recipient or a token was refused. [`Error::hint`] says what to try.
///
/// The `Read` and `Write` adapters put it inside an [`io::Error`], and `From` takes it out again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("it is not an object that quorate encrypted")]
    Foreign,
    #[error("it is in format {0}, which is newer than this release reads")]
    NewerFormat(u8),
    #[error("it is truncated")]
    Truncated,
    #[error("its header has been altered")]
    AlteredHeader,
    #[error("it has been altered, in the chunk that starts at byte {0} of the plaintext")]
    AlteredChunk(u64),
    #[error("it has been altered: more bytes follow its end")]
    Trailing,
    #[error("it is a body without its wrap")]
    WrapMissing,
    #[error("it is a wrap without its body, or is truncated")]
    BodyMissing,
    #[error("its wrap belongs to another object")]
    OtherWrap,
    #[error("it is bound to a context, and none was given")]
    ContextNeeded,
    #[error("it is bound to no context, and one was given")]
    ContextUnwanted,
    #[error("it is bound to another context")]
    WrongContext,
    #[error("it is encrypted under its name, and has no wrap")]
    Named,
    #[error("an object under an OPRF key needs a name, and none was given")]
    NameNeeded,
    #[error(
        "it was encrypted under another name: it has been moved or renamed, or the context is wrong"
    )]
    WrongName,
    #[error("it is encrypted under another key than {0}")]
    OtherKey(String),
    #[error("an object holds less than 256 TiB")]
    TooLong,

    #[error("it holds no {0}")]
    Absent(&'static str),
    #[error("the {0} in it is damaged")]
    Damaged(&'static str),
    #[error("it holds more than one recipient")]
    SeveralRecipients,
    #[error("the rotation of {key} to version {version} has not finished")]
    Uncommitted { key: String, version: u32 },
    #[error("the tokens for {key} do not follow one another: none leads on from version {version}")]
    Gap { key: String, version: u32 },
    #[error("two different tokens lead on from version {version} of {key}")]
    Rivals { key: String, version: u32 },
}

impl Error {
    /// What to try.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Io(_) => "check the path, its permissions and the free space on its disk",
            Self::Foreign => "check that it is the right file, and was copied as binary",
            Self::NewerFormat(_) => "upgrade quorate",
            Self::Truncated | Self::AlteredHeader | Self::AlteredChunk(_) | Self::Trailing => {
                "fetch it again, or restore it from a good copy"
            }
            Self::WrapMissing | Self::OtherWrap => "put its .qwrap file beside it",
            Self::BodyMissing => "name the object, not its .qwrap file; or restore a good copy",
            Self::ContextNeeded | Self::ContextUnwanted | Self::WrongContext => {
                "give the --context or --bind-names that it was encrypted with, if any"
            }
            Self::Named => "open it with `quorate decrypt --key KEY --context NAME`",
            Self::NameNeeded => "give its name with --context, to encrypt and to decrypt",
            Self::WrongName => {
                "give the --context that it was encrypted with; an object of a tree must be where \
                 it was written, or be decrypted alone with its whole name, CONTEXT/ITS/OLD/PATH; one \
                 that was written alone has only its --context for a name"
            }
            Self::OtherKey(_) => "`quorate inspect` names its key; find out who wrote it",
            Self::TooLong => "split the input",
            Self::Absent(_) | Self::SeveralRecipients => {
                "`quorate key recipient` writes a recipient, and `quorate key rotate` a token"
            }
            Self::Damaged(_) => "copy its long line again, unbroken",
            Self::Uncommitted { .. } => "repeat `quorate key rotate` with this token file",
            Self::Gap { .. } => "add the missing token with another --token",
            Self::Rivals { .. } => "use them in separate runs, the newest version's first",
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error,
            other => Self::new(io::ErrorKind::InvalidData, other),
        }
    }
}
