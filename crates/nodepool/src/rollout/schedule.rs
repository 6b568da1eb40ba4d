//! Which of a pool's waiting Nodes get their turn now.
//!
//! A batch is a number of slots. A Node holds one during its turn and for an interval afterwards, so a slow drain
//! takes one slot out of use and does not stop the others.

use std::{collections::BTreeSet, fmt, time::Duration};

use jiff::Timestamp;
use reconcile_core::Key;

use super::settings::Settings;

/// A Node that waits for its turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'a> {
    pub(crate) name: &'a str,
    pub(crate) zone: &'a str,
    /// Whether its change removes a taint and sets none.
    pub(crate) lifts_taint: bool,
    /// When its last drain timed out, if the change needs another.
    pub(crate) timed_out: Option<Timestamp>,
}

/// A slot that is in use.
#[derive(Clone, Debug)]
pub(crate) struct Slot<'a> {
    pub(crate) node: &'a str,
    /// The Node's zone, unless the Node is gone.
    pub(crate) zone: Option<String>,
    /// How long until it is free. `None` during the turn.
    pub(crate) free_in: Option<Duration>,
}

/// A number of slots, and how many of them are in use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) limit: usize,
    pub(crate) used: usize,
}

/// The replacements of evicted pods that are Pending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PendingPods {
    pub(crate) count: usize,
    pub(crate) first: Option<Key>,
}

/// One pool's rollout at one moment.
pub(crate) struct Schedule<'a> {
    pub(crate) settings: &'a Settings,
    /// How many Nodes the pool has, with those that are leaving it.
    pub(crate) size: usize,
    pub(crate) candidates: Vec<Candidate<'a>>,
    pub(crate) slots: Vec<Slot<'a>>,
    /// The budget of all pools that set no batch, if this is one of them.
    pub(crate) shared: Option<Budget>,
    pub(crate) pending: &'a PendingPods,
}

/// Why no further Node gets its turn now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Paused,
    /// The window, which is closed.
    Window(String),
    Pending(PendingPods),
    /// The Nodes that have their turn.
    Turns,
    /// The interval, of which this much is left.
    Interval(Duration),
    /// Other pools' use of the shared budget.
    SharedBudget,
    /// The next try of a drain that timed out, which is due after this long.
    Retry(Duration),
}

impl<'a> Schedule<'a> {
    /// The Nodes whose turn begins at `now`, or why there are none. There must be a candidate.
    pub(crate) fn next(mut self, now: Timestamp) -> Result<Vec<&'a str>, Wait> {
        if self.settings.paused {
            return Err(Wait::Paused);
        }
        if let Some(wait) = self.gate(now) {
            self.candidates.retain(|node| node.lifts_taint);
            if self.candidates.is_empty() {
                return Err(wait);
            }
        }
        self.defer_timed_out(now)?;
        if self.settings.batch.is_unlimited() {
            return Ok(self.candidates.iter().map(|node| node.name).collect());
        }

        self.candidates.sort_by_key(|node| (node.timed_out, node.zone, node.name));
        let busy_zones: BTreeSet<_> = self.slots.iter().filter_map(|slot| slot.zone.as_deref()).collect();
        let zone = self.candidates.iter().map(|node| node.zone).find(|zone| busy_zones.iter().all(|busy| busy == zone));
        let in_zone = self.candidates.iter().filter(|node| Some(node.zone) == zone).map(|node| node.name);

        let own = Budget { limit: self.settings.batch.of(self.size), used: self.slots.len() };
        let room_in = |budget: Budget| budget.limit.checked_sub(budget.used);
        // A Node may use its own slot again, unless a smaller batch has left more slots in use than there are.
        let mut starts = Vec::new();
        if let Some(room) = self.shared.map_or(room_in(own), |shared| room_in(own).min(room_in(shared))) {
            let holders: BTreeSet<_> = self.slots.iter().map(|slot| slot.node).collect();
            let (again, first): (Vec<_>, Vec<_>) = in_zone.partition(|name| holders.contains(name));
            starts.extend(again.into_iter().chain(first.into_iter().take(room)));
        }
        if !starts.is_empty() {
            Ok(starts)
        } else if zone.is_some() && own.used < own.limit {
            Err(Wait::SharedBudget)
        } else {
            let times = self.slots.iter().map(|slot| slot.free_in);
            Err(times.flatten().min().map_or(Wait::Turns, Wait::Interval))
        }
    }

    /// What holds back every change but the removal of a taint.
    fn gate(&self, now: Timestamp) -> Option<Wait> {
        if !self.settings.window.is_open(now) {
            return Some(Wait::Window(self.settings.window.to_string()));
        }
        self.settings.too_many(self.pending).then(|| Wait::Pending(self.pending.clone()))
    }

    /// Puts the Nodes whose drain timed out after all others, and leaves each open for as long as it was closed.
    fn defer_timed_out(&mut self, now: Timestamp) -> Result<(), Wait> {
        if self.candidates.iter().any(|node| node.timed_out.is_none()) {
            self.candidates.retain(|node| node.timed_out.is_none());
            return Ok(());
        }
        let due_in =
            |node: &Candidate| node.timed_out.and_then(|time| time_left(self.settings.drain_timeout, time, now));
        if let Some(Some(soonest)) = self.candidates.iter().map(due_in).min() {
            return Err(Wait::Retry(soonest));
        }
        self.candidates.retain(|node| due_in(node).is_none());
        Ok(())
    }
}

impl Settings {
    /// Whether these Pending pods hold the rollout back.
    pub(crate) fn too_many(&self, pending: &PendingPods) -> bool {
        self.drain && pending.count > self.max_pending
    }

