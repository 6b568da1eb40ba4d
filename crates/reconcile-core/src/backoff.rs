//! Exponential backoff with jitter.

use std::time::Duration;

/// Delays that double from `min` up to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// The first delay.
    pub min: Duration,
    /// The longest delay.
    pub max: Duration,
}

impl Backoff {
    /// The delay that follows `earlier` earlier failures.
    pub fn delay(self, earlier: u32) -> Duration {
        self.min.saturating_mul(2_u32.saturating_pow(earlier)).min(self.max)
    }

    /// [`Self::delay`], shortened by up to a fifth so that objects which failed together spread out.
    pub fn jittered(self, earlier: u32) -> Duration {
        let delay = self.delay(earlier);
        delay.saturating_sub((delay / 5).mul_f64(fastrand::f64()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const BACKOFF: Backoff = Backoff { min: Duration::from_secs(1), max: Duration::from_secs(10) };

    #[test]
    fn delays_double_up_to_the_cap() {
        let delays = [0, 1, 2, 3, 4, u32::MAX].map(|earlier| BACKOFF.delay(earlier).as_secs());
        assert_eq!(delays, [1, 2, 4, 8, 10, 10]);
    }

    #[test]
    fn jitter_varies_within_a_fifth() {
        fastrand::seed(1);
        let delays: BTreeSet<_> = (0..100).map(|_| BACKOFF.jittered(9)).collect();
        assert!(delays.len() > 90);
        assert!(delays.iter().all(|delay| (Duration::from_secs(8)..=BACKOFF.max).contains(delay)));
    }
}
