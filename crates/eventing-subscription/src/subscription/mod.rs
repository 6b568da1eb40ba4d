//! Gives each activated Subscription a channel and a Knative Subscription, and reports on them.

mod plan;
mod reconcile;
mod status;

use std::sync::Arc;

use reconcile_core::{Key, Queue, Service};

use self::reconcile::{Context, reconcile};
use crate::{
    api::knative::{Channel, is_current},
    bus::Bus,
    channel::TopicLocks,
    metadata, names,
};

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>, locks: &TopicLocks) {
    let queue = Queue::default();
    queue.follow(&bus.subscriptions);
    queue.follow_mapped(&bus.activations, {
        let bus = Arc::clone(bus);
        move |activation| bus.covered_by(activation).into_iter().map(|subscription| subscription.meta.key())
    });
    // This also finds the Knative Subscriptions whose Subscription went without its finalizer.
    queue.follow_mapped(&bus.bindings, |binding| {
        metadata::subscription(&binding.meta).or_else(|| names::subscription_of(&binding.meta.name))
    });
    bus.channels.on_change({
        let (bus, queue) = (Arc::clone(bus), queue.clone());
        move |old, new| affected_by_channel(&bus, old, new).into_iter().for_each(|key| queue.add(key))
    });

    let events = service.events("subscription-controller");
    let context = Arc::new(Context { bus: Arc::clone(bus), locks: locks.clone(), events });
    service.reconcile("subscription", &queue, &context, reconcile);
}

/// The Subscriptions to reconcile when a channel changes. Each new subscriber moves the channel's generation,
/// and reconciling the ready ones for that would make the work quadratic.
fn affected_by_channel(bus: &Bus, old: Option<&Channel>, new: Option<&Channel>) -> Vec<Key> {
    let index = match old.zip(new) {
        Some((old, new)) if !only_generations_differ(old, new) => &bus.subscriptions_by_topic,
        Some((_, new)) if is_current(new) => &bus.unready_by_topic,
        Some(_) => return Vec::new(),
        None => &bus.subscriptions_by_topic,
    };
    let topics = old.into_iter().chain(new).filter_map(|channel| metadata::topic(&channel.meta));
    topics.flat_map(|topic| index.keys(&topic)).collect()
}

fn only_generations_differ(old: &Channel, new: &Channel) -> bool {
    let mut moved = old.clone();
    moved.meta.resource_version.clone_from(&new.meta.resource_version);
    moved.meta.generation = new.meta.generation;
    moved.status.observed_generation = new.status.observed_generation;
    moved == *new
}
