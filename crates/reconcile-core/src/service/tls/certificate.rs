//! A server's certificate, read from a directory as a TLS Secret is mounted.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    version::TLS13,
};
use tokio::{
    net::TcpStream,
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tracing::{info, warn};

use crate::service::crypto_provider;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

/// `tls.crt`, `tls.key` and optionally `ca.crt`. Clones share their contents.
#[derive(Clone)]
pub struct ServerCertificate {
    directory: PathBuf,
    config: watch::Sender<Arc<ServerConfig>>,
    authority: watch::Sender<Option<String>>,
}

#[derive(PartialEq)]
struct Files {
    chain: String,
    key: String,
    authority: Option<String>,
}

impl ServerCertificate {
    /// Reads `directory`. `flag` is the setting that errors name.
    pub fn load(directory: &Path, flag: &str) -> anyhow::Result<Self> {
        let loaded = Files::read(directory).and_then(|files| Ok((files.config()?, files.authority)));
        let (config, authority) =
            loaded.map_err(|cause| anyhow!("cannot use {flag} {}: {cause}", directory.display()))?;
        let (config, authority) = (watch::Sender::new(config), watch::Sender::new(authority));
        Ok(Self { directory: directory.to_owned(), config, authority })
    }

    /// The PEM of `ca.crt`, and its changes.
    pub fn authority(&self) -> watch::Receiver<Option<String>> {
        self.authority.subscribe()
    }

    /// Makes the server's side of a handshake, with the latest certificate.
    pub fn accept(&self, stream: TcpStream) -> impl Future<Output = io::Result<TlsStream<TcpStream>>> + use<> {
        let acceptor = TlsAcceptor::from(Arc::clone(&self.config.borrow()));
        async move { timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)).await? }
    }

    /// Reads the files again and again. Files that cannot be used, as when only one has been replaced, change nothing.
    pub async fn follow(self) {
        let mut last = None;
        loop {
            let directory = self.directory.clone();
            if let Ok(read) = spawn_blocking(move || Files::read(&directory)).await
                && last.as_ref() != Some(&read)
            {
                match read.as_ref().map_err(Clone::clone).and_then(|files| self.install(files)) {
                    Ok(()) => info!(directory = %self.directory.display(), "loaded the TLS certificate"),
                    Err(cause) => warn!(cause, "cannot use the changed TLS files; keeping the last certificate"),
                }
                last = Some(read);
            }
            sleep(RELOAD_INTERVAL).await;
        }
    }

    fn install(&self, files: &Files) -> Result<(), String> {
        self.config.send_replace(files.config()?);
        self.authority.send_if_modified(|known| std::mem::replace(known, files.authority.clone()) != files.authority);
        Ok(())
    }
}

impl Files {
    fn read(directory: &Path) -> Result<Self, String> {
        let read = |name: &str| match fs::read_to_string(directory.join(name)) {
            Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned()).filter(|text| !text.trim().is_empty())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("cannot read {name}: {error}")),
        };
        let needed = |name| read(name)?.ok_or_else(|| format!("{name} is missing or empty"));
        Ok(Self { chain: needed("tls.crt")?, key: needed("tls.key")?, authority: read("ca.crt")? })
    }

    /// No error quotes the files, as one is a key.
    fn config(&self) -> Result<Arc<ServerConfig>, String> {
        if let Some(authority) = &self.authority {
            certificates("ca.crt", authority)?;
            if authority.contains("PRIVATE KEY") {
                return Err("ca.crt holds a private key, and would be published".to_owned());
            }
        }
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes());
        let key = key.map_err(|_| "tls.key holds no unencrypted private key in PEM")?;
        let builder = ServerConfig::builder_with_provider(crypto_provider().into()).with_protocol_versions(&[&TLS13]);
        let builder = builder.map_err(|error| error.to_string())?.with_no_client_auth();
        let config = builder.with_single_cert(certificates("tls.crt", &self.chain)?, key);
        config.map(Arc::new).map_err(|error| format!("tls.crt and tls.key do not go together: {error}"))
    }
}

fn certificates(name: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| format!("{name} holds no certificate in PEM"))
}

#[cfg(test)]
mod tests {
    use testkit::Authority;

    use super::*;

    #[test]
    fn files_that_cannot_be_used_are_named_and_a_windows_editor_spoils_none() {
        testkit::install_tls_provider();
        let (good, other) = (Authority::generate().unwrap(), Authority::generate().unwrap());
        let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let cases = [
            ("tls.crt", from_windows(&good.certificate), None),
            ("tls.key", from_windows(&good.key), None),
            ("ca.crt", String::new(), None),
            ("tls.crt", String::new(), Some("tls.crt is missing or empty")),
            ("tls.crt", good.key.clone(), Some("tls.crt holds no certificate")),
            ("tls.key", good.certificate.clone(), Some("tls.key holds no unencrypted private key")),
            ("tls.key", other.key.clone(), Some("do not go together")),
            ("ca.crt", format!("{}{}", good.ca, good.key), Some("ca.crt holds a private key")),
        ];
        for (name, text, expected) in cases {
            let directory = tempfile::tempdir().unwrap();
            good.write_to(directory.path()).unwrap();
            fs::write(directory.path().join(name), text).unwrap();
            match (ServerCertificate::load(directory.path(), "--flag"), expected) {
                (Err(error), Some(expected)) => assert!(error.to_string().contains(expected), "{error}"),
                (loaded, _) => assert_eq!(loaded.err().map(|error| error.to_string()).as_deref(), expected),
            }
        }
    }
}
