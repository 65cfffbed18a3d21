//! Files that no output may replace, told by what they hold.

use std::path::Path;

use quorate_envelope::{self as envelope, Head};

use crate::error::Cause;
use crate::names::WRAP_EXTENSION;

/// How much of a file is looked at.
pub(crate) const SAMPLE_LEN: usize = 64 << 10;
/// A token's label, and the start of its record in hex.
const TOKEN_START: [&str; 2] = ["quorate-token:", "51554f52415445"];
/// How shares, their seals, the catalog, Raft's file and the audit log begin.
const STATE_STARTS: [&[u8]; 6] = [
    b"QRTE",
    b"quorate-sealed ",
    b"quorate-hsm-seal ",
    b"quorate-catalog ",
    b"redb\x1a\x0a",
    br#"{"v":1,"seq":"#,
];
/// Those of a node's files that only their names give away.
const STATE_NAMES: [&str; 2] = ["seal.age", "joining.toml"];
/// What follows the outer tag and length in both versions of PKCS#8, PKCS#1, SEC 1 and PKCS#12.
const DER_KEY_STARTS: [[u8; 4]; 5] =
    [[2, 1, 0, 0x30], [2, 1, 1, 0x30], [2, 1, 0, 2], [2, 1, 1, 4], [2, 1, 3, 0x30]];

/// A kind of file that may be the only copy of what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Irreplaceable {
    /// An update token.
    Token,
    /// A backup of a cluster.
    Backup,
    /// An identity or a reference too.
    PrivateKey,
    /// A file of a node's or a client's state.
    ClusterState,
    /// An encrypted object.
    Object,
    /// An object's detached wrap.
    Wrap,
}

impl Irreplaceable {
    pub(crate) fn check(self, allowed: Option<Self>) -> Result<(), Cause> {
        let what = match self {
            _ if allowed == Some(self) => return Ok(()),
            Self::Token => "a rotation token",
            Self::Backup => "a backup",
            Self::PrivateKey => "a private key or an identity",
            Self::ClusterState => "a cluster's state",
            Self::Object => "an encrypted object",
            Self::Wrap => "the wrap of an encrypted object",
        };
        let advice = "give --out another place, or first move the file away";
        Err(Cause::refused(format!("it holds {what}, which this output would destroy"), advice))
    }
}

/// Refuses a file with this name and `start` if it is irreplaceable, and not of the kind `allowed`.
pub(crate) fn check(
    name: &Path,
    start: &[u8],
    allowed: Option<Irreplaceable>,
) -> Result<(), Cause> {
    classify(name, start).map_or(Ok(()), |kind| kind.check(allowed))
}

fn classify(name: &Path, start: &[u8]) -> Option<Irreplaceable> {
    let has_wrap_name = name.extension().is_some_and(|it| it == WRAP_EXTENSION);
    match Head::read(start) {
        Err(envelope::Error::Foreign) => {}
        Ok(Head::Wrap(_)) if has_wrap_name => return Some(Irreplaceable::Wrap),
        _ => return Some(Irreplaceable::Object),
    }
    let text = quorate_fs::decode_text(start);
    if start.starts_with(b"quorate-backup ") {
        Some(Irreplaceable::Backup)
    } else if STATE_STARTS.iter().any(|it| start.starts_with(it))
        || STATE_NAMES.iter().any(|it| name == Path::new(it))
    {
        Some(Irreplaceable::ClusterState)
    } else if text.contains('\0') || start.starts_with(&[0x30]) && !start.is_ascii() {
        // An archive is not a key for having one in it.
        is_binary_key(start).then_some(Irreplaceable::PrivateKey)
    } else {
        classify_text(&text.to_ascii_lowercase())
    }
}

fn classify_text(text: &str) -> Option<Irreplaceable> {
    let [label, record] = TOKEN_START;
    let is_key = |line: &str| {
        line.starts_with("-----begin ") && line.ends_with("private key-----")
            || ["age-secret-key-", "age-plugin-"].iter().any(|it| line.starts_with(it))
                && line.len() > 64
                && !line.contains(' ')
            || line.strip_prefix("privatekey").is_some_and(|rest| rest.ends_with('='))
            || line.starts_with("putty-user-key-file-")
            || line.contains("private key-----\\n")
            || line.contains("</inverseq>")
    };
    if text.split(label).skip(1).any(|rest| rest.trim_start().starts_with(record)) {
        Some(Irreplaceable::Token)
    } else {
        let mut lines = text.split(['\r', '\n']).map(str::trim);
        let is_jwk = ["\"kty\"", "\"d\":"].iter().all(|member| text.contains(member));
        (is_jwk || lines.any(is_key)).then_some(Irreplaceable::PrivateKey)
    }
}

fn is_binary_key(bytes: &[u8]) -> bool {
    let content = match bytes {
        // Microsoft's PVK file and key blob.
        [0x1e, 0xf1, 0xb5, 0xb0, ..] | [7, 2, 0, 0, _, _, _, _, b'R', b'S', b'A', b'2', ..] => {
            return true;
        }
        [0x30, 0..=0x80, rest @ ..]
        | [0x30, 0x81, _, rest @ ..]
        | [0x30, 0x82, _, _, rest @ ..] => rest,
        _ => return false,
    };
    DER_KEY_STARTS.iter().any(|start| content.starts_with(start))
}
