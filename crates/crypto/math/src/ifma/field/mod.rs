//! Eight numbers modulo a prime, in five signed limbs each.
//!
//! Montgomery's `R` is `2^260`. Sums and differences work limb by limb, and carries wait until a number
//! becomes a factor, which must lie in `0..R` for its limbs to have 52 bits.

mod curve25519;
mod p256;
#[cfg(test)]
mod tests;

use std::array;
use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use super::Ifma;
use super::simd::{LANES, LIMB_BITS, LIMB_MASK, Line, Simd};
use crate::curves::field::{self, Element as _, Field, Linear, MAX_LANES, Modulo, Plain};
use crate::modexp::window;
use crate::vector::{Vectors, unroll};
use crate::words;

const LIMBS: usize = 5;
const LIMB: u32 = LIMB_BITS as u32;

/// An [`Element`] in memory, carried.
type Stored = [Line; LIMBS];
type Limbs<S> = [<S as Vectors>::Vector; LIMBS];
type Element<S, P> = Number<S, P, LIMBS>;
/// Products, not yet reduced. Several can share one reduction.
type Wide<S, P> = Number<S, P, { 2 * LIMBS }>;

/// What depends on the prime.
pub(crate) trait Reduction: Copy {
    /// As for [`Field`].
    const MIN_POINTS: usize;
    const R_SQUARED: Plain;
    const P: [u64; LIMBS];
    /// `R/p`, rounded down.
    const HEADROOM: i64;

    /// Takes multiples of `p` from a value of at least `2p`, to leave it positive and below `2p`.
    fn fold<S: Simd>(s: S, limbs: Limbs<S>) -> Limbs<S>;
    /// Adds `q·p` for the `q` below `R` that makes the low half zero, and carries out of that half.
    ///
    /// A column gains at most six halves of products and a carry.
    fn clear_low_half<S: Simd>(s: S, t: &mut [S::Vector; 2 * LIMBS]);
}

#[derive(Clone, Copy)]
pub(crate) struct Number<S: Simd, P, const N: usize> {
    s: S,
    prime: PhantomData<P>,
    limbs: [S::Vector; N],
    bounds: Bounds,
}

/// What is known of a number from the formula alone.
#[derive(Clone, Copy)]
struct Bounds {
    /// The value lies in `low..=high` times `p`, or times `p²` if it is [`Wide`].
    low: i64,
    high: i64,
    /// No limb's magnitude exceeds this many times `2^52`. Only carried numbers have 1.
    weight: i64,
}

impl Bounds {
    #[inline(always)]
    fn new(low: i64, high: i64, weight: i64) -> Self {
        assert!(weight < 1 << (63 - LIMB), "a limb could overflow");
        Self { low, high, weight }
    }

    #[inline(always)]
    fn carried<P: Reduction>(high: i64) -> Self {
        assert!(high <= P::HEADROOM, "the top limb could pass 52 bits");
        Self::new(0, high, 1)
    }

    /// A column sums at most nine halves of limb products.
    #[inline(always)]
    fn of_product(a: Self, b: Self) -> Self {
        assert!(a.weight == 1 && b.weight == 1, "a factor was not carried");
        Self::new(0, a.high * b.high, 9)
    }
}

impl<S: Simd, P: Reduction> Field for Modulo<P, Ifma<S>> {
    type Prime = P;
    type Line = Line;
    type Stored = Stored;
    type Element = Element<S, P>;

    const MIN_POINTS: usize = P::MIN_POINTS;
    const R_SQUARED: Plain = P::R_SQUARED;

    #[inline(always)]
    fn run(self, kernel: impl FnOnce()) {
        self.1.0.run(kernel);
    }

    fn interleave(self, of_lane: impl Fn(usize) -> Plain) -> Stored {
        let numbers: [Plain; LANES] = array::from_fn(of_lane);
        array::from_fn(|i| Line(numbers.map(|it| words::field(&it, LIMB_BITS * i, LIMB_BITS))))
    }

