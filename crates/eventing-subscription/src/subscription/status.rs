//! From what is observed of a Subscription to its status and Events.

use jiff::Timestamp;
use reconcile_core::{ApiError, Key, Meta, Notice, condition};

use super::{
    delivering,
    desired::{Desired, DesiredBinding, Observed},
    plan::Step,
};
use crate::{
    api::{
        knative::is_current,
        kyma::{BINDING_READY, Condition, EVENTS_ACTIVATED, IS_READY, Subscription, SubscriptionStatus, is_ready},
    },
    bus::Access,
    metadata::UID_ANNOTATION,
    settings::Settings,
    topic::BadEndpoint,
};

const FAILED: &str = "SubscriptionReconcileFailed";
const OUTDATED: &str = "has not yet reported on its latest generation";

/// Why no event would be delivered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NotReady {
    #[error("{0}")]
    WriteFailed(String),
    #[error("the Subscription is being deleted")]
    Deleting,
    #[error("{0}")]
    InvalidSpec(String),
    #[error("no EventActivation in this namespace has the sourceId {0:?}")]
    NotActivated(String),
    #[error("{0}")]
    Endpoint(BadEndpoint),
    #[error(
        "it seems to come from a backup, so it waits until {until} for its {missing} to be restored too; \
         to go on at once, set its annotation {UID_ANNOTATION} to its metadata.uid"
    )]
    AwaitingRestore { missing: &'static str, until: Timestamp },
    #[error("channel {0} exists, but its labels do not name this source, type and version")]
    ChannelNameTaken(Key),
    #[error("channel {0} {1}")]
    Channel(Key, String),
    #[error("Knative Subscription {0} exists, but was not made for this Subscription")]
    BindingNameTaken(Key),
    #[error("Knative Subscription {0} {1}")]
    Binding(Key, String),
}

impl NotReady {
    fn reason(&self) -> &'static str {
        match self {
            Self::WriteFailed(_) => FAILED,
            Self::Deleting => "Deleting",
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::NotActivated(_) => "NotActivated",
            Self::Endpoint(BadEndpoint::Missing) => "EndpointMissing",
            Self::Endpoint(BadEndpoint::Invalid) => "EndpointInvalid",
            Self::AwaitingRestore { .. } => "AwaitingRestore",
            Self::ChannelNameTaken(_) => "ChannelNameTaken",
            Self::Channel(..) => "ChannelNotReady",
            Self::BindingNameTaken(_) => "KnativeSubscriptionNameTaken",
            Self::Binding(..) => "KnativeSubscriptionNotReady",
        }
    }

    /// Whether a foreign object has the name that we need.
    pub(super) fn is_name_clash(&self) -> bool {
        matches!(self, Self::ChannelNameTaken(_) | Self::BindingNameTaken(_))
    }

    /// The Warning for a fault. Waiting and lack of access are none.
    pub(super) fn warning(&self) -> Option<Notice> {
        let is_fault =
            self.is_name_clash() || matches!(self, Self::WriteFailed(_) | Self::InvalidSpec(_) | Self::Endpoint(_));
        is_fault.then(|| Notice::warning(FAILED, format!("Subscription reconciliation failed: {self}")))
    }
}

impl From<&ApiError> for NotReady {
    fn from(error: &ApiError) -> Self {
        Self::WriteFailed(error.to_string())
    }
}

type Check = Result<(), NotReady>;

/// The conditions of a Subscription.
#[derive(Debug)]
pub(super) struct Conditions {
    activated: Check,
    binding: Check,
    pub(super) ready: Check,
    delivering: Option<Condition>,
}

impl Conditions {
    pub(super) fn of(subscription: &Subscription, observed: &Observed, settings: &Settings) -> Self {
        let activated = match (observed.topic(), &subscription.spec) {
            (None, Err(error)) => Err(NotReady::InvalidSpec(error.to_string())),
            (Some(topic), _) if observed.access != Access::Granted => {
                Err(NotReady::NotActivated(topic.source().to_owned()))
            }
            _ => Ok(()),
        };
        let delivering = delivering::condition(observed);
        let desired = match observed.desired(settings) {
            Desired::Present(desired) => desired,
            other => {
                let cause = check_spec(subscription, &other).and(activated.clone());
                return Self { activated, binding: cause.clone(), ready: cause, delivering };
            }
        };

        let channel_key = settings.key(&desired.spec.channel.name);
        let binding = check_binding(observed, &desired, settings.key(&desired.name));
        // A channel's status lags behind each new subscriber. That must not make the others flap,
        // so an outdated Ready keeps a Subscription ready, but never makes it so.
        let caught_up = || {
            if is_ready(subscription) || observed.channel.as_deref().is_some_and(is_current) {
                return Ok(());
            }
            Err(NotReady::Channel(channel_key.clone(), OUTDATED.to_owned()))
        };
        let ready = check_channel(observed, channel_key.clone()).and(binding.clone()).and_then(|()| caught_up());
        Self { activated, binding, ready, delivering }
    }

