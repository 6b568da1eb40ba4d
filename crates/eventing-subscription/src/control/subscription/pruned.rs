//! Finds the fields of `--channel-spec` that the API server dropped from a new channel, as it does a misspelt one.

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use reconcile_core::{Meta, runtime::Notice};
use serde_json::{Map, Value};
use tracing::warn;

use crate::state::bus::Bus;

/// The Warning for a `channel` that has just been created, if it lacks part of the spec that it was given.
pub(super) async fn warning(client: &Client, bus: &Bus, channel: &Meta) -> Option<Notice> {
    let sent = Some(&bus.settings.channel_spec).filter(|spec| !spec.is_empty())?;
    // The cache holds no spec, and our role may list channels but not get them.
    let api =
        Api::<DynamicObject>::namespaced_with(client.clone(), channel.namespace.as_deref()?, &bus.channels.resource());
    let listed = api.list(&ListParams::default().fields(&format!("metadata.name={}", channel.name))).await;
    let stored = listed.inspect_err(|error| warn!(%error, "cannot check the new channel's spec")).ok()?.items.pop()?;

    let pruned = missing_fields("spec", sent, &stored.data["spec"]);
    if pruned.is_empty() {
        return None;
    }
    let note = format!("--channel-spec has fields that this kind does not know: {}", pruned.join(", "));
    Some(Notice::warning("UnknownField", note))
}

fn missing_fields(path: &str, sent: &Map<String, Value>, stored: &Value) -> Vec<String> {
    let mut missing = Vec::new();
    for (name, value) in sent {
        let path = format!("{path}.{name}");
        match (value, stored.get(name)) {
            (Value::Null, _) => {}
            (_, None) => missing.push(path),
            (Value::Object(fields), Some(stored)) => missing.extend(missing_fields(&path, fields, stored)),
            (_, Some(_)) => {}
        }
    }
    missing
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dropped_fields_are_named_at_any_depth_and_defaults_are_no_fault() {
        let sent = json!({ "delivery": { "retries": 3, "timeout": "PT1S" }, "projekt": "p", "secret": null });
        let stored = json!({ "delivery": { "timeout": "PT1S" }, "defaulted": true });
        let missing = missing_fields("spec", sent.as_object().unwrap(), &stored);
        assert_eq!(missing, ["spec.delivery.retries", "spec.projekt"]);
    }
}
