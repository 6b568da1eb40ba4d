//! One connection to NATS, which is made, and made again, in the background.

use std::{future::ready, time::Duration};

use anyhow::Context as _;
use async_nats::{
    Client, Event, ServerError,
    connection::State,
    jetstream::{self, context::RequestErrorKind, response::Response},
};
use reconcile_core::backoff::Backoff;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{
    api::{refused, unavailable},
    args::NatsArgs,
};
use crate::model::{rate_limit::RateLimit, storage::broker::BrokerError};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a call waits for a connection, which covers the start of the process and a quick reconnection.
const CONNECTION_WAIT: Duration = Duration::from_secs(1);
const CONNECTION_POLL: Duration = Duration::from_millis(20);
const RECONNECT: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(2) };
/// How often the server is pinged. After three unanswered pings the client reconnects.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// How many denials are kept for a caller that has not looked yet. One that misses its own times out.
const KEPT_DENIALS: usize = 64;

#[derive(Clone)]
pub(super) struct Connection {
    client: Client,
    jetstream: jetstream::Context,
    /// The start of every subject of JetStream's API.
    api_prefix: String,
    lost: watch::Sender<()>,
    /// The server's words for each permission that we lack. It does not say them in answer to the request.
    denials: broadcast::Sender<String>,
}

impl Connection {
    /// Starts to connect. The server lists the connection under `name`.
    pub(super) async fn open(args: &NatsArgs, name: &'static str) -> anyhow::Result<Self> {
        let (lost, denials) = (watch::Sender::default(), broadcast::Sender::new(KEPT_DENIALS));
        let observer = Observer {
            name,
            urls: args.urls.join(","),
            lost: lost.clone(),
            denials: denials.clone(),
            log_limit: RateLimit::default(),
        };
        let options = args
            .options()?
            .name(name)
            .retry_on_initial_connect()
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|attempts| match u32::try_from(attempts).unwrap_or(u32::MAX).checked_sub(2) {
                Some(earlier) => RECONNECT.jittered(earlier),
                None => Duration::ZERO,
            })
            .event_callback(move |event| {
                observer.note(event);
                ready(())
            });
        let connected = options.connect(args.servers()?).await;
        let client = connected.context("cannot set up the NATS client")?;
        let api_prefix =
            args.domain.as_ref().map_or_else(|| "$JS.API".to_owned(), |domain| format!("$JS.{domain}.API"));
        let jetstream =
            jetstream::ContextBuilder::new().api_prefix(&api_prefix).timeout(CALL_TIMEOUT).build(client.clone());
        Ok(Self { client, jetstream, api_prefix, lost, denials })
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    /// The whole subject of an API call such as `STREAM.LIST`.
    pub(super) fn api_subject(&self, call: &str) -> String {
        format!("{}.{call}", self.api_prefix)
    }

    /// Runs `work` once connected; the client would otherwise queue it, and send it long after its caller has gone.
    /// It ends early when no answer can come: the connection is lost, or a subject that contains `subject` is denied.
    pub(super) async fn run<T>(
        &self,
        subject: &str,
        work: impl Future<Output = Result<T, BrokerError>>,
    ) -> Result<T, BrokerError> {
        let connected = async {
            while self.client.connection_state() != State::Connected {
                sleep(CONNECTION_POLL).await;
            }
        };
        timeout(CONNECTION_WAIT, connected).await.map_err(|_| unavailable("not connected"))?;
        let (mut lost, mut denials) = (self.lost.subscribe(), self.denials.subscribe());
        let denied = async {
            loop {
                if let Ok(words) = denials.recv().await
                    && words.to_lowercase().contains(&subject.to_lowercase())
                {
                    return words;
                }
            }
        };
        tokio::select! {
            biased;
            result = work => result,
            _ = lost.changed() => Err(unavailable("the connection was lost")),
            words = denied => Err(BrokerError::Refused(format!("NATS refused: {words}"))),
        }
    }

    /// Calls JetStream's API, and returns its answer or its refusal.
    pub(super) async fn request<Answer: DeserializeOwned>(
        &self,
        call: &str,
        request: &(impl Serialize + Sync),
    ) -> Result<Response<Answer>, BrokerError> {
        let answer =
            self.run(call, async { Ok(Box::pin(self.jetstream.request(call.to_owned(), request)).await) }).await?;
        answer.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => {
                unavailable(format!("nothing serves {}; check that JetStream is on, and its domain", self.api_prefix))
            }
            _ => unavailable(format!("JetStream: {error}")),
        })
    }

    /// As [`Self::request`], with a refusal as an error. The client's own wrappers each have a different error type.
    pub(super) async fn call<Answer: DeserializeOwned>(
        &self,
        call: &str,
        request: &(impl Serialize + Sync),
    ) -> Result<Answer, BrokerError> {
        match self.request(call, request).await? {
            Response::Ok(answer) => Ok(answer),
            Response::Err { error } => Err(refused(&error)),
        }
    }

    /// Makes a call that deletes a stream or a consumer. One that is absent is no error.
    pub(super) async fn delete(&self, call: &str) -> Result<(), BrokerError> {
        match self.call::<IgnoredAny>(call, &json!({})).await {
            Ok(_) | Err(BrokerError::TopicMissing | BrokerError::SubscriptionMissing) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// Logs what happens to a connection, and tells the calls that wait on it.
struct Observer {
    name: &'static str,
    urls: String,
    lost: watch::Sender<()>,
    denials: broadcast::Sender<String>,
    log_limit: RateLimit,
}

impl Observer {
    fn note(&self, event: Event) {
        let connection = self.name;
        match event {
            Event::Connected => info!(connection, "connected to NATS"),
            Event::Disconnected => {
                warn!(connection, "lost the connection to NATS; reconnecting");
                self.lost.send_replace(());
            }
            Event::ClientError(error) if self.log_limit.allows() => {
                let remedy = "check --nats-url, the credentials, and that the server is up";
                warn!(connection, urls = self.urls, %error, remedy, "cannot connect to NATS; retrying");
            }
            Event::ServerError(error) => {
                if self.log_limit.allows() {
                    warn!(connection, %error, "NATS reported an error");
                }
                if let ServerError::Other(words) = error
                    && words.to_lowercase().starts_with("permissions violation")
                {
                    let _nobody_may_wait = self.denials.send(words);
                }
            }
            _ => {}
        }
    }
}
