//! The library, its slot and its sessions (sections 5.4 to 5.6).

use std::collections::BTreeMap;
use std::ptr::{dangling_mut, null_mut};

use cryptoki_sys::*;
use quorate_agent_proto::Pin;

use super::calls::{Kind, Room};
use super::host::{FROM_AGENT, Host};

impl Host {
    pub(super) fn initialize(&mut self, bits: u8) {
        let is_set = |bit: u8| (bits >> bit) & 1 == 1;
        let create: CK_CREATEMUTEX = Some(never_called);
        let other: CK_LOCKMUTEX = Some(never_called);
        let mut arguments = CK_C_INITIALIZE_ARGS {
            CreateMutex: create.filter(|_| is_set(0)),
            DestroyMutex: other.filter(|_| is_set(1)),
            LockMutex: other.filter(|_| is_set(2)),
            UnlockMutex: other.filter(|_| is_set(3)),
            flags: CKF_OS_LOCKING_OK,
            pReserved: if is_set(4) { dangling_mut() } else { null_mut() },
        };
        let given = self.or_null(&raw mut arguments);
        let expected = match bits % 32 {
            1..=14 | 16.. if !given.is_null() => CKR_ARGUMENTS_BAD,
            _ if self.is_initialized => CKR_CRYPTOKI_ALREADY_INITIALIZED,
            _ => CKR_OK,
        };
        assert_eq!(call!(self, C_Initialize(given.cast())), expected);
        self.is_initialized |= expected == CKR_OK;
    }

    pub(super) fn finalize(&mut self) {
        assert_eq!(self.judge(call!(self, C_Finalize(null_mut())), &[]), self.is_initialized);
        (self.is_initialized, self.is_logged_in) = (false, false);
        self.sessions.clear();
    }

    pub(super) fn describe(&self, mechanism: CK_MECHANISM_TYPE) {
        let (slot, session) = (self.slot, self.session);
        self.judge(self.with_place(|out| call!(self, C_GetInfo(out))).0, &[]);
        self.judge_in_slot(self.with_place(|out| call!(self, C_GetSlotInfo(slot, out))).0, &[]);
        let (code, _) =
            self.with_place(|out| call!(self, C_GetMechanismInfo(slot, mechanism, out)));
        self.judge_in_slot(code, &[CKR_MECHANISM_INVALID]);

        let (code, token) =
            self.with_place::<CK_TOKEN_INFO>(|out| call!(self, C_GetTokenInfo(slot, out)));
        self.judge_in_slot(code, &[]);
        assert!(token.is_none_or(|token| token.ulSessionCount as usize == self.sessions.len()));

        let (code, info) =
            self.with_place::<CK_SESSION_INFO>(|out| call!(self, C_GetSessionInfo(session, out)));
        self.judge_in_session(code, &[]);
        let of_user = [CKS_RO_USER_FUNCTIONS, CKS_RW_USER_FUNCTIONS];
        assert!(info.is_none_or(|info| of_user.contains(&info.state) == self.is_logged_in));
    }

    pub(super) fn list(&self, room: Room) {
        let slots =
            self.with_output(room, |out, len| call!(self, C_GetSlotList(CK_TRUE, out, len)));
        self.judge(slots.code, &[CKR_BUFFER_TOO_SMALL]);
        let mechanisms =
            self.with_output(room, |out, len| call!(self, C_GetMechanismList(self.slot, out, len)));
        self.judge_in_slot(mechanisms.code, &[CKR_BUFFER_TOO_SMALL]);
    }

    pub(super) fn open(&mut self, flags: CK_FLAGS) {
        let (code, session) = self.with_place::<CK_SESSION_HANDLE>(|out| {
            call!(self, C_OpenSession(self.slot, flags, null_mut(), None, out))
        });
        self.judge_in_slot(code, &[CKR_SESSION_PARALLEL_NOT_SUPPORTED]);
        if let Some(session) = session {
            assert!(session != CK_INVALID_HANDLE && !self.handles.contains(&session));
            self.handles.push(session);
            self.sessions.insert(session, BTreeMap::new());
            self.session = session;
        }
    }

    pub(super) fn close(&mut self) {
        if self.judge_in_session(call!(self, C_CloseSession(self.session)), &[]) {
            self.sessions.remove(&self.session);
            self.is_logged_in &= !self.sessions.is_empty();
        }
    }

    pub(super) fn close_all(&mut self) {
        if self.judge_in_slot(call!(self, C_CloseAllSessions(self.slot)), &[]) {
            self.sessions.clear();
            self.is_logged_in = false;
        }
    }

    pub(super) fn log_in(&mut self, user: CK_USER_TYPE, other_pin: Option<&[u8]>) {
        // A PIN names its agent, and the module must call none but ours.
        if other_pin.is_some_and(|pin| Pin::from_text(pin).is_ok()) {
            return;
        }
        let own_pin = self.agent.pin.to_text();
        let (pin, len) = self.input(other_pin.unwrap_or(own_pin.as_bytes()));
        let allowed: &[CK_RV] = &[
            CKR_OPERATION_NOT_INITIALIZED,
            CKR_PIN_INCORRECT,
            CKR_USER_ALREADY_LOGGED_IN,
            CKR_USER_TYPE_INVALID,
        ];
        let code = call!(self, C_Login(self.session, user, pin, len));
        if self.judge_in_session(code, &[allowed, FROM_AGENT].concat()) {
            assert!(user == CKU_USER && other_pin.is_none() && !self.is_logged_in);
            self.is_logged_in = true;
        }
    }

    pub(super) fn log_out(&mut self) {
        if self.judge_in_session(call!(self, C_Logout(self.session)), &[CKR_USER_NOT_LOGGED_IN]) {
            assert!(self.is_logged_in);
            self.is_logged_in = false;
            for operations in self.sessions.values_mut() {
                operations.retain(|kind, _| *kind == Kind::Digest);
            }
        }
    }
}

extern "C" fn never_called<T>(_: T) -> CK_RV {
    panic!("the module used the host's mutexes")
}
