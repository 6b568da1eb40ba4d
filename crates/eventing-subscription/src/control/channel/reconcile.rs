//! One pass over a channel.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reconcile_core::{Key, Next, Outcome};
use tracing::info;

use super::{
    TopicLocks,
    plan::{self, Usage},
    unused::UnusedSince,
};
use crate::{model::metadata, state::bus::Bus};

const RECHECK: Duration = Duration::from_secs(1);

pub(super) struct Context {
    pub(super) bus: Arc<Bus>,
    pub(super) locks: TopicLocks,
    pub(super) unused: UnusedSince,
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { bus, locks, unused } = &*context;
    let Some(channel) = bus.channels.get(&key) else { return Ok(Next::OnChange) };
    let topic = metadata::topic(&channel.meta);

    let _guard = locks.lock(topic.as_ref()).await;
    let usage = Usage {
        wanted: topic.as_ref().is_some_and(|topic| {
            bus.channel(topic).is_some_and(|chosen| chosen.meta.name == key.name) && bus.is_wanted(topic)
        }),
        subscribed: bus
            .kn_subscriptions_by_channel
            .any(&key.name, |kn_subscription| !kn_subscription.meta.is_terminating()),
    };
    if !plan::is_garbage(&channel.meta, usage) {
        unused.reset(&key.name);
        return Ok(Next::OnChange);
    }
    // Its backlog goes with it, and its Subscriptions may be about to be made again or restored.
    let grace_left = bus.settings.recovery_grace.saturating_sub(unused.observe(&key.name, Instant::now()));
    if !grace_left.is_zero() {
        return Ok(Next::After(grace_left));
    }
    if !bus.can_trust_absence() {
        return Ok(Next::After(RECHECK));
    }
    bus.channels.delete(&channel.meta).await?;
    info!(topic = topic.as_ref().map(ToString::to_string), "deleted a channel that nobody wants");
    Ok(Next::OnChange)
}
