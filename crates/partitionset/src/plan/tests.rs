use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::{Selector, SelectorExt};
use proptest::{collection::vec, prelude::*};
use reconcile_core::PackedMap;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Labels, PartitionSpec},
    fixtures::{any_labels, any_set, grouping, labels, owner, partition, selector, set},
    spec::ValidatedSpec,
};

/// The Partitions of the set `fleet`, and what else bears on its plan.
#[derive(Default)]
struct World {
    partitions: Vec<Arc<Partition>>,
    strangers: BTreeSet<String>,
    referenced: BTreeSet<String>,
}

impl World {
    fn add(&mut self, name: &str, selector: LabelSelector) -> &mut Meta {
        let spec = Ok(PartitionSpec { selector });
        let partition = Partition { spec, ..partition(name, vec![owner("fleet", "fleet-uid")]) };
        &mut Arc::make_mut(self.partitions.push_mut(Arc::new(partition))).meta
    }

    fn plan(&self, grouping: &Grouping) -> Plan {
        let exists = |name: &str| self.strangers.contains(name) || self.names().contains(name);
        plan(
            Observed { set: &set(&json!({})).meta, grouping, partitions: &self.partitions, exists: &exists },
            &self.referenced,
        )
    }

    /// Plans and applies. Gives the writes as `+name`, `~name` and `-name`.
    fn converge(&mut self, grouping: &Grouping) -> Vec<String> {
        let plan = self.plan(grouping);
        let mut writes = Vec::new();
        for Create { name, selector } in plan.creates {
            self.add(&name.to_string(), selector);
            writes.push(format!("+{name}"));
        }
        for Update { partition, selector, adopts } in plan.updates {
            let stored = self.partitions.iter_mut().find(|stored| stored.meta.name == partition.meta.name).unwrap();
            Arc::make_mut(stored).spec = Ok(PartitionSpec { selector });
            if adopts {
                Arc::make_mut(stored).meta.owner_references = vec![owner("fleet", "fleet-uid")];
            }
            writes.push(format!("~{}", partition.meta.name));
        }
        for partition in plan.duplicates.iter().chain(&plan.obsolete) {
            self.partitions.retain(|stored| stored.meta.name != partition.meta.name);
            writes.push(format!("-{}", partition.meta.name));
        }
        let again = self.plan(grouping);
        assert!(again.is_empty(), "a second pass plans {again:#?}");
        writes
    }

    fn pass(&mut self, spec: &Value, shards: &[&str]) -> Vec<String> {
        self.converge(&grouping(&set(spec), shards))
    }

    fn names(&self) -> BTreeSet<&str> {
        self.partitions.iter().map(|partition| partition.meta.name.as_str()).collect()
    }

    fn selectors(&self) -> Vec<LabelSelector> {
        self.partitions.iter().map(|partition| partition.spec.clone().unwrap().selector).collect()
    }
}

fn matching(pairs: &str) -> LabelSelector {
    LabelSelector { match_labels: Some(labels(pairs)), match_expressions: None }
}

fn name(dimensions: &str) -> PartitionName {
    PartitionName::new("fleet", &labels(dimensions))
}

