//! What the ingress and the dispatcher share.

use std::sync::Arc;

use super::metrics::Metrics;
use crate::state::State;

pub(crate) struct Context {
    pub state: Arc<State>,
    pub metrics: Metrics,
}
