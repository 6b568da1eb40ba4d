//! A seeded run of commits, moves, prunes, restarts and deletions on 100 Nodes, under Kubernetes' own scheduler.
//!
//! The run never waits for a rollout to end. Afterwards every version of every Node and pod is checked.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Context, Controller, Result, ensure, eventually, eventually_within};

use crate::{
    drain::create_pod,
    fixture::{EXTRAS, Fixture, POOL_LABEL, ZONE, attributes, writes_to},
    kubernetes::{Kubernetes, Versions, is_running, name},
};

const NODES: usize = 100;
/// A tenth of all Nodes. No pool sets a batch, so they share this.
const BUDGET: usize = NODES / 10;
const INTERVAL: SignedDuration = SignedDuration::from_secs(1);
const POOLS: [&str; 3] = ["a", "b", "c"];
/// What commits choose from. Pool `a` takes only the first two, so that evicted pods always have somewhere to go.
const SPECS: [&str; 6] =
    ["tier=1", "tier=2", "tier=1 k=1:NoExecute", "tier=2 k=2:NoExecute", "tier=1 k=1:NoSchedule", "j=:NoExecute"];
/// Each workload's name, replicas and `minAvailable`.
const WORKLOADS: [(&str, usize, usize); 3] = [("web", 40, 36), ("queue", 20, 18), ("database", 5, 4)];

#[derive(Clone, Copy, Debug)]
enum Step {
    Commit,
    Revert,
    Move,
    Prune,
    Restart,
    ReplaceNode,
}

struct Run {
    test: Fixture,
    kubernetes: Kubernetes,
    controller: Controller,
    random: Rng,
    /// The specs that each pool has had.
    commits: BTreeMap<&'static str, Vec<&'static str>>,
    nodes_made: usize,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_budget_and_every_disruption_budget_hold_through_a_random_history() -> Result {
    let test = Fixture::start().await?;
    let (nodes, pods) = (Versions::record(&test.cluster, "Node").await?, Versions::record(&test.cluster, "Pod").await?);
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(Ok(5), |seed| seed.parse())?;
    let mut run = Run::start(test, Rng::with_seed(seed)).await?;

    let mut steps =
        [Step::Commit, Step::Commit, Step::Revert, Step::Move, Step::Prune, Step::Restart, Step::ReplaceNode].repeat(3);
    run.random.shuffle(&mut steps);
    run.commit("b", SPECS[2]).await?;
    for step in steps {
        run.let_it_work().await?;
        run.take(step).await.with_context(|| format!("in the step {step:?}"))?;
    }
    run.converge().await?;

    let turns = check_budget(&nodes.all().await?)?;
    check_disruption_budgets(&pods.all().await?)?;
    let evictions = writes_to(&run.controller, "pods/eviction")?.iter().filter(|(_, code)| *code == 201).count();
    println!("seed {seed}: {turns} turns and {evictions} evictions");
    ensure!(turns > 3 * BUDGET && evictions > 0, "the run was too quiet to show anything");
    Ok(())
}

impl Run {
    async fn start(test: Fixture, random: Rng) -> Result<Self> {
        let kubernetes = Kubernetes::start(&test.cluster).await?;
        let controller = test.launcher().set(&format!("rollout.interval={INTERVAL:#}")).start().await?;
        let mut run = Self { test, kubernetes, controller, random, commits: BTreeMap::new(), nodes_made: 0 };
        for pool in POOLS {
            run.commit(pool, SPECS[0]).await?;
            run.test.expect_ready(pool, "True", "Synced").await?;
        }
        for number in 0..NODES {
            run.add_node(POOLS[number % POOLS.len()]).await?;
        }
        for (app, replicas, min_available) in WORKLOADS {
            run.kubernetes.deployment(app, replicas, json!({})).await?;
            run.kubernetes.budget(app, min_available).await?;
        }
        Ok(run)
    }

    /// Each Node gets a pod that nothing evicts, so that none is idle and may enter a pool without a turn.
    async fn add_node(&mut self, pool: &str) -> Result {
        let node = format!("node-{:03}", self.nodes_made);
        self.test.worker(&node, pool, &format!("{ZONE}=zone-{}", self.nodes_made % 2)).await?;
        self.nodes_made += 1;
        create_pod(&self.kubernetes.pods, &node, "resident", &node, json!([{ "operator": "Exists" }])).await
    }

