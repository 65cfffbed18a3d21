//! Decrypting, hashing, signing and key agreement (sections 5.9 to 5.13).

use cryptoki_sys::*;

use super::calls::{Kind, Mechanism, Room, Template};
use super::host::{Active, FROM_AGENT, Host};
use crate::mock_agent::is_digest_of;

const FROM_INIT: &[CK_RV] = &[
    CKR_KEY_FUNCTION_NOT_PERMITTED,
    CKR_KEY_HANDLE_INVALID,
    CKR_KEY_TYPE_INCONSISTENT,
    CKR_MECHANISM_INVALID,
    CKR_MECHANISM_PARAM_INVALID,
    CKR_OPERATION_ACTIVE,
    CKR_USER_NOT_LOGGED_IN,
];
const FROM_TEMPLATE: &[CK_RV] =
    &[CKR_ATTRIBUTE_TYPE_INVALID, CKR_ATTRIBUTE_VALUE_INVALID, CKR_TEMPLATE_INCONSISTENT];

impl Host {
    pub(super) fn init(&mut self, kind: Kind, mechanism: &Mechanism, key: CK_OBJECT_HANDLE) {
        let session = self.session;
        let code = self.with_mechanism(mechanism, |mechanism| match kind {
            Kind::Sign => call!(self, C_SignInit(session, mechanism, key)),
            Kind::Decrypt => call!(self, C_DecryptInit(session, mechanism, key)),
            Kind::Digest => call!(self, C_DigestInit(session, mechanism)),
        });
        if self.judge_in_session(code, FROM_INIT) {
            assert!(self.is_logged_in || kind == Kind::Digest, "a key was used without a PIN");
            self.put(kind, Active::default());
        }
    }

    pub(super) fn update(&mut self, kind: Kind, part: &[u8], room: Room) {
        let (session, (start, len)) = (self.session, self.input(part));
        let code = match kind {
            Kind::Sign => call!(self, C_SignUpdate(session, start, len)),
            Kind::Digest => call!(self, C_DigestUpdate(session, start, len)),
            Kind::Decrypt => {
                let update =
                    |out, out_len| call!(self, C_DecryptUpdate(session, start, len, out, out_len));
                self.with_output::<u8>(room, update).code
            }
        };
        let Some(mut active) = self.take(kind, code) else { return };
        if code == CKR_OK {
            // A call that only asks for a length takes no input.
            if kind != Kind::Decrypt || room.is_some() {
                active.input.extend(part);
            }
            self.put(kind, active);
        }
    }

    pub(super) fn finish(&mut self, kind: Kind, whole: Option<&[u8]>, room: Room) {
        let (session, input) = (self.session, whole.map(|whole| self.input(whole)));
        let output = self.with_output::<u8>(room, |out, len| match (kind, input) {
            (Kind::Sign, None) => call!(self, C_SignFinal(session, out, len)),
            (Kind::Decrypt, None) => call!(self, C_DecryptFinal(session, out, len)),
            (Kind::Digest, None) => call!(self, C_DigestFinal(session, out, len)),
            (Kind::Sign, Some(it)) => call!(self, C_Sign(session, it.0, it.1, out, len)),
            (Kind::Decrypt, Some(it)) => call!(self, C_Decrypt(session, it.0, it.1, out, len)),
            (Kind::Digest, Some(it)) => call!(self, C_Digest(session, it.0, it.1, out, len)),
        });
        let Some(mut active) = self.take(kind, output.code) else { return };
        if ![CKR_OK, CKR_BUFFER_TOO_SMALL].contains(&output.code) {
            return;
        }
        assert!(active.enough.is_none_or(|enough| output.len <= enough), "a length was too low");
        let Some(result) = output.bytes else {
            active.enough = active.enough.or(room.is_none().then_some(output.len));
            return self.put(kind, active);
        };
        active.input.extend(whole.unwrap_or_default());
        match kind {
            Kind::Digest => assert!(is_digest_of(&active.input, &result), "a digest is wrong"),
            Kind::Sign | Kind::Decrypt => assert_eq!(result, self.agent.answer_for(&active.input)),
        }
        self.has_result = true;
    }

    pub(super) fn derive(
        &mut self,
        mechanism: &Mechanism,
        key: CK_OBJECT_HANDLE,
        template: &Template,
    ) {
        let attributes = self.attributes(template);
        let (start, len) = self.input(&attributes);
        let (code, secret) = self.with_place::<CK_OBJECT_HANDLE>(|out| {
            self.with_mechanism(mechanism, |mechanism| {
                call!(self, C_DeriveKey(self.session, mechanism, key, start, len, out))
            })
        });
        let allowed = [FROM_INIT, FROM_TEMPLATE, FROM_AGENT, &[CKR_FUNCTION_REJECTED]];
        self.judge_in_session(code, &allowed.concat());
        let Some(secret) = secret else { return };
        assert!(self.is_logged_in, "a key was used without a PIN");
        self.handles.push(secret);

        let shared = self.agent.answer_for(&[]);
        let flag = |wanted| {
            let found = template.iter().find(|(attribute, _)| *attribute == wanted);
            found.map(|(_, value)| value[..] != [CK_FALSE])
        };
        let is_hidden = flag(CKA_SENSITIVE) == Some(true) || flag(CKA_EXTRACTABLE) == Some(false);
        if let Some(value) = self.get_attributes(secret, &[(CKA_VALUE, Some(256))]).first() {
            assert!(!is_hidden, "a sensitive value was shown");
            assert!(shared.ends_with(value), "a shared secret is wrong");
            self.has_result = true;
        }
    }

    /// Judges a call that goes on with an operation. That operation ends unless it is put back.
    #[track_caller]
    fn take(&mut self, kind: Kind, code: CK_RV) -> Option<Active> {
        let mut allowed =
            vec![CKR_BUFFER_TOO_SMALL, CKR_OPERATION_ACTIVE, CKR_OPERATION_NOT_INITIALIZED];
        match kind {
            Kind::Sign => allowed.extend([CKR_DATA_INVALID, CKR_DATA_LEN_RANGE]),
            Kind::Decrypt => {
                allowed.extend([CKR_ENCRYPTED_DATA_INVALID, CKR_ENCRYPTED_DATA_LEN_RANGE]);
            }
            Kind::Digest => {}
        }
        if kind != Kind::Digest {
            allowed.extend(FROM_AGENT);
            allowed.push(CKR_FUNCTION_REJECTED);
        }
        self.judge_in_session(code, &allowed);
        let active = self.sessions.get_mut(&self.session)?.remove(&kind);
        assert_eq!(code == CKR_OPERATION_NOT_INITIALIZED, active.is_none());
        active
    }

    fn put(&mut self, kind: Kind, active: Active) {
        let replaced = self.sessions.get_mut(&self.session).unwrap().insert(kind, active);
        assert!(replaced.is_none(), "an operation began over another");
    }
}
