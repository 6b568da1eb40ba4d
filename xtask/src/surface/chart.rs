//! A chart's values and the fields of its CRDs.

use std::{fs, path::Path};

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use serde_json::Value;

pub(super) fn values(chart: &Path) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    add_values("", &serde_saphyr::from_str(&fs::read_to_string(chart.join("values.yaml"))?)?, &mut lines);
    Ok(lines)
}

fn add_values(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                add_values(&format!("{path}.{key}"), value, lines);
            }
        }
        default => lines.push(format!("value {path} = {default}")),
    }
}

pub(super) fn crd_fields(chart: &Path) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    // A chart without CRDs has no such directory.
    for file in fs::read_dir(chart.join("files/crds")).into_iter().flatten() {
        let CustomResourceDefinition { spec, .. } = serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?;
        for version in spec.versions.into_iter().filter(|version| version.served) {
            let kind = format!("{}/{}", spec.names.kind, version.name);
            lines.push(format!("kind {kind} is {}.{}, {}", spec.names.plural, spec.group, spec.scope));
            if let Some(schema) = version.schema.and_then(|schema| schema.open_api_v3_schema) {
                add_fields(&format!("field {kind} "), &schema, &mut lines);
            }
        }
    }
    Ok(lines)
}

/// Lists the fields that have none below them. The others are implied.
fn add_fields(path: &str, schema: &JSONSchemaProps, lines: &mut Vec<String>) {
    if let Some(fields) = &schema.properties {
        for (name, field) in fields {
            add_fields(&format!("{path}.{name}"), field, lines);
        }
    } else if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
        add_fields(&format!("{path}[]"), item, lines);
    } else {
        let default = schema.default.as_ref().map(|default| format!(" = {}", default.0)).unwrap_or_default();
        lines.push(format!("{path} {}{default}", schema.type_.as_deref().unwrap_or("any")));
    }
}
