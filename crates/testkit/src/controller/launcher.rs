//! Turns a rendered chart into a local process.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use super::{Chart, Controller, install::install};
use crate::{Cluster, Context, Port, Process, Proxy, Result, cluster::write_kubeconfig, ensure};

/// How to run a controller. It gets its chart's CRDs, arguments, mounted ConfigMaps, claims and rights,
/// with each `--*-bind-address` moved to a free loopback port. Leader election is off unless set.
#[derive(Clone)]
pub struct Launcher<'a> {
    cluster: &'a Cluster,
    name: String,
    release: String,
    namespace: String,
    server: String,
    helm: Vec<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    binaries: Option<PathBuf>,
    quiet: bool,
}

/// What a command that ran to its end printed.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Runs `command` to its end.
    pub async fn of(command: Command) -> Result<Self> {
        let mut command = tokio::process::Command::from(command);
        let output = tokio::time::timeout(crate::wait::DEADLINE, command.kill_on_drop(true).output()).await;
        let output = output.context("the command did not end")??;
        Ok(Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }
}

struct Prepared {
    command: Command,
    directory: PathBuf,
    username: String,
    ports: Vec<Port>,
}

impl Cluster {
    /// Prepares to run the workspace's binary `name` as its chart would.
    pub fn controller(&self, name: &str) -> Launcher<'_> {
        Launcher::new(self, name)
    }
}

impl<'a> Launcher<'a> {
    fn new(cluster: &'a Cluster, name: &str) -> Self {
        Self {
            cluster,
            name: name.to_owned(),
            release: name.to_owned(),
            namespace: "quintet".to_owned(),
            server: cluster.url(),
            helm: vec!["--set=leaderElection.enabled=false".to_owned()],
            args: Vec::new(),
            env: Vec::new(),
            binaries: None,
            quiet: false,
        }
    }

    /// Sets a chart value, as `helm --set` does.
    pub fn set(self, assignment: &str) -> Self {
        self.helm(&format!("--set={assignment}"))
    }

    /// Passes an argument to Helm, such as `--set-json=...` or `--values=deploy/values/...`.
    pub fn helm(mut self, argument: &str) -> Self {
        self.helm.push(argument.to_owned());
        self
    }

