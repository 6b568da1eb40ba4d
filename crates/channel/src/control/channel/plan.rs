//! From a Channel and its children to the writes that they need.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use reconcile_core::{Meta, Object};

use super::{
    backlogs::{Claimant, update},
    children::{DesiredSubscriber, FindByName, INVALID_SUBSCRIBER, Parent, Step, SubscriptionFacts},
    health::{self, ChannelHealth},
    names::{Names, PULL_SUBSCRIPTION_PREFIX},
};
use crate::{
    api::{
        AppliedOptions, ChannelObject, NotReady, OPTIONS_ANNOTATION, PullSubscription, PullSubscriptionObject,
        Subscriber, SubscriberOptions, Topic, TopicObject,
    },
    model::{
        delivery::done::{self, replayed_from},
        storage::{
            backlogs::{self, Backlogs},
            broker_id::{self, TOPIC_PREFIX},
            child::{self, CHANNEL_NAME_LABEL, SUBSCRIBER_ANNOTATION, owning_channel},
            placement::{self, BrokerObject},
        },
    },
};

/// What is known of the Subscription that an entry names.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Lookup {
    Found(SubscriptionFacts),
    /// It does not exist. `successor` is the UID of another of its name.
    Missing {
        successor: Option<String>,
    },
    /// Nothing can be concluded now.
    Unknown,
}

pub(super) struct Observed<'a> {
    pub parent: Parent<'a>,
    /// The children that it owns or may adopt.
    pub topics: &'a [Arc<TopicObject>],
    pub pull_subscriptions: &'a [Arc<PullSubscriptionObject>],
    pub topic_named: FindByName<'a, TopicObject>,
    pub pull_subscription_named: FindByName<'a, PullSubscriptionObject>,
    /// The Subscriptions of its entries, by the entry's UID. It is empty where that kind is not served.
    pub subscriptions: &'a BTreeMap<String, Lookup>,
    pub default_options: &'a SubscriberOptions,
    pub backlog_grace: Duration,
    pub is_short_of_space: bool,
    pub now: Timestamp,
}

#[derive(Debug)]
pub(super) struct Plan {
    /// The record of backlogs, which must be written before any child is deleted.
    pub backlogs: Backlogs,
    pub topic: Step<Topic>,
    /// A step for each of the spec's subscribers.
    pub subscribers: Vec<Step<PullSubscription>>,
    /// The options that each of them has in force.
    pub applied: Vec<AppliedOptions>,
    /// Children that nothing in the spec asks for.
    pub obsolete_topics: Vec<Meta>,
    pub obsolete_pull_subscriptions: Vec<Meta>,
    /// The UIDs of the removed subscribers whose backlogs end now.
    pub expired: Vec<String>,
    /// How long until the next backlog ends.
    pub next_expiry: Option<Duration>,
    pub health: ChannelHealth,
}

/// An entry of the spec, with what belongs to it.
struct Matched<'a> {
    entry: &'a Subscriber,
    child: Option<&'a PullSubscriptionObject>,
    subscription: Option<&'a Lookup>,
    /// Whether the Channel was restored so recently that the Subscription may yet follow.
    is_being_restored: bool,
}

/// The broker id that a Channel is to record. A new one continues the Topic that a Channel of its name has left without
/// an owner, as `kubectl delete --cascade=orphan` does.
pub(super) fn broker_id(channel: &ChannelObject, topic_named: FindByName<TopicObject>) -> String {
    let left_behind = || {
        let topic = topic_named(&Names::of_topic(channel).preferred)?;
        let is_ours = is_left_by(&topic.meta, &channel.meta);
        let id = topic.spec.as_ref().ok()?.topic.strip_prefix(TOPIC_PREFIX)?;
        (is_ours && broker_id::is_valid(id)).then(|| id.to_owned())
    };
    match broker_id::recorded_by_channel(channel) {
        Some(id) => id.to_owned(),
        None => left_behind().unwrap_or_else(|| channel.meta.uid.clone()),
    }
}

fn is_left_by(child: &Meta, channel: &Meta) -> bool {
    is_adoptable(child, channel)
        && child.owner_references.is_empty()
        && child.label(CHANNEL_NAME_LABEL) == Some(&child::label_value(&channel.name))
}

/// Whether a Channel may adopt an object that names its topic. A restore leaves no owner, or one with the old UID.
pub(super) fn is_adoptable(child: &Meta, channel: &Meta) -> bool {
    let is_free = match owning_channel(child) {
        Some((name, uid)) => name == channel.name && uid != channel.uid,
        None => child.owner_references.iter().all(|owner| owner.controller != Some(true)),
    };
    is_free && child::is_labelled(child)
}

