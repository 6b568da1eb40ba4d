//! Which events a list of filters lets through. All of it is pure.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value;

use super::{Attributes, Event, check_name, comparable};
use crate::api;

/// The most comparisons and combinations that one list may hold. Each is evaluated for every event.
const MAX_TERMS: usize = 1000;
/// How deeply filters may be nested.
const MAX_DEPTH: usize = 32;
/// How many attributes one list may name. Each is looked up and decoded for every event.
const MAX_ATTRIBUTES: usize = 64;

/// A valid list of filters, all of which must pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Filters(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Term {
    Compare { comparison: Comparison, attribute: String, value: String },
    All(Vec<Term>),
    Any(Vec<Term>),
    Not(Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Exact,
    Prefix,
    Suffix,
}

/// The attributes of one event. Each is decoded once, as it may be large and be compared a thousand times.
struct Values<'a> {
    attributes: Attributes<'a>,
    decoded: BTreeMap<&'a str, Option<Cow<'a, str>>>,
}

impl<'a> Values<'a> {
    fn get(&mut self, name: &'a str) -> Option<&str> {
        self.decoded.entry(name).or_insert_with(|| self.attributes.get(name)).as_deref()
    }
}

impl Filters {
    /// The error names the place and the cause, as in `filters[1].not.exact: the value of type is empty`.
    pub(crate) fn of(written: &[api::Filter]) -> Result<Self, String> {
        let term = |(index, filter): (usize, &api::Filter)| {
            Term::of(&filter.0).map_err(|error| format!("filters[{index}]{error}"))
        };
        let terms: Vec<_> = written.iter().enumerate().map(term).collect::<Result<_, _>>()?;
        if terms.iter().map(Term::count).sum::<usize>() > MAX_TERMS {
            return Err(format!("filters: at most {MAX_TERMS} comparisons and combinations are allowed"));
        }
        if terms.iter().any(|term| term.depth() > MAX_DEPTH) {
            return Err(format!("filters: at most {MAX_DEPTH} levels of all, any and not are allowed"));
        }
        if terms.iter().flat_map(Term::attributes).collect::<BTreeSet<_>>().len() > MAX_ATTRIBUTES {
            return Err(format!("filters: at most {MAX_ATTRIBUTES} different attributes are allowed"));
        }
        Ok(Self(terms))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, event: &Event) -> bool {
        self.is_empty() || {
            let mut values = Values { attributes: Attributes::of(event), decoded: BTreeMap::new() };
            self.0.iter().all(|term| term.matches(&mut values))
        }
    }
}

