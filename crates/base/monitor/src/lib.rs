//! What the node and the agent share as services: accepting callers, metrics, health, reloading
//! and draining.

mod accept;
mod drain;
mod endpoint;
mod heap;
mod metrics;
mod supervisor;

pub use crate::accept::{Admission, Limits, Listener, Pool, Source, accept, bind};
pub use crate::drain::{Drain, InFlight};
pub use crate::endpoint::{Endpoint, Monitored};
pub use crate::heap::return_large_blocks;
pub use crate::metrics::{Page, Requests};
pub use crate::supervisor::{Reloads, announce_ready};
