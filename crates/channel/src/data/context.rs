//! What the ingress and the dispatcher share.

use std::sync::Arc;

use super::metrics::Metrics;
use crate::{
    model::{access::ingress_url::BaseUrl, delivery::egress::EgressPolicy},
    state::State,
};

pub(crate) struct Context {
    pub state: Arc<State>,
    pub metrics: Metrics,
    pub egress: EgressPolicy,
    pub ingress_url: BaseUrl,
}
