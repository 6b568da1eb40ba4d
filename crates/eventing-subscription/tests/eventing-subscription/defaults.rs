//! The bus as its guide installs it, beside the `channel` binary: no safety value is set on either.

use http::{StatusCode, header::WWW_AUTHENTICATE};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use testkit::{Controller, Result, Sink, bail, ensure, eventually};

use crate::world::{HOME, ORDERS, World, text};

const TYPE: &str = "order.created.v1";

struct Bus {
    world: World,
    channel: Controller,
    controller: Controller,
    http: reqwest::Client,
    token: String,
}

impl Bus {
    /// The values that are set only let the channel reach the tests' sinks, and make it quick and small.
    async fn start(values: &str) -> Result<Self> {
        let world = World::bare("messaging.cloud.google.com/v1beta1").await?;
        let channel = world.cluster.controller("channel").set("bindSubscriptions=true,allowLoopbackDestinations=true");
        let channel = channel.set("backlogInterval=200ms,disk.channelSize=2Mi").start().await?;
        let launcher = world.cluster.controller("eventing-subscription");
        let launcher = launcher.helm("--values=deploy/values/eventing-subscription-channel.yaml").set(values);
        let launcher =
            launcher.set("delivery.sinkHost=127.0.0.1,delivery.backoffPolicy=linear,delivery.backoffDelay=10ms");
        let controller = launcher.set("security.publishers.shop={team-a/till}").start().await?;
        let token = world.cluster.token("team-a", "till", "eventing.kyma-project.io/publisher").await?;
        world.activate("team-a", "shop", "shop").await?;
        Ok(Self { world, channel, controller, http: testkit::http_client()?, token })
    }

    /// Subscribes a sink in a namespace that has no Service yet.
    async fn subscribe(&self, namespace: &str, name: &str, sink: &Sink) -> Result {
        self.world.add_service(namespace).await?;
        self.world.apply_v1alpha2(namespace, name, sink.port(), json!({})).await?;
        self.world.v1alpha2(namespace).expect_condition(name, "Subscription active", "True").await.map(drop)
    }

    fn event(&self, url: &str, id: &str) -> RequestBuilder {
        let attributes = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", "shop"), ("ce-type", TYPE)];
        attributes.into_iter().fold(self.http.post(url), |request, (name, value)| request.header(name, value))
    }

    fn publisher(&self) -> Result<String> {
        Ok(format!("{}/publish", self.controller.url("--publish-bind-address")?))
    }

    async fn publish(&self, id: &str, size: usize) -> Result<(StatusCode, String)> {
        let answer = self.event(&self.publisher()?, id).bearer_auth(&self.token).body(vec![b' '; size]).send().await?;
        Ok((answer.status(), answer.text().await?))
    }

    async fn expect_published(&self, id: &str) -> Result {
        let (status, text) = self.publish(id, 1).await?;
        ensure!(status == StatusCode::ACCEPTED, "{status} {text}");
        Ok(())
    }
}

#[tokio::test]
async fn a_stranger_gets_in_neither_at_the_publisher_nor_at_its_channel() -> Result {
    // A channel in another namespace than the publisher's takes its token only by the chart's EventPolicy.
    let (bus, sink) = (Bus::start("channel.namespace=team-b").await?, Sink::start().await?);
    bus.subscribe("team-a", "billing", &sink).await?;
    let channel = bus.world.channels.within("team-b").list().await?.remove(0);

    for url in [bus.publisher()?, text(&channel["status"]["address"]["url"])?] {
        let answer = bus.event(&url, "forged").send().await?;
        assert_eq!(
            (answer.status(), answer.headers().contains_key(WWW_AUTHENTICATE)),
            (StatusCode::UNAUTHORIZED, true)
        );
        assert!(answer.text().await?.contains("audience"));
    }

    eventually(async || bus.expect_published("1").await).await?;
    assert_eq!(sink.expect(1).await?[0].header("ce-id"), Some("1"));
    Ok(())
}

#[tokio::test]
async fn a_channels_deduplication_window_holds_through_the_publisher() -> Result {
    let (bus, sink) = (Bus::start("channel.spec.deduplicationWindow=1h").await?, Sink::start().await?);
    bus.subscribe("team-a", "billing", &sink).await?;
    eventually(async || bus.expect_published("1").await).await?;

    let batch = ["1", "2", "2"].map(|id| json!({ "specversion": "1.0", "id": id, "source": "shop", "type": TYPE }));
    let request = bus.http.post(bus.publisher()?).bearer_auth(&bus.token).body(json!(batch).to_string());
    request.header("content-type", "application/cloudevents-batch+json").send().await?.error_for_status()?;
    bus.expect_published("2").await?;

    bus.channel.expect_metric("channel_events_deduplicated_total", 3).await?;
    bus.channel.expect_metric("channel_events_received_total", 2).await?;
    sink.expect(2).await.map(drop)
}

