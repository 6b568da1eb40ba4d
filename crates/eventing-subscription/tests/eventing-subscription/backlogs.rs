//! What operators do to a bus that has a backlog: this controller on the `channel` controller.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use testkit::{Controller, Launcher, Nats, Result, Sink, ensure, eventually};

use crate::world::{Backup, HOME, ORDERS, Producer, World, expect_names, set_finalizers};

const KN_SUBSCRIPTION: &str = "billing--team-da";

async fn start_world() -> Result<World> {
    World::bare("messaging.cloud.google.com/v1beta1").await
}

fn channel_launcher(world: &World) -> Launcher<'_> {
    world
        .cluster
        .controller("channel")
        .set("bindSubscriptions=true,allowLoopbackDestinations=true,backlogInterval=200ms")
}

/// The bus with its default grace, open to all producers, and with quick retries.
fn bus_launcher(world: &World) -> Launcher<'_> {
    let launcher = world.cluster.controller("eventing-subscription");
    let launcher = launcher.helm("--values=deploy/values/eventing-subscription-channel.yaml");
    launcher.set("security.authentication=off,delivery.backoffPolicy=linear,delivery.backoffDelay=200ms")
}

/// An endpoint that fails until it is told otherwise. Each event's data is its number.
struct Endpoint {
    sink: Sink,
    taken: Arc<Mutex<BTreeSet<u32>>>,
}

impl Endpoint {
    async fn start() -> Result<Self> {
        let endpoint = Self { sink: Sink::start().await?, taken: Arc::default() };
        endpoint.fail();
        Ok(endpoint)
    }

    fn fail(&self) {
        self.sink.respond(async |_| StatusCode::INTERNAL_SERVER_ERROR);
    }

    fn recover(&self) {
        let taken = Arc::clone(&self.taken);
        self.sink.respond(move |request| {
            let body = serde_json::from_slice::<(u32, serde_json::Value)>(&request.body);
            taken.lock().extend(body.map(|(number, _)| number));
            async { StatusCode::OK }
        });
    }

    /// Waits until it has taken exactly these events.
    async fn expect(&self, numbers: Range<u32>) -> Result {
        eventually(async || {
            let taken = self.taken.lock().clone();
            ensure!(taken == numbers.clone().collect(), "{taken:?} have arrived, not {numbers:?}");
            Ok(())
        })
        .await
    }
}

/// Publishes as a producer does: again after 429 or 503, and never after `ignored`.
async fn publish(bus: &Controller, numbers: Range<u32>, padding: usize) -> Result {
    let producer = Producer::of(bus)?;
    for number in numbers {
        let answer = eventually(async || {
            let answer = producer.publish(ORDERS, &json!([number, "x".repeat(padding)]).to_string()).await?;
            ensure!(answer != "429" && answer != "503", "event {number} is refused with {answer}");
            Ok(answer)
        });
        assert_eq!(answer.await?, "published", "event {number}");
    }
    Ok(())
}

