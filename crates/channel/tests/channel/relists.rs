//! A cache that is partway through a list shows a state that the cluster never had.

use serde_json::json;
use testkit::{CancellationToken, Proxy, Result, Verdict, ensure, eventually};

use crate::world::World;

#[tokio::test]
async fn a_half_read_list_of_topics_deletes_nothing() -> Result {
    let world = World::start().await?;
    let (proxy, topics) = (Proxy::start(&world.cluster).await?, &world.topics);
    let controller = world.launcher().through(&proxy).start().await?;
    let shared = |name| json!({ "metadata": { "name": name }, "spec": { "topic": "shared", "propagationPolicy": "CreateDelete" } });
    world.channel("orders", json!({})).await?;
    topics.create(shared("leaving")).await?;
    topics.expect_condition("leaving", "Ready", "True").await?;
    controller.settle().await?;

    // In a watch gap, a Topic hands over to one on the second page, and the Channel's is replaced.
    proxy.pause_watches("/topics?");
    topics.create(shared("z-heir")).await?;
    topics.delete("leaving").await?;
    let old = topics.patch("cre-orders-chan", json!({ "metadata": { "finalizers": null } })).await?;
    topics.delete("cre-orders-chan").await?;
    let metadata = json!({ "name": "successor", "ownerReferences": old["metadata"]["ownerReferences"] });
    topics.create(json!({ "metadata": metadata, "spec": old["spec"] })).await?;

    let second_page = CancellationToken::new();
    let held = Verdict::HoldUntil(second_page.clone());
    proxy.limit_pages(2);
    proxy.intercept(
        move |request| if request.uri.to_string().contains("continue=") { held.clone() } else { Verdict::Pass },
    );
    proxy.expire_watches();
    eventually(async || {
        ensure!(controller.writes()?.iter().any(|write| write.name == "successor"), "the first page is not read yet");
        Ok(())
    })
    .await?;
    controller.settle().await?;
    let writes = controller.writes()?;
    assert!(writes.iter().all(|write| write.verb != "delete"), "{writes:?}");
    assert!(topics.find("leaving").await?.is_some(), "it took the broker's topic from its heir");

    second_page.cancel();
    topics.expect_gone("leaving").await?;
    topics.expect_condition("successor", "Ready", "True").await.map(drop)
}
