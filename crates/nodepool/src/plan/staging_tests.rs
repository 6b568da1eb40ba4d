//! One test for each rule of what a rollout governs.

use super::{
    tests::{attributes, edited, joined, pool, set_once_pool, settle},
    *,
};
use crate::api::EXTRAS_ANNOTATION;

const APPLY: Stage = Stage::Apply(Timestamp::UNIX_EPOCH);

/// Applies the plan of a stage, and checks that the stage has nothing more to do.
fn staged(node: &Attributes, template: &Template, stage: Stage) -> Attributes {
    let mut node = node.clone();
    node.apply(&plan_stage(&node, Some(template), stage, false).changes);
    assert_eq!(plan_stage(&node, Some(template), stage, false), Plan::default());
    node
}

fn taints(text: &str) -> Vec<Taint> {
    attributes(text).taints
}

#[test]
fn only_new_and_changed_evicting_taints_are_held_back() {
    let node = joined("", &pool("a", "zone=1 changed=1:NoExecute dropped=:NoExecute kept=:NoExecute"));
    let next = pool("a", "zone=2 changed=2:NoExecute kept=:NoExecute new=:NoExecute new=2:NoExecute mild=:NoSchedule");
    assert_eq!(staged_taints(&node, &next), taints("changed=2:NoExecute new=:NoExecute"));

    let held = staged(&node, &next, Stage::Hold);
    assert_eq!(held.labels["zone"], "2");
    assert_eq!(held.taints, taints("changed=1:NoExecute kept=:NoExecute mild=:NoSchedule"));
    assert_eq!(staged_taints(&staged(&held, &next, APPLY), &next), []);
}

#[test]
fn a_repair_is_not_staged_and_an_outdated_value_is_not_repaired() {
    let template = pool("a", "k=1:NoExecute");
    let drifted = edited(&joined("", &template), "");
    assert_eq!(staged_taints(&drifted, &template), []);
    assert_eq!(staged(&drifted, &pool("a", "k=2:NoExecute"), Stage::Hold).taints, []);
}

#[test]
fn a_revert_is_not_staged_and_the_same_change_is_staged_again() {
    let (first, second) = (pool("a", "k=1:NoExecute"), pool("a", "k=2:NoExecute"));
    let changed = staged(&joined("", &first), &second, APPLY);
    assert_eq!(
        changed.annotations[EXTRAS_ANNOTATION],
        r#"{"rollout":{"pool":"a","time":"1970-01-01T00:00:00Z","replaced":[{"key":"k","value":"1","effect":"NoExecute"}]}}"#
    );
    assert_eq!(plan(&changed, Some(&second)), Plan::default());
    assert_eq!(staged_taints(&changed, &first), []);
    assert_eq!(staged_taints(&settle(&changed, Some(&first)), &second), second.attributes.taints);
    assert_eq!(settle(&changed, None), Attributes::default());
}

#[test]
fn the_draining_taint_goes_when_the_taint_is_set_or_the_rollout_stops() {
    let template = pool("a", "k=:NoExecute");
    let draining = staged(&Attributes::default(), &template, Stage::Drain);
    assert_eq!(draining.taints, [Taint::draining()]);
    assert_eq!(staged(&draining, &template, APPLY).taints, template.attributes.taints);
    for stopped in [staged(&draining, &template, Stage::Hold), settle(&draining, None)] {
        assert_eq!(stopped, Attributes::default());
    }
}

#[test]
fn a_set_once_taint_is_staged_when_it_is_new_and_when_it_stops_being_set_once() {
    let template = set_once_pool("a", "boot=:NoExecute");
    let applied = staged(&staged(&Attributes::default(), &template, Stage::Hold), &template, APPLY);
    assert_eq!(applied.taints, template.attributes.taints);

    let (booted, enforced) = (edited(&applied, ""), pool("a", "boot=:NoExecute"));
    assert_eq!(staged_taints(&booted, &template), []);
    assert_eq!(staged_taints(&booted, &enforced), enforced.attributes.taints);
    assert_eq!(staged(&booted, &enforced, Stage::Hold).taints, []);
}
