//! Refused writes, outdated caches and other writers.

use http::{Method, StatusCode};
use serde_json::json;
use testkit::{CancellationToken, Proxy, Result, Verdict, ensure, eventually};

use crate::fixture::{Fixture, HOST_NETWORK_LABEL, POOL_LABEL, writes_to};

#[tokio::test]
async fn a_node_that_cannot_be_written_is_reported_and_stops_neither_the_others_nor_the_status() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "zone=a").await?;
    test.node("first", "a", "").await?;
    test.node("second", "a", "").await?;
    let proxy = Proxy::start(&test.cluster).await?;
    proxy.intercept(|request| {
        if request.uri.path().ends_with("/nodes/first") {
            Verdict::Refuse(StatusCode::FORBIDDEN)
        } else {
            Verdict::Pass
        }
    });
    let _controller = test.launcher().through(&proxy).arg("--max-retry-delay=1s").start().await?;

    test.expect("second", "zone=a").await?;
    test.pools.expect("a", "/status/nodes", ["first", "second"]).await?;
    assert!(test.cluster.expect_event("first", "UpdateFailed").await?.note.contains("403"));
    test.expect("first", "").await?;
    let stalled = test.pools.expect_condition("a", "Stalled", "True").await?;
    assert!(stalled["message"].as_str().is_some_and(|it| it.contains("Node first: cannot patch")), "{stalled}");

    proxy.heal();
    test.expect("first", "zone=a").await?;
    test.expect_ready("a", "True", "Synced").await.map(drop)
}

#[tokio::test]
async fn a_taint_that_another_writer_adds_at_the_same_moment_is_kept() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "pool=:NoSchedule").await?;
    test.node("one", "a", "").await?;
    let proxy = Proxy::start(&test.cluster).await?;
    let (sent, released) = (CancellationToken::new(), CancellationToken::new());
    proxy.intercept({
        let (sent, released) = (sent.clone(), released.clone());
        move |request| {
            if request.method != Method::PATCH || !request.uri.path().ends_with("/nodes/one") {
                return Verdict::Pass;
            }
            sent.cancel();
            Verdict::HoldUntil(released.clone())
        }
    });
    let controller = test.launcher().through(&proxy).start().await?;

    eventually(async || {
        ensure!(sent.is_cancelled(), "no patch is on its way");
        Ok(())
    })
    .await?;
    test.set_taints("one", "theirs=:NoExecute").await?;
    released.cancel();

    test.expect("one", "theirs=:NoExecute pool=:NoSchedule").await?;
    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?[0].1, 409);
    assert_eq!(test.cluster.events("one").await?, []);
    Ok(())
}

#[tokio::test]
async fn a_member_keeps_its_taint_while_its_pool_is_not_cached_or_the_whole_kind_reads_as_missing() -> Result {
    let test = Fixture::start().await?;
    let proxy = Proxy::start(&test.cluster).await?;
    let mut controller = test.launcher().through(&proxy).arg("--max-retry-delay=1s").start().await?;
    test.pool("a", "guard=:NoSchedule").await?;
    test.node("one", "a", "").await?;
    test.expect("one", "guard=:NoSchedule").await?;

    // The Node names a pool that the cache has not heard of yet.
    proxy.pause_watches("nodepools");
    test.pool("b", "guard=:NoSchedule zone=b").await?;
    test.label("one", POOL_LABEL, Some("b")).await?;
    test.cluster.expect_event("one", "NodePoolNotFound").await?;
    assert_eq!(writes_to(&controller, "nodes")?.len(), 1);
    proxy.heal();
    test.expect("one", "guard=:NoSchedule zone=b").await?;

    // The whole kind reads as missing, first while it runs and then from its start.
    proxy.intercept(|request| {
        if request.uri.path().contains("/nodepools") { Verdict::Refuse(StatusCode::NOT_FOUND) } else { Verdict::Pass }
    });
    proxy.expire_watches();
    controller.expect_log("does not serve this kind").await?;
    test.pool("c", "guard=:NoSchedule").await?;
    test.label("one", POOL_LABEL, Some("c")).await?;
    controller.expect_log("NodePool c, which does not exist").await?;
    controller.process().restart()?;
    eventually(async || {
        let refused = controller.metric(r#"rest_client_requests_total{code="404"}"#).await?;
        ensure!(refused >= Some(3.0), "it has not tried three times");
        Ok(())
    })
    .await?;
    assert_ne!(controller.probe("/readyz").await?.0, 200);
    assert_eq!(writes_to(&controller, "nodes")?.len(), 2);

    proxy.heal();
    test.expect("one", "guard=:NoSchedule").await.map(drop)
}

/// What OpenYurt's node webhook does.
const KEEP_HOST_NETWORK: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keep}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  validations:
    - message: the hostnetwork label must stay
      expression: >-
        !oldObject.metadata.?labels[?'nodepool.openyurt.io/hostnetwork'].hasValue() ||
        object.metadata.?labels[?'nodepool.openyurt.io/hostnetwork'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep}
