//! What the ingress and the dispatcher share.

use std::sync::Arc;

use super::metrics::Metrics;
use crate::{
    model::{egress::Guard, ingress_url::BaseUrl},
    state::State,
};

pub(crate) struct Context {
    pub state: Arc<State>,
    pub metrics: Metrics,
    pub guard: Guard,
    pub ingress_url: BaseUrl,
}
