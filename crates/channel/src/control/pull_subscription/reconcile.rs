//! One pass over a PullSubscription.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{Events, Key, Next, Notice, Outcome};

use super::{
    confined,
    status::{Checks, Resolved, status},
};
use crate::{
    api::{
        Check, Destination, NotReady, PULL_SUBSCRIPTION_FINALIZER, PullSubscriptionObject, PullSubscriptionSpec,
        is_ready,
    },
    control::{context::Context, identity::Leftover},
    model::{
        broker::{BrokerError, Provisioned, SubscriptionSettings},
        placement::{self, BrokerObject},
        target::Settings,
    },
};

const FAILED: &str = "SubscriptionReconcileFailed";
const DELETE_FAILED: &str = "SubscriptionDeleteFailed";

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub events: Events,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events } = &*reconciler;
    let cache = &context.state.caches.pull_subscriptions;
    let Some(pull) = cache.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if pull.meta.is_terminating() {
        return finalize(&reconciler, &pull).await;
    }
    cache.set_finalizer(&pull.meta, PULL_SUBSCRIPTION_FINALIZER, true).await?;

    let (running, regarding) = (context.state.broker.kind(), cache.reference(&pull.meta));
    let identity = context.identities.configure(cache, (&*pull).into()).await;
    let checks = examine(context, &pull, identity.check()).await;
    let lost = |made| placement::loss_warning(running, pull.recorded_broker(), made, "SubscriptionRecreated");
    if let Some(warning) = checks.subscribed.as_ref().ok().and_then(lost) {
        events.publish(regarding.clone(), warning);
    }
    let faults = checks.faults();
    let warnings = faults.iter().map(|(reason, fault)| Notice::warning(reason, &fault.message));
    events.report(&regarding, identity.warnings(warnings.collect()));

    let mut status = status(&pull, running, &checks, Timestamp::now());
    identity.record(&mut status, &pull.status.conditions);
    if status != pull.status {
        cache.replace_status(&pull.meta, &status).await?;
        // A Channel's Events tell of its children.
        let became_ready = is_ready(&status.conditions) && !is_ready(&pull.status.conditions);
        if became_ready && context.state.caches.channel_of(&pull.meta).is_none() {
            events.publish(regarding, Notice::normal("PullSubscriptionReconciled", "events are being delivered"));
        }
    }
    let faults: Vec<_> = faults.into_iter().map(|(_, fault)| fault).collect();
    context.state.repairs.check_again(&context.state.repairs.pull_subscriptions, key, &faults)
}

async fn examine(context: &Context, pull: &PullSubscriptionObject, identity: Check) -> Checks {
    let not_yet = || NotReady::pending("NotSubscribed", "the rest of the spec must be valid first");
    let spec = match &pull.spec {
        Ok(spec) => spec,
        Err(error) => {
            let sink = Err(NotReady::invalid("InvalidSink", error));
            return Checks {
                sink,
                transformer: None,
                dead_letter_sink: None,
                settings: Ok(()),
                subscribed: Err(not_yet()),
            };
        }
    };
    let resolve = async |destination: Option<Destination>, reason: &str, field: &str| match destination {
        Some(destination) => Some(deliverable(context, pull, &destination, reason, field).await),
        None => None,
    };
    let settings = Settings::of(spec);
    let mut checks = Checks {
        sink: deliverable(context, pull, &confined(&spec.sink), "InvalidSink", "the sink").await,
        transformer: resolve(spec.transformer().map(confined), "InvalidTransformer", "the transformer").await,
        dead_letter_sink: resolve(spec.dead_letter_sink().cloned(), "InvalidDeadLetterSink", "the dead-letter sink")
            .await,
        settings: settings.as_ref().map(drop).map_err(|error| NotReady::invalid("DataPlaneReconcileFailed", error)),
        subscribed: Err(not_yet()),
    };
    // A subscription that has never worked must not fill the channel. One that has keeps its backlog.
    if let Ok(settings) = settings
        && (checks.faults().is_empty() || pull.recorded_broker().is_some())
    {
        checks.subscribed = match identity {
            Ok(()) => subscribe(context, pull, spec, settings.subscription).await,
            Err(not_ready) => Err(not_ready),
        };
    }
    checks
}

async fn deliverable(
    context: &Context,
    pull: &PullSubscriptionObject,
    destination: &Destination,
    reason: &str,
    field: &str,
) -> Resolved {
    let address =
        context.resolver.resolve(destination, &pull.meta).await.map_err(|error| error.not_ready(reason, field))?;
    match context.egress.endpoint(&address) {
        Ok(_) => Ok(address),
        Err(error) => Err(NotReady::invalid(reason, format!("cannot deliver to {field}: {error}"))),
    }
}

async fn subscribe(
    context: &Context,
    pull: &PullSubscriptionObject,
    spec: &PullSubscriptionSpec,
    settings: SubscriptionSettings,
) -> Result<Provisioned, NotReady> {
    placement::check(context.state.broker.kind(), pull.recorded_broker(), &spec.google)?;
    let mut subscription = placement::subscription_of(pull, spec);
    context.state.caches.pin_project(&pull.meta, &mut subscription.topic);
    context.state.broker.ensure_subscription(&subscription, settings).await.map_err(|error| {
        if error == BrokerError::TopicMissing {
            context.state.repairs.topic_missing(&subscription.topic);
        }
        placement::broker_failure(FAILED, &error)
    })
}

async fn finalize(reconciler: &Reconciler, pull: &PullSubscriptionObject) -> Outcome {
    let Reconciler { context, events } = reconciler;
    if !pull.meta.has_finalizer(PULL_SUBSCRIPTION_FINALIZER) {
        return Ok(Next::OnChange);
    }
    let regarding = context.state.caches.pull_subscriptions.reference(&pull.meta);
    if let Some(mut subscription) = pull.on_broker() {
        context.state.caches.pin_project(&pull.meta, &mut subscription.topic);
        let leftover = Leftover::in_project("subscription", pull.status.project_id.as_deref(), &subscription.id);
        if let Some(other) = placement::other_durable_broker(context.state.broker.kind(), pull.recorded_broker()) {
            let note = format!("the subscription {} was left on the {other} broker", subscription.id);
            events.publish(regarding, Notice::warning(DELETE_FAILED, note));
        } else if let Err(error) = context.state.broker.delete_subscription(&subscription).await
            && !context.identities.gives_up(&pull.meta, leftover.as_ref(), &error)
        {
            let fault = NotReady::failed(DELETE_FAILED, error);
            events.report(&regarding, vec![Notice::warning(DELETE_FAILED, &fault.message)]);
            return context.state.repairs.check_again(
                &context.state.repairs.pull_subscriptions,
                pull.meta.key(),
                &[&fault],
            );
        }
    }
    let released = context.identities.release(&context.state.caches.pull_subscriptions, pull.into(), events).await?;
    context.state.caches.pull_subscriptions.set_finalizer(&released, PULL_SUBSCRIPTION_FINALIZER, false).await?;
    Ok(Next::OnChange)
}
