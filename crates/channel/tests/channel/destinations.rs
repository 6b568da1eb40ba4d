//! Where a Channel's events may go. Only statuses are read: no event is sent while a subscriber is in the cluster.

use serde_json::{Value, json};
use testkit::Result;

use crate::world::{Switched, World, address, ids, subscriber};

async fn add_service(world: &World, namespace: &str, name: &str, spec: Value) -> Result {
    let services = world.cluster.objects("v1", "Service").within(namespace);
    services.create(json!({ "metadata": { "name": name }, "spec": spec })).await.map(drop)
}

#[tokio::test]
async fn another_namespace_and_private_addresses_need_an_administrators_consent() -> Result {
    let world = World::start().await?;
    let mut controller = world.on_defaults().start().await?;
    world.cluster.namespace("bank").await?;
    let port = json!({ "ports": [{ "port": 80 }] });
    add_service(&world, "bank", "vault", port.clone()).await?;
    add_service(&world, "default", "till", port).await?;
    add_service(
        &world,
        "default",
        "alias",
        json!({ "type": "ExternalName", "externalName": "vault.bank.svc.cluster.local" }),
    )
    .await?;
    let other = "add that namespace to --allowed-destinations";
    let refused = [
        ("whole", "http://vault.bank.svc.cluster.local", other),
        ("short", "http://VAULT.bank:8080/x", other),
        ("alias", "http://alias.default.svc", other),
        ("private", "http://10.20.0.1", "add its range to --allowed-destinations"),
    ];
    let entries = refused.iter().map(|(uid, url, _)| json!({ "uid": uid, "subscriberUri": url }));
    let own = json!({ "uid": "own", "subscriberUri": "http://till.default.svc.cluster.local" });
    let entries: Vec<_> = entries.chain([own]).collect();

    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": { "subscribers": entries } })).await?;

    world.expect_subscriber("orders", "own", "True", "").await?;
    for (uid, _, remedy) in refused {
        world.expect_subscriber("orders", uid, "False", remedy).await?;
    }
    controller.stop().await?;
    let _controller = world.on_defaults().set("allowedDestinations={bank,10.20.0.0/16}").start().await?;
    world.all_ready("orders").await.map(drop)
}

#[tokio::test]
async fn the_events_of_a_refused_subscriber_wait() -> Result {
    let (world, sink) = (World::start().await?, Switched::start().await?);
    sink.set_up(true);
    let mut controller = world.on_defaults().set("allowLoopbackDestinations=false").start().await?;
    let spec = json!({ "subscribers": [subscriber("a", &sink.sink)] });
    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": spec })).await?;
    let channel = world.expect_subscriber("orders", "a", "False", "--allow-loopback-destinations").await?;
    world.send_tokens_for("orders").await?;
    world.send_all(&address(&channel)?, &ids(5)).await?;
    assert_eq!(sink.sink.received().len(), 0);

    controller.stop().await?;
    let _controller = world.on_defaults().start().await?;

    sink.expect_taken("/a", &ids(5)).await
}
