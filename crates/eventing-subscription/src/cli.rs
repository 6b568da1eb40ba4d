//! The command line.

use std::time::Duration;

use anyhow::bail;
use clap::{Parser, Subcommand};
use kube::core::{GroupVersion, GroupVersionKind};
use reconcile_core::service::{ServiceArgs, Switch, http::BindAddress, parse_duration, parse_name};
use serde_json::{Map, Value};

use crate::{
    api::knative::{Delivery, Destination, iso_8601, parse_http_url},
    model::settings::{PublisherSettings, Settings, WhenFull},
    publisher::SecurityArgs,
    topic::subject::KYMA_PREFIX,
};

pub(crate) const NAME: &str = "eventing-subscription";

/// An event bus: turns Subscriptions to an event type into Knative channels and Subscriptions, and
/// publishes events to them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) flags: Flags,
    #[command(flatten)]
    pub(crate) service: ServiceArgs,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints its CRDs as a YAML stream.
    Crds,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Where the channels and Knative Subscriptions are kept.
    #[arg(long, default_value = "kyma-system", value_name = "NAMESPACE", value_parser = parse_name)]
    channel_namespace: String,

    /// The API group and version of the channels.
    #[arg(long, default_value = "messaging.knative.dev/v1", value_name = "GROUP/VERSION", value_parser = parse_api_version)]
    channel_api_version: GroupVersion,

    /// The kind of the channels: Knative's generic Channel, or any Channelable kind.
    #[arg(long, default_value = "Channel", value_name = "KIND", value_parser = parse_kind)]
    channel_kind: String,

    /// The spec of each new channel, as JSON or YAML. Existing channels keep theirs.
    #[arg(long, default_value = "{}", value_name = "SPEC", value_parser = parse_channel_spec)]
    channel_spec: Map<String, Value>,

    /// Deliver to every Subscription, with or without an EventActivation.
    #[arg(long, default_value_t = false, switch = ())]
    activate_all: bool,

    /// How long an unused channel is kept, and how long a restored object waits for the rest of its backup.
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    recovery_grace: Duration,

    /// Where producers post events; 0 for nowhere.
    #[arg(long, default_value = ":8082", value_name = "ADDRESS")]
    pub(crate) publish_bind_address: BindAddress,

    /// Answer /publish as Kyma does: 204 without a body, whether or not anybody subscribes.
    #[arg(long, default_value_t = false, switch = ())]
    publish_no_content: bool,

    /// The start of the event types that name their own application. Another than Kyma's needs --activate-all.
    #[arg(long, default_value = KYMA_PREFIX, value_name = "PREFIX", value_parser = parse_prefix)]
    event_type_prefix: String,

    #[command(flatten)]
    delivery: DeliveryArgs,

    #[command(flatten)]
    pub(crate) security: SecurityArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Delivery")]
struct DeliveryArgs {
    /// How often a failed delivery is tried again. Without it: 10 times, but Quintet's channel retries an outage until
    /// retention ends, unless there is a dead-letter sink.
    #[arg(long = "delivery-retry", value_name = "COUNT")]
    retry: Option<u16>,

    /// How the wait between retries grows.
    #[arg(long = "delivery-backoff-policy", default_value = "exponential", value_name = "POLICY", value_parser = ["exponential", "linear"])]
    backoff_policy: String,

    /// The wait before the first retry, such as 1s or PT1S.
    #[arg(long = "delivery-backoff-delay", default_value = "1s", value_name = "DURATION", value_parser = parse_duration)]
    backoff_delay: Duration,

    /// The deadline of one attempt. Without it: the channel's own.
    #[arg(long = "delivery-timeout", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,

    /// Where an event goes after its last attempt. Without it: the channel's own sink, if it has one.
    #[arg(long, value_name = "URL", value_parser = parse_sink)]
    dead_letter_sink: Option<String>,

    /// What a nearly full channel does about an endpoint that only fails.
    #[arg(long, value_enum, ignore_case = true, default_value_t = WhenFull::Block, value_name = "POLICY")]
    when_full: WhenFull,

    /// Deliver to this host in place of every v1alpha2 sink's Service, for a channel that runs outside the cluster.
    #[arg(long, value_name = "HOST", value_parser = parse_name)]
    sink_host: Option<String>,
}

