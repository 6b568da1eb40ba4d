//! Lays the objects of `-f` files over a snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use kube::Resource;
use reconcile_core::{
    Key, Object,
    cli::manifests::{ManifestArgs, Manifests, is_saved},
    runtime::Part,
};
use serde_json::Value;

use super::snapshot::Snapshot;
use crate::{api::PartitionSetKind, cli::Flags, ownership, spec::ValidatedSpec, workspaces::routing};

const SET: (&str, &str) = ("topology.kcp.io", "PartitionSet");
const PARTITION: (&str, &str) = ("topology.kcp.io", "Partition");
const SLICE: (&str, &str) = ("apis.kcp.io", "APIExportEndpointSlice");

/// Reads the files, if there are any, into `snapshot`.
pub(super) fn add(snapshot: &mut Snapshot, files: &ManifestArgs, flags: &Flags) -> anyhow::Result<()> {
    let group = flags.shard_resource.group();
    let shard_kind = snapshot.shard_kind.as_deref().unwrap_or(flags.shard_resource.usual_kind());
    let manifests = files.read(&[SET, PARTITION, (group, shard_kind), SLICE])?;
    for (path, set) in manifests.of_kind(SET) {
        check_set(set, files.offline && is_saved(set))
            .with_context(|| format!("{}: PartitionSet {}", path.display(), set["metadata"]["name"]))?;
    }
    check_workspaces(&manifests, flags.all_workspaces)?;
    let workspace = |json: &Value| workspace_of(json).filter(|_| flags.all_workspaces).map(str::to_owned);
    overlay(&mut snapshot.sets, &manifests, SET, workspace)?;
    overlay(&mut snapshot.partitions, &manifests, PARTITION, workspace)?;
    fill_in_new_sets(snapshot, files.offline);
    if files.prune {
        let declared: BTreeSet<_> = files.declared(&manifests, SET).map(|it| key_of(it, workspace(it))).collect();
        snapshot.pruned = snapshot.sets.keys().filter(|key| !declared.contains(key)).cloned().collect();
    }
    for (_, slice) in manifests.of_kind(SLICE) {
        let partition = slice["spec"]["partition"].as_str().map(str::to_owned);
        snapshot.referenced.entry(workspace(slice)).or_default().extend(partition);
    }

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
        let declared = files.declared(&manifests, (group, kind)).map(|json| key_of(json, namespace(json)));
        let declared: BTreeSet<_> = declared.collect();
        // Shards are seldom kept in Git, so files without any do not prune them.
        snapshot.shards.retain(|key, _| !files.prune || declared.is_empty() || declared.contains(key));
    }
    if files.offline && snapshot.shards.is_empty() {
        bail!("{}; add them, or check --shard-resource", files.lack(&flags.shard_resource.to_string()));
    }
    Ok(())
}

/// Refuses a set that could not be applied, or would be invalid. Ignoring a field could select every Shard.
fn check_set(set: &Value, is_in_cluster: bool) -> anyhow::Result<()> {
    let version = PartitionSetKind::api_version(&());
    ensure!(set["apiVersion"] == *version, "the apiVersion must be {version}");
    let expressions = set.pointer("/spec/shardSelector/matchExpressions").and_then(Value::as_array);
    let parts = [
        (set, "apiVersion kind metadata spec status"),
        (&set["spec"], "dimensions shardSelector"),
        (&set["spec"]["shardSelector"], "matchLabels matchExpressions"),
    ];
    for (part, known) in
        parts.into_iter().chain(expressions.into_iter().flatten().map(|it| (it, "key operator values")))
    {
        let mut fields = part.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(unknown) = fields.find(|&field| !known.split(' ').any(|it| it == field)) {
            bail!("the field {unknown:?} is unknown there; check its indentation, or write one of: {known}");
        }
    }
    // An invalid set that is in the cluster already is not the fault of this change, and only gets a warning.
    if !is_in_cluster {
        let alone = Manifests(vec![(PathBuf::new(), set.clone())]).overlay(SET, Vec::new());
        alone.iter().flatten().try_for_each(|set| ValidatedSpec::of(set).map(drop))?;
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

fn key_of(json: &Value, namespace: Option<String>) -> Key {
    Key { namespace, name: json["metadata"]["name"].as_str().unwrap_or_default().to_owned() }
}

fn workspace_of(json: &Value) -> Option<&str> {
    json["metadata"]["annotations"][routing::ANNOTATION].as_str()
}

fn namespace_of(json: &Value) -> Option<&str> {
    json["metadata"]["namespace"].as_str()
}
