//! Which backlog each subscriber has. All of it is pure.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use crate::model::storage::backlogs::{Backlog, Backlogs};

/// A subscriber of the spec, or a child whose subscriber has left it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Claimant<'a> {
    pub uid: &'a str,
    pub name: Option<&'a str>,
    /// The broker id that its child has recorded.
    pub recorded_id: Option<&'a str>,
    /// Its child's UID, which is the broker id where no other is known.
    pub child_uid: Option<&'a str>,
    /// The time from which its child has last replayed.
    pub replayed_from: Option<&'a str>,
    /// The time up to which its child has last discarded.
    pub discarded_before: Option<&'a str>,
    /// The UID of the entry that replaces it, if it was left behind for a Subscription that has been made again.
    pub successor: Option<&'a str>,
}

/// Brings `backlogs` up to date with the spec's `entries` and the `obsolete` children. Returns the UIDs of the entries
/// whose successors have taken their place.
pub(super) fn update(
    backlogs: &mut Backlogs,
    entries: &[Claimant],
    obsolete: &[Claimant],
    now: Timestamp,
) -> BTreeSet<String> {
    let mut ids: HashSet<_> = backlogs.values().map(|backlog| backlog.id.clone()).collect();
    for claimant in entries.iter().chain(obsolete) {
        match (backlogs.get_mut(claimant.uid), claimant.recorded_id) {
            (Some(backlog), Some(id)) => id.clone_into(&mut backlog.id),
            (Some(_), None) => {}
            (None, recorded) => {
                if let Some(id) = recorded.or(claimant.child_uid)
                    && ids.insert(id.to_owned())
                {
                    let (id, name) = (id.to_owned(), claimant.name.map(str::to_owned));
                    backlogs.insert(claimant.uid.to_owned(), Backlog { id, name, ..Backlog::default() });
                }
            }
        }
        if let Some(backlog) = backlogs.get_mut(claimant.uid) {
            backlog.replayed_from = claimant.replayed_from.map(str::to_owned).or(backlog.replayed_from.take());
            backlog.discarded_before = claimant.discarded_before.map(str::to_owned).or(backlog.discarded_before.take());
        }
    }

    // An entry that was left behind keeps its backlog only if its successor already has another.
    let is_replaced = |entry: &Claimant| {
        entry.successor.is_some_and(|successor| !(backlogs.contains_key(entry.uid) && backlogs.contains_key(successor)))
    };
    let (replaced, active): (Vec<&Claimant>, Vec<_>) = entries.iter().partition(|entry| is_replaced(entry));
    let active_uids: HashSet<_> = active.iter().map(|entry| entry.uid).collect();
    for (uid, backlog) in &mut *backlogs {
        if !active_uids.contains(uid.as_str()) {
            backlog.removed_at.get_or_insert(now);
        }
    }
    for entry in active {
        if let Some(backlog) = backlogs.remove(entry.uid).or_else(|| take_removed(backlogs, entry.name?, &active_uids))
        {
            backlogs.insert(
                entry.uid.to_owned(),
                Backlog { name: entry.name.map(str::to_owned), removed_at: None, ..backlog },
            );
        }
    }
    replaced.into_iter().map(|entry| entry.uid.to_owned()).collect()
}

/// Takes out the backlog that a removed subscriber of this name has left.
fn take_removed(backlogs: &mut Backlogs, name: &str, active: &HashSet<&str>) -> Option<Backlog> {
    let is_left =
        |(uid, backlog): &(&String, &Backlog)| backlog.name.as_deref() == Some(name) && !active.contains(uid.as_str());
    let uid = backlogs.iter().find(is_left)?.0.clone();
    backlogs.remove(&uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn entry<'a>(uid: &'a str, name: &'a str, recorded_id: Option<&'a str>) -> Claimant<'a> {
        Claimant { uid, name: Some(name), recorded_id, ..Claimant::default() }
    }

    /// Each backlog as `uid=id`, with a `-` in front if its subscriber has been removed.
    fn after(steps: &[(&[Claimant], &[Claimant])]) -> (String, usize) {
        let (mut backlogs, mut replaced) = (Backlogs::new(), BTreeSet::new());
        for (entries, obsolete) in steps {
            replaced = update(&mut backlogs, entries, obsolete, NOW);
            let mut again = backlogs.clone();
            assert_eq!((update(&mut again, entries, obsolete, NOW), again), (replaced.clone(), backlogs.clone()));
        }
        let describe = |(uid, backlog): (&String, &Backlog)| {
            format!("{}{uid}={}", backlog.removed_at.map_or("", |_| "-"), backlog.id)
        };
        (backlogs.iter().map(describe).collect::<Vec<_>>().join(" "), replaced.len())
    }

    #[test]
    fn a_successor_of_the_same_name_continues_a_backlog_and_no_one_else_does() {
        let old = [entry("old", "billing", Some("x"))];
        let (successor, stranger) = ([entry("new", "billing", None)], [entry("new", "audit", None)]);
        assert_eq!(after(&[(&old, &[]), (&[], &old)]).0, "-old=x");
        assert_eq!(after(&[(&old, &[]), (&[], &old), (&successor, &[])]).0, "new=x");
        assert_eq!(after(&[(&old, &[]), (&successor, &old)]).0, "new=x");
        assert_eq!(after(&[(&old, &[]), (&stranger, &[])]).0, "-old=x");
        assert_eq!(after(&[(&old, &[]), (&[entry("old", "billing", None), successor[0]], &[])]).0, "old=x");
    }

    #[test]
    fn a_child_keeps_its_backlog_when_the_record_is_lost_along_with_its_entry() {
        let obsolete = [entry("old", "billing", Some("x"))];
        assert_eq!(after(&[(&[], &obsolete), (&[entry("new", "billing", None)], &[])]).0, "new=x");
    }

    #[test]
    fn an_entry_that_was_left_behind_hands_over_unless_its_successor_has_a_backlog_too() {
        let left = Claimant { successor: Some("new"), ..entry("old", "billing", Some("x")) };
        assert_eq!(after(&[(&[left, entry("new", "billing", None)], &[])]), ("new=x".to_owned(), 1));
        assert_eq!(after(&[(&[left, entry("new", "billing", Some("y"))], &[])]), ("new=y old=x".to_owned(), 0));
    }
}
