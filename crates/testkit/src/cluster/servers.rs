//! The command lines of the control plane.

use std::{fs, path::Path, process::Command};

use super::{Authority, audit};
use crate::{Port, Result, Tool};

pub(super) fn etcd(directory: &Path, clients: &Port, peers: &Port) -> Result<Command> {
    let mut command = Tool::Etcd.command()?;
    // etcd 3.4 starts on arm64 only with this variable, and ignores it elsewhere.
    command.current_dir(directory).env_clear().env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
        "--data-dir=etcd",
        &format!("--listen-client-urls={}", clients.url()),
        &format!("--advertise-client-urls={}", clients.url()),
        &format!("--listen-peer-urls={}", peers.url()),
    ]);
    Ok(command)
}

pub(super) fn api_server(directory: &Path, port: &Port, etcd: &Port, tls: &Authority, token: &str) -> Result<Command> {
    fs::write(directory.join("server.crt"), &tls.certificate)?;
    fs::write(directory.join("server.key"), &tls.key)?;
    fs::write(directory.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
    fs::write(directory.join("audit-policy.yaml"), audit::POLICY)?;

    let mut command = Tool::KubeApiserver.command()?;
    // Collecting garbage less often takes a fifth off the start.
    command.current_dir(directory).env_clear().env("GOGC", "300").args([
        &format!("--etcd-servers={}", etcd.url()),
        &format!("--secure-port={}", port.number()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=server.crt",
        "--service-account-signing-key-file=server.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--audit-policy-file=audit-policy.yaml",
        &format!("--audit-log-path={}", audit::LOG),
        // In megabytes. A log that was rotated would give counts that are too low.
        "--audit-log-maxsize=100000",
        "--enable-priority-and-fairness=false",
        // These serve pods and kubelets, and there are none.
        "--endpoint-reconciler-type=none",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ]);
    Ok(command)
}

pub(super) fn controller_manager(directory: &Path, kubeconfig: &Path) -> Result<Command> {
    let mut command = Tool::KubeControllerManager.command()?;
    command.current_dir(directory).env_clear().arg("--kubeconfig").arg(kubeconfig).args([
        // Not the node controllers: they would taint Nodes that have no kubelet.
        "--controllers=garbagecollector,namespace,clusterrole-aggregation",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
    ]);
    Ok(command)
}
