//! Fuzz targets for the annotations of Nodes and pools, and for the files of `plan`.

use std::{fs, sync::Arc};

use clap::Parser;
use reconcile_core::cli::manifests::ManifestArgs;
use testkit::{Result, fuzz};

use crate::{
    api::{NODE_KIND, Node, POOL_KIND, Pool},
    record::{Record, RecordExtras, Stored},
    rollout::Settings,
};

fn rewrite<T: Stored>(text: &str) -> Option<()> {
    let written = T::parse(Some(text)).ok()?.encode();
    assert_eq!(T::parse(written.as_deref()).unwrap().encode(), written);
    Some(())
}

#[test]
fn a_record_that_is_read_can_be_written_and_read_again() -> Result {
    let seeds = [
        r#"{"labels":{"a":"1"},"annotations":{"b":"2"},"taints":[{"key":"k","value":"v","effect":"NoSchedule"}]}"#,
        r#"{"earlier":{"labels":{"a":"0"}},"setOnce":{"pool":"p","keys":["k"]},"hostNetwork":true,
            "rollout":{"pool":"p","time":"2026-01-02T03:04:05Z","replaced":[{"key":"k","effect":"NoExecute"}]}}"#,
        r#"{"leaving":"p","rollout":{"pool":"p","time":"2026-01-02T03:04:05.5Z","closed":true,"before":{"a":null},
            "workloads":["1"],"blocked":{"pod":"a/b","cause":"c"}}}"#,
    ];
    fuzz(&seeds, |input| {
        let text = str::from_utf8(input).ok()?;
        rewrite::<Record>(text).or(rewrite::<RecordExtras>(text))
    })
}

#[test]
fn rollout_settings_that_are_accepted_let_a_pool_move() -> Result {
    fuzz(
        &[
            "rollout-batch=10 %,rollout-interval=1h30m",
            "rollout-batch=7,rollout-paused=True,rollout-window=Mon-Fri 22:00-04:00 Europe/Berlin",
        ],
        |input| {
            let settings = Settings::parse(str::from_utf8(input).ok()?).ok()?;
            assert!(settings.batch.of(1) > 0);
            let mut week = (0..7 * 24 * 60).filter_map(|minute| jiff::Timestamp::from_second(minute * 60).ok());
            assert!(week.any(|time| settings.window.is_open(time)));
            Some(())
        },
    )
}

#[test]
fn manifests_that_are_laid_over_themselves_make_no_further_object() -> Result {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        files: ManifestArgs,
    }

    let seeds = [
        "apiVersion: apps.openyurt.io/v1beta2\nkind: NodePool\nmetadata:\n  name: p\n  labels:\n\
         spec: {labels: &l {a: b}, annotations: *l, taints: [{key: k, effect: NoExecute}]}\n---\n- text\n",
        r#"{"items":[{"apiVersion":"v1","kind":"Node","metadata":{"name":"n"},"status":{"conditions":[]}}]}"#,
    ];
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    let Flags { files } = Flags::try_parse_from(["plan".as_ref(), "-f".as_ref(), file.as_os_str()])?;
    fuzz(&seeds, |input| {
        fs::write(&file, input).unwrap();
        let manifests = files.read(&[POOL_KIND, NODE_KIND]).ok()?;
        let pools: Vec<Arc<Pool>> = manifests.overlay(POOL_KIND, Vec::new()).ok()?;
        let nodes: Vec<Arc<Node>> = manifests.overlay(NODE_KIND, Vec::new()).ok()?;
        assert_eq!(manifests.overlay(POOL_KIND, pools.clone()).unwrap().len(), pools.len());
        assert_eq!(manifests.overlay(NODE_KIND, nodes.clone()).unwrap().len(), nodes.len());
        Some(())
    })
}
