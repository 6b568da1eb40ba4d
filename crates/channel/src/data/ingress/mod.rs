//! Takes events from producers, and answers 202 once the broker has them.

mod body;
mod callers;
mod rejection;
mod routes;
mod store;

use std::{
    mem::take,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures::future::OptionFuture;
use http::{Method, StatusCode, Uri, request::Parts};
use reconcile_core::{
    runtime::trace,
    service::{Service, http::Server},
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    body::BodyReader,
    callers::{Callers, FIRST_READ_WAIT, Sender},
    rejection::{ALLOWED_METHODS, Rejection},
    routes::{Route, Routes},
};
use crate::{
    data::context::Context,
    model::{
        access::{features::Features, ingress_url::IngressTarget},
        event::{Batch, Event},
        storage::broker::Admission,
    },
};

/// The answer to `OPTIONS`, which includes consent to the handshake of CloudEvents' webhook specification.
const OPTIONS_HEADERS: [(&str, &str); 3] =
    [("allow", ALLOWED_METHODS), ("webhook-allowed-origin", "*"), ("webhook-allowed-rate", "*")];
const MAX_CONNECTIONS: usize = 2048;

/// What becomes of an event for a channel that has no subscriber.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unread {
    Discard,
    Refuse,
}

pub(crate) struct Ingress {
    context: Arc<Context>,
    routes: Arc<Routes>,
    callers: Callers,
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
            callers: Callers::new(context),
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
    pub(crate) async fn serve(self: Arc<Self>, plain: Option<Server>, tls: Option<Server>, stop: CancellationToken) {
        let router = |is_tls| Router::new().fallback(answer).with_state((Arc::clone(&self), is_tls));
        let plain = plain.map(|server| server.serve(router(false), MAX_CONNECTIONS, stop.clone()));
        let tls = tls.zip(self.context.state.security.certificate.as_ref()).map(|(server, certificate)| {
            server.serve_over(|stream| certificate.accept(stream), router(true), MAX_CONNECTIONS, stop.clone())
        });
        tokio::join!(OptionFuture::from(plain), OptionFuture::from(tls), stop.cancelled());
    }

    /// Stores a delivery, a reply or a dead letter, which is checked as a request with a token of `subject` would be.
    pub(super) async fn store_directly(
        &self,
        to: &IngressTarget,
        subject: &str,
        event: &Event,
        unread: Unread,
    ) -> Result<(), Rejection> {
        let features = self.features().await?;
        let route = self.routes.find(&to.path()).await?;
        if features.uses_tokens()
            && let Some(admitted) =
                self.callers.check_sender(&features, &route.protection, Sender::Subscription(subject)).await?
        {
            self.callers.check_event(&features, &route.protection, &admitted, event)?;
        }
        if unread == Unread::Refuse && !route.is_read(&self.context.state) {
            return Err(Rejection::NoSubscriber);
        }
        store::store(&self.context.state, &route, event, Admission::Replacement).await
    }

    /// The security features, if events can be taken under them.
    async fn features(&self) -> Result<Arc<Features>, Rejection> {
        let security = &self.context.state.security;
        let features = match security.known_features() {
            Some(features) => features,
            None => Box::pin(timeout(FIRST_READ_WAIT, security.features())).await.map_err(|_| Rejection::Unknown)?,
        };
        if features.fault.is_some() { Err(Rejection::NotReady) } else { Ok(features) }
    }

    async fn route(&self, uri: &Uri) -> Result<Arc<Route>, Rejection> {
        if !self.caches_filled.load(Relaxed) {
            return Err(Rejection::Unknown);
        }
        self.routes.find(self.context.state.egress.ingress_url.below(uri.path()).ok_or(Rejection::NotFound)?).await
    }

    async fn accept(&self, head: &mut Parts, body: &mut Body, is_tls: bool) -> Result<(), Rejection> {
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        let features = self.features().await?;
        if !features.transport_encryption.allows(is_tls) {
            return Err(Rejection::WrongPort);
        }
        let (mut checked_route, mut admitted) = (None, None);
        // A caller who may not send must not take up memory.
        if features.uses_tokens() {
            let route = checked_route.insert(self.route(&head.uri).await?);
            admitted = self.callers.check_caller(&features, &route.protection, &head.headers).await?;
        }
        let (body, _memory) = self.body_reader.read(body).await?;
        let route = match checked_route {
            Some(route) => route,
            None => self.route(&head.uri).await?,
        };
        let admit = |event: &Event| match &admitted {
            Some(admitted) => self.callers.check_event(&features, &route.protection, admitted, event),
            None => Ok(()),
        };
        if Batch::is_announced(&head.headers) {
            let batch = Batch::from_http(&head.headers, &body)?;
            let _copies = self.body_reader.reserve(batch.size())?;
            let events = batch.events()?;
            for (index, event) in events.iter().enumerate() {
                admit(event).map_err(|cause| Rejection::InBatch(index, Box::new(cause)))?;
            }
            return Box::pin(store::store_all(&self.context.state, &route, &events)).await;
        }
        let event = Event::from_http(&head.headers, &body)?;
        drop((take(&mut head.headers), take(&mut head.uri), body));
        admit(&event)?;
        store::store(&self.context.state, &route, &event, route.admission(&event)).await
    }
}

async fn answer(State((ingress, is_tls)): State<(Arc<Ingress>, bool)>, mut request: Request) -> Response {
    if request.method() == Method::OPTIONS {
        return OPTIONS_HEADERS.into_response();
    }
    let span = trace::hop("receive", request.headers_mut());
    let (mut head, mut body) = request.into_parts();
    match ingress.accept(&mut head, &mut body, is_tls).instrument(span).await {
        Ok(()) => StatusCode::ACCEPTED.into_response(),
        Err(rejection) => {
            body::discard(&head.headers, body);
            ingress.context.metrics.refused(rejection.status()).inc();
            rejection.into_response()
        }
    }
}
