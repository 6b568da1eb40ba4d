//! Samples how much the broker holds. A scrape reads the samples, and never waits for the broker.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    future::ready,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{StreamExt, stream};
use reconcile_core::{labels::is_dns_subdomain, runtime::Labels};
use tokio::time::sleep;
use tracing::warn;

use super::{context::Context, metrics::Series};
use crate::{
    api::{Health, PullSubscriptionObject, TopicObject},
    model::{
        delivery::given_up::GivenUp,
        storage::{
            broker::{BrokerSubscription, TopicName, Usage},
            child::{SubscriberNames, topic_labels},
            parked,
            placement::BrokerObject,
        },
    },
    state::{State, labels::SharedLabels},
};

/// How many questions the broker is asked at once.
const CONCURRENCY: usize = 8;

/// Keeps the gauges, and what is known of full topics, up to date.
pub(crate) async fn sample(context: Arc<Context>, filled: impl Future<Output = ()>, interval: Duration) {
    let state = &context.state;
    let mut orphans = HashSet::new();
    filled.await;
    loop {
        state.topics.sweep();
        state.drops.sweep(&state.caches);
        sample_total(&context).await;
        sample_topics(&context).await;
        sample_subscriptions(&context).await;
        report_orphans(&context, &mut orphans).await;
        sleep(interval).await;
    }
}

async fn sample_total(Context { state, metrics }: &Context) {
    let usage = state.broker.total_usage().await;
    (*metrics.broker_used.lock(), *metrics.broker_limit.lock()) =
        usage_series(usage.map(|it| (Labels::new().into(), it)));
    state.repairs.space_wanted.notify_one();
}

async fn sample_topics(Context { state, metrics }: &Context) {
    let samples = stream::iter(state.caches.topics.all()).map(|topic| async move {
        let (usage, holder) = usage_of(state, &topic).await?;
        Some((topic_labels(&topic.meta), usage, holder))
    });
    let samples: Vec<_> = samples.buffered(CONCURRENCY).filter_map(ready).collect().await;
    let held = samples.iter().filter_map(|(labels, usage, holder)| {
        let labels: Labels = labels.iter().cloned().chain([("holder", holder.clone()?)]).collect();
        Some((labels.into(), gauge(usage.used.saturating_mul(100).checked_div(usage.limit)?)))
    });
    *metrics.space_held.lock() = held.collect();
    (*metrics.storage_used.lock(), *metrics.storage_limit.lock()) =
        usage_series(samples.into_iter().map(|(labels, usage, _)| (labels.into(), usage)));
}

/// Asks how full a topic is, and from half full who holds the space. Its Topic is queued if the status says otherwise.
async fn usage_of(state: &State, object: &TopicObject) -> Option<(Usage, Option<String>)> {
    let topic = state.caches.with_shared_settings(object.provisioned(state.broker.kind())?, &object.meta);
    let usage = state.broker.usage(&topic).await?;
    let level = state.topics.get(&TopicName::from(&topic)).note_usage(usage, topic.replay_window.is_some());
    let holder = state.holder_at(level, &topic).await;
    let (found, reported) = (level.health(holder.as_deref()), Health::of(&object.status.conditions));
    if (found.delivering, found.has_space) != (reported.delivering, reported.has_space) {
        state.repairs.topic_changed(&topic);
    }
    Some((usage, holder))
}

async fn sample_subscriptions(Context { state, metrics }: &Context) {
    let samples = stream::iter(state.caches.pull_subscriptions.all()).map(|pull| async move {
        let subscription = pull.provisioned(state.broker.kind())?;
        let backlog = state.broker.backlog(&subscription).await?;
        let oldest = if backlog > 0 { state.broker.oldest(&subscription).await } else { None };
        let parked = parked_of(state, &pull, &subscription).await;
        Some((pull, backlog, oldest.and_then(|oldest| oldest.elapsed().ok()), parked))
    });
    let (mut backlogs, mut ages, mut counts, mut usages) = (Vec::new(), HashMap::new(), Vec::new(), Vec::new());
    let mut samples = samples.buffered(CONCURRENCY);
    while let Some(sample) = samples.next().await {
        let Some((pull, backlog, age, (parked, usage))) = sample else { continue };
        let labels = SharedLabels::from(SubscriberNames::of(&pull.meta).labels());
        ages.extend(age.map(|age| (pull.meta.key(), age)));
        counts.extend(parked.map(|parked| (labels.clone(), gauge(parked))));
        usages.extend(usage.map(|usage| (labels.clone(), usage)));
        backlogs.push((labels, gauge(backlog)));
    }
    *metrics.backlog.lock() = backlogs;
    *metrics.backlog_ages.lock() = ages;
    *metrics.parked_now.lock() = counts;
    (*metrics.parked_used.lock(), *metrics.parked_limit.lock()) = usage_series(usages);
}

/// How many events are parked, and what they take. Most subscribers have never parked one, and the broker is not asked
/// about those. The PullSubscription is queued if its status says otherwise.
async fn parked_of(
    state: &State,
    pull: &PullSubscriptionObject,
    subscription: &BrokerSubscription,
) -> (Option<u64>, Option<Usage>) {
    let reported = Health::of(&pull.status.conditions).all_delivered.err();
    if reported.is_none() && GivenUp::of(&pull.meta).parked_at.is_none() {
        return (Some(0), None);
    }
    let count = state.parked_count(subscription).await;
    let is_outdated = match (count, reported) {
        (Some(0), Some(fault)) => fault.reason == "EventsParked",
        (Some(1..), None) => true,
        _ => false,
    };
    if is_outdated {
        state.repairs.parked_changed(pull.meta.key());
    }
    let topic = parked::subscription(subscription).topic;
    (count, if count > Some(0) { state.broker.usage(&topic).await } else { None })
}

/// The series of what is used, and those of the limits.
fn usage_series(samples: impl IntoIterator<Item = (SharedLabels, Usage)>) -> (Series, Series) {
    samples
        .into_iter()
        .map(|(labels, usage)| ((labels.clone(), gauge(usage.used)), (labels, gauge(usage.limit))))
        .unzip()
}

/// Reports the topics that no object names. They are never deleted, as their objects may yet be restored.
async fn report_orphans(Context { state, metrics, .. }: &Context, known: &mut HashSet<TopicName>) {
    let Ok(topics) = state.broker.list_topics().await else { return };
    let subscribers = LazyLock::new(|| state.caches.all_subscriber_ids());
    let is_named = |topic: &TopicName| match parked::owner_of(&topic.id) {
        Some(id) => subscribers.contains(id),
        None => state.caches.topics_by_id.any(topic, |_| true) || state.caches.channels_by_topic.any(topic, |_| true),
    };
    let orphans: HashSet<_> =
        topics.into_iter().filter(|topic| is_dns_subdomain(&topic.namespace) && !is_named(topic)).collect();
    for TopicName { namespace, id } in orphans.difference(known) {
        warn!(namespace, topic = id, "the broker holds a topic that no object names");
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    for orphan in &orphans {
        *counts.entry(&orphan.namespace).or_default() += 1;
    }
    let samples =
        counts.into_iter().map(|(namespace, count)| (vec![("namespace", namespace.to_owned())].into(), count));
    *metrics.orphaned_topics.lock() = samples.collect();
    *known = orphans;
}

fn gauge(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}
