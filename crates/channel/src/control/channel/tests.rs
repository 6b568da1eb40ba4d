//! Plans and statuses, on a namespace that is only data.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use proptest::prelude::*;
use reconcile_core::{
    Meta, Object,
    labels::{check_value, is_dns_subdomain},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    children::{Parent, Step, SubscriptionFacts},
    names::{ManagedMetadata, Names},
    plan::{Lookup, Observed, Plan, broker_id, is_adoptable, plan},
    status::{Checks, status},
};
use crate::{
    api::{Address, ChannelObject, Check, NotReady, SubscriberOptions, fixture, is_ready},
    control::endpoint_status::EndpointStatus,
    model::storage::broker::BrokerKind,
};

type Children = BTreeMap<String, Value>;

#[derive(Default)]
struct Namespace {
    topics: Children,
    pulls: Children,
    subscriptions: BTreeMap<String, Lookup>,
    dead_letter_sink: Option<Result<Address, NotReady>>,
}

fn channel(name: &str, spec: &Value) -> ChannelObject {
    let metadata = json!({ "name": name, "namespace": "ns", "uid": format!("uid-{name}"), "generation": 1 });
    fixture(&json!({ "metadata": metadata, "spec": spec }))
}

fn with_subscribers(uids: &[&str]) -> ChannelObject {
    let subscribers: Vec<_> = uids.iter().map(|uid| json!({ "uid": uid, "subscriberUri": "http://s" })).collect();
    channel("foo", &json!({ "subscribers": subscribers }))
}

fn owned<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    children: &Children,
    owner: &Meta,
) -> Vec<Arc<Object<Spec, Status>>> {
    let all = children.values().map(fixture::<Arc<Object<Spec, Status>>>);
    all.filter(|child| child.meta.is_owned_by(owner) || is_adoptable(&child.meta, owner)).collect()
}

/// Applies a step, and plays the child's reconciler.
fn apply<Kind: Serialize>(children: &mut Children, step: Step<Kind>) {
    let ready = json!({
        "metadata": { "generation": 1 },
        "status": { "observedGeneration": 1, "broker": "memory", "conditions": [{ "type": "Ready", "status": "True" }] },
    });
    match step {
        Step::Keep(_) => {}
        Step::Create(child) => {
            let mut child = json!(child);
            json_patch::merge(&mut child, &ready);
            assert_eq!(children.insert(child["metadata"]["name"].as_str().unwrap().to_owned(), child), None);
        }
        Step::Patch(patch) => json_patch::merge(children.get_mut(&patch.seen.name).unwrap(), &patch.merge),
    }
}

impl Namespace {
    fn with(channel: &ChannelObject) -> Self {
        let mut namespace = Self::default();
        namespace.converge(channel);
        namespace
    }

    fn plan(&self, channel: &ChannelObject) -> Plan {
        let owner = OwnerReference {
            api_version: "messaging.cloud.google.com/v1alpha1".to_owned(),
            kind: "Channel".to_owned(),
            name: channel.meta.name.clone(),
            uid: channel.meta.uid.clone(),
            ..OwnerReference::default()
        };
        plan(&Observed {
            parent: Parent {
                channel,
                spec: channel.spec.as_ref().unwrap(),
                owner,
                broker: BrokerKind::Memory,
                dead_letter_sink: self.dead_letter_sink.as_ref(),
            },
            subscriptions: &self.subscriptions,
            default_options: &SubscriberOptions::default(),
            backlog_grace: Duration::from_mins(2),
            is_short_of_space: false,
            now: Timestamp::UNIX_EPOCH,
            topics: &owned(&self.topics, &channel.meta),
            pull_subscriptions: &owned(&self.pulls, &channel.meta),
            topic_named: &|name| self.topics.get(name).map(fixture),
            pull_subscription_named: &|name| self.pulls.get(name).map(fixture),
        })
    }

    /// One pass for the Topic, one for all subscribers, and a third that must find nothing to do.
    fn converge(&mut self, channel: &ChannelObject) -> Checks {
        for _ in 0..2 {
            let plan = self.plan(channel);
            apply(&mut self.topics, plan.topic);
            for step in plan.subscribers {
                apply(&mut self.pulls, step);
            }
            for child in plan.obsolete_pull_subscriptions {
                self.pulls.remove(&child.name);
            }
        }
        self.checks(channel)
    }

