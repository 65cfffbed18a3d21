//! Serves one caller's stream of signing steps.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use quorate_audit::UseId;
use quorate_catalog::Key;
use quorate_protocol::curve::signing::{
    self, MemoryQuota, Request, SignerContext, SignerSessions, Step, write_reply,
};
use quorate_wire::IdentityKey;
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::{self, Refusal};
use tokio::time::timeout;

use super::entropy;
use super::use_ids::{Allowed, UseIds};
use crate::reply::Reply;
use crate::shares::Loaded;
use crate::workers::{Job, JobKind};
use crate::{Node, resident, signed};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// About the most that the record of one message takes.
const MAX_RECORD_LEN: usize = 128 << 10;

/// Serves one caller's stream of signing steps. Dropping it wipes the caller's triples and
/// sessions.
pub(crate) struct SigningHandler {
    node: Arc<Node>,
    quota: MemoryQuota,
    sessions: SignerSessions,
    use_ids: UseIds,
}

impl SigningHandler {
    pub(crate) fn open(node: Arc<Node>, caller: IdentityKey) -> Arc<Self> {
        let quota = node.signing.quotas.lock().unwrap().entry(caller).or_default().clone();
        let sessions = SignerSessions::new(caller.0, quota.clone(), node.signing.pairs.clone());
        let handler =
            Arc::new(Self { node: node.clone(), quota, sessions, use_ids: UseIds::default() });
        tokio::spawn(keep_tidy(node, Arc::downgrade(&handler)));
        handler
    }

    /// Takes one step, with a key that the caller is known to have a grant for.
    pub(crate) fn serve(
        self: &Arc<Self>,
        key: &Arc<Key>,
        step: &[u8],
        message: Option<&pb::WholeMessage>,
        salt: Vec<u8>,
        deadline: Instant,
        reply: Reply,
    ) {
        let Some(request) = Request::from_bytes(step) else {
            return reply.refuse(Refusal::Malformed);
        };
        let Some(mut reply) = signed::check_step(key, &request.step, message, reply) else {
            return;
        };
        // Callers try again and again while an epoch turns, which must not use up their rate.
        let ready =
            self.check_pairs(&request.step).and_then(|()| self.check_offer(&request, &mut reply));
        if let Err(refusal) = ready {
            let partial = pb::Partial { value: write_reply(&Err(refusal)), ..Default::default() };
            return reply.send(Outcome::Partial(partial), "declined");
        }
        let counted = if is_use(key, &request.step) { reply.count(1) } else { Some(reply) };
        let Some(reply) = counted else { return };
        if key.is_resident() {
            return resident::sign(&self.node, key, (&request.step, &salt), deadline, reply);
        } else if request.step.is_quick(key.placement().committee.shape()) {
            return self.answer(key, request, &salt, reply);
        }
        let Ok(charge) = self.quota.charge(step.len()) else {
            return reply.refuse(Refusal::Busy);
        };
        let (this, key) = (self.clone(), key.clone());
        let kind = JobKind::Alone(Box::new(move |reply| {
            drop(charge);
            this.answer(&key, request, &salt, reply);
        }));
        let node = self.node.clone();
        reply.once_on_record(move |reply| node.workers.submit(Job { kind, deadline, reply }));
    }

    /// Under a restricted grant, a session goes on only if its message was read and allowed. One
    /// that was opened before the restriction was not.
    fn check_offer(&self, request: &Request, reply: &mut Reply) -> Result<(), signing::Refusal> {
        if let (Step::Begin(signers) | Step::Commit(signers), Some(_)) =
            (&request.step, &reply.policy)
        {
            let allowed = self.use_ids.take_allowed(request.session, signers, self.node.signing.me);
            reply.issued = allowed.ok_or(signing::Refusal::Gone)?.issued;
        }
        Ok(())
    }

