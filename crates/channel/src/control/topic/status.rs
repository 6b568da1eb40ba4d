//! A Topic's status, from what the broker said.

use jiff::Timestamp;

use super::plan::Backlog;
use crate::{
    api::{Health, NotReady, TopicObject, TopicStatus, conditions},
    control::endpoint_status::EndpointStatus,
    model::storage::broker::{BrokerKind, Provisioned},
};

/// `space` is `None` until this process has asked the broker how full the topic is.
pub(super) fn health(topic: &TopicObject, space: Option<Health>, orphans: &[Backlog]) -> Health {
    let well_configured = match orphans.first() {
        Some(Backlog { id, .. }) => Err(NotReady::blocked(
            "OrphanedSubscription",
            format!("no object names the subscription {id} on the broker; it is deleted if it fills the channel"),
        )),
        None => Ok(()),
    };
    Health { well_configured, ..space.unwrap_or_else(|| Health::of(&topic.status.conditions)) }
}

pub(super) fn status(
    topic: &TopicObject,
    broker: BrokerKind,
    provisioned: &Result<Provisioned, NotReady>,
    health: &Health,
    endpoint: &EndpointStatus,
    now: Timestamp,
) -> TopicStatus {
    // The ingress is shared, so there is no publisher to wait for.
    let exists = provisioned.as_ref().map(drop).map_err(Clone::clone);
    let needed = [vec![("TopicExists", exists), ("PublisherReady", Ok(()))], endpoint.needed.clone()].concat();
    let informative = [health.conditions(), endpoint.informative.clone()].concat();
    let mut status = TopicStatus {
        observed_generation: Some(topic.meta.generation),
        conditions: conditions(needed, informative, &topic.status.conditions, now),
        policies: endpoint.policies.clone(),
        ..topic.status.clone()
    };
    endpoint.write(&mut status.address, &mut status.addresses, &mut status.conditions);
    if let (Ok(provisioned), Ok(spec)) = (provisioned, &topic.spec) {
        status.broker = Some(broker.name().to_owned());
        status.topic_id = Some(spec.topic.clone());
        status.project_id.clone_from(&provisioned.project);
    }
    status
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{fixture, is_ready};

    #[test]
    fn the_broker_is_recorded_once_the_topic_exists_and_outlasts_an_outage() {
        let mut topic: TopicObject = fixture(&json!({ "metadata": { "generation": 1 }, "spec": { "topic": "t" } }));
        let down = Err(NotReady::failed("TopicReconcileFailed", "no answer"));
        let mut seen = Vec::new();
        for answer in [&down, &Ok(Provisioned::default()), &down] {
            topic.status = status(
                &topic,
                BrokerKind::Memory,
                answer,
                &Health::default(),
                &EndpointStatus::plain("http://a"),
                Timestamp::UNIX_EPOCH,
            );
            seen.push((is_ready(&topic.status.conditions), topic.status.broker.is_some()));
        }
        assert_eq!(seen, [(false, false), (true, true), (false, true)]);
    }
}
