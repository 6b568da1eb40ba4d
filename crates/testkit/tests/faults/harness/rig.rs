//! One control plane and its controller processes, emptied between runs.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use testkit::{Cluster, Context, Controller, Exchange, Launcher, Nats, Proxy, Result, ensure, eventually};
use tokio::time::sleep;

use super::{Key, World, history::lines, mirror::Mirror};
use crate::scenario::{HOME, Move, Scenario, TEAM, at};

/// A process that has just started reconciles everything at once.
const SWEPT_AFTER: Duration = Duration::from_millis(50);
const FLAGS: [&str; 6] = [
    "--min-retry-delay=20ms",
    "--reconcile-timeout=5s",
    "--leader-election-lease-duration=8s",
    "--leader-election-renew-deadline=6s",
    "--leader-election-retry-period=500ms",
    "--log-level=warn",
];

pub(crate) struct Rig {
    /// Runs without an election.
    pub(crate) solo: Replica,
    /// Two that share a Lease.
    pub(crate) pair: [Replica; 2],
    pub(super) mirror: Mirror,
    pub(crate) cluster: Cluster,
    pub(crate) scenario: Scenario,
    _nats: Option<Nats>,
}

/// A controller behind a proxy of its own.
pub(crate) struct Replica {
    pub(crate) controller: Controller,
    pub(crate) proxy: Proxy,
    /// Where this run's part of the log begins.
    log_start: usize,
}

impl Rig {
    pub(super) async fn start(scenario: Scenario) -> Result<Self> {
        let cluster = Cluster::start().await?;
        if let Some(crds) = scenario.foreign_crds {
            cluster.apply(crds).await?;
        }
        let launcher = cluster.controller(scenario.controller).set("leaderElection.enabled=true").quiet();
        let mut launcher = scenario.helm.iter().fold(launcher, |launcher, argument| launcher.helm(argument));
        let nats = if scenario.on_jetstream { Some(Nats::start().await?) } else { None };
        if let Some(nats) = &nats {
            launcher = launcher.set(&format!("broker=nats,nats.url={}", nats.url()));
        }
        let launcher = FLAGS.iter().chain(scenario.flags).fold(launcher, |launcher, &flag| launcher.arg(flag));
        let solo = Replica::new(&cluster, launcher.clone().arg("--leader-elect=false")).await?;
        let elected = launcher.arg("--leader-elect=true");
        let pair = [Replica::new(&cluster, elected.clone()).await?, Replica::new(&cluster, elected).await?];
        if !scenario.children.is_empty() {
            cluster.start_controller_manager()?;
        }
        let mirror = Mirror::start(&cluster.client(), scenario.kinds).await?;
        Ok(Self { solo, pair, mirror, cluster, scenario, _nats: nats })
    }

    /// Leaves no controller running, and only the bystanders in the cluster.
    pub(crate) async fn reset(&mut self) -> Result {
        self.solo.reset();
        self.pair.iter_mut().for_each(Replica::reset);
        let leases = self.cluster.objects("coordination.k8s.io/v1", "Lease").within(HOME);
        for lease in leases.names().await? {
            leases.delete(&lease).await?;
        }
        eventually(async || {
            for key in self.world().into_keys() {
                self.destroy(&key).await?;
            }
            ensure!(self.world().is_empty(), "objects of the last run remain");
            Ok(())
        })
        .await?;
        if self.scenario.kinds.iter().any(|kind| kind.namespace.is_some()) {
            self.cluster.namespace(TEAM).await?;
        }
        self.mirror.forget_history();
        self.make(&self.scenario.bystanders).await
    }

    pub(crate) fn world(&self) -> World {
        self.mirror.read(|world, _| world.clone())
    }

    pub(crate) async fn make(&self, moves: &[Move]) -> Result {
        for one in moves {
            match one.clone() {
                Move::Create(kind, name, mut object) => {
                    object["metadata"]["name"] = name.into();
                    kind.on(&self.cluster).create(object).await.map(drop)
                }
                Move::Patch(kind, name, patch) => kind.on(&self.cluster).patch(&name, patch).await.map(drop),
                Move::PatchStatus(kind, name, status) => {
                    kind.on(&self.cluster).patch_status(&name, status).await.map(drop)
                }
                Move::Delete(kind, name) => kind.on(&self.cluster).delete(&name).await,
            }?;
        }
        Ok(())
    }

