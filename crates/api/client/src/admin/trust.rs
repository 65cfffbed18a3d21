//! Clients that SPIFFE vouches for.

use quorate_catalog::Action;
use quorate_wire::pb;
use quorate_wire::spiffe::SpiffeId;
use tracing::warn;

use super::Admin;
use super::past::Restriction;
use crate::gather::Needed;
use crate::survey::Survey;
use crate::{Error, Invitation};

impl Admin {
    /// Enrols whoever shows a valid X.509 SVID for `id`, as [`Self::enrol_client`] does a key.
    pub async fn enrol_workload(&self, name: &str, id: &SpiffeId) -> Result<Invitation, Error> {
        let (identity, spiffe_id) = (id.identity(), id.to_string());
        let action = pb::EnrolClient { name: name.into(), identity: identity.to_vec(), spiffe_id };
        let invitation = self.invite(name, identity, Action::EnrolClient(action)).await?;
        if !self.cluster.catalog().trust_bundles.contains_key(id.domain()) {
            warn!("it cannot connect until `quorate trust set {}` has been run", id.domain());
        }
        Ok(invitation)
    }

    /// Replaces a trust domain's authorities with these certificates in DER, or with none removes
    /// the domain. If that drops any, it fails, though the change stands, unless every node confirms,
    /// and so does a repeat.
    pub async fn set_trust_bundle(
        &self,
        domain: &str,
        certificates: &[Vec<u8>],
    ) -> Result<(), Error> {
        self.cluster.sync().await?;
        let before = self.cluster.catalog().trust_bundles.get(domain).cloned();
        if before.is_none()
            && certificates.is_empty()
            && !self.past().trust_domains.contains_key(domain)
        {
            return Err(Error::unknown("trust domain", domain));
        }
        let drops_any = certificates.is_empty()
            || before.is_some_and(|before| before.iter().any(|it| !certificates.contains(it)));
        let action =
            pb::SetTrustBundle { domain: domain.into(), certificates: certificates.into() };
        let plan = |_: &Survey| Ok(vec![Action::SetTrustBundle(action.clone())]);
        let needed = if drops_any { Needed::All } else { Needed::Majority };
        let delivery = self.commit_approved(needed, plan, None).await?;
        delivery.require(|_| drops_any)?;
        self.cluster.confirm_last(&Restriction::Distrust(domain.into())).await?;
        delivery.warn();
        Ok(())
    }
}
