//! Keys that live whole in HSMs.

use quorate_protocol::NodeId;

use super::*;
use crate::pb::Provenance;

const MADE: KeyId = KeyId([1; 16]);
const ADOPTED: KeyId = KeyId([2; 16]);
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/samples/catalog-v2-resident");
const MADE_LABEL: &str =
    "quorate-key-1 01010101010101010101010101010101 01010101010101010101010101010101";

/// On nodes 1 and 2.
fn resident(id: KeyId, provenance: Provenance, label: &str) -> pb::BeginKey {
    let Action::BeginKey(key) = begin(&format!("key-{}", id.0[0]), id) else { unreachable!() };
    let (residence, committee) =
        (Some(pb::Residence { label: label.into() }), committee(1, &[1, 2]));
    pb::BeginKey { residence, committee, sharing: Vec::new(), provenance: provenance.into(), ..key }
}

fn pin_as(id: KeyId, modulus: &[u8]) -> Action {
    let public_key = rsa::PublicKey::new(modulus, &[1, 0, 1]).unwrap().to_spki();
    Action::PinKey(pb::PinKey { id: id.to_vec(), public_key, ..Default::default() })
}

fn move_to(id: KeyId, threshold: u32, nodes: &[u8]) -> pb::MoveKey {
    let confined = nodes.iter().map(|node| vec![*node; 16]).collect();
    pb::MoveKey { id: id.to_vec(), committee: committee(threshold, nodes), placement: 7, confined }
}

fn with_both() -> Ledger {
    let (mut ledger, made) = (founded(), resident(MADE, Provenance::GeneratedInHsm, ""));
    let adopted = resident(ADOPTED, Provenance::Adopted, "Root CA");
    commit(&mut ledger, &[Action::BeginKey(made), Action::BeginKey(adopted)]).unwrap();
    assert!(commit(&mut ledger, &[pin_as(MADE, &[0xc7; 384])]).is_err(), "another size");
    assert!(commit(&mut ledger, &[pin_as(ADOPTED, &[0xc7; 256])]).is_err(), "another key");
    commit(&mut ledger, &[pin_as(MADE, &[0xc7; 256]), pin_as(ADOPTED, &[0xc5; 256])]).unwrap();
    commit(&mut ledger, &[Action::MoveKey(move_to(MADE, 1, &[2]))]).unwrap();
    ledger
}

#[test]
fn a_resident_key_never_gets_shares() {
    let (mut ledger, id) = (with_both(), KeyId([3; 16]));
    assert_eq!(Vec::from_iter(ledger.catalog().roster().keys.into_keys()), [KEY]);
    let good = resident(id, Provenance::GeneratedInHsm, "");
    let Action::BeginKey(split) = begin("key-2", id) else { unreachable!() };
    let split = pb::BeginKey { provenance: Provenance::GeneratedByAdmin.into(), ..split };
    let rotate = |key: KeyId, begin: &pb::BeginKey| {
        Action::RotateKey(pb::RotateKey {
            begin: Some(begin.clone()),
            key: key.to_vec(),
            number: 2,
            delay: 0,
        })
    };
    let restore = pb::RestoreKey {
        begin: Some(split.clone()),
        key: ADOPTED.to_vec(),
        number: 2,
        placement: 1,
        signs_from: 0,
    };
    for action in [
        Action::BeginKey(pb::BeginKey { committee: committee(2, &[1, 2]), ..good.clone() }),
        Action::BeginKey(pb::BeginKey { sharing: vec![0; 32], ..good.clone() }),
        Action::BeginKey(pb::BeginKey { residence: None, sharing: vec![0; 32], ..good.clone() }),
        Action::MoveKey(move_to(ADOPTED, 2, &[1, 2])),
        Action::MoveKey(pb::MoveKey { confined: Vec::new(), ..move_to(ADOPTED, 1, &[1]) }),
        Action::MoveKey(move_to(MADE, 1, &[1])),
        Action::RestoreKey(restore),
        rotate(ADOPTED, &split),
        rotate(KEY, &good),
    ] {
        let outcome = commit(&mut ledger, std::slice::from_ref(&action));
        assert!(matches!(outcome, Err(ChangeError::Rule(_))), "{action:?}: {outcome:?}");
    }
    commit(&mut ledger, &[rotate(ADOPTED, &good)]).unwrap();
}

