//! The spec of a Subscription in today's Kyma. Doc comments here become the CRD's descriptions.
//!
//! Kyma's CRD checks none of the rules, so a spec that breaks them is still read, and its status names them.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::topic::{
    spec::{ParsedSpec, TypeList},
    subject::{self, KYMA_PREFIX, MAX_NAME_LEN},
    uri,
};

const MAX_TYPES: usize = 256;
const MAX_IN_FLIGHT: &str = "maxInFlightMessages";
const DEFAULT_MAX_IN_FLIGHT: i64 = 10;
/// The settings of SAP Event Mesh that Kyma checks on every back end, each with the values that it takes.
const EVENT_MESH_SETTINGS: [(&str, &[&str]); 3] =
    [("qos", &["AT_LEAST_ONCE", "AT_MOST_ONCE"]), ("type", &["oauth2"]), ("grantType", &["client_credentials"])];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// v1alpha2: the source of the events, a URI reference. It may be empty with `exact` matching.
    source: Option<String>,
    /// v1alpha2: the types of the events, such as `order.created.v1`.
    types: Option<Vec<String>>,
    /// v1alpha2: `standard`, the default, matches on source and type. With `exact` each type is a whole subject.
    type_matching: Option<String>,
    /// v1alpha2: the URL that events are posted to. Its host is `<service>.<this namespace>.svc.cluster.local`.
    sink: Option<String>,
    /// v1alpha2: `maxInFlightMessages`, by default "10", limits the requests at once for each type; "1" also keeps
    /// events in order. Other keys have no effect.
    config: Option<BTreeMap<String, String>>,
    /// v1alpha2: accepted for existing manifests. It has no effect.
    id: Option<String>,
}

impl Spec {
    /// Whether the Subscription is written in this API.
    pub(super) fn is_given(&self) -> bool {
        self.source.is_some() || self.types.is_some() || self.sink.is_some()
    }

    pub(super) fn parse(self) -> ParsedSpec {
        let (matching, config) = (self.type_matching.unwrap_or_default(), self.config.unwrap_or_default());
        let mut list = TypeList {
            source: self.source.unwrap_or_default(),
            types: self.types.unwrap_or_default(),
            is_exact: matching == "exact",
            violations: Vec::new(),
        };
        let mut subjects = BTreeSet::new();
        let topics = list.types.iter().take(MAX_TYPES).filter_map(|type_| list.topic(type_));
        let topics: Vec<_> = topics.filter(|topic| subjects.insert(subject::of_topic(topic))).collect();

        let max_in_flight = max_in_flight(&config);
        let checks = [
            check_matching(&matching),
            check_source(&list),
            check_types(&list),
            max_in_flight.clone().map(drop),
            check_event_mesh(&config),
        ];
        list.violations = checks.into_iter().filter_map(Result::err).collect();
        if topics.is_empty() && list.violations.is_empty() {
            list.violations.push("spec.types: no event can match, because published types are cleaned".to_owned());
        }
        ParsedSpec {
            topics,
            endpoint: Ok(self.sink.unwrap_or_default().trim().to_owned()),
            max_in_flight: max_in_flight.ok().flatten(),
            timeout: None,
            unknown_fields: Vec::new(),
            v1alpha2: Some(Box::new(list)),
        }
    }
}

fn check_matching(matching: &str) -> Result<(), String> {
    match matching {
        "" | "standard" | "exact" => Ok(()),
        other => Err(format!("spec.typeMatching must be standard or exact, not {:?}", excerpt(other))),
    }
}

fn check_source(TypeList { source, is_exact, .. }: &TypeList) -> Result<(), String> {
    let rule = if source.len() > MAX_NAME_LEN {
        &format!("be at most {MAX_NAME_LEN} bytes")
    } else if !uri::is_reference(source) {
        "be a URI reference, such as shop or /shop/orders"
    } else if !is_exact && subject::clean_source(source).is_empty() {
        "not be empty, nor only characters that cleaning removes, unless typeMatching is exact"
    } else {
        return Ok(());
    };
    Err(format!("spec.source must {rule}"))
}

fn check_types(TypeList { types, is_exact, .. }: &TypeList) -> Result<(), String> {
    if !(1..=MAX_TYPES).contains(&types.len()) {
        return Err(format!("spec.types must have 1 to {MAX_TYPES} types"));
    }
    let mut seen = BTreeSet::new();
    for type_ in types {
        let rule = if !seen.insert(type_) {
            "be listed once"
        } else if type_.len() > MAX_NAME_LEN {
            &format!("be at most {MAX_NAME_LEN} bytes")
        } else if *is_exact && type_.contains(['*', '>']) {
            "not have the wildcards * and >, since each type has a channel of its own; list the types"
        } else if !type_.contains('.') || subject::clean_type(type_).split('.').any(str::is_empty) {
            "have two or more segments joined by dots, none of them empty after cleaning"
        } else if !is_exact && subject::clean_type(type_).starts_with(KYMA_PREFIX) {
            &format!("not begin with {KYMA_PREFIX}, unless typeMatching is exact")
        } else {
            continue;
        };
        return Err(format!("spec.types: {:?} must {rule}", excerpt(type_)));
    }
    Ok(())
}

