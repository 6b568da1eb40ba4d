//! The flags that every controller takes.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::anyhow;
use clap::{Arg, ArgAction, builder::BoolishValueParser};
use jiff::SignedDuration;

use super::http::BindAddress;
use crate::labels::is_dns_subdomain;

/// Flags for the process around a controller.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Service", about = None, long_about = None)]
pub struct ServiceArgs {
    /// The kubeconfig to use. Without it: `KUBECONFIG`, the pod's service account, `~/.kube/config`.
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Where to serve /healthz and /readyz; 0 for nowhere.
    #[arg(long, default_value = ":8081", value_name = "ADDRESS")]
    pub(super) health_probe_bind_address: BindAddress,

    /// Where to serve /metrics; 0 for nowhere.
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    pub(super) metrics_bind_address: BindAddress,

    /// Reconcile only while holding a Lease, so that several replicas can run.
    #[arg(long, default_value_t = false, switch = ())]
    pub(super) leader_elect: bool,

    /// The Lease's namespace. Without it: the kubeconfig's or the pod's.
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAMESPACE", value_parser = parse_name)]
    pub(super) leader_election_namespace: Option<String>,

    /// The Lease's name. Without it: `quintet-<controller>`.
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub(super) leader_election_id: Option<String>,

    /// How long a standby waits for a silent leader.
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) leader_election_lease_duration: Duration,

    /// How long the leader goes on without renewing the Lease.
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) leader_election_renew_deadline: Duration,

    /// The pause between two writes of the Lease.
    #[arg(long, default_value = "2s", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) leader_election_retry_period: Duration,

    /// How many objects of one kind are reconciled at once.
    #[arg(long, default_value = "8", value_name = "COUNT")]
    pub(super) concurrent: NonZeroUsize,

    /// The deadline of one reconcile.
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) reconcile_timeout: Duration,

    /// The wait before an object's first retry. It doubles with each failure.
    #[arg(long, default_value = "750ms", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) min_retry_delay: Duration,

    /// The longest wait between an object's retries.
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) max_retry_delay: Duration,

    /// How long to drain after SIGTERM. Keep it under the pod's grace period.
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) graceful_shutdown_timeout: Duration,

    /// error, warn, info, debug or trace; or a filter such as `info,kube=debug`.
    #[arg(long, env = "RUST_LOG", default_value = "info", value_name = "LEVEL")]
    pub(super) log_level: String,

    /// The form of the log lines on standard error.
    #[arg(long, value_enum, default_value_t = LogFormat::Json, value_name = "FORMAT")]
    pub(super) log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum LogFormat {
    Json,
    #[value(alias = "console")]
    Text,
}

impl ServiceArgs {
    /// Checks the rules that span several flags.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let mistake = if self.leader_election_lease_duration <= self.leader_election_renew_deadline {
            "--leader-election-lease-duration must be longer than --leader-election-renew-deadline"
        } else if self.leader_election_renew_deadline <= self.leader_election_retry_period.mul_f64(1.2) {
            "--leader-election-renew-deadline must be longer than 1.2 times --leader-election-retry-period"
        } else if self.min_retry_delay > self.max_retry_delay {
            "--min-retry-delay must not be longer than --max-retry-delay"
        } else {
            return Ok(());
        };
        Err(anyhow!(mistake))
    }
}

/// Go's boolean flags, for clap.
pub trait Switch {
    /// Accepts `--flag`, `--flag=true` and `--flag=false`. Write `#[arg(long, default_value_t = false, switch = ())]`.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        self.action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
    }
}

/// Reads a flag such as `750ms`, `15s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 365);
    let duration = text.trim().parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or_else(|| "expected a duration above zero and up to 8760h, such as 750ms, 15s or 1h30m".to_owned())
}

/// As [`parse_duration`], for a wait that zero turns off.
pub fn parse_wait(text: &str) -> Result<Duration, String> {
    if matches!(text.trim(), "0" | "0s" | "0m") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

/// Reads a flag that names a Kubernetes object.
pub fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if is_dns_subdomain(name) {
        Ok(name.to_owned())
    } else {
        Err("expected a Kubernetes name: lower-case letters, digits, '-' and '.'".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, millis) in [("750ms", 750), (" 15s", 15_000), ("1.5s", 1_500), ("1h30m", 5_400_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "15", "0s", "-1s", "soon", "9999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
