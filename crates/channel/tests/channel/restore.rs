//! A restore gives every object a new UID, and no owner or status. The broker is intact, and so are the backlogs.

use std::fs;

use futures::future::try_join_all;
use serde_json::{Value, json};
use testkit::{Context, Controller, Nats, Result, ensure, eventually, workspace_root};

use crate::world::{Switched, World, consumers, door, ids, list, restore, subscriber, subscription};

/// Every order of the four kinds.
fn orders() -> Vec<[usize; 4]> {
    let all = (0..256).map(|number| [number % 4, number / 4 % 4, number / 16 % 4, number / 64]);
    all.filter(|order| (0..4).all(|kind| order.contains(&kind))).collect()
}

/// A Channel with a Subscription, and a Topic with a PullSubscription, all called `name`.
async fn create(world: &World, name: &str, down: &Switched) -> Result {
    let metadata = json!({ "name": name });
    let by_hand = subscriber(&format!("{name}-by-hand"), &down.sink);
    world.channels.create(json!({ "metadata": metadata, "spec": { "subscribers": [by_hand] } })).await?;
    world.subscriptions.create(subscription(name, name, &down.sink)).await?;
    world
        .topics
        .create(json!({ "metadata": metadata, "spec": { "topic": name, "propagationPolicy": "CreateDelete" } }))
        .await?;
    let spec = json!({ "topic": name, "sink": { "uri": format!("{}/{name}-alone", down.sink.url()) } });
    world.pulls.create(json!({ "metadata": metadata, "spec": spec })).await.map(drop)
}

/// Waits until there is exactly what [`create`] leads to for `count` names, and all of it is ready.
async fn expect_all_ready(world: &World, count: usize) -> Result {
    let is_ready = |object: &Value| {
        list(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    eventually(async || {
        for (objects, each) in world.kinds().into_iter().zip([1, 2, 3, 1]) {
            let all = objects.list().await?;
            ensure!(all.len() == count * each, "there are {:?}", objects.names().await?);
            all.iter().try_for_each(|object| {
                is_ready(object).then_some(()).with_context(|| format!("{object} is not ready"))
            })?;
        }
        Ok(())
    })
    .await
}

async fn send(world: &World, controller: &Controller, names: &[String], id: &str) -> Result {
    let paths = names.iter().flat_map(|name| [name.clone(), format!("topics/{name}")]);
    try_join_all(paths.map(async |path| world.send(&door(controller, &path)?, id).await)).await.map(drop)
}

async fn expect_backlogs(down: &Switched, names: &[String], count: usize) -> Result {
    down.set_up(true);
    for path in names.iter().flat_map(|name| ["", "-by-hand", "-alone"].map(|suffix| format!("/{name}{suffix}"))) {
        down.expect_taken(&path, &ids(count)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_restore_in_any_order_keeps_every_backlog_and_leaves_nothing_behind() -> Result {
    let (world, nats, down) = (World::start().await?, Nats::start().await?, Switched::start().await?);
    // No grace is needed, however late the Subscriptions come.
    let launcher = world.launcher_on(&nats).set("bindSubscriptions=true,backlogGrace=100ms,backlogInterval=1m");
    let mut controller = launcher.start().await?;
    let names: Vec<_> =
        orders().iter().map(|order| format!("order{}", order.map(|kind| kind.to_string()).concat())).collect();
    try_join_all(names.iter().map(|name| create(&world, name, &down))).await?;
    expect_all_ready(&world, names.len()).await?;
    send(&world, &controller, &names, "0").await?;
    controller.stop().await?;
    let (on_broker, backup) = (consumers(&nats).await?, world.back_up().await?);

    world.lose_objects().await?;
    controller.restart().await?;
    controller.expect_log("no object names").await?;
    for round in 0..4 {
        let creates = names.iter().zip(orders()).flat_map(|(name, order)| {
            let is_its = move |object: &&Value| {
                let metadata = &object["metadata"];
                metadata["name"] == *name || metadata["labels"]["events.cloud.google.com/channel-name"] == *name
            };
            let objects = world.kinds()[order[round]];
            backup[order[round]].iter().filter(is_its).map(move |object| restore(objects, object))
        });
        try_join_all(creates).await?;
        controller.settle().await?;
    }
    expect_all_ready(&world, names.len()).await?;
    send(&world, &controller, &names, "1").await?;

    expect_backlogs(&down, &names, 2).await?;
    assert_eq!(consumers(&nats).await?, on_broker);
    assert_eq!(controller.metric("channel_events_dropped_total").await?, Some(0.0));
    Ok(())
}

/// The `kubectl` commands of docs/backup.md, as lists of arguments.
fn documented_commands() -> Result<Vec<Vec<String>>> {
    let text = fs::read_to_string(workspace_root().join("docs/backup.md"))?.replace("\\\n", "");
    let commands = text.lines().filter_map(|line| line.strip_prefix("kubectl "));
    Ok(commands.map(|command| command.split_whitespace().map(str::to_owned).collect()).collect())
}

#[tokio::test]
async fn the_documented_backup_and_a_restore_before_the_controller_starts_keep_every_backlog() -> Result {
    let (world, nats, down) = (World::start().await?, Nats::start().await?, Switched::start().await?);
    let mut controller = world.launcher_on(&nats).set("bindSubscriptions=true").start().await?;
    let names = ["orders".to_owned()];
    create(&world, "orders", &down).await?;
    expect_all_ready(&world, 1).await?;
    send(&world, &controller, &names, "0").await?;
    controller.stop().await?;
    let (on_broker, backup) = (consumers(&nats).await?, world.back_up().await?);

    world.lose_objects().await?;
    for (objects, list) in world.kinds().into_iter().zip(&backup) {
        try_join_all(list.iter().map(|object| restore(objects, object))).await?;
    }
    controller.restart().await?;
    expect_all_ready(&world, 1).await?;
    send(&world, &controller, &names, "1").await?;

    let file = world.cluster.path().join("channels.yaml").display().to_string();
    let kubectl = |command: &[String]| {
        let arguments = command
            .iter()
            .take_while(|&word| word != ">")
            .map(|word| if word == "channels.yaml" { &file } else { word });
        world.cluster.kubectl(&arguments.map(String::as_str).collect::<Vec<_>>())
    };
    let [save, load, check] = &documented_commands()?[..] else { testkit::bail!("docs/backup.md has other commands") };
    fs::write(&file, kubectl(save)?)?;
    controller.stop().await?;
    world.lose_objects().await?;
    kubectl(load)?;
    // This backup names the old owners, so the garbage collector takes the children before they can be adopted.
    world.cluster.start_controller_manager()?;
    world.topics.wait("cre-orders-chan", |topic| topic["metadata"]["deletionTimestamp"].is_string()).await?;
    controller.restart().await?;
    kubectl(check)?;
    expect_all_ready(&world, 1).await?;

    expect_backlogs(&down, &names, 2).await?;
    assert_eq!(consumers(&nats).await?, on_broker);
    Ok(())
}
