//! The configuration file, as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::{
    error::ConfigError,
    rule::{Rule, RuleSpec},
    section::or_empty,
};
use crate::{
    api::Labels,
    distribution::DistributionMatch,
    label::{LabelKey, LabelValue},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    #[serde(deserialize_with = "or_empty")]
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(deserialize_with = "or_empty")]
    pub(super) distributions: Vec<DistributionMatch>,
    #[serde(deserialize_with = "or_empty")]
    rules: Vec<Spanned<RuleSpec>>,
}

impl File {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        let options = serde_saphyr::options! { with_snippet: false };
        // Text copied from a web page has no-break spaces, which YAML takes for letters.
        let respaced = str::from_utf8(bytes).map(|text| text.replace('\u{a0}', " "));
        let bytes = respaced.as_ref().map_or(bytes, String::as_bytes);
        // The reader also takes the UTF-16 that Windows tools write.
        let file: Option<Self> = serde_saphyr::from_reader_with_options(bytes, options)
            .map_err(|error| ConfigError::new(error.render_with_formatter(&UserMessageFormatter)))?;
        // An editor that is saving, or a full disk, leaves an empty file. That must not strip every Node.
        file.ok_or_else(|| ConfigError::new("the file is empty; write {} to mean no labels"))
    }

    pub(super) fn static_labels(&self) -> Labels {
        self.labels.iter().map(|(key, value)| (key.0.clone(), value.0.clone())).collect()
    }

    pub(super) fn rules(&self) -> Result<Vec<Rule>, ConfigError> {
        self.rules.iter().map(|rule| Rule::new(rule.referenced.line(), &rule.value)).collect()
    }
}
