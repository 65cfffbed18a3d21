//! What signatures, ciphers and exchanges have in common: a context that OpenSSL makes, starts on a key,
//! adjusts, copies and frees. A private operation is ours, and a public one is delegated.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use super::Param;
use super::abi::Opaque;
use super::delegate::{Delegate, ImportedKey};
use super::keymgmt::Object;
use super::provider::Provider;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::operation::Settings;

/// The numbers that one class of operation gives to the common functions.
pub(super) struct Class {
    pub(super) operation: c_int,
    pub(super) new: c_int,
    pub(super) free: c_int,
    pub(super) duplicate: c_int,
    pub(super) get: c_int,
    pub(super) gettable: c_int,
    pub(super) set: c_int,
    pub(super) settable: c_int,
}

/// One operation as OpenSSL holds it: a key and settings, and a delegate if it is a public one.
pub(super) struct Context<S> {
    pub(super) provider: &'static Provider,
    key: Option<Arc<Key>>,
    /// Takes the place of `key` in an operation that is relayed.
    ordinary_key: Option<Arc<ImportedKey>>,
    settings: S,
    delegate: Option<Delegate>,
}

impl<S: Settings> Context<S> {
    /// Starts a private operation. Without an `object` it keeps the key that it had.
    ///
    /// # Safety
    /// `params` is null or a parameter array.
    pub(super) unsafe fn start_private(
        &mut self,
        object: Option<&Object>,
        params: *const Param,
        prepare: impl FnOnce(&mut S) -> Result<()>,
    ) -> c_int {
        self.provider.status(|| {
            self.reset(object)?;
            prepare(&mut self.settings)?;
            // SAFETY: the caller's promise.
            unsafe { Param::list(params) }.iter().try_for_each(|param| self.settings.set(param))
        })
    }

    /// Starts a public operation, by having `start` call the default provider. Without an `object`
    /// it restarts the delegate that it had.
    pub(super) fn start_public(
        &mut self,
        class: &'static Class,
        object: Option<&Object>,
        start: impl FnOnce(&Delegate) -> Result<c_int>,
    ) -> c_int {
        let provider = self.provider;
        let start = || {
            if let (None, Some(delegate)) = (object, &mut self.delegate) {
                return start(delegate.restart());
            }
            let key = match object.map_or(self.ordinary_key.as_ref(), Object::ordinary_key).cloned()
            {
                Some(key) => {
                    (self.key, self.delegate) = (None, None);
                    self.ordinary_key.insert(key).clone()
                }
                None => ImportedKey::public(provider, &self.reset(object)?.public)?.into(),
            };
            start(self.delegate.insert(Delegate::new(class, key)?))
        };
        provider.attempt(start).unwrap_or(0)
    }

    /// Whether the key of `object`, or without one the key that it has, is not a reference.
    pub(super) fn has_ordinary_key(&self, object: Option<&Object>) -> bool {
        object.map_or(self.ordinary_key.as_ref(), Object::ordinary_key).is_some()
    }

    pub(super) fn private(&mut self, work: impl FnOnce(&Key, &mut S) -> Result<()>) -> c_int {
        let key = self.key.as_ref().filter(|_| self.delegate.is_none());
        self.provider.status(|| work(key.ok_or_else(not_started)?, &mut self.settings))
    }

    pub(super) fn public(&self, work: impl FnOnce(&Delegate) -> Result<c_int>) -> c_int {
        self.provider.attempt(|| work(self.delegate.as_ref().ok_or_else(not_started)?)).unwrap_or(0)
    }

    fn reset(&mut self, object: Option<&Object>) -> Result<&Key> {
        (self.settings, self.delegate) = (S::default(), None);
        if let Some(object) = object {
            (self.key, self.ordinary_key) = (Some(object.key()?.clone()), None);
        }
        self.key.as_deref().ok_or_else(not_started)
    }
}

