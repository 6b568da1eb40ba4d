use std::{collections::BTreeMap, sync::Arc};

use proptest::prelude::*;
use reconcile_core::{Key, Object, Undecodable};
use serde_json::json;

use super::*;
use crate::{
    api::{
        knative::{Destination, KnativeStatus},
        kyma::{EVENTS_ACTIVATED, topics_of},
    },
    fixtures::{
        channel, condition, kn_subscription, kyma_channel, meta_with, orders, settings, subscription, time,
        v1alpha2_spec,
    },
    model::target::{Invalid, OPTIONS_ANNOTATION, Target},
    state::bus::Access,
    topic::spec::BadEndpoint,
};

pub(in crate::control::subscription) type Change = fn(&mut Observed);

/// An activated Subscription with everything in place and Ready.
pub(in crate::control::subscription) fn converged() -> Observed {
    let route = Route {
        name: kn_subscription().meta.name,
        named: Some(orders()),
        kn_subscription: Some(kn_subscription().into()),
        is_ours: true,
        topic: Some(orders()),
        access: Access::Granted,
        channel: Some(channel().into()),
        channel_name_taken: true,
    };
    let target = Some(Target::of(&subscription(), &settings(&[]), |_| true));
    Observed { now: time(0).0, subscription: Some(subscription().into()), target, routes: vec![route] }
}

/// Works out again what follows from the objects.
fn refresh(observed: &mut Observed) {
    let subscription = observed.subscription.as_deref();
    let has_service = !matches!(observed.target, Some(Err(Invalid::ServiceMissing(_))));
    observed.target = subscription.map(|subscription| Target::of(subscription, &settings(&[]), |_| has_service));
    for route in &mut observed.routes {
        let mut topics = subscription.map(topics_of).unwrap_or_default().iter();
        route.named = topics.find(|topic| names::kn_subscription(&key(), topic) == route.name).cloned();
        route.is_ours = route
            .kn_subscription
            .as_deref()
            .is_some_and(|kn_subscription| metadata::serves(kn_subscription, subscription));
        route.topic = route.topic_in_force(matches!(observed.target, Some(Ok(_))));
    }
}

fn key() -> Key {
    subscription().meta.key()
}

/// The object in `slot`, for editing.
pub(in crate::control::subscription) fn edit<T: Clone>(slot: &mut Option<Arc<T>>) -> &mut T {
    Arc::make_mut(slot.as_mut().unwrap())
}

/// Gives the Subscription and its Knative Subscription a new UID and creation time, as a restore does.
pub(in crate::control::subscription) fn restore(observed: &mut Observed) {
    for meta in [&mut edit(&mut observed.subscription).meta, &mut edit(&mut observed.routes[0].kn_subscription).meta] {
        (meta.uid, meta.creation_timestamp) = ("restored".to_owned(), Some(time(0)));
    }
}

/// Makes each planned write as the API server would, and lists them.
fn settle(observed: &mut Observed) -> Vec<&'static str> {
    let settings = settings(&[]);
    let steps = std::iter::from_fn(|| {
        refresh(observed);
        let (step, route) = next(observed, &settings)?;
        let position = observed.routes.iter().position(|it| route.is_some_and(|route| route.name == it.name));
        Some(apply(step, observed, position.unwrap_or_default()))
    });
    steps.take(10).collect()
}

