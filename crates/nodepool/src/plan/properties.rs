//! What holds for any history of a Node and its pools.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{
    tests::{attributes, settle, settle_as},
    turn_tests::{closed, take_turn},
    *,
};

const POOLS: usize = 2;
/// Pools share few keys and values with each other and with the Node, so that they collide often.
const SHARED: &[&str] =
    &["a=1", "a=2", "b=", "b=1", "@a=1", "@a=<2>", "a=1:NoSchedule", "a=2:NoSchedule", "a=1:NoExecute", "b=:NoExecute"];
const SET_ONCE: &[&str] = &["", "boot=1:NoSchedule", "boot=2:NoExecute"];
const FOREIGN: &[&str] = &["own=1", "own=2", "@own=1", "own=1:NoSchedule", "own=2:NoSchedule", "own=:NoExecute"];

#[derive(Clone, Debug)]
enum Step {
    /// A pool is made, edited or deleted.
    Edit(usize, Option<Template>),
    /// The Node joins, moves or leaves.
    Move(Option<usize>),
    /// Another writer sets keys that no pool has.
    Foreign(Attributes),
    /// An agent removes the start-up taints.
    Boot,
    /// The controller runs. Without this step it is down, and misses what happens.
    Reconcile,
    /// The controller runs while the Node waits for its turn, open or closed.
    Hold(bool),
    /// The Node has its turn, in a rollout that does not end.
    Turn,
    /// The controller takes the Node for one that starts.
    Start,
    /// The controller is killed after its first patch.
    Crash,
    /// Another writer removes all of the pool's keys while the controller is up.
    Drift,
}

fn some_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(words), 0..5).prop_map(|words| words.join(" "))
}

/// A Node's own attributes. It cannot have two taints with one key and effect, and they carry a time.
fn own(words: &'static [&'static str]) -> impl Strategy<Value = Attributes> {
    some_of(words).prop_map(|text| {
        let mut node = Attributes::default();
        overlay(&mut node, &attributes(&text));
        for taint in &mut node.taints {
            taint.time_added = serde_json::from_str(r#""2024-01-02T03:04:05Z""#).unwrap();
        }
        node
    })
}

fn step() -> impl Strategy<Value = Step> {
    let spec = (some_of(SHARED), select(SET_ONCE), any::<bool>());
    let edit = (0..POOLS, option::weighted(0.9, spec)).prop_map(|(index, spec)| {
        let template = spec.map(|(shared, set_once, host_network)| Template {
            pool: index.to_string(),
            attributes: attributes(&format!("{shared} {set_once}")),
            set_once: ["boot".to_owned()].into(),
            host_network,
            ..Template::default()
        });
        Step::Edit(index, template)
    });
    prop_oneof![
        4 => edit,
        2 => option::weighted(0.8, 0..POOLS).prop_map(Step::Move),
        1 => own(FOREIGN).prop_map(Step::Foreign),
        4 => Just(Step::Reconcile),
        3 => select(vec![Step::Hold(false), Step::Hold(true), Step::Turn, Step::Start]),
        3 => select(vec![Step::Boot, Step::Crash, Step::Drift]),
    ]
}

fn overlay(node: &mut Attributes, other: &Attributes) {
    other.entries().for_each(|(id, content)| node.set(&id, Some(content)));
}

/// The Node apart from set-once taints and the order of taints.
fn comparable(mut node: Attributes) -> (RecordExtras, Attributes) {
    let extras = RecordExtras { set_once: None, rollout: None, ..RecordExtras::read(&node).unwrap() };
    node.set(&RecordExtras::id(), None);
    node.taints.retain(|taint| taint.key != "boot");
    node.taints.sort_by(|a, b| (&a.key, &a.effect).cmp(&(&b.key, &b.effect)));
    (extras, node)
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn any_history_ends_as_a_fresh_start_would_and_leaves_foreign_keys_alone(
        mut untouched in own(SHARED),
        steps in vec(step(), 0..40),
    ) {
        let mut node = untouched.clone();
        let (mut pools, mut member_of) = ([const { None::<Template> }; POOLS], None::<usize>);
        for step in steps {
            let pool = member_of.and_then(|index| pools[index].clone());
            match step {
                Step::Edit(index, template) => pools[index] = template,
                Step::Move(index) => member_of = index,
                Step::Foreign(theirs) => {
                    overlay(&mut node, &theirs);
                    overlay(&mut untouched, &theirs);
                }
                Step::Boot => node.taints.retain(|taint| taint.key != "boot"),
                Step::Reconcile => node = settle(&node, pool.as_ref()),
                Step::Hold(is_closed) => {
                    let target = Target::new(&node, pool.as_ref(), Known::default());
                    let (before, plan) = (target.transition(), target.hold(is_closed.then(closed), None));
                    node.apply(&plan.changes);
                    prop_assert!(before.changes.iter().all(|change| node.get(&change.id) == change.from));
                }
                Step::Turn => node = take_turn(&node, pool.as_ref()),
                Step::Start => node = settle_as(&node, pool.as_ref(), Known { is_starting: true, was_synced: false }),
                Step::Crash => drop(node.apply(&plan(&node, pool.as_ref()).changes)),
                Step::Drift => {
                    node = settle(&node, pool.as_ref());
                    pool.iter().flat_map(|pool| pool.attributes.entries()).for_each(|(id, _)| node.set(&id, None));
                    node = settle(&node, pool.as_ref());
                }
            }
        }

        let pool = member_of.and_then(|index| pools[index].as_ref());
        let node = settle(&node, pool);
        prop_assert_eq!(comparable(node.clone()), comparable(settle(&untouched, pool)));

        let wanted = pool.map(|pool| pool.attributes.clone()).unwrap_or_default();
        for (id, content) in wanted.entries().filter(|(id, _)| id.taint_key() != Some("boot")) {
            prop_assert!(node.holds(&id, &content), "{id} is not the pool's");
        }
        for (id, content) in untouched.entries().filter(|(id, _)| wanted.get(id).is_none()) {
            prop_assert_eq!(node.get(&id), Some(content));
        }

        let released = settle(&node, None);
        prop_assert!(released.taints.iter().all(|taint| taint.key != "boot"));
        prop_assert_eq!(comparable(released), comparable(untouched));
    }

    #[test]
    fn any_text_in_the_record_and_extras_settles(
        record in r#"\PC{0,20}|\{"(labels|taints)":[\[\]{}:,"a1]{0,12}\}"#,
        extras in r#"\PC{0,20}|\{"(earlier|setOnce|hostNetwork)":[\[\]{}:,"a1]{0,12}\}"#,
        spec in some_of(SHARED),
    ) {
        let mut node = attributes("own=1");
        node.set(&Record::id(), Some(AttributeValue::new(record)));
        node.set(&RecordExtras::id(), Some(AttributeValue::new(extras)));
        let template = Template { attributes: attributes(&spec), ..Template::default() };
        prop_assert_eq!(&settle(&node, Some(&template)).labels["own"], "1");
    }
}
