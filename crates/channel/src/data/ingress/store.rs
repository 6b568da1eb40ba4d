//! Stores an event, but only in a topic from which every subscriber will get it.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use reconcile_core::backoff::Backoff;
use tokio::time::sleep;
use tracing::warn;

use super::{rejection::Rejection, routes::Route};
use crate::{
    api::PullSubscriptionObject,
    model::{
        event::Event,
        storage::{
            broker::{Admission, BrokerError, BrokerSubscription, Published, Running},
            placement::{self, BrokerObject},
        },
    },
    state::State,
};

/// The pauses while a channel is full. With [`TRIES_WHEN_FULL`], they hold a producer for about a second.
const PAUSE_WHEN_FULL: Backoff = Backoff { min: Duration::from_millis(5), max: Duration::from_millis(250) };
const TRIES_WHEN_FULL: u32 = 9;
/// How many subscriptions are checked at once.
const CHECK_CONCURRENCY: usize = 8;
/// How many events of a batch are stored at once, so that they share a commit or a round trip.
const BATCH_CONCURRENCY: usize = 100;

pub(super) async fn store(state: &State, route: &Route, event: &Event, admission: Admission) -> Result<(), Rejection> {
    match publish(state, route, event, admission).await {
        Ok(Published::Stored) => route.received.inc(),
        Ok(Published::Duplicate) => {
            route.deduplication.as_ref().map(|deduplication| deduplication.left_out.inc());
            return Ok(());
        }
        Err(error) => return Err(Box::pin(reject(state, route, error)).await),
    };
    if !route.is_read(state) {
        route.discarded.inc();
        if route.state.discard_log_limit.allows() {
            let type_ = event.attribute("type").map(|text| format!("{text:.256}"));
            warn!(address = route.path, r#type = type_, "discarded an event, as its channel has no subscriber");
        }
    }
    Ok(())
}

/// Stores the events of a batch, up to the first that fails. Where a subscriber is ordered they go one after the
/// other, since an event that waits for room could otherwise be passed by a later one.
pub(super) async fn store_all(state: &State, route: &Route, events: &[Event]) -> Result<(), Rejection> {
    let is_ordered = state.caches.pull_subscriptions_by_topic.any(&route.name, |pull| {
        state.options_of(pull).ordered.unwrap_or(pull.spec.as_ref().is_ok_and(|spec| spec.ordering_key.is_some()))
    });
    let at_once = if is_ordered { 1 } else { BATCH_CONCURRENCY };
    for (first, events) in (0..).step_by(at_once).zip(events.chunks(at_once)) {
        let results = join_all(events.iter().map(|event| store(state, route, event, route.admission(event)))).await;
        for (index, result) in (first..).zip(results) {
            result.map_err(|cause| Rejection::InBatch(index, Box::new(cause)))?;
        }
    }
    Ok(())
}

async fn publish(state: &State, route: &Route, event: &Event, admission: Admission) -> Result<Published, BrokerError> {
    let subscription_check = &route.state.subscription_check;
    let losses = subscription_check.losses();
    if !subscription_check.is_known() {
        Box::pin(subscription_check.check(check_subscriptions(state, route))).await?;
    }
    let mut tries = 0;
    loop {
        match state.broker.publish_as(&route.topic, event, admission).await {
            // The topic was lost meanwhile, and the event may have gone into a new one that has no subscriptions yet.
            Ok(_) if subscription_check.losses() != losses => return Err(BrokerError::SubscriptionMissing),
            Err(BrokerError::Full) => {
                state.repairs.space_wanted.notify_one();
                if state.broker.kind().is_bounded() && route.state.note_refusal() {
                    state.repairs.topic_changed(&route.topic);
                }
                if tries == TRIES_WHEN_FULL {
                    return Err(BrokerError::Full);
                }
            }
            result => return result,
        }
        sleep(PAUSE_WHEN_FULL.jittered(tries)).await;
        tries += 1;
    }
}

async fn check_subscriptions(state: &State, route: &Route) -> Result<(), BrokerError> {
    let pulls = state.caches.pull_subscriptions_by_topic.get(&route.name);
    let expected: Vec<_> =
        pulls.iter().filter_map(|pull| expected_subscription(pull, state.broker.running())).collect();
    let checks =
        stream::iter(expected).map(|subscription| async move { state.broker.check_subscription(&subscription).await });
    let mut checks = checks.buffer_unordered(CHECK_CONCURRENCY);
    while let Some(result) = checks.next().await {
        match result {
            // One subscriber's credentials must not close the topic to all.
            Ok(()) | Err(BrokerError::Refused(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The subscription of a PullSubscription that has had one, and whose reconciler would make it again.
fn expected_subscription(pull: &PullSubscriptionObject, running: Running) -> Option<BrokerSubscription> {
    let (spec, recorded) = (pull.spec.as_ref().ok()?, pull.recorded_broker()?);
    let is_served = placement::check(running, Some(recorded), &spec.google).is_ok();
    (is_served && !pull.meta.is_terminating()).then(|| placement::subscription_of(pull, spec))
}

async fn reject(state: &State, route: &Route, error: BrokerError) -> Rejection {
    let is_missing = matches!(error, BrokerError::TopicMissing | BrokerError::SubscriptionMissing);
    if is_missing {
        route.state.subscription_check.invalidate();
        state.repairs.topic_changed(&route.topic);
    }
    if route.state.log_limit.allows() {
        warn!(address = route.path, topic = %route.topic, %error, "cannot store an event");
        if is_missing {
            state.repairs.announce_topic_missing(&route.topic).await;
        }
    }
    match error {
        BrokerError::Full => Rejection::Full(state.space_holder(&route.topic).await),
        BrokerError::TooLarge => Rejection::TooLargeForBroker,
        BrokerError::InvalidEvent(cause) => Rejection::InvalidForBroker(cause),
        _ if is_missing => Rejection::NotReady,
        _ => Rejection::Broker,
    }
}
