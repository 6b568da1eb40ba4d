//! What the dispatcher must know of a PullSubscription. All of it is pure.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use jiff::SignedDuration;
use serde_json::Value;

use super::{
    destination::direct,
    egress::{EgressPolicy, Scope},
    endpoint::Endpoint,
    options::Options,
    retry::RetryPolicy,
};
use crate::{
    api::{Address, Destination, Mode, PullSubscriptionObject, PullSubscriptionSpec, SubscriberOptions},
    model::{
        event::{Format, check_extension_name},
        storage::{
            broker::{BrokerKind, BrokerSubscription, SubscriptionSettings},
            placement::BrokerObject,
        },
    },
};

/// The limits on overrides. Each is a header, and servers take only so many.
const MAX_OVERRIDES: usize = 64;
const MAX_OVERRIDE_BYTES: usize = 16 << 10;

/// A spec, its destinations aside, with the defaults applied.
#[derive(Debug, PartialEq)]
pub(crate) struct Settings {
    pub subscription: SubscriptionSettings,
    pub(crate) policy: RetryPolicy,
    pub(crate) format: Format,
    pub(crate) overrides: BTreeMap<String, String>,
    pub options: Options,
}

impl Settings {
    pub(crate) fn of(
        spec: &PullSubscriptionSpec,
        broker: BrokerKind,
        defaults: &SubscriberOptions,
    ) -> Result<Self, String> {
        let options = Options::of(spec, broker, defaults)?;
        let defaults = SubscriptionSettings::default();
        let (ten_seconds, ten_minutes) = (Duration::from_secs(10), Duration::from_mins(10));
        let ack_deadline =
            go_duration(spec.ack_deadline.as_deref(), defaults.ack_deadline, Duration::ZERO..=ten_minutes)
                .ok_or("ackDeadline must be a duration from 0s to 10m")?;
        let retention = go_duration(
            spec.retention_duration.as_deref(),
            defaults.retention,
            ten_seconds..=Duration::from_hours(744),
        )
        .ok_or("retentionDuration must be a duration from 10s to 744h")?;
        let extensions = spec.ce_overrides.iter().flat_map(|overrides| &overrides.extensions);
        let overrides: BTreeMap<_, _> =
            extensions.map(|(name, value)| extension(name, value)).collect::<Result<_, _>>()?;
        let override_bytes: usize = overrides.iter().map(|(name, value)| name.len() + value.len()).sum();
        if overrides.len() > MAX_OVERRIDES || override_bytes > MAX_OVERRIDE_BYTES {
            return Err(format!(
                "ceOverrides.extensions: at most {MAX_OVERRIDES}, of {MAX_OVERRIDE_BYTES} bytes in all"
            ));
        }
        Ok(Self {
            subscription: SubscriptionSettings {
                // Pub/Sub reads zero as ten seconds.
                ack_deadline: if ack_deadline.is_zero() { ten_seconds } else { ack_deadline },
                retention,
                retain_acked: spec.retain_acked_messages.unwrap_or_default(),
                mode: spec.mode.unwrap_or_default(),
                ordered: options.order.is_some(),
            },
            policy: RetryPolicy::of(spec.delivery.as_deref())?,
            format: match spec.delivery.as_deref().and_then(|delivery| delivery.format.as_deref()) {
                Some("json") => Format::Structured,
                None if spec.mode == Some(Mode::CloudEventsStructured) => Format::Structured,
                Some("binary") | None => Format::Binary,
                Some(_) => return Err("delivery.format must be binary or json".to_owned()),
            },
            overrides,
            options,
        })
    }
}

fn go_duration(text: Option<&str>, default: Duration, range: RangeInclusive<Duration>) -> Option<Duration> {
    let Some(text) = text else { return Some(default) };
    text.trim().parse::<SignedDuration>().ok()?.try_into().ok().filter(|duration| range.contains(duration))
}

