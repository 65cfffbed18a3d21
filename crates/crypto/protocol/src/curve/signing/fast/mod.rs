//! ECDSA from generic MPC with an honest majority (Dalskov, Keller, Orlandi, Shrishak and Shulman,
//! ESORICS 2020), on triples verified as by Lindell and Nof (CCS 2017).

mod batch;
mod opening;
mod sign;
mod signer_set;

pub(super) use batch::Batch;
#[cfg(test)]
pub(super) use batch::Stage;
pub(super) use sign::{Bound, combine};
#[cfg(test)]
pub(super) use signer_set::Prepared;
pub(super) use signer_set::{Joining, SignerSet};

use super::ecdsa::Ecdsa;
use crate::curve::scalar::Scalar;

/// One member's shares of `a`, `b` and `c = a·b`.
pub(super) struct Triple<G: Ecdsa> {
    pub a: Scalar<G>,
    pub b: Scalar<G>,
    pub c: Scalar<G>,
}
