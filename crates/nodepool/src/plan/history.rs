//! What a Node's records say of its attributes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::{
    api::{HOST_NETWORK_KEY, LABELER_RECORD_PREFIX},
    attributes::{AttributeId, AttributeValue, Attributes, Change},
    record::{Record, RecordExtras, SetOnce, Stored, UnreadableAnnotation},
    template::Template,
};

pub(super) fn host_network_label() -> (AttributeId, AttributeValue) {
    (AttributeId::Label(HOST_NETWORK_KEY.to_owned()), AttributeValue::new("true"))
}

/// A Node with its parsed records.
pub(super) struct NodeHistory<'a> {
    pub(super) node: &'a Attributes,
    pub(super) record: Record,
    pub(super) extras: RecordExtras,
    pub(super) unreadable: Vec<UnreadableAnnotation>,
    labelers: Vec<LabelerRecord>,
}

/// The labels that one `nodelabeler` installation claims, and the Node's own values of them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LabelerRecord {
    labels: BTreeMap<String, String>,
    earlier: BTreeMap<String, String>,
}

impl<'a> NodeHistory<'a> {
    pub(super) fn read(node: &'a Attributes, pool: Option<&Template>) -> Self {
        let (record, extras) = (Record::read(node), RecordExtras::read(node));
        let unreadable = [record.as_ref().err(), extras.as_ref().err()].into_iter().flatten().cloned().collect();
        let record = record.unwrap_or_else(|_| {
            // A record shows that a pool has written here. Values that match the pool count as the pool's,
            // so that they are removed when the Node leaves.
            let mut matching = Record::default();
            let wanted = pool.into_iter().flat_map(|template| template.attributes.entries());
            for (id, wanted) in wanted.filter(|(id, wanted)| node.holds(id, wanted)) {
                matching.set(&id, Some(wanted));
            }
            matching
        });
        let labelers = node.annotations.iter().filter(|(key, _)| key.starts_with(LABELER_RECORD_PREFIX));
        let labelers = labelers.filter_map(|(_, text)| serde_json::from_str(text).ok()).collect();
        Self { node, record, extras: extras.unwrap_or_default(), unreadable, labelers }
    }

    /// The recorded attributes that still have the recorded value. Any other is someone else's by now.
    pub(super) fn still_ours(&self) -> impl Iterator<Item = AttributeId> {
        self.record.entries().filter(|(id, ours)| self.node.holds(id, ours)).map(|(id, _)| id)
    }

    /// Whether the Node has, or had until the pool overwrote it, a value of `id` from another writer.
    pub(super) fn has_foreign_value(&self, id: &AttributeId) -> bool {
        let is_ours = |present: &AttributeValue| self.record.holds(id, present);
        self.extras.earlier.get(id).is_some() || self.node.get(id).is_some_and(|present| !is_ours(&present))
    }

    /// Whether `change` puts back what the pool had applied, and another writer has changed.
    pub(super) fn is_repair(&self, change: &Change) -> bool {
        let Some(to) = &change.to else { return false };
        let is_host_network = self.extras.host_network && (change.id.clone(), to.clone()) == host_network_label();
        // A taint that stops being set-once is in the record, but new to the Node's pods.
        let was_set_once = change.id.taint_key().is_some_and(|key| self.was_set_once(key));
        is_host_network || (self.record.holds(&change.id, to) && !was_set_once)
    }

    /// The Node's own value of `id`. An edit made while the pool owns it is not remembered.
    pub(super) fn earlier(&self, id: &AttributeId, wanted: &AttributeValue) -> Option<AttributeValue> {
        let noted = self.extras.earlier.get(id);
        // If only the record was lost, the extras know better than the Node.
        if self.record.get(id).is_some() || (noted.is_some() && self.node.holds(id, wanted)) {
            return noted;
        }
        let present = self.node.get(id)?;
        match self.labeler_claim(id) {
            Some((claimed, own)) if claimed == present => own,
            _ => Some(present),
        }
    }

    /// The value with which `nodelabeler` claims a label, and the one that the Node had before that.
    pub(super) fn labeler_claim(&self, id: &AttributeId) -> Option<(AttributeValue, Option<AttributeValue>)> {
        let AttributeId::Label(key) = id else { return None };
        self.labelers.iter().find_map(|record| {
            Some((AttributeValue::new(record.labels.get(key)?), record.earlier.get(key).map(AttributeValue::new)))
        })
    }

    /// Whether `id` is for a taint that the Node is not to get, though the pool lists it. A set-once taint is for a
    /// Node that starts, and then follows edits of its value and effect until someone removes or changes it.
    pub(super) fn is_withheld(&self, id: &AttributeId, template: &Template, is_starting: bool) -> bool {
        let Some(key) = id.taint_key() else { return false };
        let recorded = self.record.get(id);
        if !self.is_set_once(key, template) {
            return template.has_unknown_setting && recorded.is_some() && self.node.get(id).is_none();
        }
        let is_present = match recorded {
            Some(ours) => self.node.holds(id, &ours),
            None => self.still_ours().any(|other| other.taint_key() == Some(key)),
        };
        let was_applied = self.was_set_once(key) || self.record.taints.iter().any(|taint| taint.key == key);
        !is_present && (was_applied || !is_starting)
    }

    /// The set-once keys to remember once `template` is applied.
    pub(super) fn set_once_after(&self, template: &Template) -> Option<SetOnce> {
        let keys = template.attributes.taints.iter().map(|taint| &taint.key);
        let keys: BTreeSet<_> = keys.filter(|key| self.is_set_once(key, template)).cloned().collect();
        (!keys.is_empty()).then(|| SetOnce { pool: template.pool.clone(), keys })
    }

    /// A taint stays set-once while the pool's list shows signs of a typo, or the typo would close every Node.
    fn is_set_once(&self, key: &str, template: &Template) -> bool {
        let may_be_misspelt = || template.has_unknown_setting || template.unused_set_once_keys().next().is_some();
        template.set_once.contains(key) || (self.was_set_once(key) && may_be_misspelt())
    }

    fn was_set_once(&self, key: &str) -> bool {
        self.extras.set_once.as_ref().is_some_and(|noted| noted.keys.contains(key))
    }

    /// Whether a pool set the hostnetwork label. OpenYurt does not record that, so on a Node without a
    /// pool any record counts as evidence.
    pub(super) fn gave_host_network(&self, pool: Option<&Template>) -> bool {
        self.extras.host_network || (pool.is_none() && self.node.get(&Record::id()).is_some())
    }

    /// The hostnetwork value to restore. It is never `"true"`, which OpenYurt's webhook sets as a Node joins.
    pub(super) fn earlier_host_network(&self) -> Option<AttributeValue> {
        let (label, on) = host_network_label();
        let source = if self.extras.host_network { &self.extras.earlier } else { self.node };
        source.get(&label).filter(|earlier| *earlier != on)
    }
}
