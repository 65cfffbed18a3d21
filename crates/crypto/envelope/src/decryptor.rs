use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;

use aws_lc_rs::aead::{Aad, LessSafeKey};
use subtle::ConstantTimeEq;

use crate::data_key::nonce;
use crate::{
    Attributes, Body, CHUNK_HEADER_LEN, CHUNK_LEN, DataKey, Error, STRIDE, Stopped, TAG_LEN,
    parallel,
};

const PLAIN_STRIDE: u64 = CHUNK_LEN as u64;
const STORED_STRIDE: u64 = STRIDE as u64;

/// Reads an object's plaintext. It gives only bytes that it has authenticated, and reports the end
/// only if that is the object's true end. It seeks if its input does.
pub struct Decryptor<R> {
    input: R,
    cipher: LessSafeKey,
    attributes: Option<Attributes>,
    position: u64,
    buffer: Vec<u8>,
    state: State,
    /// Where the first chunk starts in `input`, and the length of the plaintext.
    extent: Option<(u64, u64)>,
}

#[derive(Clone, Copy)]
enum State {
    /// The input stands at this chunk.
    Before(u64),
    /// The buffer starts with the plaintext of this chunk, and the input stands after it.
    Holding {
        index: u64,
        len: usize,
    },
    Failed,
}

impl<R: Read> Decryptor<R> {
    /// `input` stands where [`Head::read`](crate::Head::read) left it.
    pub fn new(input: R, body: &Body, key: &DataKey, context: &[u8]) -> Result<Self, Error> {
        let (expected, cipher) = key.bind(body.attributes.is_some(), context);
        match (body.has_context, expected.has_context) {
            _ if body.id != expected.id => return Err(Error::OtherWrap),
            (true, false) => return Err(Error::ContextNeeded),
            (false, true) => return Err(Error::ContextUnwanted),
            _ if body.context_tag.ct_eq(&expected.context_tag).into() => {}
            (true, true) => return Err(Error::WrongContext),
            (false, false) => return Err(Error::AlteredHeader),
        }
        let attributes = body.attributes.as_ref().map(|it| it.open(&cipher)).transpose()?;
        let (buffer, state) = (Vec::new(), State::Before(0));
        Ok(Self { input, cipher, attributes, position: 0, buffer, state, extent: None })
    }

    /// Those of the file that the object was made from. An object of format 1 has none.
    pub fn attributes(&self) -> Option<Attributes> {
        self.attributes
    }

    /// Decrypts the rest into `output` on several threads. It pays from a few megabytes.
    /// A failure is returned once every read that has begun has ended.
    pub fn finish_into(
        mut self,
        mut output: impl Write + Send,
        threads: NonZeroUsize,
    ) -> Result<(), Stopped>
    where
        R: Send,
    {
        let held = self.fill_buf().map_err(Stopped::Reading)?;
        output.write_all(held).map_err(Stopped::Writing)?;
        let has_more = !held.is_empty();
        if let State::Holding { index, len: CHUNK_LEN } = self.state
            && has_more
        {
            parallel::decrypt(&self.cipher, index + 1, self.input, &mut output, threads)?;
        }
        output.flush().map_err(Stopped::Writing)
    }

    /// Authenticates the chunk at which the input stands, and returns its length.
    fn load(&mut self, index: u64) -> Result<usize, Error> {
        self.state = State::Failed;
        let mut header = [0; CHUNK_HEADER_LEN];
        read_all(&mut self.input, &mut header)?;
        let len = chunk_len(index, header)?;
        self.buffer.resize(len + TAG_LEN, 0);
        read_all(&mut self.input, &mut self.buffer)?;
        open_chunk(&self.cipher, index, &mut self.buffer)?;
        if len < CHUNK_LEN && self.input.by_ref().take(1).read_to_end(&mut Vec::new())? > 0 {
            return Err(Error::Trailing);
        }
        self.state = State::Holding { index, len };
        Ok(len)
    }
}

impl<R: Read> BufRead for Decryptor<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let (wanted, offset) = (self.position / PLAIN_STRIDE, self.position % PLAIN_STRIDE);
        let len = match self.state {
            State::Failed => return Err(failed()),
            _ if self.extent.is_some_and(|(_, len)| self.position >= len) => return Ok(&[]),
            State::Holding { index, len } if index == wanted => len,
            _ => self.load(wanted)?,
        };
        Ok(self.buffer[..len].get(offset as usize..).ok_or(Error::Truncated)?)
    }

    fn consume(&mut self, len: usize) {
        self.position += len as u64;
    }
}

impl<R: Read> Read for Decryptor<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(output)?;
        self.consume(len);
        Ok(len)
    }
}

impl<R: Read + Seek> Seek for Decryptor<R> {
    /// The first seek authenticates the last chunk, and with it the length.
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (origin, len) = self.extent.map_or_else(|| self.measure(), Ok)?;
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        // Measuring has moved the input, so it is put back even if the seek is refused.
        self.position = position.unwrap_or(self.position);
        let wanted = self.position.min(len) / PLAIN_STRIDE;
        if !matches!(self.state, State::Holding { index, .. } if index == wanted) {
            self.state = State::Failed;
            self.input.seek(SeekFrom::Start(origin + wanted * STORED_STRIDE))?;
            self.state = State::Before(wanted);
        }
        Ok(position.ok_or(io::ErrorKind::InvalidInput)?)
    }
}

impl<R: Read + Seek> Decryptor<R> {
    fn measure(&mut self) -> io::Result<(u64, u64)> {
        let taken = match self.state {
            State::Before(index) => index * STORED_STRIDE,
            State::Holding { index, len } => {
                index * STORED_STRIDE + (CHUNK_HEADER_LEN + len + TAG_LEN) as u64
            }
            State::Failed => return Err(failed()),
        };
        // On a pipe this fails, and nothing has changed.
        let origin = self.input.stream_position()?.saturating_sub(taken);
        self.state = State::Failed;
        let last = self.input.seek(SeekFrom::End(0))?.saturating_sub(origin) / STORED_STRIDE;
        self.input.seek(SeekFrom::Start(origin + last * STORED_STRIDE))?;
        match self.load(last)? {
            CHUNK_LEN => Err(Error::Truncated.into()),
            len => Ok(*self.extent.insert((origin, last * PLAIN_STRIDE + len as u64))),
        }
    }
}

/// The length of the plaintext that a chunk's header announces.
pub(crate) fn chunk_len(index: u64, header: [u8; CHUNK_HEADER_LEN]) -> Result<usize, Error> {
    let len = u32::from_be_bytes(header) as usize;
    if len > CHUNK_LEN { Err(Error::AlteredChunk(index * PLAIN_STRIDE)) } else { Ok(len) }
}

/// Takes a chunk's ciphertext and tag, and leaves its plaintext at their start.
pub(crate) fn open_chunk(cipher: &LessSafeKey, index: u64, sealed: &mut [u8]) -> Result<(), Error> {
    let nonce = nonce(index, sealed.len() < CHUNK_LEN + TAG_LEN)?;
    let opened = cipher.open_in_place(nonce, Aad::empty(), sealed);
    opened.map(drop).map_err(|_| Error::AlteredChunk(index * PLAIN_STRIDE))
}

fn read_all(mut input: impl Read, buffer: &mut [u8]) -> Result<(), Error> {
    input.read_exact(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::Truncated,
        _ => error.into(),
    })
}

fn failed() -> io::Error {
    io::Error::other("an earlier read failed")
}
