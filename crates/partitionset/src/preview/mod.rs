//! The subcommands that only read: `plan` shows one reconcile of every set, and `explain` one Shard.

mod diff;
mod explain;
mod files;
mod snapshot;

use jiff::Timestamp;
use reconcile_core::{
    cli::{
        manifests::ManifestArgs,
        preview::{Effect, Preview},
    },
    condition,
    service::ServiceArgs,
};

pub(crate) use self::explain::explain;
use self::snapshot::Snapshot;
use crate::{
    cli::Flags,
    plan::Plan,
    spec::ValidatedSpec,
    status::{self, CONTESTED, CONTESTED_MESSAGE, SyncResult, WriteErrors},
};

/// The cluster's objects with those of the files laid over them, or offline only the latter.
pub(crate) async fn load(flags: &Flags, args: &ServiceArgs, files: &ManifestArgs) -> anyhow::Result<Snapshot> {
    let mut snapshot = if files.offline { Snapshot::default() } else { Snapshot::of_cluster(flags, args).await? };
    files::add(&mut snapshot, files, flags)?;
    Ok(snapshot)
}

pub(crate) async fn plan(snapshot: &Snapshot, flags: &Flags) -> anyhow::Result<Preview> {
    let class = &flags.class;
    let mut preview = Preview { warnings: snapshot.warnings.clone(), ..Preview::default() };
    let (planner, mut removes, mut waiting) = (snapshot.planner(), false, 0);
    for (key, set) in snapshot.sets.iter().filter(|(_, set)| !set.meta.is_terminating()) {
        let mut warn = |warning: &str| preview.warnings.push(format!("PartitionSet {key}: {warning}"));
        if !class.serves(&set.meta) {
            warn(&class.why_not_served(&set.meta));
            continue;
        }
        if snapshot.pruned.contains(key) {
            // The garbage collector deletes the set's Partitions, with no grace.
            let mut obsolete = planner.partitions_of(key);
            obsolete.retain(|partition| partition.meta.is_owned_by(&set.meta));
            preview.changes.push(diff::deletion(set));
            preview.changes.extend(diff::partition_changes(&set.meta, &Plan { obsolete, ..Plan::default() }));
            removes = true;
            continue;
        }
        let is_contested = condition::is_true(&set.status.conditions, CONTESTED);
        if is_contested {
            warn(CONTESTED_MESSAGE);
        }
        let result = match ValidatedSpec::of(set) {
            Err(invalid) => {
                warn(&invalid.to_string());
                SyncResult::Invalid(invalid)
            }
            Ok(spec) => {
                let (grouping, mut plan) = planner.plan(&set.meta, spec).await?;
                // A Partition that is held back counts too, since the set would not be ready.
                removes |= !plan.obsolete.is_empty() || !plan.duplicates.is_empty();
                flags.deletion_grace.hold(&mut plan, &grouping);
                waiting += plan.obsolete.len();
                if let Some(why) =
                    plan.deferred.held.clone().or_else(|| grouping.why_empty()).or_else(|| grouping.why_skipped())
                {
                    warn(&why);
                }
                preview.changes.extend(diff::partition_changes(&set.meta, &plan));
                SyncResult::applied(&plan, WriteErrors::default())
            }
        };
        if let Some(status) = status::changed(set, &result, is_contested, Timestamp::now()) {
            preview.changes.push(diff::status_change(set, &status));
        }
    }
    if removes {
        preview.add_effect(Effect::Remove);
    }
    if waiting > 0 {
        preview.rollout.push(format!("{waiting} of the Partitions would go after a grace of {}", flags.deletion_grace));
    }
    Ok(preview)
}
