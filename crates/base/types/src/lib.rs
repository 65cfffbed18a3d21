//! Key types, hashes, paddings and OIDs, small enough for the C modules.
//!
//! Match on these enums with no catch-all, so that a new variant fails to compile wherever it
//! needs thought.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod asn1;
mod hash;
mod key_type;
pub mod oid;
mod padding;
mod restriction;
mod text;

pub use hash::Hash;
pub use key_type::{Curve, KeyType, SignatureAlgorithm};
pub use padding::{DecryptPadding, SignPadding};
pub use restriction::{PssParameters, RsaRestriction};
pub use text::{abridged, printable};