impl Term {
    /// Reads one filter. An error starts with the path from there.
    fn of<'a>(filter: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Result<Self, String> {
        let dialects: BTreeMap<_, _> = filter.into_iter().filter(|(_, value)| !value.is_null()).collect();
        let Some((dialect, value)) = dialects.first_key_value() else { return Ok(Self::All(Vec::new())) };
        if dialects.len() > 1 {
            return Err(": a filter has one dialect; combine several with all or any".to_owned());
        }
        let term = match dialect.as_str() {
            "exact" => Self::comparisons(Comparison::Exact, value),
            "prefix" => Self::comparisons(Comparison::Prefix, value),
            "suffix" => Self::comparisons(Comparison::Suffix, value),
            "all" => Self::list(value).map(Self::All),
            "any" => Self::list(value).map(Self::Any),
            "not" => Self::nested(value).map(|term| Self::Not(Box::new(term))),
            _ => Err(": this dialect is not supported; use exact, prefix, suffix, all, any or not".to_owned()),
        };
        term.map_err(|error| format!(".{dialect:.64}{error}"))
    }

    fn nested(filter: &Value) -> Result<Self, String> {
        Self::of(filter.as_object().ok_or(": expected a filter, such as {exact: {type: order.paid}}")?)
    }

    fn list(filters: &Value) -> Result<Vec<Self>, String> {
        let filters = filters.as_array().ok_or(": expected a list of filters")?.iter().enumerate();
        filters.map(|(index, filter)| Self::nested(filter).map_err(|error| format!("[{index}]{error}"))).collect()
    }

    fn comparisons(comparison: Comparison, values: &Value) -> Result<Self, String> {
        let compare = |(name, value): (&String, &Value)| {
            let attribute = name.to_ascii_lowercase();
            check_name(&attribute).map_err(|error| format!(": {error}"))?;
            let value = match value {
                Value::String(text) if !text.is_empty() => comparable(text),
                Value::Bool(_) => value.to_string(),
                // The text of any other number is lost: YAML reads 1.10 as 1.1.
                Value::Number(number) if !number.is_f64() => value.to_string(),
                Value::String(_) | Value::Null => return Err(format!(": the value of {name:.64} is empty")),
                _ => return Err(format!(": the value of {name:.64} must be text; put it in quotes")),
            };
            Ok(Self::Compare { comparison, attribute, value })
        };
        let values = values.as_object().ok_or(": expected attributes and their values, such as {type: order.paid}")?;
        values.iter().map(compare).collect::<Result<_, _>>().map(Self::All)
    }

    fn count(&self) -> usize {
        match self {
            Self::Compare { .. } => 1,
            Self::All(terms) | Self::Any(terms) => terms.iter().map(Self::count).sum::<usize>().max(1),
            Self::Not(term) => 1 + term.count(),
        }
    }

    /// How many combinations lie within one another. The comparisons of one dialect are no level.
    fn depth(&self) -> usize {
        match self {
            Self::Compare { .. } => 0,
            Self::All(terms) if terms.iter().all(|term| matches!(term, Self::Compare { .. })) => 0,
            Self::All(terms) | Self::Any(terms) => 1 + terms.iter().map(Self::depth).max().unwrap_or_default(),
            Self::Not(term) => 1 + term.depth(),
        }
    }

    fn attributes(&self) -> Vec<&str> {
        match self {
            Self::Compare { attribute, .. } => vec![attribute],
            Self::All(terms) | Self::Any(terms) => terms.iter().flat_map(Self::attributes).collect(),
            Self::Not(term) => term.attributes(),
        }
    }

    fn matches<'a>(&'a self, attributes: &mut Values<'a>) -> bool {
        match self {
            Self::Compare { comparison, attribute, value } => {
                attributes.get(attribute).is_some_and(|found| match comparison {
                    Comparison::Exact => found == value,
                    Comparison::Prefix => found.starts_with(value),
                    Comparison::Suffix => found.ends_with(value),
                })
            }
            Self::All(terms) => terms.iter().all(|term| term.matches(attributes)),
            // In Knative an empty list passes, whatever its dialect.
            Self::Any(terms) => terms.is_empty() || terms.iter().any(|term| term.matches(attributes)),
            Self::Not(term) => !term.matches(attributes),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{api::fixture, model::event::Format};

    fn filters(written: &Value) -> Result<Filters, String> {
        Filters::of(&fixture::<Vec<_>>(written))
    }

    fn structured(members: &Value) -> Event {
        let mut body = json!({ "specversion": "1.0", "id": "1", "source": "/shop", "type": "order.paid", "data": 1 });
        json_patch::merge(&mut body, members);
        Event::new([("content-type", &b"application/cloudevents+json"[..])], body.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn each_dialect_answers_as_in_knative() {
        let event = structured(&json!({ "shard": 7, "subject": "größe 1%" }));
        let cases = [
            (json!([]), true),
            (json!([{}, { "any": [] }, { "all": [] }, { "exact": {} }]), true),
            (json!([{ "exact": { "type": "order.paid", "source": "/shop" } }]), true),
            (json!([{ "exact": { "type": "order.paid", "source": "/blog" } }]), false),
            (json!([{ "exact": { "type": "Order.paid" } }]), false),
            (json!([{ "exact": { "Shard": 7, "datacontenttype": "application/json" } }]), true),
            (json!([{ "prefix": { "type": "order." } }, { "suffix": { "subject": "ße 1%" } }]), true),
            (json!([{ "prefix": { "type": "order." } }, { "suffix": { "type": "order." } }]), false),
            (json!([{ "prefix": { "missing": "a" } }]), false),
            (json!([{ "not": { "prefix": { "missing": "a" } } }]), true),
            (json!([{ "any": [{ "exact": { "id": "2" } }, { "all": [{ "exact": { "id": "1" } }] }] }]), true),
            (json!([{ "any": [{ "exact": { "id": "2" } }] }]), false),
        ];
        for (written, passes) in cases {
            for format in [Format::Structured, Format::Binary] {
                assert_eq!(filters(&written).unwrap().matches(&event.in_format(format)), passes, "{written}");
            }
        }
    }

    #[test]
    fn a_filter_that_cannot_be_evaluated_is_named_and_never_skipped() {
        let cases = [
            (json!([{ "cesql": "true" }]), "filters[0].cesql: this dialect is not supported"),
            (json!([{}, { "not": { "exakt": {} } }]), "filters[1].not.exakt: this dialect"),
            (json!([{ "any": [{ "exact": { "type": "" } }] }]), "filters[0].any[0].exact: the value of type is empty"),
            (json!([{ "exact": { "version": 1.10 } }]), "filters[0].exact: the value of version must be text"),
            (json!([{ "exact": { "ce-type": "a" } }]), "filters[0].exact: ce-type is no valid attribute name"),
            (json!([{ "exact": {}, "prefix": {} }]), "filters[0]: a filter has one dialect"),
            (json!([{ "all": {} }]), "filters[0].all: expected a list"),
            (json!([{ "not": [] }]), "filters[0].not: expected a filter"),
            (json!(vec![json!({}); MAX_TERMS + 1]), "filters: at most 1000"),
            (
                json!([(0..=MAX_DEPTH).fold(json!({}), |inner, _| json!({ "not": inner }))]),
                "filters: at most 32 levels",
            ),
            (
                (0..=MAX_ATTRIBUTES).map(|number| json!({ "exact": { format!("a{number}"): "x" } })).collect(),
                "filters: at most 64 different attributes",
            ),
        ];
        for (written, start) in cases {
            let error = filters(&written).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn an_attribute_is_decoded_once_however_often_it_is_compared() {
        let (event, other) = (structured(&json!({ "subject": "größe" })), structured(&json!({})));
        let mut values = Values { attributes: Attributes::of(&event), decoded: BTreeMap::new() };
        values.get("subject");
        values.attributes = Attributes::of(&other);
        assert_eq!(values.get("subject"), Some("größe"));
    }

    /// Short texts from few characters, so that they often match, and among them those that headers encode.
    const TEXT: &str = "(a|é| |%|%20|\n){1,3}";

    fn any_filter() -> impl Strategy<Value = Value> {
        let comparison = ("exact|prefix|suffix", "x|y|missing", TEXT)
            .prop_map(|(dialect, name, value)| json!({ dialect: { name: value } }));
        comparison.prop_recursive(3, 12, 3, |inner| {
            let list = ("all|any", proptest::collection::vec(inner.clone(), 0..3));
            prop_oneof![
                list.prop_map(|(dialect, list)| json!({ dialect: list })),
                inner.prop_map(|filter| json!({ "not": filter })),
            ]
        })
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn binary_and_structured_events_get_the_same_answer(filter in any_filter(), x in TEXT, y in TEXT) {
            let event = structured(&json!({ "x": x, "y": y }));
            let binary = event.in_format(Format::Binary);
            prop_assert_eq!(binary.format(), Format::Binary);
            let (any, own) = (filters(&json!([filter])).unwrap(), filters(&json!([{ "exact": { "x": x } }])).unwrap());
            prop_assert_eq!(any.matches(&event), any.matches(&binary));
            prop_assert!(own.matches(&event) && own.matches(&binary));
        }
    }
}
