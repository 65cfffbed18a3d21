//! Showing nodes the message behind a digest, which a restricted grant needs and no other does.

use quorate_catalog::Catalog;
use quorate_wire::requests::Attachment;
use quorate_wire::{IdentityKey, MAX_WHOLE_MESSAGE_LEN, pb, unix_time};
use tokio::time::{Instant, timeout_at};

use crate::{Error, Hash, Key};

/// A message whose digest by `hash` is to be signed.
#[derive(Clone, Copy)]
pub(crate) struct Whole<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) hash: Hash,
}

impl Key {
    /// Whether this client's grant to sign is restricted, as far as it has heard. The key then signs
    /// only a [`SignInput::Message`](crate::SignInput::Message), which the nodes read.
    pub fn needs_message(&self) -> bool {
        is_restricted(&self.cluster.catalog(), self.cluster.identity.key(), &self.facts)
    }

    /// Refuses, before any node is asked to sign, what a restricted grant could never allow.
    pub(crate) async fn check_whole(
        &self,
        whole: Option<Whole<'_>>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if whole.is_some_and(Whole::fits) || !self.needs_message() {
            return Ok(());
        }
        timeout_at(deadline, self.cluster.sync()).await.unwrap_or(Ok(()))?;
        match self.needs_message() {
            true => Err(Error::NeedsMessage(self.name().into())),
            false => Ok(()),
        }
    }

    /// The message, if the nodes are to be sent it by the grants in `catalog`.
    pub(crate) fn disclose<'a>(
        &self,
        whole: Option<Whole<'a>>,
        catalog: &Catalog,
    ) -> Option<Whole<'a>> {
        let me = self.cluster.identity.key();
        whole.filter(|whole| whole.fits() && is_restricted(catalog, me, &self.facts))
    }
}

impl Whole<'_> {
    /// Makes the one copy of the message that a call's requests share.
    pub(crate) fn attach(self) -> Attachment {
        Attachment::whole_message(self.bytes.into(), self.hash)
    }

    fn fits(self) -> bool {
        self.bytes.len() <= MAX_WHOLE_MESSAGE_LEN
    }
}

fn is_restricted(catalog: &Catalog, me: IdentityKey, key: &quorate_catalog::Key) -> bool {
    let grant = catalog.grant_for(me, key, pb::Operation::Sign, unix_time());
    grant.is_some_and(|(_, terms)| terms.only.is_some())
}
