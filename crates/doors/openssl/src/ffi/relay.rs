//! Ed25519 under OpenSSL's own name for it.
//!
//! OpenSSL 4 signs CMS without attributes with whichever `ED25519` it prefers, and never asks the
//! key's provider. So ours must be the preferred one, and then gets every Ed25519 key. It signs with
//! references, and relays all else to the default provider unchanged.

use std::ffi::{c_char, c_int};

use super::Param;
use super::abi::{Dispatch, dispatch};
use super::context::{self, Context, forward};
use super::keymgmt::Object;
use super::signature::{
    self, CLASS, DIGEST_SIGN, DIGEST_SIGN_INIT, DIGEST_VERIFY, DIGEST_VERIFY_INIT, SIGN, SIGN_INIT,
    VERIFY, VERIFY_INIT,
};
use crate::curve::Eddsa;
use crate::error::Error;

const SIGN_MESSAGE_INIT: c_int = 27;
const VERIFY_MESSAGE_INIT: c_int = 30;

pub(super) const FUNCTIONS: &[Dispatch] = &dispatch![
    CLASS.new => context::new::<Eddsa>,
    CLASS.free => context::free::<Eddsa>,
    CLASS.duplicate => context::duplicate::<Eddsa>,
    CLASS.get => context::get::<Eddsa>,
    CLASS.gettable => context::gettable::<Eddsa>,
    CLASS.set => context::set::<Eddsa>,
    CLASS.settable => context::settable::<Eddsa>,
    SIGN_INIT => sign_init::<SIGN_INIT>,
    SIGN_MESSAGE_INIT => sign_init::<SIGN_MESSAGE_INIT>,
    SIGN => sign::<SIGN>,
    DIGEST_SIGN_INIT => digest_sign_init,
    DIGEST_SIGN => sign::<DIGEST_SIGN>,
    VERIFY_INIT => signature::verify_init::<Eddsa, VERIFY_INIT>,
    VERIFY_MESSAGE_INIT => signature::verify_init::<Eddsa, VERIFY_MESSAGE_INIT>,
    VERIFY => signature::verify::<Eddsa, VERIFY>,
    DIGEST_VERIFY_INIT => signature::digest_verify_init::<Eddsa>,
    DIGEST_VERIFY => signature::verify::<Eddsa, DIGEST_VERIFY>,
];

unsafe extern "C" fn sign_init<const ID: c_int>(
    context: &mut Context<Eddsa>,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type, with that provider's own key.
    unsafe {
        if context.has_ordinary_key(object) {
            return context.start_public(&CLASS, object, |to| forward!(to, ID, to.key(), params));
        }
        context.start_private(object, params, |_| match ID {
            SIGN_MESSAGE_INIT => Ok(()),
            _ => Err(Error::unsupported("signing a digest with Ed25519")),
        })
    }
}

unsafe extern "C" fn digest_sign_init(
    context: &mut Context<Eddsa>,
    hash: *const c_char,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type, with that provider's own key.
    unsafe {
        match context.has_ordinary_key(object) {
            true => context.start_public(&CLASS, object, |to| {
                forward!(to, DIGEST_SIGN_INIT, hash, to.key(), params)
            }),
            false => signature::one_shot_init(context, hash, object, params),
        }
    }
}

unsafe extern "C" fn sign<const ID: c_int>(
    context: &mut Context<Eddsa>,
    out: *mut u8,
    out_len: *mut usize,
    capacity: usize,
    input: *const u8,
    len: usize,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type.
    unsafe {
        match context.has_ordinary_key(None) {
            true => context.public(|to| forward!(to, ID, out, out_len, capacity, input, len)),
            false => signature::sign(context, out, out_len, capacity, input, len),
        }
    }
}
