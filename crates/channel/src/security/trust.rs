//! Decides whether a destination's certificate is trusted.
//!
//! `openssl req -x509` marks a certificate as an authority, and rustls refuses such a one from a server. Go and curl
//! accept it where the very same certificate is among those to trust, and so does this.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::service::tls::client_config;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::{p521, x509::Fields};

/// Whose certificates a client accepts. By default, nobody's.
#[derive(Debug)]
pub(crate) struct Trust {
    roots: RootCertStore,
    /// The certificates that users gave. Each may be an authority's, or the server's own.
    given: Vec<CertificateDer<'static>>,
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Default for Trust {
    fn default() -> Self {
        Self::new(RootCertStore::empty(), Vec::new())
    }
}

impl Trust {
    pub(crate) fn new(mut roots: RootCertStore, given: Vec<CertificateDer<'static>>) -> Self {
        roots.add_parsable_certificates(given.iter().cloned());
        Self { roots, given }
    }

    pub(crate) fn client_config(self) -> Result<ClientConfig, Error> {
        let mut config = client_config(RootCertStore::empty())?;
        let algorithms = config.crypto_provider().signature_verification_algorithms;
        config.dangerous().set_certificate_verifier(Arc::new(Verifier { trust: self, algorithms }));
        Ok(config)
    }
}

impl Verifier {
    fn algorithms_for(&self, signed: &DigitallySignedStruct) -> &WebPkiSupportedAlgorithms {
        if signed.scheme == SignatureScheme::ECDSA_NISTP521_SHA512 { &p521::HANDSHAKE } else { &self.algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, Trust { roots, given }) = (ParsedCertificate::try_from(certificate)?, &self.trust);
        if given.contains(certificate) {
            let fields = Fields::of(certificate).ok_or(CertificateError::BadEncoding)?;
            check_validity(&fields, now)?;
            // Without `-addext`, openssl puts the server's name into the subject alone.
            if fields.common_name.is_some_and(|common| common.eq_ignore_ascii_case(name.to_str().as_bytes())) {
                return Ok(ServerCertVerified::assertion());
            }
        } else {
            let algorithms = [self.algorithms.all, &p521::ALL].concat();
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, &algorithms)?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, self.algorithms_for(signed))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, self.algorithms_for(signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        // P-521 comes last, because in TLS 1.2 a server signs with the first ECDSA scheme, whatever its own curve.
        [self.algorithms.supported_schemes(), p521::HANDSHAKE.supported_schemes()].concat()
    }
}

fn check_validity(fields: &Fields, now: UnixTime) -> Result<(), CertificateError> {
    let seconds = |time: Timestamp| u64::try_from(time.as_second()).unwrap_or_default();
    match now.as_secs() {
        now if now < seconds(fields.not_before) => Err(CertificateError::NotValidYet),
        now if now > seconds(fields.not_after) => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// A certificate as `openssl req -x509` makes it.
    fn self_signed(common_name: &str, names: &[&str], years: (i32, i32)) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (date_time_ymd(years.0, 1, 1), date_time_ymd(years.1, 12, 31));
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    fn verify(given: &CertificateDer<'static>, shown: &CertificateDer) -> Result<(), String> {
        let config = client_config(RootCertStore::empty()).unwrap();
        let algorithms = config.crypto_provider().signature_verification_algorithms;
        let verifier = Verifier { trust: Trust::new(RootCertStore::empty(), vec![given.clone()]), algorithms };
        let outcome = verifier.verify_server_cert(shown, &[], &"sink".try_into().unwrap(), &[], UnixTime::now());
        outcome.map(drop).map_err(|error| format!("{error:?}"))
    }

    #[test]
    fn a_servers_own_certificate_is_trusted_for_its_name_while_it_is_valid() {
        let valid = (2020, 9999);
        for (certificate, refusal) in [
            (self_signed("any", &["sink"], valid), None),
            (self_signed("Sink", &[], valid), None),
            (self_signed("other", &["other"], valid), Some("NotValidForName")),
            (self_signed("sink", &["sink"], (2020, 2021)), Some("Expired")),
            (self_signed("sink", &["sink"], (3000, 3001)), Some("NotValidYet")),
        ] {
            match (verify(&certificate, &certificate), refusal) {
                (Err(error), Some(refusal)) => assert!(error.contains(refusal), "{error}"),
                (verified, _) => assert_eq!(verified.err().as_deref(), refusal),
            }
        }
        let [given, lookalike] = [(); 2].map(|()| self_signed("sink", &["sink"], valid));
        assert!(verify(&given, &lookalike).is_err());
    }
}
