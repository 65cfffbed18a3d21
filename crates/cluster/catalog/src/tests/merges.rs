//! A merge keeps the branch that it names, and the stricter of all else.

use super::unix_time;
use super::*;

/// What is in force after a fork, and after a merge that keeps each side in turn.
pub(super) fn outcomes(base: &Ledger, one: &[&[Action]], other: &[&[Action]]) -> [Catalog; 3] {
    let grow = |changes: &[&[Action]]| {
        let mut ledger = base.clone();
        for actions in changes {
            match ledger.catalog().approvals {
                1 => commit(&mut ledger, actions).unwrap(),
                _ => _ = agree(&mut ledger, actions),
            }
        }
        ledger
    };
    let (mut left, mut right) = (grow(one), grow(other));
    let tips = [&left, &right].map(|ledger| ledger.catalog().head);
    meet(&mut left, &mut right);
    let [first, second] = tips.map(|keep| {
        let (mut left, mut right) = (left.clone(), right.clone());
        merge(&mut left, keep);
        catch_up(&mut right, &left);
        assert!(!right.is_forked() && right.catalog().head == left.catalog().head);
        right.catalog().clone()
    });
    [left.catalog().clone(), first, second]
}

fn on_terms(expires_at: Option<u64>, rate: Option<&str>) -> Action {
    let terms = Terms::new(expires_at, rate.map(|rate| rate.parse().unwrap()));
    Action::Grant(pb::Grant::new(IdentityKey([WEB; 32]), Reach::Key(KEY), Operations::SIGN, terms))
}

fn settings(threshold: u32, refresh_seconds: u64) -> Action {
    let (default_threshold, refresh_interval_ms) = (Some(threshold), Some(refresh_seconds * 1000));
    Action::Configure(pb::Configure { default_threshold, refresh_interval_ms, approvals: None })
}

#[test]
fn each_setting_ends_up_the_stricter_whichever_branch_is_longer_or_kept() {
    let long: [&[Action]; 4] =
        [&[on_terms(None, Some("9/s"))], &[settings(1, 30)], &[enrol("a", 8)], &[enrol("b", 9)]];
    let short: [&[Action]; 1] =
        [&[on_terms(Some(u64::MAX), Some("10/s")), settings(3, 90), approvals(2)]];
    for catalog in outcomes(&founded(), &long, &short) {
        let terms =
            catalog.clients[&IdentityKey([WEB; 32])].terms(&Reach::Key(KEY), pb::Operation::Sign);
        assert_eq!(terms, Some(Terms::new(Some(u64::MAX), "9/s".parse().ok())));
        assert_eq!((catalog.approvals, catalog.default_threshold), (2, 3));
        assert!(catalog.refresh_interval <= Duration::from_secs(90));
    }
    let [forked, kept_long, kept_short] = outcomes(&strict(), &long, &short);
    for catalog in [forked, kept_long, kept_short] {
        assert_eq!(catalog.refresh_interval, Duration::from_secs(30));
    }
}

#[test]
fn a_restriction_that_its_own_branch_undid_is_not_carried() {
    let withdraw = Action::Withdraw(grant(WEB, Some(KEY), Operations::SIGN));
    let undone: [&[Action]; 2] = [
        &[delete(0), suspend(WEB), withdraw],
        &[Action::EnableKey(the_key()), resume(WEB), let_sign(WEB)],
    ];
    for base in [founded(), strict()] {
        for catalog in outcomes(&base, &[&[approvals(2)]], &undone) {
            assert_eq!(catalog.keys[&KEY].state, KeyState::Active);
            assert_eq!(catalog.granted(IdentityKey([WEB; 32]), KEY, unix_time()), Operations::SIGN);
        }
    }
}

#[test]
fn keyholders_and_authorities_that_either_branch_dropped_stay_dropped() {
    let named = |names: &str| {
        let recipients = names.chars().map(String::from).collect();
        let certificates = names.bytes().map(|byte| vec![byte]).collect();
        [
            Action::SetRecovery(pb::Recovery { threshold: 1, recipients }),
            Action::SetTrustBundle(pb::SetTrustBundle {
                domain: "example.org".into(),
                certificates,
            }),
        ]
    };
    let mut base = strict();
    agree(&mut base, &named("abc"));
    for catalog in outcomes(&base, &[&named("abd")], &[&named("bce")]) {
        assert_eq!(catalog.recovery.unwrap().recipients, ["b"]);
        assert_eq!(*catalog.trust_bundles["example.org"], [b"b"]);
    }
}

