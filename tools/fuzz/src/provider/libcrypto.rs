//! What OpenSSL does for a provider: it loads it, looks up its functions and keeps its errors.
//!
//! There is no default provider, so public operations go only as far as looking for one.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use quorate_openssl as _;

use super::params::{self, Param, Question};

const TEARDOWN: c_int = 1024;
const GET_PARAMS: c_int = 1026;
const QUERY_OPERATION: c_int = 1027;

/// A pointer to something that only its maker understands.
pub(super) type Opaque = *mut c_void;
/// The parameters that a callback was given, as names and data.
pub(super) type Given = Vec<(Vec<u8>, Vec<u8>)>;

/// `OSSL_DISPATCH`.
#[repr(C)]
struct Dispatch {
    id: c_int,
    function: *const c_void,
}

/// `OSSL_ALGORITHM`.
#[repr(C)]
struct Algorithm {
    names: *const c_char,
    properties: *const c_char,
    functions: *const Dispatch,
    description: *const c_char,
}

/// The functions of the provider, or of one of its algorithms.
#[derive(Clone, Copy)]
pub(super) struct Table(*const Dispatch);

/// The loaded provider. It must outlive its keys and contexts.
pub(super) struct Provider {
    pub(super) context: Opaque,
    functions: Table,
}

/// An `OSSL_CORE_BIO` that gives at most `piece_len` bytes at a time.
pub(super) struct Bio<'a> {
    pub(super) rest: &'a [u8],
    pub(super) piece_len: usize,
}

const CORE: &[Dispatch] = &[
    Dispatch { id: 2, function: get_version as *const c_void },
    Dispatch { id: 5, function: new_error as *const c_void },
    Dispatch { id: 6, function: set_error_debug as *const c_void },
    Dispatch { id: 7, function: set_error as *const c_void },
    Dispatch { id: 42, function: read_bio as *const c_void },
    Dispatch { id: 0, function: null() },
];

thread_local! {
    /// The format of each error that has not yet been judged.
    static ERRORS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" {
    fn OSSL_provider_init(
        handle: Opaque,
        core: *const Dispatch,
        functions: *mut *const Dispatch,
        context: *mut Opaque,
    ) -> c_int;
}

impl Table {
    pub(super) fn find(self, id: c_int) -> Option<*const c_void> {
        // SAFETY: the provider's tables are static, and end with an id of zero.
        let entries = (0..).map(|at| unsafe { &*self.0.add(at) });
        entries.take_while(|entry| entry.id != 0).find(|entry| entry.id == id).map(|it| it.function)
    }

    /// Calls a function that takes one object and returns nothing.
    pub(super) fn free(self, id: c_int, object: Opaque) {
        call!(self, id, object)
    }
}

impl Provider {
    pub(super) fn load() -> Self {
        let (mut functions, mut context) = (null(), null_mut());
        // SAFETY: the function has the type of provider-base(7), and the table is static.
        let status =
            unsafe { OSSL_provider_init(null_mut(), CORE.as_ptr(), &mut functions, &mut context) };
        assert!(judge(status));
        Self { context, functions: Table(functions) }
    }

    pub(super) fn ask(&self, questions: &[Question]) {
        let get = |params| call!(self.functions, GET_PARAMS, self.context, params);
        judge(params::ask(questions, get).0);
    }

    /// The functions of the algorithm that has this name first.
    pub(super) fn fetch(&self, operation: c_int, name: &CStr) -> Option<Table> {
        let no_store = null_mut::<c_int>();
        let first: *const Algorithm =
            call!(self.functions, QUERY_OPERATION, self.context, operation, no_store);
        // SAFETY: the list is static, and ends with an entry that has no names.
        let entry = |at: usize| unsafe {
            let Algorithm { names, functions, .. } = *first.add(at);
            (!names.is_null()).then(|| (CStr::from_ptr(names).to_bytes(), Table(functions)))
        };
        let is_named =
            |names: &[u8]| names.split(|byte| *byte == b':').next() == Some(name.to_bytes());
        (0..).map_while(entry).find(|(names, _)| is_named(names)).map(|(_, functions)| functions)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.functions.free(TEARDOWN, self.context);
    }
}

/// Returns whether a call succeeded. A failure must leave an error, and a success none.
#[track_caller]
pub(super) fn judge(status: c_int) -> bool {
    let errors = ERRORS.take();
    assert_eq!(status, c_int::from(errors.is_empty()), "{errors:?}");
    for format in errors {
        assert_ne!(format, "the provider panicked");
        assert!(!format.replace("%%", "").contains('%'), "a format has conversions: {format}");
        assert!(format.len() < 1024 && !format.contains(char::is_control), "{format:?}");
    }
    status == 1
}

/// Lends `call` an `OSSL_CALLBACK` and its argument, which pass their parameters to `take`.
pub(super) fn with_callback(
    mut take: &mut dyn FnMut(Given),
    call: impl FnOnce(*const c_void, Opaque) -> c_int,
) -> c_int {
    unsafe extern "C" fn callback(given: *const Param, take: Opaque) -> c_int {
        // SAFETY: the provider passes an array, and the argument that it was given.
        let (given, take) =
            unsafe { (params::read(given), &mut *take.cast::<&mut dyn FnMut(Given)>()) };
        take(given);
        1
    }
    call(callback as *const c_void, (&raw mut take).cast())
}

/// The provider asks for nothing else. With this version it offers all its algorithms.
unsafe extern "C" fn get_version(_: Opaque, params: *mut Param) -> c_int {
    // SAFETY: the parameter has room for a pointer.
    unsafe { (*params).data.cast::<*const c_char>().write(c"4.0.0".as_ptr()) };
    1
}

extern "C" fn new_error(_: Opaque) {}

extern "C" fn set_error_debug(_: Opaque, _: *const c_char, _: c_int, _: *const c_char) {}

unsafe extern "C" fn set_error(_: Opaque, _reason: u32, format: *const c_char, _: Opaque) {
    // SAFETY: the format is a C string.
    let format = unsafe { CStr::from_ptr(format) };
    ERRORS.with_borrow_mut(|errors| errors.push(format.to_string_lossy().into_owned()));
}

unsafe extern "C" fn read_bio(bio: Opaque, out: *mut u8, room: usize, len: *mut usize) -> c_int {
    // SAFETY: the provider passes the BIO that it was given, so much room, and a place.
    unsafe {
        let bio = &mut *bio.cast::<Bio<'_>>();
        let (piece, rest) = bio.rest.split_at(bio.rest.len().min(bio.piece_len).min(room));
        out.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
        len.write(piece.len());
        bio.rest = rest;
        c_int::from(!piece.is_empty())
    }
}
