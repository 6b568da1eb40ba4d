//! Whatever an operator does under load, every accepted event is delivered, dead-lettered or parked, on default values.
//!
//! `QUINTET_OPERATOR_SEED` picks another order of the actions.

use std::{collections::BTreeSet, env, iter::repeat, sync::Arc, time::Duration};

use futures::future::try_join_all;
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{
    CancellationToken, Context, Controller, Launcher, Nats, Result, Sink, ensure, eventually, eventually_within,
};
use tokio::{time::sleep, try_join};

use crate::world::{World, consumers, door, restore, subscription, text};

/// `plain` takes every event. The others reject each tenth, and only `lettered` has a dead-letter sink.
const SUBSCRIBERS: [&str; 3] = ["plain", "lettered", "parking"];
/// How many events are accepted after each half of an action.
const EVENTS_BETWEEN: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Action {
    EditDelivery,
    MistypeUrl,
    MistypeDuration,
    MistypeOptions,
    RecreateSubscription,
    DeletePullSubscription,
    DeleteTopic,
    ReplaceChannel,
    RecreateChannel,
    SubscriberOutage,
    KillPod,
    Restore,
}

const ACTIONS: [Action; 12] = [
    Action::EditDelivery,
    Action::MistypeUrl,
    Action::MistypeDuration,
    Action::MistypeOptions,
    Action::RecreateSubscription,
    Action::DeletePullSubscription,
    Action::DeleteTopic,
    Action::ReplaceChannel,
    Action::RecreateChannel,
    Action::SubscriberOutage,
    Action::KillPod,
    Action::Restore,
];

#[derive(Default)]
struct Tally {
    accepted: BTreeSet<String>,
    /// The events that were taken, each with its path.
    taken: BTreeSet<(String, String)>,
    is_down: bool,
    /// Whether the subscribers have stopped rejecting events.
    is_mended: bool,
}

struct Operator<'a> {
    world: &'a World,
    sink: &'a Sink,
    tally: &'a Mutex<Tally>,
    controller: &'a mut Controller,
}

fn manifest(name: &str, sink: &Sink) -> Value {
    let mut manifest = subscription(name, "orders", sink);
    manifest["spec"]["delivery"] = json!({ "retry": 1000, "backoffDelay": "PT0.2S", "backoffPolicy": "linear" });
    if name == "lettered" {
        manifest["spec"]["delivery"]["deadLetterSink"] = json!({ "uri": format!("{}/dead", sink.url()) });
    }
    manifest
}

impl Operator<'_> {
    async fn let_events_in(&self) -> Result {
        let wanted = self.tally.lock().accepted.len() + EVENTS_BETWEEN;
        eventually(async || {
            (self.tally.lock().accepted.len() >= wanted).then_some(()).context("no events are accepted")
        })
        .await
    }

    /// Makes a slip in a Subscription, and repairs it once it has shown.
    async fn mistype(&self, name: &str, slip: Value) -> Result {
        self.world.subscriptions.patch(name, slip).await?;
        self.world.subscriptions.expect_condition(name, "Ready", "False").await?;
        self.let_events_in().await?;
        let repair = json!({ "metadata": { "annotations": null }, "spec": manifest(name, self.sink)["spec"] });
        self.world.subscriptions.patch(name, repair).await.map(drop)
    }

    async fn act(&mut self, action: Action, name: &str, random: &mut fastrand::Rng) -> Result {
        let World { channels, topics, pulls, subscriptions, .. } = self.world;
        match action {
            Action::EditDelivery => {
                subscriptions
                    .patch(name, json!({ "spec": { "delivery": { "retry": random.u32(1000..2000) } } }))
                    .await?;
            }
            Action::MistypeUrl => {
                self.mistype(name, json!({ "spec": { "subscriber": { "uri": "htp://127.0.0.1" } } })).await?;
            }
            Action::MistypeDuration => {
                self.mistype(name, json!({ "spec": { "delivery": { "backoffDelay": "5" } } })).await?;
            }
            Action::MistypeOptions => {
                self.mistype(
                    name,
                    json!({ "metadata": { "annotations": { "quintet.internal/options": "whenFull: [" } } }),
                )
                .await?;
            }
            Action::RecreateSubscription => {
                subscriptions.delete(name).await?;
                subscriptions.expect_gone(name).await?;
                self.let_events_in().await?;
                subscriptions.create(manifest(name, self.sink)).await?;
            }
            Action::DeletePullSubscription => {
                let child = format!("cre-sub-{}", text(&subscriptions.get(name).await?["metadata"]["uid"])?);
                eventually(async || pulls.delete(&child).await).await?;
            }
            Action::DeleteTopic => eventually(async || topics.delete("cre-orders-chan").await).await?,
            Action::ReplaceChannel => {
                let bare =
                    json!({ "metadata": { "annotations": null, "finalizers": null }, "spec": { "subscribers": null } });
                channels.patch("orders", bare).await?;
            }
            Action::RecreateChannel => {
                channels.delete("orders").await?;
                channels.expect_gone("orders").await?;
                channels.create(json!({ "metadata": { "name": "orders" }, "spec": {} })).await?;
            }
            Action::SubscriberOutage => {
                self.tally.lock().is_down = true;
                self.let_events_in().await?;
                self.let_events_in().await?;
                self.tally.lock().is_down = false;
            }
            Action::KillPod => self.controller.restart().await?,
            Action::Restore => {
                self.controller.kill();
                let mut backup: Vec<_> = self.world.kinds().into_iter().zip(self.world.back_up().await?).collect();
                self.world.lose_objects().await?;
                self.controller.restart().await?;
                random.shuffle(&mut backup);
                for (objects, list) in backup {
                    try_join_all(list.iter().map(|object| restore(objects, object))).await?;
                }
            }
        }
        self.let_events_in().await?;
        self.expect_ready().await
    }

    async fn expect_ready(&self) -> Result {
        try_join_all(SUBSCRIBERS.map(|name| self.world.subscriptions.expect_condition(name, "Ready", "True"))).await?;
        self.world.all_ready("orders").await.map(drop)
    }
}

