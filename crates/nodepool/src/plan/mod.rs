//! What to change on one Node. There is no I/O and no clock here.

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::{
    api::HOST_NETWORK_KEY,
    attributes::{AttributeId, AttributeValue, Attributes, Change},
    record::{Record, RecordExtras, SetOnce, Stored, UnreadableAnnotation},
    template::Template,
};

/// The writes that bring a Node in line with its pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// The main patch. It is a single one, so that the Node and its record never disagree.
    pub(crate) changes: Vec<Change>,
    /// A second patch that takes the hostnetwork label off. OpenYurt's webhook refuses that, and
    /// must not hold up the rest.
    pub(crate) second_patch: Vec<Change>,
    /// The annotations that were treated as empty.
    pub(crate) unreadable: Vec<UnreadableAnnotation>,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.second_patch.is_empty()
    }
}

/// Plans for a Node that is a member of `pool`, or of none.
pub(crate) fn plan(node: &Attributes, pool: Option<&Template>) -> Plan {
    plan_from(NodeHistory::read(node, pool), pool)
}

/// Plans for a Node that is known to have been in line with `pool`. If its record has been deleted
/// since, the pool's values are not mistaken for the Node's own.
pub(crate) fn plan_repair(node: &Attributes, pool: Option<&Template>) -> Plan {
    let mut history = NodeHistory::read(node, pool);
    if let Some(template) = pool
        && history.record.is_empty()
    {
        history.record.clone_from(&template.attributes);
    }
    plan_from(history, pool)
}

fn plan_from(history: NodeHistory, pool: Option<&Template>) -> Plan {
    let nothing = Template::default();
    let (node, template) = (history.node, pool.unwrap_or(&nothing));

    let mut extras = RecordExtras { set_once: history.set_once_after(template), ..RecordExtras::default() };
    let mut changes = history.releases(template);
    for (id, wanted) in template.attributes.entries().filter(|(id, _)| !history.is_removed_set_once(id, template)) {
        let earlier = history.earlier(&id, &wanted);
        extras.earlier.set(&id, earlier.clone());
        // A taint that is back at its earlier value gets its earlier time back too.
        let content = earlier.filter(|earlier| earlier.value == wanted.value).unwrap_or(wanted);
        changes.extend(node.change(id, Some(content)));
    }
    changes.extend(match pool {
        Some(_) => template.attributes.store(node),
        None => node.change(Record::id(), None),
    });

    let (label, on) = host_network_label();
    let mut with_host_network = RecordExtras { host_network: true, ..extras.clone() };
    with_host_network.earlier.set(&label, history.earlier_host_network());
    let mut second_patch = Vec::new();
    if template.host_network {
        changes.extend(node.change(label, Some(on)));
        changes.extend(with_host_network.store(node));
    } else if history.gave_host_network(pool) && node.holds(&label, &on) {
        let mut between = node.clone();
        if !changes.is_empty() {
            // The extras claim the label until the second patch, so a crash in between leaves nothing behind.
            changes.extend(with_host_network.store(node));
            between.apply(&changes);
        }
        second_patch.extend(between.change(label, history.earlier_host_network()));
        second_patch.extend(extras.store(&between));
    } else {
        changes.extend(extras.store(node));
    }
    Plan { changes, second_patch, unreadable: history.unreadable }
}

fn host_network_label() -> (AttributeId, AttributeValue) {
    (AttributeId::Label(HOST_NETWORK_KEY.to_owned()), AttributeValue::new("true"))
}

/// A Node with its parsed record and extras.
struct NodeHistory<'a> {
    node: &'a Attributes,
    record: Record,
    extras: RecordExtras,
    unreadable: Vec<UnreadableAnnotation>,
}

impl<'a> NodeHistory<'a> {
    fn read(node: &'a Attributes, pool: Option<&Template>) -> Self {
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
    fn still_ours(&self) -> impl Iterator<Item = AttributeId> {
        self.record.entries().filter(|(id, ours)| self.node.holds(id, ours)).map(|(id, _)| id)
    }

    /// Restores or removes each attribute that the pool no longer wants. Reserved keys are skipped, because
    /// OpenYurt's records can list them.
    fn releases(&self, template: &Template) -> Vec<Change> {
        let mut changes = Vec::new();
        for id in self.still_ours() {
            if template.attributes.get(&id).is_none() && !id.is_reserved() {
                let earlier = self.extras.earlier.get(&id);
                changes.extend(self.node.change(id, earlier));
            }
        }
        changes
    }

    /// The value to restore when the pool drops `id`. An edit made while the pool owns it is not remembered.
    fn earlier(&self, id: &AttributeId, wanted: &AttributeValue) -> Option<AttributeValue> {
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
    fn is_removed_set_once(&self, id: &AttributeId, template: &Template) -> bool {
        let Some(key) = id.taint_key().filter(|&key| template.set_once.contains(key)) else {
            return false;
        };
        let is_present = match self.record.get(id) {
            Some(ours) => self.node.holds(id, &ours),
            None => self.still_ours().any(|other| other.taint_key() == Some(key)),
        };
        self.was_applied(key, template) && !is_present
    }

    fn set_once_after(&self, template: &Template) -> Option<SetOnce> {
        let is_wanted = |key: &str| template.attributes.taints.iter().any(|taint| taint.key == key);
        let keys: BTreeSet<_> =
            template.set_once.iter().filter(|key| is_wanted(key) || self.was_applied(key, template)).cloned().collect();
        (!keys.is_empty()).then(|| SetOnce { pool: template.pool.clone(), keys })
    }

    /// Whether a pool set the hostnetwork label. OpenYurt does not record that, so on a Node without a
    /// pool any record counts as evidence.
    fn gave_host_network(&self, pool: Option<&Template>) -> bool {
        self.extras.host_network || (pool.is_none() && self.node.get(&Record::id()).is_some())
    }

    /// The hostnetwork value to restore. It is never `"true"`, which OpenYurt's webhook sets as a Node joins.
    fn earlier_host_network(&self) -> Option<AttributeValue> {
        let (label, on) = host_network_label();
        let source = if self.extras.host_network { &self.extras.earlier } else { self.node };
        source.get(&label).filter(|earlier| *earlier != on)
    }
}
