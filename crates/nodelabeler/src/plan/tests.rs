use proptest::{collection::vec, option, prelude::*, sample::select};
use reconcile_core::PackedMap;

use super::*;
use crate::{
    api::fixtures::{node, pairs},
    config::fixtures::{config, try_config},
    distribution,
};

const RECORD: &str = "nodelabeler.quintet.internal/default";

/// Applies the plan as the API server would, and returns it.
fn apply(config: &Config, node: &mut Node) -> Plan {
    let plan = labels(config, node);
    let patch = plan.patch(&config.installation).unwrap_or_default();
    for (field, packed) in [("labels", &mut node.meta.labels), ("annotations", &mut node.meta.annotations)] {
        let mut map = packed.unpack();
        for (key, value) in patch["metadata"][field].as_object().into_iter().flatten() {
            match value.as_str() {
                Some(value) => map.insert(key.clone(), value.to_owned()),
                None => map.remove(key),
            };
        }
        *packed = map.into();
    }
    plan
}

fn with_labels(labels: &str) -> Config {
    config(&["--node-labels", labels], "{}")
}

fn set(node: &mut Node, labels: &str) {
    extend(&mut node.meta.labels, pairs(labels));
}

fn extend(packed: &mut PackedMap, entries: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) {
    let mut map = packed.unpack();
    map.extend(entries.into_iter().map(|(key, value)| (key.into(), value.into())));
    *packed = map.into();
}

#[test]
fn one_patch_holds_the_changed_labels_and_the_record() {
    let (config, node) = (with_labels("a=1,b=2"), node("n", "", "a=1,b=old,other=x"));
    let patch = labels(&config, &node).patch(&config.installation);
    let record = r#"{"labels":{"a":"1","b":"2"},"earlier":{"a":"1","b":"old"}}"#;
    assert_eq!(patch, Some(json!({ "metadata": { "labels": { "b": "2" }, "annotations": { RECORD: record } } })));
}

#[test]
fn an_empty_value_is_not_the_same_as_an_absent_label() {
    let mut node = node("n", "", "");
    apply(&with_labels("node-role.kubernetes.io/worker="), &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("node-role.kubernetes.io/worker="));
}

#[test]
fn a_dropped_label_is_undone_only_while_its_value_is_ours() {
    let mut node = node("n", "", "adopted=1,overwritten=own,foreign=1");
    apply(&with_labels("adopted=1,overwritten=1,set=1,edited=1"), &mut node);
    apply(&with_labels("adopted=2,overwritten=2,set=1,edited=1"), &mut node);
    set(&mut node, "edited=2");
    apply(&with_labels(""), &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("adopted=1,overwritten=own,edited=2,foreign=1"));
    assert_eq!(node.meta.annotations, PackedMap::default());
}

#[test]
fn listed_leftovers_are_removed_whoever_set_them_unless_they_are_wanted() {
    let mut node = node("n", "", "old=1,kept=1,foreign=1");
    apply(&config(&["--remove-labels=old,kept,absent", "--node-labels=kept=2"], "{}"), &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("kept=2,foreign=1"));
}

#[test]
fn an_os_that_turns_unknown_loses_our_label_but_not_a_persons() {
    let config = with_labels("");
    for (edit, image, expected) in [
        ("", "Plan 9", None),
        ("x-kubernetes.io/distribution=plan9", "Plan 9", Some("plan9")),
        ("", "", Some("ubuntu")),
    ] {
        let mut node = node("n", "Ubuntu 24.04", "");
        apply(&config, &mut node);
        node.status.node_info.os_image = image.into();
        set(&mut node, edit);
        apply(&config, &mut node);
        assert_eq!(node.meta.label(distribution::LABEL), expected, "{edit} {image}");
    }
}

#[test]
fn a_node_that_leaves_the_selector_is_cleaned() {
    let config = config(&["--node-selector=env=prod", "--node-labels=team=a", "--remove-labels=old"], "{}");
    let mut node = node("n", "Ubuntu 24.04", "env=prod");
    apply(&config, &mut node);
    set(&mut node, "env=dev,old=1");
    apply(&config, &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("env=dev,old=1"));
}