/// Calls the delegate's function `$id` with its own context first, then the given arguments.
macro_rules! forward {
    ($delegate:expr, $id:expr $(, $argument:expr)*) => {
        $delegate
            .function::<unsafe extern "C" fn(_ $(, forward!(@type $argument))*) -> c_int>($id)
            .map(|function| function($delegate.context() $(, $argument)*))
    };
    (@type $argument:expr) => { _ };
}
pub(super) use forward;

/// A signature's `newctx` is also passed a property query, which we have no use for.
pub(super) extern "C" fn new<S: Settings>(provider: &'static Provider) -> Box<Context<S>> {
    Box::new(Context {
        provider,
        key: None,
        ordinary_key: None,
        settings: S::default(),
        delegate: None,
    })
}

pub(super) extern "C" fn free<S>(_: Option<Box<Context<S>>>) {}

pub(super) extern "C" fn duplicate<S: Settings>(context: &Context<S>) -> Option<Box<Context<S>>> {
    context.provider.attempt(|| {
        Ok(Box::new(Context {
            provider: context.provider,
            key: context.key.clone(),
            ordinary_key: context.ordinary_key.clone(),
            settings: context.settings.clone(),
            delegate: context.delegate.as_ref().map(Delegate::try_clone).transpose()?,
        }))
    })
}

pub(super) unsafe extern "C" fn init_private<S: Settings>(
    context: &mut Context<S>,
    object: Option<&Object>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL passes a parameter array or null.
    unsafe { context.start_private(object, params, |_| Ok(())) }
}

/// Encrypts, or recovers what was signed.
pub(super) unsafe extern "C" fn transform_public<S: Settings, const ID: c_int>(
    context: &Context<S>,
    out: *mut u8,
    out_len: *mut usize,
    capacity: usize,
    input: *const u8,
    input_len: usize,
) -> c_int {
    // SAFETY: OpenSSL's arguments go to a function of the same type.
    context.public(|to| unsafe { forward!(to, ID, out, out_len, capacity, input, input_len) })
}

pub(super) unsafe extern "C" fn set<S: Settings>(
    context: &mut Context<S>,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL passes a parameter array, and the delegate's function has this one's type.
    unsafe {
        match context.delegate {
            Some(_) => context.public(|to| forward!(to, to.class.set, params)),
            None => context.private(|_, settings| {
                Param::list(params).iter().try_for_each(|param| settings.set(param))
            }),
        }
    }
}

pub(super) unsafe extern "C" fn get<S: Settings>(
    context: &mut Context<S>,
    params: *mut Param,
) -> c_int {
    // SAFETY: OpenSSL passes an array to fill, and the delegate's function has this one's type.
    unsafe {
        match context.delegate {
            Some(_) => context.public(|to| forward!(to, to.class.get, params)),
            None => context.private(|key, settings| {
                Param::answer(params, |param| settings.get(&key.public, param))
            }),
        }
    }
}

pub(super) extern "C" fn settable<S: Settings>(
    context: Option<&Context<S>>,
    _: Opaque,
) -> *const Param {
    describe(context, |class| class.settable, S::SETTABLE)
}

pub(super) extern "C" fn gettable<S: Settings>(
    context: Option<&Context<S>>,
    _: Opaque,
) -> *const Param {
    describe(context, |class| class.gettable, S::GETTABLE)
}

fn describe<S>(
    context: Option<&Context<S>>,
    id: fn(&Class) -> c_int,
    ours: &'static [Param],
) -> *const Param {
    type Describe = unsafe extern "C" fn(Opaque, Opaque) -> *const Param;
    let Some(Context { provider, delegate: Some(to), .. }) = context else { return ours.as_ptr() };
    // SAFETY: the type is that of `core_dispatch.h`.
    let theirs = || unsafe {
        Ok(to.function::<Describe>(id(to.class))?(to.context(), to.provider_context()?))
    };
    provider.attempt(theirs).unwrap_or(ptr::null())
}

fn not_started() -> Error {
    Error::invalid("the operation was not started with a key")
}
