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

use self::{context::Context, identity::Identities, resolver::Resolver, watches::Watches};
use crate::{
    model::{access::ingress_url::BaseUrl, delivery::egress::EgressPolicy},
    state::State,
};

pub(crate) struct Config {
    pub bind_subscriptions: bool,
    pub cluster_domain: String,
    pub backlog_grace: Duration,
    pub egress: EgressPolicy,
    pub ingress_url: BaseUrl,
}

pub(crate) fn start(service: &mut Service, state: &Arc<State>, identities: Identities, config: Config) {
    let watches = Watches::new(service);
    let context = Arc::new(Context {
        state: Arc::clone(state),
        identities,
        resolver: Resolver::new(&watches, &config.cluster_domain),
        watches,
        channel_locks: KeyedLock::default(),
        egress: config.egress,
        ingress_url: config.ingress_url,
    });
    let channels = channel::start(service, &context, config.backlog_grace, config.bind_subscriptions);
    topic::start(service, &context);
    pull_subscription::start(service, &context);
    if config.bind_subscriptions {
        binder::start(service, &context);
    }
    let (state, tasks) = (Arc::clone(state), service.tasks());
    tasks.spawn("security status", async move {
        let queues = [&channels, &state.repairs.topics, &state.repairs.pull_subscriptions];
        state.security.watch_status(|| queues.into_iter().for_each(Queue::add_all)).await;
    });
}
