//! One pass over a Subscription: observe, plan, apply, report.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    Client,
    core::{GroupVersionKind, Selector},
};
use reconcile_core::{ApiError, Failure, Key, Meta, Next, Outcome, runtime::Events};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::info;

use super::{
    desired::{Desired, Observed, Route},
    notices,
    plan::{self, Step},
    pruned,
    readiness::{NotReady, Readiness},
    status,
};
use crate::{
    api::{
        knative::kn_subscription_kind,
        kyma::{SUBSCRIPTION_FINALIZER, Subscription, topics_of},
    },
    control::channel::TopicLocks,
    model::{
        metadata::{self, ManagedMetadata, UID_ANNOTATION},
        target::{Invalid, OPTIONS_ANNOTATION},
    },
    state::bus::{Access, Bus, Grant},
    topic::{Topic, names, subject},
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
    let subscription = bus.subscriptions.get(key);
    let target = subscription.as_deref().map(|subscription| bus.target(subscription));

    let mut kn_subscriptions: BTreeMap<_, _> =
        bus.kn_subscriptions_of(key).into_iter().map(|it| (it.meta.name.clone(), it)).collect();
    let mut routes = Vec::new();
    for topic in subscription.as_deref().map(topics_of).unwrap_or_default() {
        let name = names::kn_subscription(key, topic);
        let kn_subscription =
            kn_subscriptions.remove(&name).or_else(|| bus.kn_subscriptions.get(&bus.settings.key(&name)));
        routes.push(Route { name, named: Some(topic.clone()), kn_subscription, ..Route::default() });
    }
    routes.extend(kn_subscriptions.into_iter().map(|(name, it)| Route {
        name,
        kn_subscription: Some(it),
        ..Route::default()
    }));

    for route in &mut routes {
        route.is_ours =
            route.kn_subscription.as_deref().is_some_and(|it| metadata::serves(it, subscription.as_deref()));
        route.topic = route.topic_in_force(matches!(target, Some(Ok(_))));
        if let Some(topic) = &route.topic {
            route.access = bus.access(&Grant::new(key, topic));
            route.channel = bus.channel(topic);
            route.channel_name_taken =
                route.channel.is_none() && bus.channels.get(&bus.settings.key(names::channel(topic))).is_some();
        }
    }
    Observed { now: Timestamp::now(), subscription, target, routes }
}

/// Makes the planned writes, each from a fresh look at the caches. Returns the last look, which called for none.
async fn converge(context: &Context, key: &Key) -> Result<Observed, ApplyError> {
    let Context { bus, locks, events, .. } = context;
    let (mut last, mut locked) = (None, None);
    loop {
        let guard = locks.lock(locked.as_ref()).await;
        let observed = observe(bus, key);
        let Some((step, route)) = plan::next(&observed, &bus.settings) else { return Ok(observed) };
        // A step that rests on a channel counts only if it was planned under that topic's lock.
        let topic = route.and_then(|route| route.topic.as_ref());
        if topic.is_some() && topic != locked.as_ref() {
            locked = topic.cloned();
            continue;
        }
        let _guard = guard.filter(|_| matches!(step, Step::CreateChannel { .. } | Step::LabelChannel { .. }));

        let losing_events = route.filter(|_| matches!(step, Step::DeleteKnSubscription(_)));
        if last.as_ref() == Some(&step) {
            return Err(ApplyError::Behind);
        }
        if let Some(route) = losing_events
            && !is_confirmed(bus, key, &observed, route).await?
        {
            return Err(ApplyError::Behind);
        }
        apply(context, &step).await?;

        if let Some(subscription) = &observed.subscription
            && let Some(notice) = notices::for_step(&subscription.meta, &step)
        {
            events.publish(bus.subscriptions.reference(&subscription.meta), notice);
        }
        last = Some(step);
    }
}

/// Asks the API server whether the Subscription, and its lack of access, are as `observed`. A new
/// leader may see a Knative Subscription before the objects that called for it.
async fn is_confirmed(bus: &Bus, key: &Key, observed: &Observed, route: &Route) -> Result<bool, ApiError> {
    let identity = |it: &Subscription| (it.meta.uid.clone(), it.meta.generation);
    let live = bus.subscriptions.fetch(key).await?;
    if live.as_ref().map(identity) != observed.subscription.as_deref().map(identity) {
        return Ok(false);
    }
    let lacks_access = route.access != Access::Granted && live.is_some_and(|it| !it.meta.is_terminating());
    let Some(topic) = route.topic.as_ref().filter(|_| lacks_access) else { return Ok(true) };
    let grant = Grant::new(key, topic);
    let activations = bus.activations.fetch_selected(key.namespace.as_deref(), &Selector::default()).await?;
    Ok(!activations.iter().any(|it| !it.meta.is_terminating() && Grant::given_by(it).as_ref() == Some(&grant)))
}

