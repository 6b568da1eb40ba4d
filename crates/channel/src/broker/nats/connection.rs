//! The flags for NATS, and the connection that they describe.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use async_nats::{Client, ConnectOptions, Event, ServerAddr, connection::State, jetstream};
use clap::Args;
use reconcile_core::{
    backoff::Backoff,
    service::{Fatal, parse_duration},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::unavailable;
use crate::model::{broker::BrokerError, rate_limit::RateLimit, size::parse_size};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a call waits for a connection, which covers the start of the process and a quick reconnection.
const CONNECTION_WAIT: Duration = Duration::from_secs(1);
const CONNECTION_POLL: Duration = Duration::from_millis(20);
const RECONNECT: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(2) };
/// How often the server is pinged. After three unanswered pings the client reconnects.
const PING_INTERVAL: Duration = Duration::from_secs(5);

/// The flags for NATS. Secrets are given as files, because anyone on the host can read a command line.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "NATS broker", about = None, long_about = None)]
#[group(skip)]
pub(crate) struct NatsArgs {
    /// The servers, separated by commas, such as nats://nats:4222. tls:// requires TLS.
    #[arg(long = "nats-url", value_name = "URL", value_delimiter = ',', required_if_eq("broker", "nats"))]
    urls: Vec<String>,

    #[command(flatten)]
    pub(super) stream: StreamSettings,

    /// A .creds file, with a user's JWT and seed.
    #[arg(long = "nats-credentials-file", value_name = "FILE", group = "nats-auth")]
    credentials: Option<PathBuf>,

    /// A file with a user's NKey seed.
    #[arg(long = "nats-nkey-file", value_name = "FILE", group = "nats-auth")]
    nkey: Option<PathBuf>,

    /// A file with a token.
    #[arg(long = "nats-token-file", value_name = "FILE", group = "nats-auth")]
    token: Option<PathBuf>,

    /// A file with a user's name.
    #[arg(long = "nats-username-file", value_name = "FILE", group = "nats-auth", requires = "password")]
    username: Option<PathBuf>,

    /// A file with that user's password.
    #[arg(long = "nats-password-file", value_name = "FILE", requires = "username")]
    password: Option<PathBuf>,

    /// The authorities to trust in place of the system's, in PEM. It makes TLS required.
    #[arg(long = "nats-ca-file", value_name = "FILE")]
    authorities: Option<PathBuf>,

    /// A client certificate, in PEM. It makes TLS required.
    #[arg(long = "nats-certificate-file", value_name = "FILE", requires = "key")]
    certificate: Option<PathBuf>,

    /// That certificate's private key, in PEM.
    #[arg(long = "nats-key-file", value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
}

/// What every stream is given. Existing streams are updated.
#[derive(Clone, Copy, Debug, Args)]
#[command(about = None, long_about = None)]
pub(super) struct StreamSettings {
    /// How many servers keep each channel.
    #[arg(long = "nats-stream-replicas", default_value = "1", value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    pub replicas: u8,

    /// The longest that a stream keeps an undelivered event. Keep it above every retention, or events go uncounted.
    #[arg(long = "nats-stream-max-age", default_value = "768h", value_name = "DURATION", value_parser = parse_duration)]
    pub max_age: Duration,

    /// How much one channel may hold. NATS reserves this much for each.
    #[arg(long = "nats-stream-max-size", default_value = "256Mi", value_name = "SIZE", value_parser = parse_size)]
    pub max_size: u64,
}

/// A client that connects, and reconnects, in the background.
pub(super) struct Connection {
    jetstream: jetstream::Context,
    lost: watch::Sender<()>,
}

impl Connection {
    pub(super) fn client(&self) -> Client {
        self.jetstream.client()
    }

