//! Paces the changes that take a label's value off a Node, because pods select on it.
//!
//! Such a change first waits out the grace, and then for its Node's turn. The state is in memory, and is
//! empty while nothing waits. A restart begins every grace anew, so it can only slow a rollout down.

mod pace;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    time::{Duration, Instant},
};

use reconcile_core::{Key, Meta};

pub(crate) use self::pace::Pace;
use crate::plan::Plan;

/// The shortest wait for a turn. Without it, every waiting Node would wake for each single turn that ends.
const MIN_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Rollout {
    pace: Pace,
    /// The Nodes that wait, and those that have had their turn. It is emptied when none waits.
    members: BTreeMap<Key, Member>,
    /// How many of `members` wait.
    waiting: usize,
    /// The turns of the last interval.
    turns: BTreeMap<Key, Instant>,
    /// The changes that undo what the previous configuration had not finished. They do not wait.
    reverts: BTreeMap<Key, Vec<ChangeId>>,
}

#[derive(Default)]
struct Member {
    /// The changes that wait, each with the end of its grace.
    pending: Vec<(ChangeId, Instant)>,
    /// The changes that would undo those that were made.
    undo: Vec<ChangeId>,
}

/// A hash of a label's key and its next value. Thousands of Nodes may wait, so the text is not kept.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ChangeId(u64);

impl ChangeId {
    fn of(key: &str, value: Option<&str>) -> Self {
        let mut hasher = DefaultHasher::new();
        (key, value).hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl Rollout {
    pub(crate) fn new(pace: Pace) -> Self {
        Self { pace, members: BTreeMap::new(), waiting: 0, turns: BTreeMap::new(), reverts: BTreeMap::new() }
    }

    /// How many Nodes have a change that waits.
    pub(crate) fn waiting(&self) -> usize {
        self.waiting
    }

    /// The labels of `plan` that may not be written yet, each with the time until it is worth asking again.
    /// If any may, the Node has taken a turn.
    pub(crate) fn pauses(&mut self, node: &Meta, plan: &Plan, now: Instant) -> BTreeMap<String, Duration> {
        let key = node.key();
        let id = |label: &str| ChangeId::of(label, plan.changes.get(label).and_then(Option::as_deref));
        let reverts = self.reverts.remove(&key).unwrap_or_default();
        let (reverted, labels): (Vec<_>, Vec<_>) = plan.disruptive.iter().partition(|it| reverts.contains(&id(it)));
        if !reverted.is_empty() {
            // The write may fail, and be planned again.
            self.reverts.insert(key.clone(), reverts);
        }

        let ends = self.set_pending(&key, labels.iter().map(|label| id(label)), now);
        let graces = labels.into_iter().zip(ends).map(|(label, end)| (label, end.saturating_duration_since(now)));
        let (due, mut paused): (Vec<_>, Vec<_>) = graces.partition(|(_, left)| left.is_zero());
        if !due.is_empty() {
            match self.take_turn(&key, now) {
                Ok(()) => {
                    let undo = due.iter().map(|(label, _)| ChangeId::of(label, node.label(label)));
                    self.members.entry(key).or_default().undo = undo.collect();
                }
                Err(wait) => paused.extend(due.into_iter().map(|(label, _)| (label, wait))),
            }
        }
        paused.into_iter().map(|(label, left)| (label.clone(), left)).collect()
    }

    /// Ends the rollout of a configuration that has been replaced. The changes that wait keep their grace.
    pub(crate) fn reconfigured(&mut self) {
        let changed = self.members.iter_mut().filter(|(_, member)| !member.undo.is_empty());
        self.reverts = changed.map(|(key, member)| (key.clone(), mem::take(&mut member.undo))).collect();
        self.members.retain(|_, member| !member.pending.is_empty());
    }

    /// Drops a Node that is gone. Its turn still counts.
    pub(crate) fn forget(&mut self, node: &Key, now: Instant) {
        self.reverts.remove(node);
        self.set_pending(node, [].into_iter(), now);
    }

    /// Replaces the changes that a Node waits with, and returns the end of each one's grace.
    fn set_pending(&mut self, node: &Key, changes: impl Iterator<Item = ChangeId>, now: Instant) -> Vec<Instant> {
        let mut member = self.members.remove(node).unwrap_or_default();
        let before = mem::take(&mut member.pending);
        let known = |change| before.iter().copied().find(|&(earlier, _)| earlier == change);
        member.pending = changes.map(|change| known(change).unwrap_or((change, now + self.pace.grace))).collect();
        let ends: Vec<_> = member.pending.iter().map(|&(_, end)| end).collect();

        self.waiting = self.waiting + usize::from(!ends.is_empty()) - usize::from(!before.is_empty());
        if self.waiting == 0 {
            self.members = BTreeMap::new();
        } else if !ends.is_empty() || !member.undo.is_empty() {
            self.members.insert(node.clone(), member);
        }
        ends
    }

    /// Takes a turn, or tells how long it is until one ends. A Node whose write failed keeps its turn.
    fn take_turn(&mut self, node: &Key, now: Instant) -> Result<(), Duration> {
        let Pace { batch, interval, .. } = self.pace;
        self.turns.retain(|other, &mut taken| other != node && now < taken + interval);
        let size = self.members.len() + self.turns.keys().filter(|other| !self.members.contains_key(other)).count();
        match self.turns.values().min() {
            Some(&oldest) if self.turns.len() >= batch.of(size) => Err((oldest + interval - now).max(MIN_WAIT)),
            _ => {
                self.turns.insert(node.clone(), now);
                Ok(())
            }
        }
    }
}
