//! An API server that answers 429.

use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use serde_json::json;
use testkit::{Cluster, Context, Exchange, Proxy, Result, Verdict, ensure, eventually};

const NODES: usize = 1200;
const SELECTED: usize = 24;

/// Leaves the controllers one seat, and refuses a request that finds it taken.
const ONE_SEAT: &str = "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: one-seat}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: one-seat}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: one-seat}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: quintet, name: '*'}}]
      resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], clusterScope: true, namespaces: ['*']}]
";

#[tokio::test]
async fn throttled_pages_and_writes_are_sent_again_after_the_wait_that_the_server_names() -> Result {
    let cluster = Cluster::start_with(&[
        "--enable-priority-and-fairness=true",
        "--max-requests-inflight=10",
        "--max-mutating-requests-inflight=10",
    ])
    .await?;
    cluster.apply(ONE_SEAT).await?;
    cluster
        .objects("flowcontrol.apiserver.k8s.io/v1", "FlowSchema")
        .expect_condition("one-seat", "Dangling", "False")
        .await?;
    let nodes = cluster.objects("v1", "Node");
    let node = |number: usize| {
        let labels = json!({ "selected": (number < SELECTED).to_string() });
        nodes.create(json!({ "metadata": { "name": format!("node-{number}"), "labels": labels } }))
    };
    stream::iter(0..NODES).map(node).buffer_unordered(16).try_collect::<Vec<_>>().await?;

    // The proxy refuses pages, which come one at a time and so always find the seat free.
    let (proxy, mut pages) = (Proxy::start(&cluster).await?, 0);
    proxy.intercept(move |request| {
        let is_page = request.uri.query().is_some_and(|query| query.contains("limit="));
        pages += usize::from(is_page);
        if is_page && pages % 20 == 0 { Verdict::Refuse(StatusCode::TOO_MANY_REQUESTS) } else { Verdict::Pass }
    });
    let launcher =
        cluster.controller("nodelabeler").set("labels.team=a").helm("--set-string=targetNodeSelector=selected=true");
    let controller = launcher.through(&proxy).start().await?;
    eventually(async || {
        let labelled = nodes.select("team=a").await?.len();
        ensure!(labelled == SELECTED, "{labelled} Nodes are labelled");
        Ok(())
    })
    .await?;
    controller.settle().await?;

    let mut exchanges = proxy.exchanges();
    exchanges.sort_by_key(|exchange| exchange.arrived);
    let is_first_page = |it: &&Exchange| it.target.contains("limit=") && !it.target.contains("continue=");
    assert_eq!(exchanges.iter().filter(is_first_page).count(), 1, "the list began again");

    let is_throttled =
        |it: &&Exchange| matches!(it.verdict, Verdict::Refuse(_)) || it.status == Some(StatusCode::TOO_MANY_REQUESTS);
    let throttled: Vec<_> = exchanges.iter().filter(is_throttled).collect();
    for method in [Method::GET, Method::PATCH] {
        assert!(throttled.iter().any(|it| it.method == method), "no {method} was throttled");
    }
    for refused in throttled {
        // A watch may have been refused just now, and be waiting still.
        let retried = eventually(async || {
            let same = proxy.exchanges().into_iter().filter(|it| it.target == refused.target);
            let later = same.map(|it| it.arrived).filter(|&arrived| arrived > refused.arrived);
            later.min().with_context(|| format!("{refused:?} was not sent again"))
        });
        let waited = retried.await? - refused.arrived;
        assert!(waited.as_secs() >= 1, "{refused:?} was sent again after {waited:?}");
    }
    assert_eq!(controller.metric("controller_runtime_reconcile_errors_total").await?, Some(0.0));
    Ok(())
}
