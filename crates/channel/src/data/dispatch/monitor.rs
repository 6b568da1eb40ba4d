//! Looks after a subscriber that is failing: probes it, and sheds its events from a full channel.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    limits::LARGE_EVENT_BYTES,
    report::Reporter,
    subscriber::{Subscriber, Targets},
    waiting::Stage,
};
use crate::{
    api::{PullSubscriptionObject, WhenFull, is_ready},
    model::{
        delivery::{failing::Failing, target::Target},
        storage::broker::TopicName,
    },
};

const TICK: Duration = Duration::from_millis(250);
/// The rate of all probes with large events together, which is about 2 MiB a second.
const TIME_FOR_EACH_KIB: Duration = Duration::from_micros(500);
/// Each round of shedding takes one in this many of the subscriber's events.
const SHED_ONE_IN: u64 = 5;

pub(super) struct Monitor<'a> {
    subscriber: &'a Subscriber,
    targets: Targets,
    /// The time from which the wait for the next probe counts.
    probed: Instant,
}

impl<'a> Monitor<'a> {
    pub(super) fn new(subscriber: &'a Subscriber, targets: Targets) -> Self {
        Self { subscriber, targets, probed: Instant::now() }
    }

    /// Sleeps while all is well, and otherwise works in rounds. Reports are made beside them, so that a slow API server
    /// delays no probe.
    pub(super) async fn run(mut self) -> Infallible {
        let mut reporter = Reporter::new(self.subscriber);
        loop {
            self.subscriber.trouble.notified().await;
            Box::pin(async {
                tokio::select! {
                    () = self.work_until_well() => {}
                    never = reporter.run() => match never {},
                }
            })
            .await;
        }
    }

    async fn work_until_well(&mut self) {
        while self.is_in_trouble() {
            self.probe();
            let target = self.targets.borrow().clone();
            let events = match &target {
                Some(target) => self.events_to_shed(target).await,
                None => 0,
            };
            self.subscriber.waiting.shed(events);
            sleep(TICK).await;
        }
        self.subscriber.waiting.shed(0);
    }

    fn is_in_trouble(&self) -> bool {
        let subscriber = self.subscriber;
        let pull = subscriber.state().caches.pull_subscriptions.get(&subscriber.key);
        pull.is_some_and(|pull| Failing::of(&pull.meta).is_some())
            || subscriber.reading.lock().refused.is_some()
            || Stage::ALL.into_iter().any(|stage| subscriber.limiter(stage).failure_lasting(Duration::ZERO).is_some())
    }

    fn probe(&mut self) {
        let (now, last) = (Instant::now(), self.probed);
        for stage in Stage::ALL {
            let limiter = self.subscriber.limiter(stage);
            // The limit changes with time too, as a destination that keeps failing comes to count as down.
            limiter.resize(0);
            if limiter.flow().probe_interval(now).is_some_and(|interval| now - last >= interval) {
                self.probed = match self.subscriber.waiting.wake_one(stage) {
                    Some(size) if size > LARGE_EVENT_BYTES => self.charge_large_probe(size, now),
                    _ => now,
                };
            }
        }
    }

    /// Returns when a probe of this size is paid for. Each is read from the broker again, so they share one rate.
    fn charge_large_probe(&self, size: usize, now: Instant) -> Instant {
        let mut until = self.subscriber.dispatch.large_probes_until.lock();
        *until = now.max(*until) + TIME_FOR_EACH_KIB.saturating_mul(u32::try_from(size >> 10).unwrap_or(u32::MAX));
        *until
    }

    async fn events_to_shed(&self, target: &Target) -> usize {
        let (state, subscription) = (self.subscriber.state(), &target.subscription);
        let has_failed =
            |stage| self.subscriber.limiter(stage).failure_lasting(self.subscriber.dispatch.shed_after).is_some();
        let topic = TopicName::from(&subscription.topic);
        let is_healthy_other = |pull: &PullSubscriptionObject| {
            pull.meta.name != self.subscriber.key.name
                && is_ready(&pull.status.conditions)
                && Failing::of(&pull.meta).is_none()
        };
        let may_shed = target.settings.options.when_full == WhenFull::Shed
            && (has_failed(Stage::Subscriber) || has_failed(Stage::Reply))
            && state.caches.pull_subscriptions_by_topic.any(&topic, is_healthy_other);
        if !may_shed || !state.is_short_of_space(&subscription.topic).await {
            return 0;
        }
        let backlog = state.broker.backlog(subscription).await.unwrap_or_default();
        usize::try_from(backlog.div_ceil(SHED_ONE_IN)).unwrap_or(usize::MAX)
    }
}
