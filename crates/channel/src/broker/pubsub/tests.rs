use super::*;

#[test]
fn an_id_that_pubsub_would_refuse_never_reaches_a_url() {
    assert_eq!(check_id("Orders_1.a~b+c%d-e"), Ok(()));
    for id in ["ab", "1st", "google", "a/../b", "a?b=c", "a:publish", "a b", &"a".repeat(256)] {
        assert!(check_id(id).is_err(), "{id}");
    }
}

#[tokio::test]
async fn a_broker_that_does_not_answer_is_unavailable_and_nothing_is_taken_for_missing() {
    testkit::install_tls_provider();
    let closed = testkit::Port::reserve().unwrap();
    let args = GoogleArgs::from_flags(&["--pubsub-emulator-host", &closed.to_string(), "--project=p"]).unwrap();
    let (broker, event) = (PubSubBroker::new(&args, None), crate::model::event::sample("1", b""));
    let topic = BrokerTopic { namespace: "a".into(), id: "orders".into(), owner: "1".into(), ..BrokerTopic::default() };

    let (published, ensured, deleted) =
        tokio::join!(broker.publish(&topic, &event), broker.ensure_topic(&topic, false), broker.delete_topic(&topic));

    for outcome in [published, ensured.map(drop), deleted] {
        assert!(matches!(outcome, Err(BrokerError::Unavailable(_))), "{outcome:?}");
    }
}

mod on_emulator {
    use futures::future::join_all;
    use http::Method;
    use serde_json::json;
    use testkit::Emulator;

    use super::*;
    use crate::{
        broker::suite::{self, Fixture},
        model::event::sample,
    };

    /// A project of its own keeps a test apart from those that share its emulator.
    async fn fixture() -> Fixture {
        let emulator = Emulator::shared().await.unwrap();
        let args =
            GoogleArgs::from_flags(&["--pubsub-emulator-host", emulator.host(), "--project", &Emulator::new_project()]);
        let mut fixture = Fixture::new(PubSubBroker::new(&args.unwrap(), None), emulator);
        fixture.settings.ack_deadline = std::time::Duration::from_secs(10);
        fixture
    }

    suite::every_broker!(fixture().await);

    #[tokio::test]
    async fn an_event_that_a_schema_refuses_fails_alone() -> testkit::Result {
        let (emulator, project) = (Emulator::shared().await?, Emulator::new_project());
        let definition = json!({ "type": "record", "name": "Order", "fields": [{ "name": "total", "type": "int" }] });
        let schema = json!({ "type": "AVRO", "definition": definition.to_string() });
        emulator.call(Method::POST, &format!("projects/{project}/schemas?schemaId=order"), Some(schema)).await?;
        let settings = json!({ "schema": format!("projects/{project}/schemas/order"), "encoding": "JSON" });
        let path = format!("projects/{project}/topics/orders");
        emulator.call(Method::PUT, &path, Some(json!({ "schemaSettings": settings }))).await?;
        let args = GoogleArgs::from_flags(&["--pubsub-emulator-host", emulator.host(), "--project", &project]).unwrap();
        let fixture = Fixture::new(PubSubBroker::new(&args, None), ());
        let (topic, is_valid) = (fixture.topic("orders"), |number| number % 20 != 7);

        let answers = join_all((0..200).map(async |number| {
            let data = if is_valid(number) { r#"{"total":1}"# } else { r#"{"total":"one"}"# };
            (number, fixture.broker.publish(&topic, &sample("1", data.as_bytes())).await)
        }));

        for (number, answer) in answers.await {
            match answer {
                Ok(()) => assert!(is_valid(number)),
                Err(error) => assert!(!is_valid(number) && matches!(error, BrokerError::InvalidEvent(_)), "{error}"),
            }
        }
        Ok(())
    }

    #[tokio::test]
    async fn an_id_with_a_percent_sign_is_one_topic_to_all_calls() {
        let fixture = fixture().await;
        let subscription = fixture.subscribed("plain").await;
        let topic = BrokerTopic { id: "a%2Fb+c".to_owned(), ..subscription.topic };
        assert!(fixture.broker.ensure_topic(&topic, true).await.unwrap().created);
        fixture.publish(&topic, &["1"]).await;
    }
}
