//! `/<application>/v1/events/subscribed`: the types of one application that anybody asks for, ready or not.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::topic::{spec::ParsedSpec, subject};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subscribed<'a> {
    events_info: BTreeSet<EventInfo<'a>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct EventInfo<'a> {
    name: &'a str,
    version: &'a str,
}

pub(super) fn list<'a>(specs: impl Iterator<Item = &'a ParsedSpec>, application: &str, prefix: &str) -> Subscribed<'a> {
    let exact_start = format!("{prefix}.{application}");
    let mut events_info = BTreeSet::new();
    for spec in specs {
        let Some(list) = &spec.v1alpha2 else {
            let topics = spec.topics.iter().filter(|topic| topic.source() == application);
            events_info.extend(topics.map(|topic| EventInfo { name: topic.type_(), version: topic.parts()[2] }));
            continue;
        };
        let types = list.types.iter().filter_map(|type_| {
            if list.is_exact {
                subject::after_prefix(&exact_start, type_)
            } else {
                (list.source == application).then_some(type_.as_str())
            }
        });
        let split = types.filter_map(|type_| type_.rsplit_once('.'));
        events_info.extend(split.map(|(name, version)| EventInfo { name, version }));
    }
    Subscribed { events_info }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{subscription, v1alpha2_spec};

    #[test]
    fn the_types_of_both_apis_are_listed_once_and_only_for_their_application() {
        let specs = [
            subscription().spec.unwrap(),
            v1alpha2_spec(&json!({ "types": ["order.created.v1", "order.paid.v2"] })),
            v1alpha2_spec(&json!({ "source": "bank", "types": ["loan.v1"] })),
            v1alpha2_spec(
                &json!({ "typeMatching": "exact", "types": ["p.shop.cart.v3", "p.shops.a.v1", "shop.b.v1"] }),
            ),
        ];
        let expected = [("cart", "v3"), ("order.created", "v1"), ("order.paid", "v2")]
            .map(|(name, version)| json!({ "name": name, "version": version }));
        assert_eq!(json!(list(specs.iter(), "shop", "p")), json!({ "eventsInfo": expected }));
    }
}
