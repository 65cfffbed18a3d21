//! Arithmetic on numbers in memory, for the steps around a ladder. Each call is a kernel of its own.

use super::field::{Element, Field, MAX_LANES, Plain, Wide};

/// The bounds on an operand and on a result.
pub(super) const OPERAND_HIGH: i64 = 3;
pub(super) const HIGH: i64 = 2;

pub(super) const ONE: Plain = [1, 0, 0, 0];

/// The same number in every lane, as it is.
pub(super) fn constant<F: Field>(f: F, number: Plain) -> F::Stored {
    f.interleave(|_| number)
}

/// A number for each lane, in Montgomery form.
pub(super) fn import<F: Field>(f: F, of_lane: impl Fn(usize) -> Plain) -> F::Stored {
    product(f, &f.interleave(of_lane), &constant(f, F::R_SQUARED))
}

/// Each lane's number, out of Montgomery form and below `p`.
pub(super) fn export<F: Field>(f: F, a: &F::Stored) -> [Plain; MAX_LANES] {
    f.canonical(&product(f, a, &constant(f, ONE)))
}

pub(super) fn is_zero<F: Field>(f: F, a: &F::Stored) -> [bool; MAX_LANES] {
    f.canonical(a).map(|[a, b, c, d]| a | b | c | d == 0)
}

/// Defines functions that store a formula of two numbers.
macro_rules! binary {
    ($($name:ident($a:ident, $b:ident) = $formula:expr;)*) => {$(
        pub(super) fn $name<F: Field>(f: F, a: &F::Stored, b: &F::Stored) -> F::Stored {
            let mut out = F::Stored::default();
            f.run(
                #[inline(always)]
                || {
                    let ($a, $b) = (load(f, a), load(f, b));
                    $formula.store(&mut out, HIGH);
                },
            );
            out
        }
    )*};
}

binary! {
    product(a, b) = (a * b).finish();
    sum(a, b) = (a + b).fold();
    difference(a, b) = (a - b).fold();
}

/// `a` in the lanes where `mask` is all ones, and `b` elsewhere.
pub(super) fn select<F: Field>(f: F, mask: &F::Line, a: &F::Stored, b: &F::Stored) -> F::Stored {
    let mut out = F::Stored::default();
    f.run(
        #[inline(always)]
        || load(f, a).when(mask, load(f, b)).store(&mut out, OPERAND_HIGH),
    );
    out
}

/// Appends `bits` to the exponent of `power`: squares it so often, and multiplies by `low`.
pub(super) fn append<F: Field>(f: F, power: &F::Stored, bits: usize, low: &F::Stored) -> F::Stored {
    let mut out = *power;
    f.run(
        #[inline(always)]
        || {
            for _ in 0..bits {
                load(f, &out).square().finish().store(&mut out, HIGH);
            }
        },
    );
    product(f, &out, low)
}

#[inline(always)]
fn load<F: Field>(f: F, stored: &F::Stored) -> F::Element {
    F::Element::load(f, stored, OPERAND_HIGH)
}
