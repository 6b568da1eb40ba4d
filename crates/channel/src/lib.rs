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
mod binder;
mod broker;
mod caches;
mod channel;
mod cli;
mod dispatch;
mod event;
mod google;
mod identity;
mod ingress;
mod metrics;
mod mirror;
mod placement;
mod pull_subscription;
mod repair;
mod resolve;
mod size;
mod throttle;
mod topic;
mod turns;

use std::sync::Arc;

use reconcile_core::{Service, ServiceArgs, service::Fatal};
use tokio_util::sync::CancellationToken;

pub use self::cli::Cli;
use self::{
    broker::{
        Broker, BrokerKind,
        memory::{Limits, MemoryBroker},
        nats::NatsBroker,
        pubsub::PubSubBroker,
    },
    caches::Caches,
    cli::Settings,
    dispatch::{Dispatcher, Guard},
    google::Keyring,
    identity::Identities,
    ingress::{BaseUrl, Ingress},
    metrics::Metrics,
    mirror::Mirror,
    repair::Repairs,
    resolve::Resolver,
    turns::Turns,
};

const NAME: &str = "channel";

/// What the reconcilers and the data plane have in common.
struct Shared {
    caches: Caches,
    broker: Arc<dyn Broker>,
    identities: Identities,
    resolver: Resolver,
    repairs: Repairs,
    turns: Turns,
    metrics: Metrics,
    guard: Guard,
    ingress_url: BaseUrl,
}

async fn serve(settings: Settings, args: ServiceArgs) -> Result<(), Fatal> {
    let ingress_url = settings.ingress_url()?;
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let caches = Caches::watch(&mut service);
    let mut identities = Identities::default();
    let (broker, mirror): (Arc<dyn Broker>, _) = match settings.broker {
        BrokerKind::Memory => {
            let limits = Limits { topic: settings.memory_channel_size, total: settings.memory_total_size };
            let broker = Arc::new(MemoryBroker::new(limits));
            (Arc::clone(&broker) as _, Some(Mirror::start(broker, &caches)))
        }
        BrokerKind::Nats => {
            let (broker, leases) = NatsBroker::new(&settings.nats).await?;
            service.tasks().spawn("leases", leases);
            (Arc::new(broker), None)
        }
        BrokerKind::PubSub => {
            let (args, keyring) = (&settings.google, Keyring::new(&settings.google, service.client()));
            identities = Identities::new(&service, &caches, args, keyring.clone(), settings.broker_check_interval);
            (Arc::new(PubSubBroker::new(args, keyring)), None)
        }
    };
    let shared = Arc::new(Shared {
        resolver: Resolver::new(&service, &settings.cluster_domain),
        repairs: Repairs::new(&caches, settings.broker_check_interval),
        turns: Turns::default(),
        metrics: Metrics::register(service.metrics()),
        guard: Guard { allow_loopback: settings.allow_loopback_destinations },
        caches,
        broker,
        identities,
        ingress_url,
    });

    channel::start(&mut service, &shared);
    topic::start(&mut service, &shared);
    pull_subscription::start(&mut service, &shared);
    if settings.bind_subscriptions {
        binder::start(&mut service, &shared);
    }
    start_data_plane(&service, &shared, &settings).await?;

    let result = service.run().await;
    mirror.inspect(Mirror::report_losses);
    result
}

/// On shutdown the ingress closes first, then the broker drains, then the dispatcher stops.
async fn start_data_plane(service: &Service, shared: &Arc<Shared>, settings: &Settings) -> Result<(), Fatal> {
    let (tasks, drained) = (service.tasks(), CancellationToken::new());
    let server = settings.ingress_bind_address.bind("--ingress-bind-address").await?;
    let ingress = Ingress::start(service, shared, settings.max_event_size);
    tasks.spawn_graceful("ingress", {
        let (broker, stopping, drained) = (Arc::clone(&shared.broker), tasks.stopping(), drained.clone());
        async move {
            let _tell_the_dispatcher = drained.drop_guard();
            match server {
                Some(server) => ingress.serve(server, stopping).await,
                None => stopping.cancelled().await,
            }
            broker.drained().await;
        }
    });
    tasks.spawn_graceful("dispatcher", Dispatcher::new(shared, settings.max_event_size).run(drained));
    tasks.spawn("backlog", metrics::sample_backlog(Arc::clone(shared), service.filled(), settings.backlog_interval));
    Ok(())
}
