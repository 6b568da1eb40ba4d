//! TLS for the two charts of the event bus, and what a producer needs to get in.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{Admin, Authority};

use super::release::Release;
use crate::Controller;

pub(super) const PROBE_PUBLISHES: &str = "--set=security.publishers.probe={e2e/workload}";
const PUBLISHER_AUDIENCE: &str = "eventing.kyma-project.io/publisher";
const WITH_AUDIENCE: &str = "
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata: {name: identity, namespace: e2e}
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata: {name: identity, namespace: e2e}
spec:
  channel: {apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, name: identity}
  subscriber: {uri: 'http://probe.e2e/events', audience: probe}
";

/// Gives a release a certificate, and returns the values for it and for the probe's tokens. Other charts have neither.
pub(super) async fn prepare(release: &Release<'_>) -> Result<&'static [&'static str]> {
    let values: &[_] = match release.controller {
        Controller::Channel => &[
            "--set=ingress.tls.secret=tls,security.transportEncryption=strict",
            "--set=security.tokenNamespaces={e2e}",
        ],
        Controller::EventingSubscription => {
            &["--set=publisher.tls.secret=tls,security.transportEncryption=strict", PROBE_PUBLISHES]
        }
        _ => return Ok(&[]),
    };
    let Authority { ca, certificate, key } = Authority::for_hosts(&[&host(release)])?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "tls", "namespace": release.namespace },
        "stringData": { "ca.crt": ca, "tls.crt": certificate, "tls.key": key },
    });
    release.admin.apply_object(secret).await?;
    Ok(values)
}

/// Tells `event-probe` where to publish, and which token to send.
pub(super) async fn publishing(admin: &Admin, publisher: &Release<'_>) -> Result<Value> {
    let token = admin.token("e2e", "workload", PUBLISHER_AUDIENCE).await?;
    Ok(json!({ "url": format!("http://{}:8080/publish", host(publisher)), "token": token }))
}

/// The same over TLS, with the authority to trust.
pub(super) async fn publishing_over_tls(admin: &Admin, publisher: &Release<'_>) -> Result<Value> {
    let secret = admin.objects("v1", "Secret").within(&publisher.namespace).get("tls").await?;
    let ca = data_encoding::BASE64.decode(secret["data"]["ca.crt"].as_str().unwrap_or_default().as_bytes())?;
    Ok(json!({
        "url": format!("https://{}:8443/publish", host(publisher)),
        "ca": String::from_utf8(ca)?,
        "token": admin.token("e2e", "workload", PUBLISHER_AUDIENCE).await?,
    }))
}

/// Checks that the dispatcher gets a token for a subscriber with an audience, which is not ready without one.
pub(super) async fn expect_identity(channel: &Release<'_>) -> Result<()> {
    channel.admin.apply(WITH_AUDIENCE).await?;
    let objects = |api_version, kind| channel.admin.objects(api_version, kind).within("e2e");
    let subscriptions = objects("messaging.knative.dev/v1", "Subscription");
    subscriptions.expect_condition("identity", "Ready", "True").await?;
    for objects in [subscriptions, objects("messaging.cloud.google.com/v1beta1", "Channel")] {
        objects.delete("identity").await?;
        objects.expect_gone("identity").await?;
    }
    channel.say("gets a token for a Subscription");
    Ok(())
}

fn host(release: &Release<'_>) -> String {
    format!("{}.{}.svc.cluster.local", release.controller, release.namespace)
}
