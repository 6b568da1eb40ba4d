//! The spec of a Subscription in Kyma 1.x. Doc comments here become the CRD's descriptions.

use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::knative::parse_http_url;
use crate::topic::{
    Part, Topic,
    spec::{BadEndpoint, ParsedSpec},
};

/// The syntax of a source or type.
pub(crate) const DOTTED_PATTERN: &str =
    r"^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Spec {
    /// v1alpha1: the source of the events. An EventActivation in this namespace must name it too.
    #[schemars(length(min = 1, max = Part::Source.max_len()), regex(pattern = DOTTED_PATTERN))]
    source_id: Option<String>,
    /// v1alpha1: the type of the events, such as `order.created`.
    #[schemars(length(min = 1, max = Part::Type.max_len()), regex(pattern = DOTTED_PATTERN))]
    event_type: Option<String>,
    /// v1alpha1: the version of the type, such as `v1`.
    #[schemars(length(min = 1, max = Part::Version.max_len()), regex(pattern = "^[a-zA-Z0-9]+$"))]
    event_type_version: Option<String>,
    /// v1alpha1: the URL that events are posted to.
    #[schemars(length(max = 512), regex(pattern = "^(https?)://.+$"))]
    endpoint: Option<String>,
    /// v1alpha1: accepted for existing manifests. It has no effect.
    include_subscription_name_header: Option<bool>,
    /// v1alpha1: the most requests to the endpoint at once. 1 also keeps events in order; 0 sets no limit.
    #[schemars(range(min = 0))]
    max_inflight: Option<i32>,
    /// v1alpha1: the deadline of one attempt, in milliseconds. 0 leaves the installation's own.
    #[schemars(range(min = 0))]
    push_request_timeout_ms: Option<i32>,
}

impl Spec {
    pub(super) fn parse(self) -> Result<ParsedSpec, String> {
        let required = |value: Option<String>, name| value.ok_or_else(|| format!("missing field `{name}`"));
        let positive = |value: Option<i32>| NonZeroU32::new(u32::try_from(value?).ok()?);
        let topic = Topic::new(
            &required(self.source_id, "source_id")?,
            &required(self.event_type, "event_type")?,
            &required(self.event_type_version, "event_type_version")?,
        );
        Ok(ParsedSpec {
            topics: vec![topic.map_err(|error| error.to_string())?],
            endpoint: match self.endpoint {
                Some(url) if parse_http_url(url.trim()).is_some() => Ok(url.trim().to_owned()),
                Some(_) => Err(BadEndpoint::Invalid),
                None => Err(BadEndpoint::Missing),
            },
            max_in_flight: positive(self.max_inflight),
            timeout: positive(self.push_request_timeout_ms).map(|millis| Duration::from_millis(millis.get().into())),
            unknown_fields: Vec::new(),
            v1alpha2: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endpoint_needs_a_scheme_and_a_host() {
        for (endpoint, read) in [
            (json!("https://user:key@shop.example:8443/in?a=1"), Ok("https://user:key@shop.example:8443/in?a=1")),
            (json!("http://shop "), Ok("http://shop")),
            (json!(null), Err(BadEndpoint::Missing)),
            (json!("http:///path"), Err(BadEndpoint::Invalid)),
            (json!("http://:80"), Err(BadEndpoint::Invalid)),
            (json!("http://two words"), Err(BadEndpoint::Invalid)),
            (json!("ftp://shop"), Err(BadEndpoint::Invalid)),
        ] {
            let spec = json!({ "source_id": "s", "event_type": "t", "event_type_version": "v1", "endpoint": endpoint });
            assert_eq!(ParsedSpec::deserialize(spec).unwrap().endpoint, read.map(str::to_owned), "{endpoint}");
        }
    }
}
