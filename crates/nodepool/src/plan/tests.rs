//! One test for each rule of planning.

use serde_json::{Value, json};

use super::*;
use crate::api::{EXTRAS_ANNOTATION, HOST_NETWORK_KEY, LABELER_RECORD_PREFIX, POOL_LABEL, RECORD_ANNOTATION, Taint};

/// Reads `key=value` as a label, `@key=value` as an annotation and `key=value:Effect` as a taint.
pub(super) fn attributes(text: &str) -> Attributes {
    let mut attributes = Attributes::default();
    for word in text.split_whitespace() {
        let (key, value) = word.split_once('=').unwrap();
        if let Some(key) = key.strip_prefix('@') {
            attributes.annotations.insert(key.into(), value.into());
        } else if let Some((value, effect)) = value.split_once(':') {
            attributes.taints.push(Taint {
                key: key.into(),
                value: value.into(),
                effect: effect.into(),
                time_added: None,
            });
        } else {
            attributes.labels.insert(key.into(), value.into());
        }
    }
    attributes
}

pub(crate) fn pool(name: &str, text: &str) -> Template {
    Template { pool: name.to_owned(), attributes: attributes(text), ..Template::default() }
}

pub(crate) fn set_once_pool(name: &str, text: &str) -> Template {
    Template { set_once: ["boot".to_owned()].into(), ..pool(name, text) }
}

fn host_network_pool(text: &str) -> Template {
    Template { host_network: true, ..pool("a", text) }
}

/// Applies the plan of a working Node, and checks that nothing is left to do.
pub(super) fn settle(node: &Attributes, pool: Option<&Template>) -> Attributes {
    settle_as(node, pool, Known::default())
}

pub(super) fn settle_as(node: &Attributes, pool: Option<&Template>, known: Known) -> Attributes {
    let (mut node, plan) = (node.clone(), Target::new(node, pool, known).finish(None));
    node.apply(&plan.changes);
    node.apply(&plan.second_patch);
    assert_eq!(super::plan(&node, pool), Plan::default());
    node
}

/// A Node that has started in `pool`.
pub(crate) fn joined(text: &str, pool: &Template) -> Attributes {
    settle_as(&attributes(text), Some(pool), Known { is_starting: true, ..Known::default() })
}

/// The Node after another writer has replaced all but the record and the extras.
pub(super) fn edited(node: &Attributes, text: &str) -> Attributes {
    let mut edited = attributes(text);
    for id in [Record::id(), RecordExtras::id()] {
        edited.set(&id, node.get(&id));
    }
    edited
}

/// The Node without the record and the extras.
pub(super) fn visible(mut node: Attributes) -> Attributes {
    node.set(&Record::id(), None);
    node.set(&RecordExtras::id(), None);
    node
}

fn with_record(text: &str, record: &str) -> Attributes {
    attributes(&format!("{text} @{RECORD_ANNOTATION}={record}"))
}

fn timed(mut node: Attributes) -> Attributes {
    node.taints[0].time_added = serde_json::from_value(json!("2024-01-02T03:04:05Z")).unwrap();
    node
}

#[test]
fn a_member_gets_the_attributes_and_a_record_in_openyurts_format() {
    let template =
        Template { attributes: timed(attributes("b=2 a=1 @n=3 z=v:NoExecute k=:NoSchedule")), ..pool("a", "") };
    let node = joined("own=1 own=:NoSchedule", &template);
    assert_eq!(
        node.annotations[RECORD_ANNOTATION],
        r#"{"labels":{"a":"1","b":"2"},"annotations":{"n":"3"},"taints":[{"key":"z","value":"v","effect":"NoExecute","timeAdded":"2024-01-02T03:04:05Z"},{"key":"k","effect":"NoSchedule"}]}"#
    );
    assert_eq!(node.labels, attributes("a=1 b=2 own=1").labels);
    assert_eq!(node.taints[1..], template.attributes.taints);
    assert!(!node.annotations.contains_key(EXTRAS_ANNOTATION));
}

#[test]
fn an_empty_pool_writes_nothing() {
    for node in [attributes("a=1"), with_record("a=1", "{}")] {
        assert_eq!(plan(&node, Some(&pool("a", ""))), Plan::default());
    }
}

#[test]
fn a_node_as_openyurt_left_it_needs_no_write() {
    let record = r#"{"annotations":{"n":"\u003cb\u003e"},"taints":[{"key":"k","value":"1","effect":"NoExecute"},{"key":"k","value":"2","effect":"NoExecute"}]}"#;
    let node = timed(with_record("@n=<b> k=1:NoExecute own=:NoSchedule", record));
    assert_eq!(plan(&node, Some(&pool("a", "@n=<b> k=1:NoExecute k=2:NoExecute"))), Plan::default());
}