    fn check_pairs(&self, step: &Step) -> Result<(), signing::Refusal> {
        let Step::Commit(signers) = step else { return Ok(()) };
        let Node { signing, epochs, .. } = &*self.node;
        let paired = signing.pairs.peers(epochs.snapshot().keyring.as_deref());
        let mut missing = Vec::from_iter(signers.iter().map(|(node, _)| *node));
        missing.retain(|node| *node != signing.me && !paired.contains(node));
        // A bar is told only once it is stored, which the step itself sees to.
        let is_barred = || missing.iter().any(|node| signing.pairs.barred().contains(node));
        if missing.is_empty() || is_barred() {
            Ok(())
        } else {
            Err(signing::Refusal::Unpaired(missing))
        }
    }

    fn answer(&self, key: &Key, request: Request, salt: &[u8], mut reply: Reply) {
        reply.entry.use_id = self.use_ids.of(&request, salt, self.node.signing.me);
        let mut allowed = None;
        if reply.policy.is_some() && matches!(request.step, Step::Offer(_)) {
            // The request's length bounds what was read from it.
            let Ok(_charge) = self.quota.charge(reply.charge.len().min(MAX_RECORD_LEN)) else {
                return reply.refuse(Refusal::Busy);
            };
            allowed = Some(Allowed { issued: reply.issued.clone(), _charge });
        }
        match self.partial(key, request, reply.entry.use_id, allowed) {
            Some((partial, verdict)) => reply.send(Outcome::Partial(partial), verdict),
            None => reply.refuse(Refusal::NoShare),
        }
    }

    fn partial(
        &self,
        key: &Key,
        request: Request,
        use_id: Option<UseId>,
        allowed: Option<Allowed>,
    ) -> Option<(pb::Partial, &'static str)> {
        let Node { signing, epochs, catalog, .. } = &*self.node;
        let snapshot = epochs.snapshot();
        let held = snapshot.shares.find(key, None)?;
        let Loaded::Curve(share) = &held.secret else { return None };
        let context = SignerContext {
            me: signing.me,
            keyring: snapshot.keyring.as_deref(),
            key: key.id,
            sharing: held.sharing,
            committee: &key.placements.iter().find(|at| at.number == held.placement)?.committee,
            share,
            now: signing.started.elapsed(),
        };
        if matches!(request.step, Step::Commit(_)) {
            signing.general_uses.lock().unwrap().insert(key.id, Instant::now());
        }
        let opens_session =
            matches!(request.step, Step::Offer(_)) && context.committee.shape().threshold() > 1;
        let session = request.session;
        let reply = self.sessions.serve(&context, request, &mut entropy());
        if let (true, Ok([offer])) = (opens_session, reply.as_deref()) {
            self.use_ids.keep(session, use_id, allowed, offer.clone());
        }
        if let Err(signing::Refusal::Barred(_)) = reply {
            signing.bars.update(&signing.pairs, &catalog.current());
        }
        let partial = pb::Partial {
            sharing: held.sharing.to_vec(),
            placement: held.placement,
            value: write_reply(&reply),
            ..Default::default()
        };
        Some((partial, if reply.is_ok() { "ok" } else { "declined" }))
    }
}

/// Every signature has one such step, which is the first that its share and its digest both enter.
fn is_use(key: &Key, step: &Step) -> bool {
    match step {
        Step::Bind { .. } | Step::BindWide { .. } | Step::Begin(_) | Step::Commit(_) => true,
        Step::Offer(_) => key.placements.iter().any(|at| at.committee.shape().threshold() == 1),
        _ => false,
    }
}

async fn keep_tidy(node: Arc<Node>, handler: Weak<SigningHandler>) {
    let mut snapshots = node.epochs.snapshots();
    while !matches!(timeout(TIDY_INTERVAL, snapshots.changed()).await, Ok(Err(_)))
        && let Some(handler) = handler.upgrade()
    {
        let keyring = snapshots.borrow_and_update().keyring.clone();
        handler.sessions.tidy(keyring.as_deref(), node.signing.started.elapsed());
        handler.use_ids.tidy();
    }
}
