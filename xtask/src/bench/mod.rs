//! `cargo xtask bench`: what the release binaries cost, measured from outside.
//!
//! Each workload checks the result of the work, and fails rather than report a figure for work
//! that was not done. `docs/performance.md` describes them.

mod backlog;
mod batches;
mod brokers;
mod events;
mod idle;
mod latency;
mod meter;
mod nginx;
mod nodes;
mod outage;
mod partitions;
mod producer;
mod publisher;
mod report;
mod requests;
mod rounds;
mod subject;
mod subscribers;
mod subscriptions;
mod tls;
mod workspaces;

use std::{num::NonZeroUsize, path::PathBuf, time::Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use testkit::{Cluster, Launcher};

use self::report::Report;
use crate::{Controller, cargo};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workloads to run. Without any: all.
    workloads: Vec<Workload>,
    /// A directory of binaries to measure, in place of a release build.
    #[arg(long, value_name = "DIRECTORY")]
    binaries: Option<PathBuf>,
    /// Divides the numbers of objects and of rounds, and the seconds of load, for a quick look.
    #[arg(long, default_value = "1", value_name = "DIVISOR")]
    shrink: NonZeroUsize,
    /// Where to write the figures. Without it: bench.json in the target directory.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    peers: subject::Peers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Workload {
    /// Each controller with nothing to do.
    Idle,
    /// nodelabeler and nodepool, beside a bare patch loop.
    Nodes,
    /// nodelabeler and nodepool, started together on the same Nodes.
    Conflicts,
    /// partitionset, from nothing and after one change.
    Partitions,
    /// partitionset on all the workspaces of a stand-in for kcp.
    Workspaces,
    /// Channels and their Subscriptions, until they are Ready.
    Channels,
    /// Kyma Subscriptions on top of channel, until they are ready.
    Bus,
    /// Events on the default path, which is the disk broker with tokens, beside a plain proxy.
    Events,
    /// The default path with a deduplicationWindow, beside the same without.
    Deduplication,
    /// The default path with 250 subscribers that hang, and with 1,000 healthy ones beside 10.
    Subscribers,
    /// Searching a backlog on disk, and parking, redriving, replaying and discarding it.
    Backlog,
    /// Events through the other brokers, beside a plain proxy.
    Brokers,
    /// The disk broker with 256 producers, beside JetStream and a plain proxy, and with one.
    Disk,
    /// The ingress taking single events, and batches.
    Batches,
    /// Events through the bus's publisher and the disk broker, beside a plain proxy.
    Publisher,
    /// Events with 1,000 ordering keys, beside the same without order.
    Ordered,
    /// Producers at full speed while the subscribers stall.
    Overload,
    /// Events of 1 MB on JetStream, for 100 subscribers that are down or hang.
    Outage,
    /// Events with TLS and tokens, beside the same without.
    Tls,
}

impl Workload {
    /// Whether it needs wrk and nginx.
    fn posts_events(self) -> bool {
        use Workload::{Bus, Channels, Conflicts, Idle, Nodes, Outage, Partitions, Workspaces};
        !matches!(self, Idle | Nodes | Conflicts | Partitions | Workspaces | Channels | Bus | Outage)
    }
}

/// What the workloads share.
struct Bench {
    args: Args,
    binaries: PathBuf,
    report: Report,
}

impl Bench {
    fn launcher<'a>(&self, cluster: &'a Cluster, controller: Controller) -> Launcher<'a> {
        cluster.controller(controller.name()).binaries(&self.binaries).quiet()
    }

    fn shrunk(&self, size: usize) -> usize {
        size.div_ceil(self.args.shrink.get())
    }

    async fn run(&self, workload: Workload) -> Result<()> {
        match workload {
            Workload::Idle => idle::run(self).await,
            Workload::Nodes => self.at_sizes(&[500, 1000, 5000], nodes::run).await,
            Workload::Conflicts => self.at_sizes(&[5000], nodes::together).await,
            Workload::Partitions => self.at_sizes(&[100, 1000], partitions::run).await,
            Workload::Workspaces => self.at_sizes(&[1000], workspaces::run).await,
            Workload::Channels => self.at_sizes(&[100, 1000], subscriptions::channels).await,
            Workload::Bus => self.at_sizes(&[100, 1000], subscriptions::bus).await,
            Workload::Events => events::run(self).await,
            Workload::Deduplication => events::deduplication(self).await,
            Workload::Subscribers => subscribers::run(self).await,
            Workload::Backlog => self.at_sizes(&[10_000, 100_000, 1_000_000], backlog::run).await,
            Workload::Brokers => brokers::throughput(self).await,
            Workload::Disk => brokers::disk(self).await,
            Workload::Batches => batches::run(self).await,
            Workload::Publisher => publisher::run(self).await,
            Workload::Ordered => brokers::ordered(self).await,
            Workload::Outage => outage::run(self).await,
            Workload::Overload => brokers::overload(self).await,
            Workload::Tls => tls::run(self).await,
        }
    }

    async fn at_sizes(&self, sizes: &[usize], workload: impl AsyncFn(&Self, usize) -> Result<()>) -> Result<()> {
        for &size in sizes {
            workload(self, self.shrunk(size)).await?;
        }
        Ok(())
    }
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let workloads = if args.workloads.is_empty() { Workload::value_variants() } else { &args.workloads }.to_vec();
    if workloads.iter().any(|workload| workload.posts_events()) {
        nginx::program()?;
        producer::program()?;
    }
    let binaries = match &args.binaries {
        Some(directory) => directory.canonicalize().with_context(|| format!("cannot use {}", directory.display()))?,
        None => cargo::build_release(Controller::all()).await?,
    };
    let json = args.json.clone().unwrap_or(cargo::target_directory()?.join("bench.json"));
    let bench = Bench { args, binaries, report: Report::create(&json)? };
    for workload in workloads {
        eprintln!("Running {workload:?}");
        let started = Instant::now();
        Box::pin(bench.run(workload)).await.with_context(|| format!("in the workload {workload:?}"))?;
        eprintln!("{workload:?} took {:.0?}", started.elapsed());
    }
    eprintln!("The figures are in {}", json.display());
    Ok(())
}

/// Finds a program that the distribution's `package` installs.
fn installed(program: &str, package: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Debian leaves /usr/sbin off the path of users other than root.
    let directories = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = directories.map(|directory| directory.join(program)).find(|path| path.is_file());
    found.with_context(|| format!("{program} is needed; on Debian, `apt-get install {package}`"))
}
