//! The module's entry point, and the way back to OpenSSL's error queue.

use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use quorate_agent_proto::Client;

use super::abi::{Algorithm, Dispatch, Item, Opaque, Table, dispatch};
use super::delegate::DefaultProvider;
use super::{Jobs, Kind, Param};
use crate::error::{Error, Result};
use crate::operation::Value;

const CORE_GET_PARAMS: c_int = 2;
const CORE_NEW_ERROR: c_int = 5;
const CORE_SET_ERROR_DEBUG: c_int = 6;
const CORE_VSET_ERROR: c_int = 7;

const TEARDOWN: c_int = 1024;
const GETTABLE_PARAMS: c_int = 1025;
const GET_PARAMS: c_int = 1026;
pub(super) const QUERY_OPERATION: c_int = 1027;
const GET_REASON_STRINGS: c_int = 1029;

const FUNCTIONS: &[Dispatch] = &dispatch![
    TEARDOWN => teardown,
    GETTABLE_PARAMS => gettable_params,
    GET_PARAMS => get_params,
    QUERY_OPERATION => query_operation,
    GET_REASON_STRINGS => reason_strings,
];

/// The provider in one of OpenSSL's library contexts.
pub(super) struct Provider {
    pub(super) handle: Opaque,
    /// What OpenSSL offers to providers.
    pub(super) core: Table,
    pub(super) default: DefaultProvider,
    /// Shared, so that a thousand keys do not need a thousand connections.
    pub(super) client: Arc<Client>,
    pub(super) jobs: Option<Jobs>,
    /// Whether this OpenSSL needs [`super::relay`].
    pub(super) relays: bool,
}

/// # Safety
/// Only OpenSSL calls this, as provider-base(7) describes.
#[unsafe(no_mangle)]
unsafe extern "C" fn OSSL_provider_init(
    handle: Opaque,
    core: *const Dispatch,
    functions: *mut *const Dispatch,
    context: *mut *mut Provider,
) -> c_int {
    let core = Table(core);
    // SAFETY: the function is OpenSSL's, which outlives its providers.
    let jobs = unsafe { core.get(CORE_NEW_ERROR).ok().and_then(|code| Jobs::beside(code)) };
    // SAFETY: both are OpenSSL's.
    let relays = unsafe { major_version(handle, core) } >= Some(4);
    let provider =
        Box::into_raw(Box::new(Provider { jobs, relays, ..Provider::new(handle, core) }));
    // SAFETY: the box lives until `teardown`, and OpenSSL gave the two places to fill.
    unsafe {
        DefaultProvider::watch(&*provider);
        functions.write(FUNCTIONS.as_ptr());
        context.write(provider);
    }
    1
}

/// # Safety
/// These are the arguments of [`OSSL_provider_init`].
unsafe fn major_version(handle: Opaque, core: Table) -> Option<u32> {
    type Get = unsafe extern "C" fn(Opaque, *mut Param) -> c_int;
    // SAFETY: the type is that of `core_dispatch.h`, and the version is a static string.
    let version = unsafe {
        let get = core.get::<Get>(CORE_GET_PARAMS).ok()?;
        Param::ask_for_constant(c"openssl-version", |params| get(handle, params))?
    };
    version.to_str().ok()?.split('.').next()?.parse().ok()
}

impl Provider {
    fn new(handle: Opaque, core: Table) -> Self {
        Self {
            handle,
            core,
            default: DefaultProvider::default(),
            client: Arc::default(),
            jobs: None,
            relays: false,
        }
    }

