//! An admission webhook that answers 409 for ever.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Json, Router, routing::post};
use data_encoding::BASE64;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use testkit::{Authority, Cluster, Context, Result, ensure, eventually};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const WORDS: &str = "frozen until Monday";

/// An object for each controller to work on.
const OBJECTS: &str = "
{apiVersion: v1, kind: Node, metadata: {name: worker, labels: {apps.openyurt.io/nodepool: edge}}}
---
{apiVersion: apps.openyurt.io/v1beta2, kind: NodePool, metadata: {name: edge}, spec: {labels: {site: north}}}
---
{apiVersion: core.kcp.io/v1alpha1, kind: Shard, metadata: {name: one, labels: {region: east}}}
---
{apiVersion: topology.kcp.io/v1alpha1, kind: PartitionSet, metadata: {name: regions}, spec: {dimensions: [region]}}
---
{apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, metadata: {name: greetings}}
---
{apiVersion: applicationconnector.kyma-project.io/v1alpha1, kind: EventActivation, metadata: {name: shop}, spec: {sourceId: shop}}
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata: {name: orders}
spec: {source_id: shop, event_type: created, event_type_version: v1, endpoint: 'http://127.0.0.1:9'}
";

#[tokio::test]
async fn a_conflict_that_never_passes_is_counted_logged_and_put_on_the_object_by_every_controller() -> Result {
    let cluster = Cluster::start().await?;
    install_webhook(&cluster).await?;
    let bus = "--values=deploy/values/eventing-subscription-channel.yaml";
    let controllers = [
        (cluster.controller("nodelabeler").set("labels.team=a").start().await?, "nodelabeler", "worker"),
        (cluster.controller("nodepool").start().await?, "nodepool", "worker"),
        (cluster.controller("partitionset").start().await?, "partitionset", "regions"),
        (cluster.controller("channel").set("bindSubscriptions=true").start().await?, "channel", "greetings"),
        (cluster.controller("eventing-subscription").helm(bus).start().await?, "eventing-subscription", "orders"),
    ];
    cluster.apply(OBJECTS).await?;

    for (controller, name, object) in &controllers {
        eventually(async || {
            let events = cluster.events(object).await?;
            let mut warnings = events.iter().filter(|event| event.type_ == "Warning" && event.reporter == *name);
            ensure!(
                warnings.any(|it| it.reason == "PersistentConflict" && it.note.contains(WORDS)),
                "{name}: {events:?}"
            );
            Ok(())
        })
        .await?;
        assert!(controller.expect_log("reconcile failed").await?.contains(WORDS), "{name}");
        assert!(controller.metric("controller_runtime_reconcile_errors_total").await? >= Some(1.0), "{name}");
    }
    Ok(())
}

/// Refuses every edit of a Node, and every child that a controller creates.
async fn install_webhook(cluster: &Cluster) -> Result {
    let authority = Authority::generate()?;
    let rule = |operation, resources| json!({ "operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources });
    let webhook = json!({
        "name": "freeze.example.com",
        "clientConfig": { "url": serve(&authority).await?, "caBundle": BASE64.encode(authority.ca.as_bytes()) },
        "rules": [rule("UPDATE", &["nodes"][..]), rule("CREATE", &["partitions", "topics", "channels"])],
        "matchConditions": [{ "name": "children", "expression": "request.operation == 'UPDATE' || request.userInfo.username != 'admin'" }],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let configurations = cluster.objects("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    configurations.create(json!({ "metadata": { "name": "freeze" }, "webhooks": [webhook] })).await?;

    let nodes = cluster.objects("v1", "Node");
    nodes.create(json!({ "metadata": { "name": "probe" } })).await?;
    eventually(async || {
        let edit = nodes.patch("probe", json!({ "metadata": { "labels": { "edited": "yes" } } })).await;
        ensure!(edit.as_ref().is_err_and(|error| error.to_string().contains(WORDS)), "{edit:?}");
        Ok(())
    })
    .await?;
    nodes.delete("probe").await
}

/// Serves the webhook until the test ends, and returns its URL.
async fn serve(authority: &Authority) -> Result<String> {
    let certificate = CertificateDer::from_pem_slice(authority.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(authority.key.as_bytes())?;
    let provider = Arc::clone(CryptoProvider::get_default().context("no provider is installed")?);
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
    let url = format!("https://{}/", listener.local_addr()?);

    let refuse = async |Json(review): Json<Value>| {
        let response =
            json!({ "uid": review["request"]["uid"], "allowed": false, "status": { "code": 409, "message": WORDS } });
        Json(json!({ "apiVersion": review["apiVersion"], "kind": review["kind"], "response": response }))
    };
    let service = TowerToHyperService::new(Router::new().route("/", post(refuse)));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = acceptor.accept(stream).await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        }
    });
    Ok(url)
}
