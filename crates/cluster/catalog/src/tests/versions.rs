use quorate_protocol::curve::Curve;
use quorate_protocol::curve::CurveKeys;

use super::unix_time;
use super::*;

const FIRST: KeyId = KeyId([1; 16]);
const SECOND: KeyId = KeyId([2; 16]);
const THIRD: KeyId = KeyId([3; 16]);

pub(super) fn pin(id: KeyId) -> Action {
    pin_to_sign_from(id, 0)
}

pub(super) fn pin_to_sign_from(id: KeyId, signs_from: u64) -> Action {
    let public_key = Curve::P256.public_key_for(&vec![id.0[0]; 32].into()).unwrap().to_bytes();
    Action::PinKey(pb::PinKey {
        id: id.to_vec(),
        public_key,
        sharing: vec![0; 32],
        signs_from,
        advertisement: Vec::new(),
    })
}

fn rotate(key: KeyId, id: KeyId, threshold: u32) -> Action {
    Action::BeginVersion(pb::BeginVersion {
        relay: Vec::new(),
        id: id.to_vec(),
        key: key.to_vec(),
        number: id.0[0].into(),
        parent: key.to_vec(),
        committee: committee(threshold, &[1, 2, 3]),
        collector: vec![0; 32],
    })
}

fn on(id: KeyId) -> pb::KeyAction {
    pb::KeyAction { id: id.to_vec() }
}

/// With the storage key `data` at its second version, and a grant on it to web.
fn rotated() -> Ledger {
    let mut ledger = founded();
    let begin = Action::BeginKey(pb::BeginKey {
        id: FIRST.to_vec(),
        name: "data".into(),
        uses: Operations::STORAGE.to_wire(),
        key_type: pb::KeyType::P256.into(),
        committee: committee(2, &[1, 2, 3]),
        ..Default::default()
    });
    let allow = Action::Grant(grant(WEB, Some(FIRST), Operations::STORAGE));
    commit(&mut ledger, &[begin, pin(FIRST), allow, rotate(FIRST, SECOND, 2)]).unwrap();
    assert_eq!(ledger.catalog().key_named("data").unwrap().id, FIRST);
    commit(&mut ledger, &[pin(SECOND)]).unwrap();
    ledger
}

#[test]
fn a_name_and_a_grant_outlive_the_first_version() {
    let mut ledger = rotated();
    commit(&mut ledger, &[Action::EraseVersion(on(FIRST))]).unwrap();
    let catalog = ledger.catalog();
    assert_eq!(catalog.key_named("data").unwrap().version, 2);
    assert_eq!(catalog.granted(IdentityKey([WEB; 32]), SECOND, unix_time()), Operations::STORAGE);
    assert!(catalog.granted(IdentityKey([MAIL; 32]), SECOND, unix_time()).is_empty());
    assert!(catalog.roster().erased.contains(&FIRST) && catalog.has_pinned(FIRST, FIRST));

    commit(&mut ledger, &[Action::Withdraw(grant(WEB, Some(FIRST), Operations::STORAGE))]).unwrap();
    assert!(ledger.catalog().granted(IdentityKey([WEB; 32]), SECOND, unix_time()).is_empty());
}

#[test]
fn the_latest_version_is_never_retired_nor_a_pinned_one_aborted() {
    let mut ledger = rotated();
    commit(&mut ledger, &[rotate(FIRST, THIRD, 2)]).unwrap();
    let retire =
        Action::RetireVersion(pb::RetireVersion { id: SECOND.to_vec(), unix_time: Some(1) });
    let erasures = [Action::EraseVersion, Action::AbortKey, Action::EraseKey];
    for action in erasures.map(|erase| erase(on(SECOND))).into_iter().chain([retire]) {
        assert!(matches!(commit(&mut ledger, &[action]), Err(ChangeError::Rule(_))));
    }
    commit(&mut ledger, &[Action::AbortKey(on(THIRD))]).unwrap();
    assert!(!ledger.catalog().has_pinned(FIRST, THIRD));
    assert_eq!(ledger.catalog().versions(FIRST).count(), 2);
}

#[test]
fn a_retirement_whose_time_has_come_erases_nothing() {
    let mut ledger = rotated();
    let retire =
        Action::RetireVersion(pb::RetireVersion { id: FIRST.to_vec(), unix_time: Some(1) });
    commit(&mut ledger, &[retire]).unwrap();
    assert!(ledger.catalog().keys[&FIRST].is_retired(unix_time()));
    assert!(ledger.catalog().roster().keys.contains_key(&FIRST));
}

