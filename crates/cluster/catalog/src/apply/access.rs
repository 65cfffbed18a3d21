//! Actions on admins, clients and grants. Taking away what is already gone succeeds, so that a
//! revocation can be carried from one branch to another.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::{claim_name, require};
use crate::IdentityKey;
use crate::change::ssh_key;
use crate::pb::{self, grant::Scope};
use crate::spiffe::{self, SpiffeId};
use crate::{
    ALL_KEYS, Catalog, ChangeError, Client, MAX_CHAIN_LEN, MAX_PATTERNS, Operations, Policy, Rate,
    Reach, Terms, check_name,
};

impl Catalog {
    pub(super) fn add_admin(&mut self, action: &pb::AddAdmin) -> Result<(), ChangeError> {
        let key = ssh_key(&action.ssh_key)?;
        let name = claim_name("an admin", &action.name, self.admins.contains_key(&action.name))?;
        require(!self.is_admin(key.key_data()), "that SSH key already belongs to an admin")?;
        self.admins.insert(name, Arc::new(key));
        Ok(())
    }

    pub(super) fn remove_admin(&mut self, action: &pb::RemoveAdmin) -> Result<(), ChangeError> {
        let key = ssh_key(&action.ssh_key)?;
        let others = self.admins.clone().into_iter();
        self.admins = others.filter(|(_, admin)| admin.key_data() != key.key_data()).collect();
        require(!self.admins.is_empty(), "the last admin cannot be removed")?;
        require(
            self.admins.len() >= self.approvals.into(),
            "too few admins would be left to approve",
        )
    }

    pub(super) fn cancel_proposal(
        &mut self,
        action: &pb::CancelProposal,
    ) -> Result<(), ChangeError> {
        let admin = ssh_key(&action.ssh_key)?.key_data().clone();
        self.cancelled.entry(action.id[..].try_into()?).or_default().insert(admin);
        Ok(())
    }

    pub(super) fn tie_client(&mut self, action: &pb::TieClient) -> Result<(), ChangeError> {
        self.admins.get(&action.admin).ok_or(ChangeError::Unknown("an admin"))?;
        let client = self.clients.get_mut(&IdentityKey::try_from(&action.identity[..])?);
        client.ok_or(ChangeError::Unknown("a client"))?.admin = Some(action.admin.clone());
        Ok(())
    }

    pub(super) fn enrol_client(&mut self, action: &pb::EnrolClient) -> Result<(), ChangeError> {
        let name = claim_name("a client", &action.name, self.client_named(&action.name).is_some())?;
        let identity = self.unused_identity(&action.identity)?;
        let spiffe_id = Some(action.spiffe_id.clone()).filter(|id| !id.is_empty());
        if let Some(id) = &spiffe_id {
            let id: SpiffeId = id.parse().map_err(ChangeError::Rule)?;
            require(id.identity() == identity, "the identity is not that of the SPIFFE ID")?;
        }
        let (keys, patterns) = Default::default();
        let client = Client {
            name,
            spiffe_id,
            is_suspended: false,
            admin: None,
            was_restricted: false,
            keys,
            patterns,
        };
        self.clients.insert(identity, client);
        Ok(())
    }

    pub(super) fn revoke_client(&mut self, action: &pb::RevokeClient) -> Result<(), ChangeError> {
        self.clients.remove(&IdentityKey::try_from(&action.identity[..])?);
        // Nodes hear only enrolled clients, so without one no admin could reach them again.
        require(!self.clients.is_empty(), "the last client cannot be revoked")
    }

    pub(super) fn set_suspended(
        &mut self,
        action: &pb::RevokeClient,
        is_suspended: bool,
    ) -> Result<(), ChangeError> {
        if let Some(client) = self.clients.get_mut(&IdentityKey::try_from(&action.identity[..])?) {
            client.is_suspended = is_suspended;
        }
        Ok(())
    }

    pub(super) fn set_trust_bundle(
        &mut self,
        action: &pb::SetTrustBundle,
    ) -> Result<(), ChangeError> {
        spiffe::check_domain(&action.domain).map_err(ChangeError::Rule)?;
        let len: usize = action.certificates.iter().map(Vec::len).sum();
        require(len <= MAX_CHAIN_LEN, "a trust bundle holds at most 256 KiB")?;
        match &action.certificates[..] {
            [] => self.trust_bundles.remove(&action.domain),
            all => self.trust_bundles.insert(action.domain.clone(), all.into()),
        };
        Ok(())
    }

