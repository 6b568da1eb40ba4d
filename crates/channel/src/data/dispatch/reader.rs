//! Reads one subscription, and starts a delivery for each of its messages.

use std::{convert::Infallible, sync::Arc, time::Duration};

use reconcile_core::backoff::Backoff;
use tokio::time::{Instant, sleep};

use super::{
    delivery::Delivery,
    held::HeldEvent,
    ordered::OrderedDeliveries,
    subscriber::{Subscriber, Targets},
};
use crate::{
    broker::Message,
    model::{
        delivery::target::Target,
        storage::broker::{BrokerError, TopicName},
    },
};

const REOPEN: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(3) };

impl Subscriber {
    /// Reads until `targets` closes.
    pub(super) async fn read_all(self: &Arc<Self>, mut targets: Targets) {
        while targets.has_changed().is_ok() {
            let target = targets.borrow_and_update().clone();
            let Some(target) = target else {
                let _closed_or_changed = targets.changed().await;
                continue;
            };
            // A new URL needs no new receiver: each delivery looks for itself.
            let same_source = |new: &Arc<Target>| {
                (&new.subscription, new.settings.subscription) == (&target.subscription, target.settings.subscription)
            };
            // An ordered receiver outlasts a pause, because a new one would have to take all events back.
            let outlasts_pause = target.settings.subscription.ordered;
            let for_deliveries = targets.clone();
            tokio::select! {
                never = self.keep_reading(&target, &for_deliveries) => match never {},
                _closed_or_changed = targets.wait_for(|new| !new.as_ref().map_or(outlasts_pause, same_source)) => {}
            }
        }
    }

    async fn keep_reading(self: &Arc<Self>, target: &Target, targets: &Targets) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let Err(error) = self.read(target, targets, &mut failures).await;
            self.note_read_error(target, &error, failures);
            sleep(REOPEN.jittered(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    async fn read(
        self: &Arc<Self>,
        target: &Target,
        targets: &Targets,
        failures: &mut u32,
    ) -> Result<Infallible, BrokerError> {
        let mut ordered = match target.settings.options.order.clone() {
            Some(order) => Some(OrderedDeliveries::start(self, targets, &target.subscription, Some(order)).await),
            None => None,
        };
        let mut receiver =
            self.dispatch.context.state.broker.receive(&target.subscription, target.settings.subscription).await?;
        self.reading.lock().opened = Some(Instant::now());
        loop {
            let Message { event, published, receipt } = receiver.next().await?;
            *failures = 0;
            match (event, &mut ordered) {
                (Ok(event), Some(ordered)) => {
                    Box::pin(ordered.deliver(HeldEvent::new(event, published, receipt))).await;
                }
                (Ok(event), None) => {
                    let delivery = Delivery::admitted(self, targets, HeldEvent::new(event, published, receipt)).await;
                    self.dispatch.deliveries.spawn(delivery.run());
                }
                (Err(error), _) => self.drop_undecodable(&error, receipt),
            }
        }
    }

    fn note_read_error(&self, target: &Target, error: &BrokerError, earlier_failures: u32) {
        // The first failure is not logged, as a replica can see a subscription deleted before it sees the object go.
        if earlier_failures > 0 {
            self.log_failure("cannot read from the broker; retrying", &error.to_string());
        }
        let mut reading = self.reading.lock();
        reading.opened = None;
        match error {
            BrokerError::SubscriptionMissing | BrokerError::TopicMissing => {
                self.state().repairs.subscription_missing(self.key.clone());
                self.state().topics.get(&TopicName::from(&target.subscription.topic)).subscription_check.invalidate();
            }
            BrokerError::Refused(cause) => {
                let since = reading.refused.take().map_or_else(Instant::now, |(since, _)| since);
                reading.refused = Some((since, cause.clone()));
                self.trouble.notify_one();
            }
            _ => {}
        }
    }
}
