//! Tells the leader, through an annotation, when a subscriber's events stop and start flowing.

use std::{convert::Infallible, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::subscriber::Subscriber;
use crate::{
    api::PullSubscriptionObject,
    model::delivery::{
        failing::{self, Failing},
        scheduler::Stage,
    },
};

const TICK: Duration = Duration::from_secs(1);
/// How long a failure must last to be reported, and how long a refused receiver must stay open to count as working.
const REPORT_AFTER: Duration = Duration::from_secs(5);
/// The least time between two reports, so that replicas which disagree do not keep the API server busy.
const REPORT_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Reporter<'a> {
    subscriber: &'a Subscriber,
    reported: Option<Instant>,
    /// When the report that the PullSubscription now carries, from whichever replica, was first seen.
    report_seen: Option<Instant>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(subscriber: &'a Subscriber) -> Self {
        Self { subscriber, reported: None, report_seen: None }
    }

    /// Sleeps while all is well, and otherwise looks once a second.
    pub(super) async fn run(mut self) -> Infallible {
        let subscriber = self.subscriber;
        loop {
            subscriber.wake_reporter.notified().await;
            self.report_seen = None;
            while let Some(pull) = subscriber.state().caches.pull_subscriptions.get(&subscriber.key)
                && self.is_in_trouble(&pull)
            {
                Box::pin(self.report(&pull)).await;
                drop(pull);
                sleep(TICK).await;
            }
        }
    }

    fn is_in_trouble(&self, pull: &PullSubscriptionObject) -> bool {
        Failing::of(&pull.meta).is_some()
            || self.subscriber.trouble.lock().refused.is_some()
            || Stage::ALL.into_iter().any(|stage| self.failing_for(stage).is_some())
    }

    fn failing_for(&self, stage: Stage) -> Option<Duration> {
        self.subscriber.scheduler.lock().destination(stage).failing_for(Instant::now())
    }

    /// Sets the annotation when this replica finds a failure that nobody has reported, and removes it on a recovery.
    async fn report(&mut self, pull: &PullSubscriptionObject) {
        let (now, found) = (Instant::now(), self.failing());
        match (Failing::of(&pull.meta), found) {
            (None, Some(failing)) if self.reported.is_none_or(|at| now - at >= REPORT_PAUSE) => {
                if self.annotate(pull, Some(&failing)).await {
                    (self.reported, self.report_seen) = (Some(now), Some(now));
                }
            }
            (None, _) => self.report_seen = None,
            (Some(reported), found) => {
                let seen = *self.report_seen.get_or_insert(now);
                if found.is_none() && self.has_recovered(&reported, seen) {
                    self.annotate(pull, None).await;
                }
            }
        }
    }

    /// What has kept failing on this replica.
    fn failing(&self) -> Option<Failing> {
        let subscriber = self.subscriber;
        let mut trouble = subscriber.trouble.lock();
        if trouble.opened.is_some_and(|opened| opened.elapsed() >= REPORT_AFTER) {
            trouble.refused = None;
        }
        if let Some((since, cause)) = &trouble.refused
            && since.elapsed() >= REPORT_AFTER
        {
            return Some(Failing::Pulls(cause.clone()));
        }
        let duration = REPORT_AFTER.min(subscriber.dispatch.shed_after);
        Stage::ALL.into_iter().find_map(|stage| {
            let cause = (self.failing_for(stage)? >= duration).then_some(&trouble.causes[stage as usize])?;
            let destination = match stage {
                Stage::Subscriber => "the subscriber",
                Stage::Reply => "the reply URL",
                Stage::DeadLetter => "the dead-letter sink",
            };
            if trouble.is_forbidden {
                return Some(Failing::Destination(format!("cannot deliver to {destination}: {cause}")));
            }
            Some(Failing::Requests(format!("every request to {destination} fails: {cause}")))
        })
    }

    fn has_recovered(&self, reported: &Failing, seen: Instant) -> bool {
        match reported {
            Failing::Pulls(_) => {
                self.subscriber.trouble.lock().opened.is_some_and(|opened| opened.elapsed() >= REPORT_AFTER)
            }
            Failing::Requests(_) | Failing::Destination(_) => {
                Stage::ALL.into_iter().filter(|&stage| stage != Stage::DeadLetter).any(|stage| {
                    self.subscriber
                        .scheduler
                        .lock()
                        .destination(stage)
                        .flow
                        .last_success()
                        .is_some_and(|success| success + REPORT_AFTER > seen)
                })
            }
        }
    }

    /// Returns whether the write was made. If it was not, the next round tries again.
    async fn annotate(&self, pull: &PullSubscriptionObject, failing: Option<&Failing>) -> bool {
        let value = failing.map(|failing| json!(failing).to_string());
        let patch = json!({ "metadata": { "annotations": { failing::ANNOTATION: value } } });
        let written = self.subscriber.state().caches.pull_subscriptions.patch(&pull.meta, patch);
        written.await.is_ok()
    }
}
