//! The key that `PrivateKey` names.

use std::time::Duration;

use quorate_agent::AccessTokens;
use quorate_client::Operations;
use quorate_types::{Curve, KeyType};
use quorate_wireguard::{Error, PrivateKey, StaticKey};
use tracing::warn;

use crate::context::Context;
use crate::failure::Outcome;
use crate::reference_file;

/// Well within the five seconds after which a peer tries again.
const TIMEOUT: Duration = Duration::from_secs(3);

/// This process's token at the agent, which it revokes when dropped.
pub(super) struct TemporaryToken {
    all: AccessTokens,
    id: String,
    label: String,
}

pub(super) async fn open(
    context: &Context,
    private_key: &PrivateKey,
    label: String,
) -> Outcome<(StaticKey, Option<TemporaryToken>)> {
    let name = match private_key {
        PrivateKey::Named(name) => name,
        PrivateKey::Whole(secret) => return Ok((StaticKey::whole(secret), None)),
        PrivateKey::Reference(path) => {
            let reference = reference_file::read(path).map_err(|it| it.about(path.display()))?;
            return Ok((StaticKey::split(reference)?, None));
        }
    };
    let (key, agent) = (context.client()?.key(name).await?, context.agent()?);
    if key.key_type() != KeyType::Curve(Curve::X25519) {
        return Err(Error::KeyType(key.name().into()).into());
    }
    if key.withheld_from(agent.client_string()?).overlaps(Operations::DERIVE) {
        warn!("this host's agent has no grant to derive with {name}; see `quorate grant add`");
    }
    let (reference, id) = quorate_agent::issue_reference(&agent, &key, &label, TIMEOUT)?;
    let token = TemporaryToken { all: AccessTokens::of(&agent), id, label };
    Ok((StaticKey::split(reference)?, Some(token)))
}

impl TemporaryToken {
    /// A run that was killed has left its token behind. Call this only once the interface or the
    /// port is ours, which shows that no such run is alive.
    pub(super) fn revoke_forerunners(&self) -> Outcome {
        let all = self.all.list()?;
        let mut stale = all.iter().filter(|it| it.label == self.label && it.id != self.id);
        Ok(stale.try_for_each(|token| self.all.revoke(&token.id))?)
    }
}

impl Drop for TemporaryToken {
    fn drop(&mut self) {
        // An admin may have revoked it already.
        let _ = self.all.revoke(&self.id);
    }
}
