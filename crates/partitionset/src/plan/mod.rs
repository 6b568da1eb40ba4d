//! From the wanted combinations and the existing Partitions to the writes that make them agree.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use reconcile_core::Meta;

use crate::{
    api::Partition,
    grouping::Grouping,
    name::PartitionName,
    ownership::{Ownership, is_shared},
    spec::{Combination, equivalent},
};

/// How far apart a restore may create a set and its Partitions.
const RESTORE_WINDOW: Duration = Duration::from_mins(10);
/// The garbage collector's own finalizers, which it removes within moments.
const COLLECTOR_FINALIZERS: [&str; 2] = ["foregroundDeletion", "orphan"];

/// All that planning knows of one set.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub(crate) set: &'a Meta,
    pub(crate) grouping: &'a Grouping,
    /// The Partitions that the set owns or might adopt. Any others among them are ignored.
    pub(crate) partitions: &'a [Arc<Partition>],
    /// Whether a Partition of that name exists, whoever owns it.
    pub(crate) exists: &'a (dyn Fn(&str) -> bool + Sync),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Plan {
    /// The Partitions that are right as they are.
    pub(crate) kept: Vec<Arc<Partition>>,
    pub(crate) creates: Vec<Create>,
    pub(crate) updates: Vec<Update>,
    /// Partitions whose combination another one serves.
    pub(crate) duplicates: Vec<Arc<Partition>>,
    /// Partitions that serve no wanted combination.
    pub(crate) obsolete: Vec<Arc<Partition>>,
    /// The names among `obsolete` that a slice refers to.
    pub(crate) referenced: BTreeSet<String>,
    pub(crate) deferred: Deferred,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Create {
    pub(crate) name: PartitionName,
    pub(crate) selector: LabelSelector,
}

/// A patch that corrects a Partition's selector, adopts the Partition, or does both.
#[derive(Debug, PartialEq)]
pub(crate) struct Update {
    pub(crate) partition: Arc<Partition>,
    pub(crate) selector: LabelSelector,
    pub(crate) adopts: bool,
}

/// The writes that are needed, but must wait. Each list holds names of Partitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Deferred {
    /// Creates that wait for a terminating Partition to free the name.
    pub(crate) terminating: Vec<String>,
    /// Creates and updates that another writer keeps undoing.
    pub(crate) contested: Vec<String>,
    /// Deletes that another writer keeps undoing.
    pub(crate) contested_deletes: Vec<String>,
    /// The message for unwanted Partitions that are kept until a person acts.
    pub(crate) held: Option<String>,
}

impl Deferred {
    /// How many wanted Partitions are not in place for now.
    pub(crate) fn missing(&self) -> usize {
        self.terminating.len() + self.contested.len()
    }
}

impl Plan {
    /// Whether there is nothing to write now.
    pub(crate) fn is_empty(&self) -> bool {
        self.creates.is_empty() && self.updates.is_empty() && self.duplicates.is_empty() && self.obsolete.is_empty()
    }

    /// How many Partitions the set should have.
    pub(crate) fn wanted(&self) -> usize {
        self.kept.len() + self.creates.len() + self.updates.len() + self.deferred.missing()
    }
}

/// The existing Partitions that stand for one combination.
#[derive(Default)]
struct Candidates<'a> {
    owned: Vec<&'a Arc<Partition>>,
    orphans: Vec<&'a Arc<Partition>>,
}

/// Plans the writes for one set. `referenced` holds the Partition names that other objects refer to.
pub(crate) fn plan(observed: Observed<'_>, referenced: &BTreeSet<String>) -> Plan {
    let mut by_combination: BTreeMap<_, _> =
        observed.grouping.combinations().map(|combination| (combination, Candidates::default())).collect();
    let mut unmatched = BTreeMap::new();
    // A terminating Partition does not count, and needs no second delete.
    for partition in observed.partitions.iter().filter(|partition| !partition.meta.is_terminating()) {
        let candidates = observed.combination_of(partition).and_then(|it| by_combination.get_mut(&it));
        match (Ownership::of(partition, observed.set), candidates) {
            (Ownership::Owned, Some(candidates)) => candidates.owned.push(partition),
            (Ownership::Predecessor | Ownership::Unowned, Some(candidates)) => candidates.orphans.push(partition),
            (Ownership::Owned | Ownership::Predecessor, None) => {
                unmatched.insert(partition.meta.name.as_str(), partition);
            }
            (Ownership::Unowned, None) | (Ownership::Foreign, _) => {}
        }
    }

    let mut plan = Plan::default();
    let mut chosen_names = BTreeSet::new();
    for (combination, candidates) in by_combination {
        let selector = observed.grouping.spec.selector(combination);
        let derived_name = observed.name_for(combination).to_string();
        let mut ranked = candidates.ranked(&derived_name, &selector, referenced).into_iter();
        let mut existing = ranked.next();
        plan.duplicates.extend(ranked.filter(|partition| observed.owns(partition)).cloned());
        // A derived name identifies the combination even after someone has edited the selector.
        if existing.is_none() && unmatched.get(derived_name.as_str()).is_some_and(|partition| !is_shared(partition)) {
            existing = unmatched.remove(derived_name.as_str());
        }

        if let Some(partition) = existing.cloned() {
            let adopts = !observed.owns(&partition);
            if adopts || !has_selector(&partition, &selector) {
                plan.updates.push(Update { partition, selector, adopts });
            } else {
                plan.kept.push(partition);
            }
            continue;
        }
        let mut name = observed.preferred_name(combination, referenced);
        if observed.is_about_to_be_freed(&name.to_string()) {
            plan.deferred.terminating.push(name.to_string());
            continue;
        }
        while (observed.exists)(&name.to_string()) || !chosen_names.insert(name.to_string()) {
            name = name.next();
        }
        plan.creates.push(Create { name, selector });
    }
    plan.obsolete.extend(unmatched.into_values().filter(|partition| observed.owns(partition)).cloned());
    plan.referenced = plan.obsolete.iter().filter_map(|it| referenced.get(&it.meta.name)).cloned().collect();
    plan
}

