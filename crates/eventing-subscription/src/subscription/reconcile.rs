//! One pass over a Subscription: observe, plan, apply, report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    Client,
    core::{GroupVersionKind, Selector},
};
use reconcile_core::{ApiError, Events, Failure, Key, Meta, Next, Outcome};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::info;

use super::{
    delivering,
    desired::{Desired, Observed},
    plan::{self, Step},
    pruned,
    status::{self, Conditions, NotReady},
};
use crate::{
    api::{
        knative::binding_kind,
        kyma::{SUBSCRIPTION_FINALIZER, Subscription, topic_of},
    },
    bus::{Access, Bus, Grant},
    channel::TopicLocks,
    metadata::{ManagedMetadata, UID_ANNOTATION},
    names,
};

/// How often a name clash is checked again, from the caches. A foreign object does not say which Subscription it
/// blocks, so its deletion may queue none.
const NAME_CLASH_RECHECK: Duration = Duration::from_secs(5);

pub(super) struct Context {
    pub(super) client: Client,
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
    let (observed, refusal) = match converge(&context, &key).await {
        Ok(observed) => (observed, None),
        Err(ApplyError::Refused(error)) if !error.is_stale() => (observe(&context.bus, &key), Some(error)),
        Err(stale) => return Err(Failure::Stale(stale.to_string())),
    };
    let reported = report(&context, &key, &observed, refusal.as_ref()).await;
    match refusal {
        Some(error) => Err(error.into()),
        None => reported,
    }
}

fn observe(bus: &Bus, key: &Key) -> Observed {
    let mut observed = Observed {
        now: Timestamp::now(),
        subscription: bus.subscriptions.get(key),
        binding: bus.bindings.get(&bus.binding_key(key)),
        ..Observed::default()
    };
    if let Some(topic) = observed.topic() {
        observed.access = bus.access(&Grant::new(key, &topic));
        observed.channel = bus.channel(&topic);
        observed.channel_name_taken = bus.channels.get(&bus.settings.key(names::channel(&topic))).is_some();
    }
    observed
}

/// Makes the planned writes, each from a fresh look at the caches. Returns the last look, which called for none.
async fn converge(context: &Context, key: &Key) -> Result<Observed, ApplyError> {
    let Context { bus, locks, events, .. } = context;
    let mut last = None;
    loop {
        let guard = locks.lock(bus.subscriptions.get(key).as_deref().and_then(topic_of)).await;
        let observed = observe(bus, key);
        let Some(step) = plan::next(&observed, &bus.settings) else { return Ok(observed) };
        let _guard = guard.filter(|_| matches!(step, Step::CreateChannel { .. } | Step::LabelChannel { .. }));

        let loses_events = matches!(step, Step::DeleteBinding(_));
        if last.as_ref() == Some(&step) || (loses_events && !is_confirmed(bus, key, &observed).await?) {
            return Err(ApplyError::Behind);
        }
        apply(context, &step).await?;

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
    let lacks_access = observed.access != Access::Granted && live.is_some_and(|it| !it.meta.is_terminating());
    let Some(topic) = observed.topic().filter(|_| lacks_access) else { return Ok(true) };
    let grant = Grant::new(key, &topic);
    let activations = bus.activations.fetch_selected(key.namespace.as_deref(), &Selector::default()).await?;
    Ok(!activations.iter().any(|it| !it.meta.is_terminating() && Grant::given_by(it).as_ref() == Some(&grant)))
}

async fn apply(Context { client, bus, events, .. }: &Context, step: &Step) -> Result<(), ApiError> {
    let Bus { settings, subscriptions, channels, bindings, .. } = &**bus;
    match step {
        Step::Claim(seen) => {
            subscriptions.patch(seen, claim(seen)).await?;
        }
        Step::RemoveFinalizer(seen) => {
            subscriptions.set_finalizer(seen, SUBSCRIPTION_FINALIZER, false).await?;
        }
        Step::CreateChannel { name, metadata } => {
            let channel = manifest(&settings.channel_kind, name, metadata, &settings.channel_spec);
            let created = channels.create(&settings.key(name), &channel).await?;
            if let Some(warning) = pruned::warning(client, bus, &created).await {
                events.publish(channels.reference(&created), warning);
            }
        }
        Step::LabelChannel { seen, metadata } => {
            channels.patch(seen, json!({ "metadata": metadata })).await?;
        }
        Step::CreateBinding { name, metadata, spec } => {
            let mut binding = manifest(&binding_kind(), name, metadata, spec);
            drop_nulls(&mut binding);
            bindings.create(&settings.key(name), &binding).await?;
            info!(channel = spec.channel.name, subscriber = name, "created the Knative Subscription");
        }
        Step::PatchBinding { seen, metadata, spec } => {
            bindings.patch(seen, json!({ "metadata": metadata, "spec": spec })).await?;
            info!(channel = spec.channel.name, subscriber = seen.name, "updated the Knative Subscription");
        }
        Step::ReleaseBinding(seen) => {
            bindings.set_finalizer(seen, SUBSCRIPTION_FINALIZER, false).await?;
        }
        Step::DeleteBinding(seen) => {
            bindings.delete(seen).await?;
            info!(subscriber = seen.name, "deleted the Knative Subscription");
        }
    }
    Ok(())
}

fn claim(subscription: &Meta) -> Value {
    let mut finalizers = subscription.finalizers.clone();
    if !subscription.has_finalizer(SUBSCRIPTION_FINALIZER) {
        finalizers.push(SUBSCRIPTION_FINALIZER.to_owned());
    }
    json!({ "metadata": { "finalizers": finalizers, "annotations": { UID_ANNOTATION: subscription.uid } } })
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

async fn report(context: &Context, key: &Key, observed: &Observed, refusal: Option<&ApiError>) -> Outcome {
    let Context { bus, events, .. } = context;
    let restore_left = match observed.desired(&bus.settings) {
        Desired::AwaitingRestore { until, .. } => Some(until.duration_since(observed.now).unsigned_abs()),
        _ => None,
    };
    let Some(subscription) = &observed.subscription else {
        events.forget(key);
        if restore_left.is_some() {
            info!("keeping a Knative Subscription for now, as its Subscription may yet be restored");
        }
        return Ok(restore_left.map_or(Next::OnChange, Next::After));
    };
    let mut conditions = Conditions::of(subscription, observed, &bus.settings);
    if let Some(error) = refusal {
        conditions.ready = Err(error.into());
    }

    let (regarding, status) =
        (bus.subscriptions.reference(&subscription.meta), conditions.status(subscription, observed.now));
    let mut written = Ok(());
    if status != subscription.status {
        written = bus.subscriptions.replace_status(&subscription.meta, &status).await.map(drop);
    }
    let mut warnings = status::other_warnings(subscription, observed);
    warnings.extend(conditions.ready.as_ref().err().and_then(NotReady::warning));
    if let Err(error) = &written
        && !error.is_stale()
    {
        warnings.extend(NotReady::from(error).warning());
    }
    events.report(&regarding, warnings);
    written?;
    if let Some(notice) = delivering::transition(&subscription.status, &status) {
        events.publish(regarding, notice);
    }

    match (restore_left, conditions.ready) {
        (Some(left), _) => Ok(Next::After(left)),
        (None, Err(cause)) if cause.is_name_clash() => Ok(Next::After(NAME_CLASH_RECHECK)),
        (None, Err(cause @ (NotReady::InvalidSpec(_) | NotReady::Endpoint(_)))) => {
            Err(Failure::Invalid(cause.to_string()))
        }
        (None, _) => Ok(Next::OnChange),
    }
}
