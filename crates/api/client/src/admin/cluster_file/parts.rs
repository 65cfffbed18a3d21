//! Dividing a plan that is too long for one change.
//!
//! Only two things can wait for a later change with no right being wider in the meantime: a new key
//! together with the grants that name it, and a resharing.

use std::collections::HashMap;

use quorate_catalog::Action;
use quorate_wire::pb;
use quorate_wire::pb::grant::Scope;

use crate::admin::batches::{MAX_ACTIONS_LEN, action_len, batches};
use crate::admin::making::Making;

/// What a dealt key's announcement may gain beside its dealer's SSH key: its relay, and framing.
const RELAY_LEN: usize = 48;

/// The actions of one change, and the keys that are made once it is in force.
pub(super) struct Part {
    pub(super) actions: Vec<Action>,
    pub(super) makings: Vec<Making>,
}

impl Part {
    /// The first part and the later ones, or `None` if what cannot wait is too long. `moves` are
    /// left out unless one change holds everything. `dealer_len` is that of the admin's SSH key.
    pub(super) fn divide(self, moves: Vec<Action>, dealer_len: usize) -> Option<(Self, Vec<Self>)> {
        let (mut own, mut common) = (HashMap::<Vec<u8>, Vec<usize>>::new(), Vec::new());
        for (at, action) in self.actions.iter().enumerate() {
            let of_new_key = match action {
                Action::BeginKey(it) => Some(own.entry(it.id.clone()).or_default()),
                Action::Grant(pb::Grant { scope: Some(Scope::Key(id)), .. }) => own.get_mut(id),
                _ => None,
            };
            of_new_key.unwrap_or(&mut common).push(at);
        }
        let len_of = |places: &[usize]| -> usize {
            places.iter().map(|at| action_len(&self.actions[*at])).sum()
        };
        let with_actions = |making: Making| {
            let actions = own.remove(&making.key.id.to_vec()).unwrap_or_default();
            (making, actions)
        };
        let keys = Vec::from_iter(self.makings.into_iter().map(with_actions));
        // The change that pins the keys must fit too.
        let key_len = |(making, places): &(Making, Vec<usize>)| {
            let dealer = making.key.public.as_rsa().map_or(0, |_| dealer_len + RELAY_LEN);
            making.key.max_len(&making.committee).max(dealer + len_of(places))
        };
        // In the plan's order, so that a repeat which has less left to do finds its proposal.
        let part_of = |mut places: Vec<usize>, keys: Vec<(Making, Vec<usize>)>| {
            places.extend(keys.iter().flat_map(|(_, own)| own));
            places.sort_unstable();
            let actions = places.into_iter().map(|at| self.actions[at].clone()).collect();
            Self { actions, makings: keys.into_iter().map(|(making, _)| making).collect() }
        };

        let (common_len, keys_len) = (len_of(&common), keys.iter().map(key_len).sum::<usize>());
        if common_len + keys_len + moves.iter().map(action_len).sum::<usize>() <= MAX_ACTIONS_LEN {
            let mut whole = part_of(common, keys);
            whole.actions.extend(moves);
            return Some((whole, Vec::new()));
        } else if keys.iter().map(key_len).fold(common_len, usize::max) > MAX_ACTIONS_LEN {
            return None;
        }
        // Those that an earlier run has announced come first, or each repeat would add to them.
        let (announced, new): (Vec<_>, Vec<_>) = keys.into_iter().partition(|it| it.1.is_empty());
        let later = batches(new, key_len).into_iter().map(|keys| part_of(Vec::new(), keys));
        Some((part_of(common, announced), later.collect()))
    }
}

#[cfg(test)]
mod tests {
    use quorate_protocol::{Committee, NodeId};
    use quorate_types::{Curve, KeyType};

    use super::*;

    fn making(number: usize) -> Making {
        let key = Making::announce(&format!("key-{number}"), KeyType::Curve(Curve::P256), None);
        Making::fresh(key.unwrap(), Committee::new(1, vec![NodeId([1; 16])]).unwrap())
    }

    fn begin(making: &Making) -> Action {
        Action::BeginKey(pb::BeginKey { id: making.key.id.to_vec(), ..Default::default() })
    }

    fn grant(id: Vec<u8>) -> Action {
        Action::Grant(pb::Grant { scope: Some(Scope::Key(id)), ..Default::default() })
    }

    /// New keys with a grant each, a grant on a key that exists, and a key that is only announced.
    fn plan(new_keys: usize) -> Part {
        let mut makings = Vec::from_iter((1..=new_keys).map(making));
        let mut actions = Vec::from_iter(makings.iter().map(begin));
        actions.extend(makings.iter().map(|it| grant(it.key.id.to_vec())));
        actions.push(grant(vec![0; 16]));
        makings.push(making(0));
        Part { actions, makings }
    }

    #[test]
    fn a_plan_that_fits_stays_one_change_in_its_own_order() {
        let (whole, moves) = (plan(3000), vec![Action::MoveKey(pb::MoveKey::default())]);
        let expected = [whole.actions.clone(), moves.clone()].concat();
        let (first, later) = whole.divide(moves, 80).unwrap();
        assert_eq!(first.actions, expected);
        assert_eq!((first.makings.len(), later.len()), (3001, 0));
    }

    #[test]
    fn only_new_keys_with_their_grants_and_moves_wait_for_later_changes() {
        let moves = vec![Action::MoveKey(pb::MoveKey::default())];
        let (first, later) = plan(5000).divide(moves, 80).unwrap();
        assert_eq!(first.actions, [grant(vec![0; 16])]);
        assert_eq!(Vec::from_iter(first.makings.iter().map(|it| &it.key.name[..])), ["key-0"]);
        assert_eq!(
            (later.len(), later.iter().map(|it| it.makings.len()).sum::<usize>()),
            (2, 5000)
        );
        for Part { actions, makings } in later {
            let grants = makings.iter().map(|it| grant(it.key.id.to_vec()));
            assert_eq!(actions, Vec::from_iter(makings.iter().map(begin).chain(grants)));
        }

        let actions = vec![grant(vec![0; MAX_ACTIONS_LEN / 2]); 2];
        assert!(Part { actions, makings: Vec::new() }.divide(Vec::new(), 80).is_none());
    }
}
