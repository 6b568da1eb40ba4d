//! A Subscription's status, in the shape of the API that it is written in.

use std::time::Duration;

use reconcile_core::{Key, condition};

use super::{
    desired::Observed,
    health,
    readiness::{Check, NotReady, Readiness},
};
use crate::{
    api::kyma::{
        ACTIVE, Backend, CleanType, Condition, Consumer, EVENTS_ACTIVATED, IS_READY, KN_SUBSCRIPTION_READY,
        OPTIONS_SUPPORTED, SPEC_VALID, Subscription, SubscriptionStatus, type_list,
    },
    model::settings::Settings,
    topic::{names, spec::TypeList, subject},
};

/// The reasons of `v1alpha2`'s two conditions, when they hold and when they do not.
const SPEC_VALID_REASONS: [&str; 2] =
    ["Subscription spec has no validation errors", "Subscription spec has validation errors"];
const ACTIVE_REASONS: [&str; 2] = ["NATS Subscription active", "NATS Subscription not active"];

/// How long a new Subscription may take to become ready before its status says that it is not.
const FIRST_STATUS_DELAY: Duration = Duration::from_secs(5);

/// How much longer the first status waits. Most new Subscriptions are ready within moments, and then need one
/// write, not two. A fault of the Subscription's own is never held back.
pub(super) fn delay(subscription: &Subscription, observed: &Observed, ready: &Check) -> Option<Duration> {
    let is_waiting = matches!(ready, Err(NotReady::Channel(..) | NotReady::KnSubscription(..)));
    if !is_waiting || subscription.status != SubscriptionStatus::default() {
        return None;
    }
    let created =
        observed.routes.iter().filter_map(|route| route.live_kn_subscription()?.meta.creation_timestamp.as_ref());
    // A time in the future means that the clocks disagree, and then nothing is held back.
    let age = Duration::try_from(observed.now.duration_since(created.min()?.0)).ok()?;
    FIRST_STATUS_DELAY.checked_sub(age).filter(|left| !left.is_zero())
}

pub(super) fn of(
    subscription: &Subscription,
    observed: &Observed,
    readiness: &Readiness,
    settings: &Settings,
) -> SubscriptionStatus {
    let mut status = match type_list(subscription) {
        None => v1alpha1(readiness),
        Some(list) => v1alpha2(&subscription.meta.key(), list, &readiness.ready),
    };
    status.observed_generation = Some(subscription.meta.generation);
    let conditions = status.conditions.into_iter().chain(health::conditions(observed));
    let conditions = conditions.chain(unsupported_options(observed, settings));
    status.conditions = condition::stamped(conditions, &subscription.status.conditions, observed.now);
    if type_list(subscription).is_some() {
        for condition in &mut status.conditions {
            condition.v1alpha2_transition_time = condition.last_transition_time.take();
        }
    }
    status
}

/// Whether writing `status` would leave `stored` as it is. Kyma's own CRD drops `observedGeneration`.
pub(super) fn is_stored(status: &SubscriptionStatus, stored: &SubscriptionStatus) -> bool {
    let is_dropped = stored.ready.is_some() && stored.observed_generation.is_none();
    status == stored || (is_dropped && SubscriptionStatus { observed_generation: None, ..status.clone() } == *stored)
}

fn v1alpha1(Readiness { activated, kn_subscription, ready }: &Readiness) -> SubscriptionStatus {
    let conditions = [(EVENTS_ACTIVATED, activated), (KN_SUBSCRIPTION_READY, kn_subscription), (IS_READY, ready)]
        .map(|(type_, check)| condition_of(type_, check, check.as_ref().err().map_or("", NotReady::reason)));
    SubscriptionStatus { conditions: conditions.into(), ..SubscriptionStatus::default() }
}

fn v1alpha2(key: &Key, list: &TypeList, ready: &Check) -> SubscriptionStatus {
    let with_reasons = |type_, check: &Check, [holds, fails]: [&str; 2]| {
        condition_of(type_, check, if check.is_ok() { holds } else { fails })
    };
    let (conditions, types) = match ready {
        Err(NotReady::Invalid(_)) => (vec![with_reasons(SPEC_VALID, ready, SPEC_VALID_REASONS)], &[][..]),
        _ => (
            vec![with_reasons(SPEC_VALID, &Ok(()), SPEC_VALID_REASONS), with_reasons(ACTIVE, ready, ACTIVE_REASONS)],
            &list.types[..],
        ),
    };
    let cleaned = types.iter().map(|type_| CleanType {
        original_type: type_.clone(),
        clean_type: if list.is_exact { type_.clone() } else { subject::clean_type(type_) },
    });
    let consumers = types.iter().filter_map(|type_| {
        Some(Consumer { original_type: type_.clone(), consumer_name: names::consumer(key, &list.topic(type_)?) })
    });
    SubscriptionStatus {
        observed_generation: None,
        conditions,
        ready: Some(ready.is_ok()),
        types: Some(cleaned.collect()),
        backend: Some(Backend { types: consumers.collect() }),
    }
}

fn condition_of(type_: &str, check: &Check, reason: &str) -> Condition {
    Condition {
        type_: type_.to_owned(),
        status: check.is_ok().into(),
        reason: reason.to_owned(),
        message: check.as_ref().err().map(NotReady::to_string).unwrap_or_default(),
        ..Condition::default()
    }
}

/// The condition that names the options which the channels' kind would ignore. It never affects readiness.
fn unsupported_options(observed: &Observed, settings: &Settings) -> Option<Condition> {
    // A generic Channel says what is behind it only once it is Ready.
    let mut channels = observed.routes.iter().filter_map(|route| route.channel.as_deref());
    channels.find(|channel| channel.status.readiness().is_ok() && !settings.is_quintets(Some(channel)))?;
    let options = observed.target.as_ref()?.as_ref().ok()?.options.keys().map(String::as_str);
    let names: Vec<_> = options.filter(|&name| name != "whenFull").collect();
    (!names.is_empty()).then(|| Condition {
        type_: OPTIONS_SUPPORTED.to_owned(),
        status: false.into(),
        reason: "OptionsIgnored".to_owned(),
        message: format!("only Quintet's channel honours these options, so they have no effect: {}", names.join(", ")),
        ..Condition::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        control::subscription::plan::tests::{converged, edit},
        fixtures::time,
    };

    #[test]
    fn only_a_first_status_that_waits_for_a_new_kn_subscription_is_held_back() {
        let waiting = Err(NotReady::KnSubscription(
            Key::cluster("Knative Subscription"),
            "has no Ready condition yet".to_owned(),
        ));
        for (ready, age, observed_generation, seconds) in [
            (waiting.clone(), 2, None, Some(3)),
            (waiting.clone(), 5, None, None),
            (waiting.clone(), -60, None, None),
            (waiting, 2, Some(1), None),
            (Err(NotReady::NotActivated("shop".to_owned())), 2, None, None),
            (Ok(()), 2, None, None),
        ] {
            let mut observed = converged();
            edit(&mut observed.routes[0].kn_subscription).meta.creation_timestamp = Some(time(-age));
            edit(&mut observed.subscription).status.observed_generation = observed_generation;
            let left = delay(observed.subscription.as_ref().unwrap(), &observed, &ready);
            assert_eq!(left, seconds.map(Duration::from_secs), "{ready:?} after {age} s");
        }
    }
}
