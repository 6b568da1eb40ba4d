//! Keeps a subscription as it should be.

use std::time::Duration;

use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::model::{self, ExpirationPolicy, RetryPolicy};
use google_cloud_wkt::{self as wkt, FieldMask};

use super::{TopicClient, ownership};
use crate::model::storage::broker::{BrokerError, BrokerSubscription, SubscriptionSettings};

/// What a subscription's topic is once that has been deleted. A new topic of its name changes nothing.
const DELETED_TOPIC: &str = "_deleted-topic_";
const EXPIRATION_POLICY: &str = "expiration_policy";
/// The longest retention that the emulator takes.
const EMULATED_RETENTION: Duration = Duration::from_hours(7 * 24);

impl TopicClient<'_> {
    /// Creates or updates a subscription, and returns whether it had to be created.
    pub(super) async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
        emulated: bool,
    ) -> Result<bool, BrokerError> {
        let (admin, name) = (self.session.subscriptions().await?, self.name_of(subscription));
        let retention = if emulated { settings.retention.min(EMULATED_RETENTION) } else { settings.retention };
        let mut wanted = wanted(SubscriptionSettings { retention, ..settings }).set_name(&name).set_topic(&self.topic);
        // The emulator gets no retry policy, as it then takes quadratic time over a dead replica's messages and stalls.
        wanted.retry_policy.take_if(|_| emulated);
        match self.find_subscription(&name).await? {
            Some(found) if self.is_foreign(subscription, &found) => {
                return Err(BrokerError::Refused(format!("{name} belongs to another topic or namespace")));
            }
            Some(found) if is_detached(&found) => {
                // Until there is a topic to move to, what it still holds can be delivered.
                self.find_topic().await?.ok_or(BrokerError::TopicMissing)?;
                self.delete_by_name(&name).await?;
            }
            Some(found) if settings.ordered && !found.enable_message_ordering => return Err(unordered(&name)),
            Some(found) => {
                let mut paths = differences(&found, &wanted);
                // The emulator lets nothing expire, and refuses to be told so.
                paths.retain(|&path| !(emulated && path == EXPIRATION_POLICY));
                if !paths.is_empty() {
                    let request = admin.update_subscription().set_subscription(wanted);
                    let updated =
                        self.session.call(request.set_update_mask(FieldMask::default().set_paths(paths)).send());
                    updated.await.map_err(|error| error.doing(format_args!("update {name}")))?;
                }
                return Ok(false);
            }
            None => {}
        }
        let request =
            admin.create_subscription().with_request(wanted.set_labels(ownership::labels(&subscription.topic)));
        match self.session.call(request.send()).await {
            Ok(_) => Ok(true),
            Err(error) if error.is(Code::AlreadyExists) => Ok(false),
            Err(error) if error.is(Code::NotFound) => Err(BrokerError::TopicMissing),
            Err(error) => Err(error.doing(format_args!("create {name}"))),
        }
    }

    pub(super) async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        match self.find_subscription(&self.name_of(subscription)).await? {
            Some(found) if !is_detached(&found) => Ok(()),
            _ => Err(BrokerError::SubscriptionMissing),
        }
    }

    pub(super) async fn check_ordered(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        let name = self.name_of(subscription);
        let found = self.find_subscription(&name).await?.ok_or(BrokerError::SubscriptionMissing)?;
        if found.enable_message_ordering { Ok(()) } else { Err(unordered(&name)) }
    }

    async fn find_subscription(&self, name: &str) -> Result<Option<model::Subscription>, BrokerError> {
        let request = self.session.subscriptions().await?.get_subscription().set_subscription(name);
        self.session.unless_absent("read", name, request.send()).await
    }

    /// Whether `found` is someone else's. A subscription's id can come from an annotation, which a tenant can write.
    fn is_foreign(&self, subscription: &BrokerSubscription, found: &model::Subscription) -> bool {
        ownership::is_foreign(&subscription.topic, &found.labels) || (found.topic != self.topic && !is_detached(found))
    }

    pub(super) async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        let name = self.name_of(subscription);
        match self.find_subscription(&name).await? {
            Some(found) if !self.is_foreign(subscription, &found) => self.delete_by_name(&name).await,
            _ => Ok(()),
        }
    }

    async fn delete_by_name(&self, name: &str) -> Result<(), BrokerError> {
        let request = self.session.subscriptions().await?.delete_subscription().set_subscription(name);
        self.session.unless_absent("delete", name, request.send()).await.map(drop)
    }
}

