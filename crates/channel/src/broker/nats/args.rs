//! The flags for NATS.

use std::{future::ready, path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use async_nats::{AuthError, ConnectOptions, ServerAddr};
use clap::Args;
use reconcile_core::service::parse_duration;

use super::auth::{AuthFiles, read};
use crate::model::storage::size::parse_size;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "NATS broker", about = None, long_about = None)]
#[group(skip)]
pub(crate) struct NatsArgs {
    /// The servers, separated by commas, such as nats://nats:4222. tls:// requires TLS.
    #[arg(long = "nats-url", value_name = "URL", value_delimiter = ',', required_if_eq("broker", "nats"))]
    pub(super) urls: Vec<String>,

    #[command(flatten)]
    pub(super) stream: StreamSettings,

    /// The JetStream domain, where it is not that of the server that we connect to.
    #[arg(long = "nats-domain", value_name = "DOMAIN", value_parser = parse_domain)]
    pub(super) domain: Option<String>,

    /// The start of the subjects on which answers come.
    #[arg(long = "nats-inbox-prefix", default_value = "_INBOX", value_name = "SUBJECT", value_parser = parse_subject)]
    inbox_prefix: String,

    #[command(flatten)]
    auth: AuthFiles,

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

    /// How much one channel may hold.
    #[arg(long = "nats-stream-max-size", default_value = "256Mi", value_name = "SIZE", value_parser = parse_size)]
    pub max_size: u64,
}

impl NatsArgs {
    pub(super) fn servers(&self) -> anyhow::Result<Vec<ServerAddr>> {
        let parse = |url: &String| {
            if url.contains('@') {
                bail!("--nats-url must not hold credentials; see the --nats-*-file flags");
            }
            url.trim().parse().with_context(|| format!("--nats-url {url:?} is not valid"))
        };
        self.urls.iter().map(parse).collect()
    }

    /// The client's options for signing in, for TLS and for its inboxes.
    pub(super) fn options(&self) -> anyhow::Result<ConnectOptions> {
        // A file that is missing or wrong is named now, and not only when a server answers.
        self.auth.answer(b"")?;
        let auth = self.auth.clone();
        let mut options =
            ConnectOptions::with_auth_callback(move |nonce| ready(auth.answer(&nonce).map_err(AuthError::new)))
                .custom_inbox_prefix(&self.inbox_prefix);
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

fn parse_domain(text: &str) -> Result<String, String> {
    let text = text.trim();
    if is_token(text) {
        Ok(text.to_owned())
    } else {
        Err("expected a name without spaces, dots or wildcards".to_owned())
    }
}

fn parse_subject(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.split('.').all(is_token) {
        return Ok(text.to_owned());
    }
    Err("expected a subject without spaces, wildcards or a final dot, such as _INBOX_quintet".to_owned())
}

/// Whether `text` can stand between two dots of a subject.
fn is_token(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control() || ".*>".contains(c))
}
