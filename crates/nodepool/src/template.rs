//! A pool's spec once it has been checked: what each member is to have.

use std::collections::BTreeSet;

use reconcile_core::{
    PackedMap, Undecodable,
    labels::{self, InvalidLabel},
    reserved::{Access, ReservedKeys},
};

use crate::{
    api::{HOST_NETWORK_KEY, MAX_ANNOTATION_BYTES, Pool, PoolSpec, SET_ONCE_ANNOTATION},
    attributes::{AttributeId, Attributes, InvalidAttribute},
    record::Stored,
    rollout,
};

/// What a pool asks of each member. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Template {
    pub(crate) pool: String,
    pub(crate) attributes: Attributes,
    /// The keys of the taints that only a starting Node gets, and that are never put back.
    pub(crate) set_once: BTreeSet<String>,
    /// Whether the pool has an annotation that is no setting. It may be the list of set-once taints, misspelt.
    pub(crate) has_unknown_setting: bool,
    /// The attributes that a cloud or an autoscaler may also set. Its value is never overwritten.
    pub(crate) if_absent: Vec<AttributeId>,
    pub(crate) host_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoolType {
    Edge,
    Cloud,
}

/// Why a pool cannot be applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidPool {
    #[error(transparent)]
    Undecodable(#[from] Undecodable),
    #[error("the type must be Edge or Cloud, not {0:?}")]
    Type(String),
    #[error("a Cloud pool cannot use hostNetwork")]
    CloudHostNetwork,
    #[error(transparent)]
    Attribute(#[from] InvalidAttribute),
    #[error("the annotations and the record that repeats them take {0} bytes, and a Node holds {MAX_ANNOTATION_BYTES}")]
    TooLarge(usize),
    #[error("{SET_ONCE_ANNOTATION} must list taint keys, separated by commas: {0}")]
    SetOnce(InvalidLabel),
}

/// All that a pool's template depends on, besides its name.
pub(crate) fn inputs(pool: &Pool) -> (&str, i64, &PackedMap) {
    (&pool.meta.uid, pool.meta.generation, &pool.meta.annotations)
}

impl PoolType {
    pub(crate) fn of(spec: &PoolSpec) -> Result<Self, InvalidPool> {
        match spec.r#type.as_str() {
            "" | "Edge" => Ok(Self::Edge),
            "Cloud" => Ok(Self::Cloud),
            other => Err(InvalidPool::Type(other.to_owned())),
        }
    }

    /// The value of the pool's type label.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Edge => "edge",
            Self::Cloud => "cloud",
        }
    }
}

impl Template {
    /// Repeats the checks of our CRD, since the pool may have been stored under one that has none.
    pub(crate) fn of(pool: &Pool, reserved: &ReservedKeys) -> Result<Self, InvalidPool> {
        let spec = pool.spec.as_ref().map_err(Clone::clone)?;
        let host_network = spec.host_network || pool.meta.annotation(HOST_NETWORK_KEY) == Some("true");
        if PoolType::of(spec)? == PoolType::Cloud && host_network {
            return Err(InvalidPool::CloudHostNetwork);
        }

        let attributes = Attributes {
            labels: spec.labels.clone(),
            annotations: spec.annotations.clone(),
            taints: spec.taints.clone(),
        };
        attributes.check(reserved)?;
        let annotations: usize = spec.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        let bytes = annotations + attributes.encode().map_or(0, |record| record.len());
        if bytes > MAX_ANNOTATION_BYTES {
            return Err(InvalidPool::TooLarge(bytes));
        }

        let set_once = parse_keys(pool.meta.annotation(SET_ONCE_ANNOTATION).unwrap_or_default());
        Ok(Self {
            pool: pool.meta.name.clone(),
            has_unknown_setting: rollout::has_unknown_setting(&pool.meta),
            if_absent: attributes
                .entries()
                .map(|(id, _)| id)
                .filter(|id| id.access(reserved) == Access::IfAbsent)
                .collect(),
            attributes,
            set_once: set_once.map_err(InvalidPool::SetOnce)?,
            host_network,
        })
    }

    /// The set-once keys that match no taint. One may be misspelt.
    pub(crate) fn unused_set_once_keys(&self) -> impl Iterator<Item = &String> {
        self.set_once.iter().filter(|&key| !self.attributes.taints.iter().any(|taint| taint.key == *key))
    }
}

