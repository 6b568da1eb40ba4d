//! One pass through a scenario, and what must hold at its end.

use std::time::{Duration, Instant};

use testkit::{Context, Exchange, Result, bail, ensure, eventually_within};

use super::{
    Rig,
    history::{Lives, Snapshot, lines, split_lines},
};
use crate::scenario::{BYSTANDER, Move, Scenario};

/// Generous, because only a failing run waits it out.
const DEADLINE: Duration = Duration::from_mins(1);
/// Longer than any controller gathers changes for.
const SETTLED_AFTER: Duration = Duration::from_millis(1200);
const LAST_WRITE_WITHIN: Duration = Duration::from_millis(250);

/// The run without a fault.
pub(crate) struct Clean {
    /// The state after each step.
    snapshots: Vec<Snapshot>,
    lives: Lives,
    pub(crate) exchanges: Vec<Exchange>,
}

/// How closely a run must follow the clean one. A fault that deletes objects itself forces a difference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rigor {
    /// The same objects after each step, each created and deleted as often.
    Exact,
    /// The same objects, but those that lived only in a missed step need not have lived.
    Shortcut,
    /// Each step's stated outcome, under any names.
    Outcome,
}

pub(crate) struct Run<'a> {
    pub(crate) rig: &'a mut Rig,
    pub(crate) clean: &'a Clean,
    pub(crate) rigor: Rigor,
    /// How many steps have been begun.
    begun: usize,
}

impl Clean {
    /// Records a run whose history is whole. The first watch of a new kind can expire, and a list then leaves a gap.
    pub(super) async fn record(rig: &mut Rig, scenario: &Scenario) -> Result<Self> {
        for _ in 0..3 {
            let clean = Self::play(rig, scenario).await?;
            if !rig.mirror.read(|_, history| history.has_gaps) {
                return Ok(clean);
            }
        }
        bail!("the test's own watches keep breaking")
    }

    /// Runs the scenario, which must give each step's stated outcome and then rest.
    async fn play(rig: &mut Rig, scenario: &Scenario) -> Result<Self> {
        rig.reset().await?;
        rig.solo.controller.restart().await?;
        let mut snapshots = Vec::new();
        for step in &scenario.steps {
            rig.make(&step.moves).await?;
            rig.wait(|| rig.has_outcome(step.outcome)).await?;
            rig.settle().await?;
            rig.has_outcome(step.outcome)?;
            snapshots.push(rig.mirror.read(|world, history| history.snapshot(world))?);
        }
        let exchanges = rig.solo.proxy.exchanges();
        rig.check_aftermath(true).await?;
        Ok(Self { snapshots, lives: rig.mirror.read(|_, history| history.lives()), exchanges })
    }
}

impl<'a> Run<'a> {
    /// An empty cluster, and no controller yet.
    pub(super) async fn new(rig: &'a mut Rig, clean: &'a Clean) -> Result<Self> {
        rig.reset().await?;
        Ok(Self { rig, clean, rigor: Rigor::Exact, begun: 0 })
    }

    /// Starts the controller, or kills it and starts it again.
    pub(crate) async fn start(&mut self) -> Result {
        self.rig.solo.controller.restart().await
    }

    /// Makes the next step's moves, and does not wait for the controller.
    pub(crate) async fn begin_step(&mut self) -> Result {
        let moves = self.skip_step()?;
        self.rig.make(&moves).await
    }

    /// Leaves the next step's moves to the caller.
    pub(crate) fn skip_step(&mut self) -> Result<Vec<Move>> {
        self.begun += 1;
        Ok(self.rig.scenario.steps.get(self.begun - 1).context("the scenario is over")?.moves.clone())
    }

    /// Waits for the outcome of the step that was last begun.
    pub(crate) async fn converge(&self) -> Result {
        self.rig.wait(|| self.has_converged()).await
    }

    /// Plays until `step` is the next.
    pub(crate) async fn play_to(&mut self, step: usize) -> Result {
        while self.begun < step {
            self.begin_step().await?;
            self.converge().await?;
        }
        Ok(())
    }

    /// Plays until `found` gives something, which may be in the middle of a step, or to the end.
    pub(crate) async fn play_until<T>(&mut self, found: impl Fn(&Rig) -> Option<T>) -> Result<Option<T>> {
        loop {
            let stop = || found(self.rig).map_or_else(|| self.has_converged().map(|()| None), |it| Ok(Some(it)));
            let stop = self.rig.wait(stop).await?;
            if stop.is_some() || self.begun == self.rig.scenario.steps.len() {
                return Ok(stop);
            }
            self.begin_step().await?;
        }
    }

