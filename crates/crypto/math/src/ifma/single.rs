//! One exponentiation, the `n = 8V` limbs of each number lying across the lanes of `V` vectors.
//!
//! Reducing limb by limb would leave the multipliers waiting on one long chain. Instead the whole
//! product is formed first. Each limb `t[i]` of its low half then folds into the high half as
//! `t[i]·(2^(52(i - n)) mod N)`, all independently, and one Montgomery step takes off the limb that
//! this adds. So `R = 2^(52(n + 1))`.
//!
//! Bounds, for `n ≤ 80` and `128N ≤ 2^(52n)`. With operands below `128N`, the high half is below
//! `128N`, the fold adds less than `n·2^52·N` and the step less than `2^52·N`: the result is below
//! `(n + 2)N`. A lane sums at most `2n` halves of limb products, `2n + 2` more in the reduction,
//! and two carries: less than `323·2^52 < 2^61`.

use std::hint::black_box;

use super::carries::Carries;
use super::simd::{LANES, LIMB_BITS, Line, Lines, Simd, shift_up};
use crate::modexp::layout;
use crate::modexp::window::{self, Kernel};
use crate::vector::{unroll, zero_lines};
use crate::words::{self, Words};
use crate::{Modulus, Residue};

const SPARE_BITS: usize = 7;
const MAX_VECTORS: usize = 10;
const WINDOW: usize = 5;

pub(super) fn vectors(modulus: &Modulus) -> usize {
    (modulus.bits() as usize + SPARE_BITS).div_ceil(LANES * LIMB_BITS)
}

/// Vector multiplications for each exponent bit, counting those forgone while carries settle.
pub(super) fn cost(modulus: &Modulus) -> usize {
    const FORGONE: usize = 200;
    let v = vectors(modulus);
    let (product, reduction) = (2 * LANES * v * (v + 1), 2 * LANES * v * v + FORGONE);
    product / 2 + 2 * LANES * v + reduction + (product + reduction) / WINDOW
}

pub(super) struct Single<S, const V: usize> {
    s: S,
    modulus: Lines,
    /// `-1/N` modulo `2^52`, in the low bits.
    factor: u64,
    /// Row `i`, of `V` lines, is `2^(52(i - n)) mod N`.
    folds: Lines,
    /// A double-length product, whose high half has yet to propagate its carries.
    product: Lines,
}

impl<S: Simd, const V: usize> Kernel for Single<S, V> {
    type Line = Line;
    const OPERANDS: usize = 1;
    const WINDOW: usize = WINDOW;

    fn lines(&self) -> usize {
        V
    }

    fn r_bits(&self) -> usize {
        LIMB_BITS * (LANES * V + 1)
    }

    fn encode(&self, number: &[u64]) -> Words {
        layout::split(number, LIMB_BITS, LANES * V)
    }

    fn decode(&self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue {
        layout::join(modulus, limbs, LIMB_BITS)
    }

    fn multiply(&mut self, x: &mut [Line], y: &[Line]) {
        self.form_product(x, y);
        self.reduce(x);
    }

    fn square(&mut self, x: &mut [Line]) {
        self.form_square(x);
        self.reduce(x);
    }

    fn select(&self, out: &mut [Line], table: &[Line], indexes: &Line) {
        window::scan::<S, V>(self.s, out, table, indexes);
    }
}

impl<S: Simd, const V: usize> Single<S, V> {
    pub(super) fn new(s: S, modulus: &Modulus) -> Self {
        let factor = words::montgomery_factor(modulus.words()[0]);
        let n = LANES * V;
        let folds = layout::interleave(&[layout::fold_table(modulus, LIMB_BITS, n, n)], n * V);
        let modulus = layout::interleave(&[layout::split(modulus.words(), LIMB_BITS, n)], V);
        Self { s, modulus, factor, folds, product: zero_lines(2 * V) }
    }

    pub(super) fn form_product(&mut self, x: &[Line], y: &[Line]) {
        let (s, out) = (self.s, &mut self.product[..]);
        s.run(
            #[inline(always)]
            || product::<S, V>(s, out, x, y),
        );
    }

    pub(super) fn form_square(&mut self, x: &[Line]) {
        let (s, out) = (self.s, &mut self.product[..]);
        s.run(
            #[inline(always)]
            || square::<S, V>(s, out, x),
        );
    }

