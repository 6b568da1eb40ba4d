//! `plan -f`, `explain` and `cleanup`.

use std::{fs, process::Command};

use serde_json::json;
use testkit::{Output, Result};

use crate::fixture::{Fixture, POOL_LABEL, SET_ONCE, parse};

const PROPOSED: &str = "\u{feff}# The next change.\r
apiVersion: karpenter.sh/v1\r
kind: NodePool\r
metadata: {name: a}\r
---\r
apiVersion: apps.openyurt.io/v1beta1\r
kind: NodePool\r
metadata:\r
  name: a\r
  annotations: {quintet.internal/rollout-batch: 50%}\r
spec:\r
  labels: {zone: a}\r
  annotations:\r
  taints: [{key: k, effect: NoExecute}]\r
";

#[tokio::test]
async fn a_change_is_previewed_with_and_without_the_cluster_then_explained_and_cleaned_up() -> Result {
    let (test, folder) = (Fixture::start().await?, tempfile::tempdir()?);
    test.pool("a", "zone=a").await?;
    test.node("one", "a", "zone=own").await?;
    test.node("two", "a", "").await?;
    let launcher = test.unpaced();
    let mut controller = launcher.start().await?;
    test.expect_ready("a", "True", "Synced").await?;

    let path = |name: &str| folder.path().join(name).display().to_string();
    fs::create_dir_all(path("git/pools"))?;
    fs::write(path("git/pools/a.yml"), PROPOSED)?;
    fs::write(path("git/README.md"), "Not: [YAML")?;
    fs::write(path("nodes.yaml"), test.cluster.kubectl(&["get", "nodes", "-o", "yaml"])?)?;
    fs::write(path("pools.json"), test.cluster.kubectl(&["get", "nodepools", "-o", "json"])?)?;
    let offline = async |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nodepool"));
        command.env_clear().current_dir(&folder).args(arguments).arg("--offline");
        Output::of(command).await
    };

    let before = test.nodes.list().await?;
    let online = launcher.run(&["plan", "-f", &path("git")]).await?;
    assert_eq!(online.code, Some(1), "{online:?}");
    for part in [
        "~ Node two\n    + taint k:NoExecute=\n",
        "NodePool a: 2 of its members would change in batches of 50%, 30s apart, each drained first",
        "2 objects would change",
    ] {
        assert!(online.stdout.contains(part), "{online:?}");
    }
    assert_eq!(test.nodes.list().await?, before);
    assert_eq!(offline(&["plan", "-f", "nodes.yaml", "git"]).await?.stdout, online.stdout);
    let unchanged = offline(&["plan", "-f", "nodes.yaml", "-f", "pools.json"]).await?;
    assert_eq!((unchanged.code, unchanged.stdout.as_str()), (Some(0), "No changes.\n"));

    for (from, to, cause) in [
        ("taints:", "taint:", "bad.yaml: NodePool a: unknown field spec.taint"),
        ("effect:", "efect:", "unknown field spec.taints[].efect"),
        ("NoExecute", "NoExec", "the effect must be"),
        ("zone: a", "zone: 1.30", "zone must be text"),
        ("50%", "half", "rollout-batch"),
        ("openyurt.io/", "openyurt.com/", "the files hold no NodePool"),
    ] {
        fs::write(path("bad.yaml"), PROPOSED.replace(from, to))?;
        let refused = offline(&["plan", "-f", "bad.yaml"]).await?;
        assert!(refused.code == Some(2) && refused.stderr.contains(cause), "{refused:?}");
    }

    let explained = offline(&["explain", "one", "-f", "nodes.yaml", "git"]).await?.stdout;
    assert_eq!(
        explained,
        "Node one is in NodePool a.\n  label zone=a: set by NodePool a; it replaced \"own\"\n  \
         taint k:NoExecute=: wanted by NodePool a, and not set yet\n\
         It waits for its turn, in batches of 50%, 30s apart, each drained first.\n"
    );
    let edit =
        json!({ "metadata": { "annotations": { SET_ONCE: "boot" } }, "spec": parse("boot=:NoSchedule k=:NoSchedule") });
    test.pools.patch("a", edit).await?;
    test.expect("two", "zone=a k=:NoSchedule").await?;
    test.expect("one", "zone=a k=:NoSchedule").await?;
    let explained = launcher.run(&["explain", "two"]).await?.stdout;
    for line in [
        "boot:NoSchedule=: set by NodePool a; it is set once, and only a Node that starts gets it",
        "k:NoSchedule=: set by NodePool a; it replaced nothing",
    ] {
        assert!(explained.contains(line), "{explained}");
    }
    assert_eq!(launcher.run(&["explain", "three"]).await?.code, Some(2));

    controller.stop().await?;
    let before = test.nodes.list().await?;
    let dry_run = launcher.run(&["cleanup", "--dry-run"]).await?;
    assert!(dry_run.stdout.starts_with("~ Node one\n    - label zone=a\n    + label zone=own\n"), "{dry_run:?}");
    assert_eq!(test.nodes.list().await?, before);
    let cleanup = launcher.run(&["cleanup"]).await?;
    assert_eq!((cleanup.code, cleanup.stdout.as_str()), (Some(0), "one: released\ntwo: released\n"));
    test.expect_released("one", "zone=own").await?;
    test.expect_released("two", "").await?;
    assert_eq!(test.nodes.get("one").await?["metadata"]["labels"][POOL_LABEL], "a");
    Ok(())
}
