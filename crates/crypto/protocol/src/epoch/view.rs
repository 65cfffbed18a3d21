//! Where each key stands, given the roster and the certificates in hand.
//!
//! A change is followed key by key, so that it takes time only for the keys that it concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::counts::Counts;
use super::record::{Order, public_digest};
use super::store::{Share, Store};
use super::{KeyPlan, Roster, dealer};
use crate::codec::Digest;
use crate::{ClusterId, Committee, CommitteeId, KeyId, NodeId, SharingId};

/// The latest sharing of a key that this node knows to be certified.
#[derive(Clone, PartialEq)]
pub(super) struct Head {
    pub sharing: SharingId,
    pub order: Order,
    /// None for the dealt sharing, whose id commits to its public side.
    public: Option<Digest>,
    pub holders: CommitteeId,
    /// The committee and the placement that the key should be in.
    pub destination: (CommitteeId, u64),
    pub since: Duration,
    /// When a move, a request or a restart made the next run due ahead of the interval.
    asked: Option<Duration>,
    due: Duration,
}

impl Head {
    pub(super) fn is_moving(&self) -> bool {
        self.order.placement != self.destination.1
    }

    pub(super) fn has_public(
        &self,
        cluster: ClusterId,
        key: KeyId,
        holders: &Committee,
        public: &[u8],
    ) -> bool {
        match self.public {
            Some(digest) => digest == public_digest(public),
            None => self.sharing == dealer::origin(cluster, key, holders, public),
        }
    }
}

/// A committee of a key that concerns this node.
#[derive(Clone, PartialEq)]
pub(super) struct Group {
    pub committee: Committee,
    pub quorum: u8,
    /// The members, and those of every committee that it gives keys to or takes keys from.
    pub audience: BTreeSet<NodeId>,
    /// The latest run of this committee that is some key's head.
    pub certificate: Option<SharingId>,
    /// Whether any key should be here, as against only leaving.
    pub is_destination: bool,
    /// The runs that made the heads of `keys`.
    pub parents: Counts<SharingId>,
    /// The keys that should be here.
    pub keys: BTreeSet<KeyId>,
    /// When each of them is due, of those that are here and of those that are moving here.
    refreshes: Counts<Duration>,
    moves: Counts<Duration>,
}

/// What follows from the roster and the certificates: each key's head, and the committees that
/// concern this node.
#[derive(Clone, Default, PartialEq)]
pub(super) struct View {
    pub heads: BTreeMap<KeyId, Head>,
    pub groups: BTreeMap<CommitteeId, Group>,
    /// The sharings that are some key's head.
    pub current: Counts<SharingId>,
    /// Keys of which this node should have a share, and has none.
    pub missing: BTreeSet<KeyId>,
    /// The route of each key that concerns this node.
    route_of: BTreeMap<KeyId, Route>,
    routes: Counts<Route>,
}

/// The committees of a key's placements, oldest first.
type Route = Vec<CommitteeId>;

/// A certified sharing: its place and id, the hash of its public side, and who holds it.
type Latest = (Order, SharingId, Option<Digest>, CommitteeId);

impl View {
    /// Follows any news of these keys, and of the roster's quorums.
    pub(super) fn update(
        &mut self,
        keys: &BTreeSet<KeyId>,
        me: NodeId,
        roster: &Roster,
        store: &Store,
        now: Duration,
    ) {
        let certified = certified_heads(keys, roster, store);
        for &key in keys {
            let old = self.remove(key);
            let is_concerned =
                |plan: &&KeyPlan| plan.placements.iter().any(|at| at.committee.contains(me));
            let plan = roster.keys.get(&key).filter(|_| !roster.erased.contains(&key));
            let Some(plan) = plan.filter(is_concerned) else { continue };
            let (first, last) = self.add_route(key, plan);
            if !plan.pinned {
                continue;
            }
            let origin = plan.origin.filter(|_| plan.placements[0].number == plan.first_placement);
            let origin = origin.map(|origin| (Order::first(plan), origin, None, first));
            let Some((order, sharing, public, holders)) = certified.get(&key).copied().or(origin)
            else {
                self.missing.insert(key);
                continue;
            };
            // A restored key can have the sharing of a share whose placement has ended.
            let share = store
                .share(key, sharing)
                .filter(|it| it.order.placement >= plan.placements[0].number);
            if self.groups[&holders].committee.contains(me) && share.is_none() {
                self.missing.insert(key);
            }
            let destination = (last, plan.placements[plan.placements.len() - 1].number);
            let old = old.filter(|old| old.sharing == sharing);
            let (since, asked) = old.map_or((now, None), |old| (old.since, old.asked));
            let asked = asked.or((order.placement != destination.1).then_some(now));
            let due = asked.unwrap_or(since.saturating_add(roster.interval));
            self.insert(
                key,
                Head { sharing, order, public, holders, destination, since, asked, due },
            );
        }
        self.regroup(roster, store);
    }

    /// Makes the key's next run due.
    pub(super) fn ask(&mut self, key: KeyId, now: Duration) {
        let Some(head) = self.heads.get_mut(&key).filter(|head| head.asked.is_none()) else {
            return;
        };
        let dues = self.groups.get_mut(&head.destination.0).expect("it has a key").dues(head);
        dues.remove(&head.due);
        head.due = head.due.min(now);
        head.asked = Some(head.due);
        dues.add(head.due);
    }