#[tokio::test]
async fn an_outage_is_retried_without_a_count_and_a_rejection_is_parked_after_ten_retries() -> Result {
    let (bus, sink) = (Bus::start("").await?, Sink::start().await?);
    bus.subscribe("team-a", "billing", &sink).await?;
    let attempts = |id| sink.received().iter().filter(|request| request.header("ce-id") == Some(id)).count();

    sink.respond(async |_| StatusCode::BAD_REQUEST);
    bus.expect_published("rejected").await?;
    let condition = bus.world.v1alpha2("team-a").expect_condition("billing", "AllDelivered", "False").await?;
    assert_eq!((&condition["reason"], attempts("rejected")), (&json!("EventsParked"), 11));
    assert_eq!(bus.world.cluster.expect_event("billing", "EventsParked").await?.type_, "Warning");

    sink.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    bus.expect_published("waiting").await?;
    eventually(async || {
        ensure!(attempts("waiting") > 12, "it has had {} attempts", attempts("waiting"));
        Ok(())
    })
    .await?;
    sink.respond(async |_| StatusCode::OK);
    bus.channel.expect_metric("channel_events_delivered_total", 1).await?;
    bus.channel.expect_metric("channel_events_dropped_total", 0).await
}

#[tokio::test]
async fn a_full_channel_names_who_holds_its_space_and_both_sinks_get_every_event() -> Result {
    let (bus, down, healthy) = (Bus::start("").await?, Sink::start().await?, Sink::start().await?);
    down.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    bus.world.activate("team-b", "shop", "shop").await?;
    bus.subscribe("team-a", "billing", &down).await?;
    bus.subscribe("team-b", "audit", &healthy).await?;

    let mut accepted = 0;
    let refusal = loop {
        match bus.publish(&accepted.to_string(), 40 << 10).await? {
            (StatusCode::ACCEPTED, _) if accepted < 100 => accepted += 1,
            (StatusCode::TOO_MANY_REQUESTS, text) => break text,
            (status, text) => bail!("after {accepted} events: {status} {text}"),
        }
    };

    let holder = "Subscription team-a/billing";
    assert!(refusal.contains(holder), "{refusal}");
    for (namespace, name) in [("team-a", "billing"), ("team-b", "audit")] {
        let condition = bus.world.v1alpha2(namespace).expect_condition(name, "HasSpace", "False").await?;
        assert!(text(&condition["message"])?.contains(holder), "{condition}");
    }
    assert!(bus.channel.metric(&format!(r#"channel_space_held_percent{{holder="{holder}"}}"#)).await? > Some(50.0));
    down.respond(async |_| StatusCode::OK);
    bus.channel.expect_metric("channel_events_delivered_total", 2 * accepted).await?;
    assert_eq!(healthy.received().len(), usize::try_from(accepted)?);
    Ok(())
}

#[tokio::test]
async fn a_backlog_begins_before_the_service_exists_but_not_before_the_activation() -> Result {
    let (bus, sink) = (Bus::start("").await?, Sink::start().await?);
    let world = &bus.world;
    world.apply_v1alpha2("team-b", "unactivated", sink.port(), json!({})).await?;
    world.v1alpha2("team-b").expect_condition("unactivated", "Subscription spec valid", "False").await?;
    assert!(bus.publish("unheard", 1).await?.1.contains("ignored"));
    assert!(bus.controller.expect_log("ignoring events").await?.contains(TYPE));

    world.apply_v1alpha2("team-a", "billing", sink.port(), json!({})).await?;
    world.v1alpha2("team-a").expect_condition("billing", "Subscription spec valid", "False").await?;
    let pulls = world.cluster.objects("pubsub.cloud.google.com/v1beta1", "PullSubscription").within(HOME);
    eventually(async || {
        let [name] = &pulls.names().await?[..] else { bail!("there is not exactly one backlog") };
        pulls.expect_condition(name, "Subscribed", "True").await
    })
    .await?;
    eventually(async || bus.expect_published("early").await).await?;
    world.add_service("team-a").await?;

    let arrived = sink.expect(1).await?.remove(0);
    assert_eq!((arrived.uri.path(), arrived.header("ce-id")), ("/billing", Some("early")));
    Ok(())
}

#[tokio::test]
async fn a_subscription_keeps_its_api_and_its_events_stay_in_its_namespace() -> Result {
    let bus = Bus::start("").await?;
    let (world, subscriptions) = (&bus.world, bus.world.subscriptions("team-a"));
    world.add_service("team-a").await?;
    world.add_service("team-b").await?;
    world.subscribe_with("team-a", "own", json!({ "endpoint": "http://receiver.team-a" })).await?;
    world.subscribe_with("team-a", "foreign", json!({ "endpoint": "http://receiver.team-b" })).await?;
    subscriptions.expect_condition("own", "is-ready", "True").await?;
    eventually(async || {
        let message = world.expect_unready("team-a", "foreign", "KnativeSubscriptionNotReady").await?;
        ensure!(message.contains("--allowed-destinations"), message);
        Ok(())
    })
    .await?;

    let mut spec = json!({ "source": "shop", "types": [format!("{ORDERS}.v1")], "sink": "http://receiver.team-a.svc.cluster.local" });
    for field in ["source_id", "event_type", "event_type_version", "endpoint"] {
        spec[field] = Value::Null;
    }
    let refusal = subscriptions.patch("own", json!({ "spec": spec })).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("cannot change between v1alpha1 and v1alpha2"), "{refusal:#}");
    Ok(())
}
