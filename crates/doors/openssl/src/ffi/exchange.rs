//! provider-keyexch(7).

use std::ffi::c_int;

use super::abi::{self, Dispatch, dispatch, operation};
use super::context::{self, Class, Context};
use super::keymgmt::Object;
use crate::operation::Deriver;

const CLASS: Class = Class {
    operation: operation::KEYEXCH,
    new: 1,
    free: 5,
    duplicate: 6,
    set: 7,
    settable: 8,
    get: 9,
    gettable: 10,
};
const INIT: c_int = 2;
const DERIVE: c_int = 3;
const SET_PEER: c_int = 4;

pub(super) const fn functions<D: Deriver>() -> [Dispatch; 11] {
    dispatch![
        CLASS.new => context::new::<D>,
        CLASS.free => context::free::<D>,
        CLASS.duplicate => context::duplicate::<D>,
        CLASS.get => context::get::<D>,
        CLASS.gettable => context::gettable::<D>,
        CLASS.set => context::set::<D>,
        CLASS.settable => context::settable::<D>,
        INIT => context::init_private::<D>,
        SET_PEER => set_peer::<D>,
        DERIVE => derive::<D>,
    ]
}

/// OpenSSL has imported the peer into our key management, unless it is a reference too.
extern "C" fn set_peer<D: Deriver>(context: &mut Context<D>, peer: Option<&Object>) -> c_int {
    context.private(|key, deriver| {
        deriver.set_peer(&key.public, peer.map_or(&[], Object::public_parts))
    })
}

unsafe extern "C" fn derive<D: Deriver>(
    context: &mut Context<D>,
    out: *mut u8,
    out_len: *mut usize,
    capacity: usize,
) -> c_int {
    // SAFETY: OpenSSL passes a buffer of that size.
    context.private(|key, deriver| unsafe {
        let len = deriver.secret_len(&key.public)?;
        abi::output((out, out_len, capacity), len, || deriver.derive(key))
    })
}
