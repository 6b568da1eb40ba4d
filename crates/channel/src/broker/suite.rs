//! The tests that every broker passes. A broker's own tests name them with [`every_broker`].

use std::{
    any::Any,
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use futures::TryStreamExt;
use tokio::time::{sleep, timeout};

use super::{Broker, Message, Receiver, contents::Standing};
use crate::{
    api::GoogleAccess,
    model::{
        event::{Event, fingerprint::Fingerprint, sample},
        storage::{
            broker::{Admission, BrokerError, BrokerSubscription, BrokerTopic, Published, SubscriptionSettings},
            parked,
        },
    },
};

/// The size that a bounded broker's topics must have in these tests.
pub(super) const TOPIC_LIMIT: u64 = 1024 * 1024;
/// The same for all topics together, where that is limited.
pub(super) const TOTAL_LIMIT: u64 = 4 * TOPIC_LIMIT;
const DEADLINE: Duration = Duration::from_mins(1);

/// Makes a test of each named function. The expression gives a fresh [`Fixture`], and may await.
macro_rules! cases {
    ($fixture:expr; $($case:ident),+ $(,)?) => {$(
        #[tokio::test]
        async fn $case() {
            $crate::broker::suite::$case(&$fixture).await;
        }
    )+};
}

/// The tests for any broker.
macro_rules! every_broker {
    ($fixture:expr) => {
        $crate::broker::suite::cases!($fixture;
            provisioning_and_deleting_can_be_repeated,
            what_does_not_exist_is_reported_as_missing,
            every_subscription_gets_each_later_event_even_with_a_repeated_id,
            events_come_out_as_they_went_in,
            a_dropped_receipt_redelivers_and_an_acknowledged_one_does_not,
            a_held_message_stays_leased_past_the_ack_deadline,
            receivers_of_one_subscription_share_its_messages,
            changing_the_settings_keeps_the_backlog,
            a_receiver_ends_when_its_subscription_is_deleted,
            a_topic_made_again_gets_its_subscriptions_made_again,
        );
    };
}

/// The tests for a broker that limits each topic to [`TOPIC_LIMIT`], and names topics itself.
macro_rules! bounded_broker {
    ($fixture:expr) => {
        $crate::broker::suite::cases!($fixture;
            a_full_topic_refuses_events_keeps_those_it_has_and_stops_no_other,
            a_topics_own_limit_can_only_lower_the_brokers,
            deleting_a_dead_subscription_frees_the_topic,
            an_event_that_can_never_fit_is_too_large,
            namespaces_do_not_share_topics_whatever_their_ids,
            a_repeat_is_left_out_once_the_first_is_stored_and_until_its_window_ends,
            a_full_topic_takes_a_replacement_for_each_event_and_only_a_few_more,
            a_leased_event_can_be_read_again,
            a_topics_subscriptions_are_listed,
            browsing_shows_who_waits_for_each_event_and_takes_none,
            what_an_ending_receiver_gives_back_comes_before_the_ack_deadline,
            // Pub/Sub promises this too, but its emulator puts what is given back behind newer messages.
            an_ordered_receiver_begins_with_what_the_last_one_gave_back,
            the_age_of_a_backlog_is_that_of_its_own_oldest_event,
        );
    };
}

/// The tests for a bounded broker that also limits all topics together, to [`TOTAL_LIMIT`].
macro_rules! broker_with_a_total {
    ($fixture:expr) => {
        $crate::broker::suite::cases!($fixture;
            a_namespace_that_fills_the_total_leaves_each_other_a_floor,
            a_full_total_lets_each_waiting_event_be_parked,
            a_full_total_lets_each_waiting_event_be_replaced_in_another_topic,
        );
    };
}

/// The tests for a broker that can replay.
macro_rules! replaying_broker {
    ($fixture:expr) => {
        $crate::broker::suite::cases!($fixture;
            a_seek_repeats_what_was_kept_for_one_subscription_and_skips_no_waiting_event,
            kept_events_make_space_and_end_with_their_window,
        );
    };
}

pub(super) use {bounded_broker, broker_with_a_total, cases, every_broker, replaying_broker};

/// A broker to test, and what its topics and subscriptions need.
pub(super) struct Fixture {
    pub broker: Box<dyn Broker>,
    pub access: GoogleAccess,
    /// With the shortest deadline that the broker takes.
    pub settings: SubscriptionSettings,
    kept: Box<dyn Any>,
}

impl Fixture {
    /// `server` is kept until the test ends.
    pub(super) fn new(broker: impl Broker + 'static, server: impl Any) -> Self {
        let (ack_deadline, retention) = (Duration::from_secs(3), Duration::from_hours(1));
        Self {
            broker: Box::new(broker),
            access: GoogleAccess::default(),
            settings: SubscriptionSettings { ack_deadline, retention, ..SubscriptionSettings::default() },
            kept: Box::new(server),
        }
    }

    /// Also keeps `server` until the test ends.
    pub(super) fn keeping(self, server: impl Any) -> Self {
        Self { kept: Box::new((self.kept, server)), ..self }
    }

    pub(super) fn topic(&self, id: &str) -> BrokerTopic {
        BrokerTopic {
            namespace: "tests".to_owned(),
            id: id.to_owned(),
            owner: "1234".to_owned(),
            access: self.access.clone(),
            ..BrokerTopic::default()
        }
    }

    /// A subscription to a new topic.
    pub(super) async fn subscribed(&self, topic: &str) -> BrokerSubscription {
        self.subscribe(&self.topic(topic), &format!("{topic}-reader")).await
    }

    pub(super) async fn subscribe(&self, topic: &BrokerTopic, id: &str) -> BrokerSubscription {
        self.broker.ensure_topic(topic, true).await.unwrap();
        let subscription = BrokerSubscription { topic: topic.clone(), id: id.to_owned() };
        assert!(self.broker.ensure_subscription(&subscription, self.settings).await.unwrap().created);
        subscription
    }

    pub(super) async fn publish(&self, topic: &BrokerTopic, ids: &[&str]) {
        for id in ids {
            self.broker.publish(topic, &sample(id, b"data")).await.unwrap();
        }
    }

    /// Publishes an event, unless it is a repeat within the topic's window.
    pub(super) async fn publish_once(&self, topic: &BrokerTopic, event: &Event) -> Result<Published, BrokerError> {
        let admission = Admission::Unique(Fingerprint::of(event, "").unwrap(), topic.deduplication_window.unwrap());
        self.broker.publish_as(topic, event, admission).await
    }

    pub(super) async fn receive(&self, subscription: &BrokerSubscription) -> Box<dyn Receiver> {
        self.broker.receive(subscription, self.settings).await.unwrap()
    }

    /// Stores a copy of each of `count` events in `topic`, and then acknowledges it.
    async fn replace(&self, subscription: &BrokerSubscription, count: u64, topic: &BrokerTopic) {
        let mut receiver = self.receive(subscription).await;
        for _ in 0..count {
            let Message { event, receipt, .. } = next(&mut receiver).await;
            let event = event.unwrap();
            until("it is stored", async || self.broker.publish_as(topic, &event, Admission::Replacement).await.is_ok())
                .await;
            receipt.ack();
        }
    }

    /// Publishes numbered events until the topic is full, and returns their ids.
    pub(super) async fn fill(&self, topic: &BrokerTopic) -> Vec<String> {
        let mut accepted = Vec::new();
        loop {
            let id = format!("{:03}", accepted.len());
            match self.broker.publish(topic, &sample(&id, &vec![0; 20_000])).await {
                Ok(()) => accepted.push(id),
                Err(BrokerError::Full) => return accepted,
                Err(error) => panic!("{error}"),
            }
            assert!(accepted.len() < 100, "the topic has no limit");
        }
    }
}

pub(super) async fn next(receiver: &mut Box<dyn Receiver>) -> Message {
    timeout(DEADLINE, receiver.next()).await.expect("no message came").unwrap()
}

fn id(message: &Message) -> String {
    message.event.as_ref().unwrap().attribute("id").unwrap()
}

/// Acknowledges `count` messages, and returns their ids in order of id.
pub(super) async fn take(receiver: &mut Box<dyn Receiver>, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    for _ in 0..count {
        let message = next(receiver).await;
        ids.push(id(&message));
        message.receipt.ack();
    }
    ids.sort();
    ids
}

pub(super) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(DEADLINE, poll).await.expect(what);
}

