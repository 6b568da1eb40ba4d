//! The broker itself, reached as a developer would: through `PUBSUB_EMULATOR_HOST`.

use data_encoding::BASE64;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use testkit::{Context, Launcher, Relay, Result, ensure, eventually};

use super::{Cloud, owner, uid};
use crate::{
    drain::assert_the_disk_drains,
    incident::{Abilities, follow_the_guide},
    loss::assert_nothing_is_lost,
    order::assert_order_is_kept,
    world::{address, arrival, door, expect_status, subscriber, text},
};

/// The emulator stores nothing, so it is not restarted. It is slow, too: for more events, set the variable.
#[tokio::test]
async fn pubsub_loses_nothing_to_a_killed_replica_and_a_subscriber_outage() -> Result {
    let events = std::env::var("QUINTET_PUBSUB_LOSS_EVENTS").map_or(Ok(5_000), |events| events.parse())?;
    let cloud = Cloud::start().await?;
    assert_nothing_is_lost(&cloud.world, launcher_at(&cloud, cloud.emulator.host()), events, "10s", async { Ok(()) })
        .await
}

#[tokio::test]
async fn pubsub_keeps_order_through_killed_replicas_a_broker_restart_and_an_upgrade() -> Result {
    let cloud = Cloud::start().await?;
    let mut relay = Relay::start(&cloud.emulator).await?;
    assert_order_is_kept(&cloud.world, launcher_at(&cloud, &relay.host()), (2, 100), Some(relay.restart())).await
}

/// The relay hands out one batch of a key at a time. A real stream sends more while that is still out.
#[tokio::test]
async fn pubsub_keeps_order_on_the_emulators_own_streams() -> Result {
    let cloud = Cloud::start().await?;
    assert_order_is_kept(
        &cloud.world,
        launcher_at(&cloud, cloud.emulator.host()),
        (2, 30),
        None::<std::future::Ready<_>>,
    )
    .await
}

#[tokio::test]
async fn the_incident_guide_works_on_pubsub_and_a_deleted_channel_leaves_nothing() -> Result {
    let cloud = Cloud::start().await?;
    let _controller = follow_the_guide(
        &cloud.world,
        launcher_at(&cloud, &cloud.relay.host()).set("backlogGrace=0s"),
        Abilities::Neither,
    )
    .await?;
    cloud.delete("default", "orders").await?;
    assert_eq!([cloud.ids("topics").await?, cloud.ids("subscriptions").await?], [[""; 0]; 2]);
    Ok(())
}

/// The controller, with the emulator or a relay at `host`.
fn launcher_at<'a>(cloud: &'a Cloud, host: &str) -> Launcher<'a> {
    cloud.world.launcher().set(&format!("broker=pubsub,pubsub.emulatorHost={host},pubsub.project={}", cloud.project))
}

#[tokio::test]
async fn the_disk_drains_into_pubsub() -> Result {
    let cloud = Cloud::start().await?;
    assert_the_disk_drains(&cloud.world, launcher_at(&cloud, &cloud.relay.host()), "pubsub").await
}

