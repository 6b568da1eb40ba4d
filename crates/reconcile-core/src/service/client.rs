//! The client for the API server.

use std::{path::Path, time::Duration};

use anyhow::{Context, anyhow};
use http::header::{RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config, client::Body};
use tokio::time::sleep;
use tower::service_fn;

use crate::runtime::{
    cache::MAX_SILENCE,
    metrics::{Counters, Metrics},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a request is sent again because the server asks for that. client-go has the same limit.
const MAX_RETRIES: u32 = 10;
const MAX_RETRY_AFTER: Duration = Duration::from_mins(1);

/// A client for the controller `name`, with deadlines and retries, whose requests count in `metrics`.
pub fn connect(name: &str, mut config: Config, metrics: &Metrics) -> anyhow::Result<Client> {
    // kube would also retry without `Retry-After`, for minutes. The queue's backoff does that and holds no worker.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // The read timeout ends requests and watches without an answer, and drops idle connections, which may be dead.
    (config.read_timeout, config.reset_reader_on_write) = (Some(MAX_SILENCE), true);
    // The API server also takes the name of the field manager from this header.
    config.headers.extend(HeaderValue::try_from(format!("quintet-{name}")).map(|agent| (USER_AGENT, agent)));

    let host = config.cluster_url.host().unwrap_or_default().to_owned();
    let inner = Client::try_from(config).context("cannot use the kubeconfig")?;
    let (namespace, counts) = (inner.default_namespace().to_owned(), metrics.rest_client_requests.clone());
    Ok(Client::new(service_fn(move |request| send(inner.clone(), request, host.clone(), counts.clone())), namespace))
}

/// Sends a request, again when the server asks for that, and counts each attempt.
async fn send(client: Client, request: Request<Body>, host: String, counts: Counters) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (body, mut retries) = (body.collect_bytes().await?, 0);
    loop {
        let response = client.send(Request::from_parts(head.clone(), body.clone().into())).await;
        let code = response.as_ref().map_or("<error>".to_owned(), |response| response.status().as_str().to_owned());
        counts.get_or_create(&vec![("code", code), ("method", head.method.to_string()), ("host", host.clone())]).inc();
        let Some(delay) = response.as_ref().ok().and_then(retry_after).filter(|_| retries < MAX_RETRIES) else {
            return response;
        };
        drop(response);
        sleep(delay).await;
        retries += 1;
    }
}

/// The wait that a throttled or failed response asks for.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    let may_retry = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
    may_retry.then(|| Duration::from_secs(seconds).min(MAX_RETRY_AFTER))
}

/// Reads the kubeconfig that `flag` names, or else the first that `--kubeconfig`'s help lists.
pub async fn load_config(flag: Option<&Path>) -> anyhow::Result<Config> {
    let kubeconfig = if let Some(path) = flag {
        Kubeconfig::read_from(path).map_err(|error| unusable(&format!("cannot read {}", path.display()), &error))?
    } else if let Some(merged) = Kubeconfig::from_env().map_err(|error| unusable("cannot read KUBECONFIG", &error))? {
        merged
    } else if let Ok(config) = Config::incluster() {
        return Ok(config);
    } else {
        let remedy = "found no cluster; pass --kubeconfig, set KUBECONFIG or run in a pod";
        Kubeconfig::read().map_err(|error| unusable(remedy, &error))?
    };
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    config.map_err(|error| unusable("cannot use the kubeconfig", &error))
}

/// Describes a kubeconfig error without the parser's message, which quotes lines that may hold a token.
fn unusable(what: &str, error: &KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|place| format!(" at line {}, column {}", place.line(), place.column()));
            anyhow!("{what}: the kubeconfig is malformed{}", place.unwrap_or_default())
        }
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("{what}: it has no current context; choose one with `kubectl config use-context`")
        }
        error => anyhow!("{what}: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::time::Instant;

    use super::*;

    /// The status that a write ends with, and the second of each attempt, if the server refuses the first ones.
    async fn attempts(refusals: usize, status: u16, retry_after: &'static str) -> (u16, Vec<u64>) {
        let (started, seconds) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let log = Arc::clone(&seconds);
        let server = service_fn(move |request: Request<Body>| {
            log.lock().push(started.elapsed().as_secs());
            let status = if log.lock().len() > refusals { 200 } else { status };
            async move {
                assert_eq!(request.into_body().collect_bytes().await.unwrap(), "patch");
                Response::builder().status(status).header(RETRY_AFTER, retry_after).body(Body::empty())
            }
        });
        let request = Request::patch("/").body(b"patch".to_vec().into()).unwrap();
        let response = send(Client::new(server, "default"), request, String::new(), Counters::default()).await;
        (response.unwrap().status().as_u16(), seconds.lock().clone())
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_sent_again_when_and_only_when_the_server_asks() {
        assert_eq!(attempts(2, 429, "3").await, (200, vec![0, 3, 6]));
        assert_eq!(attempts(1, 503, "1").await, (200, vec![0, 1]));
        assert_eq!(attempts(1, 429, "86400").await, (200, vec![0, 60]));
        assert_eq!(attempts(99, 429, "1").await, (429, (0..=10).collect()));
        assert_eq!(attempts(1, 429, "").await, (429, vec![0]));
        assert_eq!(attempts(1, 403, "1").await, (403, vec![0]));
    }
}