/// Kyma takes any integer. To NATS, zero and less mean that the consumer has no limit of its own.
fn max_in_flight(config: &BTreeMap<String, String>) -> Result<Option<NonZeroU32>, String> {
    let count = config.get(MAX_IN_FLIGHT).map_or(Ok(DEFAULT_MAX_IN_FLIGHT), |text| text.trim().parse());
    let count = count.map_err(|_| format!(r#"spec.config.{MAX_IN_FLIGHT} must be an integer, such as "10""#))?;
    Ok(u32::try_from(count).ok().and_then(NonZeroU32::new))
}

fn check_event_mesh(config: &BTreeMap<String, String>) -> Result<(), String> {
    for (key, allowed) in EVENT_MESH_SETTINGS {
        if config.get(key).is_some_and(|value| !allowed.contains(&value.as_str())) {
            return Err(format!("spec.config.{key} must be {}", allowed.join(" or ")));
        }
    }
    Ok(())
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::v1alpha2_spec;

    fn violations(changes: &Value) -> String {
        v1alpha2_spec(changes).v1alpha2.unwrap().violations.join("; ")
    }

    #[test]
    fn what_kyma_takes_is_taken() {
        for changes in [
            json!({}),
            json!({ "source": "https://shop.example/a b?100%", "id": "7", "typeMatching": "standard" }),
            json!({ "source": "", "typeMatching": "exact", "types": ["sap.kyma.custom.app.order.paid.v1"] }),
            json!({ "typeMatching": "exact", "types": ["shop.never/matches.v1", "shop.order.v1"] }),
            json!({ "types": ["order*.created>.v1"] }),
            json!({ "config": { "qos": "AT_MOST_ONCE", "type": "oauth2", "grantType": "client_credentials", "a": "" } }),
        ] {
            assert_eq!(violations(&changes), "", "{changes}");
        }
    }

    #[test]
    fn each_broken_rule_is_named() {
        let many: Vec<_> = (0..=MAX_TYPES).map(|number| format!("order.v{number}")).collect();
        for (changes, text) in [
            (json!({ "typeMatching": "Exact" }), r#"standard or exact, not "Exact""#),
            (json!({ "source": "" }), "spec.source must not be empty"),
            (json!({ "source": "/." }), "spec.source must not be empty"),
            (json!({ "source": "100%" }), "URI reference"),
            (json!({ "source": "1:2" }), "URI reference"),
            (json!({ "source": "s".repeat(1025) }), "at most 1024 bytes"),
            (json!({ "types": [] }), "1 to 256 types"),
            (json!({ "types": many }), "1 to 256 types"),
            (json!({ "types": ["a.b", "a.b"] }), r#""a.b" must be listed once"#),
            (json!({ "types": ["order"] }), "two or more segments"),
            (json!({ "types": ["order.*"] }), "none of them empty"),
            (json!({ "types": ["sap.kyma.custom.app.order.paid.v1"] }), "not begin with sap.kyma.custom"),
            (json!({ "types": [" sap.kyma.custom.app.order.paid.v1"] }), "not begin with sap.kyma.custom"),
            (json!({ "typeMatching": "exact", "types": ["shop.*.v1"] }), "wildcards"),
            (json!({ "typeMatching": "exact", "types": ["shop.>"] }), "wildcards"),
            (json!({ "typeMatching": "exact", "types": ["shop.a/b"] }), "no event can match"),
            (json!({ "config": { "maxInFlightMessages": "ten" } }), "must be an integer"),
            (json!({ "source": "", "config": { "qos": "EXACTLY_ONCE" } }), "exact; spec.config.qos must be AT_LEAST"),
        ] {
            assert!(violations(&changes).contains(text), "{text}: {}", violations(&changes));
        }
    }

    #[test]
    fn ten_events_may_be_in_flight_unless_the_config_says_otherwise() {
        for (text, limit) in [(None, 10), (Some("1"), 1), (Some(" 5 "), 5), (Some("0"), 0), (Some("-1"), 0)] {
            let config = text.map(|text| json!({ "maxInFlightMessages": text }));
            assert_eq!(v1alpha2_spec(&json!({ "config": config })).max_in_flight, NonZeroU32::new(limit));
        }
    }

    #[test]
    fn types_that_clean_alike_share_one_topic_so_that_an_event_arrives_once() {
        assert_eq!(v1alpha2_spec(&json!({ "types": ["a/b.v1", "ab.v1", "c.v1"] })).topics.len(), 2);
    }
}
