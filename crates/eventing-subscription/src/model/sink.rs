//! The rules for the URLs of a `v1alpha2` Subscription: they name a Service in its own namespace.

use http::Uri;

use crate::api::knative::parse_http_url;

/// A URL whose host is `<service>.<namespace>.svc.cluster.local`.
#[derive(Debug)]
pub(crate) struct Sink<'a> {
    text: &'a str,
    url: Uri,
    pub(crate) service: String,
}

impl<'a> Sink<'a> {
    /// The error continues a sentence that starts with the field's name. It never repeats the URL, which may hold
    /// a secret.
    pub(crate) fn parse(text: &'a str, namespace: &str) -> Result<Self, String> {
        let url = parse_http_url(text).ok_or("must be an http or https URL with a host")?;
        let host = url.host().unwrap_or_default().to_ascii_lowercase();
        let has_port =
            url.authority().is_some_and(|authority| !authority.as_str().to_ascii_lowercase().ends_with(&host));
        if has_port && url.port_u16().is_none_or(|port| port == 0) {
            return Err("must have a port from 1 to 65535, or none".to_owned());
        }
        match host.split('.').collect::<Vec<_>>()[..] {
            [service, own, "svc", "cluster", "local"] if !service.is_empty() && own == namespace => {
                Ok(Self { text, service: service.to_owned(), url })
            }
            _ => Err(format!("must have the host <service>.{namespace}.svc.cluster.local")),
        }
    }

    /// The URL, with `host` in place of the Service's name if one is given.
    pub(crate) fn url(&self, host: Option<&str>) -> String {
        match host.zip(self.url.host()) {
            Some((host, own)) => self.text.replacen(own, host, 1),
            None => self.text.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sink_is_a_service_of_the_subscriptions_own_namespace() {
        let host = Err("must have the host <service>.team-a.svc.cluster.local");
        for (url, service) in [
            ("http://billing.team-a.svc.cluster.local", Ok("billing")),
            ("https://Billing.team-a.svc.cluster.local:8443/in?a=b.c", Ok("billing")),
            ("http://billing.team-b.svc.cluster.local", host),
            ("http://billing.team-a", host),
            ("http://pod.billing.team-a.svc.cluster.local", host),
            ("http://billing.team-a.svc.cluster.local.example", host),
            ("http://billing.team-a.svc.cluster.local@example.com", host),
            ("http://billing.team-a.svc.cluster.local:80800", Err("must have a port from 1 to 65535, or none")),
            ("billing.team-a.svc.cluster.local", Err("must be an http or https URL with a host")),
        ] {
            let parsed = Sink::parse(url, "team-a").map(|sink| sink.service);
            assert_eq!(parsed, service.map(str::to_owned).map_err(str::to_owned), "{url}");
        }
    }
}
