//! Reads manifest files, and refuses what the API server would refuse or what could be misread.

use std::io::{self, Read};
use std::{fs, path::Path, path::PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;
use walkdir::{DirEntry, WalkDir};

/// The fields below which every value is text.
const TEXT_FIELDS: [&str; 6] = ["labels", "annotations", "matchLabels", "taints", "dimensions", "values"];
pub(super) const KUSTOMIZE: &str = "pipe `kustomize build` into `-f -` instead";

/// The objects in standard input, in a file of any name, or in the YAML and JSON files below a folder.
pub(super) fn read(path: &Path, kinds: &[(&str, &str)]) -> anyhow::Result<Vec<(PathBuf, Value)>> {
    let mut objects = Vec::new();
    let mut add = |file: &Path, bytes: io::Result<Vec<u8>>| {
        let found = bytes.map_err(Into::into).and_then(|bytes| parse(&bytes, file, kinds));
        objects.extend(found.context(file.display().to_string())?.into_iter().map(|json| (file.to_owned(), json)));
        anyhow::Ok(())
    };
    if path == "-" {
        let mut bytes = Vec::new();
        add(path, io::stdin().read_to_end(&mut bytes).map(|_| bytes))?;
    } else {
        let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let file = entry.map_err(|error| anyhow!("{error}"))?.into_path();
            let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
            if !file.is_dir() && (file == path || matches!(extension.to_str(), Some("yaml" | "yml" | "json"))) {
                add(&file, fs::read(&file))?;
            }
        }
    }
    ensure!(!objects.is_empty(), "{}: it holds no object; check the command that wrote it", path.display());
    Ok(objects)
}

pub(super) fn parse(bytes: &[u8], file: &Path, kinds: &[(&str, &str)]) -> anyhow::Result<Vec<Value>> {
    let line_of = |is_it: &dyn Fn(&str) -> bool| String::from_utf8_lossy(bytes).lines().position(is_it).map(|n| n + 1);
    // A dump in JSON is also YAML, but reads many times faster as what it is.
    let dump = serde_json::from_slice::<Value>(bytes).ok().filter(|json| json["items"].is_array());
    // The default counts refuse a list of a few hundred Nodes. A snippet in an error could quote a Secret.
    let budget = serde_saphyr::budget! { max_events: 1 << 26, max_nodes: 1 << 26, max_total_scalar_bytes: 1 << 28 };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    let as_yaml = || serde_saphyr::read_with_options(&mut &*bytes, options).collect::<Result<Vec<Value>, _>>();
    let documents = dump.map_or_else(as_yaml, |json| Ok(vec![json])).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        match line_of(&|line| line.contains('\u{a0}')) {
            _ if message.contains("duplicate") => anyhow!("{message}; keep one of the two"),
            Some(line) => anyhow!("{message}; line {line} has a no-break space, so type a plain one there"),
            None => anyhow!(message),
        }
    })?;

    let objects: Vec<_> = documents.into_iter().flat_map(items).filter(Value::is_object).collect();
    for json in &objects {
        if file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")) {
            let is_plain = |key: &String| ["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str());
            ensure!(json.as_object().is_some_and(|it| it.keys().all(is_plain)), "it edits its resources; {KUSTOMIZE}");
        }
        if is_one_of(json, kinds)?
            && let Some((key, value)) = unquoted(json, "", false)
        {
            let typed = |line: &str| {
                let (_, rest) = line.split_once(key)?.1.split_once(':')?;
                serde_saphyr::from_str::<Value>(rest.trim_start().split([',', '}', ' ']).next()?).ok()
            };
            let line = line_of(&|line| typed(line).as_ref() == Some(value)).map(|line| format!("line {line}: "));
            bail!("{}{key} must be text, and is read as {value}; put it in quotes", line.unwrap_or_default());
        }
    }
    Ok(objects)
}

/// The objects of a document. The items of the API's own lists, such as a `NodeList`, name no kind.
fn items(mut document: Value) -> Vec<Value> {
    let items = if document["items"][0].is_object() { document["items"].take() } else { document.take() };
    let Value::Array(mut items) = items else { return vec![items] };
    for item in items.iter_mut().filter(|item| item.is_object() && item["kind"].is_null()) {
        item["kind"] = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).into();
        item["apiVersion"] = document["apiVersion"].clone();
    }
    items
}

/// Whether `json` is of one of `kinds`. It is an error if it was meant to be, as it would be skipped.
fn is_one_of(json: &Value, kinds: &[(&str, &str)]) -> anyhow::Result<bool> {
    let [api_version, typed_kind] = ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default());
    let (typed_group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    for &(group, kind) in kinds.iter().filter(|(_, kind)| !kind.is_empty()) {
        if (typed_group, typed_kind) == (group, kind) && version.starts_with('v') {
            return Ok(true);
        }
        let is_our_group = typed_group.trim().eq_ignore_ascii_case(group);
        let is_our_kind = typed_kind.trim().eq_ignore_ascii_case(kind);
        // No other kind of our groups is within a letter of our length and begins alike.
        let is_typo = typed_kind.len().abs_diff(kind.len()) < 2 && typed_kind.get(..1) == kind.get(..1);
        let is_illegal = typed_kind.is_empty() || !typed_kind.chars().all(|c| c.is_ascii_alphanumeric());
        let is_misspelt = is_our_group && (is_our_kind || is_typo || is_illegal) && json["metadata"].is_object();
        if is_misspelt || (is_our_kind && !typed_group.contains('.')) {
            let expected = if group.is_empty() { "v1".to_owned() } else { format!("{group}/<version>") };
            bail!("apiVersion {api_version:?} has no kind {typed_kind:?}; write {expected} and {kind}");
        }
    }
    Ok(false)
}

/// A number or boolean where the API server takes only text, with its key.
fn unquoted<'a>(json: &'a Value, key: &'a str, is_text: bool) -> Option<(&'a str, &'a Value)> {
    let is_text = is_text || TEXT_FIELDS.contains(&key);
    match json {
        Value::Object(fields) => fields.iter().find_map(|(key, field)| unquoted(field, key, is_text)),
        Value::Array(items) => items.iter().find_map(|item| unquoted(item, key, is_text)),
        _ => (is_text && (json.is_number() || json.is_boolean())).then_some((key, json)),
    }
}
