//! Which token the dispatcher may send to a destination. All of it is pure.
//!
//! Whoever writes a Channel or a PullSubscription chooses the URL, the audience and the account. So a token is made only
//! for a destination of the Channel's entry, and only of an account that belongs to that entry's own Subscription.

use kube::{Resource, api::ObjectMeta};
use reconcile_core::{
    Key, Meta,
    labels::{MAX_NAME_LEN, is_dns_subdomain},
};

use super::destination::direct;
use crate::{
    api::{Address, Channel, ChannelObject, Delivery, Reference, Subscriber, Subscription},
    model::storage::child::SUBSCRIBER_ANNOTATION,
};

/// A token that an entry asks for. Both checks must pass before it is made.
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
        let (channel, entry, name) =
            named_entry(channel, pull).ok_or("only a Subscription to a Channel has an identity")?;
        if !sends_to(channel, entry, destination) {
            return Err("the Channel's entry names another destination".to_owned());
        }
        let account = account_of(entry).ok_or_else(|| format!("Subscription {name} has no identity yet"))?;
        Ok(Self {
            channel: channel.meta.name.clone(),
            subscription: channel.meta.key().sibling(name),
            subscription_uid: entry.uid.clone(),
            account: channel.meta.key().sibling(account),
            audience: destination.audience.clone().unwrap_or_default(),
        })
    }

    /// Checks that the entry is that of `subscription`, which names `channel`.
    pub(crate) fn check_subscription(&self, uid: &str, channel: &Reference) -> Result<(), String> {
        // Knative's generic Channel is backed by one of ours with the same name.
        let groups = [Channel::group(&()), Subscription::group(&())];
        let is_this_channel = channel.name == self.channel
            && channel.kind == Channel::kind(&())
            && groups.contains(&channel.group_and_version().0.into());
        if is_this_channel && uid == self.subscription_uid {
            Ok(())
        } else {
            Err(format!("the entry is not that of Subscription {}", self.subscription))
        }
    }

    /// Checks that the entry's Subscription owns `account`.
    pub(crate) fn check_account(&self, account: &ObjectMeta) -> Result<(), String> {
        if account.owner_references.iter().flatten().any(|owner| owner.uid == self.subscription_uid) {
            Ok(())
        } else {
            Err(format!("ServiceAccount {} is not owned by Subscription {}", self.account, self.subscription))
        }
    }

    /// Whether the account is the one that the binder gives this Subscription.
    pub(crate) fn is_binders(&self) -> bool {
        self.account.name == binders_account(&self.subscription.name, &self.subscription_uid)
    }
}

/// The name of the account that the binder gives a Subscription. It has part of the UID, so that no account is ever
/// taken over: not a tenant's own, and not that of an earlier Subscription.
pub(crate) fn binders_account(subscription: &str, uid: &str) -> String {
    let suffix = format!("-oidc-{uid:.8}");
    let stem = format!("{subscription:.*}", MAX_NAME_LEN - suffix.len());
    format!("{}{suffix}", stem.trim_end_matches(['.', '-']))
}

/// Whether the entry that a PullSubscription stands for names an account. One that names none counts as its namespace.
pub(crate) fn claims_account(channel: Option<&ChannelObject>, pull: &Meta) -> bool {
    named_entry(channel, pull).is_some_and(|(_, entry, _)| account_of(entry).is_some())
}

type NamedEntry<'a> = (&'a ChannelObject, &'a Subscriber, &'a str);

fn named_entry<'a>(channel: Option<&'a ChannelObject>, pull: &'a Meta) -> Option<NamedEntry<'a>> {
    let (channel, name) = channel.zip(pull.annotation(SUBSCRIBER_ANNOTATION).filter(|name| is_dns_subdomain(name)))?;
    let entries = channel.spec.iter().flat_map(|spec| &spec.subscribers);
    let entries = entries.filter(|entry| entry.name.as_deref() == Some(name));
    // For a moment, a Subscription that was made again has two entries.
    Some((channel, entries.max_by_key(|entry| pull.name.ends_with(&entry.uid))?, name))
}

fn account_of(entry: &Subscriber) -> Option<&str> {
    entry.auth.as_ref()?.service_account_name.as_deref().filter(|account| is_dns_subdomain(account))
}

fn sends_to(channel: &ChannelObject, entry: &Subscriber, destination: &Address) -> bool {
    let own_sink = Delivery::sink_of(entry.delivery.as_deref()).and_then(|sink| direct(sink).ok());
    let mut all =
        [entry.address(), entry.reply_address(), own_sink, channel.status.dead_letter_sink()].into_iter().flatten();
    all.any(|address| address.url.trim() == destination.url && address.audience == destination.audience)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    #[test]
    fn the_longest_name_gives_a_legal_account() {
        let named = |name: &str| binders_account(name, "0a1b2c3d-4e5f");
        assert_eq!(named("billing"), "billing-oidc-0a1b2c3d");
        for name in ["a".repeat(253), format!("{}a", "a.".repeat(126)), format!("a{}a", "a.".repeat(125))] {
            assert!(is_dns_subdomain(&named(&name)), "{name}");
        }
    }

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
            let grant = grant("mine", "http://sink", "sink").unwrap();
            grant.check_subscription(
                uid,
                &fixture(&json!({ "apiVersion": api_version, "kind": "Channel", "name": channel })),
            )?;
            grant.check_account(&fixture(&json!({ "ownerReferences": owners })))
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
