//! Where and how a Subscription's events are delivered.
//!
//! The flags give the defaults. The spec overrides them, and the Subscription's two annotations override both.

use std::{collections::BTreeMap, time::Duration};

use reconcile_core::{Meta, service::parse_duration};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    settings::{Settings, WhenFull},
    sink::Sink,
};
use crate::{
    api::{
        knative::{Channel, Delivery, Destination, KnSubscription, iso_8601, parse_http_url},
        kyma::Subscription,
    },
    topic::spec::{BadEndpoint, ParsedSpec},
};

/// Subscriber options, on a Subscription and on its Knative Subscriptions, where Quintet's channel reads them.
pub(crate) const OPTIONS_ANNOTATION: &str = "quintet.internal/options";
/// A Subscription's own delivery settings. An annotation, because Kyma's CRD would drop a field.
pub(crate) const DELIVERY_ANNOTATION: &str = "quintet.internal/delivery";
const MAX_ANNOTATION_BYTES: usize = 32 << 10;
/// The highest `maxConcurrency` that Quintet's channel takes. Kyma takes any number.
const MAX_CONCURRENCY: u32 = 1_000_000;

/// The subscriber of a Subscription that has never been valid. Quintet's channel dials no such host, and keeps the events.
const PLACEHOLDER_URL: &str = "http://pending.invalid";

/// Subscriber options by name. They are passed on as they are: the channel knows them, and reports a mistake.
pub(crate) type Options = BTreeMap<String, Value>;

/// What all Knative Subscriptions of one Subscription have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) url: String,
    pub(crate) delivery: Delivery,
    pub(crate) options: Options,
}

/// Why a Subscription, as it is written, cannot be served.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Invalid {
    #[error("{0}")]
    Spec(String),
    #[error(transparent)]
    Endpoint(BadEndpoint),
    #[error("spec.sink names the Service {0}, which does not exist in this namespace")]
    ServiceMissing(String),
}

/// The text of [`DELIVERY_ANNOTATION`]. The names are those of Knative's `delivery`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OwnDelivery {
    retry: Option<u16>,
    backoff_policy: Option<String>,
    backoff_delay: Option<String>,
    timeout: Option<String>,
    dead_letter_sink: Option<OwnSink>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "deadLetterSink must be a URL, or a mapping with only a uri")]
enum OwnSink {
    Url(String),
    Destination { uri: String },
}

impl Target {
    /// The target that collects the events of a Subscription until it is valid for the first time.
    pub(crate) fn placeholder(settings: &Settings) -> Self {
        let options = [("whenFull".to_owned(), json!(settings.when_full))].into();
        Self { url: PLACEHOLDER_URL.to_owned(), delivery: settings.delivery.clone(), options }
    }

    /// `has_service` says whether the Subscription's namespace has a Service of that name.
    pub(crate) fn of(
        Subscription { meta, spec, .. }: &Subscription,
        settings: &Settings,
        has_service: impl FnOnce(&str) -> bool,
    ) -> Result<Self, Invalid> {
        let spec = spec.as_ref().map_err(|error| Invalid::Spec(error.to_string()))?;
        let endpoint = spec.endpoint.as_ref().map_err(|error| Invalid::Endpoint(*error))?;
        let in_annotation = |name| move |error| Invalid::Spec(format!("annotation {name}: {error}"));
        let options = options(meta, spec, settings).map_err(in_annotation(OPTIONS_ANNOTATION))?;
        let delivery = delivery(meta, spec, settings).map_err(in_annotation(DELIVERY_ANNOTATION))?;
        let Some(list) = &spec.v1alpha2 else { return Ok(Self { url: endpoint.clone(), delivery, options }) };

        let sink = Sink::parse(endpoint, namespace(meta)).map_err(|rule| format!("spec.sink {rule}"));
        match sink {
            Ok(sink) if list.violations.is_empty() => {
                if !has_service(&sink.service) {
                    return Err(Invalid::ServiceMissing(sink.service));
                }
                Ok(Self { url: sink.url(settings.sink_host.as_deref()), delivery, options })
            }
            _ => {
                let violations: Vec<_> = list.violations.iter().cloned().chain(sink.err()).collect();
                Err(Invalid::Spec(violations.join("; ")))
            }
        }
    }
}

/// Whether `kn_subscription` has the [`Target::placeholder`].
pub(crate) fn is_placeholder(kn_subscription: &KnSubscription) -> bool {
    kn_subscription.spec.as_ref().is_ok_and(|spec| spec.subscriber.uri.as_deref() == Some(PLACEHOLDER_URL))
}