fn apply(step: Step, observed: &mut Observed, route: usize) -> &'static str {
    let route = &mut observed.routes[route];
    match step {
        Step::Claim { seen, finalizer } => {
            let meta = &mut edit(&mut observed.subscription).meta;
            meta.finalizers = vec![finalizer.to_owned()];
            meta.annotations = BTreeMap::from([(metadata::UID_ANNOTATION.to_owned(), seen.uid)]).into();
            "claim"
        }
        Step::RemoveFinalizer { .. } => {
            observed.subscription = None;
            "remove finalizer"
        }
        Step::CreateChannel { name, metadata } => {
            route.channel = Some(Object { meta: meta_with(&name, &metadata), ..channel() }.into());
            route.channel_name_taken = true;
            "create channel"
        }
        Step::LabelChannel { seen, metadata } => {
            edit(&mut route.channel).meta = meta_with(&seen.name, &metadata);
            "label channel"
        }
        Step::CreateKnSubscription { name, metadata, spec } => {
            let kn_subscription =
                Object { meta: meta_with(&name, &metadata), spec: Ok(*spec), status: KnativeStatus::default() };
            assert_eq!(route.kn_subscription.replace(kn_subscription.into()), None);
            "create Knative Subscription"
        }
        Step::PatchKnSubscription { seen, metadata, spec } => {
            let kn_subscription = edit(&mut route.kn_subscription);
            assert_eq!(kn_subscription.spec.as_ref().unwrap().channel, spec.channel, "the reference is immutable");
            (kn_subscription.meta, kn_subscription.spec) = (meta_with(&seen.name, &metadata), Ok(*spec));
            "patch Knative Subscription"
        }
        Step::PauseKnSubscription { options, .. } => {
            let meta = &mut edit(&mut route.kn_subscription).meta;
            let mut annotations = meta.annotations.unpack();
            annotations.insert(OPTIONS_ANNOTATION.to_owned(), json!(options).to_string());
            meta.annotations = annotations.into();
            "pause Knative Subscription"
        }
        Step::DeleteKnSubscription(_) => {
            edit(&mut route.kn_subscription).meta.deletion_timestamp = Some(time(1));
            "delete Knative Subscription"
        }
        Step::ReleaseKnSubscription(_) => {
            edit(&mut route.kn_subscription).meta.finalizers.clear();
            "release Knative Subscription"
        }
    }
}

fn with(mut observed: Observed, change: impl FnOnce(&mut Route)) -> Observed {
    change(&mut observed.routes[0]);
    observed
}

fn steps_after(change: impl FnOnce(&mut Observed)) -> Vec<&'static str> {
    let mut observed = converged();
    change(&mut observed);
    settle(&mut observed)
}

pub(in crate::control::subscription) fn set_endpoint(observed: &mut Observed, endpoint: Result<&str, BadEndpoint>) {
    edit(&mut observed.subscription).spec.as_mut().unwrap().endpoint = endpoint.map(str::to_owned);
    refresh(observed);
}

fn kn_subscription_spec(observed: &mut Observed) -> &mut KnSubscriptionSpec {
    edit(&mut observed.routes[0].kn_subscription).spec.as_mut().unwrap()
}

fn strip_kn_subscription(observed: &mut Observed) {
    let meta = &mut edit(&mut observed.routes[0].kn_subscription).meta;
    meta.labels.clear();
    meta.annotations.clear();
}

fn delete_subscription(observed: &mut Observed) {
    edit(&mut observed.subscription).meta.deletion_timestamp = Some(time(1));
}

#[test]
fn only_our_channel_without_a_dead_letter_sink_gets_no_count_of_retries() {
    let ours = "--channel-api-version=messaging.cloud.google.com/v1beta1";
    let template = "--channel-spec={channelTemplate: {apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel}}";
    let cases: [(&[&str], _, _); 6] = [
        (&[], false, Some(10)),
        (&[ours], false, None),
        (&[template], false, None),
        (&[ours], true, Some(10)),
        (&[ours, "--dead-letter-sink=http://dead"], false, Some(10)),
        (&[ours, "--delivery-retry=3"], false, Some(3)),
    ];
    for (flags, has_dead_letter_sink, retry) in cases {
        let (settings, mut observed) = (settings(flags), converged());
        observed.target = Some(Target::of(&subscription(), &settings, |_| true));
        edit(&mut observed.routes[0].channel).status.has_dead_letter_sink = has_dead_letter_sink;
        let Desired::Present(desired) = observed.desired(&observed.routes[0], &settings) else { panic!("{flags:?}") };
        assert_eq!(desired.spec.delivery.retry, retry, "{flags:?}");
    }
}

#[test]
fn nothing_is_written_once_all_is_in_place() {
    assert_eq!(steps_after(|_| ()), [""; 0]);
}

#[test]
fn the_finalizer_is_added_before_anything_is_created() {
    let steps = steps_after(|observed| {
        observed.routes =
            vec![Route { name: kn_subscription().meta.name, access: Access::Granted, ..Route::default() }];
        edit(&mut observed.subscription).meta.finalizers.clear();
    });
    assert_eq!(steps, ["claim", "create channel", "create Knative Subscription"]);
}