    pub(super) fn status(&self, subscription: &Subscription, now: Timestamp) -> SubscriptionStatus {
        let checks = [(EVENTS_ACTIVATED, &self.activated), (BINDING_READY, &self.binding), (IS_READY, &self.ready)];
        let conditions = checks.map(|(type_, check)| Condition {
            type_: type_.to_owned(),
            status: check.is_ok().into(),
            last_transition_time: None,
            reason: check.as_ref().err().map(NotReady::reason).unwrap_or_default().to_owned(),
            message: check.as_ref().err().map(NotReady::to_string).unwrap_or_default(),
        });
        SubscriptionStatus {
            observed_generation: Some(subscription.meta.generation),
            conditions: condition::stamped(
                conditions.into_iter().chain(self.delivering.clone()),
                &subscription.status.conditions,
                now,
            ),
        }
    }
}

/// What in the Subscription itself keeps it from being ready.
fn check_spec(subscription: &Subscription, desired: &Desired<'_>) -> Check {
    if subscription.meta.is_terminating() {
        return Err(NotReady::Deleting);
    }
    let parsed = subscription.spec.as_ref().map_err(|error| NotReady::InvalidSpec(error.to_string()))?;
    match (&parsed.endpoint, desired) {
        (Err(endpoint), _) => Err(NotReady::Endpoint(*endpoint)),
        (Ok(_), &Desired::AwaitingRestore { missing, until }) => Err(NotReady::AwaitingRestore { missing, until }),
        (Ok(_), _) => Ok(()),
    }
}

fn check_channel(observed: &Observed, key: Key) -> Check {
    let state = match observed.channel.as_deref() {
        None if observed.channel_name_taken => return Err(NotReady::ChannelNameTaken(key)),
        None => Err("does not exist".to_owned()),
        Some(channel) if channel.meta.is_terminating() => Err("is being deleted, and will be made again".to_owned()),
        Some(channel) => channel.status.ingress().map(drop),
    };
    state.map_err(|state| NotReady::Channel(key, state))
}

fn check_binding(observed: &Observed, desired: &DesiredBinding<'_>, key: Key) -> Check {
    let state = match observed.our_binding() {
        None if observed.binding.is_some() => return Err(NotReady::BindingNameTaken(key)),
        None => Err("does not exist".to_owned()),
        Some(binding) if binding.meta.is_terminating() => Err("is being deleted, and will be made again".to_owned()),
        Some(binding) if binding.spec.as_ref() != Ok(&desired.spec) => Err("has not been updated".to_owned()),
        Some(binding) if binding.status.ready.is_some() && !is_current(binding) => Err(OUTDATED.to_owned()),
        Some(binding) => binding.status.readiness(),
    };
    state.map_err(|state| NotReady::Binding(key, state))
}

/// The Warnings for faults that readiness does not show, or does not explain.
pub(super) fn other_warnings(subscription: &Subscription, observed: &Observed) -> Vec<Notice> {
    let mut warnings = Vec::new();
    if let Ok(parsed) = &subscription.spec
        && !parsed.unknown_fields.is_empty()
    {
        let note =
            format!("these fields of spec are unknown, and have no effect: {}", parsed.unknown_fields.join(", "));
        warnings.push(Notice::warning("UnknownField", note));
    }
    if let (Some(channel), Some(_)) = (&observed.channel, observed.live_binding())
        && channel.meta.is_terminating()
    {
        let note = format!("channel {} was deleted; the events that waited in it are lost", channel.meta.key());
        warnings.push(Notice::warning("ChannelDeleted", note));
    }
    warnings
}

/// The Event for a write that started, changed or ended a delivery.
pub(super) fn event_for(subscription: &Meta, step: &Step) -> Option<Notice> {
    let done = match step {
        Step::CreateBinding { .. } | Step::PatchBinding { .. } => "reconciled",
        Step::DeleteBinding(_) if !subscription.is_terminating() => "reconciled",
        Step::RemoveFinalizer(_) => "reconciled and deleted",
        _ => return None,
    };
    let namespace = subscription.namespace.as_deref().unwrap_or_default();
    let note = format!("Subscription {done}, name: {:?}; namespace: {namespace:?}", subscription.name);
    Some(Notice::normal("SubscriptionReconciled", note))
}

#[cfg(test)]
mod tests {
    use reconcile_core::condition::ConditionStatus;

    use super::*;
    use crate::{
        api::knative::{Destination, KnativeCondition},
        fixtures::{settings, time},
        subscription::plan::tests::{Change, converged, edit, restore},
    };

