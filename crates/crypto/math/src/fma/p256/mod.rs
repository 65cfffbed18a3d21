//! Four numbers modulo `p = 2^256 - 2^224 + 2^192 + 2^96 - 1`, in six signed limbs of 48 bits.
//!
//! Montgomery's `R` is `2^288`. That leaves so much room that only the limbs need watching, and in
//! this radix `p` has a multiplier in just two of them.

#[cfg(test)]
mod tests;

use std::hint::black_box;
use std::ops::{Add, Mul, Sub};
use std::{array, mem};

use super::Fma;
use super::floats::{BIAS_IN_RADIXES, Floats, LANES, Line, Sums};
use super::limbs::{balance, to_integer};
use crate::modexp::window;
use crate::p256_lanes::field::{Element, Field, Linear, MAX_LANES, Plain, Wide};
use crate::vector::{Vectors, unroll};
use crate::words;

const LIMBS: usize = 6;
const LIMB_BITS: usize = 48;
const RADIX: f64 = (1u64 << LIMB_BITS) as f64;
const BIAS: f64 = BIAS_IN_RADIXES * RADIX;
const P: [i64; LIMBS] = [-1, 0, 1, 0, 1 - (1 << 32), 1 << 16];
const P_TOP: [Line; 2] =
    [Line([(P[4] as f64).to_bits(); LANES]), Line([(P[5] as f64).to_bits(); LANES])];

/// The size of a product, in multiples of `p`.
const PRODUCT_SIZE: i64 = 18;
/// What the formulas' bounds on stored numbers count in, in multiples of `p`.
const STORED_UNIT: i64 = 64;

type Stored = [Line; LIMBS];
type Limbs<S> = [<S as Vectors>::Vector; LIMBS];

#[derive(Clone, Copy)]
pub(crate) struct Number<S: Floats> {
    s: S,
    limbs: Limbs<S>,
    /// No limb exceeds this many times `2^47 + 32` in size. Only carried numbers have 1.
    weight: u32,
    /// The value does not exceed this many times `p` in size.
    size: i64,
}

impl<S: Floats> Field for Fma<S> {
    type Line = Line;
    type Stored = Stored;
    type Element = Number<S>;

    const MIN_POINTS: usize = 3;
    const R_SQUARED: Plain = [
        0x0000_0005_0000_0002,
        0xffff_fffe_0000_0003,
        0xffff_fffb_ffff_fff9,
        0xffff_fffc_ffff_fffc,
    ];

    #[inline(always)]
    fn run(self, kernel: impl FnOnce()) {
        self.0.run(kernel);
    }

    fn interleave(of_lane: impl Fn(usize) -> Plain) -> Stored {
        let lanes: [[u64; LIMBS]; LANES] = array::from_fn(|lane| {
            let number = of_lane(lane);
            let mut limbs = array::from_fn(|i| words::field(&number, LIMB_BITS * i, LIMB_BITS));
            balance(&mut limbs, LIMB_BITS);
            limbs
        });
        array::from_fn(|i| Line(lanes.map(|limbs| limbs[i])))
    }

    fn canonical(self, stored: &Stored) -> [Plain; MAX_LANES] {
        let mut numbers = [Plain::default(); MAX_LANES];
        for (lane, number) in numbers[..LANES].iter_mut().enumerate() {
            let mut limbs = stored.map(|line| to_integer(line.0[lane]));
            // The bits from 256 up, and one more, leave a value between `-2p` and `p`.
            limbs = less_multiple(limbs, (limbs[LIMBS - 1] >> 16) + 1);
            for _ in 0..2 {
                limbs = less_multiple(limbs, black_box(limbs[LIMBS - 1] >> 63));
            }
            words::pack_into(number, limbs.into_iter().map(i64::cast_unsigned), LIMB_BITS);
        }
        numbers
    }