    fn checks(&self, channel: &ChannelObject) -> Checks {
        let plan = self.plan(channel);
        assert!(plan.obsolete_topics.is_empty() && plan.obsolete_pull_subscriptions.is_empty(), "{plan:?}");
        Checks {
            applied: plan.applied.clone(),
            topic: kept(plan.topic),
            subscribers: plan.subscribers.into_iter().map(kept).collect(),
            dead_letter_sink: self.dead_letter_sink.clone(),
            undeleted: Vec::new(),
            health: plan.health,
        }
    }

    fn edit_pull(&mut self, name: &str, patch: &Value) {
        json_patch::merge(self.pulls.get_mut(name).unwrap(), patch);
    }
}

fn kept<Kind: std::fmt::Debug>(step: Step<Kind>) -> Check {
    match step {
        Step::Keep(check) => check,
        write => panic!("not settled: {write:?}"),
    }
}

fn found(options: Option<&str>) -> Lookup {
    Lookup::Found(SubscriptionFacts { options: options.map(str::to_owned), ..SubscriptionFacts::default() })
}

fn status_of(channel: &ChannelObject, checks: &Checks) -> Value {
    json!(status(channel, checks, None, &EndpointStatus::plain("http://ingress"), Timestamp::UNIX_EPOCH))
}

#[test]
fn children_have_knative_gcps_names_labels_and_specs() {
    let subscribers = json!([
        { "uid": "a", "subscriberUri": "http://s", "replyUri": "http://r", "replyCACerts": "pem" },
        { "uid": "b", "replyUri": "http://r" },
    ]);
    let namespace = Namespace::with(&channel("foo", &json!({ "subscribers": subscribers })));

    let topic = "cre-chan-uid-foo";
    assert_eq!(
        namespace.topics["cre-foo-chan"]["spec"],
        json!({ "topic": topic, "propagationPolicy": "CreateDelete" })
    );
    let both = json!({ "topic": topic, "transformer": { "uri": "http://s" }, "sink": { "uri": "http://r", "CACerts": "pem" } });
    assert_eq!(namespace.pulls["cre-sub-a"]["spec"], both);
    assert_eq!(namespace.pulls["cre-sub-b"]["spec"], json!({ "topic": topic, "sink": { "uri": "http://r" } }));
    let labels = json!({
        "events.cloud.google.com/channel": "cloud-run-events-channel-controller",
        "events.cloud.google.com/channel-name": "foo",
        "events.cloud.google.com/channel-subscriber": "cre-sub-a",
        "events.cloud.google.com/controller-uid": "uid-foo",
    });
    assert_eq!(namespace.pulls["cre-sub-a"]["metadata"]["labels"], labels);
}

#[test]
fn a_long_topic_name_is_cut_and_hashed_as_knative_gcp_did() {
    let name = |name: &str| Names::of_topic(&channel(name, &json!({}))).preferred;
    assert_eq!(name(&"a".repeat(54)), format!("cre-{}-chan", "a".repeat(54)));
    assert_eq!(name(&"a".repeat(55)), format!("cre-{}a6156ac857e398293f471fe801077254-chan", "a".repeat(22)));
}

#[test]
fn both_lists_count_the_first_wins_and_both_status_lists_are_written() {
    let older = json!([
        { "uid": "a", "subscriberURI": "http://ignored" },
        { "uid": "b", "generation": 4, "subscriberURI": "http://b", "deadLetterSink": "http://dead" },
    ]);
    let spec = json!({ "subscribers": [{ "uid": "a", "subscriberUri": "http://a" }], "subscribable": { "subscribers": older } });
    let channel = channel("foo", &spec);
    let namespace = Namespace::with(&channel);

    assert_eq!(namespace.pulls["cre-sub-a"]["spec"]["sink"]["uri"], "http://a");
    assert_eq!(namespace.pulls["cre-sub-b"]["spec"]["delivery"], json!({ "deadLetterSink": { "uri": "http://dead" } }));
    let status = status_of(&channel, &namespace.checks(&channel));
    let entries = json!([{ "uid": "a", "ready": "True" }, { "uid": "b", "observedGeneration": 4, "ready": "True" }]);
    assert_eq!((&status["subscribers"], &status["subscribableStatus"]["subscribers"]), (&entries, &entries));
}