    /// Makes or edits a pool.
    async fn commit(&mut self, pool: &'static str, spec: &'static str) -> Result {
        self.commits.entry(pool).or_default().push(spec);
        self.test.pool(pool, spec).await
    }

    /// Waits until the controller has written a few more Nodes, or has nothing left to write.
    async fn let_it_work(&mut self) -> Result {
        let enough = writes_to(&self.controller, "nodes")?.len() + self.random.usize(..BUDGET);
        eventually(async || {
            ensure!(
                writes_to(&self.controller, "nodes")?.len() >= enough || self.is_ready().await?,
                "the rollout is stuck"
            );
            Ok(())
        })
        .await
    }

    async fn is_ready(&self) -> Result<bool> {
        let is_ready = |pool: &Value| {
            pool["status"]["observedGeneration"] == pool["metadata"]["generation"]
                && pool["status"]["conditions"][0]["status"] == "True"
        };
        Ok(self.test.pools.list().await?.iter().all(is_ready))
    }

    async fn take(&mut self, step: Step) -> Result {
        let pool = POOLS[self.random.usize(..POOLS.len())];
        match step {
            Step::Commit => {
                let spec = SPECS[self.random.usize(..if pool == "a" { 2 } else { SPECS.len() })];
                self.commit(pool, spec).await
            }
            Step::Revert => self.commit(pool, self.commits[pool].iter().rev().nth(1).unwrap_or(&SPECS[0])).await,
            Step::Move => {
                let (nodes, to) = (self.test.nodes.names().await?, Some(pool).filter(|_| self.random.u8(..4) > 0));
                for node in self.random.choose_multiple(&nodes, 15) {
                    self.test.label(node, POOL_LABEL, to).await?;
                }
                Ok(())
            }
            Step::Prune if self.test.pools.find(pool).await?.is_some() => self.test.pools.delete(pool).await,
            Step::Prune => Ok(()),
            Step::Restart => self.controller.restart().await,
            Step::ReplaceNode => self.replace_node(pool).await,
        }
    }

    /// Deletes a Node that runs no workload, as an autoscaler would, and adds another. Those in a rollout go first.
    async fn replace_node(&mut self, pool: &str) -> Result {
        let mut nodes = self.test.nodes.list().await?;
        self.random.shuffle(&mut nodes);
        nodes.sort_by_key(|node| last_turn(node).is_null());
        let pods = self.kubernetes.pods.clone();
        let workloads_on = async |node: &str| -> Result<Vec<Value>> {
            Ok(pods.select("app!=resident").await?.into_iter().filter(|pod| pod["spec"]["nodeName"] == node).collect())
        };
        for node in nodes.iter().map(name) {
            if workloads_on(node).await?.is_empty() {
                self.kubernetes.dead_nodes.lock().insert(node.to_owned());
                self.test.nodes.patch(node, json!({ "spec": { "unschedulable": true } })).await?;
                // A pod that was placed there at the last moment is Kubernetes' to collect, and keeps the Node if it runs.
                let late = workloads_on(node).await?;
                if late.iter().any(is_running) {
                    continue;
                }
                self.test.nodes.delete(node).await?;
                for pod in late.iter().chain(&workloads_on(node).await?) {
                    pods.delete_with(name(pod), &DeleteParams::default().grace_period(0)).await.ok();
                }
                return self.add_node(pool).await;
            }
        }
        Ok(())
    }

