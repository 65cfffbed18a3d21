//! The types and numbers that OpenSSL keeps fixed across releases.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::{ptr, slice};

use super::Param;
use crate::error::{Error, Result};

pub(super) mod operation {
    pub(in crate::ffi) const KEYMGMT: i32 = 10;
    pub(in crate::ffi) const KEYEXCH: i32 = 11;
    pub(in crate::ffi) const SIGNATURE: i32 = 12;
    pub(in crate::ffi) const ASYM_CIPHER: i32 = 13;
    pub(in crate::ffi) const DECODER: i32 = 21;
}

pub(super) const SELECT_PRIVATE_KEY: c_int = 1;
pub(super) const SELECT_PUBLIC_KEY: c_int = 2;
pub(super) const SELECT_ALL_PARAMETERS: c_int = 0x84;

/// A pointer to something that only its maker understands.
pub(super) type Opaque = *mut c_void;
/// `OSSL_CALLBACK`.
pub(super) type Callback = unsafe extern "C" fn(*const Param, Opaque) -> c_int;

/// `OSSL_DISPATCH`.
#[repr(C)]
pub(super) struct Dispatch {
    pub(super) id: c_int,
    pub(super) function: *const c_void,
}

/// Makes a table of [`Dispatch`] from `id => function` pairs, and ends it.
macro_rules! dispatch {
    ($($id:expr => $function:expr,)*) => {
        [
            $(Dispatch { id: $id, function: $function as *const std::ffi::c_void },)*
            Dispatch { id: 0, function: std::ptr::null() },
        ]
    };
}
pub(super) use dispatch;

/// Someone else's functions.
#[derive(Clone, Copy)]
pub(super) struct Table(pub(super) *const Dispatch);

impl Table {
    /// # Safety
    /// The table is alive, and `F` is the type of function pointer that goes with `id`.
    pub(super) unsafe fn get<F: Copy>(self, id: c_int) -> Result<F> {
        const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
        // SAFETY: a table ends with an id of zero, and the caller vouches for the type.
        unsafe {
            let found = entries(self.0, |entry| entry.id == 0).iter().find(|entry| entry.id == id);
            let entry =
                found.ok_or(Error::Internal("this OpenSSL lacks a function that is needed"))?;
            Ok(std::mem::transmute_copy(&entry.function))
        }
    }
}

/// `OSSL_ALGORITHM`.
#[repr(C)]
pub(super) struct Algorithm {
    pub(super) names: *const c_char,
    properties: *const c_char,
    pub(super) functions: *const Dispatch,
    description: *const c_char,
}

impl Algorithm {
    pub(super) const END: Self = Self {
        names: ptr::null(),
        properties: ptr::null(),
        functions: ptr::null(),
        description: ptr::null(),
    };

    pub(super) const fn new(names: &'static CStr, functions: &'static [Dispatch]) -> Self {
        Self {
            names: names.as_ptr(),
            properties: c"provider=quorate".as_ptr(),
            functions: functions.as_ptr(),
            description: c"Quorate".as_ptr(),
        }
    }

    /// One that OpenSSL prefers to the default provider's, under our `default_properties`.
    pub(super) const fn relay(names: &'static CStr, functions: &'static [Dispatch]) -> Self {
        let properties = c"provider=quorate.relay,quorate.relay=yes".as_ptr();
        Self { properties, ..Self::new(names, functions) }
    }

    pub(super) const fn decoder(names: &'static CStr, functions: &'static [Dispatch]) -> Self {
        let properties = c"provider=quorate,input=der,structure=PrivateKeyInfo".as_ptr();
        Self { properties, ..Self::new(names, functions) }
    }
}

/// `OSSL_ITEM`.
#[repr(C)]
pub(super) struct Item {
    pub(super) id: c_uint,
    pub(super) text: *const c_char,
}

/// Counts the entries before an array's terminator. Null counts as empty.
///
/// # Safety
/// `first` is null, or starts an array that has an entry for which `is_end` holds.
pub(super) unsafe fn count<T>(first: *const T, is_end: impl Fn(&T) -> bool) -> usize {
    if first.is_null() {
        return 0;
    }
    // SAFETY: reading stops at the terminator.
    (0..).take_while(|&i| !is_end(unsafe { &*first.add(i) })).count()
}

/// # Safety
/// As for [`count`], and the array outlives `'a`.
pub(super) unsafe fn entries<'a, T>(first: *const T, is_end: impl Fn(&T) -> bool) -> &'a [T] {
    // SAFETY: that many entries were just read.
    unsafe { array(first, count(first, is_end)) }
}

/// # Safety
/// `first` is null or points to `len` values that outlive `'a`.
pub(super) unsafe fn array<'a, T>(first: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise; C passes null for an empty array, which Rust does not allow.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, len) } }
}

/// OpenSSL's way to return bytes: with no buffer it asks only how large one must be.
///
/// # Safety
/// `buffer` is null or has room for `capacity` bytes, and `len` can be written.
pub(super) unsafe fn output<B: AsRef<[u8]>>(
    (buffer, len, capacity): (*mut u8, *mut usize, usize),
    max_len: usize,
    produce: impl FnOnce() -> Result<B>,
) -> Result<()> {
    let mut written = max_len;
    if !buffer.is_null() {
        // Judged by the longest result, since the length of a plaintext may be a secret.
        if capacity < max_len {
            return Err(Error::invalid(format!(
                "the output needs {max_len} bytes of room, not {capacity}"
            )));
        }
        let bytes = produce()?;
        let bytes = bytes.as_ref();
        if bytes.len() > max_len {
            return Err(Error::Internal("the agent's answer is too long for this key"));
        }
        // SAFETY: the bytes fit, as just checked, and are not the host's.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), buffer, bytes.len()) };
        written = bytes.len();
    }
    // SAFETY: the caller's promise.
    unsafe { len.write(written) };
    Ok(())
}
