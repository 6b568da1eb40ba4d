//! Keeps the memory broker in step with the caches.
//!
//! Its contents go with the process, and only the leader reconciles. So each process builds from
//! its own caches whatever the statuses say is on the memory broker, before it takes any event.

use std::sync::Arc;

use reconcile_core::Object;
use tracing::warn;

use super::caches::Caches;
use crate::{
    api::{PullSubscriptionObject, TopicObject, TopicSpec},
    broker::memory::MemoryBroker,
    model::{
        broker::{BrokerKind, TopicName},
        placement::BrokerObject,
    },
};

#[derive(Clone)]
pub(crate) struct MemorySync {
    broker: Arc<MemoryBroker>,
    caches: Caches,
}

impl MemorySync {
    pub(crate) fn start(broker: Arc<MemoryBroker>, caches: &Caches) -> Self {
        let memory_sync = Self { broker, caches: caches.clone() };
        caches.topics.on_change({
            let memory_sync = memory_sync.clone();
            move |old, new| memory_sync.topic_changed(old, new)
        });
        caches.pull_subscriptions.on_change({
            let memory_sync = memory_sync.clone();
            move |old, new| memory_sync.pull_subscription_changed(old, new)
        });
        memory_sync
    }

    /// Logs the events that end with this process.
    pub(crate) fn report_losses(&self) {
        for (subscription, events) in self.broker.undelivered() {
            warn!(subscription, events, reason = "shutdown", "dropped the events that the memory broker still held");
        }
    }

    fn topic_changed(&self, old: Option<&TopicObject>, new: Option<&TopicObject>) {
        if let Some(old) = deleted(old, new)
            && old.spec.as_ref().is_ok_and(TopicSpec::deletes)
            && let Some(topic) = old.on_broker()
            && self.caches.topics_by_id.get(&TopicName::from(&topic)).is_empty()
        {
            self.broker.remove_topic(&topic);
        }
        let live = new.filter(|new| !new.meta.is_terminating());
        if let Some(topic) = live.and_then(|new| new.provisioned(BrokerKind::Memory))
            && self.broker.add_topic(&topic)
        {
            for reader in self.caches.pull_subscriptions_by_topic.get(&TopicName::from(&topic)) {
                self.subscribe(&reader);
            }
        }
    }

    fn pull_subscription_changed(&self, old: Option<&PullSubscriptionObject>, new: Option<&PullSubscriptionObject>) {
        if let Some(subscription) = deleted(old, new).and_then(BrokerObject::on_broker) {
            self.broker.remove_subscription(&subscription);
        }
        // One that vanishes later is left to its reconciler, which warns of the loss as it makes it again.
        let provisioned = |pull: Option<&PullSubscriptionObject>| pull?.provisioned(BrokerKind::Memory);
        if let Some(new) = new.filter(|_| provisioned(old) != provisioned(new)) {
            self.subscribe(new);
        }
    }

    fn subscribe(&self, reader: &PullSubscriptionObject) {
        if let Some(subscription) = reader.provisioned(BrokerKind::Memory).filter(|_| !reader.meta.is_terminating()) {
            // A topic that has not been seen yet brings its subscriptions along when it is.
            let _ = self.broker.add_subscription(&subscription);
        }
    }
}

/// The `old` object, if this change deleted it or replaced it with another of its name.
fn deleted<'a, Spec, Status>(
    old: Option<&'a Object<Spec, Status>>,
    new: Option<&Object<Spec, Status>>,
) -> Option<&'a Object<Spec, Status>> {
    old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid))
}
