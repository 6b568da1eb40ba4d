//! A Channel, its children and its schema.

use http::{Method, StatusCode};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Context, Controller, Proxy, Result, Sink, Verdict, ensure, eventually};

use crate::world::{World, address, arrival, subscriber, text};

#[tokio::test]
async fn children_follow_the_spec_through_drift_strangers_and_deletion() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let mut controller = world.launcher().start().await?;
    let World { channels, topics, pulls, .. } = &world;
    let stranger =
        json!({ "metadata": { "name": "cre-sub-taken" }, "spec": { "topic": "other", "sink": { "uri": sink.url() } } });
    pulls.create(stranger).await?;

    let subscribers = ["taken", "a", "b"].map(|uid| subscriber(uid, &sink));
    let foo = channels.create(json!({ "metadata": { "name": "foo" }, "spec": { "subscribers": subscribers } })).await?;
    world.expect_subscriber("foo", "taken", "False", "does not own it").await?;
    world.expect_subscriber("foo", "b", "True", "").await?;
    world.cluster.expect_event("foo", "SubscriberNotOwned").await?;
    channels.expect("foo", "/status/topicId", format!("cre-chan-{}", text(&foo["metadata"]["uid"])?)).await?;
    channels.expect("foo", "/metadata/annotations/messaging.knative.dev~1subscribable", "v1").await?;
    pulls.expect("cre-sub-taken", "/spec/topic", "other").await?;
    pulls.delete("cre-sub-taken").await?;
    world.expect_subscriber("foo", "taken", "True", "").await?;

    // These want foo's names, and names too long for a label.
    for name in ["cre-foo", &"long".repeat(63)] {
        let channel = world.channel(name, json!({ "subscribers": [subscriber("a", &sink)] })).await?;
        world.send(&address(&channel)?, name).await?;
        arrival(&sink, "/a", name).await?;
        channels.delete(name).await?;
        channels.expect_gone(name).await?;
    }

    pulls.patch("cre-sub-a", json!({ "spec": { "sink": { "uri": format!("{}/drifted", sink.url()) } } })).await?;
    pulls.expect("cre-sub-a", "/spec/sink/uri", format!("{}/a", sink.url())).await?;
    let topic = topics.get("cre-foo-chan").await?;
    topics.delete("cre-foo-chan").await?;
    topics.wait("cre-foo-chan", |new| new["metadata"]["uid"] != topic["metadata"]["uid"]).await?;
    world.send(&address(&world.all_ready("foo").await?)?, "repaired").await?;
    arrival(&sink, "/a", "repaired").await?;
    let events = world.cluster.events("cre-sub-a").await?;
    assert!(events.iter().all(|event| event.reason != "SubscriptionRecreated"), "the topic is the Channel's");

    // With the status lost, only the children say what there is to delete.
    controller.kill();
    channels.patch("foo", json!({ "spec": { "subscribers": [subscriber("a", &sink)] } })).await?;
    channels.patch_status("foo", json!({ "subscribers": null, "subscribableStatus": null })).await?;
    controller.restart().await?;
    pulls.expect_gone("cre-sub-b").await?;
    pulls.expect_gone("cre-sub-taken").await?;
    channels.expect("foo", "/status/subscribers", json!([{ "uid": "a", "ready": "True" }])).await?;

    channels.delete_with("foo", &DeleteParams::foreground()).await?;
    channels.expect("foo", "/metadata/finalizers", ["foregroundDeletion"]).await?;
    controller.settle().await?;
    assert_eq!((topics.list().await?, pulls.list().await?), (vec![], vec![]));
    assert_eq!(controller.metric("channel_events_received_total").await?, None, "series go with their objects");
    assert_eq!(controller.metric("channel_events_delivered_total").await?, None);
    Ok(())
}

