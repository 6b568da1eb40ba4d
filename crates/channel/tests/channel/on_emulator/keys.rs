//! Channels that act as the key in a Secret, or as the controller.

use std::collections::BTreeSet;

use http::{Method, StatusCode};
use serde_json::json;
use testkit::{Controller, Emulator, Google, Result, eventually};

use super::{CONTROLLER, Cloud, uid};
use crate::world::{address, arrival, expect_status};

const SHOP: &str = "shop-key@my-shop.iam.gserviceaccount.com";

#[tokio::test]
async fn each_channel_acts_as_itself_through_rotation_outage_and_the_end_of_its_namespace() -> Result {
    let mut cloud = Cloud::start().await?;
    let google = Google::start(&cloud.world.cluster, &cloud.emulator).await?;
    let shared = Emulator::new_project();
    google.allow(SHOP, &[&cloud.project]);
    google.allow(CONTROLLER, &[&cloud.project, &shared]);
    for namespace in ["shop", "outlet", "blog", "stranger"] {
        cloud.world.cluster.namespace(namespace).await?;
    }
    let mut controller = (cloud.launcher(&google)?)
        .set("pubsub.secretNamespaces={shop,outlet}")
        .set(&format!("pubsub.controllerIdentity.projects.blog={{{shared}}}"))
        .set("pubsub.keyRefreshInterval=1s,pubsub.cleanupTimeout=3s,brokerCheckInterval=1s")
        .start()
        .await?;
    cloud.world.cluster.start_controller_manager()?;

    cloud.create("shop", "orders", json!({})).await?;
    cloud.create("blog", "posts", json!({ "project": shared })).await?;
    cloud.expect_refusal("shop", "orders", "\"google-cloud-key\" not found").await?;
    store(&cloud, "shop", &json!({ "type": "external_account", "token_url": cloud.sink.url() }).to_string()).await?;
    cloud.expect_refusal("shop", "orders", "the type service_account").await?;
    store(&cloud, "shop", &google.new_key(SHOP)?).await?;
    let url = address(&cloud.expect_flow("shop", "orders", "first").await?)?;
    cloud.expect_flow("blog", "posts", "first").await?;
    no_one_else_gets_the_controllers_identity(&cloud, &google, &shared).await?;

    let key = google.new_key(SHOP)?;
    cloud.expect_refusal("shop", "orders", "UNAUTHENTICATED").await?;
    store(&cloud, "shop", &key).await?;
    let channel = cloud.expect_flow("shop", "orders", "rotated").await?;

    // With no one publishing, only the periodic check can notice this.
    cloud.call(Method::DELETE, &format!("topics/cre-chan-{}", uid(&channel)?), None).await?;
    cloud.world.cluster.expect_event("cre-orders-chan", "TopicRecreated").await?;
    cloud.world.cluster.expect_event("cre-sub-shop-orders", "SubscriptionRecreated").await?;

    store(&cloud, "outlet", &key).await?;
    cloud.create("outlet", "sales", json!({})).await?;
    let sales = cloud.expect_flow("outlet", "sales", "first").await?;
    let complaints = || controller.log().matches("cannot renew Google credentials").count();
    let before = complaints();
    cloud.world.cluster.stop_api_server();
    eventually(async || {
        cloud.world.send(&url, "meanwhile").await?;
        testkit::ensure!(complaints() > before, "no renewal has failed yet");
        Ok(())
    })
    .await?;
    cloud.world.send(&url, "outage").await?;
    arrival(&cloud.sink, "/shop-orders", "outage").await?;
    cloud.world.cluster.restart_api_server().await?;

    the_last_key_cleans_up_after_its_secret_is_gone(&cloud, &url).await?;
    what_cannot_be_deleted_is_named(&cloud, &mut controller, &format!("cre-chan-{}", uid(&sales)?)).await?;
    assert!(controller.requests()?.iter().all(|request| request.resource != "secrets" || request.verb == "get"));
    assert!(!controller.log().contains("PRIVATE KEY") && !controller.log().contains("eyJ"));
    Ok(())
}

async fn store(cloud: &Cloud, namespace: &str, key: &str) -> Result {
    let metadata = json!({ "name": "google-cloud-key", "namespace": namespace });
    let data = json!({ "key.json": data_encoding::BASE64.encode(key.as_bytes()) });
    cloud
        .world
        .cluster
        .apply_object(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data }))
        .await
}

/// The controller's own account has the rights for all of these.
async fn no_one_else_gets_the_controllers_identity(cloud: &Cloud, google: &Google, shared: &str) -> Result {
    let cases = [
        ("stranger", shared, "cannot read the Secret stranger/google-cloud-key"),
        ("blog", &cloud.project, "cannot read the Secret blog/google-cloud-key"),
        ("shop", shared, "PERMISSION_DENIED"),
    ];
    for (namespace, project, cause) in cases {
        cloud.create(namespace, "refused", json!({ "project": project })).await?;
        cloud.expect_refusal(namespace, "refused", cause).await?;
        cloud.delete(namespace, "refused").await?;
    }
    let callers: BTreeSet<_> = google.calls().into_iter().map(|call| (call.caller, call.target)).collect();
    assert_eq!(json!(callers), json!([[CONTROLLER, shared], [SHOP, cloud.project]]));
    Ok(())
}

async fn the_last_key_cleans_up_after_its_secret_is_gone(cloud: &Cloud, url: &str) -> Result {
    cloud.world.cluster.objects("v1", "Secret").within("shop").delete("google-cloud-key").await?;
    cloud.expect_refusal("shop", "orders", "\"google-cloud-key\" not found").await?;
    expect_status(cloud.world.event(url, "refused"), StatusCode::SERVICE_UNAVAILABLE).await?;

    cloud.delete("shop", "orders").await?;

    assert_eq!((cloud.ids("topics").await?.len(), cloud.ids("subscriptions").await?.len()), (1, 1), "the outlet's");
    Ok(())
}

async fn what_cannot_be_deleted_is_named(cloud: &Cloud, controller: &mut Controller, topic: &str) -> Result {
    let namespaces = cloud.world.cluster.objects("v1", "Namespace");
    controller.kill();
    namespaces.delete("outlet").await?;
    cloud.world.cluster.objects("v1", "Secret").within("outlet").expect_gone("google-cloud-key").await?;

    controller.restart().await?;

    namespaces.expect_gone("outlet").await?;
    let resource = format!("projects/{}/topics/{topic}", cloud.project);
    assert!(controller.log().lines().any(|line| line.contains("left behind") && line.contains(&resource)));
    controller
        .expect_metric(&format!("channel_google_resources_abandoned_total{{resource=\"{resource}\"}}"), 1)
        .await?;
    controller.expect_metric("channel_google_resources_abandoned_total{namespace=\"outlet\"}", 2).await
}
