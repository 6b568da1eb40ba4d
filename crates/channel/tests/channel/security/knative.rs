//! Under Knative's switches. The tests write what its controller would.

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Chart, Port, Result, Sink, TokenSigner, ensure, eventually};

use super::{POLICY_API, audience, claims, policy, subject, with_certificate};
use crate::world::{World, address, arrival, door, expect_status, requests, subscriber, subscription, text};

const KNATIVE: &str = "knative-eventing";

/// A cluster with Knative's namespace and kinds, and its switches as it installs them.
async fn start() -> Result<World> {
    let world = World::start().await?;
    world.cluster.namespace(KNATIVE).await?;
    let chart = Chart::render("channel", "channel", "default", &["--set=bindSubscriptions=true"])?;
    for crd in chart.all("CustomResourceDefinition") {
        world.cluster.apply_object(crd.clone()).await?;
    }
    switch(&world, json!({})).await?;
    Ok(world)
}

async fn switch(world: &World, data: Value) -> Result {
    let metadata = json!({ "name": "config-features", "namespace": KNATIVE });
    world
        .cluster
        .apply_object(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }))
        .await
}

async fn resolve(world: &World, policy: &str, ready: &str, from: &[String]) -> Result {
    let status = json!({ "from": from, "conditions": [{ "type": "Ready", "status": ready }] });
    world.policies("default").patch_status(policy, status).await.map(drop)
}

async fn expect_reason(world: &World, type_: &str, status: &str, reason: &str) -> Result<Value> {
    eventually(async || {
        let condition = world.channels.expect_condition("orders", type_, status).await?;
        ensure!(condition["reason"].as_str().unwrap_or_default() == reason, "{condition}");
        Ok(condition)
    })
    .await
}

