//! Which pods a Node's new state would remove, and in which order they go. There is no I/O and no clock here.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Toleration;
use reconcile_core::Object;
use serde::Deserialize;

use crate::{
    api::Taint,
    attributes::{AttributeId, Change},
};

/// Marks the API server's copy of a static pod, which cannot be evicted.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// A pod that outlasts its grace period by this much has no kubelet, or a finalizer. It is not waited for.
const SHUTDOWN_SLACK: SignedDuration = SignedDuration::from_mins(1);
/// How long the scheduler may take to notice that a Node is closed.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_secs(10);

pub(crate) type Pod = Object<PodSpec, PodStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    tolerations: Vec<Toleration>,
    node_selector: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodStatus {
    phase: String,
}

/// Whether Kubernetes would delete `pod` once its Node has had `changes`. Only a DaemonSet's pod goes for a label.
pub(crate) fn is_removed_by(pod: &Pod, changes: &[Change]) -> bool {
    let removes = |change: &Change| match (&change.id, change.new_value()) {
        (AttributeId::Taint { key, effect }, Some(value)) => {
            change.evicts() && !tolerates(tolerations(pod), [key, value, effect])
        }
        (AttributeId::Label(key), value) if is_agent(pod) && change.withdraws_label() => {
            let selected = pod.spec.as_ref().ok().and_then(|spec| spec.node_selector.get(key));
            selected.is_some_and(|selected| Some(selected.as_str()) != value)
        }
        _ => false,
    };
    is_movable(pod) && changes.iter().any(removes)
}

/// The pods that a drain deals with now: the workloads, and once those are gone the agents that served them.
/// Some may be shutting down already. With none, the Node is ready for `changes`.
pub(crate) fn next_to_go<'a>(pods: &'a [Pod], changes: &[Change], now: Timestamp) -> Vec<&'a Pod> {
    let is_overdue =
        |pod: &Pod| pod.meta.deletion_timestamp.as_ref().is_some_and(|due| now.duration_since(due.0) > SHUTDOWN_SLACK);
    let removed = pods.iter().filter(|pod| is_removed_by(pod, changes) && !is_overdue(pod));
    let (mut agents, workloads): (Vec<_>, Vec<_>) = removed.partition(|pod| is_agent(pod));
    // A DaemonSet would put such a pod back at once, so it is left to the new state.
    agents.retain(|pod| !tolerates_closed_node(pod));
    if workloads.is_empty() { agents } else { workloads }
}

/// Whether `pod` is a running workload, and neither an agent nor a static pod.
pub(crate) fn is_ordinary(pod: &Pod) -> bool {
    is_movable(pod) && !is_agent(pod)
}

/// The UID of the controller that makes a replacement for `pod` on another Node.
pub(crate) fn workload(pod: &Pod) -> Option<&str> {
    let owner = pod.meta.owner_references.iter().find(|owner| owner.controller == Some(true))?;
    (!is_agent(pod)).then_some(&owner.uid)
}

/// Whether `pod` was put on its Node although that was closed. Its replacement would be too, without end.
pub(super) fn came_after(pod: &Pod, closed: Timestamp) -> bool {
    let lag = if tolerates_closed_node(pod) { SignedDuration::ZERO } else { SCHEDULER_LAG };
    pod.meta.creation_timestamp.as_ref().is_some_and(|created| created.0.duration_since(closed) > lag)
}

fn is_agent(pod: &Pod) -> bool {
    pod.meta.owner_references.iter().any(|owner| owner.kind == "DaemonSet")
}

fn is_movable(pod: &Pod) -> bool {
    !matches!(pod.status.phase.as_str(), "Succeeded" | "Failed") && pod.meta.annotation(MIRROR_ANNOTATION).is_none()
}

fn tolerates_closed_node(pod: &Pod) -> bool {
    let [Taint { key, value, effect, .. }, _] = Taint::draining();
    tolerates(tolerations(pod), [&key, &value, &effect])
}

fn tolerations(pod: &Pod) -> &[Toleration] {
    pod.spec.as_ref().map_or(&[], |spec| &spec.tolerations)
}

