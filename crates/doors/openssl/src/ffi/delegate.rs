//! Public operations, which OpenSSL's default provider does for us.
//!
//! OpenSSL sends every use of a key to the provider that holds it, verifying and encrypting
//! included. We give the default provider the public key and pass those calls on unchanged.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::abi::{
    self, Algorithm, Dispatch, Opaque, SELECT_ALL_PARAMETERS, SELECT_PUBLIC_KEY, Table, operation,
};
use super::context::Class;
use super::provider::{Provider, QUERY_OPERATION};
use super::{Param, keymgmt};
use crate::error::{Error, Result};
use crate::key::PublicKey;

const CORE_REGISTER_CHILD_CB: c_int = 105;
const CORE_DEREGISTER_CHILD_CB: c_int = 106;
const CORE_PROVIDER_NAME: c_int = 107;
const CORE_PROVIDER_CONTEXT: c_int = 108;
const CORE_PROVIDER_DISPATCH: c_int = 109;
const CORE_PROVIDER_UP_REF: c_int = 110;
const CORE_PROVIDER_FREE: c_int = 111;

type Free = unsafe extern "C" fn(Opaque);
type Count = unsafe extern "C" fn(Opaque, c_int) -> c_int;

/// An operation in the default provider.
pub(super) struct Delegate {
    context: Opaque,
    functions: Table,
    pub(super) class: &'static Class,
    key: Arc<ImportedKey>,
    is_restarted: bool,
}

impl Delegate {
    pub(super) fn new(class: &'static Class, imported: Arc<ImportedKey>) -> Result<Self> {
        type New = unsafe extern "C" fn(Opaque, *const c_char) -> Opaque;
        type NewCipher = unsafe extern "C" fn(Opaque) -> Opaque;
        let owner = &imported.owner;
        let functions = owner.functions(
            class.operation,
            imported.operation_name(class).unwrap_or(imported.algorithm),
        )?;
        // SAFETY: the types are those of `core_dispatch.h`, and `owner` keeps the provider loaded.
        let context = unsafe {
            match class.operation {
                operation::ASYM_CIPHER => functions.get::<NewCipher>(class.new)?(owner.context()?),
                _ => functions.get::<New>(class.new)?(owner.context()?, ptr::null()),
            }
        };
        Ok(Self { context: made(context)?, functions, class, key: imported, is_restarted: false })
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        // SAFETY: the type is that of `core_dispatch.h`.
        let context = unsafe {
            self.function::<unsafe extern "C" fn(Opaque) -> Opaque>(self.class.duplicate)?(
                self.context,
            )
        };
        Ok(Self { context: made(context)?, key: self.key.clone(), ..*self })
    }

    /// # Safety
    /// `F` is the type of function pointer that goes with `id`.
    pub(super) unsafe fn function<F: Copy>(&self, id: c_int) -> Result<F> {
        // SAFETY: the key keeps the provider, and so its table, alive.
        unsafe { self.functions.get(id) }
    }

    pub(super) fn context(&self) -> Opaque {
        self.context
    }

    pub(super) fn restart(&mut self) -> &Self {
        self.is_restarted = true;
        self
    }

    /// What to start with. On a restart it is null, which has the provider keep its settings.
    pub(super) fn key(&self) -> Opaque {
        if self.is_restarted { ptr::null_mut() } else { self.key.data }
    }

    pub(super) fn provider_context(&self) -> Result<Opaque> {
        self.key.owner.context()
    }
}

impl Drop for Delegate {
    fn drop(&mut self) {
        // SAFETY: the context is ours to free.
        let _ = unsafe { self.function::<Free>(self.class.free).map(|free| free(self.context)) };
    }
}

/// The default provider's copy of a reference's public key, or of an ordinary key.
pub(super) struct ImportedKey {
    algorithm: &'static CStr,
    data: Opaque,
    functions: Table,
    owner: Loaded,
}

// SAFETY: OpenSSL shares keys and providers between threads, and this one is only read.
unsafe impl Send for ImportedKey {}
// SAFETY: as above.
unsafe impl Sync for ImportedKey {}

impl ImportedKey {
    pub(super) fn public(provider: &Provider, key: &PublicKey) -> Result<Self> {
        let selection = SELECT_PUBLIC_KEY | SELECT_ALL_PARAMETERS;
        // SAFETY: the list lives through the call.
        Param::with_list(&key.parts, |list| unsafe {
            Self::new(provider, key.algorithm, selection, list)
        })
    }

    /// # Safety
    /// `params` is a parameter array.
    pub(super) unsafe fn new(
        provider: &Provider,
        algorithm: &'static CStr,
        selection: c_int,
        params: *const Param,
    ) -> Result<Self> {
        type New = unsafe extern "C" fn(Opaque) -> Opaque;
        type Import = unsafe extern "C" fn(Opaque, c_int, *const Param) -> c_int;
        let owner = Loaded::new(provider)?;
        let functions = owner.functions(operation::KEYMGMT, algorithm)?;
        // SAFETY: the types are those of `core_dispatch.h`, and `owner` keeps the provider loaded.
        unsafe {
            let data = made(functions.get::<New>(keymgmt::NEW)?(owner.context()?))?;
            let imported = Self { algorithm, data, functions, owner };
            match functions.get::<Import>(keymgmt::IMPORT)?(data, selection, params) {
                1 => Ok(imported),
                _ => Err(Error::Internal("the default provider refused the key")),
            }
        }
    }

