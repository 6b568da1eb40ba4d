//! Gives each activated Subscription a channel and a Knative Subscription for each topic, and reports on them.

mod desired;
mod health;
mod notices;
mod plan;
mod pruned;
mod readiness;
mod reconcile;
mod status;

use std::sync::Arc;

use reconcile_core::{Key, runtime::Queue, service::Service};

use self::reconcile::{Context, reconcile};
use crate::{
    api::{
        knative::{Channel, is_current},
        kyma::Activation,
    },
    control::channel::TopicLocks,
    model::metadata,
    state::bus::{Bus, Grant},
    topic::{names, subject},
};

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>, locks: &TopicLocks) {
    let queue = Queue::default();
    queue.follow(&bus.subscriptions);
    queue.follow_mapped(&bus.activations, {
        let bus = Arc::clone(bus);
        move |activation| affected_by_activation(&bus, activation)
    });
    queue.follow_mapped(&bus.services, {
        let bus = Arc::clone(bus);
        move |service| bus.subscriptions_by_service.keys(&service.meta.key())
    });
    // This also finds the Knative Subscriptions whose Subscription went without its finalizer.
    queue.follow_mapped(&bus.kn_subscriptions, |kn_subscription| {
        metadata::subscription(&kn_subscription.meta).or_else(|| names::subscription_of(&kn_subscription.meta.name))
    });
    bus.channels.on_change({
        let (bus, queue) = (Arc::clone(bus), queue.clone());
        move |old, new| {
            for key in affected_by_channel(&bus, old, new).into_iter().chain(affected_by_health(&bus, old, new)) {
                queue.add(key);
            }
        }
    });

    let events = service.events("subscription-controller");
    let context =
        Arc::new(Context { client: service.client().clone(), bus: Arc::clone(bus), locks: locks.clone(), events });
    service.reconcile("subscription", &queue, &context, reconcile);
}

/// The Subscriptions that ask for an activation's source, and those that still receive it under an earlier spec.
fn affected_by_activation(bus: &Bus, activation: &Activation) -> Vec<Key> {
    let Some(grant) = Grant::given_by(activation) else { return Vec::new() };
    let mut keys = bus.subscriptions_by_grant.keys(&grant);
    keys.extend(
        bus.kn_subscriptions_by_grant
            .get(&grant)
            .iter()
            .filter_map(|kn_subscription| metadata::subscription(&kn_subscription.meta)),
    );
    keys
}

/// The Subscriptions whose entry in a channel's status has changed.
fn affected_by_health(bus: &Bus, old: Option<&Channel>, new: Option<&Channel>) -> Vec<Key> {
    let (Some(old), Some(new)) = (old, new) else { return Vec::new() };
    let (before, after) = (&old.status.health_by_uid, &new.status.health_by_uid);
    if before == after {
        return Vec::new();
    }
    let kn_subscriptions = bus.kn_subscriptions_by_channel.get(&new.meta.name);
    let changed = kn_subscriptions
        .iter()
        .filter(|kn_subscription| before.get(&kn_subscription.meta.uid) != after.get(&kn_subscription.meta.uid));
    changed.filter_map(|kn_subscription| metadata::subscription(&kn_subscription.meta)).collect()
}

/// The Subscriptions to reconcile when a channel changes. Each new subscriber moves the channel's generation,
/// and reconciling the ready ones for that would make the work quadratic.
fn affected_by_channel(bus: &Bus, old: Option<&Channel>, new: Option<&Channel>) -> Vec<Key> {
    let index = match old.zip(new) {
        Some((old, new)) if !only_subscribers_differ(old, new) => &bus.subscriptions_by_topic,
        Some((_, new)) if is_current(new) => &bus.unready_by_topic,
        Some(_) => return Vec::new(),
        None => &bus.subscriptions_by_topic,
    };
    // The other spellings are included, so that their Subscriptions are warned of a new one.
    let topics = old.into_iter().chain(new).filter_map(|channel| metadata::topic(&channel.meta));
    topics.flat_map(|topic| bus.aliases.of(&subject::canonical(&topic))).flat_map(|topic| index.keys(&*topic)).collect()
}

fn only_subscribers_differ(old: &Channel, new: &Channel) -> bool {
    let mut moved = old.clone();
    moved.meta.resource_version.clone_from(&new.meta.resource_version);
    moved.meta.generation = new.meta.generation;
    moved.status.observed_generation = new.status.observed_generation;
    moved.status.health_by_uid.clone_from(&new.status.health_by_uid);
    moved == *new
}
