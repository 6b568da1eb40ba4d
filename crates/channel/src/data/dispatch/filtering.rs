//! Applies a subscriber's filters, and keeps slow ones from holding the thread that other subscribers share.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::{task::coop::consume_budget, time::sleep};

use crate::model::event::{
    Event,
    filter::{EvaluationError, Filters},
};

/// Quicker evaluations cause no pause. The runtime makes a task yield after about a hundred of them.
const SLOW: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(super) struct Filtering {
    /// How many microseconds slow evaluations have taken since the last pause.
    spent: AtomicU32,
}

impl Filtering {
    pub(super) fn evaluate(&self, filters: &Filters, event: &Event) -> Result<bool, EvaluationError> {
        if filters.is_empty() {
            return Ok(true);
        }
        let started = Instant::now();
        let (result, spent) = (filters.evaluate(event), started.elapsed());
        if spent > SLOW {
            self.spent.fetch_add(spent.as_micros().try_into().unwrap_or_default(), Relaxed);
        }
        result
    }

    /// Leaves the thread to others for as long as slow filters have held it, or else briefly once in a while.
    pub(super) async fn make_way(&self) {
        consume_budget().await;
        if self.spent.load(Relaxed) > 0 {
            Box::pin(sleep(Duration::from_micros(self.spent.swap(0, Relaxed).into()))).await;
        }
    }
}
