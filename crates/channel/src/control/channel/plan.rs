//! From a Channel and its children to the writes that they need.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, api::ObjectMeta};
use reconcile_core::{Meta, Object, PackedMap};
use serde::Serialize;
use serde_json::{Value, json};

use super::names::{ManagedMetadata, Names};
use crate::{
    api::{
        Address, ChannelSpec, Check, Delivery, Destination, GoogleAccess, Mode, NotReady, PULL_SUBSCRIPTION_FINALIZER,
        PropagationPolicy, PullSubscription, PullSubscriptionObject, PullSubscriptionSpec, Subscriber, TOPIC_FINALIZER,
        Topic, TopicObject, TopicSpec, current_readiness,
    },
    model::{
        broker::BrokerKind,
        placement::{self, BrokerObject, owning_channel},
    },
};

pub(super) const NOT_OWNED: &str = "NotOwned";

/// Finds an object by name in the Channel's namespace, whoever owns it.
type LookUp<'a, Child> = &'a dyn Fn(&str) -> Option<Arc<Child>>;

pub(super) struct Observed<'a> {
    pub channel: &'a Meta,
    pub spec: &'a ChannelSpec,
    pub owner: OwnerReference,
    pub broker: BrokerKind,
    /// The channel's dead-letter sink, if it names one.
    pub dead_letter_sink: Option<&'a Result<Address, NotReady>>,
    /// The children that it owns.
    pub topics: &'a [Arc<TopicObject>],
    pub pull_subscriptions: &'a [Arc<PullSubscriptionObject>],
    pub topic_named: LookUp<'a, TopicObject>,
    pub pull_subscription_named: LookUp<'a, PullSubscriptionObject>,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub topic: Step<Topic>,
    /// One for each of [`ChannelSpec::all_subscribers`].
    pub subscribers: Vec<Step<PullSubscription>>,
    /// Children that nothing in the spec asks for.
    pub obsolete_topics: Vec<Meta>,
    pub obsolete_pull_subscriptions: Vec<Meta>,
}

/// What one child needs.
#[derive(Debug)]
pub(super) enum Step<Kind> {
    /// No write. The check says whether the child works.
    Keep(Check),
    Create(Box<Kind>),
    Patch(Box<Meta>, Value),
}

pub(super) fn plan(observed: &Observed) -> Plan {
    let id = placement::channel_topic_id(observed.channel);
    let is_the_topic = |topic: &&Arc<TopicObject>| topic.spec.as_ref().is_ok_and(|spec| spec.topic == id);
    let topic = observed.topics.iter().filter(is_the_topic).min_by_key(|topic| topic.meta.is_terminating());
    let topic_exists = topic.is_some_and(|topic| topic.provisioned(observed.broker).is_some());

    let mut unclaimed: BTreeMap<_, _> =
        observed.pull_subscriptions.iter().map(|pull| (&pull.meta.name, pull)).collect();
    let mut subscribers = Vec::new();
    for subscriber in observed.spec.all_subscribers() {
        let names = Names::of_pull_subscription(observed.channel, &subscriber.uid);
        let child = unclaimed.remove(&names.preferred).or_else(|| unclaimed.remove(&names.unique));
        subscribers.push(match (pull_subscription_spec(observed, &subscriber), child) {
            (Err(not_ready), _) => Step::Keep(Err(not_ready)),
            (Ok(wanted), Some(child)) => update_pull_subscription(observed, child, wanted),
            (Ok(wanted), None) if topic_exists => create_pull_subscription(observed, names, wanted),
            (Ok(_), None) => Step::Keep(Err(NotReady::pending("TopicNotReady", "the channel's Topic is not ready"))),
        });
    }

    let other_topics = observed.topics.iter().filter(|other| topic.is_none_or(|topic| !Arc::ptr_eq(topic, other)));
    Plan {
        topic: plan_topic(observed, topic.map(Arc::as_ref), id),
        subscribers,
        obsolete_topics: live(other_topics.map(|topic| &topic.meta)),
        obsolete_pull_subscriptions: live(unclaimed.values().map(|pull| &pull.meta)),
    }
}

