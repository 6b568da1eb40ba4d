//! The reconcilers, which run on the leader only.

mod binder;
mod channel;
mod cleanup;
mod context;
mod endpoint_status;
mod finalizer;
pub(crate) mod identity;
mod pull_subscription;
mod resolver;
mod topic;
mod watches;

use std::{sync::Arc, time::Duration};

use reconcile_core::{
    runtime::{KeyedLock, Queue},
    service::Service,
};
use tokio::time::sleep;

use self::{context::Context, identity::Identities, resolver::Resolver, watches::Watches};
use crate::{model::storage::backlogs, state::State};

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub bind_subscriptions: bool,
    pub backlog_grace: Duration,
}

pub(crate) fn start(service: &mut Service, state: &Arc<State>, identities: Identities, config: Config) {
    let watches = Watches::new(service);
    let context = Arc::new(Context {
        state: Arc::clone(state),
        identities,
        resolver: Resolver::new(&watches, &state.egress.cluster_domain),
        watches,
        channel_locks: KeyedLock::default(),
        backlog_grace: config.backlog_grace,
    });
    let subscriptions = config.bind_subscriptions.then(|| binder::watch(service));
    let channels = channel::start(service, &context, subscriptions.clone());
    topic::start(service, &context);
    pull_subscription::start(service, &context);
    if let Some(subscriptions) = subscriptions {
        binder::start(service, &context, subscriptions);
    }
    service.tasks().spawn("space", make_space(Arc::clone(state), channels.clone()));
    let (state, tasks) = (Arc::clone(state), service.tasks());
    tasks.spawn("security status", async move {
        let queues = [&channels, &state.repairs.topics, &state.repairs.pull_subscriptions];
        state.security.watch_status(|| queues.into_iter().for_each(Queue::add_all)).await;
    });
}

/// Whenever the broker is short of space, reconciles the objects that keep a backlog only for a successor.
async fn make_space(state: Arc<State>, channels: Queue) {
    loop {
        state.repairs.space_wanted.notified().await;
        if !state.is_broker_short_of_space().await {
            continue;
        }
        for channel in state.caches.channels.all() {
            if backlogs::of(&channel).values().any(|backlog| backlog.removed_at.is_some()) {
                channels.add(channel.meta.key());
            }
        }
        for topic in state.caches.topics.all().iter().filter(|topic| backlogs::deleted_channel(topic).is_some()) {
            state.repairs.topics.add(topic.meta.key());
        }
        sleep(Duration::from_secs(1)).await;
    }
}
