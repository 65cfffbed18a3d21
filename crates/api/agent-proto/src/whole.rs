//! Signing for a program that hands over its message, which a restricted grant needs to see.
//!
//! A caller cannot know whether the grant is restricted, and that may change at any time. So the
//! agent gets every short message, and a long one only after it has refused the digest.

use std::sync::Arc;

use quorate_types::Hash;
use zeroize::Zeroizing;

use crate::{Error, MAX_MESSAGE_LEN, Operation, RefusalKind};

/// Up to this, a message costs no more to send than its digest. It covers TLS and most certificates.
const SHORT_LEN: usize = 4 << 10;
/// No grant reads a longer message unless it is DER, so a large file is not copied as it is hashed.
const MAX_OTHER_LEN: usize = 256 << 10;
const DER_SEQUENCE: u8 = 0x30;

type Signed = Result<Zeroizing<Vec<u8>>, Error>;

/// A message, and the hash by which it is to be signed.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    pub hash: Hash,
    pub message: &'a [u8],
}

/// A message that arrives in pieces. It is kept for as long as a restricted grant might allow it,
/// and clones share it.
#[derive(Clone)]
pub struct KeptMessage(Option<Arc<Vec<u8>>>);

/// Has `call` get the signature that `by_digest` asks for, from the `whole` message if need be.
pub fn sign(
    by_digest: Operation,
    whole: Option<Whole<'_>>,
    call: impl Fn(Operation) -> Signed,
) -> Signed {
    let (Whole { hash, message }, pss_salt_len) = match (whole, &by_digest) {
        (Some(whole), Operation::RsaSign { pss_salt_len, .. }) => (whole, *pss_salt_len),
        (Some(whole), Operation::EcdsaSign { .. }) => (whole, None),
        _ => return call(by_digest),
    };
    let by_message = || Operation::HashAndSign { hash, message: message.into(), pss_salt_len };
    if message.len() <= SHORT_LEN {
        return match call(by_message()) {
            // An agent that is yet to be upgraded has only the other operation.
            Err(Error::Refused(it)) if it.kind == RefusalKind::BadRequest => call(by_digest),
            outcome => outcome,
        };
    }
    match call(by_digest) {
        Err(Error::Refused(it)) if it.is_by_restricted_grant() => call(by_message()),
        outcome => outcome,
    }
}

impl KeptMessage {
    /// Adds the next piece.
    pub fn extend(&mut self, piece: &[u8]) {
        self.0.take_if(|kept| {
            let is_der = kept.first().or(piece.first()) == Some(&DER_SEQUENCE);
            kept.len() + piece.len() > if is_der { MAX_MESSAGE_LEN } else { MAX_OTHER_LEN }
        });
        if let Some(kept) = &mut self.0 {
            Arc::make_mut(kept).extend_from_slice(piece);
        }
    }

    /// The message so far, unless it has grown too long to keep.
    pub fn whole(&self, hash: Hash) -> Option<Whole<'_>> {
        self.0.as_ref().map(|message| Whole { hash, message })
    }
}

impl Default for KeptMessage {
    fn default() -> Self {
        Self(Some(Arc::default()))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::Refusal;

    /// What an agent is sent of a message, if it refuses the first request so.
    fn sent(len: usize, refusal: Option<(RefusalKind, &str)>) -> Vec<&'static str> {
        let (message, sent) = (vec![0; len], RefCell::new(Vec::new()));
        let call = |operation| {
            let mut sent = sent.borrow_mut();
            let is_whole = matches!(operation, Operation::HashAndSign { .. });
            sent.push(if is_whole { "message" } else { "digest" });
            match refusal.filter(|_| sent.len() == 1) {
                Some((kind, message)) => Err(Refusal { kind, message: message.into() }.into()),
                None => Ok(Vec::new().into()),
            }
        };
        let whole = Whole { hash: Hash::Sha256, message: &message };
        let _ = sign(Operation::EcdsaSign { digest: vec![1] }, Some(whole), call);
        sent.into_inner()
    }

    #[test]
    fn a_second_request_follows_only_where_the_other_form_could_succeed() {
        let by_rule = Some((RefusalKind::Denied, "the grant on the key ca is restricted"));
        assert_eq!(sent(SHORT_LEN, None), ["message"]);
        assert_eq!(sent(SHORT_LEN, by_rule), ["message"]);
        assert_eq!(sent(SHORT_LEN, Some((RefusalKind::BadRequest, ""))), ["message", "digest"]);
        assert_eq!(sent(SHORT_LEN + 1, None), ["digest"]);
        assert_eq!(sent(SHORT_LEN + 1, Some((RefusalKind::Denied, "revoked"))), ["digest"]);
        assert_eq!(sent(SHORT_LEN + 1, by_rule), ["digest", "message"]);
    }

    #[test]
    fn a_message_is_kept_whole_or_not_at_all() {
        for (byte, limit) in [(b'x', MAX_OTHER_LEN), (DER_SEQUENCE, MAX_MESSAGE_LEN)] {
            let mut kept = KeptMessage::default();
            [&[][..], &[byte], &vec![0; limit - 1]].iter().for_each(|piece| kept.extend(piece));
            let earlier = kept.clone();
            [[1], [2]].iter().for_each(|piece| kept.extend(piece));
            assert!(kept.whole(Hash::Sha256).is_none());
            assert_eq!(earlier.whole(Hash::Sha256).unwrap().message.len(), limit);
        }
    }
}
