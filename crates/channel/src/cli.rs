//! The command line.

use std::{num::NonZeroU8, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use reconcile_core::service::{ServiceArgs, Switch, http::BindAddress, parse_duration, parse_name, parse_wait};

use crate::{
    api::SubscriberOptions,
    broker::{
        disk::{DiskArgs, SalvageArgs},
        nats::NatsArgs,
    },
    data::{EventsArgs, InspectArgs},
    google::GoogleArgs,
    model::{
        access::ingress_url::BaseUrl,
        delivery::{
            egress::{Allowed, EgressPolicy},
            options::parse_defaults,
        },
        storage::{broker::BrokerKind, size::parse_size},
    },
    security::SecurityArgs,
};

pub(crate) const NAME: &str = "channel";

/// A Knative channel: reconciles Channels, Topics and PullSubscriptions, and carries their events.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) settings: Settings,

    #[command(flatten)]
    pub(crate) service: ServiceArgs,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints the CRDs as a YAML stream. With --bind-subscriptions, also Knative's Subscription and EventPolicy.
    Crds,
    /// Shows the backlog, the parked events and the last failure of each subscriber of a Channel or Kyma Subscription.
    Inspect(InspectArgs),
    /// Searches the waiting, parked and kept events of a Channel or Kyma Subscription, and shows how far each has come.
    Events(EventsArgs),
    /// Copies all that can be read of the disk broker's damaged file into a new one. The broker must be stopped.
    Salvage(SalvageArgs),
}

#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Settings {
    /// Where events are kept.
    #[arg(long, value_enum, default_value_t = BrokerKind::Disk)]
    pub broker: BrokerKind,

    /// Bind Knative Subscriptions to Channels. Never beside Knative's own controller.
    #[arg(long, global = true, default_value_t = false, switch = ())]
    pub bind_subscriptions: bool,

    /// Where to take events; 0 for nowhere.
    #[arg(long, default_value = ":8082", value_name = "ADDRESS")]
    pub ingress_bind_address: BindAddress,

    /// The URL at which producers reach that address. Without it: the port on 127.0.0.1.
    #[arg(long, value_name = "URL")]
    ingress_url: Option<BaseUrl>,

    /// The cluster's DNS domain, for the addresses of Services.
    #[arg(long, default_value = "cluster.local", value_name = "DOMAIN", value_parser = parse_name)]
    pub cluster_domain: String,

    /// Where events may go besides public addresses and their own namespace: namespaces, CIDRs, or * for all.
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    allowed_destinations: Vec<Allowed>,

    /// The namespaces whose Channels deliver for Kyma Subscriptions. Without it: our own, and kyma-system.
    #[arg(long, value_delimiter = ',', value_name = "NAMESPACES", value_parser = parse_name)]
    bus_namespaces: Vec<String>,

    /// Options for every subscriber, as YAML or JSON. All other places win, except over `whenFull: Shed`.
    #[arg(long, default_value = "{}", value_name = "OPTIONS", value_parser = parse_defaults)]
    pub default_options: SubscriberOptions,

    /// Deliver to loopback addresses too. For local use: it lets tenants reach this process's ports.
    #[arg(long, default_value_t = false, switch = ())]
    pub allow_loopback_destinations: bool,

    /// The largest request body, and the largest reply. At most 32Mi.
    #[arg(long, default_value = "1Mi", value_name = "SIZE", value_parser = parse_event_size)]
    pub max_event_size: usize,

    /// How often to check that each topic and subscription is still on the broker.
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    pub broker_check_interval: Duration,

    /// How often to ask the broker for the figures behind the backlog and storage metrics.
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    pub backlog_interval: Duration,

    /// How long the backlog of a removed subscriber or Channel is kept for a successor of the same name.
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = parse_wait)]
    pub backlog_grace: Duration,

    /// How long a subscriber with `whenFull: Shed` must have failed before its events are shed from a full channel.
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = parse_duration)]
    pub shed_after: Duration,

    /// How many threads carry events. Reconciling has one more.
    #[arg(long, default_value = "1", value_name = "COUNT")]
    pub data_plane_threads: NonZeroU8,

    /// The Unix socket at which to answer `channel inspect` and `channel events`. Without it there is none.
    #[arg(long, value_name = "PATH")]
    pub inspect_socket: Option<PathBuf>,

    /// How much one channel may hold.
    #[arg(long, default_value = "32Mi", value_name = "SIZE", value_parser = parse_size)]
    #[arg(help_heading = "Memory broker")]
    pub memory_channel_size: u64,

    /// How much all channels together may hold.
    #[arg(long, default_value = "256Mi", value_name = "SIZE", value_parser = parse_size)]
    #[arg(help_heading = "Memory broker")]
    pub memory_total_size: u64,

    #[command(flatten)]
    pub disk: DiskArgs,

    #[command(flatten)]
    pub nats: NatsArgs,

    #[command(flatten)]
    pub google: GoogleArgs,

    #[command(flatten)]
    pub security: SecurityArgs,
}

impl Settings {
    pub(crate) fn egress(&self, own_namespace: &str, ingress_url: BaseUrl) -> EgressPolicy {
        let mut bus_namespaces = self.bus_namespaces.clone();
        if bus_namespaces.is_empty() {
            bus_namespaces = vec![own_namespace.to_owned(), "kyma-system".to_owned()];
        }
        EgressPolicy {
            allow_loopback: self.allow_loopback_destinations,
            allowed: self.allowed_destinations.clone(),
            bus_namespaces,
            own_namespace: own_namespace.to_owned(),
            knative_namespace: self.security.knative_namespace().to_owned(),
            cluster_domain: self.cluster_domain.clone(),
            ingress_url,
        }
    }

    pub(crate) fn ingress_url(&self) -> anyhow::Result<BaseUrl> {
        let port = self.ingress_bind_address.port().filter(|&port| port != 0);
        let url = self.ingress_url.clone().or_else(|| format!("http://127.0.0.1:{}", port?).parse().ok());
        let url = url.context("--ingress-url is needed when --ingress-bind-address names no port")?;
        self.security.add_tls_url(url)
    }
}

fn parse_event_size(text: &str) -> Result<usize, String> {
    let size = usize::try_from(parse_size(text)?).ok().filter(|&size| size <= 32 << 20);
    size.ok_or_else(|| "expected at most 32Mi".to_owned())
}
