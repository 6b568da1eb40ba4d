//! The Channelable contract. The writes here have the shape that Knative Eventing's controller was seen to send.

use serde_json::{Value, json};
use testkit::{Chart, Context, Result, Sink, eventually};

use crate::world::{World, address, arrival, list};

#[tokio::test]
async fn knatives_entries_read_back_as_written_and_become_ready() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let older = world.cluster.objects("messaging.cloud.google.com/v1alpha1", "Channel").within("default");
    let at = |path: &str| format!("{}/{path}", sink.url());

    // A generic Channel's backing channel has no spec.
    let channel = world.channels.create(json!({ "metadata": { "name": "orders" } })).await?;
    world.all_ready("orders").await?;
    // A Broker that is given `delivery` later adds it with a JSON patch, which needs a spec to add it to.
    let add = r#"--patch=[{"op":"add","path":"/spec/delivery","value":{"retry":1}}]"#;
    world.cluster.kubectl(&["patch", "pschan", "orders", "--namespace=default", "--type=json", add])?;
    let dead_letter_sink =
        json!({ "ref": { "apiVersion": "v1", "kind": "Service", "name": "dead", "namespace": "default" } });
    older
        .patch("orders", json!({ "spec": { "delivery": { "retry": 4, "deadLetterSink": dead_letter_sink } } }))
        .await?;
    assert_eq!(older.expect_condition("orders", "Ready", "False").await?["reason"], "DeadLetterSinkResolveFailed");
    let service = json!({ "metadata": { "name": "dead" }, "spec": { "ports": [{ "port": 80 }] } });
    world.cluster.objects("v1", "Service").within("default").create(service).await?;
    assert_eq!(
        world.all_ready("orders").await?["status"]["deadLetterSinkUri"],
        "http://dead.default.svc.cluster.local"
    );
    older.patch("orders", json!({ "spec": { "delivery": null } })).await?;

    let plain = json!({ "generation": 1, "name": "plain", "subscriberUri": at("plain"), "uid": "8c0f37b5" });
    let full = json!({
        "auth": { "serviceAccountName": "full-oidc" },
        "delivery": {
            "backoffDelay": "PT1S", "backoffPolicy": "exponential", "deadLetterSink": { "uri": at("dead") },
            "retry": 0, "retryAfterMax": "PT9S", "timeout": "PT5S", "fromALaterKnative": true,
        },
        "generation": 3, "name": "full", "replyUri": at("reply"), "subscriberUri": at("full"), "uid": "78d015f9",
    });
    let mut moved = plain.clone();
    moved["subscriberUri"] = json!(at("moved"));

    // Whole lists, through either version and with no resource version. A URI changes without a new generation.
    let steps = [
        (&world.channels, json!([plain]), "plain"),
        (&older, json!([plain, full]), "full"),
        (&older, json!([moved]), "moved"),
    ];
    for (api, subscribers, path) in steps {
        let written = api.patch("orders", json!({ "spec": { "subscribers": subscribers } })).await?;
        assert_eq!(written["spec"], json!({ "subscribers": subscribers }), "Knative would patch for ever");

        let ready = |entry: &Value| {
            let mut status = json!({ "uid": entry["uid"], "observedGeneration": entry["generation"], "ready": "True" });
            if entry["name"] == "full" {
                let message = "subscriber full: delivery.fromALaterKnative is not a known field, and has no effect";
                status["wellConfigured"] = json!({ "status": "False", "reason": "UnknownField", "message": message });
            }
            status
        };
        let settled = world.all_ready("orders").await?;
        assert_eq!(settled["status"]["subscribers"], list(&subscribers).iter().map(ready).collect::<Value>());
        assert_eq!((&settled["spec"], &settled["metadata"]["uid"]), (&written["spec"], &channel["metadata"]["uid"]));
        world.send(&address(&settled)?, path).await?;
        arrival(&sink, &format!("/{path}"), path).await?;
    }

    // Knative copies a Channel's delivery into its entries, but not the format.
    let entry = |uid: &str, delivery| json!({ "uid": uid, "subscriberUri": at(uid), "delivery": delivery });
    let subscribers = [entry("copied", json!({ "retry": 2 })), entry("own", json!({ "format": "binary" }))];
    let spec = json!({ "delivery": { "format": "json", "retry": 2 }, "subscribers": subscribers });
    world.send(&address(&world.channel("structured", spec).await?)?, "formatted").await?;
    arrival(&sink, "/own", "formatted").await?;
    let copied = eventually(async || sink.received().into_iter().find(|it| it.uri == "/copied").context("no request"));
    assert_eq!(copied.await?.header("content-type"), Some("application/cloudevents+json"));

    controller.settle().await?;
    let before = controller.requests()?;
    older.patch("orders", json!({ "metadata": { "labels": { "touched": "true" } } })).await?;
    controller.settle().await?;
    assert_eq!(controller.requests()?, before);
    Ok(())
}

#[test]
fn the_crd_and_roles_have_the_labels_that_knative_looks_for() -> Result {
    let chart = Chart::render("channel", "channel", "events", &[""; 0])?;
    let labelled = |kind, label: &str| {
        chart.all(kind).find(|object| object["metadata"]["labels"][label] == "true").context(label.to_owned())
    };

    let crd = labelled("CustomResourceDefinition", "messaging.knative.dev/subscribable")?;
    assert_eq!(crd["metadata"]["labels"]["duck.knative.dev/addressable"], "true");
    assert!(list(&crd["spec"]["names"]["categories"]).contains(&json!("channel")));
    assert_eq!(chart.all("CustomResourceDefinition").count(), 3, "Knative's own CRD is left to Knative");
    for (label, verbs) in [
        ("duck.knative.dev/channelable", json!(["create", "get", "list", "watch", "update", "patch", "delete"])),
        ("duck.knative.dev/addressable", json!(["get", "list", "watch"])),
    ] {
        let rule = &labelled("ClusterRole", label)?["rules"][0];
        assert_eq!((&rule["resources"], &rule["verbs"]), (&json!(["channels", "channels/status"]), &verbs));
    }
    Ok(())
}
