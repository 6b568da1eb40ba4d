//! A one-node cluster of plain processes. It runs inside the sandbox, so addresses and ports are fixed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use testkit::{Admin, Authority, Process, Tool, workspace_root};

pub(super) const TOOLS: [Tool; 8] = [
    Tool::Etcd,
    Tool::KubeApiserver,
    Tool::KubeControllerManager,
    Tool::KubeScheduler,
    Tool::Kubelet,
    Tool::KubeProxy,
    Tool::CoreDns,
    Tool::Helm,
];

const API_SERVER: &str = "--etcd-servers=http://127.0.0.1:2379 --advertise-address=10.244.0.1
    --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv --authorization-mode=RBAC
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=server.crt
    --service-account-signing-key-file=server.key --service-cluster-ip-range=10.96.0.0/16
    --kubelet-preferred-address-types=InternalIP";
const CONTROLLER_MANAGER: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=ca.crt
    --flex-volume-plugin-dir=/run/volume-plugins";
const SCHEDULER: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
const KUBELET: &str = "--kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=10.244.0.1";
/// The limit on tracked connections belongs to the whole machine, so it is left alone.
const PROXY: &str = "--kubeconfig=kubeconfig --proxy-mode=iptables --cluster-cidr=10.244.0.0/24 --oom-score-adj=0
    --conntrack-max-per-core=0";

pub(super) struct Node {
    pub(super) admin: Admin,
    state: PathBuf,
    processes: Vec<Process>,
}

impl Node {
    pub(super) async fn start(state: &Path) -> Result<Self> {
        println!("Starting a one-node cluster");
        write_files(state)?;
        let kubeconfig = state.join("kubeconfig");
        let admin = Admin::connect(&kubeconfig).await?;
        let mut node =
            Self { admin: Admin::connect(&kubeconfig).await?, state: state.to_owned(), processes: Vec::new() };

        node.spawn(Command::new("containerd"), "--config=containerd.toml")?;
        node.spawn(Tool::Etcd.command()?, "--data-dir=/run/etcd")?;
        node.spawn(Tool::KubeApiserver.command()?, API_SERVER)?.wait_until(async || admin.check_ready().await).await?;
        node.spawn(Tool::KubeControllerManager.command()?, CONTROLLER_MANAGER)?;
        node.spawn(Tool::KubeScheduler.command()?, SCHEDULER)?;
        let takes_pods = async || {
            let node = admin.objects("v1", "Node").get("node").await?;
            let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
            ensure!(conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True"));
            ensure!(node["spec"]["taints"].is_null());
            Ok(())
        };
        node.spawn(Tool::Kubelet.command()?, KUBELET)?.wait_until(takes_pods).await?;
        node.spawn(Tool::KubeProxy.command()?, PROXY)?;
        node.spawn(Tool::CoreDns.command()?, "-conf=Corefile")?;
        Ok(node)
    }

    /// Prints the end of each container's log, as the sandbox takes them with it.
    pub(super) fn print_logs(&self) {
        let logs = fs::read_dir("/var/log/containers").into_iter().flatten().flatten();
        for path in logs.map(|entry| entry.path()).chain([self.state.join("kubelet.log")]) {
            let log = fs::read_to_string(&path).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {} ---\n{}", path.display(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }

    fn spawn(&mut self, mut command: Command, arguments: &str) -> Result<&mut Process> {
        let log =
            self.state.join(Path::new(command.get_program()).file_name().unwrap_or_default()).with_extension("log");
        command.current_dir(&self.state).args(arguments.split_whitespace());
        Ok(self.processes.push_mut(Process::spawn(command, &log)?))
    }
}

fn write_files(state: &Path) -> Result<()> {
    let source = workspace_root().join("xtask/e2e");
    for file in ["containerd.toml", "Corefile", "kubeconfig", "kubelet.yaml"] {
        fs::copy(source.join(file), state.join(file))?;
    }
    fs::create_dir_all("/run/cni")?;
    fs::copy(source.join("cni.conflist"), "/run/cni/pods.conflist")?;

    // Pods dial the API server by the first address of the Service range.
    let Authority { ca, certificate, key } =
        Authority::for_hosts(&["127.0.0.1", "10.96.0.1", "kubernetes.default.svc"])?;
    let tokens = "e2e,admin,admin,system:masters\n".to_owned();
    for (file, content) in [("ca.crt", ca), ("server.crt", certificate), ("server.key", key), ("tokens.csv", tokens)] {
        fs::write(state.join(file), content)?;
    }
    Ok(())
}
