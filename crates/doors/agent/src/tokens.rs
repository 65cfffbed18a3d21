//! Tokens, each the right to use one key, several or all, through one door of this agent.
//!
//! A token is a file in the agent's folder, named by its hash. The file is looked up at every use, so
//! removing it revokes the token at once, and reading the folder reveals no token.

mod credentials;

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use quorate_agent_proto::AccessToken;
use quorate_client::{Curve, Home, Key, KeyType, Operations};
use quorate_fs::{At, FileError};
use quorate_protocol::Transcript;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

pub(crate) use self::credentials::AwsAccess;
pub use self::credentials::AwsCredentials;
use self::credentials::Salt;
use crate::Error;
use crate::budget::Holder;

const VERSION: u32 = 1;
/// That of a record with an expiry, so that an agent which would overlook it refuses the token.
const EXPIRING_VERSION: u32 = 2;
/// Hex digits of the hash by which people name a token.
const ID_LEN: usize = 16;

/// Stands in a record for the name of the key. A reference never has it.
pub(crate) const ALL_KEYS: &str = "*";
const BEARER_PREFIX: &str = "quorate-";
/// A token's keys are searched at every use, so they stay few.
pub(crate) const MAX_LISTED_KEYS: usize = 100;

/// With more in use than this, records are read again from time to time.
const MAX_PARSED: usize = 4096;

/// The door that a token opens. Each knows only its own tokens, so a reference file stays useless
/// from another host.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Reference,
    Bearer,
    Pin,
    Aws,
}

/// The keys that a token is for.
pub(crate) enum KeySet {
    All,
    /// Every version of these keys.
    Only(Vec<[u8; 16]>),
    Version([u8; 16]),
}

impl KeySet {
    pub(crate) fn contains(&self, key_id: [u8; 16], version_id: [u8; 16]) -> bool {
        match self {
            Self::All => true,
            Self::Only(ids) => ids.contains(&key_id),
            Self::Version(id) => *id == version_id,
        }
    }
}

/// The folder of an agent's access tokens.
#[derive(Clone, Debug)]
pub struct AccessTokens {
    dir: PathBuf,
    /// The records that have been read, by the name of their file.
    parsed: Arc<Mutex<HashMap<String, Parsed>>>,
}

/// A file's inode, length and time of change, which tell whether it is still the same, and its record.
type Parsed = ((u64, u64, i64, i64), Arc<Record>);

/// What `quorate token list` shows of one token.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TokenInfo {
    pub id: String,
    /// `*` for all keys. Several have commas between them.
    pub key: String,
    /// Where its reference file was written, or what another token was said to be for.
    pub label: String,
    pub unix_time: u64,
    /// The Unix time at which it ends, if it does.
    pub expires_at: Option<u64>,
    /// The version of the key that a reference is bound to.
    pub key_version: Option<u32>,
}