    /// Divides the product that was last formed by `R`.
    pub(super) fn reduce(&mut self, out: &mut [Line]) {
        let Self { s, modulus, factor, folds, product, .. } = self;
        let s = *s;
        s.run(
            #[inline(always)]
            || {
                let (out, modulus) = (&mut out[..V], &modulus[..V]);
                let (low_half, high_half) = product[..2 * V].split_at(V);
                let (zero, mut sums) = (s.splat(0), Sums::new(s));
                unroll!(for v in 0..V => sums.low[v] = s.load(&high_half[v]));

                let folds = folds.as_chunks::<V>().0.as_chunks::<LANES>().0;
                for (limbs, folds) in low_half.iter().zip(folds) {
                    unroll!(for lane in 0..LANES => {
                        let limb = s.splat(limbs.0[lane]);
                        unroll!(for v in 0..V => sums.add(v, s.load(&folds[lane][v]), limb));
                    });
                }

                let lowest = s.permute(sums.low[0], zero, zero);
                let digit = s.add_low(zero, lowest, s.splat(*factor));
                unroll!(for v in 0..V => sums.add(v, s.load(&modulus[v]), digit));
                sums.high[0] = s.add(sums.high[0], s.keep(1, s.carry(sums.low[0])));
                let mut carries = Carries::new(s);
                unroll!(for v in 0..V => {
                    let moved_down = shift_up(s, sums.low[v], sums.low[v + 1], LANES - 1);
                    out[v] = s.store(carries.settle(s.add(sums.high[v], moved_down)));
                });
            },
        );
    }
}

/// Schoolbook multiplication, one line of `b` at a time.
///
/// Here and in [`square`], the low half settles its carries while the multipliers are still busy.
#[inline(always)]
fn product<S: Simd, const V: usize>(s: S, out: &mut [Line], a: &[Line], b: &[Line]) {
    let (out, a) = (&mut out[..2 * V], &a.as_chunks::<V>().0[0]);
    let (mut sums, mut carries) = (Sums::new(s), Carries::new(s));
    for (out, limbs) in out.iter_mut().zip(&b[..V]) {
        unroll!(for lane in 0..LANES => {
            // Loads anew, or the optimiser would hold more than fits in registers.
            let (a, limb) = (black_box(a), s.splat(limbs.0[lane]));
            unroll!(for v in 0..V + 1 => if lane > 0 || v < V {
                sums.add(v, shifted(s, a, v, lane), limb);
            });
        });
        *out = s.store(carries.settle(sums.pop()));
    }
    sums.low[0] = s.add(sums.low[0], carries.rest());
    unroll!(for v in 0..V => out[V + v] = s.store(sums.pop()));
}

/// Forms each product of two different limbs once, doubles the sums, and adds the limbs' squares.
#[inline(always)]
fn square<S: Simd, const V: usize>(s: S, out: &mut [Line], a: &[Line]) {
    let (out, a) = (&mut out[..2 * V], &a.as_chunks::<V>().0[0]);
    let (zero, mut sums, mut carries) = (s.splat(0), Sums::new(s), Carries::new(s));
    unroll!(for line in 0..V => {
        add_triangle_rows(s, &mut sums, a, line);
        unroll!(for half in 0..2 => {
            let twice_each = Line([[0, 0, 1, 1, 2, 2, 3, 3], [4, 4, 5, 5, 6, 6, 7, 7]][half]);
            let limbs = s.permute(s.load(&a[line]), zero, s.load(&twice_each));
            let (at, cross) = (2 * line + half, sums.pop());
            let sum = s.add_low(s.add(cross, cross), s.keep(0x55, limbs), limbs);
            let sum = s.add_high(sum, s.keep(0xaa, limbs), limbs);
            out[at] = s.store(match at.checked_sub(V) {
                None => carries.settle(sum),
                Some(0) => s.add(sum, carries.rest()),
                Some(_) => sum,
            });
        });
    });
}

/// Adds each limb of a number's `line` times all its higher limbs. `sums` starts at `2·line`.
#[inline(always)]
fn add_triangle_rows<S: Simd, const V: usize>(
    s: S,
    sums: &mut Sums<S>,
    a: &[Line; V],
    line: usize,
) {
    unroll!(for lane in 0..LANES => {
        // Loads anew, or the optimiser would hold more than fits in registers.
        let (a, limb) = (black_box(a), s.splat(a[line].0[lane]));
        // The limb itself is `lane` places into its line, which this row moves up by as many again.
        let higher = u16::MAX << (2 * lane) << 1;
        unroll!(for v in 0..V + 1 => {
            let mask = if v < 2 { higher.to_le_bytes()[v % 2] } else { u8::MAX };
            if mask != 0 && line + v < V + usize::from(lane > 0) {
                sums.add(v, s.keep(mask, shifted(s, a, line + v, lane)), limb);
            }
        });
    });
}

/// Vector `v` of a number that is moved up by `lanes`. It is shifted anew for each use, on units that
/// the multiplications leave idle.
#[inline(always)]
fn shifted<S: Simd, const V: usize>(s: S, a: &[Line; V], v: usize, lanes: usize) -> S::Vector {
    let below = if v > 0 { s.load(&a[v - 1]) } else { s.splat(0) };
    shift_up(s, below, if v < V { s.load(&a[v]) } else { s.splat(0) }, lanes)
}

/// Running sums of limb products. The high halves belong one lane further up; keeping them apart
/// saves moving each one, and doubles the number of independent chains.
struct Sums<S: Simd> {
    s: S,
    low: [S::Vector; MAX_VECTORS + 1],
    high: [S::Vector; MAX_VECTORS + 1],
    popped_high: S::Vector,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    fn new(s: S) -> Self {
        let zero = s.splat(0);
        Self { s, low: [zero; _], high: [zero; _], popped_high: zero }
    }

    #[inline(always)]
    fn add(&mut self, v: usize, a: S::Vector, b: S::Vector) {
        self.low[v] = self.s.add_low(self.low[v], a, b);
        self.high[v] = self.s.add_high(self.high[v], a, b);
    }

    /// Removes the lowest vector, its halves joined.
    #[inline(always)]
    fn pop(&mut self) -> S::Vector {
        let Self { s, low, high, popped_high } = self;
        let lowest = s.add(low[0], shift_up(*s, *popped_high, high[0], 1));
        *popped_high = high[0];
        unroll!(for v in 0..MAX_VECTORS => (low[v], high[v]) = (low[v + 1], high[v + 1]));
        (low[MAX_VECTORS], high[MAX_VECTORS]) = (s.splat(0), s.splat(0));
        lowest
    }
}
