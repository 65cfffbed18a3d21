//! Splitting a scalar `k` into a short random `c` and `k/c` (Trichina and Bellezza, "Implementation of
//! elliptic curve cryptography with built-in counter measures against side channel attacks", 2002).
//!
//! A run of equal digits feeds the multipliers the same values step after step, which Zen 5 shows
//! in its time although the instructions are the same. The digits of `k/c` change from call to call.

use std::sync::LazyLock;

use curve25519_dalek::Scalar;
use zeroize::Zeroizing;

use crate::aws_lc;
use crate::curves::ladder::WINDOW;

/// The ladder's steps for a blind.
pub(super) const DIGITS: usize = 2;
/// The blinds are the odd numbers of the greatest length that so many steps serve.
const COUNT: usize = 1 << (WINDOW * DIGITS - 1);

pub(super) struct Blind {
    pub(super) factor: u64,
    inverse: Scalar,
}

impl Blind {
    pub(super) fn random() -> Self {
        Self::at(usize::from(u16::from_le_bytes(aws_lc::random())) % COUNT)
    }

    /// An observer of the cache may learn `index`, and then still faces a constant-time ladder.
    fn at(index: usize) -> Self {
        static INVERSES: LazyLock<[Scalar; COUNT]> = LazyLock::new(|| {
            let mut numbers = std::array::from_fn(|index| factor(index).into());
            Scalar::invert_batch(&mut numbers);
            numbers
        });
        Self { factor: factor(index), inverse: INVERSES[index] }
    }

    /// `k/c` modulo the order. Both are little-endian.
    pub(super) fn divide(&self, k: &[u8; 32]) -> Zeroizing<[u8; 32]> {
        let k = Zeroizing::new(Scalar::from_bytes_mod_order(*k));
        Zeroizing::new(Zeroizing::new(*k * self.inverse).to_bytes())
    }
}

fn factor(index: usize) -> u64 {
    2 * (COUNT + index) as u64 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_blind_suits_the_short_ladder_and_is_undone() {
        let k = [0xff; 32];
        for blind in (0..COUNT).map(Blind::at) {
            assert_eq!((blind.factor % 2, blind.factor >> (WINDOW * DIGITS)), (1, 1));
            let quotient = Scalar::from_bytes_mod_order(*blind.divide(&k));
            assert_eq!(quotient * Scalar::from(blind.factor), Scalar::from_bytes_mod_order(k));
        }
    }
}