#[tokio::test]
async fn addresses_and_ports_follow_transport_encryption_and_deliveries_its_trust_bundles() -> Result {
    let (mut world, sink) = (start().await?, Sink::start().await?);
    let (authority, directory) = world.new_certificate()?;
    let launcher = world.on_defaults().set("security.knative.readTrustBundles=true");
    let controller = with_certificate(launcher, &directory).start().await?;
    let before = world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;
    let (plain, tls) =
        (door(&controller, "orders")?, controller.url("--ingress-tls-bind-address")? + "/default/orders");
    assert_eq!(before["status"]["address"], json!({ "name": "http", "url": plain }));

    let http = json!({ "name": "http", "url": plain });
    let https = json!({ "name": "https", "url": tls, "CACerts": authority.ca });
    for (mode, first, all, answers) in [
        ("permissive", &http, json!([https, http]), [202, 202]),
        ("disabled", &http, Value::Null, [202, 404]),
        ("strict", &https, json!([https]), [404, 202]),
    ] {
        switch(&world, json!({ "transport-encryption": mode })).await?;
        let channel = world.channels.expect("orders", "/status/addresses", all).await?;
        assert_eq!(channel["status"]["address"], *first, "{mode}");
        assert_eq!([world.answer(&plain, mode, "").await?.0, world.answer(&tls, mode, "").await?.0], answers, "{mode}");
    }
    expect_reason(&world, "EventPoliciesReady", "True", "OIDCDisabled").await?;

    // The subscriber is the TLS port, under an authority that only a bundle names. Under its own name it would not be dialled.
    let entry = json!({ "uid": "relay", "subscriberUri": tls.replace("127.0.0.1", "localhost"), "delivery": { "backoffDelay": "PT0.1S" } });
    let relay = address(&world.channel("relay", json!({ "subscribers": [entry] })).await?)?;
    world.send(&relay, "relayed").await?;
    controller.expect_log("UnknownIssuer").await?;
    let metadata = json!({ "name": "ca", "labels": { "networking.knative.dev/trust-bundle": "true" } });
    let bundle =
        json!({ "metadata": metadata, "binaryData": { "any": data_encoding::BASE64.encode(authority.ca.as_bytes()) } });
    let config_maps = world.cluster.objects("v1", "ConfigMap").within(KNATIVE);
    config_maps.create(bundle).await?;
    arrival(&sink, "/a", "relayed").await?;
    config_maps.patch("ca", json!({ "binaryData": null, "data": { "other": authority.ca.repeat(2) } })).await?;
    controller.expect_log(r#""certificates":2"#).await?;
    world.send(&relay, "again").await?;
    arrival(&sink, "/a", "again").await.map(drop)
}

#[tokio::test]
async fn what_knative_asks_for_and_cannot_be_done_closes_the_channel() -> Result {
    let world = start().await?;
    let mut controller = world.on_defaults().start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    let token = world.cluster.token("default", "till", &audience("default", "orders")).await?;

    let (issuer, signer, nobody) = (Sink::start().await?, TokenSigner::generate("own")?, Port::reserve()?);
    let oidc = |url: &str| json!({ "authentication-oidc": "enabled", "oidc-discovery-base-url": url });
    for (data, reason, status) in [
        (json!({ "transport-encryption": "strict" }), "CertificateMissing", 503),
        (json!({ "authentication-oidc": "enable" }), "KnativeFeaturesUnusable", 503),
        (oidc(&nobody.url()), "SigningKeysUnavailable", 401),
    ] {
        switch(&world, data).await?;
        expect_reason(&world, "Ready", "False", reason).await?;
        assert_eq!(world.answer(&url, reason, &token).await?.0, status, "{reason}");
    }

    // One document serves as both the discovery and the keys. Its issuer is not the base URL.
    let document = json!({ "issuer": "https://other", "jwks_uri": issuer.url(), "keys": [signer.jwk()] }).to_string();
    issuer.respond(move |_| std::future::ready(document.clone()));
    switch(&world, oidc(issuer.url())).await?;
    world.all_ready("orders").await?;
    let own = signer.sign(&json!({
        "iss": "https://other", "sub": subject("default", "a"), "aud": audience("default", "orders"),
        "exp": Timestamp::now().as_second() + 600,
    }))?;
    assert_eq!([world.answer(&url, "1", &own).await?.0, world.answer(&url, "2", &token).await?.0], [202, 401]);
    assert!(issuer.received().iter().all(|request| request.header("authorization").is_none()));

    // Roles from before these switches were followed, in a cluster that has Knative's kinds.
    controller.stop().await?;
    let rules = json!([{ "apiGroups": ["messaging.cloud.google.com", "pubsub.cloud.google.com"], "resources": ["*"], "verbs": ["*"] }]);
    let cluster_roles = world.cluster.objects("rbac.authorization.k8s.io/v1", "ClusterRole");
    for role in cluster_roles.select("app.kubernetes.io/name=channel").await? {
        if role["rules"].to_string().contains("config-features") {
            cluster_roles.patch(&text(&role["metadata"]["name"])?, json!({ "rules": rules })).await?;
        }
    }
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    world.cluster.apply_object(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": "brokers.eventing.knative.dev" },
        "spec": { "group": "eventing.knative.dev", "scope": "Namespaced", "names": { "kind": "Broker", "plural": "brokers" }, "versions": [version] },
    })).await?;
    controller.restart().await?;
    let condition = expect_reason(&world, "Ready", "False", "KnativeFeaturesUnusable").await?;
    assert!(text(&condition["message"])?.contains("forbidden"), "{condition}");
    assert_eq!(world.answer(&url, "3", "").await?.0, 503);
    Ok(())
}