    /// Adds `--flag` or `--flag=value`, in place of the chart's flag of that name.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.args.push(argument.into());
        self
    }

    /// Sets an environment variable. Only these and the chart's literal ones are passed.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// Names the release. The default is the controller's name.
    pub fn release(self, release: &str) -> Self {
        Self { release: release.to_owned(), ..self }
    }

    /// Installs into this namespace, not `quintet`.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// Reaches the API server through `proxy`.
    pub fn through(self, proxy: &Proxy) -> Self {
        Self { server: proxy.url(), ..self }
    }

    /// Takes the binary from `directory`, not from the debug build.
    pub fn binaries(self, directory: &Path) -> Self {
        Self { binaries: Some(directory.to_owned()), ..self }
    }

    /// Does not print the end of the log when the controller is dropped.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Installs the chart and starts nothing. Returns a kubeconfig with the controller's rights.
    pub async fn install(&self) -> Result<PathBuf> {
        Ok(self.prepare().await?.directory.join("kubeconfig"))
    }

    /// Starts the controller and waits until it is ready. Each call starts one more replica.
    pub async fn start(&self) -> Result<Controller> {
        let mut controller = self.spawn().await?;
        controller.wait_until_ready().await?;
        Ok(controller)
    }

    /// Starts the controller and waits only until it is alive.
    pub async fn spawn(&self) -> Result<Controller> {
        let Prepared { command, directory, username, ports } = self.prepare().await?;
        let mut controller = Controller {
            args: command.get_args().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            process: Process::spawn(command, &directory.join("log"))?,
            name: self.name.clone(),
            username,
            http: crate::http_client()?,
            quiet: self.quiet,
            cluster_directory: Arc::clone(&self.cluster.directory),
            _ports: ports,
        };
        controller.wait_until_passing("/healthz").await?;
        Ok(controller)
    }

    /// Runs a subcommand such as `plan` to its end, with the controller's flags and rights.
    pub async fn run(&self, subcommand: &[&str]) -> Result<Output> {
        let mut command = self.prepare().await?.command;
        command.args(subcommand);
        Output::of(command).await
    }

    async fn prepare(&self) -> Result<Prepared> {
        let chart = Chart::render(&self.name, &self.release, &self.namespace, &self.helm)?;
        let identity = install(self.cluster, &chart, &self.namespace).await?;
        let directory =
            tempfile::Builder::new().prefix(&format!("{}-", self.name)).tempdir_in(self.cluster.path())?.keep();
        let kubeconfig = directory.join("kubeconfig");
        write_kubeconfig(&kubeconfig, &self.server, &self.cluster.tls, &identity.token, &self.namespace)?;

        let container = chart.container()?;
        let mut args = container.args.unwrap_or_default();
        args.retain(|from_chart| self.args.iter().all(|own| flag_name(own) != flag_name(from_chart)));
        mount_config_maps(&chart, &directory, &mut args)?;
        // A claim is a directory that lasts as long as the cluster.
        for (mount_path, claim) in chart.mounted_claims()? {
            let local = self.cluster.path().join("claims").join(&self.namespace).join(claim);
            for argument in &mut args {
                *argument = argument.replace(&mount_path, &local.to_string_lossy());
            }
        }
        let mut ports = Vec::new();
        for argument in args.iter_mut().filter(|argument| flag_name(argument).ends_with("-bind-address")) {
            let port = Port::reserve()?;
            *argument = format!("{}={port}", flag_name(argument));
            ports.push(port);
        }
        for argument in args.iter_mut().filter(|argument| flag_name(argument).ends_with("-socket")) {
            *argument = format!("{}={}", flag_name(argument), directory.join("socket").display());
        }
        // A server that has moved is no longer at the URL that the chart announces for it.
        let moved = args.iter().filter_map(|argument| argument.split_once("-bind-address="));
        let urls: Vec<_> =
            moved.map(|(server, address)| format!("{server}-url={}://{address}", scheme(server))).collect();
        for argument in &mut args {
            if let Some(url) = urls.iter().find(|url| flag_name(url) == flag_name(argument)) {
                argument.clone_from(url);
            }
        }

        let mut command = Command::new(match &self.binaries {
            Some(directory) => directory.join(&self.name),
            None => binary(&self.name)?,
        });
        command.env_clear().env("KUBECONFIG", kubeconfig).env("POD_NAMESPACE", &self.namespace);
        command.envs(container.env.into_iter().flatten().filter_map(|variable| Some((variable.name, variable.value?))));
        command.envs(self.env.iter().cloned()).args(args).args(&self.args);
        Ok(Prepared { command, directory, username: identity.username, ports })
    }
}

/// The scheme of the server that a flag is about.
pub(super) fn scheme(flag: &str) -> &'static str {
    if flag.contains("-tls") { "https" } else { "http" }
}

fn flag_name(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(name, _)| name)
}

/// Writes the mounted ConfigMaps under `directory`, and points the arguments there.
fn mount_config_maps(chart: &Chart, directory: &Path, args: &mut [String]) -> Result {
    for (mount_path, config_map) in chart.mounted_config_maps()? {
        let local = directory.join(mount_path.trim_start_matches('/'));
        fs::create_dir_all(&local)?;
        for (file, text) in config_map.data.unwrap_or_default() {
            fs::write(local.join(file), text)?;
        }
        for argument in &mut *args {
            *argument = argument.replace(&mount_path, &local.to_string_lossy());
        }
    }
    Ok(())
}

/// Where a binary of the workspace is. Cargo puts tests in `deps` below them, and xtask beside them.
pub fn binary(name: &str) -> Result<PathBuf> {
    let this = env::current_exe()?;
    let directory = this.ancestors().skip(1).find(|directory| !directory.ends_with("deps"));
    let path = directory.context("cannot tell where the binaries are")?.join(name);
    ensure!(path.is_file(), "{} is not built; run `cargo build --workspace`", path.display());
    Ok(path)
}
