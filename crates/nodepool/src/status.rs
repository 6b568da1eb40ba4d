//! A pool's status. There is no I/O and no clock here.
//!
//! The conditions follow kstatus: `Reconciling` and `Stalled` are there only while they are true.

use jiff::Timestamp;
use reconcile_core::{condition, runtime::Notice};

use crate::{
    api::{Condition, Node, Pool, PoolStatus, TYPE_LABEL},
    rollout::Step,
    template::PoolType,
};

const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// Why a member is not synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) notice: Notice,
    /// Whether the API server refused the request, so that only a person can help.
    pub(crate) is_refusal: bool,
}

/// How far a pool's spec has been applied.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    /// How many members have all that the spec asks for. `None` if Nodes are not written.
    pub(crate) synced: Option<usize>,
    /// Why the spec or the settings cannot be used.
    pub(crate) invalid: Option<Notice>,
    /// The gravest problem of any member, with that member's name.
    pub(crate) problem: Option<(String, Problem)>,
    pub(crate) step: Step,
}

/// The counts and names of these members, which are sorted by name.
pub(crate) fn of_members(members: &[impl AsRef<Node>]) -> PoolStatus {
    let members = || members.iter().map(AsRef::as_ref);
    let names: Vec<_> = members().map(|node| node.meta.name.clone()).collect();
    let ready = members().filter(|node| node.status.ready).count();
    PoolStatus {
        ready_node_num: Some(ready),
        unready_node_num: Some(names.len() - ready),
        nodes: Some(names).filter(|names| !names.is_empty()),
        ..PoolStatus::default()
    }
}

/// The whole status. It leaves out what the pool's CRD would drop, or every pass would write again.
/// OpenYurt's CRDs have conditions in `v1beta2` only.
pub(crate) fn of_pool(
    pool: &Pool,
    version: &str,
    members: &[impl AsRef<Node>],
    summary: &Summary,
    now: Timestamp,
) -> PoolStatus {
    let mut status = of_members(members);
    if pool.status.observed_generation.is_some() {
        status.observed_generation = Some(pool.meta.generation);
        status.synced_node_num = summary.synced;
    }
    status.conditions.clone_from(&pool.status.conditions);
    if version == "v1beta2" {
        let ours = condition::stamped(conditions(summary, members.len()), &pool.status.conditions, now);
        merge(&mut status.conditions, ours);
    }
    status
}