#[test]
fn deleting_a_key_covers_every_version_even_one_that_is_pinned_later() {
    let mut ledger = rotated();
    let actions = [rotate(FIRST, THIRD, 2), Action::DisableKey(on(FIRST)), pin(THIRD)];
    commit(&mut ledger, &actions).unwrap();
    let states: Vec<_> = ledger.catalog().versions(FIRST).map(|key| key.state).collect();
    assert_eq!(states, [KeyState::Disabled; 3]);
    commit(&mut ledger, &[Action::EraseKey(on(FIRST))]).unwrap();
    assert_eq!(ledger.catalog().roster().erased, [FIRST, SECOND, THIRD].into());
    assert!(ledger.catalog().key_named("data").is_none());
}

#[test]
fn only_a_storage_key_on_enough_nodes_rotates() {
    let mut ledger = rotated();
    let mut refusal = |action| commit(&mut ledger, &[action]).unwrap_err().to_string();
    assert_eq!(refusal(rotate(KEY, THIRD, 2)), "only a storage key rotates with a token");
    assert_eq!(refusal(rotate(FIRST, THIRD, 3)), "a rotation takes 2k-1 nodes");
}

pub(super) fn signer(id: KeyId) -> pb::BeginKey {
    pb::BeginKey {
        id: id.to_vec(),
        name: "jwt".into(),
        uses: Operations::SIGN.to_wire(),
        key_type: pb::KeyType::P256.into(),
        committee: committee(2, &[1, 2, 3]),
        provenance: pb::Provenance::GeneratedByNodes.into(),
        ..Default::default()
    }
}

fn make_anew(key: KeyId, begin: pb::BeginKey) -> Action {
    make_anew_after(0, key, begin)
}

pub(super) fn make_anew_after(delay: u64, key: KeyId, begin: pb::BeginKey) -> Action {
    let number = begin.id[0].into();
    Action::RotateKey(pb::RotateKey { begin: Some(begin), key: key.to_vec(), number, delay })
}

#[test]
fn a_signing_version_takes_over_at_its_time_or_when_the_earlier_ones_are_retired() {
    let mut ledger = founded();
    let actions = [
        Action::BeginKey(signer(FIRST)),
        pin(FIRST),
        make_anew_after(50, FIRST, signer(SECOND)),
        pin_to_sign_from(SECOND, 200),
        make_anew_after(50, FIRST, pb::BeginKey { name: "other".into(), ..signer(THIRD) }),
    ];
    commit(&mut ledger, &actions).unwrap();
    let at = |ledger: &Ledger| {
        [99, 100, 200, 300].map(|now| ledger.catalog().current(FIRST, now).unwrap().version)
    };
    assert!(ledger.catalog().keys[&THIRD].is_unfinished_rotation());
    assert_eq!(ledger.catalog().keys[&THIRD].name, "jwt");
    assert_eq!(at(&ledger), [1, 1, 2, 2]);
    commit(&mut ledger, &[pin_to_sign_from(THIRD, 300)]).unwrap();
    assert_eq!(at(&ledger), [1, 1, 2, 3]);
    let retire = pb::RetireVersion { id: FIRST.to_vec(), unix_time: Some(100) };
    commit(&mut ledger, &[Action::RetireVersion(retire)]).unwrap();
    assert_eq!(at(&ledger), [1, 2, 2, 3]);
}

#[test]
fn a_signing_version_is_of_its_keys_type_and_use() {
    const FOURTH: KeyId = KeyId([4; 16]);
    let mut ledger = rotated();
    commit(&mut ledger, &[Action::BeginKey(signer(THIRD)), pin(THIRD)]).unwrap();
    let next = || signer(FOURTH);
    let storage = pb::BeginKey { uses: Operations::STORAGE.to_wire(), ..next() };
    for action in [
        make_anew(FIRST, storage.clone()),
        make_anew(THIRD, storage),
        make_anew(THIRD, pb::BeginKey { key_type: pb::KeyType::Ed25519.into(), ..next() }),
        make_anew(THIRD, pb::BeginKey { provenance: pb::Provenance::Restored.into(), ..next() }),
        make_anew(THIRD, signer(SECOND)),
    ] {
        assert!(matches!(commit(&mut ledger, &[action]), Err(ChangeError::Rule(_))));
    }
    let waits = [rotate(FIRST, FOURTH, 2), pin_to_sign_from(FOURTH, 1)];
    assert!(matches!(commit(&mut ledger, &waits), Err(ChangeError::Rule(_))));
    commit(&mut ledger, &[make_anew(THIRD, next())]).unwrap();
}

