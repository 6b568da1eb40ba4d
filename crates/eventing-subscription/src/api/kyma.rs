//! Kyma's Subscription and EventActivation. Doc comments here become the CRDs' descriptions.

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{CustomResource, CustomResourceExt};
use reconcile_core::{
    Object,
    condition::{self, ConditionStatus},
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::knative::parse_http_url;
use crate::topic::{BadEndpoint, ParsedSpec, Part, Topic};

pub(crate) const SUBSCRIPTION_FINALIZER: &str = "subscription.finalizers.kyma-project.io";
pub(crate) const ACTIVATION_FINALIZER: &str = "eventactivation.finalizers.kyma-project.io";

pub(crate) const EVENTS_ACTIVATED: &str = "events-activated";
pub(crate) const BINDING_READY: &str = "kn-subscription-ready";
pub(crate) const IS_READY: &str = "is-ready";
pub(crate) const DELIVERING: &str = "Delivering";

/// The syntax of a source or type.
pub(crate) const DOTTED_PATTERN: &str =
    r"^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$";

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
    status = "SubscriptionStatus",
    doc = "Has the events of one source, type and version delivered to an endpoint.",
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.source_id"),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.event_type"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.event_type_version"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="is-ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="is-ready")].reason"#),
    printcolumn(
        name = "Delivering",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Delivering")].status"#
    ),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.endpoint", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub(crate) struct SubscriptionSpec {
    /// The source of the events. An EventActivation in this namespace must name it too.
    #[schemars(length(min = 1, max = Part::Source.max_len()), regex(pattern = DOTTED_PATTERN))]
    source_id: String,
    /// The type of the events, such as `order.created`.
    #[schemars(length(min = 1, max = Part::Type.max_len()), regex(pattern = DOTTED_PATTERN))]
    event_type: String,
    /// The version of the type, such as `v1`.
    #[schemars(length(min = 1, max = Part::Version.max_len()), regex(pattern = "^[a-zA-Z0-9]+$"))]
    event_type_version: String,
    /// The URL that events are posted to.
    #[schemars(length(max = 512), regex(pattern = "^(https?)://.+$"))]
    endpoint: Option<String>,
    /// Accepted for existing manifests. It has no effect.
    include_subscription_name_header: Option<bool>,
}

/// Parses a `v1alpha1` spec. No other code knows that version's shape.
impl<'de> Deserialize<'de> for ParsedSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(flatten)]
            spec: SubscriptionSpec,
            #[serde(flatten)]
            unknown: BTreeMap<String, serde_json::Value>,
        }

        let Fields { spec, unknown } = Fields::deserialize(deserializer)?;
        Ok(Self {
            unknown_fields: unknown.into_keys().collect(),
            topic: Topic::new(&spec.source_id, &spec.event_type, &spec.event_type_version).map_err(Error::custom)?,
            endpoint: match spec.endpoint {
                Some(url) if parse_http_url(url.trim()).is_some() => Ok(url.trim().to_owned()),
                Some(_) => Err(BadEndpoint::Invalid),
                None => Err(BadEndpoint::Missing),
            },
        })
    }
}

/// Whether events are delivered, and if not, why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriptionStatus {
    /// The generation that the conditions speak of.
    pub(crate) observed_generation: Option<i64>,
    /// `events-activated`, `kn-subscription-ready` and `is-ready`; also `Delivering`, where the channel reports it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
}

/// One aspect of a Subscription's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub(crate) type_: String,
    /// Whether it holds.
    pub(crate) status: ConditionStatus,
    /// When the status last changed.
    pub(crate) last_transition_time: Option<Time>,
    /// Why it does not hold, in one word.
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
        self.last_transition_time.as_ref()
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
    /// The source, as Subscriptions give it in `source_id`. Case matters.
    #[schemars(length(min = 1, max = Part::Source.max_len()), regex(pattern = DOTTED_PATTERN))]
    pub(crate) source_id: Option<String>,
    /// A name for people.
    pub(crate) display_name: Option<String>,
}

/// The topic of a Subscription whose spec can be read.
pub(crate) fn topic_of(subscription: &Subscription) -> Option<&Topic> {
    subscription.spec.as_ref().ok().map(|parsed| &parsed.topic)
}

/// Whether the status says that events are delivered, and speaks of the present spec.
pub(crate) fn is_ready(subscription: &Subscription) -> bool {
    let Object { meta, status, .. } = subscription;
    status.observed_generation == Some(meta.generation) && condition::is_true(&status.conditions, IS_READY)
}

pub(crate) fn crds() -> [CustomResourceDefinition; 2] {
    let mut activation = ActivationResource::crd();
    // Kyma takes an EventActivation without a spec.
    for version in &mut activation.spec.versions {
        if let Some(schema) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            schema.required = None;
        }
    }
    [SubscriptionResource::crd(), activation]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endpoint_needs_a_scheme_and_a_host() {
        for (endpoint, read) in [
            (json!("https://user:key@shop.example:8443/in?a=1"), Ok("https://user:key@shop.example:8443/in?a=1")),
            (json!("http://shop "), Ok("http://shop")),
            (json!(null), Err(BadEndpoint::Missing)),
            (json!("http:///path"), Err(BadEndpoint::Invalid)),
            (json!("http://:80"), Err(BadEndpoint::Invalid)),
            (json!("http://two words"), Err(BadEndpoint::Invalid)),
            (json!("ftp://shop"), Err(BadEndpoint::Invalid)),
        ] {
            let spec = json!({ "source_id": "s", "event_type": "t", "event_type_version": "v1", "endpoint": endpoint });
            assert_eq!(ParsedSpec::deserialize(spec).unwrap().endpoint, read.map(str::to_owned), "{endpoint}");
        }
    }
}
