//! Puts off the deletion of Partitions that are no longer wanted, since other objects refer to them by name.

use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    time::{Duration, Instant},
};

use jiff::SignedDuration;
use reconcile_core::service::parse_duration;

use crate::{grouping::Grouping, plan::Plan};

/// How often, at least, the slices are read again while one keeps a Partition. They are not watched.
const SLICE_RECHECK: Duration = Duration::from_mins(1);
/// The most names that a message lists.
const MAX_NAMES: usize = 10;

/// How long an unwanted Partition stays. With zero, none is ever kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grace(Duration);

/// When each unwanted Partition of one set may be deleted, by UID. A restart forgets it, which only delays that.
#[derive(Debug, Default)]
pub(crate) struct Deadlines(BTreeMap<String, Instant>);

impl Grace {
    /// Takes the deletions that no wait makes safe out of `plan`: of a set's last Partitions, and of those that a
    /// slice names. Returns when to plan again, if no watch would report the end of that.
    pub(crate) fn hold(self, plan: &mut Plan, grouping: &Grouping) -> Option<Duration> {
        if self.0.is_zero() {
            return None;
        }
        let why_empty = grouping.why_empty();
        let held = plan.obsolete.extract_if(.., |it| why_empty.is_some() || plan.referenced.contains(&it.meta.name));
        let mut names: Vec<_> = held.map(|partition| partition.meta.name.clone()).collect();
        if names.is_empty() {
            return None;
        } else if names.len() > MAX_NAMES {
            let more = format!("and {} more", names.len() - MAX_NAMES);
            names.splice(MAX_NAMES.., [more]);
        }
        let names = names.join(", ");
        plan.deferred.held = Some(match &why_empty {
            Some(why) => format!("keeping {names}, because the set would be left with no Partition: {why}"),
            None => format!("keeping {names}, no longer wanted, until no APIExportEndpointSlice names it"),
        });
        why_empty.is_none().then(|| self.0.min(SLICE_RECHECK))
    }

    /// Takes the deletions whose grace has not passed out of `plan`. Returns the time until the first is due.
    pub(crate) fn delay(self, plan: &mut Plan, deadlines: &mut Deadlines, now: Instant) -> Option<Duration> {
        let unwanted = plan.obsolete.iter().map(|partition| &partition.meta.uid);
        deadlines.0 =
            unwanted.map(|uid| (uid.clone(), deadlines.0.get(uid).map_or(now + self.0, |&due| due))).collect();
        plan.obsolete.retain(|partition| deadlines.0[&partition.meta.uid] <= now);
        deadlines.0.values().filter(|&&due| due > now).min().map(|&due| due - now)
    }
}

impl fmt::Display for Grace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or_default())
    }
}

impl FromStr for Grace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "0" | "0s" | "0m") { Ok(Self(Duration::ZERO)) } else { parse_duration(text).map(Self) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::fixtures::{grouping, partition, set};

    const GRACE: Grace = Grace(Duration::from_mins(5));

    fn deleting(names: &str) -> Plan {
        let unwanted = |name: &str| {
            let mut partition = partition(name, Vec::new());
            partition.meta.uid = name.to_owned();
            Arc::new(partition)
        };
        Plan { obsolete: names.split_whitespace().map(unwanted).collect(), ..Plan::default() }
    }

    #[test]
    fn each_partition_must_be_unwanted_for_a_whole_grace() {
        let (mut deadlines, start) = (Deadlines::default(), Instant::now());
        for (second, unwanted, deleted, wait) in [
            (0, "a b", "", Some(300)),
            (100, "a", "", Some(200)),
            (200, "a b", "", Some(100)),
            (300, "a b", "a", Some(200)),
            (500, "b", "b", None),
        ] {
            let mut plan = deleting(unwanted);
            let next = GRACE.delay(&mut plan, &mut deadlines, start + Duration::from_secs(second));
            assert_eq!((plan, next), (deleting(deleted), wait.map(Duration::from_secs)), "{second}");
        }
    }

    #[test]
    fn the_last_partitions_and_those_that_a_slice_names_are_held_unless_the_grace_is_zero() {
        let set = set(&json!({ "dimensions": ["region"] }));
        for (grace, shards, deleted, held) in [
            (GRACE, &[][..], "", "keeping a, b, because the set would be left with no Partition: there are no Shards"),
            (GRACE, &["region=eu"], "a", "keeping b, no longer wanted, until no APIExportEndpointSlice names it"),
            (Grace(Duration::ZERO), &[], "a b", ""),
        ] {
            let mut plan = Plan { referenced: ["b".to_owned()].into(), ..deleting("a b") };
            grace.hold(&mut plan, &grouping(&set, shards));
            assert_eq!(plan.obsolete, deleting(deleted).obsolete);
            assert_eq!(plan.deferred.held.unwrap_or_default(), held);
        }
    }
}