spec: {policyName: keep, validationActions: [Deny]}
";

#[tokio::test]
async fn a_leaver_is_cleaned_even_if_admission_keeps_its_hostnetwork_label() -> Result {
    let host_network = format!("{HOST_NETWORK_LABEL}=true");
    let test = Fixture::start().await?;
    test.cluster.apply(KEEP_HOST_NETWORK).await?;
    let spec = json!({ "hostNetwork": true, "labels": { "zone": "a" } });
    test.pools.create(json!({ "metadata": { "name": "a" }, "spec": spec })).await?;
    test.node("one", "a", "").await?;
    let mut controller = test.launcher().arg("--max-retry-delay=1s").start().await?;
    test.expect("one", &format!("zone=a {host_network}")).await?;
    let removal = format!("{HOST_NETWORK_LABEL}-");
    eventually(async || {
        let tried = test.cluster.kubectl(&["label", "--dry-run=server", "node", "one", &removal]);
        ensure!(tried.is_err(), "the policy is not in force");
        Ok(())
    })
    .await?;

    test.label("one", POOL_LABEL, None).await?;
    assert!(test.cluster.expect_event("one", "UpdateFailed").await?.note.contains("must stay"));
    test.expect("one", &host_network).await?;

    controller.restart().await?;
    test.cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "keep"])?;
    test.expect_released("one", "").await
}

#[tokio::test]
async fn repairs_of_a_contested_key_slow_down_and_are_reported_while_other_keys_are_not_held_up() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "zone=a calm=1").await?;
    test.node("one", "a", "").await?;
    let controller = test.launcher().start().await?;
    test.expect("one", "zone=a calm=1").await?;

    // The pauses before the last two repairs are 2 and 4 seconds, which a busy machine only lengthens.
    let started = std::time::Instant::now();
    for _ in 0..5 {
        test.label("one", "zone", Some("theirs")).await?;
        test.expect("one", "zone=a calm=1").await?;
    }
    assert!(started.elapsed().as_secs() >= 6);
    assert!(test.cluster.expect_event("one", "KeyContested").await?.note.contains("zone"));
    controller.expect_metric(r#"nodepool_contested_nodes{key="zone"}"#, 1).await?;

    // One more round makes the pause long enough to look into.
    test.label("one", "zone", Some("theirs")).await?;
    test.expect("one", "zone=a calm=1").await?;
    test.nodes.patch("one", json!({ "metadata": { "labels": { "zone": "theirs", "calm": null } } })).await?;
    test.expect("one", "zone=theirs calm=1").await?;
    test.pool("a", "zone=b calm=2").await?;
    let node = test.nodes.expect("one", "/metadata/labels/calm", "2").await?;
    assert_eq!(node["metadata"]["labels"]["zone"], "b", "an edit of the pool is no repair");
    assert_eq!(test.cluster.events("one").await?.len(), 1);

    test.nodes.delete("one").await?;
    eventually(async || {
        ensure!(controller.metric("nodepool_contested_nodes").await?.is_none());
        Ok(())
    })
    .await
}