#[test]
fn one_pass_creates_updates_and_deletes_and_a_blocked_subscriber_stops_no_other() {
    let mut namespace = Namespace::with(&with_subscribers(&["changed", "removed"]));
    namespace.edit_pull("cre-sub-changed", &json!({ "spec": { "sink": { "uri": "http://old" } } }));
    namespace.pulls.insert("cre-sub-blocked".to_owned(), json!({ "metadata": { "name": "cre-sub-blocked" } }));

    // The Channel has no status: what to delete comes from the children.
    let plan = namespace.plan(&with_subscribers(&["blocked", "new", "changed", "newer"]));

    assert!(matches!(plan.subscribers[..], [Step::Keep(Err(_)), Step::Create(_), Step::Patch(..), Step::Create(_)]));
    assert_eq!(
        plan.obsolete_pull_subscriptions.iter().map(|child| &child.name).collect::<Vec<_>>(),
        ["cre-sub-removed"]
    );
}

#[test]
fn drift_is_repaired_by_content_but_defaults_and_tuning_are_left() {
    let channel = with_subscribers(&["a"]);
    let mut namespace = Namespace::with(&channel);
    let secret = json!({ "name": "google-cloud-key", "key": "key.json" });
    let defaulted =
        json!({ "secret": secret, "mode": "CloudEventsBinary", "ackDeadline": "1m", "retentionDuration": "168h0m0s" });
    namespace.edit_pull("cre-sub-a", &json!({ "spec": defaulted, "metadata": { "labels": { "team": "x" } } }));
    assert_eq!(namespace.checks(&channel).subscribers, [Ok(())]);
    let (pulls, topics) = (namespace.pulls.clone(), namespace.topics.clone());

    let drift = json!({ "sink": { "CACerts": "x" }, "transformer": { "uri": "http://t" }, "delivery": { "retry": 1 } });
    let unlabelled = json!({ "labels": { "events.cloud.google.com/channel-name": null } });
    namespace.edit_pull("cre-sub-a", &json!({ "spec": drift, "metadata": unlabelled }));
    namespace.topics.get_mut("cre-foo-chan").unwrap()["spec"]["propagationPolicy"] = json!("CreateNoDelete");
    namespace.converge(&channel);

    assert_eq!(namespace.pulls, pulls);
    assert_eq!(namespace.topics["cre-foo-chan"]["spec"], topics["cre-foo-chan"]["spec"]);
}

#[test]
fn a_subscriber_is_ready_only_with_a_current_ready_child_whose_reason_it_carries() {
    let failing = json!([{ "type": "Ready", "status": "False", "message": "the cause" }]);
    let cases = [
        (json!({ "metadata": { "generation": 2 } }), "PullSubscription cre-sub-a is not ready"),
        (
            json!({ "metadata": { "deletionTimestamp": "2020-01-01T00:00:00Z" } }),
            "PullSubscription cre-sub-a is not ready",
        ),
        (json!({ "status": { "broker": "nats" } }), "PullSubscription cre-sub-a is not ready"),
        (json!({ "status": { "conditions": failing } }), "PullSubscription cre-sub-a is not ready: the cause"),
    ];
    for (change, message) in cases {
        let channel = with_subscribers(&["a"]);
        let mut namespace = Namespace::with(&channel);
        namespace.edit_pull("cre-sub-a", &change);

        let status =
            status(&channel, &namespace.checks(&channel), None, &EndpointStatus::plain(""), Timestamp::UNIX_EPOCH);

        assert_eq!(json!(status.subscribers), json!([{ "uid": "a", "ready": "False", "message": message }]));
        assert!(is_ready(&status.conditions), "subscribers do not count for the channel");
    }
}

#[test]
fn a_stranger_under_the_topics_name_is_reported_as_such_and_left_alone() {
    let channel = with_subscribers(&["a"]);
    let mut namespace = Namespace::default();
    namespace.topics.insert("cre-foo-chan".to_owned(), json!({ "metadata": { "name": "cre-foo-chan" } }));

    let checks = namespace.converge(&channel);

    assert_eq!((namespace.topics.len(), namespace.pulls.len()), (1, 0));
    let ready = &status_of(&channel, &checks)["conditions"][2];
    assert_eq!(
        (&ready["type"], &ready["status"], &ready["reason"]),
        (&json!("Ready"), &json!("False"), &json!("NotOwned"))
    );
    assert_eq!(checks.warnings().len(), 1);
}

#[test]
fn channels_that_want_the_same_names_each_get_children_of_their_own() {
    let spec = json!({ "subscribers": [{ "uid": "1", "subscriberUri": "http://s" }] });
    let (first, second) = (channel("foo", &spec), channel("cre-foo", &spec));
    let mut namespace = Namespace::with(&first);

    let checks = namespace.converge(&second);

    assert_eq!((checks.faults().count(), namespace.topics.len(), namespace.pulls.len()), (0, 2, 2));
    namespace.topics.remove("cre-foo-chan");
    namespace.pulls.remove("cre-sub-1");
    assert_eq!(namespace.checks(&second).faults().count(), 0, "it keeps its names when the others are free");
}

