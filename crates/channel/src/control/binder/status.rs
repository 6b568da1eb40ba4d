//! A Subscription's status, from its entry and its Channel.

use jiff::Timestamp;
use reconcile_core::condition::ConditionStatus;

use crate::api::{
    Address, Auth, ChannelObject, Check, Delivery, NotReady, PhysicalSubscription, Subscriber, SubscriptionObject,
    SubscriptionStatus, conditions, current_readiness,
};

const IDENTITY_CREATED: &str = "OIDCIdentityCreated";
const NOT_MARKED_READY: &str = "SubscriptionNotMarkedReadyByChannel";

/// How far a Subscription has come.
#[derive(Debug)]
pub(super) enum Progress<'a> {
    Unresolved(&'a NotReady),
    /// Its entry could not be written.
    NotAdded(&'a Subscriber, &'a NotReady),
    /// Its entry is in the spec of this Channel.
    Added(&'a Subscriber, &'a ChannelObject),
}

/// The Subscription's status. `None` while the Channel's status describes an earlier spec: an entry can
/// change without a new generation, so that status proves nothing, and the next one is moments away.
pub(super) fn status(
    subscription: &SubscriptionObject,
    progress: &Progress,
    identity: Option<&Auth>,
    now: Timestamp,
) -> Option<SubscriptionStatus> {
    let later = || Err(NotReady::pending("", ""));
    let (resolved, added, channel_ready, entry) = match *progress {
        Progress::Unresolved(not_ready) => (Err(not_ready.clone()), later(), later(), None),
        Progress::NotAdded(entry, not_ready) => (Ok(()), Err(not_ready.clone()), later(), Some(entry)),
        Progress::Added(entry, channel) => (Ok(()), Ok(()), channel_ready(entry, channel)?, Some(entry)),
    };
    let mut needed = vec![("ReferencesResolved", resolved), ("AddedToChannel", added), ("ChannelReady", channel_ready)];
    let reported = match *progress {
        Progress::Added(entry, channel) => channel.status.subscribers.iter().find(|report| report.uid == entry.uid),
        Progress::Unresolved(_) | Progress::NotAdded(..) => None,
    };
    let informative = reported.map(|report| report.health().conditions()).unwrap_or_default();
    needed.push((IDENTITY_CREATED, Ok(())));
    Some(SubscriptionStatus {
        observed_generation: Some(subscription.meta.generation),
        conditions: conditions(needed, informative, &subscription.status.conditions, now),
        auth: identity.cloned(),
        physical_subscription: entry.map(physical).or_else(|| subscription.status.physical_subscription.clone()),
    })
}

fn channel_ready(entry: &Subscriber, channel: &ChannelObject) -> Option<Check> {
    let status = &channel.status;
    if let Err(not_ready) = current_readiness(&channel.meta, status.observed_generation, &status.conditions)? {
        let message = format!("Channel {} is not ready: {}", channel.meta.name, not_ready.message);
        return Some(Err(NotReady { reason: NOT_MARKED_READY.to_owned(), message, ..not_ready }));
    }
    let mut reports = status.subscribers.iter();
    Some(match reports.find(|report| report.uid == entry.uid && report.observed_generation == entry.generation) {
        Some(report) if report.ready == ConditionStatus::True => Ok(()),
        Some(report) => Err(NotReady { status: report.ready, ..NotReady::blocked(NOT_MARKED_READY, &report.message) }),
        None => Err(NotReady::pending(NOT_MARKED_READY, "the channel has not reported on this subscriber")),
    })
}

fn physical(entry: &Subscriber) -> PhysicalSubscription {
    let (subscriber_uri, subscriber_ca_certs, subscriber_audience) = Address::into_fields(entry.address());
    let (reply_uri, reply_ca_certs, reply_audience) = Address::into_fields(entry.reply_address());
    let dead_letter_sink = Delivery::sink_of(entry.delivery.as_deref()).cloned().unwrap_or_default();
    PhysicalSubscription {
        subscriber_uri,
        subscriber_ca_certs,
        subscriber_audience,
        reply_uri,
        reply_ca_certs,
        reply_audience,
        dead_letter_sink_uri: dead_letter_sink.uri,
        dead_letter_sink_ca_certs: dead_letter_sink.ca_certs,
        dead_letter_sink_audience: dead_letter_sink.audience,
    }
}
