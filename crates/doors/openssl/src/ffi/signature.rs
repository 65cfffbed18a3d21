//! provider-signature(7).

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};

use super::Param;
use super::abi::{self, Dispatch, dispatch, operation};
use super::context::{self, Class, Context, forward};
use super::keymgmt::Object;
use crate::error::Error;
use crate::operation::{DigestSigner, Signer};

pub(super) const CLASS: Class = Class {
    operation: operation::SIGNATURE,
    new: 1,
    free: 16,
    duplicate: 17,
    get: 18,
    gettable: 19,
    set: 20,
    settable: 21,
};
pub(super) const SIGN_INIT: c_int = 2;
pub(super) const SIGN: c_int = 3;
pub(super) const VERIFY_INIT: c_int = 4;
pub(super) const VERIFY: c_int = 5;
const VERIFY_RECOVER_INIT: c_int = 6;
const VERIFY_RECOVER: c_int = 7;
pub(super) const DIGEST_SIGN_INIT: c_int = 8;
const DIGEST_SIGN_UPDATE: c_int = 9;
const DIGEST_SIGN_FINAL: c_int = 10;
pub(super) const DIGEST_SIGN: c_int = 11;
pub(super) const DIGEST_VERIFY_INIT: c_int = 12;
const DIGEST_VERIFY_UPDATE: c_int = 13;
const DIGEST_VERIFY_FINAL: c_int = 14;
pub(super) const DIGEST_VERIFY: c_int = 15;

pub(super) const fn functions<S: DigestSigner>() -> [Dispatch; 20] {
    dispatch![
        CLASS.new => context::new::<S>,
        CLASS.free => context::free::<S>,
        CLASS.duplicate => context::duplicate::<S>,
        CLASS.get => context::get::<S>,
        CLASS.gettable => context::gettable::<S>,
        CLASS.set => context::set::<S>,
        CLASS.settable => context::settable::<S>,
        SIGN_INIT => context::init_private::<S>,
        SIGN => sign::<S>,
        DIGEST_SIGN_INIT => digest_sign_init::<S>,
        DIGEST_SIGN_UPDATE => digest_sign_update::<S>,
        DIGEST_SIGN_FINAL => digest_sign_final::<S>,
        VERIFY_INIT => verify_init::<S, VERIFY_INIT>,
        VERIFY => verify::<S, VERIFY>,
        VERIFY_RECOVER_INIT => verify_init::<S, VERIFY_RECOVER_INIT>,
        VERIFY_RECOVER => context::transform_public::<S, VERIFY_RECOVER>,
        DIGEST_VERIFY_INIT => digest_verify_init::<S>,
        DIGEST_VERIFY_UPDATE => digest_verify_step::<S, DIGEST_VERIFY_UPDATE>,
        DIGEST_VERIFY_FINAL => digest_verify_step::<S, DIGEST_VERIFY_FINAL>,
    ]
}

/// The functions of a signature that takes its message whole. OpenSSL still calls that a digest
/// operation.
pub(super) const fn one_shot_functions<S: Signer>() -> [Dispatch; 12] {
    dispatch![
        CLASS.new => context::new::<S>,
        CLASS.free => context::free::<S>,
        CLASS.duplicate => context::duplicate::<S>,
        CLASS.get => context::get::<S>,
        CLASS.gettable => context::gettable::<S>,
        CLASS.set => context::set::<S>,
        CLASS.settable => context::settable::<S>,
        DIGEST_SIGN_INIT => one_shot_init::<S>,
        DIGEST_SIGN => sign::<S>,
        DIGEST_VERIFY_INIT => digest_verify_init::<S>,
        DIGEST_VERIFY => verify::<S, DIGEST_VERIFY>,
    ]
}

pub(super) unsafe extern "C" fn sign<S: Signer>(
    context: &mut Context<S>,
    out: *mut u8,
    out_len: *mut usize,
    capacity: usize,
    input: *const u8,
    input_len: usize,
) -> c_int {
    // SAFETY: OpenSSL passes buffers of the stated sizes.
    context.private(|key, signer| unsafe {
        let sign = || signer.sign(key, abi::array(input, input_len), None);
        abi::output((out, out_len, capacity), key.public.max_len, sign)
    })
}

unsafe extern "C" fn digest_sign_init<S: DigestSigner>(
    context: &mut Context<S>,
    hash: *const c_char,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL passes a C string and a parameter array, either of which may be null.
    unsafe {
        let hash = hash_name(hash);
        context.start_private(object, params, |signer| signer.hashing().start(hash.as_deref()))
    }
}

pub(super) unsafe extern "C" fn one_shot_init<S: Signer>(
    context: &mut Context<S>,
    hash: *const c_char,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL passes a C string and a parameter array, either of which may be null.
    unsafe {
        context.start_private(object, params, |_| match hash_name(hash) {
            Some(name) => Err(Error::invalid(format!("this key takes no hash, not even {name:?}"))),
            None => Ok(()),
        })
    }
}

/// # Safety
/// `name` is null or a C string that outlives `'a`.
unsafe fn hash_name<'a>(name: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    name.filter(|name| !name.is_empty())
}

unsafe extern "C" fn digest_sign_update<S: DigestSigner>(
    context: &mut Context<S>,
    piece: *const u8,
    len: usize,
) -> c_int {
    // SAFETY: OpenSSL passes a buffer of that size.
    context.private(|_, signer| signer.hashing().update(unsafe { abi::array(piece, len) }))
}

unsafe extern "C" fn digest_sign_final<S: DigestSigner>(
    context: &mut Context<S>,
    out: *mut u8,
    out_len: *mut usize,
    capacity: usize,
) -> c_int {
    // SAFETY: OpenSSL passes a buffer of that size.
    context.private(|key, signer| unsafe {
        let hashing = signer.hashing().clone();
        let sign = || hashing.digest().and_then(|(digest, whole)| signer.sign(key, &digest, whole));
        abi::output((out, out_len, capacity), key.public.max_len, sign)
    })
}

pub(super) unsafe extern "C" fn verify_init<S: Signer, const ID: c_int>(
    context: &mut Context<S>,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type, with that provider's own key.
    context.start_public(&CLASS, object, |to| unsafe { forward!(to, ID, to.key(), params) })
}

pub(super) unsafe extern "C" fn verify<S: Signer, const ID: c_int>(
    context: &Context<S>,
    signature: *const u8,
    signature_len: usize,
    input: *const u8,
    input_len: usize,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type.
    context.public(|to| unsafe { forward!(to, ID, signature, signature_len, input, input_len) })
}

pub(super) unsafe extern "C" fn digest_verify_init<S: Signer>(
    context: &mut Context<S>,
    hash: *const c_char,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type, with that provider's own key.
    context.start_public(&CLASS, object, |to| unsafe {
        forward!(to, DIGEST_VERIFY_INIT, hash, to.key(), params)
    })
}

/// An update takes a piece of the message, and the final step takes the signature.
unsafe extern "C" fn digest_verify_step<S: Signer, const ID: c_int>(
    context: &Context<S>,
    bytes: *const u8,
    len: usize,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type.
    context.public(|to| unsafe { forward!(to, ID, bytes, len) })
}
