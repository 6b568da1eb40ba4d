//! A NATS server with JetStream, whose data outlasts a restart.

use std::fs;

use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
};

use crate::{Port, Process, Result, Tool, ensure};

/// One server on loopback.
#[derive(Debug)]
pub struct Nats {
    process: Process,
    port: Port,
    _directory: TempDir,
}

impl Nats {
    /// Starts a server that anyone may use, and waits until it answers.
    pub async fn start() -> Result<Self> {
        Self::start_with("").await
    }

    /// As [`Self::start`], with more lines for the server's configuration file.
    pub async fn start_with(configuration: &str) -> Result<Self> {
        let (port, directory) = (Port::reserve()?, tempfile::Builder::new().prefix("quintet-nats-").tempdir()?);
        // Streams reserve their size, which must not depend on how full this disk is.
        let jetstream = format!("jetstream {{ store_dir: \"{}\", max_file_store: 1TB }}", directory.path().display());
        let file = directory.path().join("nats.conf");
        fs::write(&file, format!("listen: \"{port}\"\n{jetstream}\n{configuration}\n"))?;

        let mut command = Tool::NatsServer.command()?;
        command.arg("--config").arg(file);
        let process = Process::spawn(command, &directory.path().join("log"))?;
        let mut nats = Self { process, port, _directory: directory };
        nats.wait_until_ready().await?;
        Ok(nats)
    }

    /// `nats://127.0.0.1:<port>`.
    pub fn url(&self) -> String {
        format!("nats://{}", self.port)
    }

    /// Ends the server with SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it still runs, and starts it again on the same port and data.
    pub async fn restart(&mut self) -> Result {
        self.process.restart()?;
        self.wait_until_ready().await
    }

    /// The process, for signals and for its output.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// The server listens only once JetStream has recovered its streams.
    async fn wait_until_ready(&mut self) -> Result {
        let address = self.port.to_string();
        let greeted = async || {
            let mut greeting = String::new();
            BufReader::new(TcpStream::connect(&address).await?).read_line(&mut greeting).await?;
            ensure!(greeting.starts_with("INFO"), "nats-server said {greeting:?}");
            Ok(())
        };
        self.process.wait_until(greeted).await
    }
}
