//! One pass over the Subscriptions of one Channel. A failure with one of them stops no other.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use reconcile_core::{
    ApiError, Failure, Key, Meta, Next, Outcome,
    runtime::{Cache, Events, Index, Notice},
};
use serde_json::json;

use super::{
    plan::{self, Addresses, DesiredEntry},
    status::{Progress, status},
};
use crate::{
    api::{
        Address, Auth, ChannelObject, Delivery, Destination, NotReady, Requeue, Subscriber, SubscriptionObject,
        SubscriptionStatus, SubscriptionView,
    },
    control::context::Context,
    model::{delivery::token_grant::binders_account, storage::broker_id},
};

const FINALIZER: &str = "subscriptions.messaging.knative.dev";
const SYNC_FAILED: &str = "PhysicalChannelSyncFailed";

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub subscriptions: Cache<SubscriptionView, SubscriptionStatus>,
    pub of_channel: Index<Key, SubscriptionView, SubscriptionStatus>,
    pub events: Arc<Events>,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let _lock = reconciler.context.channel_locks.lock(key.clone()).await;
    let channel = reconciler.context.state.caches.channels.get(&key).filter(|channel| !channel.meta.is_terminating());
    let (deleted, live): (Vec<_>, Vec<_>) =
        reconciler.of_channel.get(&key).into_iter().partition(|subscription| subscription.meta.is_terminating());
    let mut failures = Vec::new();

    let mut desired: BTreeMap<_, _> =
        deleted.iter().map(|subscription| (subscription.meta.uid.clone(), DesiredEntry::Absent)).collect();
    let mut entries = Vec::new();
    let uses_tokens = reconciler.context.state.security.features().await.uses_tokens();
    for subscription in &live {
        let mut desired_entry = DesiredEntry::Unchanged;
        match reconciler.subscriptions.set_finalizer(&subscription.meta, FINALIZER, true).await {
            Ok(_) => {
                let Meta { name, uid, .. } = &subscription.meta;
                let identity = uses_tokens.then(|| Auth::of(binders_account(name, uid)));
                let entry = entry(&reconciler.context, subscription, &key, channel.as_deref()).await;
                let entry = entry.map(|entry| Subscriber { auth: identity.clone(), ..entry });
                desired_entry = match &entry {
                    Ok(entry) => DesiredEntry::Present(Box::new(entry.clone())),
                    Err(_) if plan::names_another_namespace(subscription) => DesiredEntry::Unchanged,
                    Err(_) => DesiredEntry::Unresolved(Box::new(plan::unresolved_entry(&subscription.meta))),
                };
                entries.push((subscription, entry, identity));
            }
            Err(error) => failures.push(error.into()),
        }
        desired.insert(subscription.meta.uid.clone(), desired_entry);
    }

    let mut synced = Ok(false);
    // The list of a Channel that cannot be read is not known, and writing it would replace the entries that it has.
    if let Some(channel) = channel.as_ref().filter(|channel| channel.spec.is_ok()) {
        synced = match sync(&reconciler, channel, desired).await {
            Err(error) if error.is_stale() => return Err(error.into()),
            result => result.map_err(|error| NotReady::failed(SYNC_FAILED, error)),
        };
    }

    for (subscription, entry, identity) in &entries {
        let progress = match (entry, &synced, &channel) {
            (Err(not_ready), ..) => Progress::Unresolved(not_ready),
            (Ok(entry), Err(not_ready), Some(channel)) if !listed(channel).contains(entry) => {
                Progress::NotAdded(entry, not_ready)
            }
            (Ok(entry), Ok(false) | Err(_), Some(channel)) => Progress::Added(entry, channel),
            // The Channel has just changed, which brings another pass.
            (Ok(_), ..) => continue,
        };
        failures.extend(report(&reconciler, subscription, &progress, identity.as_ref()).await.err());
    }
    match synced {
        Ok(_) => {
            for subscription in &deleted {
                if let Err(error) = reconciler.subscriptions.set_finalizer(&subscription.meta, FINALIZER, false).await {
                    failures.push(error.into());
                }
            }
        }
        Err(not_ready) => failures.push(Failure::Transient(not_ready.message)),
    }
    // A lost race is retried sooner than a failed call, so it decides the outcome.
    if let Some(failure) = failures.into_iter().min_by_key(|failure| matches!(failure, Failure::Transient(_))) {
        return Err(failure);
    }
    let restore_wait = channel.and_then(|channel| broker_id::restore_wait_left(&channel, Timestamp::now()));
    Ok(restore_wait.map_or(Next::OnChange, Next::After))
}

fn listed(channel: &ChannelObject) -> &[Subscriber] {
    channel.spec.as_ref().map_or(&[], |spec| &spec.subscribers)
}

