//! Which Partitions kcp's APIExportEndpointSlices refer to. That decides which duplicate stays.

use std::collections::BTreeSet;

use http::StatusCode;
use kube::Client;
use reconcile_core::{ApiError, Cache, Source};
use serde::Deserialize;
use tracing::warn;

use crate::plan::{Observed, Plan, plan};

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct SliceSpec {
    partition: Option<String>,
}

/// Plans, and lists the slices only if there are duplicates to choose between.
pub(crate) async fn plan_with_references(client: &Client, observed: Observed<'_>) -> Result<Plan, ApiError> {
    let without_references = plan(observed, &BTreeSet::new());
    if without_references.duplicates.is_empty() {
        Ok(without_references)
    } else {
        Ok(plan(observed, &referenced(client).await?))
    }
}

async fn referenced(client: &Client) -> Result<BTreeSet<String>, ApiError> {
    match Cache::<SliceSpec>::snapshot(Source::preferred(client, "apis.kcp.io", "apiexportendpointslices")).await {
        Ok(slices) => Ok(slices.all().iter().filter_map(|slice| slice.spec.as_ref().ok()?.partition.clone()).collect()),
        // Plain Kubernetes has no such kind.
        Err(error) if error.is_not_found() => Ok(BTreeSet::new()),
        Err(error) if error.code() == Some(StatusCode::FORBIDDEN) => {
            warn!(%error, "keeping the oldest of duplicate Partitions");
            Ok(BTreeSet::new())
        }
        Err(error) => Err(error),
    }
}
