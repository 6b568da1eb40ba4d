//! Looks up the Knative Subscriptions that a Channel's entries name, where that kind is served.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{Key, Meta, Object, labels::is_dns_subdomain, runtime::Queue};
use tokio::time::Instant;

use super::{BATCH, children::SubscriptionFacts, plan::Lookup};
use crate::{
    api::{
        BINDER, BUS_SUBSCRIPTION_ANNOTATION, ChannelObject, ChannelSpec, OPTIONS_ANNOTATION, Reference, Subscriber,
        SubscriptionObject,
    },
    control::watches::{Kind, Referent, ReferentCache, ReferentSpec, SubscriptionCache, WatchError, Watches},
    model::delivery::destination::Addressable,
};

/// How long the answer that there are no Subscriptions is believed.
const UNAVAILABLE_FOR: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The Subscription that an entry's `name` stands for.
pub(super) fn referent(channel: &Meta, entry: &Subscriber) -> Option<Referent> {
    let name = entry.name.as_deref().filter(|name| is_dns_subdomain(name))?;
    Some(Referent { kind: Kind::subscription(), key: channel.key().sibling(name) })
}

/// Queues a Channel when one of its Subscriptions in the binder's cache comes to say something else.
pub(super) fn follow_bound(queue: &Queue, bound: &SubscriptionCache) {
    let queue = queue.clone();
    bound.on_change(move |old, new| {
        if old.map(bound_facts) != new.map(bound_facts) {
            let channels = old.into_iter().chain(new).filter_map(|it| it.spec.as_ref().ok()?.channel(&it.meta));
            channels.for_each(|channel| queue.add_after(channel, BATCH));
        }
    });
}

pub(super) struct Subscriptions {
    watches: Watches,
    /// The binder's cache. While it answers for every entry, no second watch of Subscriptions is started.
    bound: Option<SubscriptionCache>,
    unavailable_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub(super) struct Lookups {
    /// What was found for each entry that has a name, by the entry's UID.
    pub by_uid: BTreeMap<String, Lookup>,
    /// When to look again, if the answer is uncertain and no watch would tell of a change.
    pub retry_after: Option<Duration>,
}

impl Subscriptions {
    pub(super) fn new(watches: &Watches, bound: Option<SubscriptionCache>) -> Self {
        Self { watches: watches.clone(), bound, unavailable_at: Mutex::default() }
    }

    pub(super) async fn look_up(&self, channel: &ChannelObject, spec: &ChannelSpec) -> Lookups {
        let (mut lookups, mut named) = (Lookups::default(), Vec::new());
        for entry in &spec.subscribers {
            let Some(referent) = referent(&channel.meta, entry) else { continue };
            match self.find_bound(&channel.meta, entry, &referent.key) {
                Some(facts) => drop(lookups.by_uid.insert(entry.uid.clone(), Lookup::Found(facts))),
                None => named.push((entry, referent)),
            }
        }
        if named.is_empty() {
            return lookups;
        }
        let believed_for = self.unavailable_at.lock().and_then(|at| UNAVAILABLE_FOR.checked_sub(at.elapsed()));
        if believed_for.is_some() {
            return Lookups { retry_after: believed_for, ..lookups };
        }
        let cache = self.watches.cache(&Kind::subscription(), None).await;
        if let Err(WatchError::Unavailable(_)) = cache {
            *self.unavailable_at.lock() = Some(Instant::now());
            return lookups;
        }
        for (entry, referent) in named {
            let found = match &cache {
                Ok(cache) => self.find(cache, entry, &referent).await,
                Err(_) => None,
            };
            if found.is_none() {
                lookups.retry_after = Some(RETRY_AFTER);
            }
            lookups.by_uid.insert(entry.uid.clone(), found.unwrap_or(Lookup::Unknown));
        }
        lookups
    }

    fn find_bound(&self, channel: &Meta, entry: &Subscriber, key: &Key) -> Option<SubscriptionFacts> {
        let cached = self.bound.as_ref()?.get(key).filter(|cached| cached.meta.uid == entry.uid)?;
        // A change reaches only the Channel that the Subscription names.
        let is_followed = cached.spec.as_ref().ok()?.channel(&cached.meta)? == channel.key();
        bound_facts(&cached).filter(|_| is_followed)
    }

    /// `None` if a read has failed.
    async fn find(&self, cache: &ReferentCache, entry: &Subscriber, Referent { key, .. }: &Referent) -> Option<Lookup> {
        if let Some(cached) = cache.get(key).filter(|cached| cached.meta.uid == entry.uid) {
            return Some(found(&cached));
        }
        // The binder removes its own entries when their Subscriptions go.
        if self.bound.is_some() && entry.managed_by.as_deref() == Some(BINDER) {
            return Some(Lookup::Unknown);
        }
        // The cache can be behind the Channel.
        Some(match cache.fetch(key).await.ok()? {
            Some(live) if live.meta.uid == entry.uid => found(&live),
            live => Lookup::Missing { successor: live.map(|live| live.meta.uid) },
        })
    }
}

fn found(Object { meta, spec, .. }: &Object<ReferentSpec, Addressable>) -> Lookup {
    Lookup::Found(facts(meta, spec.iter().flat_map(ReferentSpec::references)))
}

/// `None` if the spec cannot be read whole. The other watch reads less of it, and may still succeed.
fn bound_facts(Object { meta, spec, .. }: &SubscriptionObject) -> Option<SubscriptionFacts> {
    let destinations = spec.as_ref().ok()?.spec.as_ref().ok()?.destinations();
    Some(facts(meta, destinations.filter_map(|destination| destination.reference.as_deref())))
}

fn facts<'a>(subscription: &Meta, references: impl Iterator<Item = &'a Reference>) -> SubscriptionFacts {
    let annotation = |name| subscription.annotation(name).map(str::to_owned);
    SubscriptionFacts {
        options: annotation(OPTIONS_ANNOTATION),
        on_behalf_of: annotation(BUS_SUBSCRIPTION_ANNOTATION).filter(|key| is_namespaced_name(key)),
        references: references.cloned().collect(),
    }
}

fn is_namespaced_name(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(namespace, name)| namespace.len() <= 63 && [namespace, name].into_iter().all(is_dns_subdomain))
}
