//! Does the job of Knative's subscription controller for our Channels, where there is no Knative.
//!
//! Its queue holds Channels, not Subscriptions. All the Subscriptions of one Channel are then
//! written in one patch, and never race each other.

mod plan;
mod reconcile;
mod status;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Cache, Key, Queue, Service, Source};

use self::reconcile::Context;
use crate::{
    Shared,
    api::{Delivery, Subscription, SubscriptionObject, SubscriptionStatus, SubscriptionView},
    resolve::Referent,
};

/// Gathers the Subscriptions that one manifest creates.
const BATCH: Duration = Duration::from_millis(25);

pub(crate) fn start(service: &mut Service, shared: &Arc<Shared>) {
    let source = Source::of::<Subscription>(service.client()).trimmed(|meta| {
        meta.labels.clear();
        meta.annotations.clear();
    });
    let subscriptions: Cache<SubscriptionView, SubscriptionStatus> =
        service.watch_with_hint(source, "`channel crds --bind-subscriptions` prints it");

    let queue = Queue::default();
    queue.follow_after(&shared.caches.channels, BATCH);
    queue.follow_mapped_after(&subscriptions, BATCH, channel_of);
    shared.resolver.wake(&queue, subscriptions.index(referents), channel_of);

    let events = Arc::new(service.events("subscription-controller"));
    subscriptions.on_change({
        let events = Arc::clone(&events);
        move |old, new| old.iter().filter(|_| new.is_none()).for_each(|old| events.forget(&old.meta.key()))
    });
    let context =
        Context { shared: Arc::clone(shared), of_channel: subscriptions.index(channel_of), subscriptions, events };
    service.reconcile("subscription", &queue, &Arc::new(context), reconcile::reconcile);
}

fn channel_of(subscription: &SubscriptionObject) -> Option<Key> {
    subscription.spec.as_ref().ok()?.channel(&subscription.meta)
}

fn referents(subscription: &SubscriptionObject) -> Vec<Referent> {
    let Ok(SubscriptionView { spec: Ok(spec), .. }) = &subscription.spec else { return Vec::new() };
    let destinations = [Some(&spec.subscriber), spec.reply.as_ref(), Delivery::sink_of(spec.delivery.as_ref())];
    destinations.into_iter().flatten().filter_map(|destination| Referent::of(destination, &subscription.meta)).collect()
}
