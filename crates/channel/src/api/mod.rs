//! The kinds that this controller serves. The doc comments on their fields become the CRDs' descriptions.
//!
//! No field of a spec has a default: Knative patches an entry again and again until it reads back as written.

mod channel;
mod condition;
mod crd;
mod delivery;
mod event_policy;
mod filter;
mod google;
mod options;
mod pull_subscription;
mod size;
mod subscription;
mod topic;

use reconcile_core::Object;

pub(crate) use self::{
    channel::{
        AppliedOptions, BINDER, CHANNEL_FINALIZER, Channel, ChannelSpec, ChannelStatus, Fault, SubscribableStatus,
        Subscriber, SubscriberStatus,
    },
    condition::{Check, Condition, Health, NotReady, Requeue, conditions, current_readiness, is_ready},
    crd::crds,
    delivery::{Address, Delivery, Destination, Reference},
    event_policy::{
        AppliedPolicy, Auth, EventPolicy, EventPolicySpec, EventPolicyStatus, PolicySource, PolicyTarget,
        TargetReference,
    },
    filter::Filter,
    google::GoogleAccess,
    options::{ActionsDone, OPTIONS_ANNOTATION, SubscriberOptions, SubscriberOptionsItem, WhenFull},
    pull_subscription::{
        MAX_ADDRESSABLES, Mode, PULL_SUBSCRIPTION_FINALIZER, PullSubscription, PullSubscriptionSpec,
        PullSubscriptionStatus,
    },
    size::Size,
    subscription::{
        BUS_SUBSCRIPTION_ANNOTATION, PhysicalSubscription, Subscription, SubscriptionSpec, SubscriptionStatus,
        SubscriptionView,
    },
    topic::{PropagationPolicy, TOPIC_FINALIZER, Topic, TopicSpec, TopicStatus},
};

pub(crate) type ChannelObject = Object<ChannelSpec, ChannelStatus>;
pub(crate) type TopicObject = Object<TopicSpec, TopicStatus>;
pub(crate) type PullSubscriptionObject = Object<PullSubscriptionSpec, PullSubscriptionStatus>;
pub(crate) type EventPolicyObject = Object<EventPolicySpec, EventPolicyStatus>;
pub(crate) type SubscriptionObject = Object<SubscriptionView, SubscriptionStatus>;

/// Fields that this version does not know. The schema keeps them, and so do our writes.
type Unknown = std::collections::BTreeMap<String, serde_json::Value>;

/// Reads an object as a cache would hold it.
#[cfg(test)]
pub(crate) fn fixture<T: serde::de::DeserializeOwned>(json: &serde_json::Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}
