//! Computes a set's status from the result of a reconcile.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Next, Outcome, condition::stamped};

use crate::{
    api::{Condition, PartitionSet, PartitionSetStatus},
    plan::{Deferred, Plan},
    spec::InvalidSpec,
};

const VALID: &str = "PartitionSetValid";
pub(crate) const PARTITIONS_READY: &str = "PartitionsReady";
/// kstatus, and so Helm and Flux, read `Ready` and `Stalled`. They do not know kcp's two conditions.
const READY: &str = "Ready";
const STALLED: &str = "Stalled";
pub(crate) const CONTESTED: &str = "Contested";
const OWN_CONDITIONS: [&str; 5] = [VALID, PARTITIONS_READY, READY, STALLED, CONTESTED];

/// The reason that kcp gives whenever `PartitionsReady` is False.
const NOT_READY_REASON: &str = "ErrorGeneratingPartitions";
pub(crate) const CONTESTED_MESSAGE: &str = "another writer keeps undoing the changes to this set's Partitions or \
    status, so they are being held back; if it is a second release of partitionset, give each its own --class and \
    choose one with the set's annotation quintet.internal/class; if it is kcp's own controller, turn that off";

/// The message when Shards cannot be listed. Tenants read it, so the cause goes only to the log.
const SHARD_LIST_FAILED: &str = "error listing Shards";
/// The most errors that a message quotes for each verb. Thousands of writes can fail at once.
const MAX_CAUSES: usize = 10;
const MAX_MESSAGE_BYTES: usize = 32_768;

/// The writes that failed, in the plan's order.
#[derive(Debug, Default)]
pub(crate) struct WriteErrors {
    pub(crate) creates: Vec<ApiError>,
    pub(crate) updates: Vec<ApiError>,
    pub(crate) deletes: Vec<ApiError>,
}

impl WriteErrors {
    pub(crate) fn all(&self) -> impl Iterator<Item = &ApiError> {
        self.creates.iter().chain(&self.updates).chain(&self.deletes)
    }
}

/// How the attempt to sync a set's Partitions ended.
#[derive(Debug)]
pub(crate) enum SyncResult {
    Invalid(InvalidSpec),
    ShardListFailed(ApiError),
    /// Something in the set's own workspace could not be read.
    ReadFailed(ApiError),
    Applied {
        wanted: usize,
        failures: WriteErrors,
        deferred: Deferred,
    },
}

impl SyncResult {
    pub(crate) fn applied(plan: &Plan, failures: WriteErrors) -> Self {
        Self::Applied { wanted: plan.wanted(), failures, deferred: plan.deferred.clone() }
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Invalid(invalid) => Err(Failure::Invalid(invalid.to_string())),
            Self::ShardListFailed(error) | Self::ReadFailed(error) => Err(Failure::Transient(error.to_string())),
            Self::Applied { failures, .. } => match describe(failures, &Deferred::default()) {
                None => Ok(Next::OnChange),
                Some(message) if failures.all().all(ApiError::is_stale) => Err(Failure::Stale(message)),
                Some(message) => Err(Failure::Transient(message)),
            },
        }
    }
}

/// The status to write, or `None` if the set has it already.
pub(crate) fn changed(
    set: &PartitionSet,
    result: &SyncResult,
    is_contested: bool,
    now: Timestamp,
) -> Option<PartitionSetStatus> {
    let current = &set.status;
    let mut conditions = conditions(result);
    if is_contested {
        conditions.push(abnormal_condition(CONTESTED, "AnotherWriter", CONTESTED_MESSAGE));
    }
    let mut conditions = stamped(conditions, &current.conditions, now);
    conditions.extend(current.conditions.iter().filter(|condition| !is_own(condition)).cloned());
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));

    let count = match result {
        SyncResult::Applied { wanted, failures, deferred } => {
            let missing = failures.creates.len() + failures.updates.len() + deferred.missing();
            i64::try_from(wanted.saturating_sub(missing)).unwrap_or(i64::MAX)
        }
        _ => current.count.unwrap_or(0),
    };
    let desired = PartitionSetStatus {
        count: (count != 0).then_some(count),
        conditions,
        observed_generation: Some(set.meta.generation),
    };

    // kcp's CRD prunes `observedGeneration`, so its absence alone is no reason to write.
    let is_current = current.observed_generation.is_none_or(|observed| observed == set.meta.generation);
    if is_current && is_same(current, &desired) { None } else { Some(desired) }
}

