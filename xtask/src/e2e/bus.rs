//! The event bus across pods, by Service names and with tokens: on its defaults, and with TLS while it is upgraded.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http::Request;
use serde::Deserialize;
use serde_json::{Value, json};
use testkit::{Admin, eventually};

use super::{
    lifecycle::{self, NEW_PODS},
    release::Release,
    security,
};

const SUBSCRIPTION: &str = "
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata: {name: probe, namespace: e2e}
spec: {sourceId: probe}
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata: {name: probe, namespace: e2e}
spec: {source_id: probe, event_type: tick, event_type_version: v1, endpoint: 'http://probe.e2e/events'}
";
const PROBE: &str = "/api/v1/namespaces/e2e/pods/probe:8080/proxy";
/// How many events must pass before, between and after the upgrades.
const BATCH: usize = 100;

/// What `event-probe` has seen.
#[derive(Debug, Deserialize)]
struct Report {
    accepted: usize,
    missing: usize,
    duplicates: usize,
    refusals: Vec<String>,
}

pub(super) async fn run(
    admin: &Admin,
    channel: &Release<'_>,
    publisher: &Release<'_>,
    others: &[Release<'_>],
) -> Result<()> {
    admin.apply(SUBSCRIPTION).await?;
    let subscriptions = admin.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within("e2e");
    subscriptions.expect_condition("probe", "is-ready", "True").await?;

    let publishing = security::publishing_over_tls(admin, publisher).await?;
    expect_closed(admin, channel, &publisher.namespace, &publishing).await?;
    security::expect_identity(channel).await?;
    start(admin, &publishing).await?;

    for (upgraded, bystander) in [(channel, publisher), (publisher, channel)] {
        let bystanders = || try_join_all(others.iter().chain([bystander]).map(|release| release.expect_pods(2)));
        let (untouched, replaced) = (bystanders().await?, upgraded.expect_pods(2).await?);
        upgraded.upgrade(&[NEW_PODS]).await?;
        ensure!(upgraded.expect_pods(2).await?.is_disjoint(&replaced), "the upgrade replaced no pod");
        expect_a_batch(admin).await?;
        ensure!(bystanders().await? == untouched, "upgrading {} touched another's pod", upgraded.controller);
        upgraded.say("upgraded under load");
    }

    let Report { accepted, duplicates, refusals, .. } = stop(admin).await?;
    ensure!(refusals.is_empty(), "requests were refused: {refusals:#?}");
    println!("  {accepted} events were accepted and arrived, {duplicates} of them twice; none was refused");
    Ok(())
}

/// Installs both charts with only the values that join them and name the producer, and kills the channel under load.
pub(super) async fn run_on_defaults(admin: &Admin, channel: &Release<'_>, publisher: &Release<'_>) -> Result<()> {
    channel.install(&["--set=bindSubscriptions=true"]).await?;
    let beside_channel = format!("--set=channel.namespace={}", channel.namespace);
    publisher
        .install(&[lifecycle::settings(publisher.controller), &[&beside_channel, security::PROBE_PUBLISHES]].concat())
        .await?;
    admin.apply(SUBSCRIPTION).await?;
    // The Subscription's own status may still be that of an earlier release.
    eventually(async || {
        let status = probe_channel(admin, &channel.namespace).await?["status"].take();
        ensure!(status["broker"] == "disk" && status["subscribers"][0]["ready"] == "True", "{status}");
        Ok(())
    })
    .await?;
    let subscriptions = admin.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within("e2e");
    subscriptions.expect_condition("probe", "is-ready", "True").await?;

    let publishing = security::publishing(admin, publisher).await?;
    expect_closed(admin, channel, &channel.namespace, &publishing).await?;
    start(admin, &publishing).await?;
    let pods = channel.expect_pods(1).await?;
    channel.kill(pods.first().context("there is no pod")?).await?;
    ensure!(channel.expect_pods(1).await?.is_disjoint(&pods), "the pod was not replaced");
    expect_a_batch(admin).await?;

    let Report { accepted, duplicates, .. } = stop(admin).await?;
    channel.say(&format!(
        "lost its pod on its defaults; all {accepted} accepted events arrived, {duplicates} of them twice"
    ));
    try_join_all([publisher, channel].map(Release::uninstall)).await.map(drop)
}

async fn probe_channel(admin: &Admin, namespace: &str) -> Result<Value> {
    let channels = admin.objects("messaging.cloud.google.com/v1beta1", "Channel").within(namespace);
    channels.select("kyma-source-id=probe").await?.pop().context("the probe has no channel")
}

/// Checks that the producer gets in neither without its token, nor past the publisher to the channel in `namespace`.
async fn expect_closed(admin: &Admin, channel: &Release<'_>, namespace: &str, publishing: &Value) -> Result<()> {
    let address = probe_channel(admin, namespace).await?["status"]["address"].take();
    let token = admin.token("e2e", "workload", address["audience"].as_str().unwrap_or_default()).await?;
    for (target, expected) in [
        (json!({ "url": publishing["url"], "ca": publishing["ca"] }), "401"),
        (json!({ "url": address["url"], "ca": address["CACerts"] }), "401"),
        (json!({ "url": address["url"], "ca": address["CACerts"], "token": token }), "403"),
    ] {
        let request = Request::post(format!("{PROBE}/try")).body(target.to_string().into())?;
        let status = admin.client().request_text(request).await?;
        ensure!(status == expected, "{} answered {status}, not {expected}", target["url"]);
    }
    channel.say("refuses a stranger, and a producer that goes past the publisher");
    Ok(())
}

async fn start(admin: &Admin, publishing: &Value) -> Result<()> {
    admin.client().request_text(Request::post(format!("{PROBE}/start")).body(publishing.to_string().into())?).await?;
    expect_a_batch(admin).await
}

/// Ends the load, and waits until every accepted event has arrived.
async fn stop(admin: &Admin) -> Result<Report> {
    admin.client().request_text(Request::post(format!("{PROBE}/stop")).body(Vec::new())?).await?;
    eventually(async || {
        let report = report(admin).await?;
        ensure!(report.missing == 0, "accepted events have not arrived: {report:?}");
        Ok(report)
    })
    .await
}

async fn expect_a_batch(admin: &Admin) -> Result<()> {
    let wanted = report(admin).await?.accepted + BATCH;
    eventually(async || {
        let report = report(admin).await?;
        ensure!(report.accepted - report.missing >= wanted, "events do not flow: {report:?}");
        Ok(())
    })
    .await
}

async fn report(admin: &Admin) -> Result<Report> {
    Ok(admin.client().request(Request::get(format!("{PROBE}/report")).body(Vec::new())?).await?)
}
