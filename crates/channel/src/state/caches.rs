//! The caches of our three kinds, and the indexes that several parts read.

use std::{collections::HashSet, sync::Arc};

use reconcile_core::{
    Key, Meta,
    runtime::{Cache, Index, Source},
    service::Service,
};

use crate::{
    api::{
        self, Channel, ChannelObject, ChannelSpec, ChannelStatus, PullSubscription, PullSubscriptionObject,
        PullSubscriptionSpec, PullSubscriptionStatus, TopicObject, TopicSpec, TopicStatus,
    },
    model::storage::{
        backlogs::{self, Backlog, Backlogs},
        broker::{BrokerSubscription, BrokerTopic, TopicName},
        broker_id::{self, SUBSCRIPTION_PREFIX},
        child::owning_channel,
        placement::{self, BrokerObject},
    },
};

#[derive(Clone)]
pub(crate) struct Caches {
    pub channels: Cache<ChannelSpec, ChannelStatus>,
    pub topics: Cache<TopicSpec, TopicStatus>,
    pub pull_subscriptions: Cache<PullSubscriptionSpec, PullSubscriptionStatus>,
    pub channels_by_topic: Index<TopicName, ChannelSpec, ChannelStatus>,
    pub topics_by_id: Index<TopicName, TopicSpec, TopicStatus>,
    /// The Topics that keep the backlogs of deleted Channels, by the key of that Channel.
    pub topics_by_deleted_channel: Index<Key, TopicSpec, TopicStatus>,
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
            topics_by_deleted_channel: topics
                .index(|topic| Some(topic.meta.key().sibling(backlogs::deleted_channel(topic)?.0))),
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

    /// `topic` as `object` names it, with the settings of the other Topics that stand for it, so that none undoes
    /// another's. The longest windows and the smallest size win.
    pub(crate) fn with_shared_settings(&self, mut topic: BrokerTopic, object: &Meta) -> BrokerTopic {
        let mut others = self.topics_by_id.get(&TopicName::from(&topic));
        // A Channel's own Topic has a copy of its settings, which can be out of date.
        others.retain(|it| it.meta.uid != object.uid && !it.meta.is_owned_by(object) && !it.meta.is_terminating());
        for other in others.iter().filter_map(|other| other.on_broker()) {
            topic.replay_window = topic.replay_window.max(other.replay_window);
            topic.deduplication_window = topic.deduplication_window.max(other.deduplication_window);
            topic.max_size = topic.max_size.into_iter().chain(other.max_size).min();
        }
        topic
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

    /// The backlogs on `topic` that a Channel has recorded, or that a Topic keeps for a deleted one.
    pub(crate) fn backlogs_on(&self, topic: &BrokerTopic) -> Vec<Backlog> {
        let topic = TopicName::from(topic);
        recorded(self.channels_by_topic.get(&topic), self.topics_by_id.get(&topic)).collect()
    }

    /// Whether `subscription` must stay on the broker for a PullSubscription, or because it is a recorded backlog.
    pub(crate) fn is_subscription_needed(&self, subscription: &BrokerSubscription) -> bool {
        let id = subscription.id.strip_prefix(SUBSCRIPTION_PREFIX);
        self.has_live_reader(subscription) || self.backlogs_on(&subscription.topic).iter().any(|it| Some(&*it.id) == id)
    }

    /// The broker ids of all the subscriptions to `topic` that an object names.
    pub(crate) fn subscriptions_named_on(&self, topic: &BrokerTopic) -> HashSet<String> {
        named_ids(&self.pull_subscriptions_by_topic.get(&TopicName::from(topic)), self.backlogs_on(topic))
    }

    /// The broker ids of all the subscriptions that an object names.
    pub(crate) fn all_subscriber_ids(&self) -> HashSet<String> {
        named_ids(&self.pull_subscriptions.all(), recorded(self.channels.all(), self.topics.all()))
    }

    /// The Channel that owns `child`, if it exists. Anyone can write an owner reference.
    pub(crate) fn channel_of(&self, child: &Meta) -> Option<Arc<ChannelObject>> {
        let (name, _) = owning_channel(child)?;
        self.channels.get(&child.key().sibling(name)).filter(|channel| child.is_owned_by(&channel.meta))
    }
}

fn recorded(channels: Vec<Arc<ChannelObject>>, topics: Vec<Arc<TopicObject>>) -> impl Iterator<Item = Backlog> {
    let of_channels = channels.into_iter().filter(|it| placement::holds_topic(it)).map(|it| backlogs::of(&it));
    let kept = topics.into_iter().filter(|it| !it.meta.is_terminating()).map(|it| backlogs::kept_by(&it));
    of_channels.chain(kept).flat_map(Backlogs::into_values)
}

fn named_ids(pulls: &[Arc<PullSubscriptionObject>], recorded: impl IntoIterator<Item = Backlog>) -> HashSet<String> {
    pulls.iter().map(|pull| broker_id::of_pull(pull).to_owned()).chain(recorded.into_iter().map(|it| it.id)).collect()
}