/// Those that are not being deleted yet.
pub(super) fn live<'a>(children: impl Iterator<Item = &'a Meta>) -> Vec<Meta> {
    children.filter(|child| !child.is_terminating()).cloned().collect()
}

fn plan_topic(observed: &Observed, child: Option<&TopicObject>, id: String) -> Step<Topic> {
    let managed = ManagedMetadata::of_topic(observed.channel);
    let current = child.and_then(|child| child.spec.as_ref().ok());
    let wanted = TopicSpec {
        topic: id,
        propagation_policy: Some(PropagationPolicy::CreateDelete),
        google: google(&observed.spec.google, current.map(|spec| &spec.google)),
    };
    let Some(child) = child else {
        return match free_name::<Topic, _, _>(Names::of_topic(observed.channel), observed.topic_named) {
            Ok(name) => {
                let metadata = metadata(observed, name, managed, TOPIC_FINALIZER);
                Step::Create(Box::new(Topic { metadata, spec: wanted, status: None }))
            }
            Err(not_ready) => Step::Keep(Err(not_ready)),
        };
    };
    update(child, &wanted, &managed).unwrap_or_else(|| {
        let readiness = current_readiness(&child.meta, child.status.observed_generation, &child.status.conditions);
        let readiness = readiness.filter(|check| check.is_err() || child.provisioned(observed.broker).is_some());
        Step::Keep(readiness.unwrap_or_else(|| Err(not_reported("TopicNotConfigured", "Topic", &child.meta))))
    })
}

/// With both a subscriber and a reply, the subscriber is the transformer and the reply is the sink.
fn pull_subscription_spec(observed: &Observed, subscriber: &Subscriber) -> Result<PullSubscriptionSpec, NotReady> {
    let (transformer, sink) = match (subscriber.address(), subscriber.reply_address()) {
        (transformer, Some(sink)) => (transformer, sink),
        (Some(sink), None) => (None, sink),
        (None, None) => {
            let message = format!("the subscriber {} needs a subscriber URI or a reply URI", subscriber.uid);
            return Err(NotReady::invalid("SubscribersReconcileFailed", message));
        }
    };
    let own = subscriber.delivery.as_ref();
    let dead_letter_sink = match (Delivery::sink_of(own), observed.dead_letter_sink) {
        (Some(own), _) => Some(own.clone()),
        (None, Some(inherited)) => Some(Destination::from(inherited.clone()?)),
        (None, None) => None,
    };
    let delivery = Delivery::effective(own, observed.spec.delivery.as_ref(), dead_letter_sink);
    Ok(PullSubscriptionSpec {
        topic: placement::channel_topic_id(observed.channel),
        sink: sink.into(),
        transformer: transformer.map(Destination::from),
        delivery: delivery.map(|delivery| Delivery { unknown: BTreeMap::new(), ..delivery }),
        google: observed.spec.google.normalized(),
        ..PullSubscriptionSpec::default()
    })
}

fn create_pull_subscription(observed: &Observed, names: Names, spec: PullSubscriptionSpec) -> Step<PullSubscription> {
    match free_name::<PullSubscription, _, _>(names, observed.pull_subscription_named) {
        Ok(name) => {
            let managed = ManagedMetadata::of_pull_subscription(observed.channel, &name);
            let metadata = metadata(observed, name, managed, PULL_SUBSCRIPTION_FINALIZER);
            Step::Create(Box::new(PullSubscription { metadata, spec, status: None }))
        }
        Err(not_ready) => Step::Keep(Err(not_ready)),
    }
}

