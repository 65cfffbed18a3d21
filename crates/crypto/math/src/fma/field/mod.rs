//! Four numbers modulo a prime, each in six signed limbs.

mod curve25519;
mod p256;
#[cfg(test)]
mod tests;

use std::array;
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use super::Fma;
use super::floats::{Floats, LANES, Line};
use super::limbs::to_integer;
use crate::curves::field::{Element, Field, Linear, MAX_LANES, Modulo, Plain, Wide};
use crate::modexp::window;
use crate::vector::{Vectors, unroll};
use crate::words;

const LIMBS: usize = 6;
/// The formulas' bounds on stored numbers count in this many products.
const STORED_UNIT: i64 = 4;
/// A factor may be as large as this many products.
const MAX_SIZE: i64 = 64;

type Stored = [Line; LIMBS];
type Limbs<S> = [<S as Vectors>::Vector; LIMBS];

/// What depends on the prime.
pub(crate) trait Reduction: Copy {
    /// As for [`Field`].
    const MIN_POINTS: usize;
    const R_SQUARED: Plain;
    /// The lowest bit of each limb, and then the length of `p`.
    const STARTS: [usize; LIMBS + 1];
    const P: [i64; LIMBS];
    /// The greatest weight of a factor, and the greatest product of two factors' weights.
    const MAX_WEIGHTS: [u32; 2];
    /// Whether the top limb carries into the lowest, which leaves a number no larger than a product.
    const CARRY_WRAPS: bool;

    /// The power of two that a limb is stored times.
    fn scale(limb: usize) -> f64;
    /// `a·b/R`, carried.
    fn product<S: Floats, const IS_SQUARE: bool>(s: S, a: &Stored, b: &Stored) -> Limbs<S>;
    /// Moves each carry up by one limb, all at once.
    fn carried<S: Floats>(s: S, limbs: Limbs<S>) -> Limbs<S>;
}

#[derive(Clone, Copy)]
pub(crate) struct Number<S: Floats, P> {
    s: S,
    prime: PhantomData<P>,
    limbs: Limbs<S>,
    /// No limb is larger than this many carried ones, which are half their radix and a small carry.
    weight: u32,
    /// The value is no larger than this many products.
    size: i64,
}

impl<S: Floats, P: Reduction> Field for Modulo<P, Fma<S>> {
    type Prime = P;
    type Line = Line;
    type Stored = Stored;
    type Element = Number<S, P>;

    const MIN_POINTS: usize = P::MIN_POINTS;
    const R_SQUARED: Plain = P::R_SQUARED;

    #[inline(always)]
    fn run(self, kernel: impl FnOnce()) {
        self.1.0.run(kernel);
    }

    fn interleave(self, of_lane: impl Fn(usize) -> Plain) -> Stored {
        let numbers: [Plain; LANES] = array::from_fn(of_lane);
        let mut stored = array::from_fn(|i| {
            let limb = |number: Plain| words::field(&number, P::STARTS[i], width::<P>(i)) as i64;
            Line(numbers.map(|number| (limb(number) as f64 * P::scale(i)).to_bits()))
        });
        self.run(
            #[inline(always)]
            || Number::load(self, &stored, 0).fold().store(&mut stored, 1),
        );
        stored
    }

    fn canonical(self, stored: &Stored) -> [Plain; MAX_LANES] {
        let mut numbers = [Plain::default(); MAX_LANES];
        for (lane, number) in numbers[..LANES].iter_mut().enumerate() {
            let limb = |i: usize| f64::from_bits(stored[i].0[lane]) * (1.0 / P::scale(i));
            let mut limbs = array::from_fn(|i| to_integer(limb(i).to_bits()));
            // The bits above `p`'s, and one more, leave a value between `-2p` and `p`.
            limbs = less_multiple::<P>(limbs, (limbs[LIMBS - 1] >> width::<P>(LIMBS - 1)) + 1);
            for _ in 0..2 {
                limbs = less_multiple::<P>(limbs, black_box(limbs[LIMBS - 1] >> 63));
            }
            for (limb, start) in limbs.into_iter().zip(P::STARTS) {
                words::deposit(number, start, limb as u64);
            }
        }
        numbers
    }

