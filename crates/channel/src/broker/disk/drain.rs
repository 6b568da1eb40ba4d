//! The way from the disk to another broker.
//!
//! New events go to that broker. Each subscription first gets what waits for it on the disk, so nothing is copied, no
//! subscriber gets another's backlog, and the order holds.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::bail;
use async_trait::async_trait;
use prometheus_client::metrics::gauge::Gauge;
use reconcile_core::service::Service;
use tokio::time::sleep;
use tracing::info;

use super::{DiskArgs, DiskBroker, queue::Reader, store::FILE_NAME, view::View};
use crate::{
    broker::{Broker, Message, Receiver, contents::Contents},
    model::{
        event::Event,
        storage::{
            broker::{
                Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published, Running,
                SubscriptionSettings, TopicName, Usage,
            },
            parked,
        },
    },
};

const POLL: Duration = Duration::from_secs(1);

pub(crate) struct DrainingBroker {
    pub(super) disk: DiskBroker,
    pub(super) target: Arc<dyn Broker>,
}

impl DrainingBroker {
    pub(crate) async fn start(service: &Service, args: &DiskArgs, target: Arc<dyn Broker>) -> anyhow::Result<Self> {
        if matches!(target.kind(), BrokerKind::Memory | BrokerKind::Disk) {
            bail!("--disk-drain needs --broker=nats or --broker=pubsub");
        }
        // An empty store in the wrong place would look drained.
        let path = args.directory()?;
        if !path.join(FILE_NAME).exists() {
            bail!("--disk-drain finds no {FILE_NAME} in --disk-path {}", path.display());
        }
        let disk = DiskBroker::open(args).await?;
        let help = "Deliveries that still wait on the disk that is being drained";
        let left = service.metrics().register("channel_disk_events_left", help, Gauge::default());
        left.set(events_left(&disk.view));
        service.tasks().spawn("disk drain", report(Arc::clone(&disk.view), left));
        Ok(Self { disk, target })
    }

    fn has_events_on_disk(&self, subscription: &BrokerSubscription) -> bool {
        self.disk.view.queue(subscription).is_some_and(|queue| queue.backlog() > 0)
    }
}

fn events_left(view: &View) -> i64 {
    view.backlogs().iter().map(|(.., events)| events).sum::<u64>().try_into().unwrap_or(i64::MAX)
}

async fn report(view: Arc<View>, left: Gauge) {
    for (TopicName { namespace, id: topic }, subscription, events) in view.backlogs() {
        info!(namespace, topic, subscription, events, "events wait on the disk");
    }
    while left.get() > 0 {
        sleep(POLL).await;
        left.set(events_left(&view));
    }
    info!("the disk is drained");
    std::future::pending::<()>().await;
}

#[async_trait]
impl Broker for DrainingBroker {
    fn kind(&self) -> BrokerKind {
        self.target.kind()
    }

