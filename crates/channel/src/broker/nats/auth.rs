//! How we sign in to NATS. The files are read at each connection, so rotated secrets count.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use async_nats::Auth;
use clap::Args;
use nkeys::KeyPair;

/// The flags for signing in. Secrets are given as files, because anyone on the host can read a command line.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub(super) struct AuthFiles {
    /// A .creds file, with a user's JWT and seed.
    #[arg(long = "nats-credentials-file", value_name = "FILE", group = "nats-auth")]
    credentials: Option<PathBuf>,

    /// A file with a user's NKey seed.
    #[arg(long = "nats-nkey-file", value_name = "FILE", group = "nats-auth")]
    nkey: Option<PathBuf>,

    /// A file with a token.
    #[arg(long = "nats-token-file", value_name = "FILE", group = "nats-auth")]
    token: Option<PathBuf>,

    /// A file with a user's name.
    #[arg(long = "nats-username-file", value_name = "FILE", group = "nats-auth", requires = "password")]
    username: Option<PathBuf>,

    /// A file with that user's password.
    #[arg(long = "nats-password-file", value_name = "FILE", requires = "username")]
    password: Option<PathBuf>,
}

impl AuthFiles {
    /// What to tell a server that has sent `nonce`.
    pub(super) fn answer(&self, nonce: &[u8]) -> anyhow::Result<Auth> {
        let optional = |path: &Option<PathBuf>| path.as_deref().map(read).transpose();
        let mut auth = Auth::new();
        auth.token = optional(&self.token)?;
        auth.username = optional(&self.username)?;
        auth.password = optional(&self.password)?;
        // The library's errors are left out, as they may quote the file.
        if let Some(path) = &self.nkey {
            let invalid = |_| anyhow!("{} holds no NKey seed", path.display());
            let key = KeyPair::from_seed(&read(path)?).map_err(invalid)?;
            auth.nkey = Some(key.public_key());
            auth.signature = Some(key.sign(nonce).map_err(invalid)?);
        }
        if let Some(path) = &self.credentials {
            let invalid = || anyhow!("{} is no NATS credentials file", path.display());
            let text = read(path)?;
            let (jwt, seed) = jwt_and_seed(&text).ok_or_else(invalid)?;
            auth.jwt = Some(jwt.to_owned());
            auth.signature = Some(KeyPair::from_seed(seed).and_then(|key| key.sign(nonce)).map_err(|_| invalid())?);
        }
        Ok(auth)
    }
}

/// The two values of a credentials file. Each stands between two lines of dashes.
fn jwt_and_seed(text: &str) -> Option<(&str, &str)> {
    let mut lines = text.lines().map(str::trim);
    let mut value = || {
        lines.find(|line| line.starts_with("---"))?;
        let value = lines.next();
        lines.next();
        value
    };
    value().zip(value())
}

/// Reads a file, without the byte order mark and the line end that editors add.
pub(super) fn read(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
