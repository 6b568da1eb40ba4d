//! A filter on events, in Knative's dialects or in CEL.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// One item of a list of filters, as it was written. A CRD cannot describe a type that contains itself, so anything can
/// be nested in it. Reading it no further here keeps one wrong filter from making the whole spec unreadable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filter(pub BTreeMap<String, serde_json::Value>);

impl JsonSchema for Filter {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Filter".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let object = |description: &str| json_schema!({ "description": description, "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        let text = |description: &str| json_schema!({ "description": description, "type": "string" });
        let list = |description: &str| json_schema!({ "description": description, "type": "array", "items": object("A filter.") });
        json_schema!({
            "type": "object",
            "maxProperties": 1,
            // A misspelt dialect must not be pruned, because the empty filter that is left passes everything.
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "exact": object("Passes if each of these attributes has this value."),
                "prefix": object("Passes if each of these attributes starts with this value."),
                "suffix": object("Passes if each of these attributes ends with this value."),
                "cesql": text("Passes if this CloudEvents SQL expression on the attributes is true."),
                "cel": text("Passes if this CEL expression on the attributes and `data` is true. Not for an EventPolicy."),
                "all": list("Passes if all of these filters pass."),
                "any": list("Passes if one of these filters passes."),
                "not": object("Passes if this filter fails."),
            },
        })
    }
}
