//! Only an admin's signature, over this cluster's next change, has any effect.

use super::*;

fn grant_to_mail(ledger: &Ledger) -> pb::Change {
    pb::Change::after(ledger.catalog(), &[Action::Grant(grant(MAIL, None, Operations::SIGN))], 0)
}

#[track_caller]
fn assert_refused(ledger: &mut Ledger, signed: SignedChange, why: ChangeError) {
    let before = ledger.changes().len();
    assert_eq!(ledger.take(signed), Err(why));
    assert_eq!((ledger.changes().len(), may_sign(ledger, MAIL)), (before, false));
}

#[test]
fn any_admin_can_sign() {
    let mut ledger = founded();
    ledger.take(sign(&admin(2), &grant_to_mail(&ledger))).unwrap();
    assert!(may_sign(&ledger, MAIL));
}

#[test]
fn nothing_else_passes_for_an_admins_signature() {
    let mut ledger = founded();
    let change = grant_to_mail(&ledger);
    let good = sign(&admin(1), &change);
    let over_other_bytes = after(ledger.catalog(), &[]).signatures;
    let for_git = SignedChange::new(&change, |bytes| admin(1).sign("git", HashAlg::Sha512, bytes));
    let by_a_stranger = sign(&admin(9), &change).signatures;
    for signatures in
        [vec![], vec!["x".into()], over_other_bytes, for_git.unwrap().signatures, by_a_stranger]
    {
        assert_refused(
            &mut ledger,
            SignedChange { signatures, ..good.clone() },
            ChangeError::Unsigned,
        );
    }
}

#[test]
fn a_change_cannot_appoint_its_own_signer() {
    let mut ledger = founded();
    let change = pb::Change::after(ledger.catalog(), &[add_admin(9)], 0);
    assert_refused(&mut ledger, sign(&admin(9), &change), ChangeError::Unsigned);
    assert_eq!(Ledger::found(sign(&admin(9), &founding(1))).unwrap_err(), ChangeError::Unsigned);
}

#[test]
fn a_removed_admin_cannot_fork_from_its_time() {
    let mut ledger = founded();
    let from_the_past = sign(&admin(2), &grant_to_mail(&ledger));
    commit(&mut ledger, &[remove_admin(2)]).unwrap();
    assert_refused(&mut ledger, from_the_past, ChangeError::Unsigned);
}

#[test]
fn a_new_admin_cannot_fork_from_before_its_time() {
    let mut ledger = founded();
    let from_the_past = sign(&admin(3), &grant_to_mail(&ledger));
    commit(&mut ledger, &[add_admin(3)]).unwrap();
    assert_refused(&mut ledger, from_the_past, ChangeError::Unsigned);
}

#[test]
fn a_change_counts_only_in_its_own_cluster_and_place() {
    let mut ledger = founded();
    let good = grant_to_mail(&ledger);
    for (change, why) in [
        (pb::Change { cluster: vec![2; 16], ..good.clone() }, ChangeError::OtherCluster),
        (founding(1), ChangeError::OtherCluster),
        (pb::Change { previous: vec![0; 32], ..good.clone() }, ChangeError::Gap),
        (pb::Change { sequence: 5, ..good.clone() }, ChangeError::Malformed),
    ] {
        assert_refused(&mut ledger, sign(&admin(1), &change), why);
    }
}

#[test]
fn replaying_a_grant_does_not_undo_its_withdrawal() {
    let mut ledger = founded();
    let granting = sign(&admin(1), &grant_to_mail(&ledger));
    ledger.take(granting.clone()).unwrap();
    commit(&mut ledger, &[Action::Withdraw(grant(MAIL, None, Operations::SIGN))]).unwrap();
    ledger.take(granting).unwrap();
    assert!(!may_sign(&ledger, MAIL) && !ledger.is_forked());
}

#[test]
fn what_a_newer_version_signed_is_not_half_understood() {
    let mut ledger = founded();
    let good = grant_to_mail(&ledger);
    let mut with_unknown_field = sign(&admin(1), &good);
    with_unknown_field.change.extend([0xf8, 0x01, 1]);
    let signature = admin(1).sign(NAMESPACE, HashAlg::Sha512, &with_unknown_field.change).unwrap();
    with_unknown_field.signatures = vec![signature.to_string()];
    assert_refused(&mut ledger, with_unknown_field, ChangeError::Newer);
    assert_refused(
        &mut ledger,
        sign(&admin(1), &pb::Change { version: CHANGE_VERSION + 1, ..good }),
        ChangeError::Newer,
    );
}

#[test]
fn a_key_of_a_newer_type_is_not_taken_for_another() {
    let Action::BeginKey(known) = begin("new", KeyId([9; 16])) else { unreachable!() };
    let (mut ledger, newer) = (founded(), pb::BeginKey { key_type: 99, ..known });
    let signed = after(ledger.catalog(), &[Action::BeginKey(newer)]);
    assert_refused(&mut ledger, signed, ChangeError::Newer);
}

#[test]
fn an_oversized_change_is_refused() {
    let signed = SignedChange { change: vec![0; MAX_CHANGE_LEN + 1], signatures: Vec::new() };
    assert_refused(&mut founded(), signed, ChangeError::TooLong);
}
