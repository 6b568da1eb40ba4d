//! The ingress and the dispatcher, which run on every replica.

mod backlog;
mod context;
mod dispatch;
mod ingress;
mod inspect;
mod metrics;
mod runtime;

use std::{path::PathBuf, sync::Arc, time::Duration};

use reconcile_core::service::{Service, http::BindAddress};
use tokio_util::sync::CancellationToken;

use self::{context::Context, dispatch::Dispatcher, ingress::Ingress, metrics::Metrics};
pub(crate) use self::{
    inspect::{EventsArgs, InspectArgs},
    runtime::Runtime,
};
use crate::state::State;

pub(crate) struct Config {
    pub ingress_bind_address: BindAddress,
    pub ingress_tls_bind_address: BindAddress,
    pub max_event_size: usize,
    pub backlog_interval: Duration,
    pub shed_after: Duration,
    pub inspect_socket: Option<PathBuf>,
}

/// On shutdown the ingress closes first, then the broker drains, then the dispatcher stops.
pub(crate) async fn start(service: &Service, state: &Arc<State>, config: Config) -> anyhow::Result<()> {
    let context = Arc::new(Context { state: Arc::clone(state), metrics: Metrics::register(service.metrics()) });
    let (tasks, drained) = (service.tasks(), CancellationToken::new());
    let server = config.ingress_bind_address.bind("--ingress-bind-address").await?;
    let tls_server = match state.security.certificate {
        Some(_) => config.ingress_tls_bind_address.bind("--ingress-tls-bind-address").await?,
        None => None,
    };
    let ingress = Ingress::start(service, &context, config.max_event_size);
    tasks.spawn_graceful("ingress", {
        let ingress = Arc::clone(&ingress);
        let (broker, stopping, drained) = (Arc::clone(&state.broker), tasks.stopping(), drained.clone());
        async move {
            let _stop_dispatcher = drained.drop_guard();
            ingress.serve(server, tls_server, stopping).await;
            broker.drained().await;
        }
    });
    let dispatcher = Dispatcher::new(&context, ingress, service.metrics(), config.max_event_size, config.shed_after);
    if let Some(path) = &config.inspect_socket {
        tasks.spawn("inspect", inspect::Server::bind(path, state, dispatcher.subscribers())?.serve());
    }
    tasks.spawn_graceful("dispatcher", {
        let (security, filled) = (Arc::clone(&state.security), service.filled());
        async move {
            // Knative's trust bundles are read before its switches count as known.
            drained.run_until_cancelled(security.features()).await;
            // Which subscribers are channels is known only from the full caches.
            drained.run_until_cancelled(filled).await;
            dispatcher.run(drained).await;
        }
    });
    tasks.spawn("given up", {
        let state = Arc::clone(state);
        async move { state.given_up.write_all(&state.caches).await }
    });
    tasks.spawn("backlog", backlog::sample(context, service.filled(), config.backlog_interval));
    Ok(())
}
