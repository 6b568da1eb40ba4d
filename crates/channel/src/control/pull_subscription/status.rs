//! A PullSubscription's status, from what one pass found.

use jiff::{SignedDuration, Timestamp};
use reconcile_core::Object;

use crate::{
    api::{
        Address, ChannelObject, Check, Delivery, Health, NotReady, PullSubscriptionObject, PullSubscriptionStatus,
        Requeue, conditions,
    },
    model::{
        delivery::{done, failing::Failing, given_up::GivenUp},
        storage::{
            broker::{BrokerKind, Provisioned},
            placement::BrokerObject,
        },
    },
};

pub(super) const FAILED: &str = "SubscriptionReconcileFailed";
pub(super) const SETTINGS_FAILED: &str = "DataPlaneReconcileFailed";
pub(super) const TOKEN_FAILED: &str = "TokenUnavailable";
const DROPS_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(1);

pub(super) type Resolved = Result<Address, NotReady>;

#[derive(Clone, Copy)]
pub(super) struct Replay {
    pub from: Timestamp,
    /// How many events `only` has selected.
    pub selected: Option<u32>,
}

pub(super) struct Checks {
    pub sink: Resolved,
    pub transformer: Option<Resolved>,
    pub dead_letter_sink: Option<Resolved>,
    /// The URLs that are allowed because an Addressable has published them.
    pub published: Vec<String>,
    /// The subject as which events go to our own Channels, if any do.
    pub identity: Option<String>,
    /// How many events are parked, if the broker has told.
    pub parked: Option<u64>,
    /// Whether the dispatcher can work with the rest of the spec.
    pub settings: Check,
    pub subscribed: Result<Provisioned, NotReady>,
    /// Whether the broker lets the dispatcher read, and the destinations resolve to addresses that it may dial.
    pub pulling: Check,
    /// Whether there are tokens for the destinations. `None` if none has an audience.
    pub tokens: Option<Check>,
    /// The replay that this pass has made.
    pub replay: Option<Replay>,
}

impl Checks {
    /// What is known before anything is resolved or asked of the broker.
    pub(super) fn of(pull: &PullSubscriptionObject) -> Self {
        let pending = || NotReady::pending("NotSubscribed", "");
        Self {
            sink: Err(pull.spec.as_ref().map_or_else(|error| NotReady::invalid("InvalidSink", error), |_| pending())),
            transformer: None,
            dead_letter_sink: None,
            published: Vec::new(),
            identity: None,
            parked: None,
            settings: Ok(()),
            subscribed: Err(pending()),
            pulling: match Failing::of(&pull.meta) {
                Some(Failing::Pulls(cause)) => Err(NotReady::blocked(FAILED, format!("cannot read events: {cause}"))),
                Some(Failing::Destination(cause)) => Err(NotReady::blocked("DestinationForbidden", cause)),
                _ => Ok(()),
            },
            tokens: None,
            replay: None,
        }
    }

    pub(super) fn destinations(&self) -> impl Iterator<Item = &Resolved> {
        [&self.sink].into_iter().chain(&self.transformer).chain(&self.dead_letter_sink)
    }

    /// The first reason why the subscription gives no events.
    fn subscription_fault(&self) -> Option<&NotReady> {
        self.subscribed.as_ref().err().or(self.pulling.as_ref().err())
    }

    /// What is wrong, each with the reason of its Event.
    pub(super) fn faults(&self) -> Vec<(&'static str, &NotReady)> {
        let destinations = self.destinations().map(|resolved| ("InvalidSink", resolved.as_ref().err()));
        let others = [
            (SETTINGS_FAILED, self.settings.as_ref().err()),
            (TOKEN_FAILED, self.tokens.as_ref().and_then(|tokens| tokens.as_ref().err())),
            (FAILED, self.subscription_fault().filter(|not_ready| !not_ready.is_pending())),
        ];
        destinations.chain(others).filter_map(|(reason, not_ready)| Some((reason, not_ready?))).collect()
    }
}

/// `dead_letter_channel` is the Channel that its dead letters go to, if they go to one of ours.
pub(super) fn health(
    pull: &PullSubscriptionObject,
    checks: &Checks,
    is_paused: bool,
    dead_letter_channel: Option<&ChannelObject>,
    now: Timestamp,
) -> Health {
    let delivering = match Failing::of(&pull.meta) {
        _ if is_paused => Err(NotReady::blocked("SubscriberPaused", "it is paused, and its events wait")),
        Some(Failing::Requests(cause)) => Err(NotReady::blocked("SubscriberFailing", cause)),
        _ => Ok(()),
    };
    let is_read = match dead_letter_channel {
        Some(Object { meta, spec: Ok(spec), .. }) if spec.all_subscribers().is_empty() => Err(NotReady::blocked(
            "DeadLetterSinkHasNoSubscribers",
            format!("dead letters go to Channel {}, which has no subscriber, so they wait", meta.key()),
        )),
        _ => Ok(()),
    };
    let delivery = pull.spec.as_ref().ok().and_then(|spec| spec.delivery.as_deref());
    let (well_configured, all_delivered) =
        (Delivery::check_fields(delivery).and(is_read), all_delivered(pull, checks.parked, now));
    Health { delivering, well_configured, all_delivered, has_space: Ok(()) }
}

