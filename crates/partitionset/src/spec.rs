//! A set's spec, checked: which Shards it selects, and into which combination each one falls.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::Expression;
use reconcile_core::{
    PackedMap,
    labels::{check_key, check_value, holds},
};

use crate::api::{Labels, PartitionSet, PartitionSetSpec};

/// The most dimensions in one set. Each costs a look-up for every Shard, and may cost a metric series.
const MAX_DIMENSIONS: usize = 100;

/// One value for each dimension, in the byte order of their keys. A combination is one wanted Partition.
pub(crate) type Combination = Vec<String>;

/// Why a spec cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidSpec {
    #[error("{0}")]
    Selector(String),
    #[error("{0}")]
    Dimension(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ValidatedSpec {
    dimensions: BTreeSet<String>,
    /// The selector as the user wrote it. Partitions copy it unchanged, because kcp's own controller
    /// deletes any that differ.
    label_selector: LabelSelector,
    selector: Vec<Expression>,
}

/// How one Shard matches a spec.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ShardMatch<'a> {
    Unselected,
    /// Selected, but without these dimensions.
    Skipped(Vec<&'a str>),
    In(Combination),
}

impl ValidatedSpec {
    pub(crate) fn of(set: &PartitionSet) -> Result<Self, InvalidSpec> {
        Self::new(set.spec.as_ref().map_err(|error| InvalidSpec::Selector(error.to_string()))?)
    }

    fn new(spec: &PartitionSetSpec) -> Result<Self, InvalidSpec> {
        let label_selector = spec.shard_selector.clone().unwrap_or_default();
        let selector =
            parse(&label_selector).map_err(|cause| InvalidSpec::Selector(format!("spec.shardSelector: {cause}")))?;

        let invalid = |cause| InvalidSpec::Dimension(format!("spec.dimensions: {cause}"));
        let dimensions: BTreeSet<_> = spec.dimensions.iter().cloned().collect();
        if dimensions.len() > MAX_DIMENSIONS {
            return Err(invalid(format!("{} keys are more than the limit of {MAX_DIMENSIONS}", dimensions.len())));
        }
        dimensions.iter().try_for_each(|key| check_key(key)).map_err(|error| invalid(error.to_string()))?;
        Ok(Self { dimensions, label_selector, selector })
    }

    /// Whether there is anything to tell Partitions apart by. Without it there are none.
    pub(crate) fn has_keys(&self) -> bool {
        !self.dimensions.is_empty() || self.label_selector.match_labels.iter().flatten().next().is_some()
    }

    pub(crate) fn selects_all(&self) -> bool {
        self.selector.is_empty()
    }

    /// The first requirement of the selector that `shard` does not meet.
    pub(crate) fn unmet_requirement(&self, shard: &PackedMap) -> Option<&Expression> {
        self.selector.iter().find(|expression| !holds(expression, |key| shard.get(key)))
    }

    pub(crate) fn match_shard(&self, shard: &PackedMap) -> ShardMatch<'_> {
        if self.unmet_requirement(shard).is_some() {
            return ShardMatch::Unselected;
        }
        let missing_labels =
            || self.dimensions.iter().filter(|&key| !shard.contains_key(key)).map(String::as_str).collect();
        self.combination(|key| shard.get(key)).map_or_else(|| ShardMatch::Skipped(missing_labels()), ShardMatch::In)
    }

    /// The values of the dimensions, if `label` finds them all.
    pub(crate) fn combination<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<Combination> {
        self.dimensions.iter().map(|key| label(key).map(str::to_owned)).collect()
    }

    /// The dimensions, each with its value in `combination`.
    pub(crate) fn dimension_labels(&self, combination: &Combination) -> Labels {
        self.dimensions.iter().cloned().zip(combination.iter().cloned()).collect()
    }

    /// The selector of the combination's Partition.
    pub(crate) fn selector(&self, combination: &Combination) -> LabelSelector {
        let mut selector = self.label_selector.clone();
        selector.match_labels.get_or_insert_default().extend(self.dimension_labels(combination));
        selector.match_expressions.take_if(|expressions| expressions.is_empty());
        selector
    }
}

/// Whether two selectors say the same, in whatever order. Absent equals empty.
pub(crate) fn equivalent(a: &LabelSelector, b: &LabelSelector) -> bool {
    let expressions = |selector: &LabelSelector| -> Result<BTreeSet<_>, _> {
        selector.match_expressions.iter().flatten().map(expression).collect()
    };
    a.match_labels.iter().flatten().eq(b.match_labels.iter().flatten()) && expressions(a) == expressions(b)
}

