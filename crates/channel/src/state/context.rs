//! The one place where the two planes meet.

use std::sync::Arc;

use super::{caches::Caches, repair::Repairs};
use crate::broker::Broker;

pub(crate) struct State {
    pub caches: Caches,
    pub broker: Arc<dyn Broker>,
    pub repairs: Repairs,
}
