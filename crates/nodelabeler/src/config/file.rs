//! The configuration file, as it is written.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer};
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::{
    label::{LabelKey, LabelValue},
    rule::{Rule, WrittenRule},
};
use crate::api::Labels;

/// What is wrong with the configuration, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(super) struct Mistake(String);

impl Mistake {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub(super) fn at(line: u64, message: impl fmt::Display) -> Self {
        Self(format!("line {line}: {message}"))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    #[serde(deserialize_with = "or_empty")]
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(deserialize_with = "or_empty")]
    pub(super) distributions: Vec<DistributionMatch>,
    #[serde(deserialize_with = "or_empty")]
    rules: Vec<Spanned<WrittenRule>>,
}

/// The user's own entry in the table of distributions.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DistributionMatch {
    /// In lower case.
    #[serde(deserialize_with = "search_text")]
    pub(crate) contains: String,
    pub(crate) value: LabelValue,
}

impl File {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Mistake> {
        let options = serde_saphyr::options! { with_snippet: false };
        // Text copied from a web page has no-break spaces, which YAML takes for letters.
        let respaced = str::from_utf8(bytes).map(|text| text.replace('\u{a0}', " "));
        let bytes = respaced.as_ref().map_or(bytes, String::as_bytes);
        // The reader also takes the UTF-16 that Windows tools write.
        let file: Option<Self> = serde_saphyr::from_reader_with_options(bytes, options)
            .map_err(|error| Mistake::new(error.render_with_formatter(&UserMessageFormatter)))?;
        // An editor that is saving, or a full disk, leaves an empty file. That must not strip every Node.
        file.ok_or_else(|| Mistake::new("the file is empty; write {} to mean no labels"))
    }

    pub(super) fn static_labels(&self) -> Labels {
        self.labels.iter().map(|(key, value)| (key.0.clone(), value.0.clone())).collect()
    }

    pub(super) fn rules(&self) -> Result<Vec<Rule>, Mistake> {
        self.rules.iter().map(|rule| Rule::new(rule.referenced.line(), &rule.value)).collect()
    }
}

/// A heading with all its entries commented out is an empty section.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn search_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?.trim().to_lowercase();
    if text.is_empty() {
        Err(serde::de::Error::custom("an empty `contains` would match every image"))
    } else {
        Ok(text)
    }
}
