//! Samples how much the broker holds.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::{context::Context, metrics::child_labels};
use crate::{model::placement::BrokerObject, state::State};

/// How many questions the broker is asked at once.
const SAMPLING_CONCURRENCY: usize = 8;

/// Keeps the backlog and storage gauges up to date. A scrape never waits for the broker.
pub(crate) async fn sample_backlog(context: Arc<Context>, filled: impl Future<Output = ()>, interval: Duration) {
    let (State { caches, broker, .. }, metrics) = (&*context.state, &context.metrics);
    let count = |value: u64| usize::try_from(value).unwrap_or(usize::MAX);
    filled.await;
    loop {
        let usages = stream::iter(caches.topics.all()).map(|topic| async move {
            let usage = broker.usage(&topic.provisioned(broker.kind())?).await?;
            let labels = child_labels("topic", &topic.meta);
            Some(((labels.clone(), count(usage.used)), (labels, count(usage.limit))))
        });
        let usages: Vec<_> = usages.buffered(SAMPLING_CONCURRENCY).collect().await;
        (*metrics.storage_used.lock(), *metrics.storage_limit.lock()) = usages.into_iter().flatten().unzip();

        let backlogs = stream::iter(caches.pull_subscriptions.all()).map(|pull| async move {
            let backlog = broker.backlog(&pull.provisioned(broker.kind())?).await?;
            Some((child_labels("subscription", &pull.meta), count(backlog)))
        });
        let backlogs: Vec<_> = backlogs.buffered(SAMPLING_CONCURRENCY).collect().await;
        *metrics.backlog.lock() = backlogs.into_iter().flatten().collect();
        sleep(interval).await;
    }
}
