//! The one patch that gives a Node its labels. Pure: no I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};

use reconcile_core::{Meta, labels::NODE_IDENTITY_KEYS};
use serde_json::{Value, json};

use crate::{
    api::Node,
    config::Config,
    record::{Holder, Installation, Record},
    wanted::{self, Wanted},
};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) wanted: Wanted,
    /// The labels to change. `None` removes one.
    pub(crate) changes: BTreeMap<String, Option<String>>,
    /// Those of `changes` that undo a write, ours or another's. Many in a row are a contest.
    pub(crate) repairs: Vec<String>,
    /// The record to write, if it is not the one on the Node.
    pub(crate) record: Option<Record>,
    /// Wanted labels that another writer holds with another value.
    pub(crate) yielded: BTreeMap<String, Holder>,
    /// Keys that are wrong, but paused.
    pub(crate) deferred: BTreeSet<String>,
    /// Why our record could not be read. It then counts as empty, so nothing is removed.
    pub(crate) unreadable_record: Option<String>,
}

/// Plans a Node's labels. Keys in `paused` are left as they are.
pub(crate) fn labels(config: &Config, node: &Node, paused: &BTreeSet<String>) -> Plan {
    converge(&config.installation, &node.meta, paused, |record, others| {
        wanted::labels_for(config, node, record, others)
    })
}

/// Plans the removal of all that `installation` has set.
pub(crate) fn cleanup(installation: &Installation, node: &Meta) -> Plan {
    converge(installation, node, &BTreeSet::new(), |_, _| Wanted::default())
}

fn converge(
    installation: &Installation,
    node: &Meta,
    paused: &BTreeSet<String>,
    decide: impl FnOnce(&Record, &[(Holder, Record)]) -> Wanted,
) -> Plan {
    let (old, unreadable_record) = match installation.record(node) {
        Ok(record) => (record, None),
        Err(error) => (Record::default(), Some(error.to_string())),
    };
    let others = installation.others(node);
    let wanted = decide(&old, &others);

    let mut new = Record::default();
    let (mut changes, mut yielded, mut deferred) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    let keys: BTreeSet<_> = wanted.labels.keys().chain(old.labels.keys()).chain(&wanted.unwanted).collect();
    // Anyone who can edit a Node can write a record, so one may list these.
    for key in keys.into_iter().filter(|key| !NODE_IDENTITY_KEYS.contains(&key.as_str())) {
        let (current, ours, want) =
            (node.label(key), old.labels.get(key).map(String::as_str), wanted.labels.get(key).map(String::as_str));
        let mut dissenters = others
            .iter()
            .filter(|(_, record)| record.labels.get(key).is_some_and(|theirs| Some(theirs.as_str()) != want));
        let rival = dissenters.clone().find(|(holder, _)| *holder != Holder::FormerPool);
        let (value, recorded) = match (rival, want) {
            (None, Some(_)) => (want, want),
            (None, None) if current == ours || wanted.unwanted.contains(key) => (None, None),
            // A pool puts back what it overwrote when it lets go, so we must remember what was ours.
            _ if dissenters.any(|(holder, _)| !matches!(holder, Holder::Installation(_))) => (current, ours),
            _ => (current, None),
        };
        if let (Some((holder, _)), Some(_)) = (rival, want) {
            yielded.insert(key.clone(), holder.clone());
        }
        let recorded = if value == current {
            recorded
        } else if paused.contains(key) {
            deferred.insert(key.clone());
            ours
        } else {
            changes.insert(key.clone(), value.map(str::to_owned));
            recorded
        };
        new.labels.extend(recorded.map(|value| (key.clone(), value.to_owned())));
    }

    let was_written = |key: &&String| node.labels.contains_key(key) || old.labels.contains_key(*key);
    let repairs = changes.keys().filter(was_written).cloned().collect();
    let record = (new != old || unreadable_record.is_some()).then_some(new);
    Plan { wanted, changes, repairs, record, yielded, deferred, unreadable_record }
}

impl Plan {
    /// The merge patch, unless nothing differs. Labels and record change together or not at all.
    pub(crate) fn patch(&self, installation: &Installation) -> Option<Value> {
        let mut metadata = serde_json::Map::new();
        if !self.changes.is_empty() {
            metadata.insert("labels".to_owned(), json!(self.changes));
        }
        if let Some(record) = &self.record {
            metadata.insert("annotations".to_owned(), json!({ installation.annotation(): record.annotation_value() }));
        }
        (!metadata.is_empty()).then(|| json!({ "metadata": metadata }))
    }
}

#[cfg(test)]
mod tests;
