//! What the flags decide.

use std::time::Duration;

use kube::core::GroupVersionKind;
use reconcile_core::Key;
use serde_json::{Map, Value};

use crate::api::knative::{ChannelReference, Delivery};

/// How the bus is set up.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) channel_namespace: String,
    pub(crate) channel_kind: GroupVersionKind,
    pub(crate) channel_spec: Map<String, Value>,
    pub(crate) activate_all: bool,
    pub(crate) delivery: Delivery,
    pub(crate) when_full: WhenFull,
    /// How long a deleted or not yet restored object is waited for.
    pub(crate) recovery_grace: Duration,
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

    /// How a Knative Subscription refers to the channel of that name.
    pub(crate) fn channel_reference(&self, name: &str) -> ChannelReference {
        ChannelReference {
            api_version: self.channel_kind.api_version(),
            kind: self.channel_kind.kind.clone(),
            name: name.to_owned(),
        }
    }
}
