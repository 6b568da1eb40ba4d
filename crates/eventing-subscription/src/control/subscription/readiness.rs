//! Whether a Subscription's events would be delivered, and if not, why.

use jiff::Timestamp;
use reconcile_core::{ApiError, Key, runtime::Notice};

use super::desired::{Desired, DesiredKnSubscription, Observed, Route};
use crate::{
    api::{
        knative::is_current,
        kyma::{Subscription, is_ready},
    },
    model::{metadata::UID_ANNOTATION, settings::Settings, target::Invalid},
    state::bus::Access,
    topic::spec::BadEndpoint,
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
    #[error(transparent)]
    Invalid(Invalid),
    #[error("no EventActivation in this namespace has the sourceId {0:?}")]
    NotActivated(String),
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
    KnSubscriptionNameTaken(Key),
    #[error("Knative Subscription {0} {1}")]
    KnSubscription(Key, String),
}

impl NotReady {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::WriteFailed(_) => FAILED,
            Self::Deleting => "Deleting",
            Self::Invalid(Invalid::Spec(_) | Invalid::ServiceMissing(_)) => "InvalidSpec",
            Self::NotActivated(_) => "NotActivated",
            Self::Invalid(Invalid::Endpoint(BadEndpoint::Missing)) => "EndpointMissing",
            Self::Invalid(Invalid::Endpoint(BadEndpoint::Invalid)) => "EndpointInvalid",
            Self::AwaitingRestore { .. } => "AwaitingRestore",
            Self::ChannelNameTaken(_) => "ChannelNameTaken",
            Self::Channel(..) => "ChannelNotReady",
            Self::KnSubscriptionNameTaken(_) => "KnativeSubscriptionNameTaken",
            Self::KnSubscription(..) => "KnativeSubscriptionNotReady",
        }
    }

    /// Whether a foreign object has the name that we need.
    pub(super) fn is_name_clash(&self) -> bool {
        matches!(self, Self::ChannelNameTaken(_) | Self::KnSubscriptionNameTaken(_))
    }

    /// The Warning for a fault. Waiting and lack of access are none.
    pub(super) fn warning(&self) -> Option<Notice> {
        let is_fault = self.is_name_clash() || matches!(self, Self::WriteFailed(_) | Self::Invalid(_));
        is_fault.then(|| Notice::warning(FAILED, format!("Subscription reconciliation failed: {self}")))
    }
}

impl From<&ApiError> for NotReady {
    fn from(error: &ApiError) -> Self {
        Self::WriteFailed(error.to_string())
    }
}

pub(super) type Check = Result<(), NotReady>;

/// How far a Subscription has come. Each check gives the first fault among its topics.
#[derive(Debug)]
pub(super) struct Readiness {
    pub(super) activated: Check,
    pub(super) kn_subscription: Check,
    pub(super) ready: Check,
}

impl Readiness {
    pub(super) fn of(subscription: &Subscription, observed: &Observed, settings: &Settings) -> Self {
        let invalid = observed.target.as_ref().and_then(|target| target.as_ref().err());
        // What a valid spec no longer names is on its way out, and says nothing about readiness.
        let routes = || observed.routes.iter().filter(|route| route.named.is_some() || invalid.is_some());
        let activated = match &subscription.spec {
            Err(error) if routes().all(|route| route.topic.is_none()) => {
                Err(NotReady::Invalid(Invalid::Spec(error.to_string())))
            }
            _ => routes().try_for_each(check_access),
        };
        let desired: Vec<_> = routes().map(|route| (route, observed.desired(route, settings))).collect();
        let restored = desired.iter().try_for_each(|(_, desired)| match *desired {
            Desired::AwaitingRestore { missing, until } => Err(NotReady::AwaitingRestore { missing, until }),
            _ => Ok(()),
        });
        let blocked = check_spec(subscription, invalid).and(restored).and(activated.clone());
        if blocked.is_err() {
            return Self { activated, kn_subscription: blocked.clone(), ready: blocked };
        }

        let (mut kn_subscription, mut ready) = (Ok(()), Ok(()));
        for (route, desired) in desired {
            let Desired::Present(desired) = desired else { continue };
            let channel = settings.key(&desired.spec.channel.name);
            let bound = check_kn_subscription(route, &desired, settings.key(&route.name));
            // A channel's status lags behind each new subscriber. That must not make the others flap,
            // so an outdated Ready keeps a Subscription ready, but never makes it so.
            let caught_up = if is_ready(subscription) || route.channel.as_deref().is_some_and(is_current) {
                Ok(())
            } else {
                Err(NotReady::Channel(channel.clone(), OUTDATED.to_owned()))
            };
            ready = ready.and(check_channel(route, channel)).and(bound.clone()).and(caught_up);
            kn_subscription = kn_subscription.and(bound);
        }
        Self { activated, kn_subscription, ready }
    }
}

/// What in the Subscription itself keeps it from being ready.
fn check_spec(subscription: &Subscription, invalid: Option<&Invalid>) -> Check {
    if subscription.meta.is_terminating() {
        return Err(NotReady::Deleting);
    }
    invalid.map_or(Ok(()), |invalid| Err(NotReady::Invalid(invalid.clone())))
}

