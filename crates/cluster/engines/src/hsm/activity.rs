//! Telling a token that is busy from one that hangs.

use std::sync::Mutex;
use std::time::Instant;

/// What a token has lately been doing.
#[derive(Default)]
pub(super) struct Activity(Mutex<Times>);

#[derive(Default)]
struct Times {
    answered: Option<Instant>,
    /// How many keys it is generating now, and when it last ended one.
    generating: usize,
    generated: Option<Instant>,
}

impl Activity {
    pub(super) fn note_answer(&self) {
        self.0.lock().unwrap().answered = Some(Instant::now());
    }

    pub(super) fn has_answered_since(&self, time: Instant) -> bool {
        self.0.lock().unwrap().answered > Some(time)
    }

    /// Many tokens do nothing else while they generate a key, however many sessions they have.
    pub(super) fn generate<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.lock().unwrap().generating += 1;
        let outcome = work();
        let mut times = self.0.lock().unwrap();
        (times.generating, times.generated) = (times.generating - 1, Some(Instant::now()));
        outcome
    }

    pub(super) fn has_generated_since(&self, time: Instant) -> bool {
        let times = self.0.lock().unwrap();
        times.generating > 0 || times.generated > Some(time)
    }
}
