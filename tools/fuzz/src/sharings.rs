//! The schemes' encodings: keys, sharings, shares, dealings, answers, proofs and signing steps.
//!
//! An input takes the place of one value in a stored sharing. Its first byte picks the type of key,
//! and its second the value.

use std::collections::HashMap;
use std::sync::LazyLock;

use quorate_math::Engine;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::signing::{self, Message, Request};
use quorate_protocol::curve::{self, Curve, Peer};
use quorate_protocol::scheme::{Scheme, Step};
use quorate_protocol::{NodeId, Secret, Shape, rsa};

use crate::assert_rereads;
use crate::files::sample_text;

const CURVES: [Curve; 6] =
    [Curve::P256, Curve::P384, Curve::X25519, Curve::Ristretto255, Curve::Gost256, Curve::Ed25519];
const NAMES: [&str; 13] = [
    "key",
    "spki",
    "public",
    "share-1",
    "peer",
    "points",
    "value",
    "signature",
    "partial",
    "proof",
    "dealing",
    "step",
    "confined-1",
];

type Values = HashMap<&'static str, Vec<u8>>;

/// For each of the curves, and then RSA.
static SAMPLES: LazyLock<Vec<Values>> = LazyLock::new(|| {
    let values = |scheme: &str, prefix: &str| -> Values {
        let text =
            sample_text(&format!("crates/crypto/protocol/tests/{scheme}/samples/sharing-v1.txt"));
        let find = |name| text.lines().find_map(|it| it.strip_prefix(&format!("{prefix}{name} ")));
        NAMES.map(|name| (name, hex::decode(find(name).unwrap_or_default()).unwrap())).into()
    };
    let of_curve = |curve: Curve| {
        let mut values = values("curve", &format!("{curve} "));
        if values["key"].is_empty() {
            let dealt = curve.deal_key(&vec![7; 32].into(), shape(), &mut rand::rng()).unwrap();
            values.insert("key", curve.public_key_of(&dealt.public).unwrap().to_bytes());
            values.extend([("share-1", dealt.shares[0].expose().into()), ("public", dealt.public)]);
        }
        let key = curve::PublicKey::from_bytes(curve, &values["key"]).unwrap();
        let step = signing::Step::Begin(vec![(NodeId([1; 16]), vec![2; 16].into())]);
        let request = Request { session: 1, step, messages: vec![vec![3].into()] };
        values.extend([("spki", key.to_spki().unwrap_or_default()), ("step", request.to_bytes())]);
        values
    };
    let mut of_rsa = values("rsa", "");
    let (key, share) =
        (rsa::PublicKey::from_spki(&of_rsa["spki"]).unwrap(), of_rsa["share-1"].clone());
    let dealing =
        Scheme::deal(&key, Step::Refresh, &of_rsa["public"], &share.into(), &mut rand::rng());
    of_rsa.insert("dealing", dealing.unwrap().commitments);
    CURVES.map(of_curve).into_iter().chain([of_rsa]).collect()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let of_type = |(values, kind): (&'static Values, u8)| {
        NAMES.iter().zip(0..).map(move |(name, at)| [&[kind, at], &values[name][..]].concat())
    };
    SAMPLES.iter().zip(0..).flat_map(of_type).collect()
}

pub fn check(bytes: &[u8]) {
    let [kind, at, input @ ..] = bytes else { return };
    let (kind, at) = (usize::from(*kind), usize::from(*at));
    let Some((values, name)) = SAMPLES.get(kind).zip(NAMES.get(at)) else { return };
    match CURVES.get(kind) {
        Some(&curve) => check_curve(curve, values, name, input),
        None => check_rsa(values, name, input),
    }
}

fn check_curve(curve: Curve, values: &Values, name: &str, input: &[u8]) {
    let value = |wanted: &str| if wanted == name { input } else { &values[wanted] };
    let key = || curve::PublicKey::from_bytes(curve, &values["key"]).unwrap();
    let share = || curve::Share::load(curve, value("public"), 1, &value("share-1").to_vec().into());
    match name {
        "key" => {
            let key = curve::PublicKey::from_bytes(curve, input);
            assert!(key.ok().is_none_or(|key| key.to_bytes() == input));
        }
        "spki" => drop(Peer::from_spki(curve, input, None)),
        "peer" => drop(Peer::from_raw(curve, input, (curve == Curve::Gost256).then_some(&[1]))),
        "public" | "share-1" => {
            let _ = (share(), curve.public_key_of(value("public")));
            check_sharing(&curve, value("public"), value("share-1"));
        }
        "confined-1" => {
            let (public, share) = (&values["public"], input.to_vec().into());
            let _ = curve::Share::load(curve, public, 1, &share);
            let _ = curve.check_own_share(public, 1, &share);
        }
        "points" => drop(curve::evaluate(Engine::detect(), &[(&share().unwrap(), input)])),
        "value" | "proof" => {
            let verdict = key().check_proof(
                value("public"),
                1,
                value("points"),
                value("value"),
                value("proof"),
            );
            assert!(verdict.is_err() || input == values[name], "a forged answer was taken");
        }
        "dealing" => {
            let _ = curve.generation().map(|it| it.check_dealing(shape(), &[0; 32], input));
            check_dealing(&curve, value("public"), input);
        }
        "partial" => {
            let Ok(message) = Message::new(&key(), &[1; 32]) else { return };
            let (offer, part) = input.split_at(input.len() / 2);
            message.allows_offer(offer);
            assert!(message.combine(&[(1, offer, part), (2, offer, part)]).is_err());
            if matches!(curve, Curve::P256 | Curve::P384) {
                assert!(
                    message.combine_fast(shape(), &[(1, offer), (2, part), (3, part)]).is_err()
                );
            }
        }
        _ => {
            let request = |bytes: &[u8]| Some(Request::from_bytes(bytes)?.to_bytes());
            assert_rereads(request(input), |bytes| request(bytes));
            assert_rereads(signing::read_reply(input), |it| {
                signing::read_reply(&signing::write_reply(it))
            });
        }
    }
}

fn check_rsa(values: &Values, name: &str, input: &[u8]) {
    let value = |wanted: &str| if wanted == name { input } else { &values[wanted] };
    let Ok(key) = rsa::PublicKey::from_spki(value("spki")) else { return };
    match name {
        "spki" => assert_eq!(key.to_spki(), input),
        "public" | "share-1" => {
            let _ = rsa::Share::load(&key, value("public"), 1, &value("share-1").to_vec().into());
            check_sharing(&key, value("public"), value("share-1"));
        }
        // As the exponent of a lent key.
        "key" => drop(rsa::WholeKey::new(&key, &input.to_vec().into())),
        "signature" => drop(key.padding_of(rsa::Hash::Sha256, &[0; 32], input)),
        "partial" | "proof" => {
            let block = key.blinded_block(value("signature")).unwrap();
            let _ = key.check_proof(value("public"), 1, &block, value("partial"), value("proof"));
        }
        "dealing" => check_dealing(&key, value("public"), input),
        // As the header of a reply.
        _ => {
            let block = key.blinded_block(&values["signature"]).unwrap();
            let partials = [1, 2].map(|index| (index, &values["partial"][..]));
            let _ = key.combine(input, &block, &partials);
        }
    }
}

fn check_sharing(scheme: &dyn Scheme, public: &[u8], share: &[u8]) {
    let share = Secret::from(share.to_vec());
    let _ = (scheme.check_share(public, 1, &share), scheme.recover(public, &[&share, &share]));
}

fn check_dealing(scheme: &dyn Scheme, public: &[u8], dealing: &[u8]) {
    for step in [Step::Refresh, Step::Reshare(shape())] {
        if scheme.check_dealing(step, public, 1, dealing).is_ok() {
            let _ = scheme.next_public(step, public, &[(1, dealing), (2, dealing)]);
        }
    }
}

fn shape() -> Shape {
    Shape::new(2, 3).unwrap()
}