fn check_access(route: &Route) -> Check {
    match &route.topic {
        Some(topic) if route.access != Access::Granted => Err(NotReady::NotActivated(topic.source().to_owned())),
        _ => Ok(()),
    }
}

fn check_channel(route: &Route, key: Key) -> Check {
    let state = match route.channel.as_deref() {
        None if route.channel_name_taken => return Err(NotReady::ChannelNameTaken(key)),
        None => Err("does not exist".to_owned()),
        Some(channel) if channel.meta.is_terminating() => Err("is being deleted, and will be made again".to_owned()),
        Some(channel) => channel.status.ingress().map(drop),
    };
    state.map_err(|state| NotReady::Channel(key, state))
}

fn check_kn_subscription(route: &Route, desired: &DesiredKnSubscription<'_>, key: Key) -> Check {
    let state = match route.our_kn_subscription() {
        None if route.kn_subscription.is_some() => return Err(NotReady::KnSubscriptionNameTaken(key)),
        None => Err("does not exist".to_owned()),
        Some(kn_subscription) if kn_subscription.meta.is_terminating() => {
            Err("is being deleted, and will be made again".to_owned())
        }
        Some(kn_subscription) if kn_subscription.spec.as_ref() != Ok(&desired.spec) => {
            Err("has not been updated".to_owned())
        }
        Some(kn_subscription) if kn_subscription.status.ready.is_some() && !is_current(kn_subscription) => {
            Err(OUTDATED.to_owned())
        }
        Some(kn_subscription) => kn_subscription.status.readiness(),
    };
    state.map_err(|state| NotReady::KnSubscription(key, state))
}

#[cfg(test)]
mod tests {
    use reconcile_core::condition::ConditionStatus;

    use super::*;
    use crate::{
        api::{
            knative::{Destination, KnativeCondition},
            kyma::SubscriptionStatus,
        },
        control::subscription::{
            plan::tests::{Change, converged, edit, restore, set_endpoint},
            status,
        },
        fixtures::{settings, time},
    };

    fn conditions(observed: &Observed) -> Readiness {
        Readiness::of(observed.subscription.as_ref().unwrap(), observed, &settings(&[]))
    }

    fn write_status(observed: &mut Observed, second: i64) -> SubscriptionStatus {
        observed.now = time(second).0;
        let status =
            status::of(observed.subscription.as_ref().unwrap(), observed, &conditions(observed), &settings(&[]));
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

        let (channel, kn_subscription) = ("ChannelNotReady", "KnativeSubscriptionNotReady");
        let cases: [(Change, &str, &str); 14] = [
            (|it| it.routes[0].access = Access::Missing, "NotActivated", r#"sourceId "shop""#),
            (|it| edit(&mut it.subscription).meta.deletion_timestamp = Some(time(1)), "Deleting", "being deleted"),
            (|it| set_endpoint(it, Err(BadEndpoint::Missing)), "EndpointMissing", "spec.endpoint is not set"),
            (
                |it| {
                    restore(it);
                    it.routes[0].channel = None;
                },
                "AwaitingRestore",
                "until 1970-01-01T00:05:00Z for its channel",
            ),
            (|it| it.routes[0].channel = None, "ChannelNameTaken", "labels do not name"),
            (|it| edit(&mut it.routes[0].channel).meta.deletion_timestamp = Some(time(1)), channel, "being deleted"),
            (
                |it| edit(&mut it.routes[0].channel).status.ready = Some(unready()),
                channel,
                "is not ready: Starting: no pod yet",
            ),
            (|it| edit(&mut it.routes[0].channel).status.address = None, channel, "no http or https address"),
            (|it| edit(&mut it.routes[0].channel).meta.generation += 1, channel, OUTDATED),
            (|it| it.routes[0].kn_subscription = None, kn_subscription, "kyma-system/billing--team-da does not exist"),
            (
                |it| edit(&mut it.routes[0].kn_subscription).meta.deletion_timestamp = Some(time(1)),
                kn_subscription,
                "being deleted",
            ),
            (
                |it| edit(&mut it.routes[0].kn_subscription).status.ready = Some(unready()),
                kn_subscription,
                "Starting: no pod yet",
            ),
            (|it| edit(&mut it.routes[0].kn_subscription).meta.generation += 1, kn_subscription, OUTDATED),
            (
                |it| {
                    edit(&mut it.routes[0].kn_subscription).spec.as_mut().unwrap().subscriber =
                        Destination::at("http://old");
                },
                kn_subscription,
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
        edit(&mut observed.routes[0].channel).meta.generation += 1;
        assert_eq!(write_status(&mut observed, 2), before);

        edit(&mut observed.routes[0].channel).status.ready = Some(unready());
        let times =
            write_status(&mut observed, 3).conditions.into_iter().map(|it| (it.status, it.last_transition_time));
        let expected = [(true, 1), (true, 1), (false, 3)].map(|(holds, second)| (holds.into(), Some(time(second))));
        assert_eq!(times.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_warning_carries_the_real_cause_and_waiting_raises_none() {
        let note = NotReady::WriteFailed("cannot create Channel: quota".to_owned()).warning().unwrap().note;
        assert_eq!(note, "Subscription reconciliation failed: cannot create Channel: quota");
        assert_eq!(NotReady::NotActivated("shop".to_owned()).warning(), None);
    }
}