    /// Plays the rest, and checks all that must hold after any fault.
    pub(crate) async fn finish(&mut self) -> Result {
        self.converge().await?;
        self.play_to(self.rig.scenario.steps.len()).await?;
        if self.rigor == Rigor::Outcome {
            // An outcome does not show every field, so a last write may still be due.
            self.rig.solo.idle(LAST_WRITE_WITHIN).await?;
        }
        self.rig.check_aftermath(self.rigor != Rigor::Outcome).await?;
        self.has_converged()?;
        if self.rigor == Rigor::Outcome || self.rig.mirror.read(|_, history| history.has_gaps) {
            return Ok(());
        }
        let lives = self.rig.mirror.read(|_, history| history.lives());
        for name in lives.keys().chain(self.clean.lives.keys()) {
            let [now, clean] = [&lives, &self.clean.lives].map(|lives| lives.get(name).copied().unwrap_or_default());
            let is_shortcut = self.rigor == Rigor::Shortcut && now[0] <= clean[0] && now[1] <= clean[1];
            ensure!(now == clean || is_shortcut, "{name} had {now:?} creates and deletes, not {clean:?}");
        }
        Ok(())
    }

    pub(crate) fn has_converged(&self) -> Result {
        let Some(step) = self.begun.checked_sub(1) else { return Ok(()) };
        self.rig.has_outcome(self.rig.scenario.steps[step].outcome).with_context(|| format!("in step {step}"))?;
        if self.rigor == Rigor::Outcome {
            return Ok(());
        }
        let (now, clean) =
            (self.rig.mirror.read(|world, history| history.snapshot(world))?, &self.clean.snapshots[step]);
        match now.keys().chain(clean.keys()).find(|&name| now.get(name) != clean.get(name)) {
            Some(name) => {
                let [now, clean] = [&now, clean].map(|state| state.get(name).cloned().unwrap_or_default());
                bail!("in step {step}, {name} is\n{now}\nbut in the clean run it was\n{clean}")
            }
            None => Ok(()),
        }
    }
}

impl Rig {
    /// Waits for `check`, and meanwhile plays the controllers of other projects.
    pub(crate) async fn wait<T>(&self, check: impl Fn() -> Result<T>) -> Result<T> {
        eventually_within(DEADLINE, async || {
            self.play_neighbours().await?;
            check()
        })
        .await
    }

    /// Waits until nothing more happens, for outcomes that are not known beforehand.
    pub(crate) async fn settle(&self) -> Result {
        loop {
            self.solo.idle(SETTLED_AFTER).await?;
            if self.play_neighbours().await? == 0 {
                return Ok(());
            }
        }
    }

    pub(crate) fn has_outcome(&self, outcome: &str) -> Result {
        let (found, wanted) = (self.mirror.read(|world, _| lines(&self.scenario, world)), split_lines(outcome));
        ensure!(found == wanted, "found {found:?}, not {wanted:?}");
        Ok(())
    }

    /// As [`Self::has_outcome`], whatever else there is.
    pub(crate) fn includes_outcome(&self, outcome: &str) -> Result {
        let (found, wanted) = (self.mirror.read(|world, _| lines(&self.scenario, world)), split_lines(outcome));
        ensure!(wanted.iter().all(|line| found.contains(line)), "found {found:?}, without all of {wanted:?}");
        Ok(())
    }

    /// How many objects have been created in this run.
    pub(crate) fn creates(&self) -> usize {
        self.mirror.read(|_, history| history.lives()).values().map(|[creates, _]| creates).sum()
    }

    /// A new process writes nothing, nobody lied, and nobody else's object was touched.
    ///
    /// Where a fault `spared` no object, a claim can be overtaken by the fault's own delete.
    pub(crate) async fn check_aftermath(&mut self, spared: bool) -> Result {
        self.pair.iter_mut().for_each(|replica| replica.controller.kill());
        self.solo.controller.kill();
        self.solo.proxy.heal();
        let since = Instant::now();
        self.solo.controller.restart().await?;
        self.solo.check_silence(since).await?;

        self.mirror.read(|_, history| {
            history.check_bystanders(&self.scenario)?;
            if spared && !history.has_gaps { history.check_honesty(&self.scenario) } else { Ok(()) }
        })
    }

    /// Returns how many statuses it wrote.
    async fn play_neighbours(&self) -> Result<usize> {
        let due: Vec<_> = self.mirror.read(|world, _| {
            let ours = world.iter().filter(|((_, name), _)| !name.starts_with(BYSTANDER));
            ours.filter_map(|((kind, name), object)| {
                Some(Move::PatchStatus(*kind, name.clone(), (self.scenario.neighbour)(*kind, object)?))
            })
            .collect()
        });
        self.make(&due).await.map(|()| due.len())
    }
}