#[tokio::test]
async fn the_ingress_checks_tokens_and_then_policies() -> Result {
    let (world, sink) = (start().await?, Sink::start().await?);
    let controller = world.on_defaults().start().await?;
    let url = address(&world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?)?;
    let audience = audience("default", "orders");
    switch(&world, json!({ "authentication-oidc": "enabled" })).await?;
    world.channels.expect("orders", "/status/address/audience", &audience).await?;
    expect_reason(&world, "EventPoliciesReady", "True", "DefaultAuthorizationMode").await?;

    let till = world.cluster.token("default", "till", &audience).await?;
    let stranger = world.cluster.token(KNATIVE, "stranger", &audience).await?;
    let (signer, now) = (world.cluster.token_signer().await?, Timestamp::now().as_second());
    let until = |exp| json!({ "iss": "https://kubernetes.default.svc", "sub": subject("default", "till"), "aud": [audience], "exp": exp });
    for (id, token, status, cause) in [
        ("issued", &till, 202, ""),
        ("signed", &signer.sign(&until(now + 600))?, 202, ""),
        ("none", &String::new(), 401, "is required"),
        ("expired", &signer.sign(&until(now - 1))?, 401, "expired"),
        ("unsigned", &signer.sign_as("none", &until(now + 600))?, 401, "no signed JWT"),
        ("wrongly-signed", &TokenSigner::generate(signer.id())?.sign(&until(now + 600))?, 401, "not signed by"),
        ("other-audience", &world.cluster.token("default", "till", "other").await?, 401, "another audience"),
        ("other-namespace", &stranger, 403, "default authorization mode"),
    ] {
        let answer = world.answer(&url, id, token).await?;
        assert!(answer.0 == status && answer.1.contains(cause), "{id}: {answer:?}");
    }
    expect_status(world.http.request(Method::OPTIONS, &url), StatusCode::OK).await?;
    expect_status(world.http.get(&url), StatusCode::METHOD_NOT_ALLOWED).await?;
    expect_status(world.http.post(&url).bearer_auth(&till), StatusCode::BAD_REQUEST).await?;
    assert_eq!(arrival(&sink, "/a", "issued").await?.header("authorization"), None);

    // The Channel's Topic is no way round its policies.
    let topic = world.topics.wait("cre-orders-chan", |it| it["status"]["address"]["audience"].is_string()).await?;
    let for_topic = world.cluster.token("default", "till", &text(&topic["status"]["address"]["audience"])?).await?;
    world.expect_answer(&address(&topic)?, "topic", &for_topic, 403, "belongs to a Channel").await?;

    for (mode, token, status) in [("deny-all", &till, 403), ("allow-all", &stranger, 202)] {
        switch(&world, json!({ "authentication-oidc": "enabled", "default-authorization-mode": mode })).await?;
        world.expect_answer(&url, mode, token, status, "").await?;
    }
    policies_decide(&world, &url, &till, &stranger).await?;

    // A status can be ahead of this replica's cache of policies. With no leader, nothing corrects this one.
    drop(controller);
    let leases = world.cluster.objects("coordination.k8s.io/v1", "Lease").within("quintet");
    let held = json!({ "holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", Timestamp::now()) });
    leases.create(json!({ "metadata": { "name": "channel" }, "spec": held })).await?;
    world
        .channels
        .patch_status("orders", json!({ "policies": [{ "apiVersion": POLICY_API, "name": "unseen" }] }))
        .await?;
    let mut standby = world.on_defaults().set("leaderElection.enabled=true").start().await?;
    let url = door(&standby, "orders")?;
    world.expect_answer(&url, "ahead", &till, 500, "cannot be found").await?;
    // A status can also be behind a policy's deletion. A request that waits goes on when the status is corrected.
    let corrected = world.channels.patch_status("orders", json!({ "policies": null }));
    let (answer, _) = tokio::try_join!(world.answer(&url, "behind", &till), corrected)?;
    assert_eq!(answer.0, 202, "{answer:?}");
    standby.stop().await?;
    leases.delete("channel").await?;

    let controller = world.on_defaults().start().await?;
    switch(&world, json!({ "authentication-oidc": "disabled" })).await?;
    world.channels.expect("orders", "/status/address/audience", Value::Null).await?;
    world.send(&door(&controller, "orders")?, "open").await
}

/// The default mode is `allow-all` throughout.
async fn policies_decide(world: &World, url: &str, till: &str, stranger: &str) -> Result {
    let policies = world.policies("default");
    let listed = async |names: &[&str]| {
        let list: Vec<_> = names.iter().map(|name| json!({ "apiVersion": POLICY_API, "name": name })).collect();
        world.channels.expect("orders", "/status/policies", (!list.is_empty()).then_some(list)).await
    };
    let answers =
        async |id| Result::<_>::Ok([world.answer(url, id, till).await?.0, world.answer(url, id, stranger).await?.0]);

    policies.create(policy("b", "orders", &json!([]), &json!([{ "prefix": { "id": "good" } }]))).await?;
    expect_reason(world, "Ready", "False", "EventPoliciesNotReady").await?;
    assert_eq!(answers("good").await?, [403, 403], "the default mode must not return");
    resolve(world, "b", "True", &[subject("default", "TILL")]).await?;
    listed(&["b"]).await?;
    expect_reason(world, "EventPoliciesReady", "True", "").await?;
    assert_eq!([answers("good").await?, answers("bad").await?], [[202, 403], [403, 403]]);
    expect_status(world.batch(url, &["good1", "good2"]).bearer_auth(till), StatusCode::ACCEPTED).await?;
    let denied = expect_status(world.batch(url, &["good3", "bad"]).bearer_auth(till), StatusCode::FORBIDDEN).await?;
    assert!(denied.starts_with("event 1 of the batch"), "{denied}");

    let by_label = json!({ "to": [{ "selector": { "matchLabels": { "open": "yes" } } }] });
    policies.create(json!({ "metadata": { "name": "a" }, "spec": by_label })).await?;
    resolve(world, "a", "True", &[subject(KNATIVE, "*")]).await?;
    world.channels.patch("orders", json!({ "metadata": { "labels": { "open": "yes" } } })).await?;
    listed(&["a", "b"]).await?;
    assert_eq!(answers("bad").await?, [403, 202]);

    policies.patch("a", json!({ "spec": { "filters": [{ "cesql": "type =" }] } })).await?;
    listed(&["b"]).await?;
    let condition = expect_reason(world, "Ready", "False", "EventPoliciesNotReady").await?;
    assert!(
        text(&condition["message"])?.contains("EventPolicy a admits nobody: filters[0].cesql: line 1, column 7"),
        "{condition}"
    );
    assert_eq!(answers("good").await?, [202, 403]);

    for name in ["a", "b"] {
        policies.delete(name).await?;
    }
    listed(&[]).await?;
    assert_eq!(answers("bad").await?, [202, 202]);
    Ok(())
}

