//! Runs xtask again inside namespaces and cgroups of its own, and leaves nothing behind.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testkit::workspace_root;
use tokio::process::Command;

use super::node;
use crate::cargo;

const CGROUP_ROOT: &str = "/sys/fs/cgroup";
const CGROUP_PREFIX: &str = "quintet-e2e-";
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
const SYSTEM_PROGRAMS: [&str; 5] = ["containerd", "runc", "iptables", "ip", "unshare"];
const REMOVAL_DEADLINE: Duration = Duration::from_secs(30);
const USE_KIND: &str = "With Docker and kind, run this instead:
  kind create cluster --kubeconfig /tmp/kind.kubeconfig
  cargo xtask e2e --kubeconfig /tmp/kind.kubeconfig --load 'kind load image-archive'";

pub(super) fn check_machine() -> Result<()> {
    ensure!(
        Path::new(CGROUP_ROOT).join("memory/memory.limit_in_bytes").exists(),
        "our own cluster needs cgroup v1, which this machine lacks, as most current distributions do. {USE_KIND}"
    );
    ensure!(rustix::process::geteuid().is_root(), "our own cluster needs root. {USE_KIND}");
    let is_installed = |program| env::split_paths(SYSTEM_PATH).any(|directory| directory.join(program).exists());
    ensure!(
        SYSTEM_PROGRAMS.into_iter().all(is_installed) && Path::new("/usr/lib/cni/bridge").exists(),
        "our own cluster needs Debian's containerd, runc, containernetworking-plugins, iptables and iproute2. {USE_KIND}"
    );
    Ok(())
}

pub(super) async fn run(state: &Path) -> Result<()> {
    // Nothing can be downloaded from inside.
    let mut tools = Vec::new();
    for tool in node::TOOLS {
        tools.extend(tool.path()?.parent().map(Path::to_owned));
    }
    let mut cgroups = Cgroups::create()?;
    let joined: Vec<_> = cgroups.0.iter().map(|cgroup| cgroup.to_string_lossy()).collect();

    let mut command = Command::new("sh");
    command.arg(workspace_root().join("xtask/e2e/sandbox.sh")).arg(state);
    command.arg(env::current_exe()?).args(["e2e", "--sandboxed"]).arg(state);
    command.env_clear().env("PATH", SYSTEM_PATH).env("HOME", state).env("CGROUPS", joined.join(" "));
    let result = cargo::run(command.env("QUINTET_TOOLS", env::join_paths(tools)?)).await;
    // A cgroup can be removed only when it is empty, so this also shows that no process is left.
    result.context("the end-to-end test failed").and(cgroups.remove())
}

/// A child of our own cgroup in each hierarchy, so that the limits on this process hold for the cluster.
struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    fn create() -> Result<Self> {
        let mut cgroups = Self(Vec::new());
        for line in fs::read_to_string("/proc/self/cgroup")?.lines() {
            let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let hierarchy = if controllers.is_empty() { "unified" } else { controllers.trim_start_matches("name=") };
            let parent = Path::new(CGROUP_ROOT).join(hierarchy).join(path.trim_start_matches('/'));
            if !parent.exists() {
                continue;
            }
            remove_abandoned(&parent)?;
            let cgroup = parent.join(format!("{CGROUP_PREFIX}{}", process::id()));
            fs::create_dir(&cgroup).with_context(|| format!("cannot create {}", cgroup.display()))?;
            cgroups.0.push(cgroup.clone());
            // A new cpuset has no CPUs and no memory, and takes no process until it has.
            for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|_| hierarchy == "cpuset") {
                fs::write(cgroup.join(file), fs::read(parent.join(file))?)?;
            }
        }
        Ok(cgroups)
    }

    fn remove(&mut self) -> Result<()> {
        let started = Instant::now();
        while let Some(cgroup) = self.0.last() {
            match remove_tree(cgroup) {
                Ok(()) => drop(self.0.pop()),
                // Killed processes take a moment to go.
                Err(_) if started.elapsed() < REMOVAL_DEADLINE => thread::sleep(Duration::from_millis(100)),
                Err(error) => return Err(error).with_context(|| format!("cannot remove {}", cgroup.display())),
            }
        }
        Ok(())
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("warning: {error:#}");
        }
    }
}

/// Cgroups outlive a run that was killed. Each has the id of its process in its name.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(CGROUP_PREFIX));
        if owner.is_some_and(|id| !Path::new("/proc").join(id).exists()) {
            remove_tree(&entry.path())?;
        }
    }
    Ok(())
}

/// A cgroup's files cannot be deleted; they go with the directory.
fn remove_tree(cgroup: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cgroup)?.flatten().filter(|entry| entry.path().is_dir()) {
        remove_tree(&entry.path())?;
    }
    fs::remove_dir(cgroup)
}
