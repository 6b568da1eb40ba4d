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
    /// As `Unchanged`, but where there is no entry yet this one is written, so that its backlog begins.
    Unresolved(Box<Subscriber>),
    Absent,
}

pub(super) fn channel_of(subscription: &SubscriptionObject) -> Option<Key> {
    subscription.spec.as_ref().ok()?.channel(&subscription.meta)
}

/// The spec, if it passes the rules that Knative checks in a webhook and not in its CRD.
pub(super) fn valid_spec(subscription: &SubscriptionObject) -> Result<&SubscriptionSpec, NotReady> {
    let spec = subscription.spec.as_ref().and_then(|view| view.spec.as_ref());
    let spec = spec.map_err(|error| NotReady::invalid("InvalidSpec", error))?;
    if names_another_namespace(subscription) {
        return Err(NotReady::invalid("ChannelReferenceFailed", "the channel must be in the Subscription's namespace"));
    }
    Ok(spec)
}

/// Whether a Subscription means a channel of another namespace, and so not the one of that name in its own.
pub(super) fn names_another_namespace(subscription: &SubscriptionObject) -> bool {
    let spec = subscription.spec.iter().flat_map(|view| &view.spec);
    let mut named = spec.filter_map(|spec| spec.channel.namespace.as_deref());
    named.any(|other| !other.is_empty() && Some(other) != subscription.meta.namespace.as_deref())
}

/// A Subscription's entry. Without `delivery` it takes the channel's; with it, only the channel's
/// dead-letter sink, if it names none.
pub(super) fn entry(
    subscription: &Meta,
    spec: &SubscriptionSpec,
    addresses: Addresses,
    channel: &ChannelObject,
) -> Result<Subscriber, NotReady> {
    let channels = channel.spec.as_ref().ok().and_then(|spec| spec.delivery.as_deref());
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
        delivery: Delivery::effective(spec.delivery.as_deref(), channels, dead_letter_sink.map(Into::into))
            .map(Into::into),
        auth: None,
        managed_by: Some(BINDER.to_owned()),
        unknown: BTreeMap::new(),
    })
}

/// The entry of a Subscription whose destinations are not known yet. It has no URI, so its events wait.
pub(super) fn unresolved_entry(subscription: &Meta) -> Subscriber {
    Subscriber {
        uid: subscription.uid.clone(),
        name: Some(subscription.name.clone()),
        managed_by: Some(BINDER.to_owned()),
        ..Subscriber::default()
    }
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
            Some(DesiredEntry::Unchanged) | None => DesiredEntry::Unchanged,
            Some(_) => DesiredEntry::Absent,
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
            Some(DesiredEntry::Unchanged | DesiredEntry::Unresolved(_)) | None => list.push(entry.clone()),
        }
    }
    for (uid, desired_entry) in desired {
        if let (DesiredEntry::Present(wanted) | DesiredEntry::Unresolved(wanted), false) =
            (desired_entry, listed.contains(uid))
        {
            list.push(Subscriber::clone(wanted));
        }
    }
    list
}