fn unordered(name: &str) -> BrokerError {
    BrokerError::Refused(format!("{name} was made without order, which Pub/Sub cannot add later; set ordered to false"))
}

pub(super) fn is_detached(subscription: &model::Subscription) -> bool {
    subscription.topic == DELETED_TOPIC || subscription.detached
}

/// The settings, within Pub/Sub's bounds. The dispatcher enforces a shorter retention by itself.
fn wanted(settings: SubscriptionSettings) -> model::Subscription {
    let seconds = |duration: Duration| i32::try_from(duration.as_secs()).unwrap_or(i32::MAX);
    let period = |seconds: i32| wkt::Duration::clamp(seconds.into(), 0);
    model::Subscription::new()
        .set_ack_deadline_seconds(seconds(settings.ack_deadline).clamp(10, 600))
        .set_message_retention_duration(period(seconds(settings.retention).clamp(600, 31 * 24 * 3600)))
        .set_retain_acked_messages(settings.retain_acked)
        .set_enable_message_ordering(settings.ordered)
        // Without a time to live it never expires. Without the policy it would, after 31 idle days.
        .set_expiration_policy(ExpirationPolicy::new())
        // For messages that a replica gives back, or dies with. The dispatcher does its own waiting.
        .set_retry_policy(RetryPolicy::new().set_minimum_backoff(period(1)).set_maximum_backoff(period(60)))
}

/// The fields to update. Those that we do not set are others' to keep.
fn differences(found: &model::Subscription, wanted: &model::Subscription) -> Vec<&'static str> {
    let fields = [
        ("ack_deadline_seconds", found.ack_deadline_seconds != wanted.ack_deadline_seconds),
        ("message_retention_duration", found.message_retention_duration != wanted.message_retention_duration),
        ("retain_acked_messages", found.retain_acked_messages != wanted.retain_acked_messages),
        (EXPIRATION_POLICY, found.expiration_policy != wanted.expiration_policy),
        ("retry_policy", found.retry_policy != wanted.retry_policy),
    ];
    fields.into_iter().filter_map(|(path, differs)| differs.then_some(path)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    fn settings(ack_deadline: u64, retention: u64) -> SubscriptionSettings {
        let [ack_deadline, retention] = [ack_deadline, retention].map(Duration::from_secs);
        SubscriptionSettings { ack_deadline, retention, ..SubscriptionSettings::default() }
    }

    #[test]
    fn a_subscription_never_expires_and_keeps_within_pubsubs_bounds() {
        let expected = json!({
            "ackDeadlineSeconds": 10,
            "messageRetentionDuration": "600s",
            "expirationPolicy": {},
            "retryPolicy": { "minimumBackoff": "1s", "maximumBackoff": "60s" },
        });
        assert_eq!(json!(wanted(settings(1, 10))), expected);
    }

    #[test]
    fn only_settings_that_differ_are_updated() {
        let upstream = fixture(&json!({
            "ackDeadlineSeconds": 30,
            "messageRetentionDuration": "604800s",
            "expirationPolicy": { "ttl": "2678400s" },
            "labels": { "team": "a" },
        }));
        let ours = wanted(settings(30, 604_800));
        assert_eq!(differences(&upstream, &ours), ["expiration_policy", "retry_policy"]);
        assert_eq!(differences(&ours, &ours), [""; 0]);
        assert_eq!(
            differences(&ours, &wanted(settings(60, 3600))),
            ["ack_deadline_seconds", "message_retention_duration"]
        );
    }
}
