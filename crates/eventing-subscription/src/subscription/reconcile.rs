//! One pass over a Subscription: observe, plan, apply, report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::core::{GroupVersionKind, Selector};
use reconcile_core::{ApiError, Events, Failure, Key, Next, Outcome};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    plan::{self, Observed, Step},
    status::{self, Conditions, NotReady},
};
use crate::{
    api::{
        knative::binding_kind,
        kyma::{SUBSCRIPTION_FINALIZER, Subscription, topic_of},
    },
    bus::{Bus, Grant},
    channel::TopicLocks,
    metadata::ManagedMetadata,
    names,
};

/// How often a name clash is checked again, from the caches. A foreign object does not say which Subscription it
/// blocks, so its deletion may queue none.
const NAME_CLASH_RECHECK: Duration = Duration::from_secs(5);

pub(super) struct Context {
    pub(super) bus: Arc<Bus>,
    pub(super) locks: TopicLocks,
    pub(super) events: Events,
}

/// Why the writes of a pass stopped short.
#[derive(Debug, thiserror::Error)]
enum ApplyError {
    #[error("the caches are behind the API server")]
    Behind,
    #[error(transparent)]
    Refused(#[from] ApiError),
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let refusal = match converge(&context, &key).await {
        Ok(()) => None,
        Err(ApplyError::Refused(error)) if !error.is_stale() => Some(error),
        Err(stale) => return Err(Failure::Stale(stale.to_string())),
    };
    let reported = report(&context, &key, refusal.as_ref()).await;
    match refusal {
        Some(error) => Err(error.into()),
        None => reported,
    }
}

fn observe(bus: &Bus, key: &Key) -> Observed {
    let subscription = bus.subscriptions.get(key);
    let topic = subscription.as_deref().and_then(topic_of);
    Observed {
        activated: subscription.as_deref().is_some_and(|subscription| bus.is_activated(subscription)),
        channel: topic.and_then(|topic| bus.channel(topic)),
        channel_name_taken: topic.is_some_and(|it| bus.channels.get(&bus.settings.key(names::channel(it))).is_some()),
        binding: bus.bindings.get(&bus.binding_key(key)),
        subscription,
    }
}

/// Makes the planned writes, each from a fresh look at the caches.
async fn converge(Context { bus, locks, events }: &Context, key: &Key) -> Result<(), ApplyError> {
    let mut last = None;
    loop {
        let guard = locks.lock(bus.subscriptions.get(key).as_deref().and_then(topic_of)).await;
        let observed = observe(bus, key);
        let Some(step) = plan::next(&observed, &bus.settings) else { return Ok(()) };
        let _guard = guard.filter(|_| matches!(step, Step::CreateChannel { .. } | Step::LabelChannel { .. }));

        let loses_events = matches!(step, Step::DeleteBinding(_));
        if last.as_ref() == Some(&step) || (loses_events && !is_confirmed(bus, key, &observed).await?) {
            return Err(ApplyError::Behind);
        }
        apply(bus, &step).await?;

        if let Some(subscription) = &observed.subscription
            && let Some(notice) = status::event_for(&subscription.meta, &step)
        {
            events.publish(bus.subscriptions.reference(&subscription.meta), notice);
        }
        last = Some(step);
    }
}

/// Asks the API server whether the Subscription, and its lack of access, are as `observed`. A new
/// leader may see a Knative Subscription before the objects that called for it.
async fn is_confirmed(bus: &Bus, key: &Key, observed: &Observed) -> Result<bool, ApiError> {
    let identity = |it: &Subscription| (it.meta.uid.clone(), it.meta.generation);
    let live = bus.subscriptions.fetch(key).await?;
    if live.as_ref().map(identity) != observed.subscription.as_deref().map(identity) {
        return Ok(false);
    }
    let lacking = live.filter(|it| !observed.activated && !it.meta.is_terminating());
    let Some(grant) = lacking.as_ref().and_then(Grant::needed_by) else { return Ok(true) };
    let activations = bus.activations.fetch_selected(key.namespace.as_deref(), &Selector::default()).await?;
    Ok(!activations.iter().any(|it| !it.meta.is_terminating() && Grant::given_by(it).as_ref() == Some(&grant)))
}

async fn apply(bus: &Bus, step: &Step) -> Result<(), ApiError> {
    let Bus { settings, subscriptions, channels, bindings, .. } = bus;
    match step {
        Step::AddFinalizer(seen) => subscriptions.set_finalizer(seen, SUBSCRIPTION_FINALIZER, true).await,
        Step::RemoveFinalizer(seen) => subscriptions.set_finalizer(seen, SUBSCRIPTION_FINALIZER, false).await,
        Step::CreateChannel { name, metadata } => {
            let channel = manifest(&settings.channel_kind, name, metadata, &settings.channel_spec);
            channels.create(&settings.key(name), &channel).await
        }
        Step::LabelChannel { seen, metadata } => channels.patch(seen, json!({ "metadata": metadata })).await,
        Step::CreateBinding { name, metadata, spec } => {
            let mut binding = manifest(&binding_kind(), name, metadata, spec);
            drop_nulls(&mut binding);
            bindings.create(&settings.key(name), &binding).await
        }
        Step::PatchBinding { seen, metadata, spec } => {
            bindings.patch(seen, json!({ "metadata": metadata, "spec": spec })).await
        }
        Step::ReleaseBinding(seen) => bindings.set_finalizer(seen, SUBSCRIPTION_FINALIZER, false).await,
        Step::DeleteBinding(seen) => return bindings.delete(seen).await,
    }
    .map(drop)
}

fn manifest(kind: &GroupVersionKind, name: &str, metadata: &ManagedMetadata, spec: &impl Serialize) -> Value {
    let mut manifest =
        json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec });
    manifest["metadata"]["name"] = name.into();
    manifest
}

/// Removes null fields, which the API server would store as they are where a schema keeps unknown fields.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

async fn report(Context { bus, events, .. }: &Context, key: &Key, refusal: Option<&ApiError>) -> Outcome {
    let observed = observe(bus, key);
    let Some(subscription) = &observed.subscription else {
        events.forget(key);
        return Ok(Next::OnChange);
    };
    let mut checked = Conditions::of(subscription, &observed, &bus.settings);
    if let Some(error) = refusal {
        checked.ready = Err(error.into());
    }

    let status = checked.status(subscription, Timestamp::now());
    let mut written = Ok(());
    if status != subscription.status {
        written = bus.subscriptions.replace_status(&subscription.meta, &status).await.map(drop);
    }
    let unwritten = written.as_ref().err().filter(|error| !error.is_stale()).map(NotReady::from);
    let warnings = checked.ready.as_ref().err().into_iter().chain(&unwritten).filter_map(NotReady::warning);
    events.report(&bus.subscriptions.reference(&subscription.meta), warnings.collect());
    written?;

    match checked.ready {
        Err(cause) if cause.is_name_clash() => Ok(Next::After(NAME_CLASH_RECHECK)),
        Err(cause @ (NotReady::InvalidSpec(_) | NotReady::Endpoint(_))) => Err(Failure::Invalid(cause.to_string())),
        _ => Ok(Next::OnChange),
    }
}