#[tokio::test]
async fn failed_calls_are_named_and_retried_and_nothing_is_concluded_from_them() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let proxy = Proxy::start(&world.cluster).await?;
    let mut controller = world.launcher().through(&proxy).set("reconcile.maxRetryDelay=1s").start().await?;
    let refuse = |method: Method, path: &'static str, status| {
        proxy.intercept(move |request| {
            if request.method == method && request.uri.path().ends_with(path) {
                Verdict::Refuse(status)
            } else {
                Verdict::Pass
            }
        });
    };
    let set = async |uids: &[&str]| {
        let subscribers: Vec<_> = uids.iter().map(|uid| subscriber(uid, &sink)).collect();
        world.channels.patch("foo", json!({ "spec": { "subscribers": subscribers } })).await
    };

    refuse(Method::POST, "/topics", StatusCode::FORBIDDEN);
    world.channels.create(json!({ "metadata": { "name": "foo" } })).await?;
    assert_eq!(world.channels.expect_condition("foo", "Ready", "False").await?["reason"], "TopicCreateFailed");
    assert!(world.cluster.expect_event("foo", "TopicCreateFailed").await?.note.contains("cre-foo-chan"));
    proxy.heal();
    set(&["kept", "removed"]).await?;
    world.all_ready("foo").await?;

    refuse(Method::POST, "/pullsubscriptions", StatusCode::INTERNAL_SERVER_ERROR);
    set(&["new", "kept"]).await?;
    world.expect_subscriber("foo", "new", "False", "cannot create").await?;
    world.expect_subscriber("foo", "kept", "True", "").await?;
    world.pulls.expect_gone("cre-sub-removed").await?;
    proxy.heal();
    world.expect_subscriber("foo", "new", "True", "").await?;

    // The child is gone by the time that the controller deletes it.
    proxy.pause_watches("/pullsubscriptions?");
    world.pulls.patch("cre-sub-new", json!({ "metadata": { "finalizers": null } })).await?;
    world.pulls.delete("cre-sub-new").await?;
    set(&["kept"]).await?;
    eventually_requested(&controller, 0, "delete", 404).await?;
    proxy.heal();
    world.channels.expect("foo", "/status/subscribers", json!([{ "uid": "kept", "ready": "True" }])).await?;
    assert!(world.cluster.events("foo").await?.iter().all(|event| event.reason != "SubscriberDeleteFailed"));

    // A child that arrives before the spec that asks for it must not be taken for obsolete.
    controller.settle().await?;
    let earlier = controller.requests()?.len();
    proxy.pause_watches("/channels?");
    set(&["kept", "early"]).await?;
    let mut early = world.pulls.get("cre-sub-kept").await?;
    early["metadata"] = json!({ "name": "cre-sub-early", "ownerReferences": early["metadata"]["ownerReferences"] });
    let early = world.pulls.create(early).await?;
    eventually_requested(&controller, earlier, "get", 200).await?;
    proxy.heal();
    world.expect_subscriber("foo", "early", "True", "").await?;
    world.pulls.expect("cre-sub-early", "/metadata/uid", &early["metadata"]["uid"]).await?;

    controller.settle().await?;
    let before = controller.writes()?;
    refuse(Method::GET, "/pullsubscriptions", StatusCode::SERVICE_UNAVAILABLE);
    controller.process().restart()?;
    controller.expect_log("watch failed").await?;
    proxy.heal();
    controller.wait_until_ready().await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?, before, "a failed list is not an empty one");
    Ok(())
}

