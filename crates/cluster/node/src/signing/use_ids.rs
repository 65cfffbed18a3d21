//! Carries what a node learnt of a message, its id for the audit log and a policy's verdict, to the
//! later step that is the signature's use.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use quorate_audit::UseId;
use quorate_catalog::Issuance;
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::{Bytes, Charge, Request, Step};

/// Longer than a session waits for its next step.
const LIFETIME: Duration = Duration::from_secs(15);

/// What is known of one stream's sessions that have had their message, and whose use is a later step.
#[derive(Default)]
pub(super) struct UseIds(Mutex<HashMap<u64, Offered>>);

/// That a restricted grant has allowed a message.
pub(super) struct Allowed {
    pub(super) issued: Option<Box<Issuance>>,
    pub(super) _charge: Charge,
}

struct Offered {
    id: Option<UseId>,
    allowed: Option<Allowed>,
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
                offered.filter(|it| it.is_in(signers, me))?.id
            }
            _ => None,
        }
    }

    /// Keeps both for the step that follows the node's `offer`.
    pub(super) fn keep(
        &self,
        session: u64,
        id: Option<UseId>,
        allowed: Option<Allowed>,
        offer: Bytes,
    ) {
        self.0.lock().unwrap().insert(session, Offered { id, allowed, offer, at: Instant::now() });
    }

    /// The verdict on the offer that `signers` names, which serves once.
    pub(super) fn take_allowed(
        &self,
        session: u64,
        signers: &[(NodeId, Bytes)],
        me: NodeId,
    ) -> Option<Allowed> {
        let mut all = self.0.lock().unwrap();
        all.get_mut(&session).filter(|it| it.is_in(signers, me))?.allowed.take()
    }

    /// Forgets the sessions that have stalled.
    pub(super) fn tidy(&self) {
        let mut all = self.0.lock().unwrap();
        all.retain(|_, offered| offered.at.elapsed() < LIFETIME);
        all.shrink_to(16);
    }
}

impl Offered {
    fn is_in(&self, signers: &[(NodeId, Bytes)], me: NodeId) -> bool {
        signers.iter().find(|(node, _)| *node == me).is_some_and(|(_, own)| *own == self.offer)
    }
}