#[tokio::test]
async fn a_standby_gets_a_lost_topic_made_again_and_a_forged_owner_deletes_none() -> Result {
    let cloud = Cloud::start().await?;
    let values = format!("broker=pubsub,leaderElection.enabled=true,pubsub.project={}", cloud.project);
    let launcher = cloud.world.launcher().set(&values).env("PUBSUB_EMULATOR_HOST", cloud.relay.host());
    let leader = launcher.start().await?;
    leader.expect_metric("leader_election_master_status", 1).await?;
    let standby = launcher.start().await?;

    // With no subscriber, only a publish can notice.
    let channel = cloud.world.channels.create(json!({ "metadata": { "name": "orders" } })).await?;
    cloud.world.channels.expect_condition("orders", "Ready", "True").await?;
    let own = format!("cre-chan-{}", text(&channel["metadata"]["uid"])?);
    cloud.call(Method::DELETE, &format!("topics/{own}"), None).await?;
    let url = door(&standby, "orders")?;
    eventually(async || cloud.world.send(&url, "1").await).await?;
    cloud.world.cluster.expect_event("cre-orders-chan", "TopicRecreated").await?;

    cloud.call(Method::PUT, "topics/cre-chan-victim", Some(json!({}))).await?;
    let claim = json!({ "apiVersion": channel["apiVersion"], "kind": "Channel", "name": "absent", "uid": "victim" });
    let spec = json!({ "topic": "cre-chan-victim", "propagationPolicy": "CreateDelete" });
    let topics = &cloud.world.topics;
    topics.create(json!({ "metadata": { "name": "forged", "ownerReferences": [claim] }, "spec": spec })).await?;
    topics.expect_condition("forged", "Ready", "True").await?;
    topics.delete("forged").await?;
    topics.expect_gone("forged").await?;
    assert_eq!(cloud.ids("topics").await?, [own.as_str(), "cre-chan-victim"]);
    Ok(())
}

#[tokio::test]
async fn a_knative_gcp_installation_is_taken_over_kept_in_repair_and_removed() -> Result {
    let cloud = Cloud::start().await?;
    let launcher =
        cloud.world.launcher().set("broker=pubsub,backlogGrace=0s").env("PUBSUB_EMULATOR_HOST", cloud.relay.host());
    launcher.install().await?;
    let (topic, subscription) = install_as_upstream(&cloud).await?;
    let mut controller = launcher.start().await?;

    let waiting = arrival(&cloud.sink, "/billing", "backlog").await?;
    assert_eq!((waiting.header("content-type"), &waiting.body[..]), (Some("text/plain"), &b"old"[..]));
    let channel = cloud.world.all_ready("orders").await?;
    assert_eq!(
        (&channel["status"]["broker"], &channel["status"]["projectId"]),
        (&json!("pubsub"), &json!(cloud.project))
    );
    let moved = cloud.world.channels.patch("orders", json!({ "spec": { "project": "another" } })).await;
    assert!(moved.unwrap_err().to_string().contains("immutable"));

    let url = address(&channel)?;
    other_consumers_read_upstreams_format(&cloud, &url, &topic).await?;
    an_event_beyond_the_attribute_limits_arrives_whole(&cloud, &url).await?;
    settings_change_in_place(&cloud, &subscription).await?;
    what_is_deleted_in_pubsub_is_made_again_at_once(&cloud, &url, &topic, &subscription).await?;
    plain_messages_arrive_and_an_adopted_topic_is_kept(&cloud).await?;

    cloud.create("default", "nowhere", json!({})).await?;
    cloud.expect_refusal("default", "nowhere", "no project is known").await?;
    cloud.delete("default", "nowhere").await?;
    cloud.delete("default", "orders").await?;
    assert_eq!((cloud.ids("topics").await?, cloud.ids("subscriptions").await?), (vec!["theirs".to_owned()], vec![]));
    assert!(controller.requests()?.iter().all(|request| request.resource != "secrets"));

    controller.stop().await?;
    a_new_default_project_does_not_split_a_channel(&cloud, launcher).await
}

async fn a_new_default_project_does_not_split_a_channel(cloud: &Cloud, launcher: Launcher<'_>) -> Result {
    let mut earlier = launcher.clone().set(&format!("pubsub.project={}", cloud.project)).start().await?;
    cloud.world.channel("pinned", json!({})).await?;
    earlier.stop().await?;
    let _later = launcher.set("pubsub.project=another").start().await?;

    let subscribers = [subscriber("default-pinned", &cloud.sink)];
    cloud.world.channels.patch("pinned", json!({ "spec": { "subscribers": subscribers } })).await?;

    cloud.expect_flow("default", "pinned", "1").await?;
    cloud.world.pulls.expect("cre-sub-default-pinned", "/status/projectId", &cloud.project).await.map(drop)
}

