//! The caches of our three kinds, and the indexes that several parts read.

use std::sync::Arc;

use reconcile_core::{Cache, Index, Meta, Service, Source};

use crate::{
    api::{
        Channel, ChannelObject, ChannelSpec, ChannelStatus, PullSubscription, PullSubscriptionSpec,
        PullSubscriptionStatus, Topic, TopicSpec, TopicStatus,
    },
    model::{
        broker::{self, TopicName},
        placement::owning_channel,
    },
};

#[derive(Clone)]
pub(crate) struct Caches {
    pub channels: Cache<ChannelSpec, ChannelStatus>,
    pub topics: Cache<TopicSpec, TopicStatus>,
    pub pull_subscriptions: Cache<PullSubscriptionSpec, PullSubscriptionStatus>,
    pub topics_by_id: Index<TopicName, TopicSpec, TopicStatus>,
    pub pull_subscriptions_by_topic: Index<TopicName, PullSubscriptionSpec, PullSubscriptionStatus>,
}

impl Caches {
    pub(crate) fn watch(service: &mut Service) -> Self {
        let client = service.client().clone();
        let topics: Cache<TopicSpec, _> = service.watch(Source::of::<Topic>(&client));
        let pull_subscriptions: Cache<PullSubscriptionSpec, _> = service.watch(Source::of::<PullSubscription>(&client));
        Self {
            channels: service.watch(Source::of::<Channel>(&client)),
            topics_by_id: topics.index(|topic| Some(TopicName::new(&topic.meta, &topic.spec.as_ref().ok()?.topic))),
            pull_subscriptions_by_topic: pull_subscriptions
                .index(|pull| Some(TopicName::new(&pull.meta, &pull.spec.as_ref().ok()?.topic))),
            topics,
            pull_subscriptions,
        }
    }

    /// Puts a new child into its Channel's project, which may no longer be the default one.
    pub(crate) fn pin_project(&self, child: &Meta, topic: &mut broker::Topic) {
        if let Some(channel) = self.channel_of(child) {
            topic.access = topic.access.pinned(channel.status.project_id.as_deref());
        }
    }

    /// The Channel that owns `child`, if it exists. Anyone can write an owner reference.
    pub(crate) fn channel_of(&self, child: &Meta) -> Option<Arc<ChannelObject>> {
        let (name, _) = owning_channel(child)?;
        self.channels.get(&child.key().sibling(name)).filter(|channel| child.is_owned_by(&channel.meta))
    }
}
