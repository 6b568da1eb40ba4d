use std::{collections::BTreeMap, sync::Arc};

use proptest::prelude::*;
use reconcile_core::{Object, Undecodable};

use super::*;
use crate::{
    api::{
        knative::{Destination, KnativeStatus},
        kyma::EVENTS_ACTIVATED,
    },
    bus::Access,
    fixtures::{binding, channel, condition, kyma_channel, meta_with, orders, settings, subscription, time},
    topic::BadEndpoint,
};

pub(in crate::subscription) type Change = fn(&mut Observed);

/// An activated Subscription with everything in place and Ready.
pub(in crate::subscription) fn converged() -> Observed {
    Observed {
        now: time(0).0,
        subscription: Some(subscription().into()),
        access: Access::Granted,
        channel: Some(channel().into()),
        channel_name_taken: true,
        binding: Some(binding().into()),
    }
}

/// The object in `slot`, for editing.
pub(in crate::subscription) fn edit<T: Clone>(slot: &mut Option<Arc<T>>) -> &mut T {
    Arc::make_mut(slot.as_mut().unwrap())
}

/// Gives the Subscription and its binding a new UID and creation time, as a restore does.
pub(in crate::subscription) fn restore(observed: &mut Observed) {
    for meta in [&mut edit(&mut observed.subscription).meta, &mut edit(&mut observed.binding).meta] {
        (meta.uid, meta.creation_timestamp) = ("restored".to_owned(), Some(time(0)));
    }
}

/// Makes each planned write as the API server would, and lists them.
fn settle(observed: &mut Observed) -> Vec<&'static str> {
    let settings = settings(&[]);
    let steps = std::iter::from_fn(|| Some(apply(next(observed, &settings)?, observed)));
    steps.take(10).collect()
}

fn apply(step: Step, observed: &mut Observed) -> &'static str {
    match step {
        Step::Claim(seen) => {
            let meta = &mut edit(&mut observed.subscription).meta;
            meta.finalizers = vec![SUBSCRIPTION_FINALIZER.to_owned()];
            meta.annotations = BTreeMap::from([(metadata::UID_ANNOTATION.to_owned(), seen.uid)]).into();
            "claim"
        }
        Step::RemoveFinalizer(_) => {
            observed.subscription = None;
            "remove finalizer"
        }
        Step::CreateChannel { name, metadata } => {
            observed.channel = Some(Object { meta: meta_with(&name, &metadata), ..channel() }.into());
            observed.channel_name_taken = true;
            "create channel"
        }
        Step::LabelChannel { seen, metadata } => {
            edit(&mut observed.channel).meta = meta_with(&seen.name, &metadata);
            "label channel"
        }
        Step::CreateBinding { name, metadata, spec } => {
            let binding =
                Object { meta: meta_with(&name, &metadata), spec: Ok(*spec), status: KnativeStatus::default() };
            assert_eq!(observed.binding.replace(binding.into()), None);
            "create binding"
        }
        Step::PatchBinding { seen, metadata, spec } => {
            let binding = edit(&mut observed.binding);
            assert_eq!(binding.spec.as_ref().unwrap().channel, spec.channel, "the reference is immutable");
            (binding.meta, binding.spec) = (meta_with(&seen.name, &metadata), Ok(*spec));
            "patch binding"
        }
        Step::DeleteBinding(_) => {
            edit(&mut observed.binding).meta.deletion_timestamp = Some(time(1));
            "delete binding"
        }
        Step::ReleaseBinding(_) => {
            edit(&mut observed.binding).meta.finalizers.clear();
            "release binding"
        }
    }
}

fn steps_after(change: impl FnOnce(&mut Observed)) -> Vec<&'static str> {
    let mut observed = converged();
    change(&mut observed);
    settle(&mut observed)
}

fn set_endpoint(observed: &mut Observed, endpoint: Result<&str, BadEndpoint>) {
    edit(&mut observed.subscription).spec.as_mut().unwrap().endpoint = endpoint.map(str::to_owned);
}

fn binding_spec(observed: &mut Observed) -> &mut BindingSpec {
    edit(&mut observed.binding).spec.as_mut().unwrap()
}

fn strip_binding(observed: &mut Observed) {
    let meta = &mut edit(&mut observed.binding).meta;
    meta.labels.clear();
    meta.annotations.clear();
}

