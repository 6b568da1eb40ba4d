//! The programs that tests need, installed into a cache on first use.

mod conda;
mod debian;

use std::{
    env::{
        self,
        consts::{ARCH, OS},
    },
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Context, Result};

/// Directories, separated by colons, with programs to use in place of ours.
const OWN_TOOLS: &str = "QUINTET_TOOLS";
/// Where tools are installed, in place of the user's cache directory.
const CACHE: &str = "QUINTET_CACHE";

/// A program that tests need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the program of that name")]
pub enum Tool {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    Helm,
    /// The `nats-server` of the machine's distribution.
    NatsServer,
    /// The `nats-server` of Debian unstable.
    NatsServerCurrent,
    Prometheus,
    Actionlint,
    KubeScheduler,
    Kubelet,
    KubeProxy,
    CoreDns,
}

impl Tool {
    /// The program's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::NatsServer => "nats-server",
            Self::NatsServerCurrent => "nats-server-current",
            Self::Prometheus => "prometheus",
            Self::Actionlint => "actionlint",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::CoreDns => "coredns",
        }
    }

    /// Where the program is, after installing it if need be.
    pub fn path(self) -> Result<PathBuf> {
        if let Some(own) = self.find_in(OWN_TOOLS) {
            return Ok(own);
        }
        let name = self.name();
        let from = |package: conda::Package| {
            if conda::IS_PINNED {
                return package.install().map(|directory| directory.join(name));
            }
            self.find_in("PATH").with_context(|| format!("it is not on PATH, and none is pinned for {OS} on {ARCH}"))
        };
        let installed = match self {
            Self::Etcd => from(conda::ETCD),
            Self::KubeApiserver | Self::KubeControllerManager | Self::KubeScheduler => from(conda::KUBERNETES_SERVER),
            Self::Kubelet | Self::KubeProxy => from(conda::KUBERNETES_NODE),
            Self::CoreDns => from(conda::COREDNS),
            Self::Actionlint => from(conda::ACTIONLINT),
            Self::Kubectl => from(conda::KUBERNETES_CLIENT),
            Self::Helm => from(conda::HELM),
            Self::NatsServer | Self::Prometheus => self.find_in("PATH").map_or_else(|| debian::install(name, None), Ok),
            Self::NatsServerCurrent => debian::install(Self::NatsServer.name(), Some("unstable")),
        };
        installed
            .with_context(|| format!("cannot install {name}; install it yourself and set {OWN_TOOLS} to its directory"))
    }

    /// A command that runs the program.
    pub fn command(self) -> Result<Command> {
        self.path().map(Command::new)
    }

    fn find_in(self, variable: &str) -> Option<PathBuf> {
        env::split_paths(&env::var_os(variable)?)
            .map(|directory| directory.join(self.name()))
            .find(|path| path.is_file())
    }
}

/// The cache's directory `name`, which `fill` makes if it is not there. Runs that start together
/// take turns, and an install that is cut off leaves nothing that looks complete.
fn cached(name: &str, fill: impl FnOnce(&Path) -> Result) -> Result<PathBuf> {
    let cache = cache_directory()?;
    let installed = cache.join(name);
    if installed.exists() {
        return Ok(installed);
    }
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}; set {CACHE}", cache.display()))?;
    let lock = File::create(cache.join(".lock"))?;
    lock.lock()?;
    if !installed.exists() {
        eprintln!("Installing {name} into {}", cache.display());
        let partial = cache.join(".partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial)?;
        fs::rename(&partial, &installed)?;
    }
    Ok(installed)
}

fn cache_directory() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = variable(CACHE).or_else(|| Some(user_cache()?.join("quintet")));
    Ok(std::path::absolute(cache.with_context(|| format!("there is no home directory; set {CACHE}"))?)?)
}
