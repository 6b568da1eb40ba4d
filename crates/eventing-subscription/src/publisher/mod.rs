//! Takes events from producers and posts each to the channels of the topics that it matches.
//!
//! ```text
//! request --body--> bytes --legacy, cloudevent, batch--> Event --variant--> topics --fanout--> channels --> reply
//! ```

mod access;
mod batch;
mod body;
mod callers;
mod cloudevent;
mod event;
mod fanout;
mod forward;
#[cfg(test)]
mod fuzz;
mod legacy;
mod lookup;
mod metrics;
mod reply;
mod reviews;
mod security;
mod servers;
mod subscribed;
mod tokens;
mod variant;

use std::{sync::Arc, time::Instant};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri, header::ALLOW, request::Parts};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reconcile_core::{
    runtime::trace,
    service::{Service, http::Server},
};
use tracing::{Instrument, debug, warn};

pub(crate) use self::security::SecurityArgs;
use self::{
    access::Caller,
    body::MemoryLimit,
    callers::{Callers, LOG_PAUSE},
    event::Event,
    fanout::{Fanout, Outgoing},
    metrics::RequestMetrics,
    reply::{Problem, PublishOutcome},
    tokens::Tokens,
    variant::Variant,
};
use crate::{
    model::settings::PublisherSettings,
    state::{bus::Bus, metrics::Published},
    topic::Topic,
};

const METHODS: &str = "POST, OPTIONS";
/// The answer to `OPTIONS`, which includes consent to the handshake of CloudEvents' webhook specification.
const OPTIONS_HEADERS: [(&str, &str); 3] =
    [("allow", METHODS), ("webhook-allowed-origin", "*"), ("webhook-allowed-rate", "*")];
const SUBSCRIBED_PATH: &str = "/{application}/v1/events/subscribed";
const NOT_FOUND: &str = "post to /publish, /<application>/v1/events, /v1/events or /v2/events";

/// The routes that take events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Api {
    CloudEvents,
    /// The legacy route of today's Kyma.
    Application,
    /// The two routes of Kyma 1.x.
    V1,
    V2,
}

impl Api {
    fn path(self) -> &'static str {
        match self {
            Self::CloudEvents => "/publish",
            Self::Application => "/{application}/v1/events",
            Self::V1 => "/v1/events",
            Self::V2 => "/v2/events",
        }
    }

    fn max_body_bytes(self) -> usize {
        if self == Self::CloudEvents { 1 << 20 } else { 64 << 10 }
    }

    fn parse(self, uri: &Uri, headers: &HeaderMap, body: &Bytes) -> Result<Event, Problem> {
        match self {
            Self::CloudEvents => cloudevent::parse(headers, body),
            Self::Application => legacy::parse_for_application(&application(uri), headers, body),
            Self::V1 => legacy::parse_v1(headers, body),
            Self::V2 => legacy::parse_v2(headers, body),
        }
    }
}

struct Publisher {
    bus: Arc<Bus>,
    settings: PublisherSettings,
    callers: Callers,
    memory: MemoryLimit,
    fanout: Fanout,
    metrics: RequestMetrics,
    published: Published,
    /// When an event without a subscriber was last logged.
    ignored_logged: Mutex<Option<Instant>>,
}

pub(crate) async fn start(
    service: &Service,
    bus: &Arc<Bus>,
    server: Server,
    settings: PublisherSettings,
    security: &SecurityArgs,
) -> anyhow::Result<()> {
    let tokens = Tokens::new(service.client(), security.service_account.as_deref());
    let metrics = RequestMetrics::register(service.metrics());
    let publisher = Publisher {
        bus: Arc::clone(bus),
        settings,
        callers: Callers::new(service, security, &bus.settings.channel_namespace),
        memory: MemoryLimit::default(),
        fanout: Fanout::start(service, bus, tokens, metrics.clone()),
        metrics,
        published: Published::register(service.metrics(), bus),
        ignored_logged: Mutex::default(),
    };
    let router = [Api::CloudEvents, Api::Application, Api::V1, Api::V2]
        .into_iter()
        .fold(Router::new(), |router, api| router.route(api.path(), route(api)))
        .route(SUBSCRIBED_PATH, get(list_subscribed))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, NOT_FOUND))
        .with_state(Arc::new(publisher));
    servers::start(service, server, router, security).await
}

fn route(api: Api) -> MethodRouter<Arc<Publisher>> {
    let publish = async move |State(publisher): State<Arc<Publisher>>, mut request: Request| {
        let (started, span) = (Instant::now(), trace::hop("publish", request.headers_mut()));
        let (head, mut body) = request.into_parts();
        let answer = publisher.answer(api, &head, &mut body).instrument(span).await;
        let response = match answer.inspect_err(|_| body::discard(&head.headers, body)) {
            Ok(response) => response,
            Err(problem) if api == Api::Application => problem.into_terse_response(),
            Err(problem) => problem.into_response(),
        };
        publisher.metrics.answered("post", api.path(), response.status(), started.elapsed());
        response
    };
    post(publish)
        .options(async || OPTIONS_HEADERS)
        .fallback(async || ([(ALLOW, METHODS)], Problem::new(StatusCode::METHOD_NOT_ALLOWED, "use POST")))
}

