//! Keys on elliptic curves: Shamir shares with Feldman commitments, and Diffie-Hellman on them.
//!
//! A caller blinds its [`Peer`]s in an [`Exchange`], each node multiplies the points by its
//! [`Share`] in [`evaluate`], and [`PublicKey::combine`] turns `k` such partials into verified
//! secrets. Groups are written additively, with generator `G`. `docs/design/curves.md` gives the
//! schemes step by step.

mod combine;
mod commitments;
mod confined;
mod error;
mod exchange;
mod generation;
mod group;
mod key;
mod modular;
mod oprf;
mod product;
mod proof;
mod recovery;
mod scalar;
mod scheme;
mod share;
mod sharing;
pub mod signing;
mod spki;
mod storage;
mod whole;

pub use combine::Agreed;
pub use error::Error;
pub use exchange::{Exchange, MAX_BATCH, Peer};
pub use key::{CurveKeys, PublicKey};
pub use oprf::{MAX_OPRF_INPUT_LEN, Suite};
pub use quorate_types::Curve;
pub use share::{Share, evaluate};
pub use storage::{Delta, Unwrapping};
