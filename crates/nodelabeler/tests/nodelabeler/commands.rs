//! `plan`, `cleanup`, and mistakes on the command line.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Cluster, Output, Result};

use crate::{DISTRIBUTION, Nodes};

#[tokio::test]
async fn plan_shows_the_change_and_writes_nothing_and_cleanup_removes_only_ours() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    nodes.register("one", "Ubuntu 24.04", json!({ "team": "old", "foreign": "x" })).await?;
    nodes.register("two", "Plan 9", json!({})).await?;
    let untouched = nodes.0.list().await?;
    let launcher = cluster.controller("nodelabeler").set("labels.team=a");

    let diff = launcher.run(&["plan"]).await?;
    assert_eq!(diff.code, Some(1), "{diff:?}");
    assert!(diff.stdout.starts_with("~ Node one\n    - label team=old\n    + label team=a\n"), "{diff:?}");
    assert!(diff.stdout.contains("warning: Node two: failed to apply distribution label"), "{diff:?}");
    let plan: Value = serde_json::from_str(&launcher.run(&["plan", "-o", "json"]).await?.stdout)?;
    assert_eq!(
        plan["changes"][0]["fields"][1],
        json!({ "field": "label", "key": DISTRIBUTION, "from": null, "to": "ubuntu" })
    );
    assert_eq!(nodes.0.list().await?, untouched);

    let mut controller = launcher.start().await?;
    nodes.expect("one", json!({ "team": "a", "foreign": "x", DISTRIBUTION: "ubuntu" })).await?;
    nodes.expect("two", json!({ "team": "a" })).await?;
    controller.stop().await?;
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));

    let other = launcher.clone().arg("--installation=other").run(&["cleanup"]).await?;
    assert!(other.stdout.starts_with("No Node has the record"), "{other:?}");
    nodes.label("two", json!({ "team": "edited" })).await?;
    let cleanup = launcher.run(&["cleanup"]).await?;
    assert_eq!(cleanup.code, Some(0), "{cleanup:?}");
    for (name, labels) in [("one", json!({ "foreign": "x" })), ("two", json!({ "team": "edited" }))] {
        let metadata = &nodes.0.get(name).await?["metadata"];
        assert_eq!((&metadata["labels"], metadata.get("annotations")), (&labels, None));
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_named_at_start_without_a_backtrace() -> Result {
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join("bad.yaml"), "labels:\n  a: b c\n")?;
    std::fs::write(home.path().join("broken"), "users:\n- user:\n    token: hunter2\n   name: a\n")?;
    std::fs::write(home.path().join("empty"), "")?;
    for (arguments, named) in [
        (&["--kubeconfig=broken"][..], "malformed at line 4"),
        (&["--kubeconfig=empty"], "no current context"),
        (&["-node-labels", r#"{"a b":"c"}"#], r#""a b" is not a valid key"#),
        (&["--config=bad.yaml"], "line 2"),
        (&["plan", "--config=absent.yaml"], "absent.yaml: No such file"),
        (&["--log-level=inof"], r#"--log-level "inof""#),
        (&["--leader-election-renew-deadline=20s"], "--leader-election-lease-duration must be longer"),
        (&["--concurrent=0"], "--concurrent"),
        (&["--metrics-bind-address=8080"], "host:port"),
        (&["--kubeconfig=absent"], "cannot read absent"),
        (&[], "pass --kubeconfig"),
        (&["plan"], "pass --kubeconfig"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nodelabeler"));
        command.args(arguments).current_dir(&home).env_clear().env("HOME", home.path()).env("RUST_BACKTRACE", "1");
        let Output { code, stderr, .. } = Output::of(command).await?;
        assert_eq!(code, Some(2), "{arguments:?}: {stderr}");
        assert!(
            stderr.contains(named) && !stderr.contains("backtrace") && !stderr.contains("hunter2"),
            "{arguments:?}: {stderr}"
        );
    }
    Ok(())
}
