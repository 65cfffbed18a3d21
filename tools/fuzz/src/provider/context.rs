//! provider-signature(7), provider-asym_cipher(7) and provider-keyexch(7).

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

use quorate_protocol::curve::signing::ecdsa_to_der;

use super::calls::{Class, Finish, Start};
use super::key::Key;
use super::libcrypto::{Opaque, Provider, Table, judge};
use super::params::{self, Question, Setting, TEXT};
use crate::buffer::Buffer;
use crate::mock_agent::Agent;

const NEW: c_int = 1;
const DIGEST_SIGN_UPDATE: (Class, c_int) = (Class::Signature, 9);
const SET_PEER: (Class, c_int) = (Class::Exchange, 4);

/// One operation. Like OpenSSL, it calls no missing function and passes no key of another type.
pub(super) struct Context {
    class: Class,
    type_name: &'static CStr,
    data: Opaque,
    functions: Table,
    /// The pieces that it has taken since it started.
    message: Vec<u8>,
}

impl Context {
    pub(super) fn new(
        provider: &Provider,
        key: &Key,
        class: Class,
        is_relayed: bool,
    ) -> Option<Self> {
        let name = if is_relayed { key.type_name } else { key.operation_name(class) };
        let functions = provider.fetch(class as c_int, name)?;
        let data: Opaque = call!(functions, NEW, provider.context, null::<c_char>());
        Some(Self { class, type_name: key.type_name, data, functions, message: Vec::new() })
    }

    pub(super) fn copy(&self) -> Self {
        let data: Opaque = call!(self.functions, self.class.common().copy, self.data);
        assert!(judge(c_int::from(!data.is_null())));
        Self { data, message: self.message.clone(), ..*self }
    }

    pub(super) fn start(&mut self, start: &Start, key: Option<&Key>, settings: &[Setting]) {
        let Some(id) = self.find(start.function()) else { return };
        let key =
            key.filter(|key| key.type_name == self.type_name).map_or(null_mut(), |it| it.data);
        judge(params::give(settings, |params| match start {
            Start::DigestSign(hash) => {
                let hash = hash.as_ref().map(|name| [&name[..], &[0]].concat());
                let hash = hash.as_ref().map_or(null(), |name| name.as_ptr());
                call!(self.functions, id, self.data, hash, key, params)
            }
            _ => call!(self.functions, id, self.data, key, params),
        }));
        self.message.clear();
    }

    pub(super) fn ask(&self, questions: &[Question]) -> Vec<Vec<u8>> {
        let id = self.class.common().get;
        let get = |params| call!(self.functions, id, self.data, params);
        let (status, values) = params::ask(questions, get);
        judge(status);
        values
    }

    pub(super) fn set(&self, settings: &[Setting]) {
        let id = self.class.common().set;
        judge(params::give(settings, |params| call!(self.functions, id, self.data, params)));
    }

    pub(super) fn set_peer(&self, peer: &Key) {
        if let Some(id) = self.find(SET_PEER).filter(|_| peer.type_name == self.type_name) {
            judge(call!(self.functions, id, self.data, peer.data));
        }
    }

    pub(super) fn update(&mut self, piece: &[u8]) {
        let Some(id) = self.find(DIGEST_SIGN_UPDATE) else { return };
        if judge(call!(self.functions, id, self.data, start_of(piece), piece.len())) {
            self.message.extend(piece);
        }
    }

    /// Returns whether it gave a result, which must be the agent's.
    pub(super) fn finish(&self, finish: &Finish, room: usize, agent: &Agent) -> bool {
        let Some(id) = self.find(finish.function()) else { return false };
        let call = |buffer: &mut Buffer| {
            let (mut len, out, room) = (0usize, buffer.start::<u8>(), buffer.room());
            let place = &raw mut len;
            let status: c_int = match finish.input() {
                Some(input) => {
                    let (start, len) = (start_of(input), input.len());
                    call!(self.functions, id, self.data, out, place, room, start, len)
                }
                None => call!(self.functions, id, self.data, out, place, room),
            };
            judge(status).then_some(len)
        };
        let (enough, mut buffer) = (call(&mut Buffer::new(None)), Buffer::new(Some(room)));
        let len = call(&mut buffer);
        let result = buffer.written(len.unwrap_or(0)).unwrap();
        if len.is_none() {
            return false;
        }
        assert!(len <= enough, "a length was too low");

        let answer = agent.answer_for(finish.input().unwrap_or(&self.message));
        match self.class {
            Class::Signature if self.type_name == c"EC" => {
                assert_eq!(result, ecdsa_to_der(&answer))
            }
            Class::Exchange if self.has_kdf() => assert_eq!(len, enough),
            Class::Signature | Class::Cipher | Class::Exchange => assert_eq!(result, answer),
        }
        true
    }

    fn has_kdf(&self) -> bool {
        !self.ask(&[Question::new(c"kdf-type", TEXT, Some(16))])[0].is_empty()
    }

    fn find(&self, (class, id): (Class, c_int)) -> Option<c_int> {
        (class == self.class && self.functions.find(id).is_some()).then_some(id)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.functions.free(self.class.common().free, self.data);
    }
}

/// C passes null for an empty input.
fn start_of(input: &[u8]) -> *const u8 {
    if input.is_empty() { null() } else { input.as_ptr() }
}