async fn entry(
    context: &Context,
    subscription: &SubscriptionObject,
    key: &Key,
    channel: Option<&ChannelObject>,
) -> Result<Subscriber, NotReady> {
    let spec = plan::valid_spec(subscription)?;
    let absent = || NotReady::pending("ChannelReferenceFailed", format!("Channel {} does not exist", key.name));
    let channel = channel.ok_or_else(absent)?;
    channel
        .spec
        .as_ref()
        .map_err(|error| NotReady::blocked("ChannelReferenceFailed", format!("the channel: {error}")))?;

    let meta = &subscription.meta;
    let mut addresses = Addresses {
        subscriber: resolve(context, meta, &spec.subscriber, "SubscriberResolveFailed", "the subscriber").await?,
        reply: None,
        dead_letter_sink: None,
    };
    if let Some(reply) = spec.reply.as_ref().filter(|reply| !reply.is_empty()) {
        addresses.reply = Some(resolve(context, meta, reply, "ReplyResolveFailed", "the reply").await?);
    }
    if let Some(sink) = Delivery::sink_of(spec.delivery.as_deref()) {
        let address = resolve(context, meta, sink, "DeadLetterSinkResolveFailed", "the dead-letter sink").await?;
        addresses.dead_letter_sink = Some(address);
    }
    plan::entry(meta, spec, addresses, channel)
}

async fn resolve(
    context: &Context,
    owner: &Meta,
    to: &Destination,
    reason: &str,
    field: &str,
) -> Result<Address, NotReady> {
    context.resolver.resolve(to, owner).await.map_err(|error| error.not_ready(reason, field))
}

/// Writes the desired entries, and returns whether that changed the Channel.
async fn sync(
    reconciler: &Reconciler,
    channel: &ChannelObject,
    mut desired: BTreeMap<String, DesiredEntry>,
) -> Result<bool, ApiError> {
    let (key, current) = (channel.meta.key(), listed(channel));
    let is_being_restored = broker_id::restore_wait_left(channel, Timestamp::now()).is_some();
    for entry in plan::abandoned(current, &desired) {
        // The API server is asked, as a new leader may see an entry before its Subscription.
        let subscription = match entry.name.as_deref().filter(|name| reconcile_core::labels::is_dns_subdomain(name)) {
            Some(name) => reconciler.subscriptions.fetch(&key.sibling(name)).await?,
            None => None,
        };
        let desired_entry = plan::of_abandoned(entry, subscription.as_ref(), &key, &desired, is_being_restored);
        desired.insert(entry.uid.clone(), desired_entry);
    }
    let wanted = plan::subscribers(current, &desired);
    if wanted == current {
        return Ok(false);
    }
    let list = Some(&wanted).filter(|wanted| !wanted.is_empty());
    reconciler.context.state.caches.channels.patch(&channel.meta, json!({ "spec": { "subscribers": list } })).await?;

    for subscription in reconciler.of_channel.get(&key) {
        let find = |list| <[Subscriber]>::iter(list).find(|entry| entry.uid == subscription.meta.uid);
        let notice = match (find(current), find(&wanted)) {
            // A new entry gets no Event, as the Subscription's status says as much.
            (before, after) if before.is_none() || before == after => continue,
            (_, Some(_)) => Notice::normal("SubscriberSync", format!("written to Channel {}", key.name)),
            (_, None) => Notice::normal("SubscriberRemoved", format!("removed from Channel {}", key.name)),
        };
        reconciler.events.publish(reconciler.subscriptions.reference(&subscription.meta), notice);
    }
    Ok(true)
}

async fn report(
    reconciler: &Reconciler,
    subscription: &SubscriptionObject,
    progress: &Progress<'_>,
    identity: Option<&Auth>,
) -> Result<(), Failure> {
    const REASONS: [&str; 6] = [
        "InvalidSpec",
        "ChannelReferenceFailed",
        "SubscriberResolveFailed",
        "ReplyResolveFailed",
        "DeadLetterSinkResolveFailed",
        SYNC_FAILED,
    ];
    let fault = match *progress {
        Progress::Unresolved(not_ready) | Progress::NotAdded(_, not_ready) => Some(not_ready),
        Progress::Added(..) => None,
    };
    let warning = fault.and_then(|fault| fault.warning(&REASONS));
    reconciler.events.report(&reconciler.subscriptions.reference(&subscription.meta), Vec::from_iter(warning));

    if let Some(status) =
        status(subscription, progress, identity, Timestamp::now()).filter(|new| *new != subscription.status)
    {
        reconciler.subscriptions.replace_status(&subscription.meta, &status).await?;
    }
    match fault {
        Some(NotReady { requeue: Requeue::WithBackoff, message, .. }) => Err(Failure::Transient(message.clone())),
        _ => Ok(()),
    }
}