#[test]
fn an_erasure_on_another_branch_only_takes_the_key_out_of_use() {
    let [forked, kept, _] =
        outcomes(&strict(), &[&[enrol("a", 8)]], &[&[Action::EraseKey(the_key())]]);
    for catalog in [forked, kept] {
        assert!(catalog.keys[&KEY].state == KeyState::Disabled && !catalog.is_erased(KEY));
    }
}

#[test]
fn a_node_that_was_away_follows_a_merge_by_admins_that_it_never_knew() {
    let mut ahead = strict();
    let (mut laggard, early) = (copy(&ahead), ahead.catalog().clone());
    agree(&mut ahead, &[add_admin(4), add_admin(5)]);
    ahead.take(rogue(&early, &[suspend(MAIL)])).unwrap();
    let (change, _) = ahead.draft_merge(ahead.catalog().head, &[], 0).unwrap();
    ahead.take(sign(&admin(4), &approve(change, &[4, 5]))).unwrap();
    catch_up(&mut laggard, &ahead);
    assert!(!laggard.is_forked() && laggard.catalog().head == ahead.catalog().head);
}

#[test]
fn approvers_refuse_a_merge_that_passes_over_what_they_know_to_be_confirmed() {
    let mut ledger = strict();
    let mut other = copy(&ledger);
    let kept = agree(&mut ledger, &[enrol("new", 8)]);
    agree(&mut other, &[approvals(3)]);
    catch_up(&mut ledger, &other);
    let (mut draft, _) = ledger.draft_merge(kept, &[], 0).unwrap();
    assert_eq!(ledger.merge_effect(&draft).unwrap().catalog.approvals, 3);
    draft.merge.as_mut().unwrap().confirmed.clear();
    assert!(matches!(ledger.merge_effect(&draft), Err(ChangeError::Rule(_))));
}

#[test]
fn a_merge_has_one_result_whatever_else_a_ledger_holds() {
    let v1 = |base: &Catalog, actions: &[Action]| pb::Change {
        version: 1,
        ..pb::Change::after(base, actions, 0)
    };
    let mut ledger =
        Ledger::found(sign(&admin(1), &pb::Change { version: 1, ..founding(1) })).unwrap();
    let early = ledger.catalog().clone();
    commit(&mut ledger, &[approvals(2)]).unwrap();
    let withheld = v1(&early, &[suspend(WEB)]);
    let ending =
        pb::Change { abandons: vec![withheld.hash().to_vec()], ..v1(&early, &[suspend(MAIL)]) };
    ledger.take(sign(&admin(2), &ending)).unwrap();

    let (mut other, head) = (ledger.clone(), ledger.catalog().head);
    merge(&mut ledger, head);
    other.take(sign(&admin(2), &withheld)).unwrap();
    meet(&mut ledger, &mut other);
    for ledger in [ledger, other] {
        let merged = ledger.catalog_at(ledger.catalog().head).unwrap();
        assert_eq!(merged.granted(IdentityKey([WEB; 32]), KEY, unix_time()), Operations::SIGN);
        assert!(ledger.is_forked() && !may_sign(&ledger, WEB));
    }
}

#[test]
fn approvers_refuse_a_merge_that_lists_an_expired_reversal_as_confirmed() {
    let mut ledger = strict();
    let padding = rogue(ledger.catalog(), &[suspend(MAIL)]);
    commit(&mut ledger, &[suspend(WEB)]).unwrap();
    let expired = sign(&admin(3), &approved(ledger.catalog(), &[resume(WEB)], &[1, 3]));
    let more = [expired.hash()];
    ledger.receive(vec![expired, padding.clone()], &Evidence::at(LATE));

    let (mut draft, _) = ledger.draft_merge(padding.hash(), &more, 0).unwrap();
    assert!(ledger.merge_effect(&draft).unwrap().carried.contains(&suspend(WEB)));
    draft.merge.as_mut().unwrap().confirmed.push(more[0].to_vec());
    assert!(matches!(ledger.merge_effect(&draft), Err(ChangeError::Rule(_))));
}

#[test]
fn approvers_refuse_a_merge_that_brings_back_a_removed_admin() {
    let mut ledger = strict();
    let padding = rogue(ledger.catalog(), &[suspend(MAIL)]);
    let kept = padding.hash();
    agree(&mut ledger, &[add_admin(4)]);
    ledger.take(padding).unwrap();
    let removal = approved(&ledger.bases().next().unwrap(), &[remove_admin(3)], &[1, 4]);
    ledger.take(sign(&admin(1), &removal)).unwrap();

    // The bad admin's branch has never heard of admin 4.
    let (draft, _) = ledger.draft_merge(kept, &[], 0).unwrap();
    assert!(matches!(ledger.merge_effect(&draft), Err(ChangeError::Rule(_))));
    merge(&mut ledger, removal.hash());
    assert!(!is_admin(&ledger, 3));
}

