//! Deletes the channels that nobody has wanted for the recovery grace.
//!
//! It works from the channels themselves, not from a Subscription's last pass, so no order of
//! edits, deletes and crashes can leak one.

mod locks;
mod plan;
mod reconcile;
mod unused;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, runtime::Queue, service::Service};

pub(crate) use self::locks::TopicLocks;
use self::{
    reconcile::{Context, reconcile},
    unused::UnusedSince,
};
use crate::{
    api::kyma::{Subscription, topics_of},
    model::metadata,
    state::bus::Bus,
};

/// How long changes are gathered for one reconcile, which may scan all Subscriptions of a topic.
const DEBOUNCE: Duration = Duration::from_millis(200);

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>, locks: &TopicLocks) {
    let queue = Queue::default();
    queue.follow_mapped_after(&bus.channels, DEBOUNCE, {
        let bus = Arc::clone(bus);
        // Creating or deleting a channel can change which one carries its topic.
        move |channel| {
            let same_topic = metadata::topic(&channel.meta).map(|topic| bus.channels_by_topic.keys(&topic));
            same_topic.into_iter().flatten().chain([channel.meta.key()])
        }
    });
    queue.follow_mapped_after(&bus.kn_subscriptions, DEBOUNCE, |kn_subscription| {
        kn_subscription.spec.as_ref().ok().map(|spec| kn_subscription.meta.key().sibling(&spec.channel.name))
    });
    queue.follow_mapped_after(&bus.subscriptions, DEBOUNCE, {
        let bus = Arc::clone(bus);
        move |subscription| channels_of(&bus, subscription)
    });
    queue.follow_mapped_after(&bus.activations, DEBOUNCE, {
        let bus = Arc::clone(bus);
        move |activation| {
            bus.covered_by(activation).iter().flat_map(|covered| channels_of(&bus, covered)).collect::<Vec<_>>()
        }
    });
    queue.follow_mapped_after(&bus.services, DEBOUNCE, {
        let bus = Arc::clone(bus);
        move |service| {
            let subscriptions = bus.subscriptions_by_service.get(&service.meta.key());
            subscriptions.iter().flat_map(|subscription| channels_of(&bus, subscription)).collect::<Vec<_>>()
        }
    });

    let context = Arc::new(Context { bus: Arc::clone(bus), locks: locks.clone(), unused: UnusedSince::default() });
    // These handlers also run on a standby, so that a time from an earlier term as leader cannot go stale.
    bus.kn_subscriptions.on_change({
        let context = Arc::clone(&context);
        move |old, new| {
            for spec in old.into_iter().chain(new).flat_map(|kn_subscription| &kn_subscription.spec) {
                context.unused.reset(&spec.channel.name);
            }
        }
    });
    bus.channels.on_change({
        let context = Arc::clone(&context);
        move |old, new| {
            if let Some(old) = old
                && new.is_none_or(|new| new.meta.uid != old.meta.uid)
            {
                context.unused.reset(&old.meta.name);
            }
        }
    });
    service.reconcile("channel-collector", &queue, &context, reconcile);
}

fn channels_of(bus: &Bus, subscription: &Subscription) -> Vec<Key> {
    topics_of(subscription).iter().flat_map(|topic| bus.channels_by_topic.keys(topic)).collect()
}
