//! Waiting for a condition, with a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::{Result, anyhow};

/// Generous, because only a failing test waits it out.
pub(crate) const DEADLINE: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Repeats `attempt` until it succeeds. Past the deadline, fails with its last error.
pub async fn eventually<T>(attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(DEADLINE, attempt).await
}

/// As [`eventually`], with a deadline of the caller's.
pub async fn eventually_within<T>(deadline: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match timeout(deadline, attempt()).await.unwrap_or_else(|_| Err(anyhow!("the check did not return"))) {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() >= deadline => {
                return Err(error.context(format!("not so after {deadline:?}")));
            }
            Err(_) => sleep((started.elapsed() / 4).clamp(Duration::from_millis(10), LONGEST_PAUSE)).await,
        }
    }
}
