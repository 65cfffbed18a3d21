//! A node's pool of engines, which check each other, and its HSMs. See `docs/operate/engines.md`.
//!
//! Every call blocks. An engine on the CPU runs on the caller's thread, and an HSM on threads of
//! its own, so that one that hangs holds its caller only until a timeout.

#![forbid(unsafe_code)]

mod arithmetic;
mod confined;
mod cross_check;
#[cfg(any(test, debug_assertions))]
mod faulty;
mod hsm;
mod member;
mod pool;
mod reference;
mod resident;
mod scheduler;
mod self_test;
#[cfg(test)]
mod tests;

pub use cross_check::{Fraction, Scrutiny};
pub use hsm::{Hsm, HsmConfig, HsmError, Unfit};
pub use member::{Report, State};
pub use pool::{Pool, Settings, StartError};
pub use resident::{HsmTask, Unserved};
pub use scheduler::Withheld;
