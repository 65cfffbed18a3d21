//! The ways in which AWS names a key: by id or by alias, each bare or in an ARN.

use quorate_wire::printable;

use super::failure::{Failure, Kind, Outcome};

/// Where a key is said to be. Every place has the same keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place<'a> {
    partition: &'a str,
    region: &'a str,
    pub(super) account: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource<'a> {
    /// The name of a key.
    Alias(&'a str),
    Id([u8; 16]),
}

impl<'a> Place<'a> {
    pub(super) fn in_region(region: &'a str) -> Self {
        Self { partition: "aws", region, account: "000000000000" }
    }

    /// Reads a `KeyId`. An ARN has a place of its own, which replies repeat, since some clients
    /// compare the two.
    pub(super) fn parse(self, text: &'a str) -> Outcome<(Self, Resource<'a>)> {
        let (place, resource) = match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", partition, "kms", region, account, resource]
                if [partition, region, account].into_iter().all(is_label) =>
            {
                (Self { partition, region, account }, resource)
            }
            ["arn", ..] => {
                let why = "an ARN is arn:aws:kms:REGION:ACCOUNT: and then key/ID or alias/NAME";
                return Err(Failure::new(Kind::InvalidArn, why));
            }
            _ => (self, text),
        };
        if let Some(name) = resource.strip_prefix("alias/") {
            return Ok((place, Resource::Alias(name)));
        }
        let digits = resource.strip_prefix("key/").unwrap_or(resource).replace('-', "");
        let id = hex::FromHex::from_hex(digits).map_err(|_| {
            let why = format!("{} names no key; hint: write alias/NAME", printable(text));
            Failure::new(Kind::NotFound, why)
        })?;
        Ok((place, Resource::Id(id)))
    }

    pub(super) fn arn(self, resource: Resource<'_>) -> String {
        let Self { partition, region, account } = self;
        let (kind, name) = match resource {
            Resource::Alias(name) => ("alias", name.into()),
            Resource::Id(id) => ("key", uuid(id)),
        };
        format!("arn:{partition}:kms:{region}:{account}:{kind}/{name}")
    }
}

/// Whether the text can stand for a partition, a region or an account in an ARN.
pub(super) fn is_label(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub(super) fn uuid(id: [u8; 16]) -> String {
    let mut text = hex::encode(id);
    [20, 16, 12, 8].into_iter().for_each(|at| text.insert(at, '-'));
    text
}
