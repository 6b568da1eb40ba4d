//! The `plan` subcommand: the reconcilers' decisions on a snapshot.

use std::sync::Arc;

use anyhow::anyhow;
use reconcile_core::{
    cli::preview::{Action, FieldChange, ObjectChange, Preview},
    runtime::Notice,
};
use serde_json::Value;

use super::snapshot::Snapshot;
use crate::{
    api::{self, Node, POOL_KIND, Pool, PoolStatus, TYPE_LABEL},
    attributes::{Attributes, Change},
    config::Config,
    notices,
    plan::{self, Known, Need, Plan, Target},
    record::{self, RecordExtras, Stored},
    status,
    template::Template,
};

/// The changes that lead to the final state, as if every rollout ran to its end.
pub(crate) fn run(snapshot: &Snapshot, config: &Config) -> anyhow::Result<Preview> {
    for (path, manifest) in snapshot.manifests.of_kind(POOL_KIND) {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        check_proposed(manifest, snapshot.pools.get(name), config)
            .map_err(|cause| anyhow!("{}: NodePool {name}: {cause}", path.display()))?;
    }
    let mut preview = Preview::default();
    if snapshot.is_offline && snapshot.nodes.is_empty() {
        preview.warnings.push("the files hold no Node; add the output of `kubectl get nodes -o yaml`".to_owned());
    }
    if config.write_nodes {
        snapshot.nodes.iter().for_each(|node| add_node(&mut preview, snapshot, node, config));
    }
    snapshot.pools.values().for_each(|pool| add_pool(&mut preview, snapshot, pool, config));
    Ok(preview)
}

/// Refuses a pool from a file that could not be applied. It would change no Node, and so pass as harmless.
fn check_proposed(manifest: &Value, pool: Option<&Arc<Pool>>, config: &Config) -> Result<(), String> {
    if let Some(field) = api::unknown_field(manifest) {
        return Err(format!("unknown field {field}"));
    }
    if let Some(pool) = pool {
        Template::of(pool, &config.reserved).map_err(|error| error.to_string())?;
        config.rollout.for_pool(&pool.meta).map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn add_node(preview: &mut Preview, snapshot: &Snapshot, node: &Node, config: &Config) {
    let pool = snapshot.pool_of(node);
    // An invalid pool has a warning of its own.
    let Ok(template) = pool.map(|pool| Template::of(pool, &config.reserved)).transpose() else { return };
    let attributes = match Attributes::of(node) {
        Ok(attributes) => attributes,
        Err(error) => return add(preview, "Node", &node.meta.name, Vec::new(), vec![error.to_string()]),
    };
    if let Some(name) = api::pool_name(node)
        && pool.is_none()
    {
        return add(preview, "Node", &node.meta.name, Vec::new(), vec![notices::pool_not_found(name).note]);
    }
    add_plan(preview, &node.meta.name, &attributes, plan::plan(&attributes, template.as_ref()));
}

/// Adds the net effect of a Node's plan.
pub(super) fn add_plan(preview: &mut Preview, name: &str, node: &Attributes, plan: Plan) {
    let mut warnings: Vec<_> = notices::plan_warnings(&plan).into_iter().map(|Notice { note, .. }| note).collect();
    let Plan { mut changes, second_patch, .. } = plan;
    if !second_patch.is_empty() {
        // The state of the extras between the two patches is of no interest.
        changes.retain(|change| change.id != RecordExtras::id());
        changes.extend(second_patch.into_iter().filter_map(|change| node.change(change.id, change.to)));
    }
    for change in changes.iter().filter(|change| change.evicts()) {
        warnings.push(format!("the taint {} would evict the pods that do not tolerate it", change.id));
    }

    let fields = changes.into_iter().map(|Change { id, from, to }| FieldChange {
        field: id.kind(),
        key: id.to_string(),
        from: from.map(|from| from.value),
        to: to.map(|to| to.value),
    });
    add(preview, "Node", name, fields.collect(), warnings);
}

fn add_pool(preview: &mut Preview, snapshot: &Snapshot, pool: &Pool, config: &Config) {
    let name = &pool.meta.name;
    let members: Vec<_> = snapshot.nodes.iter().filter(|node| api::pool_name(node) == Some(name)).cloned().collect();
    let mut warnings: Vec<_> =
        notices::pool_warnings(pool, config).into_iter().map(|Notice { note, .. }| note).collect();
    warnings.extend(describe_rollout(pool, &members, config));

    let mut fields = Vec::new();
    // Offline, a pool without a status is a manifest, and tells nothing of the status in the cluster.
    if !snapshot.is_offline || pool.status.ready_node_num.is_some() {
        fields.extend(status::type_label_to_set(pool).map(|value| FieldChange {
            field: "label",
            key: TYPE_LABEL.to_owned(),
            from: pool.meta.label(TYPE_LABEL).map(str::to_owned),
            to: Some(value.to_owned()),
        }));
        let wanted = status_fields(&status::of_members(&members));
        for ((key, from), (_, to)) in status_fields(&pool.status).into_iter().zip(wanted) {
            if from != to {
                fields.push(FieldChange { field: "status", key: key.to_owned(), from, to });
            }
        }
    }
    add(preview, "NodePool", name, fields, warnings);
}

/// Says how the change would reach the members, if any needs a turn.
fn describe_rollout(pool: &Pool, members: &[Arc<Node>], config: &Config) -> Option<String> {
    let (template, settings) = (Template::of(pool, &config.reserved).ok()?, config.settings(Some(pool)));
    let needs_turn = |node: &Node| {
        let transition = Target::new(&Attributes::of(node).ok()?, Some(&template), Known::default()).transition();
        (transition.need(record::last_turn(&node.meta).as_ref()) == Need::Turn).then_some(())
    };
    let waiting = members.iter().filter_map(|node| needs_turn(node)).count();
    (waiting > 0).then(|| format!("{waiting} of its members would change {settings}"))
}

fn status_fields(status: &PoolStatus) -> [(&'static str, Option<String>); 3] {
    [
        ("readyNodeNum", status.ready_node_num.map(|count| count.to_string())),
        ("unreadyNodeNum", status.unready_node_num.map(|count| count.to_string())),
        ("nodes", status.nodes.as_ref().map(|names| names.join(","))),
    ]
}

fn add(preview: &mut Preview, kind: &'static str, name: &str, fields: Vec<FieldChange>, warnings: Vec<String>) {
    preview.warnings.extend(warnings.into_iter().map(|warning| format!("{kind} {name}: {warning}")));
    if !fields.is_empty() {
        preview.changes.push(ObjectChange { action: Action::Update, kind, name: name.to_owned(), fields });
    }
}