impl Flags {
    /// Checks what no single flag shows.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if self.event_type_prefix != KYMA_PREFIX && !self.activate_all {
            let cause = format!("EventActivations can tell a type's application only after {KYMA_PREFIX}");
            bail!("--event-type-prefix needs --activate-all: {cause}");
        }
        Ok(())
    }

    pub(crate) fn publisher_settings(&self) -> PublisherSettings {
        PublisherSettings { no_content: self.publish_no_content, type_prefix: self.event_type_prefix.clone() }
    }

    pub(crate) fn settings(&self) -> Settings {
        let GroupVersion { group, version } = &self.channel_api_version;
        Settings {
            channel_namespace: self.channel_namespace.clone(),
            channel_kind: GroupVersionKind::gvk(group, version, &self.channel_kind),
            channel_spec: self.channel_spec.clone(),
            activate_all: self.activate_all,
            when_full: self.delivery.when_full,
            sink_host: self.delivery.sink_host.clone(),
            recovery_grace: self.recovery_grace,
            delivery: Delivery {
                retry: self.delivery.retry.map(i64::from),
                backoff_policy: Some(self.delivery.backoff_policy.clone()),
                backoff_delay: iso_8601(self.delivery.backoff_delay),
                timeout: self.delivery.timeout.and_then(iso_8601),
                dead_letter_sink: self.delivery.dead_letter_sink.as_deref().map(Destination::at),
            },
        }
    }
}

fn parse_api_version(text: &str) -> Result<GroupVersion, String> {
    let (group, version) = text.split_once('/').ok_or("expected a group and a version, such as example.com/v1")?;
    Ok(GroupVersion::gv(&parse_name(group)?, &parse_name(version)?))
}

fn parse_kind(text: &str) -> Result<String, &'static str> {
    let kind = text.trim();
    let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(|c| c.is_ascii_alphanumeric());
    is_kind.then(|| kind.to_owned()).ok_or("expected a kind as manifests write it, such as InMemoryChannel")
}

fn parse_channel_spec(text: &str) -> Result<Map<String, Value>, String> {
    let spec: Map<String, Value> =
        serde_saphyr::from_str(text).map_err(|error| format!("expected a JSON or YAML mapping: {error}"))?;
    match ["subscribers", "subscribable"].into_iter().find(|&field| spec.contains_key(field)) {
        Some(field) => Err(format!("leave out {field}: Subscriptions fill it in")),
        None => Ok(spec),
    }
}

fn parse_prefix(text: &str) -> Result<String, &'static str> {
    let prefix = text.trim();
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    let is_prefix = prefix.split('.').all(is_word);
    is_prefix.then(|| prefix.to_owned()).ok_or("expected letters and digits, in segments joined by dots")
}

fn parse_sink(text: &str) -> Result<String, &'static str> {
    let url = text.trim();
    parse_http_url(url).map(|_| url.to_owned()).ok_or("expected an http or https URL with a host")
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;
    use crate::{Cli, fixtures::settings};

    #[test]
    fn deliveries_are_retried_with_backoff_by_default() {
        let Delivery { retry, backoff_policy, backoff_delay, timeout, dead_letter_sink } = settings(&[]).delivery;
        assert_eq!(
            (retry, backoff_policy.as_deref(), backoff_delay.as_deref(), timeout, dead_letter_sink),
            (None, Some("exponential"), Some("PT1S"), None, None)
        );
    }

    #[test]
    fn durations_are_read_in_both_styles_and_written_as_knative_reads_them() {
        for (flag, written) in [("500ms", "PT0.5S"), ("90s", "PT1M30S"), ("PT2S", "PT2S")] {
            assert_eq!(settings(&["--delivery-timeout", flag]).delivery.timeout.as_deref(), Some(written));
        }
    }

    #[test]
    fn a_channel_spec_may_be_json_or_yaml() {
        for text in [r#"{"template": {"size": 3}}"#, "template:\r\n  size: 3\r\n", "\u{feff}template: {size: 3}"] {
            assert_eq!(parse_channel_spec(text).map(Value::Object), Ok(json!({ "template": { "size": 3 } })), "{text}");
        }
    }

    #[test]
    fn a_mistake_in_a_flag_is_named() {
        for (flag, value, cause) in [
            ("--channel-api-version", "v1", "a group and a version"),
            ("--channel-kind", "channels", "such as InMemoryChannel"),
            ("--channel-spec", "[1]", "mapping"),
            ("--channel-spec", "subscribers: []", "leave out subscribers"),
            ("--dead-letter-sink", "sink.default", "http or https URL"),
            ("--delivery-backoff-policy", "random", "exponential, linear"),
            ("--event-type-prefix", "my.prefix.", "segments joined by dots"),
            ("--when-full", "Drop", "Shed, Block"),
        ] {
            let error = Cli::try_parse_from(["test", flag, value]).unwrap_err().to_string();
            assert!(error.contains(flag) && error.contains(cause), "{error}");
        }
    }
}
