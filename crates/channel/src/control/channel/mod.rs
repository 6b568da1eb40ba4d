//! The Channel reconciler: one Topic, a PullSubscription for each subscriber, and a status from them.

mod names;
mod plan;
mod reconcile;
mod status;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, Meta, Queue, Service};

use self::reconcile::Reconciler;
use crate::{
    api::Delivery,
    control::{context::Context, resolver::Referent},
    model::placement::owning_channel,
};

/// The delay before a reconcile. It is about how long a new child takes to become ready, so the status is written once.
const BATCH: Duration = Duration::from_millis(50);

pub(crate) fn start(service: &mut Service, context: &Arc<Context>) {
    let caches = &context.state.caches;
    let owner_uid = |child: &Meta| owning_channel(child).map(|(_, uid)| uid.to_owned());
    let by_child_name = caches.channels.index(|channel| {
        let names = channel.spec.iter().flat_map(|spec| names::preferred(&channel.meta, spec));
        names.map(|name| channel.meta.key().sibling(name)).collect::<Vec<_>>()
    });
    // A Channel is also reconciled when another object takes or frees the name of one of its children.
    let affected_channels = move |child: &Meta| -> Vec<Key> {
        let owner = owning_channel(child).map(|(name, _)| child.key().sibling(name));
        owner.into_iter().chain(by_child_name.keys(&child.key())).collect()
    };

    let queue = Queue::default();
    queue.follow_after(&caches.channels, BATCH);
    queue.follow_mapped_after(&caches.topics, BATCH, {
        let affected_channels = affected_channels.clone();
        move |topic| affected_channels(&topic.meta)
    });
    queue.follow_mapped_after(&caches.pull_subscriptions, BATCH, move |pull| affected_channels(&pull.meta));
    let referring = caches.channels.index(|channel| {
        Referent::of(Delivery::sink_of(channel.spec.as_ref().ok()?.delivery.as_ref())?, &channel.meta)
    });
    context.resolver.wake(&queue, referring, |channel| Some(channel.meta.key()));

    let reconciler = Arc::new(Reconciler {
        context: Arc::clone(context),
        topics_of: caches.topics.index(move |topic| owner_uid(&topic.meta)),
        pull_subscriptions_of: caches.pull_subscriptions.index(move |pull| owner_uid(&pull.meta)),
        events: service.events("channel-controller"),
    });
    service.reconcile("channel", &queue, &reconciler, reconcile::reconcile);
}
