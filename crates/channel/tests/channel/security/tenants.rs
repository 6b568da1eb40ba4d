//! Without Knative: flags switch security on, and the binder gives identities and resolves policies.

use http::StatusCode;
use serde_json::{Value, json};
use testkit::{Chart, Context, Result, Sink};

use super::{audience, policy, subject, with_certificate};
use crate::world::{CHANNEL_API, World, address, arrival, list, requests, subscriber, subscription, text};

const SUBSCRIPTION_API: &str = "messaging.knative.dev/v1";

/// A subscriber that answers each event with one of the same id.
async fn echo() -> Result<Sink> {
    let sink = Sink::start().await?;
    sink.respond(async |request| {
        let id = request.header("ce-id").unwrap_or_default().to_owned();
        (StatusCode::OK, [("ce-specversion", "1.0"), ("ce-source", "/echo"), ("ce-type", "echo")], [("ce-id", id)])
    });
    Ok(sink)
}

/// Makes the Channel `invoices` of the tenant `billing`, and the Channel `orders`, whose replies go there.
async fn two_channels(world: &World, echo: &Sink, sink: &Sink) -> Result<Value> {
    let invoices = json!({ "metadata": { "name": "invoices" }, "spec": { "subscribers": [subscriber("a", sink)] } });
    world.channels.within("billing").create(invoices).await?;
    let orders = world.channel("orders", json!({})).await?;
    let mut relay = subscription("relay", "orders", echo);
    relay["spec"]["reply"] =
        json!({ "ref": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": "invoices", "namespace": "billing" } });
    relay["spec"]["delivery"] = json!({ "backoffDelay": "PT0.1S" });
    world.subscriptions.create(relay).await?;
    world.subscriptions.expect_condition("relay", "Ready", "True").await?;
    Ok(orders)
}

#[tokio::test]
async fn a_tenant_writes_into_anothers_channel_only_as_its_policy_allows() -> Result {
    let (mut world, echo, sink) = (World::start().await?, echo().await?, Sink::start().await?);
    let (_, directory) = world.new_certificate()?;
    world.cluster.namespace("billing").await?;
    let launcher = world.on_defaults().set("bindSubscriptions=true,security.transportEncryption=strict");
    let mut controller = with_certificate(launcher, &directory).start().await?;
    let url = address(&two_channels(&world, &echo, &sink).await?)?;
    let till = world.cluster.token("default", "till", &audience("default", "orders")).await?;
    assert!(url.starts_with("https://"), "{url}");

    assert_eq!(world.answer(&url, "unasked", &till).await?.0, 202);
    controller.expect_metric("channel_events_parked_total", 1).await?;
    let account = text(&world.subscriptions.get("relay").await?["status"]["auth"]["serviceAccountName"])?;
    assert!(controller.expect_log("refused a caller").await?.contains(&subject("default", &account)));

    // A policy with a typo is not in force, and the replies wait for its repair.
    let from = |name| json!([{ "ref": { "apiVersion": SUBSCRIPTION_API, "kind": "Subscription", "name": name, "namespace": "default" } }]);
    let policies = world.policies("billing");
    policies.create(policy("from-shop", "invoices", &from("relya"), &json!([{ "exact": { "type": "echo" } }]))).await?;
    let unresolved = policies.expect_condition("from-shop", "Ready", "False").await?;
    assert_eq!(unresolved["message"], "Subscription default/relya does not exist");
    world.channels.within("billing").expect_condition("invoices", "Ready", "False").await?;
    assert_eq!(world.answer(&url, "invited", &till).await?.0, 202);
    controller.expect_log("delivery failed; retrying").await?;
    policies.patch("from-shop", json!({ "spec": { "from": from("relay") } })).await?;
    policies.expect("from-shop", "/status/from", [subject("default", &account)]).await?;
    assert_eq!(arrival(&sink, "/a", "invited").await?.header("authorization"), None);
    assert!(requests(&sink, "/a", "unasked").is_empty());
    assert!(echo.received().iter().all(|request| request.header("authorization").is_none()));

    // The controller has no right to tokens in this namespace.
    let mut own = subscription("own", "invoices", &sink);
    own["spec"]["subscriber"]["audience"] = json!("sink");
    let subscriptions = world.subscriptions.within("billing");
    subscriptions.create(own).await?;
    subscriptions.wait("own", |it| it["status"].to_string().contains("security.tokenNamespaces")).await?;
    subscriptions.expect_condition("own", "Ready", "False").await?;
    subscriptions.delete("own").await?;
    subscriptions.expect_gone("own").await?;

    controller.settle().await?;
    let before = controller.writes()?.len();
    controller.restart().await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?.split_off(before), [], "a restart must write nothing");
    Ok(())
}

#[tokio::test]
async fn the_binder_makes_an_account_for_a_subscription_that_needs_tokens_and_again_once_it_is_deleted() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let mut controller =
        world.on_defaults().set("bindSubscriptions=true,security.tokenNamespaces={default}").start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    world.send_tokens_for("orders").await?;
    let mut billing = subscription("billing", "orders", &sink);
    billing["spec"]["subscriber"]["audience"] = json!("sink");
    world.subscriptions.create(billing).await?;
    world.subscriptions.expect_condition("billing", "Ready", "True").await?;
    let account = text(&world.subscriptions.get("billing").await?["status"]["auth"]["serviceAccountName"])?;
    let accounts = world.cluster.objects("v1", "ServiceAccount").within("default");
    accounts.wait(&account, |_| true).await?;

    accounts.delete(&account).await?;
    controller.restart().await?;

    accounts.wait(&account, |_| true).await?;
    world.send_until_accepted(&url, "1", 0).await?;
    assert!(arrival(&sink, "/billing", "1").await?.header("authorization").is_some());
    Ok(())
}

