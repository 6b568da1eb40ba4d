//! The Topic reconciler: a topic on the broker for each Topic.

mod kept_backlogs;
mod plan;
mod reconcile;
mod status;

use std::{sync::Arc, time::Duration};

use reconcile_core::service::Service;
use tokio::time::sleep;

use self::reconcile::Reconciler;
use crate::{
    control::{context::Context, endpoint_status::follow_policies},
    model::access::ingress_url::IngressTarget,
};

/// How long a fault of the broker must last to reach every Topic's status, so that one failed write rewrites none.
const FAULT_DELAY: Duration = Duration::from_secs(2);

pub(super) fn start(service: &mut Service, context: &Arc<Context>) {
    let queue = &context.state.repairs.topics;
    queue.follow(&context.state.caches.topics);
    let kept_for = context.state.caches.topics_by_deleted_channel.clone();
    queue.follow_mapped(&context.state.caches.channels, move |channel| kept_for.keys(&channel.meta.key()));
    follow_policies(context, queue, &context.state.caches.topics, IngressTarget::Topic);
    let reconciler = Arc::new(Reconciler { context: Arc::clone(context), events: service.events("topic-controller") });
    service.reconcile("topic", queue, &reconciler, reconcile::reconcile);
    let state = Arc::clone(&context.state);
    service.tasks().spawn("broker health", async move {
        loop {
            state.broker.health_changed().await;
            sleep(FAULT_DELAY).await;
            state.repairs.topics.add_all();
        }
    });
}
