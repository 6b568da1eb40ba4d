//! One reconcile of one set: observe, plan, apply, report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::{Client, core::Selector};
use reconcile_core::{
    ApiError, Failure, Key, Next, Outcome,
    runtime::{Cache, Events, Notice, Queue},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    api::{Partition, PartitionSet},
    apply::Writer,
    contention::Histories,
    endpoint::{Endpoint, Endpoints},
    grace::Grace,
    ownership::Ownership,
    plan::Observed,
    slices::plan_with_references,
    spec::ValidatedSpec,
    status::{self, CONTESTED, CONTESTED_MESSAGE, SyncResult},
};

/// How often the Shard watch is checked. It is longer than the longest pause between its retries.
const OUTAGE_CHECK: Duration = Duration::from_secs(5);
/// How soon a set is looked at again while a cache is being listed.
const LISTING_PAUSE: Duration = Duration::from_millis(250);
/// How soon a set is looked at again while its shard is down. Looking costs no request.
const SHARD_DOWN_PAUSE: Duration = Duration::from_secs(2);
/// How long a shard may take to answer a read. All shards share the workers, so a silent one must
/// not hold them for long.
const SHARD_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Context {
    pub(crate) endpoints: Arc<Endpoints>,
    pub(crate) shards: Cache,
    /// The client for the kinds beside a set that are not ours: the slices of its workspace.
    pub(crate) workspace_client: Client,
    pub(crate) grace: Grace,
    pub(crate) histories: Histories,
    pub(crate) events: Events,
    pub(crate) queue: Queue,
}

/// Queues every set once the Shard watch has failed, because each must report that and no object
/// changes. An outage of the sets' own server is left out: nothing can be written until it is over.
pub(crate) async fn requeue_on_shard_outage(context: Arc<Context>) {
    let mut failed_checks = 0_u32;
    loop {
        sleep(OUTAGE_CHECK).await;
        let can_report = context.endpoints.all().values().any(|endpoint| !endpoint.is_down());
        let is_failing = context.shards.error().is_some() && can_report;
        failed_checks = if is_failing { failed_checks.saturating_add(1) } else { 0 };
        if failed_checks == 2 {
            context.queue.add_all();
        }
    }
}

pub(crate) async fn set(context: Arc<Context>, key: Key) -> Outcome {
    let Some((endpoint, set)) = context.endpoints.find(&key) else {
        context.events.forget(&key);
        context.histories.forget(&key);
        return Ok(Next::OnChange);
    };
    if is_on_a_shard(&set) && endpoint.is_down() {
        return Ok(Next::After(SHARD_DOWN_PAUSE));
    }
    context.histories.of(&set.meta).begin(&set.status, Instant::now());

    // A cache whose watch is down may lack what exists, so nothing is concluded from it.
    let result = match (ValidatedSpec::of(&set), context.shards.error(), endpoint.partitions.error()) {
        (Err(invalid), _, _) => SyncResult::Invalid(invalid),
        (_, Some(error), _) => SyncResult::ShardListFailed(error),
        (_, _, Some(error)) => SyncResult::ReadFailed(error),
        // Halfway through a list, a combination can look empty whose Shard is on a later page, and a
        // deleted Partition can make its successor look like a duplicate.
        _ if context.shards.is_listing() || endpoint.is_listing() => return Ok(Next::After(LISTING_PAUSE)),
        (Ok(spec), None, None) => match sync_partitions(&context, &endpoint, &set, &spec).await {
            Ok(result) => result,
            Err(SyncError::Read(error)) => SyncResult::ReadFailed(error),
            Err(SyncError::Outdated) => return Err(Failure::Stale("the caches are behind the server".to_owned())),
            Err(SyncError::ShardTimedOut) => {
                return Err(Failure::Transient(format!("the shard did not answer within {SHARD_TIMEOUT:?}")));
            }
        },
    };

    let outcome = result.outcome();
    let has_conflict = matches!(outcome, Err(Failure::Stale(_)));
    // A lost race says nothing about the set, and the next reconcile follows at once.
    let is_lost_race = context.histories.of(&set.meta).is_passing_conflict(has_conflict, Instant::now());
    if !is_lost_race {
        report(&context, &endpoint, &set, &result).await?;
    }
    if let Some(delay) = context.histories.of(&set.meta).requeue_after(Instant::now()) {
        context.queue.add_after(key, delay);
    }
    outcome
}

/// Why no Partition was written.
enum SyncError {
    Read(ApiError),
    /// The plan rests on a cache that is behind the server.
    Outdated,
    ShardTimedOut,
}

