//! The configuration file, as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::{error::ConfigError, rule::RuleSpec, section::or_empty};
use crate::{
    api::Labels,
    distribution::DistributionMatch,
    label::{LabelKey, LabelValue},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    #[serde(deserialize_with = "or_empty")]
    labels: BTreeMap<LabelKey, Spanned<Option<LabelValue>>>,
    #[serde(deserialize_with = "or_empty")]
    pub(super) distributions: Vec<DistributionMatch>,
    #[serde(deserialize_with = "or_empty")]
    pub(super) rules: Vec<Spanned<RuleSpec>>,
}

impl File {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        // YAML reads an unquoted `!legacy` as a tag on an empty value.
        let options = serde_saphyr::options! { with_snippet: false, reject_unsupported_tags: true };
        // Text copied from a web page has no-break spaces, which YAML takes for letters.
        let respaced = str::from_utf8(bytes).map(|text| text.replace('\u{a0}', " "));
        let mut bytes = respaced.as_ref().map_or(bytes, String::as_bytes);
        // The reader also takes the UTF-16 that Windows tools write.
        let documents = serde_saphyr::read_with_options(&mut bytes, options).collect::<Result<Vec<Option<Self>>, _>>();
        let documents = documents.map_err(|error| {
            let message = error.render_with_formatter(&UserMessageFormatter);
            let hint = if message.contains("tag `") { "; quote a value that begins with '!'" } else { "" };
            ConfigError::new(message + hint)
        })?;
        let mut files = documents.into_iter().flatten();
        match (files.next(), files.next()) {
            (Some(file), None) => Ok(file),
            // An editor that is saving, or a full disk, leaves an empty file. That must not strip every Node.
            (None, _) => Err(ConfigError::new("the file is empty; write {} to mean no labels")),
            (Some(_), Some(_)) => Err(ConfigError::new("the file has more than one document; join them into one")),
        }
    }

    pub(super) fn static_labels(&self) -> Result<Labels, ConfigError> {
        let mut labels = Labels::new();
        for (key, Spanned { value, referenced, .. }) in &self.labels {
            let value = key.value_or_blank(value.as_ref().map(LabelValue::as_str));
            labels.insert(key.0.clone(), value.map_err(|error| ConfigError::at(referenced.line(), error))?.to_owned());
        }
        Ok(labels)
    }
}
