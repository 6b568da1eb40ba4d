//! Knative's broker filter, which stands between a Broker's channel and the subscribers of its Triggers.

use data_encoding::BASE64;
use http::Uri;
use serde::Deserialize;

const MAX_URL_BYTES: usize = 2048;

/// The failure of a Trigger's subscriber, as the filter passes it on.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SubscriberFailure {
    pub destination: Uri,
    pub body: Vec<u8>,
}

#[derive(Deserialize)]
struct Report {
    errdestination: String,
    errresponsebody: Option<String>,
}

/// Reads the `body` of a failed request to `url`. `None` unless the filter has answered for a subscriber.
pub(crate) fn subscriber_failure(url: &Uri, body: &[u8]) -> Option<SubscriberFailure> {
    // Knative can be installed in any namespace.
    let mut labels = url.host()?.split('.');
    if labels.next() != Some("broker-filter") || labels.nth(1) != Some("svc") {
        return None;
    }
    let report: Report = serde_json::from_slice(body).ok()?;
    let body = BASE64.decode(report.errresponsebody.unwrap_or_default().as_bytes()).ok()?;
    // The URL becomes a header of the dead letter, which a sink would refuse if it were huge.
    let destination = Some(report.errdestination).filter(|url| url.len() <= MAX_URL_BYTES)?;
    Some(SubscriberFailure { destination: destination.parse().ok()?, body })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_filters_own_reports_are_unpacked() {
        let filter = "http://broker-filter.knative-eventing.svc.cluster.local/triggers/shop/mail/1";
        let report = r#"{"errdestination":"http://mail.shop/in","errresponsebody":"b29wcw=="}"#;
        let cases = [
            (filter, report, Some("oops")),
            (filter, r#"{"errdestination":"http://mail.shop/in","errresponsebody":null}"#, Some("")),
            (filter, r#"{"errdestination":null}"#, None),
            (filter, "no such trigger", None),
            ("http://broker-filter.example.com/", report, None),
            ("http://billing.shop.svc.cluster.local/", report, None),
        ];
        for (url, answer, body) in cases {
            let expected = body.map(|body| SubscriberFailure {
                destination: Uri::from_static("http://mail.shop/in"),
                body: body.into(),
            });
            assert_eq!(subscriber_failure(&Uri::from_static(url), answer.as_bytes()), expected, "{url} {answer}");
        }
    }
}