/// Checks what the API server would check in a selector; kube's conversion alone does not.
fn parse(label_selector: &LabelSelector) -> Result<Vec<Expression>, String> {
    let labels = label_selector.match_labels.iter().flatten().map(|(key, value)| {
        check_key(key).and_then(|()| check_value(value)).map_err(|error| error.to_string())?;
        Ok(Expression::Equal(key.clone(), value.clone()))
    });
    labels.chain(label_selector.match_expressions.iter().flatten().map(expression)).collect()
}

fn expression(
    LabelSelectorRequirement { key, operator, values }: &LabelSelectorRequirement,
) -> Result<Expression, String> {
    let values: BTreeSet<_> = values.iter().flatten().cloned().collect();
    check_key(key)
        .and_then(|()| values.iter().try_for_each(|value| check_value(value)))
        .map_err(|error| error.to_string())?;
    match (operator.as_str(), values.is_empty()) {
        ("In", false) => Ok(Expression::In(key.clone(), values)),
        ("NotIn", false) => Ok(Expression::NotIn(key.clone(), values)),
        ("Exists", true) => Ok(Expression::Exists(key.clone())),
        ("DoesNotExist", true) => Ok(Expression::DoesNotExist(key.clone())),
        ("In" | "NotIn", true) => Err(format!("{operator} on {key:?} needs at least one value")),
        ("Exists" | "DoesNotExist", false) => Err(format!("{operator} on {key:?} takes no values")),
        _ => Err(format!("{operator:?} is not an operator: use In, NotIn, Exists or DoesNotExist")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{labels, selector, set};

    fn refusal(spec: &Value) -> InvalidSpec {
        ValidatedSpec::of(&set(spec)).unwrap_err()
    }

    #[test]
    fn every_legal_label_key_is_accepted() {
        let spec = ValidatedSpec::of(&set(&json!({
            "dimensions": ["topology.kubernetes.io/zone"],
            "shardSelector": {
                "matchLabels": { "node-role.kubernetes.io/worker": "" },
                "matchExpressions": [{ "key": "topology.kubernetes.io/region", "operator": "DoesNotExist", "values": [] }],
            },
        })));
        let shard = labels("topology.kubernetes.io/zone=a node-role.kubernetes.io/worker=");
        assert_eq!(spec.unwrap().match_shard(&shard.into()), ShardMatch::In(vec!["a".to_owned()]));
    }

    #[test]
    fn illegal_dimensions_are_flagged() {
        let too_many: Vec<_> = (0..=MAX_DIMENSIONS).map(|n| format!("key{n}")).collect();
        for (dimensions, cause) in
            [(json!(["region", "%%"]), r#""%%" is not"#), (json!([""]), r#""" is not"#), (json!(too_many), "101 keys")]
        {
            let refusal = refusal(&json!({ "dimensions": dimensions }));
            assert!(matches!(&refusal, InvalidSpec::Dimension(text) if text.contains(cause)), "{refusal:?}");
        }
    }

    #[test]
    fn a_selector_that_the_api_server_would_refuse_is_invalid() {
        let requiring = |key, operator, values| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] });
        for (selector, cause) in [
            (json!({ "matchLabels": { "a b": "c" } }), "not a valid key"),
            (json!({ "matchLabels": { "a": "b,c" } }), "not a valid value"),
            (requiring("a/b/c", "Exists", json!([])), "not a valid key"),
            (requiring("a", "In", json!(["-"])), "not a valid value"),
            (requiring("a", "NotIn", json!([])), "needs at least one value"),
            (requiring("a", "Exists", json!(["b"])), "takes no values"),
            (requiring("a", "Gt", json!(["1"])), "is not an operator"),
            (json!("a=b"), "cannot be read"),
        ] {
            let refusal = refusal(&json!({ "shardSelector": selector }));
            assert!(matches!(&refusal, InvalidSpec::Selector(text) if text.contains(cause)), "{refusal:?}");
        }
    }

    #[test]
    fn order_repeats_and_absence_do_not_tell_selectors_apart() {
        let of = |expressions| selector(&json!({ "matchExpressions": expressions }));
        let (has_a, b_in) = (
            json!({ "key": "a", "operator": "Exists" }),
            |values| json!({ "key": "b", "operator": "In", "values": values }),
        );
        let original = of(json!([has_a, b_in(json!(["1", "2"]))]));

        assert!(equivalent(&original, &of(json!([b_in(json!(["2", "1", "2"])), has_a, has_a]))));
        assert!(!equivalent(&original, &of(json!([has_a, b_in(json!(["1"]))]))));
        assert!(equivalent(&of(json!([])), &selector(&json!({ "matchLabels": {} }))));
        assert!(!equivalent(&of(json!([])), &selector(&json!({ "matchLabels": { "a": "" } }))));
    }
}