/// What a token's file holds: the keys that it is for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) key: String,
    /// The key's id, so that the token does not pass to a later key of the same name. For a
    /// reference it is the id of one version, so that it does not pass to a later one either.
    #[serde(serialize_with = "to_hex", deserialize_with = "from_hex")]
    pub(crate) key_id: [u8; 16],
    /// A PIN and AWS credentials have these in place of `key_id`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    key_ids: Vec<HexId>,
    pub(crate) label: String,
    pub(crate) unix_time: u64,
    pub(crate) expires_at: Option<u64>,
    /// For people to read.
    key_version: Option<u32>,
    /// With the token, it gives the secret of AWS credentials.
    salt: Option<Salt>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct HexId(#[serde(serialize_with = "to_hex", deserialize_with = "from_hex")] [u8; 16]);

impl Record {
    fn new(key: Option<&Key>, label: &str) -> Self {
        Self {
            version: VERSION,
            key: key.map_or(ALL_KEYS, Key::name).into(),
            key_id: key.map(Key::id).unwrap_or_default(),
            key_ids: Vec::new(),
            label: label.into(),
            unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            expires_at: None,
            key_version: None,
            salt: None,
        }
    }

    /// For several keys, or with `None` for all.
    fn listing(keys: Option<&[Key]>, label: &str) -> Result<Self, Error> {
        let mut record = Self::new(None, label);
        if let Some(keys) = keys {
            let mut keys: Vec<_> = keys.iter().collect();
            keys.sort_by_key(|key| key.name());
            keys.dedup_by_key(|key| key.id());
            if !(1..=MAX_LISTED_KEYS).contains(&keys.len()) {
                return Err(Error::KeyCount);
            }
            record.key = keys.iter().map(|key| key.name()).collect::<Vec<_>>().join(",");
            record.key_ids = keys.iter().map(|key| HexId(key.id())).collect();
        }
        Ok(record)
    }

    fn until(self, expires_at: Option<u64>) -> Self {
        Self { version: expires_at.map_or(VERSION, |_| EXPIRING_VERSION), expires_at, ..self }
    }
}

impl AccessTokens {
    /// The tokens of the agent with this home.
    pub fn of(agent: &Home) -> Self {
        Self::in_folder(agent.dir().join("tokens"))
    }

    fn in_folder(dir: PathBuf) -> Self {
        Self { dir, parsed: Arc::default() }
    }

    /// Every token, oldest first.
    pub fn list(&self) -> Result<Vec<TokenInfo>, Error> {
        let describe = |(id, path): (String, PathBuf)| {
            let Record { key, label, unix_time, expires_at, key_version, .. } = read(&path)?;
            Ok(TokenInfo { id, key, label, unix_time, expires_at, key_version })
        };
        let mut all = self.files()?.into_iter().map(describe).collect::<Result<Vec<_>, Error>>()?;
        all.sort_by(|a, b| (a.unix_time, &a.id).cmp(&(b.unix_time, &b.id)));
        Ok(all)
    }

    /// Removes the token with this id.
    pub fn revoke(&self, id: &str) -> Result<(), Error> {
        let found = self.files()?.into_iter().find(|(each, _)| each.eq_ignore_ascii_case(id));
        let (_, path) = found.ok_or(Error::UnknownToken)?;
        Ok(fs::remove_file(&path).and_then(|()| fs::File::open(&self.dir)?.sync_all()).at(&path)?)
    }

    /// Issues a token for the HTTP door, for one key or for all, and returns it with its id.
    pub fn issue_bearer(
        &self,
        key: Option<&Key>,
        label: &str,
    ) -> Result<(Zeroizing<String>, String), Error> {
        self.issue_bearer_until(key, label, None)
    }

    /// As [`Self::issue_bearer`], for a token that may end at a Unix time.
    pub fn issue_bearer_until(
        &self,
        key: Option<&Key>,
        label: &str,
        expires_at: Option<u64>,
    ) -> Result<(Zeroizing<String>, String), Error> {
        let (token, id) = self.store(Kind::Bearer, &Record::new(key, label).until(expires_at))?;
        Ok((Zeroizing::new(format!("{BEARER_PREFIX}{}", hex::encode(token.expose()))), id))
    }

    pub(crate) fn issue_for_reference(
        &self,
        key: &Key,
        label: &str,
    ) -> Result<(AccessToken, String), FileError> {
        let (key_id, key_version) = (key.version_id(), Some(key.version()));
        self.store(
            Kind::Reference,
            &Record { key_id, key_version, ..Record::new(Some(key), label) },
        )
    }

    pub(crate) fn issue_for_pin(
        &self,
        keys: Option<&[Key]>,
        label: &str,
    ) -> Result<(AccessToken, String), Error> {
        let record = Record::listing(keys, label)?;
        if let Some(key) = keys.into_iter().flatten().find(|key| !suits_pkcs11(key)) {
            return Err(Error::NotForPin(key.name().into()));
        }
        Ok(self.store(Kind::Pin, &record)?)
    }

    fn store(&self, kind: Kind, record: &Record) -> Result<(AccessToken, String), FileError> {
        if !self.dir.exists() {
            // The agent's folder keeps others out, and this one may be made by root.
            quorate_fs::create_private_dir(&self.dir)?;
            fs::set_permissions(&self.dir, Permissions::from_mode(0o755)).at(&self.dir)?;
        }
        let token = match kind {
            Kind::Pin | Kind::Aws => AccessToken::short(rand::random()),
            Kind::Reference | Kind::Bearer => AccessToken::from_bytes(rand::random()),
        };
        let name = file_name(kind, &token);
        quorate_fs::write_toml(&self.dir.join(&name), record, quorate_fs::PUBLIC)?;
        Ok((token, name[..ID_LEN].into()))
    }

    pub(crate) fn find(&self, kind: Kind, token: &AccessToken) -> Result<Arc<Record>, FileError> {
        let name = file_name(kind, token);
        let path = self.dir.join(&name);
        // Opened, since a network file system may answer `stat` from its cache.
        let file = fs::File::open(&path).and_then(|file| file.metadata()).at(&path)?;
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if let Some((_, record)) = self.parsed.lock().unwrap().get(&name).filter(|it| it.0 == stamp)
        {
            return Ok(record.clone());
        }
        let (record, mut parsed) = (Arc::new(read(&path)?), self.parsed.lock().unwrap());
        if parsed.len() >= MAX_PARSED {
            parsed.clear();
        }
        parsed.insert(name, (stamp, record.clone()));
        Ok(record)
    }

    pub(crate) fn keys_of_pin(&self, token: &AccessToken) -> Result<KeySet, FileError> {
        let Record { key, key_ids, .. } = &*self.find(Kind::Pin, token)?;
        Ok(match key == ALL_KEYS {
            true => KeySet::All,
            false => KeySet::Only(key_ids.iter().map(|id| id.0).collect()),
        })
    }

    fn files(&self) -> Result<Vec<(String, PathBuf)>, FileError> {
        let entries = match fs::read_dir(&self.dir).at(&self.dir) {
            Err(error) if error.is_absent() => return Ok(Vec::new()),
            entries => entries?.collect::<Result<Vec<_>, _>>().at(&self.dir)?,
        };
        let with_id = |entry: &fs::DirEntry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| hex::decode(name).is_ok())?;
            Some((name.get(..ID_LEN)?.to_owned(), entry.path()))
        };
        Ok(entries.iter().filter_map(with_id).collect())
    }
}

