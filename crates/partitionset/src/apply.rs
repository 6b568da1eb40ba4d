//! Carries out a plan. One write that fails does not stop the others.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use reconcile_core::{ApiError, Key, Meta};
use serde_json::{Map, Value, json};
use tracing::info;

use crate::{
    api::{Partition, PartitionCache, PartitionKind, PartitionSpec},
    ownership::Ownership,
    plan::{Create, Plan, Update, has_selector},
    status::WriteErrors,
    write::Write,
};

/// How many writes one set has under way. `--concurrent` bounds how many sets are written at once.
const CONCURRENT_WRITES: usize = 4;
/// How many names a create tries. The plan avoids every name in the cache, so even a second attempt is rare.
const NAME_ATTEMPTS: usize = 5;

/// Writes the Partitions of one set.
pub(crate) struct Writer<'a> {
    pub(crate) partitions: &'a PartitionCache,
    pub(crate) set: &'a Meta,
    pub(crate) owner: OwnerReference,
}

impl Writer<'_> {
    /// Carries out `plan`, and returns the writes that succeeded and the errors of the others.
    pub(crate) async fn apply(&self, plan: &Plan) -> (Vec<Write>, WriteErrors) {
        let mut done = Vec::new();
        let creates = run_all(plan.creates.iter().map(|create| self.create(create)).collect(), &mut done).await;
        let updates = run_all(plan.updates.iter().map(|update| self.update(update)).collect(), &mut done).await;

        // An old Partition stays until whatever replaces it is in place.
        let mut deletes = Vec::new();
        if updates.is_empty() && plan.deferred.contested.is_empty() {
            deletes.extend(&plan.duplicates);
            if creates.is_empty() && plan.deferred.terminating.is_empty() {
                deletes.extend(&plan.obsolete);
            }
        }
        let deletes = run_all(deletes.into_iter().map(|partition| self.delete(partition)).collect(), &mut done).await;
        (done, WriteErrors { creates, updates, deletes })
    }

    async fn create(&self, create: &Create) -> Result<Write, ApiError> {
        let (mut name, mut attempts) = (create.name.clone(), 1);
        loop {
            let key = Key { name: name.to_string(), ..self.set.key() };
            let mut partition = PartitionKind::new(&key.name, PartitionSpec { selector: create.selector.clone() });
            partition.metadata.owner_references = Some(vec![self.owner.clone()]);
            let conflict = match self.partitions.create(&key, &partition).await {
                Ok(_) => {
                    info!(partition = key.name, "created Partition");
                    return Ok(Write::create(create));
                }
                Err(error) if error.is_stale() && attempts < NAME_ATTEMPTS => error,
                Err(error) => return Err(error),
            };
            let Some(existing) = self.partitions.fetch(&key).await? else { return Err(conflict) };
            let ownership = Ownership::of(&existing, self.set);
            if ownership == Ownership::Foreign {
                (name, attempts) = (name.next(), attempts + 1);
                continue;
            }
            // An earlier reconcile may have created this Partition, unseen by the cache.
            let is_usable = !existing.meta.is_terminating() && has_selector(&existing, &create.selector);
            if is_usable && !ownership.is_orphan() {
                return Ok(Write::create(create));
            }
            // The next plan decides whether to adopt it, wait for it or choose another name.
            return Err(conflict);
        }
    }

    async fn update(&self, update: &Update) -> Result<Write, ApiError> {
        let Update { partition, selector, adopts } = update;
        // A merge patch removes only the keys that it sets to null.
        let old = partition.spec.iter().flat_map(|spec| spec.selector.match_labels.iter().flatten());
        let new = selector.match_labels.iter().flatten().map(|(key, value)| (key.clone(), json!(value)));
        let labels: Map<_, _> = old.map(|(key, _)| (key.clone(), Value::Null)).chain(new).collect();
        let selector = json!({ "matchLabels": labels, "matchExpressions": selector.match_expressions });
        let mut patch = json!({ "spec": { "selector": selector } });
        if *adopts {
            patch["metadata"] = json!({ "ownerReferences": [self.owner] });
        }
        self.partitions.patch(&partition.meta, patch).await?;
        info!(partition = partition.meta.name, adopted = adopts, "updated Partition");
        Ok(Write::update(update))
    }

    async fn delete(&self, partition: &Partition) -> Result<Write, ApiError> {
        self.partitions.delete(&partition.meta).await?;
        info!(partition = partition.meta.name, "deleted Partition");
        Ok(Write::delete(partition))
    }
}

/// Runs `writes`, adds those that succeed to `done`, and returns the errors.
async fn run_all(writes: Vec<impl Future<Output = Result<Write, ApiError>>>, done: &mut Vec<Write>) -> Vec<ApiError> {
    let mut errors = Vec::new();
    for result in stream::iter(writes).buffered(CONCURRENT_WRITES).collect::<Vec<_>>().await {
        match result {
            Ok(write) => done.push(write),
            Err(error) => errors.push(error),
        }
    }
    errors
}
