//! Dividing a long job among changes. They are few and full, since each may take an approval.

use prost::Message;
use quorate_catalog::{Action, MAX_CHANGE_LEN};
use quorate_wire::pb;

/// The bytes of actions in one change. The rest is for the approvals of 16 admins, and for the
/// proposals that they have signed beside it.
pub(super) const MAX_ACTIONS_LEN: usize = MAX_CHANGE_LEN - (64 << 10);
/// Bounds the time for which a change of short actions holds a node's ledger.
const MAX_ITEMS: usize = 10_000;

/// Divides `items` in order, given the bytes that each adds to a change.
pub(super) fn batches<T>(
    items: impl IntoIterator<Item = T>,
    len_of: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut all, mut used) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let len = len_of(&item);
        match all.last_mut() {
            Some(last) if last.len() < MAX_ITEMS && used + len <= MAX_ACTIONS_LEN => {
                last.push(item);
                used += len;
            }
            _ => {
                all.push(vec![item]);
                used = len;
            }
        }
    }
    all
}

/// At least the bytes that `action` adds to a change.
pub(super) fn action_len(action: &Action) -> usize {
    let mut action = action.clone();
    // Each run draws it anew, and a repeat must make the same batches to find its proposal.
    if let Action::MoveKey(it) = &mut action {
        it.placement = u64::MAX;
    }
    let len = pb::Action { kind: Some(action) }.encoded_len();
    1 + prost::length_delimiter_len(len) + len
}

#[cfg(test)]
mod tests {
    use quorate_protocol::ClusterId;

    use super::*;

    fn moves(count: usize, nodes: usize, placement: u64) -> Vec<Vec<Action>> {
        let committee = Some(pb::Committee { threshold: 2, members: vec![vec![1; 16]; nodes] });
        let action = pb::MoveKey { id: vec![2; 16], committee, placement, confined: Vec::new() };
        batches(vec![Action::MoveKey(action); count], action_len)
    }

    #[test]
    fn moves_fill_changes_that_fit_and_a_repeat_divides_them_alike() {
        let counts = |all: &[Vec<Action>]| Vec::from_iter(all.iter().map(Vec::len));
        for (count, nodes, changes) in [(17_000, 4, 2), (7_000, 16, 3)] {
            let all = moves(count, nodes, u64::MAX);
            assert_eq!((all.len(), counts(&all).iter().sum::<usize>()), (changes, count));
            assert_eq!(counts(&all), counts(&moves(count, nodes, 1)));
            let change = pb::Change::founding(ClusterId([0; 16]), &all[0], 0);
            assert!(change.encoded_len() <= MAX_ACTIONS_LEN + 32);
        }
    }
}