#[tokio::test]
async fn a_backlog_is_visible_and_survives_a_typo_re_creation_and_a_restore() -> Result {
    let (world, nats, endpoint) = (start_world().await?, Nats::start().await?, Endpoint::start().await?);
    let mut channel = channel_launcher(&world).set(&format!("broker=nats,nats.url={}", nats.url())).start().await?;
    let mut bus = bus_launcher(&world).start().await?;
    let (subscriptions, activations) = (world.subscriptions("team-a"), world.activations("team-a"));
    let subscribe =
        async || world.subscribe_with("team-a", "billing", json!({ "endpoint": endpoint.sink.url() })).await;
    let expect_ready = async || subscriptions.expect_condition("billing", "is-ready", "True").await;
    world.activate("team-a", "shop", "shop").await?;
    subscribe().await?;
    expect_ready().await?;
    let channel_name = world.channel_of(KN_SUBSCRIPTION).await?;
    let labels = format!(r#"namespace="{HOME}",channel="{channel_name}",subscriber="{KN_SUBSCRIPTION}""#);

    // A Channel that is deleted comes back with its events. The finalizer keeps the deletion in sight.
    publish(&bus, 0..5, 0).await?;
    channel.expect_metric(&format!("channel_backlog_events{{{labels}}}"), 5).await?;
    let mut finalizers = world.channels.get(&channel_name).await?["metadata"]["finalizers"].take();
    finalizers.as_array_mut().unwrap().push("example.com/hold".into());
    world.channels.patch(&channel_name, json!({ "metadata": { "finalizers": finalizers } })).await?;
    world.channels.delete(&channel_name).await?;
    world.cluster.expect_event("billing", "ChannelDeleted").await?;
    world.channels.expect(&channel_name, "/metadata/finalizers", ["example.com/hold"]).await?;
    set_finalizers(&world.channels, &channel_name, &[]).await?;
    expect_ready().await?;

    publish(&bus, 5..20, 0).await?;
    let failing = subscriptions.expect_condition("billing", "Delivering", "False").await?;
    assert_eq!(failing["reason"], "SubscriberFailing");
    assert!(world.cluster.expect_event("billing", "SubscriberFailing").await?.note.contains("500"), "{failing}");
    expect_ready().await?;
    channel.expect_metric(&format!("channel_backlog_events{{{labels}}}"), 20).await?;
    bus.expect_metric(&format!(r#"kyma_subscription_info{{{labels},subscription_name="billing"}}"#), 1).await?;

    // A space is typed into the endpoint.
    let set_endpoint = async |url: &str| subscriptions.patch("billing", json!({ "spec": { "endpoint": url } })).await;
    set_endpoint(&endpoint.sink.url().replace("127.", "127. ")).await?;
    world.expect_unready("team-a", "billing", "EndpointInvalid").await?;
    publish(&bus, 20..21, 0).await?;
    set_endpoint(endpoint.sink.url()).await?;
    expect_ready().await?;
    endpoint.recover();
    endpoint.expect(0..21).await?;
    subscriptions.expect_condition("billing", "Delivering", "True").await?;

    // Three objects are deleted and made again, and an event is published in each gap.
    endpoint.fail();
    publish(&bus, 21..30, 0).await?;
    subscriptions.delete("billing").await?;
    expect_names(&world.kn_subscriptions, &[]).await?;
    publish(&bus, 30..31, 0).await?;
    subscribe().await?;
    expect_ready().await?;
    activations.delete("shop").await?;
    activations.expect_gone("shop").await?;
    publish(&bus, 31..32, 0).await?;
    world.activate("team-a", "shop", "shop").await?;
    expect_ready().await?;
    let uid = world.kn_subscriptions.get(KN_SUBSCRIPTION).await?["metadata"]["uid"].take();
    world.kn_subscriptions.delete(KN_SUBSCRIPTION).await?;
    publish(&bus, 32..33, 0).await?;
    world.kn_subscriptions.wait(KN_SUBSCRIPTION, |kn_subscription| kn_subscription["metadata"]["uid"] != uid).await?;
    world.kn_subscriptions.expect_condition(KN_SUBSCRIPTION, "Ready", "True").await?;

    // The cluster is lost and restored, first from the Subscription down and then from the children up.
    let children = |kind| world.cluster.objects("pubsub.cloud.google.com/v1beta1", kind).within(HOME);
    let (topics, pulls) = (children("Topic"), children("PullSubscription"));
    for order in [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]] {
        channel.kill();
        bus.kill();
        let kinds = [&subscriptions, &activations, &world.kn_subscriptions, &world.channels, &topics, &pulls];
        let backup = Backup::take(&kinds).await?;
        backup.wipe().await?;
        channel.restart().await?;
        bus.restart().await?;
        for kind in order {
            backup.restore(kind).await?;
            bus.settle().await?;
        }
        expect_ready().await?;
        eventually(async || {
            let names = [world.channels.names().await?, topics.names().await?, pulls.names().await?];
            ensure!(names.iter().all(|names| names.len() == 1), "something is doubled: {names:?}");
            Ok(())
        })
        .await?;
    }
    publish(&bus, 33..34, 0).await?;
    endpoint.recover();
    endpoint.expect(0..34).await
}

#[tokio::test]
async fn with_shed_one_namespaces_dead_endpoint_holds_up_no_other() -> Result {
    let (world, dead, healthy) = (start_world().await?, Endpoint::start().await?, Endpoint::start().await?);
    healthy.recover();
    let channel =
        channel_launcher(&world).set("disk.channelSize=1Mi,shedAfter=1s,defaultOptions.park=false").start().await?;
    let bus = bus_launcher(&world).set("activateAll=true,delivery.whenFull=Shed").start().await?;
    for (namespace, endpoint) in [("team-a", &dead), ("team-b", &healthy)] {
        world.subscribe_with(namespace, "billing", json!({ "endpoint": endpoint.sink.url() })).await?;
        world.subscriptions(namespace).expect_condition("billing", "is-ready", "True").await?;
    }

    // Twice what the channel holds.
    publish(&bus, 0..64, 32 << 10).await?;
    healthy.expect(0..64).await?;
    let shed = |kn_subscription| {
        format!(r#"channel_events_dropped_total{{subscriber="{kn_subscription}",reason="overflow"}}"#)
    };
    assert!(channel.metric(&shed(KN_SUBSCRIPTION)).await? >= Some(32.0));
    assert!(channel.metric(&shed("billing--team-db")).await? <= Some(0.0));
    world.subscriptions("team-a").expect_condition("billing", "Delivering", "False").await?;
    world.subscriptions("team-a").expect_condition("billing", "is-ready", "True").await.map(drop)
}
