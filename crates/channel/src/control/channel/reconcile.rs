//! One pass over a Channel: observe, plan, apply, report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use reconcile_core::{
    ApiError, Key, Next, Object, Outcome,
    runtime::{Events, Notice},
};

use super::{
    apply::Applier,
    children::Parent,
    finalize::finalize,
    kept_backlogs,
    plan::{self, Lookup, Observed, is_adoptable},
    reconciler::Reconciler,
    status::{Checks, status},
    subscriptions::Lookups,
};
use crate::{
    api::{
        CHANNEL_FINALIZER, ChannelObject, ChannelSpec, ChannelStatus, Delivery, Health, NotReady, Subscription,
        is_ready,
    },
    control::{context::Context, endpoint_status::EndpointStatus, finalizer, identity::Identity},
    model::{
        access::ingress_url::IngressTarget,
        storage::{
            backlogs,
            broker::TopicName,
            broker_id,
            placement::{self, BrokerObject},
        },
    },
};

/// The annotation that tells Knative which version of its contract a channel meets.
const DUCK_VERSION: (&str, &str) = ("messaging.knative.dev/subscribable", "v1");
/// How often a full channel with a removed subscriber is looked at.
const RECHECK_WHEN_FULL: Duration = Duration::from_secs(1);

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events, .. } = &*reconciler;
    let caches = &context.state.caches;
    let _lock = context.channel_locks.lock(key.clone()).await;
    let Some(channel) = caches.channels.get(&key) else {
        events.forget(&key);
        reconciler.deferred_statuses.lock().remove(&key);
        return Ok(Next::OnChange);
    };
    if channel.meta.is_terminating() {
        return finalize(&reconciler, &channel).await;
    }
    let kept = kept_backlogs::find(&context.state, &channel);
    let id = match kept.as_deref().and_then(backlogs::deleted_channel) {
        Some((_, id)) => id.to_owned(),
        None => plan::broker_id(&channel, &|name| caches.topics.get(&key.sibling(name))),
    };
    let mut annotations = vec![(DUCK_VERSION.0, DUCK_VERSION.1.to_owned()), broker_id::annotation(&key, &id)];
    let record = kept.as_ref().and_then(|topic| topic.meta.annotation(backlogs::ANNOTATION));
    annotations.extend(record.map(|record| (backlogs::ANNOTATION, record.to_owned())));
    let channel = finalizer::add(&caches.channels, channel, CHANNEL_FINALIZER, &annotations).await?;

    let served = channel.spec.as_ref().map_err(|error| NotReady::invalid("InvalidSpec", error)).and_then(|spec| {
        placement::check(context.state.broker.running(), channel.recorded_broker(), &spec.google).map(|()| spec)
    });
    let (identity, lookups) = match served {
        Ok(spec) => (
            context.identities.configure(&caches.channels, (&*channel).into()).await,
            reconciler.subscriptions.look_up(&channel, spec).await,
        ),
        Err(_) => (Identity::Unused, Lookups::default()),
    };
    let mut applier = Applier::new(context, events, &channel);
    let checks = match (served, identity.check()) {
        (Ok(spec), Ok(())) => converge(&reconciler, &mut applier, &channel, spec, &lookups).await,
        // Children that exist must follow the spec, whatever has become of its identity.
        (Ok(spec), topic @ Err(_)) if !reconciler.topics_of.keys(&channel.meta.uid).is_empty() => {
            Checks { topic, ..converge(&reconciler, &mut applier, &channel, spec, &lookups).await }
        }
        (Err(not_ready), _) | (_, Err(not_ready)) => Checks::refused(&channel, &not_ready),
    };
    if let Some(stale) = applier.stale {
        return Err(stale);
    }
    events.report(&caches.channels.reference(&channel.meta), identity.warnings(checks.warnings()));
    let outcome = NotReady::outcome(checks.faults(), context.identities.next_check(&identity));
    if !reconciler.defers_status(&key, applier.wrote && outcome.is_ok()) {
        report(&reconciler, &channel, &checks, &identity, &lookups).await?;
    }
    outcome
}