    /// How much longer a Node holds its slot, if its turn `ended` at that time.
    pub(crate) fn interval_left(&self, ended: Timestamp, now: Timestamp) -> Option<Duration> {
        time_left(self.interval, ended, now)
    }

    /// Whether the drain of a Node that was `closed` at that time is to be given up.
    pub(crate) fn has_timed_out(&self, closed: Timestamp, now: Timestamp) -> bool {
        time_left(self.drain_timeout, closed, now).is_none()
    }
}

/// What is left of `period`. A start that lies ahead comes from another clock, and one far ahead must not stop a rollout.
fn time_left(period: Duration, start: Timestamp, now: Timestamp) -> Option<Duration> {
    period.checked_sub(now.duration_since(start).unsigned_abs()).filter(|left| !left.is_zero())
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("the rollout is paused"),
            Self::Window(window) => write!(f, "the rollout waits for the window {window}"),
            Self::Pending(PendingPods { count, first }) => {
                write!(f, "{count} replacements of evicted pods are Pending")?;
                first.iter().try_for_each(|pod| write!(f, ", such as {pod}"))
            }
            Self::Turns => f.write_str("Nodes are having their turn"),
            Self::Interval(_) => f.write_str("the next Nodes wait for the interval"),
            Self::SharedBudget => f.write_str("other pools are using the shared budget"),
            Self::Retry(_) => f.write_str("a drain that timed out waits for its next try"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next step in a pool of 30 Nodes at second 1,000, on a Thursday.
    ///
    /// A Node's first letter is its zone. After a candidate, `-` says that it lifts a taint, and `@` gives the second at
    /// which its drain timed out. After a slot, `+` gives the seconds until it is free. A slot of `gone` has no zone.
    fn next(annotations: &str, candidates: &str, slots: &str, shared: Option<Budget>, pending: usize) -> String {
        let at = |second: &str| Timestamp::from_second(second.parse().unwrap()).unwrap();
        let candidates = candidates.split_whitespace().map(|word| Candidate {
            name: &word[..2],
            zone: &word[..1],
            lifts_taint: word.ends_with('-'),
            timed_out: word.split_once('@').map(|(_, second)| at(second)),
        });
        let slots = slots.split_whitespace().map(|word| Slot {
            node: &word[..2],
            zone: (!word.starts_with("gone")).then(|| word[..1].to_owned()),
            free_in: word.split_once('+').map(|(_, seconds)| Duration::from_secs(seconds.parse().unwrap())),
        });
        let (settings, pending) =
            (&Settings::parse(annotations).unwrap(), &PendingPods { count: pending, first: None });
        let schedule =
            Schedule { settings, size: 30, candidates: candidates.collect(), slots: slots.collect(), shared, pending };
        schedule.next(at("1000")).map_or_else(|wait| format!("{wait:?}"), |names| names.join(" "))
    }

    #[test]
    fn free_slots_go_to_one_zone_at_a_time_and_a_timed_out_node_goes_last() {
        for (annotations, candidates, slots, expected) in [
            ("", "a4 a3 a2 a1", "", "a1 a2 a3"),
            ("", "b1 a1 b2", "", "a1"),
            ("", "a1 b3 b4", "b1 b2+9", "b3"),
            ("", "b1", "a1+9", "Interval(9s)"),
            ("", "b1", "a1", "Turns"),
            ("", "a4", "a1 a2+9 gone+5", "Interval(5s)"),
            ("", "b1 b2 b3", "gone+5", "b1 b2"),
            ("", "a0 a1", "a1+9 a2+9 a3+9", "a1"),
            ("rollout-batch=2", "a0 a1", "a1+9 a2+9 a3+9", "Interval(9s)"),
            ("rollout-batch=100%", "a1 b1", "c1+9", "a1 b1"),
            ("rollout-paused=true", "a1-", "", "Paused"),
            ("", "a1@0 b1", "", "b1"),
            ("", "a1@200 a2@400", "", "Retry(100s)"),
            ("", "a1@200 a2@50", "", "a2"),
            ("", "a1@999999", "", "a1"),
        ] {
            assert_eq!(
                next(annotations, candidates, slots, None, 0),
                expected,
                "{annotations}: {candidates} / {slots}"
            );
        }
    }

    #[test]
    fn the_shared_budget_limits_a_pool_as_its_own_does() {
        for (limit, used, expected) in
            [(9, 0, "a1 a2 a3"), (9, 8, "a1"), (9, 9, "SharedBudget"), (2, 9, "SharedBudget")]
        {
            assert_eq!(next("", "a1 a2 a3 a4", "", Some(Budget { limit, used }), 0), expected);
        }
    }

    #[test]
    fn the_window_and_pending_pods_hold_back_all_but_the_removal_of_a_taint() {
        for (annotations, pending, candidates, expected) in [
            ("rollout-window=Sat 00:00-24:00", 0, "a1", "Window"),
            ("rollout-window=Sat 00:00-24:00", 0, "a1 a2- a3- a4- a5-", "a2 a3 a4"),
            ("rollout-window=Thu 00:00-01:00", 0, "a1", "a1"),
            ("", 1, "a1", "Pending"),
            ("", 1, "a1 a2-", "a2"),
            ("rollout-max-pending=1", 1, "a1", "a1"),
            ("rollout-batch=100%,rollout-drain=false", 9, "a1", "a1"),
        ] {
            let found = next(annotations, candidates, "", None, pending);
            assert_eq!(found.split('(').next(), Some(expected), "{annotations}: {candidates}");
        }
    }
}
