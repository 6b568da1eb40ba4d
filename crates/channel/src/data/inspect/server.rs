//! The controller's side. It changes nothing.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use reconcile_core::{Key, condition::ConditionStatus};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::{
    Request,
    report::{ParkedEvent, Report, SubscriberReport, SubscriberState},
};
use crate::{
    api::{ChannelObject, Health, PullSubscriptionObject, Subscriber},
    broker::Message,
    data::dispatch::Subscribers,
    model::{
        delivery::failing::Failing,
        storage::{
            backlogs,
            broker::{BrokerError, BrokerSubscription},
            child::SubscriberNames,
            parked, placement,
        },
    },
    state::State,
};

const MAX_REQUEST_BYTES: u64 = 4096;
const DEADLINE: Duration = Duration::from_secs(30);
/// How many subscribers the broker is asked about at once.
const CONCURRENCY: usize = 8;
/// How long a broker must send nothing for a list of parked events to end early.
const SILENCE: Duration = Duration::from_secs(3);

pub(crate) struct Server {
    listener: UnixListener,
    state: Arc<State>,
    subscribers: Subscribers,
}

impl Server {
    /// Listens at `path`, for this user alone.
    pub(crate) fn bind(path: &Path, state: &Arc<State>, subscribers: Subscribers) -> anyhow::Result<Self> {
        let bind = || {
            // A container that is restarted finds its old socket in the pod's volume.
            if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener = bind().with_context(|| format!("cannot listen at --inspect-socket {}", path.display()))?;
        Ok(Self { listener, state: Arc::clone(state), subscribers })
    }

    /// Answers one connection at a time, for ever.
    pub(crate) async fn serve(self) {
        loop {
            match self.listener.accept().await {
                // A client that hangs up or stalls loses only its own answer.
                Ok((stream, _)) => drop(timeout(DEADLINE * 2, Box::pin(self.answer(stream))).await),
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
    }

    async fn answer(&self, mut stream: UnixStream) -> io::Result<()> {
        let mut request = Vec::new();
        (&mut stream).take(MAX_REQUEST_BYTES).read_to_end(&mut request).await?;
        let report = timeout(DEADLINE, self.report(serde_json::from_slice(&request)?)).await.unwrap_or_else(|_| {
            Err("the broker did not answer in time; parked events cannot be listed during a redrive".to_owned())
        });
        stream.write_all(&serde_json::to_vec(&report)?).await
    }

    async fn report(&self, Request { namespace, channel, parked }: Request) -> Result<Report, String> {
        let key = Key::namespaced(&namespace, &channel);
        let channel = self.state.caches.channels.get(&key).ok_or_else(|| format!("there is no Channel {key}"))?;
        let entries = channel.spec.as_ref().map_err(|error| format!("{key} is not valid: {error}"))?.all_subscribers();
        let Some((name, limit)) = parked else {
            let reports: Vec<_> = entries.iter().map(|entry| self.subscriber(&channel, entry)).collect();
            return Ok(Report::Subscribers(stream::iter(reports).buffered(CONCURRENCY).collect().await));
        };
        let entry = entries.iter().find(|entry| entry.display_name() == name || entry.uid == name);
        let entry = entry.ok_or_else(|| format!("{key} has no subscriber {name}"))?;
        let Some(subscription) = subscription_of(&channel, entry) else { return Ok(Report::Parked(Vec::new())) };
        match self.parked_events(&parked::subscription(&subscription), limit).await {
            Ok(events) => Ok(Report::Parked(events)),
            Err(BrokerError::SubscriptionMissing) => Ok(Report::Parked(Vec::new())),
            Err(error) => Err(format!("cannot read the parked events: {error}")),
        }
    }

    async fn subscriber(&self, channel: &ChannelObject, entry: &Subscriber) -> SubscriberReport {
        let State { caches, broker, .. } = &*self.state;
        let mut report = SubscriberReport { name: entry.display_name().to_owned(), ..SubscriberReport::default() };
        if let Some(subscription) = subscription_of(channel, entry) {
            report.backlog = broker.backlog(&subscription).await;
            report.parked = self.state.parked_count(&subscription).await;
            report.oldest = broker.oldest(&subscription).await.and_then(timestamp);
            if let Some(pull) = caches.readers_of(&subscription).first() {
                self.add_dispatch(&mut report, pull);
            }
        }
        let status = channel.status.subscribers.iter().find(|status| status.uid == entry.uid);
        if let Some(status) = status.filter(|status| status.ready != ConditionStatus::True) {
            (report.state, report.last_failure_time) = (SubscriberState::NotReady, None);
            report.last_failure = Some(status.message.clone());
        }
        report
    }

    /// Adds what this replica's dispatcher has seen, or else what another has reported.
    fn add_dispatch(&self, report: &mut SubscriberReport, pull: &PullSubscriptionObject) {
        let (key, reported) = (pull.meta.key(), Failing::of(&pull.meta));
        report.oldest = report.oldest.into_iter().chain(self.subscribers.oldest(&key).and_then(timestamp)).min();
        report.dropped = self.state.drops.total(&SubscriberNames::of(&pull.meta));
        let is_paused = self.state.options_of(pull).paused == Some(true);
        report.state = match reported {
            _ if is_paused => SubscriberState::Paused,
            Some(_) => SubscriberState::Failing,
            None if report.parked > Some(0) || Health::of(&pull.status.conditions).all_delivered.is_err() => {
                SubscriberState::Incomplete
            }
            None => SubscriberState::Delivering,
        };
        (report.last_failure_time, report.last_failure) = match self.subscribers.last_failure(&key) {
            Some((time, cause)) => (timestamp(time), Some(cause)),
            None => (
                None,
                reported.map(|(Failing::Requests(cause) | Failing::Destination(cause) | Failing::Pulls(cause))| cause),
            ),
        };
    }

    /// Reads the first parked events, and gives them all back.
    async fn parked_events(&self, parked: &BrokerSubscription, limit: usize) -> Result<Vec<ParkedEvent>, BrokerError> {
        let broker = &self.state.broker;
        let reading = timeout(SILENCE, self.subscribers.lock_for_reading(parked)).await;
        let _reading = reading.map_err(|_| BrokerError::Unavailable("a redrive is under way".to_owned()))?;
        let mut receiver = broker.receive(parked, parked::settings()).await?;
        let count = broker.backlog(parked).await.and_then(|count| count.try_into().ok()).unwrap_or(limit).min(limit);
        let (mut events, mut receipts) = (Vec::new(), Vec::new());
        while receipts.len() < count
            && let Ok(message) = timeout(SILENCE, receiver.next()).await
        {
            let Message { event, published, receipt } = message?;
            receipts.push(receipt);
            let Ok(event) = event else { continue };
            let attribute = |name| format!("{:.256}", event.attribute(name).unwrap_or_default());
            events.push(ParkedEvent {
                parked_at: timestamp(published).unwrap_or_default(),
                id: attribute("id"),
                source: attribute("source"),
                type_: attribute("type"),
                cause: parked::cause(&event).unwrap_or_default().to_owned(),
            });
        }
        Ok(events)
    }
}

/// The subscription of a Channel's entry, once it has one.
fn subscription_of(channel: &ChannelObject, entry: &Subscriber) -> Option<BrokerSubscription> {
    let backlog = backlogs::of(channel).remove(&entry.uid)?;
    Some(placement::subscription(placement::topic_of_channel(channel), &backlog.id))
}

fn timestamp(time: SystemTime) -> Option<Timestamp> {
    time.try_into().ok()
}
