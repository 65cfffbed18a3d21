//! The general path of ECDSA, on which any `k` nodes sign: "Threshold ECDSA in Three Rounds"
//! (Doerner, Kondi, Lee and shelat, 2023). `docs/design/dkls23.md` gives it message by message.

mod base_ot;
mod combine;
mod expander;
mod extension;
mod pairs;
mod rehearsal;
mod rounds;
mod setup;
mod vole;

pub(super) use combine::combine;
pub use pairs::Pairs;
pub use rehearsal::{Rehearsal, rehearse};
#[cfg(test)]
pub(super) use rounds::Round;
pub(super) use rounds::{Committed, Multiplied, OFFER_LEN, Offered};
pub use setup::{Greeted, Greeting, PairSetup, UnconfirmedPair};
pub(super) use vole::Vole;
