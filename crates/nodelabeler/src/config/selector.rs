//! A rule's `selector`, as kubectl writes it or as a manifest does.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use kube::core::Expression;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{label::LabelValue, selector::Selector};

const EMPTY: &str =
    "an empty selector would match every Node; leave it out to mean that, and quote one that begins with '!'";

/// Reads either form, and refuses one that has no requirement.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    let selector = deserializer.deserialize_any(EitherForm)?;
    if selector == Selector::default() { Err(de::Error::custom(EMPTY)) } else { Ok(selector) }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Selector;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a selector such as \"env=prod\", or matchLabels and matchExpressions")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Selector, E> {
        Err(E::custom(EMPTY))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Selector, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Selector, A::Error> {
        let LabelSelector { match_labels, match_expressions } =
            Deserialize::deserialize(MapAccessDeserializer::new(map))?;
        let mut expressions: Vec<_> =
            match_labels.into_iter().flatten().map(|(key, LabelValue(value))| Expression::Equal(key, value)).collect();
        for requirement in match_expressions.into_iter().flatten() {
            expressions.push(requirement.into_expression().map_err(de::Error::custom)?);
        }
        Selector::new(expressions).map_err(de::Error::custom)
    }
}

/// A `LabelSelector` that refuses unknown fields. k8s-openapi's skips them, so a typo would select every Node.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Option<BTreeMap<String, LabelValue>>,
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Option<Vec<LabelValue>>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    /// Applies the API server's rules on which operators take values.
    fn into_expression(self) -> Result<Expression, String> {
        let Self { key, operator, values } = self;
        let values: BTreeSet<_> = values.into_iter().flatten().map(|LabelValue(value)| value).collect();
        match (operator, values.is_empty()) {
            (Operator::In, false) => Ok(Expression::In(key, values)),
            (Operator::NotIn, false) => Ok(Expression::NotIn(key, values)),
            (Operator::Exists, true) => Ok(Expression::Exists(key)),
            (Operator::DoesNotExist, true) => Ok(Expression::DoesNotExist(key)),
            (Operator::In | Operator::NotIn, true) => Err(format!("for {key}: In and NotIn need values")),
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(format!("for {key}: Exists and DoesNotExist take no values"))
            }
        }
    }
}
