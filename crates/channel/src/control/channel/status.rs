//! A Channel's status, from what one pass found.

use jiff::Timestamp;
use reconcile_core::runtime::Notice;

use super::{children::NOT_OWNED, health::ChannelHealth};
use crate::{
    api::{
        Address, AppliedOptions, ChannelObject, ChannelSpec, ChannelStatus, Check, Fault, Health, NotReady,
        SubscribableStatus, SubscriberStatus, TopicStatus, conditions,
    },
    control::endpoint_status::EndpointStatus,
    model::storage::placement,
};

pub(super) struct Checks {
    pub topic: Check,
    /// One for each of the spec's subscribers.
    pub subscribers: Vec<Check>,
    pub applied: Vec<AppliedOptions>,
    pub dead_letter_sink: Option<Result<Address, NotReady>>,
    /// Why obsolete children and backlogs are still there.
    pub undeleted: Vec<NotReady>,
    pub health: ChannelHealth,
}

impl Checks {
    /// For a Channel that is not served at all.
    pub(super) fn refused(channel: &ChannelObject, not_ready: &NotReady) -> Self {
        let count = channel.spec.as_ref().map_or(0, |spec| spec.all_subscribers().len());
        let subscribers = vec![Err(not_ready.clone()); count];
        Self {
            topic: Err(not_ready.clone()),
            subscribers,
            applied: Vec::new(),
            dead_letter_sink: None,
            undeleted: Vec::new(),
            health: ChannelHealth::default(),
        }
    }

    pub(super) fn faults(&self) -> impl Iterator<Item = &NotReady> {
        let dead_letter_sink = self.dead_letter_sink.iter().filter_map(|sink| sink.as_ref().err());
        let checks = [&self.topic].into_iter().chain(&self.subscribers).filter_map(|check| check.as_ref().err());
        checks.chain(dead_letter_sink).chain(&self.undeleted)
    }

    /// What is wrong with the Channel itself. A child's own faults are in the child's Events.
    pub(super) fn warnings(&self) -> Vec<Notice> {
        let topic = self.topic.as_ref().err().filter(|not_ready| !not_ready.is_pending()).map(|not_ready| {
            not_ready
                .warning(&["TopicCreateFailed"])
                .unwrap_or(Notice::warning("TopicReconcileFailed", &not_ready.message))
        });
        let subscribers = self.subscribers.iter().filter_map(|check| match check.as_ref().err()? {
            not_ready if not_ready.reason == NOT_OWNED => {
                Some(Notice::warning("SubscriberNotOwned", &not_ready.message))
            }
            not_ready => {
                not_ready.warning(&["SubscriberCreateFailed", "SubscriberUpdateFailed", "SubscribersReconcileFailed"])
            }
        });
        let others = self.dead_letter_sink.iter().filter_map(|sink| sink.as_ref().err()).chain(&self.undeleted);
        let reasons = [
            "DeadLetterSinkResolveFailed",
            "SubscriberDeleteFailed",
            "SubscriberUpdateFailed",
            "SubscriptionDeleteFailed",
            "TopicReconcileFailed",
        ];
        let others = others.filter_map(|not_ready| not_ready.warning(&reasons));
        let health = [&self.health.own].into_iter().chain(&self.health.subscribers).flat_map(Health::warnings);
        topic.into_iter().chain(subscribers).chain(others).chain(health).collect()
    }
}

/// `topic` is the status of the Channel's Topic, once that has been provisioned on the running broker.
pub(super) fn status(
    channel: &ChannelObject,
    checks: &Checks,
    topic: Option<&TopicStatus>,
    endpoint: &EndpointStatus,
    now: Timestamp,
) -> ChannelStatus {
    let mut needed = [vec![("TopicReady", checks.topic.clone())], endpoint.needed.clone()].concat();
    let informative = [checks.health.summary().conditions(), endpoint.informative.clone()].concat();
    let dead_letter_sink = checks.dead_letter_sink.as_ref();
    needed.extend(dead_letter_sink.map(|sink| ("DeadLetterSinkResolved", sink.clone().map(drop))));

    let wanted = channel.spec.as_ref().map(ChannelSpec::all_subscribers).unwrap_or_default();
    let mut subscribers = Vec::new();
    for (index, (subscriber, check)) in wanted.iter().zip(&checks.subscribers).enumerate() {
        let health = checks.health.of_subscriber(index);
        subscribers.push(SubscriberStatus {
            uid: subscriber.uid.clone(),
            observed_generation: subscriber.generation,
            ready: check.is_ok().into(),
            message: check.as_ref().err().map(|not_ready| not_ready.message.clone()).unwrap_or_default(),
            delivering: Fault::of(&health.delivering),
            well_configured: Fault::of(&health.well_configured),
            all_delivered: Fault::of(&health.all_delivered),
            has_space: Fault::of(&health.has_space),
            applied: checks.applied.get(index).cloned().unwrap_or_default(),
        });
    }

    let (dead_letter_sink_uri, dead_letter_sink_ca_certs, dead_letter_sink_audience) =
        Address::into_fields(dead_letter_sink.and_then(|sink| sink.clone().ok()));
    let mut status = ChannelStatus {
        observed_generation: Some(channel.meta.generation),
        conditions: conditions(needed, informative, &channel.status.conditions, now),
        policies: endpoint.policies.clone(),
        dead_letter_sink_uri,
        dead_letter_sink_ca_certs,
        dead_letter_sink_audience,
        subscribable_status: (!subscribers.is_empty()).then(|| SubscribableStatus { subscribers: subscribers.clone() }),
        subscribers,
        ..channel.status.clone()
    };
    endpoint.write(&mut status.address, &mut status.addresses, &mut status.conditions);
    if let Some(topic) = topic {
        status.broker.clone_from(&topic.broker);
        status.topic_id = Some(placement::channel_topic_id(channel));
        status.project_id.clone_from(&topic.project_id);
    }
    status
}