/// A fork that the bad admin has made, and a merge of it that nobody has signed.
fn forked() -> (Ledger, pb::Change) {
    let mut ledger = strict();
    let padding = rogue(ledger.catalog(), &[suspend(MAIL)]);
    let kept = agree(&mut ledger, &[enrol("new", 8)]);
    ledger.take(padding).unwrap();
    let (draft, _) = ledger.draft_merge(kept, &[], 0).unwrap();
    (ledger, draft)
}

/// Merges the other's head into the ledger's own branch, which the other must then follow.
fn assert_merge_reaches(mut ledger: Ledger, mut other: Ledger) {
    let heads = [other.catalog().head];
    catch_up_with(&mut ledger, &other, &Evidence { wanted: &heads, ..Evidence::at(0) });
    let kept = ledger.bases().next().unwrap().head;
    let merge = approve(ledger.draft_merge(kept, &heads, 0).unwrap().0, &[1, 2]);
    ledger.take(sign(&admin(1), &merge)).unwrap();
    catch_up(&mut other, &ledger);
    assert_eq!(other.catalog().head, merge.hash());
}

#[test]
fn a_merge_that_went_out_twice_can_be_merged() {
    let (mut ledger, draft) = forked();
    let mut other = ledger.clone();
    ledger.take(sign(&admin(3), &approve(draft.clone(), &[1, 3]))).unwrap();
    other.take(sign(&admin(2), &approve(draft, &[1, 2]))).unwrap();
    agree(&mut other, &[remove_admin(3)]);
    assert_merge_reaches(ledger, other);
}

#[test]
fn a_merge_can_be_kept_though_an_admin_took_back_its_signature() {
    let (mut ledger, draft) = forked();
    let (mut other, merge) = (ledger.clone(), approve(draft, &[1, 3]));
    ledger.take(sign(&admin(3), &merge)).unwrap();
    other.take(rogue(other.catalog(), &[proposals::cancel(&merge, 3)])).unwrap();
    agree(&mut ledger, &[remove_admin(3)]);
    assert_merge_reaches(ledger, other);
}

#[test]
fn a_merge_names_a_head_that_one_admin_claims_to_have_ended() {
    let v1 = |base: &Catalog, actions: &[Action], abandons| {
        let change = pb::Change { version: 1, abandons, ..pb::Change::after(base, actions, 0) };
        sign(&admin(3), &change)
    };
    let mut first = pb::Change { version: 1, ..founding(1) };
    first.actions.push(pb::Action { kind: Some(add_admin(3)) });
    let mut ledger = Ledger::found(sign(&admin(1), &first)).unwrap();
    let lax = ledger.catalog().clone();
    ledger.take(v1(&lax, &[approvals(2)], Vec::new())).unwrap();
    let mut other = ledger.clone();
    other.take(v1(other.catalog(), &[suspend(MAIL)], Vec::new())).unwrap();

    let abandons = vec![other.catalog().head.to_vec()];
    agree(&mut ledger, &[enrol("new", 8)]);
    let again = pb::Change::after(ledger.catalog(), &[suspend(MAIL)], 0);
    ledger.take(sign(&admin(3), &pb::Change { abandons: abandons.clone(), ..again })).unwrap();
    ledger.take(v1(&lax, &[suspend(WEB)], abandons)).unwrap();
    assert_merge_reaches(ledger, other);
}

#[test]
fn approvers_refuse_a_merge_by_which_one_admin_would_remove_another() {
    let mut ledger = founded();
    commit(&mut ledger, &[add_admin(3)]).unwrap();
    let lax = ledger.catalog().clone();
    commit(&mut ledger, &[enrol("new", 8)]).unwrap();
    commit(&mut ledger, &[approvals(2)]).unwrap();
    let own = ledger.catalog().head;
    let padding = rogue(&lax, &[suspend(MAIL)]);
    let kept = padding.hash();
    ledger.take_all(vec![padding, rogue(&lax, &[remove_admin(2), suspend(MAIL)])]).unwrap();

    let (draft, _) = ledger.draft_merge(kept, &[], 0).unwrap();
    assert!(matches!(ledger.merge_effect(&draft), Err(ChangeError::Rule(_))));
    let (draft, _) = ledger.draft_merge(own, &[], 0).unwrap();
    assert_eq!(ledger.merge_effect(&draft).unwrap().catalog.admins.len(), 3);
}
