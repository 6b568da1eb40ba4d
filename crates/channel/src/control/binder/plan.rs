//! From Subscriptions to their Channel's list of subscribers.

use std::collections::{BTreeMap, HashSet};

use reconcile_core::{Key, Meta};

use crate::api::{
    Address, BINDER, ChannelObject, Delivery, NotReady, Subscriber, SubscriptionObject, SubscriptionSpec,
};

/// The addresses behind a Subscription's own destinations.
#[derive(Clone, Debug)]
pub(super) struct Addresses {
    pub subscriber: Address,
    pub reply: Option<Address>,
    pub dead_letter_sink: Option<Address>,
}

/// What a Subscription needs of its entry.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum DesiredEntry {
    Present(Box<Subscriber>),
    /// The existing entry stays, with its backlog, until the Subscription can be resolved again.
    Unchanged,
    Absent,
}

pub(super) fn channel_of(subscription: &SubscriptionObject) -> Option<Key> {
    subscription.spec.as_ref().ok()?.channel(&subscription.meta)
}

/// The spec, if it passes the rules that Knative checks in a webhook and not in its CRD.
pub(super) fn valid_spec(subscription: &SubscriptionObject) -> Result<&SubscriptionSpec, NotReady> {
    let spec = subscription.spec.as_ref().and_then(|view| view.spec.as_ref());
    let spec = spec.map_err(|error| NotReady::invalid("InvalidSpec", error))?;
    match spec.channel.namespace.as_deref() {
        Some(other) if !other.is_empty() && Some(other) != subscription.meta.namespace.as_deref() => {
            Err(NotReady::invalid("ChannelReferenceFailed", "the channel must be in the Subscription's namespace"))
        }
        _ => Ok(spec),
    }
}

/// A Subscription's entry. Without `delivery` it takes the channel's; with it, only the channel's
/// dead-letter sink, if it names none.
pub(super) fn entry(
    subscription: &Meta,
    spec: &SubscriptionSpec,
    addresses: Addresses,
    channel: &ChannelObject,
) -> Result<Subscriber, NotReady> {
    let channels = channel.spec.as_ref().ok().and_then(|spec| spec.delivery.as_ref());
    let dead_letter_sink = match addresses.dead_letter_sink {
        None if Delivery::sink_of(channels).is_some() => Some(channel.status.dead_letter_sink().ok_or_else(|| {
            NotReady::blocked("DeadLetterSinkResolveFailed", "the channel has not resolved its dead-letter sink")
        })?),
        own => own,
    };
    let (subscriber_uri, subscriber_ca_certs, subscriber_audience) = Address::into_fields(Some(addresses.subscriber));
    let (reply_uri, reply_ca_certs, reply_audience) = Address::into_fields(addresses.reply);
    Ok(Subscriber {
        uid: subscription.uid.clone(),
        name: Some(subscription.name.clone()),
        generation: Some(subscription.generation),
        subscriber_uri,
        subscriber_ca_certs,
        subscriber_audience,
        reply_uri,
        reply_ca_certs,
        reply_audience,
        delivery: Delivery::effective(spec.delivery.as_ref(), channels, dead_letter_sink.map(Into::into)),
        auth: None,
        managed_by: Some(BINDER.to_owned()),
        unknown: BTreeMap::new(),
    })
}

/// Our entries that no cached Subscription accounts for.
pub(super) fn abandoned<'a>(
    current: &'a [Subscriber],
    desired: &BTreeMap<String, DesiredEntry>,
) -> Vec<&'a Subscriber> {
    let ours = current.iter().filter(|entry| entry.managed_by.as_deref() == Some(BINDER));
    ours.filter(|entry| !desired.contains_key(&entry.uid)).collect()
}

/// What becomes of an abandoned entry. `namesake` is the Subscription of its name, as the API server has it.
pub(super) fn of_abandoned(
    entry: &Subscriber,
    namesake: Option<&SubscriptionObject>,
    channel: &Key,
    desired: &BTreeMap<String, DesiredEntry>,
    is_being_restored: bool,
) -> DesiredEntry {
    match namesake.filter(|found| channel_of(found).as_ref() == Some(channel)) {
        // The cache is behind.
        Some(found) if found.meta.uid == entry.uid => DesiredEntry::Unchanged,
        // A successor continues the entry's backlog, so the entry stays until the successor's can be written.
        Some(found) => match desired.get(&found.meta.uid) {
            Some(DesiredEntry::Present(_) | DesiredEntry::Absent) => DesiredEntry::Absent,
            Some(DesiredEntry::Unchanged) | None => DesiredEntry::Unchanged,
        },
        None if is_being_restored => DesiredEntry::Unchanged,
        None => DesiredEntry::Absent,
    }
}

/// The list with the `desired` entries, by UID, applied. Other entries keep their content and position.
pub(super) fn subscribers(current: &[Subscriber], desired: &BTreeMap<String, DesiredEntry>) -> Vec<Subscriber> {
    let mut listed = HashSet::new();
    let mut list = Vec::new();
    for entry in current {
        let first = listed.insert(&entry.uid);
        match desired.get(&entry.uid) {
            Some(DesiredEntry::Present(wanted)) if first => list.push(Subscriber::clone(wanted)),
            Some(DesiredEntry::Present(_) | DesiredEntry::Absent) => {}
            Some(DesiredEntry::Unchanged) | None => list.push(entry.clone()),
        }
    }
    for (uid, desired_entry) in desired {
        if let (DesiredEntry::Present(wanted), false) = (desired_entry, listed.contains(uid)) {
            list.push(Subscriber::clone(wanted));
        }
    }
    list
}
