//! Posts an event to a channel's address.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, StatusCode, Uri,
    header::{AUTHORIZATION, RETRY_AFTER, USER_AGENT},
    uri::Scheme,
};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use quick_cache::sync::Cache;
use reconcile_core::service::tls::client_config;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::reply::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an idle connection is kept. Servers keep theirs longer, so we never send on one that they are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 4096;
/// The most clients to keep. Each set of authorities needs one, and certificates rotate.
const MAX_CLIENTS: usize = 16;
const AGENT: HeaderValue = HeaderValue::from_static(concat!("quintet-publisher/", env!("CARGO_PKG_VERSION")));

type Client = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Why a channel does not have an event.
pub(super) enum SendError {
    /// Nothing at the address knows the channel, which often passes within moments.
    Unreachable(Problem),
    /// The channel wants a token, or another one.
    Unauthorized(Problem),
    /// The channel said no.
    Refused(Problem),
}

impl SendError {
    pub(super) fn status(&self) -> StatusCode {
        let (Self::Unreachable(problem) | Self::Unauthorized(problem) | Self::Refused(problem)) = self;
        problem.status
    }
}

/// Whose certificates a client accepts.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Trust {
    /// For plain HTTP, which then never pays for loading the system's certificates.
    Nobody,
    System,
    Pem(String),
}

pub(super) struct Forwarder(Cache<Trust, Arc<Client>>);

impl Default for Forwarder {
    fn default() -> Self {
        Self(Cache::new(MAX_CLIENTS))
    }
}

impl Forwarder {
    /// `Ok` once the channel has taken what is posted. `ca_certs` is what the channel gives beside its URL.
    pub(super) async fn send(
        &self,
        url: &Uri,
        ca_certs: Option<&str>,
        token: Option<&HeaderValue>,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<(), SendError> {
        let is_https = url.scheme() == Some(&Scheme::HTTPS);
        let trust = match ca_certs {
            Some(pem) if is_https && !pem.is_empty() => Trust::Pem(pem.to_owned()),
            _ if is_https => Trust::System,
            _ => Trust::Nobody,
        };
        let mut request = Request::new(Full::new(body.clone()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = url.clone();
        *request.headers_mut() = headers.clone();
        request.headers_mut().insert(USER_AGENT, AGENT);
        request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token.clone())));

        let unreachable = |error: anyhow::Error| {
            SendError::Unreachable(Problem::unavailable(format!("cannot reach the channel: {error:#}")))
        };
        let client = self.0.get_or_insert_with(&trust, || client(&trust).map(Arc::new)).map_err(unreachable)?;
        let response = client.request(request).await.map_err(|error| unreachable(error.into()))?;
        let (status, has_retry_after) = (response.status(), response.headers().contains_key(RETRY_AFTER));
        // Reading to the end also frees the connection for the next event.
        let answer = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
        classify(status, has_retry_after, &answer.map(http_body_util::Collected::to_bytes).unwrap_or_default())
    }
}

fn client(trust: &Trust) -> anyhow::Result<Client> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match trust {
        Trust::Nobody => Vec::new(),
        Trust::System => rustls_native_certs::load_native_certs().certs,
        Trust::Pem(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
    });
    let (tls, mut tcp) = (client_config(roots)?, HttpConnector::new());
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    Ok(legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector))
}

/// Turns the channel's answer into one that tells the producer whether to try again.
fn classify(status: StatusCode, has_retry_after: bool, answer: &[u8]) -> Result<(), SendError> {
    if status.is_success() {
        return Ok(());
    }
    let message = format!("the channel answered {status} {}", String::from_utf8_lossy(answer));
    let problem = |status| Problem::new(status, message.trim_end());
    Err(match status.as_u16() {
        401 => SendError::Unauthorized(problem(StatusCode::INTERNAL_SERVER_ERROR)),
        404 => SendError::Unreachable(problem(StatusCode::SERVICE_UNAVAILABLE)),
        // A sidecar answers so in place of a refused connection. The channel's own 503 has `Retry-After`.
        502 | 503 if !has_retry_after => SendError::Unreachable(problem(StatusCode::SERVICE_UNAVAILABLE)),
        400 | 413 | 415 | 429 => SendError::Refused(problem(status)),
        408 | 409 | 502..=504 => SendError::Refused(problem(StatusCode::SERVICE_UNAVAILABLE)),
        _ => SendError::Refused(problem(StatusCode::INTERNAL_SERVER_ERROR)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_2xx_counts_as_published_and_only_the_events_own_faults_are_the_producers() {
        for (answer, told) in
            [(202, 200), (302, 500), (400, 400), (401, 500), (404, 503), (413, 413), (429, 429), (500, 500), (503, 503)]
        {
            let status = classify(StatusCode::from_u16(answer).unwrap(), false, b"")
                .err()
                .map_or(StatusCode::OK, |it| it.status());
            assert_eq!(status, told, "{answer}");
        }
    }

    #[tokio::test]
    async fn a_proxys_503_is_retried_as_a_refused_connection_is_and_the_channels_own_is_not() -> testkit::Result {
        let sink = testkit::Sink::start().await?;
        sink.respond(async |request| {
            let advice = (request.uri == "/channel").then_some([(RETRY_AFTER, "1")]);
            (StatusCode::SERVICE_UNAVAILABLE, advice, "")
        });
        for (path, is_retried) in [("sidecar", true), ("channel", false)] {
            let url = format!("{}/{path}", sink.url()).parse()?;
            let sent = Forwarder::default().send(&url, None, None, &HeaderMap::new(), &Bytes::new()).await;
            assert_eq!(matches!(sent, Err(SendError::Unreachable(_))), is_retried, "{path}");
        }
        assert_eq!(sink.received()[0].header("user-agent"), AGENT.to_str().ok());
        Ok(())
    }
}
