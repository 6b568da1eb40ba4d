//! Channels: shared, adopted, collected and spared.

use futures::future::try_join_all;
use serde_json::{Value, json};
use testkit::{Proxy, Result, ensure, eventually};

use crate::world::{FINALIZER, ORDERS, World, accepted, expect_names, expect_terminating, report, set_finalizers};

fn kn_subscription(name: &str, channel: &str) -> Value {
    let channel = json!({ "apiVersion": "messaging.knative.dev/v1", "kind": "Channel", "name": channel });
    json!({ "metadata": { "name": name }, "spec": { "channel": channel, "subscriber": { "uri": "http://receiver" } } })
}

#[tokio::test]
async fn a_shared_channel_lives_as_long_as_anyone_wants_it_and_no_longer() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().set("activateAll=true").start().await?;
    let [team_a, team_b] = ["team-a", "team-b"].map(|namespace| world.subscriptions(namespace));
    try_join_all(["team-a", "team-b"].map(|namespace| world.subscribe(namespace, "same", ORDERS))).await?;
    let orders = world.channel_of("same--team-da").await?;
    assert_eq!(world.channel_of("same--team-db").await?, orders);

    // The one that remains has the same endpoint as the one that goes.
    team_b.delete("same").await?;
    team_b.expect_gone("same").await?;
    controller.settle().await?;
    let channel_writes: Vec<_> = controller.writes()?.into_iter().filter(|it| it.resource == "channels").collect();
    assert_eq!(channel_writes.len(), 1, "{channel_writes:?}");

    world.kn_subscriptions.create(kn_subscription("stranger", &orders)).await?;
    set_finalizers(&world.kn_subscriptions, "same--team-da", &["example.com/knative"]).await?;
    controller.settle().await?;
    team_a.patch("same", json!({ "spec": { "event_type": "order.refunded" } })).await?;
    expect_terminating(&world.kn_subscriptions, "same--team-da").await?;
    set_finalizers(&world.kn_subscriptions, "same--team-da", &[]).await?;
    let refunds = world.channel_of("same--team-da").await?;
    controller.settle().await?;
    expect_names(&world.channels, &[&orders, &refunds]).await?;
    world.kn_subscriptions.delete("stranger").await?;
    expect_names(&world.channels, &[&refunds]).await?;

    // While it is down, one Subscription is edited, one deleted, and one forced out.
    for name in ["deleted", "forced"] {
        world.subscribe("team-b", name, name).await?;
        world.channel_of(&format!("{name}--team-db")).await?;
    }
    controller.kill();
    team_a.patch("same", json!({ "spec": { "event_type": ORDERS } })).await?;
    world.kn_subscriptions.delete("deleted--team-db").await?;
    team_b.delete("deleted").await?;
    set_finalizers(&team_b, "forced", &[]).await?;
    team_b.delete("forced").await?;
    controller.restart().await?;
    expect_names(&team_b, &[]).await?;
    expect_names(&world.channels, &[&orders]).await?;
    expect_names(&world.kn_subscriptions, &["same--team-da"]).await
}