    fn running(&self) -> Running {
        Running { kind: self.kind(), drains_disk: true }
    }

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        self.target.ensure_topic(topic, create).await
    }

    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        self.target.delete_topic(topic).await?;
        self.disk.delete_topic(topic).await
    }

    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        self.target.ensure_subscription(subscription, settings).await
    }

    async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.target.delete_subscription(subscription).await?;
        self.disk.delete_subscription(subscription).await
    }

    async fn publish_as(
        &self,
        topic: &BrokerTopic,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError> {
        // Parked events on the disk make their subscription look present, so nobody else makes it on the target.
        if parked::owner_of(&topic.id).is_some() {
            let parked = BrokerSubscription { topic: topic.clone(), id: topic.id.clone() };
            if self.disk.view.queue(&parked).is_some() && self.target.check_subscription(&parked).await.is_err() {
                self.target.ensure_topic(topic, true).await?;
                self.target.ensure_subscription(&parked, parked::settings()).await?;
            }
        }
        self.target.publish_as(topic, event, admission).await
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        let Some(disk) = self.disk.reader(subscription) else {
            return self.target.receive(subscription, settings).await;
        };
        let (target, subscription) = (Arc::clone(&self.target), subscription.clone());
        Ok(Box::new(DiskFirst { disk, target, subscription, settings, receiver: None }))
    }

    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        if parked::owner_of(&subscription.topic.id).is_some() && self.has_events_on_disk(subscription) {
            return Ok(());
        }
        self.target.check_subscription(subscription).await
    }

    async fn list_topics(&self) -> Result<Vec<TopicName>, BrokerError> {
        let mut topics = HashSet::<_>::from_iter(self.target.list_topics().await?);
        topics.extend(self.disk.view.backlogs().into_iter().map(|(topic, ..)| topic));
        Ok(topics.into_iter().collect())
    }

    async fn list_subscriptions(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        let mut ids = BTreeSet::from_iter(self.disk.list_subscriptions(topic).await.unwrap_or_default());
        ids.retain(|id| self.has_events_on_disk(&BrokerSubscription { topic: topic.clone(), id: id.clone() }));
        match self.target.list_subscriptions(topic).await {
            Err(BrokerError::TopicMissing) if !ids.is_empty() => {}
            on_target => ids.extend(on_target?),
        }
        Ok(ids.into_iter().collect())
    }

    async fn usage(&self, topic: &BrokerTopic) -> Option<Usage> {
        self.target.usage(topic).await
    }

    async fn total_usage(&self) -> Option<Usage> {
        self.target.total_usage().await
    }

    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64> {
        let on_disk = self.disk.backlog(subscription).await.filter(|&events| events > 0);
        self.target.backlog(subscription).await.into_iter().chain(on_disk).reduce(u64::saturating_add)
    }

    async fn oldest(&self, subscription: &BrokerSubscription) -> Option<SystemTime> {
        match self.disk.oldest(subscription).await {
            None => self.target.oldest(subscription).await,
            on_disk => on_disk,
        }
    }

    async fn browse(&self, topic: &BrokerTopic) -> Result<Vec<Contents>, BrokerError> {
        match (self.disk.browse(topic).await, self.target.browse(topic).await) {
            (Err(BrokerError::TopicMissing), parts) | (parts, Err(BrokerError::TopicMissing)) => parts,
            (on_disk, on_target) => Ok(on_disk?.into_iter().chain(on_target?).collect()),
        }
    }

    async fn seek(&self, subscription: &BrokerSubscription, to: SystemTime) -> Result<(), BrokerError> {
        self.target.seek(subscription, to).await
    }

    async fn close(&self) {
        tokio::join!(self.target.close(), self.disk.close());
    }
}

struct DiskFirst {
    disk: Arc<Reader>,
    target: Arc<dyn Broker>,
    subscription: BrokerSubscription,
    settings: SubscriptionSettings,
    /// The receiver on `target`. It is opened when the disk has no more, so that it leases nothing before.
    receiver: Option<Box<dyn Receiver>>,
}

#[async_trait]
impl Receiver for DiskFirst {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        loop {
            let returned = self.disk.queue.changed.notified();
            if let Some(message) = self.disk.try_next().await? {
                return Ok(message);
            }
            let from_target = async {
                let receiver = match &mut self.receiver {
                    Some(receiver) => receiver,
                    closed => closed.insert(self.target.receive(&self.subscription, self.settings).await?),
                };
                receiver.next().await
            };
            let result = tokio::select! {
                biased;
                () = returned => continue,
                result = from_target => result,
            };
            // A subscription that only the disk has, such as one of parked events, exists until its last lease ends.
            let is_missing = matches!(result, Err(BrokerError::SubscriptionMissing | BrokerError::TopicMissing));
            if !is_missing || self.disk.queue.backlog() == 0 {
                return result;
            }
            self.receiver = None;
            sleep(POLL).await;
        }
    }
}
