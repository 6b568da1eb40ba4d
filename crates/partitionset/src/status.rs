//! Computes a set's status from the result of a reconcile.

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Next, Outcome, condition::stamped};

use crate::{
    api::{Condition, PartitionSet, PartitionSetStatus},
    spec::InvalidSpec,
};

const VALID: &str = "PartitionSetValid";
pub(crate) const READY: &str = "PartitionsReady";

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
    },
}

impl SyncResult {
    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Invalid(invalid) => Err(Failure::Invalid(invalid.to_string())),
            Self::ShardListFailed(error) | Self::ReadFailed(error) => Err(Failure::Transient(error.to_string())),
            Self::Applied { failures, .. } => match describe(failures) {
                None => Ok(Next::OnChange),
                Some(message) if failures.all().all(ApiError::is_stale) => Err(Failure::Stale(message)),
                Some(message) => Err(Failure::Transient(message)),
            },
        }
    }
}

/// The status to write, or `None` if the set has it already.
pub(crate) fn changed(set: &PartitionSet, result: &SyncResult, now: Timestamp) -> Option<PartitionSetStatus> {
    let current = &set.status;
    let mut conditions = stamped(conditions(result), &current.conditions, now);
    let others = current.conditions.iter().filter(|condition| ![VALID, READY].contains(&condition.type_.as_str()));
    conditions.extend(others.cloned());
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));

    let count = match result {
        SyncResult::Applied { wanted, failures } => {
            let in_place = wanted.saturating_sub(failures.creates.len() + failures.updates.len());
            i64::try_from(in_place).unwrap_or(i64::MAX)
        }
        _ => current.count.unwrap_or(0),
    };

    // kcp's CRD prunes `observedGeneration`, so its absence alone is no reason to write.
    let unchanged = count == current.count.unwrap_or(0)
        && current.conditions.len() == conditions.len()
        && conditions.iter().all(|condition| current.conditions.contains(condition))
        && current.observed_generation.is_none_or(|observed| observed == set.meta.generation);
    (!unchanged).then(|| PartitionSetStatus {
        count: (count != 0).then_some(count),
        conditions,
        observed_generation: Some(set.meta.generation),
    })
}

fn conditions(result: &SyncResult) -> [Condition; 2] {
    let not_ready = |message| false_condition(READY, "ErrorGeneratingPartitions", message);
    match result {
        SyncResult::Invalid(InvalidSpec::Selector(cause)) => {
            [false_condition(VALID, "InvalidSelector", Some(cause)), not_ready(None)]
        }
        SyncResult::Invalid(InvalidSpec::Dimension(cause)) => {
            [false_condition(VALID, "InvalidDimension", Some(cause)), not_ready(None)]
        }
        SyncResult::ShardListFailed(_) => [true_condition(VALID), not_ready(Some(SHARD_LIST_FAILED))],
        SyncResult::ReadFailed(error) => [true_condition(VALID), not_ready(Some(&error.to_string()))],
        SyncResult::Applied { failures, .. } => match &describe(failures) {
            None => [true_condition(VALID), true_condition(READY)],
            Some(message) => [true_condition(VALID), not_ready(Some(message))],
        },
    }
}

fn true_condition(type_: &str) -> Condition {
    Condition { type_: type_.to_owned(), status: true.into(), ..Condition::default() }
}

fn false_condition(type_: &str, reason: &str, message: Option<&str>) -> Condition {
    Condition {
        type_: type_.to_owned(),
        status: false.into(),
        last_transition_time: None,
        severity: Some("Error".to_owned()),
        reason: Some(reason.to_owned()),
        message: message.map(|text| text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()),
    }
}

/// The message for failed writes. Each verb's part starts with kcp's words for it, which alerts may match.
fn describe(failures: &WriteErrors) -> Option<String> {
    let sorts = [
        ("partition could not get created", &failures.creates),
        ("partition could not get updated", &failures.updates),
        ("old partition could not get deleted", &failures.deletes),
    ];
    let parts = sorts.into_iter().filter(|(_, errors)| !errors.is_empty()).map(|(prefix, errors)| {
        let mut causes: Vec<_> = errors.iter().take(MAX_CAUSES).map(ToString::to_string).collect();
        if errors.len() > MAX_CAUSES {
            causes.push(format!("and {} more", errors.len() - MAX_CAUSES));
        }
        format!("{prefix}: {}", causes.join("; "))
    });
    parts.reduce(|first, second| format!("{first}; {second}"))
}

#[cfg(test)]
mod tests {
    use kube::core::Status;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::set;

    const EPOCH: &str = "1970-01-01T00:00:00Z";

    fn refused(verb: &'static str, subject: &str, code: u16) -> ApiError {
        ApiError::new(verb, subject, &kube::Error::Api(Status::failure("denied", "Denied").with_code(code).boxed()))
    }

    fn converged(wanted: usize) -> SyncResult {
        SyncResult::Applied { wanted, failures: WriteErrors::default() }
    }

    fn after(results: &[SyncResult]) -> PartitionSet {
        let mut set = set(&json!({}));
        for result in results {
            set.status = changed(&set, result, Timestamp::UNIX_EPOCH).unwrap();
        }
        set
    }

