//! The durable embedded broker: one file, for one process.
//!
//! ```text
//! publish, ack --> inbox --> writer --> catalog --> store
//!                              |--> view: topics, and a queue for each subscription
//!                              `--> cache <-- queue <-- receive
//! ```
//!
//! An event is stored once for its topic, under a sequence. A subscription is a position among those sequences, and a
//! list of the events before it that are still pending. Leases exist in memory only.

mod args;
mod cache;
mod catalog;
mod drain;
mod error;
mod format;
mod inbox;
mod queue;
mod store;
#[cfg(test)]
mod tests;
mod topic;
mod view;
mod volume;
mod window;
mod writer;

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use anyhow::anyhow;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tracing::info;

pub(crate) use self::{args::DiskArgs, drain::DrainingBroker};
use self::{
    cache::ChunkCache,
    error::DiskError,
    inbox::{Inbox, Request},
    queue::Reader,
    store::{Opener, Store},
    view::View,
    volume::Volume,
    writer::Writer,
};
use super::{Broker, Receiver, limits::Limits};
use crate::model::{
    event::Event,
    storage::broker::{
        BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, SubscriptionSettings, TopicName, Usage,
    },
};

/// How long to wait for the lock. The successor of a deleted pod starts while that one is still stopping.
const LOCK_WAIT: Duration = Duration::from_secs(15);
const LOCK_POLL: Duration = Duration::from_millis(100);

pub(crate) struct DiskBroker {
    limits: Limits,
    inbox: Arc<Inbox>,
    cache: Arc<ChunkCache>,
    view: Arc<View>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl DiskBroker {
    pub(crate) async fn open(args: &DiskArgs) -> anyhow::Result<Self> {
        let path = args.directory()?;
        let limits = Limits { topic: args.channel_size, total: args.total_size };
        let start = async || {
            let path = path.clone();
            let started = spawn_blocking(move || Self::start(&path, limits, store::plain_file())).await;
            started.unwrap_or_else(|error| Err(DiskError::Io(error.into())))
        };
        let (mut result, deadline) = (start().await, Instant::now() + LOCK_WAIT);
        if matches!(result, Err(DiskError::Locked)) {
            info!(path = %path.display(), "waiting for another process to release the directory");
        }
        while matches!(result, Err(DiskError::Locked)) && Instant::now() < deadline {
            sleep(LOCK_POLL).await;
            result = start().await;
        }
        result.map_err(|error| anyhow!("cannot use --disk-path {}: {error}", path.display()))
    }

    fn start(directory: &Path, limits: Limits, opener: Opener) -> Result<Self, DiskError> {
        let (volume, store) = (Volume::lock(directory)?, Arc::new(Store::new(directory, opener)));
        let (inbox, view) = (Arc::default(), Arc::default());
        let cache = Arc::new(ChunkCache::new(Arc::clone(&store)));
        let writer = Writer::open(volume, store, Arc::clone(&inbox), Arc::clone(&cache), Arc::clone(&view))?;
        let writer = thread::Builder::new().name("disk-writer".to_owned()).spawn(|| writer.run())?;
        Ok(Self { limits, inbox, cache, view, writer: Mutex::new(Some(writer)) })
    }

    fn reader(&self, subscription: &BrokerSubscription) -> Option<Arc<Reader>> {
        let queue = self.view.queue(subscription)?;
        Some(Arc::new(Reader { queue, cache: Arc::clone(&self.cache), inbox: Arc::clone(&self.inbox) }))
    }
}

#[async_trait]
impl Broker for DiskBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::Disk
    }

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        let created = match self.view.with_topic(topic, |stored| stored.window) {
            Some(window) if !create || window == topic.replay_window => false,
            None if !create => return Err(BrokerError::TopicMissing),
            _ => self.inbox.request(Request::EnsureTopic(topic.into(), topic.replay_window)).await?,
        };
        Ok(Provisioned { created, project: None })
    }

    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        self.inbox.request(Request::DeleteTopic(topic.into())).await.map(drop)
    }

    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        _: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        let BrokerSubscription { topic, id } = subscription;
        let created = self.view.queue(subscription).is_none()
            && self.inbox.request(Request::Subscribe(topic.into(), id.clone())).await?;
        Ok(Provisioned { created, project: None })
    }

    async fn delete_subscription(
        &self,
        BrokerSubscription { topic, id }: &BrokerSubscription,
    ) -> Result<(), BrokerError> {
        self.inbox.request(Request::Unsubscribe(topic.into(), id.clone())).await.map(drop)
    }

    async fn publish(&self, topic: &BrokerTopic, event: &Event) -> Result<(), BrokerError> {
        let limits = Limits { topic: topic.limit(self.limits.topic), ..self.limits };
        let topic = self.view.with_topic(topic, |topic| topic.number).ok_or(BrokerError::TopicMissing)?;
        self.inbox.request(Request::Publish { topic, limits, event: event.clone() }).await.map(drop)
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        _: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        Ok(Box::new(self.reader(subscription).ok_or(BrokerError::SubscriptionMissing)?))
    }

    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.view.queue(subscription).map(drop).ok_or(BrokerError::SubscriptionMissing)
    }

    async fn list_topics(&self) -> Result<Vec<TopicName>, BrokerError> {
        Ok(self.view.topic_names())
    }

    async fn list_subscriptions(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        self.view.with_topic(topic, |topic| topic.queues.keys().cloned().collect()).ok_or(BrokerError::TopicMissing)
    }

    async fn usage(&self, topic: &BrokerTopic) -> Option<Usage> {
        let limit = topic.limit(self.limits.topic);
        self.view.with_topic(topic, |topic| Usage { used: topic.bytes, limit })
    }

    async fn total_usage(&self) -> Option<Usage> {
        Some(Usage { used: self.view.total_bytes(), limit: self.limits.total })
    }

    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64> {
        self.view.queue(subscription).map(|queue| queue.backlog())
    }

    async fn oldest(&self, subscription: &BrokerSubscription) -> Option<SystemTime> {
        let first = self.view.queue(subscription)?.first_waiting()?;
        Some(self.cache.event(first).await.ok()??.published)
    }

    async fn seek(
        &self,
        BrokerSubscription { topic, id }: &BrokerSubscription,
        to: SystemTime,
    ) -> Result<(), BrokerError> {
        self.inbox.request(Request::Seek(topic.into(), id.clone(), to)).await.map(drop)
    }

    async fn close(&self) {
        self.inbox.close();
        let writer = self.writer.lock().take();
        // The writer logs its own failures.
        let _ = spawn_blocking(|| writer.map(JoinHandle::join)).await;
    }
}

impl Drop for DiskBroker {
    fn drop(&mut self) {
        self.inbox.close();
    }
}
