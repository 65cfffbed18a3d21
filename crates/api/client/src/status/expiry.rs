//! The alarms for certificates and grants whose end is near or past.

use quorate_catalog::{ALL_KEYS, Catalog, Reach, timestamp};
use quorate_certificates::{Expiring, Expiry, Renewals, expiries};
use quorate_wire::unix_time;

use super::alarms::alarm;
use super::{Alarm, AlarmKind};

/// One for each, the soonest first.
pub(super) fn alarms(catalog: &Catalog, renewals: &Renewals) -> Vec<Alarm> {
    let now = unix_time();
    let mut all = expiries(catalog, renewals, now);
    all.sort_by_key(|expiry| expiry.at);
    let raise = |expiry: &Expiry<'_>| {
        let word = expiry.alarm(now)?;
        let kind = *AlarmKind::ALL.iter().find(|kind| kind.to_string() == word)?;
        let (what, advice) = explain(catalog, &expiry.of, now);
        let verb = if now >= expiry.at { "expired" } else { "expires" };
        Some(alarm(kind, format!("{what} {verb} at {}", timestamp(expiry.at)), advice))
    };
    all.iter().filter_map(raise).collect()
}

fn explain(catalog: &Catalog, expiring: &Expiring<'_>, now: u64) -> (String, String) {
    match expiring {
        Expiring::Certificate { key, is_issuer } => {
            let (name, version) = (&key.name, key.version);
            let issuer = if *is_issuer { "an issuer of " } else { "" };
            let advice =
                "get a new one, and give it to `quorate key renew` or `quorate key attach`";
            match catalog.current(key.family, now).is_some_and(|it| it.id == key.id) {
                true => (format!("{issuer}the certificate of {name}"), advice.into()),
                false => (
                    format!("{issuer}the certificate of version {version} of {name}"),
                    format!("{advice}; if nothing uses that version, `quorate key retire` it"),
                ),
            }
        }
        Expiring::Grant { client, reach, operations } => {
            let keys = match reach {
                Reach::Pattern(text) if text == ALL_KEYS => "all keys",
                Reach::Pattern(text) => text,
                Reach::Key(id) => catalog.latest(*id).map_or("", |key| &key.name),
            };
            let advice = "repeat `quorate grant add` with a later --expires, or if it is meant to \
                end, `quorate grant remove` it";
            (format!("the grant of {} to {operations} with {keys}", client.name), advice.into())
        }
    }
}
