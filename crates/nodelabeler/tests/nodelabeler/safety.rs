//! What the chart's default values protect against.

use serde_json::{Value, json};
use testkit::{Chart, Cluster, Output, Process, Result, Tool, ensure, eventually, workspace_root};

use crate::{DISTRIBUTION, Nodes, UNPACED};

async fn helm_upgrade(cluster: &Cluster, value: &str) -> Result<Output> {
    let mut helm = Tool::Helm.command()?;
    helm.env_clear().env("HOME", cluster.path()).env("KUBECONFIG", cluster.kubeconfig());
    helm.args(["upgrade", "--install", "real", value]).arg(workspace_root().join("charts/nodelabeler"));
    Output::of(helm).await
}

#[tokio::test]
async fn an_upgrade_that_forgets_its_values_is_refused_by_helm_and_removes_nothing_without_helm() -> Result {
    let cluster = Cluster::start().await?;
    for (value, refusal) in [
        ("--set=labels.team=a", ""),
        ("--set=log.level=debug", "pass its values again"),
        ("--set-file=config=/dev/null", "config is empty"),
        ("--set-literal=config={}", ""),
        ("--set=log.level=debug", ""),
    ] {
        let output = helm_upgrade(&cluster, value).await?;
        assert!((output.code == Some(0)) == refusal.is_empty() && output.stderr.contains(refusal), "{output:?}");
    }

    // Argo CD renders the chart without a look at the cluster, as the launcher does.
    let (nodes, launcher) = (Nodes::of(&cluster), cluster.controller("nodelabeler").set(UNPACED));
    nodes.register("one", "Talos", json!({})).await?;
    let mut controller = launcher.clone().set("labels.team=a").start().await?;
    let labelled = nodes.expect("one", json!({ "team": "a", DISTRIBUTION: "talos" })).await?;
    controller.stop().await?;
    let mut controller = launcher.start().await?;
    cluster.expect_event("one", "ConfigurationMissing").await?;
    controller.stop().await?;
    assert_eq!(nodes.0.get("one").await?, labelled);

    let _controller = launcher.helm("--set-literal=config={}").start().await?;
    nodes.expect("one", json!({ DISTRIBUTION: "talos" })).await.map(drop)
}

#[tokio::test]
async fn reserved_keys_are_left_to_their_owners_and_a_kubelet_is_not_trusted() -> Result {
    const ZONE: &str = "topology.kubernetes.io/zone";
    const KARPENTER: &str = "karpenter.sh/nodepool";
    let cluster = Cluster::start().await?;
    let (nodes, launcher) = (Nodes::of(&cluster), cluster.controller("nodelabeler"));
    let with_rule = |rule: Value| launcher.clone().helm(&format!("--set-json=rules=[{rule}]"));

    let refused = with_rule(json!({ "labels": { "node-role.kubernetes.io/control-plane": "" } })).run(&[]).await?;
    assert!(refused.code == Some(2) && refused.stderr.contains("--allow-reserved-keys"), "{refused:?}");

    let trusting = with_rule(json!({ "selector": "pci", "labels": { "node-restriction.kubernetes.io/pci": "yes" } }));
    let warning = "depending on the label pci, which a kubelet can edit";
    assert!(trusting.run(&["plan"]).await?.stdout.contains(warning));
    trusting.start().await?.expect_log(warning).await?;

    let launcher = with_rule(json!({ "labels": { ZONE: "ours", KARPENTER: "ours", "team": "a" } }));
    let mut controller = launcher.start().await?;
    nodes.register("one", "", json!({ ZONE: "cloud" })).await?;
    nodes.expect("one", json!({ ZONE: "cloud", KARPENTER: "ours", "team": "a" })).await?;
    nodes.label("one", json!({ KARPENTER: "theirs", "team": null })).await?;
    nodes.expect("one", json!({ ZONE: "cloud", KARPENTER: "theirs", "team": "a" })).await?;
    controller.stop().await?;
    let _controller = launcher.set(UNPACED).set(&format!("allowReservedKeys={{{ZONE}}}")).start().await?;
    nodes.expect("one", json!({ ZONE: "ours", KARPENTER: "theirs", "team": "a" })).await?;

    cluster.kubectl(&["create", "clusterrole", "kubelet", "--verb=get,patch", "--resource=nodes"])?;
    cluster.kubectl(&["create", "clusterrolebinding", "kubelet", "--clusterrole=kubelet", "--group=system:nodes"])?;
    let annotate = |annotation| {
        let kubelet = ["--as=system:node:one", "--as-group=system:nodes", "--dry-run=server"];
        cluster.kubectl(&[&kubelet[..], &["annotate", "node", "one", annotation]].concat())
    };
    eventually(async || {
        annotate("own=1")?;
        let forged = annotate("nodelabeler.quintet.internal/forged={}");
        ensure!(forged.as_ref().is_err_and(|error| error.to_string().contains("a kubelet may not")), "{forged:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_pod_is_scheduled_when_every_node_is_tainted_and_its_replacement_avoids_a_dead_node() -> Result {
    let cluster = Cluster::start().await?;
    cluster.controller("nodelabeler").install().await?;
    let (nodes, pods) = (Nodes::of(&cluster), cluster.objects("v1", "Pod").within("quintet"));
    let add_node = async |name: &str, size: &str, taint: &str| {
        let metadata = json!({ "name": name, "labels": { "kubernetes.io/hostname": name } });
        let spec = json!({ "taints": [{ "key": taint, "effect": "NoSchedule" }] });
        let status = json!({ "allocatable": { "pods": "10", "cpu": size, "memory": format!("{size}Gi") } });
        nodes.0.create(json!({ "metadata": metadata, "spec": spec, "status": status })).await
    };
    let chart = Chart::render("nodelabeler", "nodelabeler", "quintet", &[""; 0])?;
    let template = &chart.all("Deployment").next().unwrap()["spec"]["template"];
    let expect_on = async |pod: &str, node: &str| {
        let metadata = json!({ "name": pod, "labels": template["metadata"]["labels"] });
        pods.create(json!({ "metadata": metadata, "spec": template["spec"] })).await?;
        pods.expect(pod, "/spec/nodeName", node).await
    };

    // The scheduler prefers the larger Node, as it would a dead one that has lost its pods.
    add_node("large", "64", "dedicated").await?;
    add_node("small", "0.2", "dedicated").await?;
    let mut scheduler = Tool::KubeScheduler.command()?;
    scheduler.env_clear().args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]).arg(cluster.kubeconfig());
    let _scheduler = Process::spawn(scheduler, &cluster.path().join("scheduler.log"))?;
    expect_on("first", "large").await?;

    // With no kubelet to confirm it, the deleted pod stays, as on a dead Node.
    let dead = json!([{ "key": "node.kubernetes.io/unreachable", "effect": "NoSchedule" }]);
    nodes.0.patch("large", json!({ "spec": { "taints": dead } })).await?;
    pods.delete("first").await?;
    expect_on("second", "small").await.map(drop)
}
