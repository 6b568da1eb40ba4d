//! What a server that takes events over TLS needs, and the clients that send to it.

mod certificate;
mod mode;

use rustls::{ClientConfig, RootCertStore};

pub use self::{
    certificate::ServerCertificate,
    mode::{Authentication, TransportEncryption},
};
use super::crypto_provider;

/// The settings of a client that trusts `roots`.
pub fn client_config(roots: RootCertStore) -> Result<ClientConfig, rustls::Error> {
    let builder =
        ClientConfig::builder_with_provider(crypto_provider().into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