    /// The operation's name, if it is not the key type's: an `EC` key signs with `ECDSA`.
    fn operation_name(&self, class: &Class) -> Option<&CStr> {
        type Query = unsafe extern "C" fn(c_int) -> *const c_char;
        // SAFETY: the type is that of `core_dispatch.h`, and the answer is null or a static string.
        unsafe {
            let name =
                self.functions.get::<Query>(keymgmt::QUERY_OPERATION_NAME).ok()?(class.operation);
            (!name.is_null()).then(|| CStr::from_ptr(name))
        }
    }
}

impl Drop for ImportedKey {
    fn drop(&mut self) {
        // SAFETY: the key is ours to free, and `owner` is dropped after this.
        let _ = unsafe { self.functions.get::<Free>(keymgmt::FREE).map(|free| free(self.data)) };
    }
}

/// A counted reference to the default provider.
struct Loaded {
    core: Table,
    handle: Opaque,
}

impl Loaded {
    fn new(provider: &Provider) -> Result<Self> {
        let (core, handle) = (provider.core, provider.default.0.load(Ordering::Acquire));
        // SAFETY: the handle is cleared before OpenSSL lets go of that provider.
        if handle.is_null() || unsafe { core.get::<Count>(CORE_PROVIDER_UP_REF)?(handle, 0) } == 0 {
            return Err(Error::unsupported(
                "a public operation without OpenSSL's default provider: activate it",
            ));
        }
        Ok(Self { core, handle })
    }

    fn context(&self) -> Result<Opaque> {
        type Get = unsafe extern "C" fn(Opaque) -> Opaque;
        // SAFETY: the type is that of `core_dispatch.h`.
        unsafe { Ok(self.core.get::<Get>(CORE_PROVIDER_CONTEXT)?(self.handle)) }
    }

    fn functions(&self, operation: c_int, name: &CStr) -> Result<Table> {
        type GetDispatch = unsafe extern "C" fn(Opaque) -> *const Dispatch;
        type Query = unsafe extern "C" fn(Opaque, c_int, &mut c_int) -> *const Algorithm;
        // SAFETY: the types are those of `core_dispatch.h`; the list is static and ends without names.
        let found = unsafe {
            let table = Table(self.core.get::<GetDispatch>(CORE_PROVIDER_DISPATCH)?(self.handle));
            let list = table.get::<Query>(QUERY_OPERATION)?(self.context()?, operation, &mut 0);
            abi::entries(list, |algorithm| algorithm.names.is_null()).iter().find(|algorithm| {
                let mut names = CStr::from_ptr(algorithm.names).to_bytes().split(|&b| b == b':');
                names.any(|known| known == name.to_bytes())
            })
        };
        found
            .map(|algorithm| Table(algorithm.functions))
            .ok_or(Error::Internal("the default provider lacks this type of key"))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `new` took.
        let _ =
            unsafe { self.core.get::<Count>(CORE_PROVIDER_FREE).map(|free| free(self.handle, 0)) };
    }
}

/// The default provider's handle while it is active, and otherwise null.
#[derive(Default)]
pub(super) struct DefaultProvider(AtomicPtr<std::ffi::c_void>);

impl DefaultProvider {
    /// Has OpenSSL tell us of each provider that is or becomes active, until [`Self::unwatch`].
    /// If it will not, only public operations fail.
    pub(super) fn watch(provider: &'static Provider) {
        type Notify = extern "C" fn(Opaque, &Provider) -> c_int;
        type Register = unsafe extern "C" fn(Opaque, Notify, Notify, Notify, &Provider) -> c_int;
        extern "C" fn properties_changed(_: Opaque, _: &Provider) -> c_int {
            1
        }
        // SAFETY: the type is that of `core_dispatch.h`.
        let _ = unsafe {
            provider.core.get::<Register>(CORE_REGISTER_CHILD_CB).map(|register| {
                register(provider.handle, activated, deactivated, properties_changed, provider)
            })
        };
    }

    pub(super) fn unwatch(provider: &Provider) {
        // SAFETY: the type is that of `core_dispatch.h`.
        let _ = unsafe {
            provider.core.get::<Free>(CORE_DEREGISTER_CHILD_CB).map(|stop| stop(provider.handle))
        };
    }
}

extern "C" fn activated(handle: Opaque, provider: &Provider) -> c_int {
    type Name = unsafe extern "C" fn(Opaque) -> *const c_char;
    // SAFETY: the type is that of `core_dispatch.h`, and every provider has a name.
    let name = unsafe {
        provider.core.get::<Name>(CORE_PROVIDER_NAME).map(|name| CStr::from_ptr(name(handle)))
    };
    if name.is_ok_and(|name| name == c"default") {
        provider.default.0.store(handle, Ordering::Release);
    }
    1
}

extern "C" fn deactivated(handle: Opaque, provider: &Provider) -> c_int {
    let _ = provider.default.0.compare_exchange(
        handle,
        ptr::null_mut(),
        Ordering::AcqRel,
        Ordering::Acquire,
    );
    1
}

fn made(object: Opaque) -> Result<Opaque> {
    if object.is_null() { Err(Error::Internal("the default provider failed")) } else { Ok(object) }
}
