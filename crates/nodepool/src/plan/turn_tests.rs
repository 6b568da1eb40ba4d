//! One test for each part of the rollout rule.

use jiff::Timestamp;

use super::{
    tests::{attributes, edited, joined, pool, set_once_pool, settle, visible},
    *,
};
use crate::api::{EXTRAS_ANNOTATION, LABELER_RECORD_PREFIX};

fn last_turn(node: &Attributes) -> Option<LastTurn> {
    RecordExtras::read(node).unwrap().rollout
}

fn transition(node: &Attributes, pool: Option<&Template>) -> Transition {
    Target::new(node, pool, Known::default()).transition()
}

fn need(node: &Attributes, spec: &str) -> Need {
    transition(node, Some(&pool("a", spec))).need(last_turn(node).as_ref())
}

pub(super) fn closed() -> LastTurn {
    let mut last_turn = LastTurn::begin(None, "a", Timestamp::UNIX_EPOCH);
    last_turn.closed = true;
    last_turn
}

pub(super) fn take_turn(node: &Attributes, pool: Option<&Template>) -> Attributes {
    let last_turn = LastTurn::begin(last_turn(node), "a", Timestamp::UNIX_EPOCH).after(&transition(node, pool).changes);
    let (plan, mut node) = (Target::new(node, pool, Known::default()).finish(Some(last_turn)), node.clone());
    node.apply(&plan.changes);
    node.apply(&plan.second_patch);
    node
}

/// Applies the plan of a Node that waits, and checks that nothing more is to be done until its turn.
fn held(node: &Attributes, pool: &Template, last_turn: Option<&LastTurn>) -> Attributes {
    let hold = |node: &Attributes| Target::new(node, Some(pool), Known::default()).hold(last_turn.cloned(), None);
    let mut node = node.clone();
    node.apply(&hold(&node).changes);
    assert_eq!(hold(&node), Plan::default());
    node
}

#[test]
fn all_but_new_labels_and_annotations_needs_a_turn() {
    let node = joined("own=1", &pool("a", "a=1 @n=1 k=1:NoSchedule"));
    for (spec, expected) in [
        ("a=1 new=1 own=1 @n=2 @m=1 k=1:NoSchedule", Need::Nothing),
        ("a=1 k=1:NoSchedule", Need::Nothing),
        ("a=2 k=1:NoSchedule", Need::Turn),
        ("k=1:NoSchedule", Need::Turn),
        ("a=1 own=2 k=1:NoSchedule", Need::Turn),
        ("a=1", Need::Turn),
        ("a=1 k=2:NoSchedule", Need::Turn),
        ("a=1 k=1:NoSchedule mild=:PreferNoSchedule", Need::Turn),
    ] {
        assert_eq!(need(&node, spec), expected, "{spec}");
    }
    assert_eq!(need(&edited(&node, "a=drifted"), "a=1 k=1:NoSchedule"), Need::Nothing);

    let host = joined("", &Template { host_network: true, ..pool("a", "") });
    assert_eq!([&node, &host].map(|leaver| transition(leaver, None).need(None)), [Need::Turn; 2]);
}

#[test]
fn a_waiting_node_keeps_all_of_its_old_state_and_has_drift_repaired_that_the_pool_still_cares_about() {
    let node = joined("", &pool("a", "a=1 kept=1 gpu=:NoSchedule old=:NoExecute"));
    let next = pool("a", "a=2 kept=1 new=1 @n=1 gpu=:NoExecute");
    assert_eq!(held(&node, &next, None), node);
    assert_eq!(held(&edited(&node, "a=1 gpu=:NoSchedule"), &next, None), edited(&node, "a=1 kept=1 gpu=:NoSchedule"));
    assert_eq!(visible(take_turn(&node, Some(&next))), next.attributes);
}

