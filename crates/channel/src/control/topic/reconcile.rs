//! One pass over a Topic.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{Events, Failure, Key, Next, Notice, Outcome};

use super::status::status;
use crate::{
    api::{Check, NotReady, TOPIC_FINALIZER, TopicObject, TopicSpec, is_ready},
    control::{context::Context, identity::Leftover},
    model::{
        broker::{self, BrokerError, Provisioned, TopicName},
        ingress_url::IngressTarget,
        placement::{self, BrokerObject},
    },
};

const FAILED: &str = "TopicReconcileFailed";
const DELETE_FAILED: &str = "TopicDeleteFailed";

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub events: Events,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events } = &*reconciler;
    let topics = &context.state.caches.topics;
    let Some(topic) = topics.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if topic.meta.is_terminating() {
        return finalize(&reconciler, &topic).await;
    }
    topics.set_finalizer(&topic.meta, TOPIC_FINALIZER, true).await?;

    let (running, regarding) = (context.state.broker.kind(), topics.reference(&topic.meta));
    let identity = context.identities.configure(topics, (&*topic).into()).await;
    let provisioned = provision(context, &topic, identity.check()).await;
    let lost = |provisioned| placement::loss_warning(running, topic.recorded_broker(), provisioned, "TopicRecreated");
    if let Some(warning) = provisioned.as_ref().ok().and_then(lost) {
        events.publish(regarding.clone(), warning);
    }
    let faults = Vec::from_iter(provisioned.as_ref().err());
    let warnings = faults.iter().map(|fault| Notice::warning(FAILED, &fault.message));
    events.report(&regarding, identity.warnings(warnings.collect()));

    let url = context.ingress_url.of(&IngressTarget::Topic(key.clone()));
    let mut status = status(&topic, running, &provisioned, url, Timestamp::now());
    identity.record(&mut status, &topic.status.conditions);
    if status != topic.status {
        topics.replace_status(&topic.meta, &status).await?;
        // A Channel's Events tell of its children.
        let became_ready = is_ready(&status.conditions) && !is_ready(&topic.status.conditions);
        if became_ready && context.state.caches.channel_of(&topic.meta).is_none() {
            events.publish(regarding, Notice::normal("TopicReconciled", "the topic is ready"));
        }
    }
    context.state.repairs.check_again(&context.state.repairs.topics, key, &faults)
}

async fn provision(context: &Context, topic: &TopicObject, identity: Check) -> Result<Provisioned, NotReady> {
    let spec = topic.spec.as_ref().map_err(|error| NotReady::invalid(FAILED, error))?;
    placement::check(context.state.broker.kind(), topic.recorded_broker(), &spec.google)?;
    identity?;
    let mut on_broker = placement::topic_of(topic, spec);
    context.state.caches.pin_project(&topic.meta, &mut on_broker);
    match context.state.broker.ensure_topic(&on_broker, spec.creates()).await {
        Ok(provisioned) => {
            if provisioned.created {
                context.state.repairs.topic_created(&on_broker);
            }
            Ok(provisioned)
        }
        Err(error @ BrokerError::TopicMissing) => {
            Err(NotReady::blocked(FAILED, format!("{error}, and propagationPolicy does not allow creating it")))
        }
        Err(error) => Err(placement::broker_failure(FAILED, &error)),
    }
}

async fn finalize(reconciler: &Reconciler, topic: &TopicObject) -> Outcome {
    let Reconciler { context, events } = reconciler;
    if !topic.meta.has_finalizer(TOPIC_FINALIZER) {
        return Ok(Next::OnChange);
    }
    // Another Topic that stands for the same topic may be on a later page.
    if context.state.caches.topics.is_listing() {
        return Err(Failure::Stale("the Topics are being listed".to_owned()));
    }
    let regarding = context.state.caches.topics.reference(&topic.meta);
    if let Some(mut on_broker) = to_delete(context, topic) {
        context.state.caches.pin_project(&topic.meta, &mut on_broker);
        // A Channel outlives its children, so without one the claim to a Channel's topic is forged or restored.
        if context.state.caches.channel_of(&topic.meta).is_none() {
            on_broker.owner.clone_from(&topic.meta.uid);
        }
        let leftover = Leftover::in_project("topic", topic.status.project_id.as_deref(), &on_broker.id);
        if let Some(other) = placement::other_durable_broker(context.state.broker.kind(), topic.recorded_broker()) {
            let note = format!("the topic {} was left on the {other} broker", on_broker.id);
            events.publish(regarding, Notice::warning(DELETE_FAILED, note));
        } else if let Err(error) = context.state.broker.delete_topic(&on_broker).await
            && !context.identities.gives_up(&topic.meta, leftover.as_ref(), &error)
        {
            let fault = NotReady::failed(DELETE_FAILED, error);
            events.report(&regarding, vec![Notice::warning(DELETE_FAILED, &fault.message)]);
            return context.state.repairs.check_again(&context.state.repairs.topics, topic.meta.key(), &[&fault]);
        }
    }
    let released = context.identities.release(&context.state.caches.topics, topic.into(), events).await?;
    context.state.caches.topics.set_finalizer(&released, TOPIC_FINALIZER, false).await?;
    Ok(Next::OnChange)
}

/// The topic that goes with this object, unless another Topic still stands for it.
fn to_delete(context: &Context, topic: &TopicObject) -> Option<broker::Topic> {
    let on_broker = topic.on_broker().filter(|_| topic.spec.as_ref().is_ok_and(TopicSpec::deletes))?;
    let same_id = context.state.caches.topics_by_id.get(&TopicName::from(&on_broker));
    same_id.iter().all(|other| other.meta.is_terminating()).then_some(on_broker)
}
