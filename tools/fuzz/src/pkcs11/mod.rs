//! The PKCS#11 module's C functions, in any order and with any arguments that the standard's
//! contract allows: a pointer is null, or good for its length.
//!
//! The host follows the state that the module should be in, and holds each return code and output
//! against that. Sections cited here are those of PKCS#11 2.40.

/// Calls the module by the name of a function, and gives the return code.
macro_rules! call {
    ($host:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the host passes null, or pointers that are good for their lengths.
        unsafe { $host.functions.$function.unwrap()($($argument),*) }
    };
}

mod calls;
mod host;
mod objects;
mod operations;
mod seeds;
mod sessions;

use self::calls::Call;
use self::host::Host;
pub use self::seeds::seeds;
use crate::script;

/// Returns whether an operation gave its result. The module's state is the process's, so only one
/// thread may call this.
pub fn check(bytes: &[u8]) -> bool {
    let mut host = Host::load();
    script::read(bytes).into_iter().for_each(|call| perform(&mut host, call));
    host.has_result
}

fn perform(host: &mut Host, call: Call) {
    match call {
        Call::Nulls(bits) => host.nulls.set(bits),
        Call::UseSession(session) => host.session = host.handle(session),
        Call::UseSlot(slot) => host.slot = slot.into(),
        Call::Lie(lie) => host.agent.lie(lie),

        Call::Initialize(bits) => host.initialize(bits),
        Call::Finalize => host.finalize(),
        Call::Describe(mechanism) => host.describe(mechanism),
        Call::List(room) => host.list(room),

        Call::Open(flags) => host.open(flags.into()),
        Call::Close => host.close(),
        Call::CloseAll => host.close_all(),
        Call::LogIn(user, pin) => host.log_in(user.into(), pin.as_deref()),
        Call::LogOut => host.log_out(),

        Call::FindInit(template) => host.find_init(&template),
        Call::Find(room) => host.find(room),
        Call::FindFinal => host.find_final(),
        Call::GetAttributes(object, wanted) => {
            _ = host.get_attributes(host.handle(object), &wanted)
        }
        Call::GetSize(object) => host.get_size(host.handle(object)),
        Call::Destroy(object) => host.destroy(host.handle(object)),

        Call::Init(kind, mechanism, key) => host.init(kind, &mechanism, host.handle(key)),
        Call::Update(kind, part, room) => host.update(kind, &part, room),
        Call::Finish(kind, whole, room) => host.finish(kind, whole.as_deref(), room),
        Call::Derive(mechanism, key, template) => {
            host.derive(&mechanism, host.handle(key), &template)
        }
    }
}
