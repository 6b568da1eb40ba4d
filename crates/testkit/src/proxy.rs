//! A proxy between a controller and the API server, for path prefixes and for faults.

use std::{future, io, net::Ipv4Addr, pin::pin, sync::Arc, time::Instant};

use axum::body::Body;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{Cluster, Context, Result, bail};

/// What the proxy does with one request.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Forwards it.
    Pass,
    /// Answers with this status, and does not forward it.
    Refuse(StatusCode),
    /// Closes the connection, and does not forward it.
    Reset,
    /// Forwards it, then closes the connection in place of the answer.
    LoseReply,
    /// Forwards it once the token is cancelled.
    HoldUntil(CancellationToken),
}

/// A request that is over, or a watch that has begun.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Its method.
    pub method: Method,
    /// Its path and query, without the proxy's prefix.
    pub target: String,
    /// When it reached the proxy.
    pub arrived: Instant,
    /// What the proxy did with it.
    pub verdict: Verdict,
    /// The API server's answer, if it gave one.
    pub status: Option<StatusCode>,
}

type Rule = Box<dyn FnMut(&Parts) -> Verdict + Send>;

/// Takes plain HTTP on loopback and forwards it, credentials included, to a cluster.
pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    prefix: String,
    upstream: String,
    client: reqwest::Client,
    rule: Mutex<Rule>,
    /// Watches whose path contains this text get no events for now.
    paused: watch::Sender<Option<String>>,
    /// Fired, and replaced, to end the watches that are open.
    watches: Mutex<Ending>,
    /// Fired, and replaced, to freeze the connections that are open.
    silence: Mutex<CancellationToken>,
    page_size: Mutex<Option<usize>>,
    exchanges: Mutex<Vec<Exchange>>,
}

/// The two ways in which the proxy ends a watch.
#[derive(Clone, Default)]
struct Ending {
    expired: CancellationToken,
    cut: CancellationToken,
}

/// Logs an exchange however it ends, also when the client hangs up.
struct Pending<'a> {
    exchange: Exchange,
    log: &'a Mutex<Vec<Exchange>>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.log.lock().push(self.exchange.clone());
    }
}

