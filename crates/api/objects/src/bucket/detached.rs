//! Finding an object's wrap or salt without fetching its body, which may be archived.

use quorate_envelope::{Head, MAX_HEAD_LEN, Salt};
use reqwest::header::HeaderMap;

use super::Object;
use super::http::text;
use crate::error::Cause;
use crate::names::{self, MAX_NAME_LEN, WRAP_EXTENSION};

/// The metadata in which a body gives its object's id, which is in the name of its wrap.
pub(super) const ID_HEADER: &str = "x-amz-meta-quorate-id";
/// A copy of the stamp in a body's header, which can be read while the body is archived.
pub(super) const STAMP_HEADER: &str = "x-amz-meta-quorate-stamp";
/// Likewise of a named object's salt record.
pub(super) const SALT_HEADER: &str = "x-amz-meta-quorate-salt";

/// What was found out about an object, at the least cost.
pub(crate) enum Probe {
    /// The object's first bytes.
    Start(Vec<u8>),
    /// A detached body, which needs one of these wraps.
    Body(Vec<Object>),
    /// A named object.
    Named(Salt),
}

impl Object {
    /// A body without our metadata is told by its first bytes or, if it is archived, by the wraps
    /// that are named after it.
    pub(crate) fn probe(&self) -> Result<Probe, Cause> {
        if body_key(&self.key).is_none()
            && let Some(found) = self.described_by(&self.wait(self.headers())?)?
        {
            return Ok(found);
        }
        let error = match self.read_start(MAX_HEAD_LEN) {
            Err(error) if error.is_archived() => error,
            start => return Ok(Probe::Start(start?)),
        };
        let mut wraps = Vec::new();
        for listed in self.keys(format!("{}.", self.key)) {
            let key = listed?.key;
            if body_key(&key) == Some(&self.key) {
                wraps.push(self.with_key(&key)?);
            }
        }
        if wraps.is_empty() { Err(error.into()) } else { Ok(Probe::Body(wraps)) }
    }

    /// The wrap of the body that is here now, unless the bucket will keep that body when it is
    /// replaced. A writer that may not read learns nothing, and so deletes nothing.
    pub(super) fn wrap_to_replace(&self) -> Option<Self> {
        let headers = self.wait(self.headers()).ok().filter(|it| !is_versioned(it))?;
        match label(&headers) {
            Some(id) => self.wrap(id).ok(),
            None => match Head::read(&self.read_start(MAX_HEAD_LEN).ok()?[..]) {
                Ok(Head::Body(body)) => self.wrap(&body.object_id().to_string()).ok(),
                _ => None,
            },
        }
    }

    pub(super) fn wrap(&self, id: &str) -> Result<Self, Cause> {
        let (folder, name) = self.key.split_at(self.key.rfind('/').map_or(0, |at| at + 1));
        let name = names::wrap(name.as_ref(), id, MAX_NAME_LEN);
        self.with_key(&format!("{folder}{}", name.display()))
    }

    /// What the metadata says is here, and its stamp, if it has both.
    pub(crate) fn stamp(&self) -> Option<(Probe, String)> {
        let headers = self.wait(self.headers()).ok()?;
        Some((self.described_by(&headers).ok()??, text(&headers, STAMP_HEADER)?.into()))
    }

    fn described_by(&self, headers: &HeaderMap) -> Result<Option<Probe>, Cause> {
        if let Some(id) = label(headers) {
            return Ok(Some(Probe::Body(vec![self.wrap(id)?])));
        }
        let record = text(headers, SALT_HEADER).and_then(|it| hex::decode(it).ok());
        Ok(record.and_then(|it| Salt::from_bytes(&it)).map(Probe::Named))
    }
}

/// Whether a reply is about a version that the bucket keeps when its key is written again.
pub(super) fn is_versioned(headers: &HeaderMap) -> bool {
    headers.get("x-amz-version-id").is_some_and(|id| id != "null")
}

/// The id that a detached body gives in its metadata.
fn label(headers: &HeaderMap) -> Option<&str> {
    text(headers, ID_HEADER).filter(|id| is_id(id))
}

/// The key of its body, if `key` has the form of a wrap's.
fn body_key(key: &str) -> Option<&str> {
    let stem = key.strip_suffix(WRAP_EXTENSION)?.strip_suffix('.')?;
    stem.rsplit_once('.').filter(|(_, id)| is_id(id)).map(|(body, _)| body)
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
