//! Multiplications on P-256, from bytes to bytes.

mod affine;
mod point;
#[cfg(test)]
mod tests;

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use self::point::{StoredPoint, Weierstrass};
use super::STACK_BYTES;
use super::field::{Field, Plain, Prime256};
use super::ladder::{self, Comb, Scalars};
use crate::p256::{ORDER, PointError, Product, UNCOMPRESSED, reduce_scalar, to_words};
use crate::vector::VectorLine;
use crate::words;

/// `p`, least significant word first.
const PRIME: Plain = [u64::MAX, 0xffff_ffff, 0, 0xffff_ffff_0000_0001];

type Outcome = Result<[u8; 65], PointError>;

/// A job whose coordinates are below `p`.
struct Job<'a> {
    index: usize,
    coordinates: [Plain; 2],
    scalar: &'a [u8; 32],
}

pub(crate) fn mul<F: Field<Prime = Prime256>>(f: F, products: &[Product<'_>]) -> Vec<Outcome> {
    let mut outcomes = vec![Err(PointError::NotOnCurve); products.len()];
    let mut jobs = Vec::with_capacity(products.len());
    for (index, product) in products.iter().enumerate() {
        match coordinates(product) {
            Ok(coordinates) => jobs.push(Job { index, coordinates, scalar: product.scalar }),
            Err(error) => outcomes[index] = Err(error),
        }
    }
    let left_over = jobs.len() % F::LANES;
    if left_over < F::MIN_POINTS {
        for Job { index, .. } in jobs.drain(jobs.len() - left_over..) {
            outcomes[index] = products[index].on_aws_lc();
        }
    }
    if !jobs.is_empty() {
        in_lanes(f, &jobs, None, &mut outcomes);
        zeroize::zeroize_stack::<STACK_BYTES>();
    }
    outcomes
}

/// As [`mul`], for one public point.
pub(crate) fn mul_base<F: Field<Prime = Prime256>>(
    f: F,
    point: &[u8],
    scalars: &[&[u8; 32]],
) -> Vec<Outcome> {
    let coordinates = match coordinates(&Product { point, scalar: &[0; 32] }) {
        Ok(coordinates) => coordinates,
        Err(error) => return vec![Err(error); scalars.len()],
    };
    let mut base = Default::default();
    affine::lift(f, &mut base, |_| coordinates);
    let jobs = scalars.iter().enumerate().map(|(index, scalar)| Job { index, coordinates, scalar });
    let mut outcomes = vec![Err(PointError::NotOnCurve); scalars.len()];
    in_lanes(f, &jobs.collect::<Vec<_>>(), Some(&Comb::new(Weierstrass(f), base)), &mut outcomes);
    zeroize::zeroize_stack::<STACK_BYTES>();
    outcomes
}

fn coordinates(product: &Product<'_>) -> Result<[Plain; 2], PointError> {
    let coordinates = product.coordinates()?.map(to_words);
    let reduced = coordinates.iter().all(|number| words::is_below(number, &PRIME).into());
    reduced.then_some(coordinates).ok_or(PointError::NotOnCurve)
}

/// Sets the outcomes of the jobs that are on the curve.
#[inline(never)]
fn in_lanes<F: Field>(f: F, jobs: &[Job<'_>], comb: Option<&Comb<F, 3>>, outcomes: &mut [Outcome]) {
    let mut points =
        Zeroizing::new(vec![StoredPoint::<F>::default(); jobs.len().div_ceil(F::LANES)]);
    for (point, jobs) in points.iter_mut().zip(jobs.chunks(F::LANES)) {
        // Spare lanes repeat a job.
        let job = |lane: usize| &jobs[lane % jobs.len()];
        let on_curve = affine::lift(f, point, |lane| job(lane).coordinates);
        let scalars = Scalars::new(&ORDER, |lane| reduce_scalar(job(lane).scalar));
        match comb {
            Some(comb) => *point = comb.multiply(Weierstrass(f), &scalars),
            None => ladder::multiply(Weierstrass(f), point, &scalars),
        }
        // Only these lanes can have a zero `Z`, and a multiple of a bad point must never leave.
        let mut is_void = F::Line::default();
        for (lane, mask) in is_void.lanes_mut().iter_mut().enumerate() {
            let is_zero = reduce_scalar(job(lane).scalar).ct_eq(&[0; 4]);
            mask.conditional_assign(&u64::MAX, is_zero | Choice::from(u8::from(!on_curve[lane])));
        }
        affine::blank(f, point, &is_void);
        for (lane, job) in jobs.iter().enumerate().filter(|&(lane, _)| on_curve[lane]) {
            let mut sec1 = [0; 65];
            sec1[0] = UNCOMPRESSED & !is_void.lanes()[lane] as u8;
            outcomes[job.index] = Ok(sec1);
        }
    }
    affine::normalise(f, &mut points);
    for ([x, y, _], jobs) in points.iter().zip(jobs.chunks(F::LANES)) {
        for ((job, x), y) in jobs.iter().zip(f.canonical(x)).zip(f.canonical(y)) {
            if let Ok(sec1) = &mut outcomes[job.index] {
                for (bytes, word) in sec1.rchunks_exact_mut(8).zip(y.into_iter().chain(x)) {
                    bytes.copy_from_slice(&word.to_be_bytes());
                }
            }
        }
    }
}
