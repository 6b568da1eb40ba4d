//! `plan` as a check in CI.

use std::{fs, path::Path, process::Command};

use serde_json::json;
use testkit::{Cluster, Context, Output, Result, Tool, binary, workspace_root};

const POOL_LABEL: &str = "apps.openyurt.io/nodepool";

fn pool(name: &str, spec: &str) -> String {
    format!("---\napiVersion: apps.openyurt.io/v1beta2\nkind: NodePool\nmetadata:\n  name: {name}\nspec: {{{spec}}}\n")
}

/// Runs a shell script in `folder`, with the controllers and kubectl on its path.
async fn shell(folder: &Path, script: &str) -> Result<Output> {
    let kubectl = Tool::Kubectl.command()?;
    let programs = [binary("nodepool")?, kubectl.get_program().into()];
    let path = std::env::join_paths(programs.iter().filter_map(|program| program.parent()))?;
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", path).env("HOME", folder).env("KUBECONFIG", folder.join("kubeconfig"));
    command.current_dir(folder).args(["-ec", script]);
    Output::of(command).await
}

#[tokio::test]
async fn the_ci_step_of_the_docs_passes_a_harmless_commit_and_names_what_a_fatal_one_would_evict() -> Result {
    let docs = fs::read_to_string(workspace_root().join("docs/plan.md"))?;
    let step = docs.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next()).context("no CI step")?;
    let cluster = Cluster::start().await?;
    let (folder, launcher) = (cluster.path(), cluster.controller("nodepool"));
    let mut controller = launcher.start().await?;
    let (web, gpu) = (pool("web", "labels: {disk: ssd}"), pool("gpu", "taints: [{key: gpu, effect: NoExecute}]"));
    cluster.apply(&format!("{web}{gpu}")).await?;
    let (nodes, pods) = (cluster.objects("v1", "Node"), cluster.objects("v1", "Pod").within("default"));
    for name in ["a", "b", "c", "d"] {
        let labels = json!({ POOL_LABEL: "web", "kubernetes.io/os": "linux" });
        nodes.create(json!({ "metadata": { "name": name, "labels": labels } })).await?;
        nodes.expect(name, "/metadata/labels/disk", "ssd").await?;
        let on_ssd = json!({ "disk": "ssd", "kubernetes.io/os": "linux" });
        for (kind, owner, mut spec) in [
            ("StatefulSet", "db", json!({})),
            ("DaemonSet", "storage", json!({ "nodeSelector": on_ssd, "tolerations": [{ "operator": "Exists" }] })),
            ("Job", "tolerant", json!({ "tolerations": [{ "key": "gpu", "operator": "Exists" }] })),
        ] {
            (spec["nodeName"], spec["containers"]) = (json!(name), json!([{ "name": "main", "image": "none" }]));
            let owners = json!([{ "apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1" }]);
            let metadata =
                json!({ "name": format!("{owner}-{name}"), "labels": { "app": owner }, "ownerReferences": owners });
            pods.create(json!({ "metadata": metadata, "spec": spec })).await?;
        }
    }
    let budget = json!({ "maxUnavailable": 1, "selector": { "matchLabels": { "app": "db" } } });
    let budgets = cluster.objects("policy/v1", "PodDisruptionBudget").within("default");
    budgets.create(json!({ "metadata": { "name": "db" }, "spec": budget })).await?;
    cluster.objects("apps.openyurt.io/v1beta2", "NodePool").expect("web", "/status/unreadyNodeNum", 4).await?;
    controller.stop().await?;

    fs::create_dir(folder.join("pools"))?;
    let move_to_gpu = format!("rules: [{{match: {{name: '[abc]'}}, labels: {{{POOL_LABEL}: gpu}}}}]");
    let evicted = [
        "~ 3 Nodes (a, b, c)\n- label apps.openyurt.io/nodepool=web\n+ label apps.openyurt.io/nodepool=gpu\n",
        "rollout: NodePool gpu: 3 of its members would change in batches of 10%, 30s apart",
        "at least 1m\n",
        "! DaemonSet default/storage: 3 pods evicted\n! PodDisruptionBudget default/db: 3 pods evicted\n\
         ! StatefulSet default/db: 3 pods evicted\n```",
    ];
    let closed = pool("web", "labels: {disk: ssd}, taints: [{key: gpu, effect: NoSchedule}]");
    for (rules, pools, code, parts) in [
        ("{}", format!("{web}{gpu}"), 0, &["**No changes.**"][..]),
        (
            "{}",
            pool("web", "labels: {disk: ssd, team: a}") + &gpu,
            0,
            &["~ 4 Nodes (a, b, c, ...)\n+ label team=a\n```"],
        ),
        (&move_to_gpu, format!("{web}{gpu}"), 1, &evicted),
        ("{}", closed + &gpu, 1, &["Effects: close.", "```diff\n~ 4 Nodes", "default/db: 4 pods could not be"]),
        (
            "{}",
            gpu.clone(),
            0,
            &["Effects: remove.", "- NodePool web\n", "warning: 4 Nodes (a, b, c, ...): the Node names"],
        ),
        ("{}", pool("web", "") + &gpu, 1, &["! DaemonSet default/storage: 4 pods evicted\n```"]),
    ] {
        fs::write(folder.join("labels.yaml"), rules)?;
        fs::write(folder.join("pools/all.yaml"), &pools)?;
        let (output, comment) = (shell(folder, step).await?, fs::read_to_string(folder.join("comment.md"))?);
        let has_parts = parts.iter().all(|part| comment.contains(part));
        assert!(output.code == Some(code) && has_parts, "{rules}\n{pools}\n{comment}\n{output:?}");
    }

    // Against the cluster itself, the last commit gets the same verdict.
    let online = shell(folder, "nodepool plan --prune -f pools -o markdown --fail-on=evict").await?;
    assert_eq!((online.code, online.stdout), (Some(1), fs::read_to_string(folder.join("comment.md"))?));
    Ok(())
}

