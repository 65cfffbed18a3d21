//! The work that one file may ask for to check its password, however many parts it has.

use std::cell::Cell;

use crate::Error;

/// What the dearest derivation that is allowed counts as. The cheapest counts as one.
const DEAREST: u128 = 20;
/// Enough for an archive that is tried with each form of a password.
const TOTAL: u128 = 5 * DEAREST;

#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<u128>,
}

impl Budget {
    /// Comes before each derivation. `limit` is the most that one may cost, in the unit of `cost`.
    pub(crate) fn spend<T: Into<u128>>(&self, cost: T, limit: T) -> Result<(), Error> {
        let (cost, limit) = (cost.into(), limit.into());
        if cost > limit {
            return Err(Error::KdfCost);
        }
        self.spent.set(self.spent.get() + (cost * DEAREST).div_ceil(limit));
        if self.spent.get() > TOTAL { Err(Error::KdfCost) } else { Ok(()) }
    }
}