/// Whether `channel` can collect events for an invalid Subscription, under the name that `kn_subscription` has if
/// anything does.
pub(crate) fn can_collect(
    kn_subscription: Option<&KnSubscription>,
    channel: Option<&Channel>,
    settings: &Settings,
) -> bool {
    kn_subscription.is_none_or(is_placeholder) && settings.is_quintets(channel)
}

/// The Service that a `v1alpha2` Subscription's sink names.
pub(crate) fn service_of(Subscription { meta, spec, .. }: &Subscription) -> Option<String> {
    let spec = spec.as_ref().ok().filter(|spec| spec.v1alpha2.is_some())?;
    Sink::parse(spec.endpoint.as_ref().ok()?, namespace(meta)).ok().map(|sink| sink.service)
}

fn namespace(meta: &Meta) -> &str {
    meta.namespace.as_deref().unwrap_or_default()
}

fn options(meta: &Meta, spec: &ParsedSpec, settings: &Settings) -> Result<Options, String> {
    let implied = [
        ("whenFull", json!(settings.when_full)),
        ("maxConcurrency", json!(spec.max_in_flight.map(|limit| limit.get().min(MAX_CONCURRENCY)))),
        ("ordered", json!(spec.max_in_flight.is_some_and(|limit| limit.get() == 1).then_some(true))),
        ("retryClientErrors", json!(spec.v1alpha2.is_some().then_some(true))),
    ];
    let mut own: Options = read_annotation(meta, OPTIONS_ANNOTATION)?;
    if settings.when_full == WhenFull::Shed {
        // An operator sheds so that no tenant can stop the others.
        own.remove("whenFull");
    }
    let all = implied.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(own);
    // A blank `only` is a mistake, and without it the action beside it would select every event.
    Ok(all.filter(|(name, value)| !value.is_null() || name == "only").collect())
}

fn delivery(meta: &Meta, spec: &ParsedSpec, settings: &Settings) -> Result<Delivery, String> {
    let own: OwnDelivery = read_annotation(meta, DELIVERY_ANNOTATION)?;
    let duration = |name, text: Option<String>| -> Result<Option<Duration>, String> {
        text.map(|text| parse_duration(&text).map_err(|error| format!("{name}: {error}"))).transpose()
    };
    let policy = own.backoff_policy.map(|policy| policy.to_ascii_lowercase());
    if policy.as_deref().is_some_and(|policy| !matches!(policy, "exponential" | "linear")) {
        return Err("backoffPolicy must be exponential or linear".to_owned());
    }
    let sink = own.dead_letter_sink.map(|(OwnSink::Url(url) | OwnSink::Destination { uri: url })| {
        dead_letter_sink(url.trim(), meta, spec, settings).map_err(|rule| format!("deadLetterSink {rule}"))
    });

    let defaults = settings.delivery.clone();
    Ok(Delivery {
        retry: own.retry.map(i64::from).or(defaults.retry),
        backoff_policy: policy.or(defaults.backoff_policy),
        backoff_delay: duration("backoffDelay", own.backoff_delay)?.and_then(iso_8601).or(defaults.backoff_delay),
        timeout: duration("timeout", own.timeout)?.or(spec.timeout).and_then(iso_8601).or(defaults.timeout),
        dead_letter_sink: sink.transpose()?.or(defaults.dead_letter_sink),
    })
}

/// A dead-letter sink may be wherever the Subscription's own endpoint may be.
fn dead_letter_sink(url: &str, meta: &Meta, spec: &ParsedSpec, settings: &Settings) -> Result<Destination, String> {
    if spec.v1alpha2.is_some() {
        return Ok(Destination::at(&Sink::parse(url, namespace(meta))?.url(settings.sink_host.as_deref())));
    }
    parse_http_url(url)
        .map(|_| Destination::at(url))
        .ok_or_else(|| "must be an http or https URL with a host".to_owned())
}