#[test]
fn an_unreadable_record_removes_nothing_and_is_rewritten() {
    let mut node = node("n", "", "earlier=1");
    extend(&mut node.meta.annotations, [(RECORD, "{broken")]);
    assert!(apply(&with_labels("a=1"), &mut node).unreadable_record.is_some());
    assert_eq!(node.meta.labels.unpack(), pairs("a=1,earlier=1"));
    assert_eq!(node.meta.annotation(RECORD).unwrap(), r#"{"labels":{"a":"1"}}"#);
}

#[test]
fn two_installations_never_strip_or_overwrite_each_others_labels() {
    let second = |labels| config(&["--installation=second", "--node-labels", labels, "--remove-labels=own"], "{}");
    let mut node = node("n", "", "");
    apply(&with_labels("own=1,shared=1,disputed=1"), &mut node);
    let plan = apply(&second("shared=1,disputed=2"), &mut node);
    let held = ["disputed", "own"].map(|key| (key.to_owned(), Owner::Installation("default".to_owned())));
    assert_eq!(plan.conflicts, BTreeMap::from(held));
    assert_eq!(node.meta.labels.unpack(), pairs("own=1,shared=1,disputed=1"));

    apply(&with_labels(""), &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("shared=1"));
    apply(&second("disputed=2"), &mut node);
    assert_eq!(node.meta.labels.unpack(), pairs("disputed=2"));
}

#[test]
fn a_pools_label_is_left_to_the_pool_and_ours_is_removed_when_the_pool_puts_it_back() {
    let mut node = node("n", "", "");
    apply(&with_labels("team=ours"), &mut node);
    set(&mut node, "apps.openyurt.io/nodepool=edge,team=pools");
    let pool_record = r#"{"labels":{"team":"pools"},"taints":[]}"#.to_owned();
    extend(&mut node.meta.annotations, [("nodepool.openyurt.io/previous-attributes", pool_record)]);

    let plan = apply(&with_labels("team=ours"), &mut node);
    assert_eq!((plan.changes.len(), &plan.conflicts["team"]), (0, &Owner::Pool("edge".to_owned())));
    assert!(apply(&with_labels(""), &mut node).changes.is_empty());

    node.meta.labels = pairs("team=ours").into();
    apply(&with_labels(""), &mut node);
    assert_eq!(node.meta.labels, PackedMap::default());
}

fn join_pool(node: &mut Node, labels: &str) {
    set(node, &format!("apps.openyurt.io/nodepool=edge,{labels}"));
    let record = json!({ "labels": pairs(labels) }).to_string();
    extend(&mut node.meta.annotations, [("nodepool.openyurt.io/previous-attributes", record)]);
}

#[test]
fn a_label_that_was_handed_to_a_pool_can_be_selected_on() {
    let mut node = node("n", "", "");
    apply(&with_labels("env=prod"), &mut node);
    join_pool(&mut node, "env=prod");
    apply(&config(&["--node-selector=env=prod", "--node-labels=team=a"], "{}"), &mut node);
    assert_eq!(node.meta.label("team"), Some("a"));
}

#[test]
fn what_a_pool_puts_back_is_still_ours_when_we_see_the_node_leave_first() {
    let mut node = node("n", "", "");
    apply(&with_labels("team=ours"), &mut node);
    join_pool(&mut node, "team=pools");
    set(&mut node, "apps.openyurt.io/nodepool=");
    apply(&with_labels(""), &mut node);
    set(&mut node, "team=ours");
    apply(&with_labels(""), &mut node);
    assert_eq!(node.meta.label("team"), None);
}

#[test]
fn a_forged_record_cannot_remove_the_kubelets_labels() {
    let mut node = node("n", "", "kubernetes.io/os=linux");
    extend(&mut node.meta.annotations, [(RECORD, r#"{"labels":{"kubernetes.io/os":"linux"}}"#)]);
    apply(&with_labels(""), &mut node);
    assert_eq!(node.meta.label("kubernetes.io/os"), Some("linux"));
}

#[test]
fn a_paused_key_waits_while_the_others_are_repaired() {
    let (config, mut node) = (with_labels("a=1,b=1"), node("n", "", ""));
    apply(&config, &mut node);
    set(&mut node, "a=2,b=2");
    let plan = labels_after(&config, &node, &History { paused: ["a".to_owned()].into(), ..History::default() });
    assert_eq!(plan.patch(&config.installation), Some(json!({ "metadata": { "labels": { "b": "1" } } })));
}

#[test]
fn an_earlier_value_outlives_a_handover_and_the_deletion_of_the_record() {
    let second = |labels| config(&["--installation=second", "--node-labels", labels], "{}");
    let (first, mut node) = (with_labels("a=1,b=1"), node("n", "", "a=own"));
    let record = apply(&first, &mut node).record.unwrap();

    let mut wiped = node.clone();
    wiped.meta.annotations.clear();
    let history = History { deleted_record: record.clone(), ..History::default() };
    assert_eq!(labels_after(&first, &wiped, &history).record, Some(record));

    for config in [second("a=1,b=1"), with_labels(""), second("")] {
        apply(&config, &mut node);
    }
    assert_eq!(node.meta.labels.unpack(), pairs("a=own"));
}

#[test]
fn only_undoing_an_edit_is_a_repair() {
    let config = config(&["--remove-labels=old"], "{labels: {a: 1}, rules: [{selector: gpu, labels: {b: 1}}]}");
    let mut node = node("n", "", "gpu=1,a=own");
    assert!(apply(&config, &mut node).repairs.is_empty());
    node.meta.labels = pairs("a=2,b=1,old=1").into();
    let plan = apply(&config, &mut node);
    assert_eq!(json!([plan.repairs, plan.rewrites]), json!([["a", "old"], ["b"]]));
}

#[test]
fn only_taking_a_value_away_is_disruptive_and_a_repair_is_not() {
    let mut node = node("n", "", "leftover=1,overwritten=own");
    apply(&with_labels("changed=1,dropped=1,repaired=1"), &mut node);
    set(&mut node, "repaired=2");
    let flags = ["--node-labels=added=1,changed=2,overwritten=1,repaired=1", "--remove-labels=leftover"];
    let plan = apply(&config(&flags, "{}"), &mut node);
    assert_eq!(json!(plan.disruptive), json!(["changed", "dropped", "leftover", "overwritten"]));
}

#[test]
fn a_label_that_a_pool_has_set_is_recorded_for_the_handover_and_stays_until_the_pool_releases_it() {
    let mut node = node("n", "", "");
    join_pool(&mut node, "same=1,other=1");
    let plan = apply(&with_labels("same=1,other=2"), &mut node);
    assert_eq!((plan.changes.len(), plan.record.unwrap().labels), (0, pairs("same=1,other=2")));

    // The Node has left its pool, and waits for its turn there.
    set(&mut node, "apps.openyurt.io/nodepool=");
    assert!(apply(&with_labels(""), &mut node).changes.is_empty());
}

#[test]
fn a_pools_own_labels_do_not_move_a_node_out_of_it() {
    const RULE: &str = "rules: [{selector: '!team', labels: {apps.openyurt.io/nodepool: edge}}]";
    let configs =
        [config(&[], RULE), config(&["--node-selector=!team", "--node-labels=apps.openyurt.io/nodepool=edge"], "{}")];
    for config in configs {
        let mut node = node("n", "", "");
        apply(&config, &mut node);
        join_pool(&mut node, "team=pools");
        let plan = apply(&config, &mut node);
        assert!(plan.changes.is_empty() && plan.desired.has_pool_loop);

        // A Node that has a team of its own does leave.
        extend(
            &mut node.meta.annotations,
            [("quintet.internal/nodepool-ledger", r#"{"earlier":{"labels":{"team":"own"}}}"#)],
        );
        assert!(!apply(&config, &mut node).desired.has_pool_loop);
        assert_eq!(node.meta.labels.unpack(), pairs("team=pools"));
    }
}

fn any_pairs() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let pair = (select(&["a", "b", "c", "d", distribution::LABEL][..]), select(&["1", "2", ""][..]));
    vec(pair, 0..3).prop_map(|pairs| pairs.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect())
}

/// Any configuration that is accepted, over few enough keys that its rules feed each other.
fn any_config() -> impl Strategy<Value = (Vec<String>, String)> {
    let selector =
        || select(&["", "a", "!a", "b=1", "b!=1", "c in (1,2)", "!c", "d", "!x-kubernetes.io/distribution"][..]);
    let rules = vec((selector(), any_pairs()), 0..4);
    (option::of(selector()), option::of(select(&["a", "d"][..])), any_pairs(), rules)
        .prop_map(|(node_selector, removed, labels, rules)| {
            let map = |pairs: Vec<_>| json!(pairs.into_iter().collect::<BTreeMap<&str, &str>>());
            let rules: Vec<_> = rules
                .into_iter()
                .map(|(selector, labels)| match selector {
                    "" => json!({ "labels": map(labels) }),
                    _ => json!({ "selector": selector, "labels": map(labels) }),
                })
                .collect();
            let flags = [("node-selector", node_selector), ("remove-labels", removed)];
            let flags = flags.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", (*value)?))).collect();
            (flags, json!({ "labels": map(labels), "rules": rules }).to_string())
        })
        .prop_filter("refused", |written| build(written).is_ok())
}

fn build((flags, yaml): &(Vec<String>, String)) -> Result<Config, String> {
    try_config(&flags.iter().map(String::as_str).collect::<Vec<_>>(), yaml)
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn no_accepted_configuration_makes_a_label_flap_or_touches_a_foreign_one(
        steps in vec((any_config(), any_pairs(), select(&["", "Ubuntu", "Plan 9"][..])), 1..4),
    ) {
        let mut node = node("n", "", "foreign=1");
        for (written, edits, image) in steps {
            let config = build(&written).unwrap();
            extend(&mut node.meta.labels, edits);
            node.status.node_info.os_image = image.into();
            apply(&config, &mut node);
            prop_assert_eq!(apply(&config, &mut node).patch(&config.installation), None);
            prop_assert_eq!(node.meta.label("foreign"), Some("1"));
        }
    }

    #[test]
    fn any_text_in_the_record_is_replaced_in_one_patch(
        text in r#"\{"labels":(\{("[a-c /]{0,2}":("[12]"|1|null),?){0,3}\}|null|\[\])\}?|\PC{0,12}"#,
    ) {
        let (config, mut node) = (with_labels("a=1"), node("n", "", "a=2,b=2,foreign=1"));
        extend(&mut node.meta.annotations, [(RECORD, text)]);
        apply(&config, &mut node);
        prop_assert_eq!(config.installation.record(&node.meta).unwrap().labels, pairs("a=1"));
        prop_assert_eq!((node.meta.label("a"), node.meta.label("foreign")), (Some("1"), Some("1")));
    }
}
