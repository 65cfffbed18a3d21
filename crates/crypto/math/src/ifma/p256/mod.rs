//! Eight multiplications on P-256 at once, from bytes to bytes, each with its own secret scalar.

mod affine;
mod field;
mod ladder;
mod point;
#[cfg(test)]
mod tests;

use std::array;

use self::field::{LIMBS, Stored};
use self::ladder::Comb;
use self::point::StoredPoint;
use super::simd::{LANES, LIMB_BITS, Line, Simd};
use crate::p256::{PointError, Product, UNCOMPRESSED, to_words};
use crate::vector::zero_lines;
use crate::words;

/// `p`, least significant word first.
const PRIME: [u64; 4] = [u64::MAX, 0xffff_ffff, 0, 0xffff_ffff_0000_0001];

/// More than the frames below [`mul`] take, in which points and digits are left.
const STACK_BYTES: usize = 32 * 1024;

type Outcome = Result<[u8; 65], PointError>;

/// A job whose coordinates are below `p`.
struct Job<'a> {
    index: usize,
    coordinates: [[u64; 4]; 2],
    scalar: &'a [u8; 32],
}

pub(crate) fn mul<S: Simd>(s: S, products: &[Product<'_>]) -> Vec<Outcome> {
    let mut outcomes = vec![Err(PointError::NotOnCurve); products.len()];
    let mut jobs = Vec::with_capacity(products.len());
    for (index, product) in products.iter().enumerate() {
        match coordinates(product) {
            Ok(coordinates) => jobs.push(Job { index, coordinates, scalar: product.scalar }),
            Err(error) => outcomes[index] = Err(error),
        }
    }
    // A pass costs the same however few lanes are filled, which is more than one job on AWS-LC.
    if jobs.len() % LANES == 1
        && let Some(Job { index, .. }) = jobs.pop()
    {
        outcomes[index] = products[index].on_aws_lc();
    }
    if !jobs.is_empty() {
        in_lanes(s, &jobs, None, &mut outcomes);
        zeroize::zeroize_stack::<STACK_BYTES>();
    }
    outcomes
}

/// As [`mul`], for one public point.
pub(crate) fn mul_base<S: Simd>(s: S, point: &[u8], scalars: &[&[u8; 32]]) -> Vec<Outcome> {
    let coordinates = match coordinates(&Product { point, scalar: &[0; 32] }) {
        Ok(coordinates) => coordinates,
        Err(error) => return vec![Err(error); scalars.len()],
    };
    let ([x, y], mut base) =
        (coordinates.map(|it| affine::interleave([it; LANES])), Default::default());
    affine::lift(s, &mut base, &x, &y);
    let jobs = scalars.iter().enumerate().map(|(index, scalar)| Job { index, coordinates, scalar });
    let mut outcomes = vec![Err(PointError::NotOnCurve); scalars.len()];
    in_lanes(s, &jobs.collect::<Vec<_>>(), Some(&Comb::new(s, base)), &mut outcomes);
    zeroize::zeroize_stack::<STACK_BYTES>();
    outcomes
}

fn coordinates(product: &Product<'_>) -> Result<[[u64; 4]; 2], PointError> {
    let coordinates = product.coordinates()?.map(to_words);
    let reduced = coordinates.iter().all(|number| words::is_below(number, &PRIME).into());
    reduced.then_some(coordinates).ok_or(PointError::NotOnCurve)
}

/// Sets the outcomes of the jobs that are on the curve.
#[inline(never)]
fn in_lanes<S: Simd>(s: S, jobs: &[Job<'_>], comb: Option<&Comb>, outcomes: &mut [Outcome]) {
    let mut points = zero_lines(jobs.len().div_ceil(LANES) * 3 * LIMBS);
    let points: &mut [StoredPoint] = points.as_chunks_mut().0.as_chunks_mut().0;
    for (point, jobs) in points.iter_mut().zip(jobs.chunks(LANES)) {
        // Spare lanes repeat a job.
        let lanes: [&Job<'_>; LANES] = array::from_fn(|lane| &jobs[lane % jobs.len()]);
        let [x, y] = [0, 1].map(|axis| affine::interleave(lanes.map(|job| job.coordinates[axis])));
        let on_curve = affine::lift(s, point, &x, &y);
        let scalars = lanes.map(|job| job.scalar);
        let is_identity = match comb {
            Some(comb) => comb.multiply(s, point, scalars),
            None => ladder::multiply(s, point, scalars),
        };
        // Only these lanes can have a zero `Z`, and a multiple of a bad point must never leave.
        affine::blank(s, point, &is_identity);
        affine::blank(s, point, &Line(on_curve.0.map(|mask| !mask)));
        for (lane, job) in jobs.iter().enumerate().filter(|&(lane, _)| on_curve.0[lane] != 0) {
            let mut sec1 = [0; 65];
            sec1[0] = UNCOMPRESSED & !is_identity.0[lane] as u8;
            outcomes[job.index] = Ok(sec1);
        }
    }
    affine::normalise(s, points);
    for ([x, y, _], jobs) in points.iter().zip(jobs.chunks(LANES)) {
        for (lane, job) in jobs.iter().enumerate() {
            if let Ok(sec1) = &mut outcomes[job.index] {
                write_lane(&mut sec1[1..33], x, lane);
                write_lane(&mut sec1[33..], y, lane);
            }
        }
    }
}

/// Word `i` of a number starts `12i` bits into its limb `i`.
fn write_lane(be: &mut [u8], number: &Stored, lane: usize) {
    for (i, bytes) in be.rchunks_mut(8).enumerate() {
        let (low, high, skip) = (number[i].0[lane], number[i + 1].0[lane], (64 - LIMB_BITS) * i);
        bytes.copy_from_slice(&(low >> skip | high << (LIMB_BITS - skip)).to_be_bytes());
    }
}