    /// Runs `work`, and turns an error or a panic into an entry on OpenSSL's error queue.
    pub(super) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        catch_unwind(AssertUnwindSafe(work))
            .unwrap_or(Err(Error::Internal("the provider panicked")))
            .map_err(|error| self.report(&error))
            .ok()
    }

    /// [`Self::attempt`] for functions that return 1 on success and 0 on failure.
    pub(super) fn status(&self, work: impl FnOnce() -> Result<()>) -> c_int {
        self.attempt(work).is_some().into()
    }

    fn report(&self, error: &Error) -> Result<()> {
        type NewError = unsafe extern "C" fn(Opaque);
        type SetDebug = unsafe extern "C" fn(Opaque, *const c_char, c_int, *const c_char);
        type SetError = unsafe extern "C" fn(Opaque, u32, *const c_char, *mut [usize; 8]);
        let format = literal_format(&error.to_string());
        // SAFETY: the types are those of `core_dispatch.h`, but for the `va_list`, which stable Rust
        // cannot make. Every Linux ABI passes one as a pointer, to 32 bytes at most, and a format
        // without conversions takes nothing from it.
        unsafe {
            self.core.get::<NewError>(CORE_NEW_ERROR)?(self.handle);
            self.core.get::<SetDebug>(CORE_SET_ERROR_DEBUG)?(
                self.handle,
                c"provider".as_ptr(),
                0,
                c"quorate".as_ptr(),
            );
            self.core.get::<SetError>(CORE_VSET_ERROR)?(
                self.handle,
                error.reason(),
                format.as_ptr().cast(),
                &mut [0; 8],
            );
        }
        Ok(())
    }
}

/// A C format string that prints `text` on one line. OpenSSL drops one that is over 1,023 bytes.
fn literal_format(text: &str) -> String {
    const MAX_LEN: usize = 900;
    let mut format = String::new();
    for character in text.chars() {
        match character {
            _ if format.len() >= MAX_LEN => break,
            '%' => format.push_str("%%"),
            _ if character.is_control() => format.extend(character.escape_default()),
            _ => format.push(character),
        }
    }
    format + "\0"
}

unsafe extern "C" fn teardown(provider: *mut Provider) {
    // SAFETY: this is the box from `OSSL_provider_init`, and OpenSSL's last use of it.
    unsafe {
        DefaultProvider::unwatch(&*provider);
        drop(Box::from_raw(provider));
    }
}

extern "C" fn query_operation(
    provider: &Provider,
    operation: c_int,
    no_store: Option<&mut c_int>,
) -> *const Algorithm {
    if let Some(no_store) = no_store {
        *no_store = 0;
    }
    super::algorithms(operation, provider.relays).map_or(ptr::null(), <[_]>::as_ptr)
}

extern "C" fn gettable_params(_: &Provider) -> *const Param {
    const GETTABLE: &[Param] = &[
        Param::describe(c"name", Kind::TEXT_POINTER),
        Param::describe(c"version", Kind::TEXT_POINTER),
        Param::describe(c"buildinfo", Kind::TEXT_POINTER),
        Param::describe(c"status", Kind::SIGNED),
        Param::END,
    ];
    GETTABLE.as_ptr()
}

unsafe extern "C" fn get_params(provider: &Provider, params: *mut Param) -> c_int {
    let value_of = |param: &Param| {
        Ok(match param.name().to_bytes() {
            b"name" => Some(Value::Constant(c"Quorate")),
            b"version" | b"buildinfo" => Some(Value::Constant(VERSION)),
            b"status" => Some(Value::size(1)),
            _ => None,
        })
    };
    // SAFETY: OpenSSL passes an array to fill.
    provider.status(|| unsafe { Param::answer(params, value_of) })
}

const VERSION: &CStr =
    match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(version) => version,
        Err(_) => unreachable!(),
    };

extern "C" fn reason_strings(_: &Provider) -> *const Item {
    const ITEMS: &[Item] = &{
        let mut items = [const { Item { id: 0, text: ptr::null() } }; Error::REASONS.len() + 1];
        let mut i = 0;
        while i < Error::REASONS.len() {
            items[i] = Item { id: i as u32 + 1, text: Error::REASONS[i].as_ptr() };
            i += 1;
        }
        items
    };
    ITEMS.as_ptr()
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn ignore() {}

    unsafe extern "C" fn record(queue: &mut Vec<String>, _: u32, format: *const c_char) {
        // SAFETY: the format is a C string.
        queue.push(unsafe { CStr::from_ptr(format) }.to_str().unwrap().to_owned());
    }

    #[test]
    fn a_panic_becomes_an_error() {
        let core = dispatch![
            CORE_NEW_ERROR => ignore,
            CORE_SET_ERROR_DEBUG => ignore,
            CORE_VSET_ERROR => record,
        ];
        let mut queue = Vec::<String>::new();
        let provider = Provider::new((&raw mut queue).cast(), Table(core.as_ptr()));
        assert_eq!(provider.status(|| panic!("a bug")), 0);
        assert_eq!(queue, ["the provider panicked"]);
    }
}
