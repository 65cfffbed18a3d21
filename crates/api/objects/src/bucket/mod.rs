//! Objects in S3, behind blocking calls.

mod credentials;
mod detached;
mod download;
mod error;
mod http;
mod listing;
mod profile;
mod remains;
mod retry;
mod rewrite;
mod settings;
mod upload;

use std::fmt;
use std::sync::Arc;

use base64ct::{Base64, Encoding};
use md5::{Digest, Md5};
use reqwest::Method;
use reqwest::header::HeaderMap;

pub use self::credentials::Credentials;
pub(crate) use self::detached::Probe;
pub(crate) use self::error::S3Error;
use self::http::{Bucket, Request};
pub use self::remains::abort_uploads;
pub(crate) use self::upload::Upload;
use crate::error::Cause;

/// Fixed by S3.
const MAX_KEY_LEN: usize = 1024;

/// A variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// In Base64, as S3's headers have it.
fn checksum_of(bytes: &[u8]) -> String {
    Base64::encode_string(&Md5::digest(bytes))
}

/// An object, or a prefix.
#[derive(Clone)]
pub(crate) struct Object {
    bucket: Arc<Bucket>,
    /// With no slash at either end.
    key: String,
}

impl Object {
    /// `location` is what follows `s3://`.
    pub(crate) fn parse(location: &str, credentials: Credentials) -> Result<Self, Cause> {
        let (name, key) = location.split_once('/').unwrap_or((location, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err(Cause::refused("it names no bucket", "write it as s3://BUCKET/PATH"));
        }
        let bucket = Arc::new(Bucket::new(name, credentials)?);
        Self { bucket, key: String::new() }.with_key(key)
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    /// Another object in the same bucket. A slash at either end of `key` is dropped.
    pub(crate) fn with_key(&self, key: &str) -> Result<Self, Cause> {
        let key = key.strip_prefix('/').unwrap_or(key);
        let key = key.strip_suffix('/').unwrap_or(key);
        if !key.is_empty() {
            check_key(key)?;
        }
        Ok(Self { bucket: self.bucket.clone(), key: key.into() })
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.bucket.name == other.bucket.name && self.key == other.key
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.bucket.name == other.bucket.name && other.as_prefix().starts_with(&self.as_prefix())
    }

    /// Whether there is an object with this very key.
    pub(crate) fn exists(&self) -> Result<bool, Cause> {
        match self.wait(self.headers()) {
            Ok(_) => Ok(true),
            Err(error) if error.is_absent() => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// What the keys under this one start with.
    fn as_prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }

    /// The object's metadata, which S3 gives for an archived object too.
    async fn headers(&self) -> Result<HeaderMap, S3Error> {
        Ok(self.bucket.call(self.request(Method::HEAD).reading()).await?.headers)
    }

    fn request(&self, method: Method) -> Request {
        self.bucket.request(method, &self.key)
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.bucket.runtime.block_on(work)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket.name, self.key)
    }
}

/// Refuses a key that a URL or a folder tree would take for another.
fn check_key(key: &str) -> Result<(), Cause> {
    let is_odd = |part| matches!(part, "" | "." | "..");
    if key.split('/').any(is_odd) || key.contains(|c: char| c.is_ascii_control()) {
        let problem = "a key has no control character, and no part that is empty, `.` or `..`";
        Err(Cause::refused(problem, "rename it"))
    } else if key.len() > MAX_KEY_LEN {
        let problem = "S3 takes keys of at most 1,024 bytes, of which a wrap's suffix takes 23";
        Err(Cause::refused(problem, "give it a shorter name"))
    } else {
        Ok(())
    }
}
