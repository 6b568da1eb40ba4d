//! Deletes topics and subscriptions from the broker. The events that go with them are counted and reported.

use k8s_openapi::api::core::v1::ObjectReference;
use reconcile_core::{
    Meta,
    runtime::{Events, Notice},
};

use super::{context::Context, identity::Leftover};
use crate::{
    api::{Check, NotReady},
    model::storage::{
        broker::{BrokerError, BrokerSubscription, BrokerTopic},
        child::SubscriberNames,
        parked, placement,
    },
};

pub(super) const TOPIC_DELETE_FAILED: &str = "TopicDeleteFailed";
pub(super) const SUBSCRIPTION_DELETE_FAILED: &str = "SubscriptionDeleteFailed";
const DISCARDED: &str = "EventsDiscarded";

/// Deletes on behalf of one object, which gets the Events.
pub(super) struct Cleanup<'a> {
    pub context: &'a Context,
    pub events: &'a Events,
    pub object: &'a Meta,
    pub regarding: ObjectReference,
    /// The broker and the Google project that the object's status records.
    pub broker: Option<&'a str>,
    pub project: Option<&'a str>,
}

impl Cleanup<'_> {
    pub(super) async fn delete_subscription(
        &self,
        subscription: &BrokerSubscription,
        names: &SubscriberNames,
    ) -> Check {
        let delete = async {
            self.delete_parked(subscription, names).await?;
            let backlog = self.backlog(subscription).await?;
            self.context.state.broker.delete_subscription(subscription).await?;
            self.report(names, backlog, "waiting");
            Ok(())
        };
        self.run("subscription", &subscription.id, SUBSCRIPTION_DELETE_FAILED, delete).await
    }

    /// Deletes a topic. On a broker other than Pub/Sub, the subscriptions that it still has go with it.
    pub(super) async fn delete_topic(&self, topic: &BrokerTopic) -> Check {
        let state = &self.context.state;
        let delete = async {
            let mut backlogs = Vec::new();
            for id in self.subscriptions_of(topic).await? {
                let subscription = BrokerSubscription { topic: topic.clone(), id };
                let names = match state.caches.readers_of(&subscription).first() {
                    Some(pull) => SubscriberNames::of(&pull.meta),
                    None => SubscriberNames::new(self.object, None, &subscription.id, None),
                };
                self.delete_parked(&subscription, &names).await?;
                backlogs.push((names, self.backlog(&subscription).await?));
            }
            state.broker.delete_topic(topic).await?;
            for (names, backlog) in backlogs {
                self.report(&names, backlog, "waiting");
            }
            Ok(())
        };
        self.run("topic", &topic.id, TOPIC_DELETE_FAILED, delete).await
    }

    async fn delete_parked(
        &self,
        subscription: &BrokerSubscription,
        names: &SubscriberNames,
    ) -> Result<(), BrokerError> {
        let (broker, parked) = (&self.context.state.broker, parked::subscription(subscription));
        match broker.check_subscription(&parked).await {
            // Credentials that may not look for parked events cannot have parked any.
            Err(BrokerError::SubscriptionMissing | BrokerError::Refused(_)) => return Ok(()),
            found => found?,
        }
        let count = self.backlog(&parked).await?;
        broker.delete_topic(&parked.topic).await?;
        broker.delete_subscription(&parked).await?;
        self.report(names, count, "parked");
        Ok(())
    }

    /// Runs `delete`, unless the object lives on another broker. A deleted object gives up on Pub/Sub after a while.
    async fn run(
        &self,
        kind: &'static str,
        id: &str,
        failed: &'static str,
        delete: impl Future<Output = Result<(), BrokerError>>,
    ) -> Check {
        if let Some(other) = placement::other_durable_broker(self.context.state.broker.running(), self.broker) {
            let note = format!("the {kind} {id} was left on the {other} broker");
            self.events.publish(self.regarding.clone(), Notice::warning(failed, note));
            return Ok(());
        }
        let Err(error) = delete.await else { return Ok(()) };
        if self.context.identities.gives_up(self.object, Leftover::in_project(kind, self.project, id).as_ref(), &error)
        {
            return Ok(());
        }
        Err(NotReady::failed(failed, error))
    }

    async fn subscriptions_of(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        let broker = &self.context.state.broker;
        let listed = broker.list_subscriptions(topic).await;
        let is_gone = listed.is_err() && broker.ensure_topic(topic, false).await == Err(BrokerError::TopicMissing);
        if is_gone { Ok(Vec::new()) } else { listed }
    }

    /// How many events a subscription holds. `None` if the broker does not tell.
    async fn backlog(&self, subscription: &BrokerSubscription) -> Result<Option<u64>, BrokerError> {
        let broker = &self.context.state.broker;
        // During a drain to Pub/Sub, the events on the disk are still told.
        let events = broker.backlog(subscription).await;
        if events.is_some() || !broker.kind().is_bounded() {
            return Ok(events);
        }
        match broker.check_subscription(subscription).await {
            Err(BrokerError::SubscriptionMissing) => Ok(Some(0)),
            Err(error) => Err(error),
            Ok(()) => Err(BrokerError::Unavailable("the broker did not tell how many events would be lost".to_owned())),
        }
    }

    fn report(&self, names: &SubscriberNames, backlog: Option<u64>, state: &str) {
        let subscriber = if names.subscriber.is_empty() { &names.subscription } else { &names.subscriber };
        let note = match backlog {
            Some(0) => return,
            Some(events) => {
                self.context.state.drops.discard(names, events);
                format!("discarded {events} events that were {state} for {subscriber}")
            }
            None if self.broker.is_none() => return,
            None => format!("discarded any events that were {state} for {subscriber}; Pub/Sub does not tell how many"),
        };
        self.events.publish(self.regarding.clone(), Notice::warning(DISCARDED, note));
    }
}
