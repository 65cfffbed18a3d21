//! Real epoch managers and real sharings, of tiny RSA keys and of curve keys, under faults drawn
//! from one seed.

mod admin;
mod audit;
mod chaos;
mod curve_keys;
mod curve_liar;
mod disk;
mod liar;
mod published;
mod scenarios;
mod signing;
pub(super) mod stand_in;
mod thief;
mod world;

use std::panic::catch_unwind;

/// One seed in this many signs and seals for real.
const REAL_PRIMITIVES: u64 = 16;

#[test]
fn simulation() {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let first = setting("QUORATE_FIRST_SEED", 0);
    for seed in first..first + setting("QUORATE_SEEDS", 300) {
        stand_in::switch(!seed.is_multiple_of(REAL_PRIMITIVES));
        let passed = catch_unwind(|| chaos::run(seed)).is_ok();
        assert!(
            passed,
            "seed {seed} failed: repeat it with QUORATE_FIRST_SEED={seed} QUORATE_SEEDS=1"
        );
    }
}

/// A key is deleted before one member has heard of its only refresh.
#[test]
fn a_link_key_that_a_deleted_key_spent_stalls_nothing() {
    stand_in::switch(true);
    chaos::run(1670);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert!(chaos::run(1) == chaos::run(1));
    assert!(chaos::run(1) != chaos::run(2));
}
