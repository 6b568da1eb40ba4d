//! The input of `plan -f`: objects from manifest files, laid over those of the cluster.

use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fs::File, io, sync::Arc};

use anyhow::{Context, bail};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::{object::Object, packed::PackedMap, runtime::cache::Part};

/// The flags that name manifest files.
#[derive(Clone, Debug, clap::Args)]
pub struct ManifestArgs {
    /// YAML or JSON files, or folders of them, to lay over the cluster's objects. `-` is standard input.
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read only the files, and no cluster.
    #[arg(long, requires = "filename")]
    pub offline: bool,
}

/// The objects of all files, in order, each with the file that holds it.
#[derive(Clone, Debug, Default)]
pub struct Manifests(pub Vec<(PathBuf, Value)>);

impl ManifestArgs {
    /// Reads the files. They must hold one of `kinds`, or a wrong path would pass as "no changes".
    pub fn read(&self, kinds: &[(&str, &str)]) -> anyhow::Result<Manifests> {
        let mut manifests = Manifests::default();
        for path in &self.filename {
            if path == "-" { manifests.read_stream(path, &mut io::stdin()) } else { manifests.read_tree(path) }?;
        }
        if !self.filename.is_empty() && kinds.iter().all(|&kind| manifests.of_kind(kind).next().is_none()) {
            let names = kinds.iter().map(|&(_, kind)| kind).collect::<Vec<_>>().join(" or ");
            bail!("the files hold no {names}; check their apiVersion and kind");
        }
        Ok(manifests)
    }
}

impl Manifests {
    /// The objects of one group and kind, in any version. The core group is `""`.
    pub fn of_kind(&self, (group, kind): (&str, &str)) -> impl Iterator<Item = &(PathBuf, Value)> {
        let in_group = move |version: &str| version.rsplit_once('/').unwrap_or_default().0 == group;
        self.0.iter().filter(move |(_, json)| json["kind"] == kind && json["apiVersion"].as_str().is_some_and(in_group))
    }

    /// Lays the files' objects of `kind` over `live`, and sorts by name. A manifest adds to the labels, and
    /// replaces a custom resource's spec and annotations. A Node has many writers, so it keeps what is left out.
    pub fn overlay<Spec: Part, Status: Part + Default>(
        &self,
        kind: (&str, &str),
        live: Vec<Arc<Object<Spec, Status>>>,
    ) -> anyhow::Result<Vec<Arc<Object<Spec, Status>>>> {
        let merged = |maps: [PackedMap; 2]| maps.iter().flat_map(PackedMap::unpack).collect::<BTreeMap<_, _>>().into();
        let mut objects: BTreeMap<_, _> = live.into_iter().map(|object| (object.meta.name.clone(), object)).collect();
        for (path, json) in self.of_kind(kind) {
            let place = format!("{}: {}", path.display(), kind.1);
            let name = json["metadata"]["name"].as_str().with_context(|| format!("{place} has no name"))?;
            let new = serde_json::from_value::<Object<Spec, Status>>(json.clone());
            let new = new.with_context(|| format!("{place} {name}"))?;
            let old = Arc::make_mut(objects.entry(name.to_owned()).or_insert_with(|| Arc::new(new.clone())));
            let is_custom = !kind.0.is_empty();
            let kept = if is_custom { PackedMap::default() } else { old.meta.annotations.clone() };
            old.meta.annotations = merged([kept, new.meta.annotations]);
            old.meta.labels = merged([old.meta.labels.clone(), new.meta.labels]);
            if (is_custom || !json["spec"].is_null()) && old.spec != new.spec {
                (old.spec, old.meta.generation) = (new.spec, old.meta.generation.saturating_add(1));
            }
            if !json["status"].is_null() {
                old.status = new.status;
            }
        }
        Ok(objects.into_values().collect())
    }

    /// Reads a file of any name, or the YAML and JSON files in and below a folder, hidden ones aside.
    fn read_tree(&mut self, path: &Path) -> anyhow::Result<()> {
        let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let unreadable =
                |error: io::Error| anyhow::Error::from(error).context(format!("cannot read {}", path.display()));
            let file = entry.map_err(|error| unreadable(error.into()))?.into_path();
            let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
            if !file.is_dir() && (file == path || matches!(extension.to_str(), Some("yaml" | "yml" | "json"))) {
                self.read_stream(&file, &mut File::open(&file).map_err(unreadable)?)?;
            }
        }
        Ok(())
    }

    fn read_stream(&mut self, path: &Path, reader: &mut impl io::Read) -> anyhow::Result<()> {
        // The default counts refuse a list of a few hundred Nodes. A snippet in an error could quote a Secret.
        let budget = serde_saphyr::budget! { max_events: 1 << 26, max_nodes: 1 << 26, max_total_scalar_bytes: 1 << 28 };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false };
        for document in serde_saphyr::read_with_options(reader, options) {
            let mut json: Value = document.with_context(|| path.display().to_string())?;
            drop_nulls(&mut json);
            let items = json.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            self.0.extend(items.unwrap_or_else(|| vec![json]).into_iter().map(|item| (path.to_owned(), item)));
        }
        Ok(())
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
        let mut manifests = Manifests::default();
        manifests.read_stream(Path::new("file"), &mut bytes.as_ref()).map(|()| manifests)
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
        assert!(parse("a: 1\nb: [").unwrap_err().to_string().starts_with("file: "));
        for (metadata, cause) in
            [("{}", "file: Node has no name"), ("{name: a, labels: {b: 7}}", "file: Node a: invalid type")]
        {
            let manifests = parse(format!("{{apiVersion: v1, kind: Node, metadata: {metadata}}}")).unwrap();
            let error = manifests.overlay::<Value, Value>(NODE, Vec::new()).unwrap_err().to_string();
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
