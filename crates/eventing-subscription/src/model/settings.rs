//! What the flags decide.

use std::time::Duration;

use kube::core::GroupVersionKind;
use reconcile_core::Key;
use serde_json::{Map, Value};

use crate::{
    api::knative::{self, Channel, ChannelReference, Delivery},
    topic::Topic,
};

/// How the bus is set up.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) channel_namespace: String,
    pub(crate) channel_kind: GroupVersionKind,
    pub(crate) channel_spec: Map<String, Value>,
    pub(crate) activate_all: bool,
    pub(crate) delivery: Delivery,
    pub(crate) when_full: WhenFull,
    /// Stands in for the Service's name in every `v1alpha2` sink.
    pub(crate) sink_host: Option<String>,
    /// How long a deleted or not yet restored object is waited for.
    pub(crate) recovery_grace: Duration,
}

/// How the publisher reads and answers requests.
#[derive(Clone, Debug)]
pub(crate) struct PublisherSettings {
    /// Whether `/publish` answers as Kyma's does.
    pub(crate) no_content: bool,
    /// The start of the types that name their own application.
    pub(crate) type_prefix: String,
}

/// What a nearly full channel does about a subscriber that only fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[value(rename_all = "verbatim")]
pub(crate) enum WhenFull {
    /// Give up its oldest events, so that the other subscribers go on.
    Shed,
    /// Keep them all, and refuse new events for every subscriber.
    Block,
}

impl Settings {
    /// The key of a channel or Knative Subscription.
    pub(crate) fn key(&self, name: impl Into<String>) -> Key {
        Key::namespaced(&self.channel_namespace, name)
    }

    /// Whether an event that was `sent` under one spelling of a subject may reach a `subscribed` one. An
    /// EventActivation opens one source, and not the others that clean alike.
    pub(crate) fn lets_through(&self, sent: &Topic, subscribed: &Topic) -> bool {
        self.activate_all || sent.source() == subscribed.source()
    }

    /// Whether `channel` is Quintet's, or a generic Channel in front of one. `None` stands for one that is yet to be made.
    pub(crate) fn is_quintets(&self, channel: Option<&Channel>) -> bool {
        let is_template_quintets = || {
            let template = self.channel_spec.get("channelTemplate");
            template.and_then(|template| template["apiVersion"].as_str()).is_some_and(knative::is_quintets)
        };
        knative::is_quintets(&self.channel_kind.group)
            || channel.and_then(|channel| channel.status.is_backed_by_quintet).unwrap_or_else(is_template_quintets)
    }

    /// How a Knative Subscription refers to the channel of that name.
    pub(crate) fn channel_reference(&self, name: &str) -> ChannelReference {
        ChannelReference {
            api_version: self.channel_kind.api_version(),
            kind: self.channel_kind.kind.clone(),
            name: name.to_owned(),
        }
    }
}
