//! From a PullSubscription to the calls that the broker needs.

use crate::{
    api::{ChannelObject, NotReady, PullSubscriptionObject, SubscriberOptions},
    model::{
        delivery::target::Settings,
        storage::{
            broker::{BrokerSubscription, Running, SubscriptionSettings},
            parked,
            placement::{self, BrokerObject},
        },
    },
};

#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    pub subscription: BrokerSubscription,
    pub settings: SubscriptionSettings,
    /// Whether an existing subscription is left as it is, because the spec's settings are not valid.
    pub only_if_missing: bool,
}

/// `channel` is the Channel that owns it, if any does. The subscription is made whatever else is wrong, so that
/// the events wait for the mistake to be mended.
pub(super) fn plan(
    pull: &PullSubscriptionObject,
    channel: Option<&ChannelObject>,
    running: Running,
    defaults: &SubscriberOptions,
) -> Result<Plan, NotReady> {
    let (Ok(spec), Some(subscription)) = (&pull.spec, subscription(pull, channel)) else {
        return Err(NotReady::pending("NotSubscribed", "the spec must be readable first"));
    };
    placement::check(running, pull.recorded_broker(), &spec.google)?;
    placement::check_adopted(&pull.meta, pull.recorded_broker(), channel.is_some())?;
    let Ok(Settings { subscription: mut settings, options, .. }) = Settings::of(spec, running.kind, defaults) else {
        // Pub/Sub cannot add order later.
        let settings = SubscriptionSettings { ordered: spec.ordering_key.is_some(), ..SubscriptionSettings::default() };
        return Ok(Plan { subscription, settings, only_if_missing: true });
    };
    if options.park && !settings.retain_acked {
        // The broker keeps an event past its retention, or the dispatcher could not park it then.
        settings.retention = parked::settings().retention;
    }
    Ok(Plan { subscription, settings, only_if_missing: false })
}

/// The subscription that goes with a deleted PullSubscription, unless something else still needs it.
pub(super) fn to_delete(pull: &PullSubscriptionObject, channel: Option<&ChannelObject>) -> Option<BrokerSubscription> {
    placement::check_adopted(&pull.meta, pull.recorded_broker(), channel.is_some()).ok()?;
    subscription(pull, channel)
}

fn subscription(pull: &PullSubscriptionObject, channel: Option<&ChannelObject>) -> Option<BrokerSubscription> {
    let BrokerSubscription { topic, id } = pull.on_broker()?;
    Some(BrokerSubscription { topic: placement::as_child(topic, channel), id })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::storage::broker::BrokerKind;
    use crate::{
        api::fixture,
        model::storage::{
            broker_id,
            child::{CONTROLLER_LABEL, OWN_NAME_LABEL},
        },
    };

    fn pull(changes: &Value) -> PullSubscriptionObject {
        let mut pull = json!({ "metadata": { "namespace": "ns", "name": "a", "uid": "new" }, "spec": { "topic": "t", "sink": {} } });
        json_patch::merge(&mut pull, changes);
        fixture(&pull)
    }

    #[test]
    fn it_subscribes_under_its_recorded_id_whatever_is_wrong_unless_it_waits_for_its_channel() {
        let annotations = json!({ broker_id::ANNOTATION: "ns/a/old" });
        let labels = |name| json!({ CONTROLLER_LABEL.0: CONTROLLER_LABEL.1, OWN_NAME_LABEL: name });
        let cases = [
            (json!({}), Ok("cre-pull-new")),
            (json!({ "spec": { "ackDeadline": "1h" } }), Ok("cre-pull-new")),
            (json!({ "metadata": { "annotations": annotations } }), Ok("cre-pull-old")),
            (json!({ "metadata": { "labels": labels("a") } }), Err("ChannelMissing")),
            (json!({ "metadata": { "labels": labels("copied-from") } }), Ok("cre-pull-new")),
        ];
        for (changes, expected) in cases {
            let plan = plan(&pull(&changes), None, BrokerKind::Nats.into(), &SubscriberOptions::default());
            assert_eq!(
                plan.as_ref().map(|plan| &*plan.subscription.id).map_err(|error| &*error.reason),
                expected,
                "{changes}"
            );
        }
        let restored = pull(&json!({ "metadata": { "labels": labels("a"), "annotations": annotations } }));
        assert_eq!(to_delete(&restored, None), None, "the garbage collector may take it before its Channel is back");
    }
}
