//! The process that loads the library: its start and end (section 5.4), its forks and environment.

use std::ffi::{CStr, c_void};
use std::os::unix::ffi::OsStringExt;

use cryptoki_sys::*;
use zeroize::Zeroizing;

use super::{guarded, initialized};
use crate::host::Host;
use crate::state;

/// libp11, as OpenSSL's engine and as a library, and Java's SunPKCS11. Each lists all keys in order
/// to find one, and fails at a type that it does not know. Their searches are the same as those of
/// hosts that want every key, so only their presence tells.
const KNOW_FEW_TYPES: [&CStr; 3] = [c"pkcs11.so", c"libp11.so.3", c"libj2pkcs11.so"];

/// Runs when the library is loaded, and so before any thread can hold the lock.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn watch_forks() {
        let (before, after) = (state::before_fork, state::after_fork);
        // SAFETY: the handlers touch only our lock. The C library forgets them if we are unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
    watch_forks
};

pub(super) unsafe extern "C" fn initialize(arguments: *mut c_void) -> CK_RV {
    guarded(|| {
        if !arguments.is_null() {
            // SAFETY: the contract. The standard gives this argument this type.
            let given = unsafe { arguments.cast::<CK_C_INITIALIZE_ARGS>().read_unaligned() };
            let others = [given.DestroyMutex, given.LockMutex, given.UnlockMutex];
            // Whatever the host offers, our own lock serves: none of its code runs under that lock.
            if others.iter().any(|other| other.is_some() != given.CreateMutex.is_some())
                || !given.pReserved.is_null()
            {
                return Err(CKR_ARGUMENTS_BAD);
            }
        }
        let guest_pin = variable("QUORATE_PKCS11_PIN");
        let host = Host {
            explains: variable("QUORATE_PKCS11_DEBUG").is_some(),
            socket: variable("QUORATE_PKCS11_SOCKET").map(|it| it.to_vec()),
            knows_few_types: KNOW_FEW_TYPES.into_iter().any(is_loaded),
        };
        state::initialize(guest_pin.as_ref().map(|pin| pin.as_slice()), host)
    })
}

pub(super) extern "C" fn finalize(reserved: *mut c_void) -> CK_RV {
    initialized(|| if reserved.is_null() { state::finalize() } else { Err(CKR_ARGUMENTS_BAD) })
}

/// Writes a line without `std`, whose lock another thread may have held when the process forked.
pub(crate) fn write_to_stderr(line: &str) {
    // SAFETY: the pointer and the length are those of one string.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Whether the process has a library with this soname.
fn is_loaded(soname: &CStr) -> bool {
    // SAFETY: `RTLD_NOLOAD` runs no code, and the handle that it gives is closed once.
    unsafe {
        let library = libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !library.is_null() && libc::dlclose(library) == 0
    }
}

/// Nothing in a set-uid program, whose environment is its caller's to choose.
fn variable(name: &str) -> Option<Zeroizing<Vec<u8>>> {
    // SAFETY: it only reads what the kernel gave the process.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let value = Zeroizing::new(std::env::var_os(name)?.into_vec());
    (!is_privileged && !value.is_empty()).then_some(value)
}
