//! The OpenSSL provider's dispatch functions, in any order and with any parameters, lengths and
//! bytes to decode. A stand-in for OpenSSL calls them, with its own copy of the C types.

/// Calls the function with this number in a table. Its type is inferred from the call.
macro_rules! call {
    (@any $argument:expr) => { _ };
    ($table:expr, $id:expr, $($argument:expr),* $(,)?) => {{
        let function = $table.find($id).expect("the provider lacks a function");
        // SAFETY: callers pass the types of `core_dispatch.h`, with pointers that are good.
        unsafe {
            std::mem::transmute::<
                *const std::ffi::c_void,
                unsafe extern "C" fn($(call!(@any $argument)),*) -> _,
            >(function)($($argument),*)
        }
    }};
}

mod calls;
mod context;
mod key;
mod libcrypto;
mod params;
mod seeds;

use std::collections::VecDeque;

use quorate_agent_proto::{Pin, Reference};

use self::calls::Call;
use self::context::Context;
use self::key::{Key, TYPES};
use self::libcrypto::Provider;
pub use self::seeds::seeds;
use crate::mock_agent::{Agent, KEYS};
use crate::script::{self, pick};

/// The latest key and the latest context come first.
struct Host {
    contexts: VecDeque<Context>,
    keys: VecDeque<Key>,
    /// Dropped after its contexts and keys.
    provider: Provider,
    agent: Agent,
    has_result: bool,
}

/// Returns whether an operation gave its result.
pub fn check(bytes: &[u8]) -> bool {
    let (contexts, keys) = (VecDeque::new(), VecDeque::new());
    let (provider, agent) = (Provider::load(), Agent::fresh());
    let mut host = Host { contexts, keys, provider, agent, has_result: false };
    for call in script::read(bytes) {
        host.perform(call);
    }
    host.has_result
}

impl Host {
    /// `None` if the call lacks its key or context, or has made none.
    fn perform(&mut self, call: Call) -> Option<()> {
        let Self { contexts, keys, provider, agent, has_result } = self;
        match call {
            Call::Lie(lie) => agent.lie(lie),
            Call::AskProvider(questions) => provider.ask(&questions),

            // Such a key is not kept, since it may name any agent, and only ours may be called.
            Call::Decode(der, piece_len) => drop(Key::decode(provider, &der, piece_len.into())),
            Call::Load(key, public_key) => {
                let der = reference(&agent.pin, key, public_key);
                keys.push_front(Key::decode(provider, &der, der.len())?);
            }
            Call::Import { key_type, selection, parts } => {
                let type_name = *pick(&TYPES, key_type);
                keys.push_front(Key::import(provider, type_name, selection, &parts));
            }
            Call::CopyKey(selection) => {
                let copy = keys.front()?.copy(selection)?;
                keys.push_front(copy);
            }
            Call::Export(selection) => keys.front()?.export(selection),
            Call::Match(selection) => keys.front()?.compare(keys.get(1)?, selection),
            Call::AskKey(questions) => keys.front()?.ask(&questions),
            Call::SetKey(settings) => keys.front()?.set(&settings),
            Call::NextKey => rotate(keys)?,
            Call::FreeKey => drop(keys.pop_front()),

            Call::New { class, is_relayed } => {
                contexts.push_front(Context::new(provider, keys.front()?, class, is_relayed)?);
            }
            Call::Start { start, has_key, settings } => {
                contexts.front_mut()?.start(&start, keys.front().filter(|_| has_key), &settings);
            }
            Call::Ask(questions) => drop(contexts.front()?.ask(&questions)),
            Call::Set(settings) => contexts.front()?.set(&settings),
            Call::SetPeer => contexts.front()?.set_peer(keys.front()?),
            Call::Update(piece) => contexts.front_mut()?.update(&piece),
            Call::Finish(finish, room) => {
                *has_result |= contexts.front()?.finish(&finish, room.into(), agent);
            }
            Call::Copy => {
                let copy = contexts.front()?.copy();
                contexts.push_front(copy);
            }
            Call::Next => rotate(contexts)?,
            Call::Free => drop(contexts.pop_front()),
        }
        Some(())
    }
}

/// The DER of a reference to one of the agent's keys.
fn reference(pin: &Pin, key: u8, public_key: Option<Vec<u8>>) -> Vec<u8> {
    let (Pin { agent, agent_uid, token, timeout }, (key, _)) = (pin.clone(), pick(&KEYS[..], key));
    let (key_name, public_key) =
        (hex::encode(key.id), public_key.unwrap_or(key.public_key.clone()));
    let pem = Reference { key_name, public_key, agent, agent_uid, token, timeout }.to_pem();
    quorate_keyfile::read_blocks(pem.as_bytes()).unwrap()[0].to_vec()
}

fn rotate<T>(items: &mut VecDeque<T>) -> Option<()> {
    let oldest = items.pop_back()?;
    items.push_front(oldest);
    Some(())
}
