//! What the channel says of a subscriber, as the user's Subscription shows it. The test plays the channel.

use serde_json::{Value, json};
use testkit::Result;

use crate::world::{ORDERS, World};

const KN_SUBSCRIPTION: &str = "billing--team-da";
const OPTIONS: &str = "/metadata/annotations/quintet.internal~1options";

#[tokio::test]
async fn trouble_shows_on_the_subscription_and_leaves_it_ready() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().set("activateAll=true").start().await?;
    let subscriptions = world.subscriptions("team-a");
    world.subscribe("team-a", "billing", ORDERS).await?;
    world.make_ready(KN_SUBSCRIPTION).await?;
    let ready = subscriptions.expect_condition("billing", "is-ready", "True").await?;
    subscriptions.expect("billing", "/status/conditions/3", ()).await?;
    let (channel, uid) = (
        world.channel_of(KN_SUBSCRIPTION).await?,
        world.kn_subscriptions.get(KN_SUBSCRIPTION).await?["metadata"]["uid"].take(),
    );

    // Under Knative only the channel's status has it.
    let on_channel = async |delivering: Value| {
        let other = json!({ "uid": "other", "delivering": { "status": "False", "reason": "ChannelFull" } });
        let subscribers = json!([other, { "uid": uid, "delivering": delivering }]);
        world.channels.patch_status(&channel, json!({ "subscribers": subscribers })).await
    };
    for message in ["3 events wait", "4 events wait"] {
        on_channel(json!({ "status": "False", "reason": "SubscriberFailing", "message": message })).await?;
        subscriptions.expect("billing", "/status/conditions/3/message", message).await?;
    }
    controller.settle().await?;
    controller.restart().await?;
    on_channel(json!({ "status": "True" })).await?;
    subscriptions.expect_condition("billing", "Delivering", "True").await?;

    let full = json!({ "type": "Delivering", "status": "False", "reason": "ChannelFull", "message": "no room" });
    let conditions = json!([{ "type": "Ready", "status": "True" }, full]);
    world.kn_subscriptions.patch_status(KN_SUBSCRIPTION, json!({ "conditions": conditions })).await?;
    assert_eq!(subscriptions.expect_condition("billing", "Delivering", "False").await?["reason"], "ChannelFull");
    world.cluster.expect_event("billing", "ChannelFull").await?;
    let events = world.cluster.events("billing").await?;
    assert_eq!(
        events[1..].iter().map(|it| format!("{} {}: {}", it.type_, it.reason, it.note)).collect::<Vec<_>>(),
        [
            "Warning SubscriberFailing: 3 events wait",
            "Normal DeliveryResumed: events are delivered again",
            "Warning ChannelFull: no room",
        ]
    );
    assert_eq!(subscriptions.expect_condition("billing", "is-ready", "True").await?, ready);

    let labels = format!(r#"namespace="quintet",channel="{channel}",subscriber="{KN_SUBSCRIPTION}""#);
    let info =
        format!(r#"kyma_subscription_info{{{labels},subscription_namespace="team-a",subscription_name="billing"}}"#);
    controller.expect_metric(&info, 1).await?;
    let line = controller.expect_log("created the Knative Subscription").await?;
    assert!(
        [r#""team-a""#, r#""billing""#, &channel, KN_SUBSCRIPTION].iter().all(|name| line.contains(name)),
        "{line}"
    );

    world.kn_subscriptions.expect(KN_SUBSCRIPTION, OPTIONS, r#"{"whenFull":"Block"}"#).await?;
    controller.stop().await?;
    let _shedding = world.launcher().set("activateAll=true,delivery.whenFull=Shed").start().await?;
    let kn_subscription = world.kn_subscriptions.expect(KN_SUBSCRIPTION, OPTIONS, r#"{"whenFull":"Shed"}"#).await?;
    assert_eq!(kn_subscription["metadata"]["uid"], uid);
    Ok(())
}
