//! Taking over from OpenYurt: its Nodes, its CRDs, and `plan` as the dry run.

use serde_json::{Value, json};
use testkit::{Context, Result};

use crate::fixture::{Fixture, POOL_LABEL, RECORD, SET_ONCE, TYPE_LABEL_POINTER, node, parse, writes_to};

#[tokio::test]
async fn a_takeover_changes_only_what_was_wrong_and_plan_says_so_first() -> Result {
    let wanted = "zone=a @note=<b> drain=:NoExecute";
    let record = r#"{"labels":{"zone":"a"},"annotations":{"note":"\u003cb\u003e"},"taints":[{"key":"drain","effect":"NoExecute"}]}"#;
    let test = Fixture::start().await?;
    test.pool("a", wanted).await?;
    let mut right = node("right", "a", &format!("{wanted} @{RECORD}={record}"));
    right["spec"]["taints"][0]["timeAdded"] = json!("2024-01-02T03:04:05Z");
    let right = test.nodes.create(right).await?;
    test.node("drifted", "a", &format!("zone=a @note=<b> @{RECORD}={record}")).await?;
    test.node("garbled", "a", &format!("{wanted} old=1 @{RECORD}={{oops")).await?;
    test.node("left", "", &format!("{wanted} own=1 @{RECORD}={record}")).await?;

    let before = test.nodes.list().await?;
    let diff = test.launcher().run(&["plan"]).await?;
    assert_eq!(diff.code, Some(1), "{diff:?}");
    assert!(diff.stdout.starts_with("~ Node drifted\n    + taint drain:NoExecute=\n~ Node garbled\n"), "{diff:?}");
    let preview: Value = serde_json::from_str(&test.launcher().run(&["plan", "-o", "json"]).await?.stdout)?;
    let changed: Vec<_> = preview["changes"].as_array().context("no changes")?.iter().map(|it| &it["name"]).collect();
    assert_eq!(changed, ["drifted", "garbled", "left", "a"]);
    let warnings: Vec<String> = serde_json::from_value(preview["warnings"].clone())?;
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert_eq!(warnings[0], "Node drifted: the taint drain:NoExecute would evict the pods that do not tolerate it");
    assert_eq!(test.nodes.list().await?, before);
    assert_eq!(test.pools.get("a").await?["status"], json!({ "observedGeneration": -1 }));

    let controller = test.launcher().start().await?;
    test.expect("drifted", wanted).await?;
    test.expect_released("left", "own=1").await?;
    assert!(test.cluster.expect_event("garbled", "RecordUnreadable").await?.note.contains(RECORD));
    test.expect("garbled", &format!("{wanted} old=1")).await?;
    test.pools.expect("a", TYPE_LABEL_POINTER, "edge").await?;
    controller.settle().await?;
    // A leaver takes a turn, and its note of that goes when the rollout ends.
    assert_eq!(
        writes_to(&controller, "nodes")?,
        ["drifted", "garbled", "left", "left"].map(|name| (name.to_owned(), 200))
    );
    assert_eq!(test.nodes.get("right").await?, right);

    let settled = test.launcher().run(&["plan"]).await?;
    assert_eq!((settled.code, settled.stdout.as_str()), (Some(0), "No changes.\n"));

    // A start-up taint that went before the takeover is not applied again.
    let metadata = json!({ "name": "b", "annotations": { SET_ONCE: "drain" } });
    test.pools.create(json!({ "metadata": metadata, "spec": parse("zone=b drain=:NoExecute") })).await?;
    test.node("booted", "b", &format!("zone=a @{RECORD}={record}")).await?;
    test.expect("booted", "zone=b").await.map(drop)
}

