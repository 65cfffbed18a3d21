//! Damaged bytes never cause a panic, and never pass a check.

use quorate_protocol::Secret;
use quorate_protocol::curve::{Peer, PublicKey, Share};
use quorate_protocol::scheme::{Scheme, Step};

use crate::support::{CURVES, Nodes, peer, rng, shape, ukm};

/// Cut short, extended, or with one byte changed: each of the first few, and a spread of the rest.
fn damaged(bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut all = vec![[bytes, &[0]].concat()];
    for at in (0..bytes.len()).filter(|at| *at < 6 || at % 13 == 0 || at + 1 == bytes.len()) {
        all.push(bytes[..at].to_vec());
        for flip in [0x01, 0xff] {
            all.push([&bytes[..at], &[bytes[at] ^ flip], &bytes[at + 1..]].concat());
        }
    }
    all
}

#[test]
fn a_damaged_sharing_or_share_fails_its_check() {
    for curve in CURVES {
        let nodes = Nodes::usual(curve);
        let (share, dealing) = (nodes.share(3), nodes.dealing(Step::Refresh, 1).commitments);
        for public in damaged(&nodes.public) {
            assert!(curve.check_share(&public, 3, share).is_err());
            // These may succeed, where the damage is in a point that they do not read.
            let _ = curve.shape(&public);
            let _ = Share::load(curve, &public, 3, share);
            let _ = curve.next_public(Step::Refresh, &public, &[(1, &dealing), (2, &dealing)]);
            let _ = curve.recover(&public, &[share, share]);
        }
        for share in damaged(share.expose()).into_iter().map(Secret::from) {
            assert!(curve.check_share(&nodes.public, 3, &share).is_err());
        }
        let unreduced = [&[1, 3][..], &vec![0xff; curve.field_len()]].concat().into();
        assert!(Share::load(curve, &nodes.public, 3, &unreduced).is_err());
        for index in [0, 2, 4, 255] {
            assert!(Share::load(curve, &nodes.public, index, share).is_err());
        }
    }
}

#[test]
fn a_damaged_dealing_fails_its_check() {
    for curve in CURVES {
        let (nodes, shape) = (Nodes::usual(curve), shape(2, 3));
        for step in [Step::Refresh, Step::Reshare(shape)] {
            let dealing = nodes.dealing(step, 1);
            for bytes in damaged(&dealing.commitments) {
                let form = curve.check_dealing(step, &nodes.public, 1, &bytes);
                let sub_share = &dealing.sub_shares[0];
                let value = curve.check_sub_share(step, &nodes.public, &bytes, 1, sub_share);
                assert!(form.and(value).is_err());
            }
        }
        let generation = curve.generation().unwrap();
        for bytes in damaged(&generation.deal(shape, &[0; 32], &mut rng(1)).commitments) {
            assert!(generation.check_dealing(shape, &[0; 32], &bytes).is_err());
        }
    }
}

#[test]
fn a_damaged_answer_or_proof_fails_its_check() {
    for curve in CURVES {
        let nodes = Nodes::usual(curve);
        let (key, share, exchange) = (nodes.key(), nodes.load(3), nodes.begin(&[peer(curve, 9)]));
        let points = exchange.points();
        let [other, value] = [1, 3].map(|index| nodes.answer(index, points));
        let proof = share.prove(points, &value, &mut rng(1)).unwrap();
        for header in damaged(share.header()) {
            assert!(key.combine(&header, &exchange, &[(1, &other), (3, &value)]).is_err());
        }
        for index in [0, 1, 2, 4, 255] {
            assert!(
                key.combine(share.header(), &exchange, &[(1, &other), (index, &value)]).is_err()
            );
        }
        for value in damaged(&value) {
            assert!(key.combine(share.header(), &exchange, &[(1, &other), (3, &value)]).is_err());
            assert!(key.check_proof(&nodes.public, 3, points, &value, &proof).is_err());
        }
        for proof in damaged(&proof) {
            assert!(key.check_proof(&nodes.public, 3, points, &value, &proof).is_err());
        }
    }
}

#[test]
fn a_damaged_key_is_never_the_key() {
    for curve in CURVES {
        let key = Nodes::usual(curve).key();
        for bytes in damaged(&key.to_bytes()) {
            assert_ne!(PublicKey::from_bytes(curve, &bytes).as_ref(), Ok(&key));
        }
        let spki = key.to_spki().unwrap_or_default();
        for bytes in damaged(&spki) {
            let peer = Peer::from_spki(curve, &bytes, ukm(curve));
            assert!(peer.is_err() || bytes.len() == spki.len());
        }
    }
}
