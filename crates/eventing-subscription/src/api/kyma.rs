//! Kyma's Subscription and EventActivation. Doc comments here become the CRDs' descriptions.
//!
//! There is no conversion webhook, so both versions of the Subscription have one schema with the fields of both.
//! The fields that an object has, not the version that it is read in, say which API it is written in.

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{CustomResource, CustomResourceExt};
use reconcile_core::{
    Object,
    condition::{self, ConditionStatus},
    crd,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{v1alpha1, v1alpha2};
use crate::topic::{
    Topic,
    spec::{ParsedSpec, TypeList},
    subject::MAX_NAME_LEN,
};

pub(crate) const GROUP: &str = "eventing.kyma-project.io";
pub(crate) const SUBSCRIPTION_FINALIZER: &str = "subscription.finalizers.kyma-project.io";
pub(crate) const V1ALPHA2_FINALIZER: &str = GROUP;
pub(crate) const ACTIVATION_FINALIZER: &str = "eventactivation.finalizers.kyma-project.io";

pub(crate) const EVENTS_ACTIVATED: &str = "events-activated";
pub(crate) const KN_SUBSCRIPTION_READY: &str = "kn-subscription-ready";
pub(crate) const IS_READY: &str = "is-ready";
pub(crate) const SPEC_VALID: &str = "Subscription spec valid";
pub(crate) const ACTIVE: &str = "Subscription active";
pub(crate) const DELIVERING: &str = "Delivering";
pub(crate) const ALL_DELIVERED: &str = "AllDelivered";
pub(crate) const HAS_SPACE: &str = "HasSpace";
pub(crate) const OPTIONS_SUPPORTED: &str = "OptionsSupported";

/// A Subscription as it is cached and planned for.
pub(crate) type Subscription = Object<ParsedSpec, SubscriptionStatus>;
/// An EventActivation as it is cached.
pub(crate) type Activation = Object<ActivationSpec>;

/// The events to receive, and where.
#[expect(clippy::duplicated_attributes, reason = "several columns have the same type")]
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "eventing.kyma-project.io",
    version = "v1alpha1",
    kind = "Subscription",
    root = "SubscriptionResource",
    namespaced,
    shortname = "sub",
    category = "kyma-eventing",
    status = "SubscriptionStatus",
    doc = "Has the events of some types delivered to a URL. It has the fields of v1alpha1 or those of v1alpha2.",
    // A column shows the first match of a union. The API server sees a union of filters only after a space.
    printcolumn(name = "Source", type_ = "string", json_path = ".spec['source_id','source']"),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec['event_type','types']"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.event_type_version"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"), ?(@.type=="Subscription spec valid")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[ ?(@.type=="is-ready"), ?(@.type=="Subscription active"), ?(@.type=="Subscription spec valid")].reason"#
    ),
    printcolumn(
        name = "Delivering",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Delivering")].status"#
    ),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec['endpoint','sink']", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.source) && has(self.types) && has(self.sink)) \
                 || (has(self.source_id) && has(self.event_type) && has(self.event_type_version))",
        "message": "give source, types and sink (v1alpha2), or source_id, event_type and event_type_version (v1alpha1)",
    },
    {
        "rule": "!(has(self.source) || has(self.types) || has(self.sink) || has(self.typeMatching) || has(self.config)) \
                 || !(has(self.source_id) || has(self.event_type) || has(self.event_type_version) \
                 || has(self.endpoint) || has(self.max_inflight) || has(self.push_request_timeout_ms))",
        "message": "the fields of v1alpha1 and v1alpha2 cannot be mixed",
    },
    {
        "rule": "has(self.types) == has(oldSelf.types)",
        "message": "a Subscription cannot change between v1alpha1 and v1alpha2, as its waiting events would not follow; \
                    add one under another name, and delete this one when none wait",
    },
]))]
pub(crate) struct SubscriptionSpec {
    #[serde(flatten)]
    v1alpha1: v1alpha1::Spec,
    #[serde(flatten)]
    v1alpha2: v1alpha2::Spec,
}

impl<'de> Deserialize<'de> for ParsedSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(flatten)]
            v1alpha1: v1alpha1::Spec,
            #[serde(flatten)]
            v1alpha2: v1alpha2::Spec,
            #[serde(flatten)]
            unknown: BTreeMap<String, serde_json::Value>,
        }

        let Fields { v1alpha1, v1alpha2, unknown } = Fields::deserialize(deserializer)?;
        let parsed = if v1alpha2.is_given() { v1alpha2.parse() } else { v1alpha1.parse().map_err(Error::custom)? };
        Ok(Self { unknown_fields: unknown.into_keys().collect(), ..parsed })
    }
}

