//! Reads the configuration file at start, and again when it changes.
//!
//! It polls by path. That also sees a ConfigMap's symlink swap, an editor's rename and a network
//! file system, each of which needs its own handling with inotify.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::anyhow;
use prometheus_client::metrics::gauge::Gauge;
use reconcile_core::runtime::Metrics;
use tokio::time::sleep;
use tracing::{error, info};

use crate::{
    api,
    config::{Config, ConfigError, File, Flags},
};

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// The largest file that is read. A ConfigMap holds no more.
const MAX_FILE_BYTES: usize = 1 << 20;

type Content = Result<Vec<u8>, ConfigError>;

pub(crate) struct Reloader {
    path: PathBuf,
    flags: Flags,
    /// What was last acted on, good or bad.
    handled: Content,
}

/// Reads the configuration at start. With a file, also gives what keeps it up to date.
pub(crate) fn load(flags: Flags) -> anyhow::Result<(Config, Option<Reloader>)> {
    match flags.config.clone() {
        Some(path) => Reloader::start(path, flags).map(|(config, reloader)| (config, Some(reloader))),
        None => build(&flags, None).map(|config| (config, None)),
    }
    .map_err(|error| anyhow!(error.to_string()))
}

impl Reloader {
    fn start(path: PathBuf, flags: Flags) -> Result<(Config, Self), ConfigError> {
        let reloader = Self { handled: read(&path), path, flags };
        Ok((reloader.config()?, reloader))
    }

    /// Calls `apply` with each new configuration that is good.
    pub(crate) fn run<Apply: Fn(Config)>(
        mut self,
        metrics: &Metrics,
        apply: Apply,
    ) -> impl Future<Output = ()> + use<Apply> {
        let help = "1 if the configuration file is in force, 0 if it is broken and an earlier one is";
        let in_force: Gauge = metrics.register("nodelabeler_config_last_reload_successful", help, Gauge::default());
        in_force.set(1);
        async move {
            let mut previous = self.handled.clone();
            loop {
                sleep(POLL_PERIOD).await;
                let content = read(&self.path);
                // Half a file can be valid YAML, so act only on what has stood still for a period.
                if content == previous && content != self.handled {
                    self.handled = content.clone();
                    let config = self.config();
                    in_force.set(config.is_ok().into());
                    match config {
                        Ok(config) => {
                            apply(config);
                            info!(file = %self.path.display(), "configuration reloaded");
                        }
                        Err(error) => error!(%error, "configuration is broken; keeping the last good one"),
                    }
                }
                previous = content;
            }
        }
    }

    fn config(&self) -> Result<Config, ConfigError> {
        let file = self.handled.as_deref().map_err(ConfigError::clone).and_then(File::parse);
        let config = file.and_then(|file| build(&self.flags, Some(file)));
        config.map_err(|error| ConfigError::new(format_args!("{}: {error}", self.path.display())))
    }
}

/// Makes a configuration, and has Nodes decoded with all that it reads.
fn build(flags: &Flags, file: Option<File>) -> Result<Config, ConfigError> {
    let config = Config::new(flags, file)?;
    if config.reads_details() {
        api::keep_details();
    }
    Ok(config)
}

fn read(path: &Path) -> Content {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(ConfigError::new)?;
    if bytes.len() > MAX_FILE_BYTES { Err(ConfigError::new("the file is over the limit of 1 MiB")) } else { Ok(bytes) }
}
