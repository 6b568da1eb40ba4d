//! The `plan` subcommand.

use std::collections::BTreeSet;

use reconcile_core::preview::{Action, FieldChange, ObjectChange, Preview};

use crate::{api::Nodes, config::Config, plan, status};

pub(crate) fn of(config: &Config, nodes: &Nodes) -> Preview {
    let mut preview = Preview::default();
    for node in nodes.all() {
        let plan = plan::labels(config, &node, &BTreeSet::new());
        let name = &node.meta.name;
        preview.warnings.extend(status::warnings(&plan).iter().map(|notice| format!("Node {name}: {}", notice.note)));

        let labels = plan.changes.into_iter().map(|(key, to)| FieldChange {
            field: "label",
            from: node.meta.label(&key).map(str::to_owned),
            key,
            to,
        });
        let record = plan.record.map(|record| {
            let key = config.installation.annotation().to_owned();
            FieldChange {
                field: "annotation",
                from: node.meta.annotation(&key).map(str::to_owned),
                key,
                to: record.annotation_value(),
            }
        });
        let fields: Vec<_> = labels.chain(record).collect();
        if !fields.is_empty() {
            preview.changes.push(ObjectChange { action: Action::Update, kind: "Node", name: name.clone(), fields });
        }
    }
    preview
}
