//! One pass over one set: observe, plan, apply, report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::Client;
use reconcile_core::{Cache, Events, Failure, Index, Key, Next, Notice, Outcome, Queue};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api::{PartitionSet, PartitionSetSpec, PartitionSetStatus, PartitionSpec},
    apply::apply,
    grouping_index::GroupingIndex,
    plan::Observed,
    slices::plan_with_references,
    spec::ValidatedSpec,
    status::{self, SyncResult},
};

/// How often the Shard watch is checked. It is longer than the longest pause between its retries.
const OUTAGE_CHECK: Duration = Duration::from_secs(5);
const LISTING_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) sets: Cache<PartitionSetSpec, PartitionSetStatus>,
    pub(crate) partitions: Cache<PartitionSpec>,
    /// Partitions by the UID of their set.
    pub(crate) owned: Index<String, PartitionSpec>,
    pub(crate) shards: Cache,
    pub(crate) groupings: GroupingIndex,
    pub(crate) events: Events,
}

/// Queues every set once the Shard watch has failed, because each must report that and no object
/// changes. An outage of the sets' own server is left out: nothing can be written until it is over.
pub(crate) async fn requeue_on_shard_outage(context: Arc<Context>, queue: Queue) {
    let mut failed_checks = 0_u32;
    loop {
        sleep(OUTAGE_CHECK).await;
        let is_failing = context.shards.error().is_some() && context.sets.error().is_none();
        failed_checks = if is_failing { failed_checks.saturating_add(1) } else { 0 };
        if failed_checks == 2 {
            queue.add_all();
        }
    }
}

pub(crate) async fn set(context: Arc<Context>, key: Key) -> Outcome {
    // The garbage collector removes the Partitions of a deleted set.
    let Some(set) = context.sets.get(&key).filter(|set| !set.meta.is_terminating()) else {
        context.events.forget(&key);
        return Ok(Next::OnChange);
    };
    // A cache whose watch is down may lack what exists, so nothing is concluded from it.
    let result = match (ValidatedSpec::of(&set), context.shards.error(), context.partitions.error()) {
        (Err(invalid), _, _) => SyncResult::Invalid(invalid),
        (_, Some(error), _) => SyncResult::ShardListFailed(error),
        (_, _, Some(error)) => SyncResult::ReadFailed(error),
        // Halfway through a list, a combination can look empty whose Shard is on a later page, and a
        // deleted Partition can make its successor look like a duplicate.
        _ if context.shards.is_listing() || context.partitions.is_listing() => return Ok(Next::After(LISTING_PAUSE)),
        (Ok(spec), None, None) => sync_partitions(&context, &set, &spec).await?,
    };

    let outcome = result.outcome();
    // A lost race says nothing about the set, and the next pass follows at once.
    if !matches!(outcome, Err(Failure::Stale(_)))
        && let Some(status) = status::changed(&set, &result, Timestamp::now())
    {
        let mut patch = json!(status);
        // In a merge patch only null removes a count that has fallen to zero.
        patch["count"] = json!(status.count);
        context.sets.patch_status(&set.meta, patch).await?;
    }
    outcome
}

/// Plans and writes the set's Partitions. It fails only if `set` turns out to be outdated; any other
/// error is in the result, for the status.
async fn sync_partitions(context: &Context, set: &PartitionSet, spec: &ValidatedSpec) -> Result<SyncResult, Failure> {
    let outdated = || Failure::Stale("the set has changed since it was read".to_owned());
    let grouping = context.groupings.grouping(&set.meta.key(), spec).ok_or_else(outdated)?;
    let why_empty = grouping.why_empty().map(|why| Notice::warning("NoPartitions", why));
    context.events.report(&context.sets.reference(&set.meta), why_empty.into_iter().collect());

    let owned = context.owned.get(&set.meta.uid);
    let exists = |name: &str| context.partitions.get(&Key::cluster(name)).is_some();
    let observed = Observed { set: &set.meta.name, grouping: &grouping, owned: &owned, exists: &exists };
    let plan = match plan_with_references(&context.client, observed).await {
        Ok(plan) => plan,
        Err(error) => return Ok(SyncResult::ReadFailed(error)),
    };

    // Two watches keep no common order: the collector's deletes can arrive before the news that
    // their set is gone, and must not be undone.
    if !plan.is_empty() {
        match context.sets.fetch(&set.meta.key()).await {
            Ok(Some(live)) if live.meta.uid == set.meta.uid && !live.meta.is_terminating() && live.spec == set.spec => {
            }
            Ok(_) => return Err(outdated()),
            Err(error) => return Ok(SyncResult::ReadFailed(error)),
        }
    }
    let failures = apply(&context.partitions, &context.sets.controller_reference(&set.meta), &plan).await;
    Ok(SyncResult::Applied { wanted: plan.wanted(), failures })
}
