//! How many requests a destination gets at once, from how it has answered. All of it is pure.
//!
//! The limit moves as TCP's congestion window does: overload halves it, and successes raise it again.

use std::time::Duration;

use tokio::time::Instant;

/// How many requests a destination gets at once, unless its subscriber says otherwise.
pub(crate) const MAX_REQUESTS: usize = 64;
/// How many requests a destination that is down gets at once.
const PROBES: usize = 4;
/// How long a destination must have failed everything to count as down.
const DOWN_AFTER: Duration = Duration::from_secs(2);
/// How long a success or a failure says something about a destination.
const RECENT: Duration = Duration::from_secs(30);
/// The bounds on the time between two probes, which grows with the length of the outage.
const PROBE_INTERVAL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

/// What a request says about its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Success,
    /// It answered 429.
    Throttled,
    /// It answered 503, took too long, or could not be reached.
    Overloaded,
    /// Any other failure, which may be the event's own fault.
    Failed,
}

#[derive(Clone, Debug)]
pub(crate) struct Flow {
    /// The widest that the window gets.
    max: usize,
    window: usize,
    /// Below this size each success widens the window. From it on, that takes a whole window of successes.
    threshold: usize,
    successes_in_window: usize,
    halved_at: Option<Instant>,
    last_success: Option<Instant>,
    /// When the first failure since the last success came.
    failing_since: Option<Instant>,
    last_failure: Option<Instant>,
    last_signal: Signal,
}

impl Default for Flow {
    fn default() -> Self {
        Self {
            max: MAX_REQUESTS,
            window: MAX_REQUESTS,
            threshold: MAX_REQUESTS,
            successes_in_window: 0,
            halved_at: None,
            last_success: None,
            failing_since: None,
            last_failure: None,
            last_signal: Signal::Success,
        }
    }
}

impl Flow {
    /// Sets how many requests there may be at most. A window that overload has narrowed is not widened by this.
    pub(crate) fn set_max(&mut self, max: usize) {
        let follow = |value: usize| if value == self.max { max } else { value.min(max) };
        (self.window, self.threshold, self.max) = (follow(self.window), follow(self.threshold), max);
    }

    /// Forgets all answers.
    pub(crate) fn reset(&mut self) {
        *self = Self { max: self.max, window: self.max, threshold: self.max, ..Self::default() };
    }

    /// Takes in the result of a request that was `started` and has ended `now`.
    pub(crate) fn record(&mut self, signal: Signal, started: Instant, now: Instant) {
        if signal == Signal::Success {
            if self.is_down(now) && self.last_signal != Signal::Throttled {
                // An outage says nothing about how much the destination can take.
                self.threshold = self.max;
            }
            self.widen();
            (self.last_success, self.failing_since) = (Some(now), None);
        } else {
            self.failing_since.get_or_insert(now);
            self.last_failure = Some(now);
            // Requests that began before the last halving were sent under the old limit, and must not halve it again.
            if signal != Signal::Failed && self.halved_at.is_none_or(|halved| started >= halved) {
                self.window = (self.window / 2).max(1);
                (self.threshold, self.successes_in_window, self.halved_at) = (self.window, 0, Some(now));
            }
        }
        self.last_signal = signal;
    }

    fn widen(&mut self) {
        self.successes_in_window += 1;
        if self.window < self.threshold || self.successes_in_window >= self.window {
            (self.window, self.successes_in_window) = ((self.window + 1).min(self.max), 0);
        }
    }

    /// How many requests may be in flight. One that is down gets several, so that a hanging request blocks no probe.
    pub(crate) fn limit(&self, now: Instant) -> usize {
        match self.last_signal {
            _ if !self.is_down(now) => self.window,
            Signal::Throttled => self.window.min(PROBES),
            _ => self.max.min(PROBES),
        }
    }

    /// For how long every request has failed.
    pub(crate) fn failing_for(&self, now: Instant) -> Option<Duration> {
        self.failing_since.map(|since| now - since)
    }

    /// The time from the first to the last failure since the last success, if the last one is recent.
    pub(crate) fn recent_failures_span(&self, now: Instant) -> Option<Duration> {
        self.failing_for(self.last_failure.filter(|&last| now - last < RECENT)?)
    }

    /// Keeps a failure from long ago from making the next look like a long outage.
    pub(crate) fn forget_old_failures(&mut self, now: Instant) {
        if self.recent_failures_span(now).is_none() {
            self.failing_since = None;
        }
    }

