//! Selectors, with the API server as the judge.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    strategy::ValueTree,
    test_runner::TestRunner,
};
use serde_json::{Value, json};
use testkit::{Cluster, Result, anyhow};

use crate::fleet::{Fleet, text};

const KEYS: [&str; 2] = ["tier", "topology.kubernetes.io/region"];
const KEY: &str = "tier|topology\\.kubernetes\\.io/region|unused";
const VALUE: &str = "|eu|EU|eu_1";
const SELECTORS: usize = 200;

/// A selector as a set holds it, and as a query.
fn any_selector() -> impl Strategy<Value = (Value, String)> {
    let listing = (KEY, "In|NotIn", vec(VALUE, 1..4)).prop_map(|(key, operator, mut values)| {
        // The query syntax takes an empty value only once, and not everywhere in a list.
        values.sort();
        values.dedup();
        let query = format!("{key} {} ({})", operator.to_lowercase(), values.join(","));
        (json!({ "key": key, "operator": operator, "values": values }), query)
    });
    let exists = KEY.prop_map(|key| (json!({ "key": key, "operator": "Exists" }), key));
    let lacks = KEY.prop_map(|key| (json!({ "key": key, "operator": "DoesNotExist" }), format!("!{key}")));
    let expressions = vec(prop_oneof![3 => listing, 1 => exists, 1 => lacks], 0..3);
    (btree_map(KEY, VALUE, 0..2), expressions).prop_map(|(labels, expressions)| {
        let (expressions, mut query): (Vec<_>, Vec<_>) = expressions.into_iter().unzip();
        query.extend(labels.iter().map(|(key, value)| format!("{key}={value}")));
        (json!({ "matchLabels": labels, "matchExpressions": expressions }), query.join(","))
    })
}

#[tokio::test]
async fn matching_agrees_with_the_api_server_on_generated_selectors() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("partitionset");
    launcher.install().await?;
    let fleet = Fleet::on(&cluster);

    // Every combination of values and absence.
    let values: Vec<_> = VALUE.split('|').map(Some).chain([None]).collect();
    for (index, pair) in values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).enumerate() {
        let name = format!("shard{index}");
        let present = KEYS.into_iter().zip(pair).filter_map(|(key, value)| Some((key, value?)));
        let labels: BTreeMap<_, _> = present.chain([("name", name.as_str())]).collect();
        fleet.add_shard(&name, json!(labels)).await?;
    }

    // With `name` as the dimension, a set plans one Partition for each Shard that it selects.
    let (mut runner, strategy) = (TestRunner::new(testkit::seeded()), any_selector());
    let mut queries = BTreeMap::new();
    for set in (0..SELECTORS).map(|index| format!("set{index}")) {
        let (selector, query) = strategy.new_tree(&mut runner).map_err(|reason| anyhow!("{reason}"))?.current();
        fleet.add_set(&set, json!({ "dimensions": ["name"], "shardSelector": selector })).await?;
        queries.insert(set, query);
    }
    let plan: Value = serde_json::from_str(&launcher.run(&["plan", "-o", "json"]).await?.stdout)?;
    let mut ours = BTreeMap::<_, BTreeSet<_>>::new();
    for change in plan["changes"].as_array().unwrap().iter().filter(|change| change["kind"] == "Partition") {
        let name = text(&change["name"])?;
        let parts: Vec<_> = name.split('-').map(str::to_owned).collect();
        ours.entry(parts[0].clone()).or_default().insert(parts[1].clone());
    }
    assert!((SELECTORS / 3..SELECTORS).contains(&ours.len()), "{} selectors match something", ours.len());

    for (set, query) in queries {
        let selected = fleet.shards.select(&query).await?;
        let theirs = selected.iter().map(|shard| text(&shard["metadata"]["name"])).collect::<Result<BTreeSet<_>>>()?;
        assert_eq!(ours.remove(&set).unwrap_or_default(), theirs, "{query}");
    }
    Ok(())
}

#[tokio::test]
async fn the_crd_takes_every_legal_selector_and_refuses_junk() -> Result {
    let cluster = Cluster::start().await?;
    cluster.controller("partitionset").install().await?;
    let fleet = Fleet::on(&cluster);

    let longest_key = format!("{}/{}", "p".repeat(253), "n".repeat(63));
    let many: BTreeMap<_, _> = (0..64).map(|n| (format!("key{n}"), "v".repeat(63))).collect();
    let requiring = |key: &str, operator: &str, values: Value| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] });
    let cases = [
        (json!({}), true),
        (json!({ "matchLabels": many }), true),
        (json!({ "matchLabels": { &longest_key: "", "topology.kubernetes.io/region": "A_b.c" } }), true),
        (requiring(&longest_key, "NotIn", json!(vec!["v"; 1000])), true),
        (requiring("a", "Exists", Value::Null), true),
        (requiring("a", "DoesNotExist", json!([])), true),
        (json!({ "matchLabels": { "%%": "a" } }), false),
        (json!({ "matchLabels": { "a": "b c" } }), false),
        (requiring("a..b/c", "Exists", Value::Null), false),
        (requiring("a", "In", json!([])), false),
        (requiring("a", "Exists", json!(["b"])), false),
        (requiring("a", "Gt", Value::Null), false),
    ];
    for (index, (selector, legal)) in cases.into_iter().enumerate() {
        let created = fleet.add_set(&format!("set{index}"), json!({ "shardSelector": selector })).await;
        assert_eq!(created.is_ok(), legal, "{selector}: {created:?}");
    }
    Ok(())
}
