//! Keeps HTTP/1 connections open between requests.
//!
//! hyper's pooling client runs each connection in a task of its own, which costs every request two more wake-ups. Here
//! the task that makes a request drives its connection, and an idle connection has no task.

use std::{
    collections::HashMap,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Uri, response::Parts, uri::Authority};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body, Incoming},
    client::conn::http1,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::connector::{Connector, SendError, Stream};
use crate::model::delivery::egress::Scope;

/// Shorter than that of common servers, so that no request meets a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const MAX_READ_BUFFER: usize = 128 * 1024;

type Driver = http1::Connection<Stream, Full<Bytes>>;
/// A host, and the scope in which its name was judged. Another tenant may not use that connection.
type Host = (Option<Authority>, Scope);

/// Connections of one scheme. It follows no redirect and uses no proxy.
pub(super) struct Pool {
    connector: Connector,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The connection that was used last is reused first, so that those which a burst has left expire.
    by_host: HashMap<Host, Vec<(Instant, Box<Connection>)>>,
    has_sweeper: bool,
}

struct Connection {
    host: Host,
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    driver: Option<Driver>,
}

/// The body of a response. Dropping it keeps the connection if that is ready for another request.
pub(super) struct ResponseBody {
    body: Incoming,
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector, idle: Mutex::default() }
    }

    /// Sends `request` to the host of `uri`.
    pub(super) async fn send(
        self: Arc<Self>,
        uri: &Uri,
        scope: &Scope,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(Parts, ResponseBody), SendError> {
        *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let host = (uri.authority().cloned(), scope.clone());
        loop {
            let idle = self.idle.lock().by_host.get_mut(&host).and_then(Vec::pop);
            let is_reused = idle.is_some();
            let mut connection = match idle {
                Some((_, connection)) => connection,
                None => Box::pin(self.connect(uri, &host)).await?,
            };
            let response = connection.sender.try_send_request(request);
            match connection.drive(response).await {
                Ok(response) => {
                    let (head, body) = response.into_parts();
                    return Ok((head, ResponseBody { body, connection: Some(connection), pool: self }));
                }
                // A request is given back only if nothing of it was written, as the server had closed the connection.
                Err(mut error) => request = error.take_message().filter(|_| is_reused).ok_or(error.into_error())?,
            }
        }
    }

    async fn connect(&self, uri: &Uri, host: &Host) -> Result<Box<Connection>, SendError> {
        let stream = self.connector.connect(uri, &host.1).await?;
        let (sender, driver) = http1::Builder::new().max_buf_size(MAX_READ_BUFFER).handshake(stream).await?;
        Ok(Box::new(Connection { host: host.clone(), sender, driver: Some(driver) }))
    }

    fn keep(self: &Arc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        idle.by_host.entry(connection.host.clone()).or_default().push((Instant::now(), connection));
        if !std::mem::replace(&mut idle.has_sweeper, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes idle connections as they expire, and ends when there are none.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        idle.by_host.retain(|_, connections| {
            connections.retain(|(since, _)| since.elapsed() < IDLE_TIMEOUT);
            !connections.is_empty()
        });
        if idle.by_host.is_empty() {
            idle.has_sweeper = false;
            return;
        }
    }
}

impl Connection {
    /// Runs the connection until `work` is done. Its errors reach `work`.
    async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.driver.take_if(|driver| driver.poll_unpin(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }
}

impl ResponseBody {
    /// Its size, if the response has announced that.
    pub(super) fn size(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// Reads until the body ends or is known to be over `limit`.
    pub(super) async fn read(&mut self, limit: usize, bytes: &mut Vec<u8>) -> Result<(), hyper::Error> {
        while bytes.len() <= limit
            && let Some(connection) = &mut self.connection
            && let Some(frame) = connection.drive(self.body.frame()).await
        {
            bytes.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
        }
        Ok(())
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|connection| connection.sender.is_ready()) {
            self.pool.keep(connection);
        }
    }
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
        time::timeout,
    };

    use super::*;
    use crate::model::delivery::egress::tests::policy;

    async fn answer(stream: &mut TcpStream, response: &str) {
        let mut request = [0; 1024];
        let read = stream.read(&mut request).await.unwrap();
        assert!(request[..read].starts_with(b"GET /a?b HTTP/1.1\r\n"));
        stream.write_all(response.as_bytes()).await.unwrap();
    }

    #[tokio::test]
    async fn a_connection_is_reused_until_it_is_closed_or_idle_for_long() {
        const EMPTY: &str = "HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n";
        testkit::install_tls_provider();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let uri: Uri = format!("http://{}/a?b", listener.local_addr().unwrap()).parse().unwrap();
        let pool = Arc::new(Pool::new(Connector::new(&Arc::new(policy(&[])), RootCertStore::empty())));
        let get = async || {
            let (_, mut body) = Arc::clone(&pool).send(&uri, &Scope::Published, Request::default()).await.unwrap();
            let mut bytes = Vec::new();
            body.read(10, &mut bytes).await.unwrap();
            bytes
        };
        let exchanges = async {
            let first_three = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                answer(&mut stream, EMPTY).await;
                answer(&mut stream, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n").await;
                answer(&mut stream, EMPTY).await;
                stream
            };
            let (stream, bodies) = tokio::join!(first_three, async { [get().await, get().await, get().await] });
            assert_eq!(bodies.concat(), b"ok");

            drop(stream);
            // This lets the runtime see that the server has closed.
            tokio::task::yield_now().await;
            let after_a_close = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                answer(&mut stream, EMPTY).await;
                assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
            };
            tokio::join!(after_a_close, get());
        };
        timeout(Duration::from_mins(1), exchanges).await.unwrap();
    }
}
