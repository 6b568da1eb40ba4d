//! Fuzz targets for the annotations of Nodes and pools.

use testkit::{Result, fuzz};

use crate::{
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
    ];
    fuzz(&seeds, |input| {
        let text = str::from_utf8(input).ok()?;
        rewrite::<Record>(text).or(rewrite::<RecordExtras>(text))
    })
}

#[test]
fn rollout_settings_that_are_accepted_let_a_pool_move() -> Result {
    fuzz(&["rollout-batch=10 %,rollout-interval=1h30m", "rollout-batch=7,rollout-paused=True"], |input| {
        let settings = Settings::parse(str::from_utf8(input).ok()?).ok()?;
        assert!(settings.batch.of(1) > 0);
        Some(())
    })
}
