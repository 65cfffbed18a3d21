//! Modular arithmetic and the curve [`p256`]: vector kernels for x86-64 and their portable twins.
//!
//! A [`Modulus`], a [`Residue`] or an [`Exponent`] may be secret, though not its size. All are wiped
//! on drop, and only [`Modulus::invert_public`] takes a time that depends on their values.
//!
//! ```
//! use quorate_math::{Exponent, Modulus};
//!
//! let prime = Modulus::new(&(u64::MAX - 58).to_be_bytes())?;
//! let order = Exponent::new(&(u64::MAX - 59).to_be_bytes(), 64)?;
//! assert_eq!(prime.pow_secret(&prime.residue(&[7])?, &order), prime.one());
//! # Ok::<(), quorate_math::Error>(())
//! ```

mod aws_lc;
pub mod curve25519;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod curves;
mod engine;
mod exponent;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod fma;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod ifma;
mod inverse;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod modexp;
mod modulus;
pub mod nist;
pub mod p256;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod vector;
mod words;

pub use engine::{Engine, Power};
pub use exponent::Exponent;
pub use modulus::{Factor, Modulus, Residue};

/// A number that is outside the range of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("a modulus must have {} to {} bits", Modulus::MIN_BITS, Modulus::MAX_BITS)]
    ModulusSize,
    #[error("a modulus must be odd")]
    EvenModulus,
    #[error("the number is not below the modulus")]
    NotReduced,
    #[error("an exponent may have at most {} bits", Exponent::MAX_BITS)]
    ExponentSize,
    #[error("the exponent is longer than its stated size")]
    ExponentOverflow,
}
