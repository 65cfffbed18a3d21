//! Giving a key its certificates.

use quorate_catalog::Action;
use quorate_wire::pb;

use super::{Admin, key_named};
use crate::Error;
use crate::certificates::certified_version;

impl Admin {
    /// Replaces a key's certificates with its chain among `certificates`, which are DER and in any
    /// order, and returns the chain's length. They go to the version that one of them is for.
    /// No signature or date is checked.
    pub async fn attach_chain(&self, name: &str, certificates: &[Vec<u8>]) -> Result<usize, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let (key, chain) = certified_version(&catalog, key_named(&catalog, name)?, certificates)?;
        let action = pb::SetChain { id: key.id.to_vec(), certificates: chain };
        self.commit_to_majority(|_| Ok(vec![Action::SetChain(action.clone())])).await?.warn();
        Ok(action.certificates.len())
    }
}
