//! provider-decoder(7) and provider-keymgmt(7).

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use super::calls::{Class, SELECT_PRIVATE_KEY};
use super::libcrypto::{Bio, Given, Opaque, Provider, Table, judge, with_callback};
use super::params::{self, Question, Setting};

pub(super) const TYPES: [&CStr; 5] = [c"RSA", c"RSA-PSS", c"EC", c"X25519", c"ED25519"];

const KEYMGMT: c_int = 10;
const NEW: c_int = 1;
const LOAD: c_int = 8;
const FREE: c_int = 10;
const GET_PARAMS: c_int = 11;
const SET_PARAMS: c_int = 13;
const OPERATION_NAME: c_int = 20;
const HAS: c_int = 21;
const MATCH: c_int = 23;
const IMPORT: c_int = 40;
const EXPORT: c_int = 42;
const DUP: c_int = 44;

const DECODER: c_int = 21;
const NEW_DECODER: c_int = 1;
const FREE_DECODER: c_int = 2;
const DECODE: c_int = 11;

pub(super) struct Key {
    pub(super) type_name: &'static CStr,
    pub(super) data: Opaque,
    functions: Table,
}

impl Key {
    /// Tries each decoder, as OpenSSL does.
    pub(super) fn decode(provider: &Provider, der: &[u8], piece_len: usize) -> Option<Self> {
        let mut keys = Vec::new();
        for type_name in TYPES {
            let [decoder, functions] =
                [DECODER, KEYMGMT].map(|it| provider.fetch(it, type_name).unwrap());
            let mut load = |given: Given| {
                let (_, address) = given.iter().find(|(name, _)| name == b"reference").unwrap();
                let data: Opaque = call!(functions, LOAD, address.as_ptr(), address.len());
                assert!(!data.is_null());
                keys.push(Self { type_name, data, functions });
            };
            let context: Opaque = call!(decoder, NEW_DECODER, provider.context);
            let mut bio = Bio { rest: der, piece_len };
            let (bio, none): (Opaque, Opaque) = ((&raw mut bio).cast(), null_mut());
            let selection = c_int::from(SELECT_PRIVATE_KEY);
            judge(with_callback(&mut load, |found, argument| {
                call!(decoder, DECODE, context, bio, selection, found, argument, none, none)
            }));
            decoder.free(FREE_DECODER, context);
        }
        assert!(keys.len() <= 1, "a key has two types");
        keys.pop()
    }

    pub(super) fn import(
        provider: &Provider,
        type_name: &'static CStr,
        selection: u8,
        parts: &[Setting],
    ) -> Self {
        let functions = provider.fetch(KEYMGMT, type_name).unwrap();
        let data: Opaque = call!(functions, NEW, provider.context);
        let selection = c_int::from(selection);
        judge(params::give(parts, |parts| call!(functions, IMPORT, data, selection, parts)));
        let has_private: c_int = call!(functions, HAS, data, c_int::from(SELECT_PRIVATE_KEY));
        assert_eq!(has_private, 0, "another provider's key passes for a reference");
        Self { type_name, data, functions }
    }

    pub(super) fn copy(&self, selection: u8) -> Option<Self> {
        let data: Opaque = call!(self.functions, DUP, self.data, c_int::from(selection));
        if data.is_null() { None } else { Some(Self { data, ..*self }) }
    }

    pub(super) fn export(&self, selection: u8) {
        let mut parts = Given::new();
        let status = with_callback(&mut |given: Given| parts = given, |take, argument| {
            call!(self.functions, EXPORT, self.data, c_int::from(selection), take, argument)
        });
        if judge(status) {
            assert!(selection & SELECT_PRIVATE_KEY == 0 && !parts.is_empty());
        }
    }

    /// OpenSSL compares only keys of one type.
    pub(super) fn compare(&self, other: &Self, selection: u8) {
        let selection = c_int::from(selection);
        let compare =
            |a: Opaque, b: Opaque| -> c_int { call!(self.functions, MATCH, a, b, selection) };
        if self.type_name == other.type_name {
            assert_eq!(compare(self.data, other.data), compare(other.data, self.data));
        }
    }

    pub(super) fn ask(&self, questions: &[Question]) {
        let get = |params| call!(self.functions, GET_PARAMS, self.data, params);
        judge(params::ask(questions, get).0);
    }

    pub(super) fn set(&self, settings: &[Setting]) {
        let set = |params| call!(self.functions, SET_PARAMS, self.data, params);
        judge(params::give(settings, set));
    }

    pub(super) fn operation_name(&self, class: Class) -> &'static CStr {
        let name: *const c_char = call!(self.functions, OPERATION_NAME, class as c_int);
        // SAFETY: the name is a static C string.
        unsafe { CStr::from_ptr(name) }
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.functions.free(FREE, self.data);
    }
}
