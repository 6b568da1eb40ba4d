//! One pass over a Topic.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use reconcile_core::{
    Failure, Key, Next, Outcome,
    runtime::{Events, Notice},
};
use tokio::time::sleep;

use super::{
    kept_backlogs,
    plan::{self, Backlog, FAILED, IfMissing, Plan},
    status::{health, status},
};
use crate::{
    api::{Check, Health, NotReady, TOPIC_FINALIZER, TopicObject, is_ready},
    control::{
        cleanup::{Cleanup, TOPIC_DELETE_FAILED},
        context::Context,
        endpoint_status::EndpointStatus,
        finalizer,
    },
    model::{
        access::ingress_url::IngressTarget,
        storage::{
            backlogs,
            broker::{BrokerError, BrokerSubscription, BrokerTopic, Provisioned, TopicName},
            broker_id::{self, SUBSCRIPTION_PREFIX},
            child::{self, SubscriberNames},
            placement::{self, BrokerObject},
        },
    },
    state::State,
};

/// How long the other replicas get to hear that a topic is missing, before it is made again.
const ANNOUNCEMENT_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub events: Events,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events } = &*reconciler;
    let State { caches, broker, repairs, .. } = &*context.state;
    let Some(topic) = caches.topics.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if topic.meta.is_terminating() {
        return finalize(&reconciler, &topic).await;
    }
    match kept_backlogs::time_left(context, &topic).await {
        Some(Duration::ZERO) => return Ok(caches.topics.delete(&topic.meta).await.map(|()| Next::OnChange)?),
        Some(left) => repairs.topics.add_after(key.clone(), left),
        None => {}
    }
    let id = broker_id::annotated(&topic.meta).unwrap_or(&topic.meta.uid);
    let annotation = child::stands_alone(&topic.meta, topic.recorded_broker()).then(|| broker_id::annotation(&key, id));
    let topic = finalizer::add(&caches.topics, topic, TOPIC_FINALIZER, annotation.as_slice()).await?;

    let (channel, regarding) = (caches.channel_of(&topic.meta), caches.topics.reference(&topic.meta));
    let identity = context.identities.configure(&caches.topics, (&*topic).into()).await;
    let plan =
        plan::plan(&topic, channel.as_deref(), broker.running()).and_then(|plan| identity.check().map(|()| plan));
    let plan = plan.map(|plan| Plan { topic: caches.with_shared_settings(plan.topic, &topic.meta), ..plan });
    let provisioned = match &plan {
        Ok(plan) => provision(&context.state, plan).await,
        Err(not_ready) => Err(not_ready.clone()),
    };
    let (mut orphans, mut space) = (Vec::new(), None);
    if let (Ok(plan), Ok(provisioned)) = (&plan, &provisioned) {
        if let Some(warning) =
            placement::loss_warning(broker.kind(), topic.recorded_broker(), provisioned, "TopicRecreated")
        {
            events.publish(regarding.clone(), warning);
        }
        space = space_of(&context.state, &plan.topic).await;
        orphans = find_orphans(&reconciler, &topic, &plan.topic).await;
    }
    let (faults, health) = (Vec::from_iter(provisioned.as_ref().err()), health(&topic, space, &orphans));
    let mut warnings: Vec<_> = faults
        .iter()
        .filter(|fault| !fault.is_pending())
        .map(|fault| Notice::warning(FAILED, &fault.message))
        .collect();
    // A Channel's own Events tell of its health, and of its children becoming ready.
    if channel.is_none() {
        warnings.extend(health.warnings());
    }
    events.report(&regarding, identity.warnings(warnings));

    let has_policies = topic.spec.as_ref().is_ok_and(|spec| !spec.topic.starts_with(broker_id::TOPIC_PREFIX));
    let endpoint =
        EndpointStatus::observe(context, &IngressTarget::Topic(key.clone()), &topic.meta, has_policies).await;
    let mut status = status(&topic, broker.kind(), &provisioned, &health, &endpoint, Timestamp::now());
    identity.record(&mut status, &topic.status.conditions);
    if status != topic.status {
        caches.topics.replace_status(&topic.meta, &status).await?;
        if channel.is_none() && is_ready(&status.conditions) && !is_ready(&topic.status.conditions) {
            events.publish(regarding, Notice::normal("TopicReconciled", "the topic is ready"));
        }
    }
    repairs.check_again(&repairs.topics, key, &faults, !orphans.is_empty())
}

/// The conditions that say how full a topic is. `None` until this process has asked the broker.
async fn space_of(state: &State, topic: &BrokerTopic) -> Option<Health> {
    let level = state.topics.get(&TopicName::from(topic)).level()?;
    Some(level.health(state.holder_at(level, topic).await.as_deref()))
}

