//! Runs the scheduler against a model of a broker, a clock and a subscriber, from a seed.
//!
//! Each run picks its rules at random, then suffers random faults, and must deliver all that it can once they stop.
//! `SIMULATION_SEEDS=7..8` repeats one run, and `SIMULATION_SEEDS=0..1000000` makes a long search.

mod checks;
mod passes;
mod world;

use std::{num::NonZeroU32, ops::Range, panic::catch_unwind, time::Duration};

use serde_json::json;

use self::world::{Parked, World};
use super::{Job, Origin, Outcome, Refusal, Rules, Sequence};
use crate::{
    api::fixture,
    model::{
        delivery::{budget::Purpose, flow::Signal, retry::RetryPolicy},
        event::filter::Verdict::{Fails, Undecided},
    },
};

const SECOND: Duration = Duration::from_secs(1);
const WEEK: Duration = Duration::from_hours(7 * 24);

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return 0..2000 };
    let (first, end) = text.split_once("..").expect("SIMULATION_SEEDS must be a range, such as 7..8");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_event_is_accounted_for_in_order_and_within_the_budget() {
    let failed: Vec<_> = seeds().filter(|&seed| catch_unwind(|| run(seed)).is_err()).take(10).collect();
    assert!(failed.is_empty(), "the runs with these seeds failed: {failed:?}");
}

/// A discard dropped an event that was parked as its pass began, and the later events of its key stayed parked.
#[test]
fn the_seed_that_a_long_search_found_passes() {
    run(161_343);
}

fn run(seed: u64) {
    let mut world = World::new(seed);
    world.pick_rules();
    for _ in 0..world.random.usize(50..400) {
        world.suffer();
        world.check_sum_and_budget();
    }
    world.hog(false);
    world.expect_to_discard();
    if world.rules.shed_after.is_some() && world.random.bool() {
        world.expect_to_give_way();
    }
    world.expect_to_recover();
    world.expect_its_floor();
}

impl World {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn pick_rules(&mut self) {
        self.rules = Rules {
            sequence: self.pick(&[Sequence::Free, Sequence::ByKey, Sequence::ByKey, Sequence::Total]),
            retention: self.pick(&[SECOND * 30, WEEK, WEEK]),
            park: self.pick(&[true, true, false]),
            has_dead_letter_sink: self.pick(&[true, false, false]),
            has_reply_url: self.random.bool(),
            is_subscriber_a_channel: self.random.bool(),
            shed_after: self.pick(&[None, Some(SECOND * 2)]),
            ..Rules::default()
        };
        self.has_loops = self.pick(&[true, false, false]);
        self.pick_edit();
    }

    fn pick_edit(&mut self) {
        let (retry, delay) = (self.pick(&[None, Some(0), Some(2)]), self.pick(&["PT0.1S", "PT1S", "PT1M"]));
        let delivery = fixture(&json!({ "retry": retry, "backoffDelay": delay, "retryAfterMax": "PT10S" }));
        self.rules = Rules {
            can_send: self.pick(&[true, true, true, false]),
            policy: RetryPolicy::of(Some(&delivery)).unwrap(),
            max_concurrency: self.pick(&[1, 3, 64]),
            max_rate: NonZeroU32::new(self.pick(&[0, 0, 5])),
            retry_client_errors: self.pick(&[true, false, false]),
            ..self.rules
        };
        let excluded = self.pick(&[None, None, Some((0, Fails)), Some((1, Fails)), Some((0, Undecided))]);
        self.edit(excluded);
    }

    /// Lets one thing happen.
    fn suffer(&mut self) {
        match self.random.u8(..100) {
            0..15 => self.publish(),
            15..45 => {
                let origin = self.pick(&[Origin::Channel, Origin::Parked]);
                self.read(origin);
            }
            45..75 => {
                let running = self.running();
                if let Some(&(id, job)) = self.random.choice(&running) {
                    let outcome = self.pick_outcome(job);
                    self.end_job(id, outcome);
                }
            }
            75..85 => {
                let millis = self.pick(&[10, 100, 1000, 5000, 60_000]);
                self.wait(Duration::from_millis(millis));
            }
            85..88 => {
                let count = self.pick(&[0, 1, 5]);
                self.answer_space_check(count);
            }
            88..91 => self.pick_edit(),
            91..93 => drop(self.advance_pass() | self.advance_discard()),
            93 => {
                let only = self.pick(&[None, None, Some(2), Some(3)]);
                self.ask_for_redrive(only);
            }
            94 => self.parking_room = self.pick(&[0, 3, usize::MAX]),
            95 => self.crash(),
            96 => self.lose_receiver(),
            97 => {
                let is_hogged = self.random.bool();
                self.hog(is_hogged);
            }
            _ => match self.random.u8(..8) {
                0 => self.step_clock(),
                1 => self.replay(),
                2 => self.change_way_out(),
                3..6 => {
                    let only = self.pick(&[None, Some(0), Some(2)]);
                    self.ask_for_discard(only);
                }
                _ => {}
            },
        }
    }

