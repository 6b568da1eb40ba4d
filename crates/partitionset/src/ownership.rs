//! Which Partitions belong to a set, and which it may adopt.
//!
//! A set that is re-created or restored has a new UID, and a backup tool may drop owner references.
//! Its Partitions are then orphans, and adopting them is what keeps their names.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use reconcile_core::{Key, Meta};

use crate::{
    api::{Partition, PartitionSetKind},
    name,
};

/// How a Partition relates to one set of its workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// An owner reference has the set's UID.
    Owned,
    /// Its only owners are earlier sets of the same name.
    Predecessor,
    /// It has no owner at all.
    Unowned,
    /// It belongs to something else.
    Foreign,
}

impl Ownership {
    pub(crate) fn of(partition: &Partition, set: &Meta) -> Self {
        let owners = partition.meta.owner_references.len();
        if owning_sets(partition).any(|owner| owner.uid == set.uid) {
            Self::Owned
        } else if owners == 0 {
            Self::Unowned
        } else if owning_sets(partition).filter(|owner| owner.name == set.name).count() == owners {
            Self::Predecessor
        } else {
            Self::Foreign
        }
    }

    pub(crate) fn is_orphan(self) -> bool {
        matches!(self, Self::Predecessor | Self::Unowned)
    }
}

/// Whether several sets own the Partition. It is then never patched, or they would undo each other.
pub(crate) fn is_shared(partition: &Partition) -> bool {
    owning_sets(partition).count() > 1
}

/// The sets that own the Partition or, if nothing does, those that its name could have come from.
pub(crate) fn possible_sets(partition: &Partition) -> Vec<Key> {
    let key = partition.meta.key();
    if partition.meta.owner_references.is_empty() {
        name::possible_set_names(&key.name).into_iter().map(|set| key.sibling(set)).collect()
    } else {
        owning_sets(partition).map(|set| key.sibling(&set.name)).collect()
    }
}

/// The keys under which a Partition is indexed, so that each of its possible sets finds it.
pub(crate) fn index_keys(partition: &Partition) -> Vec<Key> {
    possible_sets(partition).iter().map(index_key).collect()
}

/// The index key of a set. It is cut to length as the names of the set's Partitions are.
pub(crate) fn index_key(set: &Key) -> Key {
    set.sibling(name::truncate(&set.name))
}

/// The sets that own a Partition, in any API version and whether or not as its controller.
pub(crate) fn owning_sets(partition: &Partition) -> impl Iterator<Item = &OwnerReference> {
    partition.meta.owner_references.iter().filter(|owner| {
        owner.kind == PartitionSetKind::kind(&())
            && owner.api_version.split_once('/').is_some_and(|(group, _)| group == PartitionSetKind::group(&()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::Labels,
        fixtures::{owner, partition, set},
        name::PartitionName,
    };

    #[test]
    fn only_a_partition_with_no_other_owner_is_an_orphan() {
        let set = set(&serde_json::json!({})).meta;
        let config_map = OwnerReference { kind: "ConfigMap".to_owned(), ..owner("fleet", "other-uid") };
        for (owners, expected) in [
            (vec![owner("other", "other-uid"), owner("fleet", "fleet-uid")], Ownership::Owned),
            (vec![owner("fleet", "earlier-uid")], Ownership::Predecessor),
            (vec![], Ownership::Unowned),
            (vec![owner("other", "other-uid")], Ownership::Foreign),
            (vec![owner("fleet", "earlier-uid"), config_map], Ownership::Foreign),
        ] {
            assert_eq!(Ownership::of(&partition("any", owners), &set), expected);
        }
    }

    #[test]
    fn a_set_finds_its_unowned_partitions_in_the_index_however_long_its_name() {
        for length in [1, 56, 57, 58, 59, 253] {
            let set = Key::cluster("x".repeat(length));
            let name = PartitionName::new(&set.name, &Labels::from([("region".to_owned(), "eu".to_owned())]));
            assert!(index_keys(&partition(&name.to_string(), vec![])).contains(&index_key(&set)), "{length}");
        }
        assert_eq!(index_keys(&partition("hand-made", vec![])), []);
    }
}
