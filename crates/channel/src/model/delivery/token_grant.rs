//! Which token the dispatcher may send to a destination. All of it is pure.
//!
//! Whoever writes a Channel or a PullSubscription chooses the URL, the audience and the account. So a token is made only
//! for a destination of the Channel's entry, and only of an account that belongs to that entry's own Subscription.

use kube::{Resource, api::ObjectMeta};
use reconcile_core::{Key, Meta, labels::is_dns_subdomain};

use super::destination::direct;
use crate::{
    api::{Address, Channel, ChannelObject, Delivery, Reference, Subscriber, Subscription},
    model::storage::child::SUBSCRIBER_ANNOTATION,
};

/// A token that an entry asks for. [`Self::check`] must pass before it is made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TokenGrant {
    channel: String,
    pub subscription: Key,
    subscription_uid: String,
    pub account: Key,
    pub audience: String,
}

impl TokenGrant {
    /// The grant for one destination of a PullSubscription, which `channel` owns if any Channel does.
    pub(crate) fn of(channel: Option<&ChannelObject>, pull: &Meta, destination: &Address) -> Result<Self, String> {
        let no_subscription = || "only a Subscription to a Channel has an identity".to_owned();
        let name = pull.annotation(SUBSCRIBER_ANNOTATION).filter(|name| is_dns_subdomain(name));
        let (channel, name) = channel.zip(name).ok_or_else(no_subscription)?;
        let entries = channel.spec.iter().flat_map(|spec| &spec.subscribers);
        let entries = entries.filter(|entry| entry.name.as_deref() == Some(name));
        // For a moment, a Subscription that was made again has two entries.
        let entry = entries.max_by_key(|entry| pull.name.ends_with(&entry.uid)).ok_or_else(no_subscription)?;
        if !sends_to(channel, entry, destination) {
            return Err("the Channel's entry names another destination".to_owned());
        }
        let account = entry.auth.as_ref().and_then(|auth| auth.service_account_name.as_deref());
        let account = account.filter(|account| is_dns_subdomain(account)).ok_or_else(|| {
            format!(
                "Subscription {name} has no identity; see that the chart's security.tokenNamespaces lists its namespace"
            )
        })?;
        Ok(Self {
            channel: channel.meta.name.clone(),
            subscription: channel.meta.key().sibling(name),
            subscription_uid: entry.uid.clone(),
            account: channel.meta.key().sibling(account),
            audience: destination.audience.clone().unwrap_or_default(),
        })
    }

    /// Checks the entry's claims against the Subscription, the channel that it names, and the account.
    pub(crate) fn check(
        &self,
        subscription: &ObjectMeta,
        channel: &Reference,
        account: &ObjectMeta,
    ) -> Result<(), String> {
        // Knative's generic Channel is backed by one of ours with the same name.
        let groups = [Channel::group(&()), Subscription::group(&())];
        let is_this_channel = channel.name == self.channel
            && channel.kind == Channel::kind(&())
            && groups.contains(&channel.group_and_version().0.into());
        if !is_this_channel || subscription.uid.as_ref() != Some(&self.subscription_uid) {
            return Err(format!("the entry is not that of Subscription {}", self.subscription));
        }
        if account.owner_references.iter().flatten().any(|owner| owner.uid == self.subscription_uid) {
            Ok(())
        } else {
            Err(format!("ServiceAccount {} is not owned by Subscription {}", self.account, self.subscription))
        }
    }
}

fn sends_to(channel: &ChannelObject, entry: &Subscriber, destination: &Address) -> bool {
    let own_sink = Delivery::sink_of(entry.delivery.as_ref()).and_then(|sink| direct(sink).ok());
    let mut all =
        [entry.address(), entry.reply_address(), own_sink, channel.status.dead_letter_sink()].into_iter().flatten();
    all.any(|address| address.url.trim() == destination.url && address.audience == destination.audience)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    fn grant(account: &str, url: &str, audience: &str) -> Result<TokenGrant, String> {
        let entry = json!({
            "uid": "u", "name": "billing", "auth": { "serviceAccountName": account },
            "subscriberUri": "http://sink", "subscriberAudience": "sink",
        });
        let channel = fixture(&json!({
            "metadata": { "namespace": "shop", "name": "orders" },
            "spec": { "subscribers": [entry] },
            "status": { "deadLetterSinkUri": "http://dead", "deadLetterSinkAudience": "dead" },
        }));
        let pull = fixture(&json!({ "annotations": { SUBSCRIBER_ANNOTATION: "billing" } }));
        TokenGrant::of(Some(&channel), &pull, &Address::from_fields(Some(url), None, Some(audience)).unwrap())
    }

    #[test]
    fn only_the_entrys_own_destinations_get_a_token() {
        for (url, audience) in [("http://sink", "sink"), ("http://dead", "dead")] {
            assert_eq!(grant("mine", url, audience).unwrap().account, Key::namespaced("shop", "mine"));
        }
        for (url, audience) in [("http://other", "sink"), ("http://sink", "dead")] {
            assert!(grant("mine", url, audience).unwrap_err().contains("another destination"));
        }
        assert!(grant("../../other/serviceaccounts/a", "http://sink", "sink").unwrap_err().contains("no identity"));
    }

    #[test]
    fn the_account_must_belong_to_the_entrys_subscription_and_that_to_this_channel() {
        let check = |uid, api_version, channel, owner| {
            let owners = json!([{ "apiVersion": "", "kind": "Subscription", "name": "billing", "uid": owner }]);
            grant("mine", "http://sink", "sink").unwrap().check(
                &fixture(&json!({ "uid": uid })),
                &fixture(&json!({ "apiVersion": api_version, "kind": "Channel", "name": channel })),
                &fixture(&json!({ "ownerReferences": owners })),
            )
        };
        let ours = "messaging.cloud.google.com/v1beta1";
        assert_eq!(check("u", ours, "orders", "u"), Ok(()));
        assert_eq!(check("u", "messaging.knative.dev/v1", "orders", "u"), Ok(()));
        assert!(check("u", ours, "orders", "other").unwrap_err().contains("not owned"));
        for (uid, api_version, channel) in [("other", ours, "orders"), ("u", ours, "other"), ("u", "a/v1", "orders")] {
            assert!(check(uid, api_version, channel, "u").unwrap_err().contains("not that of"));
        }
    }
}
