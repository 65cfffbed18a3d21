//! Resident memory over time. Mapped files are left out, since the kernel evicts them at will.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, fs, thread};

use crate::harness::Cluster;

/// Each service's samples, in KiB.
pub(super) struct Memory(BTreeMap<&'static str, Vec<i64>>);

impl Memory {
    pub(super) fn of(services: impl Iterator<Item = &'static str>) -> Self {
        Self(services.map(|service| (service, Vec::new())).collect())
    }

    /// Samples each running service once a second.
    pub(super) fn watch(&mut self, cluster: &Cluster, seconds: u32) {
        for _ in 0..seconds {
            thread::sleep(Duration::from_secs(1));
            for (service, samples) in &mut self.0 {
                samples.extend(cluster.holder(service).map(resident_kib));
            }
        }
    }

    pub(super) fn latest(&self) -> String {
        let show = |(service, samples): (_, &Vec<_>)| {
            format!("{service} {} KiB", samples.last().expect("it has been up"))
        };
        self.0.iter().map(show).collect::<Vec<_>>().join(", ")
    }

    /// From the middle third of the run to the last. The first is for warming up.
    pub(super) fn growth(&self, service: &str) -> i64 {
        let [_, middle, last] = medians_of_thirds(&self.0[service]);
        last - middle
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(service, samples)| {
            let (medians, peak) = (medians_of_thirds(samples), samples.iter().max().unwrap());
            writeln!(f, "{service}: {medians:?} KiB by thirds of the run, {peak} KiB at most")
        })
    }
}

fn medians_of_thirds(samples: &[i64]) -> [i64; 3] {
    let len = samples.len() / 3;
    [0, 1, 2].map(|third| *samples[third * len..][..len].to_vec().select_nth_unstable(len / 2).1)
}

fn resident_kib(pid: u32) -> i64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    field.unwrap().trim().parse().unwrap()
}
