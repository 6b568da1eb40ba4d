//! The input of `plan -f`: objects from manifest files, laid over those of the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::files::{self, KUSTOMIZE};
use crate::{labels::is_dns_subdomain, object::Object, packed::PackedMap, runtime::cache::Part};

pub(super) const POD: (&str, &str) = ("", "Pod");
pub(super) const BUDGET: (&str, &str) = ("policy", "PodDisruptionBudget");

/// The flags that name manifest files.
#[derive(Clone, Debug, clap::Args)]
pub struct ManifestArgs {
    /// YAML or JSON files, or folders of them, to lay over the cluster's objects. `-` is standard input.
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read only the files, and no cluster.
    #[arg(long, requires = "filename")]
    pub offline: bool,
    /// Take the files for all the objects of their kind, so that one which they lack is deleted.
    #[arg(long, requires = "filename")]
    pub prune: bool,
}

/// The objects of all files, each with the file that holds it. Those saved from a cluster come first.
#[derive(Clone, Debug, Default)]
pub struct Manifests(pub Vec<(PathBuf, Value)>);

impl ManifestArgs {
    /// Reads the files. They must hold one of `kinds`, or a wrong path would pass as "no changes". An empty kind
    /// stands for any of its group.
    pub fn read(&self, kinds: &[(&str, &str)]) -> anyhow::Result<Manifests> {
        let mut manifests = Manifests::default();
        for path in &self.filename {
            manifests.0.extend(files::read(path, kinds)?);
        }
        manifests.0.sort_by_cached_key(|(_, json)| !is_saved(json));
        let is_skipped = |json: &&Value| !kinds.iter().chain(&[POD, BUDGET]).any(|&kind| has_kind(json, kind));
        let skipped = manifests.0.iter().map(|(_, json)| json).filter(is_skipped);
        for kind in skipped.map(|json| format!("{} of {}", json["kind"], json["apiVersion"])).collect::<BTreeSet<_>>() {
            eprintln!("note: skipped the kind {kind}");
        }
        if !self.filename.is_empty() && kinds.iter().all(|&kind| manifests.of_kind(kind).next().is_none()) {
            bail!("{}; check their apiVersion and kind", self.lack(kinds.first().map_or("", |&(_, kind)| kind)));
        }
        Ok(manifests)
    }

    /// The message for files that hold no object of `kind`.
    pub fn lack(&self, kind: &str) -> String {
        let paths: Vec<_> = self.filename.iter().map(|path| path.to_string_lossy()).collect();
        format!("{}: the files hold no {kind}", paths.join(", "))
    }

    /// The objects of `kind` that `--prune` keeps. Offline, those saved from the cluster stand for the cluster.
    pub fn declared<'a>(&self, manifests: &'a Manifests, kind: (&'a str, &'a str)) -> impl Iterator<Item = &'a Value> {
        manifests.of_kind(kind).map(|(_, json)| json).filter(|json| !self.offline || !is_saved(json))
    }
}

/// Whether an object was saved from a cluster, and not written by a person.
pub fn is_saved(json: &Value) -> bool {
    json["metadata"]["uid"].is_string()
}

fn has_kind(json: &Value, (group, kind): (&str, &str)) -> bool {
    let in_group = |version: &str| version.rsplit_once('/').unwrap_or_default().0 == group;
    (kind.is_empty() || json["kind"] == kind) && json["apiVersion"].as_str().is_some_and(in_group)
}

impl Manifests {
    /// The objects of one group and kind, in any version. The core group is `""`.
    pub fn of_kind(&self, kind: (&str, &str)) -> impl Iterator<Item = &(PathBuf, Value)> {
        self.0.iter().filter(move |(_, json)| has_kind(json, kind))
    }

