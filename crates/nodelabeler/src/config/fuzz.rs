//! Fuzz targets for the configuration, and for what Nodes report.

use reconcile_core::labels::{check_key, check_value};
use testkit::{Result, fuzz};

use super::{
    Config,
    fixtures::try_config,
    range::{Quantity, Version},
};

fn check_labels(config: &Config) {
    for (key, value) in &config.labels {
        assert_eq!((check_key(key), check_value(value)), (Ok(()), Ok(())));
    }
}

#[test]
fn a_file_that_is_accepted_has_legal_labels() -> Result {
    let seeds = [
        "labels: {example.com/a: b, n: 1.10}\ndistributions:\n- {contains: acme, value: acme}\n",
        "rules:\n- selector: a in (b, c),!d\n  match: {name: '(?<n>.)(x)'}\n  labels:\n    e: x${n}y$2\n",
        "rules:\n- where:\n    capacity: {memory: '>1.5Gi <=2e12'}\n    kubeletVersion: '>=1.30,!=1.31.2'\n  labels: {a: b}\n",
    ];
    fuzz(&seeds, |input| try_config(&[], input).ok().as_ref().map(check_labels))
}

#[test]
fn flags_that_are_accepted_give_legal_labels() -> Result {
    fuzz(&["a=b, example.com/c=\nd notin (e,f),!g,h!=i", "{\"a\":1.10,\"b\":null}\nc==d"], |input| {
        let (labels, selector) = str::from_utf8(input).ok()?.split_once('\n')?;
        let flags = [&*format!("--node-labels={labels}"), &format!("--node-selector={selector}")];
        try_config(&flags, "{}").ok().as_ref().map(check_labels)
    })
}

#[test]
fn no_quantity_or_version_of_a_node_overflows() -> Result {
    fuzz(&["1.5Gi", "12e-3", "containerd://2.1.4", "v1.31.4-eks-1"], |input| {
        let text = str::from_utf8(input).ok()?;
        let version = Version::find_in(text).inspect(|version| assert!(version.compare(version).is_eq()));
        text.parse::<Quantity>().ok().map(drop).or(version.map(drop))
    })
}
