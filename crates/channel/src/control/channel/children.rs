//! What a Channel's Topic and PullSubscriptions must look like, and the write that makes one so.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, api::ObjectMeta};
use reconcile_core::{Meta, Object};
use serde::Serialize;
use serde_json::{Value, json};

use super::names::{ManagedMetadata, Names};
use crate::{
    api::{
        Address, Channel, ChannelObject, ChannelSpec, Check, Delivery, Destination, GoogleAccess, MAX_ADDRESSABLES,
        Mode, NotReady, OPTIONS_ANNOTATION, PULL_SUBSCRIPTION_FINALIZER, PropagationPolicy, PullSubscription,
        PullSubscriptionObject, PullSubscriptionSpec, Reference, Subscriber, SubscriberOptions, TOPIC_FINALIZER, Topic,
        TopicObject, TopicSpec, current_readiness,
    },
    model::{
        delivery::done,
        storage::{
            backlogs::Backlog,
            broker::BrokerKind,
            broker_id,
            child::{self, SUBSCRIBER_ANNOTATION, owning_channel},
            placement::{self, BrokerObject},
        },
    },
};

pub(super) const NOT_OWNED: &str = "NotOwned";
pub(super) const INVALID_SUBSCRIBER: &str = "SubscribersReconcileFailed";

/// Finds an object by name in the Channel's namespace, whoever owns it.
pub(super) type FindByName<'a, Child> = &'a dyn Fn(&str) -> Option<Arc<Child>>;

/// What one child needs.
#[derive(Debug)]
pub(super) enum Step<Kind> {
    /// No write. The check says whether the child works.
    Keep(Check),
    Create(Box<Kind>),
    Patch(Box<Patch>),
}

#[derive(Debug)]
pub(super) struct Patch {
    pub seen: Meta,
    pub merge: Value,
    /// The fields of the spec that it changes.
    pub fields: Vec<String>,
}

/// The Channel that the children are for.
pub(super) struct Parent<'a> {
    pub channel: &'a ChannelObject,
    pub spec: &'a ChannelSpec,
    pub owner: OwnerReference,
    pub broker: BrokerKind,
    /// The channel's dead-letter sink, if it names one.
    pub dead_letter_sink: Option<&'a Result<Address, NotReady>>,
}

/// What a Subscription says beyond its entry. The child keeps a copy, for when the Subscription cannot be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct SubscriptionFacts {
    /// The text of its options annotation.
    pub options: Option<String>,
    /// The Kyma Subscription that it delivers for.
    pub on_behalf_of: Option<String>,
    /// The objects that its destinations refer to.
    pub references: Vec<Reference>,
}

impl SubscriptionFacts {
    pub(super) fn kept_by(child: &PullSubscriptionObject) -> Self {
        let spec = child.spec.as_ref().ok();
        Self {
            options: child.meta.annotation(OPTIONS_ANNOTATION).map(str::to_owned),
            on_behalf_of: spec.and_then(|spec| spec.on_behalf_of.clone()),
            references: spec.map(|spec| spec.addressables.clone()).unwrap_or_default(),
        }
    }
}

/// What a subscriber needs of its PullSubscription.
pub(super) struct DesiredSubscriber<'a> {
    pub entry: &'a Subscriber,
    pub options: SubscriberOptions,
    pub subscription: SubscriptionFacts,
    /// Its backlog, if it has one yet.
    pub backlog: Option<&'a Backlog>,
}