    /// Returns JetStream once connected. The client would otherwise queue calls, and send them long after
    /// their callers have gone.
    pub(super) async fn connected(&self) -> Result<&jetstream::Context, BrokerError> {
        let client = self.client();
        let wait = async {
            while client.connection_state() != State::Connected {
                sleep(CONNECTION_POLL).await;
            }
        };
        timeout(CONNECTION_WAIT, wait).await.map_err(|_| unavailable("not connected"))?;
        Ok(&self.jetstream)
    }

    /// A receiver that changes when the connection is next lost.
    pub(super) fn lost(&self) -> watch::Receiver<()> {
        self.lost.subscribe()
    }
}

impl NatsArgs {
    /// Starts to connect. The server lists the connection under `name`.
    pub(super) async fn connect(&self, name: &str) -> Result<Connection, Fatal> {
        let (servers, lost) = (self.servers()?, watch::Sender::default());
        let report_lost = lost.clone();
        let (urls, log_limit) = (self.urls.join(","), RateLimit::default());
        let options = self
            .secured()?
            .name(name)
            .retry_on_initial_connect()
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|attempts| match u32::try_from(attempts).unwrap_or(u32::MAX).checked_sub(2) {
                Some(earlier) => RECONNECT.jittered(earlier),
                None => Duration::ZERO,
            })
            .event_callback(move |event| {
                note(&event, &urls, &report_lost, &log_limit);
                async {}
            });
        let client =
            options.connect(servers).await.map_err(|error| Fatal::because("cannot set up the NATS client", &error))?;
        Ok(Connection { jetstream: jetstream::ContextBuilder::new().timeout(CALL_TIMEOUT).build(client), lost })
    }

    fn servers(&self) -> Result<Vec<ServerAddr>, Fatal> {
        let parse = |url: &String| {
            if url.contains('@') {
                return Err(Fatal::new("--nats-url must not hold credentials; see the --nats-*-file flags"));
            }
            url.trim().parse().map_err(|error| Fatal::because(format!("--nats-url {url:?} is not valid"), &error))
        };
        self.urls.iter().map(parse).collect()
    }

    fn secured(&self) -> Result<ConnectOptions, Fatal> {
        let mut options = ConnectOptions::new();
        if let Some(path) = &self.credentials {
            // The library's error is left out, as it may quote the file.
            let invalid = |_| Fatal::new(format!("{} is no NATS credentials file", path.display()));
            options = options.credentials(&(read(path)?.replace("\r\n", "\n") + "\n")).map_err(invalid)?;
        }
        if let Some(path) = &self.nkey {
            options = options.nkey(read(path)?);
        }
        if let Some(path) = &self.token {
            options = options.token(read(path)?);
        }
        if let (Some(username), Some(password)) = (&self.username, &self.password) {
            options = options.user_and_password(read(username)?, read(password)?);
        }
        // The library reads these at each connection, so renewed ones count. A missing one is named now.
        if let Some(path) = &self.authorities {
            read(path)?;
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let (Some(certificate), Some(key)) = (&self.certificate, &self.key) {
            read(certificate).and(read(key))?;
            options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
        }
        Ok(options)
    }
}

/// Reads a file, without the byte order mark and the line end that editors add.
fn read(path: &Path) -> Result<String, Fatal> {
    let text =
        fs::read_to_string(path).map_err(|error| Fatal::because(format!("cannot read {}", path.display()), &error))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

fn note(event: &Event, urls: &str, lost: &watch::Sender<()>, log_limit: &RateLimit) {
    match event {
        Event::Connected => info!("connected to NATS"),
        Event::Disconnected => {
            warn!("lost the connection to NATS; reconnecting");
            lost.send_replace(());
        }
        Event::ClientError(error) if log_limit.allows() => {
            let remedy = "check --nats-url, the credentials, and that the server is up";
            warn!(urls, %error, remedy, "cannot connect to NATS; retrying");
        }
        Event::ServerError(error) if log_limit.allows() => warn!(%error, "NATS reported an error"),
        _ => {}
    }
}
