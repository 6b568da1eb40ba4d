//! Finds the channels that want each event, and posts it to them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use reconcile_core::{
    backoff::Backoff,
    runtime::{Events, Notice},
    service::Service,
};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use super::{
    batch,
    event::Event,
    forward::{Forwarder, SendError},
    lookup::Lookup,
    metrics::RequestMetrics,
    reply::{Problem, PublishOutcome},
    tokens::Tokens,
    variant::Variant,
};
use crate::{
    api::knative::Channel,
    model::{metadata, precedence},
    state::bus::Bus,
    topic::{Topic, subject},
};

/// The deadline of one publish. It is shorter than the default drain at shutdown, so every request gets its answer.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(15);
/// The waits between tries. A channel may be Ready a moment before its ingress knows it, or be amid a restart.
const RETRY: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(2) };
/// No try begins after this, so that the last one's cause is in the answer. A channel on disk is away for an upgrade.
const RETRY_FOR: Duration = Duration::from_secs(14);
/// How many channels one request posts to at once.
const MAX_CONCURRENT_CHANNELS: usize = 16;
/// How many Subscriptions of one topic are warned of another spelling, and how many such topics are remembered.
const MAX_WARNED_SUBSCRIPTIONS: usize = 20;
const MAX_WARNED_TOPICS: usize = 4096;

/// An event with the forms in which it goes out.
pub(super) struct Outgoing {
    pub(super) event: Event,
    pub(super) variants: Vec<Variant>,
}

impl Outgoing {
    /// The sources that it speaks for: its own, and the application that a prefixed type names.
    pub(super) fn sources(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|variant| &variant.sent).chain([&self.event.unversioned]).map(Topic::source)
    }
}

/// The events that go to each topic's channel, in the order of the request, with their positions in it.
type Recipients<'a> = BTreeMap<Arc<Topic>, (Vec<usize>, Vec<Cow<'a, Event>>)>;

pub(super) struct Fanout {
    bus: Arc<Bus>,
    lookup: Lookup,
    forwarder: Forwarder,
    tokens: Tokens,
    metrics: RequestMetrics,
    events: Events,
    warned: Mutex<HashSet<Arc<Topic>>>,
}

impl Fanout {
    pub(super) fn start(service: &Service, bus: &Arc<Bus>, tokens: Tokens, metrics: RequestMetrics) -> Self {
        Self {
            bus: Arc::clone(bus),
            lookup: Lookup::start(service.tasks(), bus.channels.clone()),
            forwarder: Forwarder::default(),
            tokens,
            metrics,
            events: service.events("publisher"),
            warned: Mutex::default(),
        }
    }

    /// Gives, for each event, the first topic whose channel took it. After an error, some channels may have some.
    pub(super) async fn publish(&self, outgoing: &[Outgoing]) -> Result<Vec<Option<Arc<Topic>>>, Problem> {
        let publish = async {
            let mut posts = Vec::new();
            for (topic, (positions, events)) in self.recipients(outgoing).await? {
                posts.push(async move { (self.post_all(&topic, &events).await, topic, positions) });
            }
            // A channel that fails does not cancel the others, whose subscribers should not wait for it.
            let results: Vec<_> = stream::iter(posts).buffered(MAX_CONCURRENT_CHANNELS).collect().await;
            let mut takers = vec![None; outgoing.len()];
            for (outcome, topic, positions) in results {
                if outcome? == PublishOutcome::Published {
                    for position in positions {
                        takers[position].get_or_insert_with(|| Arc::clone(&topic));
                    }
                }
            }
            Ok(takers)
        };
        let late = |_| Problem::unavailable(format!("a channel did not answer within {PUBLISH_TIMEOUT:?}"));
        timeout(PUBLISH_TIMEOUT, publish).await.map_err(late)?
    }