    fn ready_message(set: &PartitionSet) -> &str {
        set.status.conditions[1].message.as_deref().unwrap()
    }

    #[test]
    fn a_converged_set_has_two_bare_conditions_and_no_count_of_zero() {
        let true_condition = |type_| json!({ "type": type_, "status": "True", "lastTransitionTime": EPOCH });
        assert_eq!(
            json!(after(&[converged(0)]).status),
            json!({ "conditions": [true_condition("PartitionSetValid"), true_condition("PartitionsReady")], "observedGeneration": 1 }),
        );
    }

    #[test]
    fn the_count_has_64_bits_and_reads_as_zero_when_absent() {
        for count in [65_536, 1 << 40] {
            let stored = json!(after(&[converged(count)]).status);
            assert_eq!(stored["count"], count);
            assert_eq!(json!(serde_json::from_value::<PartitionSetStatus>(stored.clone()).unwrap()), stored);
        }
        assert_eq!(changed(&after(&[converged(0)]), &converged(0), Timestamp::MAX), None);
    }

    #[test]
    fn an_invalid_spec_keeps_the_count_and_is_not_retried() {
        for (invalid, reason) in [
            (InvalidSpec::Selector("why".to_owned()), "InvalidSelector"),
            (InvalidSpec::Dimension("why".to_owned()), "InvalidDimension"),
        ] {
            let result = SyncResult::Invalid(invalid);
            assert_eq!(result.outcome(), Err(Failure::Invalid("why".to_owned())));
            let status = json!(after(&[converged(3), result]).status);
            let shown = |index: usize| {
                ["status", "severity", "reason", "message"].map(|field| &status["conditions"][index][field])
            };
            assert_eq!(json!(shown(0)), json!(["False", "Error", reason, "why"]));
            assert_eq!(json!(shown(1)), json!(["False", "Error", "ErrorGeneratingPartitions", Value::Null]));
            assert_eq!(status["count"], 3);
        }
    }

    #[test]
    fn failed_writes_show_their_causes_after_kcps_words_and_are_not_counted() {
        let failures = WriteErrors {
            creates: vec![refused("create", "Partition a", 403), refused("create", "Partition b", 403)],
            updates: Vec::new(),
            deletes: vec![refused("delete", "Partition c", 500)],
        };
        let set = after(&[SyncResult::Applied { wanted: 5, failures }]);
        assert_eq!(
            ready_message(&set),
            "partition could not get created: cannot create Partition a: denied; cannot create Partition b: denied; \
             old partition could not get deleted: cannot delete Partition c: denied",
        );
        assert_eq!(set.status.count, Some(3));
    }

    #[test]
    fn a_message_stays_small_however_much_went_wrong() {
        let failures =
            WriteErrors { creates: vec![refused("create", "Partition a", 403); 5000], ..WriteErrors::default() };
        assert!(
            ready_message(&after(&[SyncResult::Applied { wanted: 5000, failures }])).ends_with("denied; and 4990 more")
        );

        let set = after(&[SyncResult::ReadFailed(refused("list", &"é".repeat(100_000), 500))]);
        assert!(ready_message(&set).len() <= MAX_MESSAGE_BYTES);
    }

    #[test]
    fn tenants_do_not_see_why_shards_cannot_be_listed() {
        let set = after(&[converged(2), SyncResult::ShardListFailed(refused("list", "shards", 403))]);
        assert_eq!((ready_message(&set), set.status.count), ("error listing Shards", Some(2)));

        let set = after(&[converged(2), SyncResult::ReadFailed(refused("list", "partitions", 403))]);
        assert_eq!((ready_message(&set), set.status.count), ("cannot list partitions: denied", Some(2)));
    }

    #[test]
    fn only_conflicts_are_planned_again_at_once() {
        let outcome = |codes: &[u16]| {
            let updates = codes.iter().map(|&code| refused("patch", "Partition a", code)).collect();
            SyncResult::Applied { wanted: 2, failures: WriteErrors { updates, ..WriteErrors::default() } }.outcome()
        };
        assert!(matches!(outcome(&[409, 404]), Err(Failure::Stale(_))));
        assert!(matches!(outcome(&[409, 403]), Err(Failure::Transient(_))));
    }

    #[test]
    fn the_observed_generation_follows_the_spec_but_is_not_forced_on_a_crd_that_prunes_it() {
        let mut set = after(&[converged(1)]);
        set.meta.generation = 2;
        assert_eq!(changed(&set, &converged(1), Timestamp::MAX).unwrap().observed_generation, Some(2));

        set.status.observed_generation = None;
        assert_eq!(changed(&set, &converged(1), Timestamp::MAX), None);
    }

    #[test]
    fn conditions_of_others_are_kept_in_any_order() {
        let mut set = after(&[converged(1)]);
        set.status.conditions.push(true_condition("Audited"));
        assert_eq!(changed(&set, &converged(1), Timestamp::MAX), None);

        let conditions = changed(&set, &converged(2), Timestamp::MAX).unwrap().conditions;
        assert_eq!(conditions.iter().map(|condition| &condition.type_).collect::<Vec<_>>(), ["Audited", VALID, READY]);
    }
}
