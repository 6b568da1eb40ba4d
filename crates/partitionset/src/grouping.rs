//! The Shards of one set, counted by combination. The counts are updated one Shard at a time.

use std::collections::{BTreeMap, btree_map::Entry};

use reconcile_core::PackedMap;

use crate::spec::{Combination, ShardMatch, ValidatedSpec};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grouping {
    pub(crate) spec: ValidatedSpec,
    /// How many Shards each combination holds. A combination with no Shard has no entry.
    combinations: BTreeMap<Combination, usize>,
    /// How many selected Shards lack each dimension.
    missing_labels: BTreeMap<String, usize>,
    selected: usize,
    skipped: usize,
}

/// What the change of one Shard means for a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupingChange {
    None,
    /// The set still yields nothing, and the figures that explain it have changed.
    EmptyReason,
    /// A Partition is newly wanted, or no longer.
    Partitions,
}

/// Why a set has no Partitions. The variants' names are the values of a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EmptyReason {
    MissingLabels,
    NothingToGroupBy,
    NoShards,
    NoneSelected,
}

impl Grouping {
    pub(crate) fn new<'a>(spec: ValidatedSpec, shards: impl IntoIterator<Item = &'a PackedMap>) -> Self {
        let mut grouping =
            Self { spec, combinations: BTreeMap::new(), missing_labels: BTreeMap::new(), selected: 0, skipped: 0 };
        for shard in shards {
            grouping.update(None, Some(shard));
        }
        grouping
    }

    /// Updates the counts for a Shard that was added, relabelled or removed.
    pub(crate) fn update(&mut self, old: Option<&PackedMap>, new: Option<&PackedMap>) -> GroupingChange {
        let [old, new] =
            [old, new].map(|shard| shard.map_or(ShardMatch::Unselected, |labels| self.spec.match_shard(labels)));
        if old == new || !self.spec.has_keys() {
            return GroupingChange::None;
        }
        let mut combinations_changed = false;
        for (matched, step) in [(new, 1), (old, -1)] {
            match matched {
                ShardMatch::Unselected => continue,
                ShardMatch::In(combination) => combinations_changed |= count(&mut self.combinations, combination, step),
                ShardMatch::Skipped(dimensions) => {
                    self.skipped = self.skipped.saturating_add_signed(step);
                    for dimension in dimensions {
                        count(&mut self.missing_labels, dimension.to_owned(), step);
                    }
                }
            }
            self.selected = self.selected.saturating_add_signed(step);
        }
        match (combinations_changed, self.combinations.is_empty()) {
            (true, _) => GroupingChange::Partitions,
            (false, true) => GroupingChange::EmptyReason,
            (false, false) => GroupingChange::None,
        }
    }

    pub(crate) fn combinations(&self) -> impl ExactSizeIterator<Item = &Combination> {
        self.combinations.keys()
    }

    /// How many Shards are in some combination.
    pub(crate) fn grouped(&self) -> usize {
        self.selected.saturating_sub(self.skipped)
    }

    pub(crate) fn missing_labels(&self) -> &BTreeMap<String, usize> {
        &self.missing_labels
    }

    /// Which Shards were skipped, if any were.
    pub(crate) fn why_skipped(&self) -> Option<String> {
        let causes: Vec<_> =
            self.missing_labels.iter().map(|(key, count)| format!("{count} without the label {key:?}")).collect();
        (self.skipped > 0)
            .then(|| format!("skipped {} of {} selected Shards: {}", self.skipped, self.selected, causes.join(", ")))
    }

    /// Why the set has no Partitions, or `None` if it has some.
    pub(crate) fn empty_reason(&self) -> Option<EmptyReason> {
        if !self.combinations.is_empty() {
            None
        } else if self.skipped > 0 {
            Some(EmptyReason::MissingLabels)
        } else if !self.spec.has_keys() {
            Some(EmptyReason::NothingToGroupBy)
        } else if self.spec.selects_all() {
            Some(EmptyReason::NoShards)
        } else {
            Some(EmptyReason::NoneSelected)
        }
    }

    /// [`Self::empty_reason`] as a message for people.
    pub(crate) fn why_empty(&self) -> Option<String> {
        let message = match self.empty_reason()? {
            EmptyReason::MissingLabels => return self.why_skipped(),
            EmptyReason::NothingToGroupBy => "the set has neither dimensions nor shardSelector.matchLabels to group by",
            EmptyReason::NoShards => "there are no Shards",
            EmptyReason::NoneSelected => "shardSelector selects no Shard",
        };
        Some(message.to_owned())
    }
}

