//! From what is observed of one Subscription to the next write.

use std::sync::Arc;

use reconcile_core::Meta;

use crate::{
    api::{
        knative::{Binding, BindingSpec, Channel, Destination},
        kyma::{SUBSCRIPTION_FINALIZER, Subscription},
    },
    metadata::{self, ManagedMetadata},
    names,
    settings::Settings,
    topic::Topic,
};

/// All that a decision about one Subscription rests on. Its own status is not among that.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    pub(super) subscription: Option<Arc<Subscription>>,
    pub(super) activated: bool,
    /// The channel that carries its topic.
    pub(super) channel: Option<Arc<Channel>>,
    /// Whether something has the name that a new channel would get.
    pub(super) channel_name_taken: bool,
    /// Whatever has the name of its Knative Subscription, be it ours or not.
    pub(super) binding: Option<Arc<Binding>>,
}

/// One write.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    AddFinalizer(Meta),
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

/// A Subscription that is to receive events.
pub(super) struct DesiredBinding<'a> {
    subscription: &'a Meta,
    pub(super) topic: &'a Topic,
    pub(super) spec: BindingSpec,
}

impl Observed {
    pub(super) fn desired(&self, settings: &Settings) -> Option<DesiredBinding<'_>> {
        let subscription = self.subscription.as_deref().filter(|it| self.activated && !it.meta.is_terminating())?;
        let parsed = subscription.spec.as_ref().ok()?;
        let channel = self.channel.as_ref().map_or_else(|| names::channel(&parsed.topic), |it| it.meta.name.clone());
        let mut spec = BindingSpec {
            channel: settings.channel_reference(&channel),
            subscriber: Destination::at(parsed.endpoint.as_ref().ok()?),
            reply: None,
            delivery: settings.delivery.clone(),
        };
        // The reference is immutable, so one that names the right channel in another version stays.
        if let Some(present) = self.our_binding().and_then(|binding| binding.spec.as_ref().ok())
            && present.channel.is_same(&spec.channel)
        {
            spec.channel.clone_from(&present.channel);
        }
        Some(DesiredBinding { subscription: &subscription.meta, topic: &parsed.topic, spec })
    }

    pub(super) fn our_binding(&self) -> Option<&Binding> {
        self.binding.as_deref().filter(|binding| metadata::serves(binding, self.subscription.as_deref()))
    }
}

/// The next write, or `None` if all is in place or must wait for someone else.
pub(super) fn next(observed: &Observed, settings: &Settings) -> Option<Step> {
    let subscription = observed.subscription.as_deref();
    if let Some(Subscription { meta, spec: Ok(_), .. }) = subscription
        && !meta.is_terminating()
        && !meta.has_finalizer(SUBSCRIPTION_FINALIZER)
    {
        return Some(Step::AddFinalizer(meta.clone()));
    }
    if let Some(binding) = observed.binding.as_deref().filter(|it| it.meta.has_finalizer(SUBSCRIPTION_FINALIZER)) {
        return Some(Step::ReleaseBinding(binding.meta.clone()));
    }

    // Stopping a delivery comes first, so that no trouble with the new channel can prolong it.
    let desired = observed.desired(settings);
    let binding = observed.our_binding().filter(|binding| !binding.meta.is_terminating());
    if let Some(binding) = binding {
        let delete = match (&desired, &binding.spec) {
            (None, _) | (_, Err(_)) => true,
            (Some(desired), Ok(spec)) => spec.channel != desired.spec.channel,
        };
        if delete {
            return Some(Step::DeleteBinding(binding.meta.clone()));
        }
    }

    match desired {
        Some(desired) => channel_step(observed, desired.topic).or_else(|| binding_step(observed, binding, desired)),
        // A Knative Subscription that is being deleted cannot come back, so there is no need to wait for it.
        None => subscription
            .filter(|it| it.meta.is_terminating() && it.meta.has_finalizer(SUBSCRIPTION_FINALIZER))
            .map(|it| Step::RemoveFinalizer(it.meta.clone())),
    }
}

fn channel_step(observed: &Observed, topic: &Topic) -> Option<Step> {
    let metadata = ManagedMetadata::of_channel(topic);
    match observed.channel.as_deref() {
        None => (!observed.channel_name_taken).then(|| Step::CreateChannel { name: names::channel(topic), metadata }),
        Some(Channel { meta, .. }) if meta.is_terminating() || metadata.is_on(meta) => None,
        Some(Channel { meta, .. }) => Some(Step::LabelChannel { seen: meta.clone(), metadata }),
    }
}

fn binding_step(observed: &Observed, binding: Option<&Binding>, desired: DesiredBinding<'_>) -> Option<Step> {
    let DesiredBinding { subscription, topic, spec } = desired;
    let spec = Box::new(spec);
    let metadata = ManagedMetadata::of_binding(topic, &subscription.key());
    if let Some(binding) = binding {
        let is_in_place = metadata.is_on(&binding.meta) && binding.spec.as_ref() == Ok(&*spec);
        return (!is_in_place).then(|| Step::PatchBinding { seen: binding.meta.clone(), metadata, spec });
    }
    let has_channel = observed.channel.as_ref().is_some_and(|channel| !channel.meta.is_terminating());
    (has_channel && observed.binding.is_none()).then(|| Step::CreateBinding {
        name: names::binding(&subscription.key()),
        metadata,
        spec,
    })
}

#[cfg(test)]
pub(super) mod tests;
