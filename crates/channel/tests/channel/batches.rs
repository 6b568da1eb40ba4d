//! Batches at the ingress.

use http::StatusCode;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use testkit::{Nats, Result, Sink};

use crate::world::{World, address, expect_status, ids, subscriber};

impl World {
    /// A request with one event for each id.
    pub(crate) fn batch(&self, url: &str, ids: &[impl AsRef<str>]) -> RequestBuilder {
        let event = |id: &str| json!({ "specversion": "1.0", "id": id, "source": "/s", "type": "t", "data": id });
        let events: Value = ids.iter().map(|id| event(id.as_ref())).collect();
        self.http.post(url).header("content-type", "application/cloudevents-batch+json").body(events.to_string())
    }
}

#[tokio::test]
async fn a_batch_is_taken_whole_or_not_at_all_and_keeps_its_order_for_an_ordered_subscriber() -> Result {
    let (world, nats) = (World::start().await?, Nats::start().await?);
    let controller = world.launcher_on(&nats).start().await?;
    let sent = ids(250);

    for (name, ordered) in [("plain", false), ("ordered", true)] {
        let sink = Sink::start().await?;
        let spec = json!({ "subscribers": [subscriber(name, &sink)], "subscriberOptions": [{ "ordered": ordered }] });
        let url = address(&world.channel(name, spec).await?)?;

        let refusal = expect_status(world.batch(&url, &["valid", ""]), StatusCode::BAD_REQUEST).await?;
        assert!(refusal.starts_with(r#"event 1 of the batch, with the id "": the attribute id"#), "{refusal}");
        expect_status(world.batch(&url, &ids(1001)), StatusCode::PAYLOAD_TOO_LARGE).await?;
        let encoded = world.batch(&url, &sent).header("content-encoding", "gzip");
        expect_status(encoded, StatusCode::UNSUPPORTED_MEDIA_TYPE).await?;
        expect_status(world.batch(&url, &ids(0)), StatusCode::ACCEPTED).await?;
        expect_status(world.batch(&url, &sent).header("baggage", "b"), StatusCode::ACCEPTED).await?;

        controller.expect_metric(&format!(r#"channel_events_received_total{{channel="{name}"}}"#), 250).await?;
        let received = sink.expect(sent.len()).await?;
        assert!(received.iter().all(|event| event.header("baggage") == Some("b")));
        let mut arrived: Vec<_> = received.iter().filter_map(|event| event.header("ce-id")).collect();
        if !ordered {
            arrived.sort_by_key(|id| sent.iter().position(|sent| sent == id));
        }
        assert_eq!(arrived, sent);
    }
    Ok(())
}
