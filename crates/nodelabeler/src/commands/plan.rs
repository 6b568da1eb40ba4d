//! The `plan` subcommand.

use std::{collections::BTreeSet, process::ExitCode};

use k8s_openapi::jiff::SignedDuration;
use reconcile_core::{
    Meta, PackedMap,
    cli::{
        preview::{Action, Effect, FieldChange, ObjectChange, Preview, PreviewArgs},
        print,
        workloads::Workloads,
    },
};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use crate::{
    api::POOL_LABEL,
    plan::{self, Plan},
    record::Installation,
    rollout::Pace,
    status,
};

/// Prints the changes that lead to the final state, as if every grace had passed.
pub(crate) async fn run(snapshot: &Snapshot, pace: Pace, output: PreviewArgs) -> anyhow::Result<ExitCode> {
    let Snapshot { config, nodes, manifests, client, warnings } = snapshot;
    let mut preview = Preview { warnings: warnings.clone(), ..Preview::default() };
    let workloads = Workloads::read(client.as_ref(), manifests, &output, &mut preview).await?;

    let (mut waiting, mut moved, mut selects_any, mut matched_rules) = (0, 0, false, BTreeSet::new());
    for node in nodes {
        let mut plan = plan::labels(config, node);
        matched_rules.extend(plan.desired.matched_rules.drain(..));
        selects_any |= plan.desired.is_selected;
        waiting += usize::from(!plan.disruptive.is_empty());
        moved += usize::from(plan.changes.contains_key(POOL_LABEL));
        let labels = [&node.meta.labels, &labels_after(&node.meta, &plan)];
        workloads.add_touched(&mut preview, &node.meta.name, labels, |_| None);
        add_plan(&mut preview, &config.installation, &node.meta, plan);
    }

    if selects_any {
        let unmatched = (1..).zip(&config.rules).filter(|(number, _)| !matched_rules.contains(number));
        preview.warnings.extend(unmatched.map(|(_, rule)| format!("the rule at line {} matches no Node", rule.line)));
    } else if !nodes.is_empty() {
        preview.warnings.push("--node-selector matches no Node".to_owned());
    }
    if moved > 0 {
        let remedy = "to see what the pools then do, pipe `nodelabeler plan --print-nodes` into `nodepool plan -f -`";
        preview.warnings.push(format!("the pool of {moved} of the Nodes would change; {remedy}"));
    }
    if waiting > 0 {
        preview.add_effect(Effect::Remove);
        preview.rollout.push(describe_rollout(pace, waiting));
    }
    if output.is_summary() {
        preview.changes.iter_mut().for_each(|change| change.fields.retain(|field| field.field == "label"));
    }
    preview.print(output)
}

/// Prints each Node as a manifest of what would change on it, for `nodepool plan -f -`.
pub(crate) fn print_nodes(Snapshot { config, nodes, warnings, .. }: &Snapshot) -> anyhow::Result<()> {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    let manifest = |node: &Meta, plan: Plan| {
        let mut metadata = json!({ "name": node.name, "labels": plan.changes });
        if let Some(record) = plan.record {
            metadata["annotations"] = json!({ config.installation.annotation(): json!(record).to_string() });
        }
        json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata })
    };
    let items: Value = nodes.iter().map(|node| manifest(&node.meta, plan::labels(config, node))).collect();
    print(&format!("{:#}\n", json!({ "apiVersion": "v1", "kind": "List", "items": items })))
}

fn labels_after(node: &Meta, plan: &Plan) -> PackedMap {
    let mut labels = node.labels.unpack();
    for (key, value) in &plan.changes {
        match value {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
    labels.into()
}

fn describe_rollout(Pace { grace, batch, interval }: Pace, nodes: usize) -> String {
    let size = batch.of(nodes);
    let pauses = u32::try_from(nodes.div_ceil(size) - 1).unwrap_or(u32::MAX);
    let [grace, total] = [grace, grace + interval * pauses].map(|it| SignedDuration::try_from(it).unwrap_or_default());
    format!(
        "{nodes} of the Nodes would lose a label, {size} at a time after a grace of {grace:#}; that takes {total:#}"
    )
}

/// Adds one Node's changes and warnings.
pub(super) fn add_plan(preview: &mut Preview, installation: &Installation, node: &Meta, plan: Plan) {
    let name = &node.name;
    preview.warnings.extend(status::warnings(&plan).iter().map(|notice| format!("Node {name}: {}", notice.note)));

    let mut fields = Vec::new();
    for (key, to) in plan.changes {
        fields.push(FieldChange { field: "label", from: node.label(&key).map(str::to_owned), key, to });
    }
    if let Some(record) = plan.record {
        let key = installation.annotation().to_owned();
        let from = node.annotation(&key).map(str::to_owned);
        fields.push(FieldChange { field: "annotation", from, key, to: record.annotation_value() });
    }
    if !fields.is_empty() {
        preview.changes.push(ObjectChange { action: Action::Update, kind: "Node", name: name.clone(), fields });
    }
}