impl<'a> Candidates<'a> {
    /// The Partitions that could serve the combination, with the one that should first.
    fn ranked(
        self,
        derived_name: &str,
        selector: &LabelSelector,
        referenced: &BTreeSet<String>,
    ) -> Vec<&'a Arc<Partition>> {
        let Self { mut owned, mut orphans } = self;
        // A restore may bring a Partition back just after a substitute was created for it. Any other
        // Partition that the set owns may be in use by now, so no orphan displaces it.
        orphans.retain(|orphan| owned.iter().all(|own| own.meta.name == derived_name && created_together(own, orphan)));
        let has_orphans = !orphans.is_empty();
        owned.append(&mut orphans);
        owned.sort_by_cached_key(|partition| {
            let meta = &partition.meta;
            let is_substitute = has_orphans && meta.name == derived_name;
            (
                !referenced.contains(&meta.name),
                is_substitute,
                !has_selector(partition, selector),
                meta.creation_timestamp.clone(),
                meta.name.clone(),
            )
        });
        owned
    }
}

impl Observed<'_> {
    fn owns(&self, partition: &Partition) -> bool {
        Ownership::of(partition, self.set) == Ownership::Owned
    }

    fn name_for(&self, combination: &Combination) -> PartitionName {
        PartitionName::new(&self.set.name, &self.grouping.spec.dimension_labels(combination))
    }

    /// The name to create a Partition under. If another object still refers to a lost Partition of
    /// this combination, such as one with kcp's random suffix, it is that Partition's name.
    fn preferred_name(&self, combination: &Combination, referenced: &BTreeSet<String>) -> PartitionName {
        let derived = self.name_for(combination);
        if referenced.contains(&derived.to_string()) {
            return derived;
        }
        for name in referenced.iter().filter(|name| derived.could_be(name) && derived.has_prefix_of(name)) {
            let is_lost = !(self.exists)(name) || self.is_about_to_be_freed(name);
            // Values such as `eu_west` and `eu-west` look the same in a name.
            let fits = self.grouping.combinations().filter(|other| self.name_for(other).has_prefix_of(name)).count();
            if is_lost && fits == 1 {
                return derived.preceded_by(name);
            }
        }
        derived
    }

    /// Whether the name is held by a terminating Partition that is worth waiting for: one that went
    /// with an earlier set, or one of ours that only the garbage collector holds.
    fn is_about_to_be_freed(&self, name: &str) -> bool {
        let Some(holder) = self.partitions.iter().find(|it| it.meta.is_terminating() && it.meta.name == name) else {
            return false;
        };
        match Ownership::of(holder, self.set) {
            Ownership::Predecessor | Ownership::Unowned => true,
            Ownership::Owned => {
                matches!(&holder.meta.finalizers[..], [only] if COLLECTOR_FINALIZERS.contains(&only.as_str()))
            }
            Ownership::Foreign => false,
        }
    }

    /// The combination that a Partition stands for, though the set's selector may have changed since.
    fn combination_of(&self, partition: &Partition) -> Option<Combination> {
        let labels = partition.spec.as_ref().ok()?.selector.match_labels.as_ref()?;
        let combination = self.grouping.spec.combination(|key| labels.get(key).map(String::as_str))?;
        // Only its name can show that a Partition without an owner was not made by hand.
        if partition.meta.owner_references.is_empty() && !self.name_for(&combination).could_be(&partition.meta.name) {
            return None;
        }
        let wanted = self.grouping.spec.selector(&combination);
        if has_selector(partition, &wanted) {
            return Some(combination);
        }
        if is_shared(partition) {
            return None;
        }
        // A key that is no longer wanted may have been a dimension. Dropping it would silently widen
        // the Partition to its siblings' Shards, so its name must show that it was not one.
        let wanted_labels = wanted.match_labels.unwrap_or_default();
        let drops_a_key = labels.keys().any(|key| !wanted_labels.contains_key(key));
        if drops_a_key && !self.name_for(&combination).has_prefix_of(&partition.meta.name) {
            return None;
        }
        Some(combination)
    }
}

/// Whether the Partition's selector says what `selector` does.
pub(crate) fn has_selector(partition: &Partition, selector: &LabelSelector) -> bool {
    partition.spec.as_ref().is_ok_and(|spec| equivalent(&spec.selector, selector))
}

fn created_together(a: &Partition, b: &Partition) -> bool {
    match (&a.meta.creation_timestamp, &b.meta.creation_timestamp) {
        (Some(a), Some(b)) => a.0.duration_since(b.0).unsigned_abs() <= RESTORE_WINDOW,
        _ => false,
    }
}
