//! The `Delivering` condition, which mirrors what the channel says of the endpoint. It never affects readiness.

use reconcile_core::{
    condition::{self, ConditionStatus},
    runtime::Notice,
};

use super::desired::{Observed, Route};
use crate::api::{
    knative::KnativeCondition,
    kyma::{Condition, DELIVERING, SubscriptionStatus},
};

/// The condition, if a binding or its channel reports one. Of several, one that is not True speaks for all.
pub(super) fn condition(observed: &Observed) -> Option<Condition> {
    let reports = observed.routes.iter().filter_map(report);
    let KnativeCondition { status, reason, message } =
        reports.min_by_key(|report| report.status == ConditionStatus::True)?.clone();
    Some(Condition { type_: DELIVERING.to_owned(), status, reason, message, ..Condition::default() })
}

/// Under Knative only the channel reports.
fn report(route: &Route) -> Option<&KnativeCondition> {
    let binding = route.live_binding()?;
    let from_channel = || route.channel.as_ref()?.status.delivering_by_uid.get(&binding.meta.uid);
    binding.status.delivering.as_ref().or_else(from_channel)
}

/// The Event for a change of the condition's status or reason. A new message alone is no change.
pub(super) fn transition(old: &SubscriptionStatus, new: &SubscriptionStatus) -> Option<Notice> {
    let failure = condition::find(&old.conditions, DELIVERING).filter(|old| old.status == ConditionStatus::False);
    let new = condition::find(&new.conditions, DELIVERING)?;
    match (failure, new.status) {
        (Some(_), ConditionStatus::True) => Some(Notice::normal("DeliveryResumed", "events are delivered again")),
        (Some(old), ConditionStatus::False) if old.reason == new.reason => None,
        (_, ConditionStatus::False) => {
            let reason = match new.reason.as_str() {
                "SubscriberFailing" => "SubscriberFailing",
                "ChannelFull" => "ChannelFull",
                _ => "NotDelivering",
            };
            Some(Notice::warning(reason, &new.message))
        }
        (_, ConditionStatus::True | ConditionStatus::Unknown) => None,
    }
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
            let notice = transition(&status(old, "3 events wait"), &status(new, "4 events wait"));
            assert_eq!(notice.map(|notice| notice.reason), event, "{old:?} to {new:?}");
        }
    }
}
