//! One pass over a subscriber's parked events, to send them again or only to learn their keys.
//!
//! An event that stays parked is held until the pass ends, and then goes back to where it was. So a redrive needs no
//! room, and it is done when the broker has no other event than those.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use reconcile_core::backoff::Backoff;
use serde_json::json;
use tokio::time::sleep;
use tracing::info;

use super::{reader::Reader, subscriber::Subscriber};
use crate::{
    broker::Receipt,
    model::{
        delivery::options::REDRIVEN_ANNOTATION,
        storage::{broker::BrokerSubscription, parked},
    },
};

const AGAIN: Backoff = Backoff { min: Duration::from_millis(20), max: Duration::from_secs(1) };
/// How often the clock is read while a redrive's time has not come, as it may be set meanwhile.
const CLOCK_POLL: Duration = Duration::from_secs(10);
/// How long a broker that does not tell its backlog must send nothing, for the parked events to count as all read.
const SILENCE: Duration = Duration::from_secs(10);
/// After how many answers that more events are parked, none of which comes, a pass for the keys ends.
const PATIENCE: u32 = 30;

pub(super) struct Pass {
    /// The time of the redrive. Without one, nothing is sent.
    pub before: Option<Timestamp>,
    pub kept: Vec<Box<dyn Receipt>>,
    /// Resolves when nothing more is to come, and that is recorded. It is set only while no event is under way.
    pub end: Option<BoxFuture<'static, ()>>,
    /// Whether no event has ever been parked, so that there is nothing to read.
    pub is_missing: bool,
    subscription: BrokerSubscription,
    /// It is dropped last, after the receipts.
    pub reader: Reader,
}

impl Pass {
    /// It begins after `pause`, and not before the time of the redrive.
    pub(super) fn new(
        subscriber: &Subscriber,
        of: &BrokerSubscription,
        before: Option<Timestamp>,
        pause: Duration,
    ) -> Self {
        let delay = async move {
            sleep(pause).await;
            while let Some(Ok(left)) = before.map(|time| Duration::try_from(time.duration_since(Timestamp::now()))) {
                sleep(left.min(CLOCK_POLL)).await;
            }
        };
        let subscription = parked::subscription(of);
        let reader = Reader::new(&subscriber.dispatch, subscription.clone(), parked::settings(), delay);
        Self { before, kept: Vec::new(), end: None, is_missing: false, subscription, reader }
    }

    /// Whether an event that was parked at this time is older than the redrive.
    pub(super) fn covers(&self, parked_at: SystemTime) -> bool {
        self.before.is_some_and(|before| parked::is_before(parked_at, before.into(), SystemTime::now()))
    }

    /// Starts to look out for the end, unless it does so already.
    pub(super) fn await_end(&mut self, subscriber: &Arc<Subscriber>) {
        if self.end.is_some() {
            return;
        }
        let (subscriber, subscription) = (Arc::clone(subscriber), self.subscription.clone());
        let (before, left, is_missing) = (self.before, self.kept.len() as u64, self.is_missing);
        let end = async move {
            if !is_missing {
                all_read(&subscriber, &subscription, left, before.is_none()).await;
            }
            if let Some(before) = before {
                record(&subscriber, before).await;
                info!(subscription = %subscriber.key, %before, left, "sent the parked events again");
            }
        };
        self.end = Some(end.boxed());
    }
}

/// A NATS server may limit how many events are held at once. A pass that the channel's events wait for then makes do
/// with the keys that it has seen.
async fn all_read(subscriber: &Subscriber, subscription: &BrokerSubscription, kept: u64, may_give_up: bool) {
    let broker = &subscriber.state().broker;
    if !broker.kind().is_bounded() {
        return sleep(SILENCE).await;
    }
    let mut answers = 0;
    for tries in 0..u32::MAX {
        sleep(AGAIN.delay(tries)).await;
        match broker.backlog(subscription).await {
            Some(backlog) if backlog <= kept || (may_give_up && answers == PATIENCE) => return,
            Some(_) => answers += 1,
            None => answers = 0,
        }
    }
}

async fn record(subscriber: &Subscriber, before: Timestamp) {
    let pulls = &subscriber.state().caches.pull_subscriptions;
    let patch = json!({ "metadata": { "annotations": { REDRIVEN_ANNOTATION: before } } });
    while let Some(pull) = pulls.get(&subscriber.key)
        && pulls.patch(&pull.meta, patch.clone()).await.is_err()
    {
        sleep(AGAIN.max).await;
    }
}
