//! How waits grow with the number of keys, and with the length of a change.

use std::time::Duration;

use quorate_catalog::Catalog;

/// Enough to carry a key's status at about 5 Mbit/s.
const TIME_PER_KEY: Duration = Duration::from_micros(200);
/// Enough to carry a byte of a change to a busy node, and for that to check and store it.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);
const MIN_PAUSE: Duration = Duration::from_millis(2);
const USUAL_MAX_PAUSE: Duration = Duration::from_millis(500);

/// Lengthens a wait for something that takes a node a pass over all keys.
pub(crate) fn plus_keys(wait: Duration, catalog: &Catalog) -> Duration {
    wait + TIME_PER_KEY * catalog.keys.len() as u32
}

/// Lengthens a wait for a call that carries `len` bytes of changes.
pub(crate) fn plus_bytes(wait: Duration, len: usize) -> Duration {
    wait + TIME_PER_BYTE * u32::try_from(len).unwrap_or(u32::MAX)
}

/// The pause before another survey of so many `keys`. Both a run and a survey take time for each
/// key, so at a fixed pace the surveys of one run would cost the square.
pub(crate) fn survey_pause(waited: Duration, keys: usize) -> Duration {
    // A lone key takes milliseconds, and a large committee minutes.
    (waited / 4).clamp(MIN_PAUSE, USUAL_MAX_PAUSE.max(TIME_PER_KEY / 2 * keys as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_ten_times_the_keys_takes_hardly_more_surveys() {
        let surveys = |keys: usize| {
            let run = Duration::from_millis(5) * keys as u32;
            let next = |waited: &Duration| Some(*waited + survey_pause(*waited, keys));
            std::iter::successors(Some(Duration::ZERO), next).take_while(|it| *it < run).count()
        };
        assert!(surveys(100_000) < 2 * surveys(10_000));
    }
}
