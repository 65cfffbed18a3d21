//! Mixed load through the agent, while shares refresh and nodes are killed. `make soak` runs it.

mod load;
mod memory;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use self::load::Load;
use self::memory::Memory;
use crate::harness::{Cluster, Shell};

/// A restart would hide a leak, so only these are judged.
const SPARED: [&str; 2] = ["agent", "node-1"];
const VICTIMS: [&str; 2] = ["node-2", "node-3"];
/// An outage moves ECDSA to the general engine, which holds refresh back for up to 30 s.
const UPTIME: u32 = 55;
const DOWNTIME: u32 = 5;
const MAX_GROWTH_KIB: i64 = 1024;

#[test]
#[ignore = "takes half an hour"]
fn every_result_is_right_and_memory_stays_flat() {
    let minutes: usize = std::env::var("QUORATE_MINUTES").map_or(30, |text| text.parse().unwrap());
    assert!(minutes >= 3, "a soak takes at least 3 minutes");
    let mut cluster = Cluster::start("--refresh 3s");
    let loads = Load::all(&cluster);
    let first_epoch = epoch(&cluster);
    let mut memory = Memory::of(SPARED.into_iter().chain(VICTIMS));

    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let tallies = thread::scope(|scope| {
        let faults = scope.spawn(|| {
            for victim in VICTIMS.into_iter().cycle().take(minutes) {
                memory.watch(&cluster, UPTIME);
                cluster.kill(victim);
                memory.watch(&cluster, DOWNTIME);
                cluster.start_again(victim);
                println!("{:>5} s: {}", started.elapsed().as_secs(), memory.latest());
            }
        });
        let goes_on = || !is_over.load(Ordering::Relaxed);
        let callers = loads.each_ref().map(|load| scope.spawn(move || load.repeat(goes_on)));
        let outcome = faults.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
        callers.map(|caller| caller.join().unwrap())
    });
    cluster.await_health();

    let epochs = epoch(&cluster) - first_epoch;
    println!("{} s, {minutes} kills, {epochs} epochs", started.elapsed().as_secs());
    tallies.iter().for_each(|tally| println!("{tally}"));
    print!("{memory}");
    assert!(tallies.iter().all(|tally| tally.right > 0 && tally.failed == 0), "requests failed");
    assert!(epochs >= minutes as u64, "refresh has stalled");
    for service in SPARED {
        let growth = memory.growth(service);
        assert!(growth <= MAX_GROWTH_KIB, "{service} has grown by {growth} KiB");
    }
}

fn epoch(shell: &Shell) -> u64 {
    shell.json("quorate key show rsa --json")["epoch"].as_u64().unwrap()
}
