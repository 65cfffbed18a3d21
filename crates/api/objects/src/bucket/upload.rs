//! Writing an object: in one request if it is short, and otherwise in parts.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::Arc;

use quorate_envelope::{Salt, Wrap};
use reqwest::Method;
use serde::Deserialize;
use tokio::task::JoinHandle;

use super::detached::{ID_HEADER, SALT_HEADER, STAMP_HEADER, is_versioned};
use super::http::{Reply, Request, text};
use super::remains::{Remains, Shared};
use super::{Object, S3Error};
use crate::error::Cause;

/// Fixed by S3.
const MAX_OBJECT_LEN: u64 = 5 << 40;
const MAX_PARTS: u64 = 10_000;
/// Leaves room for what encryption adds.
const MAX_INPUT_LEN: u64 = MAX_OBJECT_LEN - (5 << 30);
const MIN_PART_LEN: u64 = 8 << 20;
const STREAM_PART_LEN: u64 = 16 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// An object that appears only when it is finished. Dropping it removes what it has sent.
pub(crate) struct Upload {
    object: Object,
    /// A guess at what will be written.
    expected_len: Option<u64>,
    written: u64,
    buffer: Vec<u8>,
    /// Each part that is on its way gives its ETag.
    in_flight: VecDeque<JoinHandle<Result<String, S3Error>>>,
    e_tags: Vec<String>,
    /// The metadata that no other write has: a detached body's id, or a named object's salt.
    mark: Option<(&'static str, String)>,
    /// The bytes of a detached body's wrap.
    wrap: Vec<u8>,
    /// The stamp in the body's header, in hex.
    pub(crate) stamp: Option<String>,
    remains: Arc<Shared>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Initiated {
    upload_id: String,
}

impl Object {
    /// `len` is the length of the input, if that is known.
    pub(crate) fn create(&self, len: Option<u64>) -> Result<Upload, S3Error> {
        if len.is_some_and(|len| len > MAX_INPUT_LEN) {
            return Err(too_long());
        }
        Ok(Upload {
            object: self.clone(),
            expected_len: len,
            written: 0,
            buffer: Vec::new(),
            in_flight: VecDeque::new(),
            e_tags: Vec::new(),
            mark: None,
            wrap: Vec::new(),
            stamp: None,
            remains: Remains::register(self.clone()),
        })
    }
}

impl Upload {
    /// Stores the wrap of the body that is about to be written. It goes first, so that no body is
    /// ever without its wrap, and so that `update` and `inspect` see an object in the making.
    pub(crate) fn put_wrap(&mut self, wrap: &Wrap) -> Result<(), Cause> {
        let (_, id) = self.mark.insert((ID_HEADER, wrap.object_id().to_string()));
        let place = self.object.wrap(id)?;
        self.wrap = wrap.to_bytes();
        let request = self.wrap_request(&place);
        self.object.wait(async {
            let mut remains = self.remains.lock().await;
            remains.check()?;
            remains.wrap = Some(place);
            self.object.bucket.call(request).await?;
            Ok(())
        })
    }

    /// Has the metadata repeat the salt of the named object that is about to be written.
    pub(crate) fn describe(&mut self, salt: &Salt) {
        self.mark = Some((SALT_HEADER, hex::encode(salt.to_bytes())));
    }

    /// Makes the object appear, and deletes the wrap of the body that it has replaced for good.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        let object = self.object.clone();
        let request = object.wait(self.last_request())?;
        let old_wrap = object.wrap_to_replace();
        object.wait(async {
            let mut remains = self.remains.lock().await;
            remains.check()?;
            // From here on the body may be stored, even if the request fails or is cut short.
            let wrap = remains.wrap.take();
            let (headers, was_repeated) = match (self.commit(request).await, &self.mark) {
                (Ok(reply), _) => (reply.headers, reply.was_repeated),
                // An earlier attempt may have succeeded, and its reply been lost.
                (Err(error), Some((name, value))) => {
                    let headers = object.headers().await.ok();
                    (headers.filter(|it| text(it, name) == Some(value)).ok_or(error)?, true)
                }
                (Err(error), None) => return Err(error.into()),
            };
            remains.upload_id = None;
            // Between two attempts, another writer may have replaced the body and deleted its wrap.
            if let Some(wrap) = wrap
                && was_repeated
                && wrap.headers().await.is_err()
            {
                object.bucket.call(self.wrap_request(&wrap)).await?;
            }
            if let Some(old) = old_wrap.filter(|_| !is_versioned(&headers)) {
                // A writer that may not delete has still stored its object.
                let _ = object.bucket.call(old.request(Method::DELETE)).await;
            }
            Ok(())
        })
    }

    /// Sends what must go before the request that makes the object appear, and returns that.
    async fn last_request(&mut self) -> Result<Request, S3Error> {
        if self.parts() == 0 {
            let body = std::mem::take(&mut self.buffer);
            return Ok(self.first_request(Method::PUT).body(body.into()));
        }
        self.send_part().await?;
        self.settle(0).await?;
        let mut xml = String::from("<CompleteMultipartUpload>");
        for (number, e_tag) in (1..).zip(&self.e_tags) {
            let e_tag = quick_xml::escape::partial_escape(e_tag);
            let _ =
                write!(xml, "<Part><PartNumber>{number}</PartNumber><ETag>{e_tag}</ETag></Part>");
        }
        xml.push_str("</CompleteMultipartUpload>");
        let request = self.object.request(Method::POST).query("uploadId", &self.upload_id().await?);
        Ok(request.reading().body(xml.into()))
    }

    async fn commit(&self, request: Request) -> Result<Reply, S3Error> {
        let reply = self.object.bucket.call(request).await?;
        match self.parts() == 0 || reply.is("CompleteMultipartUploadResult") {
            true => Ok(reply),
            false => Err(S3Error::malformed("CompleteMultipartUploadResult")),
        }
    }

    fn wrap_request(&self, place: &Object) -> Request {
        place.request(Method::PUT).creating().body(self.wrap.clone().into())
    }

    /// The request that gives the object its metadata.
    fn first_request(&self, method: Method) -> Request {
        let mark = self.mark.iter().map(|(name, value)| (*name, value));
        let labels = mark.chain(self.stamp.iter().map(|stamp| (STAMP_HEADER, stamp)));
        let request = self.object.request(method).creating();
        labels.fold(request, |request, (name, value)| request.header(name, value))
    }

    /// Opens the multipart upload, the first time.
    async fn upload_id(&self) -> Result<String, S3Error> {
        let mut remains = self.remains.lock().await;
        remains.check()?;
        if let Some(id) = &remains.upload_id {
            return Ok(id.clone());
        }
        let request = self.first_request(Method::POST).query("uploads", "");
        let reply = self.object.bucket.call(request).await?;
        let Initiated { upload_id } = reply.parse("InitiateMultipartUploadResult")?;
        Ok(remains.upload_id.insert(upload_id).clone())
    }

    async fn send_part(&mut self) -> Result<(), S3Error> {
        let number = self.parts() + 1;
        if number > MAX_PARTS || self.written > MAX_OBJECT_LEN {
            return Err(too_long());
        }
        let request = self.object.request(Method::PUT).query("partNumber", &number.to_string());
        let request = request.query("uploadId", &self.upload_id().await?).reading();
        self.settle(PARTS_IN_FLIGHT - 1).await?;
        let (bucket, part) = (self.object.bucket.clone(), std::mem::take(&mut self.buffer));
        self.in_flight.push_back(tokio::spawn(async move {
            let hashing = tokio::task::spawn_blocking(|| request.body(part.into()));
            let reply = bucket.call(hashing.await.map_err(|_| interrupted())?).await?;
            Ok(text(&reply.headers, "etag").ok_or_else(|| S3Error::malformed("reply"))?.into())
        }));
        Ok(())
    }

    /// Waits until at most `count` parts are on their way.
    async fn settle(&mut self, count: usize) -> Result<(), S3Error> {
        while self.in_flight.len() > count {
            let part = self.in_flight.pop_front().expect("there is one");
            self.e_tags.push(part.await.map_err(|_| interrupted())??);
        }
        Ok(())
    }

    fn abort(&mut self) {
        self.in_flight.iter().for_each(JoinHandle::abort);
        self.object.wait(async { self.remains.lock().await.remove().await });
    }

    fn parts(&self) -> u64 {
        (self.e_tags.len() + self.in_flight.len()) as u64
    }

    fn room(&self) -> usize {
        part_len(self.expected_len, self.parts()) as usize - self.buffer.len()
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room() == 0 && !bytes.is_empty() {
            let object = self.object.clone();
            if let Err(error) = object.wait(self.send_part()) {
                // With a part missing, it must never be finished.
                self.abort();
                return Err(error.into());
            }
            self.buffer.reserve_exact(self.room());
        }
        let len = bytes.len().min(self.room());
        self.buffer.extend_from_slice(&bytes[..len]);
        self.written += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.abort();
    }
}

/// The length of the part that follows `parts` others. A stream's parts stay short for as long as
/// they can, since they are held in memory, and then double until they reach the longest object.
fn part_len(expected_len: Option<u64>, parts: u64) -> u64 {
    match expected_len {
        Some(len) => MIN_PART_LEN.max(len / (MAX_PARTS * 9 / 10)),
        None => STREAM_PART_LEN << (parts.saturating_sub(4500) / 500).min(8),
    }
}

fn too_long() -> S3Error {
    let problem = "it would be longer than the 5 TiB that S3 allows an object";
    S3Error::Fatal(problem.into(), "split the input into pieces of at most 5,115 GiB")
}

fn interrupted() -> S3Error {
    S3Error::Fatal("the upload of a part was interrupted".into(), "run the command again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_object_fits_in_the_parts_that_s3_allows() {
        for expected_len in [None, Some(MAX_INPUT_LEN)] {
            let lens = || (0..MAX_PARTS).map(|parts| part_len(expected_len, parts));
            assert!(lens().all(|len| (5 << 20..=5 << 30).contains(&len)));
            assert!(lens().sum::<u64>() >= MAX_OBJECT_LEN);
        }
    }
}
