//! An HTTP server that plays a subscriber, a dead-letter sink or a trace collector.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::{net::TcpListener, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use crate::{Result, ensure, eventually};

type Responder = Arc<dyn Fn(Received) -> BoxFuture<'static, Response> + Send + Sync>;

/// Records every request. It answers 202 until told otherwise.
pub struct Sink {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
    responder: Arc<Mutex<Responder>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// One request to a [`Sink`].
#[derive(Clone, Debug)]
pub struct Received {
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// When it arrived.
    pub at: Instant,
}

impl Received {
    /// The value of a header, if it is there and is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }
}

impl Sink {
    /// Starts one on a free loopback port.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let responder = Arc::new(Mutex::new(boxed(async |_| StatusCode::ACCEPTED)));
        let record = {
            let (received, responder) = (Arc::clone(&received), Arc::clone(&responder));
            move |uri, headers, body| {
                let request = Received { uri, headers, body, at: Instant::now() };
                received.lock().push(request.clone());
                let respond = Arc::clone(&responder.lock());
                respond(request)
            }
        };
        let url = format!("http://{}", listener.local_addr()?);
        let router = Router::new().fallback(record).layer(DefaultBodyLimit::disable());
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self { url, received, responder, _server: server })
    }

    /// `http://127.0.0.1:<port>`. Every path is served.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The port in [`Self::url`].
    pub fn port(&self) -> &str {
        self.url.rsplit(':').next().unwrap_or_default()
    }

    /// Answers later requests with what `respond` gives.
    pub fn respond<Answer>(&self, respond: impl Fn(Received) -> Answer + Send + Sync + 'static)
    where
        Answer: Future<Output: IntoResponse> + Send + 'static,
    {
        *self.responder.lock() = boxed(respond);
    }

    /// Every request so far, in the order of arrival.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().clone()
    }

    /// Waits until there have been at least `count` requests, and returns them all.
    pub async fn expect(&self, count: usize) -> Result<Vec<Received>> {
        eventually(async || {
            let arrived = self.received.lock().len();
            ensure!(arrived >= count, "{arrived} of {count} requests have arrived");
            Ok(self.received())
        })
        .await
    }
}

fn boxed<Answer>(respond: impl Fn(Received) -> Answer + Send + Sync + 'static) -> Responder
where
    Answer: Future<Output: IntoResponse> + Send + 'static,
{
    Arc::new(move |request| {
        let answer = respond(request);
        Box::pin(async move { answer.await.into_response() })
    })
}
