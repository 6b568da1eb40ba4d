//! An HTTP/1 server that slow or idle clients cannot use up.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::{fmt, future::ready, io, io::Write, pin::pin, str::FromStr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use futures::TryFutureExt;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::{Service, service_fn};
use hyper::{Request, body::Incoming, server::conn::http1};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, info, warn};

/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long after its last request a connection cannot be evicted.
const EVICTION_GRACE: Duration = Duration::from_secs(2);
/// How long an open connection is still served after a stop. Closing one unannounced loses the
/// request that may be on its way, so a busy client is told in its next answer.
const LINGER: Duration = Duration::from_secs(1);
const MAX_HEAD_BYTES: usize = 128 * 1024;
const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\ncontent-length: 0\r\n\r\n";

/// Where a server listens, as Go programs write it: `host:port`, `:port`, or `0` for nowhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress(Option<(String, u16)>);

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim() == "0" {
            return Ok(Self(None));
        }
        let (host, port) = text.trim().rsplit_once(':').ok_or("expected host:port, :port or 0")?;
        let port = port.parse().map_err(|_| "expected a port from 0 to 65535")?;
        Ok(Self(Some((host.trim_matches(['[', ']']).to_owned(), port))))
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some((host, port)) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Some((host, port)) => write!(f, "{host}:{port}"),
            None => f.write_str("0"),
        }
    }
}

impl BindAddress {
    /// The port, unless the server is turned off.
    pub fn port(&self) -> Option<u16> {
        self.0.as_ref().map(|(_, port)| *port)
    }

    /// Starts to listen, unless the server is turned off. `flag` is the setting that errors name.
    pub async fn bind(&self, flag: &str) -> anyhow::Result<Option<Server>> {
        let listener = match &self.0 {
            None => return Ok(None),
            Some((host, port)) if host.is_empty() => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
                // The IPv6 socket takes IPv4 too, but not every host has IPv6.
                Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await,
                both => both,
            },
            Some((host, port)) => TcpListener::bind((host.as_str(), *port)).await,
        };
        let listener = listener.with_context(|| format!("cannot listen on {self}; change {flag}"))?;
        if let Ok(address) = listener.local_addr() {
            info!(flag, %address, "listening");
        }
        Ok(Some(Server(listener)))
    }
}

/// A bound port.
#[derive(Debug)]
pub struct Server(TcpListener);

impl Server {
    /// Serves until `stop`, then finishes the requests under way. At `max_connections`, a new
    /// connection takes the place of the one that has gone longest without a new request.
    pub async fn serve(self, router: Router, max_connections: usize, stop: CancellationToken) {
        self.serve_over(|stream| ready(Ok(stream)), router, max_connections, stop).await;
    }