#[tokio::test]
async fn the_dispatcher_sends_only_the_subscriptions_own_token_and_events_wait_for_it() -> Result {
    let (world, sink) = (start().await?, Sink::start().await?);
    switch(&world, json!({ "authentication-oidc": "enabled" })).await?;
    let controller = world.on_defaults().set("security.tokenNamespaces={default}").start().await?;
    let producer = world.cluster.token("default", "admin", &audience("default", "orders")).await?;
    let uid = world.subscriptions.create(subscription("billing", "orders", &sink)).await?["metadata"]["uid"].clone();
    let owner =
        json!({ "apiVersion": "messaging.knative.dev/v1", "kind": "Subscription", "name": "billing", "uid": uid });
    let accounts = world.cluster.objects("v1", "ServiceAccount").within("default");
    accounts.create(json!({ "metadata": { "name": "own", "ownerReferences": [owner] } })).await?;

    sink.respond(async |request| {
        let reply = [("ce-specversion", "1.0"), ("ce-id", "reply"), ("ce-source", "/sink"), ("ce-type", "reply")];
        (if request.uri == "/reply" { StatusCode::FORBIDDEN } else { StatusCode::OK }, reply)
    });
    let at = |path: &str| format!("{}/{path}", sink.url());
    let spec = |account: &str, audience: &str| {
        let entry = json!({
            "uid": uid, "name": "billing", "auth": { "serviceAccountName": account },
            "subscriberUri": at("subscriber"), "subscriberAudience": audience,
            "replyUri": at("reply"), "replyAudience": "reply",
        });
        let delivery = json!({ "retry": 0, "deadLetterSink": { "uri": at("dead"), "audience": "dead" } });
        json!({ "subscribers": [entry], "delivery": delivery })
    };
    let not_ready = async |channel, cause| world.expect_subscriber(channel, &text(&uid)?, "False", cause).await;

    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": spec("admin", "subscriber") })).await?;
    let channel = not_ready("orders", "default/admin is not owned by Subscription").await?;
    assert_eq!(channel["status"]["deadLetterSinkAudience"], "dead");
    assert_eq!(world.answer(&address(&channel)?, "waiting", &producer).await?.0, 202);
    controller.expect_log("cannot get a token; events wait").await?;

    world.channels.create(json!({ "metadata": { "name": "other" }, "spec": spec("own", "subscriber") })).await?;
    not_ready("other", "is not that of Subscription").await?;
    assert!(
        controller.writes()?.iter().all(|request| request.resource != "serviceaccounts/token"),
        "a token was requested"
    );
    world.channels.patch("orders", json!({ "spec": spec("own", "https://kubernetes.default.svc") })).await?;
    not_ready("orders", "is an audience of the API server").await?;
    assert!(sink.received().is_empty());

    world.channels.patch("orders", json!({ "spec": spec("own", "subscriber") })).await?;
    world.all_ready("orders").await?;
    arrival(&sink, "/dead", "waiting").await?;
    for (path, id) in [("subscriber", "waiting"), ("reply", "reply"), ("dead", "waiting")] {
        let sent = requests(&sink, &format!("/{path}"), id).iter().map(claims).collect::<Result<Vec<_>>>()?;
        let sent: Vec<_> = sent.iter().map(|claims| (&claims["sub"], &claims["aud"])).collect();
        assert_eq!(sent, [(&json!(subject("default", "own")), &json!([path]))]);
    }

    let minted =
        || Result::<_>::Ok(controller.writes()?.iter().filter(|it| it.resource == "serviceaccounts/token").count());
    let before = minted()?;
    assert_eq!(world.answer(&address(&channel)?, "next", &producer).await?.0, 202);
    arrival(&sink, "/dead", "next").await?;
    assert!(before >= 3 && minted()? == before, "tokens are requested once, and kept");
    assert!(!controller.log().contains("eyJ"), "a token is in the log");
    Ok(())
}
