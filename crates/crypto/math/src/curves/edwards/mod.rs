//! Multiplications in the groups of [`curve25519`](crate::curve25519), from bytes to bytes.

mod blind;
mod encoding;
mod point;
#[cfg(test)]
mod tests;

use std::array;

use zeroize::Zeroizing;

use self::blind::Blind;
use self::encoding::Codec;
use self::point::Edwards;
use super::STACK_BYTES;
use super::field::{Field, Plain, Prime25519};
use super::ladder::{self, Curve, Scalars};
use super::stored::{import, is_zero};
use crate::curve25519::{Group, Product};
use crate::words;

const PRIME: Plain = [u64::MAX - 18, u64::MAX, u64::MAX, u64::MAX >> 1];
/// The order `l` of both groups (RFC 7748, 4.1).
const ORDER: Plain = [0x5812_631a_5cf5_d3ed, 0x14de_f9de_a2f7_9cd6, 0, 1 << 60];

pub(crate) fn mul<F: Field<Prime = Prime25519>>(
    f: F,
    group: Group,
    jobs: &[Product<'_>],
) -> Vec<Option<[u8; 32]>> {
    let (mut products, mut codec) = (Vec::with_capacity(jobs.len()), None);
    for jobs in jobs.chunks(F::LANES) {
        match jobs.len() < F::MIN_POINTS {
            true => products.extend(jobs.iter().map(|job| job.on_dalek(group))),
            false => {
                pass(f, codec.get_or_insert_with(|| Codec::new(f)), group, jobs, &mut products)
            }
        }
    }
    zeroize::zeroize_stack::<STACK_BYTES>();
    products
}

/// A lane with a bad point computes on whatever it holds, and its result is dropped.
#[inline(never)]
fn pass<F: Field>(
    f: F,
    codec: &Codec<F>,
    group: Group,
    jobs: &[Product<'_>],
    products: &mut Vec<Option<[u8; 32]>>,
) {
    // Spare lanes repeat a job.
    let job = |lane: usize| &jobs[lane % jobs.len()];
    let read = |lane| read(group, job(lane).point);
    let number = import(f, |lane| read(lane).unwrap_or_default().0);
    let curve = Edwards::new(f, &codec.d);
    let (mut point, exists) = match group {
        Group::Edwards => {
            let signs = array::from_fn(|lane| read(lane).unwrap_or_default().1);
            let (mut point, exists) = codec.decode_edwards(number, signs);
            curve.double(&mut point, 3);
            (point, exists)
        }
        Group::Ristretto => codec.decode_ristretto(number),
    };
    // The only other point with `x = 0` has order two, which neither branch can give.
    let is_identity = is_zero(f, &point[0]);

    let blind = Blind::random();
    let factors = Scalars::new(&ORDER, |_| Zeroizing::new([blind.factor, 0, 0, 0]));
    ladder::multiply_short(curve, &mut point, &factors, blind::DIGITS);
    let quotient = |lane| Zeroizing::new(from_le(&blind.divide(job(lane).scalar)));
    ladder::multiply(curve, &mut point, &Scalars::new(&ORDER, quotient));
    let encoded = match group {
        Group::Edwards => codec.encode_edwards(&point),
        Group::Ristretto => codec.encode_ristretto(&point),
    };
    products.extend((0..jobs.len()).map(|lane| {
        let is_sound = read(lane).is_some() && exists[lane] && !is_identity[lane];
        is_sound.then(|| array::from_fn(|i| encoded[lane][i / 8].to_le_bytes()[i % 8]))
    }));
}

/// The number below `p` and the sign that `bytes` hold, if they have the group's form.
fn read(group: Group, bytes: &[u8]) -> Option<(Plain, bool)> {
    let mut number = from_le(bytes.try_into().ok()?);
    let sign = number[3] >> 63 == 1;
    number[3] &= u64::MAX >> 1;
    let has_form = match group {
        Group::Edwards => true,
        Group::Ristretto => !sign && number[0] & 1 == 0,
    };
    (has_form && words::is_below(&number, &PRIME).into()).then_some((number, sign))
}

fn from_le(bytes: &[u8; 32]) -> Plain {
    array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]))
}