    fn scan(self, out: &mut [Stored], table: &[Stored], indexes: &Line) {
        window::scan::<S, LIMBS>(self.0, out.as_flattened_mut(), table.as_flattened(), indexes);
    }
}

/// Subtracts `multiple·p`, and brings all limbs but the top one into `0..2^48`.
fn less_multiple(limbs: [i64; LIMBS], multiple: i64) -> [i64; LIMBS] {
    let mut limbs: [i64; LIMBS] = array::from_fn(|i| limbs[i] - multiple * P[i]);
    for i in 0..LIMBS - 1 {
        limbs[i + 1] += limbs[i] >> LIMB_BITS;
        limbs[i] &= (1 << LIMB_BITS) - 1;
    }
    limbs
}

impl<S: Floats> Element<Fma<S>> for Number<S> {
    /// A product is reduced at once, since its columns have no room for sums.
    type Wide = Self;

    #[inline(always)]
    fn load(Fma(s): Fma<S>, stored: &Stored, high: i64) -> Self {
        Self { s, limbs: load(s, stored), weight: 1, size: high * STORED_UNIT }
    }

    #[inline(always)]
    fn store(self, out: &mut Stored, high: i64) {
        assert!(self.size <= high * STORED_UNIT, "too large to store");
        let limbs = if self.weight > 1 { carried(self.s, self.limbs) } else { self.limbs };
        *out = store(self.s, limbs);
    }

    #[inline(always)]
    fn square(self) -> Self {
        self.product::<true>(self)
    }

    /// A weight of two still makes a factor.
    #[inline(always)]
    fn carry(self) -> Self {
        if self.weight > 2 { self.fold() } else { self }
    }

    #[inline(always)]
    fn fold(self) -> Self {
        Self { limbs: carried(self.s, self.limbs), weight: 1, ..self }
    }

    #[inline(always)]
    fn when(mut self, mask: &Line, otherwise: Self) -> Self {
        let (s, mask) = (self.s, self.s.load(mask));
        unroll!(for i in 0..LIMBS => self.limbs[i] = s.select(mask, self.limbs[i], otherwise.limbs[i]));
        Self {
            weight: self.weight.max(otherwise.weight),
            size: self.size.max(otherwise.size),
            ..self
        }
    }
}

impl<S: Floats> Number<S> {
    #[inline(always)]
    fn product<const IS_SQUARE: bool>(self, other: Self) -> Self {
        assert!(self.weight * other.weight <= 4, "a factor was not carried");
        assert!(self.size.max(other.size) <= 1024, "a top limb is not tiny");
        let (s, mut out) = (self.s, Stored::default());
        let (a, b) = (store(s, self.limbs), store(s, other.limbs));
        // As a function of its own it keeps the formulas within the CPU's instruction caches.
        s.run(
            #[inline(always)]
            || out = store(s, product::<S, IS_SQUARE>(s, &a, if IS_SQUARE { &a } else { &b })),
        );
        Self { s, limbs: load(s, &out), weight: 1, size: PRODUCT_SIZE }
    }

    #[inline(always)]
    fn combined(self, other: Self, limbs: Limbs<S>) -> Self {
        assert!(self.weight + other.weight < 64, "a limb could be rounded");
        Self { s: self.s, limbs, weight: self.weight + other.weight, size: self.size + other.size }
    }
}