/// Whether events are delivered, and if not, why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriptionStatus {
    /// The generation that the conditions speak of.
    pub(crate) observed_generation: Option<i64>,
    /// v1alpha1 has `events-activated`, `kn-subscription-ready` and `is-ready`; v1alpha2 has `Subscription spec valid`
    /// and `Subscription active`. Both can have `Delivering`, `AllDelivered`, `HasSpace` and `OptionsSupported`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
    /// v1alpha2: whether an event of each type would be handed to the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ready: Option<bool>,
    /// v1alpha2: the types, as they are matched. Empty while the spec is invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) types: Option<Vec<CleanType>>,
    /// v1alpha2: what serves the types.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) backend: Option<Backend>,
}

/// One of the spec's types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CleanType {
    /// The type as the spec has it.
    pub(crate) original_type: String,
    /// The type after cleaning.
    pub(crate) clean_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Backend {
    /// One for each type that an event can match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) types: Vec<Consumer>,
}

/// What holds the backlog of one type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Consumer {
    /// The type as the spec has it.
    pub(crate) original_type: String,
    /// The name that Kyma gives its consumer. The name of the type's Knative Subscription ends in it.
    pub(crate) consumer_name: String,
}

/// One aspect of a Subscription's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub(crate) type_: String,
    /// Whether it holds.
    pub(crate) status: ConditionStatus,
    /// v1alpha1: when the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_transition_time: Option<Time>,
    /// v1alpha2: when the status last changed.
    #[serde(rename = "lastTransitionTime", skip_serializing_if = "Option::is_none")]
    pub(crate) v1alpha2_transition_time: Option<Time>,
    /// Why it does not hold, in short.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    pub(crate) reason: String,
    /// Why it does not hold, in full.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
}

impl condition::Condition for Condition {
    fn type_(&self) -> &str {
        &self.type_
    }
    fn status(&self) -> ConditionStatus {
        self.status
    }
    fn transition_time(&self) -> Option<&Time> {
        self.last_transition_time.as_ref().or(self.v1alpha2_transition_time.as_ref())
    }
    fn set_transition_time(&mut self, time: Time) {
        self.last_transition_time = Some(time);
    }
}

/// The source to open up.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "applicationconnector.kyma-project.io",
    version = "v1alpha1",
    kind = "EventActivation",
    root = "ActivationResource",
    namespaced,
    shortname = "ea",
    doc = "Lets the Subscriptions of its namespace receive the events of one source.",
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.sourceId"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ActivationSpec {
    /// The source, as its events spell it. Case matters.
    #[schemars(length(min = 1, max = MAX_NAME_LEN))]
    pub(crate) source_id: Option<String>,
    /// A name for people.
    pub(crate) display_name: Option<String>,
}

/// The topics of a Subscription. One whose spec cannot be read has none.
pub(crate) fn topics_of(subscription: &Subscription) -> &[Topic] {
    subscription.spec.as_ref().map_or(&[], |parsed| &parsed.topics)
}

/// The types of a Subscription that is written in `v1alpha2`.
pub(crate) fn type_list(subscription: &Subscription) -> Option<&TypeList> {
    subscription.spec.as_ref().ok()?.v1alpha2.as_deref()
}

/// The finalizer that Kyma gives a Subscription of this API, so that either controller can release the other's.
pub(crate) fn finalizer_of(subscription: &Subscription) -> &'static str {
    if type_list(subscription).is_some() { V1ALPHA2_FINALIZER } else { SUBSCRIPTION_FINALIZER }
}

/// Whether the status says that events are delivered, and does not speak of an earlier spec.
pub(crate) fn is_ready(subscription: &Subscription) -> bool {
    let Object { meta, status, .. } = subscription;
    match status.ready {
        // Kyma's own CRD drops `observedGeneration`.
        Some(ready) => ready && status.observed_generation.is_none_or(|observed| observed == meta.generation),
        None => status.observed_generation == Some(meta.generation) && condition::is_true(&status.conditions, IS_READY),
    }
}

pub(crate) fn crds() -> [CustomResourceDefinition; 2] {
    let mut activation = ActivationResource::crd();
    // Kyma takes an EventActivation without a spec.
    for version in &mut activation.spec.versions {
        if let Some(schema) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            schema.required = None;
        }
    }
    // Both versions have one schema, so the stored one can stay `v1alpha1`, and no object needs a migration.
    [crd::also_serving(SubscriptionResource::crd(), &["v1alpha2"]), activation]
}
