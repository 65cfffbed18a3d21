//! Rotating a signing key, or an unlock key.
//!
//! The next version is made as a new key is. Admins approve its delay, which runs from its pin, so
//! that waiting for approvals uses up none of the verifiers' notice.

use std::time::Duration;

use quorate_catalog::{Key, KeyState, Operations};
use quorate_types::KeyType;
use quorate_wire::unix_time;

use super::creation::Rotation;
use super::making::Making;
use super::{Admin, key_named};
use crate::Error;
use crate::error::Reason;

/// A signing key's new version.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Rotated {
    /// Its number.
    pub version: u32,
    /// The Unix time from which the key's name stands for it. `None` if it did at once.
    pub signs_from: Option<u64>,
}

impl Admin {
    /// Makes the next version of a signing key, on the same nodes. It is published at once, and
    /// takes over after `delay`. The earlier versions work until they are retired. If it is
    /// interrupted, repeating it finishes the job.
    ///
    /// An unlock key rotates in the same way, with no delay.
    pub async fn rotate_signing_key(&self, name: &str, delay: Duration) -> Result<Rotated, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let parent = key_named(&catalog, name)?;
        check_rotatable(parent)?;
        if parent.uses == Operations::UNLOCK && !delay.is_zero() {
            return Err(Error::Refused(Reason::DelayUnwanted { name: name.into() }));
        }
        let key_type = match parent.public.key_type() {
            // An imported key may have a size that is not generated.
            KeyType::Rsa { bits } => KeyType::Rsa { bits: bits.next_multiple_of(1024) },
            curve @ KeyType::Curve(_) => curve,
        };
        let (family, number, delay) = (parent.family, parent.version + 1, delay.as_secs());
        let begun = catalog.versions(family).find(|key| key.version == number);
        if let Some(begun) = begun.filter(|begun| begun.delay != delay) {
            let (name, seconds) = (name.into(), begun.delay);
            return Err(Error::Refused(Reason::OtherDelay { name, seconds }));
        }
        let lag = self.deadline(Duration::ZERO).await?.saturating_sub(unix_time());
        let mut key = Making::announce(name, key_type, Some(parent.uses))?;
        key.rotation = Some(Rotation { family, number, delay, lag });
        let committee = &parent.placement().committee;
        let mut making = if parent.is_resident() {
            self.require_key_hsms(committee).await?;
            [Making::resident(key.generated_in_hsm(), committee.clone(), None)]
        } else {
            let mut making = Making::fresh(key, committee.clone());
            making.generate_if_rsa(&catalog)?;
            [making]
        };
        if let quorate_catalog::PublicKey::Rsa(new) = &mut making[0].key.public {
            *new = new.clone().restricted_to(parent.public.restriction());
        }
        Box::pin(self.bring_forth(&mut making, committee)).await?;

        let id = making[0].key.id;
        self.await_version(parent, id).await?;
        let signs_from = self.cluster.catalog().keys.get(&id).map(|key| key.signs_from);
        Ok(Rotated { version: number, signs_from: signs_from.filter(|time| *time > 0) })
    }
}

fn check_rotatable(key: &Key) -> Result<(), Error> {
    let name = key.name.clone();
    match key.state {
        KeyState::Pending => Err(Error::UnknownKey(name)),
        KeyState::Disabled => Err(Error::Deleted(name)),
        _ if key.uses == Operations::STORAGE => Err(Error::Refused(Reason::TokenNeeded { name })),
        _ if !key.is_made_anew() => {
            Err(Error::Refused(Reason::DoesNotRotate { name, uses: key.uses }))
        }
        _ if key.is_moving() => Err(Error::Refused(Reason::MoveUnfinished { name })),
        // A new key is generated in software, so its shares would leave their HSMs unasked.
        _ if !key.placement().confined.is_empty() && !key.is_resident() => {
            Err(Error::Refused(Reason::Confined { name }))
        }
        KeyState::Active => Ok(()),
    }
}
