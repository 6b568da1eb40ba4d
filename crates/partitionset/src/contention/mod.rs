//! Notices another writer that keeps undoing a set's Partitions or status, and backs off.
//!
//! A *repair* is a write that is needed although nothing that the set asks for has changed. A set is
//! *contested* once the same repair is needed a fourth time. Then:
//!
//! - Repeated deletes stop, so two controllers end with the Partitions of both, and write no more.
//! - Repeated creates and updates slow down.
//! - The status says `Contested`, and is repaired once in five minutes. That write shows whether the
//!   other writer is still there: after eleven minutes without any repair, the contest is over.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use reconcile_core::{Key, Meta, backoff::Backoff, condition};

use crate::{
    api::PartitionSetStatus,
    grace::Deadlines,
    grouping::Grouping,
    plan::Plan,
    status::{self, CONTESTED},
    write::Write,
};

/// How often a write is repaired at once. A person may undo it a few times; a program does it more.
const FREE_REPAIRS: u32 = 3;
const SLOWDOWN: Backoff = Backoff { min: Duration::from_secs(2), max: Duration::from_mins(5) };
/// How long after the last repair a contest ends. It outlasts one pause of each of two releases.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(11);
/// How long conflicts may pass for lost races. After that, something such as a webhook refuses the write.
const MAX_CONFLICT_TIME: Duration = Duration::from_secs(4);

/// The [`History`] of every set that this replica has reconciled.
#[derive(Default)]
pub(crate) struct Histories(Mutex<HashMap<Key, History>>);

impl Histories {
    /// The history of the set's current generation, so that an edit is never slowed down.
    pub(crate) fn of(&self, set: &Meta) -> MappedMutexGuard<'_, History> {
        MutexGuard::map(self.0.lock(), |histories| {
            let history = histories.entry(set.key()).or_default();
            if history.uid != set.uid || history.generation != set.generation {
                *history = History { uid: set.uid.clone(), generation: set.generation, ..History::default() };
            }
            history
        })
    }

    pub(crate) fn forget(&self, set: &Key) {
        self.0.lock().remove(set);
    }
}

/// What was last written for one set, and how often it had to be repaired.
#[derive(Debug, Default)]
pub(crate) struct History {
    uid: String,
    generation: i64,
    /// A hash of the combinations that the last reconcile wanted.
    combinations: Option<u64>,
    /// The status that this replica last wrote or agreed with.
    status: Option<PartitionSetStatus>,
    status_written: Option<Instant>,
    repairs: BTreeMap<Write, Repairs>,
    contested: bool,
    warned: bool,
    /// Since when every reconcile has ended in a conflict.
    conflicts_since: Option<Instant>,
    /// When the first write that this reconcile deferred is due.
    next_due: Option<Instant>,
    pub(crate) deadlines: Deadlines,
}

#[derive(Clone, Copy, Debug)]
struct Repairs {
    count: u32,
    last: Instant,
}

impl Repairs {
    fn are_excessive(self) -> bool {
        self.count >= FREE_REPAIRS
    }

    /// When the next repair may be made.
    fn due(self) -> Instant {
        match self.count.checked_sub(FREE_REPAIRS) {
            Some(excess) => self.last + SLOWDOWN.delay(excess),
            None => self.last,
        }
    }
}

impl History {
    /// Begins a reconcile of a set whose status is `current`.
    pub(crate) fn begin(&mut self, current: &PartitionSetStatus, now: Instant) {
        self.next_due = None;
        if self.expiry().is_some_and(|expiry| expiry <= now) {
            self.repairs.clear();
            (self.contested, self.warned) = (false, false);
        }
        let status_is_fought_over =
            self.is_overwritten(current) && self.repairs.get(&Write::Status).is_some_and(|it| it.are_excessive());
        // Of two releases, the second must stop when the first does, or it would simply win.
        let rival_has_noticed = !self.repairs.is_empty() && condition::is_true(&current.conditions, CONTESTED);
        self.contested |= status_is_fought_over || rival_has_noticed;
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.contested
    }

    /// Whether to warn now. It is true once in each contest.
    pub(crate) fn should_warn(&mut self) -> bool {
        self.contested && !std::mem::replace(&mut self.warned, true)
    }

    /// Records whether a reconcile ended in a conflict, and tells whether that is one that may yet pass.
    pub(crate) fn is_passing_conflict(&mut self, has_conflict: bool, now: Instant) -> bool {
        if !has_conflict {
            self.conflicts_since = None;
            return false;
        }
        now < *self.conflicts_since.get_or_insert(now) + MAX_CONFLICT_TIME
    }

