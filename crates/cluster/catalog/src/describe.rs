//! Actions in plain words, for those who approve, merge or audit them.
//!
//! Admins sign what they read here, so each sentence holds all that the action decides.

use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use quorate_protocol::{KeyId, NodeId};

use super::{ALL_KEYS, Action, Catalog, Operations, PublicKey, Reach};
use crate::ticket::ClientString;
use crate::{IdentityKey, pb};

/// One line, with names from the first of `catalogs` that has them.
pub fn describe(action: &Action, catalogs: &[&Catalog]) -> String {
    Names(catalogs).describe(action).chars().flat_map(char::escape_default).collect()
}

/// The name of the one key that an action is about.
pub fn subject(action: &Action, catalogs: &[&Catalog]) -> Option<String> {
    let id = match action {
        Action::BeginKey(it) => &it.id,
        Action::RestoreKey(it) => &it.key,
        Action::RedealKey(it) => &it.id,
        Action::PinKey(it) => &it.id,
        Action::SetChain(it) => &it.id,
        Action::DeleteKey(it) => &it.id,
        Action::BeginVersion(it) => &it.key,
        Action::RotateKey(it) => &it.key,
        Action::RetireVersion(it) => &it.id,
        Action::MoveKey(it) => &it.id,
        Action::SettleKey(it) => &it.id,
        Action::DisableKey(it)
        | Action::EnableKey(it)
        | Action::EraseKey(it)
        | Action::AbortKey(it)
        | Action::EraseVersion(it) => &it.id,
        Action::Grant(pb::Grant { scope: Some(pb::grant::Scope::Key(id)), .. })
        | Action::Withdraw(pb::Grant { scope: Some(pb::grant::Scope::Key(id)), .. }) => id,
        _ => return None,
    };
    Some(Names(catalogs).key(id))
}

/// A Unix time in RFC 3339, capped at the end of the year 9999.
pub fn timestamp(unix_time: u64) -> String {
    // The last second of the year 9999.
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(unix_time.min(253_402_300_799));
    humantime::format_rfc3339_seconds(time).to_string()
}

impl Catalog {
    /// A line for each action of a change that follows this catalog.
    pub fn describe(&self, change: &pb::Change) -> Vec<String> {
        let mut catalog = self.clone();
        let in_turn = |action| {
            let before = catalog.clone();
            catalog.try_apply(action);
            describe(action, &[&before, &catalog])
        };
        change.kinds().map(in_turn).collect()
    }
}

