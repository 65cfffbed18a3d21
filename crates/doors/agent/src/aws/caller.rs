//! Finds the keys that a request names, among those of its credentials.

use quorate_client::{Client, Error, Key, Operations};

use super::failure::{Failure, Kind, Outcome};
use super::names::{Place, Resource};
use super::spec;
use crate::tokens::AwsAccess;

/// The sender of a request whose signature is good.
pub(super) struct Caller<'a> {
    pub(super) client: &'a Client,
    pub(super) access: &'a AwsAccess,
    pub(super) place: Place<'a>,
}

/// A key that the caller may use, and how the caller named it.
pub(super) struct Found<'a> {
    pub(super) key: Key,
    pub(super) place: Place<'a>,
    pub(super) resource: Resource<'a>,
}

impl<'a> Caller<'a> {
    pub(super) fn new(client: &'a Client, access: &'a AwsAccess, region: &'a str) -> Self {
        Self { client, access, place: Place::in_region(region) }
    }

    pub(super) async fn find(&self, key_id: &'a str) -> Outcome<Found<'a>> {
        let (place, resource) = self.place.parse(key_id)?;
        self.find_at(place, resource).await
    }

    /// A key that the credentials do not cover gets one answer, whether or not it exists.
    pub(super) async fn find_at(
        &self,
        place: Place<'a>,
        resource: Resource<'a>,
    ) -> Outcome<Found<'a>> {
        let key = match resource {
            Resource::Alias(name) => {
                permit(self.access.lists(name))?;
                let key = self.client.key(name).await?;
                permit(self.access.covers(key.id()))?;
                key
            }
            Resource::Id(id) => self.with_id(id).await?,
        };
        if spec::spec_and_usage(&key).is_none() {
            let (name, key_type, uses) = (key.name(), key.key_type(), key.uses());
            let why = format!("{name} is a {key_type} key for {uses}, and AWS KMS has none such");
            return Err(Failure::new(Kind::InvalidKeyUsage, why));
        } else if key.is_retired() {
            let (version, key) = (key.version(), key.name().into());
            return Err(Error::Retired { key, version, is_erased: false }.into());
        }
        Ok(Found { key, place, resource })
    }

    /// What a signature or an RSA ciphertext may be for, newest first. Neither names its version, so
    /// an alias stands for each that is not retired, and a rotation spoils none.
    pub(super) fn versions(&self, found: &Found<'a>) -> Vec<Found<'a>> {
        let keys: Vec<_> = match found.resource {
            Resource::Alias(_) => self.client.known_keys().versions(found.key.id()).collect(),
            Resource::Id(_) => vec![found.key.clone()],
        };
        keys.into_iter().rev().map(|key| Found { key, ..*found }).collect()
    }

    async fn with_id(&self, id: [u8; 16]) -> Outcome<Key> {
        let key = self.client.key_of_version(id).await;
        let key_id = key.as_ref().map(Key::id).ok().or_else(|| self.client.known_keys().key_id(id));
        permit(self.access.covers(key_id.unwrap_or(id)))?;
        match key? {
            key if spec::id(&key) == id => Ok(key),
            key if spec::is_symmetric(&key) => Err(Error::UnknownKey(hex::encode(id)).into()),
            key => Ok(self.client.version_with_id(key.name(), id).await?),
        }
    }
}

impl Found<'_> {
    pub(super) fn arn(&self) -> String {
        self.place.arn(Resource::Id(spec::id(&self.key)))
    }

    pub(super) fn unfit_for(&self, what: &str) -> Failure {
        let (name, key_type, uses) = (self.key.name(), self.key.key_type(), self.key.uses());
        let why = format!(
            "{name} is a {key_type} key for {uses}, which does not fit {what}; hint: DescribeKey \
             lists its algorithms"
        );
        Failure::new(Kind::InvalidKeyUsage, why)
    }

    /// Ends a dry run, which has passed every check but the nodes'. `wanted` is the grant that the
    /// operation takes, if any.
    pub(super) fn end_dry_run(
        &self,
        dry_run: Option<bool>,
        wanted: Option<Operations>,
    ) -> Outcome<()> {
        match wanted {
            _ if dry_run != Some(true) => Ok(()),
            Some(wanted) if !self.key.granted_uses().overlaps(wanted) => {
                Err(Error::Denied { key: self.key.name().into(), wanted }.into())
            }
            _ => Err(Failure::new(Kind::DryRunOperation, "the request would have succeeded")),
        }
    }
}

fn permit(is_covered: bool) -> Outcome<()> {
    let why = "the credentials are not for this key; hint: `quorate token list` shows their keys";
    is_covered.then_some(()).ok_or_else(|| Failure::new(Kind::AccessDenied, why))
}
