//! A seeded run of edits, moves and kills that never waits for the controller.

use proptest::{collection::vec, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::json;
use testkit::{Result, anyhow, ensure, eventually};

use crate::fixture::{Fixture, POOL_LABEL, attributes};

const POOLS: &[&str] = &["a", "b"];
const WORDS: &[&str] = &["x=1", "x=2", "y=1", "@x=1", "@x=2", "x=1:NoSchedule", "x=2:NoSchedule", "y=:NoExecute"];
/// What each Node has of its own.
const NODES: &[&str] = &["", "x=1 own=1", "x=own @x=own x=own:NoSchedule", "y=1 y=:NoExecute own=:NoSchedule @own=1"];

#[derive(Clone, Debug)]
enum Step {
    Edit(&'static str, Vec<&'static str>),
    Delete(&'static str),
    Move(usize, &'static str),
    Kill,
    Start,
}

fn steps() -> Result<Vec<Step>> {
    let step = prop_oneof![
        5 => (select(POOLS), vec(select(WORDS), 0..6)).prop_map(|(pool, words)| Step::Edit(pool, words)),
        1 => select(POOLS).prop_map(Step::Delete),
        6 => (0..NODES.len(), select(&["a", "a", "b", "b", ""][..])).prop_map(|(node, pool)| Step::Move(node, pool)),
        1 => Just(Step::Kill),
        3 => Just(Step::Start),
    ];
    let tree = vec(step, 80).new_tree(&mut TestRunner::new(testkit::seeded()));
    Ok(tree.map_err(|reason| anyhow!("{reason}"))?.current())
}

#[tokio::test]
async fn nodes_with_a_history_end_like_new_ones() -> Result {
    let test = Fixture::start().await?;
    for (index, own) in NODES.iter().enumerate() {
        test.node(&format!("old-{index}"), "", own).await?;
    }
    let mut controller = test.unpaced().start().await?;
    let mut member_of = [""; NODES.len()];
    let last_edits = [Step::Edit("a", vec!["x=2", "@x=1"]), Step::Edit("b", vec!["x=1:NoSchedule"]), Step::Start];
    for step in steps()?.into_iter().chain(last_edits) {
        match step {
            Step::Edit(pool, words) => test.pool(pool, &words.join(" ")).await?,
            Step::Delete(pool) if test.pools.find(pool).await?.is_some() => test.pools.delete(pool).await?,
            Step::Delete(_) => {}
            Step::Move(index, pool) => {
                member_of[index] = pool;
                test.label(&format!("old-{index}"), POOL_LABEL, Some(pool).filter(|pool| !pool.is_empty())).await?;
            }
            Step::Kill => controller.kill(),
            Step::Start => controller.restart().await?,
        }
    }

    for (index, own) in NODES.iter().enumerate() {
        test.node(&format!("new-{index}"), member_of[index], own).await?;
    }
    let launcher = test.launcher();
    eventually(async || {
        ensure!(launcher.run(&["plan"]).await?.code == Some(0), "it has not converged");
        Ok(())
    })
    .await?;
    for index in 0..NODES.len() {
        let state = async |age: &str| -> Result<_> {
            let node = test.nodes.get(&format!("{age}-{index}")).await?;
            Ok(json!([attributes(&node), node["metadata"]["labels"], node["metadata"]["annotations"]]))
        };
        assert_eq!(state("old").await?, state("new").await?);
    }

    for (index, own) in NODES.iter().enumerate() {
        test.label(&format!("old-{index}"), POOL_LABEL, None).await?;
        test.expect_released(&format!("old-{index}"), own).await?;
    }
    Ok(())
}