fn delete_subscription(observed: &mut Observed) {
    edit(&mut observed.subscription).meta.deletion_timestamp = Some(time(1));
}

#[test]
fn nothing_is_written_once_all_is_in_place() {
    assert_eq!(steps_after(|_| ()), [""; 0]);
}

#[test]
fn the_finalizer_is_added_before_anything_is_created() {
    let steps = steps_after(|observed| {
        *observed =
            Observed { subscription: observed.subscription.take(), access: Access::Granted, ..Observed::default() };
        edit(&mut observed.subscription).meta.finalizers.clear();
    });
    assert_eq!(steps, ["claim", "create channel", "create binding"]);
}

#[test]
fn status_is_output_only_and_keeps_no_access() {
    let steps = steps_after(|observed| {
        observed.access = Access::Missing;
        edit(&mut observed.subscription).status.conditions = vec![condition(EVENTS_ACTIVATED, true)];
    });
    assert_eq!(steps, ["delete binding"]);
}

#[test]
fn an_endpoint_edit_patches_the_uri_in_place() {
    let mut observed = converged();
    set_endpoint(&mut observed, Ok("http://elsewhere"));
    assert_eq!(settle(&mut observed), ["patch binding"]);
    assert_eq!(binding_spec(&mut observed).subscriber, Destination::at("http://elsewhere"));
}

#[test]
fn a_topic_edit_stops_the_old_delivery_first_and_waits_out_knatives_finalizer() {
    let mut observed = Observed { channel: None, channel_name_taken: false, ..converged() };
    let refunds = Topic::new("shop", "order.refunded", "v1").unwrap();
    edit(&mut observed.subscription).spec.as_mut().unwrap().topic = refunds.clone();
    assert_eq!(settle(&mut observed), ["delete binding", "create channel"]);

    observed.binding = None;
    assert_eq!(settle(&mut observed), ["create binding"]);
    assert_eq!(binding_spec(&mut observed).channel.name, names::channel(&refunds));
}

#[test]
fn deletion_does_not_wait_for_a_channel_that_is_not_ready_or_missing() {
    for channel in [None, Some(Object { status: KnativeStatus::default(), ..channel() }.into())] {
        let mut observed = Observed { channel, ..converged() };
        delete_subscription(&mut observed);
        assert_eq!(settle(&mut observed), ["delete binding", "remove finalizer"]);
    }
}

#[test]
fn a_knative_subscription_whose_subscription_is_gone_is_deleted() {
    assert_eq!(steps_after(|observed| observed.subscription = None), ["delete binding"]);
}

const INVALID_EDITS: [Change; 4] = [
    |it| set_endpoint(it, Err(BadEndpoint::Missing)),
    |it| set_endpoint(it, Err(BadEndpoint::Invalid)),
    |it| edit(&mut it.subscription).spec = Err(Undecodable("missing field `source_id`".to_owned())),
    |it| {
        set_endpoint(it, Err(BadEndpoint::Invalid));
        edit(&mut it.subscription).spec.as_mut().unwrap().topic = Topic::new("bank", "paid", "v1").unwrap();
    },
];

#[test]
fn an_invalid_edit_keeps_the_last_good_binding_until_access_or_the_subscription_ends() {
    for change in INVALID_EDITS {
        let mut observed = converged();
        change(&mut observed);
        assert_eq!((settle(&mut observed), observed.topic()), (Vec::new(), Some(orders())));

        assert_eq!(settle(&mut Observed { binding: None, ..observed.clone() }), [""; 0], "nothing is made for it");
        assert_eq!(settle(&mut Observed { access: Access::Missing, ..observed.clone() }), ["delete binding"]);
        delete_subscription(&mut observed);
        assert_eq!(settle(&mut observed), ["delete binding", "remove finalizer"]);
    }
}

