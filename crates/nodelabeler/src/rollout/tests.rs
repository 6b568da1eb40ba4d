use clap::Parser;
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::api::fixtures::pairs;

/// Nodes that all start with `k=old`, and a clock that counts seconds.
struct Fleet {
    rollout: Rollout,
    start: Instant,
    second: u64,
    values: Vec<&'static str>,
}

impl Fleet {
    fn new(nodes: usize, flags: &[&str]) -> Self {
        #[derive(Parser)]
        struct Cli {
            #[command(flatten)]
            pace: Pace,
        }
        let Cli { pace } = Cli::parse_from([&["test"], flags].concat());
        Self { rollout: Rollout::new(pace), start: Instant::now(), second: 0, values: vec!["old"; nodes] }
    }

    /// Reconciles every Node once a second, and returns each write's second and Node.
    fn want(&mut self, value: &'static str, seconds: u64) -> Vec<(u64, usize)> {
        let mut writes = Vec::new();
        for _ in 0..seconds {
            for number in 0..self.values.len() {
                if self.may_write(number, value) && mem::replace(&mut self.values[number], value) != value {
                    writes.push((self.second, number));
                    self.may_write(number, value);
                }
            }
            self.second += 1;
        }
        writes
    }

    fn may_write(&mut self, number: usize, value: &str) -> bool {
        let labels = pairs(&format!("k={}", self.values[number])).into();
        let node = Meta { name: number.to_string(), labels, ..Meta::default() };
        let mut plan = Plan::default();
        if self.values[number] != value {
            plan.changes.insert("k".to_owned(), Some(value.to_owned()));
            plan.disruptive.insert("k".to_owned());
        }
        self.rollout.pauses(&node, &plan, self.start + Duration::from_secs(self.second)).is_empty()
    }
}

fn seconds(writes: &[(u64, usize)]) -> Vec<u64> {
    writes.iter().map(|&(second, _)| second).collect()
}

#[test]
fn by_default_a_tenth_of_the_nodes_change_every_thirty_seconds_after_five_minutes_and_nothing_is_kept() {
    let mut fleet = Fleet::new(20, &[]);
    let expected: Vec<_> = (0..20).map(|number| 300 + number / 2 * 30).collect();
    assert_eq!(seconds(&fleet.want("new", 700)), expected);
    assert_eq!((fleet.rollout.waiting(), fleet.rollout.members.len()), (0, 0));
}

#[test]
fn a_change_that_is_called_off_or_replaced_starts_its_grace_again() {
    for between in ["old", "other"] {
        let mut fleet = Fleet::new(1, &[]);
        assert_eq!([fleet.want("new", 299), fleet.want(between, 1)], [[]; 2]);
        assert_eq!(seconds(&fleet.want("new", 400)), [600]);
    }
}

#[test]
fn only_the_revert_of_an_unfinished_rollout_does_not_wait() {
    for (ran_for, next, at_once) in [(340, "old", 4), (340, "other", 0), (700, "old", 0)] {
        let mut fleet = Fleet::new(20, &[]);
        fleet.want("new", ran_for);
        fleet.rollout.reconfigured();
        assert_eq!(fleet.want(next, 299).len(), at_once, "{ran_for} {next}");
    }
}

#[test]
fn a_failed_write_keeps_its_turn_and_a_deleted_node_does_not_free_one() {
    let mut fleet = Fleet::new(2, &["--removal-grace=0s", "--rollout-batch=1"]);
    assert_eq!([0, 0, 1].map(|number| fleet.may_write(number, "new")), [true, true, false]);
    fleet.rollout.forget(&Key::cluster("0"), fleet.start);
    assert!(!fleet.may_write(1, "new"));
}

#[test]
fn with_no_grace_and_a_whole_batch_nothing_waits() {
    let mut fleet = Fleet::new(20, &["--removal-grace=0", "--rollout-batch=100 %"]);
    assert_eq!([fleet.want("new", 1).len(), fleet.want("other", 1).len()], [20, 20]);
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn no_interval_holds_more_than_a_batch_and_every_rollout_ends(
        commits in vec((prop::sample::select(&["old", "new", "other"][..]), 1..15_u64), 0..5),
    ) {
        let mut fleet = Fleet::new(8, &["--removal-grace=3s", "--rollout-interval=4s", "--rollout-batch=25%"]);
        let mut writes = Vec::new();
        for (value, duration) in commits.into_iter().chain([("last", 30)]) {
            writes.extend(fleet.want(value, duration));
        }
        for &(start, _) in &writes {
            let within = writes.iter().filter(|(second, _)| (start..start + 4).contains(second));
            let nodes: BTreeMap<_, _> = within.map(|&(second, node)| (node, second)).collect();
            prop_assert!(nodes.len() <= 2, "{:?}", writes);
        }
        prop_assert_eq!(fleet.values, ["last"; 8]);
    }
}
