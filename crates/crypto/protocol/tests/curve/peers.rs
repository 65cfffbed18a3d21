//! RFC 7748's vectors, and keys that are refused by name.

use curve25519_dalek::MontgomeryPoint;
use curve25519_dalek::constants::EIGHT_TORSION;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{Curve, Error, Exchange, Peer};
use quorate_protocol::scheme::Step;

use crate::support::{CURVES, Nodes, peer, private, rng, shape, ukm};

const ALICE: &str = "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a";

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

/// `p + offset`, little-endian.
fn near_p(offset: i8) -> [u8; 32] {
    let mut u = [0xff; 32];
    (u[0], u[31]) = (0xed_u8.wrapping_add_signed(offset), 0x7f);
    u
}

#[test]
fn the_vectors_of_rfc_7748_hold_before_and_after_each_step() {
    let nine = "0900000000000000000000000000000000000000000000000000000000000000";
    let vectors = [
        [
            "a546e36bf0527c9d3b16154b82465edd62144c0ac1fc5a18506a2244ba449ac4",
            "e6db6867583030db3594c1a424b15f7c726624ec26b3353b10a903a6d0ab1c4c",
            "c3da55379de9c6908e94ea4df28d084f32eccf03491c71f754b4075577a28552",
        ],
        [nine, nine, "422c8e7a6227d7bca1350b3e2bb7279f7897b87bb6854b783c60e80311ae3079"],
        [
            ALICE,
            "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f",
            "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742",
        ],
    ];
    for [private, u, secret] in vectors.map(|vector| vector.map(bytes)) {
        let dealt = Nodes::deal(Curve::X25519, &private.into(), shape(2, 3));
        let later = dealt.after(Step::Refresh).after(Step::Reshare(shape(3, 3)));
        for nodes in [dealt, later] {
            let peer = Peer::from_raw(Curve::X25519, &u, None).unwrap();
            assert_eq!(nodes.derive(&[peer])[0], secret);
        }
    }
    assert_eq!(
        hex::encode(Curve::X25519.public_key_for(&bytes(ALICE).into()).unwrap().to_raw()),
        "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a"
    );
}

#[test]
fn the_second_vector_of_rfc_7748_lies_on_the_twist() {
    let second = bytes("e5210f12786811d3f4b7959d0538ae2c31dbe7106fc03c3efc4cd549c715a493");
    for u in [&second[..], &near_p(-1), &near_p(2)] {
        assert_eq!(Peer::from_raw(Curve::X25519, u, None).unwrap_err(), Error::OnTwist);
    }
}

#[test]
fn torsion_the_top_bit_and_unreduced_numbers_give_what_the_ladder_gives() {
    let point = MontgomeryPoint::mul_base_clamped([7; 32]).to_edwards(0).unwrap();
    let mut all = EIGHT_TORSION.map(|torsion| (point + torsion).to_montgomery().0).to_vec();
    all.extend([near_p(4), near_p(9)]);
    all.extend(all.clone().into_iter().map(|mut u| {
        u[31] |= 0x80;
        u
    }));
    let key = bytes(ALICE).try_into().unwrap();
    let expected: Vec<_> = all.iter().map(|&u| MontgomeryPoint(u).mul_clamped(key).0).collect();
    let peers: Vec<_> =
        all.iter().map(|u| Peer::from_raw(Curve::X25519, u, None).unwrap()).collect();
    let nodes = Nodes::deal(Curve::X25519, &bytes(ALICE).into(), shape(2, 3));
    assert_eq!(nodes.derive(&peers), expected);
}

#[test]
fn points_of_low_order_are_refused() {
    let torsion = EIGHT_TORSION.map(|point| point.to_montgomery().0);
    for u in torsion.into_iter().chain([near_p(0), near_p(1)]) {
        assert_eq!(Peer::from_raw(Curve::X25519, &u, None).unwrap_err(), Error::LowOrder);
    }
    for (curve, len) in
        [(Curve::P256, 1), (Curve::P384, 1), (Curve::Ristretto255, 32), (Curve::Gost256, 64)]
    {
        assert_eq!(Peer::from_raw(curve, &vec![0; len], ukm(curve)).unwrap_err(), Error::LowOrder);
    }
}

#[test]
fn points_of_the_wrong_length_or_off_the_curve_are_refused() {
    for curve in CURVES {
        let mut raw = Nodes::usual(curve).key().to_raw();
        let refusal = |raw: &[u8]| Peer::from_raw(curve, raw, ukm(curve)).unwrap_err();
        assert_eq!(refusal(&raw[1..]), Error::PointLength { curve, found: raw.len() - 1 });
        if curve != Curve::X25519 {
            *raw.last_mut().unwrap() ^= 0x80;
            assert_eq!(refusal(&raw), Error::OffCurve(curve));
        }
    }
}

#[test]
fn only_gost_takes_a_ukm() {
    let refusal = |curve: Curve, ukm: Option<&[u8]>| {
        Peer::from_raw(curve, &Nodes::usual(curve).key().to_raw(), ukm).unwrap_err()
    };
    let order = bytes("93b861b7091b844500d15a997010616cffffffffffffffffffffffffffffffff");
    assert_eq!(refusal(Curve::P256, Some(&[1])), Error::UkmUnwanted(Curve::P256));
    assert_eq!(refusal(Curve::Gost256, None), Error::UkmMissing);
    assert_eq!(refusal(Curve::Gost256, Some(&[])), Error::UkmLength { found: 0 });
    assert_eq!(refusal(Curve::Gost256, Some(&[1; 33])), Error::UkmLength { found: 33 });
    assert_eq!(refusal(Curve::Gost256, Some(&[0; 8])), Error::UkmZero);
    assert_eq!(refusal(Curve::Gost256, Some(&order)), Error::UkmZero);
}

#[test]
fn a_peer_of_another_curve_is_refused() {
    let key = Curve::P256.public_key_for(&private(Curve::P256, 1)).unwrap();
    let refusal = Exchange::begin(&key, &[peer(Curve::X25519, 9)], &mut rng(1)).unwrap_err();
    assert_eq!(refusal.to_string(), "the public key is of type x25519, not p256");
}

#[test]
fn private_keys_out_of_range_are_refused() {
    for curve in CURVES {
        let refusal = |bytes: Vec<u8>| curve.public_key_for(&bytes.into()).err();
        assert_eq!(refusal(vec![1; curve.field_len() - 1]), Some(Error::PrivateKey(curve)));
        // Clamping makes any 32 bytes a key.
        let expected = (curve != Curve::X25519).then_some(Error::PrivateKey(curve));
        assert_eq!(refusal(vec![0; curve.field_len()]), expected);
        assert_eq!(refusal(vec![0xff; curve.field_len()]), expected);
    }
}
