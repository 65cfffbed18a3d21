//! Keeps shares fresh, recoverable and where the catalog wants them, whatever the key type.
//!
//! `docs/design/epochs.md` gives the protocol, its sources and the argument for its safety.

mod clock;
mod counts;
pub mod dealer;
mod disk;
mod error;
mod folder;
mod freshness;
#[cfg(debug_assertions)]
#[doc(hidden)]
pub mod fuzzing;
pub mod generation;
mod gossip;
mod handover;
mod hsm;
mod keyring;
mod link;
mod manager;
mod message;
mod open_runs;
mod primitives;
mod record;
mod recovery;
mod report;
mod roster;
mod round;
#[cfg(test)]
mod simulation;
mod state;
mod store;
mod upkeep;
mod view;
mod witness;

pub use disk::Disk;
pub use error::Error;
pub use handover::seal_whole_key;
pub use hsm::Hsm;
pub use keyring::Keyring;
pub use link::{LinkPublic, reset_link};
pub use manager::EpochManager;
pub use report::{Alarm, Certified, Holding, KeyReport, Output, Report};
pub use roster::{Admission, KeyPlan, Placement, Roster, RosterUpdate, Succession};
pub use witness::HeadStatement;
