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

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) desired: Desired,
    /// The labels to change. `None` removes one.
    pub(crate) changes: BTreeMap<String, Option<String>>,
    /// Those of `changes` that undo another writer's edit.
    pub(crate) repairs: BTreeSet<String>,
    /// Those of `changes` that replace or withdraw a value of ours.
    pub(crate) rewrites: BTreeSet<String>,
    /// Those of `changes` that take a value off the Node, and are no repair of ours. Pods may select on that value.
    pub(crate) disruptive: BTreeSet<String>,
    /// The record to write, if it is not the one on the Node.
    pub(crate) record: Option<Record>,
    /// Labels that we would set or remove, but that another writer holds.
    pub(crate) conflicts: BTreeMap<String, Owner>,
    /// Why our record could not be read. It then counts as empty, so nothing is removed.
    pub(crate) unreadable_record: Option<String>,
}

/// What a running controller knows of a Node besides the Node itself.
#[derive(Debug, Default)]
pub(crate) struct History {
    /// The keys that must be left as they are for now.
    pub(crate) paused: BTreeSet<String>,
    /// Our record, if another writer has deleted it. Its labels are not the Node's own.
    pub(crate) deleted_record: Record,
}

/// Plans a Node's labels.
pub(crate) fn labels(config: &Config, node: &Node) -> Plan {
    labels_after(config, node, &History::default())
}

/// As [`labels`], for a Node with a known history.
pub(crate) fn labels_after(config: &Config, node: &Node, history: &History) -> Plan {
    let observed = Observed::read(&config.installation, &node.meta, history);
    observed.plan(desired::labels_for(config, node, &observed.record, &observed.others))
}

/// Plans to undo all that `installation` has set.
pub(crate) fn cleanup(installation: &Installation, node: &Meta) -> Plan {
    Observed::read(installation, node, &History::default()).plan(Desired::default())
}

/// A Node with its parsed records.
struct Observed<'a> {
    node: &'a Meta,
    record: Record,
    unreadable_record: Option<String>,
    others: Vec<(Owner, Record)>,
    history: &'a History,
}

/// What becomes of one label.
struct Decision<'a> {
    /// The value that the Node is to have.
    value: Option<&'a str>,
    /// The value that our record is to have.
    recorded: Option<&'a str>,
    /// The writer because of which the label is not set or removed.
    conflict: Option<&'a Owner>,
}

impl<'a> Observed<'a> {
    fn read(installation: &Installation, node: &'a Meta, history: &'a History) -> Self {
        let (record, unreadable_record) = match installation.record(node) {
            Ok(record) => (record, None),
            Err(error) => (Record::default(), Some(error.to_string())),
        };
        Self { node, record, unreadable_record, others: installation.others(node), history }
    }

    fn plan(&self, desired: Desired) -> Plan {
        let (mut plan, mut record) = (Plan::default(), Record::default());
        let keys: BTreeSet<_> = desired.labels.keys().chain(self.record.labels.keys()).chain(&desired.remove).collect();
        // The kubelet's own labels are skipped: anyone who can edit a Node can write a record that lists them.
        for key in keys.into_iter().filter(|key| !NODE_IDENTITY_KEYS.contains(&key.as_str())) {
            let Decision { value, mut recorded, conflict } = self.decide(key, &desired);
            plan.conflicts.extend(conflict.map(|owner| (key.clone(), owner.clone())));
            if value != self.node.label(key) {
                if self.history.paused.contains(key) {
                    recorded = self.ours(key);
                } else {
                    plan.changes.insert(key.clone(), value.map(str::to_owned));
                    self.classify(&mut plan, key, value);
                }
            }
            if let Some(recorded) = recorded {
                record.labels.insert(key.clone(), recorded.to_owned());
                record.earlier.extend(self.earlier(key, recorded).map(|earlier| (key.clone(), earlier.to_owned())));
            }
        }
        plan.record = (record != self.record || self.unreadable_record.is_some()).then_some(record);
        Plan { desired, unreadable_record: self.unreadable_record.clone(), ..plan }
    }

    fn ours(&self, key: &str) -> Option<&str> {
        self.record.labels.get(key).map(String::as_str)
    }

    fn decide<'b>(&'b self, key: &str, desired: &'b Desired) -> Decision<'b> {
        let (current, ours, want) = (self.node.label(key), self.ours(key), desired.labels.get(key).map(String::as_str));
        let must_go = current.is_some() && desired.remove.iter().any(|listed| listed == key);
        // The other writers whose records have another value for this key.
        let other_owners: Vec<_> = (self.others.iter())
            .filter(|(_, record)| record.labels.get(key).is_some_and(|theirs| Some(theirs.as_str()) != want))
            .map(|(owner, _)| owner)
            .collect();
        // A pool restores what it overwrote when it drops the key, so our record must keep it until then.
        let kept = if other_owners.iter().any(|owner| !matches!(owner, Owner::Installation(_))) { ours } else { None };

        if let Some(&owner) = other_owners.iter().find(|&&owner| *owner != Owner::FormerPool) {
            // A pool that finds our value in the record sets it on release, so the key is never off the Node.
            let recorded = kept.or(want.filter(|_| matches!(owner, Owner::Pool(_))));
            return Decision { value: current, recorded, conflict: (want.is_some() || must_go).then_some(owner) };
        }
        let (value, recorded) = match want {
            Some(_) => (want, want),
            None if must_go => (None, None),
            None if current.is_some_and(|value| self.pool_lists(key, value)) => (current, kept),
            None if current.is_some() && current == ours => (self.record.earlier.get(key).map(String::as_str), None),
            None => (current, kept),
        };
        Decision { value, recorded, conflict: None }
    }

    /// Whether the Node's pool, or one that has yet to release it, has set this label.
    fn pool_lists(&self, key: &str, value: &str) -> bool {
        self.others.iter().any(|(owner, record)| !matches!(owner, Owner::Installation(_)) && record.lists(key, value))
    }

    /// The value that the Node had under `key` before any controller set it.
    fn earlier(&self, key: &str, recorded: &str) -> Option<&str> {
        let current = self.node.label(key);
        let others = self.others.iter().map(|(_, record)| record);
        let mut records = [&self.record, &self.history.deleted_record].into_iter().chain(others);
        if let Some(record) = records.find(|record| record.labels.contains_key(key)) {
            record.earlier.get(key).map(String::as_str)
        } else if self.unreadable_record.is_some() && current == Some(recorded) {
            // A record shows that we have written here, so the value is taken for ours.
            None
        } else {
            current
        }
    }

    /// Notes whether changing `key` to `value` is a repair, a rewrite or neither, and whether it is disruptive.
    fn classify(&self, plan: &mut Plan, key: &str, value: Option<&str>) {
        let before = self.ours(key).or(self.history.deleted_record.labels.get(key).map(String::as_str));
        // Both are `None` for a label of `--remove-labels` that has come back.
        if before == value {
            plan.repairs.insert(key.to_owned());
        } else if before.is_some() {
            plan.rewrites.insert(key.to_owned());
        }
        if self.node.label(key).is_some() && (value.is_none() || value != before) {
            plan.disruptive.insert(key.to_owned());
        }
    }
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
