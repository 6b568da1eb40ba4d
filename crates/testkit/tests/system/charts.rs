//! What every chart must do, checked on what it renders.

use serde_json::{Value, json};
use testkit::{Chart, Cluster, Result};

use crate::CONTROLLERS;

const EVERY_OPTION: &str = "--set=podDisruptionBudget.enabled=true,networkPolicy.enabled=true,serviceMonitor.enabled=true,\
    prometheusRule.enabled=true,tracing.endpoint=http://collector:4318,podLabels.team=a,priorityClassName=high";

fn render(controller: &str, arguments: &[&str]) -> Result<Chart> {
    Chart::render(controller, "release", "space", arguments)
}

#[tokio::test]
async fn the_api_server_takes_every_object_with_every_option_on_and_the_longest_names() -> Result {
    let cluster = Cluster::start().await?;
    let (release, namespace) = ("r".repeat(53), "n".repeat(63));
    cluster.namespace(&namespace).await?;
    for controller in CONTROLLERS {
        let name = format!("--set=fullnameOverride={controller}-{release}");
        let chart = Chart::render(controller, &release, &namespace, &[EVERY_OPTION, &name])?;
        for kind in ["PodDisruptionBudget", "NetworkPolicy", "ServiceMonitor", "PrometheusRule"] {
            assert_eq!(chart.all(kind).count(), 1, "{kind} of {controller}");
        }
        // The Prometheus Operator's kinds are not installed here.
        for manifest in
            chart.manifests.into_iter().filter(|manifest| manifest["apiVersion"] != "monitoring.coreos.com/v1")
        {
            cluster.apply_object(manifest).await?;
        }
    }
    Ok(())
}

#[test]
fn impossible_settings_and_typos_are_refused_with_the_reason() {
    let refusal = |controller, values: &str| render(controller, &[&format!("--set={values}")]).unwrap_err().to_string();
    for controller in CONTROLLERS {
        for (values, reason) in [
            ("replicaCount=2,leaderElection.enabled=false", "replica"),
            (
                "podDisruptionBudget.enabled=true,podDisruptionBudget.minAvailable=0,podDisruptionBudget.maxUnavailable=1",
                "not both",
            ),
            ("replicas=2", "replicas"),
            ("log.format=xml", "format"),
        ] {
            let error = refusal(controller, values);
            assert!(error.contains(reason), "{controller} with {values}: {error}");
        }
    }
    assert!(refusal("nodepool", "replicaCount=2,leaderElection.enabled=false").contains("leaderElection.enabled"));
    assert!(refusal("channel", "broker=memory,replicaCount=2").contains("memory"));
    for (values, remedy) in [
        ("replicaCount=2", "move to broker nats or pubsub"),
        ("strategy.type=RollingUpdate", "leave strategy empty"),
        ("disk.drain=true", "needs broker nats or pubsub"),
        ("broker=pubsub,disk.drain=true,replicaCount=2", "once the disk is drained"),
    ] {
        assert!(refusal("channel", values).contains(remedy), "{values}");
    }
}

#[test]
fn only_the_disk_broker_gets_a_claim_and_its_pod_can_use_that() -> Result {
    assert_eq!(render("channel", &[])?.all("PersistentVolumeClaim").count(), 1);
    assert_eq!(render("channel", &["--set=broker=memory"])?.all("PersistentVolumeClaim").count(), 0);

    let chart = render("channel", &["--set=disk.size=20Gi,disk.storageClass=fast"])?;
    let (claim, deployment) =
        (chart.all("PersistentVolumeClaim").next().unwrap(), chart.all("Deployment").next().unwrap());
    assert_eq!(claim["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(
        [&claim["spec"]["resources"]["requests"]["storage"], &claim["spec"]["storageClassName"]],
        ["20Gi", "fast"]
    );
    assert_eq!(deployment["spec"]["strategy"], json!({ "type": "Recreate" }));
    assert_eq!(chart.pod()?.security_context.unwrap().fs_group, Some(65532));

    let chart = render("channel", &["--set=disk.existingClaim=mine,podSecurityContext.fsGroup=7"])?;
    assert_eq!(chart.all("PersistentVolumeClaim").count(), 0);
    assert_eq!(chart.pod()?.volumes.unwrap()[0].persistent_volume_claim.as_ref().unwrap().claim_name, "mine");
    assert_eq!(chart.pod()?.security_context.unwrap().fs_group, Some(7));
    Ok(())
}

#[test]
fn crds_are_kept_on_uninstall_and_can_be_left_to_another_owner() -> Result {
    let policies = |controller, values| -> Result<Vec<Value>> {
        let chart = render(controller, &[values])?;
        Ok(chart
            .all("CustomResourceDefinition")
            .map(|crd| crd["metadata"]["annotations"]["helm.sh/resource-policy"].clone())
            .collect())
    };
    for (controller, count) in CONTROLLERS.into_iter().zip([0, 1, 3, 3, 2]) {
        // Helm passes `global` and `enabled` to a chart that is a dependency.
        assert_eq!(
            policies(controller, "--set=global.any=1,enabled=true")?,
            vec![json!("keep"); count],
            "{controller}"
        );
        assert_eq!(policies(controller, "--set=crds.keep=false")?, vec![Value::Null; count], "{controller}");
        assert!(policies(controller, "--set=crds.enabled=false")?.is_empty(), "{controller}");
    }
    Ok(())
}

#[test]
fn by_default_no_role_has_a_wildcard_or_reaches_secrets_or_the_tokens_of_others() -> Result {
    for controller in CONTROLLERS {
        let chart = render(controller, &[])?;
        for role in chart.all("ClusterRole").chain(chart.all("Role")) {
            let rules = role["rules"].to_string();
            assert!(!rules.contains('*') && !rules.contains("secrets"), "{role}");
            for rule in role["rules"].as_array().into_iter().flatten().filter(|rule| rule.to_string().contains("token"))
            {
                let is_own = role["kind"] == "Role"
                    && role["metadata"]["namespace"] == "space"
                    && rule["resourceNames"] == json!([chart.pod()?.service_account_name]);
                assert!(is_own || rule["resources"] == json!(["tokenreviews"]), "{role}");
            }
        }
    }
    Ok(())
}
