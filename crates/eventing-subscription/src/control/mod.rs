//! The reconcilers, which run on the leader only.

mod activation;
mod channel;
mod subscription;

use std::sync::Arc;

use reconcile_core::service::Service;

use self::channel::TopicLocks;
use crate::state::bus::Bus;

pub(crate) fn start(service: &mut Service, bus: &Arc<Bus>) {
    let locks = TopicLocks::default();
    subscription::start(service, bus, &locks);
    channel::start(service, bus, &locks);
    activation::start(service, bus);
}