/// Our CRD as OpenYurt would have it: no defaults, checks or status fields of ours, and a conversion webhook that is down.
fn openyurts_crd(ours: &str, stored: &str) -> Result<Value> {
    fn loosen(schema: &mut Value) {
        for keyword in ["default", "enum", "pattern", "x-kubernetes-validations"] {
            schema.as_object_mut().map(|schema| schema.remove(keyword));
        }
        for child in ["items", "additionalProperties"] {
            schema.get_mut(child).map(loosen);
        }
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        properties.into_iter().flat_map(|properties| properties.values_mut()).for_each(loosen);
    }

    let mut crd: Value = serde_saphyr::from_str(ours)?;
    let versions = crd["spec"]["versions"].as_array_mut().context("no versions")?;
    versions.retain(|version| version["name"].as_str() <= Some(stored));
    for version in versions {
        version["storage"] = json!(version["name"] == stored);
        let schema = &mut version["schema"]["openAPIV3Schema"];
        loosen(schema);
        let status = schema["properties"]["status"]["properties"].as_object_mut().context("no status")?;
        status.retain(|field, _| !["observedGeneration", "syncedNodeNum"].contains(&field.as_str()));
    }
    let service = json!({ "namespace": "kube-system", "name": "absent", "path": "/convert" });
    let webhook = json!({ "conversionReviewVersions": ["v1"], "clientConfig": { "service": service } });
    crd["spec"]["conversion"] = json!({ "strategy": "Webhook", "webhook": webhook });
    Ok(crd)
}

async fn works_under_openyurts_crd(stored: &str) -> Result {
    let test = Fixture::without_crd(stored).await?;
    let launcher = test.launcher().set("crds.enabled=false");
    let mut controller = launcher.spawn().await?;
    let missing = launcher.run(&["plan"]).await?;
    assert_eq!(missing.code, Some(2));
    assert!(missing.stderr.contains("nodepools.apps.openyurt.io"), "{missing:?}");

    let crd = openyurts_crd(&launcher.run(&["crds"]).await?.stdout, stored)?;
    test.cluster.apply_object(crd).await?;
    controller.wait_until_ready().await?;

    let mut spec = parse("zone=a k=:NoSchedule");
    spec["leaderReplicas"] = json!(3);
    test.pools.create(json!({ "metadata": { "name": "a", "labels": { "theirs": "1" } }, "spec": spec })).await?;
    let mut status = json!({
        "leaderNum": 1,
        "leaderEndpoints": [{ "nodeName": "one", "address": "192.0.2.1" }],
        "conditions": [{ "type": "LeaderReady", "status": "True" }],
    });
    test.pools.patch_status("a", status.clone()).await?;
    test.node("one", "a", "").await?;

    test.expect("one", "zone=a k=:NoSchedule").await?;
    (status["readyNodeNum"], status["unreadyNodeNum"], status["nodes"]) = (json!(0), json!(1), json!(["one"]));
    if stored == "v1beta2" {
        let ready = test
            .pools
            .wait("a", |pool| pool["status"]["conditions"][1]["message"] == "1 of 1 members are synced")
            .await?;
        status["conditions"] = json!([status["conditions"][0], ready["status"]["conditions"][1]]);
    }
    test.pools.expect("a", "/status", status).await?;
    let pool = test.pools.expect("a", TYPE_LABEL_POINTER, "edge").await?;
    assert_eq!((&pool["spec"], &pool["metadata"]["labels"]["theirs"]), (&spec, &json!("1")));

    // Nothing refuses a bad spec here, so the controller does, and goes on counting.
    test.pools.patch("a", json!({ "spec": { "labels": { "zone": "b", POOL_LABEL: "b" }, "taints": null } })).await?;
    assert!(test.cluster.expect_event("a", "InvalidSpec").await?.note.contains(POOL_LABEL));
    controller.expect_metric("nodepool_invalid_pools", 1).await?;
    test.node("two", "a", "").await?;
    test.pools.expect("a", "/status/nodes", ["one", "two"]).await?;
    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?.len(), 1);

    test.pools.patch("a", json!({ "spec": { "labels": { POOL_LABEL: null } } })).await?;
    test.expect("one", "zone=b").await?;
    test.expect("two", "zone=b").await.map(drop)
}

#[tokio::test]
async fn only_the_stored_version_is_used_under_a_crd_like_that_of_openyurt_1_4() -> Result {
    works_under_openyurts_crd("v1beta1").await
}

#[tokio::test]
async fn other_controllers_fields_are_kept_under_a_crd_like_that_of_openyurt_1_7() -> Result {
    works_under_openyurts_crd("v1beta2").await
}
