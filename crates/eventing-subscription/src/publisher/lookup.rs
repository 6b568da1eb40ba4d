//! Asks the API server for a topic's channel, since a replica's cache can be behind.
//!
//! One task makes all the reads, at a bounded rate, and each read serves every request that was
//! waiting when it began. An answer is thus never older than its query.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use reconcile_core::{Cache, Ignored, service::Tasks};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};

use super::reply::Problem;
use crate::{
    api::knative::{Channel, KnativeStatus},
    metadata, precedence,
    topic::Topic,
};

const READ_INTERVAL: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// The most topics in one label selector. More would make the URL too long for some proxies.
const MAX_TOPICS_PER_READ: usize = 32;
const MAX_WAITING: usize = 4096;

type Answer = Result<Option<Arc<Channel>>, Problem>;
type Query = (Topic, oneshot::Sender<Answer>);

pub(super) struct Lookup(mpsc::Sender<Query>);

impl Lookup {
    pub(super) fn start(tasks: &Tasks, channels: Cache<Ignored, KnativeStatus>) -> Self {
        let (sender, queries) = mpsc::channel(MAX_WAITING);
        tasks.spawn("channel look-up", answer_all(queries, channels));
        Self(sender)
    }

    /// The channel of `topic`, as of some moment after this call.
    pub(super) async fn channel(&self, topic: &Topic) -> Answer {
        let busy = || Problem::unavailable("too many events are waiting for a channel to be looked up");
        let (sender, answer) = oneshot::channel();
        self.0.try_send((topic.clone(), sender)).map_err(|_| busy())?;
        answer.await.map_err(|_| busy())?
    }
}

async fn answer_all(mut queries: mpsc::Receiver<Query>, channels: Cache<Ignored, KnativeStatus>) {
    while let Some(first) = queries.recv().await {
        let mut waiters = BTreeMap::<_, Vec<_>>::new();
        let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queries.try_recv().ok()));
        for (topic, waiter) in waiting.filter(|(_, waiter)| !waiter.is_closed()) {
            waiters.entry(topic).or_default().push(waiter);
            if waiters.len() == MAX_TOPICS_PER_READ {
                break;
            }
        }
        if waiters.is_empty() {
            continue;
        }

        let next_read = Instant::now() + READ_INTERVAL;
        let found = read(&channels, waiters.keys()).await;
        for (topic, waiters) in waiters {
            let candidates = found.as_ref().map(|found| found.get(&topic).into_iter().flatten().cloned());
            let answer = candidates.map(precedence::choose).map_err(Problem::clone);
            for waiter in waiters {
                // The producer may have hung up.
                let _ = waiter.send(answer.clone());
            }
        }
        sleep_until(next_read).await;
    }
}

async fn read(
    channels: &Cache<Ignored, KnativeStatus>,
    topics: impl Iterator<Item = &Topic>,
) -> Result<HashMap<Topic, Vec<Arc<Channel>>>, Problem> {
    let unknown = |cause: &str| Problem::unavailable(format!("cannot tell whether the channel exists: {cause}"));
    let listed = timeout(READ_TIMEOUT, channels.fetch_selected(None, &metadata::selector(topics))).await;
    let listed =
        listed.map_err(|_| unknown("no answer from the API server"))?.map_err(|error| unknown(error.cause()))?;

    let mut found = HashMap::<_, Vec<_>>::new();
    for channel in listed {
        if let Some(topic) = metadata::topic(&channel.meta) {
            found.entry(topic).or_default().push(Arc::new(channel));
        }
    }
    Ok(found)
}
