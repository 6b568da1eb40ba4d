//! Deletes the channels that nobody wants.
//!
//! It works from the channels themselves, not from a Subscription's last pass, so no order of
//! edits, deletes and crashes can leak one.

mod plan;
mod reconcile;
mod turns;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, Queue, Service};

use self::reconcile::{Context, reconcile};
pub(crate) use self::turns::Turns;
use crate::{
    api::kyma::{Subscription, topic_of},
    bus::Bus,
    marks,
};

/// A pass may look through all Subscriptions of a topic, so a burst of changes gets only one.
const GATHER: Duration = Duration::from_millis(200);

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>, turns: &Turns) {
    let queue = Queue::default();
    queue.follow_mapped_after(&bus.channels, GATHER, {
        let bus = Arc::clone(bus);
        // One channel's coming or going can make another of its topic spare.
        move |channel| {
            let rivals = marks::topic(&channel.meta).map(|topic| bus.channels_by_topic.keys(&topic));
            rivals.into_iter().flatten().chain([channel.meta.key()])
        }
    });
    queue.follow_mapped_after(&bus.bindings, GATHER, |binding| {
        binding.spec.as_ref().ok().map(|spec| binding.meta.key().sibling(&spec.channel.name))
    });
    queue.follow_mapped_after(&bus.subscriptions, GATHER, {
        let bus = Arc::clone(bus);
        move |subscription| channels_of(&bus, subscription)
    });
    queue.follow_mapped_after(&bus.activations, GATHER, {
        let bus = Arc::clone(bus);
        move |activation| {
            bus.covered_by(activation).iter().flat_map(|covered| channels_of(&bus, covered)).collect::<Vec<_>>()
        }
    });

    let context = Arc::new(Context { bus: Arc::clone(bus), turns: turns.clone() });
    service.reconcile("channel-collector", &queue, &context, reconcile);
}

fn channels_of(bus: &Bus, subscription: &Subscription) -> Vec<Key> {
    topic_of(subscription).map(|topic| bus.channels_by_topic.keys(topic)).unwrap_or_default()
}
