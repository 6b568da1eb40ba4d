//! Evicts a Node's pods through the Eviction API, which obeys PodDisruptionBudgets.
//!
//! Pods are listed when a rollout needs them, and never cached.

mod pods;

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, ListParams, ObjectList, PostParams, Preconditions},
    core::Request,
};
use reconcile_core::{ApiError, Meta, Object};
use serde::{Deserialize, de::IgnoredAny};
use tokio::time::{Instant, timeout_at};
use tracing::info;

pub(crate) use self::pods::{Pod, is_ordinary, next_to_go, tolerates, workload};
use crate::{
    api::{self, DO_NOT_DISRUPT_ANNOTATION},
    last_turn::Blocker,
    rollout::PendingPods,
};

const PODS: &str = "/api/v1/pods";
/// Pods in a page of the list of Pending ones. A page is held whole while it is decoded.
const PAGE_SIZE: u32 = 100;
/// The client repeats a request for as long as the server says `Retry-After`, as it does for a budget that
/// is not computed yet. This ends the round, so that no eviction overtakes a pause, a revert or the drain's timeout.
const ROUND_TIMEOUT: Duration = Duration::from_secs(8);
const CONCURRENT_EVICTIONS: usize = 8;

/// The pods on `node`.
pub(crate) async fn list(client: &Client, node: &str) -> Result<Vec<Pod>, ApiError> {
    #[derive(Deserialize)]
    struct PodList {
        items: Vec<Pod>,
    }

    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let list = async {
        client.request::<PodList>(Request::new(PODS).list(&on_node).map_err(kube::Error::BuildRequest)?).await
    };
    list.await.map(|list| list.items).map_err(|error| ApiError::new("list", format!("the pods of Node {node}"), &error))
}

/// The Pending pods whose controllers are among `workloads`.
pub(crate) async fn pending(client: &Client, workloads: &BTreeSet<String>) -> Result<PendingPods, ApiError> {
    let (mut found, mut params) =
        (PendingPods::default(), ListParams::default().fields("status.phase=Pending").limit(PAGE_SIZE));
    loop {
        let page = async {
            let request = Request::new(PODS).list_metadata(&params).map_err(kube::Error::BuildRequest)?;
            client.request::<ObjectList<Object>>(request).await
        };
        let page = page.await.map_err(|error| ApiError::new("list", "the Pending pods", &error))?;
        for Object { meta, .. } in page.items {
            if !meta.is_terminating() && meta.owner_references.iter().any(|owner| workloads.contains(&owner.uid)) {
                found.count += 1;
                found.first.get_or_insert_with(|| meta.key());
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

/// Whether the controller may evict pods in every namespace.
pub(crate) async fn is_allowed(client: &Client) -> Result<bool, ApiError> {
    let eviction = ResourceAttributes {
        verb: Some("create".to_owned()),
        resource: Some("pods".to_owned()),
        subresource: Some("eviction".to_owned()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(eviction), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await;
    let answer = answer.map_err(|error| ApiError::new("check", "the right to evict pods", &error))?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// Asks for the eviction of `pods` from `node`, which was `closed` at that time. Returns the first that must stay.
pub(crate) async fn evict_all(
    client: &Client,
    node: &Meta,
    pods: &[&Pod],
    closed: Timestamp,
) -> Result<Option<Blocker>, ApiError> {
    let deadline = Instant::now() + ROUND_TIMEOUT;
    let evictions: Vec<_> = pods.iter().map(|pod| evict(client, node, pod, closed, deadline)).collect();
    let outcomes: Vec<_> = stream::iter(evictions).buffered(CONCURRENT_EVICTIONS).collect().await;
    outcomes.into_iter().try_fold(None, |first, outcome| outcome.map(|blocker| first.or(blocker)))
}

/// What a drain waits for once the eviction of `pod` has been accepted.
pub(crate) fn shutting_down(pod: &Pod) -> Blocker {
    blocker(pod, "is still shutting down")
}

fn blocker(pod: &Pod, state: &str) -> Blocker {
    let pod = pod.meta.key().to_string();
    Blocker { cause: format!("pod {pod} {state}"), pod }
}

async fn evict(
    client: &Client,
    node: &Meta,
    pod: &Pod,
    closed: Timestamp,
    deadline: Instant,
) -> Result<Option<Blocker>, ApiError> {
    let refused = |cause: &str| Ok(Some(blocker(pod, &format!("cannot be evicted yet: {cause}"))));
    if pod.meta.is_terminating() {
        return Ok(None);
    }
    if let Some((owner, _)) = [("it", &pod.meta), ("its Node", node)]
        .iter()
        .find(|(_, meta)| api::is_switched_on(meta, DO_NOT_DISRUPT_ANNOTATION))
    {
        return refused(&format!("{owner} has the annotation {DO_NOT_DISRUPT_ANNOTATION}"));
    }
    if pods::came_after(pod, closed) {
        return refused("it was placed on the closed Node, and its replacement would be too");
    }

    let key = pod.meta.key();
    let same_pod = Preconditions { uid: Some(pod.meta.uid.clone()), resource_version: None };
    let params =
        EvictParams { delete_options: Some(DeleteParams::default().preconditions(same_pod)), ..EvictParams::default() };
    let url = format!("/api/v1/namespaces/{}/pods", key.namespace.as_deref().unwrap_or_default());
    let request = async {
        client
            .request::<IgnoredAny>(Request::new(url).evict(&key.name, &params).map_err(kube::Error::BuildRequest)?)
            .await
    };
    match timeout_at(deadline, request).await {
        Ok(Ok(_)) => {
            info!(pod = %key, "evicted pod");
            Ok(None)
        }
        // The pod is gone, or another has its name.
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => Ok(None),
        Ok(Err(kube::Error::Api(status))) if status.code == 429 => {
            let cause = status.details.as_ref().and_then(|details| details.causes.first());
            refused(cause.map_or(&status.message, |cause| &cause.message))
        }
        Ok(Err(error)) => Err(ApiError::new("evict", format!("pod {key}"), &error)),
        Err(_) => refused("the API server keeps deferring it"),
    }
}
