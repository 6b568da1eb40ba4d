//! One pass over a PullSubscription.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{
    Key, Next, Outcome,
    runtime::{Events, Notice},
};

use super::{
    destinations::Judge,
    plan::{self, Plan},
    replay,
    status::{Checks, FAILED, Replay, SETTINGS_FAILED, TOKEN_FAILED, health, status},
};
use crate::{
    api::{ChannelObject, Check, NotReady, PULL_SUBSCRIPTION_FINALIZER, PullSubscriptionObject, is_ready},
    control::{
        cleanup::{Cleanup, SUBSCRIPTION_DELETE_FAILED},
        context::Context,
        finalizer,
    },
    model::{
        access::ingress_url::IngressTarget,
        delivery::{done, target::Settings},
        storage::{
            broker::{BrokerError, BrokerSubscription, Provisioned},
            broker_id,
            child::{self, SubscriberNames},
            parked,
            placement::{self, BrokerObject},
        },
    },
    state::State,
};

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub events: Events,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events } = &*reconciler;
    let State { caches, broker, repairs, .. } = &*context.state;
    let cache = &caches.pull_subscriptions;
    let Some(pull) = cache.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if pull.meta.is_terminating() {
        return finalize(&reconciler, &pull).await;
    }
    let stands_alone = child::stands_alone(&pull.meta, pull.recorded_broker());
    let id = stands_alone.then(|| broker_id::annotation(&key, broker_id::of_pull(&pull)));
    let replayed = pull.status.done.replayed_from.clone().map(|from| (done::REPLAYED_FROM, from));
    let annotations: Vec<_> = id.into_iter().chain(replayed).collect();
    let pull = finalizer::add(cache, pull, PULL_SUBSCRIPTION_FINALIZER, &annotations).await?;

    let (channel, regarding) = (caches.channel_of(&pull.meta), cache.reference(&pull.meta));
    let identity = context.identities.configure(cache, (&*pull).into()).await;
    let checks = converge(context, &pull, channel.as_deref(), identity.check()).await;
    if let Ok(provisioned) = &checks.subscribed
        && let Some(warning) =
            placement::loss_warning(broker.kind(), pull.recorded_broker(), provisioned, "SubscriptionRecreated")
    {
        events.publish(regarding.clone(), warning);
    }
    let dead_letter_url = checks.dead_letter_sink.iter().flatten().map(|address| &address.url).next();
    let dead_letter_channel = match dead_letter_url.and_then(|url| context.state.egress.own_target(url)) {
        Some(IngressTarget::Channel(key)) => caches.channels.get(&key),
        _ => None,
    };
    let (faults, is_paused) = (checks.faults(), context.state.options_of(&pull).paused == Some(true));
    let health = health(&pull, &checks, is_paused, dead_letter_channel.as_deref(), Timestamp::now());
    let mut warnings: Vec<_> = faults.iter().map(|(reason, fault)| Notice::warning(reason, &fault.message)).collect();
    // A Channel's own Events tell of its health, and of its children becoming ready.
    if channel.is_none() {
        warnings.extend(health.warnings());
    }
    events.report(&regarding, identity.warnings(warnings));

    let mut status = status(&pull, broker.kind(), &checks, &health, Timestamp::now());
    identity.record(&mut status, &pull.status.conditions);
    if status != pull.status {
        cache.replace_status(&pull.meta, &status).await?;
        if let Some(Replay { from, .. }) = checks.replay {
            events.publish(
                regarding.clone(),
                Notice::normal("Replaying", format!("sending the events since {from} again")),
            );
        }
        if channel.is_none() && is_ready(&status.conditions) && !is_ready(&pull.status.conditions) {
            events.publish(regarding, Notice::normal("PullSubscriptionReconciled", "events are being delivered"));
        }
    }
    let faults: Vec<_> = faults.into_iter().map(|(_, fault)| fault).collect();
    // The cache of Channels may only be behind, and no change to this object would follow.
    let lacks_owner = !stands_alone && channel.is_none();
    repairs.check_again(&repairs.pull_subscriptions, key, &faults, lacks_owner)
}

async fn converge(
    context: &Context,
    pull: &PullSubscriptionObject,
    channel: Option<&ChannelObject>,
    identity: Check,
) -> Checks {
    let (mut checks, broker, mut replay) = (Checks::of(pull), context.state.broker.kind(), None);
    let defaults = &context.state.default_options;
    if let Ok(spec) = &pull.spec {
        Judge { context, pull, spec, channel }.check_all(&mut checks).await;
        match Settings::of(spec, broker, defaults) {
            Ok(settings) => replay = settings.options.pending_replay(pull).zip(Some(settings.options)),
            Err(error) => checks.settings = Err(NotReady::invalid(SETTINGS_FAILED, error)),
        }
    }
    match plan::plan(pull, channel, context.state.broker.running(), defaults).and_then(|plan| identity.map(|()| plan)) {
        Ok(plan) => {
            checks.subscribed = subscribe(&context.state, &plan).await;
            if checks.subscribed.is_ok() {
                checks.parked = count_parked(&context.state, &plan.subscription).await;
            }
            if let Some((from, options)) = replay.filter(|_| checks.subscribed.is_ok()) {
                match Box::pin(replay::make(&context.state, &plan.subscription, from, &options)).await {
                    Ok(replay) => checks.replay = Some(replay),
                    Err(not_ready) => checks.settings = Err(not_ready),
                }
            }
        }
        Err(not_ready) => checks.subscribed = Err(not_ready),
    }
    if checks.settings.is_ok() {
        checks.settings = check_webhook(&context.state, pull, &checks).await;
    }
    checks.tokens = check_tokens(&context.state, pull, &checks).await;
    checks
}

