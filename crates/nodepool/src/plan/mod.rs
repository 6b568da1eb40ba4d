//! What to change on one Node. There is no I/O and no clock here.

mod history;
#[cfg(test)]
mod properties;
#[cfg(test)]
pub(crate) mod tests;
mod transition;
#[cfg(test)]
mod turn_tests;

use self::history::{NodeHistory, host_network_label};
pub(crate) use self::transition::{Need, Transition};
use crate::{
    api::Taint,
    attributes::{AttributeId, AttributeValue, Attributes, Change},
    last_turn::LastTurn,
    record::{Record, RecordExtras, Stored, UnreadableAnnotation},
    template::Template,
};

/// The writes that bring a Node in line with its pool, or as far as a rollout allows.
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

/// What a running controller knows of a Node besides the Node itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Known {
    /// It has just registered, and enters its first pool. Only such a Node gets set-once taints.
    pub(crate) is_starting: bool,
    /// It has been in line with this very pool. If its record has been deleted since, the pool's values are not
    /// mistaken for the Node's own.
    pub(crate) was_synced: bool,
}

/// The state that a pool asks of one Node, from which each step of a rollout is planned.
pub(crate) struct Target<'a> {
    history: NodeHistory<'a>,
    /// The pool, without the keys that it leaves to a cloud or an autoscaler on this Node.
    pool: Option<Template>,
    /// All that differs, apart from the hostnetwork label and the controller's own marks.
    changes: Vec<Change>,
    /// The Node's own values of the attributes that the pool wants.
    earlier: Attributes,
    not_restored: Vec<AttributeId>,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.second_patch.is_empty()
    }
}

/// Plans the final state of a working Node that is a member of `pool`, or of none.
pub(crate) fn plan(node: &Attributes, pool: Option<&Template>) -> Plan {
    Target::new(node, pool, Known::default()).finish(None)
}

/// Plans for a Node whose pool is missing or invalid. It keeps all that it has, but is not left closed.
pub(crate) fn freeze(node: &Attributes, last_turn: Option<LastTurn>) -> Plan {
    let mut changes: Vec<_> = set_closed(node, false).collect();
    changes.extend(
        RecordExtras::read(node).ok().and_then(|extras| RecordExtras { rollout: last_turn, ..extras }.store(node)),
    );
    Plan { changes, ..Plan::default() }
}

impl<'a> Target<'a> {
    pub(crate) fn new(node: &'a Attributes, pool: Option<&Template>, known: Known) -> Self {
        let (mut history, mut pool) = (NodeHistory::read(node, pool), pool.cloned());
        if let Some(Template { attributes, if_absent, .. }) = &mut pool {
            if known.was_synced && history.record.is_empty() {
                history.record.clone_from(attributes);
            }
            if_absent.iter().filter(|id| history.has_foreign_value(id)).for_each(|id| attributes.set(id, None));
        }
        let mut target =
            Self { history, pool, changes: Vec::new(), earlier: Attributes::default(), not_restored: Vec::new() };
        target.release();
        target.set_wanted(known.is_starting);
        target
    }

    /// What a rollout governs of the way to this state.
    pub(crate) fn transition(&self) -> Transition {
        // A refused removal of the hostnetwork label is tried again without a further turn.
        let removal = self.host_network_removal().filter(|_| self.history.extras.rollout.is_none());
        let changes = self.changes.iter().cloned().chain(self.host_network_addition()).chain(removal);
        let is_governed =
            |change: &Change| !matches!(change.id, AttributeId::Annotation(_)) && !self.history.is_repair(change);
        Transition { changes: changes.filter(is_governed).collect() }
    }

    /// Plans the whole way, and leaves the Node open with `last_turn` on it.
    pub(crate) fn finish(&self, last_turn: Option<LastTurn>) -> Plan {
        let node = self.history.node;
        let mut plan = Plan { not_restored: self.not_restored.clone(), ..self.plan_of(self.changes.clone()) };
        plan.changes.extend(set_closed(node, false));
        plan.changes.extend(match &self.pool {
            Some(template) => template.attributes.store(node),
            None => node.change(Record::id(), None),
        });
        let set_once = self.pool.as_ref().and_then(|template| self.history.set_once_after(template));
        let extras =
            RecordExtras { earlier: self.earlier.clone(), set_once, rollout: last_turn, ..RecordExtras::default() };
        self.store_extras(&mut plan, &extras);
        plan
    }

