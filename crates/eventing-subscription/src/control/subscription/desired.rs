//! What is observed of one Subscription, and what should then become of each of its Knative Subscriptions.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::Meta;

use crate::{
    api::{
        knative::{Channel, Destination, KnSubscription, KnSubscriptionSpec},
        kyma::Subscription,
    },
    model::{
        metadata::{self, ManagedMetadata},
        settings::Settings,
        target::{Invalid, Target, can_collect, is_placeholder},
    },
    state::bus::Access,
    topic::{Topic, names},
};

/// The retries of a Subscription whose events would not be kept without a count, or have a dead-letter sink to go to.
const DEFAULT_RETRIES: i64 = 10;

/// All that a decision about one Subscription rests on. Its own status is not among that.
#[derive(Clone, Debug)]
pub(super) struct Observed {
    pub(super) now: Timestamp,
    pub(super) subscription: Option<Arc<Subscription>>,
    /// `None` without a Subscription.
    pub(super) target: Option<Result<Target, Invalid>>,
    /// One for each topic of the spec, and then one for each Knative Subscription that is left from an earlier spec.
    pub(super) routes: Vec<Route>,
}

/// The way of one topic to one Subscription: access, a channel and a Knative Subscription.
#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    /// The name of the Knative Subscription.
    pub(super) name: String,
    /// The topic that the spec asks for under that name.
    pub(super) named: Option<Topic>,
    /// Whatever has that name.
    pub(super) kn_subscription: Option<Arc<KnSubscription>>,
    /// Whether we made that object, or Kyma did.
    pub(super) is_ours: bool,
    /// See [`Self::topic_in_force`].
    pub(super) topic: Option<Topic>,
    /// The namespace's access to the source of `topic`.
    pub(super) access: Access,
    /// The channel that carries `topic`.
    pub(super) channel: Option<Arc<Channel>>,
    /// Whether, while there is no such channel, something has the name that a new one would get.
    pub(super) channel_name_taken: bool,
}

/// What should become of a Knative Subscription. Deleting one ends its backlog, so each case is named.
#[derive(Debug, PartialEq)]
pub(super) enum Desired<'a> {
    Present(Box<DesiredKnSubscription<'a>>),
    /// The spec is invalid, so the Knative Subscription of the last valid one stays as it is.
    LastGood,
    /// As `LastGood`, but the sink's Service is missing, so events wait and use up no retries.
    Paused,
    /// A restore seems to be under way. Nothing is made or deleted before the rest has had time to come.
    AwaitingRestore {
        missing: &'static str,
        until: Timestamp,
    },
    /// The Subscription is deleted, is not activated or no longer names the topic; or it has never been valid, and the
    /// channel would not keep its events.
    Absent,
}

/// The Knative Subscription of a Subscription that is to receive events.
#[derive(Debug, PartialEq)]
pub(super) struct DesiredKnSubscription<'a> {
    pub(super) topic: &'a Topic,
    pub(super) metadata: ManagedMetadata,
    pub(super) spec: KnSubscriptionSpec,
}

impl Route {
    /// An invalid edit changes nothing, so without a valid spec the topic in force is the Knative Subscription's.
    pub(super) fn topic_in_force(&self, is_spec_valid: bool) -> Option<Topic> {
        let last_good = || self.last_good().and_then(|kn_subscription| metadata::topic(&kn_subscription.meta));
        self.named.clone().filter(|_| is_spec_valid).or_else(last_good).or_else(|| self.named.clone())
    }

    pub(super) fn our_kn_subscription(&self) -> Option<&KnSubscription> {
        self.kn_subscription.as_deref().filter(|_| self.is_ours)
    }

    /// Our Knative Subscription, unless it is being deleted.
    pub(super) fn live_kn_subscription(&self) -> Option<&KnSubscription> {
        self.our_kn_subscription().filter(|kn_subscription| !kn_subscription.meta.is_terminating())
    }

    /// Our Knative Subscription, if a valid spec has made it.
    fn last_good(&self) -> Option<&KnSubscription> {
        self.live_kn_subscription().filter(|kn_subscription| !is_placeholder(kn_subscription))
    }

