//! Service account keys.
//!
//! Other kinds of credential file name URLs, files and programs to get a token from, so a tenant's
//! could make us send away our own. Only three fields of a plain key are read, and no error quotes it.

use google_cloud_auth::credentials::{
    Credentials,
    service_account::{AccessSpecifier, Builder},
};
use http::Extensions;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum KeyFile {
    ServiceAccount { client_email: String, private_key_id: String, private_key: String },
}

/// Credentials that sign their own tokens with the key in `file`, and so call no one.
pub(super) async fn signer(file: &[u8], valid_for: AccessSpecifier) -> Result<Credentials, &'static str> {
    const UNUSABLE: &str = "its private_key is no RSA key in PKCS #8 PEM";

    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let KeyFile::ServiceAccount { client_email, private_key_id, private_key } = serde_json::from_slice(file)
        .map_err(|_| "expected JSON with the type service_account, client_email, private_key_id and private_key")?;
    let key = json!({
        "client_email": client_email,
        "private_key_id": private_key_id,
        "private_key": private_key,
        "project_id": "",
    });
    let credentials = Builder::new(key).with_access_specifier(valid_for).build().map_err(|_| UNUSABLE)?;
    credentials.headers(Extensions::new()).await.map_err(|_| UNUSABLE)?;
    Ok(credentials)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_service_account_key_is_read_and_errors_do_not_quote_it() {
        testkit::install_tls_provider();
        let file =
            |type_| json!({ "type": type_, "client_email": "a", "private_key_id": "b", "private_key": "hidden" });
        let cases = [
            (file("external_account").to_string(), "expected JSON"),
            ("hidden".to_owned(), "expected JSON"),
            (format!("\u{feff}{}\r\n", file("service_account")), "its private_key"),
        ];
        for (file, complaint) in cases {
            let error = signer(file.as_bytes(), AccessSpecifier::from_audience("a")).await.unwrap_err();
            assert!(error.starts_with(complaint), "{file}: {error}");
        }
    }
}