#[test]
fn only_a_node_that_has_served_it_destroys_a_key_and_only_one_that_the_cluster_made() {
    let mut ledger = with_both();
    let destroyers = |ledger: &Ledger, label: &str| {
        Vec::from_iter(
            (1..=3).filter(|node| ledger.catalog().dooms_label(label, NodeId([*node; 16]))),
        )
    };
    assert!(destroyers(&ledger, MADE_LABEL).is_empty());
    let erase = |id: KeyId| Action::EraseKey(pb::KeyAction { id: id.to_vec() });
    commit(&mut ledger, &[erase(MADE), erase(ADOPTED)]).unwrap();
    assert_eq!(destroyers(&ledger, MADE_LABEL), [1, 2]);
    let (named_as_adopted, of_another_cluster) =
        (format!("{}{ADOPTED}", &MADE_LABEL[..47]), MADE_LABEL.replacen(" 01", " 02", 1));
    for label in ["Root CA", &named_as_adopted, &of_another_cluster] {
        assert!(destroyers(&ledger, label).is_empty(), "{label}");
    }

    let adopt = |label| Action::BeginKey(resident(KeyId([3; 16]), Provenance::Adopted, label));
    let too_long = "x".repeat(256);
    for label in [MADE_LABEL, "quorate-share-1 x", "", "two\nlines", &too_long] {
        assert!(
            matches!(commit(&mut ledger, &[adopt(label)]), Err(ChangeError::Rule(_))),
            "{label}"
        );
    }
    commit(&mut ledger, &[adopt(&of_another_cluster)]).unwrap();
}

#[test]
fn one_admin_of_several_cannot_have_a_key_destroyed_at_a_node_that_missed_its_pin() {
    let begin = [Action::BeginKey(resident(MADE, Provenance::GeneratedInHsm, ""))];
    for (mut ledger, is_destroyed) in [(founded(), true), (strict(), false)] {
        agree(&mut ledger, &begin);
        commit(&mut ledger, &[Action::AbortKey(pb::KeyAction { id: MADE.to_vec() })]).unwrap();
        assert!(ledger.catalog().is_erased(MADE));
        assert_eq!(ledger.catalog().dooms_label(MADE_LABEL, NodeId([1; 16])), is_destroyed);
    }
}

#[test]
fn one_admin_of_several_cannot_finish_its_deletion() {
    let (mut ledger, key) = (strict(), pb::KeyAction { id: MADE.to_vec() });
    agree(&mut ledger, &[Action::BeginKey(resident(MADE, Provenance::GeneratedInHsm, ""))]);
    agree(&mut ledger, &[pin_as(MADE, &[0xc7; 256])]);
    let Action::DeleteKey(mut deletion) = delete(0) else { unreachable!() };
    deletion.id = MADE.to_vec();
    agree(&mut ledger, &[Action::DeleteKey(deletion), delete(0)]);
    commit(&mut ledger, &[Action::EraseKey(the_key())]).unwrap();
    assert!(commit(&mut ledger, &[Action::EraseKey(key.clone())]).is_err());
    agree(&mut ledger, &[Action::EraseKey(key)]);
    assert!(ledger.catalog().is_erased(MADE));
}

#[test]
fn resident_keys_do_not_lower_the_number_of_nodes_that_confirm_a_change() {
    let (mut ledger, settings) =
        (with_both(), pb::Configure { default_threshold: Some(2), ..Default::default() });
    commit(&mut ledger, &[Action::Configure(settings), Action::EraseKey(the_key())]).unwrap();
    assert_eq!(ledger.catalog().highest_threshold(), 2);
}

#[test]
fn the_sample_with_resident_keys_opens() {
    let ledger = LedgerFile::open(SAMPLE.as_ref()).unwrap().1;
    let facts = |key: &Arc<Key>| {
        (key.hsm_label.clone().unwrap(), key.provenance, key.state, key.holders().len())
    };
    let expected = [
        (MADE_LABEL.to_owned(), Provenance::GeneratedInHsm, KeyState::Active, 1),
        ("Root CA".to_owned(), Provenance::Adopted, KeyState::Active, 2),
    ];
    assert_eq!(Vec::from_iter(ledger.catalog().resident_keys().map(facts)), expected);
    assert_eq!(ledger.catalog().keys[&MADE].public.as_rsa().unwrap().modulus(), [0xc7; 256]);
}

#[test]
#[ignore = "rewrites the sample"]
fn write_the_sample_with_resident_keys() {
    LedgerFile::create(SAMPLE.as_ref(), &with_both()).unwrap();
}
