//! The `plan` subcommand: the reconcilers' decisions on a snapshot of the cluster.

use kube::Client;
use reconcile_core::{
    ApiError, Cache, Key, Notice,
    preview::{Action, FieldChange, ObjectChange, Preview},
};

use crate::{
    api::{self, Caches, Node, Pool, PoolStatus, TYPE_LABEL},
    attributes::{Attributes, Change},
    plan::{Plan, plan},
    record::{RecordExtras, Stored},
    status,
    template::Template,
};

pub(crate) async fn of_cluster(client: &Client, write_nodes: bool) -> Result<Preview, ApiError> {
    // Nodes are listed first, so that a pool made in between is not taken for a missing one.
    let nodes = Cache::snapshot(api::node_source(client)).await?;
    let caches = Caches::new(nodes, Cache::snapshot(api::pool_source(client)).await?);

    let mut preview = Preview::default();
    if write_nodes {
        caches.nodes.all().iter().for_each(|node| add_node(&mut preview, &caches, node));
    }
    caches.pools.all().iter().for_each(|pool| add_pool(&mut preview, &caches, pool));
    Ok(preview)
}

fn add_node(preview: &mut Preview, caches: &Caches, node: &Node) {
    let name = api::pool_name(node);
    let pool = name.and_then(|name| caches.pools.get(&Key::cluster(name)));
    let (Ok(template), Ok(attributes)) = (pool.as_deref().map(Template::of).transpose(), Attributes::of(node)) else {
        return;
    };
    let Plan { mut changes, second_patch, unreadable } = plan(&attributes, template.as_ref());
    if !second_patch.is_empty() {
        // The state of the extras between the two patches is of no interest.
        changes.retain(|change| change.id != RecordExtras::id());
        let net = second_patch.into_iter().filter_map(|change| attributes.change(change.id, change.to));
        changes.extend(net);
    }

    let missing = name.filter(|_| pool.is_none()).map(status::pool_not_found);
    let warnings = missing.into_iter().chain(unreadable.iter().map(status::unreadable)).map(|Notice { note, .. }| note);
    let evictions = changes
        .iter()
        .filter(|change| change.evicts())
        .map(|change| format!("the taint {} would evict the pods that do not tolerate it", change.id));
    let warnings: Vec<_> = warnings.chain(evictions).collect();

    let fields = changes.into_iter().map(|Change { id, from, to }| FieldChange {
        field: id.kind(),
        key: id.to_string(),
        from: from.map(|from| from.value),
        to: to.map(|to| to.value),
    });
    add(preview, "Node", &node.meta.name, fields.collect(), warnings);
}

fn add_pool(preview: &mut Preview, caches: &Caches, pool: &Pool) {
    let label = status::type_label_to_set(pool).map(|value| FieldChange {
        field: "label",
        key: TYPE_LABEL.to_owned(),
        from: pool.meta.label(TYPE_LABEL).map(str::to_owned),
        to: Some(value.to_owned()),
    });
    let wanted = status::of_members(&caches.members.get(&pool.meta.name));
    let status = (status_fields(&pool.status).into_iter().zip(status_fields(&wanted)))
        .filter(|(from, to)| from != to)
        .map(|((key, from), (_, to))| FieldChange { field: "status", key: key.to_owned(), from, to });

    let warnings = status::pool_warnings(pool).into_iter().map(|Notice { note, .. }| note).collect();
    add(preview, "NodePool", &pool.meta.name, label.into_iter().chain(status).collect(), warnings);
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
