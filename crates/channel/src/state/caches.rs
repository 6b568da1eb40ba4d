//! The caches of our three kinds, and the indexes that several parts read.

use std::{collections::HashSet, sync::Arc};

use reconcile_core::{
    Meta,
    runtime::{Cache, Index, Source},
    service::Service,
};

use crate::{
    api::{
        self, Channel, ChannelObject, ChannelSpec, ChannelStatus, PullSubscription, PullSubscriptionObject,
        PullSubscriptionSpec, PullSubscriptionStatus, TopicSpec, TopicStatus,
    },
    model::storage::{
        backlogs,
        broker::{BrokerSubscription, BrokerTopic, TopicName},
        broker_id::{self, SUBSCRIPTION_PREFIX},
        child::owning_channel,
        placement,
    },
};

#[derive(Clone)]
pub(crate) struct Caches {
    pub channels: Cache<ChannelSpec, ChannelStatus>,
    pub topics: Cache<TopicSpec, TopicStatus>,
    pub pull_subscriptions: Cache<PullSubscriptionSpec, PullSubscriptionStatus>,
    pub channels_by_topic: Index<TopicName, ChannelSpec, ChannelStatus>,
    pub topics_by_id: Index<TopicName, TopicSpec, TopicStatus>,
    pub pull_subscriptions_by_topic: Index<TopicName, PullSubscriptionSpec, PullSubscriptionStatus>,
}

impl Caches {
    pub(crate) fn watch(service: &mut Service) -> Self {
        let client = service.client().clone();
        let topics: Cache<TopicSpec, _> = service.watch(Source::of::<api::Topic>(&client));
        let pull_subscriptions: Cache<PullSubscriptionSpec, _> = service.watch(Source::of::<PullSubscription>(&client));
        let channels: Cache<ChannelSpec, _> = service.watch(Source::of::<Channel>(&client));
        Self {
            channels_by_topic: channels
                .index(|channel| [TopicName::new(&channel.meta, &placement::channel_topic_id(channel))]),
            channels,
            topics_by_id: topics.index(|topic| Some(TopicName::new(&topic.meta, &topic.spec.as_ref().ok()?.topic))),
            pull_subscriptions_by_topic: pull_subscriptions
                .index(|pull| Some(TopicName::new(&pull.meta, &pull.spec.as_ref().ok()?.topic))),
            topics,
            pull_subscriptions,
        }
    }

    /// Whether a Topic that is not being deleted stands for `topic`.
    pub(crate) fn has_live_topic(&self, topic: &BrokerTopic) -> bool {
        self.topics_by_id.any(&TopicName::from(topic), |other| !other.meta.is_terminating())
    }

    /// Whether `topic` must stay on the broker for a Topic, or for a Channel that will delete it itself.
    pub(crate) fn is_topic_needed(&self, topic: &BrokerTopic) -> bool {
        self.has_live_topic(topic) || self.channels_by_topic.any(&TopicName::from(topic), placement::holds_topic)
    }

    /// The PullSubscriptions that stand for `subscription`, those that are being deleted included.
    pub(crate) fn readers_of(&self, subscription: &BrokerSubscription) -> Vec<Arc<PullSubscriptionObject>> {
        let id = subscription.id.strip_prefix(SUBSCRIPTION_PREFIX);
        let mut readers = self.pull_subscriptions_by_topic.get(&TopicName::from(&subscription.topic));
        readers.retain(|pull| Some(broker_id::of_pull(pull)) == id);
        readers
    }

    /// Whether a PullSubscription that is not being deleted stands for `subscription`.
    pub(crate) fn has_live_reader(&self, subscription: &BrokerSubscription) -> bool {
        self.readers_of(subscription).iter().any(|pull| !pull.meta.is_terminating())
    }

    /// Whether `subscription` must stay on the broker for a PullSubscription, or for a Channel that has recorded it.
    pub(crate) fn is_subscription_needed(&self, subscription: &BrokerSubscription) -> bool {
        let id = subscription.id.strip_prefix(SUBSCRIPTION_PREFIX);
        let has_recorded = |channel: &ChannelObject| {
            placement::holds_topic(channel) && backlogs::of(channel).values().any(|backlog| Some(&*backlog.id) == id)
        };
        self.has_live_reader(subscription)
            || self.channels_by_topic.any(&TopicName::from(&subscription.topic), has_recorded)
    }

    /// The broker ids of all the subscriptions to `topic` that a PullSubscription or a Channel names.
    pub(crate) fn subscriptions_named_on(&self, topic: &BrokerTopic) -> HashSet<String> {
        let topic = TopicName::from(topic);
        named_ids(&self.pull_subscriptions_by_topic.get(&topic), &self.channels_by_topic.get(&topic))
    }

    /// The broker ids of all the subscriptions that a PullSubscription or a Channel names.
    pub(crate) fn all_subscriber_ids(&self) -> HashSet<String> {
        named_ids(&self.pull_subscriptions.all(), &self.channels.all())
    }

    /// The Channel that owns `child`, if it exists. Anyone can write an owner reference.
    pub(crate) fn channel_of(&self, child: &Meta) -> Option<Arc<ChannelObject>> {
        let (name, _) = owning_channel(child)?;
        self.channels.get(&child.key().sibling(name)).filter(|channel| child.is_owned_by(&channel.meta))
    }
}

fn named_ids(pulls: &[Arc<PullSubscriptionObject>], channels: &[Arc<ChannelObject>]) -> HashSet<String> {
    let recorded = channels.iter().flat_map(|channel| backlogs::of(channel).into_values()).map(|backlog| backlog.id);
    pulls.iter().map(|pull| broker_id::of_pull(pull).to_owned()).chain(recorded).collect()
}
