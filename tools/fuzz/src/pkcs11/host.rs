//! A program that has loaded the module, what it expects of that, and how it passes arguments.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::{from_ref, null_mut};

use cryptoki_sys::*;
use quorate_pkcs11 as _;

use super::calls::{Handle, Kind, Mechanism, Room, Template};
use crate::buffer::Buffer;
use crate::mock_agent::Agent;

/// The codes for an agent's failure, which any function that asks the agent may give.
pub(super) const FROM_AGENT: &[CK_RV] =
    &[CKR_DEVICE_ERROR, CKR_FUNCTION_FAILED, CKR_KEY_HANDLE_INVALID];

unsafe extern "C" {
    fn C_GetFunctionList(list: *mut *mut CK_FUNCTION_LIST) -> CK_RV;
}

pub(super) struct Host {
    pub(super) functions: CK_FUNCTION_LIST,
    pub(super) agent: Agent,
    pub(super) nulls: Cell<u8>,
    pub(super) slot: CK_SLOT_ID,
    pub(super) session: CK_SESSION_HANDLE,
    /// All that the module has given, stale or not.
    pub(super) handles: Vec<CK_ULONG>,
    /// Whether an operation has given its result.
    pub(super) has_result: bool,
    // The state that the module should be in.
    pub(super) is_initialized: bool,
    pub(super) is_logged_in: bool,
    pub(super) sessions: BTreeMap<CK_SESSION_HANDLE, BTreeMap<Kind, Active>>,
}

/// An operation that has begun.
#[derive(Default)]
pub(super) struct Active {
    pub(super) input: Vec<u8>,
    /// The length that the module has said would do.
    pub(super) enough: Option<usize>,
}

/// What a function gave under the convention of section 5.2.
pub(super) struct Output {
    pub(super) code: CK_RV,
    pub(super) len: usize,
    pub(super) bytes: Option<Vec<u8>>,
}

impl Host {
    pub(super) fn load() -> Self {
        for name in ["QUORATE_PKCS11_PIN", "QUORATE_PKCS11_SOCKET"] {
            assert!(std::env::var_os(name).is_none(), "{name} would lead to another agent");
        }
        let mut list = null_mut();
        // SAFETY: the function has the standard's type, and gives the address of a static list.
        let functions = unsafe {
            assert_eq!(C_GetFunctionList(&mut list), CKR_OK);
            *list
        };
        Self {
            functions,
            agent: Agent::fresh(),
            nulls: Cell::new(0),
            slot: 0,
            session: CK_INVALID_HANDLE,
            handles: Vec::new(),
            has_result: false,
            is_initialized: false,
            is_logged_in: false,
            sessions: BTreeMap::new(),
        }
    }

    /// Checks that a code is among the `allowed` ones, and returns whether it is success. None
    /// allows `CKR_GENERAL_ERROR`, which is what a panic becomes.
    #[track_caller]
    pub(super) fn judge(&self, code: CK_RV, allowed: &[CK_RV]) -> bool {
        if self.is_initialized {
            let is_allowed = [CKR_OK, CKR_ARGUMENTS_BAD].contains(&code) || allowed.contains(&code);
            assert!(is_allowed, "the function may not return {code:#x}");
        } else {
            assert_eq!(code, CKR_CRYPTOKI_NOT_INITIALIZED);
        }
        code == CKR_OK
    }

    #[track_caller]
    pub(super) fn judge_in_slot(&self, code: CK_RV, allowed: &[CK_RV]) -> bool {
        if self.is_initialized && self.slot != 0 {
            assert_eq!(code, CKR_SLOT_ID_INVALID);
            return false;
        }
        self.judge(code, allowed)
    }

    #[track_caller]
    pub(super) fn judge_in_session(&self, code: CK_RV, allowed: &[CK_RV]) -> bool {
        if self.is_initialized && !self.sessions.contains_key(&self.session) {
            assert_eq!(code, CKR_SESSION_HANDLE_INVALID);
            return false;
        }
        self.judge(code, allowed)
    }

