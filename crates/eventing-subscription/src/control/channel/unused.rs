//! How long each channel has been unused.
//!
//! The times are not stored: a backup would keep them, and a restored channel would then be deleted at once.
//! A restart only makes a channel live longer.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// When each channel was first found unused, by its name.
#[derive(Default)]
pub(super) struct UnusedSince(Mutex<HashMap<String, Instant>>);

impl UnusedSince {
    /// Notes that `channel` is unused at `now`, and returns for how long that has been so.
    pub(super) fn observe(&self, channel: &str, now: Instant) -> Duration {
        now.duration_since(*self.0.lock().entry(channel.to_owned()).or_insert(now))
    }

    /// Notes that `channel` has been used or deleted.
    pub(super) fn reset(&self, channel: &str) {
        self.0.lock().remove(channel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_runs_from_the_first_look_and_starts_again_after_a_use() {
        let (unused, start) = (UnusedSince::default(), Instant::now());
        let at = |channel, second| unused.observe(channel, start + Duration::from_secs(second)).as_secs();
        assert_eq!([at("a", 1), at("a", 5), at("b", 5)], [0, 4, 0]);
        unused.reset("a");
        assert_eq!([at("a", 6), at("b", 6)], [0, 1]);
    }
}
