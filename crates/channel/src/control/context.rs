//! What all reconcilers share.

use std::sync::Arc;

use super::{channel_locks::ChannelLocks, identity::Identities, resolver::Resolver};
use crate::{
    model::{egress::EgressPolicy, ingress_url::BaseUrl},
    state::State,
};

pub(crate) struct Context {
    pub state: Arc<State>,
    pub identities: Identities,
    pub resolver: Resolver,
    pub channel_locks: ChannelLocks,
    pub egress: EgressPolicy,
    pub ingress_url: BaseUrl,
}