#[test]
fn status_is_output_only_and_keeps_no_access() {
    let steps = steps_after(|observed| {
        observed.routes[0].access = Access::Missing;
        edit(&mut observed.subscription).status.conditions = vec![condition(EVENTS_ACTIVATED, true)];
    });
    assert_eq!(steps, ["delete Knative Subscription"]);
}

#[test]
fn an_endpoint_edit_patches_the_uri_in_place() {
    let mut observed = converged();
    set_endpoint(&mut observed, Ok("http://elsewhere"));
    assert_eq!(settle(&mut observed), ["patch Knative Subscription"]);
    assert_eq!(kn_subscription_spec(&mut observed).subscriber, Destination::at("http://elsewhere"));
}

#[test]
fn a_topic_edit_stops_the_old_delivery_first_and_waits_out_knatives_finalizer() {
    let mut observed = with(converged(), |route| (route.channel, route.channel_name_taken) = (None, false));
    let refunds = Topic::new("shop", "order.refunded", "v1").unwrap();
    edit(&mut observed.subscription).spec.as_mut().unwrap().topics = vec![refunds.clone()];
    assert_eq!(settle(&mut observed), ["delete Knative Subscription", "create channel"]);

    observed.routes[0].kn_subscription = None;
    assert_eq!(settle(&mut observed), ["create Knative Subscription"]);
    assert_eq!(kn_subscription_spec(&mut observed).channel.name, names::channel(&refunds));
}

#[test]
fn deletion_does_not_wait_for_a_channel_that_is_not_ready_or_missing() {
    for channel in [None, Some(Object { status: KnativeStatus::default(), ..channel() }.into())] {
        let mut observed = with(converged(), |route| route.channel = channel);
        delete_subscription(&mut observed);
        assert_eq!(settle(&mut observed), ["delete Knative Subscription", "remove finalizer"]);
    }
}

#[test]
fn a_knative_subscription_whose_subscription_is_gone_is_deleted() {
    assert_eq!(steps_after(|observed| observed.subscription = None), ["delete Knative Subscription"]);
}

const INVALID_EDITS: [Change; 4] = [
    |it| set_endpoint(it, Err(BadEndpoint::Missing)),
    |it| set_endpoint(it, Err(BadEndpoint::Invalid)),
    |it| edit(&mut it.subscription).spec = Err(Undecodable("missing field `source_id`".to_owned())),
    |it| {
        set_endpoint(it, Err(BadEndpoint::Invalid));
        edit(&mut it.subscription).spec.as_mut().unwrap().topics = vec![Topic::new("bank", "paid", "v1").unwrap()];
    },
];

#[test]
fn an_invalid_edit_keeps_the_last_good_kn_subscription_until_access_or_the_subscription_ends() {
    for change in INVALID_EDITS {
        let mut observed = converged();
        change(&mut observed);
        assert_eq!((settle(&mut observed), observed.routes[0].topic.clone()), (Vec::new(), Some(orders())));

        assert_eq!(
            settle(&mut with(observed.clone(), |route| route.kn_subscription = None)),
            [""; 0],
            "nothing is made for it"
        );
        assert_eq!(
            settle(&mut with(observed.clone(), |route| route.access = Access::Missing)),
            ["delete Knative Subscription"]
        );
        delete_subscription(&mut observed);
        assert_eq!(settle(&mut observed), ["delete Knative Subscription", "remove finalizer"]);
    }
}

#[test]
fn a_restore_is_waited_for_until_the_grace_ends() {
    let cases: [(Change, &[&str]); 3] = [
        (|it| it.subscription = None, &["delete Knative Subscription"]),
        (|it| it.routes[0].access = Access::Missing, &["claim", "delete Knative Subscription"]),
        (|it| (it.routes[0].channel, it.routes[0].channel_name_taken) = (None, false), &["claim", "create channel"]),
    ];
    for (lack, afterwards) in cases {
        for has_uid_on_record in [true, false] {
            let mut observed = converged();
            restore(&mut observed);
            edit(&mut observed.subscription).meta.annotations.retain(|_, _| has_uid_on_record);
            lack(&mut observed);
            assert_eq!(settle(&mut Observed { now: time(299).0, ..observed.clone() }), [""; 0]);
            assert_eq!(settle(&mut Observed { now: time(300).0, ..observed }), afterwards);
        }
    }
}

