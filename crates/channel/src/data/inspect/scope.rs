//! Finds the subscribers that a user's name stands for.

use std::sync::Arc;

use reconcile_core::Key;

use super::protocol::Name;
use crate::{
    api::{ChannelObject, ChannelSpec, PullSubscriptionObject},
    model::storage::{backlogs, broker::BrokerSubscription, placement},
    state::State,
};

/// A Channel, with those of its subscribers that are meant.
pub(super) struct Scope {
    pub channel: Arc<ChannelObject>,
    pub members: Vec<Member>,
}

/// One entry of a Channel.
pub(super) struct Member {
    pub uid: String,
    /// What its user calls it: its Kyma Subscription as `<namespace>/<name>`, or else as `entry_name`.
    pub name: String,
    entry_name: String,
    /// Its subscription on the broker and its PullSubscription, once it has them.
    pub subscription: Option<BrokerSubscription>,
    pub pull: Option<Arc<PullSubscriptionObject>>,
}

impl Scope {
    /// All subscribers of `channel`.
    pub(super) fn of(state: &State, channel: Arc<ChannelObject>) -> Self {
        let (backlogs, topic) = (backlogs::of(&channel), placement::topic_of_channel(&channel));
        let entries = channel.spec.iter().flat_map(ChannelSpec::all_subscribers);
        let members = entries.map(|entry| {
            let subscription = backlogs.get(&entry.uid).map(|it| placement::subscription(topic.clone(), &it.id));
            let pull = subscription.as_ref().and_then(|it| state.caches.readers_of(it).pop());
            let kyma_name = pull.as_ref().and_then(|pull| state.egress.bus_subscription_of(pull));
            let entry_name = entry.display_name().to_owned();
            let name = kyma_name.unwrap_or(&entry_name).to_owned();
            Member { uid: entry.uid.clone(), name, entry_name, subscription, pull }
        });
        Self { members: members.collect(), channel }
    }

    /// The Channel of that name, and the Channels of the Kyma Subscription of that name. It has one for each type.
    pub(super) fn named(state: &State, (namespace, name): &Name) -> Result<Vec<Self>, String> {
        let (key, mut scopes) = (Key::namespaced(namespace, name), Vec::new());
        if let Some(channel) = state.caches.channels.get(&key) {
            channel.spec.as_ref().map_err(|error| format!("{key} is not valid: {error}"))?;
            scopes.push(Self::of(state, channel));
        }
        let key = key.to_string();
        for pull in state.caches.pull_subscriptions.all() {
            if state.egress.bus_subscription_of(&pull) == Some(&key)
                && let Some(channel) = state.caches.channel_of(&pull.meta)
            {
                let mut scope = Self::of(state, channel);
                scope.members.retain(|member| member.pull.as_ref().is_some_and(|own| own.meta.uid == pull.meta.uid));
                scopes.push(scope);
            }
        }
        if scopes.is_empty() {
            return Err(format!("there is no Channel {key}, and no Kyma Subscription of that name has a channel"));
        }
        scopes.sort_by_key(|scope| scope.channel.meta.key());
        Ok(scopes)
    }
}

impl Member {
    pub(super) fn is_called(&self, name: &str) -> bool {
        let short_name = self.name.rsplit('/').next().unwrap_or_default();
        [&self.uid, &self.name, short_name, &self.entry_name].contains(&name)
    }
}
