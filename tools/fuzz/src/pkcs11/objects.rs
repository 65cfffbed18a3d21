//! Objects (section 5.7).

use cryptoki_sys::*;

use super::calls::{Room, Template};
use super::host::{FROM_AGENT, Host};
use crate::buffer::Buffer;

impl Host {
    pub(super) fn find_init(&self, template: &Template) {
        let attributes = self.attributes(template);
        let (start, len) = self.input(&attributes);
        let code = call!(self, C_FindObjectsInit(self.session, start, len));
        let allowed: &[CK_RV] = &[CKR_OPERATION_ACTIVE, CKR_PIN_EXPIRED];
        self.judge_in_session(code, &[allowed, FROM_AGENT].concat());
    }

    pub(super) fn find(&mut self, room: u8) {
        const LEN: usize = size_of::<CK_OBJECT_HANDLE>();
        let mut buffer = Buffer::new(Some(usize::from(room) * LEN));
        let start = self.or_null(buffer.start::<CK_OBJECT_HANDLE>());
        let (code, count) = self.with_place::<CK_ULONG>(|count| {
            call!(self, C_FindObjects(self.session, start, room.into(), count))
        });
        self.judge_in_session(code, &[CKR_OPERATION_NOT_INITIALIZED]);
        let found = buffer.written(count.unwrap_or(0) as usize * LEN).unwrap();
        self.handles
            .extend(found.as_chunks::<LEN>().0.iter().map(|it| CK_ULONG::from_ne_bytes(*it)));
    }

    pub(super) fn find_final(&self) {
        let code = call!(self, C_FindObjectsFinal(self.session));
        self.judge_in_session(code, &[CKR_OPERATION_NOT_INITIALIZED]);
    }

    /// Each value that was given.
    pub(super) fn get_attributes(
        &self,
        object: CK_OBJECT_HANDLE,
        wanted: &[(CK_ATTRIBUTE_TYPE, Room)],
    ) -> Vec<Vec<u8>> {
        let (mut buffers, mut attributes) = (Vec::new(), Vec::new());
        for &(type_, room) in wanted {
            let mut buffer = Buffer::new(room.map(usize::from));
            let (start, len) = (buffer.start(), buffer.room() as CK_ULONG);
            attributes.push(CK_ATTRIBUTE { type_, pValue: start, ulValueLen: len });
            buffers.push(buffer);
        }
        let (start, len) = (self.or_null(attributes.as_mut_ptr()), wanted.len() as CK_ULONG);
        let code = call!(self, C_GetAttributeValue(self.session, object, start, len));
        let of_one: &[CK_RV] =
            &[CKR_ATTRIBUTE_SENSITIVE, CKR_ATTRIBUTE_TYPE_INVALID, CKR_BUFFER_TOO_SMALL];
        let is_ok = self.judge_in_session(code, &[of_one, &[CKR_OBJECT_HANDLE_INVALID]].concat());

        let is_unavailable = |it: &CK_ATTRIBUTE| it.ulValueLen == CK_UNAVAILABLE_INFORMATION;
        assert_eq!(attributes.iter().any(is_unavailable), of_one.contains(&code));
        let value = |(attribute, buffer): (&CK_ATTRIBUTE, &Buffer)| {
            let is_given = (is_ok || of_one.contains(&code)) && !is_unavailable(attribute);
            let written = buffer.written(if is_given { attribute.ulValueLen as usize } else { 0 });
            written.filter(|_| is_given).map(<[u8]>::to_vec)
        };
        attributes.iter().zip(&buffers).filter_map(value).collect()
    }

    pub(super) fn get_size(&self, object: CK_OBJECT_HANDLE) {
        let (code, _) =
            self.with_place(|out| call!(self, C_GetObjectSize(self.session, object, out)));
        self.judge_in_session(code, &[CKR_OBJECT_HANDLE_INVALID]);
    }

    pub(super) fn destroy(&self, object: CK_OBJECT_HANDLE) {
        let code = call!(self, C_DestroyObject(self.session, object));
        if self.judge_in_session(code, &[CKR_ACTION_PROHIBITED, CKR_OBJECT_HANDLE_INVALID]) {
            assert!(self.get_attributes(object, &[(CKA_CLASS, Some(8))]).is_empty());
        }
    }
}
