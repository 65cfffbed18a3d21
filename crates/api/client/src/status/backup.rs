//! The key versions that the last backup lacks.

use std::collections::HashSet;

use quorate_backup::versions_to_back_up;
use quorate_catalog::Key;
use quorate_types::abridged;

use crate::survey::{Answer, Survey};

/// More are counted, and not named.
const MAX_NAMED: usize = 20;

/// Names them, if there are any. A cluster with no recipients has chosen to make no backups.
///
/// It takes the word of `k` nodes that a version is backed up, since one of so many is good, or of
/// all that answer if they are fewer.
pub(super) fn stale_versions(survey: &Survey) -> Option<String> {
    survey.catalog.recovery.as_ref()?;
    let records: Vec<_> = survey.answers.values().map(record).collect();
    let is_stale = |key: &&Key| {
        let needed = records.len().min(key.placement().committee.shape().threshold().into());
        records.iter().filter(|record| record.contains(&key.id.0[..])).count() < needed
    };
    let stale = versions_to_back_up(&survey.catalog).filter(is_stale);
    let words =
        abridged(stale.map(|key| format!("version {} of {}", key.version, key.name)), MAX_NAMED);
    (!words.is_empty()).then(|| words.join(", "))
}

fn record(answer: &Answer) -> HashSet<&[u8]> {
    answer.status.backed_up.iter().map(Vec::as_slice).collect()
}
