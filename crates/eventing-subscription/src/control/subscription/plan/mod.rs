//! From what is observed of one Subscription to the next write.

use reconcile_core::Meta;

use super::desired::{Desired, DesiredKnSubscription, Observed, Route};
use crate::{
    api::{
        knative::{Channel, KnSubscription, KnSubscriptionSpec},
        kyma::{SUBSCRIPTION_FINALIZER, V1ALPHA2_FINALIZER, finalizer_of},
    },
    model::{
        metadata::{self, ManagedMetadata},
        settings::Settings,
        target::Options,
    },
    topic::{Topic, names},
};

/// One write.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Adds our finalizer to the Subscription, and records its UID.
    Claim {
        seen: Meta,
        finalizer: &'static str,
    },
    RemoveFinalizer {
        seen: Meta,
        finalizer: &'static str,
    },
    CreateChannel {
        name: String,
        metadata: ManagedMetadata,
    },
    /// Adopts a channel, or repairs its labels. Its spec may be immutable, so that is left alone.
    LabelChannel {
        seen: Meta,
        metadata: ManagedMetadata,
    },
    CreateKnSubscription {
        name: String,
        metadata: ManagedMetadata,
        spec: Box<KnSubscriptionSpec>,
    },
    PatchKnSubscription {
        seen: Meta,
        metadata: ManagedMetadata,
        spec: Box<KnSubscriptionSpec>,
    },
    /// Replaces a Knative Subscription's subscriber options, and nothing else, with some that pause it.
    PauseKnSubscription {
        seen: Meta,
        options: Options,
    },
    DeleteKnSubscription(Meta),
    /// Removes the finalizer that Kyma put on its Knative Subscriptions, and that nothing else would.
    ReleaseKnSubscription(Meta),
}

/// The next write, with the route that it is for; or `None` if all is in place or must wait for someone else.
pub(super) fn next<'a>(observed: &'a Observed, settings: &Settings) -> Option<(Step, Option<&'a Route>)> {
    let routes: Vec<_> = observed.routes.iter().map(|route| (route, observed.desired(route, settings))).collect();
    // A claim would end the wait, since a claimed Subscription no longer looks restored.
    let is_restoring = routes.iter().any(|(_, desired)| matches!(desired, Desired::AwaitingRestore { .. }));
    if let Some(subscription) = observed.subscription.as_deref()
        && subscription.spec.is_ok()
        && !(is_restoring || subscription.meta.is_terminating() || metadata::is_claimed(subscription))
    {
        return Some((Step::Claim { seen: subscription.meta.clone(), finalizer: finalizer_of(subscription) }, None));
    }

    // Stopping old deliveries comes first, so that no trouble with a new channel can prolong them.
    let stop = routes.iter().find_map(|(route, desired)| Some((stop_step(route, desired)?, Some(*route))));
    let start = || {
        routes.into_iter().find_map(|(route, desired)| {
            let Desired::Present(desired) = desired else { return None };
            Some((channel_step(route, desired.topic).or_else(|| kn_subscription_step(route, *desired))?, Some(route)))
        })
    };
    stop.or_else(start).or_else(|| Some((release_step(observed)?, None)))
}

fn stop_step(route: &Route, desired: &Desired<'_>) -> Option<Step> {
    if matches!(desired, Desired::AwaitingRestore { .. }) {
        return None;
    }
    if let Some(kn_subscription) =
        route.kn_subscription.as_deref().filter(|it| it.meta.has_finalizer(SUBSCRIPTION_FINALIZER))
    {
        return Some(Step::ReleaseKnSubscription(kn_subscription.meta.clone()));
    }
    let kn_subscription = route.live_kn_subscription()?;
    match desired {
        Desired::Absent => Some(Step::DeleteKnSubscription(kn_subscription.meta.clone())),
        Desired::Present(desired) if !is_on_channel(kn_subscription, desired) => {
            Some(Step::DeleteKnSubscription(kn_subscription.meta.clone()))
        }
        Desired::Paused => {
            let mut options = metadata::options(&kn_subscription.meta);
            let was_paused = options.insert("paused".to_owned(), true.into()) == Some(true.into());
            (!was_paused).then(|| Step::PauseKnSubscription { seen: kn_subscription.meta.clone(), options })
        }
        Desired::Present(_) | Desired::LastGood | Desired::AwaitingRestore { .. } => None,
    }
}

/// Lets a deleted Subscription go. Its Knative Subscriptions are being deleted by now, and cannot come back, so they
/// are not waited for.
fn release_step(observed: &Observed) -> Option<Step> {
    let seen = &observed.subscription.as_ref().filter(|subscription| subscription.meta.is_terminating())?.meta;
    let finalizer = [SUBSCRIPTION_FINALIZER, V1ALPHA2_FINALIZER].into_iter().find(|it| seen.has_finalizer(it))?;
    Some(Step::RemoveFinalizer { seen: seen.clone(), finalizer })
}

fn is_on_channel(kn_subscription: &KnSubscription, desired: &DesiredKnSubscription<'_>) -> bool {
    kn_subscription.spec.as_ref().is_ok_and(|spec| spec.channel == desired.spec.channel)
}

fn channel_step(route: &Route, topic: &Topic) -> Option<Step> {
    let metadata = ManagedMetadata::of_channel(topic);
    match route.channel.as_deref() {
        None => (!route.channel_name_taken).then(|| Step::CreateChannel { name: names::channel(topic), metadata }),
        Some(Channel { meta, .. }) if meta.is_terminating() || metadata.is_on(meta) => None,
        Some(Channel { meta, .. }) => Some(Step::LabelChannel { seen: meta.clone(), metadata }),
    }
}

fn kn_subscription_step(route: &Route, desired: DesiredKnSubscription<'_>) -> Option<Step> {
    let (metadata, spec) = (desired.metadata, Box::new(desired.spec));
    if let Some(kn_subscription) = route.live_kn_subscription() {
        let is_in_place = metadata.is_on(&kn_subscription.meta) && kn_subscription.spec.as_ref() == Ok(&*spec);
        return (!is_in_place).then(|| Step::PatchKnSubscription {
            seen: kn_subscription.meta.clone(),
            metadata,
            spec,
        });
    }
    let has_channel = route.channel.as_ref().is_some_and(|channel| !channel.meta.is_terminating());
    (has_channel && route.kn_subscription.is_none()).then(|| Step::CreateKnSubscription {
        name: route.name.clone(),
        metadata,
        spec,
    })
}

#[cfg(test)]
pub(super) mod tests;