    /// Applies every pool again, and waits until each Node has what its pool asks for and every pod runs.
    async fn converge(&mut self) -> Result {
        let mut specs = BTreeMap::from([("", "")]);
        for pool in POOLS {
            let spec = *self.commits[pool].last().context("no commit")?;
            specs.insert(pool, spec);
            self.commit(pool, spec).await?;
        }
        eventually_within(std::time::Duration::from_mins(10), async || {
            ensure!(self.is_ready().await?, "{:#}", json!(self.test.pools.list().await?));
            for node in self.test.nodes.list().await? {
                let spec = specs[node["metadata"]["labels"][POOL_LABEL].as_str().unwrap_or_default()];
                let wanted: BTreeSet<_> = spec.split_whitespace().map(str::to_owned).collect();
                ensure!(state(&node) == wanted && !is_closed(&node) && last_turn(&node).is_null(), "{node}");
            }
            Ok(())
        })
        .await?;
        for (app, replicas, _) in WORKLOADS {
            self.kubernetes.expect_running(app, replicas).await?;
        }
        Ok(())
    }
}

/// The labels and taints that the pools here can give.
fn state(node: &Value) -> BTreeSet<String> {
    attributes(node).into_iter().filter(|word| ["tier=", "k=", "j="].iter().any(|key| word.starts_with(key))).collect()
}

fn is_closed(node: &Value) -> bool {
    attributes(node).contains("quintet.internal/draining=:NoSchedule")
}

fn last_turn(node: &Value) -> Value {
    let extras: Value = node["metadata"]["annotations"][EXTRAS]
        .as_str()
        .and_then(|it| serde_json::from_str(it).ok())
        .unwrap_or_default();
    extras["rollout"].clone()
}

/// Checks that at no time more Nodes than the budget were closed or within the interval after a change, unless the
/// rule frees that change. Returns the number of turns.
fn check_budget(versions: &[Value]) -> Result<usize> {
    /// A Node's latest version, and the states that it has had since its last rollout ended.
    type Known<'a> = (&'a Value, Vec<BTreeSet<String>>);
    let (mut known, mut turns) = (BTreeMap::<&str, Known>::new(), Vec::new());
    let (mut closed, mut served) = (BTreeMap::<&str, Timestamp>::new(), BTreeSet::new());
    for node in versions {
        let Some((old, mut states)) = known.remove(name(node)) else {
            known.insert(name(node), (node, Vec::new()));
            continue;
        };
        let (before, after, time) =
            (state(old), state(node), last_turn(node)["time"].as_str().map(str::parse::<Timestamp>).transpose()?);
        if last_turn(old).is_null() {
            states.clear();
        }
        // A Node that has just registered, and has been in no pool, gets its first state at once.
        let is_new = !after.is_empty() && served.insert(name(node)) && time.is_none();
        let only_adds_labels = before.is_subset(&after) && after.difference(&before).all(|word| !word.contains(':'));
        // An undo returns each label and taint that it touches to an earlier state. It may add labels besides.
        let had = |word: &String, is_there: bool| states.iter().any(|state| state.contains(word) == is_there);
        let is_undo = before.difference(&after).all(|word| had(word, false))
            && after.difference(&before).all(|word| had(word, true) || !word.contains(':'));

        if is_closed(node) && node["gone"].is_null() {
            closed.entry(name(node)).or_insert(time.context("a closed Node has no time")?);
        } else {
            let since = closed.remove(name(node));
            if !(is_new || only_adds_labels || is_undo) {
                let time = time.filter(|_| last_turn(node)["time"] != last_turn(old)["time"]);
                let time = time.with_context(|| format!("{old} became {node} without a turn"))?;
                turns.push((name(node), since.unwrap_or(time), time + INTERVAL));
            }
        }
        states.push(before);
        known.insert(name(node), (node, states));
    }
    for (_, at, _) in &turns {
        let busy: BTreeSet<_> =
            turns.iter().filter(|(_, from, until)| (from..until).contains(&at)).map(|(node, ..)| node).collect();
        ensure!(busy.len() <= BUDGET, "at {at} these Nodes had their turn: {busy:?}");
    }
    Ok(turns.len())
}

/// Checks that no workload fell below its budget once it had reached it.
fn check_disruption_budgets(versions: &[Value]) -> Result {
    for (app, _, min_available) in WORKLOADS {
        let (mut running, mut was_available) = (BTreeSet::new(), false);
        for pod in versions.iter().filter(|pod| pod["metadata"]["labels"]["app"] == app) {
            if is_running(pod) {
                running.insert(name(pod));
            } else {
                running.remove(name(pod));
            }
            ensure!(running.len() >= min_available || !was_available, "{app} fell to {} with {pod}", running.len());
            was_available |= running.len() >= min_available;
        }
        ensure!(was_available, "{app} never ran");
    }
    Ok(())
}