#[test]
fn subscribers_inherit_the_channels_delivery_and_wait_for_its_dead_letter_sink() {
    let subscribers = json!([
        { "uid": "none", "subscriberUri": "http://s" },
        { "uid": "retry", "subscriberUri": "http://s", "delivery": { "retry": 1 } },
        { "uid": "sink", "subscriberUri": "http://s", "delivery": { "deadLetterSink": { "uri": "http://own" } } },
    ]);
    let delivery =
        json!({ "retry": 9, "timeout": "PT1S", "deadLetterSink": { "ref": { "kind": "Service", "name": "d" } } });
    let channel = channel("foo", &json!({ "subscribers": subscribers, "delivery": delivery }));
    let mut namespace =
        Namespace { dead_letter_sink: Some(Err(NotReady::blocked("Gone", ""))), ..Namespace::default() };
    let unresolved = namespace.converge(&channel);
    assert_eq!(unresolved.subscribers.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, false, true]);
    assert_eq!(status_of(&channel, &unresolved)["conditions"][3]["reason"], "Gone");

    namespace.dead_letter_sink = Address::from_fields(Some("http://d"), None, None).map(Ok);
    let resolved = namespace.converge(&channel);

    assert_eq!(status_of(&channel, &resolved)["deadLetterSinkUri"], "http://d");
    let expected = [
        json!({ "retry": 9, "timeout": "PT1S", "deadLetterSink": { "uri": "http://d" } }),
        json!({ "retry": 1, "deadLetterSink": { "uri": "http://d" } }),
        json!({ "deadLetterSink": { "uri": "http://own" } }),
    ];
    assert_eq!(namespace.pulls.values().map(|pull| pull["spec"]["delivery"].clone()).collect::<Vec<_>>(), expected);
}

#[test]
fn the_channels_item_wins_over_the_annotation_which_wins_over_the_default() {
    let (shed, block) = (json!({ "whenFull": "Shed" }), json!({ "whenFull": "Block" }));
    let cases = [
        (json!([]), None, Value::Null),
        (json!([shed]), None, shed.clone()),
        (json!([shed]), Some("whenFull: Block"), block.clone()),
        (json!([{ "name": "billing", "whenFull": "Block" }]), Some("whenFull: Shed"), block),
        (json!([{ "uid": "a" }, { "name": "other", "whenFull": "Block" }]), Some("whenFull: Shed"), shed),
    ];
    for (items, annotation, expected) in cases {
        let entry = json!({ "uid": "a", "name": "billing", "subscriberUri": "http://s" });
        let lookup = found(annotation);
        let mut namespace = Namespace { subscriptions: [("a".to_owned(), lookup)].into(), ..Namespace::default() };
        let channel = channel("foo", &json!({ "subscribers": [entry], "subscriberOptions": items }));
        namespace.converge(&channel);
        assert_eq!(namespace.pulls["cre-sub-a"]["spec"]["options"], expected, "{items} {annotation:?}");

        namespace.subscriptions.insert("a".to_owned(), Lookup::Unknown);
        assert_eq!(namespace.checks(&channel).subscribers, [Ok(())], "a failed read changes nothing");
        namespace.subscriptions.insert("a".to_owned(), found(Some("whenful: Shed")));
        assert!(namespace.converge(&channel).subscribers[0].as_ref().unwrap_err().message.contains("whenful"));
        assert_eq!(namespace.pulls["cre-sub-a"]["spec"]["options"]["paused"], true);
    }
}

#[test]
fn what_looks_like_a_mistake_is_named_and_leaves_the_channel_ready() {
    let entry = |more: Value| {
        let mut entry = json!({ "uid": "a", "subscriberUri": "http://s", "auth": {} });
        json_patch::merge(&mut entry, &more);
        json!({ "subscribers": [entry] })
    };
    let cases = [
        (entry(json!({})), None),
        (entry(json!({ "delivery": { "retries": 3 } })), Some("subscriber a: delivery.retries is not a known field")),
        (entry(json!({ "replyURI": "http://r" })), Some("subscriber a: replyURI is not")),
        (json!({ "delivery": { "backoffdelay": "PT1S" } }), Some("delivery.backoffdelay is not")),
        (json!({ "subscriberOptions": [{ "name": "biling" }] }), Some("biling of subscriberOptions matches no")),
    ];
    for (spec, expected) in cases {
        let channel = channel("foo", &spec);
        let checks = Namespace::default().converge(&channel);
        let message = checks.health.summary().well_configured.err().map(|fault| fault.message);
        assert_eq!(
            message.as_ref().map(|message| message.contains(expected.unwrap())),
            expected.map(|_| true),
            "{message:?}"
        );
        assert_eq!((checks.warnings().len(), checks.faults().count()), (expected.iter().len(), 0));
    }
}