async fn provision(State { broker, repairs, topics, .. }: &State, plan: &Plan) -> Result<Provisioned, NotReady> {
    let Plan { topic, if_missing } = plan;
    if *if_missing == IfMissing::Recreate {
        match broker.ensure_topic(topic, false).await {
            Ok(_) => {}
            Err(BrokerError::TopicMissing) => {
                topics.get(&TopicName::from(topic)).subscription_check.note_loss();
                repairs.announce_topic_missing(topic).await;
                sleep(ANNOUNCEMENT_DELAY).await;
            }
            Err(error) => return Err(placement::broker_failure(FAILED, &error)),
        }
    }
    match broker.ensure_topic(topic, *if_missing != IfMissing::Report).await {
        Ok(provisioned) => {
            if provisioned.created {
                repairs.topic_created(topic);
            }
            Ok(provisioned)
        }
        Err(error @ BrokerError::TopicMissing) => {
            Err(NotReady::blocked(FAILED, format!("{error}, and propagationPolicy does not allow creating it")))
        }
        Err(error) => Err(placement::broker_failure(FAILED, &error)),
    }
}

/// The subscriptions of ours that no object names. Their objects may yet be restored, so one is deleted only when it
/// fills the topic.
async fn find_orphans(reconciler: &Reconciler, object: &TopicObject, topic: &BrokerTopic) -> Vec<Backlog> {
    let state = &reconciler.context.state;
    let subscription = |id: &str| BrokerSubscription { topic: topic.clone(), id: id.to_owned() };
    let mut ids = state.broker.list_subscriptions(topic).await.unwrap_or_default();
    ids.sort();
    let known = state.caches.subscriptions_named_on(topic);
    let (named, unnamed): (Vec<_>, Vec<_>) =
        ids.into_iter().partition(|id| id.strip_prefix(SUBSCRIPTION_PREFIX).is_none_or(|id| known.contains(id)));
    let with_backlogs = async |ids: Vec<String>| {
        let mut backlogs = Vec::new();
        for id in ids {
            backlogs.extend(state.broker.backlog(&subscription(&id)).await.map(|events| Backlog { id, events }));
        }
        backlogs
    };
    let orphans = with_backlogs(unnamed).await;
    let is_current = !state.caches.channels.is_listing() && !state.caches.pull_subscriptions.is_listing();
    let is_being_restored = topic.restored && broker_id::wait_left_since(&object.meta, Timestamp::now()).is_some();
    if !orphans.is_empty() && is_current && !is_being_restored && state.is_short_of_space(topic).await {
        let channel = state.caches.channel_of(&object.meta);
        let mut cleanup = cleanup(reconciler, object);
        if let Some(channel) = &channel {
            cleanup.regarding = state.caches.channels.reference(&channel.meta);
        }
        for orphan in plan::blocking_orphans(&orphans, &with_backlogs(named).await) {
            let labels =
                SubscriberNames::new(&object.meta, channel.as_ref().map(|it| &*it.meta.name), &orphan.id, None);
            // A failure is retried, as a Topic with orphans is checked again soon.
            let _ = cleanup.delete_subscription(&subscription(&orphan.id), &labels).await;
        }
    }
    orphans
}

async fn finalize(reconciler: &Reconciler, topic: &TopicObject) -> Outcome {
    let Reconciler { context, events } = reconciler;
    let State { caches, repairs, .. } = &*context.state;
    if !topic.meta.has_finalizer(TOPIC_FINALIZER) {
        return Ok(Next::OnChange);
    }
    // Another Topic that stands for the same topic may be on a later page.
    if caches.topics.is_listing() {
        return Err(Failure::Stale("the Topics are being listed".to_owned()));
    }
    let deleted: Check = match plan::to_delete(topic, caches.channel_of(&topic.meta).as_deref()) {
        Some(on_broker) if !caches.is_topic_needed(&on_broker) => {
            let cleanup = cleanup(reconciler, topic);
            match kept_backlogs::delete(&cleanup, topic, &on_broker).await {
                Ok(()) => cleanup.delete_topic(&on_broker).await,
                failed => failed,
            }
        }
        _ => Ok(()),
    };
    if let Err(fault) = deleted {
        events
            .report(&caches.topics.reference(&topic.meta), vec![Notice::warning(TOPIC_DELETE_FAILED, &fault.message)]);
        return repairs.check_again(&repairs.topics, topic.meta.key(), &[&fault], false);
    }
    let released = context.identities.release(&caches.topics, topic.into(), events).await?;
    caches.topics.set_finalizer(&released, TOPIC_FINALIZER, false).await?;
    Ok(Next::OnChange)
}

fn cleanup<'a>(Reconciler { context, events }: &'a Reconciler, topic: &'a TopicObject) -> Cleanup<'a> {
    let caches = &context.state.caches;
    // The user knows the Channel that was deleted, and not the Topic that has kept its backlogs.
    let regarding = match backlogs::deleted_channel(topic) {
        Some((name, _)) => {
            ObjectReference { name: Some(name.to_owned()), uid: None, ..caches.channels.reference(&topic.meta) }
        }
        None => caches.topics.reference(&topic.meta),
    };
    Cleanup {
        context,
        events,
        object: &topic.meta,
        regarding,
        broker: topic.recorded_broker(),
        project: topic.status.project_id.as_deref(),
    }
}
