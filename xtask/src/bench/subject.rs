//! A process under measurement: one of our controllers, or any command as its peer.

use std::process::Command;

use anyhow::Result;
use testkit::{ApiRequest, Cluster, Controller, Process};

use super::{meter::Meter, report::Column};

/// Shell commands that do our controllers' work. Each gets `KUBECONFIG`, and must end by `exec`ing
/// the process that is to be measured.
#[derive(clap::Args)]
#[command(next_help_heading = "Peers, as shell commands that exec the process to measure")]
pub(super) struct Peers {
    /// Must put the label $LABEL, with the value "yes", on every Node.
    #[arg(long, value_name = "COMMAND")]
    pub(super) labeler_peer: Option<String>,
    /// Must put each NodePool's labels on its members.
    #[arg(long, value_name = "COMMAND")]
    pub(super) pool_peer: Option<String>,
    /// Must pass each event to every URL in $SUBSCRIBERS, which spaces separate.
    #[arg(long, value_name = "COMMAND", requires = "channel_peer_url")]
    pub(super) channel_peer: Option<String>,
    /// Where that command takes events.
    #[arg(long, value_name = "URL", requires = "channel_peer")]
    pub(super) channel_peer_url: Option<String>,
}

pub(super) enum Subject {
    Ours(Box<Controller>),
    Peer(Box<Process>),
}

impl Subject {
    pub(super) fn peer(cluster: &Cluster, script: &str, variables: &[(&str, &str)]) -> Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-c", script]).env("KUBECONFIG", cluster.kubeconfig()).envs(variables.iter().copied());
        Ok(Self::Peer(Box::new(Process::spawn(command, &cluster.path().join("peer.log"))?)))
    }

    pub(super) fn process(&mut self) -> &mut Process {
        match self {
            Self::Ours(controller) => controller.process(),
            Self::Peer(process) => process,
        }
    }

    pub(super) fn meter(&mut self) -> Meter {
        Meter::of(self.process())
    }

    /// All its requests so far. The audit log holds those of our controllers only.
    pub(super) fn requests(&self) -> Result<Option<Vec<ApiRequest>>> {
        match self {
            Self::Ours(controller) => controller.requests().map(Some),
            Self::Peer(_) => Ok(None),
        }
    }
}

/// Adds how many of `requests` were writes, and what kind.
pub(super) fn count_writes(column: &mut Column, requests: &[ApiRequest]) {
    let writes = || requests.iter().filter(|request| request.is_write());
    column.count("Writes", writes().count());
    column.count("Writes that were Events", writes().filter(|request| request.resource == "events").count());
    column.count("Writes that met a conflict", writes().filter(|request| request.code == 409).count());
}
