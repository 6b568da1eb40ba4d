//! The process around a controller: flags, logs, probes, metrics, the Lease, Events and shutdown.

mod args;
mod client;
mod election;
pub mod http;
mod json_log;
mod probes;
mod telemetry;
#[cfg(feature = "tls")]
pub mod tls;

use std::{path::Path, sync::Arc};

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use tokio::sync::watch;
use tracing::info;

pub use self::args::{ServiceArgs, Switch, parse_duration, parse_name, parse_wait};
pub use self::client::{connect, load_config};
use self::{election::Election, probes::Check, telemetry::Telemetry};
use crate::runtime::runner::{Runner, RunnerConfig, RunnerFamilies};
use crate::runtime::{Cache, Events, Metrics, Part, Queue, Source, Tasks, tasks};
use crate::{backoff::Backoff, object::Key, outcome::Outcome};

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "the alternative provider needs a large C build")]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// One controller process. Make it, add caches and reconcilers, then [`run`](Self::run) it.
pub struct Service {
    name: &'static str,
    args: ServiceArgs,
    client: Client,
    metrics: Metrics,
    runner_families: RunnerFamilies,
    checks: Vec<Check>,
    events: Events,
    runners: Vec<Runner>,
    recovered: watch::Sender<()>,
    tasks: Tasks,
    signals: tasks::Signals,
    telemetry: Telemetry,
}

impl Service {
    /// Checks the flags and sets up logs and the client. The API server is not called yet.
    pub async fn new(name: &'static str, version: &str, args: ServiceArgs) -> anyhow::Result<Self> {
        args.check()?;
        let (tasks, signals) = (Tasks::new(), tasks::signals()?);
        let telemetry = Telemetry::init(name, &args).await?;
        let metrics = Metrics::new();
        let client = connect(name, load_config(args.kubeconfig.as_deref()).await?, &metrics)?;
        info!(name, version, "starting");
        Ok(Self {
            name,
            events: Events::start(name, &client, &tasks),
            runner_families: RunnerFamilies::register(&metrics),
            args,
            client,
            metrics,
            checks: Vec::new(),
            runners: Vec::new(),
            recovered: watch::Sender::default(),
            tasks,
            signals,
            telemetry,
        })
    }

    /// The client for the cluster that the flags name.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// What `/metrics` serves.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// For work that runs on every replica, leader or not.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// A recorder whose Events name `reporter` as their source.
    pub fn events(&self, reporter: &'static str) -> Events {
        self.events.with_reporter(reporter)
    }

    /// Starts a cache. The service is not ready, and nothing is reconciled, until it has filled.
    pub fn watch<Spec: Part, Status: Part + Default>(&mut self, source: Source) -> Cache<Spec, Status> {
        self.watch_with_hint(source, "")
    }

    /// As [`Self::watch`], for a kind that something else installs. While it is missing, `/readyz` adds `hint`.
    pub fn watch_with_hint<Spec: Part, Status: Part + Default>(
        &mut self,
        source: Source,
        hint: &'static str,
    ) -> Cache<Spec, Status> {
        let name = source.to_string();
        let cache = Cache::start(source, &self.tasks, self.recovered.clone());
        self.checks.push(Check { name, hint, state: cache.state() });
        cache
    }

    /// While this replica leads, calls `reconcile` for each key of `queue`.
    pub fn reconcile<Context, Fut>(
        &mut self,
        controller: &'static str,
        queue: &Queue,
        context: &Arc<Context>,
        reconcile: impl Fn(Arc<Context>, Key) -> Fut + Send + Sync + 'static,
    ) where
        Context: Send + Sync + 'static,
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        let context = Arc::clone(context);
        let reconcile = Box::new(move |key| Box::pin(reconcile(Arc::clone(&context), key)) as _);
        let (workers, deadline) = (self.args.concurrent.get(), self.args.reconcile_timeout);
        let backoff = Backoff { min: self.args.min_retry_delay, max: self.args.max_retry_delay };
        let (families, events) = (self.runner_families.clone(), self.events(self.name));
        let config = RunnerConfig { workers, deadline, backoff, families, events };
        self.runners.push(Runner::new(controller, queue.clone(), reconcile, config));
    }

    /// Resolves once every cache started so far has filled.
    pub fn filled(&self) -> impl Future<Output = ()> + Send + use<> {
        let checks = self.checks.clone();
        async move {
            for mut check in checks {
                // A closed channel means that the watch has died, which ends the process.
                if check.state.wait_for(|state| state.filled).await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        }
    }

    /// Serves probes and metrics, and reconciles while leading. Returns when told to stop, or with
    /// an error if a task has died.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let election = if self.args.leader_elect { Some(self.election().await?) } else { None };
        let runners: Arc<[Runner]> = std::mem::take(&mut self.runners).into();
        Runner::register_gauges(&runners, &self.metrics);
        probes::serve(&self.args, self.checks.clone(), self.metrics.clone(), self.tasks()).await?;

        let (filled, stopping, recovered) = (self.filled(), self.tasks.stopping(), self.recovered);
        self.tasks.spawn_graceful("reconcilers", async move {
            if stopping.run_until_cancelled(filled).await.is_none() {
                return;
            }
            info!("caches filled");
            let reconcile = || join_all(runners.iter().map(|runner| runner.run(&stopping, recovered.subscribe())));
            match election {
                Some(election) => election.run(reconcile, &stopping).await,
                None => drop(reconcile().await),
            }
        });
        let result = self.tasks.supervise(self.signals, self.args.graceful_shutdown_timeout).await;
        self.telemetry.flush().await;
        result
    }

    async fn election(&mut self) -> anyhow::Result<Election> {
        // The Lease has a client of its own, so that a renewal does not work through a pool of dead connections.
        let client = connect(self.name, load_config(self.args.kubeconfig.as_deref()).await?, &self.metrics)?;
        let namespace = self.args.leader_election_namespace.as_deref().unwrap_or(client.default_namespace());
        let name = self.args.leader_election_id.clone().unwrap_or_else(|| format!("quintet-{}", self.name));
        let key = Key::namespaced(namespace, &name);
        let cache = self.watch(Source::of::<Lease>(&client).in_namespace(namespace).only(&name));
        Ok(Election::new(client, key, cache, &self.args, &self.metrics))
    }
}

impl ServiceArgs {
    /// A client for a command that runs to an end. `kubeconfig` overrides the flag of that name.
    pub async fn connect(&self, name: &str, kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
        connect(name, load_config(kubeconfig.or(self.kubeconfig.as_deref())).await?, &Metrics::default())
    }
}
