//! The cluster as the caches show it, indexed so that no question needs a scan.

use std::sync::Arc;

use k8s_openapi::api::core::v1;
use reconcile_core::{
    Ignored, Key, Meta,
    runtime::{Cache, Index, Part, Source},
    service::Service,
};
use tracing::info;

use super::topic_aliases::TopicAliases;
use crate::{
    api::{
        knative::{Channel, KnSubscription, KnSubscriptionSpec, KnativeStatus, kn_subscription_kind},
        kyma::{
            Activation, ActivationResource, ActivationSpec, GROUP, Subscription, SubscriptionStatus, is_ready,
            topics_of,
        },
    },
    model::{
        metadata, precedence,
        settings::Settings,
        target::{self, DELIVERY_ANNOTATION, Invalid, OPTIONS_ANNOTATION, Target},
    },
    topic::{Topic, names, spec::ParsedSpec},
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

    pub(crate) fn needed_by(subscription: &Subscription) -> Vec<Self> {
        let key = subscription.meta.key();
        let mut grants: Vec<_> = topics_of(subscription).iter().map(|topic| Self::new(&key, topic)).collect();
        grants.dedup();
        grants
    }

    /// The grant under which a Knative Subscription of ours delivers. Its Subscription may be invalid or missing by
    /// now.
    pub(crate) fn used_by(kn_subscription: &KnSubscription) -> Option<Self> {
        Some(Self::new(&metadata::subscription(&kn_subscription.meta)?, &metadata::topic(&kn_subscription.meta)?))
    }
}

/// Everything that the reconcilers, the publisher and the gauges read.
pub(crate) struct Bus {
    pub(crate) settings: Settings,
    pub(crate) subscriptions: Cache<ParsedSpec, SubscriptionStatus>,
    pub(crate) activations: Cache<ActivationSpec>,
    pub(crate) channels: Cache<Ignored, KnativeStatus>,
    pub(crate) kn_subscriptions: Cache<KnSubscriptionSpec, KnativeStatus>,
    pub(crate) services: Cache,

    pub(crate) subscriptions_by_topic: Index<Topic, ParsedSpec, SubscriptionStatus>,
    pub(crate) unready_by_topic: Index<Topic, ParsedSpec, SubscriptionStatus>,
    pub(crate) subscriptions_by_grant: Index<Grant, ParsedSpec, SubscriptionStatus>,
    pub(crate) subscriptions_by_service: Index<Key, ParsedSpec, SubscriptionStatus>,
    pub(crate) activations_by_grant: Index<Grant, ActivationSpec>,
    pub(crate) channels_by_topic: Index<Topic, Ignored, KnativeStatus>,
    pub(crate) kn_subscriptions_by_grant: Index<Grant, KnSubscriptionSpec, KnativeStatus>,
    /// Knative Subscriptions by their channel's name. The kind is left out, so that a generic Channel's backing channel
    /// counts too.
    pub(crate) kn_subscriptions_by_channel: Index<String, KnSubscriptionSpec, KnativeStatus>,
    /// The Knative Subscriptions that are named after a type, by their Subscription. Its own name leads to any other.
    typed_kn_subscriptions: Index<Key, KnSubscriptionSpec, KnativeStatus>,
    pub(crate) aliases: TopicAliases,
}

