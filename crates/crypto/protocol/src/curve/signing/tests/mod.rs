//! Real signer sessions, with a caller or a node that breaks the rules.

pub(crate) mod caller;
mod cheats;
mod fast;
mod frost;
mod general;
mod limits;
mod pairs;
mod rig;
