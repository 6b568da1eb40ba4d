//! A pool's status. There is no I/O and no clock here.
//!
//! The conditions follow kstatus: `Reconciling` and `Stalled` are there only while they are true.

use jiff::Timestamp;
use reconcile_core::{ApiError, condition, runtime::Notice};

use crate::{
    api::{Condition, Node, Pool, PoolStatus, RecentTurn, TYPE_LABEL},
    rollout::Wait,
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

impl Problem {
    /// The problem of a request that has failed. RBAC, validation and admission say no again on a retry.
    pub(crate) fn of_request(notice: Notice, error: &ApiError) -> Self {
        Self { notice, is_refusal: error.code().is_some_and(|code| matches!(code.as_u16(), 400 | 403 | 413 | 422)) }
    }

    /// The same problem, as its pool tells of it.
    pub(crate) fn on_node(mut self, node: &str) -> Self {
        self.notice.note = format!("Node {node}: {}", self.notice.note);
        self
    }
}

/// How far a pool's spec has been applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// How many members have all that the spec asks for. `None` if Nodes are not written.
    pub(crate) synced: Option<usize>,
    /// How many members lack some of it, and are left out of rollouts.
    pub(crate) skipped: usize,
    /// How many Nodes have left the pool, and are not released yet.
    pub(crate) leaving: usize,
    /// Why the spec or the settings cannot be used.
    pub(crate) invalid: Option<Notice>,
    /// The gravest problem of any Node.
    pub(crate) problem: Option<Problem>,
    /// What the rollout waits for, unless it has ended.
    pub(crate) wait: Option<Wait>,
    pub(crate) recent_turns: Vec<RecentTurn>,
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
        status.recent_turns = Some(summary.recent_turns.clone()).filter(|turns| !turns.is_empty());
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
    let others = [(summary.skipped, "skipped"), (summary.leaving, "still to be released")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
    let count = format!("{synced} of {members} members are synced{}", others.collect::<String>());
    if let Some(Problem { notice, is_refusal }) = &summary.problem {
        let type_ = if *is_refusal { STALLED } else { RECONCILING };
        return (type_, notice.reason, format!("{count}; {}", notice.note));
    }
    let Some(wait) = &summary.wait else {
        let is_done = synced + summary.skipped == members && summary.leaving == 0;
        return if is_done { (READY, "Synced", count) } else { (RECONCILING, "Progressing", count) };
    };
    let reason = match wait {
        Wait::Paused => "RolloutPaused",
        Wait::Window(_) => "OutsideWindow",
        Wait::Pending(_) => "PodsPending",
        Wait::Turns | Wait::Interval(_) | Wait::SharedBudget | Wait::Retry(_) => "RollingOut",
    };
    (RECONCILING, reason, format!("{count}; {wait}"))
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

    fn synced() -> Summary {
        Summary { synced: Some(2), ..Summary::default() }
    }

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
        let problem = |is_refusal| Some(Problem { notice: Notice::warning("Bad", "why"), is_refusal });
        let behind = Summary { synced: Some(1), ..synced() };
        for (summary, expected, reason) in [
            (synced(), "Ready=True", "Synced"),
            (Summary { synced: None, ..synced() }, "Ready=True", "SyncDisabled"),
            (Summary { skipped: 1, ..behind.clone() }, "Ready=True", "Synced"),
            (Summary { leaving: 1, ..synced() }, "Ready=False Reconciling=True", "Progressing"),
            (behind.clone(), "Ready=False Reconciling=True", "Progressing"),
            (Summary { wait: Some(Wait::Paused), ..behind.clone() }, "Ready=False Reconciling=True", "RolloutPaused"),
            (Summary { problem: problem(false), ..behind.clone() }, "Ready=False Reconciling=True", "Bad"),
            (Summary { problem: problem(true), ..behind }, "Ready=False Stalled=True", "Bad"),
            (
                Summary { invalid: Some(Notice::warning("Invalid", "why")), ..synced() },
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
        let first = status(&current, "v1beta2", &synced(), 1);
        assert_eq!((first.observed_generation, first.synced_node_num), (Some(3), Some(2)));
        assert_eq!((json!(first.conditions[0]), first.conditions.len()), (json!({ "type": "LeaderReady" }), 2));
        assert_eq!(status(&json!(first), "v1beta2", &synced(), 2), first);
    }

    #[test]
    fn nothing_is_written_that_openyurts_crds_would_drop() {
        for (version, conditions) in [("v1beta1", 0), ("v1beta2", 1)] {
            let status = status(&json!({}), version, &synced(), 1);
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