async fn assert_silent_past_the_ack_deadline(fixture: &Fixture, receiver: &mut Box<dyn Receiver>) {
    if let Ok(message) = timeout(fixture.settings.ack_deadline * 3 / 2, receiver.next()).await {
        panic!("{} was delivered again", id(&message.unwrap()));
    }
}

pub(super) async fn provisioning_and_deleting_can_be_repeated(fixture: &Fixture) {
    let (broker, topic) = (&fixture.broker, fixture.topic("orders"));
    assert!(broker.ensure_topic(&topic, true).await.unwrap().created);
    assert!(!broker.ensure_topic(&topic, true).await.unwrap().created);
    assert!(!broker.ensure_topic(&topic, false).await.unwrap().created);
    let subscription = fixture.subscribe(&topic, "reader").await;
    assert!(!broker.ensure_subscription(&subscription, fixture.settings).await.unwrap().created);

    for _ in 0..2 {
        assert_eq!(broker.delete_subscription(&subscription).await, Ok(()));
        assert_eq!(broker.delete_topic(&topic).await, Ok(()));
    }
    assert_eq!(broker.ensure_topic(&topic, false).await, Err(BrokerError::TopicMissing));
}

pub(super) async fn what_does_not_exist_is_reported_as_missing(fixture: &Fixture) {
    let (broker, topic) = (&fixture.broker, fixture.topic("absent"));
    let subscription = BrokerSubscription { topic: topic.clone(), id: "reader".to_owned() };
    assert_eq!(broker.ensure_topic(&topic, false).await, Err(BrokerError::TopicMissing));
    assert_eq!(broker.publish(&topic, &sample("1", b"")).await, Err(BrokerError::TopicMissing));
    assert_eq!(broker.ensure_subscription(&subscription, fixture.settings).await, Err(BrokerError::TopicMissing));
    assert_eq!(broker.check_subscription(&subscription).await, Err(BrokerError::SubscriptionMissing));
    let read = async { broker.receive(&subscription, fixture.settings).await?.next().await };
    assert_eq!(timeout(DEADLINE, read).await.unwrap().err(), Some(BrokerError::SubscriptionMissing));
}

