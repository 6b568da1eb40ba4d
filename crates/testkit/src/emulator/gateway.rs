//! What a server in front of the emulator needs. Google's clients use REST and gRPC on one port.

use std::convert::Infallible;

use axum::{body::Body, response::Response};
use futures::FutureExt;
use http::{Request, Version};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::Emulator;
use crate::Result;

/// Passes requests on to the emulator.
#[derive(Clone)]
pub(crate) struct Gateway {
    emulator: String,
    rest: Client<HttpConnector, Body>,
    grpc: Client<HttpConnector, Body>,
}

impl Gateway {
    pub(crate) fn new(emulator: &Emulator) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = |http2| Client::builder(TokioExecutor::new()).http2_only(http2).build(connector.clone());
        Self { emulator: emulator.host().to_owned(), rest: client(false), grpc: client(true) }
    }

    pub(super) async fn forward(&self, mut request: Request<Body>) -> Result<Response> {
        *request.uri_mut() = format!("http://{}{}", self.emulator, request.uri().path()).parse()?;
        let client = if request.version() == Version::HTTP_2 { &self.grpc } else { &self.rest };
        Ok(client.request(request).await?.map(Body::new))
    }
}

/// Serves HTTP/1 and HTTP/2. Dropping the result closes every connection.
pub(crate) fn serve<Answer>(
    listener: TcpListener,
    answer: impl Fn(Request<Body>) -> Answer + Clone + Send + 'static,
) -> AbortOnDropHandle<()>
where
    Answer: Future<Output = Response> + Send + 'static,
{
    let service = service_fn(move |request: Request<Incoming>| answer(request.map(Body::new)).map(Ok::<_, Infallible>));
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (server, mut connections) = (auto::Builder::new(TokioExecutor::new()), JoinSet::new());
        while let Ok((stream, _)) = listener.accept().await {
            let _only_slower = stream.set_nodelay(true);
            connections.spawn(server.serve_connection(TokioIo::new(stream), service.clone()).into_owned());
        }
    }))
}
