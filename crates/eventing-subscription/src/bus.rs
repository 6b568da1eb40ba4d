//! The cluster as the caches show it, indexed so that no question needs a scan.

use std::sync::Arc;

use reconcile_core::{Cache, Ignored, Index, Key, Meta, Object, Service, Source, cache::Part};

use crate::{
    api::{
        knative::{Binding, BindingSpec, Channel, KnativeStatus, binding_kind},
        kyma::{
            Activation, ActivationResource, ActivationSpec, Subscription, SubscriptionResource, SubscriptionStatus,
            is_ready, topic_of,
        },
    },
    metadata, names, precedence,
    settings::Settings,
    topic::{ParsedSpec, Topic},
};

const KNATIVE_HINT: &str = "Install Knative Eventing, or Quintet's channel controller with --bind-subscriptions.";
const CHANNEL_HINT: &str = "Install that channel, or name another with --channel-api-version and --channel-kind.";

/// A namespace's access to a source: what an EventActivation gives and a Subscription needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    namespace: String,
    source: String,
}

/// Whether a namespace has a grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    Granted,
    /// Its last EventActivation is being deleted.
    Revoked,
    /// It has no EventActivation. One may yet come from a backup.
    #[default]
    Missing,
}

impl Grant {
    /// The grant that the Subscription `key` needs to receive `topic`.
    pub(crate) fn new(key: &Key, topic: &Topic) -> Self {
        Self { namespace: key.namespace.clone().unwrap_or_default(), source: topic.source().to_owned() }
    }

    pub(crate) fn given_by(activation: &Activation) -> Option<Self> {
        let source = activation.spec.as_ref().ok()?.source_id.clone()?;
        Some(Self { namespace: activation.meta.namespace.clone()?, source })
    }

    pub(crate) fn needed_by(subscription: &Subscription) -> Option<Self> {
        Some(Self::new(&subscription.meta.key(), topic_of(subscription)?))
    }

    /// The grant under which a binding of ours delivers. Its Subscription may be invalid or missing by now.
    pub(crate) fn used_by(binding: &Binding) -> Option<Self> {
        Some(Self::new(&metadata::subscription(&binding.meta)?, &metadata::topic(&binding.meta)?))
    }
}

/// Everything that the reconcilers, the publisher and the gauges read.
pub(crate) struct Bus {
    pub(crate) settings: Settings,
    pub(crate) subscriptions: Cache<ParsedSpec, SubscriptionStatus>,
    pub(crate) activations: Cache<ActivationSpec>,
    pub(crate) channels: Cache<Ignored, KnativeStatus>,
    pub(crate) bindings: Cache<BindingSpec, KnativeStatus>,

    pub(crate) subscriptions_by_topic: Index<Topic, ParsedSpec, SubscriptionStatus>,
    pub(crate) unready_by_topic: Index<Topic, ParsedSpec, SubscriptionStatus>,
    pub(crate) subscriptions_by_grant: Index<Grant, ParsedSpec, SubscriptionStatus>,
    pub(crate) activations_by_grant: Index<Grant, ActivationSpec>,
    pub(crate) channels_by_topic: Index<Topic, Ignored, KnativeStatus>,
    pub(crate) bindings_by_grant: Index<Grant, BindingSpec, KnativeStatus>,
    /// Bindings by their channel's name. The kind is left out, so that a generic Channel's backing channel counts too.
    pub(crate) bindings_by_channel: Index<String, BindingSpec, KnativeStatus>,
}

impl Bus {
    /// Starts the four watches.
    pub(crate) fn watch(service: &mut Service, settings: Settings) -> Self {
        let client = service.client().clone();
        let trim = |meta: &mut Meta| {
            meta.labels.clear();
            meta.annotations.retain(|key, _| key == metadata::UID_ANNOTATION);
        };
        let knative = |kind| Source::named(&client, kind).in_namespace(&settings.channel_namespace);

        let subscriptions = service.watch(Source::of::<SubscriptionResource>(&client).trimmed(trim));
        let activations = service.watch(Source::of::<ActivationResource>(&client).trimmed(trim));
        let channels = service.watch_with_hint(knative(settings.channel_kind.clone()), CHANNEL_HINT);
        let bindings = service.watch_with_hint::<BindingSpec, _>(knative(binding_kind()), KNATIVE_HINT);
        Self {
            subscriptions_by_topic: subscriptions.index(|subscription| topic_of(subscription).cloned()),
            unready_by_topic: subscriptions
                .index(|subscription| topic_of(subscription).filter(|_| !is_ready(subscription)).cloned()),
            subscriptions_by_grant: subscriptions.index(Grant::needed_by),
            activations_by_grant: activations.index(Grant::given_by),
            channels_by_topic: channels.index(|channel| metadata::topic(&channel.meta)),
            bindings_by_grant: bindings.index(Grant::used_by),
            bindings_by_channel: bindings.index(|binding| Some(binding.spec.as_ref().ok()?.channel.name.clone())),
            settings,
            subscriptions,
            activations,
            channels,
            bindings,
        }
    }

    /// Whether the access rule allows `grant` now.
    pub(crate) fn allows(&self, grant: &Grant) -> bool {
        self.settings.activate_all
            || self.activations_by_grant.any(grant, |activation| !activation.meta.is_terminating())
    }

    pub(crate) fn access(&self, grant: &Grant) -> Access {
        if self.allows(grant) {
            Access::Granted
        } else if self.activations_by_grant.any(grant, |_| true) {
            Access::Revoked
        } else {
            Access::Missing
        }
    }

    fn is_activated(&self, subscription: &Subscription) -> bool {
        Grant::needed_by(subscription).is_some_and(|grant| self.allows(&grant))
    }

    /// Whether a Subscription, in any namespace, is to receive `topic`.
    pub(crate) fn is_wanted(&self, topic: &Topic) -> bool {
        self.subscriptions_by_topic.any(topic, |subscription @ Object { meta, spec, .. }| {
            !meta.is_terminating()
                && spec.as_ref().is_ok_and(|parsed| parsed.endpoint.is_ok())
                && self.is_activated(subscription)
        })
    }

    /// Whether `topic`, which has no channel now, has subscribers that are waiting for one.
    pub(crate) fn awaits_channel(&self, topic: &Topic) -> bool {
        let is_ours = |binding: &Binding| metadata::is_managed(&binding.meta) && !binding.meta.is_terminating();
        self.is_wanted(topic) || self.bindings_by_channel.any(&names::channel(topic), is_ours)
    }

    /// Whether finding no user of a channel means that it has none. A watch that is failing or
    /// partway through a list may have missed one.
    pub(crate) fn can_trust_absence(&self) -> bool {
        is_synced(&self.subscriptions) && is_synced(&self.activations) && is_synced(&self.bindings)
    }

    /// The channel that carries `topic`.
    pub(crate) fn channel(&self, topic: &Topic) -> Option<Arc<Channel>> {
        precedence::choose(self.channels_by_topic.get(topic))
    }

    /// The Subscriptions that `activation` is about.
    pub(crate) fn covered_by(&self, activation: &Activation) -> Vec<Arc<Subscription>> {
        Grant::given_by(activation).map(|grant| self.subscriptions_by_grant.get(&grant)).unwrap_or_default()
    }

    /// Where the Knative Subscription that serves `subscription` is, or will be.
    pub(crate) fn binding_key(&self, subscription: &Key) -> Key {
        self.settings.key(names::binding(subscription))
    }
}

fn is_synced<Spec: Part, Status: Part + Default>(cache: &Cache<Spec, Status>) -> bool {
    !cache.is_listing() && cache.error().is_none()
}
