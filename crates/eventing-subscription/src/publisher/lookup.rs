//! Asks the API server for the channels of some topics, since a replica's cache can be behind.
//!
//! One task makes all the reads, at a bounded rate, and each read serves every request that was
//! waiting when it began. An answer is thus never older than its query.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use reconcile_core::{
    Ignored,
    runtime::{Cache, Tasks},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};

use super::reply::Problem;
use crate::{
    api::knative::{Channel, KnativeStatus},
    model::metadata,
    topic::{Topic, subject},
};

const READ_INTERVAL: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// The most topics in one query. A read takes queries until it has as many, so its label selector has under twice
/// that. More would make the URL too long for some proxies.
const MAX_TOPICS_PER_QUERY: usize = 32;
const MAX_WAITING: usize = 4096;

type Answer = Result<Vec<Arc<Channel>>, Problem>;
type Query = (Vec<Topic>, oneshot::Sender<Answer>);

pub(super) struct Lookup(mpsc::Sender<Query>);

impl Lookup {
    pub(super) fn start(tasks: &Tasks, channels: Cache<Ignored, KnativeStatus>) -> Self {
        let (sender, queries) = mpsc::channel(MAX_WAITING);
        tasks.spawn("channel look-up", answer_all(queries, channels));
        Self(sender)
    }

    /// The channels of all spellings of the canonical `topics`, as of some moment after this call.
    pub(super) async fn channels(&self, topics: BTreeSet<Topic>) -> Answer {
        let busy = || Problem::unavailable("too many events are waiting for a channel to be looked up");
        let mut channels = Vec::new();
        for topics in Vec::from_iter(topics).chunks(MAX_TOPICS_PER_QUERY) {
            let (sender, answer) = oneshot::channel();
            self.0.try_send((topics.to_vec(), sender)).map_err(|_| busy())?;
            channels.extend(answer.await.map_err(|_| busy())??);
        }
        Ok(channels)
    }
}

async fn answer_all(mut queries: mpsc::Receiver<Query>, channels: Cache<Ignored, KnativeStatus>) {
    while let Some(first) = queries.recv().await {
        let (mut taken, mut all_topics) = (Vec::new(), BTreeSet::new());
        let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queries.try_recv().ok()));
        for (topics, waiter) in waiting.filter(|(_, waiter)| !waiter.is_closed()) {
            all_topics.extend(topics.iter().cloned());
            taken.push((topics, waiter));
            if all_topics.len() >= MAX_TOPICS_PER_QUERY {
                break;
            }
        }
        if taken.is_empty() {
            continue;
        }

        let next_read = Instant::now() + READ_INTERVAL;
        let found = read(&channels, all_topics.iter()).await;
        for (topics, waiter) in taken {
            let answer = found.as_ref().map(|found| topics.iter().filter_map(|it| found.get(it)).flatten().cloned());
            // The producer may have hung up.
            let _ = waiter.send(answer.map(Iterator::collect).map_err(Problem::clone));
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
            found.entry(subject::canonical(&topic)).or_default().push(Arc::new(channel));
        }
    }
    Ok(found)
}
