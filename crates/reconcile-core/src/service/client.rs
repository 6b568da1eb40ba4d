//! The client for the API server.

use std::{path::Path, time::Duration};

use http::{HeaderValue, Request, Response, header::USER_AGENT};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use tokio::time::timeout;
use tower::{BoxError, layer::layer_fn};

use crate::error::Fatal;
use crate::runtime::metrics::{Counters, Metrics};

/// kube has no deadline of its own. This one ends with the response's head, so it suits watches too.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn connect(name: &str, kubeconfig: Option<&Path>, metrics: &Metrics) -> Result<Client, Fatal> {
    let mut config = load_config(kubeconfig).await?;
    // kube's retries can hold a worker for minutes; the queue's backoff holds none.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // The API server also takes the name of the field manager from this header.
    config.headers.extend(HeaderValue::try_from(format!("quintet-{name}")).map(|agent| (USER_AGENT, agent)));

    let host = config.cluster_url.host().unwrap_or_default().to_owned();
    let requests = metrics.rest_client_requests.clone();
    let observed = layer_fn(|inner| Observed { inner, host: host.clone(), requests: requests.clone() });
    let builder =
        ClientBuilder::try_from(config).map_err(|error| Fatal::because("cannot use the kubeconfig", &error))?;
    Ok(builder.with_layer(&observed).build())
}

async fn load_config(flag: Option<&Path>) -> Result<Config, Fatal> {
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
fn unusable(what: &str, error: &KubeconfigError) -> Fatal {
    match error {
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|place| format!(" at line {}, column {}", place.line(), place.column()));
            Fatal::new(format!("{what}: the kubeconfig is malformed{}", place.unwrap_or_default()))
        }
        KubeconfigError::CurrentContextNotSet => {
            Fatal::new(format!("{what}: it has no current context; choose one with `kubectl config use-context`"))
        }
        error => Fatal::because(what, error),
    }
}

/// Gives each request a deadline and counts it.
struct Observed<S> {
    inner: S,
    host: String,
    requests: Counters,
}

impl<S, B> tower::Service<Request<Body>> for Observed<S>
where
    S: tower::Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send + 'static>,
{
    type Response = Response<B>;
    type Error = BoxError;
    type Future = futures::future::BoxFuture<'static, Result<Response<B>, BoxError>>;

    fn poll_ready(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (method, host, requests) = (request.method().to_string(), self.host.clone(), self.requests.clone());
        let response = timeout(RESPONSE_TIMEOUT, self.inner.call(request));
        Box::pin(async move {
            let response = response.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            let code = response.as_ref().map_or("<error>".to_owned(), |response| response.status().as_str().to_owned());
            requests.get_or_create(&vec![("code", code), ("method", method), ("host", host)]).inc();
            response
        })
    }
}