/// Moves the count of `key` by `step`, and tells whether the key came or went.
fn count<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K, step: isize) -> bool {
    let mut entry = match counts.entry(key) {
        Entry::Occupied(entry) => entry,
        Entry::Vacant(entry) => entry.insert_entry(0),
    };
    let before = entry.insert(entry.get().saturating_add_signed(step));
    let gone = *entry.get() == 0;
    if gone {
        entry.remove();
    }
    before == 0 || gone
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{any_labels, any_set, grouping, labels, set};

    #[test]
    fn values_are_case_sensitive_and_repeated_dimensions_count_once() {
        let set = set(&json!({ "dimensions": ["region", "cloud", "region"] }));
        let shards = ["region=eu cloud=gcp", "region=EU cloud=gcp", "region=eu cloud=gcp tier=1", "region= cloud=aws"];
        let combinations: Vec<_> =
            grouping(&set, &shards).combinations().map(|combination| combination.join("/")).collect();
        assert_eq!(combinations, ["aws/", "gcp/EU", "gcp/eu"]);
    }

    #[test]
    fn an_empty_set_says_how_many_shards_were_skipped_and_for_lack_of_which_label() {
        let shards = ["region=eu cloud=gcp", "region=us", "region=us test=yes"];
        let untested = json!({ "matchExpressions": [{ "key": "test", "operator": "DoesNotExist" }] });
        for (spec, why) in [
            (
                json!({ "dimensions": ["regoin", "cloud"], "shardSelector": untested }),
                r#"skipped 2 of 2 selected Shards: 1 without the label "cloud", 2 without the label "regoin""#,
            ),
            (json!({}), "the set has neither dimensions nor shardSelector.matchLabels to group by"),
            (json!({ "shardSelector": { "matchLabels": { "region": "asia" } } }), "shardSelector selects no Shard"),
        ] {
            assert_eq!(grouping(&set(&spec), &shards).why_empty().as_deref(), Some(why));
        }
        let by_cloud = set(&json!({ "dimensions": ["cloud"] }));
        assert_eq!(grouping(&by_cloud, &[]).why_empty().as_deref(), Some("there are no Shards"));
        assert_eq!(grouping(&by_cloud, &shards).why_empty(), None);
    }

    #[test]
    fn a_shard_wakes_a_set_only_if_there_is_something_to_write() {
        let set = set(&json!({ "dimensions": ["region"], "shardSelector": { "matchLabels": { "env": "prod" } } }));
        let mut grouping = grouping(&set, &[]);
        for (old, new, effect) in [
            (None, Some("env=dev region=eu"), GroupingChange::None),
            (None, Some("env=prod"), GroupingChange::EmptyReason),
            (None, Some("env=prod region=eu"), GroupingChange::Partitions),
            (None, Some("env=prod region=eu"), GroupingChange::None),
            (Some("env=prod"), None, GroupingChange::None),
            (Some("env=prod region=eu"), Some("env=prod region=us"), GroupingChange::Partitions),
            (Some("env=prod region=us"), Some("env=prod region=us tier=1"), GroupingChange::None),
            (Some("env=prod region=eu"), Some("env=dev region=eu"), GroupingChange::Partitions),
        ] {
            let [old, new] = [old, new].map(|shard| shard.map(labels).map(PackedMap::from));
            assert_eq!(grouping.update(old.as_ref(), new.as_ref()), effect, "{old:?} {new:?}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn following_changes_equals_counting_afresh_and_misses_none(
            set in any_set(),
            changes in vec((0..6_usize, option::of(any_labels().prop_map_into::<PackedMap>())), 0..30),
        ) {
            let spec = ValidatedSpec::of(&set).unwrap();
            let mut shards = vec![None; 6];
            let mut followed = Grouping::new(spec.clone(), []);
            for (index, new) in changes {
                let before = followed.clone();
                let effect = followed.update(shards[index].as_ref(), new.as_ref());
                shards[index] = new;

                prop_assert_eq!(&followed, &Grouping::new(spec.clone(), shards.iter().flatten()));
                let combinations_changed = !before.combinations().eq(followed.combinations());
                prop_assert_eq!(effect == GroupingChange::Partitions, combinations_changed);
                prop_assert!(effect != GroupingChange::None || before.why_empty() == followed.why_empty());
            }
        }
    }
}
