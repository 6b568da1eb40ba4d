//! Parks the events that are given up, and sends them again on request.

use std::{
    convert::Infallible,
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{
    held::HeldEvent,
    ordered::OrderedDeliveries,
    subscriber::{EventName, Subscriber, Targets},
};
use crate::{
    broker::{Message, Receipt},
    model::{
        delivery::{options::REDRIVEN_ANNOTATION, retry::Progress, target::Target},
        event::Event,
        storage::{broker::BrokerError, child::SubscriberNames, parked},
    },
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long a broker that does not tell its backlog must send nothing, for the parked events to count as all read.
const SILENCE: Duration = Duration::from_secs(10);

impl Subscriber {
    /// Stores an event among this subscriber's parked ones.
    pub(super) async fn park(&self, target: &Target, event: &Event, cause: &str) -> Result<(), BrokerError> {
        let (broker, parked) = (&self.state().broker, parked::subscription(&target.subscription));
        // This is checked for each event, as a topic without its subscription would take one and keep nothing.
        if broker.check_subscription(&parked).await.is_err() {
            broker.ensure_topic(&parked.topic, true).await?;
            broker.ensure_subscription(&parked, parked::settings()).await?;
        }
        match broker.publish(&parked.topic, &parked::with_cause(event, cause)).await {
            Err(BrokerError::TooLarge) => broker.publish(&parked.topic, event).await,
            result => result,
        }?;
        self.parked().inc();
        self.state().given_up.note_parked(&self.key);
        let (SubscriberNames { channel, subscriber, .. }, EventName { id, source }) =
            (&self.names, EventName::of(event));
        warn!(subscription = %self.key, channel, subscriber, id, source, cause, "parked an event");
        Ok(())
    }

    /// Makes each redrive that the options ask for.
    pub(super) async fn redrive_on_request(self: &Arc<Self>, mut targets: Targets) -> Infallible {
        let request = |target: &Target| target.settings.options.redrive_before;
        loop {
            let found = targets.wait_for(|target| target.as_deref().and_then(request).is_some()).await;
            let Some(target) = found.ok().and_then(|target| target.clone()) else { return pending().await };
            let for_deliveries = targets.clone();
            let redrive_once = Box::pin(async {
                self.redrive_until_done(&target, &for_deliveries).await;
                pending::<Infallible>().await
            });
            // A pause does not end a redrive: its deliveries wait, as all do.
            let is_replaced = |new: &Target| request(new) != request(&target);
            tokio::select! {
                never = redrive_once => match never {},
                _closed_or_changed = targets.wait_for(|new| new.as_deref().is_some_and(is_replaced)) => {}
            }
        }
    }

    async fn redrive_until_done(self: &Arc<Self>, target: &Target, targets: &Targets) {
        let pulls = &self.state().caches.pull_subscriptions;
        let to_do =
            || pulls.get(&self.key).and_then(|pull| Some((target.settings.options.pending_redrive(&pull)?, pull)));
        let mut is_sent = false;
        while let Some((before, pull)) = to_do() {
            if is_sent {
                let patch = json!({ "metadata": { "annotations": { REDRIVEN_ANNOTATION: before } } });
                if pulls.patch(&pull.meta, patch).await.is_ok() {
                    return;
                }
            } else {
                // Before that time, an event that fails again would be parked and sent again without end.
                sleep(before.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
                match self.redrive(target, targets, before.into()).await {
                    Ok(()) | Err(BrokerError::SubscriptionMissing | BrokerError::TopicMissing) => {
                        info!(subscription = %self.key, %before, "sent the parked events again");
                        is_sent = true;
                        continue;
                    }
                    Err(error) => self.log_failure("cannot read the parked events; retrying", &error.to_string()),
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Delivers the events that were parked `before`. Each leaves the parked ones only when its delivery has ended.
    async fn redrive(
        self: &Arc<Self>,
        target: &Target,
        targets: &Targets,
        before: SystemTime,
    ) -> Result<(), BrokerError> {
        let (broker, parked) = (&self.state().broker, parked::subscription(&target.subscription));
        let order = target.settings.options.order.clone();
        let mut deliveries = OrderedDeliveries::start(self, targets, &parked, order).await;
        let mut receiver = broker.receive(&parked, parked::settings()).await?;
        loop {
            let is_empty = async {
                deliveries.idle().await;
                if !broker.kind().is_bounded() {
                    return sleep(SILENCE).await;
                }
                while broker.backlog(&parked).await != Some(0) {
                    sleep(RETRY_PAUSE).await;
                }
            };
            let Message { event, published, receipt } = tokio::select! {
                biased;
                message = receiver.next() => message?,
                () = is_empty => return Ok(()),
            };
            if published >= before {
                deliveries.idle().await;
                return Ok(());
            }
            match event {
                // Its retention starts again, or one that was parked as expired could never be sent.
                Ok(event) => {
                    let receipt = Box::new(Unparked(receipt));
                    deliveries.deliver(HeldEvent::new(parked::original(&event), SystemTime::now(), receipt)).await;
                }
                Err(error) => self.drop_undecodable(&error, receipt),
            }
        }
    }
}

/// The receipt of a parked event that is sent again. What it reads again is without the cause too.
struct Unparked(Box<dyn Receipt>);

#[async_trait]
impl Receipt for Unparked {
    fn ack(self: Box<Self>) {
        self.0.ack();
    }

    fn save(&mut self, progress: Progress) {
        self.0.save(progress);
    }

    fn saved(&self) -> Option<Progress> {
        self.0.saved()
    }

    fn can_reread(&self) -> bool {
        self.0.can_reread()
    }

    async fn reread(&mut self) -> Result<Option<Event>, BrokerError> {
        Ok(self.0.reread().await?.as_ref().map(parked::original))
    }
}
