//! The flags for TLS and tokens.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use reconcile_core::service::http::BindAddress;
use reconcile_core::service::tls::{Authentication, ServerCertificate, TransportEncryption};

use crate::model::access::{
    features::{DefaultAuthorization, Overrides, parse_discovery_url},
    ingress_url::BaseUrl,
};

const KNATIVE_NAMESPACE: &str = "knative-eventing";

#[derive(Debug, Args)]
#[command(about = None, long_about = None, next_help_heading = "Security")]
pub(crate) struct SecurityArgs {
    /// Whether callers need a ServiceAccount token. Without it: what Knative says, else required.
    #[arg(long, value_enum, value_name = "MODE")]
    authentication: Option<Authentication>,

    /// Who may send where no EventPolicy applies. Without it: what Knative says, else allow-same-namespace.
    #[arg(long, value_enum, value_name = "MODE")]
    default_authorization_mode: Option<DefaultAuthorization>,

    /// Where the keys that sign tokens are published. Without it: what Knative says, else on the API server.
    #[arg(long, value_name = "URL", value_parser = parse_discovery_url)]
    oidc_discovery_base_url: Option<String>,

    /// Which ports take events. Without it: what Knative says, else disabled.
    #[arg(long, value_enum, value_name = "MODE")]
    transport_encryption: Option<TransportEncryption>,

    /// Where to take events over TLS, if there is a certificate.
    #[arg(long, default_value = ":8443", value_name = "ADDRESS")]
    pub ingress_tls_bind_address: BindAddress,

    /// The URL at which producers reach that address. Without it: the port on 127.0.0.1.
    #[arg(long, value_name = "URL")]
    ingress_tls_url: Option<BaseUrl>,

    /// A directory with tls.crt, tls.key and optionally ca.crt. It is read again when they change.
    #[arg(long, value_name = "DIRECTORY")]
    pub(super) ingress_tls_directory: Option<PathBuf>,

    /// Where Knative Eventing keeps its config-features and trust bundles; empty to ignore them.
    #[arg(long, default_value = KNATIVE_NAMESPACE, value_name = "NAMESPACE", value_parser = parse_namespace)]
    pub(super) knative_namespace: String,
}

impl SecurityArgs {
    /// Where Knative's broker filter is. Ignoring Knative's switches does not move it.
    pub(crate) fn knative_namespace(&self) -> &str {
        if self.knative_namespace.is_empty() { KNATIVE_NAMESPACE } else { &self.knative_namespace }
    }

    pub(super) fn overrides(&self) -> Overrides {
        Overrides {
            authentication: self.authentication,
            default_authorization: self.default_authorization_mode,
            transport_encryption: self.transport_encryption,
            discovery_url: self.oidc_discovery_base_url.clone(),
        }
    }

    pub(crate) fn certificate(&self) -> anyhow::Result<Option<ServerCertificate>> {
        match &self.ingress_tls_directory {
            Some(directory) => ServerCertificate::load(directory, "--ingress-tls-directory").map(Some),
            None if self.transport_encryption.unwrap_or_default() == TransportEncryption::Disabled => Ok(None),
            None => Err(anyhow!("--transport-encryption needs --ingress-tls-directory")),
        }
    }

    /// Adds the URL of the TLS port to that of the plain one.
    pub(crate) fn add_tls_url(&self, plain: BaseUrl) -> anyhow::Result<BaseUrl> {
        if self.ingress_tls_directory.is_none() {
            return Ok(plain);
        }
        let port = self.ingress_tls_bind_address.port().filter(|&port| port != 0);
        let local = || format!("https://127.0.0.1:{}{}", port?, plain.prefix()).parse().ok();
        let url = self.ingress_tls_url.clone().or_else(local);
        let url = url.context("--ingress-tls-url is needed when --ingress-tls-bind-address names no port")?;
        plain.with_tls(url).context("--ingress-tls-url must be https, with the path of --ingress-url")
    }
}

fn parse_namespace(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Ok(String::new()) } else { reconcile_core::service::parse_name(text) }
}