/// How many events are parked, if the broker tells. Their topic gets today's settings, as an earlier one may expire them.
async fn count_parked(state: &State, subscription: &BrokerSubscription) -> Option<u64> {
    if !state.broker.kind().is_bounded() {
        return None;
    }
    let count = state.parked_count(subscription).await?;
    if count > 0 {
        // A failure is retried with the next check of the broker.
        let _ = state.broker.ensure_topic(&parked::subscription(subscription).topic, true).await;
    }
    Some(count)
}

/// Checks that the subscriber's `webhookSecret`, if it has one, can be used for its URL.
async fn check_webhook(State { webhooks, .. }: &State, pull: &PullSubscriptionObject, checks: &Checks) -> Check {
    let Ok(subscriber) = checks.transformer.as_ref().unwrap_or(&checks.sink) else { return Ok(()) };
    webhooks.wait_until_read(pull).await;
    let unusable = |cause| NotReady::blocked("WebhookSecretUnusable", format!("webhookSecret: {cause}"));
    webhooks.get(pull, &subscriber.url).map(drop).map_err(unusable)
}

/// Asks for the tokens that the dispatcher needs. The subscription does not depend on them, so that events wait.
async fn check_tokens(
    State { caches, security, egress, .. }: &State,
    pull: &PullSubscriptionObject,
    checks: &Checks,
) -> Option<Check> {
    let destinations: Vec<_> = checks
        .destinations()
        .flatten()
        .filter(|address| address.audience.is_some() && egress.own_target(&address.url).is_none())
        .collect();
    for &destination in &destinations {
        if let Err(error) = security
            .tokens
            .get(
                caches.channel_of(&pull.meta).as_deref(),
                &pull.meta,
                destination,
                security.features().await.authentication,
            )
            .await
        {
            let audience = destination.audience.as_deref().unwrap_or_default();
            return Some(Err(NotReady::failed(
                TOKEN_FAILED,
                format!("no token for the audience {audience:.253}: {error}"),
            )));
        }
    }
    (!destinations.is_empty()).then_some(Ok(()))
}

async fn subscribe(state: &State, plan: &Plan) -> Result<Provisioned, NotReady> {
    let Plan { subscription, settings, only_if_missing } = plan;
    if *only_if_missing {
        match state.broker.check_subscription(subscription).await {
            Ok(()) => return Ok(Provisioned { created: false, project: subscription.topic.access.project.clone() }),
            Err(BrokerError::SubscriptionMissing) => {}
            Err(error) => return Err(placement::broker_failure(FAILED, &error)),
        }
    }
    state.broker.ensure_subscription(subscription, *settings).await.map_err(|error| {
        if error == BrokerError::TopicMissing {
            state.repairs.topic_changed(&subscription.topic);
        }
        placement::broker_failure(FAILED, &error)
    })
}

async fn finalize(Reconciler { context, events }: &Reconciler, pull: &PullSubscriptionObject) -> Outcome {
    let State { caches, repairs, .. } = &*context.state;
    if !pull.meta.has_finalizer(PULL_SUBSCRIPTION_FINALIZER) {
        return Ok(Next::OnChange);
    }
    let regarding = caches.pull_subscriptions.reference(&pull.meta);
    if let Some(subscription) = plan::to_delete(pull, caches.channel_of(&pull.meta).as_deref())
        && !caches.is_subscription_needed(&subscription)
    {
        let (broker, project) = (pull.recorded_broker(), pull.status.project_id.as_deref());
        let cleanup = Cleanup { context, events, object: &pull.meta, regarding: regarding.clone(), broker, project };
        if let Err(fault) = cleanup.delete_subscription(&subscription, &SubscriberNames::of(&pull.meta)).await {
            events.report(&regarding, vec![Notice::warning(SUBSCRIPTION_DELETE_FAILED, &fault.message)]);
            return repairs.check_again(&repairs.pull_subscriptions, pull.meta.key(), &[&fault], false);
        }
    }
    let released = context.identities.release(&caches.pull_subscriptions, pull.into(), events).await?;
    caches.pull_subscriptions.set_finalizer(&released, PULL_SUBSCRIPTION_FINALIZER, false).await?;
    Ok(Next::OnChange)
}