    /// Plans for a Node that waits for its turn, or for its drain if `last_turn` says so. It keeps its old state, in which
    /// drift is repaired as far as the pool still wants it. `leaving` is the pool that the Node has left for none.
    pub(crate) fn hold(&self, last_turn: Option<LastTurn>, leaving: Option<&str>) -> Plan {
        let NodeHistory { node, record, extras, .. } = &self.history;
        let changes = self.changes.iter().cloned().chain(self.host_network_addition());
        let mut plan = self.plan_of(changes.filter(|change| self.history.is_repair(change)).collect());
        plan.changes.extend(set_closed(node, last_turn.as_ref().is_some_and(|it| it.closed)));

        let mut record = record.clone();
        let mut extras = RecordExtras { rollout: last_turn, leaving: leaving.map(str::to_owned), ..extras.clone() };
        // `nodelabeler` keeps a label that the record lists, so one that passes to the pool stays on during the wait.
        for (id, _) in self.pool.iter().flat_map(|template| template.attributes.entries()) {
            if let Some((claimed, own)) = self.history.labeler_claim(&id)
                && node.holds(&id, &claimed)
                && record.get(&id).is_none()
            {
                record.set(&id, Some(claimed));
                extras.earlier.set(&id, own);
            }
        }
        plan.changes.extend(record.store(node).into_iter().chain(extras.store(node)));
        plan
    }

    fn plan_of(&self, changes: Vec<Change>) -> Plan {
        Plan { changes, unreadable: self.history.unreadable.clone(), ..Plan::default() }
    }

    /// Hands over, restores or removes each attribute that the pool no longer wants. Reserved keys are skipped,
    /// because OpenYurt's records can list them.
    fn release(&mut self) {
        let history = &self.history;
        for id in history.still_ours() {
            if id.is_reserved() || self.pool.as_ref().is_some_and(|template| template.attributes.get(&id).is_some()) {
                continue;
            }
            let next =
                history.labeler_claim(&id).map(|(claimed, _)| claimed).or_else(|| history.extras.earlier.get(&id));
            let Some(mut change) = history.node.change(id, next) else { continue };
            // No current spec asks for the earlier value, so no pod may be evicted for it.
            if change.evicts() {
                change.to = None;
                self.not_restored.push(change.id.clone());
            }
            self.changes.push(change);
        }
    }

    fn set_wanted(&mut self, is_starting: bool) {
        let (history, Some(template)) = (&self.history, &self.pool) else { return };
        for (id, wanted) in
            template.attributes.entries().filter(|(id, _)| !history.is_withheld(id, template, is_starting))
        {
            let earlier = history.earlier(&id, &wanted);
            self.earlier.set(&id, earlier.clone());
            // A taint that is back at its earlier value gets its earlier time back too.
            let content = earlier.filter(|earlier| earlier.value == wanted.value).unwrap_or(wanted);
            self.changes.extend(history.node.change(id, Some(content)));
        }
    }

    fn wants_host_network(&self) -> bool {
        self.pool.as_ref().is_some_and(|template| template.host_network)
    }

    fn host_network_addition(&self) -> Option<Change> {
        let (label, on) = host_network_label();
        self.history.node.change(label, Some(on)).filter(|_| self.wants_host_network())
    }

    fn host_network_removal(&self) -> Option<Change> {
        let (history, (label, on)) = (&self.history, host_network_label());
        let must_go = !self.wants_host_network()
            && history.gave_host_network(self.pool.as_ref())
            && history.node.holds(&label, &on);
        history.node.change(label, history.earlier_host_network()).filter(|_| must_go)
    }

    /// Stores `extras`, and sets or removes the hostnetwork label, whose owner they name.
    fn store_extras(&self, plan: &mut Plan, extras: &RecordExtras) {
        let node = self.history.node;
        let mut with_host_network = RecordExtras { host_network: true, ..extras.clone() };
        with_host_network.earlier.set(&host_network_label().0, self.history.earlier_host_network());
        if self.wants_host_network() {
            plan.changes.extend(self.host_network_addition());
            plan.changes.extend(with_host_network.store(node));
        } else if let Some(removal) = self.host_network_removal() {
            let mut between = node.clone();
            if !plan.changes.is_empty() {
                // The extras claim the label until the second patch, so a crash in between leaves nothing behind.
                plan.changes.extend(with_host_network.store(node));
                between.apply(&plan.changes);
            }
            plan.second_patch.push(removal);
            plan.second_patch.extend(extras.store(&between));
        } else {
            plan.changes.extend(extras.store(node));
        }
    }
}

/// The changes that close a Node to new pods, or open it.
fn set_closed(node: &Attributes, closed: bool) -> impl Iterator<Item = Change> {
    let value = closed.then(|| AttributeValue::new(""));
    Taint::draining().into_iter().filter_map(move |taint| node.change(AttributeId::of_taint(&taint), value.clone()))
}
