//! What to change on one Node. There is no I/O and no clock here.

mod history;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod staging_tests;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use self::history::{NodeHistory, host_network_label};
use crate::{
    api::Taint,
    attributes::{AttributeId, AttributeValue, Attributes, Change},
    record::{LastRollout, Record, RecordExtras, Stored, UnreadableAnnotation},
    template::Template,
};

/// What a rollout allows to happen to a Node's new `NoExecute` taints. All else is always applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// They are set, outside any rollout.
    Immediate,
    /// They wait for a later batch.
    Hold,
    /// They wait, and new pods are kept off, while the Node is drained.
    Drain,
    /// They are set as part of a batch, at this time.
    Apply(Timestamp),
}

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
    /// The Node's own `NoExecute` taints that the pool overwrote, and that are not put back.
    pub(crate) not_restored: Vec<AttributeId>,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.second_patch.is_empty()
    }

    /// Restores or removes each attribute that the pool no longer wants. Reserved keys are skipped,
    /// because OpenYurt's records can list them.
    fn release(&mut self, history: &NodeHistory, template: &Template) {
        for id in history.still_ours() {
            if template.attributes.get(&id).is_some() || id.is_reserved() {
                continue;
            }
            let earlier = history.extras.earlier.get(&id);
            let Some(mut change) = history.node.change(id, earlier) else { continue };
            // No current spec asks for the earlier value, so no pod may be evicted for it.
            if change.evicts() {
                change.to = None;
                self.not_restored.push(change.id.clone());
            }
            self.changes.push(change);
        }
    }

    /// Stores `extras`, and sets or removes the hostnetwork label, whose owner they name.
    fn store_extras(&mut self, history: &NodeHistory, pool: Option<&Template>, extras: &RecordExtras) {
        let (node, (label, on)) = (history.node, host_network_label());
        let mut with_host_network = RecordExtras { host_network: true, ..extras.clone() };
        with_host_network.earlier.set(&label, history.earlier_host_network());
        if pool.is_some_and(|template| template.host_network) {
            self.changes.extend(node.change(label, Some(on)));
            self.changes.extend(with_host_network.store(node));
        } else if history.gave_host_network(pool) && node.holds(&label, &on) {
            let mut between = node.clone();
            if !self.changes.is_empty() {
                // The extras claim the label until the second patch, so a crash in between leaves nothing behind.
                self.changes.extend(with_host_network.store(node));
                between.apply(&self.changes);
            }
            self.second_patch.extend(between.change(label, history.earlier_host_network()));
            self.second_patch.extend(extras.store(&between));
        } else {
            self.changes.extend(extras.store(node));
        }
    }
}

/// Plans the final state of a Node that is a member of `pool`, or of none.
pub(crate) fn plan(node: &Attributes, pool: Option<&Template>) -> Plan {
    plan_stage(node, pool, Stage::Immediate, false)
}

/// The taints that a rollout governs on this Node: `NoExecute` taints that are new or have a new
/// value. A repair or a revert is not among them.
pub(crate) fn staged_taints(node: &Attributes, pool: &Template) -> Vec<Taint> {
    NodeHistory::read(node, Some(pool)).new_evicting_taints(pool)
}

/// Plans as far as `stage` allows.
///
/// `was_synced` says that the Node is known to have been in line with `pool`. If its record has been
/// deleted since, the pool's values are then not mistaken for the Node's own.
pub(crate) fn plan_stage(node: &Attributes, pool: Option<&Template>, stage: Stage, was_synced: bool) -> Plan {
    let mut history = NodeHistory::read(node, pool);
    let mut template = pool.cloned().unwrap_or_default();
    let mut rollout = history.last_rollout(&template);
    match stage {
        Stage::Immediate => {}
        Stage::Hold | Stage::Drain => hold_back(&history, &mut template),
        Stage::Apply(time) => rollout = Some(note_rollout(&history, &template, time)),
    }
    if was_synced && history.record.is_empty() {
        history.record.clone_from(&template.attributes);
    }
    let (template, pool) = (&template, pool.and(Some(&template)));

    let mut plan = Plan { unreadable: history.unreadable.clone(), ..Plan::default() };
    let mut extras = RecordExtras { set_once: history.set_once_after(pool), rollout, ..RecordExtras::default() };
    plan.release(&history, template);
    for (id, wanted) in template.attributes.entries().filter(|(id, _)| !history.is_removed_set_once(id, template)) {
        let earlier = history.earlier(&id, &wanted);
        extras.earlier.set(&id, earlier.clone());
        // A taint that is back at its earlier value gets its earlier time back too.
        let content = earlier.filter(|earlier| earlier.value == wanted.value).unwrap_or(wanted);
        plan.changes.extend(node.change(id, Some(content)));
    }
    let draining = (stage == Stage::Drain).then(|| AttributeValue::new(""));
    plan.changes.extend(node.change(AttributeId::of_taint(&Taint::draining()), draining));
    plan.changes.extend(match pool {
        Some(_) => template.attributes.store(node),
        None => node.change(Record::id(), None),
    });
    plan.store_extras(&history, pool, &extras);
    plan
}

/// Takes the staged taints out of `template`. One whose value changes keeps the value that the Node has.
fn hold_back(history: &NodeHistory, template: &mut Template) {
    for taint in history.new_evicting_taints(template) {
        let applied = history.applied_version_of(&taint).map(AttributeValue::of_taint);
        template.attributes.set(&AttributeId::of_taint(&taint), applied);
    }
}

/// Notes when the staged taints are set, and which values they replace.
fn note_rollout(history: &NodeHistory, template: &Template, time: Timestamp) -> LastRollout {
    let mut replaced = history.last_rollout(template).map(|last| last.replaced).unwrap_or_default();
    for taint in history.new_evicting_taints(template) {
        replaced.retain(|old| old.key != taint.key);
        replaced.extend(history.applied_version_of(&taint).cloned());
    }
    LastRollout { pool: template.pool.clone(), time, replaced }
}
