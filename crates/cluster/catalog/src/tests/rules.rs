//! What not even an admin may do.

use super::unix_time;
use super::*;

#[test]
fn a_nodes_identity_never_becomes_a_clients() {
    let mut ledger = founded();
    commit(&mut ledger, &[admit(4)]).unwrap();
    assert_eq!(commit(&mut ledger, &[enrol("node", 4)]), Err(ChangeError::IdentityInUse));
    commit(&mut ledger, &[remove_node(4)]).unwrap();
    assert_eq!(commit(&mut ledger, &[enrol("node", 4)]), Err(ChangeError::IdentityInUse));
    assert_eq!(commit(&mut ledger, &[admit(WEB)]), Err(ChangeError::IdentityInUse));
}

#[test]
fn a_change_that_fails_halfway_does_nothing() {
    let mut ledger = founded();
    let outcome = commit(&mut ledger, &[revoke(WEB), begin("www", KeyId([1; 16]))]);
    assert_eq!(outcome, Err(ChangeError::NameInUse { what: "a key", name: "www".into() }));
    assert!(may_sign(&ledger, WEB));
}

#[test]
fn the_cluster_cannot_be_locked_out_or_lose_a_holder() {
    let mut ledger = founded();
    for actions in [
        vec![remove_admin(1), remove_admin(2)],
        vec![revoke(WEB), revoke(MAIL)],
        vec![remove_node(3)],
        vec![Action::SetVoters(pb::SetVoters { ids: Vec::new() })],
        vec![Action::AbortKey(the_key())],
        vec![Action::SetQuorum(pb::SetQuorum {
            committee: committee(2, &[1, 2, 3]),
            quorum: Some(1),
        })],
    ] {
        assert!(commit(&mut ledger, &actions).is_err(), "{actions:?}");
    }
}

#[test]
fn a_chain_replaces_the_last_unless_it_is_too_long() {
    let mut ledger = founded();
    let set = |certificates| [Action::SetChain(pb::SetChain { id: KEY.to_vec(), certificates })];
    commit(&mut ledger, &set(vec![vec![1], vec![2]])).unwrap();
    commit(&mut ledger, &set(vec![vec![3]])).unwrap();
    let outcome = commit(&mut ledger, &set(vec![vec![4; MAX_CHAIN_LEN], vec![5]]));
    assert!(matches!(outcome, Err(ChangeError::Rule(_))));
    assert_eq!(ledger.catalog().keys[&KEY].certificates, [[3]]);
}

#[test]
fn a_node_is_free_only_once_the_move_is_settled() {
    let mut ledger = founded();
    let settle = |placement| {
        Action::SettleKey(pb::SettleKey { id: KEY.to_vec(), placement, written_off: vec![] })
    };
    commit(
        &mut ledger,
        &[Action::MoveKey(pb::MoveKey {
            id: KEY.to_vec(),
            committee: committee(2, &[1, 2]),
            placement: 7,
            confined: Vec::new(),
        })],
    )
    .unwrap();
    assert!(matches!(commit(&mut ledger, &[remove_node(3)]), Err(ChangeError::NodeInUse { .. })));
    assert!(commit(&mut ledger, &[settle(0)]).is_err());
    let placement = ledger.catalog().keys[&KEY].placement().number;
    commit(&mut ledger, &[settle(placement), remove_node(3)]).unwrap();
}

#[test]
fn a_move_keeps_its_number_whatever_came_before_it() {
    let mut ledger = founded();
    let to = |placement| {
        Action::MoveKey(pb::MoveKey {
            id: KEY.to_vec(),
            committee: committee(2, &[1, 2]),
            placement,
            confined: Vec::new(),
        })
    };
    commit(&mut ledger, &[to(9), to(5)]).unwrap();
    let placements = &ledger.catalog().keys[&KEY].placements;
    assert_eq!(placements.iter().map(|at| at.number).collect::<Vec<_>>(), [0, 5, 9]);
    assert!(commit(&mut ledger, &[to(5)]).is_err());
}

#[test]
fn grants_do_not_pass_to_a_new_key_of_the_same_name() {
    let (mut ledger, successor) = (founded(), KeyId([1; 16]));
    commit(&mut ledger, &[Action::EraseKey(the_key())]).unwrap();
    assert!(commit(&mut ledger, &[begin("www", KEY)]).is_err());
    commit(&mut ledger, &[begin("www", successor)]).unwrap();
    assert!(ledger.catalog().granted(IdentityKey([WEB; 32]), successor, unix_time()).is_empty());
    assert!(ledger.catalog().roster().erased.contains(&KEY));
}

#[test]
fn withdrawing_from_all_keys_covers_single_ones() {
    let mut ledger = founded();
    commit(&mut ledger, &[Action::Withdraw(grant(WEB, None, Operations::SIGN))]).unwrap();
    assert!(!may_sign(&ledger, WEB));
}

#[test]
fn seven_nodes_vote_and_a_learner_fills_a_vacancy() {
    let mut ledger = founded();
    commit(&mut ledger, &(4..=9).map(admit).collect::<Vec<_>>()).unwrap();
    let generation = ledger.catalog().raft_generation;
    assert_eq!(ledger.catalog().voters.len(), 7);
    commit(&mut ledger, &[remove_node(4)]).unwrap();
    assert_eq!(ledger.catalog().voters.len(), 7);
    assert_ne!(ledger.catalog().raft_generation, generation);
}

#[test]
fn names_are_safe_in_logs_and_paths() {
    for good in ["www", "www.example.com", "A_1-b", &"a".repeat(MAX_NAME_LEN)] {
        assert_eq!(check_name(good), Ok(()));
    }
    for bad in ["", "..", "-v", "a/b", "a b", "a\nb", "é", &"a".repeat(MAX_NAME_LEN + 1)] {
        assert!(check_name(bad).is_err_and(|error| !error.to_string().contains('\n')), "{bad}");
    }
}

#[test]
fn a_roster_update_lists_the_keys_that_changed_and_no_other() {
    let (mut ledger, id) = (founded(), |byte| KeyId([byte; 16]));
    let abort = |byte| Action::AbortKey(pb::KeyAction { id: id(byte).to_vec() });
    commit(&mut ledger, &[11, 13, 15].map(|it| begin(&format!("k{it}"), id(it)))).unwrap();
    let earlier = ledger.catalog().clone();
    let actions = [abort(11), begin("new", id(12)), abort(15), begin("brief", id(14)), abort(14)];
    commit(&mut ledger, &actions).unwrap();

    let update = ledger.catalog().roster_since(&earlier);
    assert_eq!(update.changed, [11, 12, 14, 15].map(id).into());
    assert_eq!(Vec::from_iter(update.roster.keys.into_keys()), [id(12)]);
    assert_eq!(update.roster.erased, [11, 14, 15].map(id).into());
    assert_eq!(earlier.roster_since(ledger.catalog()).changed, update.changed);
}
