//! Gives a member the shares that it lacks, from `k` helpers whose parts are masked so that only
//! their sum means anything (after Herzberg, Jarecki, Krawczyk and Yung's share recovery).

mod helping;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::helping::Helper;
use super::LinkPublic;
use super::clock::{between_scans, doubled, millis};
use super::link::LinkSecret;
use super::message::{Contribution, Message, Recover};
use super::state::{Rotation, State};
use super::store::Share;
use crate::codec::{Array, Bytes, Digest, Hidden, Nonce, decode, encode};
use crate::{ClusterId, CommitteeId, KeyId, NodeId, Transcript};

/// Keys in one request.
const CHUNK: usize = 32;
/// How far a request looks for more keys of its committee among those of others.
const LOOKAHEAD: usize = 32 * CHUNK;

/// A helper's answer: for each item that it holds, the public side and its masked part.
type Parts = Vec<Option<(Bytes, Hidden)>>;

fn digest(cluster: ClusterId, target: NodeId, link: &LinkPublic, request: &Recover) -> Digest {
    let fields = encode(&(cluster, target, link, request));
    Array(Transcript::new("quorate recovery v1").bytes(fields).finish())
}

/// This node's attempts to recover the shares that it lacks.
#[derive(Default)]
pub(super) struct Recovery {
    asked: Option<Asked>,
    /// The key up to which all have been asked for, so that one that cannot be recovered does not
    /// block the rest.
    cursor: Option<KeyId>,
    /// The helpers that last succeeded. After a failure they are drawn afresh, since a wrong sum
    /// does not show who lied.
    trusted: Vec<NodeId>,
    failures: u32,
    ended_at: Duration,
    /// When to look again, after finding no key that can be asked for.
    idle_until: Duration,
}

struct Asked {
    request: Recover,
    digest: Digest,
    link: Arc<LinkSecret>,
    parts: BTreeMap<NodeId, Parts>,
    deadline: Duration,
}

impl Recovery {
    /// `is_running` says whether a run of a committee is under way, which may bring the share.
    pub(super) fn tick(&mut self, is_running: impl Fn(CommitteeId) -> bool, state: &mut State) {
        if let Some(asked) = self.asked.take_if(|asked| {
            asked.parts.len() == asked.request.helpers.len() || state.clock.reached(asked.deadline)
        }) {
            let shares: Vec<_> = asked.shares(state).collect();
            let recovered = !shares.is_empty() && state.keep(shares, None).is_ok();
            if recovered && state.view.missing.is_empty() {
                state.notice("every missing share is recovered".into());
            }
            self.failures = if recovered { 0 } else { self.failures + 1 };
            self.trusted = if recovered { asked.request.helpers } else { Vec::new() };
            self.ended_at = state.clock.now;
        }
        if state.view.missing.is_empty() {
            self.failures = 0;
            return;
        }
        let pause = doubled(millis(10), self.failures).min(millis(500));
        if self.asked.is_none()
            && state.can_write()
            && state.rotation == Rotation::Done
            && state.clock.reached(self.idle_until.max(self.ended_at + pause))
        {
            self.asked = self.ask(is_running, state);
        }
    }

    pub(super) fn receive(&mut self, from: NodeId, contribution: &Contribution, state: &State) {
        if let Some(asked) = &mut self.asked
            && contribution.request == asked.digest
            && asked.request.helpers.contains(&from)
        {
            let context = state.sealing("contribution", asked.digest, from, state.me);
            let opened = asked.link.opener.open(&context, &contribution.sealed);
            let parts = opened.and_then(|parts| decode(parts.expose()).ok());
            asked.parts.insert(from, parts.unwrap_or_default());
        }
    }

    fn ask(
        &mut self,
        is_running: impl Fn(CommitteeId) -> bool,
        state: &mut State,
    ) -> Option<Asked> {
        let (missing, heads) = (&state.view.missing, &state.view.heads);
        let cursor = self.cursor;
        let after = missing.range((cursor.map_or(Unbounded, Excluded), Unbounded));
        let before = missing.iter().take_while(|key| Some(**key) <= cursor);
        let mut wanted = after
            .chain(before)
            .filter_map(|key| Some((*key, heads.get(key)?)))
            .filter(|(key, head)| !state.roster.confines(*key, head.order.placement, state.me));
        let Some((key, head)) = wanted.find(|(_, head)| !is_running(head.holders)) else {
            self.idle_until = state.clock.now + between_scans(missing.len());
            return None;
        };
        // A confined share is no help, so keys that differ in that need different helpers.
        let confined = state.roster.confined(key, head.order.placement);
        let (mut items, mut is_unbroken) = (vec![(key, head.sharing)], true);
        self.cursor = Some(key);
        for (next, other) in wanted.take(LOOKAHEAD) {
            if items.len() == CHUNK {
                break;
            }
            let is_alike = other.holders == head.holders
                && state.roster.confined(next, other.order.placement) == confined;
            items.extend(is_alike.then_some((next, other.sharing)));
            is_unbroken &= is_alike;
            if is_unbroken {
                self.cursor = Some(next);
            }
        }

        let (committee, sharing, dealt) = (head.holders, head.sharing, head.order.epoch == 0);
        let holders = &state.view.groups[&committee].committee;
        let threshold = usize::from(holders.shape().threshold());
        let mut helpers = holders.members().to_vec();
        helpers.retain(|node| {
            *node != state.me && state.is_alive(*node) && (dealt || state.vouches(*node, sharing))
        });
        helpers.retain(|node| confined.is_none_or(|nodes| !nodes.contains(node)));
        if helpers.len() < threshold {
            self.failures += 1;
            self.ended_at = state.clock.now;
            state.clock.after(millis(500));
            return None;
        }
        state.shuffle(&mut helpers);
        helpers.sort_by_key(|node| !self.trusted.contains(node));
        helpers.truncate(threshold);
        helpers.sort_unstable();

        let request = Recover { nonce: Nonce::random(&mut state.rng), committee, helpers, items };
        for helper in &request.helpers {
            state.send(*helper, &Message::Recover(request.clone()));
        }
        let link = state.links.current().clone();
        // Mostly short, to get past a silent helper, but now and then long enough for a slow one.
        let timeout = doubled(millis(300), self.failures.trailing_ones().min(5));
        Some(Asked {
            digest: digest(state.roster.cluster, state.me, &link.public, &request),
            request,
            link,
            parts: BTreeMap::new(),
            deadline: state.clock.after(timeout),
        })
    }
}

impl Asked {
    /// The sums that match the certified commitments.
    fn shares(&self, state: &State) -> impl Iterator<Item = Share> {
        self.request.items.iter().enumerate().filter_map(|(at, &(key, sharing))| {
            let head = state.view.heads.get(&key).filter(|head| head.sharing == sharing)?;
            let part = |helper| self.parts.get(helper)?.get(at)?.as_ref();
            let parts: Vec<_> = self.request.helpers.iter().map(part).collect::<Option<_>>()?;
            let public = &parts[0].0;
            if !state.view.missing.contains(&key)
                || !state.view.is_public(state.roster.cluster, key, public)
            {
                return None;
            }
            let index = state.view.groups[&head.holders].committee.index_of(state.me)?;
            let scheme = &state.roster.keys[&key].scheme;
            let parts: Vec<_> = parts.iter().map(|(_, part)| &part.0).collect();
            let secret = Hidden(scheme.recover(public, &parts).ok()?);
            scheme.check_share(public, index, &secret.0).ok()?;
            Some(Share { key, sharing, order: head.order, index, public: public.clone(), secret })
        })
    }
}
