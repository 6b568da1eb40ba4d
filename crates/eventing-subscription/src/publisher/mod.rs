//! Takes events from producers and posts each to the channel of its topic.
//!
//! ```text
//! request --body--> bytes --legacy, cloudevent--> Event --lookup--> channel --forward--> reply
//! ```

mod body;
mod cloudevent;
mod event;
mod forward;
mod legacy;
mod lookup;
mod reply;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header::ALLOW};
use reconcile_core::{
    Service,
    backoff::Backoff,
    service::{http::Server, trace},
};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, debug};

use self::{
    body::MemoryLimit,
    event::Event,
    forward::{Forwarder, SendError},
    lookup::Lookup,
    reply::{Problem, PublishOutcome},
};
use crate::{api::knative::Channel, bus::Bus, metrics::Published, topic::Topic};

const MAX_CONNECTIONS: usize = 4096;
/// The deadline of one publish. It is shorter than the default drain at shutdown, so every request gets its answer.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(15);
/// The waits between tries. A channel may be Ready a moment before its ingress knows it, or be amid a restart.
const RETRY: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(2) };
const RETRIES: u32 = 5;
const METHODS: &str = "POST, OPTIONS";
/// The answer to `OPTIONS`, which includes consent to the handshake of CloudEvents' webhook specification.
const OPTIONS_HEADERS: [(&str, &str); 3] =
    [("allow", METHODS), ("webhook-allowed-origin", "*"), ("webhook-allowed-rate", "*")];

/// What differs between the publisher's routes.
#[derive(Clone, Copy)]
struct Api {
    max_body_bytes: usize,
    parse: fn(&HeaderMap, &Bytes) -> Result<Event, Problem>,
    published: StatusCode,
}

const V1: Api = Api { max_body_bytes: 64 << 10, parse: legacy::parse_v1, published: StatusCode::OK };
const V2: Api = Api { parse: legacy::parse_v2, ..V1 };
const CLOUD_EVENTS: Api = Api { max_body_bytes: 1 << 20, parse: cloudevent::parse, published: StatusCode::ACCEPTED };

struct Publisher {
    bus: Arc<Bus>,
    memory: MemoryLimit,
    lookup: Lookup,
    forwarder: Forwarder,
    published: Published,
}

pub(crate) fn start(service: &Service, bus: &Arc<Bus>, server: Server) {
    let publisher = Publisher {
        bus: Arc::clone(bus),
        memory: MemoryLimit::default(),
        lookup: Lookup::start(service.tasks(), bus.channels.clone()),
        forwarder: Forwarder::default(),
        published: Published::register(service.metrics(), bus),
    };
    let router = Router::new()
        .route("/v1/events", route(V1))
        .route("/v2/events", route(V2))
        .route("/publish", route(CLOUD_EVENTS))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "post to /publish, /v1/events or /v2/events"))
        .with_state(Arc::new(publisher));
    service.tasks().spawn_graceful("publisher", server.serve(router, MAX_CONNECTIONS, service.tasks().stopping()));
}

fn route(api: Api) -> MethodRouter<Arc<Publisher>> {
    let publish = async move |State(publisher): State<Arc<Publisher>>, mut request: Request| {
        let span = trace::hop("publish", request.headers_mut());
        publisher.answer(api, request).instrument(span).await
    };
    post(publish)
        .options(async || OPTIONS_HEADERS)
        .fallback(async || ([(ALLOW, METHODS)], Problem::new(StatusCode::METHOD_NOT_ALLOWED, "use POST")))
}

impl Publisher {
    async fn answer(&self, api: Api, request: Request) -> Result<Response, Problem> {
        let (head, body) = request.into_parts();
        let (body, _reserved) = self.memory.read(body, api.max_body_bytes).await?;
        let event = (api.parse)(&head.headers, &body)?;

        let outcome = match &event.topic {
            Some(topic) => timeout(PUBLISH_TIMEOUT, self.publish(topic, &event)).await.unwrap_or_else(|_| {
                Err(Problem::unavailable(format!("the channel for {topic} did not answer in time")))
            }),
            None => Ok(PublishOutcome::Ignored),
        };
        self.published.count(outcome.as_ref().map_or("failed", |outcome| outcome.status()), event.topic.as_ref());
        let outcome = outcome.inspect_err(|problem| debug!(%problem, "event was not published"))?;
        let status = if outcome == PublishOutcome::Published { api.published } else { StatusCode::OK };
        Ok((status, outcome.receipt(&event.id)).into_response())
    }

    async fn publish(&self, topic: &Topic, event: &Event) -> Result<PublishOutcome, Problem> {
        let mut retries = 0;
        loop {
            // The cache is good enough to send an event, but never to turn one away.
            let cached = self.bus.channel(topic).filter(|channel| retries == 0 && ingress(channel).is_ok());
            let channel = match cached {
                Some(channel) => channel,
                None => match self.lookup.channel(topic).await {
                    Ok(Some(channel)) => channel,
                    Ok(None) if !self.bus.awaits_channel(topic) => return Ok(PublishOutcome::Ignored),
                    Ok(None) => return Err(Problem::unavailable(format!("the channel for {topic} is yet to be made"))),
                    // An outage of the API server must not end the retries.
                    Err(problem) if retries > 0 => self.bus.channel(topic).ok_or(problem)?,
                    Err(problem) => return Err(problem),
                },
            };
            let url = ingress(&channel)
                .map_err(|state| Problem::unavailable(format!("channel {} {state}", channel.meta.key())))?;
            let ca_certs = channel.status.address.as_ref().and_then(|address| address.ca_certs.as_deref());
            match self.forwarder.send(url, ca_certs, event).await {
                Ok(()) => return Ok(PublishOutcome::Published),
                Err(SendError::Unreachable(_)) if retries < RETRIES => sleep(RETRY.jittered(retries)).await,
                Err(SendError::Unreachable(problem) | SendError::Refused(problem)) => return Err(problem),
            }
            retries += 1;
        }
    }
}

/// The URL at which `channel` takes events. Its generation is not checked: that moves with each new subscriber,
/// and the channel's own answer tells whether it has stored the event.
fn ingress(channel: &Channel) -> Result<&http::Uri, String> {
    if channel.meta.is_terminating() { Err("is being deleted".to_owned()) } else { channel.status.ingress() }
}