pub(crate) fn parse_bearer(text: &str) -> Option<AccessToken> {
    hex::FromHex::from_hex(text.trim().strip_prefix(BEARER_PREFIX)?)
        .ok()
        .map(AccessToken::from_bytes)
}

fn suits_pkcs11(key: &Key) -> bool {
    let uses = Operations::SIGN.with(Operations::DECRYPT).with(Operations::DERIVE);
    match key.key_type() {
        KeyType::Rsa { .. }
        | KeyType::Curve(Curve::P256 | Curve::P384 | Curve::X25519 | Curve::Ed25519) => {
            key.uses().overlaps(uses)
        }
        KeyType::Curve(Curve::Ristretto255 | Curve::Gost256) => false,
    }
}

/// Whose share of memory a good token's requests use.
pub(crate) fn holder(token: &AccessToken) -> Holder {
    let hash = Transcript::new("quorate token holder v1").bytes(token.expose()).finish();
    Holder::Token(u64::from_le_bytes(*hash.first_chunk().expect("32 bytes")))
}

fn file_name(kind: Kind, token: &AccessToken) -> String {
    let label = match kind {
        Kind::Reference => "quorate token v1",
        Kind::Bearer => "quorate bearer token v1",
        Kind::Pin => "quorate pin v1",
        Kind::Aws => "quorate aws access key v1",
    };
    hex::encode(Transcript::new(label).bytes(token.expose()).finish())
}

fn to_hex<S: Serializer>(id: &[u8; 16], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(id))
}