/// Kubernetes uses the first toleration that matches. One with a time limit only delays the deletion.
pub(crate) fn tolerates(tolerations: &[Toleration], [key, value, effect]: [&str; 3]) -> bool {
    let covers = |field: &Option<String>, text| ["", text].contains(&field.as_deref().unwrap_or_default());
    let matching = tolerations.iter().find(|toleration| {
        let has_value = match toleration.operator.as_deref().unwrap_or_default() {
            "Exists" => true,
            "" | "Equal" => toleration.value.as_deref().unwrap_or_default() == value,
            _ => false,
        };
        has_value && covers(&toleration.key, key) && covers(&toleration.effect, effect)
    });
    matching.is_some_and(|toleration| toleration.toleration_seconds.is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plan::{
        Known, Target,
        tests::{joined, pool},
    };

    /// The changes of a Node that gains the taint `k=v:NoExecute`, and whose label `gpu` changes.
    fn changes() -> Vec<Change> {
        let (node, next) =
            (joined("", &pool("a", "gpu=1 os=1")), pool("a", "gpu=2 os=1 k=v:NoExecute mild=:NoSchedule"));
        Target::new(&node, Some(&next), Known::default()).transition().changes
    }

    fn pod(metadata: &Value, spec: &Value) -> Pod {
        serde_json::from_str(&json!({ "metadata": metadata, "spec": spec }).to_string()).unwrap()
    }

    fn agent() -> Value {
        json!({ "name": "agent", "ownerReferences": [{ "apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1" }] })
    }

    fn at(time: &str) -> Timestamp {
        format!("2024-01-01T{time}Z").parse().unwrap()
    }

    #[test]
    fn a_pod_is_removed_by_a_taint_that_it_does_not_tolerate_and_an_agent_by_its_selector_too() {
        let tolerating = |tolerations| json!({ "tolerations": tolerations });
        let selecting = |selector| json!({ "tolerations": [{ "operator": "Exists" }], "nodeSelector": selector });
        let for_a_while = json!([{ "key": "k", "value": "v", "tolerationSeconds": 60 }, { "operator": "Exists" }]);
        for (metadata, spec, removed) in [
            (json!({}), json!({}), true),
            (json!({}), tolerating(json!([{ "operator": "Exists" }])), false),
            (json!({}), tolerating(json!([{ "key": "k", "value": "v" }])), false),
            (json!({}), tolerating(json!([{ "key": "k", "value": "old" }])), true),
            (json!({}), tolerating(json!([{ "key": "other", "operator": "Exists" }])), true),
            (json!({}), tolerating(json!([{ "operator": "Exists", "effect": "NoSchedule" }])), true),
            (json!({}), tolerating(for_a_while), true),
            (json!({}), selecting(json!({ "gpu": "1" })), false),
            (agent(), json!({}), true),
            (agent(), selecting(json!({ "gpu": "1" })), true),
            (agent(), selecting(json!({ "os": "1" })), false),
            (json!({ "annotations": { MIRROR_ANNOTATION: "1" } }), json!({}), false),
        ] {
            assert_eq!(is_removed_by(&pod(&metadata, &spec), &changes()), removed, "{metadata} {spec}");
        }
        let finished = serde_json::from_str(r#"{"status":{"phase":"Succeeded"}}"#).unwrap();
        assert!(!is_removed_by(&finished, &changes()) && !is_ordinary(&finished));
    }

    #[test]
    fn agents_go_once_the_workloads_have_shut_down_or_are_overdue() {
        let pods = [
            pod(&agent(), &json!({})),
            pod(&agent(), &json!({ "tolerations": [{ "operator": "Exists", "effect": "NoSchedule" }] })),
            pod(&json!({ "name": "database", "deletionTimestamp": at("10:00:00") }), &json!({})),
        ];
        for (now, expected) in [("09:59:40", "database"), ("10:00:50", "database"), ("10:01:10", "agent")] {
            let next: Vec<_> = next_to_go(&pods, &changes(), at(now)).iter().map(|pod| &pod.meta.name).collect();
            assert_eq!(next, [expected], "{now}");
        }
    }

    #[test]
    fn a_pod_that_raced_the_closing_of_its_node_is_not_taken_for_one_that_came_back() {
        let tolerant = json!({ "tolerations": [{ "operator": "Exists", "effect": "NoSchedule" }] });
        for (created, spec, expected) in [
            ("10:00:00", &tolerant, false),
            ("10:00:01", &tolerant, true),
            ("10:00:01", &json!({}), false),
            ("10:00:20", &json!({}), true),
        ] {
            let pod = pod(&json!({ "creationTimestamp": at(created) }), spec);
            assert_eq!(came_after(&pod, at("10:00:00.5")), expected, "{created} {spec}");
        }
    }
}
