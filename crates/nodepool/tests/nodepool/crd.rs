//! What our CRD does in place of OpenYurt's webhooks.

use serde_json::{Value, json};
use testkit::{Context, Result};

use crate::fixture::{Fixture, POOL_LABEL, RECORD, parse};

fn assert_refused(result: Result<Value>, cause: &str) -> Result {
    let error = result.err().with_context(|| format!("not refused for {cause:?}"))?.to_string();
    assert!(error.contains(cause), "{error}");
    Ok(())
}

#[tokio::test]
async fn admission_refuses_a_bad_pool_with_the_cause_and_takes_the_largest_good_one() -> Result {
    let test = Fixture::start().await?;
    let long_prefix = "p".repeat(254);
    for (spec, cause) in [
        (json!({ "type": "Fog" }), "spec.type: Unsupported value"),
        (json!({ "leaderElectionStrategy": "Mark" }), "spec.leaderElectionStrategy: Unsupported value"),
        (json!({ "type": "Cloud", "hostNetwork": true }), "a Cloud pool cannot use hostNetwork"),
        (parse("fine=1 bad!=1"), "bad! is not a valid label key"),
        (parse(&format!("{long_prefix}/a=1")), "is not a valid label key"),
        (parse("a=-"), "spec.labels.a"),
        (parse(&format!("a={}", "v".repeat(64))), "spec.labels.a"),
        (parse(&format!("{POOL_LABEL}=b")), "apps.openyurt.io/nodepool is reserved"),
        (parse("kubernetes.io/hostname=b"), "kubernetes.io/hostname is reserved"),
        (parse("@a/b/c=1"), "a/b/c is not a valid annotation key"),
        (parse(&format!("@{RECORD}=1")), "is reserved"),
        (parse(&format!("@a={}", "v".repeat(256 * 1024))), "must fit in 256 KiB"),
        (parse("a=:Never"), "spec.taints[0].effect"),
        (parse("a!=:NoSchedule"), "spec.taints[0].key"),
        (parse(&format!("{long_prefix}/a=:NoSchedule")), "prefix is too long"),
        (parse("a=-:NoSchedule"), "spec.taints[0].value"),
        (json!({ "taints": [{ "key": "a" }] }), "spec.taints[0].effect: Required"),
    ] {
        assert_refused(test.pools.create(json!({ "metadata": { "name": "bad" }, "spec": spec })).await, cause)?;
    }

    let key = |index: usize| format!("{}/{index:063}", "p".repeat(253));
    let words = (0..512).map(key).map(|key| format!("{key}={0} @{key}={0} {key}={0}:NoSchedule", "v".repeat(63)));
    test.pool("largest", &words.collect::<Vec<_>>().join(" ")).await?;
    test.pool("upper", "@Example.com/Note=1").await?;

    test.pools.create(json!({ "metadata": { "name": "cloud" }, "spec": { "type": "Cloud" } })).await?;
    for (pool, spec, cause) in [
        ("cloud", json!({ "type": "Edge" }), "type cannot change"),
        ("cloud", Value::Null, "type cannot change"),
        ("upper", json!({ "hostNetwork": true }), "hostNetwork cannot change"),
        ("upper", json!({ "interConnectivity": true }), "interConnectivity cannot change"),
    ] {
        assert_refused(test.pools.patch(pool, json!({ "spec": spec })).await, cause)?;
    }
    test.pools.patch("upper", json!({ "spec": { "hostNetwork": false, "interConnectivity": false } })).await.map(drop)
}

#[tokio::test]
async fn every_version_has_the_defaults_and_keeps_the_fields_of_the_others() -> Result {
    let test = Fixture::start().await?;
    let shared = |group: &str, resource: &str| json!({ "group": group, "version": "v1", "resource": resource });
    let defaults = json!({
        "type": "Edge",
        "leaderElectionStrategy": "random",
        "leaderReplicas": 1,
        "poolScopeMetadata": [shared("", "services"), shared("discovery.k8s.io", "endpointslices")],
    });
    let full = json!({ "hostNetwork": true, "leaderReplicas": 3, "selector": { "matchLabels": { "a": "b" } } });
    let full = test.pools.create(json!({ "metadata": { "name": "full" }, "spec": full })).await?;
    test.pools.patch_status("full", json!({ "leaderNum": 3 })).await?;

    for version in ["v1alpha1", "v1beta1", "v1beta2"] {
        let pools = test.cluster.objects(&format!("apps.openyurt.io/{version}"), "NodePool");
        assert_eq!(pools.create(json!({ "metadata": { "name": version } })).await?["spec"], defaults);
        pools.patch("full", json!({ "metadata": { "labels": { "through": version } } })).await?;
        let stored = test.pools.get("full").await?;
        assert_eq!(
            (&stored["spec"], &stored["status"]),
            (&full["spec"], &json!({ "leaderNum": 3, "observedGeneration": -1 }))
        );
    }

    let nulls = json!({ "labels": null, "hostNetwork": null, "taints": [{ "key": "a", "value": null, "effect": "NoSchedule" }] });
    let mut pruned = defaults;
    pruned["taints"] = json!([{ "key": "a", "effect": "NoSchedule" }]);
    assert_eq!(test.pools.create(json!({ "metadata": { "name": "nulls" }, "spec": nulls })).await?["spec"], pruned);

    let table = test.cluster.kubectl(&["get", "np"])?;
    let columns: Vec<_> = table.split_whitespace().take(4).collect();
    assert_eq!(columns, ["NAME", "TYPE", "READYNODES", "NOTREADYNODES"]);
    Ok(())
}
