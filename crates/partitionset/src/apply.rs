//! Carries out a plan. One write that fails does not stop the others.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use reconcile_core::{ApiError, Cache, Key};
use serde_json::{Map, Value, json};
use tracing::info;

use crate::{
    api::{Partition, PartitionKind, PartitionSpec, owning_sets},
    plan::{Create, Plan, Update, has_selector},
    status::WriteErrors,
};

/// How many writes one set has under way. `--concurrent` bounds how many sets are written at once.
const CONCURRENT_WRITES: usize = 4;
/// How many names a create tries. The plan avoids every name in the cache, so even a second attempt is rare.
const NAME_ATTEMPTS: usize = 5;

pub(crate) async fn apply(partitions: &Cache<PartitionSpec>, owner: &OwnerReference, plan: &Plan) -> WriteErrors {
    let creates = run_all(plan.creates.iter().map(|wanted| create(partitions, owner, wanted)).collect()).await;
    let updates = run_all(plan.updates.iter().map(|wanted| update(partitions, wanted)).collect()).await;
    // Old Partitions stay until all that replace them are in place.
    let obsolete = if creates.is_empty() && updates.is_empty() { plan.obsolete.as_slice() } else { &[] };
    let duplicates = if updates.is_empty() { plan.duplicates.as_slice() } else { &[] };
    let deletes = run_all(duplicates.iter().chain(obsolete).map(|old| delete(partitions, old)).collect()).await;
    WriteErrors { creates, updates, deletes }
}

async fn run_all(writes: Vec<impl Future<Output = Result<(), ApiError>>>) -> Vec<ApiError> {
    let results: Vec<_> = stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await;
    results.into_iter().filter_map(Result::err).collect()
}

async fn create(partitions: &Cache<PartitionSpec>, owner: &OwnerReference, wanted: &Create) -> Result<(), ApiError> {
    let (mut name, mut attempts) = (wanted.name.clone(), 1);
    loop {
        let key = Key::cluster(name.to_string());
        let mut partition = PartitionKind::new(&key.name, PartitionSpec { selector: wanted.selector.clone() });
        partition.metadata.owner_references = Some(vec![owner.clone()]);
        let conflict = match partitions.create(&key, &partition).await {
            Ok(_) => {
                info!(partition = key.name, "created Partition");
                return Ok(());
            }
            Err(error) if error.is_stale() && attempts < NAME_ATTEMPTS => error,
            Err(error) => return Err(error),
        };
        match partitions.fetch(&key).await? {
            Some(existing)
                if existing.meta.is_terminating() || owning_sets(&existing).all(|set| set.uid != owner.uid) =>
            {
                (name, attempts) = (name.next(), attempts + 1);
            }
            // An earlier reconcile created this Partition, and the cache has not seen it yet.
            Some(existing) if has_selector(&existing, &wanted.selector) => return Ok(()),
            _ => return Err(conflict),
        }
    }
}

async fn update(partitions: &Cache<PartitionSpec>, Update { partition, selector }: &Update) -> Result<(), ApiError> {
    // A merge patch removes only the keys that it sets to null.
    let old = partition.spec.iter().flat_map(|spec| spec.selector.match_labels.iter().flatten());
    let new = selector.match_labels.iter().flatten().map(|(key, value)| (key.clone(), json!(value)));
    let labels: Map<_, _> = old.map(|(key, _)| (key.clone(), Value::Null)).chain(new).collect();
    let selector = json!({ "matchLabels": labels, "matchExpressions": selector.match_expressions });
    partitions.patch(&partition.meta, json!({ "spec": { "selector": selector } })).await?;
    info!(partition = partition.meta.name, "updated Partition");
    Ok(())
}

async fn delete(partitions: &Cache<PartitionSpec>, partition: &Partition) -> Result<(), ApiError> {
    partitions.delete(&partition.meta).await?;
    info!(partition = partition.meta.name, "deleted Partition");
    Ok(())
}
