//! A rule: which Nodes it picks, and the labels that it gives them.

use std::collections::BTreeMap;

use reconcile_core::labels::check_value;
use regex::{Captures, Regex};
use serde::{Deserialize, Deserializer, de::Error};
use serde_saphyr::Spanned;

use super::{
    conditions::Conditions,
    error::ConfigError,
    section::{EMPTY_CONDITION, not_empty, or_empty},
    selector,
};
use crate::{
    api::{Field, Node},
    label::LabelKey,
    selector::Selector,
};

/// A rule as the file has it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleSpec {
    #[serde(default, deserialize_with = "selector::deserialize")]
    selector: Selector,
    #[serde(default, rename = "match", deserialize_with = "not_empty")]
    patterns: BTreeMap<Field, Spanned<String>>,
    #[serde(default, rename = "where", deserialize_with = "some_conditions")]
    conditions: Conditions,
    labels: BTreeMap<LabelKey, Spanned<Option<String>>>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    /// Where it starts in the file, which is how messages name it.
    pub(crate) line: u64,
    pub(crate) selector: Selector,
    patterns: Vec<(Field, Regex)>,
    conditions: Conditions,
    labels: BTreeMap<String, Vec<Segment>>,
}

/// A part of a label's value.
#[derive(Debug)]
enum Segment {
    Text(String),
    Capture { pattern: usize, group: usize },
}

impl Rule {
    pub(super) fn new(line: u64, spec: RuleSpec) -> Result<Self, ConfigError> {
        let mut patterns = Vec::new();
        for (&field, pattern) in &spec.patterns {
            if pattern.value.is_empty() {
                return Err(ConfigError::at(pattern.referenced.line(), EMPTY_CONDITION));
            }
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
        for (key, template) in spec.labels {
            let at_line = |cause: String| ConfigError::at(template.referenced.line(), cause);
            let text = key.value_or_blank(template.value.as_deref()).map_err(|error| at_line(error.to_string()))?;
            let segments = parse_template(text.trim(), &patterns).map_err(at_line)?;
            labels.insert(key.0, segments);
        }
        Ok(Self { line, selector: spec.selector, patterns, conditions: spec.conditions, labels })
    }

    /// Whether it reads a part of a Node that is cached only on demand.
    pub(super) fn reads_details(&self) -> bool {
        self.conditions.reads_resources() || self.patterns.iter().any(|&(field, _)| field == Field::ProviderId)
    }

    /// Whether it reads something other than labels and the name. A kubelet's certificate fixes only the name.
    pub(super) fn reads_kubelet_report(&self) -> bool {
        !self.conditions.is_empty() || self.patterns.iter().any(|&(field, _)| field != Field::Name)
    }

    /// The keys that it sets.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(String::as_str)
    }

    pub(crate) fn sets(&self, key: &str) -> bool {
        self.labels.contains_key(key)
    }

    /// The labels for a Node that the selector picks, if `where` and every pattern hold too.
    /// Captured text may make a value invalid.
    pub(crate) fn labels_for(&self, node: &Node) -> Option<Vec<(&str, String)>> {
        if !self.conditions.hold_for(node) {
            return None;
        }
        let captures: Vec<Captures> =
            self.patterns.iter().map(|(field, regex)| regex.captures(field.of(node))).collect::<Option<_>>()?;
        let render = |segments: &[Segment]| {
            let texts = segments.iter().map(|segment| match segment {
                Segment::Text(text) => text.as_str(),
                Segment::Capture { pattern, group } => {
                    captures[*pattern].get(*group).map_or("", |found| found.as_str())
                }
            });
            texts.collect()
        };
        Some(self.labels.iter().map(|(key, segments)| (key.as_str(), render(segments))).collect())
    }
}

fn some_conditions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Conditions, D::Error> {
    let conditions: Conditions = or_empty(deserializer)?;
    if conditions.is_empty() { Err(D::Error::custom(EMPTY_CONDITION)) } else { Ok(conditions) }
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