#[tokio::test]
async fn a_policy_admits_by_a_subjects_prefix_and_by_every_dialect_of_filter() -> Result {
    let world = World::start().await?;
    let _controller = world.launcher().set("bindSubscriptions=true,security.authentication=required").start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    let token = async |account| world.cluster.token("default", account, &audience("default", "orders")).await;
    let (till, stranger) = (token("till-1").await?, token("stranger").await?);

    let all = json!({ "all": [{ "prefix": { "id": "eu-" } }, { "suffix": { "id": "-paid" } }] });
    let filters =
        json!([{ "any": [all, { "exact": { "id": "ping" } }] }, { "not": { "prefix": { "id": "eu-test" } } }]);
    let from = json!([{ "sub": subject("default", "till-*") }]);
    world.policies("default").create(policy("tills", "orders", &from, &filters)).await?;
    world.channels.expect("orders", "/status/policies/0/name", "tills").await?;

    for (id, token, status) in [
        ("eu-1-paid", &till, 202),
        ("ping", &till, 202),
        ("us-1-paid", &till, 403),
        ("eu-1-void", &till, 403),
        ("pings", &till, 403),
        ("eu-test-paid", &till, 403),
        ("ping", &stranger, 403),
    ] {
        assert_eq!(world.answer(&url, id, token).await?.0, status, "{id}");
    }
    Ok(())
}

#[tokio::test]
async fn audit_mode_lets_all_in_and_names_those_who_would_be_refused() -> Result {
    let (world, echo, sink) = (World::start().await?, echo().await?, Sink::start().await?);
    world.cluster.namespace("billing").await?;
    let controller = world.launcher().set("bindSubscriptions=true,security.authentication=audit").start().await?;
    let url = address(&two_channels(&world, &echo, &sink).await?)?;
    let audience = audience("default", "orders");
    let audited = |channel| format!(r#"channel_requests_audited_total{{channel="{channel}"}}"#);

    let (till, stranger) = (
        world.cluster.token("default", "till", &audience).await?,
        world.cluster.token("billing", "stranger", &audience).await?,
    );
    for (id, token) in [("till", &*till), ("stranger", &stranger), ("nobody", "")] {
        assert_eq!(world.answer(&url, id, token).await?.0, 202);
        arrival(&sink, "/a", id).await?;
    }
    controller.expect_metric(&audited("orders"), 2).await?;
    // No policy admits the replies.
    controller.expect_metric(&audited("invoices"), 3).await?;
    assert!(controller.expect_log(&subject("billing", "stranger")).await?.contains("would refuse a caller"));
    assert!(!controller.log().contains("eyJ"), "a token is in the log");

    world
        .policies("default")
        .create(policy("cel", "orders", &json!([{ "sub": "*" }]), &json!([{ "cel": "true" }])))
        .await?;
    world.channels.expect_condition("orders", "EventPoliciesReady", "False").await?;
    world.channels.expect_condition("orders", "Ready", "True").await?;
    assert_eq!(world.answer(&url, "still", &till).await?.0, 202);
    controller.expect_metric(&audited("orders"), 3).await
}

#[tokio::test]
async fn the_recipe_for_two_tenants_admits_what_it_says() -> Result {
    let (world, checkout) = (World::start().await?, echo().await?);
    for namespace in ["shop", "billing"] {
        world.cluster.namespace(namespace).await?;
    }
    let values = "bindSubscriptions=true,security.authentication=required";
    let controller = world.launcher().set(values).start().await?;
    world.cluster.apply(&testkit::example("two-tenants")?.replace("http://checkout.shop", checkout.url())).await?;
    world.subscriptions.within("shop").expect_condition("checkout", "Ready", "True").await?;
    let invoices =
        world.channels.within("billing").wait("invoices", |it| list(&it["status"]["policies"]).len() == 2).await?;
    let orders = world.channels.within("shop").get("orders").await?;

    for (channel, sender, status) in
        [(&invoices, "billing", 202), (&invoices, "shop", 403), (&orders, "billing", 403), (&orders, "shop", 202)]
    {
        let token = world.cluster.token(sender, "app", &text(&channel["status"]["address"]["audience"])?).await?;
        assert_eq!(world.answer(&address(channel)?, sender, &token).await?.0, status, "{sender}");
    }
    // The reply has the right identity, but not the type that the policy asks for.
    controller.expect_log("does not admit this event").await.map(drop)
}

#[test]
fn the_chart_asks_cert_manager_for_the_names_that_it_announces() -> Result {
    let chart = Chart::render(
        "channel",
        "bus",
        "events",
        &["--set=ingress.tls.issuerRef.name=ca,security.authentication=false"],
    )?;
    let (pod, args) = (json!(chart.pod()?), chart.container()?.args.unwrap_or_default());
    let certificate = &chart.all("Certificate").next().context("there is no Certificate")?["spec"];
    assert!(args.contains(&format!("--ingress-tls-url=https://{}", text(&certificate["dnsNames"][0])?)), "{args:?}");
    assert!(list(&pod["volumes"]).iter().any(|volume| volume["secret"]["secretName"] == certificate["secretName"]));
    assert!(args.contains(&"--authentication=off".to_owned()), "YAML reads an unquoted off as false");
    Ok(())
}
