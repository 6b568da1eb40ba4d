//! Limits the requests to one destination to what its [`Flow`] allows.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::TaskTracker;

use crate::model::delivery::flow::{Flow, MAX_REQUESTS, Signal};

/// A semaphore whose number of permits follows the destination's answers.
pub(super) struct ConcurrencyLimiter {
    semaphore: Semaphore,
    state: Mutex<State>,
    /// The lock that an event holds while it waits for memory and then for a permit. Without it, every event that is
    /// due would take memory, only to queue for a destination that is down.
    pub admission: tokio::sync::Mutex<()>,
    /// It has a token for each event that has failed here and will be tried again.
    pub retrying: TaskTracker,
}

struct State {
    flow: Flow,
    /// How many permits exist, taken or not.
    permits: usize,
    /// The last failure, as one line.
    cause: String,
}

/// The right to make one request.
pub(super) struct RequestPermit(Arc<ConcurrencyLimiter>);

impl Default for ConcurrencyLimiter {
    fn default() -> Self {
        let state = State { flow: Flow::default(), permits: MAX_REQUESTS, cause: String::new() };
        Self {
            semaphore: Semaphore::new(MAX_REQUESTS),
            state: Mutex::new(state),
            admission: tokio::sync::Mutex::default(),
            retrying: TaskTracker::new(),
        }
    }
}

impl ConcurrencyLimiter {
    pub(super) fn try_acquire(self: &Arc<Self>) -> Option<RequestPermit> {
        self.semaphore.try_acquire().ok()?.forget();
        Some(RequestPermit(Arc::clone(self)))
    }

    pub(super) async fn acquire(self: &Arc<Self>) -> RequestPermit {
        // The semaphore is never closed.
        if let Ok(permit) = self.semaphore.acquire().await {
            permit.forget();
        }
        RequestPermit(Arc::clone(self))
    }

    /// Records a success, and returns whether it ends an outage.
    pub(super) fn record_success(&self, started: Instant) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let was_down = state.flow.is_down(now);
        state.flow.record(Signal::Success, started, now);
        was_down
    }

    /// Records a failure, and returns whether the destination is taking other events.
    pub(super) fn record_failure(&self, signal: Signal, cause: String, started: Instant) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if self.retrying.is_empty() {
            state.flow.forget_old_failures(now);
        }
        state.flow.record(signal, started, now);
        state.cause = cause;
        let in_flight = state.permits.saturating_sub(self.semaphore.available_permits());
        state.flow.is_taking_events(in_flight > 1, now)
    }

    pub(super) fn flow(&self) -> Flow {
        self.state.lock().flow.clone()
    }

    /// The last failure, if every request has failed for at least `duration`. Failures whose events were given up count
    /// only while more keep coming.
    pub(super) fn failure_lasting(&self, duration: Duration) -> Option<String> {
        let (state, now) = (self.state.lock(), Instant::now());
        let failing_for =
            if self.retrying.is_empty() { state.flow.recent_failures_span(now) } else { state.flow.failing_for(now) };
        (failing_for? >= duration).then(|| state.cause.clone())
    }

    /// When a request last failed, and why.
    pub(super) fn last_failure(&self) -> Option<(Instant, String)> {
        let state = self.state.lock();
        Some((state.flow.last_failure()?, state.cause.clone()))
    }

    pub(super) fn set_max(&self, max: usize) {
        self.state.lock().flow.set_max(max);
        self.resize(0);
    }

    /// Forgets what the destination has answered, for when it is replaced.
    pub(super) fn reset(&self) {
        self.state.lock().flow.reset();
        self.resize(0);
    }

    /// Takes back `returned` permits, and brings the number of permits as near to the limit as those in use allow.
    pub(super) fn resize(&self, returned: usize) {
        let mut state = self.state.lock();
        let limit = state.flow.limit(Instant::now());
        state.permits -= returned;
        if state.permits > limit {
            state.permits -= self.semaphore.forget_permits(state.permits - limit);
        } else {
            self.semaphore.add_permits(limit - state.permits);
            state.permits = limit;
        }
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.0.resize(1);
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn a_lower_limit_takes_effect_as_requests_end() {
        let limiter = Arc::<ConcurrencyLimiter>::default();
        let take_all = || from_fn(|| limiter.try_acquire()).collect::<Vec<_>>();
        let mut held = take_all();
        assert_eq!(held.len(), 64);

        assert!(limiter.record_failure(Signal::Throttled, String::new(), Instant::now()));
        held.truncate(32);
        assert!(take_all().is_empty());
        held.clear();
        assert_eq!(take_all().len(), 32);

        let is_failing = || limiter.failure_lasting(Duration::from_nanos(1)).is_some();
        assert!(!is_failing(), "one failure whose event is gone says nothing");
        let _retrying = limiter.retrying.token();
        assert!(is_failing());

        limiter.reset();
        assert_eq!(take_all().len(), 64);
    }
}
