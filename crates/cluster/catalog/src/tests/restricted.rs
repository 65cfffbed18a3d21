//! Nothing gets around a restricted grant: no other grant, no withdrawal and no fork.

use super::merges::outcomes;
use super::*;
use crate::pb::Operation::{Decrypt, Sign};

const BOTH: Operations = Operations::SIGN.with(Operations::DECRYPT);
const CA: KeyId = KeyId([0xca; 16]);

fn only(kind: &str) -> Terms {
    Terms { only: Some(Policy::new([(Rule::Only, [kind])]).unwrap()), ..Terms::default() }
}

fn pattern(text: &str) -> Reach {
    Reach::Pattern(text.into())
}

fn to_sign(reach: Reach, terms: Terms) -> pb::Grant {
    pb::Grant::new(IdentityKey([MAIL; 32]), reach, Operations::SIGN, terms)
}

fn give(reach: Reach, terms: Terms) -> Action {
    Action::Grant(to_sign(reach, terms))
}

fn take_back(reach: Reach) -> Action {
    Action::Withdraw(to_sign(reach, Terms::default()))
}

fn import(name: &str, id: KeyId, uses: Operations, modulus: u8) -> [Action; 2] {
    let public_key = rsa::PublicKey::new(&[modulus; 256], &[1, 0, 1]).unwrap().to_spki();
    let Action::BeginKey(begin) = begin(name, id) else { unreachable!() };
    let pin = pb::PinKey { id: id.to_vec(), public_key: public_key.clone(), ..Default::default() };
    [
        Action::BeginKey(pb::BeginKey { uses: uses.to_wire(), public_key, ..begin }),
        Action::PinKey(pin),
    ]
}

/// The client mail may sign and decrypt with all keys, and one of them is `ca`.
fn with_wide_grant() -> Ledger {
    let mut ledger = founded();
    commit(&mut ledger, &import("ca", CA, BOTH, 0xc7)).unwrap();
    commit(&mut ledger, &[Action::Grant(grant(MAIL, None, BOTH))]).unwrap();
    ledger
}

/// What mail may sign with a key, and whether it may decrypt.
fn rights(catalog: &Catalog, key: KeyId) -> (String, bool) {
    let terms = |may| catalog.grant_for(IdentityKey([MAIL; 32]), &catalog.keys[&key], may, 100);
    let signs = terms(Sign).map(|(_, it)| it.only.map_or("all".into(), |policy| policy.kinds()));
    (signs.unwrap_or("nothing".into()), terms(Decrypt).is_some())
}

#[test]
fn a_restricted_grant_overrules_the_others_even_when_it_has_ended() {
    let ended = Terms { expires_at: Some(100), ..only("tls") };
    let (key, free) = (|| Reach::Key(CA), Terms::default);
    for (actions, signs, decrypts) in [
        (vec![], "all", true),
        (vec![give(key(), only("tls"))], "tls", false),
        (vec![give(pattern("c?"), only("tls")), give(key(), free())], "tls", false),
        (vec![give(pattern("c*"), only("crl")), give(key(), only("tls"))], "tls", false),
        (vec![give(pattern("c*"), only("crl")), give(key(), ended.clone())], "nothing", false),
        (vec![give(pattern("c*"), ended)], "nothing", false),
        (vec![give(key(), only("tls")), take_back(key())], "nothing", false),
        (vec![give(pattern("c*"), only("tls")), take_back(pattern("c*"))], "nothing", false),
        (vec![give(key(), only("tls")), take_back(pattern("*"))], "nothing", false),
        (vec![give(key(), only("tls")), give(key(), free())], "all", true),
        (vec![give(pattern("other-*"), only("tls"))], "all", true),
    ] {
        let mut ledger = with_wide_grant();
        commit(&mut ledger, &actions).unwrap();
        assert_eq!(rights(ledger.catalog(), CA), (signs.into(), decrypts), "{actions:?}");
    }
}

#[test]
fn a_withdrawal_leaves_a_fence_only_where_another_grant_would_apply() {
    for (other, left) in [("db-*", 1), ("*-db", 1), ("w?*", 2), ("*", 2)] {
        let mut ledger = founded();
        let actions = [
            give(pattern(other), Terms::default()),
            give(pattern("w*w"), only("tls")),
            take_back(pattern("w*w")),
        ];
        commit(&mut ledger, &actions).unwrap();
        assert_eq!(
            ledger.catalog().clients[&IdentityKey([MAIL; 32])].grants().count(),
            left,
            "{other}"
        );
    }
}

