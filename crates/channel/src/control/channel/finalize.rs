//! Deletes what a deleted Channel has in the cluster and on the broker.

use reconcile_core::{
    ApiError, Meta, Next, Outcome,
    runtime::{Cache, Part},
};

use super::{apply::Applier, kept_backlogs, plan::live, reconciler::Reconciler};
use crate::{
    api::{CHANNEL_FINALIZER, ChannelObject, Check},
    control::cleanup::{SUBSCRIPTION_DELETE_FAILED, TOPIC_DELETE_FAILED},
    model::storage::{backlogs, broker::TopicName, child, placement},
};

/// Removes the children and waits for them, so that none makes anything again. Then it leaves the Channel's backlogs for
/// a successor or deletes them from the broker, and last the grant that this needs. Children that are orphaned keep what they stand for.
pub(super) async fn finalize(reconciler: &Reconciler, channel: &ChannelObject) -> Outcome {
    let (Reconciler { context, events, .. }, meta) = (reconciler, &channel.meta);
    let caches = &context.state.caches;
    if !meta.has_finalizer(CHANNEL_FINALIZER) {
        return Ok(Next::OnChange);
    }
    let (pulls, topics) = (reconciler.pull_subscriptions_of.get(&meta.uid), reconciler.topics_of.get(&meta.uid));
    if !(meta.has_finalizer("orphan") || (pulls.is_empty() && topics.is_empty())) {
        if pulls.is_empty() {
            delete_children(&caches.topics, meta, &live(topics.iter().map(|topic| &topic.meta))).await?;
        } else {
            delete_children(&caches.pull_subscriptions, meta, &live(pulls.iter().map(|pull| &pull.meta))).await?;
        }
        return Ok(Next::OnChange);
    }
    let name = TopicName::from(&placement::topic_of_channel(channel));
    let is_orphaning = caches.topics_by_id.any(&name, |it| child::is_labelled(&it.meta) && !it.meta.is_terminating());
    let is_kept = placement::holds_topic(channel)
        && !is_orphaning
        && !context.backlog_grace.is_zero()
        && kept_backlogs::keep(&context.state, channel).await?;
    if !is_kept && let Err(fault) = delete_from_broker(reconciler, channel).await {
        let warning = fault.warning(&[SUBSCRIPTION_DELETE_FAILED, TOPIC_DELETE_FAILED]);
        events.report(&caches.channels.reference(meta), Vec::from_iter(warning));
        return context.state.repairs.check_again(&reconciler.queue, meta.key(), &[&fault], false);
    }
    let released = context.identities.release(&caches.channels, channel.into(), events).await?;
    caches.channels.set_finalizer(&released, CHANNEL_FINALIZER, false).await?;
    Ok(Next::OnChange)
}

async fn delete_children<Spec: Part, Status: Part + Default>(
    cache: &Cache<Spec, Status>,
    channel: &Meta,
    children: &[Meta],
) -> Result<(), ApiError> {
    // The cache may not show yet that the garbage collector has orphaned them. It does that to all, so one tells.
    if let Some(first) = children.first()
        && cache.fetch(&first.key()).await?.is_some_and(|live| !live.meta.is_owned_by(channel))
    {
        return Ok(());
    }
    for child in children {
        cache.delete(child).await?;
    }
    Ok(())
}

async fn delete_from_broker(Reconciler { context, events, .. }: &Reconciler, channel: &ChannelObject) -> Check {
    if !placement::holds_topic(channel) {
        return Ok(());
    }
    let (applier, topic) = (Applier::new(context, events, channel), placement::topic_of_channel(channel));
    for (uid, backlog) in backlogs::of(channel) {
        applier.delete_backlog(&uid, &backlog).await?;
    }
    if context.state.caches.has_live_topic(&topic) { Ok(()) } else { applier.cleanup().delete_topic(&topic).await }
}
