//! The Channel reconciler: one Topic, a PullSubscription for each subscriber, and a status from them.

mod apply;
mod backlogs;
mod children;
mod finalize;
mod health;
mod kept_backlogs;
mod names;
mod plan;
mod reconcile;
mod reconciler;
mod status;
mod subscriptions;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{Meta, runtime::Queue, service::Service};

use self::{reconciler::Reconciler, subscriptions::Subscriptions};
use crate::{
    api::{ChannelObject, Delivery},
    control::{
        context::Context,
        endpoint_status::follow_policies,
        watches::{Referent, SubscriptionCache},
    },
    model::{
        access::ingress_url::IngressTarget,
        storage::{broker::TopicName, child::owning_channel},
    },
};

/// The delay before a reconcile. It is about how long a new child takes to become ready, so the status is written once.
const BATCH: Duration = Duration::from_millis(50);

/// Returns the reconciler's queue. `bound` is the binder's cache, if there is a binder.
pub(super) fn start(service: &mut Service, context: &Arc<Context>, bound: Option<SubscriptionCache>) -> Queue {
    let caches = &context.state.caches;
    let owner_uid = |child: &Meta| owning_channel(child).map(|(_, uid)| uid.to_owned());
    let by_child_name = caches.channels.index(|channel| {
        let names = channel.spec.iter().flat_map(|spec| names::preferred(channel, spec));
        names.map(|name| channel.meta.key().sibling(name)).collect::<Vec<_>>()
    });
    let by_topic = caches.channels_by_topic.clone();
    // A Channel is also reconciled for an object that takes a child's name, and for one that it may have to adopt.
    let affected_channels = move |child: &Meta, topic_id: Option<&String>| {
        let mut keys = by_child_name.keys(&child.key());
        match (owning_channel(child), topic_id) {
            (Some((name, _)), _) => keys.push(child.key().sibling(name)),
            (None, Some(id)) => keys.extend(by_topic.keys(&TopicName::new(child, id))),
            (None, None) => {}
        }
        keys
    };

    let queue = Queue::default();
    queue.follow_after(&caches.channels, BATCH);
    queue.follow_mapped_after(&caches.topics, BATCH, {
        let affected_channels = affected_channels.clone();
        move |topic| affected_channels(&topic.meta, topic.spec.as_ref().ok().map(|spec| &spec.topic))
    });
    queue.follow_mapped_after(&caches.pull_subscriptions, BATCH, move |pull| {
        affected_channels(&pull.meta, pull.spec.as_ref().ok().map(|spec| &spec.topic))
    });
    follow_policies(context, &queue, &caches.channels, IngressTarget::Channel);
    context.watches.follow(&queue, &caches.channels, referents, |channel| Some(channel.meta.key()));
    if let Some(bound) = &bound {
        subscriptions::follow_bound(&queue, bound);
    }

    let reconciler = Arc::new(Reconciler {
        context: Arc::clone(context),
        topics_of: caches.topics.index(move |topic| owner_uid(&topic.meta)),
        pull_subscriptions_of: caches.pull_subscriptions.index(move |pull| owner_uid(&pull.meta)),
        events: service.events("channel-controller"),
        subscriptions: Subscriptions::new(&context.watches, bound),
        deferred_statuses: Mutex::default(),
        queue: queue.clone(),
    });
    service.reconcile("channel", &queue, &reconciler, reconcile::reconcile);
    queue
}

/// A Channel's dead-letter sink, and the Subscriptions that its entries name.
fn referents(channel: &ChannelObject) -> Vec<Referent> {
    let Ok(spec) = &channel.spec else { return Vec::new() };
    let dead_letter_sink =
        Delivery::sink_of(spec.delivery.as_deref()).and_then(|sink| Referent::of(sink, &channel.meta));
    let subscriptions = spec.subscribers.iter().filter_map(|entry| subscriptions::referent(&channel.meta, entry));
    subscriptions.chain(dead_letter_sink).collect()
}
