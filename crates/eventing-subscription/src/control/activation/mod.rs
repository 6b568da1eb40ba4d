//! Holds a deleted EventActivation until the deliveries that it allowed have stopped.
//!
//! Access itself is not decided here: each Subscription's pass works it out afresh.

mod plan;
mod reconcile;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, runtime::Queue, service::Service};

use self::reconcile::{Context, reconcile};
use crate::{
    api::kyma::Subscription,
    model::metadata,
    state::bus::{Bus, Grant},
};

/// How long changes are gathered for one reconcile, which may scan all Subscriptions of a namespace.
const DEBOUNCE: Duration = Duration::from_millis(200);

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>) {
    let queue = Queue::default();
    queue.follow_mapped(&bus.activations, {
        let bus = Arc::clone(bus);
        move |activation| {
            terminating_activations(&bus, Grant::given_by(activation)).into_iter().chain([activation.meta.key()])
        }
    });
    queue.follow_mapped_after(&bus.subscriptions, DEBOUNCE, {
        let bus = Arc::clone(bus);
        move |subscription: &Subscription| terminating_activations(&bus, Grant::needed_by(subscription))
    });
    queue.follow_mapped_after(&bus.kn_subscriptions, DEBOUNCE, {
        let bus = Arc::clone(bus);
        move |kn_subscription| {
            let subscription =
                metadata::subscription(&kn_subscription.meta).and_then(|key| bus.subscriptions.get(&key));
            let grants = subscription.as_deref().map(Grant::needed_by).unwrap_or_default();
            terminating_activations(&bus, grants.into_iter().chain(Grant::used_by(kn_subscription)))
        }
    });

    let context = Arc::new(Context { bus: Arc::clone(bus), events: service.events("eventactivation-controller") });
    service.reconcile("eventactivation", &queue, &context, reconcile);
}

/// The deleted activations for `grants` that a finalizer still holds.
fn terminating_activations(bus: &Bus, grants: impl IntoIterator<Item = Grant>) -> Vec<Key> {
    let activations = grants.into_iter().flat_map(|grant| bus.activations_by_grant.get(&grant));
    activations.filter(|activation| activation.meta.is_terminating()).map(|activation| activation.meta.key()).collect()
}