    /// A second grant of an operation on the same keys replaces the terms of the first.
    pub(super) fn grant(&mut self, action: &pb::Grant) -> Result<(), ChangeError> {
        let (client, reach, operations, terms) = action.parse()?;
        if matches!(&reach, Reach::Key(key) if !self.families.contains_key(key)) {
            return Err(ChangeError::Unknown("a key"));
        }
        require(
            !operations.overlaps(Operations::LEND) || reach == Reach::Pattern(ALL_KEYS.into()),
            "a lent key has no name, so a grant to lend is on all keys",
        )?;
        require(
            terms.only.is_none() || operations == Operations::SIGN,
            "a restricted grant is one to sign, and to do nothing else",
        )?;
        let client = self.clients.get_mut(&client).ok_or(ChangeError::Unknown("a client"))?;
        operations.iter().for_each(|operation| client.set(&reach, operation, Some(terms.clone())));
        require(
            client.patterns.len() <= MAX_PATTERNS,
            "a client has at most 1,000 grants by pattern",
        )
    }

    /// Withdrawing from all keys covers the grants on single keys and on patterns too.
    ///
    /// One admin can force a withdrawal through a fork, so none may give a right. A restricted grant
    /// therefore leaves a fence behind if another grant would take its place.
    pub(super) fn withdraw(&mut self, action: &pb::Grant) -> Result<(), ChangeError> {
        let (identity, reach, operations, _) = action.parse()?;
        let Some(mut client) = self.clients.get(&identity).cloned() else { return Ok(()) };
        let mut fences = BTreeSet::new();
        let reaches = match &reach {
            Reach::Pattern(text) if text == ALL_KEYS => {
                client.grants().map(|grant| grant.0).collect()
            }
            _ => vec![reach],
        };
        for (reach, operation) in
            reaches.iter().flat_map(|it| operations.iter().map(move |may| (it, may)))
        {
            if client.terms(reach, operation).is_some_and(|terms| terms.only.is_some()) {
                fences.insert(reach);
            }
            client.set(reach, operation, None);
        }
        fences.retain(|reach| {
            client
                .grants()
                .any(|(other, may, terms)| self.is_other_way(reach, (&other, may, &terms)))
        });
        for reach in fences {
            client.set(reach, pb::Operation::Sign, Some(Terms::fence()));
        }
        self.clients.insert(identity, client);
        Ok(())
    }

    /// A node's identity never becomes a client's, so that breaking into a node yields no grant.
    pub(super) fn unused_identity(&self, bytes: &[u8]) -> Result<IdentityKey, ChangeError> {
        let identity = IdentityKey::try_from(bytes)?;
        let in_use = self.clients.contains_key(&identity)
            || self.node_with(identity).is_some()
            || self.former_nodes.contains_key(&identity);
        if in_use { Err(ChangeError::IdentityInUse) } else { Ok(identity) }
    }
}

impl Client {
    /// Gives a grant these terms, or removes it.
    fn set(&mut self, reach: &Reach, operation: pb::Operation, terms: Option<Terms>) {
        self.was_restricted |= terms.as_ref().is_some_and(|terms| terms.only.is_some());
        match (reach, terms) {
            (Reach::Key(key), Some(terms)) => drop(self.keys.insert((*key, operation), terms)),
            (Reach::Key(key), None) => drop(self.keys.remove(&(*key, operation))),
            (Reach::Pattern(text), Some(terms)) => {
                self.patterns.insert((text.clone(), operation), (WildMatch::new(text), terms));
            }
            (Reach::Pattern(text), None) => drop(self.patterns.remove(&(text.clone(), operation))),
        }
    }
}

impl pb::Grant {
    /// The inverse of [`Self::new`].
    pub fn parse(&self) -> Result<(IdentityKey, Reach, Operations, Terms), ChangeError> {
        let reach = match self.scope.as_ref().ok_or(ChangeError::Malformed)? {
            Scope::Key(id) => Reach::Key(id[..].try_into()?),
            Scope::AllKeys(_) => Reach::Pattern(ALL_KEYS.into()),
            Scope::Pattern(text) => {
                let is_sound = check_name(&text.replace(['*', '?'], "x")).is_ok();
                require(
                    is_sound,
                    "a pattern is a key's name with * for any text and ? for a character",
                )?;
                Reach::Pattern(text.clone())
            }
        };
        let rate = |rate: pb::Rate| {
            let both = NonZeroU32::new(rate.uses).zip(NonZeroU32::new(rate.seconds));
            both.map(|(uses, seconds)| Rate { uses, seconds }).ok_or(ChangeError::Malformed)
        };
        let policy = Some(&self.policy[..]).filter(|rules| !rules.is_empty());
        let terms = Terms {
            only: policy.map(Policy::from_wire).transpose()?,
            ..Terms::new(self.expires_at, self.rate.map(rate).transpose()?)
        };
        Ok((self.client[..].try_into()?, reach, Operations::from_wire(&self.operations)?, terms))
    }
}