fn from_hex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<[u8; 16], D::Error> {
    hex::FromHex::from_hex(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn read(path: &Path) -> Result<Record, FileError> {
    match quorate_fs::read_toml::<Record>(path)? {
        record if [VERSION, EXPIRING_VERSION].contains(&record.version) => Ok(record),
        _ => Err(FileError::invalid(path, "written by a newer version of quorate")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE_NAME: &str = "5f8d677fed9af229cf4d5c0715972197f9fe8ca72066525c927871f5cd813680";
    const SAMPLE: &str = "version = 1\nkey = \"www\"\nkey_id = \"00112233445566778899aabbccddeeff\"\n\
        label = \"/etc/nginx/www.key\"\nunix_time = 1798200000\n";
    const PIN_SAMPLE_NAME: &str =
        "d07b6334cd881b7605d4546c096ee12db18a32664e64189480673508d777c0b2";
    const PIN_SAMPLE: &str = r#"version = 1
        key = "ca,www"
        key_id = "00000000000000000000000000000000"
        key_ids = ["11111111111111111111111111111111", "22222222222222222222222222222222"]
        label = "PKCS#11"
        unix_time = 1798200000"#;

    fn folder_with(text: &str) -> (tempfile::TempDir, AccessTokens) {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(SAMPLE_NAME), text).unwrap();
        let tokens = AccessTokens::in_folder(dir.path().into());
        (dir, tokens)
    }

    #[test]
    fn a_stored_token_opens_until_it_is_revoked() {
        let (_dir, tokens) = folder_with(SAMPLE);
        let token = AccessToken::from_bytes([7; 32]);
        assert_eq!(tokens.find(Kind::Reference, &token).unwrap().key, "www");
        assert!(tokens.find(Kind::Reference, &AccessToken::from_bytes([8; 32])).is_err());
        assert!(tokens.find(Kind::Bearer, &token).is_err());
        tokens.revoke(&tokens.list().unwrap()[0].id).unwrap();
        assert!(tokens.find(Kind::Reference, &token).is_err_and(|error| error.is_absent()));
    }

    #[test]
    fn a_record_that_has_been_read_is_read_again_once_its_file_changes() {
        let (dir, tokens) = folder_with(SAMPLE);
        let find = || tokens.find(Kind::Reference, &AccessToken::from_bytes([7; 32])).unwrap();
        assert!(Arc::ptr_eq(&find(), &find()));
        fs::write(dir.path().join(SAMPLE_NAME), SAMPLE.replace("www", "mail")).unwrap();
        assert_eq!(find().key, "mail");
    }

    #[test]
    fn a_stored_pin_opens_its_keys_and_no_other_door() {
        let (dir, tokens) = folder_with(SAMPLE);
        let token = AccessToken::from_bytes([7; 32]);
        assert!(tokens.keys_of_pin(&token).is_err_and(|error| error.is_absent()));
        fs::remove_file(dir.path().join(SAMPLE_NAME)).unwrap();
        fs::write(dir.path().join(PIN_SAMPLE_NAME), PIN_SAMPLE).unwrap();
        let keys = tokens.keys_of_pin(&token).unwrap();
        assert_eq!(
            [0, 0x11, 0x22].map(|byte| keys.contains([byte; 16], [9; 16])),
            [false, true, true]
        );
        assert!(tokens.find(Kind::Reference, &token).is_err());
        assert!(tokens.find(Kind::Bearer, &token).is_err());
    }

    #[test]
    fn a_stored_expiry_is_read_and_is_written_only_in_the_version_that_has_one() {
        let sample = SAMPLE.replace("version = 1", "version = 2") + "expires_at = 1798300000\n";
        let (_dir, tokens) = folder_with(&sample);
        assert_eq!(tokens.list().unwrap()[0].expires_at, Some(1_798_300_000));
        for (expires_at, version) in [(None, 1), (Some(5), 2)] {
            let (token, _) = tokens.issue_bearer_until(None, "", expires_at).unwrap();
            let record = tokens.find(Kind::Bearer, &parse_bearer(&token).unwrap()).unwrap();
            assert_eq!((record.expires_at, record.version), (expires_at, version));
        }
    }

    #[test]
    fn a_newer_token_is_refused() {
        let (_dir, tokens) = folder_with(&SAMPLE.replace("version = 1", "version = 3"));
        let outcome = tokens.find(Kind::Reference, &AccessToken::from_bytes([7; 32]));
        assert!(outcome.is_err_and(|error| error.to_string().contains("newer")));
    }
}