    fn canonical(self, stored: &Stored) -> [Plain; MAX_LANES] {
        let (mut reduced, mut numbers) = (Stored::default(), [Plain::default(); MAX_LANES]);
        self.run(
            #[inline(always)]
            || Element::load(self, stored, P::HEADROOM).canonical().store(&mut reduced, 1),
        );
        for (lane, number) in numbers.iter_mut().enumerate() {
            words::pack_into(number, reduced.iter().map(|line| line.0[lane]), LIMB_BITS);
        }
        numbers
    }

    fn scan(self, out: &mut [Stored], table: &[Stored], indexes: &Line) {
        window::scan::<S, LIMBS>(self.1.0, out.as_flattened_mut(), table.as_flattened(), indexes);
    }
}

impl<S: Simd, P: Reduction> field::Element<Modulo<P, Ifma<S>>> for Element<S, P> {
    type Wide = Wide<S, P>;

    #[inline(always)]
    fn load(Modulo(_, Ifma(s)): Modulo<P, Ifma<S>>, stored: &Stored, high: i64) -> Self {
        let mut limbs = [s.splat(0); LIMBS];
        unroll!(for i in 0..LIMBS => limbs[i] = s.load(&stored[i]));
        Self { s, prime: PhantomData, limbs, bounds: Bounds::carried::<P>(high) }
    }

    #[inline(always)]
    fn store(self, out: &mut Stored, high: i64) {
        assert!(self.bounds.weight == 1 && self.bounds.high <= high, "too large to store");
        unroll!(for i in 0..LIMBS => out[i] = self.s.store(self.limbs[i]));
    }

    #[inline(always)]
    fn square(self) -> Wide<S, P> {
        let (s, a) = (self.s, self.limbs);
        let mut limbs = [s.splat(0); 2 * LIMBS];
        unroll!(for i in 0..LIMBS => unroll!(for j in 0..LIMBS => if i < j {
            limbs[i + j] = s.add_low(limbs[i + j], a[i], a[j]);
            limbs[i + j + 1] = s.add_high(limbs[i + j + 1], a[i], a[j]);
        }));
        unroll!(for i in 0..LIMBS => {
            limbs[2 * i] = s.add_low(s.shift_left::<1>(limbs[2 * i]), a[i], a[i]);
            limbs[2 * i + 1] = s.add_high(s.shift_left::<1>(limbs[2 * i + 1]), a[i], a[i]);
        });
        Wide { s, prime: PhantomData, limbs, bounds: Bounds::of_product(self.bounds, self.bounds) }
    }

    /// Makes a factor: adds the multiple of `p` that rules out a negative value, then carries.
    #[inline(always)]
    fn carry(self) -> Self {
        let Self { s, mut limbs, bounds, .. } = self;
        let offset = -bounds.low.min(0);
        let Bounds { high, .. } = Bounds::new(0, bounds.high + offset, bounds.weight + offset + 1);
        unroll!(for i in 0..LIMBS => limbs[i] = s.add(limbs[i], s.splat(P::P[i] * offset as u64)));
        Self {
            s,
            prime: PhantomData,
            limbs: propagate(s, limbs),
            bounds: Bounds::carried::<P>(high),
        }
    }

    /// A congruent number in `0..=2p`, carried.
    #[inline(always)]
    fn fold(self) -> Self {
        let Self { s, mut limbs, bounds, .. } = self;
        let offset = 2 - bounds.low.min(0);
        assert!(bounds.weight + offset < 1 << 10, "too large to fold");
        unroll!(for i in 0..LIMBS => limbs[i] = s.add(limbs[i], s.splat(P::P[i] * offset as u64)));
        let limbs = P::fold(s, limbs);
        Self { s, prime: PhantomData, limbs: propagate(s, limbs), bounds: Bounds::carried::<P>(2) }
    }

    #[inline(always)]
    fn when(mut self, mask: &Line, otherwise: Self) -> Self {
        let (s, mask, a, b) = (self.s, self.s.load(mask), self.bounds, otherwise.bounds);
        unroll!(for i in 0..LIMBS => {
            self.limbs[i] = s.select(mask, self.limbs[i], otherwise.limbs[i]);
        });
        self.bounds = Bounds::new(a.low.min(b.low), a.high.max(b.high), a.weight.max(b.weight));
        self
    }
}