    pub(super) fn handle(&self, age: Handle) -> CK_ULONG {
        let unknown = if age == Handle::MAX { CK_ULONG::MAX } else { CK_INVALID_HANDLE };
        self.handles.iter().rev().nth(age.into()).copied().unwrap_or(unknown)
    }

    /// The pointer, unless the input has asked for a null one next.
    pub(super) fn or_null<T>(&self, pointer: *mut T) -> *mut T {
        let nulls = self.nulls.replace(self.nulls.get() >> 1);
        if nulls & 1 == 1 { null_mut() } else { pointer }
    }

    /// The start and the length of an input. The standard's are not `const`.
    pub(super) fn input<T>(&self, items: &[T]) -> (*mut T, CK_ULONG) {
        (self.or_null(items.as_ptr().cast_mut()), items.len() as CK_ULONG)
    }

    /// The result points into `template`.
    pub(super) fn attributes(&self, template: &Template) -> Vec<CK_ATTRIBUTE> {
        let attribute = |(type_, value): &(CK_ATTRIBUTE_TYPE, Vec<u8>)| {
            let (start, len) = self.input(value);
            CK_ATTRIBUTE { type_: *type_, pValue: start.cast(), ulValueLen: len }
        };
        template.iter().map(attribute).collect()
    }

    /// Has `call` set one value, for which any bytes must do.
    pub(super) fn with_place<T>(&self, call: impl FnOnce(*mut T) -> CK_RV) -> (CK_RV, Option<T>) {
        let mut place = Buffer::new(Some(size_of::<T>()));
        let start = self.or_null(place.start());
        let code = call(start);
        assert!(code != CKR_OK || !start.is_null(), "a result had no place");
        place.written(if code == CKR_OK { size_of::<T>() } else { 0 });
        // SAFETY: the buffer is as long as the value.
        (code, (code == CKR_OK).then(|| unsafe { place.start::<T>().read_unaligned() }))
    }

    pub(super) fn with_output<T>(
        &self,
        room: Room,
        call: impl FnOnce(*mut T, *mut CK_ULONG) -> CK_RV,
    ) -> Output {
        let mut buffer = Buffer::new(room.map(|room| usize::from(room) * size_of::<T>()));
        let mut len = CK_ULONG::from(room.unwrap_or(0));
        let code = call(buffer.start(), self.or_null(&raw mut len));
        let is_short = room.is_some_and(|room| CK_ULONG::from(room) < len);
        assert_eq!(code == CKR_BUFFER_TOO_SMALL, is_short);
        let len = len as usize;
        let written = buffer.written(if code == CKR_OK { len * size_of::<T>() } else { 0 });
        Output { code, len, bytes: written.filter(|_| code == CKR_OK).map(<[u8]>::to_vec) }
    }

    pub(super) fn with_mechanism(
        &self,
        Mechanism { id, numbers, data, cut }: &Mechanism,
        call: impl FnOnce(*mut CK_MECHANISM) -> CK_RV,
    ) -> CK_RV {
        let (start, len) = self.input(data);
        let oaep = CK_RSA_PKCS_OAEP_PARAMS {
            hashAlg: numbers[0],
            mgf: numbers[1],
            source: numbers[2],
            pSourceData: start.cast(),
            ulSourceDataLen: len,
        };
        let ecdh = CK_ECDH1_DERIVE_PARAMS {
            kdf: numbers[0],
            ulSharedDataLen: numbers[1].min(len),
            pSharedData: start,
            ulPublicDataLen: len,
            pPublicData: start,
        };
        let (parameters, size) = match *id {
            CKM_RSA_PKCS_OAEP => (from_ref(&oaep).cast::<u8>(), size_of_val(&oaep)),
            CKM_ECDH1_DERIVE => (from_ref(&ecdh).cast::<u8>(), size_of_val(&ecdh)),
            _ => (data.as_ptr(), data.len()),
        };
        let mut mechanism = CK_MECHANISM {
            mechanism: *id,
            pParameter: self.or_null(parameters.cast_mut().cast()),
            ulParameterLen: size.saturating_sub(usize::from(*cut)) as CK_ULONG,
        };
        call(self.or_null(&raw mut mechanism))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        call!(self, C_Finalize(null_mut()));
    }
}
