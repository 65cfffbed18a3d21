//! Warnings of which there may be one for every key.

use quorate_types::abridged;

/// More are counted, and not spelled out.
const MAX_SHOWN: usize = 20;

pub(crate) fn warn_of_each(warnings: impl IntoIterator<Item = String>) {
    for warning in abridged(warnings, MAX_SHOWN) {
        tracing::warn!("{warning}");
    }
}