#[test]
fn a_pin_keeps_to_the_delay_that_approvers_saw_and_a_number_names_one_version() {
    const DAY: u64 = 24 * 3600;
    let mut ledger = founded();
    let is_refused = |ledger: &mut Ledger, action| {
        matches!(commit(ledger, &[action]), Err(ChangeError::Rule(_)))
    };
    commit(&mut ledger, &[Action::BeginKey(signer(FIRST))]).unwrap();
    assert!(is_refused(&mut ledger, pin_to_sign_from(FIRST, DAY)));
    let (slow, quick) =
        (make_anew_after(DAY, FIRST, signer(SECOND)), make_anew(FIRST, signer(THIRD)));
    assert!(describe(&slow, &[]).ends_with(", to sign after 1day"));
    assert!(describe(&quick, &[]).ends_with(", to sign at once"));
    commit(&mut ledger, &[pin(FIRST), slow, quick]).unwrap();
    assert!(is_refused(&mut ledger, pin(SECOND)));
    assert!(is_refused(&mut ledger, pin_to_sign_from(THIRD, u64::MAX)));
    let key = &ledger.catalog().keys[&SECOND];
    let is_timely = |time| key.is_timely(&pin_to_sign_from(SECOND, time), 9 * DAY);
    assert_eq!(
        [9 * DAY, 10 * DAY, 10 * DAY + 60, u64::MAX].map(is_timely),
        [false, true, true, false]
    );
    let twin = pb::BeginKey { id: [vec![2], vec![9; 15]].concat(), ..signer(SECOND) };
    assert!(is_refused(&mut ledger, make_anew(FIRST, twin)));
}

#[test]
fn only_an_unlock_key_is_advertised_and_its_next_version_does_not_wait() {
    let mut ledger = founded();
    let is_refused = |ledger: &mut Ledger, action| {
        matches!(commit(ledger, &[action]), Err(ChangeError::Rule(_)))
    };
    let unlocker = |id| pb::BeginKey {
        name: "disks".into(),
        uses: Operations::UNLOCK.to_wire(),
        ..signer(id)
    };
    let advertised = |id| match pin(id) {
        Action::PinKey(pin) => Action::PinKey(pb::PinKey { advertisement: vec![4; 129], ..pin }),
        _ => unreachable!(),
    };
    commit(&mut ledger, &[unlocker(FIRST), signer(THIRD)].map(Action::BeginKey)).unwrap();
    assert!(is_refused(&mut ledger, pin(FIRST)) && is_refused(&mut ledger, advertised(THIRD)));
    commit(&mut ledger, &[advertised(FIRST)]).unwrap();
    assert!(is_refused(&mut ledger, make_anew_after(60, FIRST, unlocker(SECOND))));
    assert!(is_refused(&mut ledger, make_anew(FIRST, signer(SECOND))));
    commit(&mut ledger, &[make_anew(FIRST, unlocker(SECOND)), advertised(SECOND)]).unwrap();
    assert_eq!(ledger.catalog().current(FIRST, 0).unwrap().version, 2);
}

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/samples/catalog-v2-rotated");

#[test]
fn the_sample_with_a_rotated_signing_key_opens() {
    let ledger = LedgerFile::open(SAMPLE.as_ref()).unwrap().1;
    let (catalog, key) = (ledger.catalog(), &ledger.catalog().keys[&SECOND]);
    assert_eq!((key.family, key.version, key.delay, key.signs_from), (KEY, 2, 900, 2000));
    assert_eq!((key.public.to_bytes(), key.origin.unwrap().0), (redealt(), [7; 32]));
    assert_eq!([1999, 2000].map(|now| catalog.current(KEY, now).unwrap().version), [1, 2]);
    assert_eq!(catalog.granted(IdentityKey([MAIL; 32]), SECOND, 0), Operations::RENEW);
}

fn redealt() -> Vec<u8> {
    rsa::PublicKey::new(&[0xc7; 256], &[1, 0, 1]).unwrap().to_spki()
}

#[test]
#[ignore = "rewrites the sample"]
fn write_the_sample_with_a_rotated_signing_key() {
    let (mut ledger, Action::BeginKey(next)) = (strict(), begin("www", SECOND)) else {
        unreachable!()
    };
    let dealer = admin(1).public_key().to_string();
    let next = pb::BeginKey { provenance: pb::Provenance::GeneratedByAdmin.into(), dealer, ..next };
    let renew = Action::Grant(grant(MAIL, Some(KEY), Operations::RENEW));
    agree(&mut ledger, &[make_anew_after(900, KEY, next), renew]);
    let (id, public_key, sharing) = (SECOND.to_vec(), redealt(), vec![7; 32]);
    let redeal = pb::RedealKey { id: id.clone(), public_key: redealt(), sharing: sharing.clone() };
    agree(&mut ledger, &[Action::RedealKey(redeal)]);
    let pin = pb::PinKey { id, public_key, sharing, signs_from: 2000, ..Default::default() };
    agree(&mut ledger, &[Action::PinKey(pin)]);
    LedgerFile::create(SAMPLE.as_ref(), &ledger).unwrap();
}
