//! With two approvals, no change of one admin gains it anything.

use prost::Message;

use super::*;
use crate::Identity;

const ONE_OF_TWO: ChangeError = ChangeError::Unapproved { found: 1, needed: 2 };

fn approvals(count: u32) -> Action {
    Action::Configure(pb::Configure { approvals: Some(count), ..Default::default() })
}

fn strict() -> Ledger {
    let mut ledger = founded();
    commit(&mut ledger, &[add_admin(3), approvals(2)]).unwrap();
    ledger
}

fn approve(mut change: pb::Change, approval: pb::Approval, admins: &[u8]) -> pb::Change {
    let approval = pb::Approval { after: change.previous.clone(), ..approval };
    change.approval = Some(approval.clone());
    let message = change.proposal().encode_to_vec();
    let sign = |by: &u8| admin(*by).sign(PROPOSAL_NAMESPACE, HashAlg::Sha512, &message).unwrap();
    let signatures = admins.iter().map(|by| sign(by).to_string()).collect();
    pb::Change { approval: Some(pb::Approval { signatures, ..approval }), ..change }
}

fn approved(ledger: &Ledger, actions: &[Action], made_at: u64, admins: &[u8]) -> pb::Change {
    let approval = pb::Approval { made_at, expires_at: made_at + 10, ..Default::default() };
    approve(pb::Change::after(ledger.catalog(), actions, 0), approval, admins)
}

/// The same proposal, after the ledger's latest change.
fn moved(change: &pb::Change, ledger: &Ledger) -> pb::Change {
    let pb::Change { sequence, previous, .. } = pb::Change::after(ledger.catalog(), &[], 0);
    pb::Change { sequence, previous, ..change.clone() }
}

fn suspend(client: u8) -> Action {
    Action::SuspendClient(pb::RevokeClient { identity: vec![client; 32] })
}

#[test]
fn a_change_takes_that_many_different_admins() {
    let mut ledger = strict();
    for action in
        [approvals(1), add_admin(4), remove_admin(2), revoke(WEB), Action::EraseKey(the_key())]
    {
        assert_eq!(commit(&mut ledger, &[suspend(MAIL), action.clone()]), Err(ONE_OF_TWO));
        for admins in [&[1][..], &[1, 1], &[1, 9]] {
            let change = approved(&ledger, std::slice::from_ref(&action), 0, admins);
            assert_eq!(ledger.add(sign(&admin(1), &change)), Err(ONE_OF_TWO));
        }
    }
    let mut change = approved(&ledger, &[revoke(WEB)], 0, &[2, 3]);
    let genuine = change.actions[0].kind.replace(approvals(1));
    assert_eq!(
        ledger.add(sign(&admin(1), &change)),
        Err(ChangeError::Unapproved { found: 0, needed: 2 })
    );
    change.actions[0].kind = genuine;
    ledger.add(sign(&admin(1), &change)).unwrap();
    assert!(!may_sign(&copy(&ledger), WEB));

    let too_few = approved(&ledger, &[remove_admin(2), remove_admin(3)], 0, &[2, 3]);
    assert!(matches!(ledger.add(sign(&admin(1), &too_few)), Err(ChangeError::Rule(_))));
}

#[test]
fn a_proposal_outlives_other_changes_but_counts_once_and_not_for_ever() {
    let mut ledger = strict();
    let resume = [Action::ResumeClient(pb::RevokeClient { identity: vec![WEB; 32] })];
    let (change, unused) =
        (approved(&ledger, &resume, 100, &[1, 2]), approved(&ledger, &resume, 101, &[1, 2]));
    commit(&mut ledger, &[suspend(WEB)]).unwrap();
    assert!(!may_sign(&ledger, WEB));
    assert_eq!(commit(&mut ledger, &resume), Err(ONE_OF_TWO));
    ledger.add(sign(&admin(1), &moved(&change, &ledger))).unwrap();
    assert!(may_sign(&ledger, WEB));
    assert_eq!(ledger.add(sign(&admin(1), &moved(&change, &ledger))), Err(ChangeError::Replayed));

    ledger.add(sign(&admin(1), &approved(&ledger, &[], 200, &[1, 2]))).unwrap();
    assert_eq!(ledger.add(sign(&admin(1), &moved(&unused, &ledger))), Err(ChangeError::Expired));
}

