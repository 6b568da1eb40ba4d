//! One pass over a PullSubscription.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{Events, Key, Next, Notice, Outcome};

use super::{
    FINALIZER, confined,
    status::{Findings, Resolved, status},
};
use crate::{
    Shared,
    api::{Check, Destination, PullSubscriptionObject, PullSubscriptionSpec, Unmet, is_ready},
    broker::{BrokerError, Provisioned, SubscriptionSettings},
    dispatch::Settings,
    google::Leftover,
    placement::{self, Placed},
};

const FAILED: &str = "SubscriptionReconcileFailed";
const DELETE_FAILED: &str = "SubscriptionDeleteFailed";

pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub events: Events,
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { shared, events } = &*context;
    let cache = &shared.caches.pull_subscriptions;
    let Some(pull) = cache.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if pull.meta.is_terminating() {
        return finalize(&context, &pull).await;
    }
    cache.set_finalizer(&pull.meta, FINALIZER, true).await?;

    let (running, regarding) = (shared.broker.kind(), cache.reference(&pull.meta));
    let identity = shared.identities.configure(cache, (&*pull).into()).await;
    let findings = examine(shared, &pull, identity.check()).await;
    let lost = |made| placement::loss_warning(running, pull.recorded_broker(), made, "SubscriptionRecreated");
    if let Some(warning) = findings.subscribed.as_ref().ok().and_then(lost) {
        events.publish(regarding.clone(), warning);
    }
    let faults = findings.faults();
    let warnings = faults.iter().map(|(reason, fault)| Notice::warning(reason, &fault.message));
    events.report(&regarding, identity.warnings(warnings.collect()));

    let mut status = status(&pull, running, &findings, Timestamp::now());
    identity.record(&mut status, &pull.status.conditions);
    if status != pull.status {
        cache.replace_status(&pull.meta, &status).await?;
        // A Channel's Events tell of its children.
        let became_ready = is_ready(&status.conditions) && !is_ready(&pull.status.conditions);
        if became_ready && shared.caches.channel_of(&pull.meta).is_none() {
            events.publish(regarding, Notice::normal("PullSubscriptionReconciled", "events are being delivered"));
        }
    }
    let faults: Vec<_> = faults.into_iter().map(|(_, fault)| fault).collect();
    shared.repairs.check_again(&shared.repairs.pull_subscriptions, key, &faults)
}

async fn examine(shared: &Shared, pull: &PullSubscriptionObject, identity: Check) -> Findings {
    let not_yet = || Unmet::pending("NotSubscribed", "the rest of the spec must be valid first");
    let spec = match &pull.spec {
        Ok(spec) => spec,
        Err(error) => {
            let sink = Err(Unmet::invalid("InvalidSink", error));
            return Findings {
                sink,
                transformer: None,
                dead_letter_sink: None,
                settings: Ok(()),
                subscribed: Err(not_yet()),
            };
        }
    };
    let resolve = async |destination: Option<Destination>, reason: &str, field: &str| match destination {
        Some(destination) => Some(deliverable(shared, pull, &destination, reason, field).await),
        None => None,
    };
    let settings = Settings::of(spec);
    let mut findings = Findings {
        sink: deliverable(shared, pull, &confined(&spec.sink), "InvalidSink", "the sink").await,
        transformer: resolve(spec.transformer().map(confined), "InvalidTransformer", "the transformer").await,
        dead_letter_sink: resolve(spec.dead_letter_sink().cloned(), "InvalidDeadLetterSink", "the dead-letter sink")
            .await,
        settings: settings.as_ref().map(drop).map_err(|error| Unmet::invalid("DataPlaneReconcileFailed", error)),
        subscribed: Err(not_yet()),
    };
    // A subscription that has never worked must not fill the channel. One that has keeps its backlog.
    if let Ok(settings) = settings
        && (findings.faults().is_empty() || pull.recorded_broker().is_some())
    {
        findings.subscribed = match identity {
            Ok(()) => subscribe(shared, pull, spec, settings.subscription).await,
            Err(unmet) => Err(unmet),
        };
    }
    findings
}

async fn deliverable(
    shared: &Shared,
    pull: &PullSubscriptionObject,
    destination: &Destination,
    reason: &str,
    field: &str,
) -> Resolved {
    let address = shared.resolver.resolve(destination, &pull.meta).await.map_err(|error| error.unmet(reason, field))?;
    match shared.guard.endpoint(&address) {
        Ok(_) => Ok(address),
        Err(error) => Err(Unmet::invalid(reason, format!("cannot deliver to {field}: {error}"))),
    }
}

async fn subscribe(
    shared: &Shared,
    pull: &PullSubscriptionObject,
    spec: &PullSubscriptionSpec,
    settings: SubscriptionSettings,
) -> Result<Provisioned, Unmet> {
    placement::check(shared.broker.kind(), pull.recorded_broker(), &spec.google)?;
    let mut subscription = placement::subscription_of(pull, spec);
    shared.caches.pin_project(&pull.meta, &mut subscription.topic);
    shared.broker.ensure_subscription(&subscription, settings).await.map_err(|error| {
        if error == BrokerError::TopicMissing {
            shared.repairs.topic_missing(&subscription.topic);
        }
        placement::unmet(FAILED, &error)
    })
}

async fn finalize(context: &Context, pull: &PullSubscriptionObject) -> Outcome {
    let Context { shared, events } = context;
    if !pull.meta.has_finalizer(FINALIZER) {
        return Ok(Next::OnChange);
    }
    let regarding = shared.caches.pull_subscriptions.reference(&pull.meta);
    if let Some(mut subscription) = pull.on_broker() {
        shared.caches.pin_project(&pull.meta, &mut subscription.topic);
        let leftover = Leftover::in_project("subscription", pull.status.project_id.as_deref(), &subscription.id);
        if let Some(other) = placement::other_durable_broker(shared.broker.kind(), pull.recorded_broker()) {
            let note = format!("the subscription {} was left on the {other} broker", subscription.id);
            events.publish(regarding, Notice::warning(DELETE_FAILED, note));
        } else if let Err(error) = shared.broker.delete_subscription(&subscription).await
            && !shared.identities.gives_up(&pull.meta, leftover.as_ref(), &error)
        {
            let fault = Unmet::failed(DELETE_FAILED, error);
            events.report(&regarding, vec![Notice::warning(DELETE_FAILED, &fault.message)]);
            return shared.repairs.check_again(&shared.repairs.pull_subscriptions, pull.meta.key(), &[&fault]);
        }
    }
    let released = shared.identities.release(&shared.caches.pull_subscriptions, pull.into(), events).await?;
    shared.caches.pull_subscriptions.set_finalizer(&released, FINALIZER, false).await?;
    Ok(Next::OnChange)
}
