//! A rule: which Nodes it picks, and the labels that it gives them.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use reconcile_core::labels::check_value;
use regex::{Captures, Regex};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_saphyr::Spanned;

use super::{error::ConfigError, section::or_empty};
use crate::{
    api::{Field, Node},
    label::{LabelKey, LabelValue},
    selector::Selector,
};

/// A rule as the file has it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleSpec {
    #[serde(default, deserialize_with = "either_selector")]
    selector: Selector,
    #[serde(default, rename = "match", deserialize_with = "or_empty")]
    patterns: BTreeMap<Field, Spanned<String>>,
    labels: BTreeMap<LabelKey, Spanned<Option<String>>>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    /// Where it starts in the file, which is how messages name it.
    pub(crate) line: u64,
    pub(crate) selector: Selector,
    patterns: Vec<(Field, Regex)>,
    labels: BTreeMap<String, Vec<Segment>>,
}

/// A part of a label's value.
#[derive(Debug)]
enum Segment {
    Text(String),
    Capture { pattern: usize, group: usize },
}

impl Rule {
    pub(super) fn new(line: u64, spec: &RuleSpec) -> Result<Self, ConfigError> {
        let mut patterns = Vec::new();
        for (&field, pattern) in &spec.patterns {
            let regex = Regex::new(&pattern.value).map_err(|error| {
                // The last line has the cause; those before it draw the pattern.
                let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                ConfigError::at(
                    pattern.referenced.line(),
                    format!("{:?} is not a regular expression: {cause}", pattern.value),
                )
            })?;
            patterns.push((field, regex));
        }
        let mut labels = BTreeMap::new();
        for (LabelKey(key), template) in &spec.labels {
            let segments = parse_template(template.value.as_deref().unwrap_or_default().trim(), &patterns);
            labels.insert(key.clone(), segments.map_err(|cause| ConfigError::at(template.referenced.line(), cause))?);
        }
        Ok(Self { line, selector: spec.selector.clone(), patterns, labels })
    }

    pub(crate) fn sets(&self, key: &str) -> bool {
        self.labels.contains_key(key)
    }

    /// The labels for a Node that the selector picks: none unless every pattern matches too.
    /// Captured text may make a value invalid.
    pub(crate) fn labels_for(&self, node: &Node) -> Vec<(&str, String)> {
        let captures: Option<Vec<Captures>> =
            self.patterns.iter().map(|(field, regex)| regex.captures(field.of(node))).collect();
        let Some(captures) = captures else { return Vec::new() };
        let render = |segments: &[Segment]| {
            let texts = segments.iter().map(|segment| match segment {
                Segment::Text(text) => text.as_str(),
                Segment::Capture { pattern, group } => {
                    captures[*pattern].get(*group).map_or("", |found| found.as_str())
                }
            });
            texts.collect()
        };
        self.labels.iter().map(|(key, segments)| (key.as_str(), render(segments))).collect()
    }
}

/// Reads `$name`, `${name}`, `$1` and `${1}`. No label holds a `$`, so it needs no escape.
fn parse_template(template: &str, patterns: &[(Field, Regex)]) -> Result<Vec<Segment>, String> {
    let mut parts = template.split('$');
    let start = parts.next().unwrap_or_default();
    let (mut segments, mut sample) = (vec![Segment::Text(start.to_owned())], start.to_owned());
    for part in parts {
        let (name, text) = match part.strip_prefix('{') {
            Some(braced) => braced.split_once('}').ok_or_else(|| format!("{template:?} lacks a closing brace"))?,
            None => part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())),
        };
        segments.extend([find_capture(name, patterns)?, Segment::Text(text.to_owned())]);
        sample.extend(["x", text]);
    }
    match check_value(&sample) {
        Ok(()) => Ok(segments),
        Err(error) if sample == template => Err(error.to_string()),
        Err(error) => Err(format!("{template:?} can never give a label: {error}")),
    }
}

fn find_capture(name: &str, patterns: &[(Field, Regex)]) -> Result<Segment, String> {
    let number = name.parse::<usize>().ok();
    let mut found = patterns.iter().enumerate().filter_map(|(pattern, (_, regex))| {
        let named = || regex.capture_names().position(|candidate| candidate == Some(name));
        let group = number.filter(|&number| number < regex.captures_len()).or_else(named)?;
        Some(Segment::Capture { pattern, group })
    });
    match (found.next(), found.next()) {
        (Some(capture), None) => Ok(capture),
        (None, _) => Err(format!("no pattern under `match` captures ${{{name}}}")),
        (Some(_), Some(_)) => Err(format!("several patterns capture ${{{name}}}; give each group its own name")),
    }
}

/// Takes a selector as kubectl writes it, or as a manifest does.
fn either_selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = Selector;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a selector such as \"env=prod\", or matchLabels and matchExpressions")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Selector, E> {
            text.parse().map_err(E::custom)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Selector, A::Error> {
            let selector = LabelSelector::from(StrictSelector::deserialize(MapAccessDeserializer::new(map))?);
            let requirements = kube::core::Selector::try_from(selector).map_err(de::Error::custom)?;
            Selector::new(requirements).map_err(de::Error::custom)
        }
    }

    deserializer.deserialize_any(Either)
}

/// A `LabelSelector` that refuses unknown fields. k8s-openapi's skips them, so a typo would select every Node.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct StrictSelector {
    match_labels: Option<BTreeMap<String, LabelValue>>,
    match_expressions: Option<Vec<LabelSelectorRequirement>>,
}

impl From<StrictSelector> for LabelSelector {
    fn from(StrictSelector { match_labels, match_expressions }: StrictSelector) -> Self {
        let plain = |labels: BTreeMap<_, LabelValue>| labels.into_iter().map(|(key, value)| (key, value.0)).collect();
        Self { match_labels: match_labels.map(plain), match_expressions }
    }
}
