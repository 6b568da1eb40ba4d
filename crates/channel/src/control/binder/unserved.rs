//! Tells a Subscription that names another kind of channel that nothing serves it. Knative's tutorials all do.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{Key, Next, Outcome, runtime::Notice};

use super::{
    plan::channel_of,
    reconcile::Reconciler,
    status::{Progress, status},
};
use crate::api::{NotReady, SubscriptionObject};

const REASON: &str = "ChannelKindNotServed";

pub(super) fn key(subscription: &SubscriptionObject) -> Option<Key> {
    channel_of(subscription).is_none().then(|| subscription.meta.key())
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Some(subscription) = reconciler.subscriptions.get(&key) else { return Ok(Next::OnChange) };
    let Some(fault) = fault(&subscription) else { return Ok(Next::OnChange) };
    let reference = reconciler.subscriptions.reference(&subscription.meta);
    reconciler.events.report(&reference, vec![Notice::warning(REASON, &fault.message)]);
    let status = status(&subscription, &Progress::Unresolved(&fault), None, Timestamp::now());
    if let Some(status) = status.filter(|new| *new != subscription.status) {
        reconciler.subscriptions.replace_status(&subscription.meta, &status).await?;
    }
    Ok(Next::OnChange)
}

/// `None` also if another controller has written the status, as that one serves the kind.
fn fault(subscription: &SubscriptionObject) -> Option<NotReady> {
    let conditions = &subscription.status.conditions;
    let is_ours = conditions.is_empty() || conditions.iter().any(|condition| condition.state.reason == REASON);
    let channel = &subscription.spec.as_ref().ok()?.spec.as_ref().ok()?.channel;
    let message = format!(
        "nothing serves the kind {} of the group {:?} without Knative; create a Channel with the apiVersion \
         messaging.cloud.google.com/v1beta1, and create this Subscription again with that apiVersion and the kind \
         Channel in spec.channel",
        channel.kind,
        channel.group_and_version().0,
    );
    (is_ours && channel_of(subscription).is_none()).then(|| NotReady::blocked(REASON, message))
}
