//! Channels that act as a Google service account, and the grants that let them.

use futures::future::try_join_all;
use serde_json::{Value, json};
use testkit::{Controller, Google, Launcher, Objects, Result};

use super::{CONTROLLER, Cloud, owner, uid};
use crate::world::list;

const ROLE: &str = "roles/iam.workloadIdentityUser";
const ANNOTATION: &str = "iam.gke.io/gcp-service-account";
const ORDERS: &str = "orders@my-shop.iam.gserviceaccount.com";
const NAMESAKE: &str = "orders@my-bank.iam.gserviceaccount.com";
const PREPARED: &str = "prepared@my-shop.iam.gserviceaccount.com";

/// The stand-in, and a controller that lets each of `namespaces` act as any of the accounts.
async fn prepare<'a>(cloud: &'a Cloud, namespaces: &[String]) -> Result<(Google, Launcher<'a>)> {
    let google = Google::start(&cloud.world.cluster, &cloud.emulator).await?;
    google.allow(CONTROLLER, &[Google::READ_POLICIES, Google::WRITE_POLICIES]);
    for account in [ORDERS, NAMESAKE, PREPARED] {
        google.allow(account, &[&cloud.project]);
    }
    let mut launcher = cloud.launcher(&google)?.set(&format!("pubsub.workloadIdentity.provider={}", Google::CLUSTER));
    for namespace in namespaces {
        cloud.world.cluster.namespace(namespace).await?;
        launcher =
            launcher.set(&format!("pubsub.workloadIdentity.accounts.{namespace}={{{ORDERS},{NAMESAKE},{PREPARED}}}"));
    }
    Ok((google, launcher))
}

fn acting_as(account: &str) -> Value {
    json!({ "googleServiceAccount": account })
}

/// The bindings of a policy that lets one ServiceAccount of `default` in.
fn only(name: &str) -> Value {
    json!([{ "role": ROLE, "members": [Google::member("default", name)] }])
}

fn count(google: &Google, method: &str) -> usize {
    google.calls().iter().filter(|call| call.method == method).count()
}

fn service_accounts(cloud: &Cloud) -> Objects {
    cloud.world.cluster.objects("v1", "ServiceAccount").within("default")
}

#[tokio::test]
async fn ten_channels_that_come_and_go_at_once_leave_their_accounts_policy_as_it_was() -> Result {
    let cloud = Cloud::start().await?;
    let namespaces: Vec<_> = (0..10).map(|number| format!("team-{number}")).collect();
    let (google, launcher) = prepare(&cloud, &namespaces).await?;
    let before = json!([
        { "role": "roles/iam.serviceAccountUser", "members": ["group:admins@example.com"] },
        { "role": ROLE, "members": [Google::member("team-0", "orders")], "condition": { "title": "past", "expression": "false" } },
    ]);
    google.set_bindings(ORDERS, &before)?;
    let controller = launcher.start().await?;

    google.contest_writes(3);
    try_join_all(namespaces.iter().map(|namespace| cloud.create(namespace, "orders", acting_as(ORDERS)))).await?;
    try_join_all(namespaces.iter().map(|namespace| cloud.expect_flow(namespace, "orders", "1"))).await?;
    let mut members = list(&google.bindings(ORDERS)[2]["members"]).to_vec();
    members.sort_by_key(Value::to_string);
    assert_eq!(members, namespaces.iter().map(|namespace| Google::member(namespace, "orders")).collect::<Vec<_>>());

    google.contest_writes(3);
    try_join_all(namespaces.iter().map(|namespace| cloud.delete(namespace, "orders"))).await?;

    assert_eq!(google.bindings(ORDERS), before);
    assert_eq!(count(&google, "setIamPolicy"), 2 * (10 + 3), "one write for each change, and one for each conflict");
    assert_eq!((cloud.ids("topics").await?, cloud.ids("subscriptions").await?), (vec![], vec![]));
    assert!(google.calls().iter().all(|call| (call.caller == ORDERS) == (call.target == cloud.project)));
    assert!(!controller.log().contains("ya29.") && !controller.log().contains("eyJ"));
    Ok(())
}