    /// The caches are good enough to send an event, but never to say that nobody wants it.
    async fn recipients<'a>(&self, outgoing: &'a [Outgoing]) -> Result<Recipients<'a>, Problem> {
        let is_in_use = |topic: &Topic| self.bus.channel(topic).is_some() || self.bus.awaits_channel(topic);
        let cached = |key: &Topic| self.bus.aliases.of(key).into_iter().filter(|topic| is_in_use(topic)).collect();
        let mut matches: Vec<_> = outgoing.iter().map(|it| self.matches(&it.variants, cached)).collect();

        let unmatched = outgoing.iter().zip(&matches).filter(|(_, matches)| matches.is_empty());
        let keys = unmatched.flat_map(|(it, _)| &it.variants).map(|variant| variant.key.clone());
        let mut listed = BTreeMap::<_, HashSet<_>>::new();
        for channel in self.lookup.channels(keys.collect()).await? {
            if let Some(topic) = metadata::topic(&channel.meta) {
                listed.entry(subject::canonical(&topic)).or_default().insert(Arc::new(topic));
            }
        }
        for (it, matches) in outgoing.iter().zip(&mut matches).filter(|(_, matches)| matches.is_empty()) {
            *matches = self.matches(&it.variants, |key| listed.get(key).into_iter().flatten().cloned().collect());
        }

        let mut recipients = Recipients::new();
        for (position, (Outgoing { event, .. }, matches)) in outgoing.iter().zip(matches).enumerate() {
            for (variant, topic) in matches {
                if variant.sent != *topic {
                    self.warn_of_spelling(&variant.sent, &topic);
                }
                let (positions, events) = recipients.entry(topic).or_default();
                positions.push(position);
                events.push(variant.of(event));
            }
        }
        Ok(recipients)
    }

    fn matches<'a>(
        &self,
        variants: &'a [Variant],
        spellings_of: impl Fn(&Topic) -> Vec<Arc<Topic>>,
    ) -> Vec<(&'a Variant, Arc<Topic>)> {
        let all = variants.iter().flat_map(|it| spellings_of(&it.key).into_iter().map(move |topic| (it, topic)));
        all.filter(|(variant, topic)| self.bus.settings.lets_through(&variant.sent, topic)).collect()
    }

    /// Says, once for each topic, that it gets events which were `sent` under other names.
    fn warn_of_spelling(&self, sent: &Topic, topic: &Arc<Topic>) {
        let mut warned = self.warned.lock();
        if warned.len() >= MAX_WARNED_TOPICS {
            warned.retain(|topic| self.bus.channel(topic).is_some());
        }
        if !warned.insert(Arc::clone(topic)) {
            return;
        }
        let note = format!("events of {sent} reach the subscribers of {topic}, because the names clean alike");
        warn!("{note}");
        for subscription in self.bus.subscriptions_by_topic.get(&**topic).iter().take(MAX_WARNED_SUBSCRIPTIONS) {
            let regarding = self.bus.subscriptions.reference(&subscription.meta);
            self.events.publish(regarding, Notice::warning("NamesCleanAlike", &note));
        }
    }

    /// Posts several events as one batch if the channel takes that, and else one after the other.
    async fn post_all(&self, topic: &Topic, events: &[Cow<'_, Event>]) -> Result<PublishOutcome, Problem> {
        if events.len() > 1 && self.bus.channel(topic).is_some_and(|it| self.bus.settings.is_quintets(Some(&it))) {
            let (headers, body) = batch::join(events);
            match self.post(topic, &headers, &body).await {
                Err(Problem { status: StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNSUPPORTED_MEDIA_TYPE, .. }) => {}
                result => return result,
            }
        }
        for event in events {
            if self.post(topic, &event.headers, &event.body).await? == PublishOutcome::Ignored {
                return Ok(PublishOutcome::Ignored);
            }
        }
        Ok(PublishOutcome::Published)
    }

    async fn post(&self, topic: &Topic, headers: &HeaderMap, body: &Bytes) -> Result<PublishOutcome, Problem> {
        let (mut retries, last_try) = (0, Instant::now() + RETRY_FOR);
        loop {
            let cached = self.bus.channel(topic).filter(|channel| retries == 0 && ingress(channel).is_ok());
            let channel = match cached {
                Some(channel) => channel,
                None => match self.look_up(topic).await {
                    Ok(Some(channel)) => channel,
                    Ok(None) if !self.bus.awaits_channel(topic) => return Ok(PublishOutcome::Ignored),
                    Ok(None) => return Err(Problem::unavailable(format!("the channel for {topic} is yet to be made"))),
                    // An outage of the API server must not end the retries.
                    Err(problem) if retries > 0 => self.bus.channel(topic).ok_or(problem)?,
                    Err(problem) => return Err(problem),
                },
            };
            let url = ingress(&channel)
                .map_err(|state| Problem::unavailable(format!("channel {} {state}", channel.meta.key())))?;

            let started = Instant::now();
            let sent = self.send(&channel, url, headers, body).await;
            self.metrics.posted(sent.as_ref().err().map(SendError::status), started.elapsed());
            match sent {
                Ok(()) => return Ok(PublishOutcome::Published),
                Err(SendError::Unreachable(_)) if Instant::now() < last_try => {
                    sleep_until(last_try.min(Instant::now() + RETRY.jittered(retries))).await;
                }
                // The cache may not have had the channel's audience yet, or the token may have been outdated.
                Err(SendError::Unauthorized(_)) if retries == 0 => {}
                Err(
                    SendError::Unreachable(problem) | SendError::Unauthorized(problem) | SendError::Refused(problem),
                ) => return Err(problem),
            }
            retries += 1;
        }
    }

    /// Makes one request. It is made even if there is no token for it, as a channel in audit mode takes it.
    async fn send(
        &self,
        channel: &Channel,
        url: &http::Uri,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<(), SendError> {
        let address = channel.status.address.as_deref();
        let ca_certs = address.and_then(|address| address.ca_certs.as_deref());
        let Some(audience) = address.and_then(|address| address.audience.as_deref()) else {
            return self.forwarder.send(url, ca_certs, None, headers, body).await;
        };
        let token = self.tokens.get(&channel.meta.name, audience).await;
        match (self.forwarder.send(url, ca_certs, token.as_ref().ok(), headers, body).await, token) {
            (Err(SendError::Unauthorized(_)), Err(cause)) => {
                Err(SendError::Refused(Problem::unavailable(format!("the channel needs a token: {cause}"))))
            }
            (refused @ Err(SendError::Unauthorized(_)), Ok(_)) => {
                self.tokens.discard(audience);
                refused
            }
            (sent, _) => sent,
        }
    }

    async fn look_up(&self, topic: &Topic) -> Result<Option<Arc<Channel>>, Problem> {
        let spellings = self.lookup.channels([subject::canonical(topic)].into()).await?;
        Ok(precedence::choose(spellings.into_iter().filter(|it| metadata::topic(&it.meta).as_ref() == Some(topic))))
    }
}

/// The URL at which `channel` takes events. Its generation is not checked: that moves with each new subscriber,
/// and the channel's own answer tells whether it has stored the event.
fn ingress(channel: &Channel) -> Result<&http::Uri, String> {
    if channel.meta.is_terminating() { Err("is being deleted".to_owned()) } else { channel.status.ingress() }
}
