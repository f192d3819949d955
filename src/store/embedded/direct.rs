//! Whether a read may run on its caller's thread, which saves two hand-overs while rows are in memory.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A read that takes longer has probably waited for the disk.
const SLOW: Duration = Duration::from_micros(200);
/// So slow reads take at most a fifth of the time of a thread that serves requests.
const PAUSE_FACTOR: u32 = 4;

#[derive(Default)]
pub(super) struct DirectReads {
    paused_until: Mutex<Option<Instant>>,
}

impl DirectReads {
    pub(super) fn are_allowed(&self, now: Instant) -> bool {
        self.paused_until.lock().is_none_or(|until| now >= until)
    }

    pub(super) fn note(&self, started: Instant, took: Duration) {
        if took > SLOW {
            let mut until = self.paused_until.lock();
            *until = (*until).max(Some(started + took * (1 + PAUSE_FACTOR)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_read_pauses_them_and_in_proportion() {
        let (reads, start) = (DirectReads::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        reads.note(start, SLOW);
        assert!(reads.are_allowed(start));
        reads.note(start, Duration::from_millis(10));
        reads.note(at(10), Duration::from_millis(1));
        assert!(!reads.are_allowed(at(49)));
        assert!(reads.are_allowed(at(50)));
    }
}
