//! Runs a scenario clean, then once for each fault and position, and compares the runs.

mod history;
mod mirror;
mod rig;
mod run;

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use clap::ValueEnum;
use testkit::{Context, Result, ensure};

pub(crate) use self::{
    history::{FOREIGN_KEY, lines},
    mirror::{Key, Kind, World},
    rig::{Replica, Rig},
    run::{Clean, Rigor, Run},
};
use crate::{
    fault::{Fault, Reach},
    scenario::Scenario,
};

/// A failed run waits out a deadline, so a broken controller must not fail them all.
const MAX_FAILURES: usize = 3;

enum Selection {
    /// Each short fault, at one position.
    Sample { seed: String },
    /// These faults, or `all`, at every position.
    Named(String),
}

impl Selection {
    fn from_environment() -> Self {
        let sample = |_| Self::Sample { seed: env::var("QUINTET_FAULTS_SEED").unwrap_or_default() };
        env::var("QUINTET_FAULTS").map_or_else(sample, Self::Named)
    }

    fn includes(&self, fault: Fault) -> bool {
        match self {
            Self::Sample { .. } => fault.is_short(),
            Self::Named(names) => names.split(',').any(|name| name == "all" || name == format!("{fault:?}")),
        }
    }
}

pub(crate) async fn examine(scenario: Scenario) -> Result {
    let (controller, selection) = (scenario.controller, Selection::from_environment());
    let mut rig = Rig::start(scenario.clone()).await?;
    let clean = Clean::record(&mut rig, &scenario).await.context("in the clean run")?;

    let (mut failures, mut total) = (Vec::new(), 0);
    for fault in Fault::value_variants().iter().copied().filter(|&fault| selection.includes(fault)) {
        let (started, mut runs) = (Instant::now(), 0);
        let positions = fault.positions(&scenario, &clean);
        if positions == 0 {
            continue;
        }
        let mut position = match &selection {
            Selection::Sample { seed } => pick((seed, controller, fault), positions),
            Selection::Named(_) => 0,
        };
        while failures.len() < MAX_FAILURES {
            let outcome = async { Box::pin(fault.inflict(Run::new(&mut rig, &clean).await?, position)).await }.await;
            let reach = outcome.unwrap_or_else(|error| {
                let failure = format!("{fault:?} at {position}: {error:#}");
                eprintln!("{controller}: FAILED {failure}\n{}", rig.account());
                failures.push(failure);
                Reach::Struck
            });
            runs += usize::from(reach == Reach::Struck);
            // How many requests a run takes varies a little, so the clean run's count is only a guide.
            position = match (&selection, reach) {
                (Selection::Sample { .. }, Reach::Missed) if position > 0 => position / 2,
                (Selection::Named(_), Reach::Struck) if position + 1 < positions || fault.counts_requests() => {
                    position + 1
                }
                (Selection::Named(_), Reach::Missed) if position + 1 < positions => position + 1,
                _ => break,
            };
        }
        ensure!(runs > 0 || !failures.is_empty(), "{fault:?} never struck");
        println!("{controller}: {fault:?}: {runs} runs in {:.1?}", started.elapsed());
        total += runs;
    }
    ensure!(total > 0, "QUINTET_FAULTS names no fault that applies to {controller}");
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("{controller}: all {total} runs passed");
    Ok(())
}

fn pick(seed: impl Hash, count: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    usize::from(hasher.finish().to_le_bytes()[0]) % count
}
