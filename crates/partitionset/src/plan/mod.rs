//! From the wanted cells and the owned Partitions to the writes that make them agree.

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
    name::Name,
    rule::{Cell, equivalent},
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
    /// Partitions whose cell another one serves.
    pub(crate) duplicates: Vec<Arc<Partition>>,
    /// Partitions that serve no wanted cell.
    pub(crate) obsolete: Vec<Arc<Partition>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Create {
    pub(crate) name: Name,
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

/// Of several Partitions for one cell, the one that is `referenced` by name stays; else the oldest.
pub(crate) fn plan(observed: Observed<'_>, referenced: &BTreeSet<String>) -> Plan {
    let rule = &observed.grouping.rule;
    let mut plan = Plan::default();

    let mut claims: BTreeMap<&Cell, Vec<_>> = observed.grouping.cells().map(|cell| (cell, Vec::new())).collect();
    let mut unclaimed = BTreeMap::new();
    // One that is being deleted serves no one, and needs no second delete.
    for partition in observed.owned.iter().filter(|partition| !partition.meta.is_terminating()) {
        match observed.cell_of(partition).and_then(|cell| claims.get_mut(&cell)) {
            Some(claimants) => claimants.push(Arc::clone(partition)),
            None => drop(unclaimed.insert(&partition.meta.name, Arc::clone(partition))),
        }
    }

    let mut chosen = BTreeSet::new();
    for (cell, mut claimants) in claims {
        let selector = rule.selector(cell);
        claimants.sort_by_cached_key(|partition| {
            let meta = &partition.meta;
            (
                !referenced.contains(&meta.name),
                !has(partition, &selector),
                meta.creation_timestamp.clone(),
                meta.name.clone(),
            )
        });
        let mut claimants = claimants.into_iter();
        let mut name = observed.name_for(cell);
        // The name that we gave a Partition tells its cell even after its selector was tampered with.
        let heir = claimants.next().or_else(|| {
            let name = name.to_string();
            unclaimed.get(&name).filter(|partition| !is_shared(partition))?;
            unclaimed.remove(&name)
        });
        plan.duplicates.extend(claimants);
        match heir {
            Some(partition) if has(&partition, &selector) => plan.kept += 1,
            Some(partition) => plan.updates.push(Update { partition, selector }),
            None => {
                while (observed.exists)(&name.to_string()) || !chosen.insert(name.to_string()) {
                    name = name.next();
                }
                plan.creates.push(Create { name, selector });
            }
        }
    }
    plan.obsolete.extend(unclaimed.into_values());
    plan
}

impl Observed<'_> {
    fn name_for(&self, cell: &Cell) -> Name {
        Name::new(self.set, &self.grouping.rule.pairs(cell))
    }

    /// The cell that a Partition stands for, though the set's selector may have changed since.
    fn cell_of(&self, partition: &Partition) -> Option<Cell> {
        let labels = partition.spec.as_ref().ok()?.selector.match_labels.as_ref()?;
        let cell = self.grouping.rule.cell(|key| labels.get(key).map(String::as_str))?;
        let wanted = self.grouping.rule.selector(&cell);
        // A key that is no longer wanted may have been a dimension. Dropping it would silently widen
        // the Partition to its siblings' Shards, so its name must show that it was not one.
        let same_dimensions = || {
            labels.keys().all(|key| wanted.match_labels.as_ref().is_some_and(|wanted| wanted.contains_key(key)))
                || self.name_for(&cell).has_stem_of(&partition.meta.name)
        };
        (has(partition, &wanted) || (!is_shared(partition) && same_dimensions())).then_some(cell)
    }
}

/// Whether the Partition's selector says what `selector` does.
pub(crate) fn has(partition: &Partition, selector: &LabelSelector) -> bool {
    partition.spec.as_ref().is_ok_and(|spec| equivalent(&spec.selector, selector))
}

/// Two sets that both patched one Partition would undo each other for ever.
fn is_shared(partition: &Partition) -> bool {
    owning_sets(partition).count() > 1
}
