//! The CRDs: what the derives give, and what they cannot say.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
    ValidationRule,
};
use kube::CustomResourceExt;
use reconcile_core::crd::also_serving;
use serde_json::json;

use super::{Channel, EventPolicy, PullSubscription, Subscription, Topic};

/// A column's name, type and path.
type Column = (&'static str, &'static str, &'static str);

const READY: Column = ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#);
const REASON: Column = ("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#);
const ADDRESS: Column = ("Address", "string", ".status.address.url");
const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");

/// Channel, Topic and PullSubscription, and on request Knative's Subscription and EventPolicy.
pub(crate) fn crds(with_knatives: bool) -> Vec<CustomResourceDefinition> {
    let channel = shaped(Channel::crd(), &[READY, REASON, ADDRESS, AGE], |root| {
        // A channel needs no settings, and most manifests end in a bare `spec:`.
        root.required = None;
        // Knative adds `spec.delivery` with a JSON patch, which fails if there is no spec.
        if let Some(spec) = root.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
            spec.default = Some(JSON(json!({})));
        }
        make_immutable(root, &["project", "orderingKey"]);
    });
    let topic =
        shaped(Topic::crd(), &[READY, REASON, ADDRESS, AGE], |root| make_immutable(root, &["project", "orderingKey"]));
    let pull_subscription =
        shaped(PullSubscription::crd(), &[READY, REASON, AGE], |root| make_immutable(root, &["project"]));
    let [subscription, event_policy] =
        [Subscription::crd(), EventPolicy::crd()].map(|crd| shaped(crd, &[READY, REASON, AGE], |_| ()));
    let knatives = [also_serving(subscription, &["v1beta1"]), event_policy];
    [channel, topic, pull_subscription]
        .map(|crd| also_serving(crd, &["v1beta1"]))
        .into_iter()
        .chain(knatives.into_iter().filter(|_| with_knatives))
        .collect()
}

fn shaped(
    mut crd: CustomResourceDefinition,
    columns: &[Column],
    adjust: impl Fn(&mut JSONSchemaProps),
) -> CustomResourceDefinition {
    let column = |&(name, type_, path): &Column| CustomResourceColumnDefinition {
        name: name.to_owned(),
        type_: type_.to_owned(),
        json_path: path.to_owned(),
        ..CustomResourceColumnDefinition::default()
    };
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.iter().map(column).collect());
        for root in version.schema.iter_mut().filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
            prune_nulls(root);
            default_status(root);
            adjust(root);
        }
    }
    crd
}

/// Gives a new object a status for no generation. kstatus would take one without a status for applied.
fn default_status(root: &mut JSONSchemaProps) {
    if let Some(status) = root.properties.as_mut().and_then(|properties| properties.get_mut("status")) {
        status.default = Some(JSON(json!({ "observedGeneration": -1 })));
    }
}

/// Makes no field nullable. A field that is left blank in YAML is null; the API server then drops it, which
/// is what was meant. A nullable one would be refused by enums and found by `has()`.
fn prune_nulls(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        prune_nulls(item);
    }
    schema.properties.iter_mut().flat_map(BTreeMap::values_mut).for_each(prune_nulls);
}

/// Makes text fields of the spec immutable. A new project would separate a topic from its subscriptions, and a new
/// ordering key would reorder what is stored. The rules are on the root, because one on a field does not run when the
/// field or the spec is added or removed.
fn make_immutable(root: &mut JSONSchemaProps, fields: &[&str]) {
    for field in fields {
        let of = |object| format!("(has({object}.spec) && has({object}.spec.{field}) ? {object}.spec.{field} : '')");
        root.x_kubernetes_validations.get_or_insert_default().push(ValidationRule {
            rule: format!("{} == {}", of("self"), of("oldSelf")),
            message: Some(format!("spec.{field} is immutable")),
            ..ValidationRule::default()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spec_has_a_default_that_knative_would_patch_away() {
        for crd in crds(true) {
            let spec = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            assert!(spec["properties"].is_object() && !spec["properties"].to_string().contains(r#""default":"#));
        }
    }

    #[test]
    fn knatives_kinds_are_left_out_unless_asked_for() {
        let kinds = |with| crds(with).into_iter().map(|crd| crd.spec.names.kind).collect::<Vec<_>>();
        assert_eq!(kinds(false), ["Channel", "Topic", "PullSubscription"]);
        assert_eq!(kinds(true), ["Channel", "Topic", "PullSubscription", "Subscription", "EventPolicy"]);
    }
}