    /// As [`Self::serve`], over what `handshake` makes of each connection. It runs in the connection's task.
    pub async fn serve_over<Stream, Handshake>(
        self,
        handshake: impl Fn(TcpStream) -> Handshake,
        router: Router,
        max_connections: usize,
        stop: CancellationToken,
    ) where
        Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        Handshake: Future<Output = io::Result<Stream>> + Send + 'static,
    {
        let (tracker, mut connections) = (TaskTracker::new(), Vec::new());
        while let Some(accepted) = stop.run_until_cancelled(self.0.accept()).await {
            let admitted = accepted.is_ok() && admit(&mut connections, max_connections);
            match accepted {
                Ok((stream, _)) if admitted => {
                    // Without TCP_NODELAY, small replies wait for the client's delayed acknowledgement.
                    let _ = stream.set_nodelay(true);
                    let last_request = Arc::new(Mutex::new(Instant::now()));
                    let serving =
                        serve_connection(handshake(stream), router.clone(), Arc::clone(&last_request), stop.clone());
                    connections.push(Connection { last_request, task: tracker.spawn(serving) });
                }
                // The refusal is written directly, because tokio does not yet know that the socket is writable.
                Ok((stream, _)) => drop(stream.into_std().and_then(|mut stream| stream.write(TOO_MANY_CONNECTIONS))),
                // Accepting usually fails for lack of files, which passes as connections end.
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    evict(&mut connections);
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self);
        tracker.close();
        tracker.wait().await;
    }
}

type LastRequest = Arc<Mutex<Instant>>;

struct Connection {
    last_request: LastRequest,
    task: JoinHandle<()>,
}

/// Whether one more connection may be served. At the limit, this evicts another.
fn admit(connections: &mut Vec<Connection>, limit: usize) -> bool {
    // Finished connections are removed only when the list would grow, which keeps accepting cheap.
    if connections.len() >= limit.min(connections.capacity()) {
        connections.retain(|connection| !connection.task.is_finished());
    }
    connections.len() < limit || evict(connections)
}

/// Closes the connection that has been idle, or slow over its request, for longest.
fn evict(connections: &mut Vec<Connection>) -> bool {
    let open = connections.iter().enumerate().filter(|(_, connection)| !connection.task.is_finished());
    let oldest = open.map(|(position, connection)| (*connection.last_request.lock(), position)).min();
    let Some((_, position)) = oldest.filter(|(since, _)| since.elapsed() >= EVICTION_GRACE) else { return false };
    connections.swap_remove(position).task.abort();
    true
}

async fn serve_connection(
    handshake: impl Future<Output = io::Result<impl AsyncRead + AsyncWrite + Unpin + 'static>>,
    router: Router,
    last_request: LastRequest,
    stop: CancellationToken,
) {
    let Ok(stream) = handshake.await.inspect_err(|error| debug!(%error, "handshake failed")) else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: Request<Incoming>| {
        *last_request.lock() = Instant::now();
        router.call(request).map_ok(|mut response| {
            if stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let result = if let Some(result) = stop.run_until_cancelled(connection.as_mut()).await {
        result
    } else if let Ok(result) = timeout(LINGER, connection.as_mut()).await {
        result
    } else {
        connection.as_mut().graceful_shutdown();
        connection.await
    };
    if let Err(error) = result {
        debug!(%error, "connection ended");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// The status line of the answer. Empty if the connection is closed without one.
    async fn status(stream: &mut TcpStream) -> String {
        let mut answer = [0; 1024];
        let read = stream.read(&mut answer).await.unwrap_or_default();
        String::from_utf8_lossy(&answer[..read]).lines().next().unwrap_or_default().to_owned()
    }

    #[tokio::test]
    async fn idle_and_slow_clients_give_way_to_new_ones() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new().fallback(async |_body: String| "ok");
        tokio::spawn(Server(listener).serve(router, 2, CancellationToken::new()));
        let connect = async |request: &str| {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            stream
        };
        let mut stuck = [connect("").await, connect("POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nslow").await];

        let mut served = Vec::new();
        let replace_both = async {
            while served.len() < 2 {
                let mut stream = connect("GET / HTTP/1.1\r\n\r\n").await;
                match status(&mut stream).await.as_str() {
                    "HTTP/1.1 200 OK" => served.push(stream),
                    _ => sleep(Duration::from_millis(100)).await,
                }
            }
            for stream in &mut stuck {
                assert_eq!(status(stream).await, "");
            }
        };
        // Sooner than the idle one would time out by itself.
        tokio::time::timeout(HEAD_TIMEOUT / 2, replace_both).await.unwrap();
    }

    #[tokio::test]
    async fn a_request_that_crosses_a_stop_is_answered_and_told_to_close() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let stop = CancellationToken::new();
        let server = tokio::spawn(Server(listener).serve(Router::new().fallback(async || ()), 2, stop.clone()));
        stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        assert_eq!(status(&mut stream).await, "HTTP/1.1 200 OK");

        stop.cancel();
        // Lets the connection's task see the stop before the request.
        tokio::task::yield_now().await;
        stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 200 OK") && answer.contains("connection: close"), "{answer}");
        server.await.unwrap();
    }

    #[test]
    fn addresses_are_read_as_go_writes_them() {
        for text in ["0", ":8081", "127.0.0.1:80", "localhost:80", "[::1]:80"] {
            assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
        }
        for text in ["", "8081", ":http", ":65536"] {
            assert!(text.parse::<BindAddress>().is_err(), "{text}");
        }
    }
}