pub(super) async fn every_subscription_gets_each_later_event_even_with_a_repeated_id(fixture: &Fixture) {
    let early = fixture.subscribed("orders").await;
    fixture.publish(&early.topic, &["1"]).await;
    let late = fixture.subscribe(&early.topic, "late").await;
    fixture.publish(&early.topic, &["2", "2", "3"]).await;

    assert_eq!(take(&mut fixture.receive(&late).await, 3).await, ["2", "2", "3"]);
    assert_eq!(take(&mut fixture.receive(&early).await, 4).await, ["1", "2", "2", "3"]);
}

pub(super) async fn events_come_out_as_they_went_in(fixture: &Fixture) {
    let binary = [
        ("ce-specversion", "0.3"),
        ("ce-id", "a:b"),
        ("ce-source", "/100% sure"),
        ("ce-type", "caf%C3%A9"),
        ("ce-time", "2020-01-02T03:04:05.000+02:00"),
        ("ce-subject", "größe"),
        ("ce-blank", ""),
        ("content-type", "application/octet-stream; v=1"),
        ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
    ];
    let structured = [("content-type", "application/cloudevents+json"), ("baggage", "a=1")];
    let envelope = br#"{"specversion":"1.0","id":"1","source":"/s","type":"t","n":7,"data":{"b":1.10,"a":1e400}}"#;
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;

    for (headers, body) in [(&binary[..], &b"\0\xff\r\n"[..]), (&binary[..4], b""), (&structured, envelope)] {
        let sent = Event::new(headers.iter().map(|&(name, value)| (name, value.as_bytes())), body).unwrap();
        let before = SystemTime::now() - Duration::from_secs(1);
        fixture.broker.publish(&subscription.topic, &sent).await.unwrap();

        let message = next(&mut receiver).await;
        let arrived = message.event.unwrap();
        assert_eq!(arrived.headers().collect::<BTreeSet<_>>(), sent.headers().collect());
        assert_eq!((arrived.format(), arrived.body()), (sent.format(), sent.body()));
        assert!((before..=SystemTime::now()).contains(&message.published));
        message.receipt.ack();
    }
}

