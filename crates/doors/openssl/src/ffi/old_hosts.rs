//! Hosts that take a key apart with OpenSSL's deprecated functions, such as `EVP_PKEY_get1_RSA`.
//!
//! Those functions need the private key, so with a reference they return null and queue an error.
//! Some hosts never check, since with a key file it cannot happen, and would crash.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use super::abi;
use crate::error::{Error, Result};

const TAKE_APART: [&str; 4] =
    ["EVP_PKEY_get0_RSA", "EVP_PKEY_get1_RSA", "EVP_PKEY_get0_EC_KEY", "EVP_PKEY_get1_EC_KEY"];
/// How the names begin of the functions that can use a provider's key.
const USE_WHOLE: [&str; 14] = [
    "EVP_DigestSign",
    "EVP_SignFinal",
    "EVP_OpenInit",
    "EVP_PKEY_sign",
    "EVP_PKEY_decrypt",
    "EVP_PKEY_derive",
    "ASN1_item_sign",
    "X509_sign",
    "X509_REQ_sign",
    "X509_CRL_sign",
    "OCSP_basic_sign",
    "CMS_",
    "PKCS7_",
    "TS_RESP_",
];

const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

/// Refuses a host that has no way to use a key but to take it apart, as OpenSSH before 9.9 has not.
/// Such a host does check whether the key loaded.
pub(super) fn check_can_use_reference() -> Result<()> {
    static CAN: AtomicBool = AtomicBool::new(false);
    if !CAN.load(Ordering::Relaxed) {
        let mut calls = Calls::default();
        // SAFETY: `note_calls` takes this very argument, which outlives the walk.
        unsafe { libc::dl_iterate_phdr(Some(note_calls), (&raw mut calls).cast()) };
        if calls.takes_apart && !calls.uses_whole {
            return Err(Error::unsupported(
                "a program that has only OpenSSL's deprecated RSA and EC_KEY functions: use the \
                 PKCS#11 module or the ssh-agent door",
            ));
        }
        CAN.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Node.js signs through providers, but takes a key apart to learn its size or its curve, and
/// aborts if it cannot. The public half is enough for that.
pub(super) fn is_node() -> bool {
    // SAFETY: it only looks a name up.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"napi_module_register".as_ptr()) }.is_null()
}

/// Which of OpenSSL's functions the program and its libraries call.
#[derive(Default)]
struct Calls {
    takes_apart: bool,
    uses_whole: bool,
}

/// Ends the walk at the first object that can use a provider's key.
unsafe extern "C" fn note_calls(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    calls: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a loaded object, and passes on the argument that it was given.
    let (names, calls) = unsafe { (symbol_names(&*object), &mut *calls.cast::<Calls>()) };
    for name in names.split(|&byte| byte == 0) {
        calls.takes_apart |= TAKE_APART.iter().any(|it| name == it.as_bytes());
        calls.uses_whole |= USE_WHOLE.iter().any(|it| name.starts_with(it.as_bytes()));
    }
    calls.uses_whole.into()
}

/// The dynamic string table of an object, unless that is libcrypto, which defines them all.
///
/// # Safety
/// `object` comes from `dl_iterate_phdr`, and is still loaded.
unsafe fn symbol_names(object: &libc::dl_phdr_info) -> &[u8] {
    let base = object.dlpi_addr as usize;
    // SAFETY: the headers, the dynamic section and its string table are mapped with the object.
    let find = || unsafe {
        let path = (!object.dlpi_name.is_null()).then(|| CStr::from_ptr(object.dlpi_name))?;
        if path.to_bytes().rsplit(|&byte| byte == b'/').next()?.starts_with(b"libcrypto") {
            return None;
        }
        let headers = abi::array(object.dlpi_phdr, object.dlpi_phnum.into());
        let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let first = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
        let entries = abi::entries(first, |[tag, _]| *tag == 0);
        let value = |wanted| entries.iter().find(|[tag, _]| *tag == wanted).map(|entry| entry[1]);
        // Loaders differ in whether they have added the base to it, so take the one that is mapped.
        let (start, len) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
        let is_mapped = |start: &usize| {
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).any(|header| {
                let offset = start.wrapping_sub(base.wrapping_add(header.p_vaddr as usize));
                offset.checked_add(len).is_some_and(|end| end <= header.p_memsz as usize)
            })
        };
        let start = [start, base.wrapping_add(start)].into_iter().find(is_mapped)?;
        Some(abi::array(start as *const u8, len))
    };
    find().unwrap_or_default()
}
