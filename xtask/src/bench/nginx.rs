//! nginx, as the subscribers and as the plain proxy that sets the limit.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use testkit::{Port, Process, eventually};

/// Each subscriber's path is three digits, so that every line of the log is as long as this one.
const SAMPLE_LINE: &str = "1700000000.123 /000 1700000000122456\n";
const LOG: &str = "deliveries.log";
const SUBSCRIBER_CONNECTIONS: usize = 8000;
/// nginx allocates all its connections at the start, so more would inflate the proxy's memory.
const PROXY_CONNECTIONS: usize = 1000;

pub(super) fn program() -> Result<PathBuf> {
    super::installed("nginx", "nginx-light")
}

/// One nginx process on loopback.
pub(super) struct Nginx {
    pub(super) process: Process,
    port: Port,
    is_tls: bool,
    directory: TempDir,
}

/// One event's arrival at one subscriber. Times count from the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Delivery {
    /// Also the event's id.
    pub(super) published: Duration,
    subscriber: u16,
    pub(super) arrived: Duration,
}

impl Nginx {
    /// Answers 202 and logs each event's id.
    pub(super) async fn subscribers() -> Result<Self> {
        Self::logging(None).await
    }

    /// The same over TLS, with the `tls.crt` and `tls.key` in `certificate`.
    pub(super) async fn tls_subscribers(certificate: &Path) -> Result<Self> {
        Self::logging(Some(certificate)).await
    }

    async fn logging(certificate: Option<&Path>) -> Result<Self> {
        let format = "log_format delivery '$msec $uri $http_ce_id';";
        let location = format!("access_log {LOG} delivery buffer=64k flush=20ms; return 202;");
        Self::start(SUBSCRIBER_CONNECTIONS, format, &location, certificate).await
    }

    /// Passes what is posted on to the address `to`. It keeps even a large event in memory.
    pub(super) async fn proxy(to: &str) -> Result<Self> {
        Self::start(
            PROXY_CONNECTIONS,
            &upstream(to, 256),
            "client_body_buffer_size 128k; proxy_pass http://subscriber;",
            None,
        )
        .await
    }

    /// Passes what is posted to the first of [`Self::urls`] on to ten subscribers.
    pub(super) async fn fan_out(to: &Self) -> Result<Self> {
        let mirrors = (1..10).map(|number| format!("mirror /{number:03};")).collect::<Vec<_>>().concat();
        // A mirror request would otherwise carry the path of the request that it copies.
        let location =
            format!("proxy_pass http://subscriber$uri; location = /000 {{ {mirrors} proxy_pass http://subscriber; }}");
        Self::start(PROXY_CONNECTIONS, &upstream(&to.address(), 400), &location, None).await
    }

    pub(super) fn address(&self) -> String {
        self.port.to_string()
    }

    /// The URLs of up to 1,000 subscribers.
    pub(super) fn urls(&self, count: usize) -> Vec<String> {
        let scheme = if self.is_tls { "https" } else { "http" };
        (0..count).map(|number| format!("{scheme}://{}/{number:03}", self.port)).collect()
    }

    /// Waits for `expected` different deliveries, and empties the log for the next load.
    pub(super) async fn take_deliveries(&self, expected: usize) -> Result<Vec<Delivery>> {
        let log = self.directory.path().join(LOG);
        let mut length = 0;
        let deliveries = eventually(async || {
            // Events whose answers the producer did not wait for follow the expected ones.
            tokio::time::sleep(Duration::from_millis(200)).await;
            let earlier = std::mem::replace(&mut length, usize::try_from(fs::metadata(&log)?.len())?);
            let lines = length / SAMPLE_LINE.len();
            ensure!(length == earlier && lines >= expected, "{lines} of {expected} deliveries were made");
            let deliveries = first_deliveries(&fs::read_to_string(&log)?).context("an event's id was changed")?;
            ensure!(deliveries.len() >= expected, "{} of {expected} deliveries were made", deliveries.len());
            Ok(deliveries)
        })
        .await?;
        fs::write(&log, "")?;
        Ok(deliveries)
    }

    async fn start(connections: usize, http: &str, location: &str, certificate: Option<&Path>) -> Result<Self> {
        let tls = certificate.map(|directory| {
            format!(
                "ssl; ssl_protocols TLSv1.3; ssl_certificate {0}/tls.crt; ssl_certificate_key {0}/tls.key",
                directory.display()
            )
        });
        let (directory, port) = (tempfile::tempdir()?, Port::reserve()?);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr;
             events {{ worker_connections {connections}; }}
             http {{
                 access_log off; keepalive_requests 100000000; {} {http}
                 server {{ listen {port} backlog=4096 {}; location / {{ {location} }} }}
             }}",
            temporary.concat(),
            tls.as_deref().unwrap_or_default()
        );
        fs::write(directory.path().join("nginx.conf"), configuration)?;
        let mut command = Command::new(program()?);
        command.arg("-p").arg(directory.path()).args(["-c", "nginx.conf", "-e", "stderr"]);
        let mut process = Process::spawn(command, &directory.path().join("output"))?;
        process.wait_until(async || Ok(TcpStream::connect(port.to_string()).map(drop)?)).await?;
        Ok(Self { process, port, is_tls: tls.is_some(), directory })
    }
}

/// The settings for passing requests to `to`, over this many connections that are kept open.
fn upstream(to: &str, connections: usize) -> String {
    format!(
        "upstream subscriber {{ server {to}; keepalive {connections}; keepalive_requests 100000000; }}
         proxy_http_version 1.1; proxy_set_header Connection '';"
    )
}

/// Repeats are left out, so that they cannot hide a loss.
fn first_deliveries(log: &str) -> Option<Vec<Delivery>> {
    let parse = |line: &str| {
        let milliseconds = line.get(..10)?.parse::<u64>().ok()? * 1000 + line.get(11..14)?.parse::<u64>().ok()?;
        Some(Delivery {
            published: Duration::from_micros(line.get(20..)?.parse().ok()?),
            subscriber: line.get(16..19)?.parse().ok()?,
            // nginx cuts its clock to the millisecond, so the middle of that one is the best guess.
            arrived: Duration::from_micros(milliseconds * 1000 + 500),
        })
    };
    let mut deliveries = log.lines().map(parse).collect::<Option<Vec<_>>>()?;
    deliveries.sort();
    deliveries.dedup_by_key(|delivery| (delivery.published, delivery.subscriber));
    Some(deliveries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_delivery_counts_once_at_its_first_arrival() {
        let log = [&SAMPLE_LINE.replace(".123", ".900"), SAMPLE_LINE, &SAMPLE_LINE.replace("/000", "/001")].concat();
        let waits: Vec<_> =
            first_deliveries(&log).unwrap().iter().map(|it| it.arrived.abs_diff(it.published)).collect();
        assert_eq!(waits, [Duration::from_micros(1044); 2]);
        assert_eq!(first_deliveries("1700000000.123 /000 -\n"), None);
    }
}
