//! Memory that a C function may write, between guards that it may not.

use std::ptr::null_mut;

/// It is odd, so that a function that counts on alignment fails.
const GUARD_LEN: usize = 33;
const FILLER: u8 = 0xa5;

/// Room for an output, or a null pointer.
pub(crate) struct Buffer(Option<Vec<u8>>);

impl Buffer {
    pub(crate) fn new(room: Option<usize>) -> Self {
        Self(room.map(|room| vec![FILLER; room + 2 * GUARD_LEN]))
    }

    pub(crate) fn start<T>(&mut self) -> *mut T {
        self.0.as_mut().map_or(null_mut(), |bytes| bytes[GUARD_LEN..].as_mut_ptr().cast())
    }

    pub(crate) fn room(&self) -> usize {
        self.0.as_ref().map_or(0, |bytes| bytes.len() - 2 * GUARD_LEN)
    }

    /// Checks that `len` bytes fit and that no others were written, and gives those. A null pointer
    /// gives `None`, whatever the length.
    #[track_caller]
    pub(crate) fn written(&self, len: usize) -> Option<&[u8]> {
        let (before, rest) = self.0.as_ref()?.split_at(GUARD_LEN);
        assert!(len <= self.room(), "an output is longer than its buffer");
        let (written, after) = rest.split_at(len);
        for guard in [before, after] {
            assert!(guard == vec![FILLER; guard.len()], "bytes outside an output were written");
        }
        Some(written)
    }
}
