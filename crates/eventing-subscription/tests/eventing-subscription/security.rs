//! The publisher with TLS and tokens, in front of the real `channel` binary with both on too.

use serde_json::json;
use testkit::{Authority, Controller, Result, Sink, ensure, eventually, https_client};

use crate::world::{HOME, ORDERS, Producer, World, v1_event};

const AUDIENCE: &str = "eventing.kyma-project.io/publisher";

/// The status of the answer to an event. An empty `token` is left out.
async fn publish(producer: &Producer, token: &str, source: &str, type_: &str) -> Result<u16> {
    let bearer = format!("Bearer {token}");
    let headers = [
        ("ce-specversion", "1.0"),
        ("ce-id", "1"),
        ("ce-source", source),
        ("ce-type", type_),
        ("authorization", &bearer),
    ];
    Ok(producer.post("/publish", &headers[..if token.is_empty() { 4 } else { 5 }], "{}").await?.0)
}

async fn expect_answer(producer: &Producer, token: &str, source: &str, expected: u16) -> Result {
    eventually(async || {
        let status = publish(producer, token, source, ORDERS).await?;
        ensure!(status == expected, "{source} got {status}, not {expected}");
        Ok(())
    })
    .await
}

fn reviews(controller: &Controller) -> Result<usize> {
    Ok(controller.writes()?.iter().filter(|request| request.resource == "subjectaccessreviews").count())
}

/// Writes a role for all of `team-b` into `namespace`.
async fn grant_every_source(world: &World, namespace: &str) -> Result {
    let objects = |kind| world.cluster.objects("rbac.authorization.k8s.io/v1", kind).within(namespace);
    let rule = json!({ "apiGroups": ["eventing.kyma-project.io"], "resources": ["sources"], "verbs": ["publish"] });
    objects("Role").create(json!({ "metadata": { "name": "any" }, "rules": [rule] })).await?;
    let (granted, group) =
        (json!({ "kind": "Role", "name": "any" }), json!({ "kind": "Group", "name": "system:serviceaccounts:team-b" }));
    objects("RoleBinding")
        .create(json!({ "metadata": { "name": "any" }, "roleRef": granted, "subjects": [group] }))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_producer_publishes_only_as_the_sources_that_rbac_grants_it() -> Result {
    let (mut world, sink) = (World::bare("messaging.cloud.google.com/v1beta1").await?, Sink::start().await?);
    let (authority, directory) = (Authority::generate()?, world.cluster.path().join("tls"));
    authority.write_to(&directory)?;
    let both = "security.authentication=required,security.transportEncryption=strict";
    let channel = world.cluster.controller("channel").set(both).set("ingress.tls.secret=tls");
    let channel = channel.set("bindSubscriptions=true,allowLoopbackDestinations=true");
    let _channel = channel.arg(format!("--ingress-tls-directory={}", directory.display())).start().await?;
    let launcher =
        world.launcher().helm("--values=deploy/values/eventing-subscription-channel.yaml").set("activateAll=true");
    let secured = launcher.clone().set(both).set("publisher.tls.secret=tls,security.publishers.shop={team-a/till}");
    let secured = secured.arg(format!("--publish-tls-directory={}", directory.display()));
    let over_tls = |controller: &Controller| {
        Result::<_>::Ok(Producer {
            http: https_client(&authority.ca)?,
            url: controller.url("--publish-tls-bind-address")?,
        })
    };

    let mut without_tokens = secured.clone().set("security.sendTokens=false").start().await?;
    world.subscribe_with("team-a", "orders", json!({ "endpoint": sink.url() })).await?;
    world.subscriptions("team-a").expect_condition("orders", "is-ready", "True").await?;
    let till = world.cluster.token("team-a", "till", AUDIENCE).await?;
    let bearer = format!("Bearer {till}");
    let (status, problem) =
        over_tls(&without_tokens)?.post("/v1/events", &[("authorization", &bearer)], &v1_event(ORDERS, "1")).await?;
    assert!(status == 503 && problem.to_string().contains("cannot request a token"), "{problem}");
    without_tokens.stop().await?;

    let controller = secured.start().await?;
    let producer = over_tls(&controller)?;
    expect_answer(&producer, &till, "shop", 202).await?;
    assert_eq!(sink.expect(1).await?[0].header("authorization"), None);
    let before = reviews(&controller)?;
    assert_eq!(publish(&producer, &till, "shop", ORDERS).await?, 202);
    assert!(before > 0 && reviews(&controller)? == before, "the answer is remembered");

    let (other, misaddressed) =
        (world.cluster.token("team-b", "till", AUDIENCE).await?, world.cluster.token("team-a", "till", "other").await?);
    for (token, source, type_, status) in [
        ("", "shop", ORDERS, 401),
        (&misaddressed, "shop", ORDERS, 401),
        (&other, "shop", ORDERS, 403),
        (&till, "bank", ORDERS, 403),
        // A prefixed type names its own source.
        (&till, "shop", "sap.kyma.custom.bank.order.created.v1", 403),
    ] {
        assert_eq!(publish(&producer, token, source, type_).await?, status, "{source} {type_}");
    }
    let event = |source| json!({ "specversion": "1.0", "id": source, "source": source, "type": ORDERS });
    let headers = [("content-type", "application/cloudevents-batch+json"), ("authorization", &bearer)];
    assert_eq!(producer.post("/publish", &headers, &json!([event("shop"), event("bank")]).to_string()).await?.0, 403);
    for (application, status) in [("shop", 200), ("bank", 403)] {
        let url = format!("{}/{application}/v1/events/subscribed", producer.url);
        assert_eq!(producer.http.get(url).bearer_auth(&till).send().await?.status(), status);
    }
    assert_eq!(publish(&Producer::of(&controller)?, &till, "shop", ORDERS).await?, 404);

    // A role counts only in the channel namespace, where a tenant cannot write one.
    grant_every_source(&world, "team-b").await?;
    assert_eq!(publish(&producer, &other, "fresh", ORDERS).await?, 403);
    grant_every_source(&world, HOME).await?;
    expect_answer(&producer, &other, "shop", 202).await?;
    assert!(!controller.log().contains("eyJ"), "a token is in the log");

    world.cluster.stop_api_server();
    assert_eq!(publish(&producer, &till, "shop", ORDERS).await?, 202);
    assert_eq!(publish(&producer, &till, "unasked", ORDERS).await?, 503);
    assert_eq!(publish(&producer, &misaddressed, "shop", ORDERS).await?, 401);
    Ok(())
}

#[tokio::test]
async fn audit_mode_lets_all_publish_and_names_those_who_would_be_refused() -> Result {
    let world = World::start().await?;
    let controller =
        world.launcher().set("security.authentication=audit,security.publishers.shop={team-a/till}").start().await?;
    let (producer, till) = (Producer::of(&controller)?, world.cluster.token("team-a", "till", AUDIENCE).await?);
    for (token, source) in [("", "shop"), (&till, "shop"), (&till, "bank")] {
        assert_eq!(publish(&producer, token, source, ORDERS).await?, 200, "nobody subscribes");
    }
    for code in [401, 403] {
        controller.expect_metric(&format!(r#"publisher_requests_audited_total{{code="{code}"}}"#), 1).await?;
    }
    assert!(controller.expect_log("team-a:till may not publish as").await?.contains("would refuse a caller"));
    Ok(())
}
