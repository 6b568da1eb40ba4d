use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    api::{Partition, PartitionSet, PartitionSpec},
    fixtures::{grouping, owner, partition, set},
    plan::{Observed, plan},
    status::{SyncResult, WriteErrors},
};

/// One set and its Partitions, with a clock that the test moves.
struct Cluster {
    set: PartitionSet,
    partitions: Vec<Arc<Partition>>,
    now: Instant,
    writes: Vec<Write>,
}

/// A controller that sees its own Shards.
struct Release {
    history: History,
    grouping: Grouping,
    warnings: usize,
}

impl Cluster {
    fn new() -> Self {
        let set = set(&json!({ "dimensions": ["region"] }));
        Self { set, partitions: Vec::new(), now: Instant::now(), writes: Vec::new() }
    }

    fn release(&self, shards: &[&str]) -> Release {
        Release { history: History::default(), grouping: grouping(&self.set, shards), warnings: 0 }
    }

    fn reconcile(&mut self, Release { history, grouping, warnings }: &mut Release) {
        history.begin(&self.set.status, self.now);
        let observed = Observed { set: &self.set.meta, grouping, partitions: &self.partitions, exists: &|_| false };
        let mut plan = plan(observed, &[].into());
        history.defer_contested(&mut plan, grouping, self.now);
        self.partitions.retain(|partition| !plan.obsolete.contains(partition));
        for create in &plan.creates {
            let spec = Ok(PartitionSpec { selector: create.selector.clone() });
            let created = partition(&create.name.to_string(), vec![owner("fleet", "fleet-uid")]);
            self.partitions.push(Arc::new(Partition { spec, ..created }));
        }
        self.writes.extend(Write::all(&plan));
        history.record_writes(Write::all(&plan).collect(), grouping, self.now);

        *warnings += usize::from(history.should_warn());
        let result = SyncResult::applied(&plan, WriteErrors::default());
        match status::changed(&self.set, &result, history.is_contested(), Timestamp::UNIX_EPOCH) {
            None => history.record_status(self.set.status.clone()),
            Some(desired) if history.may_write_status(&self.set.status, &desired, self.now) => {
                history.record_status_write(&self.set.status, desired.clone(), self.now);
                self.set.status = desired;
                self.writes.push(Write::Status);
            }
            Some(_) => {}
        }
    }

    /// Calls `step` once a second, and returns the writes that were made meanwhile.
    fn run(&mut self, seconds: u32, mut step: impl FnMut(&mut Self)) -> Vec<Write> {
        self.writes.clear();
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            step(self);
        }
        self.writes.clone()
    }

    fn says(&self, type_: &str) -> bool {
        condition::is_true(&self.set.status.conditions, type_)
    }
}

#[test]
fn two_releases_stop_writing_partitions_for_good_and_the_survivor_tidies_up() {
    for (shards, other_shards, union) in [
        (&["region=eu"][..], &["region=us"][..], 2),
        (&["region=eu", "region=us"], &["region=asia"], 3),
        (&["region=eu"], &[], 1),
    ] {
        let mut cluster = Cluster::new();
        let (mut first, mut second) = (cluster.release(shards), cluster.release(other_shards));
        let mut both = |cluster: &mut Cluster| {
            cluster.reconcile(&mut first);
            cluster.reconcile(&mut second);
        };
        cluster.run(20, &mut both);
        let later = cluster.run(3600, &mut both);
        assert!(later.len() <= 24 && later.iter().all(|write| *write == Write::Status), "{later:?}");
        assert!(cluster.says(CONTESTED));
        assert_eq!((cluster.partitions.len(), first.warnings, second.warnings), (union, 1, 1));

        cluster.run(17 * 60, |cluster| cluster.reconcile(&mut first));
        assert!(cluster.says("Ready") && !cluster.says(CONTESTED));
        assert_eq!((cluster.partitions.len(), first.history.requeue_after(cluster.now)), (shards.len(), None));
    }
}

#[test]
fn a_contested_status_is_written_once_in_five_minutes_and_holds_up_no_honest_change() {
    let mut cluster = Cluster::new();
    let mut release = cluster.release(&["region=eu"]);
    let mut fight = |cluster: &mut Cluster| {
        cluster.set.status.count = Some(7);
        cluster.reconcile(&mut release);
    };
    assert_eq!(cluster.run(10, &mut fight).len(), 1 + 5);
    assert_eq!(cluster.run(3600, &mut fight).len(), 12);
    assert!(release.warnings == 1 && release.history.requeue_after(cluster.now) <= Some(SLOWDOWN.max));

    release.grouping = grouping(&cluster.set, &["region=us"]);
    let writes = cluster.run(1, |cluster| cluster.reconcile(&mut release));
    assert!(matches!(writes[..], [Write::Create(_), Write::Delete(_)]), "{writes:?}");
}

#[test]
fn a_writer_that_wipes_the_status_and_the_partitions_is_answered_ever_more_slowly() {
    let mut cluster = Cluster::new();
    let mut release = cluster.release(&["region=eu"]);
    let mut fight = |cluster: &mut Cluster| {
        cluster.set.status = PartitionSetStatus::default();
        cluster.partitions.clear();
        cluster.reconcile(&mut release);
    };
    cluster.run(600, &mut fight);
    let later = cluster.run(3600, &mut fight).len();
    // Five minutes cost one create, the two statuses that go with it, and one repair of the status.
    assert!((12..=48).contains(&later), "{later} writes in an hour");
}

#[test]
fn flapping_shards_and_a_few_slips_of_the_hand_are_no_contest() {
    let mut cluster = Cluster::new();
    let mut release = cluster.release(&[]);
    for shards in [&["region=eu"][..], &["region=us", "region=asia"]].repeat(20) {
        release.grouping = grouping(&cluster.set, shards);
        cluster.reconcile(&mut release);
        assert_eq!(cluster.partitions.len(), shards.len());
    }
    for _ in 0..FREE_REPAIRS {
        cluster.partitions.clear();
        cluster.reconcile(&mut release);
        assert_eq!(cluster.partitions.len(), 2);
    }
    assert_eq!(release.warnings, 0);
}

#[test]
fn an_edit_or_a_new_uid_ends_a_contest() {
    let (histories, meta) = (Histories::default(), Cluster::new().set.meta);
    for later in [Meta { generation: 2, ..meta.clone() }, Meta { uid: "new".to_owned(), ..meta.clone() }] {
        histories.of(&meta).contested = true;
        assert!(histories.of(&meta).is_contested());
        assert!(!histories.of(&later).is_contested());
    }
}
