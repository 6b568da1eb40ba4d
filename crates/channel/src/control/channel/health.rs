//! Gathers the trouble that leaves a Channel and its subscribers ready. All of it is pure.

use crate::{
    api::{ChannelSpec, Check, Delivery, Health, NotReady, PullSubscriptionObject, Subscriber, TopicObject},
    model::storage::broker::BrokerKind,
};

pub(super) const SUBSCRIPTION_MISSING: &str = "SubscriptionMissing";

#[derive(Debug, Default)]
pub(super) struct ChannelHealth {
    /// The trouble that concerns the whole Channel.
    pub own: Health,
    /// The trouble of each of the spec's subscribers. Each message names the subscriber.
    pub subscribers: Vec<Health>,
}

impl ChannelHealth {
    /// The Channel's conditions, which show its own trouble before that of a subscriber.
    pub(super) fn summary(&self) -> Health {
        self.subscribers.iter().fold(self.own.clone(), Health::and)
    }

    /// The conditions of the subscriber at `index`. A full channel stops its events too.
    pub(super) fn of_subscriber(&self, index: usize) -> Health {
        let shared = Health { well_configured: Ok(()), ..self.own.clone() };
        self.subscribers.get(index).cloned().unwrap_or_default().and(&shared)
    }
}

pub(super) fn of_subscriber(entry: &Subscriber, child: Option<&PullSubscriptionObject>, is_abandoned: bool) -> Health {
    let of_child = child.map(|child| Health::of(&child.status.conditions)).unwrap_or_default();
    let mut well_configured = entry.check_fields().and(of_child.well_configured);
    if is_abandoned {
        let message =
            "there is no such Subscription, and its events fill the channel if it fails; remove the entry, or its name";
        well_configured = Err(NotReady::blocked(SUBSCRIPTION_MISSING, message));
    }
    let named = |check: Check| {
        check.map_err(|fault| NotReady {
            message: format!("subscriber {}: {}", entry.display_name(), fault.message),
            ..fault
        })
    };
    Health {
        delivering: named(of_child.delivering),
        well_configured: named(well_configured),
        all_delivered: named(of_child.all_delivered),
        has_space: Ok(()),
    }
}

pub(super) fn of_channel(
    spec: &ChannelSpec,
    broker: BrokerKind,
    topic: Option<&TopicObject>,
    subscribers: Vec<Health>,
    all_recorded: bool,
) -> ChannelHealth {
    let mut own = topic.map(|topic| Health::of(&topic.status.conditions)).unwrap_or_default();
    let entries = spec.all_subscribers();
    let mut items = spec.subscriber_options.iter();
    if let Some(item) = items.find(|item| !item.is_default() && !entries.iter().any(|entry| entry.is_named_by(item))) {
        let wanted = item.name.as_deref().or(item.uid.as_deref()).unwrap_or_default();
        own.well_configured = Err(NotReady::blocked(
            "SubscriberOptionsUnmatched",
            format!("the item {wanted:.253} of subscriberOptions matches no subscriber"),
        ));
    }
    if spec.max_size.is_some() && !broker.is_bounded() {
        let message = format!("maxSize has no effect, as the {} broker sets no limit on a topic", broker.name());
        own.well_configured = Err(NotReady::blocked("MaxSizeUnsupported", message));
    }
    if spec.replay_window.is_some() && !broker.can_replay() {
        let message = format!("replayWindow has no effect, as the {} broker does not replay", broker.name());
        own.well_configured = Err(NotReady::blocked("ReplayUnsupported", message));
    }
    if spec.deduplication_window.is_some() && !broker.can_deduplicate() {
        let message = format!("deduplicationWindow has no effect, as the {} broker stores every repeat", broker.name());
        own.well_configured = Err(NotReady::blocked("DeduplicationUnsupported", message));
    }
    if !all_recorded {
        let message = "the record of backlogs is full, so some subscribers' events would not survive a restore";
        own.well_configured = Err(NotReady::blocked("TooManySubscribers", message));
    }
    own.well_configured = Delivery::check_fields(spec.delivery.as_deref()).and(own.well_configured);
    ChannelHealth { own, subscribers }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    #[test]
    fn a_broker_that_cannot_deduplicate_says_so() {
        let spec = fixture(&json!({ "deduplicationWindow": "10m" }));
        let reason = |broker| of_channel(&spec, broker, None, Vec::new(), true).own.well_configured.err();
        assert_eq!(reason(BrokerKind::PubSub).unwrap().reason, "DeduplicationUnsupported");
        assert_eq!([BrokerKind::Memory, BrokerKind::Disk, BrokerKind::Nats].map(reason), [None, None, None]);
    }
}