#[test]
fn a_closed_node_is_opened_by_its_turn_by_a_wait_by_a_missing_pool_and_by_a_release() {
    let template = pool("a", "k=:NoExecute");
    let draining = held(&Attributes::default(), &template, Some(&closed()));
    assert_eq!(draining.taints, Taint::draining());
    assert_eq!(take_turn(&draining, Some(&template)).taints, template.attributes.taints);

    let mut frozen = draining.clone();
    frozen.apply(&freeze(&draining, None).changes);
    for opened in [frozen, held(&draining, &template, None), settle(&draining, None)] {
        assert_eq!(opened, Attributes::default());
    }
}

#[test]
fn only_a_whole_return_within_the_same_rollout_is_an_undo() {
    let (old, new) = ("a=1 gone=1 k=1:NoSchedule", "a=2 added=1 k=1:NoExecute");
    let changed = take_turn(&joined("", &pool("a", old)), Some(&pool("a", new)));
    assert_eq!(need(&changed, old), Need::Undo);
    assert_eq!(need(&changed, &format!("{old} more=1 @n=1")), Need::Undo);
    assert_eq!(need(&changed, "a=3 gone=1 k=1:NoSchedule"), Need::Turn);
    assert_eq!(need(&take_turn(&changed, Some(&pool("a", "a=3"))), old), Need::Undo);

    let (undone, ended) = (take_turn(&changed, Some(&pool("a", old))), settle(&changed, Some(&pool("a", new))));
    assert_eq!([need(&undone, new), need(&ended, old)], [Need::Turn; 2]);
}

#[test]
fn a_rollout_that_0_2_began_can_be_undone() {
    let mut node = joined("", &pool("a", "k=2:NoExecute new=:NoExecute"));
    let extras = r#"{"rollout":{"pool":"a","time":"2026-01-02T03:04:05Z","replaced":[{"key":"k","value":"1","effect":"NoExecute"}]}}"#;
    node.annotations.insert(EXTRAS_ANNOTATION.to_owned(), extras.to_owned());
    assert_eq!([need(&node, "k=1:NoExecute"), need(&node, "k=3:NoExecute")], [Need::Undo, Need::Turn]);

    let edited_since = take_turn(&node, Some(&pool("a", "k=3:NoExecute new=:NoExecute")));
    assert_eq!(need(&edited_since, "k=1:NoExecute new=:NoExecute"), Need::Undo);
}

#[test]
fn a_change_lifts_a_taint_only_if_it_sets_none() {
    let node = joined("", &pool("a", "a=1 k=:NoSchedule"));
    for (spec, lifts, may_remove_pods) in
        [("a=1", true, false), ("", true, true), ("a=1 k=:NoExecute", false, true), ("a=1 j=:NoSchedule", false, false)]
    {
        let transition = transition(&node, Some(&pool("a", spec)));
        assert_eq!((transition.lifts_taint(), transition.may_remove_pods()), (lifts, may_remove_pods), "{spec}");
    }
}

#[test]
fn a_taint_that_stops_being_set_once_needs_a_turn_and_is_repaired_afterwards() {
    let (booted, enforced) =
        (edited(&joined("", &set_once_pool("a", "boot=:NoExecute")), ""), pool("a", "boot=:NoExecute"));
    assert_eq!(need(&held(&booted, &enforced, None), "boot=:NoExecute"), Need::Turn);
    assert_eq!(need(&edited(&take_turn(&booted, Some(&enforced)), ""), "boot=:NoExecute"), Need::Nothing);
}

#[test]
fn a_waiting_node_records_a_label_of_the_labeler_that_the_pool_wants() {
    let node = attributes(&format!(r#"team=rule @{LABELER_RECORD_PREFIX}default={{"labels":{{"team":"rule"}}}}"#));
    let waiting = held(&node, &pool("a", "team=pool k=:NoSchedule"), None);
    assert_eq!((Record::read(&waiting).unwrap(), visible(waiting)), (attributes("team=rule"), node));
}

#[test]
fn a_note_has_its_documented_format() {
    let node = take_turn(&joined("", &pool("a", "a=1")), Some(&pool("a", "a=2 k=:NoExecute")));
    assert_eq!(
        node.annotations[EXTRAS_ANNOTATION],
        r#"{"rollout":{"pool":"a","time":"1970-01-01T00:00:00Z","before":{"a":"1","k:NoExecute":null}}}"#
    );
}
