//! Has `jsonwebtoken` check signatures with ring, which rustls has brought already. Its own back ends would each add a
//! second library of cryptography.

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind,
    crypto::{CryptoProvider, JwtVerifier, KeyUtils},
    errors::{self, ErrorKind},
    signature::{Error, Verifier},
};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    key_utils: KeyUtils::new_unimplemented(),
};

pub(super) fn install() {
    // This fails only if it is installed already.
    let _ = PROVIDER.install_default();
}

enum Key {
    Rs256(RsaPublicKeyComponents<Vec<u8>>),
    Ecdsa(Algorithm, UnparsedPublicKey<Vec<u8>>),
}

/// Only these pairs of algorithm and key exist, so a token cannot have a public key used as a shared secret.
#[expect(clippy::trivially_copy_pass_by_ref, reason = "the provider fixes the signature")]
fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> errors::Result<Box<dyn JwtVerifier>> {
    let ecdsa = |curve, point: &Vec<u8>| Key::Ecdsa(*algorithm, UnparsedPublicKey::new(curve, point.clone()));
    Ok(Box::new(match (algorithm, key.family(), key.kind()) {
        (Algorithm::RS256, AlgorithmFamily::Rsa, DecodingKeyKind::RsaModulusExponent { n, e }) => {
            Key::Rs256(RsaPublicKeyComponents { n: n.clone(), e: e.clone() })
        }
        (Algorithm::ES256, AlgorithmFamily::Ec, DecodingKeyKind::SecretOrDer(point)) => {
            ecdsa(&signature::ECDSA_P256_SHA256_FIXED, point)
        }
        (Algorithm::ES384, AlgorithmFamily::Ec, DecodingKeyKind::SecretOrDer(point)) => {
            ecdsa(&signature::ECDSA_P384_SHA384_FIXED, point)
        }
        _ => return Err(ErrorKind::InvalidAlgorithm.into()),
    }))
}

impl Verifier<Vec<u8>> for Key {
    fn verify(&self, message: &[u8], signed: &Vec<u8>) -> Result<(), Error> {
        match self {
            Self::Rs256(key) => key.verify(&signature::RSA_PKCS1_2048_8192_SHA256, message, signed),
            Self::Ecdsa(_, key) => key.verify(message, signed),
        }
        .map_err(|_| Error::new())
    }
}

impl JwtVerifier for Key {
    fn algorithm(&self) -> Algorithm {
        match self {
            Self::Rs256(_) => Algorithm::RS256,
            Self::Ecdsa(algorithm, _) => *algorithm,
        }
    }
}
