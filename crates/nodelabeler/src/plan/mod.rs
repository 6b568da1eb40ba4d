//! The one patch that gives a Node its labels. Pure: no I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};

use reconcile_core::{Meta, labels::NODE_IDENTITY_KEYS};
use serde_json::{Value, json};

use crate::{
    api::Node,
    config::Config,
    desired::{self, Desired},
    record::{Installation, Owner, Record},
};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) desired: Desired,
    /// The labels to change. `None` removes one.
    pub(crate) changes: BTreeMap<String, Option<String>>,
    /// Those of `changes` that undo a write, ours or another's. Many in a row are a contest.
    pub(crate) repairs: Vec<String>,
    /// The record to write, if it is not the one on the Node.
    pub(crate) record: Option<Record>,
    /// Desired labels that another writer holds with another value.
    pub(crate) conflicts: BTreeMap<String, Owner>,
    /// Keys that are wrong, but paused.
    pub(crate) deferred: BTreeSet<String>,
    /// Why our record could not be read. It then counts as empty, so nothing is removed.
    pub(crate) unreadable_record: Option<String>,
}

/// Plans a Node's labels. Keys in `paused` are left as they are.
pub(crate) fn labels(config: &Config, node: &Node, paused: &BTreeSet<String>) -> Plan {
    converge(&config.installation, &node.meta, paused, |record, others| {
        desired::labels_for(config, node, record, others)
    })
}

/// Plans the removal of all that `installation` has set.
pub(crate) fn cleanup(installation: &Installation, node: &Meta) -> Plan {
    converge(installation, node, &BTreeSet::new(), |_, _| Desired::default())
}

fn converge(
    installation: &Installation,
    node: &Meta,
    paused: &BTreeSet<String>,
    decide: impl FnOnce(&Record, &[(Owner, Record)]) -> Desired,
) -> Plan {
    let (old, unreadable_record) = match installation.record(node) {
        Ok(record) => (record, None),
        Err(error) => (Record::default(), Some(error.to_string())),
    };
    let others = installation.others(node);
    let desired = decide(&old, &others);

    let mut new = Record::default();
    let (mut changes, mut conflicts, mut deferred) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    let keys: BTreeSet<_> = desired.labels.keys().chain(old.labels.keys()).chain(&desired.remove).collect();
    // The kubelet's own labels are skipped: anyone who can edit a Node can write a record that lists them.
    for key in keys.into_iter().filter(|key| !NODE_IDENTITY_KEYS.contains(&key.as_str())) {
        let (current, ours, want) =
            (node.label(key), old.labels.get(key).map(String::as_str), desired.labels.get(key).map(String::as_str));
        // The other writers whose records have another value for this key.
        let other_owners: Vec<_> = others
            .iter()
            .filter(|(_, record)| record.labels.get(key).is_some_and(|theirs| Some(theirs.as_str()) != want))
            .map(|(owner, _)| owner)
            .collect();
        let current_owner = other_owners.iter().find(|&&owner| *owner != Owner::FormerPool);
        let pool_owns_it = other_owners.iter().any(|owner| !matches!(owner, Owner::Installation(_)));
        let is_removable = current == ours || desired.remove.contains(key);
        let (value, recorded) = if current_owner.is_none() && (want.is_some() || is_removable) {
            (want, want)
        } else if pool_owns_it {
            // A pool restores what it overwrote when it drops the key, so our record must keep it.
            (current, ours)
        } else {
            (current, None)
        };
        if let (Some(&owner), Some(_)) = (current_owner, want) {
            conflicts.insert(key.clone(), owner.clone());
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
    Plan { desired, changes, repairs, record, conflicts, deferred, unreadable_record }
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