    fn scan(self, out: &mut [Stored], table: &[Stored], indexes: &Line) {
        window::scan::<S, LIMBS>(self.1.0, out.as_flattened_mut(), table.as_flattened(), indexes);
    }
}

fn width<P: Reduction>(limb: usize) -> usize {
    P::STARTS[limb + 1] - P::STARTS[limb]
}

/// Subtracts `multiple·p`, and leaves no limb but the top one negative or too wide.
fn less_multiple<P: Reduction>(limbs: [i64; LIMBS], multiple: i64) -> [i64; LIMBS] {
    let mut limbs: [i64; LIMBS] = array::from_fn(|i| limbs[i] - multiple * P::P[i]);
    for i in 0..LIMBS - 1 {
        limbs[i + 1] += limbs[i] >> width::<P>(i);
        limbs[i] &= (1 << width::<P>(i)) - 1;
    }
    limbs
}

impl<S: Floats, P: Reduction> Element<Modulo<P, Fma<S>>> for Number<S, P> {
    /// A product is reduced at once, since its columns have no room for sums.
    type Wide = Self;

    #[inline(always)]
    fn load(Modulo(_, Fma(s)): Modulo<P, Fma<S>>, stored: &Stored, high: i64) -> Self {
        Self { s, prime: PhantomData, limbs: load(s, stored), weight: 1, size: high * STORED_UNIT }
    }

    #[inline(always)]
    fn store(self, out: &mut Stored, high: i64) {
        assert!(self.size <= high * STORED_UNIT, "too large to store");
        let limbs = if self.weight > 1 { P::carried(self.s, self.limbs) } else { self.limbs };
        *out = store(self.s, limbs);
    }

    #[inline(always)]
    fn square(self) -> Self {
        self.product::<true>(self)
    }

    #[inline(always)]
    fn carry(self) -> Self {
        if self.weight > P::MAX_WEIGHTS[0] { self.fold() } else { self }
    }

    #[inline(always)]
    fn fold(self) -> Self {
        let size = if P::CARRY_WRAPS { 1 } else { self.size };
        Self { limbs: P::carried(self.s, self.limbs), weight: 1, size, ..self }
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

impl<S: Floats, P: Reduction> Number<S, P> {
    #[inline(always)]
    fn product<const IS_SQUARE: bool>(self, other: Self) -> Self {
        assert!(self.weight * other.weight <= P::MAX_WEIGHTS[1], "a factor was not carried");
        assert!(self.size.max(other.size) <= MAX_SIZE, "a factor is too large");
        let (s, mut out) = (self.s, Stored::default());
        let (a, b) = (store(s, self.limbs), store(s, other.limbs));
        // As a function of its own it keeps the formulas within the CPU's instruction caches.
        s.run(
            #[inline(always)]
            || out = store(s, P::product::<S, IS_SQUARE>(s, &a, if IS_SQUARE { &a } else { &b })),
        );
        Self { limbs: load(s, &out), weight: 1, size: 1, ..self }
    }

    #[inline(always)]
    fn combined(self, other: Self, limbs: Limbs<S>) -> Self {
        assert!(self.weight + other.weight < 64, "a limb could be rounded");
        Self { limbs, weight: self.weight + other.weight, size: self.size + other.size, ..self }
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

impl<S: Floats, P: Reduction> Wide<Modulo<P, Fma<S>>> for Number<S, P> {
    #[inline(always)]
    fn reduce(self) -> Self {
        self
    }
}

impl<S: Floats, P: Reduction> Linear for Number<S, P> {}

impl<S: Floats, P: Reduction> Mul for Number<S, P> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.product::<false>(other)
    }
}

impl<S: Floats, P: Reduction> Add for Number<S, P> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let mut limbs = self.limbs;
        unroll!(for i in 0..LIMBS => limbs[i] = self.s.sum(limbs[i], other.limbs[i]));
        self.combined(other, limbs)
    }
}

impl<S: Floats, P: Reduction> Sub for Number<S, P> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let mut limbs = self.limbs;
        unroll!(for i in 0..LIMBS => limbs[i] = self.s.difference(limbs[i], other.limbs[i]));
        self.combined(other, limbs)
    }
}
