//! One pass over a subscriber's parked events.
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
use tokio::time::sleep;
use tracing::info;

use super::{reader::Reader, subscriber::Subscriber};
use crate::{
    broker::Receipt,
    model::{
        delivery::{done, scheduler::PassKind},
        storage::{broker::BrokerSubscription, parked},
    },
};

const AGAIN: Backoff = Backoff { min: Duration::from_millis(20), max: Duration::from_secs(1) };
/// How often the clock is read while a time has not come, as it may be set meanwhile.
const CLOCK_POLL: Duration = Duration::from_secs(10);
/// How long a broker that does not tell its backlog must send nothing, for the events to count as all read.
const SILENCE: Duration = Duration::from_secs(10);
/// After how many answers that there are more events, none of which comes, they may count as all read.
const PATIENCE: u32 = 30;

pub(super) struct Pass {
    pub kind: PassKind,
    pub kept: Vec<Box<dyn Receipt>>,
    /// Resolves when nothing more is to come, and a redrive is recorded. It is set only while no event is under way.
    pub end: Option<BoxFuture<'static, ()>>,
    /// Whether no event has ever been parked, so that there is nothing to read.
    pub is_missing: bool,
    /// Only the events that were parked before this time concern it.
    limit: SystemTime,
    subscription: BrokerSubscription,
    /// It is dropped last, after the receipts.
    pub reader: Reader,
}

impl Pass {
    /// It begins after `pause`, and not before the time of a redrive.
    pub(super) fn new(subscriber: &Subscriber, of: &BrokerSubscription, kind: PassKind, pause: Duration) -> Self {
        let limit = if let PassKind::Redrive(before) = kind { before } else { Timestamp::now() };
        let delay = async move {
            sleep(pause).await;
            if let PassKind::Redrive(before) = kind {
                until(before).await;
            }
        };
        let subscription = parked::subscription(of);
        let reader = Reader::new(&subscriber.dispatch, subscription.clone(), parked::settings(), delay);
        Self { kind, kept: Vec::new(), end: None, is_missing: false, limit: limit.into(), subscription, reader }
    }

    pub(super) fn covers(&self, parked_at: SystemTime) -> bool {
        parked::is_before(parked_at, self.limit, SystemTime::now())
    }

    /// Starts to look out for the end, unless it does so already. A redrive has delivered `sent` events.
    pub(super) fn await_end(&mut self, subscriber: &Arc<Subscriber>, sent: u32) {
        if self.end.is_some() {
            return;
        }
        let (subscriber, subscription) = (Arc::clone(subscriber), self.subscription.clone());
        let (kind, kept, is_missing) = (self.kind, self.kept.len(), self.is_missing);
        let end = async move {
            if !is_missing {
                all_read(&subscriber, &subscription, || kept, kind == PassKind::Keys).await;
            }
            if let PassKind::Redrive(before) = kind {
                let left = subscriber.state().broker.kind().is_bounded().then_some(kept);
                subscriber.annotate(|_| done::redrive(before, sent, left)).await;
                info!(subscription = %subscriber.key, %before, sent, left, "sent the parked events again");
            }
        };
        self.end = Some(end.boxed());
    }
}

/// Resolves when the clock has reached `time`.
pub(super) async fn until(time: Timestamp) {
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now())) {
        sleep(left.min(CLOCK_POLL)).await;
    }
}

/// Resolves when a subscription has no other events than those that are `held`.
///
/// The others may never come, as another replica holds them, or a NATS server limits how many are held at once.
/// `may_give_up` is for a caller that must then make do with what it has seen.
pub(super) async fn all_read(
    subscriber: &Subscriber,
    subscription: &BrokerSubscription,
    held: impl Fn() -> usize,
    may_give_up: bool,
) {
    let broker = &subscriber.state().broker;
    if !broker.kind().is_bounded() {
        return sleep(SILENCE).await;
    }
    let mut answers = 0;
    for tries in 0..u32::MAX {
        sleep(AGAIN.delay(tries)).await;
        match broker.backlog(subscription).await {
            Some(backlog) if backlog <= held() as u64 || (may_give_up && answers == PATIENCE) => return,
            Some(_) => answers += 1,
            None => answers = 0,
        }
    }
}