/// A Channel with its children and one undelivered event. Returns its topic and its subscription.
async fn install_as_upstream(cloud: &Cloud) -> Result<(String, String)> {
    let (world, project) = (&cloud.world, &cloud.project);
    let secret = json!({ "name": "google-cloud-key", "key": "key.json" });
    let spec = json!({ "project": project, "secret": secret, "subscribers": [subscriber("billing", &cloud.sink)] });
    let channel = world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": spec })).await?;
    let id = format!("cre-chan-{}", uid(&channel)?);
    let child = |name: &str, field: &str, value: Value| {
        let spec = json!({ "topic": id, "project": project, "secret": secret, field: value });
        json!({ "metadata": { "name": name, "ownerReferences": [owner(&channel, true)] }, "spec": spec })
    };
    world.topics.create(child("cre-orders-chan", "propagationPolicy", json!("CreateDelete"))).await?;
    let sink = json!({ "uri": format!("{}/billing", cloud.sink.url()) });
    let pull = world.pulls.create(child("cre-sub-billing", "sink", sink)).await?;

    let (topic, subscription) = (format!("topics/{id}"), format!("subscriptions/cre-pull-{}", uid(&pull)?));
    cloud.call(Method::PUT, &topic, Some(json!({}))).await?;
    subscribe(cloud, &topic, &subscription).await?;
    let attributes = json!({
        "ce-specversion": "1.0", "ce-id": "backlog", "ce-source": "/s", "ce-type": "t", "ce-datacontenttype": "text/plain",
    });
    publish(cloud, &topic, attributes, "old").await?;
    Ok((topic, subscription))
}

async fn subscribe(cloud: &Cloud, topic: &str, subscription: &str) -> Result {
    let body = json!({ "topic": format!("projects/{}/{topic}", cloud.project) });
    cloud.call(Method::PUT, subscription, Some(body)).await?.context("there is no such topic").map(drop)
}

/// Returns the message's id.
async fn publish(cloud: &Cloud, topic: &str, attributes: Value, data: &str) -> Result<String> {
    let body = json!({ "messages": [{ "attributes": attributes, "data": BASE64.encode(data.as_bytes()) }] });
    let answer = cloud.call(Method::POST, &format!("{topic}:publish"), Some(body)).await?;
    text(&answer.context("there is no such topic")?["messageIds"][0])
}

async fn other_consumers_read_upstreams_format(cloud: &Cloud, url: &str, topic: &str) -> Result {
    subscribe(cloud, topic, "subscriptions/audit").await?;
    expect_status(cloud.world.event(url, "new").header("content-type", "text/plain").body("hi"), StatusCode::ACCEPTED)
        .await?;

    let pulled = cloud.call(Method::POST, "subscriptions/audit:pull", Some(json!({ "maxMessages": 1 }))).await?;
    let message = &pulled.context("there is no such subscription")?["receivedMessages"][0]["message"];
    let attributes = json!({
        "ce-specversion": "1.0", "ce-id": "new", "ce-source": "/tests", "ce-type": "test", "ce-datacontenttype": "text/plain",
    });
    assert_eq!((&message["attributes"], &message["data"]), (&attributes, &json!(BASE64.encode(b"hi"))));
    cloud.call(Method::DELETE, "subscriptions/audit", None).await.map(drop)
}

async fn an_event_beyond_the_attribute_limits_arrives_whole(cloud: &Cloud, url: &str) -> Result {
    let (subject, data) = ("100%25 ".repeat(400) + "sure", " {\"n\": 1.10}\n");
    let event =
        cloud.world.event(url, "long").header("ce-subject", &subject).header("content-type", "application/json");
    expect_status(event.body(data), StatusCode::ACCEPTED).await?;

    let arrived = arrival(&cloud.sink, "/billing", "long").await?;
    assert_eq!((arrived.header("ce-subject"), &arrived.body[..]), (Some(&*subject), data.as_bytes()));
    Ok(())
}

