//! An HTTP/1 server that slow or idle clients cannot use up.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
    pin::pin,
    str::FromStr,
    time::Duration,
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, info, warn};

use super::Fatal;

/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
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
    pub async fn bind(&self, flag: &str) -> Result<Option<Server>, Fatal> {
        let listener = match &self.0 {
            None => return Ok(None),
            Some((host, port)) if host.is_empty() => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
                // The IPv6 socket takes IPv4 too, but not every host has IPv6.
                Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await,
                both => both,
            },
            Some((host, port)) => TcpListener::bind((host.as_str(), *port)).await,
        };
        let listener =
            listener.map_err(|error| Fatal::because(format!("cannot listen on {self}; change {flag}"), &error))?;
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
    /// Serves until `stop`, then finishes the requests under way.
    pub async fn serve(self, router: Router, max_connections: usize, stop: CancellationToken) {
        let connections = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(self.0.accept()).await {
            match accepted {
                Ok((stream, _)) if connections.len() < max_connections => {
                    connections.spawn(converse(stream, router.clone(), stop.clone()));
                }
                Ok((stream, _)) => drop(stream.try_write(TOO_MANY_CONNECTIONS)),
                // Usually out of files, which passes as connections end.
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self);
        connections.close();
        connections.wait().await;
    }
}

async fn converse(stream: TcpStream, router: Router, stop: CancellationToken) {
    // Without it small replies wait for the client's delayed acknowledgement; nothing else is lost.
    let _ = stream.set_nodelay(true);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    let result = if let Some(result) = stop.run_until_cancelled(connection.as_mut()).await {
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
    use super::*;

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
