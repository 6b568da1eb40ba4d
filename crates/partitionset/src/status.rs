//! From how a pass ended to the set's status.

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Next, Outcome, condition::stamped};

use crate::{
    api::{Condition, PartitionSet, PartitionSetStatus},
    rule::Invalid,
};

const VALID: &str = "PartitionSetValid";
pub(crate) const READY: &str = "PartitionsReady";

/// Tenants read this, and the Shards are not theirs, so the cause goes only to the log.
const SHARDS_UNLISTED: &str = "error listing Shards";
/// Thousands of writes can fail in one pass, and a status must stay small.
const MAX_CAUSES: usize = 10;
const MAX_MESSAGE_BYTES: usize = 32_768;

/// The writes that failed, in the plan's order.
#[derive(Debug, Default)]
pub(crate) struct Failures {
    pub(crate) creates: Vec<ApiError>,
    pub(crate) updates: Vec<ApiError>,
    pub(crate) deletes: Vec<ApiError>,
}

impl Failures {
    pub(crate) fn all(&self) -> impl Iterator<Item = &ApiError> {
        self.creates.iter().chain(&self.updates).chain(&self.deletes)
    }
}

/// How a pass ended.
#[derive(Debug)]
pub(crate) enum Pass {
    Invalid(Invalid),
    ShardsUnlisted(ApiError),
    /// Something in the set's own workspace could not be read.
    Unread(ApiError),
    Applied {
        wanted: usize,
        failures: Failures,
    },
}

impl Pass {
    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Invalid(invalid) => Err(Failure::Invalid(invalid.to_string())),
            Self::ShardsUnlisted(error) | Self::Unread(error) => Err(Failure::Transient(error.to_string())),
            Self::Applied { failures, .. } => match describe(failures) {
                None => Ok(Next::OnChange),
                Some(message) if failures.all().all(ApiError::is_stale) => Err(Failure::Stale(message)),
                Some(message) => Err(Failure::Transient(message)),
            },
        }
    }
}

/// The status to write, or `None` if the set has it already.
pub(crate) fn changed(set: &PartitionSet, pass: &Pass, now: Timestamp) -> Option<PartitionSetStatus> {
    let current = &set.status;
    let mut conditions = stamped(conditions(pass), &current.conditions, now);
    let others = current.conditions.iter().filter(|condition| ![VALID, READY].contains(&condition.type_.as_str()));
    conditions.extend(others.cloned());
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));

    let count = match pass {
        Pass::Applied { wanted, failures } => {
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

fn conditions(pass: &Pass) -> [Condition; 2] {
    let not_ready = |message| failing(READY, "ErrorGeneratingPartitions", message);
    match pass {
        Pass::Invalid(Invalid::Selector(cause)) => [failing(VALID, "InvalidSelector", Some(cause)), not_ready(None)],
        Pass::Invalid(Invalid::Dimension(cause)) => [failing(VALID, "InvalidDimension", Some(cause)), not_ready(None)],
        Pass::ShardsUnlisted(_) => [holding(VALID), not_ready(Some(SHARDS_UNLISTED))],
        Pass::Unread(error) => [holding(VALID), not_ready(Some(&error.to_string()))],
        Pass::Applied { failures, .. } => match &describe(failures) {
            None => [holding(VALID), holding(READY)],
            Some(message) => [holding(VALID), not_ready(Some(message))],
        },
    }
}

fn holding(type_: &str) -> Condition {
    Condition { type_: type_.to_owned(), status: true.into(), ..Condition::default() }
}

fn failing(type_: &str, reason: &str, message: Option<&str>) -> Condition {
    Condition {
        type_: type_.to_owned(),
        status: false.into(),
        last_transition_time: None,
        severity: Some("Error".to_owned()),
        reason: Some(reason.to_owned()),
        message: message.map(|text| text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()),
    }
}

/// Each sort of failure starts with kcp's words for it, which alerts may match.
fn describe(failures: &Failures) -> Option<String> {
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

    fn converged(wanted: usize) -> Pass {
        Pass::Applied { wanted, failures: Failures::default() }
    }

    fn after(passes: &[Pass]) -> PartitionSet {
        let mut set = set(&json!({}));
        for pass in passes {
            set.status = changed(&set, pass, Timestamp::UNIX_EPOCH).unwrap();
        }
        set
    }

    fn ready_message(set: &PartitionSet) -> &str {
        set.status.conditions[1].message.as_deref().unwrap()
    }

    #[test]
    fn a_converged_set_has_two_bare_conditions_and_no_count_of_zero() {
        let holding = |type_| json!({ "type": type_, "status": "True", "lastTransitionTime": EPOCH });
        assert_eq!(
            json!(after(&[converged(0)]).status),
            json!({ "conditions": [holding("PartitionSetValid"), holding("PartitionsReady")], "observedGeneration": 1 }),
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
            (Invalid::Selector("why".to_owned()), "InvalidSelector"),
            (Invalid::Dimension("why".to_owned()), "InvalidDimension"),
        ] {
            let pass = Pass::Invalid(invalid);
            assert_eq!(pass.outcome(), Err(Failure::Invalid("why".to_owned())));
            let status = json!(after(&[converged(3), pass]).status);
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
        let failures = Failures {
            creates: vec![refused("create", "Partition a", 403), refused("create", "Partition b", 403)],
            updates: Vec::new(),
            deletes: vec![refused("delete", "Partition c", 500)],
        };
        let set = after(&[Pass::Applied { wanted: 5, failures }]);
        assert_eq!(
            ready_message(&set),
            "partition could not get created: cannot create Partition a: denied; cannot create Partition b: denied; \
             old partition could not get deleted: cannot delete Partition c: denied",
        );
        assert_eq!(set.status.count, Some(3));
    }

    #[test]
    fn a_message_stays_small_however_much_went_wrong() {
        let failures = Failures { creates: vec![refused("create", "Partition a", 403); 5000], ..Failures::default() };
        assert!(ready_message(&after(&[Pass::Applied { wanted: 5000, failures }])).ends_with("denied; and 4990 more"));

        let set = after(&[Pass::Unread(refused("list", &"é".repeat(100_000), 500))]);
        assert!(ready_message(&set).len() <= MAX_MESSAGE_BYTES);
    }

    #[test]
    fn tenants_do_not_see_why_shards_cannot_be_listed() {
        let set = after(&[converged(2), Pass::ShardsUnlisted(refused("list", "shards", 403))]);
        assert_eq!((ready_message(&set), set.status.count), ("error listing Shards", Some(2)));

        let set = after(&[converged(2), Pass::Unread(refused("list", "partitions", 403))]);
        assert_eq!((ready_message(&set), set.status.count), ("cannot list partitions: denied", Some(2)));
    }

    #[test]
    fn only_conflicts_are_planned_again_at_once() {
        let outcome = |codes: &[u16]| {
            let updates = codes.iter().map(|&code| refused("patch", "Partition a", code)).collect();
            Pass::Applied { wanted: 2, failures: Failures { updates, ..Failures::default() } }.outcome()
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
        set.status.conditions.push(holding("Audited"));
        assert_eq!(changed(&set, &converged(1), Timestamp::MAX), None);

        let conditions = changed(&set, &converged(2), Timestamp::MAX).unwrap().conditions;
        assert_eq!(conditions.iter().map(|condition| &condition.type_).collect::<Vec<_>>(), ["Audited", VALID, READY]);
    }
}
