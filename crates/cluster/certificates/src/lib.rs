//! Keys' certificates: what they say, when they end, and their renewals.
//!
//! Admins attach a chain in the catalog. A client with a grant may renew it, and nodes and clients
//! keep that renewal beside the catalog, by the rules in `docs/design/renewals.md`.

#![forbid(unsafe_code)]

mod certificate;
mod exchange;
mod expiry;
mod rule;
mod store;
#[cfg(test)]
mod tests;

pub use self::certificate::Certificate;
pub use self::exchange::{MAX_BATCH, Report};
pub use self::expiry::{Expiring, Expiry, expiries};
pub use self::rule::Unfit;
pub use self::store::{Checked, Renewals};