    /// Lays the files' objects of `kind` over `live`, and sorts by name. A manifest adds to the labels, removes those
    /// that are null, and replaces a custom resource's spec and annotations. A Node keeps what is left out.
    pub fn overlay<Spec: Part, Status: Part + Default>(
        &self,
        kind: (&str, &str),
        live: Vec<Arc<Object<Spec, Status>>>,
    ) -> anyhow::Result<Vec<Arc<Object<Spec, Status>>>> {
        let merged = |maps: [PackedMap; 2]| maps.iter().flat_map(PackedMap::unpack).collect::<BTreeMap<_, _>>().into();
        let mut objects: BTreeMap<_, _> = live.into_iter().map(|object| (object.meta.name.clone(), object)).collect();
        let (is_custom, mut written) = (!kind.0.is_empty(), BTreeMap::new());
        for (path, json) in self.of_kind(kind) {
            let place = format!("{}: {}", path.display(), kind.1);
            let name = json["metadata"]["name"].as_str().with_context(|| format!("{place} has no name"))?;
            let rule = "a name has only lower-case letters, digits, '-' and '.'";
            ensure!(is_dns_subdomain(name), "{place} {name:?} is not a legal name; {rule}");
            if let Some(first) = (is_custom && !is_saved(json)).then(|| written.insert(name, path.display())).flatten()
            {
                bail!("{place} {name} is also in {first}, and would hide that; if one is a patch, {KUSTOMIZE}");
            }
            let mut new = json.clone();
            drop_nulls(&mut new);
            let new = serde_json::from_value::<Object<Spec, Status>>(new);
            let new = new.with_context(|| format!("{place} {name}"))?;
            let old = Arc::make_mut(objects.entry(name.to_owned()).or_insert_with(|| Arc::new(new.clone())));
            let kept = if is_custom { PackedMap::default() } else { old.meta.annotations.clone() };
            old.meta.annotations = merged([kept, new.meta.annotations]);
            old.meta.labels = merged([old.meta.labels.clone(), new.meta.labels]);
            old.meta.labels.retain(|key, _| json["metadata"]["labels"].get(key) != Some(&Value::Null));
            if (is_custom || !json["spec"].is_null()) && old.spec != new.spec {
                (old.spec, old.meta.generation) = (new.spec, old.meta.generation.saturating_add(1));
            }
            if !json["status"].is_null() {
                old.status = new.status;
            }
        }
        Ok(objects.into_values().collect())
    }
}

/// Removes null fields, such as a bare `labels:`, as the API server does.
fn drop_nulls(json: &mut Value) {
    match json {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NODE: (&str, &str) = ("", "Node");
    const POOL: (&str, &str) = ("example.com", "Pool");

    fn parse(bytes: impl AsRef<[u8]>) -> anyhow::Result<Manifests> {
        let objects = files::parse(bytes.as_ref(), "file".as_ref(), &[NODE, POOL])?;
        Ok(Manifests(objects.into_iter().map(|json| ("file".into(), json)).collect()))
    }

    fn names(manifests: &Manifests) -> Vec<String> {
        let nodes: Vec<Arc<Object>> = manifests.overlay(NODE, Vec::new()).unwrap();
        nodes.iter().map(|node| node.meta.name.clone()).collect()
    }

    #[test]
    fn files_read_alike_however_they_were_saved() {
        let node = |name| json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": null } });
        let other = "apiVersion: other.io/v1\nkind: Node\nmetadata:\n  name: c";
        let stream = format!("# Ours\n---\n{}\n---\n---\n{other}\n---\n- text\n---\n{}\n", node("b"), node("a"));
        let list = format!("{:#}", json!({ "apiVersion": "v1", "kind": "List", "items": [node("a"), node("b")] }));
        for bytes in [
            stream.clone().into_bytes(),
            format!("\u{feff}{}", stream.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            list.replace("  ", "\t").into_bytes(),
        ] {
            assert_eq!(names(&parse(&bytes).unwrap()), ["a", "b"], "{}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_list_may_be_longer_than_the_parsers_default_limit() {
        let list = format!("{{apiVersion: v1, kind: Node, metadata: {{name: a}}, x: [{}]}}", "1,".repeat(260_000));
        assert_eq!(names(&parse(list).unwrap()), ["a"]);
    }

    #[test]
    fn a_mistake_names_its_file_and_place() {
        for (metadata, cause) in
            [("{}", "file: Node has no name"), ("{name: a, labels: [b]}", "file: Node a: invalid type")]
        {
            let manifests = parse(format!("{{apiVersion: v1, kind: Node, metadata: {metadata}}}")).unwrap();
            let error = format!("{:#}", manifests.overlay::<Value, Value>(NODE, Vec::new()).unwrap_err());
            assert!(error.starts_with(cause), "{error}");
        }
    }

    #[test]
    fn a_manifest_replaces_a_custom_resource_and_adds_to_a_node() {
        for (kind, version, annotations, spec, generation) in [
            (POOL, "example.com/v1", json!({ "b": "2" }), json!({}), 2),
            (NODE, "v1", json!({ "a": "1", "b": "2" }), json!(1), 1),
        ] {
            let old = json!({ "name": "x", "uid": "u", "generation": 1, "labels": { "a": "1" }, "annotations": { "a": "1" } });
            let live: Object<Value, Value> =
                serde_json::from_value(json!({ "metadata": old, "spec": 1, "status": 1 })).unwrap();
            let new = json!({ "name": "x", "labels": { "b": "2" }, "annotations": { "b": "2" } });
            let manifests =
                parse(json!({ "apiVersion": version, "kind": kind.1, "metadata": new }).to_string()).unwrap();

            let Object { meta, spec: found, status } = &*manifests.overlay(kind, vec![Arc::new(live)]).unwrap()[0];
            assert_eq!((meta.uid.as_str(), meta.generation, found, status), ("u", generation, &Ok(spec), &json!(1)));
            assert_eq!(
                json!([meta.labels.unpack(), meta.annotations.unpack()]),
                json!([{ "a": "1", "b": "2" }, annotations])
            );
        }
    }
}
