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
use std::mem;

use super::simd::{LANES, LIMB_BITS, LIMB_MASK, Line, Lines, Simd};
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
    /// One factor moved up by 0 to 7 lanes, in `V + 1` lines each.
    shifted: Lines,
    /// A double-length product, its carries not yet propagated.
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
        let (shifted, product) = (zero_lines(LANES * (V + 1)), zero_lines(2 * V));
        Self { s, modulus, factor, folds, shifted, product }
    }

    pub(super) fn form_product(&mut self, x: &[Line], y: &[Line]) {
        let (s, out, shifted) = (self.s, &mut self.product[..], &mut self.shifted[..]);
        s.run(
            #[inline(always)]
            || product::<S, V>(s, out, shifted, x, y),
        );
    }

    pub(super) fn form_square(&mut self, x: &[Line]) {
        let (s, out, shifted) = (self.s, &mut self.product[..], &mut self.shifted[..]);
        s.run(
            #[inline(always)]
            || square::<S, V>(s, out, shifted, x),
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
                let (low_half, high_half) = product[..2 * V].split_at_mut(V);
                let (zero, mut sums) = (s.splat(0), Sums::new(s));

                let mut lanes = [zero; V];
                unroll!(for v in 0..V => lanes[v] = s.load(&low_half[v]));
                let carry = propagate_carries(s, low_half, lanes);
                unroll!(for v in 0..V => sums.low[v] = s.load(&high_half[v]));
                sums.low[0] = s.add(sums.low[0], carry);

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
                unroll!(for v in 0..V => {
                    let moved_down = shift_up(s, sums.low[v], sums.low[v + 1], LANES - 1);
                    lanes[v] = s.add(sums.high[v], moved_down);
                });
                propagate_carries(s, out, lanes);
            },
        );
    }
}

/// Schoolbook multiplication, one line of `b` at a time.
#[inline(always)]
fn product<S: Simd, const V: usize>(
    s: S,
    out: &mut [Line],
    shifted: &mut [Line],
    a: &[Line],
    b: &[Line],
) {
    let (out, shifted) = (&mut out[..2 * V], &mut shifted[..LANES * (V + 1)]);
    write_shifted::<S, V>(s, shifted, a);
    let mut sums = Sums::new(s);
    for (out, limbs) in out.iter_mut().zip(&b[..V]) {
        forget_contents(shifted);
        unroll!(for lane in 0..LANES => {
            let (row, limb) = (&shifted[lane * (V + 1)..], s.splat(limbs.0[lane]));
            unroll!(for v in 0..V + 1 => if lane > 0 || v < V {
                sums.add(v, s.load(&row[v]), limb);
            });
        });
        *out = s.store(sums.pop());
    }
    unroll!(for v in 0..V => out[V + v] = s.store(sums.pop()));
}

/// Forms each product of two different limbs once, doubles the sums, and adds the limbs' squares.
#[inline(always)]
fn square<S: Simd, const V: usize>(s: S, out: &mut [Line], shifted: &mut [Line], a: &[Line]) {
    let (out, shifted) = (&mut out[..2 * V], &mut shifted[..LANES * (V + 1)]);
    let a = &a[..V];
    write_shifted::<S, V>(s, shifted, a);
    let (zero, mut sums) = (s.splat(0), Sums::new(s));
    unroll!(for line in 0..V => {
        forget_contents(shifted);
        add_triangle_rows::<S, V>(s, &mut sums, shifted, &a[line], line);
        unroll!(for half in 0..2 => {
            let twice_each = Line([[0, 0, 1, 1, 2, 2, 3, 3], [4, 4, 5, 5, 6, 6, 7, 7]][half]);
            let limbs = s.permute(s.load(&a[line]), zero, s.load(&twice_each));
            let cross = sums.pop();
            let sum = s.add_low(s.add(cross, cross), s.keep(0x55, limbs), limbs);
            out[2 * line + half] = s.store(s.add_high(sum, s.keep(0xaa, limbs), limbs));
        });
    });
}

/// Adds each limb of a number's `line` times all its higher limbs. `sums` starts at `2·line`.
#[inline(always)]
fn add_triangle_rows<S: Simd, const V: usize>(
    s: S,
    sums: &mut Sums<S>,
    shifted: &[Line],
    limbs: &Line,
    line: usize,
) {
    unroll!(for lane in 0..LANES => {
        let (row, limb) = (&shifted[lane * (V + 1) + line..], s.splat(limbs.0[lane]));
        // The limb itself is `lane` places into its line, which this row moves up by as many again.
        let higher = u16::MAX << (2 * lane) << 1;
        unroll!(for v in 0..V + 1 => {
            let mask = if v < 2 { higher.to_le_bytes()[v % 2] } else { u8::MAX };
            if mask != 0 && line + v < V + usize::from(lane > 0) {
                sums.add(v, s.keep(mask, s.load(&row[v])), limb);
            }
        });
    });
}

#[inline(always)]
fn write_shifted<S: Simd, const V: usize>(s: S, shifted: &mut [Line], a: &[Line]) {
    let mut padded = [s.splat(0); MAX_VECTORS + 2];
    unroll!(for v in 0..V => padded[v + 1] = s.load(&a[v]));
    unroll!(for lanes in 0..LANES => unroll!(for v in 0..V + 1 => {
        shifted[lanes * (V + 1) + v] = s.store(shift_up(s, padded[v], padded[v + 1], lanes));
    }));
}

/// Makes the optimiser load from `lines` anew. It would otherwise hold more than fits in registers.
#[inline(always)]
fn forget_contents(lines: &mut [Line]) {
    black_box(lines.as_mut_ptr());
}

/// Writes the number that `lanes` add up to as 52-bit limbs, and returns what is left in lane 0.
#[inline(always)]
pub(super) fn propagate_carries<S: Simd, const V: usize>(
    s: S,
    out: &mut [Line],
    lanes: [S::Vector; V],
) -> S::Vector {
    let (zero, one, full) = (s.splat(0), s.splat(1), s.splat(LIMB_MASK));
    let (mut carries, mut ripple) = (zero, 0);
    unroll!(for v in 0..V => {
        let below = mem::replace(&mut carries, s.carry(lanes[v]));
        let sum = s.add(s.and(lanes[v], full), shift_up(s, below, carries, 1));
        // What remains is a carry of one out of some lanes, which passes through those that are
        // all ones. With a bit for each lane, that is how a scalar addition carries.
        let overflowing = u32::from(s.greater(sum, full));
        let passing = u32::from(s.equal(sum, full));
        ripple = (overflowing << 1).wrapping_add(passing).wrapping_add(ripple >> LANES);
        let received = s.keep((ripple ^ passing) as u8, one);
        out[v] = s.store(s.and(s.add(sum, received), full));
    });
    s.add(shift_up(s, carries, zero, 1), s.keep((ripple >> LANES) as u8, one))
}

/// Moves `vector` up by `lanes`, filling in from the top of `below`.
#[inline(always)]
fn shift_up<S: Simd>(s: S, below: S::Vector, vector: S::Vector, lanes: usize) -> S::Vector {
    let mut indexes = Line::default();
    unroll!(for lane in 0..LANES => indexes.0[lane] = (LANES + lane - lanes) as u64);
    s.permute(below, vector, s.load(&indexes))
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
