//! A strict JSON schema from a commented `values.yaml`.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

/// The comment lines above each key, by the key's path.
type Comments<'a> = HashMap<Vec<&'a str>, Vec<&'a str>>;

pub(super) fn of_values(yaml: &str) -> Result<Value> {
    let values: Value = serde_saphyr::from_str(yaml)?;
    let mut schema = describe(&values, &[], &comments(yaml))?;
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    // Helm passes these to a chart that is another's dependency.
    schema["properties"]["global"] = json!({ "type": "object" });
    schema["properties"]["enabled"] = json!({ "type": "boolean" });
    Ok(schema)
}

fn describe(default: &Value, path: &[&str], comments: &Comments) -> Result<Value> {
    let mut schema = match default {
        Value::Null => json!({}),
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(number) if number.is_f64() => json!({ "type": "number" }),
        Value::Number(_) => json!({ "type": "integer" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Array(_) => json!({ "type": "array" }),
        Value::Object(fields) if fields.is_empty() => json!({ "type": "object" }),
        Value::Object(fields) => {
            let mut properties = Map::new();
            for (key, default) in fields {
                properties.insert(key.clone(), describe(default, &[path, &[key]].concat(), comments)?);
            }
            json!({ "type": "object", "additionalProperties": false, "properties": properties })
        }
    };

    let lines = comments.get(path).map_or(&[][..], Vec::as_slice);
    let prose: Vec<_> = lines.iter().copied().filter(|line| !line.starts_with("@schema")).collect();
    if !prose.is_empty() {
        schema["description"] = json!(prose.join(" "));
    }
    for additions in lines.iter().filter_map(|line| line.strip_prefix("@schema")) {
        let additions: Map<_, _> =
            serde_saphyr::from_str(additions).with_context(|| format!("in the @schema of {}", path.join(".")))?;
        for (keyword, value) in additions {
            schema[keyword] = value;
        }
    }
    Ok(schema)
}

fn comments(yaml: &str) -> Comments<'_> {
    let mut comments = Comments::new();
    let (mut above, mut parents) = (Vec::new(), Vec::<(usize, &str)>::new());
    for line in yaml.lines() {
        let text = line.trim_start();
        if let Some(comment) = text.strip_prefix('#') {
            above.push(comment.trim());
            continue;
        }
        let above = std::mem::take(&mut above);
        if let Some((key, _)) = text.split_once(':') {
            let indent = line.len() - text.len();
            parents.retain(|&(outer, _)| outer < indent);
            parents.push((indent, key));
            comments.insert(parents.iter().map(|&(_, key)| key).collect(), above);
        }
    }
    comments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_give_types_and_comments_give_the_rest() {
        let yaml =
            "# A heading.\n\nlog:\n  # How much.\n  # @schema {enum: [info, debug]}\n  level: info\nlabels: {}\n";
        let schema = of_values(yaml).unwrap();
        assert_eq!(schema["additionalProperties"], false);
        assert_eq!(schema["properties"]["labels"], json!({ "type": "object" }));
        assert_eq!(
            schema["properties"]["log"],
            json!({
                "type": "object",
                "additionalProperties": false,
                "properties": { "level": { "type": "string", "description": "How much.", "enum": ["info", "debug"] } },
            })
        );
    }
}