/// `(a·b + q·p)/R`, carried.
///
/// As `p` is -1 modulo the radix, a low column is its own digit of `q`, and needs no carry first.
/// A column has at most five products that are not tiny, each at most four times `2^94`, where a
/// high sum has room for 32. In units of `2^47`, the digits come to at most 33 and the high columns
/// to 40, where a double has room for 64. So `q` is below `17R`.
#[inline(always)]
fn product<S: Floats, const IS_SQUARE: bool>(s: S, a: &Stored, b: &Stored) -> Limbs<S> {
    let (bias, mut columns) = (s.constant(BIAS), [s.constant(0.0); 2 * LIMBS]);
    let mut below = bias;
    unroll!(for half in 0..2 => {
        // Each low sum starts by cancelling the bias of the high sum below it.
        let sums = &mut Sums { high: [bias; LIMBS], low: [s.constant(-BIAS_IN_RADIXES); LIMBS] };
        let first = LIMBS * half;
        unroll!(for i in 0..LIMBS => {
            let limb = s.load(&a[i]);
            if IS_SQUARE {
                add_row(s, sums, first, limb, &a[i..=i], 2 * i);
                add_row(s, sums, first, s.sum(limb, limb), &a[i + 1..], 2 * i + 1);
            } else {
                add_row(s, sums, first, limb, b, i);
            }
        });
        if half == 1 {
            unroll!(for i in 0..LIMBS => add_row(s, sums, first, columns[i], &P_TOP, i + 4));
        }
        unroll!(for i in 0..LIMBS => {
            let (k, high) = (first + i, mem::replace(&mut below, sums.high[i]));
            columns[k] = s.mul_add(high, s.constant(1.0 / RADIX), sums.low[i]);
            if (2..2 + LIMBS).contains(&k) {
                columns[k] = s.sum(columns[k], columns[k - 2]);
            }
            if half == 0 {
                add_row(s, sums, first, columns[k], &P_TOP, k + 4);
            }
        });
    });
    let [.., c0, c1, c2, c3, c4, c5] = columns;
    carried(s, [c0, c1, c2, c3, c4, c5])
}

/// Adds `factor·limbs` from `column` up, as far as it meets the `sums` that begin at column `first`.
#[inline(always)]
fn add_row<S: Floats>(
    s: S,
    sums: &mut Sums<S::Vector>,
    first: usize,
    factor: S::Vector,
    limbs: &[Line],
    column: usize,
) {
    let (from, to) = (column.max(first), (column + limbs.len()).min(first + LIMBS));
    if from < to {
        s.add_row::<1>(sums, from - first..to - first, factor, &limbs[from - column..]);
    }
}

#[inline(always)]
fn load<S: Floats>(s: S, stored: &Stored) -> Limbs<S> {
    let mut limbs = [s.constant(0.0); LIMBS];
    unroll!(for i in 0..LIMBS => limbs[i] = s.load(&stored[i]));
    limbs
}

#[inline(always)]
fn store<S: Floats>(s: S, limbs: Limbs<S>) -> Stored {
    let mut stored = Stored::default();
    unroll!(for i in 0..LIMBS => stored[i] = s.store(limbs[i]));
    stored
}

/// Moves each carry up by one limb, all at once.
#[inline(always)]
fn carried<S: Floats>(s: S, limbs: Limbs<S>) -> Limbs<S> {
    let (bias, mut out) = (s.constant(BIAS), limbs);
    let mut carries = limbs;
    unroll!(for i in 0..LIMBS - 1 => {
        carries[i] = s.difference(s.rounded_sum(limbs[i], bias), bias);
        out[i] = s.difference(limbs[i], carries[i]);
    });
    unroll!(for i in 0..LIMBS - 1 => {
        out[i + 1] = s.mul_add(carries[i], s.constant(1.0 / RADIX), out[i + 1]);
    });
    out
}

impl<S: Floats> Wide<Fma<S>> for Number<S> {
    #[inline(always)]
    fn reduce(self) -> Self {
        self
    }
}

impl<S: Floats> Linear for Number<S> {}

impl<S: Floats> Mul for Number<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.product::<false>(other)
    }
}

impl<S: Floats> Add for Number<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let mut limbs = self.limbs;
        unroll!(for i in 0..LIMBS => limbs[i] = self.s.sum(limbs[i], other.limbs[i]));
        self.combined(other, limbs)
    }
}

impl<S: Floats> Sub for Number<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let mut limbs = self.limbs;
        unroll!(for i in 0..LIMBS => limbs[i] = self.s.difference(limbs[i], other.limbs[i]));
        self.combined(other, limbs)
    }
}
