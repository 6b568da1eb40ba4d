//! A size in bytes, as a field of a spec.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A number of bytes, or a text such as `64Mi`. It is written back as it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Size {
    Bytes(u64),
    Text(String),
}

impl JsonSchema for Size {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self > 0 : self.matches('^[1-9]([0-9]{0,17}|[0-9]{0,5} ?([kKMG]|[KMGT]i)B?)$')",
                "message": "expected a whole number above zero, with a unit or none, such as 65536, 500k or 64Mi",
            }],
        })
    }
}
