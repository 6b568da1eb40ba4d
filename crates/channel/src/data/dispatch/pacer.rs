//! Spaces out the requests to one subscriber.

use std::{num::NonZeroU32, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

/// How far requests may catch up on their schedule. Timers are too coarse to space out more than 1,000 a second.
const CATCH_UP: Duration = Duration::from_millis(10);

/// When the last request was due. The lock is fair, so requests go in the order of their arrival.
#[derive(Default)]
pub(super) struct Pacer(Mutex<Option<Instant>>);

impl Pacer {
    /// Waits until one more request keeps within `rate` a second. A cancelled call uses up nothing.
    pub(super) async fn wait(&self, rate: NonZeroU32) {
        let mut last = self.0.lock().await;
        let now = Instant::now();
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        let due = last.map_or(now, |last| earliest.max(last + Duration::from_secs(1) / rate.get()));
        if due > now {
            sleep_until(due).await;
        }
        *last = Some(due);
    }
}
