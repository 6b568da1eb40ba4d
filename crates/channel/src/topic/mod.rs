//! The Topic reconciler: a topic on the broker for each Topic.

mod reconcile;
mod status;

use std::sync::Arc;

use reconcile_core::Service;

use self::reconcile::Context;
use crate::Shared;

pub(crate) const FINALIZER: &str = "topics.pubsub.cloud.google.com";

pub(crate) fn start(service: &mut Service, shared: &Arc<Shared>) {
    let queue = &shared.repairs.topics;
    queue.follow(&shared.caches.topics);
    let context = Arc::new(Context { shared: Arc::clone(shared), events: service.events("topic-controller") });
    service.reconcile("topic", queue, &context, reconcile::reconcile);
}
