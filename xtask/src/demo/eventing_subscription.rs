//! An order reaches the two namespaces that may hear from the shop, and not the third.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{Cluster, Sink, example};

use super::{Running, event, say, show_refusal};

const TEAMS: [&str; 3] = ["billing", "shipping", "marketing"];
const ACTIVE: &str = "Subscription active";

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let launcher =
        cluster.controller("eventing-subscription").helm("--values=deploy/values/eventing-subscription-channel.yaml");
    let controller =
        launcher.set("security.publishers.shop={default/shop},delivery.sinkHost=127.0.0.1").quiet().start().await?;

    // There are no pods here, so servers on loopback play the subscribers.
    let (mut manifests, mut sinks) = (example("eventing-subscription")?, Vec::new());
    for team in TEAMS {
        let sink = Sink::start().await?;
        let (host, port) = (format!("{team}.svc.cluster.local"), sink.port());
        manifests = manifests.replace(&format!("{host}:8080"), &format!("{host}:{port}"));
        sinks.push(sink);
    }
    cluster.apply(&manifests).await?;

    let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha2", "Subscription");
    for namespace in ["billing", "shipping"] {
        subscriptions.within(namespace).expect_condition("orders", ACTIVE, "True").await?;
    }
    let refused = subscriptions.within("marketing").expect_condition("orders", ACTIVE, "False").await?;
    say("billing and shipping are subscribed to order.created.v1 from shop, and ready");
    say(format!("marketing is not: {}", refused["message"].as_str().unwrap_or_default()));

    let url = controller.url("--publish-bind-address")? + "/publish";
    let order = |number: u32| event(&url, "shop", "order.created.v1", &number.to_string(), &json!({ "order": number }));
    show_refusal(order(13)?).await?;
    let token = cluster.token("default", "shop", controller.flag("--publish-audience")?).await?;
    let receipt: Value = order(4711)?.bearer_auth(token).send().await?.error_for_status()?.json().await?;
    say(format!(
        "ServiceAccount default/shop posted an order to {url}, and it is {}",
        receipt["status"].as_str().unwrap_or_default()
    ));

    for (namespace, sink) in TEAMS.into_iter().zip(&sinks) {
        if namespace == "marketing" {
            ensure!(sink.received().is_empty(), "{namespace} received an event without an activation");
            say(format!("  {namespace} received nothing"));
        } else {
            for event in sink.expect(1).await? {
                say(format!("  {namespace} received {}", String::from_utf8_lossy(&event.body)));
            }
        }
    }
    Ok(Box::new((controller, sinks)))
}
