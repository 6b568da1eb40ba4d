//! The PullSubscription reconciler: resolves its destinations, and keeps a subscription on the broker.

mod destinations;
mod plan;
mod reconcile;
mod replay;
mod status;

use std::sync::Arc;

use reconcile_core::service::Service;

use self::reconcile::Reconciler;
use crate::{
    control::context::Context,
    model::storage::{broker::TopicName, placement},
};

pub(super) fn start(service: &mut Service, context: &Arc<Context>) {
    let (caches, queue) = (&context.state.caches, &context.state.repairs.pull_subscriptions);
    queue.follow(&caches.pull_subscriptions);
    let reading = caches.pull_subscriptions_by_topic.clone();
    queue.follow_mapped(&caches.topics, move |topic| {
        topic.spec.as_ref().map(|spec| reading.keys(&TopicName::new(&topic.meta, &spec.topic))).unwrap_or_default()
    });
    follow_identities(context);
    context.state.webhooks.on_change({
        let queue = queue.clone();
        move |pull| queue.add(pull)
    });
    let egress = Arc::clone(&context.state.egress);
    let referents = move |pull: &_| destinations::referents(&egress, pull);
    context.watches.follow(queue, &caches.pull_subscriptions, referents, |pull| Some(pull.meta.key()));
    let egress = Arc::clone(&context.state.egress);
    let by_dead_letter_channel = caches
        .pull_subscriptions
        .index(move |pull| Some(egress.own_target(pull.status.dead_letter_sink_uri.as_deref()?)?.key().clone()));
    queue.follow_mapped(&caches.channels, move |channel| by_dead_letter_channel.keys(&channel.meta.key()));

    let events = service.events("pullsubscription-controller");
    let reconciler = Arc::new(Reconciler { context: Arc::clone(context), events });
    service.reconcile("pullsubscription", queue, &reconciler, reconcile::reconcile);
}

/// Reconciles a Channel's PullSubscriptions when the identities in its entries change, which are not copied to them.
fn follow_identities(context: &Context) {
    let (queue, by_topic) =
        (context.state.repairs.pull_subscriptions.clone(), context.state.caches.pull_subscriptions_by_topic.clone());
    context.state.caches.channels.on_change(move |old, new| {
        let (Some(old), Some(new)) = (old, new) else { return };
        let (Ok(before), Ok(after)) = (&old.spec, &new.spec) else { return };
        if before.subscribers.iter().zip(&after.subscribers).any(|(a, b)| a.auth != b.auth) {
            let topic = TopicName::new(&new.meta, &placement::channel_topic_id(new));
            by_topic.keys(&topic).into_iter().for_each(|key| queue.add(key));
        }
    });
}
