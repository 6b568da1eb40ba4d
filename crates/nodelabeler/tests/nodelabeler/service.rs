//! The service shell that all controllers share, seen through the simplest of them.

use std::net::TcpListener;

use serde_json::{Value, json};
use testkit::{CancellationToken, Cluster, Context, Proxy, Result, Sink, Verdict, ensure, eventually};

use crate::Nodes;

#[tokio::test]
async fn probes_metrics_logs_and_traces_follow_the_conventions() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, collector) = (Nodes::of(&cluster), Sink::start().await?);
    let launcher = cluster.controller("nodelabeler").set("labels.team=a");
    let mut controller = launcher.clone().set(&format!("tracing.endpoint={}", collector.url())).start().await?;

    assert_eq!(controller.probe("/healthz").await?, (200, "ok".to_owned()));
    assert_eq!(controller.probe("/readyz?verbose").await?, (200, "[+]nodes ok\ncheck passed\n".to_owned()));
    for series in
        ["reconcile_total", "reconcile_errors_total", "reconcile_panics_total", "reconcile_time_seconds_count"]
    {
        controller.expect_metric(&format!(r#"controller_runtime_{series}{{controller="nodelabeler"}}"#), 0).await?;
    }
    controller.expect_metric("controller_runtime_max_concurrent_reconciles", 8).await?;
    #[cfg(target_os = "linux")]
    assert!(controller.metric("process_resident_memory_bytes").await? > Some(1e6));

    nodes.register("traced-node", "", json!({})).await?;
    let line: Value = serde_json::from_str(&controller.expect_log("labels written").await?)?;
    assert_eq!([&line["level"], &line["controller"], &line["name"]], ["info", "nodelabeler", "traced-node"]);
    assert!(line["ts"].is_string() && line["reconcileID"].is_string(), "{line}");
    controller.expect_metric(r#"rest_client_requests_total{code="200",method="PATCH"}"#, 1).await?;

    controller.stop().await?;
    let exports = collector.expect(1).await?;
    assert_eq!(exports[0].uri, "/v1/traces");
    let trace_id = u128::from_str_radix(line["trace_id"].as_str().unwrap_or_default(), 16)?.to_be_bytes();
    for part in [&trace_id[..], b"reconcile", b"traced-node"] {
        let is_exported = exports.iter().any(|export| export.body.windows(part.len()).any(|window| window == part));
        assert!(is_exported, "{}", String::from_utf8_lossy(part));
    }

    let taken = TcpListener::bind("127.0.0.1:0")?;
    let refused = launcher.arg(format!("--metrics-bind-address={}", taken.local_addr()?)).run(&[]).await?;
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("change --metrics-bind-address: Address already in use"), "{refused:?}");
    Ok(())
}

#[tokio::test]
async fn it_is_alive_but_not_ready_until_it_may_list_and_then_outlasts_an_outage() -> Result {
    let mut cluster = Cluster::start().await?;
    let (nodes, proxy) = (Nodes::of(&cluster), Proxy::start(&cluster).await?);
    proxy.intercept(|_| Verdict::Refuse(403.try_into().unwrap()));
    let mut controller = cluster.controller("nodelabeler").set("labels.team=a").through(&proxy).spawn().await?;
    let line = controller.expect_log("watch failed").await?;
    assert!(line.contains("the rights in the chart's roles"), "{line}");
    let (code, checks) = controller.probe("/readyz").await?;
    assert!(code == 500 && checks.contains("[-]nodes failed: cannot list nodes: the proxy answered 403"), "{checks}");

    proxy.heal();
    controller.wait_until_ready().await?;
    cluster.stop_api_server();
    let line = controller.expect_log("no answer from the API server").await?;
    assert!(line.contains("check the kubeconfig's server"), "{line}");
    assert_eq!((controller.probe("/healthz").await?.0, controller.probe("/readyz").await?.0), (200, 200));

    cluster.restart_api_server().await?;
    nodes.register("one", "", json!({})).await?;
    nodes.expect("one", json!({ "team": "a" })).await?;
    controller.stop().await
}

#[tokio::test]
async fn what_changed_in_a_watch_gap_is_noticed_deletions_too() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, proxy) = (Nodes::of(&cluster), Proxy::start(&cluster).await?);
    let controller = cluster.controller("nodelabeler").set("labels.team=a").through(&proxy).start().await?;
    for name in ["edited", "deleted"] {
        nodes.register(name, "Talos", json!({})).await?;
    }
    controller.expect_metric(r#"nodelabeler_nodes{distribution="talos"}"#, 2).await?;

    proxy.pause_watches("nodes");
    nodes.label("edited", json!({ "team": "b" })).await?;
    nodes.0.delete("deleted").await?;
    proxy.expire_watches();
    nodes.0.expect("edited", "/metadata/labels/team", "a").await?;
    controller.expect_metric(r#"nodelabeler_nodes{distribution="talos"}"#, 1).await
}

#[tokio::test]
async fn reconciles_are_bounded_in_number_and_time() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, proxy) = (Nodes::of(&cluster), Proxy::start(&cluster).await?);
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        nodes.register(name, "", json!({ "old": "x" })).await?;
    }
    let released = CancellationToken::new();
    let hold = Verdict::HoldUntil(released.clone());
    proxy.intercept(move |request| if request.method == "PATCH" { hold.clone() } else { Verdict::Pass });
    let launcher = cluster.controller("nodelabeler").set("labels.team=a");
    let controller = launcher.set("reconcile.concurrent=2,reconcile.timeout=2s").through(&proxy).start().await?;

    let mut most_active = 0.0_f64;
    eventually(async || {
        most_active =
            most_active.max(controller.metric("controller_runtime_active_workers").await?.unwrap_or_default());
        ensure!(controller.metric("controller_runtime_reconcile_timeouts_total").await? >= Some(4.0));
        Ok(())
    })
    .await?;
    assert_eq!(Some(most_active), Some(2.0));

    released.cancel();
    for name in names {
        nodes.expect(name, json!({ "old": "x", "team": "a" })).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_made_while_a_write_is_on_its_way_leads_to_a_new_plan() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, proxy) = (Nodes::of(&cluster), Proxy::start(&cluster).await?);
    let (held, released) = (CancellationToken::new(), CancellationToken::new());
    proxy.intercept({
        let (held, released) = (held.clone(), released.clone());
        move |request| {
            if request.method != "PATCH" {
                return Verdict::Pass;
            }
            held.cancel();
            Verdict::HoldUntil(released.clone())
        }
    });
    let launcher = cluster.controller("nodelabeler").set("labels.team=a,targetNodeSelector=!exempt");
    let controller = launcher.through(&proxy).start().await?;
    nodes.register("one", "", json!({})).await?;
    eventually(async || held.is_cancelled().then_some(()).context("nothing is written")).await?;

    nodes.label("one", json!({ "exempt": "yes" })).await?;
    released.cancel();
    controller.expect_metric(r#"controller_runtime_reconcile_total{result="requeue"}"#, 1).await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?.iter().map(|write| write.code).collect::<Vec<_>>(), [409]);
    assert_eq!(nodes.0.get("one").await?["metadata"]["labels"], json!({ "exempt": "yes" }));
    Ok(())
}
