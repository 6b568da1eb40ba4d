//! The conditions that mirror what the channel says of a Subscription's events. They never affect readiness.

use reconcile_core::{
    condition::{self, ConditionStatus},
    runtime::Notice,
};

use super::desired::{Observed, Route};
use crate::api::{
    knative::{Health, KnativeCondition},
    kyma::{ALL_DELIVERED, Condition, DELIVERING, HAS_SPACE, SubscriptionStatus},
};

/// The channel's reasons that are also the reason of a Warning Event.
const REASONS: [&str; 5] = ["SubscriberFailing", "ChannelFull", "ChannelFillingUp", "EventsParked", "EventsDropped"];

/// The conditions that a Knative Subscription or its channel reports. Of several, one that is not True speaks for all.
pub(super) fn conditions(observed: &Observed) -> impl Iterator<Item = Condition> {
    let mirror = |type_: &str, select: fn(&Health) -> Option<&KnativeCondition>| {
        let reports = observed.routes.iter().filter_map(report).filter_map(select);
        let KnativeCondition { status, reason, message } =
            reports.min_by_key(|report| report.status == ConditionStatus::True)?.clone();
        Some(Condition { type_: type_.to_owned(), status, reason, message, ..Condition::default() })
    };
    let conditions = [
        mirror(DELIVERING, |health| health.delivering.as_ref()),
        mirror(ALL_DELIVERED, |health| health.all_delivered.as_deref()),
        mirror(HAS_SPACE, |health| health.has_space.as_deref()),
    ];
    conditions.into_iter().flatten()
}

/// Under Knative only the channel reports.
fn report(route: &Route) -> Option<&Health> {
    let kn_subscription = route.live_kn_subscription()?;
    let from_channel = || route.channel.as_ref()?.status.health_by_uid.get(&kn_subscription.meta.uid);
    Some(&kn_subscription.status.health).filter(|health| health.delivering.is_some()).or_else(from_channel)
}

/// The Events for changes of a condition's status or reason. A new message alone is no change.
pub(super) fn transitions(old: &SubscriptionStatus, new: &SubscriptionStatus) -> Vec<Notice> {
    let transition = |type_| {
        let failure = condition::find(&old.conditions, type_).filter(|old| old.status == ConditionStatus::False);
        let new = condition::find(&new.conditions, type_)?;
        match (failure, new.status) {
            (Some(_), ConditionStatus::True) => Some(Notice::normal("DeliveryResumed", "events are delivered again")),
            (Some(old), ConditionStatus::False) if old.reason == new.reason => None,
            (_, ConditionStatus::False) => {
                let reason = REASONS.into_iter().find(|&reason| reason == new.reason);
                Some(Notice::warning(reason.unwrap_or("NotDelivering"), &new.message))
            }
            (_, ConditionStatus::True | ConditionStatus::Unknown) => None,
        }
    };
    [DELIVERING, ALL_DELIVERED, HAS_SPACE].into_iter().filter_map(transition).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    /// `None` is no condition, and an empty reason is True.
    fn status(reason: Option<&str>, message: &str) -> SubscriptionStatus {
        let condition = reason.map(|reason| Condition {
            reason: reason.to_owned(),
            message: message.to_owned(),
            ..fixtures::condition(DELIVERING, reason.is_empty())
        });
        SubscriptionStatus { conditions: Vec::from_iter(condition), ..SubscriptionStatus::default() }
    }

    #[test]
    fn only_a_change_of_status_or_reason_raises_an_event() {
        let (healthy, failing, full) = (Some(""), Some("SubscriberFailing"), Some("ChannelFull"));
        for (old, new, event) in [
            (None, healthy, None),
            (None, failing, failing),
            (healthy, failing, failing),
            (failing, failing, None),
            (failing, full, full),
            (full, Some("Later"), Some("NotDelivering")),
            (full, healthy, Some("DeliveryResumed")),
            (failing, None, None),
        ] {
            let notice = transitions(&status(old, "3 events wait"), &status(new, "4 events wait")).pop();
            assert_eq!(notice.map(|notice| notice.reason), event, "{old:?} to {new:?}");
        }
    }
}
