//! Gives a signature's line in the audit log the id of its message, on every path.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use quorate_audit::UseId;
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::{Bytes, Request, Step};

/// Longer than a session waits for its next step.
const LIFETIME: Duration = Duration::from_secs(15);

/// The ids of one stream's sessions that have had their message, and whose use is a later step.
#[derive(Default)]
pub(super) struct UseIds(Mutex<HashMap<u64, Offered>>);

struct Offered {
    id: UseId,
    /// A caller can race two messages for one session. The node's own offer tells which one won.
    offer: Bytes,
    at: Instant,
}

impl UseIds {
    /// The id of the message that a step is about, if it is about one.
    pub(super) fn of(&self, request: &Request, salt: &[u8], me: NodeId) -> Option<UseId> {
        let offered = self.0.lock().unwrap().remove(&request.session);
        match &request.step {
            Step::Bind { digest, .. } => UseId::new(salt, digest),
            Step::BindWide { digest: message, .. } | Step::Offer(message) => {
                UseId::new(salt, message)
            }
            Step::Begin(signers) | Step::Commit(signers) => {
                let (_, own) = signers.iter().find(|(node, _)| *node == me)?;
                offered.filter(|it| it.offer == *own).map(|it| it.id)
            }
            _ => None,
        }
    }

    /// Keeps an id for the step that follows the node's `offer`.
    pub(super) fn keep(&self, session: u64, id: UseId, offer: Bytes) {
        self.0.lock().unwrap().insert(session, Offered { id, offer, at: Instant::now() });
    }

    /// Forgets the sessions that have stalled.
    pub(super) fn tidy(&self) {
        let mut all = self.0.lock().unwrap();
        all.retain(|_, offered| offered.at.elapsed() < LIFETIME);
        all.shrink_to(16);
    }
}