/// Whether two statuses have the same count and the same conditions of ours, in any order.
pub(crate) fn is_same(a: &PartitionSetStatus, b: &PartitionSetStatus) -> bool {
    a.count.unwrap_or(0) == b.count.unwrap_or(0) && own_conditions(a) == own_conditions(b)
}

/// Whether two statuses differ at most in their count, messages and times.
pub(crate) fn has_same_reasons(a: &PartitionSetStatus, b: &PartitionSetStatus) -> bool {
    let [a, b] = [a, b].map(|status| own_conditions(status).into_iter().map(|it| (&it.type_, it.status, &it.reason)));
    a.eq(b)
}

fn own_conditions(status: &PartitionSetStatus) -> Vec<&Condition> {
    let mut conditions: Vec<_> = status.conditions.iter().filter(|condition| is_own(condition)).collect();
    conditions.sort_by_key(|condition| &condition.type_);
    conditions
}

fn is_own(condition: &Condition) -> bool {
    OWN_CONDITIONS.contains(&condition.type_.as_str())
}

fn conditions(result: &SyncResult) -> Vec<Condition> {
    match result {
        SyncResult::Invalid(InvalidSpec::Selector(cause)) => invalid("InvalidSelector", cause),
        SyncResult::Invalid(InvalidSpec::Dimension(cause)) => invalid("InvalidDimension", cause),
        SyncResult::ShardListFailed(_) => not_ready(SHARD_LIST_FAILED),
        SyncResult::ReadFailed(error) => not_ready(&error.to_string()),
        SyncResult::Applied { failures, deferred, .. } => {
            let Some(message) = describe(failures, deferred) else {
                return [VALID, PARTITIONS_READY, READY].map(true_condition).into();
            };
            let mut conditions = not_ready(&message);
            if !deferred.contested.is_empty() || !deferred.contested_deletes.is_empty() {
                conditions.push(abnormal_condition(STALLED, CONTESTED, CONTESTED_MESSAGE));
            }
            conditions
        }
    }
}

fn invalid(reason: &str, cause: &str) -> Vec<Condition> {
    vec![
        false_condition(VALID, reason, Some(cause)),
        false_condition(PARTITIONS_READY, NOT_READY_REASON, None),
        false_condition(READY, reason, Some(cause)),
        abnormal_condition(STALLED, reason, cause),
    ]
}

fn not_ready(message: &str) -> Vec<Condition> {
    vec![
        true_condition(VALID),
        false_condition(PARTITIONS_READY, NOT_READY_REASON, Some(message)),
        false_condition(READY, NOT_READY_REASON, Some(message)),
    ]
}

fn true_condition(type_: &str) -> Condition {
    Condition { type_: type_.to_owned(), status: true.into(), ..Condition::default() }
}

/// A condition that is present, and True, only while something is wrong.
fn abnormal_condition(type_: &str, reason: &str, message: &str) -> Condition {
    Condition { reason: Some(reason.to_owned()), message: Some(truncate(message)), ..true_condition(type_) }
}

fn false_condition(type_: &str, reason: &str, message: Option<&str>) -> Condition {
    Condition {
        type_: type_.to_owned(),
        status: false.into(),
        last_transition_time: None,
        severity: Some("Error".to_owned()),
        reason: Some(reason.to_owned()),
        message: message.map(truncate),
    }
}

fn truncate(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()
}

/// The message for writes that failed or must wait. A failed verb's part starts with kcp's words for
/// it, which alerts may match.
fn describe(failures: &WriteErrors, deferred: &Deferred) -> Option<String> {
    let parts = [
        listed("partition could not get created", &failures.creates),
        listed("partition could not get updated", &failures.updates),
        listed("old partition could not get deleted", &failures.deletes),
        listed("waiting for the deletion of a Partition that holds the name", &deferred.terminating),
        listed("another writer keeps deleting or editing", &deferred.contested),
        listed("another writer keeps creating", &deferred.contested_deletes),
        deferred.held.clone(),
    ];
    parts.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
}

fn listed(heading: &str, items: &[impl Display]) -> Option<String> {
    if items.is_empty() {
        return None;
    }
    let mut shown: Vec<_> = items.iter().take(MAX_CAUSES).map(ToString::to_string).collect();
    if items.len() > MAX_CAUSES {
        shown.push(format!("and {} more", items.len() - MAX_CAUSES));
    }
    Some(format!("{heading}: {}", shown.join("; ")))
}
