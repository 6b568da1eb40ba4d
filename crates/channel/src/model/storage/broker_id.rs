//! The id from which an object's names on the broker are made.
//!
//! It starts as the object's UID. A restore from backup gives the object a new UID and no status, so the id is also
//! kept in an annotation. That names the object too, and a copy under another name or namespace starts afresh.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::{Key, Meta};

use crate::api::{ChannelObject, PullSubscriptionObject};

/// The annotation that holds `<namespace>/<name>/<id>`.
pub(crate) const ANNOTATION: &str = "quintet.internal/broker-id";
/// The prefixes are knative-gcp v0.14's.
pub(crate) const TOPIC_PREFIX: &str = "cre-chan-";
pub(crate) const SUBSCRIPTION_PREFIX: &str = "cre-pull-";

/// How long after an object's restore the others are waited for, which a large restore brings much later.
const RESTORE_WAIT: Duration = Duration::from_hours(1);

/// The annotation that gives `object` this id.
pub(crate) fn annotation(object: &Key, id: &str) -> (&'static str, String) {
    (ANNOTATION, format!("{object}/{id}"))
}

/// Whether `id` looks like a UID. Tenants can write annotations, and an id becomes part of subjects and URLs.
pub(crate) fn is_valid(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The id in the annotation, if that was written for this very object.
pub(crate) fn annotated(object: &Meta) -> Option<&str> {
    let (key, id) = object.annotation(ANNOTATION)?.rsplit_once('/')?;
    let (namespace, name) = key.split_once('/')?;
    (Some(namespace) == object.namespace.as_deref() && name == object.name && is_valid(id)).then_some(id)
}

/// The id that a Channel has recorded. The status comes first, so that losing or editing the annotation is harmless.
pub(crate) fn recorded_by_channel(channel: &ChannelObject) -> Option<&str> {
    from_status(channel.status.topic_id.as_deref(), TOPIC_PREFIX).or_else(|| annotated(&channel.meta))
}

/// As [`recorded_by_channel`], for a PullSubscription.
pub(crate) fn recorded_by_pull(pull: &PullSubscriptionObject) -> Option<&str> {
    from_status(pull.status.subscription_id.as_deref(), SUBSCRIPTION_PREFIX).or_else(|| annotated(&pull.meta))
}

pub(crate) fn of_channel(channel: &ChannelObject) -> &str {
    recorded_by_channel(channel).unwrap_or(&channel.meta.uid)
}

pub(crate) fn of_pull(pull: &PullSubscriptionObject) -> &str {
    recorded_by_pull(pull).unwrap_or(&pull.meta.uid)
}

/// Whether a Channel continues one that had another UID.
pub(crate) fn is_restored(channel: &ChannelObject) -> bool {
    of_channel(channel) != channel.meta.uid
}

/// How much longer a restored object concludes nothing from the absence of others.
pub(crate) fn wait_left_since(restored: &Meta, now: Timestamp) -> Option<Duration> {
    RESTORE_WAIT.checked_sub(now.duration_since(restored.creation_timestamp.as_ref()?.0).try_into().unwrap_or_default())
}

/// As [`wait_left_since`], for a Channel that may or may not be a restored one.
pub(crate) fn restore_wait_left(channel: &ChannelObject, now: Timestamp) -> Option<Duration> {
    wait_left_since(&channel.meta, now).filter(|_| is_restored(channel))
}

fn from_status<'a>(name: Option<&'a str>, prefix: &str) -> Option<&'a str> {
    name?.strip_prefix(prefix).filter(|id| is_valid(id))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    #[test]
    fn an_id_counts_only_for_the_object_that_it_was_written_for() {
        let cases = [
            (None, None, "new"),
            (Some("shop/orders/old"), None, "old"),
            (Some("shop/copy/old"), None, "new"),
            (Some("blog/orders/old"), None, "new"),
            (Some("old"), None, "new"),
            (Some("shop/orders/a.>"), None, "new"),
            (Some("shop/orders/"), None, "new"),
            (None, Some("cre-chan-old"), "old"),
            (Some("shop/orders/edited"), Some("cre-chan-old"), "old"),
        ];
        for (annotation, topic_id, expected) in cases {
            let annotations = annotation.map_or(json!({}), |value| json!({ ANNOTATION: value }));
            let metadata = json!({ "namespace": "shop", "name": "orders", "uid": "new", "annotations": annotations });
            let channel = fixture(&json!({ "metadata": metadata, "status": { "topicId": topic_id } }));
            assert_eq!(of_channel(&channel), expected, "{annotation:?} {topic_id:?}");
        }
    }
}
