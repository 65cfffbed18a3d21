//! What a ledger's own clock and shares, and the word of other nodes, put in force.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use std::collections::BTreeMap;

use super::approvals::ONE_OF_TWO;
use super::*;

struct Verdict(Option<bool>);

impl OwnShares for Verdict {
    fn bear_out(&self, _: &Action, _: &Key) -> Option<bool> {
        self.0
    }
}

fn heads(nodes: &[u8], head: ChangeHash) -> BTreeMap<NodeId, ChangeHash> {
    nodes.iter().map(|node| (NodeId([*node; 16]), head)).collect()
}

/// Whether a node with this clock and these shares puts `signed` in force, if `nodes` have.
fn adopts(
    ledger: &Ledger,
    signed: &SignedChange,
    now: u64,
    shares: Option<bool>,
    nodes: &[u8],
) -> bool {
    let (mut ledger, heads, shares) =
        (ledger.clone(), heads(nodes, signed.hash()), Verdict(shares));
    let evidence = Evidence { heads: &heads, shares: Some(&shares), ..Evidence::at(now) };
    ledger.add(signed.clone(), &evidence).unwrap();
    ledger.catalog().head == signed.hash()
}

/// A strict ledger with the actions of its founding up to `end`, and what old disks can sign.
fn with_old_disks(end: usize) -> (Ledger, impl Fn(&Catalog, Action, &[u8]) -> SignedChange) {
    let identity = |()| Ed25519KeyPair::generate().unwrap();
    let (identities, mut founding) = ([(); 3].map(identity), founding(1));
    founding.actions.truncate(end);
    for (action, identity) in founding.actions[2..5].iter_mut().zip(&identities) {
        let Some(Action::AdmitNode(node)) = &mut action.kind else { unreachable!() };
        node.identity = identity.public_key().as_ref().to_vec();
    }
    let mut ledger = Ledger::found(sign(&admin(1), &founding)).unwrap();
    commit(&mut ledger, &[add_admin(3), approvals(2)]).unwrap();
    let attest = move |base: &Catalog, action, nodes: &[u8]| {
        let change = pb::Change::after(base, &[action], 0);
        let word = |node: &u8| pb::Attestation {
            node: vec![*node; 16],
            signature: identities[usize::from(*node) - 1]
                .sign(&change.statement())
                .as_ref()
                .to_vec(),
        };
        sign(&admin(3), &pb::Change { attestations: nodes.iter().map(word).collect(), ..change })
    };
    (ledger, attest)
}

#[test]
fn old_disks_do_not_help_one_admin_erase_a_key_that_was_never_deleted() {
    let (mut ledger, attest) = with_old_disks(10);
    let erase = |ledger: &Ledger| attest(ledger.catalog(), Action::EraseKey(the_key()), &[1, 2, 3]);
    assert_eq!(ledger.take(erase(&ledger)), Err(ONE_OF_TWO));
    agree(&mut ledger, &[Action::DisableKey(the_key())]);
    assert_eq!(ledger.take(erase(&ledger)), Err(ONE_OF_TWO));

    agree(&mut ledger, &[delete(100)]);
    assert!(!adopts(&ledger, &erase(&ledger), 99, None, &[1, 2, 3]));
    assert!(adopts(&ledger, &erase(&ledger), 100, None, &[]));

    // An early try does not stand in the way of bringing the key back.
    ledger.take(erase(&ledger)).unwrap();
    agree(&mut ledger, &[Action::EnableKey(the_key())]);
    ledger.receive(Vec::new(), &Evidence::at(LATE));
    assert!(!ledger.is_forked() && may_sign(&ledger, WEB));
}

#[test]
fn one_admin_pins_a_key_only_if_the_nodes_own_shares_or_its_peers_agree() {
    let (mut ledger, attest) = with_old_disks(8);
    assert_eq!(ledger.take(attest(ledger.catalog(), pin(), &[1, 2, 2])), Err(ONE_OF_TWO));
    let pinning = attest(ledger.catalog(), pin(), &[1, 2, 3]);
    assert!(adopts(&ledger, &pinning, 0, Some(true), &[]));
    assert!(adopts(&ledger, &pinning, 0, None, &[1, 2]));
    assert!(!adopts(&ledger, &pinning, 0, None, &[1]));
    assert!(!adopts(&ledger, &pinning, 0, Some(false), &[1, 2, 3]));
}

