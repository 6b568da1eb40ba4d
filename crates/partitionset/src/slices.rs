//! kcp's APIExportEndpointSlices. One may refer to a Partition by name, and each lists the URLs at
//! which the shards serve its export.

use std::collections::BTreeSet;

use http::StatusCode;
use kube::{Client, CustomResource};
use reconcile_core::{
    ApiError,
    runtime::{Cache, Source},
};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::plan::{Observed, Plan, plan};

pub(crate) type SliceCache = Cache<SliceSpec, SliceStatus>;

#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize)]
#[kube(group = "apis.kcp.io", version = "v1alpha1", kind = "APIExportEndpointSlice", root = "SliceKind")]
#[kube(schema = "disabled")]
pub(crate) struct SliceSpec {
    partition: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct SliceStatus {
    #[serde(default)]
    endpoints: Vec<SliceEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct SliceEndpoint {
    url: String,
}

impl SliceStatus {
    pub(crate) fn urls(&self) -> BTreeSet<String> {
        self.endpoints.iter().map(|endpoint| endpoint.url.trim_end_matches('/').to_owned()).collect()
    }
}

/// Plans, and lists the slices of the set's workspace only if the plan has a name to choose or to give up.
pub(crate) async fn plan_with_references(client: &Client, observed: Observed<'_>) -> Result<Plan, ApiError> {
    let without_references = plan(observed, &BTreeSet::new());
    // A set that wants no Partition keeps all that it has, whatever refers to them.
    let may_delete = !without_references.obsolete.is_empty() && without_references.wanted() > 0;
    if without_references.duplicates.is_empty() && without_references.creates.is_empty() && !may_delete {
        return Ok(without_references);
    }
    let mut source = Source::of::<SliceKind>(client);
    if let Some(workspace) = &observed.set.namespace {
        source = source.in_namespace(workspace);
    }
    match SliceCache::snapshot(source).await {
        Ok(slices) => {
            let referenced = slices.all().iter().filter_map(|it| it.spec.as_ref().ok()?.partition.clone()).collect();
            Ok(plan(observed, &referenced))
        }
        // Plain Kubernetes has no such kind.
        Err(error) if error.is_not_found() => Ok(without_references),
        Err(error) if error.code() == Some(StatusCode::FORBIDDEN) => {
            if !without_references.duplicates.is_empty() {
                warn!(%error, "choosing among duplicate Partitions without knowing which one is referred to");
            }
            Ok(without_references)
        }
        Err(error) => Err(error),
    }
}
