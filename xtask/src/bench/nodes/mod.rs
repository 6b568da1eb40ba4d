//! The node controllers: each converges alone, then all see the same heartbeats and relist.

mod fleet;

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use testkit::{Admin, Cluster, Signal};

use self::fleet::{Fleet, POOLS, bare_patch};
use super::{
    Bench,
    meter::{Meter, settle},
    report::Column,
    requests::{Requests, each},
    subject::{Subject, count_writes},
};
use crate::Controller;

const POOL_API: &str = "apps.openyurt.io/v1beta2";
const NEW_NODE: &str = "A new Node labelled";

struct Entrant {
    role: Controller,
    /// Each has a label of its own to set, so that all find the same work to do.
    label: String,
    subject: Subject,
    column: Column,
    peak_memory: usize,
}

pub(super) async fn run(bench: &Bench, size: usize) -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let mut entrants = enlist(bench, &cluster).await?;
    let fleet = Fleet::create(cluster.client(), size).await?;
    let samples = (size / 25).max(1);

    let limit = bare_loop(bench, &cluster, size, samples).await?;
    let mut pool_labels = json!({});
    for entrant in &mut entrants {
        if entrant.role == Controller::Nodepool {
            pool_labels[&entrant.label] = json!("yes");
            apply_pools(&cluster, &pool_labels).await?;
        }
        entrant.converge(&fleet).await?;
    }
    for entrant in &mut entrants {
        entrant.restart(&fleet).await?;
    }
    heartbeats(&fleet, &mut entrants).await?;
    new_nodes(&fleet, &mut entrants, samples).await?;
    relist(&mut cluster, &fleet, &mut entrants).await?;

    for role in [Controller::Nodelabeler, Controller::Nodepool] {
        let mut columns = entrants.iter().filter(|entrant| entrant.role == role).map(|entrant| entrant.column.clone());
        let ours = columns.next().into_iter().collect();
        bench.report.add(format!("{size} Nodes"), ours, columns.chain([limit.clone()]).collect())?;
    }
    Ok(())
}

/// Starts both controllers at once on Nodes that both must write.
pub(super) async fn together(bench: &Bench, size: usize) -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut entrants = enlist(bench, &cluster).await?;
    entrants.retain(|entrant| matches!(entrant.subject, Subject::Ours(_)));
    let fleet = Fleet::create(cluster.client(), size).await?;
    apply_pools(&cluster, &json!({ Controller::Nodepool.name(): "yes" })).await?;

    let started = Instant::now();
    entrants.iter_mut().try_for_each(|entrant| entrant.subject.process().restart())?;
    let meters: Vec<_> = entrants.iter_mut().map(|entrant| entrant.subject.meter()).collect();
    let done = settle(&meters, async || {
        for entrant in &entrants {
            fleet.requests.check_labelled(&entrant.label).await?;
        }
        Ok(())
    })
    .await?;
    for entrant in &mut entrants {
        entrant.column.seconds("Time to converge", done - started);
        count_writes(&mut entrant.column, &entrant.subject.requests()?.unwrap_or_default());
    }
    let columns = entrants.into_iter().map(|entrant| entrant.column).collect();
    bench.report.add(format!("{size} Nodes, both controllers at once"), columns, Vec::new())
}

/// Installs each controller and each peer, and leaves them not running.
async fn enlist(bench: &Bench, cluster: &Cluster) -> Result<Vec<Entrant>> {
    let peers = &bench.args.peers;
    let mut entrants = Vec::new();
    for (role, peer) in [(Controller::Nodelabeler, &peers.labeler_peer), (Controller::Nodepool, &peers.pool_peer)] {
        let mut launcher = bench.launcher(cluster, role);
        if role == Controller::Nodelabeler {
            launcher = launcher.set(&format!("labels.{role}=yes"));
        }
        entrants.push(Entrant::new(role, role.to_string(), Subject::Ours(Box::new(launcher.start().await?))));
        if let Some(script) = peer {
            let label = format!("{role}-peer");
            let subject = Subject::peer(cluster, script, &[("LABEL", &label)])?;
            entrants.push(Entrant::new(role, label, subject));
        }
    }
    Ok(entrants)
}

/// The least that labelling can take: the patches alone, with no watch and no planning.
async fn bare_loop(bench: &Bench, cluster: &Cluster, size: usize, samples: usize) -> Result<Column> {
    // As a service account, so that the API server authorizes and audits it as it does a controller.
    let kubeconfig = bench.launcher(cluster, Controller::Nodelabeler).release("bare").install().await?;
    let requests = Requests(Admin::connect(&kubeconfig).await?.client());
    let mut column = Column::new("bare patch loop");

    let (started, cpu) = (Instant::now(), Meter::own().cpu()?);
    each(size, async |number| bare_patch(&requests, number, "bare").await).await?;
    column.seconds("Time to converge", started.elapsed());
    column.seconds("CPU to converge", Meter::own().cpu()?.saturating_sub(cpu));

    let mut waits = Vec::new();
    for number in 0..samples {
        let started = Instant::now();
        bare_patch(&requests, number, "alone").await?;
        waits.push(started.elapsed());
    }
    column.latencies(NEW_NODE, waits);
    Ok(column)
}