fn read_annotation<T: DeserializeOwned + Default>(meta: &Meta, name: &str) -> Result<T, String> {
    let Some(text) = meta.annotation(name) else { return Ok(T::default()) };
    if text.len() > MAX_ANNOTATION_BYTES {
        return Err(format!("it is over {MAX_ANNOTATION_BYTES} bytes"));
    }
    let read: Option<T> = serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
    Ok(read.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{settings, subscription, v1alpha2_spec};

    fn target(spec: ParsedSpec, annotations: &[(&str, &str)]) -> Result<Target, Invalid> {
        let mut subscription = Subscription { spec: Ok(spec), ..subscription() };
        let annotations = annotations.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        subscription.meta.annotations = annotations.collect::<BTreeMap<_, _>>().into();
        Target::of(&subscription, &settings(&[]), |service| service == "billing")
    }

    fn early_v1alpha1() -> ParsedSpec {
        let spec = json!({
            "source_id": "s", "event_type": "t", "event_type_version": "v1", "endpoint": "http://a",
            "max_inflight": 400, "push_request_timeout_ms": 2500,
        });
        ParsedSpec::deserialize(spec).unwrap()
    }

    #[test]
    fn the_spec_implies_options_and_the_annotation_overrides_them() {
        let one = v1alpha2_spec(&json!({ "config": { "maxInFlightMessages": "1" } }));
        let own = "\u{feff}whenFull: Shed\r\nmaxConcurrency: 3\r\nordered:\r\nfilters: [exact: {a: b}]\r\n";
        for (spec, annotation, options) in [
            (subscription().spec.unwrap(), "", json!({ "whenFull": "Block" })),
            (early_v1alpha1(), "{}", json!({ "whenFull": "Block", "maxConcurrency": 400 })),
            (one, "", json!({ "whenFull": "Block", "maxConcurrency": 1, "ordered": true, "retryClientErrors": true })),
            (
                early_v1alpha1(),
                own,
                json!({ "whenFull": "Shed", "maxConcurrency": 3, "filters": [{ "exact": { "a": "b" } }] }),
            ),
        ] {
            assert_eq!(json!(target(spec, &[(OPTIONS_ANNOTATION, annotation)]).unwrap().options), options);
        }
    }

    #[test]
    fn an_operators_shed_wins_over_a_tenants_block() {
        let mut subscription = subscription();
        subscription.meta.annotations =
            BTreeMap::from([(OPTIONS_ANNOTATION.to_owned(), "whenFull: Block".to_owned())]).into();
        let target = Target::of(&subscription, &settings(&["--when-full=Shed"]), |_| true).unwrap();
        assert_eq!(target.options["whenFull"], "Shed");
    }

    #[test]
    fn own_delivery_settings_replace_the_flags_field_by_field() {
        let delivery = |text| target(early_v1alpha1(), &[(DELIVERY_ANNOTATION, text)]).unwrap().delivery;
        let defaults = Delivery { timeout: Some("PT2.5S".to_owned()), ..settings(&[]).delivery };
        assert_eq!(delivery(""), defaults);
        for text in [
            "{retry: 3, timeout: 1m, deadLetterSink: 'http://d'}",
            "retry: 3\ntimeout: PT1M\ndeadLetterSink: {uri: 'http://d'}",
        ] {
            let (timeout, dead_letter_sink) = (Some("PT1M".to_owned()), Some(Destination::at("http://d")));
            assert_eq!(delivery(text), Delivery { retry: Some(3), timeout, dead_letter_sink, ..defaults.clone() });
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (name, text, cause) in [
            (OPTIONS_ANNOTATION, "{paused: true", "annotation quintet.internal/options: "),
            (OPTIONS_ANNOTATION, "paused", "annotation quintet.internal/options: "),
            (DELIVERY_ANNOTATION, "retries: 3", "retries"),
            (DELIVERY_ANNOTATION, "backoffPolicy: fixed", "exponential or linear"),
            (DELIVERY_ANNOTATION, "timeout: soon", "timeout: "),
            (DELIVERY_ANNOTATION, "deadLetterSink: {ref: {name: a}}", "only a uri"),
            (DELIVERY_ANNOTATION, "deadLetterSink: http://a.team-b.svc.cluster.local", "<service>.team-a.svc"),
        ] {
            let error = target(v1alpha2_spec(&json!({})), &[(name, text)]).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_missing_service_is_told_from_other_faults() {
        let sink = "http://other.team-a.svc.cluster.local";
        let missing = target(v1alpha2_spec(&json!({ "sink": sink })), &[]);
        assert_eq!(missing, Err(Invalid::ServiceMissing("other".to_owned())));
        assert!(matches!(target(v1alpha2_spec(&json!({ "sink": sink, "types": [] })), &[]), Err(Invalid::Spec(_))));
    }
}
