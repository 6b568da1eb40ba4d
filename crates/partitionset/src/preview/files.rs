//! Lays the objects of `-f` files over a snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use anyhow::bail;
use reconcile_core::{
    Key, Object,
    cli::manifests::{ManifestArgs, Manifests},
    labels::is_dns_subdomain,
    runtime::Part,
};
use serde_json::Value;

use super::snapshot::Snapshot;
use crate::{cli::Flags, ownership, workspaces::routing};

const SET: (&str, &str) = ("topology.kcp.io", "PartitionSet");
const PARTITION: (&str, &str) = ("topology.kcp.io", "Partition");

/// Reads the files, if there are any, into `snapshot`.
pub(super) fn add(snapshot: &mut Snapshot, files: &ManifestArgs, flags: &Flags) -> anyhow::Result<()> {
    let group = flags.shard_resource.group();
    let manifests = match &snapshot.shard_kind {
        Some(kind) => files.read(&[SET, PARTITION, (group, kind)])?,
        None => files.read(&[SET])?,
    };
    for (path, set) in manifests.of_kind(SET) {
        check_set(path, set)?;
    }
    check_workspaces(&manifests, flags.all_workspaces)?;
    let workspace = |json: &Value| workspace_of(json).filter(|_| flags.all_workspaces).map(str::to_owned);
    overlay(&mut snapshot.sets, &manifests, SET, workspace)?;
    overlay(&mut snapshot.partitions, &manifests, PARTITION, workspace)?;
    fill_in_new_sets(snapshot, files.offline);

    if snapshot.shard_kind.is_none() {
        let mut kinds = manifests.0.iter().filter_map(|(_, json)| json["kind"].as_str());
        snapshot.shard_kind = kinds.find(|kind| flags.shard_resource.is_plural_of(kind)).map(str::to_owned);
    }
    if let Some(kind) = &snapshot.shard_kind {
        // Tools such as Kustomize give a namespace even to objects of a kind that has none.
        let is_namespaced = snapshot.shards.keys().all(|key| key.namespace.is_some())
            && manifests.of_kind((group, kind)).all(|(_, json)| namespace_of(json).is_some());
        let namespace = |json: &Value| namespace_of(json).filter(|_| is_namespaced).map(str::to_owned);
        overlay(&mut snapshot.shards, &manifests, (group, kind), namespace)?;
    }
    if files.offline && snapshot.shards.is_empty() {
        let resource = &flags.shard_resource;
        snapshot.warnings.push(format!("the files hold no {resource}; add them, or check --shard-resource"));
    }
    Ok(())
}

/// Refuses an illegal name or a misspelt field, as `kubectl apply` would. Ignoring a field could select
/// every Shard.
fn check_set(path: &Path, set: &Value) -> anyhow::Result<()> {
    let (file, name) = (path.display(), &set["metadata"]["name"]);
    if name.as_str().is_some_and(|name| !is_dns_subdomain(name)) {
        let rule = "a name has only lower-case letters, digits, '-' and '.'";
        bail!("{file}: PartitionSet {name} is not a legal name; {rule}");
    }
    for (pointer, known) in
        [("/spec", &["dimensions", "shardSelector"]), ("/spec/shardSelector", &["matchLabels", "matchExpressions"])]
    {
        let fields = set.pointer(pointer).and_then(Value::as_object);
        if let Some(unknown) = fields.and_then(|fields| fields.keys().find(|key| !known.contains(&key.as_str()))) {
            let known = known.join(" or ");
            bail!("{file}: PartitionSet {name} has the field {unknown:?}; expected {known}");
        }
    }
    Ok(())
}

/// Refuses files in which objects of different workspaces could be taken for each other.
fn check_workspaces(manifests: &Manifests, all_workspaces: bool) -> anyhow::Result<()> {
    let mut workspaces = BTreeSet::new();
    for (path, json) in manifests.of_kind(SET).chain(manifests.of_kind(PARTITION)) {
        let workspace = workspace_of(json);
        if all_workspaces && workspace.is_none() {
            let (file, name) = (path.display(), &json["metadata"]["name"]);
            let remedy =
                format!("with --all-workspaces, the annotation {} must name its workspace", routing::ANNOTATION);
            bail!("{file}: {name} is in no workspace; {remedy}");
        }
        workspaces.extend(workspace);
    }
    if !all_workspaces && workspaces.len() > 1 {
        bail!("the files hold objects of several workspaces; pass --all-workspaces");
    }
    Ok(())
}

/// Lays the manifests of one kind over `objects`, one namespace at a time.
fn overlay<Spec: Part, Status: Part + Default>(
    objects: &mut BTreeMap<Key, Arc<Object<Spec, Status>>>,
    manifests: &Manifests,
    kind: (&str, &str),
    namespace_of: impl Fn(&Value) -> Option<String>,
) -> anyhow::Result<()> {
    let mut by_namespace = BTreeMap::<_, Manifests>::new();
    for manifest @ (_, json) in manifests.of_kind(kind) {
        by_namespace.entry(namespace_of(json)).or_default().0.push(manifest.clone());
    }
    for (namespace, manifests) in by_namespace {
        let live = objects.extract_if(.., |key, _| key.namespace == namespace).map(|(_, object)| object).collect();
        for mut object in manifests.overlay(kind, live)? {
            Arc::make_mut(&mut object).meta.namespace.clone_from(&namespace);
            objects.insert(object.meta.key(), object);
        }
    }
    Ok(())
}

/// Gives the sets that exist only in files what an API server would.
fn fill_in_new_sets(snapshot: &mut Snapshot, offline: bool) {
    for (key, set) in snapshot.sets.iter_mut().filter(|(_, set)| set.meta.uid.is_empty()) {
        let meta = &mut Arc::make_mut(set).meta;
        meta.generation = meta.generation.max(1);
        // Offline, a set from Git is most likely the one that owns the Partitions saved from the cluster.
        if offline {
            let partitions = snapshot.partitions.values().filter(|it| it.meta.namespace == key.namespace);
            let mut owners = partitions.flat_map(|partition| ownership::owning_sets(partition));
            meta.uid = owners.find(|owner| owner.name == key.name).map(|owner| owner.uid.clone()).unwrap_or_default();
        }
    }
}

fn workspace_of(json: &Value) -> Option<&str> {
    json["metadata"]["annotations"][routing::ANNOTATION].as_str()
}

fn namespace_of(json: &Value) -> Option<&str> {
    json["metadata"]["namespace"].as_str()
}
