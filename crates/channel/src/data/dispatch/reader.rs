//! Reads one subscription, and starts a delivery for each of its messages.

use std::{convert::Infallible, sync::Arc, time::Duration};

use reconcile_core::backoff::Backoff;
use tokio::time::sleep;
use tracing::warn;

use super::{
    delivery::Delivery,
    subscriber::{Subscriber, Targets},
};
use crate::model::{broker::BrokerError, event::Event, target::Target};

const REOPEN: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(3) };

impl Subscriber {
    /// Runs until `targets` closes.
    pub(super) async fn run(self: Arc<Self>, mut targets: Targets) {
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
            let for_deliveries = targets.clone();
            tokio::select! {
                never = self.keep_reading(&target, &for_deliveries) => match never {},
                _closed_or_changed = targets.wait_for(|new| !new.as_ref().is_some_and(same_source)) => {}
            }
        }
    }

    async fn keep_reading(self: &Arc<Self>, target: &Target, targets: &Targets) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let Err(error) = self.read(target, targets, &mut failures).await;
            // A replica can see the broker delete a subscription before it sees the object go.
            if failures > 0 && self.log_limit.allows() {
                warn!(subscription = %self.key, %error, "cannot read from the broker; retrying");
            }
            if matches!(error, BrokerError::SubscriptionMissing | BrokerError::TopicMissing) {
                self.dispatch.context.state.repairs.subscription_missing(self.key.clone());
            }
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
        let mut receiver =
            self.dispatch.context.state.broker.receive(&target.subscription, target.settings.subscription).await?;
        loop {
            let message = receiver.next().await?;
            *failures = 0;
            let memory = self.limits.memory(message.event.as_ref().map_or(0, Event::size)).await;
            let request_permit = Some(self.limits.request_permit().await);
            let delivery =
                Delivery { subscriber: Arc::clone(self), targets: targets.clone(), request_permit, _memory: memory };
            self.dispatch.deliveries.spawn(delivery.run(message));
        }
    }
}
