//! The PullSubscription reconciler: resolves its destinations, and keeps a subscription on the broker.

mod reconcile;
mod status;

use std::sync::Arc;

use reconcile_core::Service;

use self::reconcile::Reconciler;
use crate::{
    api::{Destination, PullSubscriptionObject},
    control::{context::Context, resolver::Referent},
    model::broker::TopicName,
};

pub(crate) fn start(service: &mut Service, context: &Arc<Context>) {
    let (caches, queue) = (&context.state.caches, &context.state.repairs.pull_subscriptions);
    queue.follow(&caches.pull_subscriptions);
    let reading = caches.pull_subscriptions_by_topic.clone();
    queue.follow_mapped(&caches.topics, move |topic| {
        topic.spec.as_ref().map(|spec| reading.keys(&TopicName::new(&topic.meta, &spec.topic))).unwrap_or_default()
    });
    context.resolver.wake(queue, caches.pull_subscriptions.index(referents), |pull| Some(pull.meta.key()));

    let events = service.events("pullsubscription-controller");
    let reconciler = Arc::new(Reconciler { context: Arc::clone(context), events });
    service.reconcile("pullsubscription", queue, &reconciler, reconcile::reconcile);
}

fn referents(pull: &PullSubscriptionObject) -> Vec<Referent> {
    let Ok(spec) = &pull.spec else { return Vec::new() };
    let destinations = [Some(confined(&spec.sink)), spec.transformer().map(confined), spec.dead_letter_sink().cloned()];
    destinations.iter().flatten().filter_map(|destination| Referent::of(destination, &pull.meta)).collect()
}

/// A sink or transformer is always looked up in the PullSubscription's own namespace.
fn confined(destination: &Destination) -> Destination {
    let mut destination = destination.clone();
    if let Some(reference) = &mut destination.reference {
        reference.namespace = None;
    }
    destination
}