    fn pick_outcome(&mut self, job: Job) -> Outcome {
        let failed = |retry, retry_after| Outcome::Failed(Refusal { retry, retry_after, is_forbidden: false });
        match self.random.u8(..12) {
            0 => Outcome::Postponed(SECOND),
            _ if job.stage().is_none() => Outcome::Succeeded,
            1 | 2 => failed(None, None),
            3 => failed(Some(Signal::Failed), None),
            4 | 5 => failed(Some(Signal::Overloaded), None),
            6 => failed(Some(Signal::Throttled), Some(SECOND * 5)),
            7 | 8 if job == Job::Deliver && self.rules.has_reply_url => Outcome::Replied,
            _ => Outcome::Succeeded,
        }
    }

    /// Does all that can be done, while the jobs that `hang` get no answer, until `is_done`. Time passes only up to
    /// the scheduler's own deadline, so a wake-up that it has forgotten ends the run.
    fn settle(&mut self, hang: impl Fn(Job) -> bool, is_full: bool, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..20_000 {
            if is_done(self) {
                return;
            }
            let answerable = self.running().into_iter().find(|&(id, job)| !hang(job) || self.leases[&id].is_cancelled);
            if let Some((id, _)) = answerable {
                self.end_job(id, Outcome::Succeeded);
            } else if !(self.read(Origin::Parked)
                || self.advance_pass()
                || self.read(Origin::Channel)
                || self.advance_discard()
                || self.answer_space_check(if is_full { self.channel.len() } else { 0 }))
            {
                let deadline = self.scheduler.next_deadline().expect("events are left, and nothing will wake them");
                self.wait(deadline.saturating_duration_since(self.now.instant));
            }
            self.check_sum_and_budget();
        }
        let held: Vec<_> =
            self.scheduler.entries.values().map(|it| (it.arrival.origin, it.state, it.is_shed)).collect();
        panic!("it never came to rest, under {:?} and holding {held:?}", self.rules);
    }

    /// A discard of all events ends though the subscriber is paused.
    fn expect_to_discard(&mut self) {
        if self.random.u8(..8) == 0 && !self.has_clock_stepped {
            self.rules.can_send = false;
            self.edit(self.excluded);
            self.ask_for_discard(None);
            self.settle(|_| false, false, |world| !world.is_discarding());
            assert!(self.channel.is_empty() && self.parked.is_empty());
        }
    }

    /// A subscriber that is paused or hangs gives up all its space.
    fn expect_to_give_way(&mut self) {
        self.abandon_pass();
        self.settle(|job| matches!(job, Job::Deliver | Job::Reply), true, |world| world.channel.is_empty());
    }

    fn expect_to_recover(&mut self) {
        self.rules.can_send = true;
        self.edit(None);
        // A mended subscriber gets its events even while none can be parked, unless they can only be parked.
        if self.rules.sequence != Sequence::ByKey && self.rules.retention == WEEK && !self.has_loops {
            self.parking_room = 0;
            self.settle(|_| false, false, |world| world.channel.is_empty());
        }
        self.parking_room = usize::MAX;
        self.settle(|_| false, false, |world| world.channel.is_empty() && !world.is_redriving());

        let is_free = |parked: &&Parked| {
            let key = self.events[parked.number].key;
            parked.is_behind
                && !self.parked.iter().any(|it| it.number < parked.number && self.events[it.number].key == key)
        };
        let stranded = self.parked.iter().filter(is_free).filter(|parked| !parked.was_held_back).count();
        assert!(stranded == 0 || self.may_have_gaps, "{stranded} events stayed parked behind nothing");

        // A redrive needs no room, and leaves only what can never be sent.
        (self.parking_room, self.rules.max_rate) = (0, None);
        self.edit(None);
        self.ask_for_redrive(None);
        self.settle(|_| false, false, |world| !world.is_redriving());
        assert!(self.has_loops || self.parked.is_empty(), "{} events stayed parked", self.parked.len());
        assert_eq!([Purpose::Sending, Purpose::Waiting].map(|purpose| self.scheduler.account.used(purpose)), [0, 0]);
        assert!(self.scheduler.keys.is_empty() && self.scheduler.queues.iter().all(|queue| queue.retrying == 0));
    }

    /// A small event passes while another namespace holds all the memory that is shared.
    fn expect_its_floor(&mut self) {
        self.parking_room = usize::MAX;
        self.hog(true);
        self.publish();
        self.events.last_mut().unwrap().size = 1000;
        self.settle(|_| false, false, |world| world.channel.is_empty());
    }
}
