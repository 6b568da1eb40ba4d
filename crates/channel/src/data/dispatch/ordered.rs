//! Delivers the events of one ordered receiver, each after the one before it of the same key.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    delivery::{Delivery, Interrupted},
    held::HeldEvent,
    key_queues::{KeyQueues, Turn},
    subscriber::{Subscriber, Targets},
};
use crate::model::{event::order::Order, storage::broker::BrokerSubscription};

/// Dropping it gives all its events back, so that the next receiver starts again from the oldest.
pub(super) struct OrderedDeliveries {
    subscriber: Arc<Subscriber>,
    targets: Targets,
    order: Option<Order>,
    queues: Arc<KeyQueues>,
    tasks: TaskTracker,
    give_back: CancellationToken,
    /// Every delivery holds the subscription's lock, which keeps the next receiver from opening before they have ended.
    lock: Arc<OwnedMutexGuard<()>>,
}

impl OrderedDeliveries {
    /// Waits until no earlier event of `subscription` is under way in this process.
    pub(super) async fn start(
        subscriber: &Arc<Subscriber>,
        targets: &Targets,
        subscription: &BrokerSubscription,
        order: Option<Order>,
    ) -> Self {
        let (lock, tasks) = (Arc::new(subscriber.dispatch.lock_for_reading(subscription).await), TaskTracker::new());
        tasks.close();
        Self {
            subscriber: Arc::clone(subscriber),
            targets: targets.clone(),
            order,
            queues: Arc::default(),
            tasks,
            give_back: CancellationToken::new(),
            lock,
        }
    }

    /// Returns once the event is being sent or is queued, which keeps the reader from taking more than is of use.
    pub(super) async fn deliver(&mut self, mut event: HeldEvent) {
        let _closed_or_resumed = self.targets.wait_for(Option::is_some).await.map(drop);
        let key = self.order.as_ref().zip(event.loaded()).and_then(|(order, event)| order.key(event));
        let mut turn = key.map(|key| self.queues.push(&key));
        if let Some(own) = &mut turn {
            // With a single key there is nothing behind this event that could be sent meanwhile.
            let may_queue = self.order != Some(Order::Total);
            tokio::select! {
                biased;
                result = own.wait() => if result.is_err() { return },
                () = event.queue(&self.subscriber), if may_queue => return self.spawn_queued(event, turn),
            }
        }
        let delivery = Delivery::admitted(&self.subscriber, &self.targets, event).await;
        self.spawn(run(delivery, turn));
    }

    /// Resolves when no event is under way.
    pub(super) async fn idle(&self) {
        self.tasks.wait().await;
    }

    fn spawn_queued(&self, event: HeldEvent, mut turn: Option<Turn>) {
        let (subscriber, targets) = (Arc::clone(&self.subscriber), self.targets.clone());
        self.spawn(async move {
            if let Some(own) = &mut turn
                && own.wait().await.is_ok()
            {
                // The delivery is boxed, so that a queued event's task is small.
                Box::pin(async { run(Delivery::admitted(&subscriber, &targets, event).await, turn).await }).await;
            }
        });
    }

    fn spawn(&self, delivery: impl Future<Output = ()> + Send + 'static) {
        let held = (Arc::clone(&self.lock), self.tasks.token());
        let delivery = self.give_back.clone().run_until_cancelled_owned(delivery);
        self.subscriber.dispatch.deliveries.spawn(async move {
            delivery.await;
            drop(held);
        });
    }
}

impl Drop for OrderedDeliveries {
    fn drop(&mut self) {
        // When the subscriber itself ends, requests under way may finish, and the other deliveries end by themselves.
        if self.targets.has_changed().is_ok() {
            self.give_back.cancel();
        }
    }
}

async fn run(delivery: Delivery, turn: Option<Turn>) {
    if delivery.run().await != Err(Interrupted::Stopped)
        && let Some(turn) = turn
    {
        turn.finish();
    }
}
