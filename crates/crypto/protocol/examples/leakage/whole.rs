//! What a node with a whole RSA key does after its powers: it joins the halves, unblinds the root and
//! verifies it. A half gives away a prime, and so does a wrong root.
//!
//! The root 1 is set against random ones. The control raises to one byte of a root, as if it were public.

use std::collections::BTreeSet;

use quorate_keyfile::RsaKey;
use quorate_math::{Engine, Modulus, Residue};
use quorate_protocol::rsa::{Block, Extraction, PublicKey, WholeKey};

use crate::dudect::Trials;
use crate::kernels::number;

/// Each class has this many blocks to draw from, so that both are as likely to be in the cache.
const BLOCKS: usize = 1024;

struct Input<'a> {
    jobs: Vec<(Extraction<'a>, Vec<Residue>)>,
    last_byte: u8,
}

pub(crate) fn all(trials: &mut Trials) {
    let pair = RsaKey::generate(2048).expect("it is a listed size");
    let key = PublicKey::new(pair.modulus(), pair.public_exponent()).expect("it is sound");
    let whole = WholeKey::new(&key, &pair.private_exponent().to_vec().into()).expect("it is sound");
    let (modulus, engine) = (Modulus::new(pair.modulus()).expect("it is odd"), Engine::detect());
    let blocks = [false, true].map(|is_fixed| {
        let numbers = (0..BLOCKS).map(|_| modulus.reduce(&number(key.byte_len(), is_fixed)));
        let blocks = numbers.map(|it| key.blinded_block(&it.to_be_bytes()).expect("it is reduced"));
        Vec::<Block>::from_iter(blocks)
    });
    let base = modulus.reduce(&number(key.byte_len(), false));

    // A lone root is verified on AWS-LC, and a full pass in lanes if the engine has enough.
    for count in BTreeSet::from([1, engine.lanes()]) {
        let input = |is_fixed: bool| {
            let jobs = Vec::from_iter((0..count).map(|_| {
                let block = &blocks[usize::from(is_fixed)][rand::random_range(0..BLOCKS)];
                let extraction = whole.begin(block, &mut rand::rng()).expect("it can be blinded");
                let halves = engine.pow(&Vec::from_iter(extraction.powers()));
                (extraction, halves)
            }));
            let root = jobs[0].0.finish(&jobs[0].1).expect("the engine is right");
            Input { jobs, last_byte: root[root.len() - 1] }
        };
        trials.run(
            &format!("whole RSA key, finishing {count} at a time"),
            input,
            |input| {
                let jobs = input.jobs.iter().map(|(extraction, halves)| (extraction, &halves[..]));
                Extraction::finish_all(&Vec::from_iter(jobs))
            },
            |input| modulus.pow_public(&base, &[input.last_byte]),
        );
    }
}
