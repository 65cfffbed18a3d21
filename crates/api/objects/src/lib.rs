//! Encrypting, decrypting, updating and inspecting files, folder trees and buckets.
//!
//! Everything here blocks, and all but [`write`] must run on a blocking thread of a Tokio runtime. A tree is walked
//! once, a batch at a time, so memory does not grow with it. One bad file fails alone.

#![forbid(unsafe_code)]

mod batch;
mod bucket;
mod changed;
mod decrypt;
mod disk;
mod encrypt;
mod error;
mod inspect;
mod irreplaceable;
mod keying;
mod names;
mod output;
mod place;
mod survey;
mod transfer;
mod tree;
mod unfinished;
mod update;

pub use batch::Observer;
pub use bucket::{Credentials, abort_uploads};
pub use decrypt::{Decrypting, Span, decrypt};
pub use disk::Trust;
pub use encrypt::{Encrypting, encrypt};
pub use error::Error;
pub use inspect::{Census, Need};
pub use irreplaceable::Irreplaceable;
pub use keying::Keying;
pub use output::{finish_stdout, write};
pub use place::Place;
pub use transfer::{Binding, Totals, Transfer};
pub use unfinished::abandon_files;
pub use update::Tally;
