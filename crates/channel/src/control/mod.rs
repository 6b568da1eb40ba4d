//! The reconcilers, which run on the leader only.

mod binder;
mod channel;
mod channel_locks;
mod context;
pub(crate) mod identity;
mod pull_subscription;
mod resolver;
mod topic;

use std::sync::Arc;

use reconcile_core::Service;

use self::{channel_locks::ChannelLocks, context::Context, identity::Identities, resolver::Resolver};
use crate::{
    model::{egress::EgressPolicy, ingress_url::BaseUrl},
    state::State,
};

pub(crate) struct Config {
    pub bind_subscriptions: bool,
    pub cluster_domain: String,
    pub egress: EgressPolicy,
    pub ingress_url: BaseUrl,
}

pub(crate) fn start(service: &mut Service, state: &Arc<State>, identities: Identities, config: Config) {
    let context = Arc::new(Context {
        state: Arc::clone(state),
        identities,
        resolver: Resolver::new(service, &config.cluster_domain),
        channel_locks: ChannelLocks::default(),
        egress: config.egress,
        ingress_url: config.ingress_url,
    });
    channel::start(service, &context);
    topic::start(service, &context);
    pull_subscription::start(service, &context);
    if config.bind_subscriptions {
        binder::start(service, &context);
    }
}
