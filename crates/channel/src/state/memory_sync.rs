//! Keeps the memory broker in step with the caches.
//!
//! Its contents go with the process, and only the leader reconciles. So each process builds from
//! its own caches whatever the statuses say is on the memory broker, before it takes any event.

use std::{collections::HashSet, sync::Arc};

use reconcile_core::{Meta, Object};
use tracing::warn;

use super::{caches::Caches, drops::Drops};
use crate::{
    api::{ChannelObject, PullSubscriptionObject, TopicObject, TopicSpec},
    broker::memory::MemoryBroker,
    model::storage::{
        backlogs,
        broker::{BrokerKind, BrokerSubscription, BrokerTopic, TopicName},
        child::SubscriberNames,
        parked,
        placement::{self, BrokerObject},
    },
};

#[derive(Clone)]
pub(crate) struct MemorySync {
    broker: Arc<MemoryBroker>,
    caches: Caches,
    drops: Arc<Drops>,
}

impl MemorySync {
    pub(crate) fn start(broker: Arc<MemoryBroker>, caches: &Caches, drops: &Arc<Drops>) -> Self {
        let memory_sync = Self { broker, caches: caches.clone(), drops: Arc::clone(drops) };
        caches.channels.on_change({
            let memory_sync = memory_sync.clone();
            move |old, new| memory_sync.channel_changed(old, new)
        });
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

    fn channel_changed(&self, old: Option<&ChannelObject>, new: Option<&ChannelObject>) {
        let Some(old) = old else { return };
        let topic = placement::topic_of_channel(old);
        let kept: HashSet<_> = new.map(backlogs::of).into_iter().flatten().map(|(_, backlog)| backlog.id).collect();
        for backlog in backlogs::of(old).into_values().filter(|backlog| !kept.contains(&backlog.id)) {
            let names = SubscriberNames::new(&old.meta, Some(&old.meta.name), "", backlog.name.as_deref());
            self.remove_subscription(&placement::subscription(topic.clone(), &backlog.id), &names);
        }
        if deleted(Some(old), new).is_some() {
            self.remove_topic(&old.meta, &topic);
        }
    }

    /// Removes a topic that `object` has left. The leader has usually done so, unless a finalizer was removed by hand.
    fn remove_topic(&self, object: &Meta, topic: &BrokerTopic) {
        if !self.caches.is_topic_needed(topic) {
            for (id, events) in self.broker.remove_topic(topic) {
                self.drops.discard(&SubscriberNames::new(object, None, &id, None), events);
            }
        }
    }

    fn remove_subscription(&self, subscription: &BrokerSubscription, names: &SubscriberNames) {
        if !self.caches.is_subscription_needed(subscription) {
            self.drops.discard(names, self.broker.remove_subscription(subscription));
            for (_, events) in self.broker.remove_topic(&parked::subscription(subscription).topic) {
                self.drops.discard(names, events);
            }
        }
    }

    fn topic_changed(&self, old: Option<&TopicObject>, new: Option<&TopicObject>) {
        if let Some(old) = deleted(old, new)
            && old.spec.as_ref().is_ok_and(TopicSpec::deletes)
            && let Some(topic) = old.on_broker()
        {
            self.remove_topic(&old.meta, &topic);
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
        if let Some(old) = deleted(old, new)
            && let Some(subscription) = old.on_broker()
        {
            self.remove_subscription(&subscription, &SubscriberNames::of(&old.meta));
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
