//! The certificates and grants that have an end, and when each deserves an alarm.

use std::collections::BTreeMap;

use quorate_catalog::{Catalog, Client, Key, KeyState, Operations, Reach};

use crate::Renewals;
use crate::certificate::Dates;

const DAY: u64 = 24 * 3600;
/// A certificate's notice is a sixth of its life, or this if that is longer. ACME clients renew with
/// a third left, so one that works raises no alarm.
const MIN_CERTIFICATE_NOTICE: u64 = 2 * DAY;
/// Long enough to gather approvals.
const GRANT_NOTICE: u64 = 7 * DAY;

/// The end of a certificate or a grant.
#[derive(Debug)]
pub struct Expiry<'a> {
    pub of: Expiring<'a>,
    /// A Unix time.
    pub at: u64,
    notice: u64,
}

/// What ends.
#[derive(Debug)]
pub enum Expiring<'a> {
    /// A version's chain, which ends with the first of its certificates to do so.
    Certificate {
        key: &'a Key,
        is_issuer: bool,
    },
    Grant {
        client: &'a Client,
        reach: Reach,
        operations: Operations,
    },
}

impl Expiry<'_> {
    /// The words that [`Self::alarm`] gives.
    pub const ALARMS: [&'static str; 4] =
        ["certificate-expiring", "certificate-expired", "grant-expiring", "grant-expired"];

    /// The kind of alarm that it raises at the Unix time `now`, if it is near or past.
    pub fn alarm(&self, now: u64) -> Option<&'static str> {
        let is_grant = matches!(self.of, Expiring::Grant { .. });
        let kind = Self::ALARMS[2 * usize::from(is_grant) + usize::from(now >= self.at)];
        (self.at.saturating_sub(now) < self.notice).then_some(kind)
    }
}

/// Every end that matters, past or to come. That of a deleted key, of a version that retires first or
/// of a suspended client does not.
pub fn expiries<'a>(catalog: &'a Catalog, renewals: &Renewals, now: u64) -> Vec<Expiry<'a>> {
    let keys = catalog.keys_by_name().flat_map(|key| catalog.versions(key.family));
    let keys = keys.filter(|key| key.state == KeyState::Active && !key.is_retired(now));
    let mut all = Vec::from_iter(keys.filter_map(|key| of_certificate(key, renewals)));
    for client in catalog.clients.values().filter(|client| !client.is_suspended) {
        let mut alike = BTreeMap::<_, Operations>::new();
        for (reach, operation, terms) in client.grants() {
            let is_of_use = match &reach {
                Reach::Key(id) => {
                    catalog.latest(*id).is_some_and(|it| it.state == KeyState::Active)
                }
                Reach::Pattern(_) => true,
            };
            if let Some(at) = terms.expires_at.filter(|_| is_of_use) {
                let operations = alike.entry((at, reach)).or_default();
                *operations = operations.with(Operations::of(operation));
            }
        }
        all.extend(alike.into_iter().map(|((at, reach), operations)| Expiry {
            of: Expiring::Grant { client, reach, operations },
            at,
            notice: GRANT_NOTICE,
        }));
    }
    all
}

fn of_certificate<'a>(key: &'a Key, renewals: &Renewals) -> Option<Expiry<'a>> {
    let (leaf, at) = renewals.with_chain(key, |chain| {
        let (leaf, issuers) = chain.split_first()?;
        let (leaf, issuers) = (Dates::read(leaf)?, issuers.iter().filter_map(|it| Dates::read(it)));
        Some((leaf, issuers.fold(leaf.not_after, |end, issuer| end.min(issuer.not_after))))
    })?;
    let notice = (leaf.not_after.saturating_sub(leaf.not_before) / 6).max(MIN_CERTIFICATE_NOTICE);
    let of = Expiring::Certificate { key, is_issuer: at < leaf.not_after };
    Some(Expiry { of, at, notice }).filter(|_| key.retires_at.is_none_or(|time| time > at))
}