fn extension(name: &str, value: &Value) -> Result<(String, String), String> {
    let name = name.to_ascii_lowercase();
    check_extension_name(&name).map_err(|error| format!("ceOverrides.extensions: {error}"))?;
    match value {
        Value::String(text) => Ok((name, text.clone())),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(format!("ceOverrides.extensions: {name} must be text, a number or a boolean")),
    }
}

/// Where a subscription's events come from, and where they go.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    pub subscription: BrokerSubscription,
    pub settings: Settings,
    pub sink: Endpoint,
    pub transformer: Option<Box<Endpoint>>,
    pub dead_letter_sink: Option<Box<Endpoint>>,
    /// The subject as which its events go to our own Channels and Topics.
    pub identity: String,
    /// Whether the subscriber's URL is the address of one of our Channels or Topics. Only the caller can tell.
    pub is_subscriber_a_channel: bool,
}

impl Target {
    pub(crate) fn endpoints(&self) -> [Option<&Endpoint>; 3] {
        [Some(&self.sink), self.transformer.as_deref(), self.dead_letter_sink.as_deref()]
    }

    /// Where events go first.
    pub(crate) fn subscriber(&self) -> &Endpoint {
        self.transformer.as_deref().unwrap_or(&self.sink)
    }

    pub(crate) fn subscriber_mut(&mut self) -> &mut Endpoint {
        self.transformer.as_deref_mut().unwrap_or(&mut self.sink)
    }

