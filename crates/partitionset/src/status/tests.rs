use kube::core::Status;
use reconcile_core::condition;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::set;

const EPOCH: &str = "1970-01-01T00:00:00Z";

fn refused(verb: &'static str, subject: &str, code: u16) -> ApiError {
    ApiError::new(verb, subject, &kube::Error::Api(Status::failure("denied", "Denied").with_code(code).boxed()))
}

fn applied(wanted: usize, failures: WriteErrors) -> SyncResult {
    SyncResult::Applied { wanted, failures, deferred: Deferred::default() }
}

fn converged(wanted: usize) -> SyncResult {
    applied(wanted, WriteErrors::default())
}

fn after(results: &[SyncResult]) -> PartitionSet {
    let mut set = set(&json!({}));
    for result in results {
        set.status = changed(&set, result, false, Timestamp::UNIX_EPOCH).unwrap();
    }
    set
}

fn ready_message(set: &PartitionSet) -> &str {
    set.status.conditions[1].message.as_deref().unwrap()
}

#[test]
fn a_converged_set_has_three_bare_conditions_and_no_count_of_zero() {
    let conditions = ["PartitionSetValid", "PartitionsReady", "Ready"]
        .map(|type_| json!({ "type": type_, "status": "True", "lastTransitionTime": EPOCH }));
    assert_eq!(json!(after(&[converged(0)]).status), json!({ "conditions": conditions, "observedGeneration": 1 }),);
}

#[test]
fn the_count_has_64_bits_and_reads_as_zero_when_absent() {
    for count in [65_536, 1 << 40] {
        let stored = json!(after(&[converged(count)]).status);
        assert_eq!(stored["count"], count);
        assert_eq!(json!(serde_json::from_value::<PartitionSetStatus>(stored.clone()).unwrap()), stored);
    }
    assert_eq!(changed(&after(&[converged(0)]), &converged(0), false, Timestamp::MAX), None);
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
        let shown =
            |index: usize| ["status", "severity", "reason", "message"].map(|field| &status["conditions"][index][field]);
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
    let set = after(&[applied(5, failures)]);
    assert_eq!(
        ready_message(&set),
        "partition could not get created: cannot create Partition a: denied; cannot create Partition b: denied; \
         old partition could not get deleted: cannot delete Partition c: denied",
    );
    assert_eq!(set.status.count, Some(3));
}

#[test]
fn a_message_stays_small_however_much_went_wrong() {
    let failures = WriteErrors { creates: vec![refused("create", "Partition a", 403); 5000], ..WriteErrors::default() };
    assert!(ready_message(&after(&[applied(5000, failures)])).ends_with("denied; and 4990 more"));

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
        applied(2, WriteErrors { updates, ..WriteErrors::default() }).outcome()
    };
    assert!(matches!(outcome(&[409, 404]), Err(Failure::Stale(_))));
    assert!(matches!(outcome(&[409, 403]), Err(Failure::Transient(_))));
}

#[test]
fn the_observed_generation_follows_the_spec_but_is_not_forced_on_a_crd_that_prunes_it() {
    let mut set = after(&[converged(1)]);
    set.meta.generation = 2;
    assert_eq!(changed(&set, &converged(1), false, Timestamp::MAX).unwrap().observed_generation, Some(2));

    set.status.observed_generation = None;
    assert_eq!(changed(&set, &converged(1), false, Timestamp::MAX), None);
}

#[test]
fn conditions_of_others_are_kept_in_any_order() {
    let mut set = after(&[converged(1)]);
    set.status.conditions.push(true_condition("Audited"));
    assert_eq!(changed(&set, &converged(1), false, Timestamp::MAX), None);

    let conditions = changed(&set, &converged(2), false, Timestamp::MAX).unwrap().conditions;
    assert_eq!(
        conditions.iter().map(|condition| &condition.type_).collect::<Vec<_>>(),
        ["Audited", VALID, PARTITIONS_READY, READY]
    );
}

#[test]
fn ready_and_stalled_tell_applied_in_progress_and_failed_apart() {
    let deferring = |deferred| SyncResult::Applied { wanted: 2, failures: WriteErrors::default(), deferred };
    let names = vec!["fleet-eu".to_owned()];
    for (result, ready, stalled, count) in [
        (converged(2), true, None, Some(2)),
        (SyncResult::ShardListFailed(refused("list", "shards", 500)), false, None, None),
        (deferring(Deferred { terminating: names.clone(), ..Deferred::default() }), false, None, Some(1)),
        (deferring(Deferred { contested_deletes: names, ..Deferred::default() }), false, Some("Contested"), Some(2)),
        (SyncResult::Invalid(InvalidSpec::Dimension("why".to_owned())), false, Some("InvalidDimension"), None),
    ] {
        // Each follows an invalid spec, whose Stalled condition must not linger.
        let status = after(&[SyncResult::Invalid(InvalidSpec::Selector("why".to_owned())), result]).status;
        let stall = condition::find(&status.conditions, STALLED).and_then(|it| it.reason.as_deref());
        assert_eq!((condition::is_true(&status.conditions, READY), stall, status.count), (ready, stalled, count));
    }
}
