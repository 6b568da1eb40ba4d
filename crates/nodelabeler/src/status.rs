//! What a user should hear about a Node. Pure: no I/O and no clock.

use reconcile_core::{ApiError, runtime::Notice};

use crate::{desired::InvalidValue, plan::Plan, record::Owner};

/// The reason of Kubermatic's Events. It and their notes are kept, because alerts match on them.
const APPLYING_FAILED: &str = "ApplyingLabelsFailed";
const KEY_CONTESTED: &str = "KeyContested";

/// The standing faults that a plan shows.
pub(crate) fn warnings(plan: &Plan) -> Vec<Notice> {
    let unknown = plan.desired.unknown_image.iter().map(|image| {
        let note =
            format!("failed to apply distribution label: could not detect distribution from image name {image:?}");
        Notice::warning(APPLYING_FAILED, note)
    });
    let invalid_values = plan.desired.invalid_values.iter().map(|InvalidValue { rule_line, key, cause }| {
        Notice::warning("InvalidLabelValue", format!("the rule at line {rule_line} cannot set {key}: {cause}"))
    });
    let conflicts = plan.conflicts.iter().map(|(key, owner)| {
        let why =
            if plan.desired.labels.contains_key(key) { "which wants another value" } else { "and is not removed" };
        let remedy = match owner {
            Owner::Installation(name) => {
                format!("; if that one is gone, run `nodelabeler cleanup --installation={name}`")
            }
            Owner::Pool(_) | Owner::FormerPool => String::new(),
        };
        Notice::warning(KEY_CONTESTED, format!("label {key} is left to {owner}, {why}{remedy}"))
    });
    let pool_loop = plan.desired.has_pool_loop.then(|| {
        let note = "a selector that decides the Node's pool reads a label which that pool sets. The pool's labels are \
                    ignored, or the Node would join and leave in turn";
        Notice::warning("PoolLoop", note)
    });
    let unreadable = plan.unreadable_record.iter().map(|cause| {
        Notice::warning(
            "RecordUnreadable",
            format!("the record of our labels is written afresh, and none is removed: {cause}"),
        )
    });
    let kept = plan.desired.keeps_record.then(|| {
        let note = "no configuration was given, so the labels of an earlier one are kept. Restore it, or give {} as \
                    the file to remove them";
        Notice::warning("ConfigurationMissing", note)
    });
    unknown.chain(invalid_values).chain(conflicts).chain(pool_loop).chain(unreadable).chain(kept).collect()
}

pub(crate) fn contested(key: &str) -> Notice {
    Notice::warning(
        KEY_CONTESTED,
        format!("another writer keeps changing label {key}, or what it depends on; its writes are slowed down"),
    )
}

pub(crate) fn write_failed(error: &ApiError) -> Notice {
    Notice::warning(APPLYING_FAILED, format!("failed to update node: {}", error.cause()))
}