#[test]
fn one_admin_cannot_go_back_to_when_it_was_enough() {
    let mut ledger = founded();
    let lax = ledger.catalog().clone();
    commit(&mut ledger, &[approvals(2)]).unwrap();
    assert_eq!(ledger.add(after(&lax, &[add_admin(4)])), Err(ONE_OF_TWO));

    let abandons = vec![ledger.catalog().head.to_vec()];
    let rollback = pb::Change { abandons, ..pb::Change::after(&lax, &[suspend(MAIL)], 0) };
    ledger.add(sign(&admin(1), &rollback)).unwrap();
    assert!(ledger.is_forked());
    assert_eq!((ledger.catalog().approvals, copy(&ledger).catalog().approvals), (2, 2));

    let kept = ledger.tips().find(|tip| tip.approvals == 2).unwrap();
    let merge =
        pb::Change { abandons: vec![rollback.hash().to_vec()], ..pb::Change::after(kept, &[], 0) };
    let placed = pb::Approval { is_placed: true, ..Default::default() };
    ledger.add(sign(&admin(1), &approve(merge, placed, &[1, 2]))).unwrap();
    assert!(!ledger.is_forked());
}

#[test]
fn a_change_that_lost_a_race_and_was_made_again_is_no_fork() {
    let mut ledger = strict();
    let lost = approved(&ledger, &[revoke(WEB)], 0, &[1, 2]);
    commit(&mut ledger, &[suspend(MAIL)]).unwrap();
    let again = pb::Change { abandons: vec![lost.hash().to_vec()], ..moved(&lost, &ledger) };
    ledger.add_all(vec![sign(&admin(1), &again), sign(&admin(1), &lost)]).unwrap();
    assert!(!ledger.is_forked());
    assert_eq!(ledger.catalog().head, again.hash());
}

#[test]
fn one_admin_finishes_a_key_only_on_the_word_of_a_quorum_of_its_nodes() {
    let identities =
        [(); 3].map(|()| Identity::parse(Identity::generate().as_bytes(), "".as_ref()).unwrap());
    let mut founding = founding(1);
    founding.actions.truncate(founding.actions.len() - 2);
    for (action, identity) in founding.actions[2..5].iter_mut().zip(&identities) {
        let Some(Action::AdmitNode(node)) = &mut action.kind else { unreachable!() };
        node.identity = identity.key().to_vec();
    }
    let mut ledger = Ledger::found(sign(&admin(1), &founding)).unwrap();
    commit(&mut ledger, &[approvals(2)]).unwrap();

    let change = pb::Change::after(ledger.catalog(), &[pin()], 0);
    let other = pb::Change::after(ledger.catalog(), &[], 0);
    let word = |node: u8, of: &pb::Change| pb::Testimony {
        node: vec![node; 16],
        signature: identities[usize::from(node) - 1].sign(&of.statement()),
    };
    for (third, verdict) in [
        (word(2, &change), Err(ONE_OF_TWO)),
        (word(3, &other), Err(ONE_OF_TWO)),
        (word(3, &change), Ok(())),
    ] {
        let testimony = vec![word(1, &change), word(2, &change), third];
        assert_eq!(
            ledger.add(sign(&admin(1), &pb::Change { testimony, ..change.clone() })),
            verdict
        );
    }
}

#[test]
fn one_admin_cannot_bring_back_a_deletion_that_was_cancelled() {
    let mut ledger = strict();
    let delete = [Action::DeleteKey(pb::DeleteKey { id: KEY.to_vec(), unix_time: 0 })];
    let (parent, lost) = (ledger.catalog().clone(), approved(&ledger, &delete, 0, &[1, 2]));
    let won = pb::Change { abandons: vec![lost.hash().to_vec()], ..lost.clone() };
    ledger.add_all(vec![sign(&admin(1), &won), sign(&admin(1), &lost)]).unwrap();
    let undelete = approved(&ledger, &[Action::EnableKey(the_key())], 1, &[1, 2]);
    ledger.add(sign(&admin(1), &undelete)).unwrap();

    let revival = pb::Change::after(&parent.after(&lost).unwrap(), &[], 0);
    for change in [revival, pb::Change { unix_time: 1, ..lost }] {
        ledger.add(sign(&admin(1), &change)).unwrap();
        assert!(ledger.is_forked() && may_sign(&ledger, WEB));
        assert_eq!(ledger.catalog().keys[&KEY].erasable_at, None);
    }
}

#[test]
fn a_proposal_cannot_go_ahead_of_what_its_proposer_had_seen() {
    let mut ledger = strict();
    let mut laggard = copy(&ledger);
    commit(&mut ledger, &[suspend(MAIL)]).unwrap();
    let early = moved(&approved(&ledger, &[approvals(3)], 0, &[1, 2]), &laggard);
    assert!(matches!(laggard.add(sign(&admin(1), &early)), Err(ChangeError::Rule(_))));
}