impl Bus {
    /// Starts the watches.
    pub(crate) fn watch(service: &mut Service, settings: Settings) -> Self {
        let client = service.client().clone();
        let knative = |kind: &_| Source::named(&client, kind).in_namespace(&settings.channel_namespace);

        // Our CRD shows every field in both versions, and Kyma's has only one of them.
        let subscriptions = service.watch(Source::preferred(&client, GROUP, "subscriptions").trimmed(trim));
        let activations = watch_activations(service, &settings);
        let channels = service.watch_with_hint(knative(&settings.channel_kind), CHANNEL_HINT);
        let kn_subscriptions =
            service.watch_with_hint::<KnSubscriptionSpec, _>(knative(&kn_subscription_kind()), KNATIVE_HINT);
        let services = service.watch(Source::of::<v1::Service>(&client).metadata_only().trimmed(trim_to_name));

        let aliases = TopicAliases::default();
        aliases.track(&subscriptions, |subscription| topics_of(subscription).to_vec());
        aliases.track(&channels, |channel| Vec::from_iter(metadata::topic(&channel.meta)));
        aliases.track(&kn_subscriptions, |kn_subscription| Vec::from_iter(metadata::topic(&kn_subscription.meta)));
        Self {
            subscriptions_by_topic: subscriptions.index(|subscription| topics_of(subscription).to_vec()),
            unready_by_topic: subscriptions.index(|it| if is_ready(it) { Vec::new() } else { topics_of(it).to_vec() }),
            subscriptions_by_grant: subscriptions.index(Grant::needed_by),
            subscriptions_by_service: subscriptions.index(|it| Some(it.meta.key().sibling(target::service_of(it)?))),
            activations_by_grant: activations.index(Grant::given_by),
            channels_by_topic: channels.index(|channel| metadata::topic(&channel.meta)),
            kn_subscriptions_by_grant: kn_subscriptions.index(Grant::used_by),
            kn_subscriptions_by_channel: kn_subscriptions
                .index(|kn_subscription| Some(kn_subscription.spec.as_ref().ok()?.channel.name.clone())),
            typed_kn_subscriptions: kn_subscriptions.index(|KnSubscription { meta, .. }| {
                metadata::subscription(meta).filter(|key| names::sole_kn_subscription(key) != meta.name)
            }),
            aliases,
            settings,
            subscriptions,
            activations,
            channels,
            kn_subscriptions,
            services,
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

    /// Where and how `subscription` is to get its events.
    pub(crate) fn target(&self, subscription: &Subscription) -> Result<Target, Invalid> {
        let has_service = |name: &str| self.services.get(&subscription.meta.key().sibling(name)).is_some();
        Target::of(subscription, &self.settings, has_service)
    }

    /// Whether a Subscription, in any namespace, is to receive `topic`.
    pub(crate) fn is_wanted(&self, topic: &Topic) -> bool {
        self.subscriptions_by_topic.get(topic).iter().any(|subscription| {
            let key = subscription.meta.key();
            let can_collect = || {
                target::can_collect(
                    self.kn_subscription(&key, topic).as_deref(),
                    self.channel(topic).as_deref(),
                    &self.settings,
                )
            };
            !subscription.meta.is_terminating()
                && self.allows(&Grant::new(&key, topic))
                && (self.target(subscription).is_ok() || can_collect())
        })
    }

    /// Whether `topic`, which has no channel now, has subscribers that are waiting for one.
    pub(crate) fn awaits_channel(&self, topic: &Topic) -> bool {
        let is_ours = |kn_subscription: &KnSubscription| {
            metadata::is_managed(&kn_subscription.meta) && !kn_subscription.meta.is_terminating()
        };
        self.is_wanted(topic) || self.kn_subscriptions_by_channel.any(&names::channel(topic), is_ours)
    }

    /// Whether finding no user of a channel means that it has none. A watch that is failing or
    /// partway through a list may have missed one.
    pub(crate) fn can_trust_absence(&self) -> bool {
        is_synced(&self.subscriptions)
            && is_synced(&self.kn_subscriptions)
            && is_synced(&self.services)
            && (self.settings.activate_all || is_synced(&self.activations))
    }

    /// The channel that carries `topic`.
    pub(crate) fn channel(&self, topic: &Topic) -> Option<Arc<Channel>> {
        precedence::choose(self.channels_by_topic.get(topic))
    }

    /// The Subscriptions that `activation` is about.
    pub(crate) fn covered_by(&self, activation: &Activation) -> Vec<Arc<Subscription>> {
        Grant::given_by(activation).map(|grant| self.subscriptions_by_grant.get(&grant)).unwrap_or_default()
    }

    /// Whatever has the name of the Knative Subscription that brings `topic` to `subscription`.
    pub(crate) fn kn_subscription(&self, subscription: &Key, topic: &Topic) -> Option<Arc<KnSubscription>> {
        self.kn_subscriptions.get(&self.settings.key(names::kn_subscription(subscription, topic)))
    }

    /// The Knative Subscriptions that have a name of `subscription`, whatever its spec says now.
    pub(crate) fn kn_subscriptions_of(&self, subscription: &Key) -> Vec<Arc<KnSubscription>> {
        let mut kn_subscriptions = self.typed_kn_subscriptions.get(subscription);
        kn_subscriptions
            .extend(self.kn_subscriptions.get(&self.settings.key(names::sole_kn_subscription(subscription))));
        kn_subscriptions
    }
}

/// With `--activate-all` the kind need not be served, and today's Kyma does not have it. Where it is served, it is
/// still watched, so that finalizers from earlier are removed.
fn watch_activations(service: &mut Service, settings: &Settings) -> Cache<ActivationSpec> {
    let source = Source::of::<ActivationResource>(service.client()).trimmed(trim);
    if !settings.activate_all {
        return service.watch(source);
    }
    let activations = service.tasks().watch(source);
    let (cache, stopping) = (activations.clone(), service.tasks().stopping());
    service.tasks().spawn("EventActivation check", async move {
        if cache.filled().await.is_err_and(|error| error.is_not_found()) {
            cache.stop();
            info!("EventActivations are not served, and with --activate-all they are not needed");
        }
        stopping.cancelled().await;
    });
    activations
}

fn trim(meta: &mut Meta) {
    meta.labels.clear();
    meta.annotations
        .retain(|key, _| [metadata::UID_ANNOTATION, OPTIONS_ANNOTATION, DELIVERY_ANNOTATION].contains(&key));
}

fn trim_to_name(meta: &mut Meta) {
    let Meta { name, namespace, resource_version, .. } = std::mem::take(meta);
    *meta = Meta { name, namespace, resource_version, ..Meta::default() };
}

fn is_synced<Spec: Part, Status: Part + Default>(cache: &Cache<Spec, Status>) -> bool {
    !cache.is_listing() && cache.error().is_none()
}