pub(super) fn plan(observed: &Observed) -> Plan {
    let Observed { parent, now, .. } = observed;
    let id = placement::channel_topic_id(parent.channel);
    let is_the_topic = |topic: &&Arc<TopicObject>| topic.spec.as_ref().is_ok_and(|spec| spec.topic == id);
    let topic = observed.topics.iter().filter(is_the_topic).min_by_key(|topic| topic.meta.is_terminating());
    let topic_exists = topic.is_some_and(|topic| topic.provisioned(parent.broker).is_some());
    let other_topics = observed.topics.iter().filter(|other| topic.is_none_or(|topic| !Arc::ptr_eq(topic, other)));

    let entries = parent.spec.all_subscribers();
    let mut unclaimed: BTreeMap<_, _> =
        observed.pull_subscriptions.iter().map(|pull| (&pull.meta.name, &**pull)).collect();
    let is_being_restored = broker_id::restore_wait_left(parent.channel, *now).is_some();
    let mut matched = Vec::new();
    for entry in &entries {
        let names = Names::of_pull_subscription(parent.channel, &entry.uid);
        let child = unclaimed.remove(&names.preferred).or_else(|| unclaimed.remove(&names.unique));
        matched.push(Matched { entry, child, subscription: observed.subscriptions.get(&entry.uid), is_being_restored });
    }
    let mut obsolete: Vec<_> = unclaimed.into_values().collect();

    let mut backlogs = backlogs::of(parent.channel);
    let claimants: Vec<_> = matched.iter().map(|one| one.claimant(&matched)).collect();
    let obsolete_claimants: Vec<_> = obsolete.iter().filter_map(|pull| obsolete_claimant(pull, &id)).collect();
    let replaced = update(&mut backlogs, &claimants, &obsolete_claimants, *now);
    let all_recorded = backlogs::truncate(&mut backlogs);

    let mut subscribers = Vec::new();
    for one in &matched {
        let step = if replaced.contains(&one.entry.uid) {
            obsolete.extend(one.child);
            Err(NotReady::blocked(
                "SubscriberReplaced",
                "its Subscription was made again, and the new entry has its backlog",
            ))
        } else {
            one.step(observed, &backlogs, topic_exists)
        };
        subscribers.push(step.unwrap_or_else(|not_ready| Step::Keep(Err(not_ready))));
    }

    // A backlog ends only after its child has gone, which could otherwise make the subscription again.
    let in_use: HashSet<_> = observed.pull_subscriptions.iter().map(|pull| broker_id::of_pull(pull)).collect();
    let ending =
        backlogs.iter().filter(|(_, backlog)| !in_use.contains(backlog.id.as_str())).filter_map(|(uid, backlog)| {
            Some((
                uid,
                backlogs::grace_left(backlog.removed_at?, observed.backlog_grace, observed.is_short_of_space, *now),
            ))
        });
    let (expired, kept): (Vec<_>, Vec<_>) = ending.partition(|(_, left)| left.is_zero());

    let of_subscribers = matched.iter().map(|one| {
        health::of_subscriber(
            one.entry,
            one.child,
            one.is_abandoned(parent.channel) && !replaced.contains(&one.entry.uid),
        )
    });
    Plan {
        topic: parent.topic(topic.map(Arc::as_ref), observed.topic_named),
        subscribers,
        applied: matched.iter().map(|one| one.applied(observed.default_options)).collect(),
        obsolete_topics: live(other_topics.map(|topic| &topic.meta)),
        obsolete_pull_subscriptions: live(obsolete.iter().map(|pull| &pull.meta)),
        expired: expired.into_iter().map(|(uid, _)| uid.clone()).collect(),
        next_expiry: kept.into_iter().map(|(_, left)| left).min(),
        health: health::of_channel(
            parent.spec,
            parent.broker,
            topic.map(Arc::as_ref),
            of_subscribers.collect(),
            all_recorded,
        ),
        backlogs,
    }
}

/// The children that are not being deleted yet.
pub(super) fn live<'a>(children: impl Iterator<Item = &'a Meta>) -> Vec<Meta> {
    children.filter(|child| !child.is_terminating()).cloned().collect()
}

/// A child whose entry has gone. Its backlog may be missing from the record, which `kubectl replace` erases.
fn obsolete_claimant<'a>(pull: &'a PullSubscriptionObject, topic_id: &str) -> Option<Claimant<'a>> {
    let is_ours = !pull.meta.is_terminating() && pull.spec.as_ref().is_ok_and(|spec| spec.topic == topic_id);
    is_ours.then(|| Claimant {
        uid: pull.meta.name.strip_prefix(PULL_SUBSCRIPTION_PREFIX).unwrap_or(&pull.meta.name),
        name: pull.meta.annotation(SUBSCRIBER_ANNOTATION),
        recorded_id: broker_id::recorded_by_pull(pull),
        replayed_from: replayed_from(pull),
        discarded_before: pull.meta.annotation(done::DISCARDED_BEFORE),
        ..Claimant::default()
    })
}

