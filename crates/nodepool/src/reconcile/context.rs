//! What both reconcilers work with.

use std::sync::Arc;

use kube::Client;
use prometheus_client::metrics::counter::Counter;
use reconcile_core::runtime::{Events, Queue, contest::Contests};

use crate::{api::Caches, config::Config, membership::Membership, progress::Progress, turns::Turns};

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) config: Config,
    pub(crate) caches: Caches,
    pub(crate) membership: Arc<Membership>,
    pub(crate) turns: Arc<Turns>,
    pub(crate) progress: Progress,
    pub(crate) contests: Arc<Contests>,
    pub(crate) node_queue: Queue,
    pub(crate) pool_queue: Queue,
    pub(crate) node_events: Events,
    pub(crate) pool_events: Events,
    pub(crate) repairs: Counter,
}
