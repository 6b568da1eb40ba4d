//! One pass over a Topic.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{Events, Failure, Key, Next, Notice, Outcome};

use super::{FINALIZER, status::status};
use crate::{
    Shared,
    api::{Check, TopicObject, TopicSpec, Unmet, is_ready},
    broker::{self, BrokerError, Provisioned},
    caches::TopicName,
    google::Leftover,
    ingress::Entrance,
    placement::{self, Placed},
};

const FAILED: &str = "TopicReconcileFailed";
const DELETE_FAILED: &str = "TopicDeleteFailed";

pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub events: Events,
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { shared, events } = &*context;
    let topics = &shared.caches.topics;
    let Some(topic) = topics.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if topic.meta.is_terminating() {
        return finalize(&context, &topic).await;
    }
    topics.set_finalizer(&topic.meta, FINALIZER, true).await?;

    let (running, regarding) = (shared.broker.kind(), topics.reference(&topic.meta));
    let identity = shared.identities.configure(topics, (&*topic).into()).await;
    let provisioned = provision(shared, &topic, identity.check()).await;
    let lost = |provisioned| placement::loss_warning(running, topic.recorded_broker(), provisioned, "TopicRecreated");
    if let Some(warning) = provisioned.as_ref().ok().and_then(lost) {
        events.publish(regarding.clone(), warning);
    }
    let faults = Vec::from_iter(provisioned.as_ref().err());
    let warnings = faults.iter().map(|fault| Notice::warning(FAILED, &fault.message));
    events.report(&regarding, identity.warnings(warnings.collect()));

    let url = shared.ingress_url.of(&Entrance::Topic(key.clone()));
    let mut status = status(&topic, running, &provisioned, url, Timestamp::now());
    identity.record(&mut status, &topic.status.conditions);
    if status != topic.status {
        topics.replace_status(&topic.meta, &status).await?;
        // A Channel's Events tell of its children.
        let became_ready = is_ready(&status.conditions) && !is_ready(&topic.status.conditions);
        if became_ready && shared.caches.channel_of(&topic.meta).is_none() {
            events.publish(regarding, Notice::normal("TopicReconciled", "the topic is ready"));
        }
    }
    shared.repairs.check_again(&shared.repairs.topics, key, &faults)
}

async fn provision(shared: &Shared, topic: &TopicObject, identity: Check) -> Result<Provisioned, Unmet> {
    let spec = topic.spec.as_ref().map_err(|error| Unmet::invalid(FAILED, error))?;
    placement::check(shared.broker.kind(), topic.recorded_broker(), &spec.google)?;
    identity?;
    let mut on_broker = placement::topic_of(topic, spec);
    shared.caches.pin_project(&topic.meta, &mut on_broker);
    match shared.broker.ensure_topic(&on_broker, spec.creates()).await {
        Ok(provisioned) => {
            if provisioned.created {
                shared.repairs.topic_created(&on_broker);
            }
            Ok(provisioned)
        }
        Err(error @ BrokerError::TopicMissing) => {
            Err(Unmet::blocked(FAILED, format!("{error}, and propagationPolicy does not allow creating it")))
        }
        Err(error) => Err(placement::unmet(FAILED, &error)),
    }
}

async fn finalize(context: &Context, topic: &TopicObject) -> Outcome {
    let Context { shared, events } = context;
    if !topic.meta.has_finalizer(FINALIZER) {
        return Ok(Next::OnChange);
    }
    // Another Topic that stands for the same topic may be on a later page.
    if shared.caches.topics.is_listing() {
        return Err(Failure::Stale("the Topics are being listed".to_owned()));
    }
    let regarding = shared.caches.topics.reference(&topic.meta);
    if let Some(mut on_broker) = to_delete(shared, topic) {
        shared.caches.pin_project(&topic.meta, &mut on_broker);
        // A Channel outlives its children, so without one the claim to a Channel's topic is forged or restored.
        if shared.caches.channel_of(&topic.meta).is_none() {
            on_broker.owner.clone_from(&topic.meta.uid);
        }
        let leftover = Leftover::in_project("topic", topic.status.project_id.as_deref(), &on_broker.id);
        if let Some(other) = placement::other_durable_broker(shared.broker.kind(), topic.recorded_broker()) {
            let note = format!("the topic {} was left on the {other} broker", on_broker.id);
            events.publish(regarding, Notice::warning(DELETE_FAILED, note));
        } else if let Err(error) = shared.broker.delete_topic(&on_broker).await
            && !shared.identities.gives_up(&topic.meta, leftover.as_ref(), &error)
        {
            let fault = Unmet::failed(DELETE_FAILED, error);
            events.report(&regarding, vec![Notice::warning(DELETE_FAILED, &fault.message)]);
            return shared.repairs.check_again(&shared.repairs.topics, topic.meta.key(), &[&fault]);
        }
    }
    let released = shared.identities.release(&shared.caches.topics, topic.into(), events).await?;
    shared.caches.topics.set_finalizer(&released, FINALIZER, false).await?;
    Ok(Next::OnChange)
}

/// The topic that goes with this object, unless another Topic still stands for it.
fn to_delete(shared: &Shared, topic: &TopicObject) -> Option<broker::Topic> {
    let on_broker = topic.on_broker().filter(|_| topic.spec.as_ref().is_ok_and(TopicSpec::deletes))?;
    let namesakes = shared.caches.topics_naming.get(&TopicName::from(&on_broker));
    namesakes.iter().all(|other| other.meta.is_terminating()).then_some(on_broker)
}
