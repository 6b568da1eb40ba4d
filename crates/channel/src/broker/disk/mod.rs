//! The durable embedded broker: one file and its journal, for one process.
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
mod backend;
mod browse;
mod cache;
mod catalog;
mod changes;
mod drain;
mod error;
mod fingerprints;
mod format;
mod inbox;
mod journal;
mod pages;
mod queue;
mod salvage;
mod store;
#[cfg(test)]
mod tests;
mod topic;
mod transaction;
mod view;
mod volume;
mod window;
mod writer;

use std::{
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    thread::{self, JoinHandle},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

pub(crate) use self::{args::DiskArgs, drain::DrainingBroker, salvage::SalvageArgs};
use self::{
    backend::{Opener, plain_file},
    cache::ChunkCache,
    error::DiskError,
    inbox::{Inbox, Request},
    journal::JOURNAL_NAME,
    queue::Reader,
    store::{FILE_NAME, Store},
    view::View,
    volume::Volume,
    writer::Writer,
};
use super::{Broker, Receiver, Sieve, contents::Contents, limits::Limits};
use crate::model::{
    event::Event,
    storage::broker::{
        Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published,
        SubscriptionSettings, TopicName, Usage,
    },
};

/// The limits that the flags set.
#[derive(Clone, Copy)]
struct Sizes {
    topic: u64,
    /// Without it, the total follows from the size of the volume.
    total: Option<u64>,
}

pub(crate) struct DiskBroker {
    sizes: Sizes,
    inbox: Arc<Inbox>,
    cache: Arc<ChunkCache>,
    view: Arc<View>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl DiskBroker {
    pub(crate) async fn open(args: &DiskArgs) -> anyhow::Result<Self> {
        let path = args.directory()?;
        let sizes = Sizes { topic: args.channel_size, total: args.total_size };
        let open = async {
            let volume = Volume::wait_for_lock(&path).await?;
            // A drain stores nothing.
            if !args.drain {
                check_total(sizes.total, volume.size()?)?;
            }
            anyhow::Ok(spawn_blocking(move || Self::start(volume, sizes, plain_file())).await??)
        };
        open.await.with_context(|| format!("cannot use --disk-path {}", path.display()))
    }

    fn start(volume: Volume, sizes: Sizes, opener: Opener) -> Result<Self, DiskError> {
        let store =
            Arc::new(Store::new(volume.directory.join(FILE_NAME), Some(volume.directory.join(JOURNAL_NAME)), opener));
        let (inbox, view) = (Arc::default(), Arc::default());
        let cache = Arc::new(ChunkCache::new(Arc::clone(&store)));
        let writer = Writer::open(volume, store, Arc::clone(&inbox), Arc::clone(&cache), Arc::clone(&view))?;
        let writer = thread::Builder::new().name("disk-writer".to_owned()).spawn(|| writer.run())?;
        Ok(Self { sizes, inbox, cache, view, writer: Mutex::new(Some(writer)) })
    }

    fn total_limit(&self) -> u64 {
        self.sizes.total.unwrap_or_else(|| volume::default_total(self.view.volume_bytes.load(Relaxed)))
    }

    fn limits(&self, topic: &BrokerTopic) -> Limits {
        Limits { topic: topic.limit(self.sizes.topic), total: self.total_limit() }
    }

    fn reader(&self, subscription: &BrokerSubscription) -> Option<Arc<Reader>> {
        let queue = self.view.queue(subscription)?;
        Some(Arc::new(Reader { queue, cache: Arc::clone(&self.cache), inbox: Arc::clone(&self.inbox) }))
    }
}

/// Checks that the volume can hold the total. A file system that has no fixed size reports 0.
fn check_total(total: Option<u64>, volume_bytes: u64) -> anyhow::Result<()> {
    let largest = volume::largest_total(volume_bytes);
    match total {
        None => ensure!(volume_bytes > 0, "its volume does not tell its size; set --disk-total-size"),
        Some(total) => ensure!(
            total <= largest || volume_bytes == 0,
            "its volume of {}Mi holds at most {}Mi of events; lower --disk-total-size or leave it out, or grow the volume",
            volume_bytes >> 20,
            largest >> 20,
        ),
    }
    Ok(())
}

#[async_trait]
impl Broker for DiskBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::Disk
    }

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        self.view.fault().map_or(Ok(()), Err)?;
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

    async fn publish_as(
        &self,
        topic: &BrokerTopic,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError> {
        let limits = self.limits(topic);
        let topic = self.view.with_topic(topic, |topic| topic.number).ok_or(BrokerError::TopicMissing)?;
        let is_new = self.inbox.request(Request::Publish { topic, limits, event: event.clone(), admission }).await?;
        Ok(if is_new { Published::Stored } else { Published::Duplicate })
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        _: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        Ok(Box::new(self.reader(subscription).ok_or(BrokerError::SubscriptionMissing)?))
    }

    fn offer_sieve(&self, subscription: &BrokerSubscription, sieve: Weak<Sieve>) {
        self.view.queue(subscription).inspect(|queue| queue.set_sieve(sieve));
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
        let limits = self.limits(topic);
        let limit = limits.topic.min(limits.shared());
        self.view.with_topic(topic, |topic| Usage { used: topic.bytes, limit })
    }

    async fn total_usage(&self) -> Option<Usage> {
        Some(Usage { used: self.view.stored_bytes.load(Relaxed), limit: self.total_limit() })
    }

    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64> {
        self.view.queue(subscription).map(|queue| queue.backlog())
    }

    async fn oldest(&self, subscription: &BrokerSubscription) -> Option<SystemTime> {
        let first = self.view.queue(subscription)?.first_waiting()?;
        Some(self.cache.event(first).await.ok()??.published)
    }

    async fn browse(&self, topic: &BrokerTopic) -> Result<Vec<Contents>, BrokerError> {
        let topic = self.view.with_topic(topic, |topic| topic.number).ok_or(BrokerError::TopicMissing)?;
        Ok(vec![browse::contents(Arc::clone(&self.cache.store), topic).await?])
    }

    async fn seek(
        &self,
        BrokerSubscription { topic, id }: &BrokerSubscription,
        to: SystemTime,
    ) -> Result<(), BrokerError> {
        self.inbox.request(Request::Seek(topic.into(), id.clone(), to)).await.map(drop)
    }

    async fn health_changed(&self) {
        self.view.fault_changed.notified().await;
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
