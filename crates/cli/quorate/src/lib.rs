//! The `quorate` command.
//!
//! It is a library only so that `tools/bench` can share its parts. Applications use
//! `quorate-client`.

#![forbid(unsafe_code)]

pub mod cli;
pub mod commands;
mod conclusion;
mod context;
pub mod failure;
pub mod libraries;
pub mod logging;
pub mod pkcs11;
pub mod process;
mod reference_file;
pub mod signature;
pub mod streams;
mod terminal;
