//! `plan -f` and `explain`, on a cluster and on files alone.

use std::{fs, process::Command};

use serde_json::{Value, json};
use testkit::{Cluster, Output, Result, binary, example};

use crate::fleet::{Fleet, TOPOLOGY};

/// Runs the binary on one file, with no cluster to be found.
async fn offline(args: &[&str], file: &str) -> Result<Output> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("objects.yaml"), file)?;
    let mut command = Command::new(binary("partitionset")?);
    command.env_clear().env("HOME", directory.path()).args(args).args(["--offline", "-f"]).arg(directory.path());
    Output::of(command).await
}

fn set(metadata: &Value, spec: &Value) -> String {
    format!("---\n{}\n", json!({ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "metadata": metadata, "spec": spec }))
}

/// The lines of a plan that name a Partition.
fn partitions(plan: &Output) -> Vec<&str> {
    plan.stdout.lines().filter(|line| line.get(1..).is_some_and(|rest| rest.starts_with(" Partition "))).collect()
}

#[tokio::test]
async fn a_proposed_change_plans_alike_on_the_cluster_and_on_a_dump_and_then_happens() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("partitionset").set("deletionGrace=100ms");
    let controller = launcher.start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu", "us"]).await?;
    fleet.add_set_by_region("fleet").await?;
    let before = fleet.expect_regions("fleet", &["eu", "us"]).await?;
    let dump = cluster.kubectl(&["get", "partitionsets,partitions,shards", "-o", "yaml"])?;
    assert_eq!(offline(&["plan"], &dump).await?.stdout, "No changes.\n");

    let not_us = json!({ "matchExpressions": [{ "key": "region", "operator": "NotIn", "values": ["us"] }] });
    let proposal = set(&json!({ "name": "fleet" }), &json!({ "dimensions": ["region"], "shardSelector": not_us }))
        + "---\n{apiVersion: core.kcp.io/v1alpha1, kind: Shard, metadata: {name: new, labels: {region: asia}}}\n";
    let path = cluster.path().join("proposal.yaml");
    fs::write(&path, &proposal)?;
    let writes = controller.writes()?;
    let online = launcher.run(&["plan", "-f", &path.to_string_lossy()]).await?;
    assert_eq!((online.code, controller.writes()?), (Some(1), writes));
    assert_eq!(offline(&["plan"], &format!("{dump}{proposal}")).await?.stdout, online.stdout);
    // Without the saved set, the proposed one still owns the saved Partitions.
    let without_set = cluster.kubectl(&["get", "partitions,shards", "-o", "json"])? + &proposal;
    let from_git = offline(&["plan"], &without_set).await?;
    assert_eq!(partitions(&from_git), partitions(&online));

    cluster.apply(&proposal).await?;
    let after = fleet.expect_regions("fleet", &["asia", "eu"]).await?;
    let happened = [('+', &after["asia"]), ('~', &before["eu"]), ('-', &before["us"])];
    assert_eq!(partitions(&online), happened.map(|(sign, name)| format!("{sign} Partition {name}")));

    let explained = launcher.run(&["explain", "new"]).await?.stdout;
    assert_eq!(explained, format!("Shard new\n  PartitionSet fleet: in Partition {}\n", after["asia"]));
    let missing = launcher.run(&["explain", "typo"]).await?;
    assert!(missing.code == Some(2) && missing.stderr.contains("there is no Shard typo"), "{missing:?}");
    Ok(())
}

#[tokio::test]
async fn explain_gives_each_sets_reason() -> Result {
    let file = [
        example("partitionset")?,
        set(&json!({ "name": "empty" }), &json!({})),
        set(&json!({ "name": "gpu" }), &json!({ "shardSelector": { "matchLabels": { "gpu": "yes" } } })),
        set(&json!({ "name": "other", "annotations": { "quintet.internal/class": "b" } }), &json!({})),
        set(&json!({ "name": "racks" }), &json!({ "dimensions": ["rack"] })),
    ];
    assert_eq!(
        offline(&["explain", "zoned-4", "--shard-resource=nodes"], &file.concat()).await?.stdout,
        r#"Node zoned-4
  PartitionSet empty: in no Partition, as the set has nothing to group by
  PartitionSet gpu: not selected, as it does not match gpu=yes
  PartitionSet other: left out, as it has the class "b" and this release has no class
  PartitionSet racks: skipped, as it lacks the label rack
  PartitionSet workers: in Partition workers-m5.large-eu-west-1b-82sqt, once that is created
"#
    );
    Ok(())
}