#[tokio::test]
async fn every_accepted_event_is_accounted_for_whatever_an_operator_does() -> Result {
    let (world, nats) = (World::start().await?, Nats::start().await?);
    operate_under_load(&world, world.on_defaults().set(&format!("broker=nats,nats.url={}", nats.url()))).await?;
    let mut on_broker: Vec<_> = consumers(&nats).await?.values().map(BTreeSet::len).collect();
    on_broker.sort_unstable();
    assert_eq!(on_broker, [1, SUBSCRIBERS.len()], "one stream is for parked events, and one is the channel's");
    Ok(())
}

#[tokio::test]
async fn every_accepted_event_is_accounted_for_on_disk() -> Result {
    let world = World::start().await?;
    operate_under_load(&world, world.on_defaults()).await
}

async fn operate_under_load(world: &World, launcher: Launcher<'_>) -> Result {
    let seed = env::var("QUINTET_OPERATOR_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let sink = Sink::start().await?;
    let mut controller = launcher.set("bindSubscriptions=true").start().await?;
    let tally = Arc::<Mutex<Tally>>::default();
    sink.respond({
        let (tally, random) = (Arc::clone(&tally), Mutex::new(fastrand::Rng::with_seed(seed)));
        move |request| {
            let (mut tally, path) = (tally.lock(), request.uri.path().trim_start_matches('/'));
            let id = request.header("ce-id").unwrap_or_default();
            let rejects = !tally.is_mended && id.ends_with('0') && SUBSCRIBERS[1..].contains(&path);
            std::future::ready(if tally.is_down || random.lock().u8(..4) == 0 {
                StatusCode::INTERNAL_SERVER_ERROR
            } else if request.body != format!("data of {id}") || rejects {
                StatusCode::BAD_REQUEST
            } else {
                tally.taken.insert((path.to_owned(), id.to_owned()));
                StatusCode::OK
            })
        }
    });
    world.channel("orders", json!({})).await?;
    world.send_tokens_for("orders").await?;
    try_join_all(SUBSCRIBERS.map(|name| world.subscriptions.create(manifest(name, &sink)))).await?;
    let (url, done) = (door(&controller, "orders")?, CancellationToken::new());
    let mut operator = Operator { world, sink: &sink, tally: &tally, controller: &mut controller };
    operator.expect_ready().await?;

    let produce = async {
        for id in (0..100_000).map(|number| number.to_string()).take_while(|_| !done.is_cancelled()) {
            if world.send(&url, &id).await.is_ok() {
                tally.lock().accepted.insert(id);
            }
            sleep(Duration::from_millis(15)).await;
        }
        Result::Ok(())
    };
    let operate = async {
        let _stop_producing = done.clone().drop_guard();
        let (mut random, mut actions) = (fastrand::Rng::with_seed(seed), ACTIONS.repeat(2));
        random.shuffle(&mut actions);
        for action in actions {
            let name = SUBSCRIBERS[random.usize(..SUBSCRIBERS.len())];
            operator.act(action, name, &mut random).await.with_context(|| format!("{action:?} on {name}"))?;
        }
        Ok(())
    };
    try_join!(produce, operate)?;

    // Once nothing waits, each rejected event is parked or dead-lettered. A redrive shows that the parked ones are whole.
    let expect_taken = async |paths: &[&str], is_due: fn(&str) -> bool| {
        eventually_within(Duration::from_mins(3), async || {
            let tally = tally.lock();
            for (id, path) in tally.accepted.iter().filter(|id| is_due(id)).flat_map(|id| repeat(id).zip(paths)) {
                ensure!(
                    tally.taken.contains(&((*path).to_owned(), id.clone())),
                    "the event {id} has not reached {path}"
                );
            }
            Ok(())
        })
        .await
    };
    expect_taken(&SUBSCRIBERS, |id| !id.ends_with('0')).await?;
    expect_taken(&["plain", "dead"], |id| id.ends_with('0')).await?;
    controller.expect_metric("channel_backlog_events", 0).await?;
    tally.lock().is_mended = true;
    let redrive = json!([{ "name": "parking", "redriveBefore": Timestamp::now() }]);
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": redrive } })).await?;
    expect_taken(&["parking"], |_| true).await?;
    assert_eq!(controller.log().lines().find(|line| line.contains("dropped a")), None);
    controller.expect_metric("channel_storage_used_bytes", 0).await?;
    eprintln!("{} events are accounted for", tally.lock().accepted.len());
    Ok(())
}
