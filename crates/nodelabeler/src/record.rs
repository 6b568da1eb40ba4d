//! The annotations that say who set which of a Node's labels.

use std::{fmt, str::FromStr};

use reconcile_core::{Meta, labels::check_key};
use serde::{Deserialize, Serialize};

use crate::api::{Labels, POOL_EXTRAS, POOL_LABEL, POOL_RECORD, RECORD_PREFIX};

/// The label that a pool with `hostNetwork` sets without listing it in its record.
const HOST_NETWORK_LABEL: &str = "nodepool.openyurt.io/hostnetwork";

/// The labels that one writer set. A NodePool's record has this shape too, and more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(default)]
    pub(crate) labels: Labels,
    /// The values that the Node had under those keys before. They are put back when a key is dropped.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) earlier: Labels,
}

/// Names one installation. Each keeps a record of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Installation {
    annotation: String,
}

/// Another writer whose record lists a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Pool(String),
    /// A pool that the Node has left. `nodepool` is about to remove its labels; OpenYurt never does.
    FormerPool,
    Installation(String),
}

impl Record {
    /// Whether it lists this label with this value.
    pub(crate) fn lists(&self, key: &str, value: &str) -> bool {
        self.labels.get(key).is_some_and(|recorded| recorded == value)
    }

    /// The annotation's value. An empty record needs no annotation.
    pub(crate) fn annotation_value(&self) -> Option<String> {
        (!self.labels.is_empty()).then(|| serde_json::to_string(self).unwrap_or_default())
    }
}

/// The Node's labels as they would be if its pool released it. `None` if no pool has set any.
pub(crate) fn labels_without_pool(node: &Meta) -> Option<Labels> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct PoolExtras {
        earlier: Record,
        host_network: bool,
    }

    let mut record: Record =
        node.annotation(POOL_RECORD).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let extras: PoolExtras =
        node.annotation(POOL_EXTRAS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    if extras.host_network {
        record.labels.insert(HOST_NETWORK_LABEL.to_owned(), "true".to_owned());
    }
    if record.labels.is_empty() {
        return None;
    }
    let mut labels = Labels::new();
    for (key, value) in node.labels.iter() {
        let own =
            if record.lists(key, value) { extras.earlier.labels.get(key).cloned() } else { Some(value.to_owned()) };
        labels.extend(own.map(|own| (key.to_owned(), own)));
    }
    Some(labels)
}

impl Installation {
    pub(crate) fn name(&self) -> &str {
        self.annotation.strip_prefix(RECORD_PREFIX).unwrap_or_default()
    }

    /// The key of its record.
    pub(crate) fn annotation(&self) -> &str {
        &self.annotation
    }

    /// What it has set on `node`.
    pub(crate) fn record(&self, node: &Meta) -> serde_json::Result<Record> {
        node.annotation(&self.annotation).map_or_else(|| Ok(Record::default()), serde_json::from_str)
    }

    /// What the others have set on `node`, the pool first. A record that cannot be read claims nothing.
    pub(crate) fn others(&self, node: &Meta) -> Vec<(Owner, Record)> {
        let pool = node.label(POOL_LABEL).filter(|pool| !pool.is_empty());
        let pool = pool.map_or(Owner::FormerPool, |name| Owner::Pool(name.to_owned()));
        let pool = node.annotation(POOL_RECORD).map(|text| (pool, text));
        let installations =
            node.annotations.iter().filter(|&(key, _)| key != self.annotation).filter_map(|(key, text)| {
                Some((Owner::Installation(key.strip_prefix(RECORD_PREFIX)?.to_owned()), text))
            });
        let records = pool.into_iter().chain(installations);
        records.filter_map(|(owner, text)| Some((owner, serde_json::from_str(text).ok()?))).collect()
    }
}

impl Default for Installation {
    fn default() -> Self {
        Self { annotation: format!("{RECORD_PREFIX}default") }
    }
}

impl FromStr for Installation {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let annotation = format!("{RECORD_PREFIX}{}", name.trim());
        match check_key(&annotation) {
            Ok(()) => Ok(Self { annotation }),
            Err(_) => Err("expected 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(name) => write!(f, "NodePool {name}"),
            Self::FormerPool => f.write_str("its former NodePool"),
            Self::Installation(name) => write!(f, "nodelabeler installation {name}"),
        }
    }
}