struct Names<'a>(&'a [&'a Catalog]);

impl Names<'_> {
    fn describe(&self, action: &Action) -> String {
        match action {
            Action::Configure(settings) => configure(settings),
            Action::AddAdmin(it) => {
                format!("add the admin {}, with the key {}", it.name, ssh(&it.ssh_key))
            }
            Action::RemoveAdmin(it) => {
                format!(
                    "remove the admin {}, with the key {}",
                    self.admin(&it.ssh_key),
                    ssh(&it.ssh_key)
                )
            }
            Action::CancelProposal(it) => format!("cancel the proposal {}", hex::encode(&it.id)),
            Action::TieClient(it) => {
                format!(
                    "make the client {} a home of the admin {}",
                    self.client(&it.identity),
                    it.admin
                )
            }
            Action::AdmitNode(it) => {
                let known =
                    NodeId::try_from(&it.id[..]).ok().and_then(|id| self.0[0].nodes.get(&id));
                let place =
                    known.map(|node| format!(", which takes over the shares of {}", node.name));
                let (identity, place) = (hex::encode(&it.identity), place.unwrap_or_default());
                format!(
                    "admit the node {} at {}, with the identity {identity}{place}",
                    it.name, it.address
                )
            }
            Action::VouchLink(it) => format!("vouch for the link key of {}", self.node(&it.id)),
            Action::SetAddress(it) => format!("move {} to {}", self.node(&it.id), it.address),
            Action::UnbarNode(it) => format!("unbar the node {}", self.node(&it.id)),
            Action::RemoveNode(it) => format!("remove the node {}", self.node(&it.id)),
            Action::SetVoters(it) => format!("choose new voters: {}", self.nodes(&it.ids)),
            Action::EnrolClient(it) => format!("enrol the client {}, as {}", it.name, identity(it)),
            Action::RevokeClient(it) => format!("revoke the client {}", self.client(&it.identity)),
            Action::SuspendClient(it) => {
                format!("suspend the client {}", self.client(&it.identity))
            }
            Action::ResumeClient(it) => format!("resume the client {}", self.client(&it.identity)),
            Action::Grant(it) => {
                let (client, lifting) = (self.client(&it.client), self.lifting(it));
                format!(
                    "add a grant to {client}: {}{}",
                    self.grant(it),
                    lifting.unwrap_or_default()
                )
            }
            Action::Withdraw(it) => {
                format!("remove a grant from {}: {}", self.client(&it.client), self.grant(it))
            }
            Action::SetTrustBundle(it) if it.certificates.is_empty() => {
                format!("stop trusting the SPIFFE domain {}", it.domain)
            }
            Action::SetTrustBundle(it) => {
                format!(
                    "trust for the SPIFFE domain {} the certificates {}",
                    it.domain,
                    hashes(&it.certificates)
                )
            }
            Action::SetRecovery(it) => {
                format!(
                    "let any {} of these open a backup: {}",
                    it.threshold,
                    it.recipients.join(", ")
                )
            }
            Action::BeginKey(it) if it.residence.is_some() => {
                format!("serve the key {}", self.new_key(it))
            }
            Action::BeginKey(it) if it.public_key.is_empty() => {
                format!("have the nodes generate the key {}", self.new_key(it))
            }
            Action::BeginKey(it) => format!("deal the key {}", self.new_key(it)),
            Action::RestoreKey(it) => {
                let key = it.begin.as_ref().map(|begin| self.new_key(begin)).unwrap_or_default();
                format!("restore version {} of the key {key}{}", it.number, signing(it.signs_from))
            }
            Action::RedealKey(it) => format!(
                "deal the key {} again, with the public key {}",
                self.version(&it.id),
                hashes(std::slice::from_ref(&it.public_key))
            ),
            Action::PinKey(it) => format!(
                "pin the key {}, with the public key {}{}",
                self.version(&it.id),
                hashes(std::slice::from_ref(&it.public_key)),
                signing(it.signs_from)
            ),
            Action::SetChain(it) => {
                format!(
                    "attach certificates to {}: {}",
                    self.version(&it.id),
                    hashes(&it.certificates)
                )
            }
            Action::DisableKey(it) => format!("delete the key {}", self.family(&it.id)),
            Action::DeleteKey(it) => {
                format!(
                    "delete the key {}, to be erased from {}",
                    self.family(&it.id),
                    timestamp(it.unix_time)
                )
            }
            Action::EnableKey(it) => format!("undelete the key {}", self.family(&it.id)),
            Action::EraseKey(it) => format!("erase the key {} for good", self.family(&it.id)),
            Action::AbortKey(it) => format!("abandon the making of {}", self.version(&it.id)),
            Action::BeginVersion(it) => format!(
                "rotate the key {} to version {}, held by {}, with the token for the proposer",
                self.version(&it.parent),
                it.number,
                self.committee(&it.committee)
            ),
            Action::RotateKey(it) => {
                let name = self.family(&it.key);
                let begin = pb::BeginKey { name, ..it.begin.clone().unwrap_or_default() };
                let when = match it.delay {
                    0 => "at once".into(),
                    delay => {
                        format!("after {}", humantime::format_duration(Duration::from_secs(delay)))
                    }
                };
                let key = self.new_key(&begin);
                let unlocks = begin.uses == Operations::UNLOCK.to_wire();
                let duty = if unlocks { "be advertised" } else { "sign" };
                format!("rotate to a new version {} the key {key}, to {duty} {when}", it.number)
            }
            Action::RetireVersion(it) => match it.unix_time {
                Some(time) => format!("retire {} at {}", self.version(&it.id), timestamp(time)),
                None => format!("cancel the retirement of {}", self.version(&it.id)),
            },
            Action::EraseVersion(it) => format!("erase {} for good", self.version(&it.id)),
            Action::MoveKey(it) => format!(
                "reshare the key {} to {}{}",
                self.version(&it.id),
                self.committee(&it.committee),
                self.confinement(it)
            ),
            Action::SettleKey(it) if it.written_off.is_empty() => {
                format!("end the resharing of {}", self.version(&it.id))
            }
            Action::SettleKey(it) => format!(
                "end the resharing of {}, writing off {}",
                self.version(&it.id),
                self.nodes(&it.written_off)
            ),
            Action::SetQuorum(it) => {
                let quorum = it.quorum.map_or("the default".into(), |quorum| quorum.to_string());
                format!(
                    "set the quorum of the committee {} to {quorum}",
                    self.committee(&it.committee)
                )
            }
        }
    }

    fn find(&self, name_in: impl Fn(&Catalog) -> Option<String>) -> String {
        self.0.iter().find_map(|catalog| name_in(catalog)).unwrap_or_else(|| "(gone)".into())
    }

    fn key(&self, id: &[u8]) -> String {
        let id = KeyId::try_from(id).ok();
        self.find(|catalog| Some(catalog.keys.get(&id?).or(catalog.latest(id?))?.name.clone()))
    }

    fn family(&self, id: &[u8]) -> String {
        self.find(|catalog| Some(catalog.latest(KeyId::try_from(id).ok()?)?.name.clone()))
    }

    fn version(&self, id: &[u8]) -> String {
        self.find(|catalog| {
            let key = catalog.keys.get(&KeyId::try_from(id).ok()?)?;
            let has_others = key.version > 1 || catalog.versions(key.family).nth(1).is_some();
            Some(match has_others || key.uses == Operations::STORAGE {
                true => format!("{} (version {})", key.name, key.version),
                false => key.name.clone(),
            })
        })
    }

    fn node(&self, id: &[u8]) -> String {
        self.find(|catalog| Some(catalog.nodes.get(&NodeId::try_from(id).ok()?)?.name.clone()))
    }

    fn nodes(&self, ids: &[Vec<u8>]) -> String {
        let mut names: Vec<_> = ids.iter().map(|id| self.node(id)).collect();
        names.sort();
        names.join(", ")
    }

    fn client(&self, id: &[u8]) -> String {
        self.find(|catalog| {
            Some(catalog.clients.get(&IdentityKey::try_from(id).ok()?)?.name.clone())
        })
    }

    fn admin(&self, key: &str) -> String {
        let key = ssh_key::PublicKey::from_openssh(key).ok();
        self.find(|catalog| Some(catalog.admin_with(key.as_ref()?.key_data())?.into()))
    }

    fn committee(&self, committee: &Option<pb::Committee>) -> String {
        let pb::Committee { threshold, members } = committee.clone().unwrap_or_default();
        format!("any {threshold} of {}", self.nodes(&members))
    }

    /// An approver must also see a move that takes shares out of HSMs.
    fn confinement(&self, action: &pb::MoveKey) -> String {
        let pb::Committee { threshold, members } = action.committee.clone().unwrap_or_default();
        let is_final = members.len() < action.confined.len() + threshold as usize;
        let id = KeyId::try_from(&action.id[..]).ok();
        let keys = self.0.iter().filter_map(|catalog| catalog.keys.get(&id?));
        if keys.clone().any(|key| key.is_resident()) {
            return ", whole in their HSMs".into();
        }
        let was_confined = keys.flat_map(|key| &key.placements).any(|it| !it.confined.is_empty());
        match &action.confined[..] {
            [] if was_confined => ", with no share in an HSM any more".into(),
            [] => String::new(),
            nodes => format!(
                ", with HSMs holding the shares of {}{}",
                self.nodes(nodes),
                if is_final { ", so that it can never again be reshared or backed up" } else { "" }
            ),
        }
    }

    fn new_key(&self, key: &pb::BeginKey) -> String {
        let public = PublicKey::from_bytes(key.key_type(), &key.public_key).ok();
        let kind = public.as_ref().map(|it| it.key_type().to_string()).unwrap_or_default();
        let uses = Operations::from_wire(&key.uses).unwrap_or_default();
        let mut text = format!(
            "{} ({kind}, for {uses}), held by {}",
            key.name,
            self.committee(&key.committee)
        );
        let is_generated_in_hsm = key.provenance() == pb::Provenance::GeneratedInHsm;
        if let Some(pb::Residence { label }) = &key.residence {
            text += &match key.provenance() {
                pb::Provenance::Adopted => {
                    format!(", adopted from their HSMs by the label `{label}`")
                }
                _ if is_generated_in_hsm => ", generated whole in their HSM, with no backup".into(),
                _ => ", imported whole into their HSMs, with no backup".into(),
            };
        }
        if !key.public_key.is_empty() && !is_generated_in_hsm {
            let der = public.and_then(|public| public.to_spki()).unwrap_or(key.public_key.clone());
            text += &format!(", with the public key {}", hashes(&[der]));
        }
        if !key.certificates.is_empty() {
            text += &format!(" and the certificates {}", hashes(&key.certificates));
        }
        if !key.dealer.is_empty() {
            let again = match key.provenance() {
                pb::Provenance::GeneratedByAdmin => "generate another in its place",
                _ => "deal it again",
            };
            let (name, fingerprint) = (self.admin(&key.dealer), ssh(&key.dealer));
            text += &format!("; until it is in use, {name} ({fingerprint}) may {again}");
        }
        text
    }

    fn grant(&self, grant: &pb::Grant) -> String {
        let Ok((_, reach, operations, terms)) = grant.parse() else { return "(malformed)".into() };
        let keys = match reach {
            Reach::Key(id) => format!("the key {}", self.family(&id.0)),
            Reach::Pattern(text) if text == ALL_KEYS => "all keys, present and future".into(),
            Reach::Pattern(text) => format!("all keys named like {text}"),
        };
        let until = terms.expires_at.map(|time| format!(", until {}", timestamp(time)));
        let rate = terms.rate.map(|rate| format!(", at most {rate}"));
        let only = terms.only.map(|policy| match policy.allows_nothing() {
            true => ", but nothing at all, whatever its other grants say".into(),
            false => format!(", and only {policy}"),
        });
        let terms = String::from_iter([until, rate, only].into_iter().flatten());
        format!("{operations} with {keys}{terms}")
    }

    /// An approver must also see a grant that takes the place of a restricted one.
    fn lifting(&self, grant: &pb::Grant) -> Option<&'static str> {
        let (identity, reach, operations, terms) = grant.parse().ok()?;
        let lifts = |catalog: &&Catalog| {
            let held =
                catalog.clients.get(&identity).and_then(|it| it.terms(&reach, pb::Operation::Sign));
            held.is_some_and(|held| held.only.is_some())
        };
        (terms.only.is_none() && operations.overlaps(Operations::SIGN) && self.0.iter().any(lifts))
            .then_some(", which lifts its restriction, so that it can sign ANYTHING")
    }
}

fn configure(settings: &pb::Configure) -> String {
    let interval = |millis| humantime::format_duration(Duration::from_millis(millis));
    let parts = [
        settings.default_threshold.map(|k| format!("give new keys a threshold of {k}")),
        settings.refresh_interval_ms.map(|millis| format!("refresh every {}", interval(millis))),
        settings.approvals.map(|count| format!("let a change take {count} admin(s)")),
    ];
    format!("change the settings: {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn identity(client: &pb::EnrolClient) -> String {
    match IdentityKey::try_from(&client.identity[..]) {
        Ok(key) if client.spiffe_id.is_empty() => ClientString(key).to_string(),
        _ => client.spiffe_id.clone(),
    }
}

fn ssh(key: &str) -> String {
    let key = ssh_key::PublicKey::from_openssh(key);
    key.map_or("(malformed)".into(), |key| key.fingerprint(Default::default()).to_string())
}

fn hashes(items: &[Vec<u8>]) -> String {
    let hashes = items.iter().map(|der| format!("sha256:{}", hex::encode(digest(&SHA256, der))));
    hashes.collect::<Vec<_>>().join(", ")
}

fn signing(from: u64) -> String {
    if from == 0 { String::new() } else { format!(", to sign from {}", timestamp(from)) }
}
