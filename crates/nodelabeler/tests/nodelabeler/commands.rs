//! `plan`, `cleanup`, and mistakes on the command line.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Cluster, Output, Result};

use crate::{DISTRIBUTION, Nodes, UNPACED};

#[tokio::test]
async fn plan_shows_the_change_and_writes_nothing_and_cleanup_undoes_only_ours() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    nodes.register("one", "Ubuntu 24.04", json!({ "team": "old", "foreign": "x", "kept": "a" })).await?;
    nodes.register("two", "Plan 9", json!({})).await?;
    let untouched = nodes.0.list().await?;
    let launcher = cluster.controller("nodelabeler").set(UNPACED).set("labels.team=a,labels.kept=a");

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
    nodes.expect("one", json!({ "team": "a", "foreign": "x", "kept": "a", DISTRIBUTION: "ubuntu" })).await?;
    nodes.expect("two", json!({ "team": "a", "kept": "a" })).await?;
    controller.stop().await?;
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));

    let with_rule = launcher.clone().helm(r#"--set-json=rules=[{"selector":"foreign","labels":{"team":"b"}}]"#);
    let explained = launcher.run(&["explain", "one"]).await?.stdout + &with_rule.run(&["explain", "one"]).await?.stdout;
    for line in [
        r#"label team=a: set by the static labels; it replaced "old""#,
        "label x-kubernetes.io/distribution=ubuntu: set by the OS image; it replaced nothing",
        r#"label team=b: wanted by rule 1 (line 6), over "a" from the static labels; it is not set yet"#,
    ] {
        assert!(explained.contains(line), "{explained}");
    }

    let (saved, proposed) = (cluster.path().join("nodes.yaml"), cluster.path().join("proposed.yaml"));
    std::fs::write(&saved, cluster.kubectl(&["get", "nodes", "-o", "yaml"])?)?;
    std::fs::write(&proposed, "{apiVersion: v1, kind: Node, metadata: {name: two, labels: {foreign: x}}}")?;
    let (saved, proposed) = (saved.display().to_string(), proposed.display().to_string());
    let online = with_rule.run(&["plan", "-f", &proposed]).await?.stdout;
    assert!(online.contains("~ Node two\n    - label team=a\n    + label team=b\n"), "{online}");
    let offline = with_rule.arg("--kubeconfig=absent").run(&["plan", "--offline", "-f", &saved, &proposed]).await?;
    assert_eq!((offline.code, offline.stdout), (Some(1), online));

    let other = launcher.clone().arg("--installation=other").run(&["cleanup"]).await?;
    assert!(other.stdout.starts_with("No Node has the record"), "{other:?}");
    nodes.label("two", json!({ "team": "edited" })).await?;
    let before = nodes.0.list().await?;
    let dry_run = launcher.run(&["cleanup", "--dry-run"]).await?;
    assert!(dry_run.stdout.starts_with("~ Node one\n    - label team=a\n    + label team=old\n"), "{dry_run:?}");
    assert_eq!(nodes.0.list().await?, before);
    let cleanup = launcher.run(&["cleanup"]).await?;
    assert_eq!(cleanup.code, Some(0), "{cleanup:?}");
    for (name, labels) in
        [("one", json!({ "foreign": "x", "team": "old", "kept": "a" })), ("two", json!({ "team": "edited" }))]
    {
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
