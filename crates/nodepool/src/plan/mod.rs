//! What to change on one Node. There is no I/O and no clock here.

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::{
    api::HOST_NETWORK_KEY,
    attributes::{Attributes, Change, Content, Slot},
    record::{Ledger, Record, SetOnce, Stored, Unreadable},
    template::Template,
};

/// The writes that bring a Node in line with its pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// One patch, so that the Node and its record never disagree.
    pub(crate) changes: Vec<Change>,
    /// A second patch that takes the hostnetwork label off. OpenYurt's webhook refuses that, and
    /// must not hold up the rest.
    pub(crate) afterwards: Vec<Change>,
    /// The annotations that were treated as empty.
    pub(crate) unreadable: Vec<Unreadable>,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.afterwards.is_empty()
    }
}

/// Plans for a Node that is a member of `pool`, or of none.
pub(crate) fn plan(node: &Attributes, pool: Option<&Template>) -> Plan {
    plan_from(Past::read(node, pool), pool)
}

/// Plans for a Node that is known to have been in line with `pool`. If its record has been deleted
/// since, the pool's values are not mistaken for the Node's own.
pub(crate) fn plan_repair(node: &Attributes, pool: Option<&Template>) -> Plan {
    let mut past = Past::read(node, pool);
    if let Some(template) = pool.filter(|_| past.record.is_empty()) {
        past.record.clone_from(&template.attributes);
    }
    plan_from(past, pool)
}

fn plan_from(past: Past, pool: Option<&Template>) -> Plan {
    let nothing = Template::default();
    let (node, template) = (past.node, pool.unwrap_or(&nothing));

    let mut ledger = Ledger { set_once: past.set_once_after(template), ..Ledger::default() };
    let mut changes: Vec<_> = past.releases(template).collect();
    for (slot, wanted) in template.attributes.entries().filter(|(slot, _)| !past.is_spent(slot, template)) {
        let earlier = past.earlier(&slot, &wanted);
        ledger.earlier.set(&slot, earlier.clone());
        // A taint that is back at its earlier value gets its earlier time back too.
        let content = earlier.filter(|earlier| earlier.value == wanted.value).unwrap_or(wanted);
        changes.extend(node.change(slot, Some(content)));
    }
    changes.extend(match pool {
        Some(_) => template.attributes.store(node),
        None => node.change(Record::slot(), None),
    });

    let (label, on) = host_network_label();
    let mut claiming = Ledger { host_network: true, ..ledger.clone() };
    claiming.earlier.set(&label, past.earlier_host_network());
    let mut afterwards = Vec::new();
    if template.host_network {
        changes.extend(node.change(label, Some(on)));
        changes.extend(claiming.store(node));
    } else if past.gave_host_network(pool) && node.holds(&label, &on) {
        let mut between = node.clone();
        if !changes.is_empty() {
            // The claim stays between the two patches, so that a crash there strands nothing.
            changes.extend(claiming.store(node));
            between.apply(&changes);
        }
        afterwards.extend(between.change(label, past.earlier_host_network()));
        afterwards.extend(ledger.store(&between));
    } else {
        changes.extend(ledger.store(node));
    }
    Plan { changes, afterwards, unreadable: past.unreadable }
}

fn host_network_label() -> (Slot, Content) {
    (Slot::Label(HOST_NETWORK_KEY.to_owned()), Content::new("true"))
}

/// A Node, with what its annotations say of how it came to be so.
struct Past<'a> {
    node: &'a Attributes,
    record: Record,
    ledger: Ledger,
    unreadable: Vec<Unreadable>,
}

impl<'a> Past<'a> {
    fn read(node: &'a Attributes, pool: Option<&Template>) -> Self {
        let (record, ledger) = (Record::read(node), Ledger::read(node));
        let unreadable = [record.as_ref().err(), ledger.as_ref().err()].into_iter().flatten().cloned().collect();
        let record = record.unwrap_or_else(|_| {
            // A pool has been here, so what matches the pool is its doing, and must go on leaving.
            let mut matching = Record::default();
            let wanted = pool.into_iter().flat_map(|template| template.attributes.entries());
            for (slot, wanted) in wanted.filter(|(slot, wanted)| node.holds(slot, wanted)) {
                matching.set(&slot, Some(wanted));
            }
            matching
        });
        Self { node, record, ledger: ledger.unwrap_or_default(), unreadable }
    }

    /// The recorded slots that still have the recorded value. Any other is someone else's by now.
    fn still_ours(&self) -> impl Iterator<Item = Slot> {
        self.record.entries().filter(|(slot, ours)| self.node.holds(slot, ours)).map(|(slot, _)| slot)
    }

    /// Gives back each slot that is no longer wanted. OpenYurt let reserved keys into the record.
    fn releases(&self, template: &Template) -> impl Iterator<Item = Change> {
        self.still_ours().filter(|slot| template.attributes.get(slot).is_none() && !slot.is_reserved()).filter_map(
            |slot| {
                let earlier = self.ledger.earlier.get(&slot);
                self.node.change(slot, earlier)
            },
        )
    }

    /// What to put back when the pool lets go of `slot`. Drift in a slot that it holds is not kept.
    fn earlier(&self, slot: &Slot, wanted: &Content) -> Option<Content> {
        let noted = self.ledger.earlier.get(slot);
        if self.record.get(slot).is_some() {
            return noted;
        }
        // If only the record was lost, the ledger knows better than the Node.
        noted.filter(|_| self.node.holds(slot, wanted)).or_else(|| self.node.get(slot))
    }

    /// Whether a taint with this key has been applied since the Node joined the pool.
    fn was_applied(&self, key: &str, template: &Template) -> bool {
        let recorded = || self.record.taints.iter().any(|taint| taint.key == key);
        match &self.ledger.set_once {
            Some(SetOnce { pool, keys }) => *pool == template.pool && (keys.contains(key) || recorded()),
            None => recorded(),
        }
    }

    /// Whether `slot` is for a set-once taint that someone has since removed or changed. Until
    /// then it follows edits of its value and effect.
    fn is_spent(&self, slot: &Slot, template: &Template) -> bool {
        let Some(key) = slot.taint_key().filter(|&key| template.set_once.contains(key)) else {
            return false;
        };
        let is_standing = match self.record.get(slot) {
            Some(ours) => self.node.holds(slot, &ours),
            None => self.still_ours().any(|other| other.taint_key() == Some(key)),
        };
        self.was_applied(key, template) && !is_standing
    }

    fn set_once_after(&self, template: &Template) -> Option<SetOnce> {
        let is_wanted = |key: &str| template.attributes.taints.iter().any(|taint| taint.key == key);
        let keys: BTreeSet<_> =
            template.set_once.iter().filter(|key| is_wanted(key) || self.was_applied(key, template)).cloned().collect();
        (!keys.is_empty()).then(|| SetOnce { pool: template.pool.clone(), keys })
    }

    /// OpenYurt sets the hostnetwork label without a record, so on a Node that it left behind, any
    /// record will do as evidence.
    fn gave_host_network(&self, pool: Option<&Template>) -> bool {
        self.ledger.host_network || (pool.is_none() && self.node.get(&Record::slot()).is_some())
    }

    /// `"true"` is never an earlier value: OpenYurt's webhook sets it as the Node joins.
    fn earlier_host_network(&self) -> Option<Content> {
        let (label, on) = host_network_label();
        let source = if self.ledger.host_network { &self.ledger.earlier } else { self.node };
        source.get(&label).filter(|earlier| *earlier != on)
    }
}
