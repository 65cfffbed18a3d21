//! Generation, refresh, resharing and recovery by good nodes.

use quorate_protocol::Secret;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{Curve, Error, PublicKey};
use quorate_protocol::scheme::{Invalid, Scheme, Step};

use crate::support::{CURVES, Nodes, as_peer, peer, private, shape};

/// `k = 1`, `k = n`, and `n` below, at and above `2k-1`.
const SHAPES: [(u8, u8); 7] = [(1, 1), (1, 3), (2, 2), (2, 3), (3, 4), (2, 5), (5, 5)];

/// What the holder of key 9 derives from the other side.
fn expected(key: &PublicKey) -> Vec<Vec<u8>> {
    Nodes::deal(key.curve(), &private(key.curve(), 9), shape(1, 1)).derive(&[as_peer(key)])
}

#[test]
fn a_generated_key_survives_refresh_and_resharing_between_all_shapes() {
    for curve in CURVES {
        for (position, (k, n)) in SHAPES.into_iter().enumerate() {
            let born = Nodes::generate(curve, shape(k, n));
            let (next_k, next_n) = SHAPES[(position + 3) % SHAPES.len()];
            let refreshed = born.after(Step::Refresh);
            let reshared = refreshed.after(Step::Reshare(shape(next_k, next_n)));
            assert_eq!(curve.shape(&reshared.public), Ok(shape(next_k, next_n)));

            let expected = expected(&born.key());
            for nodes in [&born, &refreshed, &reshared] {
                assert_eq!(nodes.key(), born.key());
                assert_eq!(nodes.derive(&[peer(curve, 9)]), expected, "{curve} {k} of {n}");
            }
        }
    }
}

#[test]
fn the_largest_committees_work() {
    for curve in CURVES {
        let key = curve.public_key_for(&private(curve, 1)).unwrap();
        let all = Nodes::deal(curve, &private(curve, 1), shape(16, 16));
        assert_eq!(all.derive(&[peer(curve, 9)]), expected(&key));
        let half = all.after(Step::Reshare(shape(8, 16)));
        assert_eq!(half.derive(&[peer(curve, 9)]), expected(&key));
    }
}

#[test]
fn a_share_from_before_a_refresh_is_useless() {
    for curve in CURVES {
        let old = Nodes::usual(curve);
        let (new, exchange) = (old.after(Step::Refresh), old.begin(&[peer(curve, 9)]));
        assert!(curve.check_share(&new.public, 1, old.share(1)).is_err());
        let mixed = [(1, old.answer(1, exchange.points())), (2, new.answer(2, exchange.points()))];
        assert_eq!(new.combine(&exchange, &mixed).unwrap_err(), Error::WrongPartials);
    }
}

fn contribute(nodes: &Nodes, helper: u8, helpers: &[u8], target: u8, run: u8) -> Secret {
    let others = helpers.iter().filter(|&&other| other != helper);
    let seeds: Vec<_> = others.map(|&other| (other, [run + helper * other; 32])).collect();
    let seeds: Vec<_> = seeds.iter().map(|(other, seed)| (*other, seed)).collect();
    let (public, share) = (&nodes.public, nodes.share(helper));
    nodes.curve.recovery_contribution(public, helper, share, helpers, target, &seeds).unwrap()
}

#[test]
fn recovery_gives_back_the_very_share() {
    let cases: [(&[u8], u8, u8); 4] =
        [(&[2], 1, 2), (&[1, 3], 2, 3), (&[1, 2], 3, 3), (&[2, 4, 7], 1, 7)];
    for curve in CURVES {
        for (helpers, target, n) in cases {
            let nodes = Nodes::deal(curve, &private(curve, 1), shape(helpers.len() as u8, n));
            let parts = helpers.iter().map(|&i| contribute(&nodes, i, helpers, target, 0));
            let parts: Vec<_> = parts.collect();
            let parts: Vec<_> = parts.iter().collect();
            let share = curve.recover(&nodes.public, &parts).unwrap();
            assert_eq!(share.expose(), nodes.share(target).expose());
            assert!(curve.recover(&nodes.public, &parts[1..]).is_err());
        }
    }
}

#[test]
fn a_contribution_is_masked_by_every_seed() {
    for curve in CURVES {
        let nodes = Nodes::usual(curve);
        let [first, again] = [0, 1].map(|run| contribute(&nodes, 1, &[1, 2], 3, run));
        assert_ne!(first.expose(), again.expose());
        let mixed = curve.recover(&nodes.public, &[&first, &contribute(&nodes, 2, &[1, 2], 3, 1)]);
        assert!(curve.check_share(&nodes.public, 3, &mixed.unwrap()).is_err());

        let bare = curve.recovery_contribution(&nodes.public, 1, nodes.share(1), &[1, 2], 3, &[]);
        assert_eq!(bare.unwrap_err().0, "a helper needs exactly one seed for each other helper");
    }
}

#[test]
fn a_mask_is_bound_to_the_sharing() {
    let nodes = Nodes::usual(Curve::P256);
    let public = nodes.after(Step::Refresh).public;
    let other = Nodes { public, shares: nodes.shares.clone(), ..nodes };
    let [a, b] = [&nodes, &other].map(|nodes| contribute(nodes, 1, &[1, 2], 3, 0));
    assert_ne!(a.expose(), b.expose());
}

#[test]
fn a_sharing_of_one_curve_is_refused_by_another() {
    let public = Nodes::usual(Curve::X25519).public;
    assert_eq!(Curve::Ristretto255.shape(&public), Err(Invalid("the sharing is on another curve")));
}
