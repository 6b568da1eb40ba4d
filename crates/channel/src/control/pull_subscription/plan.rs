//! From a PullSubscription to the calls that the broker needs.

use crate::{
    api::{ChannelObject, Destination, NotReady, PullSubscriptionObject},
    model::{
        delivery::target::Settings,
        storage::{
            broker::{BrokerSubscription, Running, SubscriptionSettings},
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

/// `channel` is the Channel that owns it, if any does. `is_deliverable` says whether all its destinations are usable.
pub(super) fn plan(
    pull: &PullSubscriptionObject,
    channel: Option<&ChannelObject>,
    running: Running,
    is_deliverable: bool,
) -> Result<Plan, NotReady> {
    let not_yet = || NotReady::pending("NotSubscribed", "the rest of the spec must be valid first");
    let (Ok(spec), Some(subscription)) = (&pull.spec, subscription(pull, channel)) else { return Err(not_yet()) };
    let settings = Settings::of(spec, running.kind).ok().map(|settings| settings.subscription);
    // A subscription that has never worked must not fill the channel. One that has keeps its backlog.
    if !(is_deliverable && settings.is_some()) && pull.recorded_broker().is_none() {
        return Err(not_yet());
    }
    placement::check(running, pull.recorded_broker(), &spec.google)?;
    placement::check_adopted(&pull.meta, pull.recorded_broker(), channel.is_some())?;
    Ok(Plan { subscription, settings: settings.unwrap_or_default(), only_if_missing: settings.is_none() })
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

/// A sink or transformer is always looked up in the PullSubscription's own namespace.
pub(super) fn confined(destination: &Destination) -> Destination {
    let mut destination = destination.clone();
    if let Some(reference) = &mut destination.reference {
        reference.namespace = None;
    }
    destination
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
    fn it_subscribes_under_its_recorded_id_unless_it_has_never_worked_or_waits_for_its_channel() {
        let annotations = json!({ broker_id::ANNOTATION: "ns/a/old" });
        let labels = |name| json!({ CONTROLLER_LABEL.0: CONTROLLER_LABEL.1, OWN_NAME_LABEL: name });
        let cases = [
            (json!({}), true, Ok("cre-pull-new")),
            (json!({}), false, Err("NotSubscribed")),
            (json!({ "status": { "broker": "nats" } }), false, Ok("cre-pull-new")),
            (json!({ "spec": { "ackDeadline": "1h" } }), true, Err("NotSubscribed")),
            (json!({ "spec": { "ackDeadline": "1h" }, "status": { "broker": "nats" } }), true, Ok("cre-pull-new")),
            (json!({ "metadata": { "annotations": annotations } }), true, Ok("cre-pull-old")),
            (json!({ "metadata": { "labels": labels("a") } }), true, Err("ChannelMissing")),
            (json!({ "metadata": { "labels": labels("copied-from") } }), true, Ok("cre-pull-new")),
        ];
        for (changes, is_deliverable, expected) in cases {
            let plan = plan(&pull(&changes), None, BrokerKind::Nats.into(), is_deliverable);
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
