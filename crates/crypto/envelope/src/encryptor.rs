use std::io::{self, Read, Write};
use std::num::NonZeroUsize;

use aws_lc_rs::aead::{Aad, LessSafeKey};

use crate::attributes::SealedAttributes;
use crate::data_key::nonce;
use crate::{CHUNK_HEADER_LEN, CHUNK_LEN, DataKey, Error, Stamp, Stopped, TAG_LEN, Wrap, parallel};

/// A fresh wrap and its key, which serve one object. After a fork, only one process may use it.
#[derive(Debug)]
pub struct Sealer {
    pub(crate) wrap: Wrap,
    pub(crate) key: DataKey,
    pub(crate) source: Option<Stamp>,
}

impl Sealer {
    /// The object's wrap.
    pub fn wrap(&self) -> &Wrap {
        &self.wrap
    }

    /// Has the object keep the attributes of the file that it is made from, which takes format 2.
    #[must_use]
    pub fn of_file(self, source: Stamp) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Starts an object with its wrap in front.
    pub fn attached<W: Write>(self, mut output: W, context: &[u8]) -> Result<Encryptor<W>, Error> {
        output.write_all(&self.wrap.to_bytes())?;
        self.detached(output, context)
    }

    /// Starts a body alone. Store [`Self::wrap`] first, since the body is useless without it.
    pub fn detached<W: Write>(self, output: W, context: &[u8]) -> Result<Encryptor<W>, Error> {
        Encryptor::start(output, &self.key, self.source, context)
    }
}

/// Encrypts what is written to it. Until [`Self::finish`], the object reads as truncated.
#[must_use = "an object is whole only after `finish`"]
pub struct Encryptor<W> {
    output: W,
    cipher: LessSafeKey,
    /// Room for a header, then the plaintext so far.
    chunk: Vec<u8>,
    /// Gone after a failed write, so that no nonce is used again.
    index: Option<u64>,
}

impl<W: Write> Encryptor<W> {
    /// Writes the body's header. `key` must serve no other.
    pub(crate) fn start(
        mut output: W,
        key: &DataKey,
        source: Option<Stamp>,
        context: &[u8],
    ) -> Result<Self, Error> {
        let (mut body, cipher) = key.bind(source.is_some(), context);
        body.attributes =
            source.map(|source| SealedAttributes::seal(&cipher, &source, body.id, context));
        output.write_all(&body.to_bytes())?;
        Ok(Self { output, cipher, chunk: vec![0; CHUNK_HEADER_LEN], index: Some(0) })
    }

    /// Writes the last chunk, flushes, and gives back the output.
    pub fn finish(mut self) -> io::Result<W> {
        self.seal_if_full()?;
        self.seal()?;
        self.output.flush()?;
        Ok(self.output)
    }

    /// Encrypts all of `input` on several threads, and finishes. It pays from a few megabytes.
    /// A failure is returned once every read that has begun has ended.
    pub fn finish_from(
        mut self,
        input: impl Read + Send,
        threads: NonZeroUsize,
    ) -> Result<W, Stopped>
    where
        W: Send,
    {
        let index = self.take_index().map_err(Stopped::Writing)?;
        let input = self.chunk[CHUNK_HEADER_LEN..].chain(input);
        parallel::encrypt(&self.cipher, index, input, &mut self.output, threads)?;
        self.output.flush().map_err(Stopped::Writing)?;
        Ok(self.output)
    }

    fn take_index(&mut self) -> io::Result<u64> {
        self.index.take().ok_or_else(|| io::Error::other("an earlier write failed"))
    }

    fn seal_if_full(&mut self) -> io::Result<()> {
        if self.chunk.len() >= CHUNK_HEADER_LEN + CHUNK_LEN { self.seal() } else { Ok(()) }
    }

    fn seal(&mut self) -> io::Result<()> {
        let index = self.take_index()?;
        self.chunk.extend([0; TAG_LEN]);
        seal_chunk(&self.cipher, index, &mut self.chunk)?;
        self.output.write_all(&self.chunk)?;
        self.chunk.truncate(CHUNK_HEADER_LEN);
        self.index = Some(index + 1);
        Ok(())
    }
}

impl<W: Write> Write for Encryptor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.seal_if_full()?;
        let taken = bytes.len().min(CHUNK_HEADER_LEN + CHUNK_LEN - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Flushes whole chunks. The rest waits, since only the last chunk may be short.
    fn flush(&mut self) -> io::Result<()> {
        self.seal_if_full()?;
        self.output.flush()
    }
}

/// Takes plaintext with room for a header before it and a tag after it.
pub(crate) fn seal_chunk(cipher: &LessSafeKey, index: u64, chunk: &mut [u8]) -> Result<(), Error> {
    let (header, rest) = chunk.split_at_mut(CHUNK_HEADER_LEN);
    let (text, tag) = rest.split_at_mut(rest.len() - TAG_LEN);
    header.copy_from_slice(&(text.len() as u32).to_be_bytes());
    let nonce = nonce(index, text.len() < CHUNK_LEN)?;
    let sealed = cipher.seal_in_place_separate_tag(nonce, Aad::empty(), text);
    tag.copy_from_slice(sealed.expect("a chunk is short").as_ref());
    Ok(())
}
