//! Slows down the writes of a label that does not stay as it is written.
//!
//! A repair undoes another writer's edit, and a few in a row mean a fight. Any other change follows
//! from the Node or the configuration, and is slowed only at a rate that means a feedback loop.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reconcile_core::{Key, runtime::contest::Contests};

use crate::plan::Plan;

/// A label that is rewritten or withdrawn this often within [`WINDOW`] is flapping.
const FLAPPING_AFTER: u32 = 12;
const WINDOW: Duration = Duration::from_mins(1);
/// How long a flapping label must rest to count as calm. It is longer than the longest pause.
const CALM_AFTER: Duration = Duration::from_mins(10);

/// The recent writes of each label of each Node.
#[derive(Default)]
pub(crate) struct Brakes {
    pub(crate) contests: Contests,
    changes: Mutex<HashMap<Key, BTreeMap<String, RecentChanges>>>,
}

struct RecentChanges {
    count: u32,
    expires: Instant,
}

impl Brakes {
    /// The labels of `plan` that may not be written yet, each with the time left.
    pub(crate) fn pauses(&self, node: &Key, plan: &Plan, now: Instant) -> BTreeMap<String, Duration> {
        let mut pauses = self.contests.contested(node, now);
        pauses.retain(|label, left| {
            let is_braked = plan.repairs.contains(label) || self.is_flapping(node, label, now);
            is_braked && !left.is_zero() && plan.changes.contains_key(label)
        });
        pauses
    }

    /// Notes that `plan` was written.
    pub(crate) fn note(&self, node: &Key, plan: &Plan, now: Instant) {
        for label in &plan.rewrites {
            self.count_change(node, label, now);
        }
        for label in plan.changes.keys() {
            if plan.repairs.contains(label) || self.is_flapping(node, label, now) {
                self.contests.repaired(node, label, now);
            }
        }
    }

    pub(crate) fn forget(&self, node: &Key) {
        self.contests.forget(node);
        self.changes.lock().remove(node);
    }

    fn count_change(&self, node: &Key, label: &str, now: Instant) {
        let mut nodes = self.changes.lock();
        let labels = nodes.entry(node.clone()).or_default();
        labels.retain(|_, recent| recent.expires > now);
        let recent = labels.entry(label.to_owned()).or_insert(RecentChanges { count: 0, expires: now + WINDOW });
        recent.count = recent.count.saturating_add(1);
        if recent.count >= FLAPPING_AFTER {
            recent.expires = now + CALM_AFTER;
        }
    }

    fn is_flapping(&self, node: &Key, label: &str, now: Instant) -> bool {
        let nodes = self.changes.lock();
        let recent = nodes.get(node).and_then(|labels| labels.get(label));
        recent.is_some_and(|recent| recent.count >= FLAPPING_AFTER && recent.expires > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many writes, `gap` seconds apart, the next must wait.
    fn writes_until_paused(is_repair: bool, gap: u64) -> Option<u64> {
        let (brakes, node, start) = (Brakes::default(), Key::cluster("a"), Instant::now());
        let mut plan = Plan { changes: [("k".to_owned(), None)].into(), ..Plan::default() };
        if is_repair { &mut plan.repairs } else { &mut plan.rewrites }.insert("k".to_owned());
        (1..100).find(|write| {
            let now = start + Duration::from_secs(write * gap);
            brakes.note(&node, &plan, now);
            !brakes.pauses(&node, &plan, now).is_empty()
        })
    }

    #[test]
    fn fights_and_loops_are_slowed_and_honest_changes_are_not() {
        assert_eq!(writes_until_paused(true, 10), Some(3));
        assert_eq!(writes_until_paused(false, 1), Some(14));
        assert_eq!(writes_until_paused(false, 10), None);
    }
}
