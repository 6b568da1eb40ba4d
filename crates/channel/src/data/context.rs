//! What the ingress and the dispatcher share.

use std::sync::Arc;

use super::metrics::Metrics;
use crate::{
    model::{egress::EgressPolicy, ingress_url::BaseUrl},
    state::State,
};

pub(crate) struct Context {
    pub state: Arc<State>,
    pub metrics: Metrics,
    pub egress: EgressPolicy,
    pub ingress_url: BaseUrl,
}