async fn apply_pools(cluster: &Cluster, labels: &serde_json::Value) -> Result<()> {
    for number in 0..POOLS {
        let (metadata, spec) =
            (json!({ "name": format!("pool-{number}") }), json!({ "type": "Edge", "labels": labels }));
        cluster
            .apply_object(json!({ "apiVersion": POOL_API, "kind": "NodePool", "metadata": metadata, "spec": spec }))
            .await?;
    }
    Ok(())
}

async fn heartbeats(fleet: &Fleet, entrants: &mut [Entrant]) -> Result<()> {
    let meters: Vec<_> = entrants.iter_mut().map(|entrant| entrant.subject.meter()).collect();
    let before = meters.iter().map(|meter| meter.cpu()).collect::<Result<Vec<_>>>()?;
    fleet.heartbeats().await?;
    settle(&meters, async || Ok(())).await?;
    for ((entrant, meter), before) in entrants.iter_mut().zip(meters).zip(before) {
        entrant.column.seconds("CPU for one heartbeat of each Node", meter.cpu()?.saturating_sub(before));
    }
    Ok(())
}

/// One at a time, or each would wait for the others' writes to the same Node.
async fn new_nodes(fleet: &Fleet, entrants: &mut [Entrant], samples: usize) -> Result<()> {
    entrants.iter_mut().try_for_each(|entrant| entrant.subject.process().signal(Signal::STOP))?;
    for entrant in entrants.iter_mut() {
        entrant.subject.process().signal(Signal::CONT)?;
        settle(&[entrant.subject.meter()], async || Ok(())).await?;
        entrant.column.latencies(NEW_NODE, fleet.join(samples, &entrant.label).await?);
        entrant.subject.process().signal(Signal::STOP)?;
    }
    entrants.iter_mut().try_for_each(|entrant| entrant.subject.process().signal(Signal::CONT))
}

/// Restarts the API server, after which our controllers list every Node again over a full cache.
async fn relist(cluster: &mut Cluster, fleet: &Fleet, entrants: &mut [Entrant]) -> Result<()> {
    let before = entrants.iter().map(Entrant::lists).collect::<Result<Vec<_>>>()?;
    cluster.restart_api_server().await?;
    let meters: Vec<_> = entrants.iter_mut().map(|entrant| entrant.subject.meter()).collect();
    settle(&meters, async || {
        for (entrant, &before) in entrants.iter().zip(&before) {
            let relisted = entrant.lists()?.zip(before).is_none_or(|(now, before)| now > before);
            ensure!(relisted, "{} has not listed again", entrant.label);
            fleet.requests.check_labelled(&entrant.label).await?;
        }
        Ok(())
    })
    .await?;
    // A list may have begun only during the check.
    settle(&meters, async || Ok(())).await?;
    for (entrant, meter) in entrants.iter_mut().zip(meters) {
        entrant.column.memory("Peak memory, a relist included", entrant.peak_memory.max(meter.peak_memory()?));
    }
    Ok(())
}

impl Entrant {
    fn new(role: Controller, label: String, mut subject: Subject) -> Self {
        subject.process().kill();
        Self { role, column: Column::new(&label), label, subject, peak_memory: 0 }
    }

    /// From the start of the process until every Node has its label. It is then ended again.
    async fn converge(&mut self, fleet: &Fleet) -> Result<()> {
        let started = Instant::now();
        let (meter, done) = self.start(fleet).await?;
        self.column.seconds("Time to converge", done - started);
        self.column.seconds("CPU to converge", meter.cpu()?);
        self.peak_memory = meter.peak_memory()?;
        self.subject.process().kill();
        if let Some(requests) = self.subject.requests()? {
            count_writes(&mut self.column, &requests);
            let to_nodes = requests.iter().filter(|request| request.is_write() && request.resource == "nodes");
            self.column.count("Writes to Nodes", to_nodes.count());
        }
        Ok(())
    }

    async fn restart(&mut self, fleet: &Fleet) -> Result<()> {
        let before = self.subject.requests()?.map(|requests| requests.len());
        let (meter, _) = self.start(fleet).await?;
        self.column.seconds("A restart: CPU", meter.cpu()?);
        if let Some((requests, before)) = self.subject.requests()?.zip(before) {
            self.column.count("A restart: writes", requests.iter().skip(before).filter(|it| it.is_write()).count());
        }
        Ok(())
    }

    async fn start(&mut self, fleet: &Fleet) -> Result<(Meter, Instant)> {
        self.subject.process().restart()?;
        let meter = self.subject.meter();
        let done = settle(&[meter], async || fleet.requests.check_labelled(&self.label).await).await;
        Ok((
            meter,
            done.map_err(|error| error.context(format!("{} wrote:\n{}", self.label, self.subject.process().tail())))?,
        ))
    }

    fn lists(&self) -> Result<Option<usize>> {
        let is_list = |it: &&testkit::ApiRequest| it.verb == "list" && it.resource == "nodes" && it.code == 200;
        Ok(self.subject.requests()?.map(|requests| requests.iter().filter(is_list).count()))
    }
}