/// Replaces our conditions in place, so that other writers' keep their order.
fn merge(conditions: &mut Vec<Condition>, ours: Vec<Condition>) {
    let is_ours = |condition: &Condition| [READY, RECONCILING, STALLED].contains(&condition.r#type.as_str());
    conditions.retain(|old| !is_ours(old) || condition::find(&ours, &old.r#type).is_some());
    for new in ours {
        match conditions.iter_mut().find(|old| old.r#type == new.r#type) {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
}

fn conditions(summary: &Summary, members: usize) -> Vec<Condition> {
    let (type_, reason, message) = verdict(summary, members);
    let condition = |type_: &str, status: &str| Condition {
        r#type: type_.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.clone(),
        last_transition_time: None,
    };
    if type_ == READY {
        vec![condition(READY, "True")]
    } else {
        vec![condition(READY, "False"), condition(type_, "True")]
    }
}

/// The type of the condition that is true, its reason and its message.
fn verdict(summary: &Summary, members: usize) -> (&'static str, &'static str, String) {
    if let Some(Notice { reason, note, .. }) = &summary.invalid {
        return (STALLED, reason, note.clone());
    }
    let Some(synced) = summary.synced else {
        return (READY, "SyncDisabled", "members are counted, and no Node is written".to_owned());
    };
    let count = format!("{synced} of {members} members are synced");
    if let Some((node, Problem { notice, is_refusal })) = &summary.problem {
        let type_ = if *is_refusal { STALLED } else { RECONCILING };
        return (type_, notice.reason, format!("{count}; Node {node}: {}", notice.note));
    }
    match summary.step {
        Step::Done if synced == members => (READY, "Synced", count),
        Step::Done => (RECONCILING, "Progressing", count),
        Step::Paused => (RECONCILING, "RolloutPaused", count),
        Step::Wait(_) | Step::Batch(_) => (RECONCILING, "RollingOut", count),
    }
}

/// The value for the pool's type label, if it needs writing.
pub(crate) fn type_label_to_set(pool: &Pool) -> Option<&'static str> {
    let wanted = PoolType::of(pool.spec.as_ref().ok()?).ok()?.label();
    (pool.meta.label(TYPE_LABEL) != Some(wanted)).then_some(wanted)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use reconcile_core::Meta;
    use serde_json::json;

    use super::*;
    use crate::api::{NodeSpec, NodeStatus};

    const SYNCED: Summary = Summary { synced: Some(2), invalid: None, problem: None, step: Step::Done };

    fn members(members: &[(&str, bool)]) -> Vec<Arc<Node>> {
        let node = |&(name, ready): &(&str, bool)| {
            let meta = Meta { name: name.to_owned(), ..Meta::default() };
            Arc::new(Node { meta, spec: Ok(NodeSpec::default()), status: NodeStatus { ready } })
        };
        members.iter().map(node).collect()
    }

    fn status(current: &serde_json::Value, version: &str, summary: &Summary, second: i64) -> PoolStatus {
        let pool = serde_json::from_value(json!({ "metadata": { "generation": 3 }, "status": current })).unwrap();
        of_pool(
            &pool,
            version,
            &members(&[("a", true), ("b", false)]),
            summary,
            Timestamp::from_second(second).unwrap(),
        )
    }

    #[test]
    fn an_empty_pool_gets_zeros_and_no_list() {
        let status = of_members(&members(&[]));
        assert_eq!((status.ready_node_num, status.unready_node_num, status.nodes), (Some(0), Some(0), None));
    }

    #[test]
    fn the_status_names_unready_members_too() {
        let status = of_members(&members(&[("a", true), ("b", false), ("c", true)]));
        assert_eq!(
            json!([status.ready_node_num, status.unready_node_num, status.nodes]),
            json!([2, 1, ["a", "b", "c"]])
        );
    }

    #[test]
    fn the_conditions_tell_applied_in_progress_and_failed_apart() {
        let problem =
            |is_refusal| Some(("a".to_owned(), Problem { notice: Notice::warning("Bad", "why"), is_refusal }));
        let behind = Summary { synced: Some(1), ..SYNCED };
        for (summary, expected, reason) in [
            (SYNCED, "Ready=True", "Synced"),
            (Summary { synced: None, ..SYNCED }, "Ready=True", "SyncDisabled"),
            (behind.clone(), "Ready=False Reconciling=True", "Progressing"),
            (Summary { step: Step::Paused, ..behind.clone() }, "Ready=False Reconciling=True", "RolloutPaused"),
            (Summary { problem: problem(false), ..behind.clone() }, "Ready=False Reconciling=True", "Bad"),
            (Summary { problem: problem(true), ..behind }, "Ready=False Stalled=True", "Bad"),
            (
                Summary { invalid: Some(Notice::warning("Invalid", "why")), ..SYNCED },
                "Ready=False Stalled=True",
                "Invalid",
            ),
        ] {
            let found = conditions(&summary, 2);
            let words: Vec<_> = found.iter().map(|it| format!("{}={}", it.r#type, it.status)).collect();
            assert_eq!((words.join(" ").as_str(), found[0].reason.as_str()), (expected, reason));
        }
    }

    #[test]
    fn other_writers_conditions_stay_and_an_unchanged_status_is_equal() {
        let current =
            json!({ "observedGeneration": -1, "conditions": [{ "type": "Stalled" }, { "type": "LeaderReady" }] });
        let first = status(&current, "v1beta2", &SYNCED, 1);
        assert_eq!((first.observed_generation, first.synced_node_num), (Some(3), Some(2)));
        assert_eq!((json!(first.conditions[0]), first.conditions.len()), (json!({ "type": "LeaderReady" }), 2));
        assert_eq!(status(&json!(first), "v1beta2", &SYNCED, 2), first);
    }

    #[test]
    fn nothing_is_written_that_openyurts_crds_would_drop() {
        for (version, conditions) in [("v1beta1", 0), ("v1beta2", 1)] {
            let status = status(&json!({}), version, &SYNCED, 1);
            assert_eq!(
                (status.observed_generation, status.synced_node_num, status.conditions.len()),
                (None, None, conditions)
            );
        }
    }

    #[test]
    fn the_type_label_follows_the_type_which_defaults_to_edge() {
        for (kind, label, expected) in
            [("", "", Some("edge")), ("Cloud", "edge", Some("cloud")), ("Cloud", "cloud", None), ("Fog", "edge", None)]
        {
            let pool = json!({ "metadata": { "labels": { TYPE_LABEL: label } }, "spec": { "type": kind } });
            assert_eq!(type_label_to_set(&serde_json::from_str(&pool.to_string()).unwrap()), expected, "{pool}");
        }
    }
}
