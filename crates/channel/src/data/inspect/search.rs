//! Searches all that the broker holds for some subscribers: first their parked events, and then their channel.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    io,
    time::{Duration, Instant, SystemTime},
};

use futures::TryStreamExt;
use tokio::{task::coop::consume_budget, time::timeout};

use super::{
    answering::Answering,
    overview::timestamp,
    protocol::{Answer, Delivery, EventState, FoundEvent, Query, WholeEvent},
    scope::{Member, Scope},
};
use crate::{
    broker::{
        Message,
        contents::{Contents, Cursor, Standing, StoredEvent},
    },
    data::dispatch::Subscribers,
    model::{
        delivery::scheduler::Attempts,
        event::{Attributes, Event, Format, InvalidEvent, filter::Filters},
        storage::{
            broker::{BrokerError, BrokerSubscription},
            parked::{self, Note},
            placement,
        },
    },
    state::State,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long Pub/Sub must send nothing for its parked events to count as all read, and how many are read at most.
const SILENCE: Duration = Duration::from_secs(3);
const MAX_RECEIVED: usize = 10_000;
/// Stands for when an event was stored, if its parked copy does not say, as those of 0.2 do not.
const ANY_TIME: SystemTime = SystemTime::UNIX_EPOCH;

#[derive(Debug, thiserror::Error)]
enum SearchError {
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Client(#[from] io::Error),
}

pub(super) struct Search<'a> {
    state: &'a State,
    subscribers: &'a Subscribers,
    query: &'a Query,
    filters: Filters,
    out: &'a mut Answering,
    searched: u64,
    unreadable: u64,
    undecided: u64,
    reported: Instant,
    hasher: RandomState,
    /// A hash of each parked event that has been found, alone and with its subscriber. The channel may hold it too.
    parked: HashSet<u64>,
}

/// One subscriber's view of its channel.
struct Reader<'a> {
    member: &'a Member,
    cursor: &'a Cursor,
    filters: Filters,
    attempts: HashMap<u64, Attempts>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        state: &'a State,
        subscribers: &'a Subscribers,
        query: &'a Query,
        out: &'a mut Answering,
    ) -> Result<Self, String> {
        let (filters, reported) = (Filters::of(&query.filters)?, Instant::now());
        let (hasher, parked) = Default::default();
        Ok(Self {
            state,
            subscribers,
            query,
            filters,
            out,
            searched: 0,
            unreadable: 0,
            undecided: 0,
            reported,
            hasher,
            parked,
        })
    }

    pub(super) async fn run(mut self, scopes: &[Scope]) -> io::Result<()> {
        let only_parked = self.query.states == [EventState::Parked];
        for scope in scopes {
            for member in &scope.members {
                let result = self.parked_of(member).await;
                self.report_failure(result, &format!("the parked events of {}", member.name)).await?;
            }
            if !only_parked {
                let result = self.channel_of(scope).await;
                self.report_failure(result, &format!("the events of {}", scope.channel.meta.key())).await?;
            }
            self.parked.clear();
        }
        let skipped = [
            (self.unreadable, "messages that are damaged, or are no events"),
            (self.undecided, "events for which the filter could not be evaluated"),
        ];
        for (count, what) in skipped.into_iter().filter(|&(count, _)| count > 0) {
            self.out.send(&Answer::Unsearched(format!("{count} {what}"))).await?;
        }
        self.out.send(&Answer::Progress(self.searched)).await
    }

    async fn report_failure(&mut self, result: Result<(), SearchError>, part: &str) -> io::Result<()> {
        match result {
            Ok(()) | Err(SearchError::Broker(BrokerError::TopicMissing)) => Ok(()),
            Err(SearchError::Broker(error)) => self.out.send(&Answer::Unsearched(format!("{part}: {error}"))).await,
            Err(SearchError::Client(error)) => Err(error),
        }
    }

    async fn parked_of(&mut self, member: &Member) -> Result<(), SearchError> {
        let Some(subscription) = member.subscription.as_ref().map(parked::subscription) else { return Ok(()) };
        if !self.state.broker.kind().is_bounded() {
            return self.receive_parked(member, &subscription).await;
        }
        for Contents { cursors, mut events } in self.state.broker.browse(&subscription.topic).await? {
            let Some(cursor) = cursors.get(&subscription.id) else { continue };
            while let Some(StoredEvent { position, published, event }) = events.try_next().await? {
                if cursor.standing(position) != Standing::Acknowledged {
                    self.visit_parked(member, event, published).await?;
                }
            }
        }
        Ok(())
    }

    /// Pub/Sub shows messages only to a receiver. They are all given back.
    async fn receive_parked(&mut self, member: &Member, from: &BrokerSubscription) -> Result<(), SearchError> {
        if self.state.broker.check_subscription(from).await == Err(BrokerError::SubscriptionMissing) {
            return Ok(());
        }
        let reading = timeout(SILENCE, self.subscribers.lock_for_reading(from)).await;
        let _reading = reading.map_err(|_| BrokerError::Unavailable("a redrive is under way".to_owned()))?;
        let (mut receiver, mut receipts) = (self.state.broker.receive(from, parked::settings()).await?, Vec::new());
        while let Ok(message) = timeout(SILENCE, receiver.next()).await {
            let Message { event, published, receipt } = message?;
            receipts.push(receipt);
            self.visit_parked(member, event, published).await?;
            if receipts.len() == MAX_RECEIVED {
                break;
            }
        }
        let count = receipts.len();
        Err(BrokerError::Refused(format!("any after the first {count}, as Pub/Sub may hold later ones back")).into())
    }

    async fn visit_parked(
        &mut self,
        member: &Member,
        event: Result<Event, InvalidEvent>,
        parked_at: SystemTime,
    ) -> io::Result<()> {
        let Some(event) = self.selected(event).await? else { return Ok(()) };
        let Note { cause, answer, stored } = Note::of(&event, parked_at);
        let identity = parked::identity(&self.hasher, &event, if stored == parked_at { ANY_TIME } else { stored });
        let is_new = self.parked.insert(identity);
        self.parked.insert(self.hasher.hash_one((identity, &member.uid)));
        let delivery = Delivery {
            subscriber: member.name.clone(),
            state: EventState::Parked,
            parked_at: timestamp(parked_at),
            answer: String::from_utf8_lossy(&answer).into_owned(),
            cause,
            ..Delivery::default()
        };
        self.send(&event, stored, vec![delivery], is_new).await
    }

    async fn channel_of(&mut self, Scope { channel, members }: &Scope) -> Result<(), SearchError> {
        let (broker, topic) = (&self.state.broker, placement::topic_of_channel(channel));
        for Contents { cursors, mut events } in broker.browse(&topic).await? {
            let readers: Vec<_> = members.iter().filter_map(|member| self.reader(member, &cursors)).collect();
            while let Some(StoredEvent { position, published, event }) = events.try_next().await? {
                let is_waiting = |reader: &Reader| reader.cursor.standing(position) != Standing::Acknowledged;
                let is_held = topic.replay_window.is_some() || readers.iter().any(is_waiting);
                if is_held && let Some(event) = self.selected(event).await? {
                    let identities = [published, ANY_TIME].map(|time| parked::identity(&self.hasher, &event, time));
                    let is_parked =
                        |uid| identities.iter().any(|it| self.parked.contains(&self.hasher.hash_one((it, uid))));
                    let others = readers.iter().filter(|reader| is_waiting(reader) || !is_parked(&reader.member.uid));
                    let deliveries = others.map(|reader| reader.delivery(position, &event)).collect();
                    let was_sent =
                        self.query.wants(EventState::Parked) && identities.iter().any(|it| self.parked.contains(it));
                    self.send(&event, published, deliveries, !was_sent).await?;
                }
            }
        }
        if !broker.kind().is_bounded() {
            return Err(BrokerError::Refused("Pub/Sub does not show those that wait".to_owned()).into());
        }
        Ok(())
    }

    fn reader<'m>(&self, member: &'m Member, cursors: &'m HashMap<String, Cursor>) -> Option<Reader<'m>> {
        let pull = member.pull.as_deref();
        let filters = pull.and_then(|pull| Filters::of(&self.state.options_of(pull).filters?).ok());
        Some(Reader {
            member,
            cursor: cursors.get(&member.subscription.as_ref()?.id)?,
            filters: filters.unwrap_or_default(),
            attempts: pull.map(|pull| self.subscribers.attempts(&pull.meta.key())).unwrap_or_default(),
        })
    }

    /// Counts a message, and returns its event if that passes the query's filters.
    async fn selected(&mut self, event: Result<Event, InvalidEvent>) -> io::Result<Option<Event>> {
        self.searched += 1;
        self.unreadable += u64::from(event.is_err());
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            self.out.send(&Answer::Progress(self.searched)).await?;
            self.reported = Instant::now();
        }
        let passes = event.as_ref().map_or(Ok(false), |event| self.filters.evaluate(event));
        self.undecided += u64::from(passes.is_err());
        consume_budget().await;
        Ok(event.ok().filter(|_| passes == Ok(true)))
    }

    async fn send(
        &mut self,
        event: &Event,
        stored: SystemTime,
        mut deliveries: Vec<Delivery>,
        is_new: bool,
    ) -> io::Result<()> {
        let stored = timestamp(stored).unwrap_or_default();
        deliveries.retain(|delivery| self.query.wants(delivery.state));
        if deliveries.is_empty() || self.query.since.is_some_and(|since| stored < since) {
            return Ok(());
        }
        let attributes = Attributes::of(event);
        let [id, source, type_, subject] = ["id", "source", "type", "subject"]
            .map(|name| format!("{:.256}", attributes.get(name).unwrap_or_default()));
        let body = |format| String::from_utf8_lossy(event.in_format(format).body()).into_owned();
        let whole = (is_new && self.query.wants_whole_events)
            .then(|| WholeEvent { json: body(Format::Structured), data: body(Format::Binary) });
        let found = FoundEvent { stored, id, source, type_, subject, deliveries, whole };
        self.out.send(&Answer::Event(Box::new(found))).await
    }
}

impl Reader<'_> {
    fn delivery(&self, position: u64, event: &Event) -> Delivery {
        let (state, saved) = match self.cursor.standing(position) {
            _ if self.filters.evaluate(event) == Ok(false) => (EventState::Filtered, None),
            Standing::Waiting(saved) => (EventState::Waiting, saved),
            Standing::Uncertain => (EventState::Uncertain, None),
            Standing::Acknowledged => (EventState::Finished, None),
        };
        let saved = saved.map(|saved| Attempts { failed: saved.retries.waits, due: None });
        let Attempts { failed, due } = self.attempts.get(&position).copied().or(saved).unwrap_or_default();
        let subscriber = self.member.name.clone();
        Delivery { subscriber, state, attempts: failed, due: due.and_then(timestamp), ..Delivery::default() }
    }
}
