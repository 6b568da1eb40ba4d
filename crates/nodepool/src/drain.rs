//! Evicts a Node's pods through the Eviction API, which obeys PodDisruptionBudgets.
//!
//! The pods of one Node are listed when it is drained, so no pod is ever cached.

use std::time::Duration;

use kube::{
    Client,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
    core::Request,
};
use reconcile_core::{ApiError, Object};
use serde::{Deserialize, de::IgnoredAny};
use tokio::time::timeout;
use tracing::info;

use crate::api::Taint;

/// Marks the API server's copy of a static pod, which cannot be evicted.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// The client repeats a request for as long as the server says `Retry-After`, as it does for a budget that
/// is not computed yet. This ends that, so that a pause or a revert is not overtaken by an eviction.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(8);

type Pod = Object<PodSpec, PodStatus>;

#[derive(Deserialize)]
struct PodList {
    items: Vec<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodSpec {
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    #[serde(rename = "tolerationSeconds")]
    seconds: Option<i64>,
}

/// The result of one round of evictions.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Drain {
    /// No pod was left to evict.
    Done,
    /// Every eviction was accepted. The next round confirms that no pod has arrived since.
    Evicted,
    /// An eviction was refused for now, for this reason.
    Blocked(String),
}

/// Evicts the pods on `node` that `taints` would delete.
pub(crate) async fn evict_pods(client: &Client, node: &str, taints: &[Taint]) -> Result<Drain, ApiError> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let list = async {
        let request = Request::new("/api/v1/pods").list(&on_node).map_err(kube::Error::BuildRequest)?;
        client.request::<PodList>(request).await
    };
    let pods = list.await.map_err(|error| ApiError::new("list", format!("the pods of Node {node}"), &error))?;

    let (mut drain, mut failure) = (Drain::Done, None);
    for pod in pods.items.iter().filter(|pod| must_evict(pod, taints)) {
        let key = pod.meta.key();
        let Ok(result) = timeout(EVICTION_TIMEOUT, evict(client, pod)).await else {
            return Ok(Drain::Blocked(format!("pod {key} cannot be evicted yet: the API server keeps deferring it")));
        };
        match result {
            Ok(()) => info!(pod = %key, "evicted pod"),
            // The pod is gone, or another has its name.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            Err(kube::Error::Api(status)) if status.code == 429 => {
                let cause = status.details.as_ref().and_then(|details| details.causes.first());
                let cause = cause.map_or(&status.message, |cause| &cause.message);
                drain = Drain::Blocked(format!("pod {key} cannot be evicted yet: {cause}"));
            }
            Err(error) => failure = Some(ApiError::new("evict", format!("pod {key}"), &error)),
        }
        if drain == Drain::Done {
            drain = Drain::Evicted;
        }
    }
    failure.map_or(Ok(drain), Err)
}

async fn evict(client: &Client, pod: &Pod) -> kube::Result<()> {
    let same_pod = Preconditions { uid: Some(pod.meta.uid.clone()), resource_version: None };
    let params =
        EvictParams { delete_options: Some(DeleteParams::default().preconditions(same_pod)), ..EvictParams::default() };
    let url = format!("/api/v1/namespaces/{}/pods", pod.meta.namespace.as_deref().unwrap_or_default());
    let request = Request::new(url).evict(&pod.meta.name, &params).map_err(kube::Error::BuildRequest)?;
    client.request::<IgnoredAny>(request).await.map(drop)
}

/// Whether one of `taints` would delete the pod, and an eviction can move it first.
fn must_evict(pod: &Pod, taints: &[Taint]) -> bool {
    let tolerations = pod.spec.as_ref().map_or(&[][..], |spec| &spec.tolerations);
    // Kubernetes uses the first toleration that matches. One with a time limit only delays the deletion.
    let tolerates =
        |taint: &Taint| tolerations.iter().find(|it| it.matches(taint)).is_some_and(|it| it.seconds.is_none());

    let has_ended = pod.meta.is_terminating() || matches!(pod.status.phase.as_str(), "Succeeded" | "Failed");
    let is_static = pod.meta.annotation(MIRROR_ANNOTATION).is_some();
    // A DaemonSet would put such a pod back at once, and the drain would never end.
    let would_return =
        pod.meta.owner_references.iter().any(|owner| owner.kind == "DaemonSet") && tolerates(&Taint::draining());
    !(has_ended || is_static || would_return || taints.iter().all(tolerates))
}

impl Toleration {
    fn matches(&self, taint: &Taint) -> bool {
        let value_matches = match self.operator.as_str() {
            "Exists" => true,
            "" | "Equal" => self.value == taint.value,
            _ => false,
        };
        value_matches
            && (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_evicted_if_the_taint_would_delete_it_and_it_can_be_moved() {
        let taints = [Taint { key: "k".into(), value: "v".into(), effect: "NoExecute".into(), time_added: None }];
        let tolerating = |tolerations| json!({ "spec": { "tolerations": tolerations } });
        let daemon = |tolerations| {
            let owner = json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1" });
            json!({ "metadata": { "ownerReferences": [owner] }, "spec": { "tolerations": tolerations } })
        };
        for (pod, evicted) in [
            (json!({}), true),
            (tolerating(json!([{ "operator": "Exists" }])), false),
            (tolerating(json!([{ "key": "k", "value": "v" }])), false),
            (tolerating(json!([{ "key": "k", "value": "old" }])), true),
            (tolerating(json!([{ "key": "other", "operator": "Exists" }])), true),
            (tolerating(json!([{ "operator": "Exists", "effect": "NoSchedule" }])), true),
            (
                tolerating(json!([{ "key": "k", "value": "v", "tolerationSeconds": 60 }, { "operator": "Exists" }])),
                true,
            ),
            (daemon(json!([])), true),
            (daemon(json!([{ "operator": "Exists", "effect": "NoSchedule" }])), false),
            (json!({ "metadata": { "annotations": { MIRROR_ANNOTATION: "1" } } }), false),
            (json!({ "metadata": { "deletionTimestamp": "2024-01-01T00:00:00Z" } }), false),
            (json!({ "status": { "phase": "Succeeded" } }), false),
        ] {
            assert_eq!(must_evict(&serde_json::from_str(&pod.to_string()).unwrap(), &taints), evicted, "{pod}");
        }
    }
}
