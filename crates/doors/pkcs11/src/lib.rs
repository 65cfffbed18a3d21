//! The PKCS#11 module: one token, whose objects are the keys of a PIN and whose work the agent does.
//!
//! `ffi` turns the host's pointers into slices and back, and holds all unsafe code. `state` has all
//! that outlives a call, under one lock. The modules for the standard's functions (`login`,
//! `search`, `operation` and `derive`) take what they need from it, and then call the agent.
//!
//! Sections cited in this crate are those of PKCS#11 2.40, whose interface it offers.

#[cfg(panic = "abort")]
compile_error!("the module must be able to catch a panic, which would otherwise end its host");

mod agent;
mod certificate;
mod derive;
mod digest;
#[allow(unsafe_code)]
mod ffi;
#[doc(hidden)]
pub mod fuzzing;
mod handles;
mod hash;
mod host;
mod info;
mod key;
mod login;
mod mechanism;
mod object;
mod operation;
mod scheme;
mod search;
mod secret;
mod state;
mod template;

/// An error is the code that the host gets.
type Result<T = ()> = std::result::Result<T, cryptoki_sys::CK_RV>;
