//! The data path of a resident key, for a caller whose grant has been checked.
//!
//! The replies are those of any key with a threshold of 1, so a caller treats both alike.

use std::sync::Arc;
use std::time::Instant;

use quorate_audit::UseId;
use quorate_catalog::Key;
use quorate_engines::{HsmTask, Unserved};
use quorate_protocol::curve::signing::{self, Message, Step, write_reply};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::{self, Refusal};

use crate::Node;
use crate::reply::Reply;
use crate::workers::{Job, JobKind};

/// Queues one use for the HSMs.
pub(crate) fn submit(node: &Node, key: &Arc<Key>, task: HsmTask, deadline: Instant, reply: Reply) {
    if !key.placement().committee.contains(node.me) {
        return reply.refuse(Refusal::NoShare);
    }
    let (pool, key) = (node.pool.clone(), key.clone());
    let work = move |reply: Reply| match pool.use_resident_key(&key, &task) {
        Ok(result) => {
            let shape = key.placement().committee.shape();
            let (header, value) = match (task, key.public.as_curve()) {
                (HsmTask::Ecdsa(_), _) => (Vec::new(), write_reply(&Ok(vec![result.into()]))),
                (_, Some(public)) => (public.header(shape), result),
                (_, None) => (Vec::new(), result),
            };
            reply.send(partial(&key, header, value), "ok");
        }
        Err(Unserved::Malformed) => reply.refuse(Refusal::Malformed),
        Err(Unserved::NoKey) => reply.refuse(Refusal::NoHsmKey),
        Err(Unserved::Busy) => reply.refuse(Refusal::Busy),
        Err(Unserved::Withheld) => reply.refuse(Refusal::NoEngine),
    };
    node.workers.submit(Job { kind: JobKind::InHsm(Box::new(work)), deadline, reply });
}

/// Takes one step of ECDSA. A lone signer has only one, whose reply is the signature.
pub(crate) fn sign(
    node: &Node,
    key: &Arc<Key>,
    (step, salt): (&Step, &[u8]),
    deadline: Instant,
    mut reply: Reply,
) {
    let message = match (step, key.public.as_curve()) {
        (Step::Offer(digest), Some(public)) => {
            Message::new(public, digest).ok().filter(|message| message.bytes() == digest)
        }
        _ => None,
    };
    if let Some(message) = message {
        reply.entry.use_id = UseId::new(salt, message.bytes());
        return submit(node, key, HsmTask::Ecdsa(message), deadline, reply);
    }
    let (answer, verdict) = match step {
        Step::Abandon => (Ok(Vec::new()), "ok"),
        _ => (Err(signing::Refusal::Malformed), "declined"),
    };
    reply.send(partial(key, Vec::new(), write_reply(&answer)), verdict);
}

fn partial(key: &Key, header: Vec<u8>, value: Vec<u8>) -> Outcome {
    let (sharing, placement) = (key.id.to_vec(), key.placement().number);
    Outcome::Partial(pb::Partial { sharing, placement, header, value, ..Default::default() })
}
