//! Keeps HTTP/1 connections open between requests.
//!
//! hyper's pooling client runs each connection in a task of its own, which costs every request two more wake-ups. Here
//! the task that makes a request drives its connection, and an idle connection has no task.

use std::{
    collections::HashMap,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Uri, response::Parts, uri::Authority};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body, Incoming},
    client::conn::http1,
    rt::{Read, ReadBufCursor, Write},
};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};

use super::connector::{Connector, SendError, Stream};
use crate::model::delivery::egress::Scope;

/// Shorter than that of most servers, so that few requests meet a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How many idle connections all pools may keep, beyond one for each host.
pub(super) const MAX_IDLE: usize = 2048;
const MAX_READ_BUFFER: usize = 128 * 1024;

type Driver = http1::Connection<FlushTracking, Full<Bytes>>;
/// A host, and the scope in which its name was judged. Another tenant may not use that connection.
type Host = (Option<Authority>, Scope);

/// Connections of one scheme. It follows no redirect and uses no proxy.
pub(super) struct Pool {
    connector: Connector,
    idle: Mutex<Idle>,
    /// The permits for idle connections, which all pools share.
    idle_permits: Arc<Semaphore>,
}

#[derive(Default)]
struct Idle {
    /// The connection that was used last is reused first, so that those which a burst has left expire.
    by_host: HashMap<Host, Vec<IdleConnection>>,
    has_sweeper: bool,
}

struct IdleConnection {
    connection: Box<Connection>,
    since: Instant,
    /// The first of a host needs none, so that a busy host cannot make all others connect for each request.
    _permit: Option<OwnedSemaphorePermit>,
}

struct Connection {
    host: Host,
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    driver: Option<Driver>,
    is_flushed: Arc<AtomicBool>,
}

/// A stream that tells whether all that it was given has been sent. hyper calls a connection ready once the response
/// has come, even if it still holds a part of the request.
struct FlushTracking {
    stream: Stream,
    is_flushed: Arc<AtomicBool>,
}

/// The body of a response. Dropping it keeps the connection if that is ready for another request.
pub(super) struct ResponseBody {
    body: Incoming,
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(connector: Connector, idle_permits: &Arc<Semaphore>) -> Self {
        Self { connector, idle: Mutex::default(), idle_permits: Arc::clone(idle_permits) }
    }