    /// The only three grounds for erasing a share: a signed delete, a signed end to its placement,
    /// and a certificate for a later epoch.
    pub(super) fn dooms(&self, share: &Share, roster: &Roster) -> bool {
        let first = roster.keys.get(&share.key).and_then(|plan| plan.placements.first());
        roster.erased.contains(&share.key)
            || first.is_some_and(|first| share.order.placement < first.number)
            || self.heads.get(&share.key).is_some_and(|head| head.order.erases(share.order))
    }

    /// Whether `public` is the public side of the key's head.
    pub(super) fn is_public(&self, cluster: ClusterId, key: KeyId, public: &[u8]) -> bool {
        self.heads.get(&key).is_some_and(|head| {
            head.has_public(cluster, key, &self.groups[&head.holders].committee, public)
        })
    }

    fn insert(&mut self, key: KeyId, head: Head) {
        let group = self.groups.get_mut(&head.destination.0).expect("its route was added");
        group.keys.insert(key);
        group.dues(&head).add(head.due);
        if head.public.is_some() {
            group.parents.add(head.sharing);
        }
        self.current.add(head.sharing);
        self.heads.insert(key, head);
    }

    /// Takes away all that the key has added, and returns its head.
    fn remove(&mut self, key: KeyId) -> Option<Head> {
        self.missing.remove(&key);
        self.routes.remove(&self.route_of.remove(&key)?);
        let head = self.heads.remove(&key)?;
        let group = self.groups.get_mut(&head.destination.0).expect("it has a key");
        group.keys.remove(&key);
        group.dues(&head).remove(&head.due);
        if head.public.is_some() {
            group.parents.remove(&head.sharing);
        }
        self.current.remove(&head.sharing);
        Some(head)
    }

    /// Returns the first committee of the route, and the last.
    fn add_route(&mut self, key: KeyId, plan: &KeyPlan) -> (CommitteeId, CommitteeId) {
        let route = Vec::from_iter(plan.placements.iter().map(|at| at.committee.id()));
        for (id, placement) in route.iter().zip(&plan.placements) {
            self.groups.entry(*id).or_insert_with(|| Group::new(&placement.committee));
        }
        let ends = (route[0], route[route.len() - 1]);
        self.routes.add(route.clone());
        self.route_of.insert(key, route);
        ends
    }

    /// Works out what a group owes to its routes and runs, of which there are few.
    fn regroup(&mut self, roster: &Roster, store: &Store) {
        let mut audiences = BTreeMap::<CommitteeId, BTreeSet<NodeId>>::new();
        for route in self.routes.iter() {
            let members = || route.iter().flat_map(|id| self.groups[id].committee.members());
            route.iter().for_each(|id| audiences.entry(*id).or_default().extend(members()));
        }
        let destinations = BTreeSet::from_iter(self.routes.iter().filter_map(|it| it.last()));
        self.groups.retain(|id, group| {
            let Some(audience) = audiences.remove(id) else { return false };
            let (shape, signed) = (group.committee.shape(), roster.quorums.get(id).copied());
            group.quorum = signed
                .map_or(shape.default_quorum(), |it| it.clamp(shape.threshold(), shape.nodes()));
            (group.audience, group.certificate) = (audience, None);
            group.is_destination = destinations.contains(id);
            true
        });
        let runs =
            store.batches.iter().filter(|(id, run)| run.certified && self.current.contains(id));
        let mut runs: Vec<_> = runs.map(|(id, run)| (&run.record.plan, *id)).collect();
        runs.sort_by_key(|(plan, _)| plan.round);
        for (plan, id) in runs {
            self.groups.get_mut(&plan.committee).expect("it holds a head").certificate = Some(id);
        }
    }
}

impl Group {
    fn new(committee: &Committee) -> Self {
        Self {
            committee: committee.clone(),
            quorum: committee.shape().default_quorum(),
            audience: BTreeSet::new(),
            certificate: None,
            is_destination: false,
            parents: Counts::default(),
            keys: BTreeSet::new(),
            refreshes: Counts::default(),
            moves: Counts::default(),
        }
    }

    pub(super) fn refresh_due(&self) -> Option<Duration> {
        self.refreshes.iter().next().copied()
    }

    pub(super) fn move_due(&self) -> Option<Duration> {
        self.moves.iter().next().copied()
    }

    fn dues(&mut self, head: &Head) -> &mut Counts<Duration> {
        if head.is_moving() { &mut self.moves } else { &mut self.refreshes }
    }
}

/// A certificate speaks for a key only if the roster places that key with its committee.
fn certified_heads(
    keys: &BTreeSet<KeyId>,
    roster: &Roster,
    store: &Store,
) -> BTreeMap<KeyId, Latest> {
    let mut heads = BTreeMap::new();
    for (&id, batch) in store.batches.iter().filter(|(_, batch)| batch.certified) {
        let plan = &batch.record.plan;
        for (item, public) in batch.record.among(keys) {
            let mut places = roster.keys.get(&item.key).into_iter().flat_map(|key| &key.placements);
            if places.any(|at| at.number == item.placement && at.committee.id() == plan.committee) {
                let new = (plan.order(item), id, Some(*public), plan.committee);
                let head = heads.entry(item.key).or_insert(new);
                if (new.0, new.1) > (head.0, head.1) {
                    *head = new;
                }
            }
        }
    }
    heads
}
