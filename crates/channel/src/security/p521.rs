//! Checks signatures by P-521 keys, which ring cannot.

use p521::ecdsa::{DerSignature, VerifyingKey, signature::hazmat::PrehashVerifier};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::{
    SignatureScheme::ECDSA_NISTP521_SHA512,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id},
};

/// ECDSA on P-521 with one hash. openssl signs with SHA-256 whatever the curve, and Go with SHA-512.
#[derive(Debug)]
struct P521 {
    id: AlgorithmIdentifier,
    hash: &'static digest::Algorithm,
}

static WITH_SHA256: P521 = P521 { id: alg_id::ECDSA_SHA256, hash: &SHA256 };
static WITH_SHA384: P521 = P521 { id: alg_id::ECDSA_SHA384, hash: &SHA384 };
static WITH_SHA512: P521 = P521 { id: alg_id::ECDSA_SHA512, hash: &SHA512 };

/// The algorithms for certificates.
pub(super) static ALL: [&dyn SignatureVerificationAlgorithm; 3] = [&WITH_SHA256, &WITH_SHA384, &WITH_SHA512];

/// The algorithm for handshakes.
pub(super) static HANDSHAKE: WebPkiSupportedAlgorithms =
    WebPkiSupportedAlgorithms { all: &[], mapping: &[(ECDSA_NISTP521_SHA512, &[&WITH_SHA512])] };

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = DerSignature::from_bytes(signature).map_err(|_| InvalidSignature)?;
        key.verify_prehash(digest::digest(self.hash, message).as_ref(), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[cfg(test)]
mod tests {
    use p521::ecdsa::{SigningKey, signature::hazmat::PrehashSigner};

    use super::*;

    #[test]
    fn a_signature_holds_only_for_its_key_its_message_and_its_hash() {
        let [signer, stranger] = [1, 2].map(|byte| SigningKey::from_slice(&[&[0][..], &[byte; 65]].concat()).unwrap());
        let [key, other_key] = [&signer, &stranger].map(|it| it.verifying_key().to_sec1_point(false));
        for (algorithm, other) in
            [(&WITH_SHA256, &WITH_SHA384), (&WITH_SHA384, &WITH_SHA512), (&WITH_SHA512, &WITH_SHA256)]
        {
            let signature: DerSignature = signer.sign_prehash(digest::digest(algorithm.hash, b"a").as_ref()).unwrap();
            let holds = |by: &P521, key, message| by.verify_signature(key, message, signature.as_bytes()).is_ok();
            assert!(holds(algorithm, key.as_bytes(), b"a"));
            assert!(!holds(algorithm, key.as_bytes(), b"b"));
            assert!(!holds(algorithm, other_key.as_bytes(), b"a"));
            assert!(!holds(other, key.as_bytes(), b"a"));
        }
    }
}
