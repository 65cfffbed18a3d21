//! OpenSSL's provider interface, as provider(7) and `core_dispatch.h` describe it.
//!
//! Entry points take references and boxes where OpenSSL passes back a pointer that we gave it. It
//! keeps the provider loaded while any of our objects lives, hence `&'static Provider`. Whatever
//! could panic runs inside `Provider::attempt`.

mod abi;
mod cipher;
mod context;
mod decoder;
mod delegate;
mod exchange;
mod jobs;
mod keymgmt;
mod old_hosts;
mod param;
mod provider;
mod relay;
mod signature;

use std::ffi::c_int;

use abi::{Algorithm, operation};
pub(crate) use jobs::Jobs;
pub(crate) use param::{Kind, Param};

use crate::curve::{self, Ec, Ed25519, X25519};
use crate::operation::KeyType;
use crate::rsa::{self, Rsa, RsaPss};

/// All that the provider offers. A type of key has one entry in each list that applies to it.
fn algorithms(operation: c_int, relays: bool) -> Option<&'static [Algorithm]> {
    const KEYS: &[Algorithm] = &[
        Algorithm::new(Rsa::NAME, &keymgmt::functions::<Rsa>()),
        Algorithm::new(RsaPss::NAME, &keymgmt::functions::<RsaPss>()),
        Algorithm::new(Ec::NAME, &keymgmt::functions::<Ec>()),
        Algorithm::new(X25519::NAME, &keymgmt::functions::<X25519>()),
        Algorithm::new(Ed25519::NAME, &keymgmt::functions::<Ed25519>()),
        Algorithm::END,
    ];
    const DECODERS: &[Algorithm] = &[
        Algorithm::decoder(Rsa::DECODER_NAMES, &decoder::functions::<Rsa>()),
        Algorithm::decoder(RsaPss::DECODER_NAMES, &decoder::functions::<RsaPss>()),
        Algorithm::decoder(Ec::DECODER_NAMES, &decoder::functions::<Ec>()),
        Algorithm::decoder(X25519::DECODER_NAMES, &decoder::functions::<X25519>()),
        Algorithm::decoder(Ed25519::DECODER_NAMES, &decoder::functions::<Ed25519>()),
        Algorithm::END,
    ];
    const EXCHANGES: &[Algorithm] = &[
        Algorithm::new(Ec::OPERATION_NAME, &exchange::functions::<curve::Derive>()),
        Algorithm::new(X25519::OPERATION_NAME, &exchange::functions::<curve::Derive>()),
        Algorithm::END,
    ];
    const SIGNATURES: &[Algorithm] = &[
        Algorithm::relay(Ed25519::NAME, relay::FUNCTIONS),
        Algorithm::new(Rsa::OPERATION_NAME, &signature::functions::<rsa::Sign>()),
        Algorithm::new(Ec::OPERATION_NAME, &signature::functions::<curve::Ecdsa>()),
        Algorithm::new(Ed25519::OPERATION_NAME, &signature::one_shot_functions::<curve::Eddsa>()),
        Algorithm::END,
    ];
    const CIPHERS: &[Algorithm] = &[
        Algorithm::new(Rsa::OPERATION_NAME, &cipher::functions::<rsa::Decrypt>()),
        Algorithm::END,
    ];
    match operation {
        operation::KEYMGMT => Some(KEYS),
        operation::DECODER => Some(DECODERS),
        operation::KEYEXCH => Some(EXCHANGES),
        operation::SIGNATURE => Some(if relays { SIGNATURES } else { &SIGNATURES[1..] }),
        operation::ASYM_CIPHER => Some(CIPHERS),
        _ => None,
    }
}