    /// From when it counts as down, unless a request succeeds first.
    pub(crate) fn down_from(&self) -> Option<Instant> {
        self.failing_since.map(|since| since + DOWN_AFTER)
    }

    pub(crate) fn is_down(&self, now: Instant) -> bool {
        self.failing_for(now) >= Some(DOWN_AFTER)
    }

    pub(crate) fn last_failure(&self) -> Option<Instant> {
        self.last_failure
    }

    pub(crate) fn last_success(&self) -> Option<Instant> {
        self.last_success
    }

    /// Whether the destination is taking other events. At the start of a burst it refuses some before it has finished
    /// any, so for a while it is enough that other requests are in flight.
    pub(crate) fn is_taking_events(&self, others_in_flight: bool, now: Instant) -> bool {
        let is_recent = |at: Instant| now - at < RECENT;
        self.last_success.is_some_and(is_recent) || (others_in_flight && self.failing_since.is_none_or(is_recent))
    }

    /// How often to try a waiting event early, to find out whether a destination that is down has returned.
    pub(crate) fn probe_interval(&self, now: Instant) -> Option<Duration> {
        let outage = self.failing_for(now).filter(|_| self.is_down(now))?;
        Some((outage / 20).clamp(PROBE_INTERVAL.0, PROBE_INTERVAL.1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_wave_of_refusals_halves_the_limit_once_and_other_failures_not_at_all() {
        let (mut flow, start) = (Flow::default(), Instant::now());
        let end = start + SECOND;
        flow.record(Signal::Failed, start, end);
        assert_eq!(flow.limit(end), 64);
        (0..60).for_each(|_| flow.record(Signal::Throttled, start, end));
        assert_eq!(flow.limit(end), 32);
        flow.record(Signal::Overloaded, end, end);
        assert_eq!(flow.limit(end), 16);
        (0..16).for_each(|_| flow.record(Signal::Success, end, end));
        assert_eq!(flow.limit(end), 17);
    }

    #[test]
    fn a_destination_that_is_down_gets_probes_and_its_full_limit_soon_after_it_returns() {
        let (mut flow, start) = (Flow::default(), Instant::now());
        for second in 0..=38 {
            flow.record(Signal::Overloaded, start + SECOND * second, start + SECOND * second);
        }
        let now = start + SECOND * 38;
        assert_eq!((flow.limit(now), flow.probe_interval(now)), (PROBES, Some(Duration::from_millis(1900))));
        assert_eq!(flow.probe_interval(now + SECOND * 3600), Some(SECOND * 10));

        (0..63).for_each(|_| flow.record(Signal::Success, now, now));
        assert_eq!((flow.limit(now), flow.probe_interval(now)), (64, None));
    }

    #[test]
    fn a_destination_that_refuses_everything_stops_counting_as_taking_events() {
        let (mut flow, start) = (Flow::default(), Instant::now());
        flow.record(Signal::Throttled, start, start);
        assert_eq!([true, false].map(|others| flow.is_taking_events(others, start)), [true, false]);
        assert!(!flow.is_taking_events(true, start + RECENT));
        flow.record(Signal::Success, start, start + RECENT);
        assert!(flow.is_taking_events(false, start + RECENT + SECOND));
    }

    #[test]
    fn a_failure_from_long_ago_does_not_count_towards_an_outage() {
        let (mut flow, start) = (Flow::default(), Instant::now());
        flow.record(Signal::Failed, start, start);
        assert_eq!([start, start + RECENT].map(|now| flow.recent_failures_span(now)), [Some(Duration::ZERO), None]);
        flow.forget_old_failures(start + RECENT);
        assert!(!flow.is_down(start + RECENT));
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn the_limit_stays_within_its_bounds(steps in proptest::collection::vec((0..4_usize, 0..1500_u64), 0..200), max in 1..100_usize) {
            let (mut flow, mut now) = (Flow::default(), Instant::now());
            flow.set_max(max);
            for (signal, millis) in steps {
                let started = now;
                now += Duration::from_millis(millis);
                flow.record([Signal::Success, Signal::Throttled, Signal::Overloaded, Signal::Failed][signal], started, now);
                let most = if flow.is_down(now) { PROBES.min(max) } else { max };
                prop_assert!((1..=most).contains(&flow.limit(now)));
            }
        }
    }
}