#[tokio::test]
async fn equal_names_in_files_never_meet_and_mistakes_are_named() -> Result {
    let by_region = json!({ "dimensions": ["region"] });
    let of = |workspace| set(&json!({ "name": "fleet", "annotations": { "kcp.io/cluster": workspace } }), &by_region);
    let cluster = |region| {
        let metadata = json!({ "name": "main", "namespace": region, "labels": { "region": region } });
        format!("---\n{}\n", json!({ "apiVersion": "example.com/v1", "kind": "ManagedCluster", "metadata": metadata }))
    };
    let file = [of("a"), of("b"), cluster("eu"), cluster("us")].concat();
    let plan = offline(&["plan", "--all-workspaces", "--shard-resource=managedclusters.example.com"], &file).await?;
    let names: Vec<_> = partitions(&plan).iter().map(|line| &line["+ Partition ".len()..line.len() - 6]).collect();
    assert_eq!(names, ["a/fleet-eu", "a/fleet-us", "b/fleet-eu", "b/fleet-us"]);

    let bare = json!({ "name": "fleet" });
    for (args, file, code, cause) in [
        (&["plan"][..], file, 2, "several workspaces"),
        (&["plan", "--all-workspaces"], set(&bare, &by_region), 2, "kcp.io/cluster must name its workspace"),
        (&["plan", "--endpoint-slice=eu"], set(&bare, &by_region), 2, "needs --all-workspaces"),
        (&["plan"], set(&bare, &json!({ "shardSelecter": {} })), 2, r#"the field "shardSelecter""#),
        (&["plan"], set(&json!({ "name": "My Fleet" }), &by_region), 2, "is not a legal name"),
        (&["plan"], set(&bare, &json!({ "dimensions": ["a b"] })), 2, "spec.dimensions"),
        (&["plan"], set(&bare, &by_region).replace("v1alpha1", "v1"), 2, "the apiVersion must be"),
        (&["plan"], set(&bare, &by_region).replace("/v1alpha1", ""), 2, "write topology.kcp.io/<version>"),
        (&["plan"], set(&bare, &json!({})).replace("spec", "shardSelector"), 2, "check its indentation"),
        (&["plan"], set(&bare, &by_region).repeat(2), 2, "pipe `kustomize build`"),
        (&["plan"], cluster("eu"), 2, "the files hold no PartitionSet"),
        (&["plan"], example("partitionset")?, 2, "the files hold no shards.core.kcp.io"),
    ] {
        let output = offline(args, &file).await?;
        assert!(
            output.code == Some(code) && (output.stdout.contains(cause) || output.stderr.contains(cause)),
            "{output:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_verdict_fails_for_a_partition_that_goes_or_is_held_back_and_for_a_pruned_set() -> Result {
    let object = |version: &str, kind: &str, metadata: Value, spec: Value| {
        format!("---\n{}\n", json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }))
    };
    let mut dump = set(&json!({ "name": "fleet", "uid": "1" }), &json!({ "dimensions": ["region"] }));
    for region in ["eu", "us"] {
        let (labels, owners) = (
            json!({ "region": region }),
            json!([{ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "name": "fleet", "uid": "1" }]),
        );
        let shard = json!({ "name": region, "uid": region, "labels": labels });
        dump += &object("core.kcp.io/v1alpha1", "Shard", shard, json!({}));
        let partition = json!({ "name": format!("fleet-{region}"), "ownerReferences": owners });
        dump += &object(TOPOLOGY, "Partition", partition, json!({ "selector": { "matchLabels": labels } }));
    }
    let fleet = |spec| set(&json!({ "name": "fleet" }), &spec);
    let other = set(&json!({ "name": "other" }), &json!({ "dimensions": ["region"] }));
    let only_eu = fleet(json!({ "dimensions": ["region"], "shardSelector": { "matchLabels": { "region": "eu" } } }));
    let slice = object(
        "apis.kcp.io/v1alpha1",
        "APIExportEndpointSlice",
        json!({ "name": "a" }),
        json!({ "partition": "fleet-us" }),
    );

    for (flag, proposal, code, text) in [
        ("--summary", other.clone(), 0, "+ 2 Partitions (other-eu-"),
        ("--prune", other, 1, "- PartitionSet fleet\n- Partition fleet-eu\n"),
        ("--summary", only_eu.clone(), 1, "rollout: 1 of the Partitions would go after a grace of 5m"),
        ("--summary", only_eu + &slice, 1, "keeping fleet-us"),
        ("-o=markdown", fleet(json!({ "dimensions": ["regoin"] })), 1, "would be left with no Partition"),
    ] {
        // The proposal counts although the dump comes after it.
        let output = offline(&["plan", "--fail-on=remove", flag], &(proposal + &dump)).await?;
        assert!(output.code == Some(code) && output.stdout.contains(text), "{output:?}");
    }
    Ok(())
}
