//! Writes the data path's requests as gRPC messages, without a copy of what is to be signed.
//!
//! Protobuf takes fields in any order. So a request's short fields come first, then its
//! [`Attachment`] in pieces, and last its key, which can still be taken back if the rest is withdrawn.

use prost::Message;
use quorate_protocol::curve::signing::{Bytes, Request};
use quorate_types::Hash;

use crate::pb::{self, UseRequest};

/// The most of an attachment that is copied at a time.
const PIECE_LEN: usize = 64 << 10;
/// The numbers in `node.proto` of `UseRequest.signing`, `UseRequest.message` and `WholeMessage.bytes`.
const SIGNING_FIELD: u8 = 11;
const MESSAGE_FIELD: u8 = 15;
const BYTES_FIELD: u8 = 1;
/// A field of `UseRequest` that nodes skip.
const RESERVED_FIELD: u8 = 12;
/// Protobuf's wire type for byte strings and messages.
const LENGTH_DELIMITED: u8 = 2;
const UNCOMPRESSED: u8 = 0;
/// A flag and a length come before each gRPC message.
const PREFIX_LEN: usize = 5;

/// The field of a request that has the message to sign, which all nodes' requests share.
#[derive(Clone)]
pub struct Attachment {
    before: Vec<u8>,
    message: Bytes,
    after: Vec<u8>,
}

/// What is still to be written of a request with an attachment. It does not hold the message.
pub struct Rest {
    /// The bytes of the message that are left.
    left: usize,
    /// What follows the message. It ends with the key.
    tail: Vec<u8>,
    /// Where the key's field begins in `tail`.
    key_at: usize,
}

/// Encodes a request up to the message of its attachment, or all of one that has none.
pub fn encode(mut request: UseRequest, attachment: Option<&Attachment>) -> (Vec<u8>, Option<Rest>) {
    let rest = attachment.map(|Attachment { message, after, .. }| {
        let last = UseRequest { key: std::mem::take(&mut request.key), ..UseRequest::default() };
        let tail = [&after[..], &last.encode_to_vec()[..]].concat();
        Rest { left: message.len(), tail, key_at: after.len() }
    });
    let before = attachment.map_or(&[][..], |it| &it.before[..]);
    let head_len = request.encoded_len() + before.len();
    let len = head_len + rest.as_ref().map_or(0, |it| it.left + it.tail.len());
    let mut head = Vec::with_capacity(PREFIX_LEN + head_len);
    head.push(UNCOMPRESSED);
    head.extend((len as u32).to_be_bytes());
    request.encode(&mut head).expect("a vector has room");
    head.extend_from_slice(before);
    (head, rest)
}

impl Attachment {
    /// The request's `message`: what its digest was made from.
    pub fn whole_message(message: Bytes, hash: Hash) -> Self {
        let hash = pb::WholeMessage { hash: pb::Hash::from(hash).into(), ..Default::default() };
        let before = [hash.encode_to_vec(), field_header(BYTES_FIELD, message.len())].concat();
        Self::in_field(MESSAGE_FIELD, before, message, Vec::new())
    }

    /// The request's `input`: the step that offers `message` in this session.
    pub fn offer(session: u64, message: Bytes) -> Self {
        let (before, after) = Request::around_offer(session, message.len());
        Self::in_field(SIGNING_FIELD, before, message, after)
    }

    /// The shared bytes, which [`Rest::write_piece`] takes.
    pub fn message(&self) -> &Bytes {
        &self.message
    }

    fn in_field(number: u8, before: Vec<u8>, message: Bytes, after: Vec<u8>) -> Self {
        let header = field_header(number, before.len() + message.len() + after.len());
        Self { before: [header, before].concat(), message, after }
    }
}

impl Rest {
    /// Appends the next piece to `out`, and returns what is then left. Without its `message`, the
    /// request is filled with zeros and names no key: the node refuses it, and the stream goes on.
    pub fn write_piece(mut self, message: Option<&[u8]>, out: &mut Vec<u8>) -> Option<Self> {
        let len = self.left.min(PIECE_LEN);
        if let Some(message) = message {
            out.extend_from_slice(&message[message.len() - self.left..][..len]);
        } else {
            out.resize(out.len() + len, 0);
            if let Some(tag) = self.tail.get_mut(self.key_at) {
                *tag = (RESERVED_FIELD << 3) | LENGTH_DELIMITED;
            }
        }
        self.left -= len;
        if self.left > 0 {
            return Some(self);
        }
        out.append(&mut self.tail);
        None
    }
}

/// What comes before `len` bytes in a field whose number is below 16.
fn field_header(number: u8, len: usize) -> Vec<u8> {
    let mut header = vec![(number << 3) | LENGTH_DELIMITED];
    prost::encode_length_delimiter(len, &mut header).expect("a vector has room");
    header
}

#[cfg(test)]
mod tests {
    use quorate_protocol::curve::signing::Step;

    use super::*;
    use crate::pb::use_request::Input;

    fn as_read_by_prost(request: &UseRequest, attachment: Option<Attachment>) -> UseRequest {
        let (mut bytes, mut rest) = encode(request.clone(), attachment.as_ref());
        let message = attachment.as_ref().map(|it| &it.message[..]);
        while let Some(left) = rest {
            rest = left.write_piece(message, &mut bytes);
        }
        let (prefix, body) = bytes.split_at(PREFIX_LEN);
        assert_eq!(prefix, &(body.len() as u64).to_be_bytes()[3..]);
        UseRequest::decode(body).unwrap()
    }

    #[test]
    fn an_attachment_arrives_as_the_field_that_it_stands_for() {
        let base = UseRequest { id: 7, key: vec![1; 16], ..UseRequest::default() };
        assert_eq!(as_read_by_prost(&base, None), base);
        for len in [0, 127, 128, PIECE_LEN, 2 * PIECE_LEN + 1] {
            let message = Bytes::from(Vec::from_iter((0..len).map(|at| (at % 251) as u8)));

            let attachment = Attachment::whole_message(message.clone(), Hash::Sha384);
            let whole =
                pb::WholeMessage { bytes: message.to_vec().into(), hash: pb::Hash::Sha384.into() };
            let expected = UseRequest { message: Some(whole), ..base.clone() };
            assert_eq!(as_read_by_prost(&base, Some(attachment)), expected);

            let attachment = Attachment::offer(300, message.clone());
            let step = Request { session: 300, step: Step::Offer(message), messages: Vec::new() };
            let input = Some(Input::Signing(step.to_bytes()));
            let expected = UseRequest { input, ..base.clone() };
            assert_eq!(as_read_by_prost(&base, Some(attachment)), expected);
        }
    }
}