async fn settings_change_in_place(cloud: &Cloud, subscription: &str) -> Result {
    let spec = json!({ "ackDeadline": "45s", "retentionDuration": "1h", "retainAckedMessages": true });
    cloud.world.pulls.patch("cre-sub-billing", json!({ "spec": spec })).await?;
    cloud.world.pulls.expect_condition("cre-sub-billing", "Ready", "True").await?;

    let found = cloud.call(Method::GET, subscription, None).await?.context("the subscription is gone")?;
    let settings = ["ackDeadlineSeconds", "messageRetentionDuration", "retainAckedMessages"].map(|field| &found[field]);
    assert_eq!(json!(settings), json!([45, "3600s", true]));
    assert_eq!(found["labels"], Value::Null, "one that we had made again would have labels");
    Ok(())
}

/// The periodic check is minutes away.
async fn what_is_deleted_in_pubsub_is_made_again_at_once(
    cloud: &Cloud,
    url: &str,
    topic: &str,
    subscription: &str,
) -> Result {
    let world = &cloud.world;
    let is_attached = async || {
        let found = cloud.call(Method::GET, subscription, None).await?.context("the subscription is missing")?;
        ensure!(found["topic"] == format!("projects/{}/{topic}", cloud.project), "it is {found}");
        Ok(found)
    };
    cloud.call(Method::DELETE, subscription, None).await?;
    assert_eq!(world.cluster.expect_event("cre-sub-billing", "SubscriptionRecreated").await?.type_, "Warning");
    assert_eq!(is_attached().await?["expirationPolicy"], json!({}));

    cloud.call(Method::DELETE, topic, None).await?;
    expect_status(world.event(url, "refused"), StatusCode::SERVICE_UNAVAILABLE).await?;
    assert_eq!(world.cluster.expect_event("cre-orders-chan", "TopicRecreated").await?.type_, "Warning");
    eventually(is_attached).await?;
    world.send(url, "repaired").await?;
    arrival(&cloud.sink, "/billing", "repaired").await.map(drop)
}

async fn plain_messages_arrive_and_an_adopted_topic_is_kept(cloud: &Cloud) -> Result {
    let (world, project) = (&cloud.world, &cloud.project);
    cloud.call(Method::PUT, "topics/theirs", Some(json!({}))).await?;
    for name in ["theirs", "ours"] {
        let spec = json!({ "topic": name, "project": project, "propagationPolicy": "CreateDelete" });
        world.topics.create(json!({ "metadata": { "name": name }, "spec": spec })).await?;
        world.topics.expect_condition(name, "Ready", "True").await?;
    }
    let spec =
        json!({ "topic": "theirs", "project": project, "sink": { "uri": format!("{}/plain", cloud.sink.url()) } });
    world.pulls.create(json!({ "metadata": { "name": "plain" }, "spec": spec })).await?;
    world.pulls.expect_condition("plain", "Ready", "True").await?;

    let id = publish(cloud, "topics/theirs", json!({ "region": "eu" }), "raw").await?;

    let arrived = arrival(&cloud.sink, "/plain", &id).await?;
    let source = format!("//pubsub.googleapis.com/projects/{project}/topics/theirs");
    let expected = ["com.google.cloud.pubsub.topic.publish", &source, "eu"].map(Some);
    assert_eq!(
        (["ce-type", "ce-source", "ce-region"].map(|name| arrived.header(name)), &arrived.body[..]),
        (expected, &b"raw"[..])
    );
    for (objects, name) in [(&world.pulls, "plain"), (&world.topics, "theirs"), (&world.topics, "ours")] {
        objects.delete(name).await?;
        objects.expect_gone(name).await?;
    }
    Ok(())
}
