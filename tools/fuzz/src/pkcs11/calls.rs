//! What an input has the host do.

use cryptoki_sys::{CK_ATTRIBUTE_TYPE, CK_MECHANISM_TYPE, CK_ULONG};
use serde::{Deserialize, Serialize};

use crate::mock_agent::Lie;

/// A session or an object, counted back from the latest handle that the module gave.
pub(super) type Handle = u8;
/// The length of an output buffer. `None` asks only for the length.
pub(super) type Room = Option<u16>;
pub(super) type Template = Vec<(CK_ATTRIBUTE_TYPE, Vec<u8>)>;

/// One call to the module in the current session, or a change to what later calls meet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Call {
    /// Each bit, from the lowest, makes one of the next pointers null.
    Nulls(u8),
    UseSession(Handle),
    UseSlot(u8),
    Lie(Lie),

    /// The low bits offer the four functions for mutexes, and the next sets the reserved pointer.
    Initialize(u8),
    Finalize,
    /// Asks about the library, the slot, the token, the session and this mechanism.
    Describe(CK_MECHANISM_TYPE),
    /// Lists the slots and the mechanisms.
    List(Room),

    Open(u8),
    Close,
    CloseAll,
    /// A type of user, and a PIN other than the agent's.
    LogIn(u8, Option<Vec<u8>>),
    LogOut,

    FindInit(Template),
    Find(u8),
    FindFinal,
    GetAttributes(Handle, Vec<(CK_ATTRIBUTE_TYPE, Room)>),
    GetSize(Handle),
    Destroy(Handle),

    Init(Kind, Mechanism, Handle),
    Update(Kind, Vec<u8>, Room),
    /// Takes a whole input, or else the parts so far.
    Finish(Kind, Option<Vec<u8>>, Room),
    Derive(Mechanism, Handle, Template),
}

/// A session has room for one operation of each kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Kind {
    Sign,
    Decrypt,
    Digest,
}

/// The parameters of OAEP and ECDH hold pointers, so the host builds them from `numbers` and
/// `data`. Those of any other mechanism are `data` itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Mechanism {
    pub(super) id: CK_MECHANISM_TYPE,
    pub(super) numbers: [CK_ULONG; 3],
    pub(super) data: Vec<u8>,
    /// By how much the stated length of the parameters falls short.
    pub(super) cut: u8,
}