#[test]
fn a_restore_is_not_waited_for_when_it_is_whole_or_access_has_ended() {
    let cases: [(Change, &[&str]); 5] = [
        (|_| (), &["claim"]),
        (|it| it.routes[0].kn_subscription = None, &["claim", "create Knative Subscription"]),
        (|it| it.routes[0].access = Access::Revoked, &["claim", "delete Knative Subscription"]),
        (delete_subscription, &["delete Knative Subscription", "remove finalizer"]),
        (
            |it| {
                (it.routes[0].access, edit(&mut it.routes[0].kn_subscription).meta.creation_timestamp) =
                    (Access::Missing, Some(time(-300)));
            },
            &["claim", "delete Knative Subscription"],
        ),
    ];
    for (change, steps) in cases {
        let mut observed = converged();
        restore(&mut observed);
        change(&mut observed);
        assert_eq!(settle(&mut observed), steps);
    }
}

#[test]
fn a_subscription_that_cannot_be_read_gets_no_finalizer() {
    let steps = steps_after(|observed| {
        let subscription = edit(&mut observed.subscription);
        subscription.spec = Err(Undecodable("missing field `source_id`".to_owned()));
        subscription.meta.finalizers.clear();
        observed.routes[0].kn_subscription = None;
    });
    assert_eq!(steps, [""; 0]);
}

#[test]
fn deleted_or_edited_knative_objects_are_repaired() {
    let cases: [(Change, &str); 7] = [
        (|it| it.routes[0].kn_subscription = None, "create Knative Subscription"),
        (|it| (it.routes[0].channel, it.routes[0].channel_name_taken) = (None, false), "create channel"),
        (|it| edit(&mut it.routes[0].channel).meta.labels.clear(), "label channel"),
        (
            |it| edit(&mut it.routes[0].kn_subscription).meta.labels.retain(|key, _| key != "kyma-ns"),
            "patch Knative Subscription",
        ),
        (|it| kn_subscription_spec(it).reply = Some(Destination::at("http://elsewhere")), "patch Knative Subscription"),
        (|it| kn_subscription_spec(it).delivery.retry = None, "patch Knative Subscription"),
        (|it| kn_subscription_spec(it).channel.kind = "InMemoryChannel".to_owned(), "delete Knative Subscription"),
    ];
    for (change, step) in cases {
        assert_eq!(steps_after(change), [step]);
    }
}

#[test]
fn a_reference_to_the_same_channel_in_another_version_is_kept() {
    let steps =
        steps_after(|it| kn_subscription_spec(it).channel.api_version = "messaging.knative.dev/v1beta1".to_owned());
    assert_eq!(steps, [""; 0]);
}

#[test]
fn what_kyma_made_is_adopted_without_being_recreated() {
    assert_eq!(steps_after(strip_kn_subscription), ["patch Knative Subscription"]);

    let later_kyma = steps_after(|observed| {
        let channel = kyma_channel("ordercrea-x7k2p");
        strip_kn_subscription(observed);
        kn_subscription_spec(observed).channel.name.clone_from(&channel.meta.name);
        let meta = &mut edit(&mut observed.routes[0].kn_subscription).meta;
        (meta.labels, meta.finalizers) = (channel.meta.labels.clone(), vec![SUBSCRIPTION_FINALIZER.to_owned()]);
        (observed.routes[0].channel, observed.routes[0].channel_name_taken) = (Some(channel.into()), false);
    });
    assert_eq!(later_kyma, ["release Knative Subscription", "label channel", "patch Knative Subscription"]);
}

#[test]
fn a_strangers_objects_under_our_names_are_left_alone() {
    let mut observed = converged();
    strip_kn_subscription(&mut observed);
    kn_subscription_spec(&mut observed).channel.name = "theirs".to_owned();
    assert_eq!(settle(&mut observed), [""; 0]);
    delete_subscription(&mut observed);
    assert_eq!(settle(&mut observed), ["remove finalizer"]);

    assert_eq!(
        steps_after(|observed| (observed.routes[0].channel, observed.routes[0].kn_subscription) = (None, None)),
        [""; 0]
    );
}

/// Rewrites the Subscription in `v1alpha2`, and adds the routes that this calls for.
fn set_types(observed: &mut Observed, types: &[&str]) {
    let spec = v1alpha2_spec(&json!({ "types": types }));
    for name in spec.topics.iter().map(|topic| names::kn_subscription(&key(), topic)) {
        if observed.routes.iter().all(|route| route.name != name) {
            observed.routes.push(Route { name, access: Access::Granted, ..Route::default() });
        }
    }
    edit(&mut observed.subscription).spec = Ok(spec);
}