async fn converge(
    reconciler: &Reconciler,
    applier: &mut Applier<'_>,
    channel: &ChannelObject,
    spec: &ChannelSpec,
    lookups: &Lookups,
) -> Checks {
    let Context { state, resolver, .. } = &*reconciler.context;
    let (caches, key, topic) = (&state.caches, channel.meta.key(), placement::topic_of_channel(channel));
    let mut dead_letter_sink = None;
    if let Some(sink) = Delivery::sink_of(spec.delivery.as_deref()) {
        let resolved = resolver.resolve(sink, &channel.meta).await;
        dead_letter_sink = Some(
            resolved.map_err(|error| error.not_ready("DeadLetterSinkResolveFailed", "the channel's dead-letter sink")),
        );
    }
    let name = TopicName::from(&topic);
    let is_reported_full =
        caches.topics_by_id.any(&name, |topic| Health::of(&topic.status.conditions).delivering.is_err());
    let is_short_of_space =
        (is_reported_full && state.is_short_of_space(&topic).await) || state.is_broker_short_of_space().await;

    let plan = plan::plan(&Observed {
        parent: Parent {
            channel,
            spec,
            owner: caches.channels.controller_reference(&channel.meta),
            broker: state.broker.kind(),
            dead_letter_sink: dead_letter_sink.as_ref(),
        },
        topics: &children(channel, reconciler.topics_of.get(&channel.meta.uid), caches.topics_by_id.get(&name)),
        pull_subscriptions: &children(
            channel,
            reconciler.pull_subscriptions_of.get(&channel.meta.uid),
            caches.pull_subscriptions_by_topic.get(&name),
        ),
        topic_named: &|name| caches.topics.get(&key.sibling(name)),
        pull_subscription_named: &|name| caches.pull_subscriptions.get(&key.sibling(name)),
        subscriptions: &lookups.by_uid,
        default_options: &state.default_options,
        backlog_grace: reconciler.context.backlog_grace,
        is_short_of_space,
        now: Timestamp::now(),
    });
    let next_expiry = plan.next_expiry.map(|left| if is_reported_full { left.min(RECHECK_WHEN_FULL) } else { left });
    if let Some(delay) = [next_expiry, lookups.retry_after, broker_id::restore_wait_left(channel, Timestamp::now())]
        .into_iter()
        .flatten()
        .min()
    {
        reconciler.queue.add_after(key.clone(), delay);
    }
    applier.apply(plan, dead_letter_sink).await
}

/// The children that a Channel owns, and those that it may adopt among the objects that name its topic.
fn children<Spec, Status>(
    channel: &ChannelObject,
    owned: Vec<Arc<Object<Spec, Status>>>,
    naming: Vec<Arc<Object<Spec, Status>>>,
) -> Vec<Arc<Object<Spec, Status>>> {
    owned.into_iter().chain(naming.into_iter().filter(|other| is_adoptable(&other.meta, &channel.meta))).collect()
}

async fn report(
    reconciler: &Reconciler,
    channel: &ChannelObject,
    checks: &Checks,
    identity: &Identity,
    lookups: &Lookups,
) -> Result<(), ApiError> {
    let Reconciler { context, events, topics_of, .. } = reconciler;
    let topics = topics_of.get(&channel.meta.uid);
    let topic = topics.iter().find(|topic| topic.provisioned(context.state.broker.kind()).is_some());
    let endpoint =
        EndpointStatus::observe(context, &IngressTarget::Channel(channel.meta.key()), &channel.meta, true).await;
    let mut status = status(channel, checks, topic.map(|topic| &topic.status), &endpoint, Timestamp::now());
    identity.record(&mut status, &channel.status.conditions);
    if status == channel.status {
        return Ok(());
    }
    context.state.caches.channels.replace_status(&channel.meta, &status).await?;

    let regarding = context.state.caches.channels.reference(&channel.meta);
    if let (Some(from), Some(to)) = (channel.recorded_broker(), status.broker.as_deref())
        && from != to
    {
        events.publish(regarding.clone(), placement::moved_warning(from, to));
    }
    if is_ready(&status.conditions) && !is_ready(&channel.status.conditions) {
        events.publish(regarding, Notice::normal("ChannelReconciled", "the channel is ready"));
    }
    warn_subscriptions(events, channel, &status, lookups);
    Ok(())
}

/// Records each subscriber's new trouble on its Subscription too. Under Knative, Events are all that we can put there.
fn warn_subscriptions(events: &Events, channel: &ChannelObject, status: &ChannelStatus, lookups: &Lookups) {
    let entries = channel.spec.iter().flat_map(|spec| &spec.subscribers);
    for entry in entries.filter(|entry| matches!(lookups.by_uid.get(&entry.uid), Some(Lookup::Found(_)))) {
        let warnings = |status: &ChannelStatus| {
            status
                .subscribers
                .iter()
                .find(|one| one.uid == entry.uid)
                .map(|one| one.health().warnings())
                .unwrap_or_default()
        };
        let known = warnings(&channel.status);
        for warning in warnings(status).into_iter().filter(|warning| !known.contains(warning)) {
            let regarding = ObjectReference {
                api_version: Some(Subscription::api_version(&()).into_owned()),
                kind: Some(Subscription::kind(&()).into_owned()),
                namespace: channel.meta.namespace.clone(),
                name: entry.name.clone(),
                uid: Some(entry.uid.clone()),
                ..ObjectReference::default()
            };
            events.publish(regarding, warning);
        }
    }
}
