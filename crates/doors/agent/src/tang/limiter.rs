//! How often each address may call.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use quorate_client::Rate;
use quorate_monitor::Source;
use quorate_rate::TokenBucket;

/// Past this, newcomers share one bucket.
const MAX_SOURCES: usize = 16 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Limiter {
    /// The rate that filled the buckets.
    rate: Option<Rate>,
    buckets: HashMap<Option<Source>, TokenBucket<Instant>>,
    sweeps: TokenBucket<Instant>,
}

impl Limiter {
    pub(super) fn allow(&mut self, source: Source, rate: Rate, now: Instant) -> bool {
        if self.rate.replace(rate) != Some(rate) {
            self.buckets.clear();
        }
        if self.buckets.len() >= MAX_SOURCES && self.sweeps.allow(now, SWEEP_INTERVAL, 1) {
            self.buckets.retain(|_, bucket| !bucket.is_full(now));
        }
        let has_room = self.buckets.len() < MAX_SOURCES || self.buckets.contains_key(&Some(source));
        let bucket = self.buckets.entry(has_room.then_some(source)).or_default();
        bucket.allow(now, rate.period() / rate.uses.get(), rate.uses.get())
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn each_address_has_its_own_rate_while_there_is_room_for_it() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        let mut allowed = |address: usize, seconds| {
            let source = Source::Network(Ipv4Addr::from_bits(address as u32).into());
            let (rate, now) = ("2/min".parse().unwrap(), start + Duration::from_secs(seconds));
            (0..3).filter(|_| limiter.allow(source, rate, now)).count()
        };
        assert!((0..MAX_SOURCES).all(|address| allowed(address, 0) == 2));
        assert_eq!([allowed(MAX_SOURCES, 0), allowed(MAX_SOURCES + 1, 0)], [2, 0]);
        assert_eq!([allowed(0, 29), allowed(0, 30)], [0, 1]);
        assert_eq!([allowed(MAX_SOURCES, 60), allowed(MAX_SOURCES + 1, 60)], [2, 2]);
        assert_eq!(limiter.buckets.len(), 3);
    }
}