#[test]
fn a_restore_is_waited_for_until_the_grace_ends() {
    let cases: [(Change, &[&str]); 3] = [
        (|it| it.subscription = None, &["delete binding"]),
        (|it| it.access = Access::Missing, &["claim", "delete binding"]),
        (|it| (it.channel, it.channel_name_taken) = (None, false), &["claim", "create channel"]),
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
        (|it| it.binding = None, &["claim", "create binding"]),
        (|it| it.access = Access::Revoked, &["claim", "delete binding"]),
        (delete_subscription, &["delete binding", "remove finalizer"]),
        (
            |it| (it.access, edit(&mut it.binding).meta.creation_timestamp) = (Access::Missing, Some(time(-300))),
            &["claim", "delete binding"],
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
        observed.binding = None;
    });
    assert_eq!(steps, [""; 0]);
}

#[test]
fn deleted_or_edited_knative_objects_are_repaired() {
    let cases: [(Change, &str); 7] = [
        (|it| it.binding = None, "create binding"),
        (|it| (it.channel, it.channel_name_taken) = (None, false), "create channel"),
        (|it| edit(&mut it.channel).meta.labels.clear(), "label channel"),
        (|it| edit(&mut it.binding).meta.labels.retain(|key, _| key != "kyma-ns"), "patch binding"),
        (|it| binding_spec(it).reply = Some(Destination::at("http://elsewhere")), "patch binding"),
        (|it| binding_spec(it).delivery.retry = None, "patch binding"),
        (|it| binding_spec(it).channel.kind = "InMemoryChannel".to_owned(), "delete binding"),
    ];
    for (change, step) in cases {
        assert_eq!(steps_after(change), [step]);
    }
}

#[test]
fn a_reference_to_the_same_channel_in_another_version_is_kept() {
    let steps = steps_after(|it| binding_spec(it).channel.api_version = "messaging.knative.dev/v1beta1".to_owned());
    assert_eq!(steps, [""; 0]);
}

#[test]
fn what_kyma_made_is_adopted_without_being_recreated() {
    assert_eq!(steps_after(strip_binding), ["patch binding"]);

    let later_kyma = steps_after(|observed| {
        let channel = kyma_channel("ordercrea-x7k2p");
        strip_binding(observed);
        binding_spec(observed).channel.name.clone_from(&channel.meta.name);
        let meta = &mut edit(&mut observed.binding).meta;
        (meta.labels, meta.finalizers) = (channel.meta.labels.clone(), vec![SUBSCRIPTION_FINALIZER.to_owned()]);
        (observed.channel, observed.channel_name_taken) = (Some(channel.into()), false);
    });
    assert_eq!(later_kyma, ["release binding", "label channel", "patch binding"]);
}

#[test]
fn a_strangers_objects_under_our_names_are_left_alone() {
    let mut observed = converged();
    strip_binding(&mut observed);
    binding_spec(&mut observed).channel.name = "theirs".to_owned();
    assert_eq!(settle(&mut observed), [""; 0]);
    delete_subscription(&mut observed);
    assert_eq!(settle(&mut observed), ["remove finalizer"]);

    assert_eq!(steps_after(|observed| (observed.channel, observed.binding) = (None, None)), [""; 0]);
}

const CHANGES: [Change; 9] = [
    |it| it.access = Access::Missing,
    |it| set_endpoint(it, Ok("http://elsewhere")),
    |it| set_endpoint(it, Err(BadEndpoint::Invalid)),
    |it| edit(&mut it.subscription).meta.finalizers.clear(),
    |it| it.channel = Some(kyma_channel("ordercrea-x7k2p").into()),
    |it| (it.channel, it.channel_name_taken) = (None, false),
    |it| edit(&mut it.binding).meta.finalizers.push(SUBSCRIPTION_FINALIZER.to_owned()),
    |it| binding_spec(it).channel.name = "another".to_owned(),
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
        observed.binding.take_if(|binding| binding.meta.is_terminating());
        prop_assert!(settle(&mut observed).len() < 2);

        let spec = observed.binding.as_ref().map(|binding| binding.spec.clone().unwrap());
        match observed.desired(&settings(&[])) {
            Desired::Present(desired) => {
                prop_assert_eq!(spec, Some(desired.spec));
                prop_assert!(ManagedMetadata::of_channel(&orders()).is_on(&observed.channel.as_ref().unwrap().meta));
            }
            Desired::LastGood => prop_assert_eq!(spec.unwrap().subscriber, binding().spec.unwrap().subscriber),
            Desired::Absent | Desired::AwaitingRestore { .. } => prop_assert_eq!(spec, None),
        }
    }
}
