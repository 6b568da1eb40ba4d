//! Keeps each set's [`Grouping`] in step with the caches, and wakes only the sets with work to do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{Cache, Key, Queue};

use crate::{
    api::{PartitionSetSpec, PartitionSetStatus},
    grouping::{Grouping, GroupingChange},
    spec::ValidatedSpec,
};

/// How long to gather changes to an empty set's reason, so that many skipped Shards make one Event.
const EMPTY_REASON_DELAY: Duration = Duration::from_secs(5);

/// The grouping of every valid set. Clones share their contents.
#[derive(Clone, Default)]
pub(crate) struct GroupingIndex(Arc<Mutex<BTreeMap<Key, Grouping>>>);

impl GroupingIndex {
    /// Starts following both caches. Call it before `queue` follows the sets, so that a set is
    /// grouped before it is queued.
    pub(crate) fn follow(sets: &Cache<PartitionSetSpec, PartitionSetStatus>, shards: &Cache, queue: &Queue) -> Self {
        let index = Self::default();

        let (groupings, queue) = (Arc::clone(&index.0), queue.clone());
        shards.on_change(move |old, new| {
            let [old, new] = [old, new].map(|shard| shard.map(|shard| &shard.meta.labels));
            for (set, grouping) in groupings.lock().iter_mut() {
                match grouping.update(old, new) {
                    GroupingChange::None => {}
                    GroupingChange::EmptyReason => queue.add_after(set.clone(), EMPTY_REASON_DELAY),
                    GroupingChange::Partitions => queue.add(set.clone()),
                }
            }
        });

        let (groupings, shards) = (Arc::clone(&index.0), shards.clone());
        sets.on_change(move |old, new| {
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
        index
    }

    /// The set's grouping, unless it was made under another spec.
    pub(crate) fn grouping(&self, set: &Key, spec: &ValidatedSpec) -> Option<Grouping> {
        self.0.lock().get(set).filter(|grouping| grouping.spec == *spec).cloned()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Key, &Grouping)) {
        self.0.lock().iter().for_each(|(set, grouping)| visit(set, grouping));
    }
}