    /// Removes an object, whatever its finalizers say.
    pub(crate) async fn destroy(&self, (kind, name): &Key) -> Result {
        let objects = kind.on(&self.cluster);
        eventually(async || {
            let Some(object) = objects.find(name).await? else { return Ok(()) };
            objects.delete(name).await?;
            if object["metadata"]["finalizers"].is_array() {
                objects.patch(name, json!({ "metadata": { "finalizers": null } })).await?;
            }
            Ok(())
        })
        .await
    }

    /// Puts a new object in an old one's place, and returns its UID.
    pub(crate) async fn replace(&self, key: &Key, mut twin: Value) -> Result<String> {
        twin["metadata"]["name"] = key.1.clone().into();
        let uid = eventually(async || {
            self.destroy(key).await?;
            Ok(at(&key.0.on(&self.cluster).create(twin.clone()).await?, "/metadata/uid"))
        })
        .await?;
        // The gap between the two could pass for the outcome of a step.
        let is_seen =
            || self.mirror.read(|_, history| history.changes.iter().any(|it| it.object["metadata"]["uid"] == uid));
        self.wait(|| is_seen().then_some(()).context("the new object has not been seen")).await?;
        Ok(uid)
    }

    /// The state, requests and logs of a run that has failed.
    pub(super) fn account(&self) -> String {
        let mut account = lines(&self.scenario, &self.world());
        for replica in self.pair.iter().chain([&self.solo]) {
            let request = |it: Exchange| format!("{} {} {:?}", it.method, it.target, it.status);
            account.extend(replica.writes().into_iter().take(60).map(request));
            account.extend(replica.log().lines().take(20).map(str::to_owned));
        }
        account.join("\n")
    }
}

impl Replica {
    async fn new(cluster: &Cluster, launcher: Launcher<'_>) -> Result<Self> {
        let proxy = Proxy::start(cluster).await?;
        let mut controller = launcher.through(&proxy).spawn().await?;
        controller.kill();
        Ok(Self { controller, proxy, log_start: 0 })
    }

    fn reset(&mut self) {
        self.controller.kill();
        self.proxy.heal();
        self.proxy.clear_exchanges();
        self.log_start = self.controller.log().len();
    }

    pub(crate) fn log(&self) -> String {
        self.controller.log().split_off(self.log_start)
    }

    /// Its attempts at a change in this run, Events and the Lease aside.
    pub(crate) fn writes(&self) -> Vec<Exchange> {
        self.proxy.exchanges().into_iter().filter(|it| Self::is_write(&it.method, &it.target)).collect()
    }

    pub(crate) fn is_write(method: &Method, target: &str) -> bool {
        method != Method::GET && !target.contains("/events") && !target.contains("/leases")
    }

    /// Fails if a process that was `started` on a converged cluster finds anything to write.
    pub(crate) async fn check_silence(&self, started: Instant) -> Result {
        self.idle(SWEPT_AFTER).await?;
        // The last words of the process before it get no answer.
        let write = self.writes().into_iter().find(|write| write.arrived > started && write.status.is_some());
        ensure!(write.is_none(), "a new process wrote to a converged cluster: {write:?}");
        Ok(())
    }

    /// Waits until it has reconciled something, and then nothing for `period`.
    pub(crate) async fn idle(&self, period: Duration) -> Result {
        let passes = async || self.controller.metric("controller_runtime_reconcile_total").await;
        eventually(async || {
            let before = passes().await?;
            ensure!(before > Some(0.0), "it has not reconciled yet");
            sleep(period).await;
            let active = self.controller.metric("controller_runtime_active_workers").await?;
            ensure!(active == Some(0.0) && passes().await? == before, "it keeps reconciling");
            Ok(())
        })
        .await
    }
}
