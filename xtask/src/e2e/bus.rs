//! The event bus across pods, by Service names and with TLS and tokens, while its two charts are upgraded under load.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use http::Request;
use serde::Deserialize;
use serde_json::{Value, json};
use testkit::{Admin, eventually};

use super::{lifecycle::NEW_PODS, release::Release, security};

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

    let publishing = security::publishing(admin, publisher).await?;
    expect_closed(admin, channel, &publishing).await?;
    security::expect_identity(channel).await?;
    admin.client().request_text(Request::post(format!("{PROBE}/start")).body(publishing.to_string().into())?).await?;
    expect_a_batch(admin).await?;

    for (upgraded, bystander) in [(channel, publisher), (publisher, channel)] {
        let bystanders = || try_join_all(others.iter().chain([bystander]).map(|release| release.expect_pods(2)));
        let (untouched, replaced) = (bystanders().await?, upgraded.expect_pods(2).await?);
        upgraded.upgrade(&[NEW_PODS]).await?;
        ensure!(upgraded.expect_pods(2).await?.is_disjoint(&replaced), "the upgrade replaced no pod");
        expect_a_batch(admin).await?;
        ensure!(bystanders().await? == untouched, "upgrading {} touched another's pod", upgraded.controller);
        upgraded.say("upgraded under load");
    }

    admin.client().request_text(Request::post(format!("{PROBE}/stop")).body(Vec::new())?).await?;
    let Report { accepted, duplicates, refusals, .. } = eventually(async || {
        let report = report(admin).await?;
        ensure!(report.missing == 0, "accepted events have not arrived: {report:?}");
        Ok(report)
    })
    .await?;
    ensure!(refusals.is_empty(), "requests were refused: {refusals:#?}");
    println!("  {accepted} events were accepted and arrived, {duplicates} of them twice; none was refused");
    Ok(())
}

/// Checks that the producer gets in neither without its token, nor past the publisher.
async fn expect_closed(admin: &Admin, channel: &Release<'_>, publishing: &Value) -> Result<()> {
    let channels = admin.objects("messaging.cloud.google.com/v1beta1", "Channel");
    let address = channels.select("kyma-source-id=probe").await?.pop().unwrap_or_default()["status"]["address"].take();
    let token = admin.token("e2e", "workload", address["audience"].as_str().unwrap_or_default()).await?;
    for (target, expected) in [
        (json!({ "url": publishing["url"], "ca": publishing["ca"], "token": "" }), "401"),
        (json!({ "url": address["url"], "ca": address["CACerts"], "token": token }), "403"),
    ] {
        let request = Request::post(format!("{PROBE}/try")).body(target.to_string().into())?;
        let status = admin.client().request_text(request).await?;
        ensure!(status == expected, "{} answered {status}, not {expected}", target["url"]);
    }
    channel.say("refuses a producer that goes past the publisher");
    Ok(())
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