    /// Sends `request` to the host of `uri`. A server may close an idle connection just as it is reused, so a request
    /// that gets no answer on a reused connection is sent again on a new one.
    pub(super) async fn send(
        self: Arc<Self>,
        uri: &Uri,
        scope: &Scope,
        request: &Request<Full<Bytes>>,
    ) -> Result<(Parts, ResponseBody), SendError> {
        let host = (uri.authority().cloned(), scope.clone());
        let mut idle = self.idle.lock().by_host.get_mut(&host).and_then(Vec::pop).map(|idle| idle.connection);
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => Box::pin(self.connect(uri, &host)).await?,
            };
            let mut request = request.clone();
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
            let response = connection.sender.send_request(request);
            match connection.drive(response).await {
                Ok(response) => {
                    let (head, body) = response.into_parts();
                    return Ok((head, ResponseBody { body, connection: Some(connection), pool: self }));
                }
                Err(error) if is_reused && !error.is_parse() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn connect(&self, uri: &Uri, host: &Host) -> Result<Box<Connection>, SendError> {
        let (stream, is_flushed) = (self.connector.connect(uri, &host.1).await?, Arc::default());
        let stream = FlushTracking { stream, is_flushed: Arc::clone(&is_flushed) };
        let (sender, driver) = http1::Builder::new().max_buf_size(MAX_READ_BUFFER).handshake(stream).await?;
        Ok(Box::new(Connection { host: host.clone(), sender, driver: Some(driver), is_flushed }))
    }

    fn keep(self: &Arc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        let of_host = idle.by_host.entry(connection.host.clone()).or_default();
        let permit = (!of_host.is_empty()).then(|| Arc::clone(&self.idle_permits).try_acquire_owned());
        let Ok(permit) = permit.transpose() else { return };
        of_host.push(IdleConnection { connection, since: Instant::now(), _permit: permit });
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
            connections.retain(|idle| idle.since.elapsed() < IDLE_TIMEOUT);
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

    fn is_sending(&self) -> bool {
        self.driver.is_some() && !self.is_flushed.load(Relaxed)
    }
}

impl Read for FlushTracking {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for FlushTracking {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.is_flushed.store(false, Relaxed);
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        self.is_flushed.store(true, Relaxed);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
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

    /// Sends what is left of the request, as a server may answer first and read later. It ends early if the server
    /// closes the connection.
    pub(super) async fn finish_request(&mut self) {
        let Some(connection) = &mut self.connection else { return };
        poll_fn(|context| {
            // A server that cannot write the rest of its answer might never read on.
            while connection.is_sending() {
                connection.driver.take_if(|driver| driver.poll_unpin(context).is_ready());
                if !matches!(Pin::new(&mut self.body).poll_frame(context), Poll::Ready(Some(Ok(_)))) {
                    break;
                }
            }
            if connection.is_sending() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && connection.sender.is_ready()
            && !connection.is_sending()
        {
            self.pool.keep(connection);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
        time::timeout,
    };

    use super::*;
    use crate::{model::delivery::egress::tests::policy, security::trust::Trust};

    const IDLE_PERMITS: usize = 2;
    const EMPTY: &str = "HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n";

    async fn start() -> (TcpListener, Uri, Arc<Pool>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let uri = format!("http://{}/a?b", listener.local_addr().unwrap()).parse().unwrap();
        let connector = Connector::new(&Arc::new(policy(&[])), Trust::default());
        (listener, uri, Arc::new(Pool::new(connector, &Arc::new(Semaphore::new(IDLE_PERMITS)))))
    }

    async fn answer(stream: &mut TcpStream, response: &str) {
        let mut request = [0; 1024];
        let read = stream.read(&mut request).await.unwrap();
        assert!(request[..read].starts_with(b"GET /a?b HTTP/1.1\r\n"));
        stream.write_all(response.as_bytes()).await.unwrap();
    }

    #[tokio::test]
    async fn a_connection_is_reused_until_it_is_closed_or_idle_for_long() {
        let (listener, uri, pool) = start().await;
        let get = async || {
            let (_, mut body) = Arc::clone(&pool).send(&uri, &Scope::Published, &Request::default()).await.unwrap();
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

    #[tokio::test]
    async fn idle_connections_are_limited_and_each_host_keeps_one() {
        let ((busy, busy_uri, pool), (other, other_uri, _)) = (start().await, start().await);
        let idle_after_a_burst = async |listener: &TcpListener, uri: &Uri| {
            let (request, mut open) = (Request::default(), Vec::new());
            for _ in 0..5 {
                let server = async {
                    let (mut stream, _) = listener.accept().await.unwrap();
                    answer(&mut stream, EMPTY).await;
                    stream
                };
                open.push(tokio::join!(Arc::clone(&pool).send(uri, &Scope::Published, &request), server));
            }
            drop(open);
            pool.idle.lock().by_host[&(uri.authority().cloned(), Scope::Published)].len()
        };
        assert_eq!(idle_after_a_burst(&busy, &busy_uri).await, 1 + IDLE_PERMITS);
        assert_eq!(idle_after_a_burst(&other, &other_uri).await, 1);
    }

    #[tokio::test]
    async fn a_request_that_crosses_the_close_of_an_idle_connection_is_sent_again_once() {
        let (listener, uri, pool) = start().await;
        let is_answered = async || Arc::clone(&pool).send(&uri, &Scope::Published, &Request::default()).await.is_ok();
        let server = async {
            for _ in 0..2 {
                let (mut stream, _) = listener.accept().await.unwrap();
                answer(&mut stream, EMPTY).await;
                answer(&mut stream, "").await;
            }
            answer(&mut listener.accept().await.unwrap().0, "").await;
        };
        let client = async { [is_answered().await, is_answered().await, is_answered().await] };
        let ((), answers) = timeout(Duration::from_mins(1), async { tokio::join!(server, client) }).await.unwrap();
        assert_eq!(answers, [true, true, false]);
    }

    #[tokio::test]
    async fn a_server_that_answers_first_gets_the_whole_body() {
        // More than the buffers of both sockets hold.
        const SIZE: usize = 32 << 20;
        let closing = "HTTP/1.0 202 Accepted\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok";
        for response in [EMPTY, closing] {
            let (listener, uri, pool) = start().await;
            let (has_answer, answered) = tokio::sync::oneshot::channel();
            let server = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                answer(&mut stream, response).await;
                answered.await.unwrap();
                let mut rest = Vec::new();
                stream.read_to_end(&mut rest).await.unwrap();
                rest.ends_with(b"the end")
            };
            let client = async move {
                let request = Request::new([&vec![0; SIZE][..], b"the end"].concat().into());
                let (_, mut body) = pool.send(&uri, &Scope::Published, &request).await.unwrap();
                has_answer.send(()).unwrap();
                body.finish_request().await;
            };
            let (is_whole, ()) = timeout(Duration::from_mins(1), async { tokio::join!(server, client) }).await.unwrap();
            assert!(is_whole, "{response}");
        }
    }
}
