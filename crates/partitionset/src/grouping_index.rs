//! Keeps each set's [`Grouping`] in step with the caches, and wakes only the sets with work to do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{
    Key, PackedMap,
    runtime::{Cache, Queue},
};

use crate::{
    api::{PartitionSet, SetCache},
    class::Class,
    grouping::{Grouping, GroupingChange},
    spec::ValidatedSpec,
};

/// How long to gather changes to an empty set's reason, so that many skipped Shards make one Event.
const EMPTY_REASON_DELAY: Duration = Duration::from_secs(5);

/// The grouping of every valid set that this release serves. Clones share their contents.
#[derive(Clone, Default)]
pub(crate) struct GroupingIndex(Arc<Mutex<BTreeMap<Key, Grouping>>>);

impl GroupingIndex {
    /// Regroups a set whenever its spec or class changes. Call it before a queue follows the sets, so
    /// that a set is grouped before it is queued.
    pub(crate) fn follow(&self, sets: &SetCache, shards: &Cache, class: &Class) {
        let (groupings, shards, class) = (Arc::clone(&self.0), shards.clone(), class.clone());
        sets.on_change(move |old, new| {
            let is_served = |set: &&PartitionSet| class.serves(&set.meta);
            let (old, new) = (old.filter(is_served), new.filter(is_served));
            if old.map(|set| &set.spec) == new.map(|set| &set.spec) {
                return;
            }
            if let Some(old) = old {
                groupings.lock().remove(&old.meta.key());
            }
            if let Some(set) = new
                && let Ok(spec) = ValidatedSpec::of(set)
            {
                shards.between_changes(|shards| {
                    let grouping = Grouping::new(spec, shards.iter().map(|shard| &shard.meta.labels));
                    groupings.lock().insert(set.meta.key(), grouping);
                });
            }
        });
    }

    /// Applies the change of one Shard's labels, and queues the sets that it gives work to do.
    pub(crate) fn update_shard(&self, old: Option<&PackedMap>, new: Option<&PackedMap>, queue: &Queue) {
        for (set, grouping) in self.0.lock().iter_mut() {
            match grouping.update(old, new) {
                GroupingChange::None => {}
                GroupingChange::EmptyReason => queue.add_after(set.clone(), EMPTY_REASON_DELAY),
                GroupingChange::Partitions => queue.add(set.clone()),
            }
        }
    }

    /// The set's grouping, unless it was made under another spec.
    pub(crate) fn grouping(&self, set: &Key, spec: &ValidatedSpec) -> Option<Grouping> {
        self.0.lock().get(set).filter(|grouping| grouping.spec == *spec).cloned()
    }

    /// Calls `read` with the set's grouping, if it has one.
    pub(crate) fn read<T>(&self, set: &Key, read: impl FnOnce(&Grouping) -> T) -> Option<T> {
        self.0.lock().get(set).map(read)
    }
}
