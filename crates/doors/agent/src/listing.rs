//! Searches among the keys of a token.

use std::time::Duration;

use quorate_agent_proto::{KeyInfo, KeyPage, KeyQuery, KeyUses, frame};
use quorate_catalog::MAX_CHAIN_LEN;
use quorate_client::{Client, Key, KnownKeys, Operations};
use tokio::time::timeout;

use crate::tokens::KeySet;

/// Stands between a key's name and the number of a later version, and in no name.
const VERSION_MARK: char = '@';
/// A page ends with the key that takes it past this. With the longest chain, it still fits a frame.
const PAGE_LEN: usize = frame::MAX_BODY_LEN / 4;

/// Answers from the agent's copy of the catalog. A login, a listing and a miss first wait up to
/// `wait` for the latest catalog, so that a program sees whatever was done before it started.
pub(crate) async fn find(
    client: &Client,
    keys: &KeySet,
    query: &KeyQuery,
    wait: Duration,
) -> KeyPage {
    let search = || search(&client.known_keys(), keys, query);
    match query {
        KeyQuery::Nothing | KeyQuery::All(None) => {}
        KeyQuery::All(Some(_)) => return search(),
        KeyQuery::Named(_) | KeyQuery::WithId(_) => match search() {
            miss if miss.keys.is_empty() => {}
            hit => return hit,
        },
    }
    // Programs should start while the nodes are down, as they do with a reference file.
    let catch_up =
        async { client.catch_up().await.is_ok() && client.catch_up_on_certificates().await };
    let _ = timeout(wait, catch_up).await;
    search()
}

fn search(known: &KnownKeys, keys: &KeySet, query: &KeyQuery) -> KeyPage {
    let found = match (query, keys) {
        (KeyQuery::Nothing, _) => Vec::new(),
        (KeyQuery::Named(wanted), _) => {
            let key = wanted.split(VERSION_MARK).next().and_then(|name| known.named(name));
            let versions = key.into_iter().flat_map(|key| known.versions(key.id()));
            versions.filter(|key| label(key, keys) == *wanted).collect()
        }
        (KeyQuery::WithId(id), _) => Vec::from_iter(known.version(*id)),
        (KeyQuery::All(after), KeySet::All) => return page(known.after(*after), keys),
        (KeyQuery::All(_), KeySet::Only(ids)) => {
            ids.iter().flat_map(|id| known.versions(*id)).collect()
        }
        (KeyQuery::All(_), KeySet::Version(id)) => Vec::from_iter(known.version(*id)),
    };
    let after = if let KeyQuery::All(after) = query { *after } else { None };
    let is_due =
        |key: &Key| keys.contains(key.id(), key.version_id()) && Some(key.version_id()) > after;
    let mut found = Vec::from_iter(found.into_iter().filter(is_due));
    found.sort_by_key(Key::version_id);
    page(found, keys)
}

/// A label never passes to another version, so that a program which finds its key by it at each start
/// keeps the key that its certificate is for. A reference has only one version to tell apart.
fn label(key: &Key, keys: &KeySet) -> String {
    match (key.version(), keys) {
        (1, _) | (_, KeySet::Version(_)) => key.name().into(),
        (version, _) => format!("{}{VERSION_MARK}{version}", key.name()),
    }
}

fn page(found: impl IntoIterator<Item = Key>, keys: &KeySet) -> KeyPage {
    let (mut page, mut len) = (KeyPage::default(), 0);
    for key in found {
        let Some(info) = describe(&key, keys) else { continue };
        len += size_of::<KeyInfo>() + info.name.len() + info.public_key.len();
        len += info.certificates.iter().map(Vec::len).sum::<usize>();
        page.keys.push(info);
        if len >= PAGE_LEN {
            page.next = Some(key.version_id());
            break;
        }
    }
    page
}

/// `None` if the key is of no use through the socket.
fn describe(key: &Key, keys: &KeySet) -> Option<KeyInfo> {
    let granted = key.granted_uses();
    let [sign, decrypt, derive] =
        [Operations::SIGN, Operations::DECRYPT, Operations::DERIVE].map(|it| granted.overlaps(it));
    // A chain that came with an imported key may be over the limit.
    let mut chain_len = 0;
    let fits = |certificate: &Vec<u8>| {
        chain_len += certificate.len();
        chain_len <= MAX_CHAIN_LEN
    };
    Some(KeyInfo {
        id: key.version_id(),
        name: label(key, keys),
        public_key: key.public_key().filter(|_| sign || decrypt || derive)?,
        uses: KeyUses { sign, decrypt, derive },
        was_whole: key.was_whole(),
        certificates: key.certificates().into_iter().take_while(fits).collect(),
    })
}