impl<'a> Matched<'a> {
    fn claimant(&self, all: &[Self]) -> Claimant<'a> {
        // An entry with another URL may be hand-written, whatever its name.
        let has_same_url = |uid: &str| {
            all.iter().any(|other| other.entry.uid == uid && other.entry.subscriber_uri == self.entry.subscriber_uri)
        };
        Claimant {
            uid: &self.entry.uid,
            name: self.entry.name.as_deref(),
            recorded_id: self.child.and_then(broker_id::recorded_by_pull),
            child_uid: self.child.map(|child| child.meta.uid.as_str()),
            replayed_from: self.child.and_then(replayed_from),
            discarded_before: self.child.and_then(|child| child.meta.annotation(done::DISCARDED_BEFORE)),
            successor: match self.subscription {
                Some(Lookup::Missing { successor: Some(uid) }) if has_same_url(uid) => Some(uid),
                _ => None,
            },
        }
    }

    fn applied(&self, defaults: &SubscriberOptions) -> AppliedOptions {
        let Some(Object { spec: Ok(spec), status, .. }) = self.child else { return AppliedOptions::default() };
        AppliedOptions {
            options: Some(Box::new(spec.options_over(defaults))).filter(|it| **it != SubscriberOptions::default()),
            done: status.done.clone(),
        }
    }

    fn is_abandoned(&self, channel: &ChannelObject) -> bool {
        match self.subscription {
            Some(Lookup::Missing { .. }) => !self.is_being_restored,
            Some(Lookup::Unknown) => {
                let reported = channel.status.subscribers.iter().filter(|status| status.uid == self.entry.uid);
                reported.flat_map(|status| &status.well_configured).any(|it| it.reason == health::SUBSCRIPTION_MISSING)
            }
            Some(Lookup::Found(_)) | None => false,
        }
    }

    /// What its Subscription says, or last said. Nothing may be assumed of one that has never been read.
    fn facts(&self) -> Result<SubscriptionFacts, NotReady> {
        match (self.subscription, self.child) {
            (Some(Lookup::Found(facts)), _) => Ok(facts.clone()),
            (Some(Lookup::Missing { .. } | Lookup::Unknown), Some(child)) => Ok(SubscriptionFacts::kept_by(child)),
            (Some(Lookup::Unknown), None) => {
                Err(NotReady::pending("SubscriptionUnread", "its Subscription could not be read yet"))
            }
            (Some(Lookup::Missing { .. }), None) | (None, _) => Ok(SubscriptionFacts::default()),
        }
    }

    /// The subscriber's options. The Channel's item for it wins field by field, then its Subscription's annotation,
    /// and then the Channel's default.
    fn options(&self, observed: &Observed, annotation: Option<&str>) -> Result<SubscriberOptions, NotReady> {
        let own = SubscriberOptions::parse(annotation.unwrap_or_default()).map_err(|error| {
            let name = self.entry.display_name();
            NotReady::invalid(
                INVALID_SUBSCRIBER,
                format!("the annotation {OPTIONS_ANNOTATION} of {name} is not valid: {error}"),
            )
        })?;
        let items = &observed.parent.spec.subscriber_options;
        let named = items.iter().filter(|item| self.entry.is_named_by(item)).map(|item| &item.options);
        let defaults = items.iter().filter(|item| item.is_default()).map(|item| &item.options);
        Ok(named
            .chain([&own])
            .chain(defaults)
            .fold(SubscriberOptions::default(), |options, fallback| options.or(fallback)))
    }

    fn step(
        &self,
        observed: &Observed,
        backlogs: &Backlogs,
        topic_exists: bool,
    ) -> Result<Step<PullSubscription>, NotReady> {
        let subscription = self.facts()?;
        let (options, mistake) = match self.options(observed, subscription.options.as_deref()) {
            Ok(options) => (options, None),
            // The mistake may be in a filter or a limit, so the events wait until it is mended, and none is discarded.
            Err(mistake) => {
                let last = self.child.and_then(|child| child.spec.as_ref().ok()?.options.clone()).unwrap_or_default();
                (SubscriberOptions { paused: Some(true), discard_before: None, ..last }, Some(mistake))
            }
        };
        let desired =
            DesiredSubscriber { entry: self.entry, options, subscription, backlog: backlogs.get(&self.entry.uid) };
        match self.child {
            Some(child) => match (observed.parent.pull_subscription(&desired, child), mistake) {
                (Ok(Step::Keep(_)) | Err(_), Some(mistake)) => Err(mistake),
                (step, _) => step,
            },
            None if topic_exists => observed.parent.new_pull_subscription(&desired, observed.pull_subscription_named),
            None => Err(NotReady::pending("TopicNotReady", "the channel's Topic is not ready")),
        }
    }
}