fn update_pull_subscription(
    observed: &Observed,
    child: &PullSubscriptionObject,
    mut wanted: PullSubscriptionSpec,
) -> Step<PullSubscription> {
    if let Ok(current) = &child.spec {
        // A Channel has no fields for the first three, so they may be tuned on the child.
        wanted = PullSubscriptionSpec {
            ack_deadline: current.ack_deadline.clone(),
            retention_duration: current.retention_duration.clone(),
            retain_acked_messages: current.retain_acked_messages,
            mode: current.mode.filter(|&mode| mode == Mode::default()),
            google: google(&wanted.google, Some(&current.google)),
            ..wanted
        };
    }
    let Object { meta, status, .. } = child;
    update(child, &wanted, &ManagedMetadata::of_pull_subscription(observed.channel, &meta.name)).unwrap_or_else(|| {
        Step::Keep(match current_readiness(meta, status.observed_generation, &status.conditions) {
            Some(Ok(())) if child.provisioned(observed.broker).is_some() => Ok(()),
            Some(Err(not_ready)) => Err(NotReady {
                message: format!("PullSubscription {} is not ready: {}", meta.name, not_ready.message),
                ..not_ready
            }),
            _ => Err(not_reported("PullSubscriptionNotConfigured", "PullSubscription", meta)),
        })
    })
}

/// What a child has, if that means the same as what is wanted.
fn google(wanted: &GoogleAccess, current: Option<&GoogleAccess>) -> GoogleAccess {
    current.filter(|current| current.is_equivalent(wanted)).cloned().unwrap_or_else(|| wanted.normalized())
}

fn not_reported(reason: &str, kind: &str, child: &Meta) -> NotReady {
    NotReady::pending(reason, format!("{kind} {} is not ready", child.name))
}

/// Two Channels may well want one name. Anything else under it is reported, and never touched.
fn free_name<Kind: Resource<DynamicType = ()>, Spec, Status>(
    names: Names,
    find: LookUp<Object<Spec, Status>>,
) -> Result<String, NotReady> {
    let taken = match find(&names.preferred) {
        None => return Ok(names.preferred),
        Some(holder) if owning_channel(&holder.meta).is_none() => names.preferred,
        Some(_) if find(&names.unique).is_none() => return Ok(names.unique),
        Some(_) => names.unique,
    };
    Err(NotReady::blocked(NOT_OWNED, format!("{} {taken} exists, and this Channel does not own it", Kind::kind(&()))))
}

/// The finalizer is there from the start, which saves the child's reconciler a write.
fn metadata(observed: &Observed, name: String, managed: ManagedMetadata, finalizer: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: observed.channel.namespace.clone(),
        labels: Some(managed.labels),
        annotations: Some(managed.annotations).filter(|annotations| !annotations.is_empty()),
        owner_references: Some(vec![observed.owner.clone()]),
        finalizers: Some(vec![finalizer.to_owned()]),
        ..ObjectMeta::default()
    }
}

fn update<Kind, Spec: Serialize + PartialEq, Status>(
    child: &Object<Spec, Status>,
    wanted: &Spec,
    managed: &ManagedMetadata,
) -> Option<Step<Kind>> {
    let has = |present: &PackedMap, wanted: &BTreeMap<String, String>| {
        wanted.iter().all(|(key, value)| present.get(key) == Some(value))
    };
    let marked = has(&child.meta.labels, &managed.labels) && has(&child.meta.annotations, &managed.annotations);
    if child.meta.is_terminating() || (marked && child.spec.as_ref() == Ok(wanted)) {
        return None;
    }
    let patch = json!({
        "metadata": { "labels": managed.labels, "annotations": managed.annotations },
        "spec": replacing(&json!(child.spec.as_ref().ok()), json!(wanted)),
    });
    Some(Step::Patch(Box::new(child.meta.clone()), patch))
}

/// `new` as a merge patch that also removes what only `old` has.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(new)) = (old.as_object(), new.as_object_mut()) {
        for (key, old) in old {
            let slot = new.entry(key).or_insert(Value::Null);
            *slot = replacing(old, slot.take());
        }
    }
    new
}