    /// Moves the writes that must not be repeated now to `plan.deferred`.
    pub(crate) fn defer_contested(&mut self, plan: &mut Plan, grouping: &Grouping, now: Instant) {
        if self.combinations == Some(hash(grouping)) {
            self.contested |= Write::all(plan).filter_map(|it| self.repairs.get(&it)).any(|it| it.are_excessive());
        }
        if !self.contested {
            return;
        }
        for create in plan.creates.extract_if(.., |create| self.must_wait(&Write::create(create), now)) {
            plan.deferred.contested.push(create.name.to_string());
        }
        for update in plan.updates.extract_if(.., |update| self.must_wait(&Write::update(update), now)) {
            plan.deferred.contested.push(update.partition.meta.name.clone());
        }
        for deletes in [&mut plan.duplicates, &mut plan.obsolete] {
            for partition in deletes.extract_if(.., |partition| self.repairs.contains_key(&Write::delete(partition))) {
                plan.deferred.contested_deletes.push(partition.meta.name.clone());
            }
        }
    }

    /// Records the Partition writes that succeeded for `grouping`.
    pub(crate) fn record_writes(&mut self, writes: Vec<Write>, grouping: &Grouping, now: Instant) {
        let combinations = Some(hash(grouping));
        if self.combinations == combinations {
            for write in writes {
                self.count_repair(write, now);
            }
        } else {
            // A delete follows its cause by a grace, and so looks like a repair. It was none if its combination returns.
            for write in writes {
                if let Write::Create(labels) = write {
                    self.repairs.remove(&Write::Delete(labels));
                }
            }
        }
        self.combinations = combinations;
    }

    /// Whether `desired` may replace `current` now. A status with news is never held back.
    pub(crate) fn may_write_status(
        &mut self,
        current: &PartitionSetStatus,
        desired: &PartitionSetStatus,
        now: Instant,
    ) -> bool {
        if !self.contested || !self.is_repair(current, desired) {
            return true;
        }
        match self.status_written {
            // Other controllers keep a condition that they do not know, so the warning still shows.
            Some(written) if condition::is_true(&current.conditions, CONTESTED) => {
                !self.wait_until(written + SLOWDOWN.max, now)
            }
            _ => !self.must_wait(&Write::Status, now),
        }
    }

    /// Records that the set's status was `current` and is now `desired`.
    pub(crate) fn record_status_write(
        &mut self,
        current: &PartitionSetStatus,
        desired: PartitionSetStatus,
        now: Instant,
    ) {
        if self.is_repair(current, &desired) {
            self.count_repair(Write::Status, now);
        }
        (self.status, self.status_written) = (Some(desired), Some(now));
    }

    /// Records a status that needed no write.
    pub(crate) fn record_status(&mut self, current: PartitionSetStatus) {
        self.status = Some(current);
    }

    /// When a contested set needs another reconcile, though nothing may change.
    pub(crate) fn requeue_after(&self, now: Instant) -> Option<Duration> {
        if !self.contested {
            return None;
        }
        Some(self.next_due.or(self.expiry())?.saturating_duration_since(now))
    }

    fn expiry(&self) -> Option<Instant> {
        self.repairs.values().map(|repairs| repairs.last + FORGOTTEN_AFTER).max()
    }

    fn is_overwritten(&self, current: &PartitionSetStatus) -> bool {
        self.status.as_ref().is_some_and(|ours| !status::is_same(ours, current))
    }

    fn is_repair(&self, current: &PartitionSetStatus, desired: &PartitionSetStatus) -> bool {
        self.is_overwritten(current) && self.status.as_ref().is_some_and(|ours| status::has_same_reasons(ours, desired))
    }

    fn count_repair(&mut self, write: Write, now: Instant) {
        let repairs = self.repairs.entry(write).or_insert(Repairs { count: 0, last: now });
        *repairs = Repairs { count: repairs.count.saturating_add(1), last: now };
    }

    fn must_wait(&mut self, write: &Write, now: Instant) -> bool {
        match self.repairs.get(write) {
            Some(repairs) => self.wait_until(repairs.due(), now),
            None => false,
        }
    }

    /// Whether `due` is still to come. If it is, the set is reconciled again by then.
    fn wait_until(&mut self, due: Instant, now: Instant) -> bool {
        if due > now {
            self.next_due = Some(self.next_due.map_or(due, |earlier| earlier.min(due)));
        }
        due > now
    }
}

fn hash(grouping: &Grouping) -> u64 {
    let mut hasher = DefaultHasher::new();
    grouping.combinations().for_each(|combination| combination.hash(&mut hasher));
    hasher.finish()
}
