//! What the flags decide.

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
