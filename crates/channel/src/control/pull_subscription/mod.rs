//! The PullSubscription reconciler: resolves its destinations, and keeps a subscription on the broker.

mod plan;
mod reconcile;
mod status;

use std::sync::Arc;

use reconcile_core::Service;

use self::{plan::confined, reconcile::Reconciler};
use crate::{
    api::PullSubscriptionObject,
    control::{context::Context, watches::Referent},
    model::broker::TopicName,
};

pub(super) fn start(service: &mut Service, context: &Arc<Context>) {
    let (caches, queue) = (&context.state.caches, &context.state.repairs.pull_subscriptions);
    queue.follow(&caches.pull_subscriptions);
    let reading = caches.pull_subscriptions_by_topic.clone();
    queue.follow_mapped(&caches.topics, move |topic| {
        topic.spec.as_ref().map(|spec| reading.keys(&TopicName::new(&topic.meta, &spec.topic))).unwrap_or_default()
    });
    context.watches.follow(queue, &caches.pull_subscriptions, referents, |pull| Some(pull.meta.key()));
    let ingress_url = context.ingress_url.clone();
    let by_dead_letter_channel = caches
        .pull_subscriptions
        .index(move |pull| ingress_url.channel_at(pull.status.dead_letter_sink_uri.as_deref()?));
    queue.follow_mapped(&caches.channels, move |channel| by_dead_letter_channel.keys(&channel.meta.key()));

    let events = service.events("pullsubscription-controller");
    let reconciler = Arc::new(Reconciler { context: Arc::clone(context), events });
    service.reconcile("pullsubscription", queue, &reconciler, reconcile::reconcile);
}

fn referents(pull: &PullSubscriptionObject) -> Vec<Referent> {
    let Ok(spec) = &pull.spec else { return Vec::new() };
    let destinations = [Some(confined(&spec.sink)), spec.transformer().map(confined), spec.dead_letter_sink().cloned()];
    destinations.iter().flatten().filter_map(|destination| Referent::of(destination, &pull.meta)).collect()
}