fn parse_keys(list: &str) -> Result<BTreeSet<String>, InvalidLabel> {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|key| !key.is_empty())
        .map(|key| labels::check_key(key).map(|()| key.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{EXTRAS_ANNOTATION, POOL_LABEL, RECORD_ANNOTATION};

    fn template(annotations: &Value, spec: &Value) -> Result<Template, InvalidPool> {
        let pool = json!({ "metadata": { "name": "a", "annotations": annotations }, "spec": spec });
        Template::of(&serde_json::from_str(&pool.to_string()).unwrap(), &ReservedKeys::default())
    }

    #[test]
    fn a_spec_that_would_fail_on_every_node_or_hijack_one_is_refused_with_the_cause() {
        let taint = |key: &str, value: &str, effect: &str| json!({ "taints": [{ "key": key, "value": value, "effect": effect }] });
        for (spec, cause) in [
            (json!({ "type": "edge" }), r#"the type must be Edge or Cloud, not "edge""#),
            (json!({ "type": "Cloud", "hostNetwork": true }), "a Cloud pool cannot use hostNetwork"),
            (json!({ "labels": { "a b": "" } }), r#"label a b: "a b" is not a valid key"#),
            (json!({ "labels": { "a": "b c" } }), r#"label a: "b c" is not a valid value"#),
            (json!({ "labels": { "a": 1 } }), "the spec cannot be read"),
            (json!({ "labels": { POOL_LABEL: "b" } }), "label apps.openyurt.io/nodepool: the key is reserved"),
            (json!({ "labels": { "kubernetes.io/hostname": "b" } }), "the key is reserved"),
            (json!({ "annotations": { "a/b/c": "" } }), "annotation a/b/c: "),
            (json!({ "annotations": { RECORD_ANNOTATION: "{}" } }), "the key is reserved"),
            (json!({ "annotations": { "nodelabeler.quintet.internal/a": "{}" } }), "the key is reserved"),
            (json!({ "annotations": { EXTRAS_ANNOTATION: "{}" } }), "the key is reserved"),
            (json!({ "annotations": { "a": "x".repeat(140_000) } }), "a Node holds 262144"),
            (taint("a", "", "Never"), "taint a:Never: the effect must be"),
            (taint("quintet.internal/draining", "", "NoSchedule"), "the key is reserved"),
            (taint("node.kubernetes.io/unreachable", "", "NoExecute"), "belongs to Kubernetes"),
            (taint("node.kubernetes.io/out-of-service", "", "NoSchedule"), "--allow-reserved-keys"),
            (json!({ "labels": { "node-role.kubernetes.io/control-plane": "" } }), "belongs to Kubernetes"),
            (taint("", "", "NoSchedule"), "is not a valid key"),
            (taint("a", "/", "NoSchedule"), "is not a valid value"),
        ] {
            let error = template(&json!({}), &spec).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn annotations_take_upper_case_prefixes_and_any_value() {
        let spec = json!({ "annotations": { "Example.com/Note": "any <text>\n" } });
        assert_eq!(template(&json!({}), &spec).unwrap().attributes.annotations.len(), 1);
    }

    #[test]
    fn host_network_is_also_read_from_the_annotation_of_older_versions() {
        for (value, expected) in [("true", true), ("false", false)] {
            assert_eq!(template(&json!({ HOST_NETWORK_KEY: value }), &json!({})).unwrap().host_network, expected);
        }
    }

    #[test]
    fn set_once_keys_are_separated_by_commas_or_white_space() {
        let spec = json!({ "taints": [{ "key": "a", "effect": "NoSchedule" }] });
        for list in ["a,x.io/b", " a , x.io/b,", "a\r\nx.io/b\r\n"] {
            let template = template(&json!({ SET_ONCE_ANNOTATION: list }), &spec).unwrap();
            assert_eq!(Vec::from_iter(&template.set_once), ["a", "x.io/b"]);
            assert_eq!(template.unused_set_once_keys().collect::<Vec<_>>(), ["x.io/b"]);
        }
        for list in [r#"["a"]"#, "a:NoSchedule"] {
            assert!(matches!(template(&json!({ SET_ONCE_ANNOTATION: list }), &spec), Err(InvalidPool::SetOnce(_))));
        }
    }
}