pub(super) async fn a_dropped_receipt_redelivers_and_an_acknowledged_one_does_not(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;
    fixture.publish(&subscription.topic, &["1"]).await;

    drop(next(&mut receiver).await);

    assert_eq!(take(&mut receiver, 1).await, ["1"]);
    assert_silent_past_the_ack_deadline(fixture, &mut receiver).await;
}

pub(super) async fn a_held_message_stays_leased_past_the_ack_deadline(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;
    fixture.publish(&subscription.topic, &["1"]).await;

    let held = next(&mut receiver).await;

    assert_silent_past_the_ack_deadline(fixture, &mut receiver).await;
    fixture.publish(&subscription.topic, &["2"]).await;
    assert_eq!(take(&mut receiver, 1).await, ["2"], "a held message must not block later ones");
    drop(held);
}

pub(super) async fn receivers_of_one_subscription_share_its_messages(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let (mut first, mut second) = (fixture.receive(&subscription).await, fixture.receive(&subscription).await);
    let ids: Vec<_> = (0..300).map(|number| format!("{number:03}")).collect();
    fixture.publish(&subscription.topic, &ids.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let mut seen = Vec::new();
    while seen.len() < ids.len() {
        let message = tokio::select! { message = next(&mut first) => message, message = next(&mut second) => message };
        seen.push(id(&message));
        message.receipt.ack();
    }
    seen.sort();
    assert_eq!(seen, ids);
}

pub(super) async fn changing_the_settings_keeps_the_backlog(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    fixture.publish(&subscription.topic, &["1"]).await;

    let settings = SubscriptionSettings { ack_deadline: Duration::from_mins(2), ..fixture.settings };
    assert!(!fixture.broker.ensure_subscription(&subscription, settings).await.unwrap().created);

    assert_eq!(take(&mut fixture.receive(&subscription).await, 1).await, ["1"]);
}

pub(super) async fn a_receiver_ends_when_its_subscription_is_deleted(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;
    fixture.publish(&subscription.topic, &["1"]).await;
    take(&mut receiver, 1).await;

    fixture.broker.delete_subscription(&subscription).await.unwrap();

    assert_eq!(timeout(DEADLINE, receiver.next()).await.unwrap().err(), Some(BrokerError::SubscriptionMissing));
}

pub(super) async fn a_topic_made_again_gets_its_subscriptions_made_again(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    fixture.broker.delete_topic(&subscription.topic).await.unwrap();

    assert_eq!(fixture.broker.check_subscription(&subscription).await, Err(BrokerError::SubscriptionMissing));

    fixture.subscribe(&subscription.topic, &subscription.id).await;

    assert_eq!(fixture.broker.check_subscription(&subscription).await, Ok(()));
    fixture.publish(&subscription.topic, &["1"]).await;
    assert_eq!(take(&mut fixture.receive(&subscription).await, 1).await, ["1"]);
}

pub(super) async fn a_full_topic_refuses_events_keeps_those_it_has_and_stops_no_other(fixture: &Fixture) {
    let (broker, full, other) = (&fixture.broker, fixture.subscribed("full").await, fixture.subscribed("other").await);

    let accepted = fixture.fill(&full.topic).await;

    let usage = broker.usage(&full.topic).await.unwrap();
    assert!(usage.limit == TOPIC_LIMIT && (TOPIC_LIMIT * 9 / 10..=TOPIC_LIMIT).contains(&usage.used), "{usage:?}");
    assert_eq!(broker.backlog(&full).await, Some(accepted.len() as u64));
    fixture.publish(&other.topic, &["1"]).await;
    assert_eq!(take(&mut fixture.receive(&full).await, accepted.len()).await, accepted);
    until("the topic empties", async || broker.usage(&full.topic).await.unwrap().used == 0).await;
    assert_eq!(broker.backlog(&full).await, Some(0));
}

/// Fills the total from one namespace, and returns the subscription of the first of its topics.
async fn fill_the_total(fixture: &Fixture) -> BrokerSubscription {
    let first = fixture.subscribed("dead").await;
    fixture.fill(&first.topic).await;
    let mut accepted = Vec::new();
    for name in ["a", "b", "c"] {
        accepted = fixture.fill(&fixture.subscribed(name).await.topic).await;
    }
    assert!(accepted.len() < 40, "the last topic reached its own limit");
    let total = fixture.broker.total_usage().await.unwrap();
    assert!(total.limit == TOTAL_LIMIT && total.reaches(87) && !total.reaches(88), "{total:?}");
    first
}

pub(super) async fn a_namespace_that_fills_the_total_leaves_each_other_a_floor(fixture: &Fixture) {
    fill_the_total(fixture).await;
    let publish = async |namespace: &str, id| {
        let topic = BrokerTopic { namespace: namespace.to_owned(), ..fixture.topic(id) };
        fixture.subscribe(&topic, "reader").await;
        fixture.broker.publish(&topic, &sample("1", &vec![0; 100_000])).await
    };

    assert_eq!(publish("tests", "empty").await, Err(BrokerError::Full));
    assert_eq!(publish("second", "orders").await, Ok(()));
    assert_eq!(publish("second", "over-its-floor").await, Err(BrokerError::Full));
    assert_eq!(publish("third", "orders").await, Ok(()));
}

pub(super) async fn a_full_total_lets_each_waiting_event_be_parked(fixture: &Fixture) {
    let (broker, subscription) = (&fixture.broker, fill_the_total(fixture).await);
    let parked = parked::subscription(&subscription);
    fixture.subscribe(&parked.topic, &parked.id).await;
    let (waiting, mut receiver) = (broker.backlog(&subscription).await.unwrap(), fixture.receive(&subscription).await);

    for _ in 0..waiting {
        let message = next(&mut receiver).await;
        assert_eq!(broker.publish(&parked.topic, &message.event.unwrap()).await, Ok(()));
        message.receipt.ack();
    }

    assert_eq!(broker.backlog(&parked).await, Some(waiting));
}

pub(super) async fn a_full_total_lets_each_waiting_event_be_replaced_in_another_topic(fixture: &Fixture) {
    let (subscription, replies) = (fill_the_total(fixture).await, fixture.subscribed("replies").await);
    let waiting = fixture.broker.backlog(&subscription).await.unwrap();
    fixture.replace(&subscription, waiting, &replies.topic).await;
    assert_eq!(fixture.broker.backlog(&replies).await, Some(waiting));
}

pub(super) async fn a_full_topic_takes_a_replacement_for_each_event_and_only_a_few_more(fixture: &Fixture) {
    let (broker, subscription) = (&fixture.broker, fixture.subscribed("orders").await);
    let (topic, event) = (&subscription.topic, sample("more", &vec![0; 20_000]));
    let waiting = fixture.fill(topic).await.len() as u64;

    fixture.replace(&subscription, waiting, topic).await;

    until("each is replaced", async || broker.backlog(&subscription).await == Some(waiting)).await;
    assert_eq!(broker.publish(topic, &event).await, Err(BrokerError::Full));
    let mut more = 0;
    while broker.publish_as(topic, &event, Admission::Replacement).await.is_ok() {
        more += 1;
        assert!(more <= waiting / 4 + 1, "replacements have no limit");
    }
}

pub(super) async fn a_topics_own_limit_can_only_lower_the_brokers(fixture: &Fixture) {
    let topic = fixture.subscribed("orders").await.topic;
    let limited = |max_size| BrokerTopic { max_size: Some(max_size), ..topic.clone() };

    assert_eq!(fixture.fill(&limited(110_000)).await.len(), 5);
    assert_eq!(fixture.broker.usage(&limited(110_000)).await.unwrap().limit, 110_000);

    assert!(fixture.fill(&limited(TOPIC_LIMIT * 2)).await.len() > 40);
    let usage = fixture.broker.usage(&limited(TOPIC_LIMIT * 2)).await.unwrap();
    assert!(usage.limit == TOPIC_LIMIT && usage.used <= TOPIC_LIMIT, "{usage:?}");
}

pub(super) async fn deleting_a_dead_subscription_frees_the_topic(fixture: &Fixture) {
    let dead = fixture.subscribed("orders").await;
    fixture.fill(&dead.topic).await;

    fixture.broker.delete_subscription(&dead).await.unwrap();

    until("the topic empties", async || fixture.broker.usage(&dead.topic).await.unwrap().used == 0).await;
}

pub(super) async fn an_event_that_can_never_fit_is_too_large(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let event = sample("1", &vec![0; usize::try_from(TOPIC_LIMIT).unwrap()]);
    assert_eq!(fixture.broker.publish(&subscription.topic, &event).await, Err(BrokerError::TooLarge));
    fixture.publish(&subscription.topic, &["2"]).await;
}

pub(super) async fn namespaces_do_not_share_topics_whatever_their_ids(fixture: &Fixture) {
    let names = [("a", "b.c"), ("a-b", "c"), ("a", "b-c"), ("z", "b.c"), ("a", "B.C"), ("a", "> * \r\n/")];
    let mut subscriptions = Vec::new();
    for (namespace, id) in names {
        let topic = BrokerTopic { namespace: namespace.to_owned(), ..fixture.topic(id) };
        subscriptions.push(fixture.subscribe(&topic, "reader").await);
    }
    for (number, subscription) in subscriptions.iter().enumerate() {
        fixture.publish(&subscription.topic, &[&number.to_string()]).await;
    }
    for (number, subscription) in subscriptions.iter().enumerate() {
        assert_eq!(take(&mut fixture.receive(subscription).await, 1).await, [number.to_string()]);
    }
}

pub(super) async fn a_repeat_is_left_out_once_the_first_is_stored_and_until_its_window_ends(fixture: &Fixture) {
    let topic =
        |id, seconds| BrokerTopic { deduplication_window: Some(Duration::from_secs(seconds)), ..fixture.topic(id) };
    let (long, short, event) = (topic("long", 3600), topic("short", 1), sample("1", &vec![0; 20_000]));
    let subscription = fixture.subscribe(&long, "reader").await;
    let full = BrokerTopic { max_size: Some(30_000), ..long.clone() };
    fixture.fill(&full).await;
    assert_eq!(fixture.publish_once(&full, &event).await, Err(BrokerError::Full));

    assert_eq!(fixture.publish_once(&long, &event).await, Ok(Published::Stored));
    assert_eq!(take(&mut fixture.receive(&subscription).await, 2).await, ["000", "1"]);
    until("the topic empties", async || fixture.broker.usage(&long).await.unwrap().used == 0).await;
    assert_eq!(fixture.publish_once(&long, &event).await, Ok(Published::Duplicate));
    assert_eq!(fixture.broker.backlog(&subscription).await, Some(0));

    fixture.subscribe(&short, "reader").await;
    assert_eq!(fixture.publish_once(&short, &event).await, Ok(Published::Stored));
    until("the window ends", async || fixture.publish_once(&short, &event).await == Ok(Published::Stored)).await;
}

pub(super) async fn a_leased_event_can_be_read_again(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    let headers = [
        ("ce-specversion", "1.0"),
        ("ce-id", "a:b"),
        ("ce-source", "größe"),
        ("ce-type", "t"),
        ("ce-blank", ""),
        ("content-type", "a/b"),
    ];
    let sent = Event::new(headers.map(|(name, value)| (name, value.as_bytes())), &vec![0xff; 1_000_000]).unwrap();
    fixture.broker.publish(&subscription.topic, &sent).await.unwrap();
    let mut receipt = next(&mut fixture.receive(&subscription).await).await.receipt;

    assert!(receipt.can_reread());
    let again = receipt.reread().await.unwrap().unwrap();

    assert_eq!(again.headers().collect::<BTreeSet<_>>(), sent.headers().collect());
    assert!(again.body() == sent.body());
}

pub(super) async fn a_topics_subscriptions_are_listed(fixture: &Fixture) {
    let (subscription, _other) = (fixture.subscribed("orders").await, fixture.subscribed("other").await);
    assert_eq!(fixture.broker.list_subscriptions(&subscription.topic).await, Ok(vec![subscription.id]));
}

pub(super) async fn an_ordered_receiver_begins_with_what_the_last_one_gave_back(fixture: &Fixture) {
    let (broker, settings) = (&fixture.broker, SubscriptionSettings { ordered: true, ..fixture.settings });
    let subscription = fixture.subscribed("orders").await;
    let topic = subscription.topic.clone();
    fixture.publish(&topic, &["1", "2", "3"]).await;

    let mut first = broker.receive(&subscription, settings).await.unwrap();
    let [one, two, three] = [next(&mut first).await, next(&mut first).await, next(&mut first).await];
    drop((first, two, one, three));
    fixture.publish(&topic, &["4"]).await;

    let (mut second, mut first_arrivals) = (broker.receive(&subscription, settings).await.unwrap(), Vec::new());
    while first_arrivals.len() < 4 {
        first_arrivals.extend(take(&mut second, 1).await.pop().filter(|id| !first_arrivals.contains(id)));
    }
    assert_eq!(first_arrivals, ["1", "2", "3", "4"]);
}

pub(super) async fn the_age_of_a_backlog_is_that_of_its_own_oldest_event(fixture: &Fixture) {
    let early = fixture.subscribed("orders").await;
    fixture.publish(&early.topic, &["1"]).await;
    let (between, late) = (SystemTime::now(), fixture.subscribe(&early.topic, "late").await);
    assert_eq!(fixture.broker.oldest(&late).await, None);

    fixture.publish(&early.topic, &["2"]).await;
    assert!(fixture.broker.oldest(&early).await.unwrap() <= between);
    assert!(fixture.broker.oldest(&late).await.unwrap() >= between);
}

impl Fixture {
    fn topic_with_window(&self, window: Duration) -> BrokerTopic {
        BrokerTopic { replay_window: Some(window), ..self.topic("orders") }
    }

    /// Acknowledges a subscription's whole backlog, which must be of `count` events, and returns their ids.
    async fn drain(&self, subscription: &BrokerSubscription, count: usize) -> Vec<String> {
        let ids = take(&mut self.receive(subscription).await, count).await;
        until("the backlog is empty", async || self.broker.backlog(subscription).await == Some(0)).await;
        ids
    }
}

pub(super) async fn a_seek_repeats_what_was_kept_for_one_subscription_and_skips_no_waiting_event(fixture: &Fixture) {
    let topic = fixture.topic_with_window(Duration::from_hours(1));
    let (done, behind) = (fixture.subscribe(&topic, "done").await, fixture.subscribe(&topic, "behind").await);
    fixture.publish(&topic, &["1"]).await;
    let between = SystemTime::now();
    fixture.publish(&topic, &["2", "3"]).await;
    fixture.drain(&done, 3).await;

    fixture.broker.seek(&behind, between).await.unwrap();
    assert_eq!(fixture.broker.backlog(&done).await, Some(0));
    assert_eq!(fixture.drain(&behind, 3).await, ["1", "2", "3"]);

    fixture.broker.seek(&done, between).await.unwrap();
    assert!(!fixture.broker.ensure_subscription(&done, fixture.settings).await.unwrap().created);
    assert_eq!(fixture.drain(&done, 2).await, ["2", "3"]);
    let mut listed = fixture.broker.list_subscriptions(&topic).await.unwrap();
    listed.sort();
    assert_eq!(listed, ["behind", "done"]);
}

pub(super) async fn kept_events_make_space_and_end_with_their_window(fixture: &Fixture) {
    let (broker, topic) = (&fixture.broker, fixture.topic_with_window(Duration::from_hours(1)));
    let subscription = fixture.subscribe(&topic, "reader").await;
    let (start, mut receiver) = (SystemTime::now(), fixture.receive(&subscription).await);
    for number in 100..160 {
        let event = sample(&number.to_string(), &vec![0; 50_000]);
        until("there is space", async || broker.publish(&topic, &event).await.is_ok()).await;
        take(&mut receiver, 1).await;
    }
    until("the backlog is empty", async || broker.backlog(&subscription).await == Some(0)).await;
    drop(receiver);

    broker.seek(&subscription, start).await.unwrap();
    let kept = usize::try_from(broker.backlog(&subscription).await.unwrap()).unwrap();
    assert!((3..21).contains(&kept), "{kept} events were kept");
    assert_eq!(fixture.drain(&subscription, kept).await.last().unwrap(), "159");

    broker.ensure_topic(&fixture.topic_with_window(Duration::from_nanos(1)), true).await.unwrap();
    until("nothing is kept", async || {
        broker.seek(&subscription, start).await.unwrap();
        let left = usize::try_from(broker.backlog(&subscription).await.unwrap()).unwrap();
        fixture.drain(&subscription, left).await.is_empty()
    })
    .await;
}

pub(super) async fn browsing_shows_who_waits_for_each_event_and_takes_none(fixture: &Fixture) {
    let (broker, fast) = (&fixture.broker, fixture.subscribed("orders").await);
    let slow = fixture.subscribe(&fast.topic, "slow").await;
    fixture.publish(&fast.topic, &["1", "2", "3"]).await;
    let mut receiver = fixture.receive(&fast).await;
    let _held = next(&mut receiver).await;
    take(&mut receiver, 2).await;
    let late = fixture.subscribe(&fast.topic, "late").await;
    fixture.publish(&fast.topic, &["4"]).await;

    until("each subscription has its own waiting events", async || {
        let contents = broker.browse(&fast.topic).await.unwrap().pop().unwrap();
        let events: Vec<_> = contents.events.try_collect().await.unwrap();
        let waiting = [&fast, &slow, &late].map(|subscription| {
            let waits = |position| contents.cursors[&subscription.id].standing(position) != Standing::Acknowledged;
            let waiting = events.iter().filter(|stored| waits(stored.position));
            waiting.map(|stored| stored.event.as_ref().unwrap().attribute("id").unwrap()).collect::<String>()
        });
        waiting == ["14", "1234", "4"]
    })
    .await;
    assert_eq!(broker.list_subscriptions(&fast.topic).await.unwrap().len(), 3);
    assert_eq!(take(&mut fixture.receive(&slow).await, 4).await, ["1", "2", "3", "4"]);
    assert_eq!(broker.browse(&fixture.topic("missing")).await.err(), Some(BrokerError::TopicMissing));
}

pub(super) async fn what_an_ending_receiver_gives_back_comes_before_the_ack_deadline(fixture: &Fixture) {
    let subscription = fixture.subscribed("orders").await;
    // The wait for a message ends long before this.
    let settings = SubscriptionSettings { ack_deadline: DEADLINE * 5, ..fixture.settings };
    fixture.broker.ensure_subscription(&subscription, settings).await.unwrap();
    fixture.publish(&subscription.topic, &["1", "2", "3"]).await;
    for _ in 0..10 {
        let mut receiver = fixture.broker.receive(&subscription, settings).await.unwrap();
        drop([next(&mut receiver).await, next(&mut receiver).await, next(&mut receiver).await]);
    }
}