#[test]
fn old_disks_do_not_help_one_admin_escape_the_delay_of_a_rotation() {
    use super::versions::{make_anew_after, pin, pin_to_sign_from, signer};
    const DAY: u64 = 24 * 3600;
    let ([first, second], (mut ledger, attest)) =
        ([1, 2].map(|it| KeyId([it; 16])), with_old_disks(5));
    let next = make_anew_after(DAY, first, signer(second));
    agree(&mut ledger, &[Action::BeginKey(signer(first)), pin(first), next]);
    let pinning = |time| attest(ledger.catalog(), pin_to_sign_from(second, time), &[1, 2, 3]);
    let at_own_word = |time| adopts(&ledger, &pinning(time), 9 * DAY, Some(true), &[1]);
    assert_eq!([DAY, 10 * DAY, u64::MAX].map(at_own_word), [false, true, false]);
    assert!(adopts(&ledger, &pinning(10 * DAY), 20 * DAY, Some(true), &[1, 2]));
}

#[test]
fn one_admin_ends_a_move_only_once_the_node_has_given_up_its_old_share() {
    let (mut ledger, attest) = with_old_disks(10);
    let (id, committee) = (KEY.to_vec(), committee(2, &[1, 2]));
    agree(
        &mut ledger,
        &[Action::MoveKey(pb::MoveKey { id, committee, placement: 1, confined: Vec::new() })],
    );
    let settle = |written_off| {
        let action = pb::SettleKey { id: KEY.to_vec(), placement: 1, written_off };
        attest(ledger.catalog(), Action::SettleKey(action), &[1, 2])
    };
    assert!(adopts(&ledger, &settle(Vec::new()), 0, Some(true), &[]));
    assert!(!adopts(&ledger, &settle(Vec::new()), 0, Some(false), &[1, 2]));
    assert_eq!(ledger.clone().take(settle(vec![vec![3; 16]])), Err(ONE_OF_TWO));
}

#[test]
fn an_expired_proposal_lands_only_if_enough_nodes_took_it_in_time() {
    let ledger = strict();
    for action in [let_sign(MAIL), approvals(1), add_admin(4), Action::EraseKey(the_key())] {
        let late = sign(&admin(3), &approved(ledger.catalog(), &[action], &[1, 3]));
        assert!(adopts(&ledger, &late, 10, None, &[]));
        assert!(!adopts(&ledger, &late, 11, None, &[1, 9]));
        assert!(adopts(&ledger, &late, 11, None, &[1, 2]));

        // Nor does a change on top of it bring it in.
        let (mut ledger, head) = (ledger.clone(), ledger.catalog().head);
        let on_top =
            rogue(&ledger.catalog().after(&late.parse().unwrap()).unwrap(), &[suspend(WEB)]);
        ledger.receive(vec![late, on_top], &Evidence::at(LATE));
        let catalog = ledger.catalog();
        assert_eq!((catalog.head, catalog.keys[&KEY].state), (head, KeyState::Active));
        assert!(!may_sign(&ledger, WEB) && !may_sign(&ledger, MAIL));
    }
}

#[test]
fn a_lagging_node_takes_a_suspension_at_once_and_what_expired_below_it_later() {
    let mut ahead = strict();
    let mut laggard = copy(&ahead);
    agree(&mut ahead, &[let_sign(MAIL)]);
    commit(&mut ahead, &[suspend(WEB)]).unwrap();
    catch_up_with(&mut laggard, &ahead, &Evidence::at(LATE));
    assert!(laggard.is_in_force(ahead.catalog().head));
    assert!(!may_sign(&laggard, WEB) && !may_sign(&laggard, MAIL));

    let heads = heads(&[1, 2], ahead.catalog().head);
    laggard.receive(Vec::new(), &Evidence { heads: &heads, ..Evidence::at(LATE) });
    assert!(!laggard.is_forked() && may_sign(&laggard, MAIL));
}

#[test]
fn a_later_approval_vouches_for_what_it_was_built_on() {
    let mut ahead = strict();
    let mut laggard = copy(&ahead);
    agree(&mut ahead, &[let_sign(MAIL)]);
    catch_up_with(&mut laggard, &ahead, &Evidence::at(LATE));
    assert!(!may_sign(&laggard, MAIL));

    let mut later = pb::Change::after(ahead.catalog(), &[enrol("new", 8)], 0);
    later.approval = Some(pb::Approval {
        after: later.previous.clone(),
        expires_at: LATE,
        ..Default::default()
    });
    laggard.add(sign(&admin(1), &endorse(&later, &[1, 2])), &Evidence::at(LATE)).unwrap();
    assert!(may_sign(&laggard, MAIL) && is_enrolled(&laggard, 8));
}

#[test]
fn a_revocation_from_a_partition_holds_however_late() {
    let mut majority = strict();
    let mut minority = copy(&majority);
    agree(&mut minority, &[revoke(WEB), remove_admin(3), delete(5)]);
    agree(&mut majority, &[enrol("new", 8)]);
    catch_up_with(&mut majority, &minority, &Evidence::at(LATE));
    assert!(!is_enrolled(&majority, WEB) && !is_admin(&majority, 3));
    assert_eq!(majority.catalog().keys[&KEY].state, KeyState::Disabled);
}
