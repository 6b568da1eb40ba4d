//! From the wanted combinations and the owned Partitions to the writes that make them agree.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    api::{Partition, owning_sets},
    grouping::Grouping,
    name::PartitionName,
    spec::{Combination, equivalent},
};

/// All that planning knows of one set.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub(crate) set: &'a str,
    pub(crate) grouping: &'a Grouping,
    pub(crate) owned: &'a [Arc<Partition>],
    /// Whether a Partition of that name exists, whoever owns it.
    pub(crate) exists: &'a (dyn Fn(&str) -> bool + Sync),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Plan {
    /// How many Partitions are right as they are.
    pub(crate) kept: usize,
    pub(crate) creates: Vec<Create>,
    pub(crate) updates: Vec<Update>,
    /// Partitions whose combination another one serves.
    pub(crate) duplicates: Vec<Arc<Partition>>,
    /// Partitions that serve no wanted combination.
    pub(crate) obsolete: Vec<Arc<Partition>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Create {
    pub(crate) name: PartitionName,
    pub(crate) selector: LabelSelector,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Update {
    pub(crate) partition: Arc<Partition>,
    pub(crate) selector: LabelSelector,
}

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.creates.is_empty() && self.updates.is_empty() && self.duplicates.is_empty() && self.obsolete.is_empty()
    }

    /// How many Partitions there are once the plan is carried out.
    pub(crate) fn wanted(&self) -> usize {
        self.kept + self.creates.len() + self.updates.len()
    }
}

/// Plans the writes for one set. Of several Partitions for one combination, the one whose name is
/// `referenced` stays, or else the oldest.
pub(crate) fn plan(observed: Observed<'_>, referenced: &BTreeSet<String>) -> Plan {
    let spec = &observed.grouping.spec;
    let mut plan = Plan::default();

    let mut by_combination: BTreeMap<&Combination, Vec<_>> =
        observed.grouping.combinations().map(|combination| (combination, Vec::new())).collect();
    let mut unmatched = BTreeMap::new();
    // A terminating Partition does not count, and needs no second delete.
    for partition in observed.owned.iter().filter(|partition| !partition.meta.is_terminating()) {
        match observed.combination_of(partition).and_then(|combination| by_combination.get_mut(&combination)) {
            Some(candidates) => candidates.push(Arc::clone(partition)),
            None => drop(unmatched.insert(&partition.meta.name, Arc::clone(partition))),
        }
    }

    let mut chosen = BTreeSet::new();
    for (combination, mut candidates) in by_combination {
        let selector = spec.selector(combination);
        candidates.sort_by_cached_key(|partition| {
            let meta = &partition.meta;
            (
                !referenced.contains(&meta.name),
                !has_selector(partition, &selector),
                meta.creation_timestamp.clone(),
                meta.name.clone(),
            )
        });
        let mut candidates = candidates.into_iter();
        let mut name = observed.name_for(combination);
        let mut existing = candidates.next();
        // A derived name identifies the combination even after someone has edited the selector.
        if existing.is_none() && unmatched.get(&name.to_string()).is_some_and(|partition| !is_shared(partition)) {
            existing = unmatched.remove(&name.to_string());
        }
        plan.duplicates.extend(candidates);
        match existing {
            Some(partition) if has_selector(&partition, &selector) => plan.kept += 1,
            Some(partition) => plan.updates.push(Update { partition, selector }),
            None => {
                while (observed.exists)(&name.to_string()) || !chosen.insert(name.to_string()) {
                    name = name.next();
                }
                plan.creates.push(Create { name, selector });
            }
        }
    }
    plan.obsolete.extend(unmatched.into_values());
    plan
}

impl Observed<'_> {
    fn name_for(&self, combination: &Combination) -> PartitionName {
        PartitionName::new(self.set, &self.grouping.spec.dimension_labels(combination))
    }

    /// The combination that a Partition stands for, though the set's selector may have changed since.
    fn combination_of(&self, partition: &Partition) -> Option<Combination> {
        let labels = partition.spec.as_ref().ok()?.selector.match_labels.as_ref()?;
        let combination = self.grouping.spec.combination(|key| labels.get(key).map(String::as_str))?;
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

/// Whether several sets own the Partition. It is then never patched, or they would undo each other.
fn is_shared(partition: &Partition) -> bool {
    owning_sets(partition).count() > 1
}
