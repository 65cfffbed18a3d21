//! The big-endian numbers and counted strings of TLS (RFC 8446, 3.4) and SSH (RFC 4251, 5).

/// What is left to read.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    /// The last 64 bits of a number of `width` bytes.
    pub(super) fn number(&mut self, width: usize) -> Option<u64> {
        let bytes = self.0.split_off(..width)?;
        Some(bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// The bytes that follow a length of `width` bytes.
    pub(super) fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let len = usize::try_from(self.number(width)?).ok()?;
        self.0.split_off(..len)
    }

    pub(super) fn is_done(&self) -> bool {
        self.0.is_empty()
    }
}