    /// The target of a PullSubscription. `None` while its events must wait, because a destination or setting
    /// is unknown or wrong, or it is paused or about to be replayed.
    pub(crate) fn of(
        pull: &PullSubscriptionObject,
        broker: BrokerKind,
        egress: &EgressPolicy,
        defaults: &SubscriberOptions,
    ) -> Option<Self> {
        let (spec, status) = (pull.spec.as_ref().ok().filter(|_| !pull.meta.is_terminating())?, &pull.status);
        // A URL counts only while the status has it, as the reconciler knows the Services and Addressables behind it.
        let endpoint = |destination: &Destination, uri: &Option<String>, ca_certs: &Option<String>| {
            let address = match destination.reference {
                None => direct(destination).ok().filter(|address| Some(&address.url) == uri.as_ref())?,
                Some(_) if status.observed_generation != Some(pull.meta.generation) => return None,
                Some(_) => Address::from_fields(uri.as_deref(), ca_certs.as_deref(), None)?,
            };
            let scope = if status.published_uris.contains(&address.url) {
                Scope::Published
            } else {
                Scope::Namespace(egress.tenant_of(pull).into())
            };
            egress.endpoint(&address, scope).ok().filter(|it| it.own_target.is_none() || status.identity.is_some())
        };
        let optional = |destination: Option<&Destination>, uri, ca_certs| match destination {
            Some(destination) => endpoint(destination, uri, ca_certs).map(Box::new).map(Some),
            None => Some(None),
        };
        let settings = Settings::of(spec, broker, defaults).ok()?;
        if settings.options.paused || settings.options.pending_replay(pull).is_some() {
            return None;
        }
        Some(Self {
            subscription: pull.provisioned(broker)?,
            settings,
            identity: status.identity.clone().unwrap_or_default(),
            is_subscriber_a_channel: false,
            sink: endpoint(&spec.sink, &status.sink_uri, &status.sink_ca_certs)?,
            transformer: optional(spec.transformer(), &status.transformer_uri, &status.transformer_ca_certs)?,
            dead_letter_sink: optional(
                spec.dead_letter_sink(),
                &status.dead_letter_sink_uri,
                &status.dead_letter_sink_ca_certs,
            )?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::fixture, model::delivery::egress::tests::policy};

    #[test]
    fn more_overrides_than_a_request_can_carry_are_refused() {
        let settings = |count: usize, value: &str| {
            let extensions: BTreeMap<_, _> = (0..count).map(|number| (format!("e{number}"), value)).collect();
            settings(&json!({ "ceOverrides": { "extensions": extensions } }))
        };
        assert_eq!(settings(MAX_OVERRIDES, "x").unwrap().overrides.len(), MAX_OVERRIDES);
        assert!(settings(MAX_OVERRIDES + 1, "x").unwrap_err().contains("at most 64"));
        assert!(settings(1, &"x".repeat(MAX_OVERRIDE_BYTES)).unwrap_err().contains("16384 bytes"));
    }

    fn spec(changes: &Value) -> Value {
        let mut spec = json!({ "topic": "t", "sink": { "uri": "http://sink" } });
        json_patch::merge(&mut spec, changes);
        spec
    }

    fn settings(changes: &Value) -> Result<Settings, String> {
        Settings::of(&fixture(&spec(changes)), BrokerKind::Memory, &SubscriberOptions::default())
    }

    fn target(changes: &Value, status: &Value) -> Option<Target> {
        let pull = fixture(&json!({ "metadata": { "generation": 2 }, "spec": spec(changes), "status": status }));
        Target::of(&pull, BrokerKind::Memory, &policy(&[]), &SubscriberOptions::default())
    }

    #[test]
    fn durations_are_go_style_with_defaults_and_bounds() {
        let seconds = |changes| {
            let SubscriptionSettings { ack_deadline, retention, .. } = settings(&changes)?.subscription;
            Ok::<_, String>((ack_deadline.as_secs(), retention.as_secs()))
        };
        assert_eq!(seconds(json!({})), Ok((30, 604_800)));
        assert_eq!(seconds(json!({ "ackDeadline": "0s", "retentionDuration": "1h30m0s" })), Ok((10, 5400)));
        for (field, text) in [("ackDeadline", "11m"), ("ackDeadline", "-1s"), ("retentionDuration", "9s")] {
            assert!(seconds(json!({ field: text })).unwrap_err().starts_with(field));
        }
    }

    #[test]
    fn the_delivery_format_overrides_the_mode() {
        let cases = [
            (json!({ "mode": "PushCompatible" }), Format::Binary),
            (json!({ "mode": "CloudEventsStructured" }), Format::Structured),
            (json!({ "mode": "CloudEventsStructured", "delivery": { "format": "binary" } }), Format::Binary),
            (json!({ "delivery": { "format": "json" } }), Format::Structured),
        ];
        for (changes, format) in cases {
            assert_eq!(settings(&changes).unwrap().format, format, "{changes}");
        }
    }

    #[test]
    fn overrides_take_unquoted_values_and_cannot_change_what_an_event_is() {
        let overrides = |extensions| settings(&json!({ "ceOverrides": { "extensions": extensions } }));
        assert_eq!(
            json!(overrides(json!({ "Shard": 3, "hot": true })).unwrap().overrides),
            json!({ "shard": "3", "hot": "true" })
        );
        for extensions in [json!({ "id": "1" }), json!({ "data": "1" }), json!({ "a-b": "1" }), json!({ "a": [] })] {
            assert!(overrides(extensions).unwrap_err().starts_with("ceOverrides"));
        }
    }

    #[test]
    fn a_url_counts_once_the_reconciler_has_judged_it() {
        let status = |uri| json!({ "broker": "memory", "observedGeneration": 1, "sinkUri": uri });
        assert_eq!(target(&json!({}), &status("http://old")), None);
        assert_eq!(target(&json!({}), &status("http://sink")).unwrap().sink.uri, "http://sink/");
        assert_eq!(target(&json!({}), &json!({ "broker": "nats", "sinkUri": "http://sink" })), None);
    }

    #[test]
    fn events_never_skip_an_unresolved_transformer() {
        let changes = json!({ "transformer": { "ref": { "apiVersion": "v1", "kind": "Service", "name": "t" } } });
        let status = |generation, uri: Option<&str>| json!({ "broker": "memory", "observedGeneration": generation, "sinkUri": "http://sink", "transformerUri": uri });
        assert_eq!(target(&changes, &status(2, None)), None);
        assert_eq!(target(&changes, &status(1, Some("http://earlier"))), None);
        assert_eq!(target(&changes, &status(2, Some("http://t"))).unwrap().transformer.unwrap().uri, "http://t/");
    }
}
