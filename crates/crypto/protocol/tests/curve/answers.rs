//! What nodes see, and what becomes of a wrong answer.

use curve25519_dalek::constants::EIGHT_TORSION;
use quorate_math::Engine;
use quorate_protocol::curve::{Curve, Error, Exchange, MAX_BATCH, evaluate};
use quorate_protocol::scheme::Invalid;

use crate::support::{CURVES, Nodes, peer, private, rng, secrets, shape, with_torsion};

/// Node 1 gives `lie`, for the proof of its true answer or of the lie, while 2 and 3 are good.
fn assert_caught(nodes: &Nodes, exchange: &Exchange, lie: Vec<u8>, expected: &[Vec<u8>]) {
    let (key, points) = (nodes.key(), exchange.points());
    let mut partials = [1, 2, 3].map(|index| (index, nodes.answer(index, points)));
    let truth = std::mem::replace(&mut partials[0].1, lie.clone());
    assert!(nodes.combine(exchange, &partials[..2]).is_err());
    let agreed = nodes.combine(exchange, &partials).unwrap();
    assert_eq!(agreed.used(), [2, 3]);
    assert_eq!(secrets(agreed), expected);

    let prove = |value| nodes.load(1).prove(points, value, &mut rng(1));
    let proof = prove(&truth).unwrap();
    assert_eq!(key.check_proof(&nodes.public, 1, points, &truth, &proof), Ok(()));
    assert!(key.check_proof(&nodes.public, 2, points, &truth, &proof).is_err());
    for proof in prove(&lie).into_iter().chain([proof]) {
        assert!(key.check_proof(&nodes.public, 1, points, &lie, &proof).is_err());
    }
}

#[test]
fn a_wrong_answer_is_passed_over_and_fails_its_proof() {
    for curve in CURVES {
        let (nodes, peers) = (Nodes::usual(curve), [peer(curve, 8), peer(curve, 9)]);
        let (exchange, expected) = (nodes.begin(&peers), nodes.derive(&peers));
        let [truth, other] = [1, 2].map(|index| nodes.answer(index, exchange.points()));
        let len = curve.point_len();

        let mut lies =
            vec![other.clone(), truth[len..].to_vec(), vec![0; 3 * len], vec![0xff; 3 * len]];
        lies.push([&truth[len..2 * len], &truth[..len], &truth[2 * len..]].concat());
        for start in [0, len, 2 * len] {
            lies.push(
                [&truth[..start], &other[start..start + len], &truth[start + len..]].concat(),
            );
        }
        lies.into_iter().for_each(|lie| assert_caught(&nodes, &exchange, lie, &expected));
    }
}

#[test]
fn an_answer_with_torsion_is_caught_even_where_its_weight_would_clear_it() {
    let (nodes, peers) = (Nodes::usual(Curve::X25519), [peer(Curve::X25519, 9)]);
    let (exchange, expected) = (nodes.begin(&peers), nodes.derive(&peers));
    let truth = nodes.answer(1, exchange.points());
    for which in 1..8 {
        for offset in [0, 32] {
            let lie = with_torsion(&truth, offset, which);
            let verdict = nodes.key().check_proof(&nodes.public, 1, exchange.points(), &lie, &[1]);
            assert_eq!(verdict, Err(Invalid("a point is malformed or has torsion")));
            assert_caught(&nodes, &exchange, lie, &expected);
        }
    }
}

#[test]
fn torsion_in_a_request_never_meets_a_share() {
    let nodes = Nodes::usual(Curve::X25519);
    let exchange = nodes.begin(&[peer(Curve::X25519, 9)]);
    for (which, low_order) in EIGHT_TORSION.iter().enumerate() {
        let request = with_torsion(exchange.points(), 0, which);
        assert_eq!(nodes.answer(1, &request), nodes.answer(1, exchange.points()));
        let low_order = low_order.compress().0;
        assert!(evaluate(Engine::detect(), &[(&nodes.load(1), &low_order)])[0].is_err());
    }
}

#[test]
fn all_nodes_together_cannot_pass_off_another_key() {
    for curve in CURVES {
        let (nodes, other) =
            (Nodes::usual(curve), Nodes::deal(curve, &private(curve, 2), shape(2, 3)));
        let exchange = nodes.begin(&[peer(curve, 9)]);
        let points = exchange.points();
        let partials = [1, 2, 3].map(|index| (index, other.answer(index, points)));
        assert_eq!(nodes.combine(&exchange, &partials).unwrap_err(), Error::WrongPartials);
        assert_eq!(other.combine(&exchange, &partials).unwrap_err(), Error::ForeignExchange);

        let proof = other.load(1).prove(points, &partials[0].1, &mut rng(1)).unwrap();
        assert!(nodes.key().check_proof(&other.public, 1, points, &partials[0].1, &proof).is_err());
    }
}

#[test]
fn nodes_cannot_tell_that_a_peer_is_repeated() {
    for curve in CURVES {
        let (key, peers) = (Nodes::usual(curve).key(), [peer(curve, 9), peer(curve, 9)]);
        let exchanges = [1, 2].map(|seed| Exchange::begin(&key, &peers, &mut rng(seed)).unwrap());
        let seen = exchanges.iter().flat_map(|e| e.points().chunks(curve.point_len()));
        assert_eq!(seen.collect::<std::collections::BTreeSet<_>>().len(), 6);
    }
}

#[test]
fn a_bad_request_fails_alone_among_requests_of_all_curves() {
    let (mut requests, mut expected) = (Vec::new(), Vec::new());
    for index in [1, 2] {
        for curve in CURVES {
            let (nodes, len) = (Nodes::usual(curve), curve.point_len());
            let good = nodes.begin(&[peer(curve, 9)]).points().to_vec();
            let [off_curve, zero] = [0xff, 0].map(|byte| [&vec![byte; len], &good[..]].concat());
            let too_long = good[..len].repeat(MAX_BATCH + 2);
            for bad in [off_curve, zero, too_long, good[1..].to_vec(), Vec::new()] {
                requests.push((nodes.load(index), bad));
                expected.push(None);
            }
            expected.push(Some(nodes.answer(index, &good)));
            requests.push((nodes.load(index), good));
        }
    }
    let requests: Vec<_> = requests.iter().map(|(share, points)| (share, &points[..])).collect();
    for engine in [Engine::detect(), Engine::portable()] {
        let answers: Vec<_> = evaluate(engine, &requests).into_iter().map(Result::ok).collect();
        assert_eq!(answers, expected);
    }
}

#[test]
fn a_batch_may_be_full_but_no_longer() {
    let nodes = Nodes::usual(Curve::P256);
    let peers = [8, 9].map(|seed| peer(Curve::P256, seed));
    let batch: Vec<_> = peers.iter().cycle().take(MAX_BATCH + 1).cloned().collect();
    let alone = peers.map(|peer| nodes.derive(&[peer]).remove(0));
    assert!(nodes.derive(&batch[..MAX_BATCH]).iter().eq(alone.iter().cycle().take(MAX_BATCH)));
    for found in [0, MAX_BATCH + 1] {
        let refusal = Exchange::begin(&nodes.key(), &batch[..found], &mut rng(1)).unwrap_err();
        assert_eq!(refusal, Error::BatchLength { found });
    }
}