#[tokio::test]
async fn a_grant_lasts_as_long_as_its_users_and_only_ours_is_revoked() -> Result {
    let cloud = Cloud::start().await?;
    let (google, launcher) = prepare(&cloud, &["default".to_owned()]).await?;
    launcher.install().await?;
    let old = install_as_upstream(&cloud, &google).await?;
    let mut controller = launcher.start().await?;
    cloud.world.cluster.start_controller_manager()?;

    cloud.create("default", "new", acting_as(ORDERS)).await?;
    cloud.expect_flow("default", "old", "1").await?;
    let new = cloud.expect_flow("default", "new", "1").await?;
    assert_eq!(new["status"]["serviceAccountName"], "orders");
    cloud.world.channels.expect_condition("new", "WorkloadIdentityConfigured", "True").await?;
    let owners = service_accounts(&cloud).get("orders").await?["metadata"]["ownerReferences"].take();
    assert_eq!(
        json!([owners[0]["uid"], owners[1]["uid"], owners[1]["controller"]]),
        json!([uid(&old)?, uid(&new)?, false])
    );
    assert_eq!(count(&google, "setIamPolicy"), 0);

    others_accounts_are_refused(&cloud).await?;
    the_last_user_revokes_even_after_a_restart(&cloud, &google, &mut controller).await?;
    a_new_account_takes_the_place_of_the_old(&cloud, &google).await?;
    a_grant_made_by_hand_needs_no_rights_and_stays(&cloud, &google).await?;
    assert_eq!((cloud.ids("topics").await?, cloud.ids("subscriptions").await?), (vec![], vec![]));
    assert_eq!(controller.metric("channel_google_resources_abandoned_total").await?, None);

    a_grant_that_cannot_be_revoked_does_not_block_the_next(&cloud, &google).await?;
    controller.expect_metric(r#"channel_google_resources_abandoned_total{kind="grant"}"#, 1).await
}

/// A Channel for which knative-gcp has made the ServiceAccount and the grant.
async fn install_as_upstream(cloud: &Cloud, google: &Google) -> Result<Value> {
    let channel = cloud.create("default", "old", acting_as(ORDERS)).await?;
    cloud.world.channels.patch_status("old", json!({ "serviceAccountName": "orders" })).await?;
    let metadata =
        json!({ "name": "orders", "annotations": { ANNOTATION: ORDERS }, "ownerReferences": [owner(&channel, false)] });
    service_accounts(cloud).create(json!({ "metadata": metadata })).await?;
    google.set_bindings(ORDERS, &only("orders"))?;
    Ok(channel)
}

async fn others_accounts_are_refused(cloud: &Cloud) -> Result {
    cloud.world.cluster.namespace("stranger").await?;
    for (namespace, account, cause) in [("stranger", ORDERS, "may not act as"), ("default", NAMESAKE, ANNOTATION)] {
        let name = format!("refused-{namespace}");
        cloud.create(namespace, &name, acting_as(account)).await?;
        assert_eq!(cloud.expect_refusal(namespace, &name, cause).await?, "WorkloadIdentityFailed");
        cloud.world.cluster.expect_event(&name, "WorkloadIdentityReconcileFailed").await?;
        cloud.delete(namespace, &name).await?;
    }
    Ok(())
}

/// A new process has no token left, so the children can go only while the grant is still there.
async fn the_last_user_revokes_even_after_a_restart(
    cloud: &Cloud,
    google: &Google,
    controller: &mut Controller,
) -> Result {
    cloud.create("default", "third", acting_as(ORDERS)).await?;
    cloud.expect_flow("default", "third", "1").await?;
    cloud.delete("default", "old").await?;
    assert_eq!((google.bindings(ORDERS), google.bindings(NAMESAKE)), (only("orders"), json!([])));

    controller.kill();
    let together = ["new", "third"];
    try_join_all(together.map(|name| cloud.world.channels.delete(name))).await?;
    controller.restart().await?;
    try_join_all(together.map(|name| cloud.world.channels.expect_gone(name))).await?;

    assert_eq!(google.bindings(ORDERS), json!([]));
    service_accounts(cloud).expect_gone("orders").await
}

/// A Topic without a Channel sees to its own identity.
async fn a_new_account_takes_the_place_of_the_old(cloud: &Cloud, google: &Google) -> Result {
    let topics = &cloud.world.topics;
    let spec = json!({ "topic": "alone", "propagationPolicy": "CreateDelete", "googleServiceAccount": ORDERS });
    topics.create(json!({ "metadata": { "name": "alone" }, "spec": spec })).await?;
    topics.expect_condition("alone", "Ready", "True").await?;
    assert_eq!(google.bindings(ORDERS), only("orders"));

    topics.patch("alone", json!({ "spec": acting_as(NAMESAKE) })).await?;
    topics.expect_condition("alone", "Ready", "True").await?;
    assert_eq!((google.bindings(ORDERS), google.bindings(NAMESAKE)), (json!([]), only("orders")));

    // As when its namespace is deleted.
    service_accounts(cloud).delete("orders").await?;
    topics.delete("alone").await?;
    topics.expect_gone("alone").await?;
    assert_eq!(google.bindings(NAMESAKE), json!([]));
    Ok(())
}

async fn a_grant_made_by_hand_needs_no_rights_and_stays(cloud: &Cloud, google: &Google) -> Result {
    let own = json!({ "metadata": { "name": "prepared", "annotations": { ANNOTATION: PREPARED } } });
    let own = service_accounts(cloud).create(own).await?;
    google.forbid(CONTROLLER, Google::WRITE_POLICIES);
    cloud.create("default", "prepared", acting_as(PREPARED)).await?;
    cloud.expect_refusal("default", "prepared", &Google::member("default", "prepared")).await?;

    google.forbid(CONTROLLER, Google::READ_POLICIES);
    google.set_bindings(PREPARED, &only("prepared"))?;
    cloud.expect_flow("default", "prepared", "1").await?;

    google.allow(CONTROLLER, &[Google::READ_POLICIES, Google::WRITE_POLICIES]);
    cloud.delete("default", "prepared").await?;
    assert_eq!((google.bindings(PREPARED), service_accounts(cloud).get("prepared").await?), (only("prepared"), own));
    Ok(())
}

async fn a_grant_that_cannot_be_revoked_does_not_block_the_next(cloud: &Cloud, google: &Google) -> Result {
    let topics = &cloud.world.topics;
    let spec = json!({ "topic": "moving", "googleServiceAccount": ORDERS });
    topics.create(json!({ "metadata": { "name": "moving" }, "spec": spec })).await?;
    topics.expect_condition("moving", "Ready", "True").await?;

    google.forbid(CONTROLLER, Google::WRITE_POLICIES);
    topics.patch("moving", json!({ "spec": acting_as(PREPARED) })).await?;
    topics.expect_condition("moving", "Ready", "True").await?;
    topics.expect("moving", "/status/serviceAccountName", "prepared").await?;
    assert_eq!(google.bindings(ORDERS), only("orders"));
    Ok(())
}
