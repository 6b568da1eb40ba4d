//! Keeps a fault that every event meets from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct RateLimit(Mutex<Option<Instant>>);

impl RateLimit {
    /// Whether a line may be logged now.
    pub(crate) fn allows(&self) -> bool {
        let mut last = self.0.lock();
        let allowed = last.is_none_or(|last| last.elapsed() >= PAUSE);
        if allowed {
            *last = Some(Instant::now());
        }
        allowed
    }
}