/// Awaits a read from the set's server, but from one of kcp's shards only briefly.
async fn read<T>(
    endpoint: &Endpoint,
    set: &PartitionSet,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, SyncError> {
    let Some(workspace) = &set.meta.namespace else { return request.await.map_err(SyncError::Read) };
    let Ok(result) = timeout(SHARD_TIMEOUT, request).await else {
        endpoint.record_timeout(workspace);
        return Err(SyncError::ShardTimedOut);
    };
    result.map_err(SyncError::Read)
}

/// Plans and writes the set's Partitions.
async fn sync_partitions(
    context: &Context,
    endpoint: &Endpoint,
    set: &PartitionSet,
    spec: &ValidatedSpec,
) -> Result<SyncResult, SyncError> {
    let key = set.meta.key();
    let grouping = endpoint.groupings.grouping(&key, spec).ok_or(SyncError::Outdated)?;
    let why_empty = grouping.why_empty().map(|why| Notice::warning("NoPartitions", why));
    context.events.report(&endpoint.sets.reference(&set.meta), why_empty.into_iter().collect());

    let partitions = endpoint.partitions_of(&key);
    let exists = |name: &str| endpoint.partitions.get(&key.sibling(name)).is_some();
    let observed = Observed { set: &set.meta, grouping: &grouping, partitions: &partitions, exists: &exists };
    let mut plan = read(endpoint, set, plan_with_references(&context.workspace_client, observed)).await?;
    let recheck = context.grace.hold(&mut plan, &grouping);
    let next_deletion = context.grace.delay(&mut plan, &mut context.histories.of(&set.meta).deadlines, Instant::now());
    if let Some(delay) = recheck.into_iter().chain(next_deletion).min() {
        context.queue.add_after(key.clone(), delay);
    }
    context.histories.of(&set.meta).defer_contested(&mut plan, &grouping, Instant::now());
    if !plan.is_empty() {
        let live = confirm_set(context, endpoint, set).await?;
        let counted = usize::try_from(live.status.count.unwrap_or(0)).unwrap_or(0);
        if is_on_a_shard(set) && !plan.creates.is_empty() && counted > partitions.len() {
            confirm_partitions(endpoint, set, &partitions).await?;
        }
    }

    let owner = endpoint.sets.controller_reference(&set.meta);
    let (done, failures) = Writer { partitions: &endpoint.partitions, set: &set.meta, owner }.apply(&plan).await;
    context.histories.of(&set.meta).record_writes(done, &grouping, Instant::now());
    Ok(SyncResult::applied(&plan, failures))
}

/// Returns the set from the server, if it is still as it is cached. Two watches keep no common order: the
/// garbage collector's deletes can arrive before the news that their set is gone, and must not be undone.
async fn confirm_set(context: &Context, endpoint: &Endpoint, set: &PartitionSet) -> Result<PartitionSet, SyncError> {
    let live = read(endpoint, set, endpoint.sets.fetch(&set.meta.key())).await?;
    endpoint.record_answer();
    match live {
        Some(live) if live.meta.uid == set.meta.uid && live.spec == set.spec && context.endpoints.serves(&live) => {
            Ok(live)
        }
        _ => Err(SyncError::Outdated),
    }
}

/// Checks on the server that `cached` holds all the set's Partitions. When a workspace moves to another
/// shard, its set can arrive before its Partitions, which must not be doubled.
async fn confirm_partitions(
    endpoint: &Endpoint,
    set: &PartitionSet,
    cached: &[Arc<Partition>],
) -> Result<(), SyncError> {
    let (workspace, everything) = (set.meta.namespace.as_deref(), Selector::default());
    for live in read(endpoint, set, endpoint.partitions.fetch_selected(workspace, &everything)).await? {
        let is_cached = cached.iter().any(|partition| partition.meta.uid == live.meta.uid);
        if Ownership::of(&live, &set.meta) == Ownership::Owned && !is_cached {
            return Err(SyncError::Outdated);
        }
    }
    Ok(())
}

/// Writes the status unless it is current or contested, and warns of a new contest.
async fn report(
    context: &Context,
    endpoint: &Endpoint,
    set: &PartitionSet,
    result: &SyncResult,
) -> Result<(), ApiError> {
    let desired = {
        let mut history = context.histories.of(&set.meta);
        if history.should_warn() {
            context.events.publish(endpoint.sets.reference(&set.meta), Notice::warning(CONTESTED, CONTESTED_MESSAGE));
        }
        let Some(desired) = status::changed(set, result, history.is_contested(), Timestamp::now()) else {
            history.record_status(set.status.clone());
            return Ok(());
        };
        if !history.may_write_status(&set.status, &desired, Instant::now()) {
            return Ok(());
        }
        desired
    };
    let mut patch = json!(desired);
    // In a merge patch only null removes a count that has fallen to zero.
    patch["count"] = json!(desired.count);
    endpoint.sets.patch_status(&set.meta, patch).await?;
    context.histories.of(&set.meta).record_status_write(&set.status, desired, Instant::now());
    Ok(())
}

/// Whether the set came from one of kcp's shards, which gives it its workspace as a namespace.
fn is_on_a_shard(set: &PartitionSet) -> bool {
    set.meta.namespace.is_some()
}
