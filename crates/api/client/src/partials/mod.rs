//! Getting one verified result out of a key's nodes.
//!
//! A [`Call`] makes attempts until its deadline. An [`Attempt`] asks `k` nodes, and more as replies
//! go missing, disagree about the epoch or turn out wrong. A [`Tally`] does the arithmetic.

mod attempt;
mod problem;
mod questions;
mod tally;

use std::sync::Arc;

use quorate_catalog::{Node, Operations};
use quorate_wire::pb::use_request::Input;
use tokio::time::Instant;

use self::attempt::Attempt;
pub(crate) use self::problem::Problem;
use crate::retries::Retries;
use crate::whole::Whole;
use crate::{Error, Key};

/// One use of a key in which each node answers alone, with a partial result.
pub(crate) struct Call<'a> {
    pub(crate) key: &'a Key,
    pub(crate) wanted: Operations,
    pub(crate) input: Input,
    /// The message behind the digest in `input`, if the caller has given it.
    pub(crate) whole: Option<Whole<'a>>,
    pub(crate) started: Instant,
    pub(crate) deadline: Instant,
}

/// A combined result, and who gave it.
pub(crate) struct Solved<Root> {
    pub(crate) root: Root,
    /// The nodes whose values it came from.
    pub(crate) by: Vec<Arc<Node>>,
}

impl Call<'_> {
    pub(crate) async fn run<P: Problem + Copy>(
        &self,
        problem: P,
    ) -> Result<Solved<P::Root>, Error> {
        let mut retries = Retries::new(self.key, self.deadline);
        let salt = rand::random();
        loop {
            let (catalog, facts) = self.key.afresh()?;
            match Attempt::new(self, &catalog, &facts, salt, problem).run().await {
                Ok(solved) => return Ok(solved),
                Err(call_error) => retries.recover(call_error, &catalog).await?,
            }
        }
    }
}