impl Parent<'_> {
    pub(super) fn topic(&self, child: Option<&TopicObject>, find: FindByName<TopicObject>) -> Step<Topic> {
        let managed = ManagedMetadata::of_topic(&self.channel.meta);
        let current = child.and_then(|child| child.spec.as_ref().ok());
        let spec = TopicSpec {
            topic: placement::channel_topic_id(self.channel),
            propagation_policy: Some(PropagationPolicy::CreateDelete),
            max_size: self.spec.max_size.clone(),
            ordering_key: self.spec.ordering_key.clone(),
            replay_window: self.spec.replay_window.clone(),
            deduplication_window: self.spec.deduplication_window.clone(),
            google: google(&self.spec.google, current.map(|spec| &spec.google)),
        };
        let Some(child) = child else {
            return match free_name::<Topic, _, _>(Names::of_topic(self.channel), find) {
                Ok(name) => Step::Create(Box::new(Topic {
                    metadata: self.metadata(name, managed, TOPIC_FINALIZER),
                    spec,
                    status: None,
                })),
                Err(not_ready) => Step::Keep(Err(not_ready)),
            };
        };
        if let Some(patch) = self.patch(child, &spec, &managed) {
            return Step::Patch(patch);
        }
        Step::Keep(match current_readiness(&child.meta, child.status.observed_generation, &child.status.conditions) {
            Some(Ok(())) if child.provisioned(self.broker).is_some() => Ok(()),
            Some(Err(not_ready)) => Err(not_ready),
            _ => Err(not_reported("Topic", &child.meta.name)),
        })
    }

    pub(super) fn new_pull_subscription(
        &self,
        desired: &DesiredSubscriber,
        find: FindByName<PullSubscriptionObject>,
    ) -> Result<Step<PullSubscription>, NotReady> {
        // A subscriber whose destinations are not known yet gets a child without any, so that its backlog begins.
        let spec = self.pull_subscription_spec(desired).unwrap_or_else(|_| self.spec_without_destinations(desired));
        let name =
            free_name::<PullSubscription, _, _>(Names::of_pull_subscription(self.channel, &desired.entry.uid), find)?;
        let mut managed = self.pull_subscription_metadata(desired, &name, None);
        // These annotations are set only at creation, as the child keeps them up to date itself.
        let Backlog { replayed_from, discarded_before, .. } = desired.backlog.cloned().unwrap_or_default();
        managed.annotations.extend([(done::REPLAYED_FROM, replayed_from), (done::DISCARDED_BEFORE, discarded_before)]);
        let metadata = self.metadata(name, managed, PULL_SUBSCRIPTION_FINALIZER);
        Ok(Step::Create(Box::new(PullSubscription { metadata, spec, status: None })))
    }

    pub(super) fn pull_subscription(
        &self,
        desired: &DesiredSubscriber,
        child: &PullSubscriptionObject,
    ) -> Result<Step<PullSubscription>, NotReady> {
        let mut spec = self.pull_subscription_spec(desired)?;
        if let Ok(current) = &child.spec {
            // A Channel has no fields for the first three, so they may be tuned on the child.
            spec = PullSubscriptionSpec {
                ack_deadline: current.ack_deadline.clone(),
                retention_duration: current.retention_duration.clone(),
                retain_acked_messages: current.retain_acked_messages,
                mode: current.mode.filter(|&mode| mode == Mode::default()),
                google: google(&spec.google, Some(&current.google)),
                ..spec
            };
        }
        let Object { meta, status, .. } = child;
        if let Some(patch) =
            self.patch(child, &spec, &self.pull_subscription_metadata(desired, &meta.name, Some(&meta.uid)))
        {
            return Ok(Step::Patch(patch));
        }
        match current_readiness(meta, status.observed_generation, &status.conditions) {
            Some(Ok(())) if child.provisioned(self.broker).is_some() => Ok(Step::Keep(Ok(()))),
            Some(Err(not_ready)) => {
                let message = format!("PullSubscription {} is not ready: {}", meta.name, not_ready.message);
                Err(NotReady { message, ..not_ready })
            }
            _ => Err(not_reported("PullSubscription", &meta.name)),
        }
    }

    /// With both a subscriber and a reply, the subscriber is the transformer and the reply is the sink.
    fn pull_subscription_spec(&self, desired: &DesiredSubscriber) -> Result<PullSubscriptionSpec, NotReady> {
        let entry = desired.entry;
        let (transformer, sink) = match (entry.address(), entry.reply_address()) {
            (transformer, Some(sink)) => (transformer, sink),
            (Some(sink), None) => (None, sink),
            (None, None) if entry.managed_by.is_some() => {
                return Err(NotReady::pending(
                    "SubscriberUnresolved",
                    "its Subscription is not resolved yet, and its events wait",
                ));
            }
            (None, None) => {
                let message = format!("the subscriber {} needs a subscriber URI or a reply URI", entry.uid);
                return Err(NotReady::invalid(INVALID_SUBSCRIBER, message));
            }
        };
        let own = entry.delivery.as_deref();
        let dead_letter_sink = match (Delivery::sink_of(own), self.dead_letter_sink) {
            (Some(own), _) => Some(own.clone()),
            (None, Some(inherited)) => Some(Destination::from(inherited.clone()?)),
            (None, None) => None,
        };
        let mut delivery = Delivery::effective(own, self.spec.delivery.as_deref(), dead_letter_sink);
        // Knative leaves out the format when it copies the Channel's settings into an entry.
        if let (Some(delivery), Some(channels)) = (&mut delivery, &self.spec.delivery) {
            delivery.format = delivery.format.take().or_else(|| channels.format.clone());
        }
        Ok(PullSubscriptionSpec {
            sink: sink.into(),
            transformer: transformer.map(Destination::from),
            delivery: delivery.map(|delivery| Delivery { unknown: BTreeMap::new(), ..delivery }.into()),
            addressables: self.addressables(&desired.subscription),
            ..self.spec_without_destinations(desired)
        })
    }

    fn spec_without_destinations(&self, desired: &DesiredSubscriber) -> PullSubscriptionSpec {
        PullSubscriptionSpec {
            topic: placement::channel_topic_id(self.channel),
            options: Some(desired.options.clone()).filter(|options| *options != SubscriberOptions::default()),
            ordering_key: self.spec.ordering_key.clone(),
            on_behalf_of: desired.subscription.on_behalf_of.clone(),
            google: self.spec.google.normalized(),
            ..PullSubscriptionSpec::default()
        }
    }

    /// The objects behind a subscriber's URLs. Services and our own Channels are left out, as their URLs speak for
    /// themselves.
    fn addressables(&self, subscription: &SubscriptionFacts) -> Vec<Reference> {
        let inherited = Delivery::sink_of(self.spec.delivery.as_deref()).and_then(|sink| sink.reference.as_deref());
        let mut addressables = Vec::new();
        for reference in subscription.references.iter().chain(inherited) {
            let group = reference.group_and_version().0;
            if !(group.is_empty() || group == Channel::group(&()) || addressables.contains(reference)) {
                addressables.push(reference.clone());
            }
        }
        // A copy that the child has kept can hold an earlier dead-letter sink too.
        addressables.truncate(MAX_ADDRESSABLES);
        addressables
    }

    fn pull_subscription_metadata(
        &self,
        desired: &DesiredSubscriber,
        name: &str,
        uid: Option<&str>,
    ) -> ManagedMetadata {
        let mut managed = ManagedMetadata::of_pull_subscription(&self.channel.meta, name);
        managed.annotations.insert(SUBSCRIBER_ANNOTATION, desired.entry.name.clone());
        managed.annotations.insert(OPTIONS_ANNOTATION, desired.subscription.options.clone());
        if let Some(Backlog { id, .. }) = desired.backlog
            && Some(id.as_str()) != uid
        {
            let (key, value) = broker_id::annotation(&self.channel.meta.key().sibling(name), id);
            managed.annotations.insert(key, Some(value));
        }
        managed
    }

    /// A new child's metadata. The finalizer is there from the start, which saves the child's reconciler a write.
    fn metadata(&self, name: String, managed: ManagedMetadata, finalizer: &str) -> ObjectMeta {
        let annotations: BTreeMap<_, _> =
            managed.annotations.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        ObjectMeta {
            name: Some(name),
            namespace: self.channel.meta.namespace.clone(),
            labels: Some(managed.labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
            annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
            owner_references: Some(vec![self.owner.clone()]),
            finalizers: Some(vec![finalizer.to_owned()]),
            ..ObjectMeta::default()
        }
    }

    /// The patch that adopts a child and gives it this spec and metadata. `None` if it needs none.
    fn patch<Spec: Serialize + PartialEq, Status>(
        &self,
        child: &Object<Spec, Status>,
        spec: &Spec,
        managed: &ManagedMetadata,
    ) -> Option<Box<Patch>> {
        let is_owned = child.meta.is_owned_by(&self.channel.meta);
        if child.meta.is_terminating() || (is_owned && managed.is_on(&child.meta) && child.spec.as_ref() == Ok(spec)) {
            return None;
        }
        let old = json!(child.spec.as_ref().ok());
        let spec = replacing(&old, json!(spec));
        let changed = spec.as_object().into_iter().flatten().filter(|(field, value)| old[field.as_str()] != **value);
        let fields = changed.map(|(field, _)| format!("spec.{field}")).collect();
        let mut merge =
            json!({ "metadata": { "labels": managed.labels, "annotations": managed.annotations }, "spec": spec });
        if !is_owned {
            let others = child.meta.owner_references.iter().filter(|owner| owner.controller != Some(true));
            merge["metadata"]["ownerReferences"] = json!(others.chain([&self.owner]).collect::<Vec<_>>());
        }
        Some(Box::new(Patch { seen: child.meta.clone(), merge, fields }))
    }
}

/// The reason for a child that has yet to report on its present spec.
pub(super) fn not_reported(kind: &str, name: &str) -> NotReady {
    NotReady::pending(&format!("{kind}NotConfigured"), format!("{kind} {name} is not ready"))
}

/// The child's own Google settings, if they mean the same as those that are wanted.
fn google(wanted: &GoogleAccess, current: Option<&GoogleAccess>) -> GoogleAccess {
    current.filter(|current| current.is_equivalent(wanted)).cloned().unwrap_or_else(|| wanted.normalized())
}

/// The name for a new child. Two Channels may want one name; anything else under it is reported, and never touched.
fn free_name<Kind: Resource<DynamicType = ()>, Spec, Status>(
    names: Names,
    find: FindByName<Object<Spec, Status>>,
) -> Result<String, NotReady> {
    let taken = match find(&names.preferred) {
        None => return Ok(names.preferred),
        Some(holder) if owning_channel(&holder.meta).is_none() && !child::is_labelled(&holder.meta) => names.preferred,
        Some(_) if find(&names.unique).is_none() => return Ok(names.unique),
        Some(_) => names.unique,
    };
    Err(NotReady::blocked(NOT_OWNED, format!("{} {taken} exists, and this Channel does not own it", Kind::kind(&()))))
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