#[test]
fn a_time_with_fractions_of_a_second_settles() {
    let mut template = pool("a", "k=:NoSchedule");
    template.attributes.taints[0].time_added = serde_json::from_value(json!("2024-01-02T04:04:05.5+01:00")).unwrap();
    assert!(joined("", &template).annotations[RECORD_ANNOTATION].contains("2024-01-02T03:04:05Z"));
}

#[test]
fn drift_is_repaired_and_not_kept_as_an_earlier_value() {
    let template = pool("a", "a=1 b=1 @n=1 k=1:NoSchedule e=:NoExecute");
    let node = joined("", &template);
    let drifted = edited(&node, "a=2 @n=2 k=2:NoSchedule");
    assert_eq!(settle(&drifted, Some(&template)), node);

    let plan = plan(&drifted, Some(&template));
    let evicting = plan.changes.iter().filter(|change| change.evicts()).map(|change| change.id.to_string());
    assert_eq!(evicting.collect::<Vec<_>>(), ["e:NoExecute"]);
}

#[test]
fn an_unreadable_record_is_reported_and_rewritten_and_removes_nothing() {
    let template = pool("a", "a=1 b=1");
    for record in ["", "{", "null", r#"{"labels":{"old":1}}"#] {
        let node = with_record("a=1 old=1 old=:NoSchedule", record);
        assert_eq!(plan(&node, Some(&template)).unreadable.len(), 1, "{record}");
        assert_eq!(settle(&node, Some(&template)), joined("old=1 old=:NoSchedule", &template));
        assert_eq!(settle(&node, None), visible(node));
    }
}

#[test]
fn an_unreadable_extras_is_reported_and_dropped() {
    let template = pool("a", "a=1");
    let node = joined("", &template);
    let mut damaged = node.clone();
    damaged.annotations.insert(EXTRAS_ANNOTATION.into(), "{".into());
    assert!(plan(&damaged, Some(&template)).unreadable[0].to_string().contains(EXTRAS_ANNOTATION));
    assert_eq!(settle(&damaged, Some(&template)), node);
}

#[test]
fn an_earlier_value_outlives_the_loss_of_the_record() {
    let template = pool("a", "a=pool");
    let mut node = joined("a=own", &template);
    node.set(&Record::id(), None);
    assert_eq!(settle(&settle(&node, Some(&template)), None), attributes("a=own"));
}

#[test]
fn a_repair_after_the_loss_of_both_annotations_keeps_the_pools_values_the_pools() {
    let template = set_once_pool("a", "a=1 k=:NoSchedule boot=:NoSchedule");
    let booted = edited(&joined("", &template), "a=1 k=:NoSchedule");
    let mut node = visible(booted.clone());
    node.apply(
        &Target::new(&node, Some(&template), Known { was_synced: true, ..Known::default() }).finish(None).changes,
    );
    assert_eq!(node, booted);
}

#[test]
fn a_patch_names_only_what_changes_and_has_taints_only_if_one_does() {
    let patch = |node: &Attributes, text: &str| -> Value {
        let mut patch = node.clone().apply(&plan(node, Some(&pool("a", text))).changes);
        patch["metadata"].as_object_mut().unwrap().remove("annotations");
        patch
    };
    let node = joined("own=1 own=:NoSchedule", &pool("a", "a=1 b=1 k=:NoSchedule"));
    assert_eq!(patch(&node, "a=1 c=1 k=:NoSchedule"), json!({ "metadata": { "labels": { "b": null, "c": "1" } } }));
    assert_eq!(
        patch(&node, "a=1 b=1"),
        json!({ "metadata": {}, "spec": { "taints": [{ "key": "own", "effect": "NoSchedule" }] } })
    );
}

#[test]
fn a_leaver_loses_what_the_record_lists_and_then_the_record() {
    let own = "own=1 @own=1 own=:NoSchedule";
    assert_eq!(settle(&joined(own, &pool("a", "a=1 @n=1 k=:NoExecute")), None), attributes(own));
    assert_eq!(settle(&with_record(own, "{}"), None), attributes(own));
}

#[test]
fn a_move_swaps_the_attributes_in_one_patch() {
    let (from, to) = (pool("a", "a=1 both=a a=:NoSchedule"), pool("b", "b=1 both=b b=:NoSchedule"));
    let mut node = joined("both=own", &from);
    node.apply(&plan(&node, Some(&to)).changes);
    assert_eq!(node, joined("both=own", &to));
}

#[test]
fn the_pools_taint_value_wins_at_once_and_keeps_its_place() {
    let node = joined("k=own:NoSchedule k=own:NoExecute", &pool("a", "k=pool:NoSchedule k=second:NoSchedule"));
    assert_eq!(visible(node), attributes("k=pool:NoSchedule k=own:NoExecute"));
}

