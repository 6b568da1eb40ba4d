//! From what is observed of one Subscription to the next write.

use reconcile_core::Meta;

use super::desired::{Desired, DesiredBinding, Observed};
use crate::{
    api::{
        knative::{Binding, BindingSpec, Channel},
        kyma::{SUBSCRIPTION_FINALIZER, Subscription},
    },
    metadata::{self, ManagedMetadata},
    names,
    settings::Settings,
    topic::Topic,
};

/// One write.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Adds our finalizer to the Subscription, and records its UID.
    Claim(Meta),
    RemoveFinalizer(Meta),
    CreateChannel {
        name: String,
        metadata: ManagedMetadata,
    },
    /// Adopts a channel, or repairs its labels. Its spec may be immutable, so that is left alone.
    LabelChannel {
        seen: Meta,
        metadata: ManagedMetadata,
    },
    CreateBinding {
        name: String,
        metadata: ManagedMetadata,
        spec: Box<BindingSpec>,
    },
    PatchBinding {
        seen: Meta,
        metadata: ManagedMetadata,
        spec: Box<BindingSpec>,
    },
    DeleteBinding(Meta),
    /// Removes the finalizer that Kyma put on its Knative Subscriptions, and that nothing else would.
    ReleaseBinding(Meta),
}

/// The next write, or `None` if all is in place or must wait for someone else.
pub(super) fn next(observed: &Observed, settings: &Settings) -> Option<Step> {
    let (subscription, desired) = (observed.subscription.as_deref(), observed.desired(settings));
    if matches!(desired, Desired::AwaitingRestore { .. }) {
        return None;
    }
    if let Some(Subscription { meta, spec: Ok(_), .. }) = subscription
        && !meta.is_terminating()
        && !metadata::is_claimed(meta)
    {
        return Some(Step::Claim(meta.clone()));
    }
    if let Some(binding) = observed.binding.as_deref().filter(|it| it.meta.has_finalizer(SUBSCRIPTION_FINALIZER)) {
        return Some(Step::ReleaseBinding(binding.meta.clone()));
    }

    match (desired, observed.live_binding()) {
        (Desired::LastGood | Desired::AwaitingRestore { .. }, _) => None,
        (Desired::Absent, Some(binding)) => Some(Step::DeleteBinding(binding.meta.clone())),
        // A Knative Subscription that is being deleted cannot come back, so there is no need to wait for it.
        (Desired::Absent, None) => {
            let meta = &subscription?.meta;
            let is_held = meta.is_terminating() && meta.has_finalizer(SUBSCRIPTION_FINALIZER);
            is_held.then(|| Step::RemoveFinalizer(meta.clone()))
        }
        // Stopping the old delivery comes first, so that no trouble with the new channel can prolong it.
        (Desired::Present(desired), Some(binding)) if !is_on_channel(binding, &desired) => {
            Some(Step::DeleteBinding(binding.meta.clone()))
        }
        (Desired::Present(desired), _) => {
            channel_step(observed, desired.topic).or_else(|| binding_step(observed, *desired))
        }
    }
}

fn is_on_channel(binding: &Binding, desired: &DesiredBinding<'_>) -> bool {
    binding.spec.as_ref().is_ok_and(|spec| spec.channel == desired.spec.channel)
}

fn channel_step(observed: &Observed, topic: &Topic) -> Option<Step> {
    let metadata = ManagedMetadata::of_channel(topic);
    match observed.channel.as_deref() {
        None => (!observed.channel_name_taken).then(|| Step::CreateChannel { name: names::channel(topic), metadata }),
        Some(Channel { meta, .. }) if meta.is_terminating() || metadata.is_on(meta) => None,
        Some(Channel { meta, .. }) => Some(Step::LabelChannel { seen: meta.clone(), metadata }),
    }
}

fn binding_step(observed: &Observed, desired: DesiredBinding<'_>) -> Option<Step> {
    let DesiredBinding { name, metadata, spec, .. } = desired;
    let spec = Box::new(spec);
    if let Some(binding) = observed.live_binding() {
        let is_in_place = metadata.is_on(&binding.meta) && binding.spec.as_ref() == Ok(&*spec);
        return (!is_in_place).then(|| Step::PatchBinding { seen: binding.meta.clone(), metadata, spec });
    }
    let has_channel = observed.channel.as_ref().is_some_and(|channel| !channel.meta.is_terminating());
    (has_channel && observed.binding.is_none()).then_some(Step::CreateBinding { name, metadata, spec })
}

#[cfg(test)]
pub(super) mod tests;