impl<S: Simd, P: Reduction> Element<S, P> {
    /// The congruent number below `p`. What `fold` leaves is strictly below `2p`.
    #[inline(always)]
    fn canonical(self) -> Self {
        let (s, folded) = (self.s, self.fold());
        let mut less = folded;
        unroll!(for i in 0..LIMBS => less.limbs[i] = s.sub(less.limbs[i], s.splat(P::P[i])));
        less.limbs = propagate(s, less.limbs);
        let negative = s.store(s.opaque(s.shift_right::<63>(less.limbs[4])));
        Self { bounds: Bounds::carried::<P>(1), ..folded.when(&negative, less) }
    }
}

/// Brings all limbs but the top one into `0..2^52`.
#[inline(always)]
fn propagate<S: Simd>(s: S, mut limbs: Limbs<S>) -> Limbs<S> {
    unroll!(for i in 0..LIMBS - 1 => {
        limbs[i + 1] = s.add(limbs[i + 1], s.shift_right::<LIMB>(limbs[i]));
        limbs[i] = s.and(limbs[i], s.splat(LIMB_MASK));
    });
    limbs
}

impl<S: Simd, P: Reduction> field::Wide<Modulo<P, Ifma<S>>> for Wide<S, P> {
    /// Montgomery's reduction: `(self + q·p)/R` for some `q` in `0..R`, not carried.
    #[inline(always)]
    fn reduce(self) -> Element<S, P> {
        let Self { s, limbs: mut t, bounds: Bounds { low, high, weight }, prime } = self;
        P::clear_low_half(s, &mut t);
        let (low, high) = (low.div_euclid(P::HEADROOM), (high + P::HEADROOM - 1) / P::HEADROOM + 1);
        let bounds = Bounds::new(low, high, weight + 7);
        Element { s, prime, limbs: [t[5], t[6], t[7], t[8], t[9]], bounds }
    }
}

impl<S: Simd, P: Reduction> Mul for Element<S, P> {
    type Output = Wide<S, P>;

    #[inline(always)]
    fn mul(self, other: Self) -> Wide<S, P> {
        let (s, a, b) = (self.s, self.limbs, other.limbs);
        // Separate sums for the two halves shorten the chains of dependent instructions.
        let (mut limbs, mut high) = ([s.splat(0); 2 * LIMBS], [s.splat(0); 2 * LIMBS]);
        unroll!(for i in 0..LIMBS => unroll!(for j in 0..LIMBS => {
            limbs[i + j] = s.add_low(limbs[i + j], a[i], b[j]);
            high[i + j + 1] = s.add_high(high[i + j + 1], a[i], b[j]);
        }));
        unroll!(for i in 0..2 * LIMBS => limbs[i] = s.add(limbs[i], high[i]));
        Wide { s, prime: PhantomData, limbs, bounds: Bounds::of_product(self.bounds, other.bounds) }
    }
}

impl<S: Simd, P: Reduction, const N: usize> Linear for Number<S, P, N> {}

impl<S: Simd, P: Reduction, const N: usize> Add for Number<S, P, N> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        let (a, b) = (self.bounds, other.bounds);
        unroll!(for i in 0..N => self.limbs[i] = self.s.add(self.limbs[i], other.limbs[i]));
        Self { bounds: Bounds::new(a.low + b.low, a.high + b.high, a.weight + b.weight), ..self }
    }
}

impl<S: Simd, P: Reduction, const N: usize> Sub for Number<S, P, N> {
    type Output = Self;

    #[inline(always)]
    fn sub(mut self, other: Self) -> Self {
        let (a, b) = (self.bounds, other.bounds);
        unroll!(for i in 0..N => self.limbs[i] = self.s.sub(self.limbs[i], other.limbs[i]));
        Self { bounds: Bounds::new(a.low - b.high, a.high - b.low, a.weight + b.weight), ..self }
    }
}
