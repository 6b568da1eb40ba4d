//! Signs tokens that no API server would issue, such as expired ones.

use data_encoding::BASE64URL_NOPAD;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::{Result, anyhow};

/// An ECDSA key, and the id by which tokens name it.
pub struct TokenSigner {
    id: String,
    key: EcdsaKeyPair,
    bits: usize,
}

impl TokenSigner {
    /// Makes a new P-384 key. A cluster signs with P-256, so that the tests cover both.
    pub fn generate(id: &str) -> Result<Self> {
        Self::from_pem(id, &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)?.serialize_pem())
    }

    pub(super) fn from_pem(id: &str, pem: &str) -> Result<Self> {
        let pair = rcgen::KeyPair::from_pem(pem)?;
        let (curve, bits) = if pair.is_compatible(&rcgen::PKCS_ECDSA_P256_SHA256) {
            (&ECDSA_P256_SHA256_FIXED_SIGNING, 256)
        } else {
            (&ECDSA_P384_SHA384_FIXED_SIGNING, 384)
        };
        let key = EcdsaKeyPair::from_pkcs8(curve, &pair.serialize_der(), &SystemRandom::new());
        Ok(Self { id: id.to_owned(), key: key.map_err(|error| anyhow!("{error}"))?, bits })
    }

    /// The id of its key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its public key, as an issuer publishes it.
    pub fn jwk(&self) -> Value {
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(self.bits / 8);
        let [x, y] = [x, y].map(|coordinate| BASE64URL_NOPAD.encode(coordinate));
        json!({ "use": "sig", "kty": "EC", "kid": self.id, "crv": format!("P-{}", self.bits), "x": x, "y": y })
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Value) -> Result<String> {
        self.sign_as(&format!("ES{}", self.bits), claims)
    }

    /// As [`Self::sign`], with a header that names `algorithm`. With `none` the token has no signature.
    pub fn sign_as(&self, algorithm: &str, claims: &Value) -> Result<String> {
        let parts = [&json!({ "alg": algorithm, "kid": self.id }), claims];
        let message = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
        let signature = self.key.sign(&SystemRandom::new(), message.as_bytes()).map_err(|error| anyhow!("{error}"))?;
        let signature = if algorithm == "none" { &[] } else { signature.as_ref() };
        Ok(format!("{message}.{}", BASE64URL_NOPAD.encode(signature)))
    }
}