#[test]
fn a_new_channel_adopts_the_children_that_one_of_its_name_has_left() {
    let old = with_subscribers(&["a"]);
    let mut namespace = Namespace::with(&old);
    for child in namespace.topics.values_mut().chain(namespace.pulls.values_mut()) {
        child["metadata"]["ownerReferences"] = json!([]);
    }
    let mut new = Object { meta: Meta { uid: "new".to_owned(), ..old.meta.clone() }, ..old.clone() };
    let find = |name: &str| namespace.topics.get(name).map(fixture);
    assert_eq!(
        [&new, &channel("cre-foo", &json!({}))].map(|channel| broker_id(channel, &find)),
        ["uid-foo", "uid-cre-foo"]
    );

    new.status.topic_id = Some("cre-chan-uid-foo".to_owned());
    assert_eq!(namespace.converge(&new).faults().count(), 0);

    assert_eq!((namespace.topics.len(), namespace.pulls.len()), (1, 1));
    assert_eq!(namespace.pulls["cre-sub-a"]["metadata"]["ownerReferences"][0]["uid"], "new");
}

#[test]
fn an_entry_without_its_subscription_is_abandoned_unless_its_channel_was_just_restored() {
    let mut channel =
        channel("foo", &json!({ "subscribers": [{ "uid": "a", "name": "n", "subscriberUri": "http://s" }] }));
    channel.meta.creation_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    for (topic_id, expected) in [(None, Some("SubscriptionMissing")), (Some("cre-chan-old".to_owned()), None)] {
        channel.status.topic_id = topic_id;
        let mut namespace = Namespace {
            subscriptions: [("a".to_owned(), Lookup::Missing { successor: None })].into(),
            ..Namespace::default()
        };
        let fault = namespace.converge(&channel).health.summary().well_configured.err();
        assert_eq!(fault.as_ref().map(|fault| &*fault.reason), expected);
    }
}

fn any_spec() -> impl Strategy<Value = Value> {
    let url = || proptest::option::of("http://[ab]");
    let subscriber = ("[a-c]|[A-C ]", "http://[ab]", url(), proptest::option::of(0..3), url()).prop_map(
        |(uid, uri, reply, retry, dead)| {
            let delivery = retry.map(|retry| json!({ "retry": retry, "deadLetterSink": { "uri": dead }, "new": null }));
            json!({ "uid": uid, "subscriberUri": uri, "replyUri": reply, "delivery": delivery })
        },
    );
    (proptest::collection::vec(subscriber, 0..5), proptest::option::of("[ab]")).prop_map(|(subscribers, secret)| {
        json!({ "subscribers": subscribers, "secret": secret.map(|name| json!({ "name": name, "key": "k" })) })
    })
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn an_edited_channel_settles_where_a_new_one_would(before in any_spec(), after in any_spec()) {
        let (mut edited, after) = (Namespace::with(&channel("foo", &before)), channel("foo", &after));
        edited.converge(&after);
        let specs = |children: &Children| children.iter().map(|(name, child)| (name.clone(), child["spec"].clone())).collect::<Vec<_>>();
        let fresh = Namespace::with(&after);
        prop_assert_eq!(specs(&edited.pulls), specs(&fresh.pulls));
        prop_assert_eq!(specs(&edited.topics), specs(&fresh.topics));
    }

    #[test]
    fn names_and_labels_are_legal_for_any_channel_and_uid(name in "[a-z]([-.]?[a-z]){0,126}", uid in ".{1,300}") {
        let meta = Meta { name, uid: "0b9c6f0e-6d8a-4c0e-9f43-5d2f1c7a8e11".to_owned(), ..Meta::default() };
        let channel = Object { meta: meta.clone(), ..channel("", &json!({})) };
        for Names { preferred, unique } in [Names::of_topic(&channel), Names::of_pull_subscription(&channel, &uid)] {
            for name in [preferred, unique] {
                prop_assert!(is_dns_subdomain(&name), "{name}");
                prop_assert!(ManagedMetadata::of_pull_subscription(&meta, &name).labels.values().all(|value| check_value(value).is_ok()));
            }
        }
    }
}
