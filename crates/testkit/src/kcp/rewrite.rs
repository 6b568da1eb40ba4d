//! Translates between the names that a workspace sees and the names that a shard stores.

use serde_json::{Value, json};

const SEPARATOR: &str = "--";

pub(super) fn stored_name(workspace: &str, name: &str) -> String {
    format!("{workspace}{SEPARATOR}{name}")
}

/// Rewrites an object or a patch that a client sent to `workspace`.
pub(super) fn to_stored(workspace: &str, object: &mut Value) {
    rename(object, |name| stored_name(workspace, name));
}

/// Rewrites an object or a list for a client. A list keeps only the objects of `workspace`, if given.
pub(super) fn from_stored(workspace: Option<&str>, reply: &mut Value) {
    if let Some(Value::Array(items)) = reply.get_mut("items") {
        items.retain(|item| workspace_of(item).is_some_and(|own| workspace.is_none_or(|wanted| own == wanted)));
        for item in items {
            from_stored(workspace, item);
        }
    } else if let Some(own) = workspace_of(reply).map(str::to_owned) {
        rename(reply, |name| name.split_once(SEPARATOR).map_or(name, |(_, name)| name).to_owned());
        reply["metadata"]["annotations"]["kcp.io/cluster"] = json!(own);
    }
}

fn workspace_of(stored: &Value) -> Option<&str> {
    Some(stored["metadata"]["name"].as_str()?.split_once(SEPARATOR)?.0)
}

/// Rewrites the object's own name, and the names by which it refers to others in its workspace.
fn rename(object: &mut Value, new_name: impl Fn(&str) -> String) {
    let owners = object["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len);
    let owners = (0..owners).map(|index| format!("/metadata/ownerReferences/{index}/name"));
    for pointer in owners.chain(["/metadata/name", "/metadata/generateName", "/regarding/name"].map(str::to_owned)) {
        if let Some(Value::String(name)) = object.pointer_mut(&pointer) {
            *name = new_name(name);
        }
    }
}
