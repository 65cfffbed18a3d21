//! The agent's socket protocol, reference files and a small blocking client.
//!
//! This crate runs inside other people's programs, so it starts no thread, reads no file and
//! raises no signal.

#![forbid(unsafe_code)]

mod address;
mod age;
mod client;
mod config;
mod connection;
mod error;
pub mod frame;
#[doc(hidden)]
pub mod fuzzing;
mod listing;
mod message;
mod pin;
mod reference;
mod short_pin;
mod whole;

pub use address::Address;
pub use client::{Client, InFlight};
pub use config::openssl_config;
pub use error::Error;
pub use listing::{KeyInfo, KeyPage, KeyQuery, KeyUses};
pub use message::{
    AccessToken, MAX_BATCH, MAX_MESSAGE_LEN, Operation, Peer, Refusal, RefusalKind, Request,
    Response,
};
pub use pin::Pin;
pub use quorate_types::{DecryptPadding, Hash};
pub use reference::Reference;
pub use whole::{KeptMessage, Whole, sign};
