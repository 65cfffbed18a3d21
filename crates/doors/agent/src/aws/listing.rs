//! ListKeys and ListAliases.
//!
//! A marker holds the name and id at which the next page starts, so changes between two pages neither
//! repeat nor skip any other key.

use quorate_client::{Key, KnownKeys};
use serde_json::{Value, json};

use super::caller::Caller;
use super::failure::{Failure, Kind, Outcome};
use super::names::{Resource, uuid};
use super::request::List;
use super::spec;

const MAX_LIMIT: usize = 1000;
const DEFAULT_KEYS: usize = 100;
const DEFAULT_ALIASES: usize = 50;

/// Where a page starts, and how long it may be.
pub(super) struct Page<'a> {
    name: &'a str,
    id: [u8; 16],
    limit: usize,
}

/// The most entries that the reply can have.
pub(super) fn max_len(request: &List) -> usize {
    request.limit.unwrap_or(DEFAULT_KEYS).min(MAX_LIMIT)
}

pub(super) fn keys(caller: &Caller<'_>, request: List) -> Outcome {
    let (page, known) = (Page::read(&request, DEFAULT_KEYS)?, caller.client.known_keys());
    let kms_keys = |key: Key| {
        let mut versions: Vec<_> = known.versions(key.id()).collect();
        versions.sort_by_key(spec::id);
        versions.dedup_by_key(|it| spec::id(it));
        versions
    };
    let keys = page.visible(caller, &known).flat_map(kms_keys);
    let keys = keys.skip_while(|key| (key.name(), spec::id(key)) < (page.name, page.id));
    Ok(page.fill("Keys", keys, |key| {
        let id = spec::id(key);
        json!({ "KeyId": uuid(id), "KeyArn": caller.place.arn(Resource::Id(id)) })
    }))
}

pub(super) async fn aliases(caller: &Caller<'_>, request: List) -> Outcome {
    let (page, known) = (Page::read(&request, DEFAULT_ALIASES)?, caller.client.known_keys());
    let entry = |key: &Key| {
        json!({
            "AliasName": format!("alias/{}", key.name()),
            "AliasArn": caller.place.arn(Resource::Alias(key.name())),
            "TargetKeyId": uuid(spec::id(key)),
        })
    };
    let Some(key_id) = &request.key_id else {
        return Ok(page.fill("Aliases", page.visible(caller, &known), entry));
    };
    let key = Some(caller.find(key_id).await?.key).filter(Key::is_current);
    Ok(page.fill("Aliases", key.into_iter(), entry))
}

impl<'a> Page<'a> {
    pub(super) fn read(request: &'a List, default_limit: usize) -> Outcome<Self> {
        let limit = request.limit.unwrap_or(default_limit);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Failure::invalid(format!("the Limit must be from 1 to {MAX_LIMIT}")));
        }
        let Some(marker) = &request.marker else {
            return Ok(Self { name: "", id: [0; 16], limit });
        };
        let page = marker.split_once('/').and_then(|(name, id)| {
            Some(Self { name, id: hex::FromHex::from_hex(id).ok()?, limit })
        });
        page.ok_or_else(|| Failure::new(Kind::InvalidMarker, "the Marker is not from this door"))
    }

    /// The keys from this page on that both the caller and the agent may use.
    fn visible(&self, caller: &Caller<'_>, known: &KnownKeys) -> impl Iterator<Item = Key> {
        known.named_from(self.name).filter(|key| {
            caller.access.covers(key.id())
                && spec::spec_and_usage(key).is_some()
                && !key.granted_uses().is_empty()
        })
    }

    fn fill(
        &self,
        field: &str,
        mut keys: impl Iterator<Item = Key>,
        entry: impl Fn(&Key) -> Value,
    ) -> Value {
        let entries: Value = keys.by_ref().take(self.limit).map(|key| entry(&key)).collect();
        let next = keys.next();
        let mut reply = json!({ "Truncated": next.is_some() });
        reply[field] = entries;
        if let Some(key) = next {
            reply["NextMarker"] = format!("{}/{}", key.name(), hex::encode(spec::id(&key))).into();
        }
        reply
    }
}
