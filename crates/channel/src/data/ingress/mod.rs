//! Takes events from producers, and answers 202 once the broker has them.

mod body;
mod rejection;
mod routes;
mod store;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode};
use reconcile_core::{
    Service,
    service::{http::Server, trace},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    body::BodyReader,
    rejection::{ALLOWED_METHODS, Rejection},
    routes::Routes,
};
use crate::{data::context::Context, model::event::Event};

/// The answer to `OPTIONS`, which includes consent to the handshake of CloudEvents' webhook specification.
const OPTIONS_HEADERS: [(&str, &str); 3] =
    [("allow", ALLOWED_METHODS), ("webhook-allowed-origin", "*"), ("webhook-allowed-rate", "*")];
const MAX_CONNECTIONS: usize = 2048;

pub(crate) struct Ingress {
    context: Arc<Context>,
    routes: Arc<Routes>,
    body_reader: BodyReader,
    /// Events are refused until the caches have filled, as the memory broker may know a topic but not all its
    /// subscriptions.
    caches_filled: AtomicBool,
}

impl Ingress {
    pub(crate) fn start(service: &Service, context: &Arc<Context>, max_event_size: usize) -> Arc<Self> {
        for status in Rejection::STATUSES {
            context.metrics.refused(status);
        }
        let ingress = Arc::new(Self {
            context: Arc::clone(context),
            routes: Routes::new(context),
            body_reader: BodyReader::new(max_event_size),
            caches_filled: AtomicBool::new(false),
        });
        service.tasks().spawn("routes", {
            let (ingress, filled) = (Arc::clone(&ingress), service.filled());
            async move {
                filled.await;
                ingress.caches_filled.store(true, Relaxed);
                Arc::clone(&ingress.routes).read_live().await;
            }
        });
        ingress
    }

    /// Serves until `stop`, then finishes the requests under way.
    pub(crate) async fn serve(self: Arc<Self>, server: Server, stop: CancellationToken) {
        server.serve(Router::new().fallback(answer).with_state(self), MAX_CONNECTIONS, stop).await;
    }

    async fn accept(&self, request: Request) -> Result<(), Rejection> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        // The body is read before the route is looked up, because an answer that leaves it unread closes the
        // connection.
        let (body, _memory) = self.body_reader.read(body).await?;
        if !self.caches_filled.load(Relaxed) {
            return Err(Rejection::Unknown);
        }
        let route =
            self.routes.find(self.context.ingress_url.below(head.uri.path()).ok_or(Rejection::NotFound)?).await?;
        let event = Event::from_http(&head.headers, &body)?;
        drop((head, body));
        store::store(&self.context.state, &route, &event).await
    }
}

async fn answer(State(ingress): State<Arc<Ingress>>, mut request: Request) -> Response {
    if request.method() == Method::OPTIONS {
        return OPTIONS_HEADERS.into_response();
    }
    let span = trace::hop("receive", request.headers_mut());
    match ingress.accept(request).instrument(span).await {
        Ok(()) => StatusCode::ACCEPTED.into_response(),
        Err(rejection) => {
            ingress.context.metrics.refused(rejection.status()).inc();
            rejection.into_response()
        }
    }
}
