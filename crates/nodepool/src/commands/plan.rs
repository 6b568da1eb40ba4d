//! The `plan` subcommand: the reconcilers' decisions on a snapshot.

use std::collections::BTreeSet;

use reconcile_core::{
    PackedMap,
    cli::{
        preview::{Action, Effect, FieldChange, ObjectChange, Preview, PreviewArgs},
        workloads::Workloads,
    },
    runtime::Notice,
};

use super::{effects, snapshot::Snapshot};
use crate::{
    api::{self, EXTRAS_ANNOTATION, Node, Pool, PoolStatus, RECORD_ANNOTATION, SKIP_ANNOTATION, TYPE_LABEL},
    attributes::{Attributes, Change},
    config::Config,
    notices,
    plan::{Known, Need, Plan, Target},
    record::{self, RecordExtras, Stored},
    status,
    template::Template,
};

/// The changes that lead to the final state, as if every rollout ran to its end.
pub(crate) async fn run(snapshot: &Snapshot, config: &Config, output: &PreviewArgs) -> anyhow::Result<Preview> {
    let mut preview = Preview::default();
    let workloads = Workloads::read(snapshot.client.as_ref(), &snapshot.manifests, output, &mut preview).await?;
    let mut waiting = Vec::new();
    for node in snapshot.nodes.iter().filter(|_| config.write_nodes) {
        let (name, current) = (&node.meta.name, snapshot.current_nodes.get(&node.meta.name).unwrap_or(node));
        let (attributes, plan, need) = plan_node(snapshot, node, config).unwrap_or_else(|warnings| {
            add(&mut preview, "Node", name, Vec::new(), warnings);
            (Attributes::default(), Plan::default(), Need::Nothing)
        });
        waiting.extend((need == Need::Turn).then_some(&**node));
        let changes = [&plan.changes[..], &plan.second_patch].concat();
        effects::add(&mut preview, &workloads, node, &current.meta.labels, &changes);

        let (mut fields, warnings) = describe(&attributes, plan);
        if output.is_summary() {
            // A summary shows all that is judged, and so also the labels that the files change.
            fields.splice(..0, label_changes(&current.meta.labels, &node.meta.labels));
        }
        add(&mut preview, "Node", name, fields, warnings);
    }
    snapshot.pools.values().for_each(|pool| add_pool(&mut preview, snapshot, pool, config));
    for name in snapshot.pruned.iter().cloned() {
        preview.changes.push(ObjectChange { action: Action::Delete, kind: "NodePool", name, fields: Vec::new() });
        preview.add_effect(Effect::Remove);
    }

    preview.rollout = effects::describe_rollouts(snapshot, &waiting, config);
    if output.is_summary() {
        let is_record = |it: &FieldChange| [RECORD_ANNOTATION, EXTRAS_ANNOTATION].contains(&it.key.as_str());
        let is_shown = |it: &FieldChange| !is_record(it) && (it.field, it.key.as_str()) != ("status", "nodes");
        preview.changes.iter_mut().for_each(|change| change.fields.retain(is_shown));
    } else {
        preview.warnings.extend_from_slice(&preview.rollout);
    }
    Ok(preview)
}

/// A Node's attributes, its plan and what that must wait for. The error holds the warnings about a Node that is left
/// as it is.
fn plan_node(snapshot: &Snapshot, node: &Node, config: &Config) -> Result<(Attributes, Plan, Need), Vec<String>> {
    let pool = snapshot.pool_of(node);
    if let Some(name) = api::pool_name(node).filter(|_| pool.is_none()) {
        return Err(vec![notices::pool_not_found(name).note]);
    }
    // An invalid pool has a warning of its own.
    let template = pool.map(|pool| Template::of(pool, &config.reserved)).transpose().map_err(|_| Vec::new())?;
    let attributes = Attributes::of(node).map_err(|error| vec![error.to_string()])?;
    let target = Target::new(&attributes, template.as_ref(), Known::default());
    let need = target.transition().need(record::last_turn(&node.meta).as_ref());
    if need == Need::Turn && api::is_switched_on(&node.meta, SKIP_ANNOTATION) {
        return Err(vec![format!("it is left out of the rollout by the annotation {SKIP_ANNOTATION}")]);
    }
    let plan = target.finish(None);
    Ok((attributes, plan, need))
}

fn label_changes(before: &PackedMap, after: &PackedMap) -> Vec<FieldChange> {
    let keys: BTreeSet<_> = before.iter().chain(after.iter()).map(|(key, _)| key).collect();
    let changed = keys.into_iter().filter(|key| before.get(key) != after.get(key));
    let value = |labels: &PackedMap, key| labels.get(key).map(str::to_owned);
    changed
        .map(|key| FieldChange { field: "label", key: key.to_owned(), from: value(before, key), to: value(after, key) })
        .collect()
}

/// Adds the net effect of a Node's plan.
pub(super) fn add_plan(preview: &mut Preview, name: &str, node: &Attributes, plan: Plan) {
    let (fields, warnings) = describe(node, plan);
    add(preview, "Node", name, fields, warnings);
}

/// The net effect of a Node's plan, and the warnings about it.
fn describe(node: &Attributes, plan: Plan) -> (Vec<FieldChange>, Vec<String>) {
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
    (fields.collect(), warnings)
}

fn add_pool(preview: &mut Preview, snapshot: &Snapshot, pool: &Pool, config: &Config) {
    let name = &pool.meta.name;
    let members: Vec<_> = snapshot.nodes.iter().filter(|node| api::pool_name(node) == Some(name)).cloned().collect();
    let warnings = notices::pool_warnings(pool, config).into_iter().map(|Notice { note, .. }| note).collect();

    let mut fields = Vec::new();
    // Offline, a pool without a status is a manifest, and tells nothing of the status in the cluster.
    if snapshot.client.is_some() || pool.status.ready_node_num.is_some() {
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
