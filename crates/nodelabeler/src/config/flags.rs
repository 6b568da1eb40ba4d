//! The flags that say which labels go where.

use std::{collections::BTreeMap, path::PathBuf};

use reconcile_core::reserved::ReservedKeys;
use serde_json::value::RawValue;

use crate::{
    api::Labels,
    label::{LabelError, LabelKey, LabelValue},
    record::Installation,
    selector::Selector,
};

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Flags {
    /// Labels for every Node, as a JSON object or as `k=v,k=v`.
    #[arg(long, global = true, value_name = "LABELS", value_parser = parse_labels)]
    pub(super) node_labels: Option<Labels>,

    /// A YAML file with labels, distributions and rules. It is read again when it changes.
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// Label only the Nodes that match, such as `env=prod,!legacy`. Others lose the labels that we set.
    #[arg(long, global = true, default_value = "", hide_default_value = true, value_name = "SELECTOR")]
    pub(super) node_selector: Selector,

    /// Keys to remove whoever set them, such as those that Kubermatic's labeler left behind.
    #[arg(long, global = true, value_delimiter = ',', value_name = "KEYS", value_parser = parse_key)]
    pub(super) remove_labels: Vec<String>,

    /// The name under which our labels are recorded on each Node. Give each installation its own. Without it:
    /// `default`, or for `plan` and `explain` the only one that the Nodes have records of.
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) installation: Option<Installation>,

    #[command(flatten)]
    pub(super) reserved: ReservedKeys,
}

fn parse_key(text: &str) -> Result<String, LabelError> {
    LabelKey::try_from(text.to_owned()).map(|LabelKey(key)| key)
}

fn parse_labels(text: &str) -> Result<Labels, String> {
    let text = text.trim();
    // Go writes an absent map as `null`.
    let entries = if text.starts_with('{') || text == "null" { json_entries(text)? } else { listed_entries(text)? };
    let mut labels = Labels::new();
    for (key, value) in entries {
        let key = parse_key(&key).map_err(|error| error.to_string())?;
        let LabelValue(value) = value.try_into().map_err(|error| format!("for {key}: {error}"))?;
        if labels.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(format!("{key} has two values"));
        }
    }
    Ok(labels)
}

fn json_entries(text: &str) -> Result<Vec<(String, String)>, String> {
    let object: Option<BTreeMap<String, &RawValue>> =
        serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}"))?;
    // A number or a boolean is taken as it was typed.
    let text_of = |raw: &RawValue| {
        serde_json::from_str::<Option<String>>(raw.get())
            .map_or_else(|_| raw.get().to_owned(), Option::unwrap_or_default)
    };
    Ok(object.into_iter().flatten().map(|(key, raw)| (key, text_of(raw))).collect())
}

fn listed_entries(text: &str) -> Result<Vec<(String, String)>, String> {
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    entries
        .map(|entry| {
            let (key, value) = entry.split_once('=').ok_or_else(|| format!("{entry:?} is not key=value"))?;
            Ok((key.to_owned(), value.to_owned()))
        })
        .collect()
}
