//! Dealing an announced key again, which one admin may do alone.

use super::approvals::ONE_OF_TWO;
use super::*;

const NEW: KeyId = KeyId([0x4e; 16]);

/// A ledger with two approvals, and an announced key whose dealer, if any, is admin 3.
fn announced(provenance: pb::Provenance, has_dealer: bool) -> Ledger {
    let (mut ledger, Action::BeginKey(key)) = (strict(), begin("new", NEW)) else { unreachable!() };
    let dealer = if has_dealer { admin(3).public_key().to_string() } else { String::new() };
    let key = pb::BeginKey { provenance: provenance.into(), dealer, ..key };
    agree(&mut ledger, &[Action::BeginKey(key)]);
    ledger
}

fn redeal(modulus: &[u8]) -> Action {
    let public_key = rsa::PublicKey::new(modulus, &[1, 0, 1]).unwrap().to_spki();
    Action::RedealKey(pb::RedealKey { id: NEW.to_vec(), public_key, sharing: vec![7; 32] })
}

fn alone(ledger: &mut Ledger, signer: u8, author: u8, action: Action) -> Result<(), ChangeError> {
    let author = admin(author).public_key().to_string();
    let change = pb::Change { author, ..pb::Change::after(ledger.catalog(), &[action], 0) };
    ledger.take(sign(&admin(signer), &change))
}

#[test]
fn only_the_dealer_whom_the_approvers_saw_deals_again() {
    let mut ledger = announced(pb::Provenance::Imported, false);
    assert!(alone(&mut ledger, 3, 3, redeal(&[0xc5; 256])).is_err());

    let mut ledger = announced(pb::Provenance::Imported, true);
    assert_eq!(alone(&mut ledger, 2, 2, redeal(&[0xc5; 256])), Err(ONE_OF_TWO));
    assert_eq!(alone(&mut ledger, 2, 3, redeal(&[0xc5; 256])), Err(ChangeError::Unsigned));
    assert_eq!(ledger.take(rogue(ledger.catalog(), &[redeal(&[0xc5; 256])])), Err(ONE_OF_TWO));
    assert!(matches!(alone(&mut ledger, 3, 3, redeal(&[0xc7; 256])), Err(ChangeError::Rule(_))));
    alone(&mut ledger, 3, 3, redeal(&[0xc5; 256])).unwrap();
    assert_eq!(ledger.catalog().keys[&NEW].origin.unwrap().0, [7; 32]);
}

#[test]
fn a_generated_key_may_give_way_to_one_of_its_size_until_it_is_pinned() {
    let mut ledger = announced(pb::Provenance::GeneratedByAdmin, true);
    assert!(matches!(alone(&mut ledger, 3, 3, redeal(&[0xc7; 384])), Err(ChangeError::Rule(_))));
    alone(&mut ledger, 3, 3, redeal(&[0xc7; 256])).unwrap();
    let (unpinned, Action::RedealKey(dealt)) = (ledger.catalog().clone(), redeal(&[0xc7; 256]))
    else {
        unreachable!()
    };
    let pin = pb::PinKey { id: dealt.id, public_key: dealt.public_key, ..Default::default() };
    let head = agree(&mut ledger, &[Action::PinKey(pin)]);
    assert!(alone(&mut ledger, 3, 3, redeal(&[0xc9; 256])).is_err());

    // Nor does it help to go back to before the pin.
    let author = admin(3).public_key().to_string();
    let late = pb::Change { author, ..pb::Change::after(&unpinned, &[redeal(&[0xc9; 256])], 0) };
    ledger.take(sign(&admin(3), &late)).unwrap();
    assert!(!ledger.is_forked() && ledger.catalog().head == head);
}

#[test]
fn a_dealer_does_not_lift_a_restriction() {
    let (mut ledger, Action::BeginKey(key)) = (strict(), begin("new", NEW)) else { unreachable!() };
    let pss = rsa::PublicKey::from_spki(&key.public_key).unwrap();
    let key = pb::BeginKey {
        public_key: pss.restricted_to(quorate_types::RsaRestriction::Pss).to_spki(),
        provenance: pb::Provenance::GeneratedByAdmin.into(),
        dealer: admin(3).public_key().to_string(),
        ..key
    };
    agree(&mut ledger, &[Action::BeginKey(key)]);
    assert!(matches!(alone(&mut ledger, 3, 3, redeal(&[0xc7; 256])), Err(ChangeError::Rule(_))));
}
