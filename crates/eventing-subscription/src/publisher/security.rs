//! The publisher's flags for TLS and tokens.

use std::path::PathBuf;

use anyhow::anyhow;
use reconcile_core::service::tls::{Authentication, ServerCertificate, TransportEncryption};
use reconcile_core::service::{http::BindAddress, parse_name};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct SecurityArgs {
    /// Whether producers need a ServiceAccount token, and the right to publish as their events' source.
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub(super) authentication: Authentication,

    /// The audience that producers' tokens must have.
    #[arg(long, default_value = "eventing.kyma-project.io/publisher", value_name = "AUDIENCE")]
    pub(super) publish_audience: String,

    /// Which ports take events.
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub(super) transport_encryption: TransportEncryption,

    /// Where producers post events over TLS, if there is a certificate.
    #[arg(long, default_value = ":8443", value_name = "ADDRESS")]
    pub(super) publish_tls_bind_address: BindAddress,

    /// A directory with tls.crt and tls.key. It is read again when they change.
    #[arg(long, value_name = "DIRECTORY")]
    publish_tls_directory: Option<PathBuf>,

    /// The ServiceAccount whose tokens go to channels that have an audience. Without it: the one that we run as.
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub(super) service_account: Option<String>,
}

impl SecurityArgs {
    pub(super) fn certificate(&self) -> anyhow::Result<Option<ServerCertificate>> {
        match &self.publish_tls_directory {
            Some(directory) => ServerCertificate::load(directory, "--publish-tls-directory").map(Some),
            None if self.transport_encryption == TransportEncryption::Disabled => Ok(None),
            None => Err(anyhow!("--transport-encryption needs --publish-tls-directory")),
        }
    }
}