#[tokio::test]
async fn kymas_objects_are_adopted_and_a_strangers_are_never_deleted() -> Result {
    let world = World::start().await?;
    let labels = |type_| json!({ "kyma-source-id": "shop", "kyma-event-type": type_, "kyma-event-type-version": "v1" });
    // The last is the name that a channel for orders from ec-default would get.
    let [adopted, unused, squatter] = ["ordercrea-x7k2p", "unused-b4n8q", "kf5wxkg4bobejchlt6ekbpuwiixddqenw"];
    for (name, labels) in [(adopted, labels(ORDERS)), (unused, labels("unused")), (squatter, json!({}))] {
        world.channels.create(json!({ "metadata": { "name": name, "labels": labels }, "spec": {} })).await?;
    }
    let mut kymas = kn_subscription("billing--team-da", adopted);
    kymas["metadata"]["labels"] = labels(ORDERS);
    kymas["metadata"]["finalizers"] = json!([FINALIZER, "example.com/knative"]);
    kymas["spec"]["reply"] = json!({});
    world.kn_subscriptions.create(kymas).await?;
    world.kn_subscriptions.create(kn_subscription("taken--team-da", "theirs")).await?;

    let controller = world.launcher().set("activateAll=true").start().await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    world.kn_subscriptions.expect("billing--team-da", "/metadata/labels/kyma-ns", "team-a").await?;
    world.kn_subscriptions.expect("billing--team-da", "/metadata/finalizers", ["example.com/knative"]).await?;
    world.make_ready("billing--team-da").await?;
    world.subscriptions("team-a").expect_condition("billing", "is-ready", "True").await?;

    world.subscribe("team-a", "taken", ORDERS).await?;
    world.expect_unready("team-a", "taken", "KnativeSubscriptionNameTaken").await?;
    world.subscribe_with("team-a", "squatted", json!({ "source_id": "ec-default" })).await?;
    world.expect_unready("team-a", "squatted", "ChannelNameTaken").await?;
    controller.settle().await?;
    assert!(controller.writes()?.iter().all(|write| write.verb == "patch"), "{:?}", controller.writes());

    set_finalizers(&world.kn_subscriptions, "billing--team-da", &[]).await?;
    for name in ["billing", "taken", "squatted"] {
        world.subscriptions("team-a").delete(name).await?;
    }
    expect_names(&world.subscriptions("team-a"), &[]).await?;
    world.channels.expect_gone(adopted).await?;
    controller.settle().await?;
    assert_eq!(world.channels.names().await?, [squatter, unused]);
    assert_eq!(world.kn_subscriptions.names().await?, ["taken--team-da"]);
    Ok(())
}

#[tokio::test]
async fn a_new_leader_whose_cache_is_behind_deletes_nothing_that_is_wanted() -> Result {
    let world = World::start().await?;
    let proxy = Proxy::start(&world.cluster).await?;
    let launcher = world.launcher().set("leaderElection.enabled=true");
    let mut leader = launcher.start().await?;
    world.activate("team-b", "shop", "shop").await?;
    world.activations("team-b").wait("shop", |it| it["metadata"]["finalizers"].is_array()).await?;
    world.subscribe("team-a", "newly-activated", ORDERS).await?;
    let standby = launcher.through(&proxy).start().await?;

    proxy.pause_watches("kyma-project.io");
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-b", "new", "order.refunded").await?;
    standby.expect_metric("total_knative_subscriptions", 2).await?;
    leader.stop().await?;
    eventually(async || {
        let requests = standby.requests()?;
        ensure!(requests.iter().any(|it| it.verb == "get" && it.name == "new"), "it has not asked about `new`");
        let asked = requests.iter().any(|it| it.resource == "eventactivations" && it.namespace == "team-a");
        ensure!(asked, "it has not asked about team-a's activations");
        Ok(())
    })
    .await?;
    proxy.heal();
    for (namespace, name, kn_subscription) in
        [("team-a", "newly-activated", "newly-activated--team-da"), ("team-b", "new", "new--team-db")]
    {
        world.make_ready(kn_subscription).await?;
        world.subscriptions(namespace).expect_condition(name, "is-ready", "True").await?;
    }
    assert_eq!(accepted(&standby, "delete", "subscriptions")? + accepted(&standby, "delete", "channels")?, 0);
    Ok(())
}

#[tokio::test]
async fn a_namespace_full_of_subscriptions_finishes_deleting_while_the_channel_is_not_ready() -> Result {
    let world = World::start().await?;
    let _controller = world.launcher().start().await?;
    world.cluster.start_controller_manager()?;
    world.activate("team-a", "shop", "shop").await?;
    let names: Vec<_> = (0..30).map(|number| format!("s{number}")).collect();
    try_join_all(names.iter().map(|name| world.subscribe("team-a", name, ORDERS))).await?;
    report(&world.channels, &world.channel_of("s0--team-da").await?, "False", Value::Null).await?;
    for name in &names {
        world.expect_unready("team-a", name, "ChannelNotReady").await?;
    }
    // Knative is too broken to run its finalizer.
    set_finalizers(&world.kn_subscriptions, "s0--team-da", &["example.com/knative"]).await?;

    let namespaces = world.cluster.objects("v1", "Namespace");
    namespaces.delete("team-a").await?;
    namespaces.expect_gone("team-a").await?;
    expect_names(&world.channels, &[]).await?;
    expect_names(&world.kn_subscriptions, &["s0--team-da"]).await?;
    expect_terminating(&world.kn_subscriptions, "s0--team-da").await
}
