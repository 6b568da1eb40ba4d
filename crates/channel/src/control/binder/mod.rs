//! Does the job of Knative's Subscription and EventPolicy controllers for our Channels, where there is no Knative.
//!
//! Its queue holds Channels, not Subscriptions. All the Subscriptions of one Channel are then
//! written in one patch, and never race each other.

mod plan;
mod policies;
mod reconcile;
mod status;
#[cfg(test)]
mod tests;
mod unserved;

use std::{sync::Arc, time::Duration};

use reconcile_core::{
    runtime::{Queue, Source},
    service::Service,
};

use self::{plan::channel_of, reconcile::Reconciler};
use crate::{
    api::{Subscription, SubscriptionObject, SubscriptionView},
    control::{
        context::Context,
        watches::{Referent, SUBSCRIPTION_ANNOTATIONS, SubscriptionCache},
    },
};

/// The delay that gathers the Subscriptions of one manifest into one patch.
const BATCH: Duration = Duration::from_millis(25);

/// Starts the cache of Subscriptions. The Channel reconciler reads their annotations from it too.
pub(super) fn watch(service: &mut Service) -> SubscriptionCache {
    let source = Source::of::<Subscription>(service.client()).trimmed(|meta| {
        meta.labels.clear();
        meta.annotations.retain(|key, _| SUBSCRIPTION_ANNOTATIONS.contains(&key));
    });
    service.watch_with_hint(source, "`channel crds --bind-subscriptions` prints it")
}

pub(super) fn start(service: &mut Service, context: &Arc<Context>, subscriptions: SubscriptionCache) {
    let queue = Queue::default();
    queue.follow_after(&context.state.caches.channels, BATCH);
    queue.follow_mapped_after(&subscriptions, BATCH, channel_of);
    context.watches.follow(&queue, &subscriptions, referents, channel_of);

    policies::start(service, context, &subscriptions);

    let events = Arc::new(service.events("subscription-controller"));
    subscriptions.on_change({
        let events = Arc::clone(&events);
        move |old, new| old.iter().filter(|_| new.is_none()).for_each(|old| events.forget(&old.meta.key()))
    });
    let unserved = Queue::default();
    unserved.follow_mapped(&subscriptions, unserved::key);
    let of_channel = subscriptions.index(channel_of);
    let reconciler = Arc::new(Reconciler { context: Arc::clone(context), of_channel, subscriptions, events });
    service.reconcile("subscription", &queue, &reconciler, reconcile::reconcile);
    service.reconcile("unserved-subscription", &unserved, &reconciler, unserved::reconcile);
}

fn referents(subscription: &SubscriptionObject) -> Vec<Referent> {
    let Ok(SubscriptionView { spec: Ok(spec), .. }) = &subscription.spec else { return Vec::new() };
    spec.destinations().filter_map(|destination| Referent::of(destination, &subscription.meta)).collect()
}