    fn conditions(observed: &Observed) -> Conditions {
        Conditions::of(observed.subscription.as_ref().unwrap(), observed, &settings(&[]))
    }

    fn write_status(observed: &mut Observed, second: i64) -> SubscriptionStatus {
        let status = conditions(observed).status(observed.subscription.as_ref().unwrap(), time(second).0);
        edit(&mut observed.subscription).status = status.clone();
        status
    }

    fn unready() -> KnativeCondition {
        KnativeCondition {
            status: ConditionStatus::Unknown,
            reason: "Starting".to_owned(),
            message: "no pod yet".to_owned(),
        }
    }

    #[test]
    fn is_ready_is_true_only_when_an_event_would_be_delivered_and_otherwise_says_why() {
        assert_eq!(conditions(&converged()).ready, Ok(()));

        let (channel, binding) = ("ChannelNotReady", "KnativeSubscriptionNotReady");
        let cases: [(Change, &str, &str); 14] = [
            (|it| it.access = Access::Missing, "NotActivated", r#"sourceId "shop""#),
            (|it| edit(&mut it.subscription).meta.deletion_timestamp = Some(time(1)), "Deleting", "being deleted"),
            (
                |it| edit(&mut it.subscription).spec.as_mut().unwrap().endpoint = Err(BadEndpoint::Missing),
                "EndpointMissing",
                "spec.endpoint is not set",
            ),
            (
                |it| {
                    restore(it);
                    it.channel = None;
                },
                "AwaitingRestore",
                "until 1970-01-01T00:05:00Z for its channel",
            ),
            (|it| it.channel = None, "ChannelNameTaken", "labels do not name"),
            (|it| edit(&mut it.channel).meta.deletion_timestamp = Some(time(1)), channel, "being deleted"),
            (|it| edit(&mut it.channel).status.ready = Some(unready()), channel, "is not ready: Starting: no pod yet"),
            (|it| edit(&mut it.channel).status.address = None, channel, "no http or https address"),
            (|it| edit(&mut it.channel).meta.generation += 1, channel, OUTDATED),
            (|it| it.binding = None, binding, "kyma-system/billing--team-da does not exist"),
            (|it| edit(&mut it.binding).meta.deletion_timestamp = Some(time(1)), binding, "being deleted"),
            (|it| edit(&mut it.binding).status.ready = Some(unready()), binding, "Starting: no pod yet"),
            (|it| edit(&mut it.binding).meta.generation += 1, binding, OUTDATED),
            (
                |it| edit(&mut it.binding).spec.as_mut().unwrap().subscriber = Destination::at("http://old"),
                binding,
                "has not been updated",
            ),
        ];
        for (change, reason, text) in cases {
            let mut observed = converged();
            change(&mut observed);
            let cause = conditions(&observed).ready.unwrap_err();
            assert!(cause.reason() == reason && cause.to_string().contains(text), "{cause:?}: {text}");
        }
    }

    #[test]
    fn a_ready_subscription_does_not_flap_while_its_channel_takes_on_another() {
        let mut observed = converged();
        let before = write_status(&mut observed, 1);
        edit(&mut observed.channel).meta.generation += 1;
        assert_eq!(write_status(&mut observed, 2), before);

        edit(&mut observed.channel).status.ready = Some(unready());
        let times =
            write_status(&mut observed, 3).conditions.into_iter().map(|it| (it.status, it.last_transition_time));
        let expected = [(true, 1), (true, 1), (false, 3)].map(|(holds, second)| (holds.into(), Some(time(second))));
        assert_eq!(times.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn an_unknown_field_and_a_deleted_channel_are_warned_of() {
        let reasons = |observed: &Observed| -> Vec<_> {
            other_warnings(observed.subscription.as_ref().unwrap(), observed).iter().map(|it| it.reason).collect()
        };
        let mut observed = converged();
        edit(&mut observed.subscription).spec.as_mut().unwrap().unknown_fields.push("endpont".to_owned());
        edit(&mut observed.channel).meta.deletion_timestamp = Some(time(1));
        assert_eq!(reasons(&observed), ["UnknownField", "ChannelDeleted"]);
        observed.binding = None;
        assert_eq!(reasons(&observed), ["UnknownField"], "a newcomer had nothing in the channel");
    }

    #[test]
    fn a_warning_carries_the_real_cause_and_waiting_raises_none() {
        let note = NotReady::WriteFailed("cannot create Channel: quota".to_owned()).warning().unwrap().note;
        assert_eq!(note, "Subscription reconciliation failed: cannot create Channel: quota");
        assert_eq!(NotReady::NotActivated("shop".to_owned()).warning(), None);
    }
}
