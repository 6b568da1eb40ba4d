//! Keeps each set's [`Grouping`] in step with the caches, and wakes only the sets with work to do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{Cache, Key, Queue};

use crate::{
    api::{PartitionSetSpec, PartitionSetStatus},
    grouping::{Effect, Grouping},
    rule::Rule,
};

/// Many skipped Shards that join together then make one Event, not one each.
const EXPLANATION_DELAY: Duration = Duration::from_secs(5);

/// The grouping of every valid set. Clones share their contents.
#[derive(Clone, Default)]
pub(crate) struct Census(Arc<Mutex<BTreeMap<Key, Grouping>>>);

impl Census {
    /// Call this before `queue` follows the sets, so that a set is counted before it is queued.
    pub(crate) fn follow(sets: &Cache<PartitionSetSpec, PartitionSetStatus>, shards: &Cache, queue: &Queue) -> Self {
        let census = Self::default();

        let (groupings, queue) = (Arc::clone(&census.0), queue.clone());
        shards.on_change(move |old, new| {
            let [old, new] = [old, new].map(|shard| shard.map(|shard| &shard.meta.labels));
            for (set, grouping) in groupings.lock().iter_mut() {
                match grouping.update(old, new) {
                    Effect::None => {}
                    Effect::Explanation => queue.add_after(set.clone(), EXPLANATION_DELAY),
                    Effect::Partitions => queue.add(set.clone()),
                }
            }
        });

        let (groupings, shards) = (Arc::clone(&census.0), shards.clone());
        sets.on_change(move |old, new| {
            if old.map(|set| &set.spec) == new.map(|set| &set.spec) {
                return;
            }
            if let Some(old) = old {
                groupings.lock().remove(&old.meta.key());
            }
            if let Some(set) = new
                && let Ok(rule) = Rule::of(set)
            {
                shards.between_changes(|shards| {
                    let grouping = Grouping::new(rule, shards.iter().map(|shard| &shard.meta.labels));
                    groupings.lock().insert(set.meta.key(), grouping);
                });
            }
        });
        census
    }

    /// The set's grouping, unless it was made under another rule.
    pub(crate) fn grouping(&self, set: &Key, rule: &Rule) -> Option<Grouping> {
        self.0.lock().get(set).filter(|grouping| grouping.rule == *rule).cloned()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Key, &Grouping)) {
        self.0.lock().iter().for_each(|(set, grouping)| visit(set, grouping));
    }
}
