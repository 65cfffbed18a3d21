//! Each fuzz target's seeds, and the properties that it checks of any input.
//!
//! The workspace builds this library too, as a test, so that it is linted and keeps working.

// Only a debug build has the hooks by which some targets speak for a node.
#![cfg(debug_assertions)]
#![deny(unsafe_code)]

pub mod audit;
pub mod aws;
pub mod backup;
pub mod catalog;
pub mod doors;
pub mod epochs;
pub mod key_files;
pub mod local;
pub mod multiplication;
pub mod objects;
#[allow(unsafe_code)]
pub mod pkcs11;
pub mod policy;
#[allow(unsafe_code)]
pub mod provider;
pub mod raft;
pub mod rounds;
pub mod seal;
pub mod sharings;
pub mod strings;
pub mod wireguard;

mod buffer;
mod files;
mod mock_agent;
mod script;
#[cfg(test)]
mod tests;

use std::fmt::Debug;

pub use files::plant;

/// Declares the program for one of the modules here.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::plant(stringify!($name), $crate::$name::seeds()),
            |bytes: &[u8]| { $crate::$name::check(bytes); }
        );
    };
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}

/// Checks that what has parsed is written in a form that reads as the same.
#[track_caller]
fn assert_rereads<T: Debug + PartialEq>(parsed: Option<T>, reread: impl Fn(&T) -> Option<T>) {
    if let Some(value) = parsed {
        assert_eq!(reread(&value), Some(value));
    }
}