async fn list_subscribed(State(publisher): State<Arc<Publisher>>, uri: Uri, headers: HeaderMap) -> Response {
    let started = Instant::now();
    let response =
        publisher.subscribed(&application(&uri), &headers).await.unwrap_or_else(Problem::into_terse_response);
    publisher.metrics.answered("get", SUBSCRIBED_PATH, response.status(), started.elapsed());
    response
}

/// The first segment of the path.
fn application(uri: &Uri) -> String {
    percent_decode_str(uri.path().split('/').nth(1).unwrap_or_default()).decode_utf8_lossy().into_owned()
}

impl Publisher {
    /// The types of `application` that Subscriptions ask for. Only those who may publish them are told.
    async fn subscribed(&self, application: &str, headers: &HeaderMap) -> Result<Response, Problem> {
        if let Some(caller) = self.callers.identify(headers).await? {
            self.callers.authorize(&caller, [application].into()).await?;
        }
        self.bus.subscriptions.filled().await.map_err(|error| Problem::unavailable(error.to_string()))?;
        let all = self.bus.subscriptions.all();
        let specs = all.iter().flat_map(|subscription| &subscription.spec);
        Ok(Json(subscribed::list(specs, application, &self.settings.type_prefix)).into_response())
    }

    async fn answer(&self, api: Api, head: &Parts, body: &mut Body) -> Result<Response, Problem> {
        let caller = self.callers.identify(&head.headers).await?;
        let (body, _reserved) = self.memory.read(body, api.max_body_bytes()).await?;
        let no_content = api == Api::CloudEvents && self.settings.no_content;

        if api == Api::CloudEvents && batch::is_batch(&head.headers) {
            let events = batch::parse(&head.headers, &body)?;
            let _reserved = self.memory.reserve(batch::overhead(&events))?;
            let events = events.into_iter().enumerate().map(|(index, event)| {
                let id = event.id.clone();
                self.outgoing(event, no_content).map_err(|problem| problem.in_batch(index, Some(&id)))
            });
            let outgoing = events.collect::<Result<Vec<_>, _>>()?;
            let published = self.publish(caller.as_ref(), &outgoing).await?;
            return Ok(if no_content {
                StatusCode::NO_CONTENT.into_response()
            } else {
                reply::batch_receipt(published, outgoing.len() - published)
            });
        }

        let event = api.parse(&head.uri, &head.headers, &body)?;
        let outgoing = [self.outgoing(event, no_content || api == Api::Application)?];
        let outcome = if self.publish(caller.as_ref(), &outgoing).await? > 0 {
            PublishOutcome::Published
        } else {
            PublishOutcome::Ignored
        };
        let id = &outgoing[0].event.id;
        Ok(match (api, outcome) {
            _ if no_content => StatusCode::NO_CONTENT.into_response(),
            (Api::Application, _) => reply::application_receipt(id).into_response(),
            (Api::CloudEvents, PublishOutcome::Published) => {
                (StatusCode::ACCEPTED, outcome.receipt(id)).into_response()
            }
            _ => outcome.receipt(id).into_response(),
        })
    }

    /// Today's Kyma refuses an event without a subject, so the answers that imitate it do too.
    fn outgoing(&self, event: Event, needs_subject: bool) -> Result<Outgoing, Problem> {
        match Variant::all(&event, &self.settings.type_prefix) {
            (_, Err(error)) if needs_subject => Err(Problem::new(StatusCode::BAD_REQUEST, error.to_string())),
            (variants, _) => Ok(Outgoing { event, variants }),
        }
    }

    /// Publishes and counts the events, and gives the number that a channel took.
    async fn publish(&self, caller: Option<&Arc<Caller>>, outgoing: &[Outgoing]) -> Result<usize, Problem> {
        if let Some(caller) = caller {
            self.callers.authorize(caller, outgoing.iter().flat_map(Outgoing::sources).collect()).await?;
        }
        let result = self.fanout.publish(outgoing).await;
        for (position, Outgoing { variants, .. }) in outgoing.iter().enumerate() {
            let named = variants.first().map(|variant| &variant.sent);
            let (status, code, topic) = match result.as_ref().map(|takers| takers[position].as_deref()) {
                Ok(Some(topic)) => (PublishOutcome::Published.status(), StatusCode::NO_CONTENT, Some(topic)),
                Ok(None) => {
                    self.log_ignored(named);
                    (PublishOutcome::Ignored.status(), StatusCode::NO_CONTENT, named)
                }
                Err(problem) => ("failed", problem.status, named),
            };
            self.published.count(status, code, topic);
        }
        let takers = result.inspect_err(|problem| debug!(%problem, "event was not published"))?;
        Ok(takers.iter().flatten().count())
    }

    fn log_ignored(&self, topic: Option<&Topic>) {
        let mut logged = self.ignored_logged.lock();
        if logged.is_none_or(|at| at.elapsed() >= LOG_PAUSE) {
            *logged = Some(Instant::now());
            let (source, event_type) = topic.map(|topic| (topic.source(), topic.type_())).unzip();
            warn!(source, event_type, "ignoring events, as no activated Subscription asks for them");
        }
    }
}
