//! NATS with JetStream, as one server or a cluster, whose data outlasts a restart.

use std::{env, fmt::Write, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Context, Port, Process, Result, Tool, ensure, http_client};

/// If set, [`Nats::start`] gives a cluster, so that any test can be run against one.
const CLUSTER: &str = "QUINTET_NATS_CLUSTER";

/// What to start.
#[derive(Clone, Debug)]
pub struct NatsSetup {
    /// The program: [`Tool::NatsServer`] or [`Tool::NatsServerCurrent`].
    pub tool: Tool,
    /// How many servers there are.
    pub servers: usize,
    /// The size of each server's file store. It is given, so that it does not depend on how full this disk is.
    pub store: &'static str,
    /// More lines for the `jetstream` block of the configuration file.
    pub jetstream: String,
    /// More lines for the configuration file.
    pub configuration: String,
}

impl Default for NatsSetup {
    fn default() -> Self {
        Self {
            tool: Tool::NatsServer,
            servers: if env::var_os(CLUSTER).is_some() { 3 } else { 1 },
            store: "1TB",
            jetstream: String::new(),
            configuration: String::new(),
        }
    }
}

/// One or more servers on loopback.
#[derive(Debug)]
pub struct Nats {
    processes: Vec<Process>,
    servers: Vec<Server>,
}

/// Where one server listens and keeps its files.
#[derive(Debug)]
struct Server {
    client: Port,
    route: Port,
    monitor: Port,
    directory: TempDir,
}

impl Nats {
    /// Starts NATS for anyone to use, and waits until it answers.
    pub async fn start() -> Result<Self> {
        Self::start_as(&NatsSetup::default()).await
    }

    /// As [`Self::start`], with more lines for the configuration file.
    pub async fn start_with(configuration: &str) -> Result<Self> {
        Self::start_as(&NatsSetup { configuration: configuration.to_owned(), ..NatsSetup::default() }).await
    }

    /// Starts the servers of `setup`, and waits until they answer. Their names are `nats-0`, `nats-1` and so on.
    pub async fn start_as(setup: &NatsSetup) -> Result<Self> {
        let mut nats = Self { processes: Vec::new(), servers: Vec::new() };
        for _ in 0..setup.servers {
            let directory = tempfile::Builder::new().prefix("quintet-nats-").tempdir()?;
            let (client, route, monitor) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);
            nats.servers.push(Server { client, route, monitor, directory });
        }
        nats.configure(setup)?;
        for Server { directory, .. } in &nats.servers {
            let mut command = setup.tool.command()?;
            command.arg("--config").arg(directory.path().join("nats.conf"));
            nats.processes.push(Process::spawn(command, &directory.path().join("log"))?);
        }
        nats.wait_until_ready().await?;
        Ok(nats)
    }

    /// Writes the configuration files. A running server reads its file at the next restart.
    pub fn configure(&self, setup: &NatsSetup) -> Result {
        let NatsSetup { store, jetstream, configuration, .. } = setup;
        let routes: Vec<_> = self.servers.iter().map(|server| format!("nats://{}", server.route)).collect();
        for (number, Server { client, route, monitor, directory }) in self.servers.iter().enumerate() {
            let path = directory.path().display();
            let mut text = format!("server_name: nats-{number}\nlisten: \"{client}\"\nhttp: \"{monitor}\"\n");
            writeln!(text, "jetstream {{\nstore_dir: \"{path}\"\nmax_file_store: {store}\n{jetstream}\n}}")?;
            if routes.len() > 1 {
                writeln!(text, "cluster {{ name: tests, listen: \"{route}\", routes: {routes:?} }}")?;
            }
            fs::write(directory.path().join("nats.conf"), format!("{text}{configuration}\n"))?;
        }
        Ok(())
    }

    /// The first server's `nats://127.0.0.1:<port>`. Clients learn of the others from it.
    pub fn url(&self) -> String {
        self.url_of(0)
    }

    /// The URL of the server with this number.
    pub fn url_of(&self, server: usize) -> String {
        format!("nats://{}", self.servers[server].client)
    }

    /// How many servers there are, and so how many replicas a stream can have.
    pub fn size(&self) -> usize {
        self.servers.len()
    }

    /// Ends every server with SIGKILL.
    pub fn kill(&mut self) {
        self.processes.iter_mut().for_each(Process::kill);
    }

    /// Ends the server with this number with SIGKILL.
    pub fn kill_server(&mut self, server: usize) {
        self.processes[server].kill();
    }

    /// Kills the servers that still run, and starts all again on the same ports and data.
    pub async fn restart(&mut self) -> Result {
        self.kill();
        self.processes.iter_mut().try_for_each(Process::restart)?;
        self.wait_until_ready().await
    }

    /// The first server's process, for signals and for its output.
    pub fn process(&mut self) -> &mut Process {
        &mut self.processes[0]
    }

    /// Waits until each server takes clients, which is after it has recovered its streams, and knows its leader.
    async fn wait_until_ready(&mut self) -> Result {
        let (http, is_cluster) = (http_client()?, self.size() > 1);
        for (process, server) in self.processes.iter_mut().zip(&self.servers) {
            let is_ready = async || {
                tokio::net::TcpStream::connect(server.client.to_string()).await?;
                if is_cluster {
                    let report: Value = http.get(format!("{}/jsz", server.monitor.url())).send().await?.json().await?;
                    let leader = report["meta_cluster"]["leader"].as_str().context("the cluster has no leader")?;
                    ensure!(!leader.is_empty(), "the cluster has no leader");
                }
                Ok(())
            };
            process.wait_until(is_ready).await?;
        }
        Ok(())
    }
}