#[test]
fn an_unchanged_taint_keeps_its_place_and_time() {
    let node = timed(edited(&joined("", &pool("a", "k=1:NoExecute")), "k=1:NoExecute own=:NoSchedule"));
    let node = settle(&node, Some(&pool("a", "new=:NoSchedule k=1:NoExecute")));
    assert_eq!(visible(node), timed(attributes("k=1:NoExecute own=:NoSchedule new=:NoSchedule")));
}

#[test]
fn what_the_node_had_before_joining_is_put_back() {
    let own = timed(attributes("same=1 other=own @other=own other=own:NoSchedule same=1:NoExecute"));
    let node = settle(&own, Some(&pool("a", "same=1 other=pool @other=pool other=pool:NoSchedule same=1:NoExecute")));
    assert_eq!(node.labels["other"], "pool");
    assert_eq!(settle(&node, None), own);
    assert_eq!(settle(&node, Some(&pool("a", ""))), own);
}

#[test]
fn an_overwritten_evicting_taint_is_not_put_back() {
    let node = joined("k=own:NoExecute", &pool("a", "k=pool:NoExecute"));
    for next in [None, Some(pool("a", ""))] {
        assert_eq!(plan(&node, next.as_ref()).not_restored[0].to_string(), "k:NoExecute");
        assert_eq!(settle(&node, next.as_ref()), Attributes::default());
    }
}

#[test]
fn a_value_that_someone_has_changed_since_is_not_removed() {
    let theirs = "a=theirs @n=theirs k=theirs:NoSchedule";
    let node = edited(&joined("a=own", &pool("a", "a=1 @n=1 k=1:NoSchedule")), theirs);
    assert_eq!(settle(&node, None), attributes(theirs));
}

#[test]
fn the_pool_label_stays_even_if_a_record_lists_it() {
    let node = with_record(&format!("{POOL_LABEL}=a"), &json!({ "labels": { POOL_LABEL: "a" } }).to_string());
    assert_eq!(settle(&node, None), visible(node));
}

#[test]
fn the_hostnetwork_label_comes_with_the_rest_and_goes_in_a_patch_of_its_own() {
    let template = host_network_pool("a=1");
    assert!(plan(&Attributes::default(), Some(&template)).second_patch.is_empty());

    for (before, next) in [(String::new(), None), (format!("{HOST_NETWORK_KEY}=false"), Some(pool("b", "b=1")))] {
        let mut node = joined(&before, &template);
        let Plan { changes, second_patch, .. } = plan(&node, next.as_ref());
        node.apply(&changes);
        assert_eq!((node.labels.get("a"), node.labels[HOST_NETWORK_KEY].as_str()), (None, "true"));

        // If the second patch is refused, or never sent, only it is left to do.
        assert_eq!(plan(&node, next.as_ref()), Plan { second_patch, ..Plan::default() });
        assert_eq!(settle(&node, next.as_ref()), settle(&attributes(&before), next.as_ref()));
    }
}

#[test]
fn the_hostnetwork_label_goes_only_if_a_pool_gave_it() {
    let label = format!("{HOST_NETWORK_KEY}=true");
    assert_eq!(settle(&joined(&label, &host_network_pool("")), None), Attributes::default());
    assert_eq!(settle(&with_record(&label, "{}"), None), Attributes::default());

    assert_eq!(plan(&attributes(&label), None), Plan::default());
    assert_eq!(plan(&with_record(&label, "{}"), Some(&pool("a", ""))), Plan::default());
}

#[test]
fn a_set_once_taint_is_not_put_back_whatever_is_edited() {
    let node = joined("", &set_once_pool("a", "boot=1:NoSchedule k=:NoSchedule"));
    assert_eq!(node.taints.len(), 2);
    let mut node = edited(&node, "");
    for edit in ["boot=1:NoSchedule", "boot=2:NoSchedule", "boot=2:NoExecute", "", "boot=1:NoSchedule"] {
        node = settle(&node, Some(&set_once_pool("a", &format!("{edit} k=:NoSchedule"))));
        assert_eq!(node.taints, attributes("k=:NoSchedule").taints, "{edit}");
    }
}

#[test]
fn a_set_once_taint_is_not_put_back_by_a_pool_that_is_cleaned_up_or_emptied_and_applied_again() {
    let (member, template) = (format!("{POOL_LABEL}=a"), set_once_pool("a", "boot=:NoExecute"));
    let booted = edited(&joined(&member, &template), &member);
    for between in [None, Some(pool("a", ""))] {
        assert_eq!(settle(&settle(&booted, between.as_ref()), Some(&template)).taints, []);
    }
    assert_eq!(settle(&edited(&settle(&booted, None), ""), None), Attributes::default());
}