#[tokio::test]
async fn a_file_that_the_server_would_refuse_or_that_could_be_misread_is_an_error() -> Result {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text);
    let (web, node) = (pool("web", "type: Edge"), "{apiVersion: v1, kind: Node, metadata: {name: one, uid: '1'}}");
    write("cluster.yaml", &format!("{node}\n{}", web.replace("name: web", "name: web\n  uid: '2'")))?;
    write("empty.yaml", "{apiVersion: v1, kind: List, items: []}")?;
    fs::create_dir(folder.path().join("git"))?;
    write("git/other.yaml", &pool("other", ""))?;

    let annotated = |annotations: &str| web.replace("spec:", &format!("  annotations:\n{annotations}\nspec:"));
    for (name, text, cause) in [
        (
            "web",
            web.replace("NodePool", "Nodepool"),
            r#"git/web.yaml: apiVersion "apps.openyurt.io/v1beta2" has no kind"#,
        ),
        ("web", web.replace("/v1beta2", ""), "write apps.openyurt.io/<version> and NodePool"),
        ("web", web.replace("v1beta2", "v1"), "git/web.yaml: NodePool web: the apiVersion must be"),
        ("web", web.replace("web", "Web"), r#"git/web.yaml: NodePool "Web" is not a legal name"#),
        ("web", web.replace("Edge", "Cloud"), "git/web.yaml: NodePool web: type and hostNetwork cannot change"),
        (
            "web",
            annotated("    quintet.internal/rollout-batch: 5"),
            "line 7: quintet.internal/rollout-batch must be text",
        ),
        ("web", annotated("    a: b\n    a: c"), "`a` is not allowed here at line 8"),
        ("web", web.replace("kind: ", "kind:\u{a0}"), "line 3 has a no-break space"),
        ("patch", pool("other", "labels: {a: b}"), "is also in git/other.yaml, and would hide that"),
        ("kustomization", "resources: [../base]\npatches: [{path: other.yaml}]".to_owned(), "`kustomize build`"),
    ] {
        write(&format!("git/{name}.yaml"), &text)?;
        let output = shell(folder.path(), "nodepool plan --offline -f cluster.yaml git").await?;
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{text}: {output:?}");
        fs::remove_file(folder.path().join(format!("git/{name}.yaml")))?;
    }
    for (script, code, cause) in [
        ("nodepool plan --offline -f empty.yaml git", 2, "empty.yaml, git: the files hold no Node;"),
        ("true | nodepool plan --offline -f cluster.yaml git -", 2, "-: it holds no object"),
        (
            "nodelabeler plan --offline -f cluster.yaml --print-nodes | nodepool plan --offline -f cluster.yaml git -",
            0,
            "",
        ),
    ] {
        let output = shell(folder.path(), script).await?;
        assert!(output.code == Some(code) && output.stderr.contains(cause), "{script}: {output:?}");
    }
    Ok(())
}
