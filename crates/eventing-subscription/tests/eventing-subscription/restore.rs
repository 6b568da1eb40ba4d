//! A restore from a backup, with the test playing Knative.

use serde_json::json;
use testkit::Result;

use crate::world::{Backup, ORDERS, World, accepted, expect_names};

const KN_SUBSCRIPTION: &str = "billing--team-da";

#[tokio::test]
async fn a_restore_in_any_order_makes_no_channel_and_deletes_nothing() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().set("recoveryGrace=1h").start().await?;
    let subscriptions = world.subscriptions("team-a");
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    world.make_ready(KN_SUBSCRIPTION).await?;
    controller.settle().await?;
    let kinds = [&subscriptions, &world.activations("team-a"), &world.kn_subscriptions, &world.channels];
    let backup = Backup::take(&kinds).await?;

    // Each kind comes first once and last once.
    for (order, is_running) in
        [([0, 1, 2, 3], true), ([3, 2, 0, 1], true), ([2, 1, 3, 0], true), ([1, 0, 3, 2], true), ([0, 1, 2, 3], false)]
    {
        controller.kill();
        backup.wipe().await?;
        if is_running {
            controller.restart().await?;
        }
        for kind in order {
            backup.restore(kind).await?;
            if is_running {
                controller.settle().await?;
            }
        }
        if !is_running {
            controller.restart().await?;
        }
        world.make_ready(KN_SUBSCRIPTION).await?;
        subscriptions.expect_condition("billing", "is-ready", "True").await?;
        let restored = subscriptions.get("billing").await?;
        assert_eq!(restored["metadata"]["annotations"]["quintet.internal/uid"], restored["metadata"]["uid"]);
        assert_eq!(accepted(&controller, "create", "channels")?, 1, "{order:?}");
        assert!(controller.writes()?.iter().all(|write| write.verb != "delete"), "{order:?}");
    }

    // The wait says how to end it.
    controller.kill();
    backup.wipe().await?;
    backup.restore(0).await?;
    backup.restore(1).await?;
    controller.restart().await?;
    assert!(world.expect_unready("team-a", "billing", "AwaitingRestore").await?.contains("quintet.internal/uid"));
    let uid = subscriptions.get("billing").await?["metadata"]["uid"].take();
    subscriptions.patch("billing", json!({ "metadata": { "annotations": { "quintet.internal/uid": uid } } })).await?;
    expect_names(&world.kn_subscriptions, &[KN_SUBSCRIPTION]).await?;

    // What the backup never brings is not waited for beyond the grace.
    controller.kill();
    backup.wipe().await?;
    let _impatient = world.launcher().set("recoveryGrace=3s").start().await?;
    backup.restore(2).await?;
    expect_names(&world.kn_subscriptions, &[]).await?;
    backup.restore(0).await?;
    backup.restore(1).await?;
    expect_names(&world.kn_subscriptions, &[KN_SUBSCRIPTION]).await
}