#[test]
fn a_set_once_taint_follows_edits_until_it_is_removed() {
    let mut node = joined("", &set_once_pool("a", "boot=1:NoSchedule"));
    for edit in ["boot=2:NoSchedule", "boot=2:NoExecute", "boot=2:NoExecute boot=2:NoSchedule"] {
        node = settle(&node, Some(&set_once_pool("a", edit)));
        assert_eq!(node.taints, attributes(edit).taints);
    }
    let template = set_once_pool("a", "boot=2:NoExecute boot=2:NoSchedule");
    assert_eq!(plan(&edited(&node, "boot=2:NoSchedule"), Some(&template)), Plan::default());
}

#[test]
fn a_set_once_taint_reaches_no_working_node_and_stays_on_one_that_is_still_starting() {
    let (first, renamed) = (set_once_pool("a", "boot=:NoSchedule"), set_once_pool("b", "boot=:NoSchedule"));
    let starting = joined("", &first);
    for working in [joined("", &pool("a", "")), edited(&starting, "")] {
        for next in [&first, &renamed] {
            assert_eq!(settle(&working, Some(next)).taints, []);
        }
    }
    assert_eq!(settle(&starting, Some(&renamed)).taints, first.attributes.taints);
    assert_eq!(settle(&starting, None), Attributes::default());
}

#[test]
fn a_typo_in_the_list_of_set_once_taints_puts_none_back() {
    let (right, plain) = (set_once_pool("a", "boot=:NoSchedule"), pool("a", "boot=:NoSchedule"));
    let booted = edited(&joined("", &right), "");
    let misspelt_name = Template { has_unknown_setting: true, ..plain.clone() };
    let misspelt_key = Template { set_once: ["bot".to_owned()].into(), ..plain };
    for typo in [&misspelt_name, &misspelt_key] {
        assert_eq!(settle(&booted, Some(typo)), booted);
    }
    let from_openyurt = with_record("", r#"{"taints":[{"key":"boot","effect":"NoSchedule"}]}"#);
    assert_eq!(settle(&from_openyurt, Some(&misspelt_name)), from_openyurt);
}

#[test]
fn a_key_of_the_cloud_is_set_only_where_it_is_absent() {
    let zoned = |text| Template { if_absent: vec![AttributeId::Label("zone".to_owned())], ..pool("a", text) };
    for own in ["zone=cloud", "zone=1"] {
        let node = settle(&joined(own, &zoned("zone=1")), Some(&zoned("zone=2")));
        assert_eq!(node, attributes(own));
    }
    let node = joined("", &zoned("zone=1"));
    assert_eq!(settle(&node, Some(&zoned("zone=2"))).labels["zone"], "2");
    assert_eq!(settle(&edited(&node, "zone=cloud"), Some(&zoned("zone=1"))), attributes("zone=cloud"));

    let overwritten = joined("zone=cloud", &pool("a", "zone=1"));
    assert_eq!(settle(&overwritten, Some(&zoned("zone=1"))), attributes("zone=cloud"));
}

#[test]
fn a_label_that_the_labeler_claims_is_handed_over_and_never_taken_for_the_nodes_own() {
    let claim = |value: &str| format!(r#"@{LABELER_RECORD_PREFIX}default={{"labels":{{"team":"{value}"}}}}"#);
    let member = joined("", &pool("a", "team=pool"));
    for value in ["pool", "rule"] {
        let claimed = edited(&member, &format!("team=pool {}", claim(value)));
        assert_eq!(settle(&claimed, None).labels["team"], value);

        let taken_over = joined(&format!("team={value} {}", claim(value)), &pool("a", "team=pool"));
        assert_eq!(taken_over.annotations[RECORD_ANNOTATION], r#"{"labels":{"team":"pool"}}"#);
        assert_eq!(settle(&edited(&taken_over, "team=pool"), None), Attributes::default());
    }
}

#[test]
fn a_set_once_taint_in_openyurts_record_counts_as_applied() {
    let node = with_record("", r#"{"taints":[{"key":"boot","effect":"NoExecute"}]}"#);
    assert_eq!(settle(&node, Some(&set_once_pool("a", "boot=:NoExecute"))).taints, []);
    assert_eq!(settle(&node, Some(&pool("a", "boot=:NoExecute"))).taints.len(), 1);
}

#[test]
fn the_extras_has_its_documented_format() {
    let template = Template { host_network: true, ..set_once_pool("a", "zone=pool boot=:NoSchedule") };
    assert_eq!(
        joined("zone=own", &template).annotations[EXTRAS_ANNOTATION],
        r#"{"earlier":{"labels":{"zone":"own"}},"setOnce":{"pool":"a","keys":["boot"]},"hostNetwork":true}"#
    );
}
