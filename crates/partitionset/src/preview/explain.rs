//! The `explain` subcommand: which Partition of each set a Shard falls in, or why in none.

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use reconcile_core::PackedMap;

use super::snapshot::{Planner, Snapshot};
use crate::{
    api::PartitionSet,
    class::Class,
    plan::{Plan, has_selector},
    spec::{ShardMatch, ValidatedSpec},
};

/// One line for each set. `name` is the Shard's name, after `<namespace>/` if it has one.
pub(crate) async fn explain(snapshot: &Snapshot, class: &Class, name: &str) -> anyhow::Result<String> {
    let kind = snapshot.shard_kind.as_deref().unwrap_or("Shard");
    let Some((_, shard)) = snapshot.shards.iter().find(|(key, _)| key.to_string() == name) else {
        bail!("there is no {kind} {name}; check --shard-resource, and write <namespace>/<name> for a namespaced kind");
    };
    let planner = snapshot.planner();
    let mut lines = vec![format!("{kind} {name}")];
    for (key, set) in snapshot.sets.iter().filter(|(_, set)| !set.meta.is_terminating()) {
        let verdict = if class.serves(&set.meta) {
            verdict(&planner, set, &shard.meta.labels).await?
        } else {
            class.why_not_served(&set.meta)
        };
        lines.push(format!("  PartitionSet {key}: {verdict}"));
    }
    if lines.len() == 1 {
        lines.push("  There are no PartitionSets.".to_owned());
    }
    Ok(lines.join("\n") + "\n")
}

async fn verdict(planner: &Planner<'_>, set: &PartitionSet, shard: &PackedMap) -> anyhow::Result<String> {
    let spec = match ValidatedSpec::of(set) {
        Ok(spec) => spec,
        Err(invalid) => return Ok(format!("the set is invalid: {invalid}")),
    };
    if let Some(requirement) = spec.unmet_requirement(shard) {
        return Ok(format!("not selected, as it does not match {requirement}"));
    }
    Ok(match spec.match_shard(shard) {
        ShardMatch::Skipped(labels) => format!("skipped, as it lacks the label {}", labels.join(" and ")),
        ShardMatch::In(combination) if spec.has_keys() => {
            let (_, plan) = planner.plan(&set.meta, spec.clone()).await?;
            partition_with(&spec.selector(&combination), &plan)
        }
        _ => "in no Partition, as the set has nothing to group by".to_owned(),
    })
}

fn partition_with(selector: &LabelSelector, plan: &Plan) -> String {
    if let Some(kept) = plan.kept.iter().find(|partition| has_selector(partition, selector)) {
        format!("in Partition {}", kept.meta.name)
    } else if let Some(update) = plan.updates.iter().find(|update| update.selector == *selector) {
        format!("in Partition {}, once that is updated", update.partition.meta.name)
    } else if let Some(create) = plan.creates.iter().find(|create| create.selector == *selector) {
        format!("in Partition {}, once that is created", create.name)
    } else {
        "in a Partition that will be created once an old one has been deleted".to_owned()
    }
}