#[tokio::test]
async fn a_write_that_does_not_stick_is_named_and_a_kind_that_nothing_names_is_let_go() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let proxy = Proxy::start(&world.cluster).await?;
    let controller = world.launcher().through(&proxy).start().await?;
    let crds = world.cluster.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;

    let mut versions = crds.get("pullsubscriptions.pubsub.cloud.google.com").await?["spec"]["versions"].take();
    for version in versions.as_array_mut().into_iter().flatten() {
        json_patch::merge(
            &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"],
            &json!({ "delivery": null }),
        );
    }
    crds.patch("pullsubscriptions.pubsub.cloud.google.com", json!({ "spec": { "versions": versions } })).await?;
    eventually(async || {
        let written = world.pulls.patch("cre-sub-a", json!({ "spec": { "delivery": { "retry": 1 } } })).await?;
        ensure!(written["spec"]["delivery"].is_null(), "the old schema is still in force");
        Ok(())
    })
    .await?;
    world.channels.patch("orders", json!({ "spec": { "delivery": { "retry": 3 } } })).await?;
    world
        .expect_subscriber("orders", "a", "False", "does not keep spec.delivery of PullSubscription cre-sub-a")
        .await?;

    let watches_of_services =
        || proxy.exchanges().iter().filter(|request| request.target.contains("/services")).count();
    let reference = json!({ "apiVersion": "v1", "kind": "Service", "name": "absent" });
    world
        .channels
        .patch("orders", json!({ "spec": { "delivery": { "retry": null, "deadLetterSink": { "ref": reference } } } }))
        .await?;
    world.channels.expect_condition("orders", "DeadLetterSinkResolved", "False").await?;
    world.channels.patch("orders", json!({ "spec": { "delivery": null } })).await?;
    world.all_ready("orders").await?;
    controller.settle().await?;
    let (before, others) = (watches_of_services(), proxy.exchanges().len());
    assert!(before > 0);

    // Every watch that still runs lists again.
    proxy.expire_watches();
    for plural in ["/channels?", "/topics?", "/pullsubscriptions?"] {
        eventually(async || {
            proxy.exchanges()[others..].iter().any(|it| it.target.contains(plural)).then_some(()).context(plural)
        })
        .await?;
    }
    controller.settle().await?;
    assert_eq!(watches_of_services(), before);
    Ok(())
}

/// Waits for such a request, beyond the `earlier` ones.
async fn eventually_requested(controller: &Controller, earlier: usize, verb: &str, code: u16) -> Result {
    eventually(async || {
        ensure!(controller.requests()?[earlier..].iter().any(|request| request.verb == verb && request.code == code));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_schema_refuses_what_cannot_work_and_google_settings_need_pubsub() -> Result {
    let world = World::start().await?;
    let _controller = world.launcher().start().await?;
    let older = world.cluster.objects("messaging.cloud.google.com/v1alpha1", "Channel").within("default");
    let (secret, account) = (json!({ "name": "s", "key": "k" }), "robot-1@my-project.iam.gserviceaccount.com");

    let refused = [
        (json!({ "subscribers": [{ "uid": "a" }] }), "subscriberUri or replyUri"),
        (json!({ "subscribable": { "subscribers": [{ "uid": "a" }] } }), "subscriberURI or replyURI"),
        (json!({ "secret": { "name": "s" } }), "both name and key"),
        (json!({ "secret": secret, "googleServiceAccount": account }), "not both"),
        (json!({ "googleServiceAccount": account.replace('.', "x") }), "googleServiceAccount"),
        (json!({ "delivery": { "retry": -1 } }), "retry"),
        (json!({ "delivery": { "backoffPolicy": "random" } }), "backoffPolicy"),
    ];
    for (spec, cause) in refused {
        let error = older.create(json!({ "metadata": { "name": "bad" }, "spec": spec })).await.unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }

    older.create(json!({ "metadata": { "name": "bare" }, "spec": null })).await?;
    world.all_ready("bare").await?;
    older.create(json!({ "metadata": { "name": "google" }, "spec": { "project": "p", "secret": secret } })).await?;
    assert_eq!(world.channels.expect_condition("google", "Ready", "False").await?["reason"], "BrokerNotPubSub");
    assert_eq!(world.topics.names().await?, ["cre-bare-chan"]);

    world.channels.expect_condition("google", "Stalled", "True").await?;

    older.patch("google", json!({ "spec": { "secret": { "name": "rotated" } } })).await?;
    for (name, spec) in
        [("google", json!({ "project": "q" })), ("google", Value::Null), ("bare", json!({ "project": "p" }))]
    {
        let error = older.patch(name, json!({ "spec": spec })).await.unwrap_err();
        assert!(format!("{error:#}").contains("immutable"), "{error:#}");
    }
    assert!(world.topics.patch("cre-bare-chan", json!({ "spec": { "topic": "other" } })).await.is_err());
    Ok(())
}
