//! What a request asks to have signed. Every signature passes here before a share is touched.

use quorate_catalog::{Key, Scheme};
use quorate_protocol::curve::signing::{Message, Step};
use quorate_types::{Hash, SignPadding};
use quorate_wire::pb::{self, Refusal};
use quorate_wire::{MAX_WHOLE_MESSAGE_LEN, unix_time};

use crate::reply::Reply;

/// What the node knows of the thing that it is asked to sign.
#[derive(Clone, Copy)]
pub(crate) enum Signed<'a> {
    /// Only a digest, which could be that of anything.
    Digest,
    /// The very bytes that the signature will cover.
    Message {
        bytes: &'a [u8],
        /// Ed25519 has none.
        hash: Option<Hash>,
        /// Only RSA has one.
        padding: Option<SignPadding>,
    },
}

/// Gives the reply back if an RSA key may sign these parts, and otherwise refuses with it.
pub(crate) fn check_rsa(
    key: &Key,
    parts: &pb::RsaSign,
    message: Option<&pb::WholeMessage>,
    reply: Reply,
) -> Option<Reply> {
    let padding = match &parts.pss_salt {
        Some(salt) => SignPadding::Pss { salt_len: salt.len() },
        None => SignPadding::Pkcs1,
    };
    let fits = |hash, digest: &[u8]| parts.hash().listed() == Some(hash) && parts.digest == digest;
    check(key, hashed(message, Some(padding), fits), reply)
}

/// The same for a step of ECDSA or Ed25519. One that names nothing to sign goes through, since it
/// only prepares triples, or continues a session whose first step has been here.
pub(crate) fn check_step(
    key: &Key,
    step: &Step,
    message: Option<&pb::WholeMessage>,
    reply: Reply,
) -> Option<Reply> {
    let input: &[u8] = match step {
        Step::Bind { digest, .. } => digest,
        Step::BindWide { digest: input, .. } | Step::Offer(input) => input,
        Step::CheckReady
        | Step::Join(_)
        | Step::Deal { .. }
        | Step::Reserve { .. }
        | Step::Begin(_)
        | Step::Commit(_)
        | Step::Continue
        | Step::Finish
        | Step::Abandon => return Some(reply),
    };
    let signed = match key.public.as_curve() {
        Some(public) if key.is_for_ecdsa() => hashed(message, None, |_, digest| {
            Message::new(public, digest).is_ok_and(|truncated| **truncated.bytes() == *input)
        }),
        Some(_) => Some(Signed::Message { bytes: input, hash: None, padding: None })
            .filter(|_| message.is_none() && input.len() <= MAX_WHOLE_MESSAGE_LEN),
        None => None,
    };
    check(key, signed, reply)
}

/// What lies behind a request's digest. `None` if its message does not give a digest that `fits`.
fn hashed(
    message: Option<&pb::WholeMessage>,
    padding: Option<SignPadding>,
    fits: impl FnOnce(Hash, &[u8]) -> bool,
) -> Option<Signed<'_>> {
    let Some(message) = message else { return Some(Signed::Digest) };
    let (bytes, hash) = (&message.bytes[..], message.hash().listed()?);
    let is_sound = bytes.len() <= MAX_WHOLE_MESSAGE_LEN && fits(hash, &hash.digest(bytes));
    is_sound.then_some(Signed::Message { bytes, hash: Some(hash), padding })
}

fn check(key: &Key, signed: Option<Signed<'_>>, mut reply: Reply) -> Option<Reply> {
    match signed.map(|signed| judge(key, signed, &mut reply)) {
        Some(Ok(())) => return Some(reply),
        Some(Err(rule)) => reply.forbid(rule),
        None => reply.refuse(Refusal::Malformed),
    }
    None
}

/// Applies the rules of the caller's grant. The error is the one that was broken.
fn judge(key: &Key, signed: Signed<'_>, reply: &mut Reply) -> Result<(), String> {
    let Some(policy) = &reply.policy else { return Ok(()) };
    let Signed::Message { bytes, hash, padding } = signed else {
        return Err(format!("--only {} takes the whole message, and not a digest", policy.kinds()));
    };
    let scheme =
        Scheme::of(&key.public, hash, padding).ok_or("the key does not sign in that way")?;
    reply.issued = policy.check(bytes, scheme, unix_time())?.map(Box::new);
    Ok(())
}