fn with_two_types() -> Observed {
    let mut observed = Observed { routes: Vec::new(), ..converged() };
    set_types(&mut observed, &["a.v1", "b.v1"]);
    let steps = settle(&mut observed);
    assert_eq!(
        steps,
        ["claim", "create channel", "create Knative Subscription", "create channel", "create Knative Subscription"]
    );
    assert_eq!(observed.subscription.as_ref().unwrap().meta.finalizers, [V1ALPHA2_FINALIZER]);
    observed
}

#[test]
fn replacing_one_type_leaves_the_other_alone() {
    let mut observed = with_two_types();
    let kept = observed.routes[1].kn_subscription.clone();
    set_types(&mut observed, &["c.v1", "b.v1"]);
    assert_eq!(settle(&mut observed), ["delete Knative Subscription", "create channel", "create Knative Subscription"]);
    assert_eq!(observed.routes[1].kn_subscription, kept);

    delete_subscription(&mut observed);
    assert_eq!(
        settle(&mut observed),
        ["delete Knative Subscription", "delete Knative Subscription", "remove finalizer"]
    );
}

#[test]
fn one_invalid_type_keeps_the_kn_subscriptions_of_all_the_last_good_ones() {
    let mut observed = with_two_types();
    set_types(&mut observed, &["c.v1", "undotted"]);
    assert_eq!(settle(&mut observed), [""; 0]);
}

#[test]
fn a_missing_service_pauses_every_type_until_it_is_back() {
    let mut observed = with_two_types();
    observed.target = Some(Err(Invalid::ServiceMissing("billing".to_owned())));
    assert_eq!(settle(&mut observed), ["pause Knative Subscription"; 2]);
    observed.target = None;
    assert_eq!(settle(&mut observed), ["patch Knative Subscription"; 2]);
}

#[test]
fn a_restore_that_lacks_one_channel_is_not_claimed_and_still_loses_a_revoked_source() {
    let mut observed = with_two_types();
    restore(&mut observed);
    (observed.routes[0].channel, observed.routes[1].access) = (None, Access::Revoked);
    assert_eq!(settle(&mut observed), ["delete Knative Subscription"]);
}

const CHANGES: [Change; 9] = [
    |it| it.routes[0].access = Access::Missing,
    |it| set_endpoint(it, Ok("http://elsewhere")),
    |it| set_endpoint(it, Err(BadEndpoint::Invalid)),
    |it| edit(&mut it.subscription).meta.finalizers.clear(),
    |it| it.routes[0].channel = Some(kyma_channel("ordercrea-x7k2p").into()),
    |it| (it.routes[0].channel, it.routes[0].channel_name_taken) = (None, false),
    |it| edit(&mut it.routes[0].kn_subscription).meta.finalizers.push(SUBSCRIPTION_FINALIZER.to_owned()),
    |it| kn_subscription_spec(it).channel.name = "another".to_owned(),
    delete_subscription,
];

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn any_state_settles_with_a_delivery_exactly_when_one_is_wanted(
        changes in proptest::sample::subsequence(CHANGES.to_vec(), 0..=4),
    ) {
        let mut observed = converged();
        for change in changes {
            change(&mut observed);
        }
        prop_assert!(settle(&mut observed).len() < 6);
        observed.routes[0].kn_subscription.take_if(|kn_subscription| kn_subscription.meta.is_terminating());
        prop_assert!(settle(&mut observed).len() < 2);

        let spec = observed.routes[0].kn_subscription.as_ref().map(|kn_subscription| kn_subscription.spec.clone().unwrap());
        match observed.desired(&observed.routes[0], &settings(&[])) {
            Desired::Present(desired) => {
                prop_assert_eq!(spec, Some(desired.spec));
                prop_assert!(ManagedMetadata::of_channel(&orders()).is_on(&observed.routes[0].channel.as_ref().unwrap().meta));
            }
            Desired::LastGood | Desired::Paused => prop_assert_eq!(spec.unwrap().subscriber, kn_subscription().spec.unwrap().subscriber),
            Desired::Absent | Desired::AwaitingRestore { .. } => prop_assert_eq!(spec, None),
        }
    }
}
