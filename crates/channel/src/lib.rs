//! A Knative channel with one shared data plane.
//!
//! ```text
//! Subscription --binder--> Channel --channel--> Topic --topic--> a topic on the broker
//!                                      `------> PullSubscription --pull_subscription--> a subscription
//!
//! producer --> ingress --> broker --> dispatch --> subscriber, reply, dead-letter sink
//! ```
//!
//! The reconcilers (above) run on the leader. They watch those four kinds and the objects that
//! destinations refer to, and write Topics, PullSubscriptions, finalizers, statuses and, for the
//! binder, a Channel's subscribers. The data plane (below) runs on every replica, from the caches.

mod api;
mod broker;
mod cli;
mod control;
mod data;
mod google;
mod model;
mod security;
mod state;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::service::{Service, ServiceArgs};

pub use self::cli::Cli;
use self::{
    broker::{
        Broker,
        disk::{DiskBroker, DrainingBroker},
        limits::Limits,
        memory::MemoryBroker,
        nats::NatsBroker,
        pubsub::PubSubBroker,
    },
    cli::{Command, NAME, Settings},
    control::identity::Identities,
    google::CredentialCache,
    model::storage::broker::BrokerKind,
    security::Security,
    state::{
        State, caches::Caches, drops::Drops, given_up::GivenUpReports, memory_sync::MemorySync, repair::Repairs,
        topics::TopicStates, webhooks::Webhooks,
    },
};

impl Cli {
    /// Does what the command line asks for.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Some(Command::Crds) => reconcile_core::cli::print_crds(&api::crds(self.settings.bind_subscriptions))?,
            Some(Command::Inspect(args)) => args.run()?,
            Some(Command::Events(args)) => args.run()?,
            Some(Command::Salvage(args)) => args.run(&self.settings.disk).await?,
            None => serve(self.settings, self.service).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(settings: Settings, args: ServiceArgs) -> anyhow::Result<()> {
    let (ingress_url, certificate) = (settings.ingress_url()?, settings.security.certificate()?);
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let caches = Caches::watch(&mut service);
    let drops = Arc::new(Drops::register(service.metrics()));
    let runtime = data::Runtime::start(settings.data_plane_threads)?;
    let mut identities = Identities::default();
    let (broker, memory_sync): (Arc<dyn Broker>, _) = match settings.broker {
        BrokerKind::Memory => {
            let limits = Limits { topic: settings.memory_channel_size, total: settings.memory_total_size };
            let broker = Arc::new(MemoryBroker::new(limits));
            (Arc::clone(&broker) as _, Some(MemorySync::start(broker, &caches, &drops)))
        }
        BrokerKind::Disk => (Arc::new(DiskBroker::open(&settings.disk).await?), None),
        BrokerKind::Nats => {
            let (broker, leases) = runtime.enter(NatsBroker::new(&settings.nats)).await?;
            runtime.enter(async { service.tasks().spawn("leases", leases) }).await;
            (Arc::new(broker), None)
        }
        BrokerKind::PubSub => {
            let (args, credential_cache) = (&settings.google, CredentialCache::new(&settings.google, service.client()));
            identities =
                Identities::new(&service, &caches, args, credential_cache.clone(), settings.broker_check_interval);
            (Arc::new(PubSubBroker::new(args, credential_cache)), None)
        }
    };
    let broker = if settings.disk.drain {
        Arc::new(DrainingBroker::start(&service, &settings.disk, broker).await?)
    } else {
        broker
    };
    let egress = Arc::new(settings.egress(service.client().default_namespace(), ingress_url));
    let state = Arc::new(State {
        repairs: Repairs::new(&caches, settings.broker_check_interval),
        topics: TopicStates::default(),
        security: Security::start(&service, &settings.security, certificate, settings.bind_subscriptions),
        webhooks: Webhooks::new(service.client(), &caches, &egress, &settings.default_options),
        egress,
        default_options: settings.default_options,
        given_up: GivenUpReports::default(),
        caches,
        broker,
        drops,
    });
    let control =
        control::Config { bind_subscriptions: settings.bind_subscriptions, backlog_grace: settings.backlog_grace };
    control::start(&mut service, &state, identities, control);
    let data = data::Config {
        ingress_bind_address: settings.ingress_bind_address,
        ingress_tls_bind_address: settings.security.ingress_tls_bind_address,
        max_event_size: settings.max_event_size,
        backlog_interval: settings.backlog_interval,
        shed_after: settings.shed_after,
        inspect_socket: settings.inspect_socket,
    };
    runtime.enter(data::start(&service, &state, data)).await?;

    let result = service.run().await;
    memory_sync.inspect(MemorySync::report_losses);
    result
}
