//! Samples how much the broker holds. A scrape reads the samples, and never waits for the broker.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{StreamExt, stream};
use reconcile_core::labels::is_dns_subdomain;
use tokio::time::sleep;
use tracing::warn;

use super::context::Context;
use crate::{
    api::{Health, PullSubscriptionSpec, TopicObject},
    model::storage::{
        broker::{TopicName, Usage},
        child::{SubscriberNames, topic_labels},
        parked,
        placement::BrokerObject,
    },
    state::State,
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
        sample_topics(&context).await;
        sample_subscriptions(&context).await;
        report_orphans(&context, &mut orphans).await;
        sleep(interval).await;
    }
}

async fn sample_topics(Context { state, metrics, .. }: &Context) {
    let samples = stream::iter(state.caches.topics.all()).map(|topic| async move {
        let (usage, labels) = (usage_of(state, &topic).await?, topic_labels(&topic.meta));
        Some(((labels.clone(), gauge(usage.used)), (labels, gauge(usage.limit))))
    });
    let samples: Vec<_> = samples.buffered(CONCURRENCY).collect().await;
    (*metrics.storage_used.lock(), *metrics.storage_limit.lock()) = samples.into_iter().flatten().unzip();
}

/// Asks how full a topic is, and queues its Topic if the status says otherwise.
async fn usage_of(state: &State, object: &TopicObject) -> Option<Usage> {
    let topic = object.provisioned(state.broker.kind())?;
    let usage = state.broker.usage(&topic).await?;
    let is_reported_full = Health::of(&object.status.conditions).delivering.is_err();
    if state.topics.get(&TopicName::from(&topic)).note_usage(usage) != is_reported_full {
        state.repairs.topic_changed(&topic);
    }
    Some(usage)
}

async fn sample_subscriptions(Context { state, metrics, .. }: &Context) {
    let samples = stream::iter(state.caches.pull_subscriptions.all()).map(|pull| async move {
        let subscription = pull.provisioned(state.broker.kind())?;
        let backlog = state.broker.backlog(&subscription).await?;
        let oldest = if backlog > 0 { state.broker.oldest(&subscription).await } else { None };
        let parks = pull.spec.as_ref().is_ok_and(PullSubscriptionSpec::parks);
        let parked = if parks { state.parked_count(&subscription).await } else { None };
        Some((pull, backlog, oldest.and_then(|oldest| oldest.elapsed().ok()), parked))
    });
    let (mut backlogs, mut ages, mut all_parked) = (Vec::new(), HashMap::new(), Vec::new());
    let mut samples = samples.buffered(CONCURRENCY);
    while let Some(sample) = samples.next().await {
        let Some((pull, backlog, age, parked)) = sample else { continue };
        let labels = SubscriberNames::of(&pull.meta).labels();
        ages.extend(age.map(|age| (pull.meta.key(), age)));
        all_parked.extend(parked.map(|parked| (labels.clone(), gauge(parked))));
        backlogs.push((labels, gauge(backlog)));
    }
    *metrics.backlog.lock() = backlogs;
    *metrics.backlog_ages.lock() = ages;
    *metrics.parked_now.lock() = all_parked;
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
    let samples = counts.into_iter().map(|(namespace, count)| (vec![("namespace", namespace.to_owned())], count));
    *metrics.orphaned_topics.lock() = samples.collect();
    *known = orphans;
}

fn gauge(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}
