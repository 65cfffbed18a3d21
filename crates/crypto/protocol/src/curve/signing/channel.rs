//! Round messages between two nodes, encrypted past the caller that carries them.

use aws_lc_rs::aead::{self, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use zeroize::Zeroizing;

use super::{Bytes, Refusal};

pub(super) const KEY_LEN: usize = 32;

pub(super) type Body = Zeroizing<Vec<u8>>;

/// AES-256-GCM under a key for each direction. A writer must use each nonce once.
pub(super) struct Channel {
    outgoing: LessSafeKey,
    incoming: LessSafeKey,
}

impl Channel {
    pub(super) fn new(outgoing: &[u8], incoming: &[u8]) -> Self {
        let [outgoing, incoming] = [outgoing, incoming].map(|key| {
            LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("it has the right length"))
        });
        Self { outgoing, incoming }
    }

    /// Seals the `parts` of a body, one after another.
    pub(super) fn seal(
        &self,
        nonce: [u8; aead::NONCE_LEN],
        terms: &[u8],
        parts: &[&[u8]],
    ) -> Bytes {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let mut message = Vec::with_capacity(len + aead::MAX_TAG_LEN);
        parts.iter().for_each(|part| message.extend_from_slice(part));
        #[cfg(debug_assertions)]
        super::liar::alter(&mut message);
        let nonce = Nonce::assume_unique_for_key(nonce);
        self.outgoing
            .seal_in_place_append_tag(nonce, Aad::from(terms), &mut message)
            .expect("a message is far below the cipher's limit");
        message.into()
    }

    /// Needs a body of `len` bytes.
    pub(super) fn open(
        &self,
        nonce: [u8; aead::NONCE_LEN],
        terms: &[u8],
        message: &[u8],
        len: usize,
    ) -> Result<Body, Refusal> {
        let (mut body, nonce) = (Body::new(message.to_vec()), Nonce::assume_unique_for_key(nonce));
        let opened = self.incoming.open_in_place(nonce, Aad::from(terms), &mut body);
        if opened.map_err(|_| Refusal::Unverified)?.len() != len {
            return Err(Refusal::Failed);
        }
        body.truncate(len);
        Ok(body)
    }
}
