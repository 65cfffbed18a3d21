//! A node's audit log: JSON lines, each with the hash of the one before, and signed checkpoints.
//!
//! `docs/operate/audit.md` gives the format, and what it proves.

#![forbid(unsafe_code)]

mod checkpoint;
mod files;
mod kept;
mod line;
mod log;
mod merge;
mod search;
#[cfg(test)]
mod tests;
mod use_id;
mod verify;
mod witness;
mod writer;

pub use crate::checkpoint::Checkpoint;
pub use crate::files::folder_of;
pub use crate::line::{Entry, Event, Line};
pub use crate::log::Log;
pub use crate::merge::{Merged, Merger};
pub use crate::search::search;
pub use crate::use_id::{Salt, UseId};
pub use crate::verify::{Flaw, Soundness, verify};
pub use crate::witness::Witness;