impl Proxy {
    /// Starts a proxy that forwards everything.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        Self::under_prefix(cluster, "").await
    }

    /// Serves the cluster under a path such as `/clusters/root:org`, and nothing outside it.
    pub async fn under_prefix(cluster: &Cluster, prefix: &str) -> Result<Self> {
        let authority = reqwest::Certificate::from_pem(cluster.tls.ca.as_bytes())?;
        let shared = Arc::new(Shared {
            prefix: prefix.to_owned(),
            upstream: cluster.url(),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?,
            rule: Mutex::new(Box::new(|_| Verdict::Pass)),
            paused: watch::Sender::default(),
            watches: Mutex::default(),
            silence: Mutex::default(),
            page_size: Mutex::default(),
            exchanges: Mutex::default(),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::clone(&shared))));
        Ok(Self { url, shared, _server: server })
    }

    /// The server URL for a kubeconfig, prefix included.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Lets `rule` decide on each later request.
    pub fn intercept(&self, rule: impl FnMut(&Parts) -> Verdict + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Holds back the events of watches whose path contains `text`, so that a cache falls behind.
    /// The path is followed by its query, so `/partitions?` leaves `/partitionsets` alone.
    pub fn pause_watches(&self, text: &str) {
        self.shared.paused.send_replace(Some(text.to_owned()));
    }

    /// Ends the open watches, and drops what was held back, with the error that forces a new list.
    pub fn expire_watches(&self) {
        std::mem::take(&mut *self.shared.watches.lock()).expired.cancel();
    }

    /// Breaks the connections of the open watches in the middle of an event.
    pub fn cut_watches(&self) {
        std::mem::take(&mut *self.shared.watches.lock()).cut.cancel();
    }

    /// Leaves the open connections open for ever, with nothing passing either way. New ones work.
    pub fn silence_connections(&self) {
        std::mem::take(&mut *self.shared.silence.lock()).cancel();
    }

    /// Shortens the pages of lists, so that a few objects fill several.
    pub fn limit_pages(&self, size: usize) {
        *self.shared.page_size.lock() = Some(size);
    }

    /// The exchanges since the log was last cleared, in the order in which they ended.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.exchanges.lock().clone()
    }

    /// Empties the log of exchanges.
    pub fn clear_exchanges(&self) {
        self.shared.exchanges.lock().clear();
    }

    /// Lifts the rule, the pause and the limit on pages.
    pub fn heal(&self) {
        *self.shared.page_size.lock() = None;
        self.intercept(|_| Verdict::Pass);
        self.shared.paused.send_replace(None);
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let (shared, silence) = (Arc::clone(&shared), shared.silence.lock().clone());
        let service = service_fn(move |request| Arc::clone(&shared).handle(request));
        connections.spawn(async move {
            let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            tokio::select! {
                biased;
                () = silence.cancelled() => future::pending().await,
                _ = &mut connection => {}
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

impl Shared {
    /// An error closes the connection.
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let Some(target) = head.uri.path_and_query().context("no path")?.as_str().strip_prefix(&self.prefix) else {
            return refusal(StatusCode::NOT_FOUND);
        };
        let url = format!("{}{}", self.upstream, with_page_size(target, *self.page_size.lock()));
        let mut forward = self.client.request(head.method.clone(), url).body(body);
        for (name, value) in head.headers.iter().filter(|&(name, _)| name != header::HOST) {
            forward = forward.header(name, value);
        }

        let verdict = self.rule.lock()(&head);
        let exchange = Exchange {
            method: head.method,
            target: target.to_owned(),
            arrived: Instant::now(),
            verdict: verdict.clone(),
            status: None,
        };
        let mut pending = Pending { exchange, log: &self.exchanges };
        match verdict {
            Verdict::Pass => {}
            Verdict::HoldUntil(released) => released.cancelled().await,
            Verdict::Refuse(status) => return refusal(status),
            Verdict::Reset => bail!("reset"),
            Verdict::LoseReply => {
                pending.exchange.status = Some(forward.send().await?.status());
                bail!("reply lost");
            }
        }
        let ending = self.watches.lock().clone();
        let response = Response::from(forward.send().await?).map(Body::new);
        pending.exchange.status = Some(response.status());
        let is_watch = target.contains("watch=true") && response.status().is_success();
        Ok(if is_watch { response.map(|events| self.relay(events, target.to_owned(), ending)) } else { response })
    }

    fn relay(&self, events: Body, path: String, Ending { expired, cut }: Ending) -> Body {
        let paused = self.paused.subscribe();
        let events = events.into_data_stream().then(move |chunk| {
            let (mut paused, path) = (paused.clone(), path.clone());
            async move {
                let _ = paused.wait_for(|text| text.as_ref().is_none_or(|text| !path.contains(text))).await;
                chunk.map_err(io::Error::other)
            }
        });
        let events = events.take_until(expired.clone().cancelled_owned()).take_until(cut.clone().cancelled_owned());
        let end = stream::once(async move {
            let gone = json!({ "type": "ERROR", "object": status(StatusCode::GONE) });
            stream::iter(match (expired.is_cancelled(), cut.is_cancelled()) {
                (true, _) => vec![Ok(format!("\n{gone}\n").into())],
                (_, true) => vec![Ok(r#"{"type":"DELETED","object":{"metad"#.into()), Err(io::Error::other("cut"))],
                _ => Vec::new(),
            })
        });
        // Yielding lets the half event reach the client before the connection breaks.
        let end = end.flatten().then(async |chunk| {
            tokio::task::yield_now().await;
            chunk
        });
        Body::from_stream(events.chain(end))
    }
}

fn with_page_size(target: &str, size: Option<usize>) -> String {
    match (target.split_once("limit="), size) {
        (Some((before, after)), Some(size)) => {
            format!("{before}limit={size}{}", after.trim_start_matches(char::is_numeric))
        }
        _ => target.to_owned(),
    }
}

fn refusal(code: StatusCode) -> Result<Response<Body>> {
    let mut response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    if code == StatusCode::TOO_MANY_REQUESTS {
        response = response.header(header::RETRY_AFTER, 1);
    }
    Ok(response.body(status(code).to_string().into())?)
}

pub(crate) fn status(code: StatusCode) -> serde_json::Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""),
        "message": format!("the proxy answered {code}"),
    })
}
