//! What all reconcilers share.

use std::sync::Arc;

use super::{channel_locks::Turns, identity::Identities, resolver::Resolver};
use crate::{
    model::{egress::Guard, ingress_url::BaseUrl},
    state::State,
};

pub(crate) struct Context {
    pub state: Arc<State>,
    pub identities: Identities,
    pub resolver: Resolver,
    pub turns: Turns,
    pub guard: Guard,
    pub ingress_url: BaseUrl,
}
