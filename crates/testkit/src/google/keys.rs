//! Service account keys, and the tokens that they sign.

use std::{collections::HashMap, process::Command, time::SystemTime};

use data_encoding::BASE64URL_NOPAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};
use uuid::Uuid;

use super::tokens::SCOPE;
use crate::{Result, anyhow, process::output_of};

pub(super) struct PublicKey {
    pub(super) account: String,
    der: Vec<u8>,
}

/// A new key's id, its public half and its file.
pub(super) fn generate(account: &str) -> Result<(String, PublicKey, String)> {
    // None of our crates can make an RSA key.
    let pem =
        output_of(Command::new("openssl").args(["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"]))?;
    let pair = RsaKeyPair::from_pkcs8(PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes())?.secret_pkcs8_der());
    let der = pair.map_err(|error| anyhow!("openssl made no usable key: {error}"))?.public().as_ref().to_vec();
    let id = Uuid::new_v4().simple().to_string();
    let file = json!({ "type": "service_account", "client_email": account, "private_key_id": id, "private_key": pem });
    Ok((id, PublicKey { account: account.to_owned(), der }, file.to_string()))
}

/// The account that signed a JWT, if that is valid now for the service `audience`.
pub(super) fn signer_of(token: &str, keys: &HashMap<String, PublicKey>, audience: &str) -> Option<String> {
    let decode = |part: &str| BASE64URL_NOPAD.decode(part.as_bytes()).ok();
    let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.').and_then(|(header, claims)| parse(header).zip(parse(claims)))?;
    let key = keys.get(header["kid"].as_str()?)?;
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &key.der)
        .verify(signed.as_bytes(), &decode(signature)?)
        .ok()?;

    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
    let valid = header["alg"] == "RS256"
        && (claims["iss"] == key.account && claims["sub"] == key.account)
        && (claims["aud"] == audience || claims["scope"] == SCOPE)
        && (claims["iat"].as_u64()?..claims["exp"].as_u64()?).contains(&now);
    valid.then(|| key.account.clone())
}