fn at(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

fn by_region() -> Value {
    json!({ "dimensions": ["region"] })
}

fn by_region_of(selector: &Value) -> Value {
    json!({ "dimensions": ["region"], "shardSelector": selector })
}

fn lacking(keys: &[&str]) -> Value {
    let expressions: Vec<_> = keys.iter().map(|key| json!({ "key": key, "operator": "DoesNotExist" })).collect();
    json!({ "matchExpressions": expressions })
}

#[test]
fn a_partition_has_its_values_the_match_labels_and_the_expressions_as_written() {
    let expressions = json!([
        { "key": "z", "operator": "NotIn", "values": ["2", "1"] },
        { "key": "a", "operator": "DoesNotExist" },
    ]);
    let spec = by_region_of(&json!({ "matchLabels": { "env": "prod" }, "matchExpressions": expressions }));
    let mut world = World::default();

    let writes = world.pass(&spec, &["region=EU_west env=prod", "region=us env=prod z=1", "env=prod"]);

    assert_eq!(writes, [format!("+{}", name("region=EU_west"))]);
    let wanted = json!({ "matchLabels": { "env": "prod", "region": "EU_west" }, "matchExpressions": expressions });
    assert_eq!(world.selectors(), [selector(&wanted)]);
}

#[test]
fn match_labels_alone_give_one_partition_and_expressions_alone_give_none() {
    let (mut world, shards) = (World::default(), ["env=prod region=eu", "env=prod region=us"]);
    let only_labels = json!({ "shardSelector": { "matchLabels": { "env": "prod" } } });
    assert_eq!(world.pass(&only_labels, &shards), [format!("+{}", name(""))]);
    assert_eq!(world.pass(&json!({ "shardSelector": lacking(&["a"]) }), &shards), [format!("-{}", name(""))]);
}

#[test]
fn existing_partitions_are_adopted_by_selector_whatever_their_names() {
    let mut world = World::default();
    world.add("anything", matching("region=eu"));
    world.add(&name("region=eu").to_string(), matching("region=us"));
    assert_eq!(
        world.plan(&grouping(&set(&by_region()), &["region=eu", "region=us"])),
        Plan { kept: world.partitions.clone(), ..Plan::default() }
    );
}

#[test]
fn of_duplicates_the_referenced_one_stays_else_the_oldest_with_ties_by_name() {
    for (referenced, stays) in [(&[][..], "b"), (&["a"], "a"), (&["a", "c", "unrelated"], "c")] {
        let mut world =
            World { referenced: referenced.iter().map(|&name| name.to_owned()).collect(), ..World::default() };
        for (name, created) in [("c", 1), ("a", 2), ("b", 1)] {
            world.add(name, matching("region=eu")).creation_timestamp = Some(at(created));
        }
        world.pass(&by_region(), &["region=eu"]);
        assert_eq!(world.names(), BTreeSet::from([stays]));
    }
}

#[test]
fn a_key_in_both_dimensions_and_match_labels_needs_no_second_write() {
    let spec = by_region_of(&json!({ "matchLabels": { "region": "eu" } }));
    let (mut world, shards) = (World::default(), ["region=eu", "region=us"]);
    assert_eq!(world.pass(&spec, &shards), [format!("+{}", name("region=eu"))]);
    assert_eq!(world.pass(&spec, &shards), [""; 0]);
}

#[test]
fn a_terminating_partition_is_not_counted_and_not_deleted_again() {
    let mut world = World::default();
    world.add(&name("region=eu").to_string(), matching("region=eu")).deletion_timestamp = Some(at(1));
    world.add("unwanted", matching("region=us")).deletion_timestamp = Some(at(1));
    assert_eq!(world.pass(&by_region(), &["region=eu"]), [format!("+{}", name("region=eu").next())]);
}

#[test]
fn a_taken_name_gives_way_to_the_next() {
    let first = name("region=eu");
    let mut world = World { strangers: [first.to_string(), first.next().to_string()].into(), ..World::default() };
    assert_eq!(world.pass(&by_region(), &["region=eu"]), [format!("+{}", first.next().next())]);
}

#[test]
fn reordered_expressions_write_nothing_and_edited_ones_patch_in_place() {
    let mut world = World::default();
    world.add("adopted", matching("region=eu"));
    for (keys, writes) in [(&["a", "b"][..], &["~adopted"][..]), (&["b", "a"], &[]), (&[], &["~adopted"])] {
        assert_eq!(world.pass(&by_region_of(&lacking(keys)), &["region=eu"]), writes, "{keys:?}");
    }
}

#[test]
fn edited_match_labels_patch_in_place() {
    let mut world = World::default();
    world.add("fleet-eu-k2c7x", matching("region=eu"));
    for pairs in ["env=prod", "env=dev", ""] {
        let spec = by_region_of(&json!({ "matchLabels": labels(pairs) }));
        assert_eq!(world.pass(&spec, &["region=eu env=prod", "region=eu env=dev"]), ["~fleet-eu-k2c7x"]);
        assert_eq!(world.selectors(), [matching(&format!("region=eu {pairs}"))]);
    }
}

#[test]
fn a_dropped_dimension_never_widens_a_partition() {
    let mut world = World::default();
    world.add("fleet-eu-a-k2c7x", matching("region=eu zone=a"));
    let writes = world.pass(&by_region(), &["region=eu zone=a", "region=eu zone=b"]);
    assert_eq!(writes, [format!("+{}", name("region=eu")), "-fleet-eu-a-k2c7x".to_owned()]);
}

#[test]
fn a_tampered_selector_is_repaired_under_the_same_name() {
    let (mut world, name) = (World::default(), name("region=eu").to_string());
    world.add(&name, LabelSelector::default());
    assert_eq!(world.pass(&by_region(), &["region=eu"]), [format!("~{name}")]);
}

#[test]
fn a_partition_of_two_sets_is_never_patched() {
    let owners = vec![owner("fleet", "fleet-uid"), owner("other", "other-uid")];
    let (mut world, name) = (World::default(), name("region=eu"));
    world.add(&name.to_string(), matching("region=eu")).owner_references = owners;
    assert_eq!(world.pass(&by_region(), &["region=eu"]), [""; 0]);
    assert_eq!(
        world.pass(&by_region_of(&lacking(&["a"])), &["region=eu"]),
        [format!("+{}", name.next()), format!("-{name}")]
    );
}

#[test]
fn an_orphan_is_adopted_if_an_earlier_set_owned_it_or_its_name_was_generated() {
    let (derived, earlier) = (name("region=eu").to_string(), vec![owner("fleet", "earlier-uid")]);
    for (orphan, owners, pairs, adopted) in [
        ("anything", earlier.clone(), "region=eu", true),
        (&derived, earlier.clone(), "region=mars", true),
        (&derived, vec![], "region=eu", true),
        ("fleet-eu-k2c7x", vec![], "region=eu env=prod", true),
        ("anything", earlier, "region=us", false),
        ("fleet-eu-prod1", vec![], "region=eu", false),
        ("other-eu-k2c7x", vec![], "region=eu", false),
        ("fleet-eu-k2c7x", vec![], "region=us", false),
        ("fleet-eu-k2c7x", vec![owner("other", "other-uid")], "region=eu", false),
    ] {
        let mut world = World::default();
        world.add(orphan, matching(pairs)).owner_references = owners;
        let write = if adopted { format!("~{orphan}") } else { format!("+{derived}") };
        assert_eq!(world.pass(&by_region(), &["region=eu"]), [write], "{orphan} {pairs}");
    }
}

#[test]
fn a_restored_partition_displaces_only_a_substitute_that_is_new_and_not_referenced() {
    let derived = name("region=eu").to_string();
    for (owned, restored_at, is_referenced, displaced) in [
        (derived.as_str(), 60, false, true),
        (&derived, 60, true, false),
        (&derived, 3600, false, false),
        ("fleet-eu-bbbbb", 60, false, false),
    ] {
        let mut world = World::default();
        world.referenced.extend(is_referenced.then(|| owned.to_owned()));
        world.add(owned, matching("region=eu")).creation_timestamp = Some(at(0));
        let restored = world.add("fleet-eu-k2c7x", matching("region=eu"));
        (restored.creation_timestamp, restored.owner_references) = (Some(at(restored_at)), vec![]);

        let expected = if displaced { vec!["~fleet-eu-k2c7x".to_owned(), format!("-{owned}")] } else { vec![] };
        assert_eq!(world.pass(&by_region(), &["region=eu"]), expected, "{owned} {restored_at}");
    }
}

#[test]
fn a_create_waits_for_a_name_that_is_about_to_be_freed() {
    let derived = name("region=eu").to_string();
    for (uid, finalizer) in [("earlier-uid", "example.com/hold"), ("fleet-uid", "foregroundDeletion")] {
        let mut world = World::default();
        let meta = world.add(&derived, matching("region=eu"));
        (meta.deletion_timestamp, meta.finalizers) = (Some(at(1)), vec![finalizer.to_owned()]);
        meta.owner_references = vec![owner("fleet", uid)];

        let plan = world.plan(&grouping(&set(&by_region()), &["region=eu"]));
        assert!(plan.is_empty());
        assert_eq!((plan.wanted(), plan.deferred.terminating), (1, vec![derived.clone()]));
    }
}

#[test]
fn a_lost_partition_comes_back_under_the_name_that_is_still_referenced_unless_that_is_ambiguous() {
    let referenced = ["fleet-eu-k2c7x", "fleet-us-1-k2c7x", "fleet-asia-k2c7x"].map(str::to_owned).into();
    let mut world = World { referenced, strangers: ["fleet-asia-k2c7x".to_owned()].into(), ..World::default() };
    let writes = world.pass(&by_region(), &["region=asia", "region=eu", "region=us-1", "region=us_1"]);
    let derived = |pairs| format!("+{}", name(pairs));
    assert_eq!(
        writes,
        [derived("region=asia"), "+fleet-eu-k2c7x".to_owned(), derived("region=us-1"), derived("region=us_1")]
    );
}

fn selects(selector: &LabelSelector, shard: &PackedMap) -> bool {
    Selector::try_from(selector.clone()).unwrap().matches(&shard.unpack())
}

proptest! {
    #![proptest_config(testkit::seeded())]

    /// Each step starts from what the last one left. `converge` checks the second pass.
    #[test]
    fn every_selected_shard_with_all_dimensions_is_in_exactly_one_partition_and_a_second_pass_plans_nothing(
        steps in vec((any_set(), vec(any_labels().prop_map_into::<PackedMap>(), 0..20)), 1..4),
    ) {
        let mut world = World::default();
        for (set, shards) in steps {
            world.converge(&Grouping::new(ValidatedSpec::of(&set).unwrap(), &shards));

            let spec = set.spec.unwrap();
            let (selector, partitions) = (spec.shard_selector.unwrap(), world.selectors());
            let has_keys = !spec.dimensions.is_empty() || selector.match_labels != Some(Labels::new());
            for shard in &shards {
                let belongs = has_keys && selects(&selector, shard) && spec.dimensions.iter().all(|key| shard.contains_key(key));
                let homes = partitions.iter().filter(|partition| selects(partition, shard)).count();
                prop_assert_eq!(homes, usize::from(belongs), "{:?}", shard);
            }
            prop_assert!(partitions.iter().all(|partition| shards.iter().any(|shard| selects(partition, shard))));
            prop_assert_eq!(world.names().len(), partitions.len());
        }
    }

    #[test]
    fn an_edit_of_the_expressions_renames_nothing(
        mut set in any_set(),
        other in any_set(),
        shards in vec(any_labels().prop_map_into::<PackedMap>(), 0..20),
    ) {
        let mut world = World::default();
        let before = Grouping::new(ValidatedSpec::of(&set).unwrap(), &shards);
        world.converge(&before);

        let expressions = other.spec.unwrap().shard_selector.unwrap().match_expressions;
        set.spec.as_mut().unwrap().shard_selector.as_mut().unwrap().match_expressions = expressions;
        let after = Grouping::new(ValidatedSpec::of(&set).unwrap(), &shards);

        let plan = world.plan(&after);
        let lasting = after.combinations().filter(|&combination| before.combinations().any(|old| old == combination)).count();
        prop_assert_eq!(plan.kept.len() + plan.updates.len(), lasting);
    }
}
