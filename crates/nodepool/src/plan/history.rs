//! What a Node's record and extras say of its attributes.

use std::collections::BTreeSet;

use crate::{
    api::{HOST_NETWORK_KEY, POOL_LABEL, Taint},
    attributes::{AttributeId, AttributeValue, Attributes},
    record::{LastRollout, Record, RecordExtras, SetOnce, Stored, UnreadableAnnotation},
    template::Template,
};

pub(super) fn host_network_label() -> (AttributeId, AttributeValue) {
    (AttributeId::Label(HOST_NETWORK_KEY.to_owned()), AttributeValue::new("true"))
}

/// A Node with its parsed record and extras.
pub(super) struct NodeHistory<'a> {
    pub(super) node: &'a Attributes,
    pub(super) record: Record,
    pub(super) extras: RecordExtras,
    pub(super) unreadable: Vec<UnreadableAnnotation>,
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
        Self { node, record, extras: extras.unwrap_or_default(), unreadable }
    }

    /// The recorded attributes that still have the recorded value. Any other is someone else's by now.
    pub(super) fn still_ours(&self) -> impl Iterator<Item = AttributeId> {
        self.record.entries().filter(|(id, ours)| self.node.holds(id, ours)).map(|(id, _)| id)
    }

    /// The value to restore when the pool drops `id`. An edit made while the pool owns it is not remembered.
    pub(super) fn earlier(&self, id: &AttributeId, wanted: &AttributeValue) -> Option<AttributeValue> {
        let noted = self.extras.earlier.get(id);
        if self.record.get(id).is_some() {
            return noted;
        }
        // If only the record was lost, the extras know better than the Node.
        if noted.is_some() && self.node.holds(id, wanted) { noted } else { self.node.get(id) }
    }

    /// Whether a taint with this key has been applied since the Node joined the pool.
    fn was_applied(&self, key: &str, template: &Template) -> bool {
        let recorded = || self.record.taints.iter().any(|taint| taint.key == key);
        match &self.extras.set_once {
            Some(SetOnce { pool, keys }) => *pool == template.pool && (keys.contains(key) || recorded()),
            None => recorded(),
        }
    }

    /// Whether `id` is for a set-once taint that someone has since removed or changed. Until
    /// then it follows edits of its value and effect.
    pub(super) fn is_removed_set_once(&self, id: &AttributeId, template: &Template) -> bool {
        let Some(key) = id.taint_key().filter(|&key| template.set_once.contains(key)) else {
            return false;
        };
        let is_present = match self.record.get(id) {
            Some(ours) => self.node.holds(id, &ours),
            None => self.still_ours().any(|other| other.taint_key() == Some(key)),
        };
        self.was_applied(key, template) && !is_present
    }

    /// The set-once keys to remember. They are kept for as long as the Node names the pool, whatever
    /// its spec says and even while it is deleted, so that a working Node is never tainted again.
    pub(super) fn set_once_after(&self, pool: Option<&Template>) -> Option<SetOnce> {
        let Some(template) = pool else {
            return self.extras.set_once.clone().filter(|noted| self.node.labels.get(POOL_LABEL) == Some(&noted.pool));
        };
        let mut keys = self.set_once_keys(template).cloned().unwrap_or_default();
        for key in &template.set_once {
            let is_wanted = template.attributes.taints.iter().any(|taint| taint.key == *key);
            if is_wanted || self.was_applied(key, template) {
                keys.insert(key.clone());
            }
        }
        (!keys.is_empty()).then(|| SetOnce { pool: template.pool.clone(), keys })
    }

    fn set_once_keys(&self, template: &Template) -> Option<&BTreeSet<String>> {
        self.extras.set_once.as_ref().filter(|noted| noted.pool == template.pool).map(|noted| &noted.keys)
    }

    /// The note of the last staged change, without the values of taints that are gone or reverted.
    pub(super) fn last_rollout(&self, template: &Template) -> Option<LastRollout> {
        let wanted = &template.attributes;
        let mut last = self.extras.rollout.clone().filter(|last| last.pool == template.pool)?;
        last.replaced.retain(|old| wanted.get(&AttributeId::of_taint(old)).is_some() && !wanted.has_taint(old));
        wanted.taints.iter().any(Taint::evicts).then_some(last)
    }

    /// The pool's `NoExecute` taints that are new to this Node, or have a new value.
    pub(super) fn new_evicting_taints(&self, template: &Template) -> Vec<Taint> {
        let last = self.extras.rollout.as_ref().filter(|last| last.pool == template.pool);
        let mut taints = Vec::new();
        for taint in template.attributes.taints.iter().filter(|taint| taint.evicts()) {
            let id = AttributeId::of_taint(taint);
            let is_duplicate = !template.attributes.has_taint(taint) || taints.contains(taint);
            if is_duplicate || self.node.has_taint(taint) || self.is_removed_set_once(&id, template) {
                continue;
            }
            // A taint that stops being set-once is in the record, but new to the Node's pods.
            let was_set_once = self.set_once_keys(template).is_some_and(|keys| keys.contains(&taint.key));
            let is_repair = self.record.has_taint(taint) && !was_set_once;
            let is_revert = last
                .is_some_and(|last| last.replaced.iter().any(|old| old.key == taint.key && old.value == taint.value));
            if !is_repair && !is_revert {
                taints.push(taint.clone());
            }
        }
        taints
    }

    /// The taint with the key and effect of `taint` that the pool set and the Node still has.
    pub(super) fn applied_version_of(&self, taint: &Taint) -> Option<&Taint> {
        let recorded = self.record.taints.iter().find(|old| old.key == taint.key && old.effect == taint.effect)?;
        self.node.has_taint(recorded).then_some(recorded)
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
