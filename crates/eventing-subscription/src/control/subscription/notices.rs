//! The Events of a Subscription, besides the Warning for what keeps it from being ready.

use reconcile_core::{Meta, condition, runtime::Notice};

use super::{desired::Observed, health, plan::Step};
use crate::{
    api::kyma::{OPTIONS_SUPPORTED, Subscription, SubscriptionStatus, type_list},
    topic::{
        Topic,
        spec::TypeList,
        subject::{self, KYMA_PREFIX},
    },
};

/// The Warnings for faults that readiness does not show, or does not explain.
pub(super) fn standing(
    subscription: &Subscription,
    observed: &Observed,
    is_spelt_otherwise: impl Fn(&Topic) -> bool,
) -> Vec<Notice> {
    let mut warnings = Vec::new();
    if let Ok(parsed) = &subscription.spec
        && !parsed.unknown_fields.is_empty()
    {
        let note =
            format!("these fields of spec are unknown, and have no effect: {}", parsed.unknown_fields.join(", "));
        warnings.push(Notice::warning("UnknownField", note));
    }
    if let Some(list) = type_list(subscription).filter(|list| list.is_exact && list.violations.is_empty()) {
        warnings.extend(never_matching(list).into_iter().chain(overlapping(list)));
    }
    for route in observed.routes.iter().filter(|route| route.live_kn_subscription().is_some()) {
        if let Some(channel) = route.channel.as_ref().filter(|channel| channel.meta.is_terminating()) {
            let note = format!(
                "channel {} was deleted, and is made again; only Quintet's kind keeps the events that waited in it",
                channel.meta.key()
            );
            warnings.push(Notice::warning("ChannelDeleted", note));
        }
        // The other Subscription is not named, since it may be another tenant's.
        if let Some(topic) = route.named.as_ref().filter(|topic| !topic.is_versioned() && is_spelt_otherwise(topic)) {
            let subject = subject::of_topic(topic);
            let note = format!("another Subscription's names also clean to {subject}, so each gets the other's events");
            warnings.push(Notice::warning("NamesCleanAlike", note));
        }
    }
    warnings
}

fn never_matching(list: &TypeList) -> Option<Notice> {
    let types: Vec<_> = list.types.iter().filter(|type_| list.topic(type_).is_none()).collect();
    let note = || format!("published types are cleaned, and exact ones are not, so no event can match {types:?}");
    (!types.is_empty()).then(|| Notice::warning("TypeNeverMatches", note()))
}

/// A legacy event is published under two types, and a Subscription that lists both gets both.
fn overlapping(list: &TypeList) -> Option<Notice> {
    let prefixed = list.types.iter().find(|type_| {
        subject::after_prefix(KYMA_PREFIX, type_).is_some_and(|rest| list.types.iter().any(|other| other == rest))
    })?;
    let note = format!("{prefixed:?} is also listed without its prefix, so a legacy event arrives under both types");
    Some(Notice::warning("TypesOverlap", note))
}

/// The Events for what a new status says and the old one did not.
pub(super) fn for_transition(old: &SubscriptionStatus, new: &SubscriptionStatus) -> impl Iterator<Item = Notice> {
    let [before, after] =
        [old, new].map(|status| condition::find(&status.conditions, OPTIONS_SUPPORTED).map(|it| &it.message));
    let ignored = after.filter(|_| after != before).map(|message| Notice::warning("OptionsIgnored", message));
    health::transitions(old, new).into_iter().chain(ignored)
}

/// The Event for a write that started, changed or ended a delivery.
pub(super) fn for_step(subscription: &Meta, step: &Step) -> Option<Notice> {
    let done = match step {
        Step::CreateKnSubscription { .. } | Step::PatchKnSubscription { .. } => "reconciled",
        Step::DeleteKnSubscription(_) if !subscription.is_terminating() => "reconciled",
        Step::RemoveFinalizer { .. } => "reconciled and deleted",
        _ => return None,
    };
    let namespace = subscription.namespace.as_deref().unwrap_or_default();
    let note = format!("Subscription {done}, name: {:?}; namespace: {namespace:?}", subscription.name);
    Some(Notice::normal("SubscriptionReconciled", note))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        control::subscription::plan::tests::{converged, edit},
        fixtures::{time, v1alpha2_spec},
    };

    fn reasons(observed: &Observed) -> Vec<&'static str> {
        standing(observed.subscription.as_ref().unwrap(), observed, |_| false).iter().map(|it| it.reason).collect()
    }

    #[test]
    fn an_unknown_field_and_a_deleted_channel_are_warned_of() {
        let mut observed = converged();
        edit(&mut observed.subscription).spec.as_mut().unwrap().unknown_fields.push("endpont".to_owned());
        edit(&mut observed.routes[0].channel).meta.deletion_timestamp = Some(time(1));
        assert_eq!(reasons(&observed), ["UnknownField", "ChannelDeleted"]);
        observed.routes[0].kn_subscription = None;
        assert_eq!(reasons(&observed), ["UnknownField"], "a newcomer had nothing in the channel");
    }

    #[test]
    fn an_exact_type_that_matches_nothing_or_matches_twice_is_warned_of() {
        for (second, expected) in [
            ("sap.kyma.custom.bank.order.paid.v1", &[][..]),
            ("sap.kyma.custom.my-shop.order.paid.v1", &["TypeNeverMatches"]),
            ("sap.kyma.custom.shop.order.paid.v1", &["TypesOverlap"]),
        ] {
            let mut observed = converged();
            let spec = v1alpha2_spec(&json!({ "typeMatching": "exact", "types": ["shop.order.paid.v1", second] }));
            edit(&mut observed.subscription).spec = Ok(spec);
            assert_eq!(reasons(&observed), expected);
        }
    }
}
