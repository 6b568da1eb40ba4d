//! What is observed of one Subscription, and what should then become of its Knative Subscription.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::Meta;

use crate::{
    api::{
        knative::{Binding, BindingSpec, Channel, Destination},
        kyma::{Subscription, topic_of},
    },
    bus::Access,
    metadata::{self, ManagedMetadata},
    names,
    settings::Settings,
    topic::{ParsedSpec, Topic},
};

/// All that a decision about one Subscription rests on. Its own status is not among that.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    pub(super) now: Timestamp,
    pub(super) subscription: Option<Arc<Subscription>>,
    /// Whatever has the name of its Knative Subscription, be it ours or not.
    pub(super) binding: Option<Arc<Binding>>,
    /// Its namespace's access to the source of [`Self::topic`].
    pub(super) access: Access,
    /// The channel that carries that topic.
    pub(super) channel: Option<Arc<Channel>>,
    /// Whether something has the name that a new channel would get.
    pub(super) channel_name_taken: bool,
}

/// What should become of a binding. Deleting one ends its backlog, so each case is named.
#[derive(Debug, PartialEq)]
pub(super) enum Desired<'a> {
    Present(Box<DesiredBinding<'a>>),
    /// The spec is invalid, so the binding of the last valid one stays as it is.
    LastGood,
    /// A restore seems to be under way. Nothing is made or deleted before the rest has had time to come.
    AwaitingRestore {
        missing: &'static str,
        until: Timestamp,
    },
    /// The Subscription is deleted, is not activated, or has never been valid.
    Absent,
}

/// The binding of a Subscription that is to receive events.
#[derive(Debug, PartialEq)]
pub(super) struct DesiredBinding<'a> {
    pub(super) name: String,
    pub(super) topic: &'a Topic,
    pub(super) metadata: ManagedMetadata,
    pub(super) spec: BindingSpec,
}

impl Observed {
    /// The topic in force. An invalid edit changes nothing, so without a valid spec it is the binding's.
    pub(super) fn topic(&self) -> Option<Topic> {
        let subscription = self.subscription.as_deref();
        if let Some(Subscription { spec: Ok(ParsedSpec { topic, endpoint: Ok(_), .. }), .. }) = subscription {
            return Some(topic.clone());
        }
        let last_good = self.live_binding().and_then(|binding| metadata::topic(&binding.meta));
        last_good.or_else(|| subscription.and_then(topic_of).cloned())
    }

    pub(super) fn our_binding(&self) -> Option<&Binding> {
        self.binding.as_deref().filter(|binding| metadata::serves(binding, self.subscription.as_deref()))
    }

    /// Our binding, unless it is being deleted.
    pub(super) fn live_binding(&self) -> Option<&Binding> {
        self.our_binding().filter(|binding| !binding.meta.is_terminating())
    }

    pub(super) fn desired(&self, settings: &Settings) -> Desired<'_> {
        let subscription = self.subscription.as_deref();
        if self.access == Access::Revoked || subscription.is_some_and(|it| it.meta.is_terminating()) {
            return Desired::Absent;
        }
        if let Some((missing, until)) = self.missing_from_restore(settings)
            && self.now < until
        {
            return Desired::AwaitingRestore { missing, until };
        }
        let (Some(Subscription { meta, spec, .. }), Access::Granted) = (subscription, self.access) else {
            return Desired::Absent;
        };
        match spec {
            Ok(ParsedSpec { topic, endpoint: Ok(endpoint), .. }) => {
                Desired::Present(Box::new(self.desired_binding(meta, topic, endpoint, settings)))
            }
            _ if self.live_binding().is_some() => Desired::LastGood,
            _ => Desired::Absent,
        }
    }

    /// The kind that a restore has yet to create, and until when it is waited for.
    ///
    /// A missing binding is not waited for: it holds nothing, and the channel knows its successor by name.
    fn missing_from_restore(&self, settings: &Settings) -> Option<(&'static str, Timestamp)> {
        let grace_end = |meta: &Meta| meta.creation_timestamp.as_ref()?.0.checked_add(settings.recovery_grace).ok();
        let binding_grace_end = self.live_binding().and_then(|binding| grace_end(&binding.meta));
        let Some(subscription) = &self.subscription else { return Some(("Subscription", binding_grace_end?)) };
        if !metadata::looks_restored(&subscription.meta) {
            return None;
        }

        let until = grace_end(&subscription.meta)?;
        if self.access == Access::Missing {
            // The binding's age counts too, or a tenant could keep it alive by making the Subscription again.
            Some(("EventActivation", until.min(binding_grace_end.unwrap_or(until))))
        } else if self.channel.is_none() {
            // A new channel would take the name of the one that has the backlog, and the restore would skip that.
            Some(("channel", until))
        } else {
            None
        }
    }

    fn desired_binding<'a>(
        &self,
        subscription: &Meta,
        topic: &'a Topic,
        endpoint: &str,
        settings: &Settings,
    ) -> DesiredBinding<'a> {
        let channel = self.channel.as_ref().map_or_else(|| names::channel(topic), |it| it.meta.name.clone());
        let mut spec = BindingSpec {
            channel: settings.channel_reference(&channel),
            subscriber: Destination::at(endpoint),
            reply: None,
            delivery: settings.delivery.clone(),
        };
        // The reference is immutable, so one that names the right channel in another version stays.
        if let Some(Binding { spec: Ok(present), .. }) = self.our_binding()
            && present.channel.is_same(&spec.channel)
        {
            spec.channel.clone_from(&present.channel);
        }
        let key = subscription.key();
        let metadata = ManagedMetadata::of_binding(topic, &key, settings.when_full);
        DesiredBinding { name: names::binding(&key), topic, metadata, spec }
    }
}
