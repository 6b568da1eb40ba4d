//! Reports parked and dropped events on their PullSubscriptions, from which the leader makes a condition.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use reconcile_core::Key;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::caches::Caches;
use crate::model::delivery::given_up::{ANNOTATION, GivenUp};

/// How long events are gathered for one write.
const BATCH: Duration = Duration::from_millis(500);
/// How old a reported time must be before a later one replaces it, so that a stream of failures costs few writes.
const REFRESH_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// What this replica has yet to report.
#[derive(Default)]
pub(crate) struct GivenUpReports {
    pending: Mutex<HashMap<Key, GivenUp>>,
    added: Notify,
}

impl GivenUpReports {
    pub(crate) fn note_parked(&self, pull: &Key) {
        self.note(pull, GivenUp { parked_at: Some(Timestamp::now()), dropped_at: None });
    }

    pub(crate) fn note_dropped(&self, pull: &Key) {
        self.note(pull, GivenUp { parked_at: None, dropped_at: Some(Timestamp::now()) });
    }

    fn note(&self, pull: &Key, news: GivenUp) {
        self.pending.lock().entry(pull.clone()).and_modify(|known| *known = known.merged(news)).or_insert(news);
        self.added.notify_one();
    }

    /// Writes the reports, for ever.
    pub(crate) async fn write_all(&self, caches: &Caches) {
        loop {
            self.added.notified().await;
            sleep(BATCH).await;
            let pending = std::mem::take(&mut *self.pending.lock());
            for (key, news) in pending {
                if !write(caches, &key, news).await {
                    self.note(&key, news);
                }
            }
        }
    }
}

/// Returns whether the report is done with. One that is too early, or has failed, is not.
async fn write(caches: &Caches, key: &Key, news: GivenUp) -> bool {
    let Some(pull) = caches.pull_subscriptions.get(key) else { return true };
    let known = GivenUp::of(&pull.meta);
    let is_due = |known: Option<Timestamp>, new| {
        new > known && known.is_none_or(|known| Timestamp::now().duration_since(known) >= REFRESH_AFTER)
    };
    if !is_due(known.parked_at, news.parked_at) && !is_due(known.dropped_at, news.dropped_at) {
        return known.merged(news) == known;
    }
    let patch = json!({ "metadata": { "annotations": { ANNOTATION: json!(known.merged(news)).to_string() } } });
    caches.pull_subscriptions.patch(&pull.meta, patch).await.is_ok()
}