/// The messages have no counts, so that a stream of failures is one change and one Event.
fn all_delivered(pull: &PullSubscriptionObject, parked: Option<u64>, now: Timestamp) -> Check {
    let GivenUp { parked_at, dropped_at } = GivenUp::of(&pull.meta);
    if dropped_at.is_some_and(|at| now.duration_since(at) < DROPS_SHOWN_FOR) {
        return Err(NotReady::blocked(
            "EventsDropped",
            "events were dropped within the last hour; the log names each one",
        ));
    }
    let handled_before = done::redriven_before(&pull.meta).max(done::discarded_before(&pull.meta));
    if parked.map_or(parked_at > handled_before, |count| count > 0) {
        let message = "events are parked; `channel events` lists them, and the option redriveBefore sends them again";
        return Err(NotReady::blocked("EventsParked", message));
    }
    Ok(())
}

pub(super) fn status(
    pull: &PullSubscriptionObject,
    broker: BrokerKind,
    checks: &Checks,
    health: &Health,
    now: Timestamp,
) -> PullSubscriptionStatus {
    let check = |resolved: &Resolved| resolved.as_ref().map(drop).map_err(Clone::clone);
    let mut needed = vec![("SinkProvided", check(&checks.sink))];
    let mut informative = health.conditions();
    match &checks.transformer {
        Some(transformer) => needed.push(("TransformerProvided", check(transformer))),
        None => informative.push(("TransformerProvided", Err(NotReady::blocked("TransformerNil", "there is none")))),
    }
    needed.extend(checks.dead_letter_sink.iter().map(|sink| ("DeadLetterSinkResolved", check(sink))));
    needed.extend(checks.tokens.clone().map(|tokens| ("TokensIssued", tokens)));
    needed.push(("Deployed", checks.settings.clone()));
    needed.push(("Subscribed", checks.subscription_fault().cloned().map_or(Ok(()), Err)));

    let old = &pull.status;
    let mut status = PullSubscriptionStatus {
        observed_generation: Some(pull.meta.generation),
        conditions: conditions(needed, informative, &old.conditions, now),
        done: done::of(pull),
        ..old.clone()
    };
    if let Some(Replay { from, selected }) = checks.replay {
        (status.done.replayed_from, status.done.replayed_events) = (Some(from.to_string()), selected);
    }
    // The dispatcher goes by these, and a failed read says nothing about an address.
    let is_unknown = |resolved: &Resolved| matches!(resolved, Err(NotReady { requeue: Requeue::WithBackoff, .. }));
    if old.observed_generation != status.observed_generation || !checks.destinations().any(is_unknown) {
        let fields = |resolved: Option<&Resolved>| Address::into_fields(resolved.and_then(|it| it.clone().ok()));
        (status.sink_uri, status.sink_ca_certs, _) = fields(Some(&checks.sink));
        (status.transformer_uri, status.transformer_ca_certs, _) = fields(checks.transformer.as_ref());
        (status.dead_letter_sink_uri, status.dead_letter_sink_ca_certs, _) = fields(checks.dead_letter_sink.as_ref());
        (status.published_uris, status.identity) = (checks.published.clone(), checks.identity.clone());
    }
    if let (Ok(provisioned), Some(subscription)) = (&checks.subscribed, pull.on_broker()) {
        status.broker = Some(broker.name().to_owned());
        status.topic_id = Some(subscription.topic.id);
        status.subscription_id = Some(subscription.id);
        status.project_id.clone_from(&provisioned.project);
    }
    status
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{fixture, is_ready};

    fn after(checks: impl FnOnce(&mut Checks)) -> PullSubscriptionStatus {
        let pull = fixture(&json!({
            "metadata": { "uid": "u", "generation": 1 },
            "spec": { "topic": "t", "sink": {} },
            "status": { "observedGeneration": 1, "sinkUri": "http://old", "transformerUri": "http://old" },
        }));
        let mut found = Checks {
            sink: Ok(Address { url: "http://sink".to_owned(), ..Address::default() }),
            transformer: None,
            dead_letter_sink: None,
            published: Vec::new(),
            identity: None,
            parked: None,
            settings: Ok(()),
            subscribed: Ok(Provisioned::default()),
            pulling: Ok(()),
            tokens: None,
            replay: None,
        };
        checks(&mut found);
        status(&pull, BrokerKind::Memory, &found, &Health::default(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn having_no_transformer_is_only_information() {
        let status = after(|_| ());
        assert!(is_ready(&status.conditions));
        let transformer = status.conditions.last().unwrap();
        assert_eq!(
            (transformer.state.reason.as_str(), transformer.state.severity.as_str()),
            ("TransformerNil", "Info")
        );
        assert_eq!((status.subscription_id.as_deref(), status.transformer_uri), (Some("cre-pull-u"), None));
    }

    #[test]
    fn an_unresolved_transformer_is_not_ready_and_loses_its_address() {
        let status = after(|found| found.transformer = Some(Err(NotReady::blocked("InvalidTransformer", "gone"))));
        assert_eq!((is_ready(&status.conditions), status.transformer_uri), (false, None));
    }

    #[test]
    fn a_subscription_whose_pulls_are_refused_is_not_ready_but_is_still_read() {
        let status = after(|found| found.pulling = Err(NotReady::blocked(FAILED, "refused")));
        assert_eq!((is_ready(&status.conditions), status.broker.as_deref()), (false, Some("memory")));
    }

    #[test]
    fn a_failed_read_keeps_the_last_address() {
        let status = after(|found| found.sink = Err(NotReady::failed("InvalidSink", "no answer")));
        assert_eq!((is_ready(&status.conditions), status.sink_uri.as_deref()), (false, Some("http://old")));
    }
}