    fn desired_kn_subscription<'a>(
        &self,
        subscription: &Meta,
        topic: &'a Topic,
        target: &Target,
        settings: &Settings,
    ) -> DesiredKnSubscription<'a> {
        let channel = self.channel.as_ref().map_or_else(|| names::channel(topic), |it| it.meta.name.clone());
        let mut spec = KnSubscriptionSpec {
            channel: settings.channel_reference(&channel),
            subscriber: Destination::at(&target.url),
            reply: None,
            delivery: target.delivery.clone(),
        };
        let has_dead_letter_sink = spec.delivery.dead_letter_sink.is_some()
            || self.channel.as_ref().is_some_and(|channel| channel.status.has_dead_letter_sink);
        if has_dead_letter_sink || !settings.is_quintets(self.channel.as_deref()) {
            spec.delivery.retry.get_or_insert(DEFAULT_RETRIES);
        }
        // The reference is immutable, so one that names the right channel in another version stays.
        if let Some(KnSubscription { spec: Ok(present), .. }) = self.our_kn_subscription()
            && present.channel.is_same(&spec.channel)
        {
            spec.channel.clone_from(&present.channel);
        }
        let metadata = ManagedMetadata::of_kn_subscription(topic, &subscription.key(), &target.options);
        DesiredKnSubscription { topic, metadata, spec }
    }
}

impl Observed {
    pub(super) fn desired<'a>(&self, route: &'a Route, settings: &Settings) -> Desired<'a> {
        let subscription = self.subscription.as_deref();
        if route.access == Access::Revoked || subscription.is_some_and(|it| it.meta.is_terminating()) {
            return Desired::Absent;
        }
        if let Some((missing, until)) = self.missing_from_restore(route, settings)
            && self.now < until
        {
            return Desired::AwaitingRestore { missing, until };
        }
        let (Some(subscription), Some(target), Access::Granted) = (subscription, &self.target, route.access) else {
            return Desired::Absent;
        };
        let present = |topic, target| {
            Desired::Present(Box::new(route.desired_kn_subscription(&subscription.meta, topic, target, settings)))
        };
        match (target, &route.named) {
            (Ok(target), Some(topic)) => present(topic, target),
            (Ok(_), None) => Desired::Absent,
            (Err(_), Some(topic))
                if can_collect(route.kn_subscription.as_deref(), route.channel.as_deref(), settings) =>
            {
                present(topic, &Target::placeholder(settings))
            }
            (Err(_), _) if route.last_good().is_none() => Desired::Absent,
            (Err(Invalid::ServiceMissing(_)), _) => Desired::Paused,
            (Err(Invalid::Spec(_) | Invalid::Endpoint(_)), _) => Desired::LastGood,
        }
    }

    /// The kind that a restore has yet to create, and until when it is waited for.
    ///
    /// A missing Knative Subscription is not waited for: it holds nothing, and the channel knows its successor by name.
    fn missing_from_restore(&self, route: &Route, settings: &Settings) -> Option<(&'static str, Timestamp)> {
        let grace_end = |meta: &Meta| meta.creation_timestamp.as_ref()?.0.checked_add(settings.recovery_grace).ok();
        let kn_subscription_grace_end =
            route.live_kn_subscription().and_then(|kn_subscription| grace_end(&kn_subscription.meta));
        let Some(subscription) = &self.subscription else { return Some(("Subscription", kn_subscription_grace_end?)) };
        if !metadata::looks_restored(&subscription.meta) {
            return None;
        }

        let until = grace_end(&subscription.meta)?;
        if route.access == Access::Missing {
            // The Knative Subscription's age counts too, or a tenant could keep it alive by making the Subscription
            // again.
            Some(("EventActivation", until.min(kn_subscription_grace_end.unwrap_or(until))))
        } else if route.channel.is_none() {
            // A new channel would take the name of the one that has the backlog, and the restore would skip that.
            Some(("channel", until))
        } else {
            None
        }
    }
}
