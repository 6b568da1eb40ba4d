//! The `plan` subcommand.

use std::sync::Arc;

use reconcile_core::{
    Meta,
    cli::preview::{Action, FieldChange, ObjectChange, Preview},
};

use crate::{
    api::Node,
    config::Config,
    plan::{self, Plan},
    record::Installation,
    status,
};

pub(crate) fn run(config: &Config, nodes: &[Arc<Node>]) -> Preview {
    let mut preview = Preview { warnings: config.warnings(), ..Preview::default() };
    for node in nodes {
        add_plan(&mut preview, &config.installation, &node.meta, plan::labels(config, node));
    }
    preview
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