#[test]
fn the_same_key_under_another_name_is_no_way_around() {
    let (twin, other, mut ledger) = (KeyId([1; 16]), KeyId([2; 16]), with_wide_grant());
    commit(&mut ledger, &import("twin", twin, Operations::DECRYPT, 0xc7)).unwrap();
    commit(&mut ledger, &import("other", other, Operations::DECRYPT, 0xc9)).unwrap();
    assert!(rights(ledger.catalog(), twin).1);
    commit(&mut ledger, &[give(pattern("*"), only("tls"))]).unwrap();
    assert_eq!([twin, other].map(|key| rights(ledger.catalog(), key).1), [false, true]);

    let mut ledger = founded();
    commit(&mut ledger, &import("twin", twin, BOTH, 0xc5)).unwrap();
    let grants = [give(Reach::Key(twin), Terms::default()), give(Reach::Key(KEY), only("tls"))];
    for actions in [&grants[..], &[take_back(Reach::Key(KEY))]] {
        commit(&mut ledger, actions).unwrap();
        assert_eq!(rights(ledger.catalog(), twin).0, "nothing");
    }
}

#[test]
fn no_branch_of_a_fork_signs_more_than_the_other_allows() {
    let restrict = |kind| [give(Reach::Key(CA), only(kind))];
    let seen = |base: &Ledger, one: &[Action], other: &[Action]| {
        outcomes(base, &[&[one, &[enrol("a", 8)]].concat()], &[other]).map(|it| rights(&it, CA).0)
    };
    let mut base = with_wide_grant();
    assert_eq!(seen(&base, &[], &restrict("tls")), ["nothing", "nothing", "tls"]);
    assert_eq!(seen(&base, &restrict("tls"), &restrict("tls")), ["tls"; 3]);
    commit(&mut base, &restrict("tls")).unwrap();
    assert_eq!(seen(&base, &[], &restrict("crl")), ["nothing", "nothing", "crl"]);
    assert_eq!(seen(&base, &[], &[give(Reach::Key(CA), Terms::default())])[..2], ["tls", "tls"]);
}

#[test]
fn one_admin_who_goes_back_in_history_gains_no_right() {
    let mut base = with_wide_grant();
    commit(&mut base, &[add_admin(3)]).unwrap();
    let early = base.catalog().clone();
    commit(&mut base, &[give(pattern("c*"), only("tls")), approvals(2)]).unwrap();
    for action in
        [take_back(pattern("c*")), take_back(pattern("*")), give(Reach::Key(CA), only("crl"))]
    {
        let mut ledger = copy(&base);
        ledger.take(rogue(&early, &[action])).unwrap();
        assert_eq!(rights(ledger.catalog(), CA), ("nothing".into(), false));
    }
}

#[test]
fn a_rule_that_is_not_understood_stops_the_whole_change() {
    let rule =
        |name: &str, value: &str| pb::PolicyRule { name: name.into(), values: vec![value.into()] };
    let refusal = |grant| commit(&mut founded(), &[Action::Grant(grant)]).unwrap_err();
    let good = to_sign(Reach::Key(KEY), only("tls"));
    for policy in [
        vec![rule("only", "tls"), rule("hours", "9")],
        vec![rule("only", "pgp")],
        vec![rule("only", "TLS")],
    ] {
        assert_eq!(refusal(pb::Grant { policy, ..good.clone() }), ChangeError::Newer);
    }
    assert!(matches!(
        refusal(pb::Grant { operations: BOTH.to_wire(), ..good.clone() }),
        ChangeError::Rule(_)
    ));

    // An earlier release knows field 8 of a grant no more than we know field 9.
    let change = pb::Change::after(founded().catalog(), &[Action::Grant(good.clone())], 0);
    let (mut bytes, field) =
        (change.encode_to_vec(), pb::Grant { policy: good.policy, ..Default::default() });
    let at = bytes.len() - field.encoded_len();
    assert_eq!(std::mem::replace(&mut bytes[at], 9 << 3 | 2), 8 << 3 | 2);
    assert_eq!(pb::Change::read(&bytes), Err(ChangeError::Newer));
}

#[test]
fn an_approver_sees_a_restriction_being_lifted() {
    let mut ledger = with_wide_grant();
    commit(&mut ledger, &[give(Reach::Key(CA), only("tls"))]).unwrap();
    let words = describe(&give(Reach::Key(CA), Terms::default()), &[ledger.catalog()]);
    assert!(words.ends_with("lifts its restriction, so that it can sign ANYTHING"), "{words}");
}