async fn apply(Context { client, bus, events, .. }: &Context, step: &Step) -> Result<(), ApiError> {
    let Bus { settings, subscriptions, channels, kn_subscriptions, .. } = &**bus;
    match step {
        Step::Claim { seen, finalizer } => {
            subscriptions.patch(seen, claim(seen, finalizer)).await?;
        }
        Step::RemoveFinalizer { seen, finalizer } => {
            subscriptions.set_finalizer(seen, finalizer, false).await?;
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
        Step::CreateKnSubscription { name, metadata, spec } => {
            let mut kn_subscription = manifest(&kn_subscription_kind(), name, metadata, spec);
            drop_nulls(&mut kn_subscription);
            kn_subscriptions.create(&settings.key(name), &kn_subscription).await?;
            info!(channel = spec.channel.name, subscriber = name, "created the Knative Subscription");
        }
        Step::PatchKnSubscription { seen, metadata, spec } => {
            kn_subscriptions.patch(seen, json!({ "metadata": metadata, "spec": spec })).await?;
            info!(channel = spec.channel.name, subscriber = seen.name, "updated the Knative Subscription");
        }
        Step::PauseKnSubscription { seen, options } => {
            let annotations = json!({ OPTIONS_ANNOTATION: json!(options).to_string() });
            kn_subscriptions.patch(seen, json!({ "metadata": { "annotations": annotations } })).await?;
            info!(subscriber = seen.name, "paused the Knative Subscription, as its sink's Service is missing");
        }
        Step::ReleaseKnSubscription(seen) => {
            kn_subscriptions.set_finalizer(seen, SUBSCRIPTION_FINALIZER, false).await?;
        }
        Step::DeleteKnSubscription(seen) => {
            kn_subscriptions.delete(seen).await?;
            info!(subscriber = seen.name, "deleted the Knative Subscription");
        }
    }
    Ok(())
}

fn claim(subscription: &Meta, finalizer: &str) -> Value {
    let mut finalizers = subscription.finalizers.clone();
    if !subscription.has_finalizer(finalizer) {
        finalizers.push(finalizer.to_owned());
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
    let restore_ends = observed.routes.iter().filter_map(|route| match observed.desired(route, &bus.settings) {
        Desired::AwaitingRestore { until, .. } => Some(until),
        _ => None,
    });
    let restore_left = restore_ends.min().map(|until| until.duration_since(observed.now).unsigned_abs());
    let Some(subscription) = &observed.subscription else {
        events.forget(key);
        if restore_left.is_some() {
            info!("keeping a Knative Subscription for now, as its Subscription may yet be restored");
        }
        return Ok(restore_left.map_or(Next::OnChange, Next::After));
    };
    let mut readiness = Readiness::of(subscription, observed, &bus.settings);
    if let Some(error) = refusal {
        readiness.ready = Err(error.into());
    }
    if let Some(left) = status::delay(subscription, observed, &readiness.ready) {
        return Ok(Next::After(left));
    }

    let regarding = bus.subscriptions.reference(&subscription.meta);
    let status = status::of(subscription, observed, &readiness, &bus.settings);
    let mut written = Ok(());
    if !status::is_stored(&status, &subscription.status) {
        written = bus.subscriptions.replace_status(&subscription.meta, &status).await.map(drop);
    }
    let mut warnings = notices::standing(subscription, observed, |topic| is_spelt_otherwise(bus, topic));
    warnings.extend(readiness.ready.as_ref().err().and_then(NotReady::warning));
    if let Err(error) = &written
        && !error.is_stale()
    {
        warnings.extend(NotReady::from(error).warning());
    }
    events.report(&regarding, warnings);
    written?;
    for notice in notices::for_transition(&subscription.status, &status) {
        events.publish(regarding.clone(), notice);
    }

    match (restore_left, readiness.ready) {
        (Some(left), _) => Ok(Next::After(left)),
        (None, Err(cause)) if cause.is_name_clash() => Ok(Next::After(NAME_CLASH_RECHECK)),
        (None, Err(NotReady::Invalid(cause @ (Invalid::Spec(_) | Invalid::Endpoint(_))))) => {
            Err(Failure::Invalid(cause.to_string()))
        }
        (None, _) => Ok(Next::OnChange),
    }
}

/// Whether a Subscription wants another spelling of `topic`, whose events would then reach `topic` too.
fn is_spelt_otherwise(bus: &Bus, topic: &Topic) -> bool {
    let spellings = bus.aliases.of(&subject::canonical(topic));
    spellings.iter().any(|other| **other != *topic && bus.settings.lets_through(other, topic) && bus.is_wanted(other))
}
