//! Entries, lists and statuses.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{self, Addresses, DesiredEntry, channel_of},
    status::{Progress, status},
};
use crate::api::{Address, ChannelObject, Delivery, NotReady, Subscriber, SubscriptionObject, fixture};

fn subscription(changes: &Value) -> SubscriptionObject {
    let channel = json!({ "apiVersion": "messaging.cloud.google.com/v1beta1", "kind": "Channel", "name": "c" });
    let mut spec = json!({ "channel": channel, "subscriber": { "uri": "http://s" } });
    json_patch::merge(&mut spec, changes);
    fixture(&json!({ "metadata": { "name": "s", "namespace": "ns", "uid": "u", "generation": 3 }, "spec": spec }))
}

fn channel(spec: &Value, status: &Value) -> ChannelObject {
    fixture(&json!({ "metadata": { "name": "c", "generation": 7 }, "spec": spec, "status": status }))
}

fn entry(subscription: &SubscriptionObject, channel: &ChannelObject) -> Result<Subscriber, NotReady> {
    let spec = plan::valid_spec(subscription)?;
    let address = |uri: Option<&str>| Address::from_fields(uri, None, None);
    let addresses = Addresses {
        subscriber: address(spec.subscriber.uri.as_deref()).unwrap(),
        reply: None,
        dead_letter_sink: Delivery::sink_of(spec.delivery.as_deref()).and_then(|sink| address(sink.uri.as_deref())),
    };
    plan::entry(&subscription.meta, spec, addresses, channel)
}

#[test]
fn other_kinds_of_channel_are_left_alone() {
    assert_eq!(channel_of(&subscription(&json!({}))).unwrap().to_string(), "ns/c");
    for channel in [json!({ "kind": "KafkaChannel" }), json!({ "apiVersion": "messaging.knative.dev/v1" }), Value::Null]
    {
        assert_eq!(channel_of(&subscription(&json!({ "channel": channel }))), None);
    }
}

#[test]
fn what_knatives_webhook_would_refuse_is_invalid_but_still_belongs_to_its_channel() {
    let cases = [
        json!({ "subscriber": null }),
        json!({ "delivery": { "timeout": 5 } }),
        json!({ "channel": { "namespace": "other" } }),
    ];
    for changes in cases {
        let subscription = subscription(&changes);
        assert!(plan::valid_spec(&subscription).is_err() && channel_of(&subscription).is_some(), "{changes}");
    }
}

#[test]
fn own_delivery_replaces_the_channels_but_inherits_its_dead_letter_sink() {
    let spec = json!({ "delivery": { "retry": 9, "timeout": "PT1S", "deadLetterSink": { "ref": { "kind": "K", "name": "d" } } } });
    let resolved = channel(&spec, &json!({ "deadLetterSinkUri": "http://d" }));
    let sink = |uri| json!({ "uri": uri });
    let cases = [
        (Value::Null, json!({ "retry": 9, "timeout": "PT1S", "deadLetterSink": sink("http://d") })),
        (
            json!({ "retry": 1, "format": "json" }),
            json!({ "retry": 1, "format": "json", "deadLetterSink": sink("http://d") }),
        ),
        (json!({ "deadLetterSink": sink("http://own") }), json!({ "deadLetterSink": sink("http://own") })),
    ];
    for (own, expected) in cases {
        assert_eq!(json!(entry(&subscription(&json!({ "delivery": own })), &resolved).unwrap().delivery), expected);
    }
    let unresolved = entry(&subscription(&json!({})), &channel(&spec, &json!({})));
    assert_eq!(unresolved.unwrap_err().reason, "DeadLetterSinkResolveFailed");
}

#[test]
fn only_our_entries_change_and_a_second_plan_changes_nothing() {
    let ours = entry(&subscription(&json!({})), &channel(&json!({}), &json!({}))).unwrap();
    let like_ours = |uid: &str| Subscriber { uid: uid.to_owned(), ..ours.clone() };
    let by_hand = json!({ "uid": "hand", "replyUri": "http://r", "future": [1], "delivery": { "later": true } });
    let from_knative = json!({ "uid": "u", "subscriberUri": "http://old" });
    let current: Vec<Subscriber> = fixture(&json!([
        like_ours("leaving"),
        from_knative,
        by_hand,
        like_ours("u"),
        like_ours("unresolved"),
        like_ours("lost")
    ]));
    let desired = BTreeMap::from([
        ("leaving".to_owned(), DesiredEntry::Absent),
        ("new".to_owned(), DesiredEntry::Present(Box::new(like_ours("new")))),
        ("u".to_owned(), DesiredEntry::Present(Box::new(ours.clone()))),
        ("unresolved".to_owned(), DesiredEntry::Unchanged),
    ]);

    let list = plan::subscribers(&current, &desired);

    assert_eq!(json!(list), json!([ours, by_hand, like_ours("unresolved"), like_ours("lost"), like_ours("new")]));
    assert_eq!(plan::subscribers(&list, &desired), list);
    assert_eq!(plan::abandoned(&list, &desired), [&like_ours("lost")]);
}

#[test]
fn an_abandoned_entry_stays_for_a_successor_that_is_not_resolved_and_during_a_restore() {
    let successor = subscription(&json!({}));
    let ours = entry(&successor, &channel(&json!({}), &json!({}))).unwrap();
    let (old, key) = (Subscriber { uid: "old".to_owned(), ..ours.clone() }, channel_of(&successor).unwrap());
    let cases = [
        (None, DesiredEntry::Unchanged, false, DesiredEntry::Absent),
        (None, DesiredEntry::Unchanged, true, DesiredEntry::Unchanged),
        (Some(&successor), DesiredEntry::Unchanged, false, DesiredEntry::Unchanged),
        (Some(&successor), DesiredEntry::Present(Box::new(ours)), true, DesiredEntry::Absent),
    ];
    for (namesake, of_successor, is_being_restored, expected) in cases {
        let desired = BTreeMap::from([("u".to_owned(), of_successor)]);
        assert_eq!(plan::of_abandoned(&old, namesake, &key, &desired, is_being_restored), expected);
    }
}

#[test]
fn ready_needs_a_ready_channel_whose_current_status_has_this_generation_ready() {
    let ready = |status: &str| json!([{ "type": "Ready", "status": status, "message": "down" }]);
    let report = |generation: i64, ready: &str| json!([{ "uid": "u", "observedGeneration": generation, "ready": ready, "message": "the cause" }]);
    let cases = [
        (7, ready("True"), report(3, "True"), Some(("True", ""))),
        (6, ready("True"), report(3, "True"), None),
        (7, ready("False"), report(3, "True"), Some(("False", "Channel c is not ready: down"))),
        (7, ready("True"), report(2, "True"), Some(("Unknown", "the channel has not reported on this subscriber"))),
        (7, ready("True"), report(3, "False"), Some(("False", "the cause"))),
    ];
    for (generation, conditions, subscribers, expected) in cases {
        let reported =
            json!({ "observedGeneration": generation, "conditions": conditions, "subscribers": subscribers });
        let (subscription, channel) = (subscription(&json!({})), channel(&json!({}), &reported));
        let entry = entry(&subscription, &channel).unwrap();

        let status = status(&subscription, &Progress::Added(&entry, &channel), None, Timestamp::UNIX_EPOCH);

        let ready =
            status.and_then(|status| status.conditions.into_iter().find(|condition| condition.state.type_ == "Ready"));
        let expected = expected.map(|(status, message)| (json!(status), message.to_owned()));
        assert_eq!(ready.map(|ready| (json!(ready.state.status), ready.state.message.clone())), expected);
    }
}
