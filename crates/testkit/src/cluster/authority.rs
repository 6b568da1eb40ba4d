//! A throw-away certificate authority.

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::Result;

/// A CA, and a server certificate from it. All three are PEM.
#[derive(Clone, Debug)]
pub struct Authority {
    /// What clients must trust.
    pub ca: String,
    /// The server's certificate.
    pub certificate: String,
    /// The server's private key.
    pub key: String,
}

impl Authority {
    /// Makes new keys for a server on loopback.
    pub fn generate() -> Result<Self> {
        Self::for_hosts(&["127.0.0.1", "localhost"])
    }

    /// Makes new keys, with the server's certificate for these names and addresses.
    pub fn for_hosts(hosts: &[&str]) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Quintet test CA");
        // The curve is P-256, as on most servers. A handshake on rcgen's default, P-384, costs many times as much.
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;

        let key = new_key()?;
        let certificate = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?
            .signed_by(&key, &issuer)?;
        Ok(Self { ca: issuer.pem(), certificate: certificate.pem(), key: key.serialize_pem() })
    }

    /// Writes the three files that a mounted TLS Secret has.
    pub fn write_to(&self, directory: &Path) -> Result {
        fs::create_dir_all(directory)?;
        for (name, text) in [("ca.crt", &self.ca), ("tls.crt", &self.certificate), ("tls.key", &self.key)] {
            fs::write(directory.join(name), text)?;
        }
        Ok(())
    }
}
