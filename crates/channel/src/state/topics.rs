//! What this replica has found out about each topic on the broker.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::{Health, NotReady},
    model::{
        rate_limit::RateLimit,
        storage::broker::{BrokerError, TopicName, Usage},
    },
};

/// A topic counts as full from the first of these percentages, until it is below the second.
const FULL: (u8, u8) = (95, 90);
/// The same for a topic that is filling up. One with a replay window keeps up to three quarters without any backlog.
const FILLING: (u8, u8) = (50, 45);
const FILLING_WITH_WINDOW: (u8, u8) = (85, 80);
/// How long after refusing an event a topic counts as full, whatever it holds. A broker's total limit can cause that.
const FULL_AFTER_REFUSAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct TopicStates(Mutex<HashMap<TopicName, Arc<TopicState>>>);

impl TopicStates {
    pub(crate) fn get(&self, topic: &TopicName) -> Arc<TopicState> {
        Arc::clone(self.0.lock().entry(topic.clone()).or_default())
    }

    /// Forgets the topics that no route and no subscriber holds.
    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|_, state| Arc::strong_count(state) > 1);
    }
}

#[derive(Default)]
pub(crate) struct TopicState {
    /// Whether the topic is known to have all its subscriptions.
    pub subscription_check: SubscriptionCheck,
    /// Limits the log lines, and the reports to the leader, about events that cannot be stored.
    pub log_limit: RateLimit,
    /// Limits the log lines about events that have no subscriber.
    pub discard_log_limit: RateLimit,
    /// Who holds its space, and when the broker was asked.
    pub(super) space_holder: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
    fullness: Mutex<Fullness>,
}

#[derive(Default)]
struct Fullness {
    level: Option<Level>,
    refused_at: Option<Instant>,
}

/// How full a topic is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Low,
    Filling,
    Full,
}

impl Level {
    /// The conditions of a topic at this level, whose space `holder` holds.
    pub(crate) fn health(self, holder: Option<&str>) -> Health {
        let held = holder.map(|holder| format!("; {holder} holds the space")).unwrap_or_default();
        let mut health = Health::default();
        if self >= Self::Filling {
            let message = format!("the channel is over half full, and refuses events once it is full{held}");
            health.has_space = Err(NotReady::blocked("ChannelFillingUp", message));
        }
        if self == Self::Full {
            let message = format!("the channel is full, and refuses events until some are delivered{held}");
            health.delivering = Err(NotReady::blocked("ChannelFull", message));
        }
        health
    }
}

impl TopicState {
    /// `None` until this process has looked.
    pub(crate) fn level(&self) -> Option<Level> {
        self.fullness.lock().level
    }

    pub(crate) fn has_just_refused(&self) -> bool {
        self.fullness.lock().refused_at.is_some_and(|at| at.elapsed() < FULL_AFTER_REFUSAL)
    }

    /// Notes that the topic had no space for an event, and returns whether that is news.
    pub(crate) fn note_refusal(&self) -> bool {
        let mut fullness = self.fullness.lock();
        fullness.refused_at = Some(Instant::now());
        fullness.level.replace(Level::Full) != Some(Level::Full)
    }

    /// Notes how much the topic holds, and returns its level.
    pub(crate) fn note_usage(&self, usage: Usage, has_window: bool) -> Level {
        let is_at = |level, (enter, leave)| usage.reaches(if self.level() >= Some(level) { leave } else { enter });
        let level = if is_at(Level::Full, FULL) || self.has_just_refused() {
            Level::Full
        } else if is_at(Level::Filling, if has_window { FILLING_WITH_WINDOW } else { FILLING }) {
            Level::Filling
        } else {
            Level::Low
        };
        *self.fullness.lock().level.insert(level)
    }
}

/// A topic that lacks a subscription would lose the events that it takes, so the ingress checks that it has them all:
/// before the first event, and again after any sign that one is missing.
#[derive(Default)]
pub(crate) struct SubscriptionCheck {
    /// Counts the signs that a subscription is missing. Each outdates the checks that began before it.
    generation: AtomicU64,
    /// The first generation that no successful check covers.
    unchecked_from: AtomicU64,
    /// How often the whole topic has been reported missing.
    losses: AtomicU64,
    /// When the last failed check began, and its error. The lock is held during a check.
    failure: tokio::sync::Mutex<Option<(Instant, BrokerError)>>,
}

impl SubscriptionCheck {
    /// Has the next event wait for a check.
    pub(crate) fn invalidate(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    /// As [`Self::invalidate`], for a topic that is about to be made again.
    pub(crate) fn note_loss(&self) {
        self.losses.fetch_add(1, Relaxed);
        self.invalidate();
    }

    /// A number that changes with each [`Self::note_loss`].
    pub(crate) fn losses(&self) -> u64 {
        self.losses.load(Relaxed)
    }

    pub(crate) fn is_known(&self) -> bool {
        self.unchecked_from.load(Relaxed) > self.generation.load(Relaxed)
    }

    /// Runs `check` unless the answer is known. Callers that arrive together share one run.
    pub(crate) async fn check(&self, check: impl Future<Output = Result<(), BrokerError>>) -> Result<(), BrokerError> {
        let arrived = Instant::now();
        let mut failure = self.failure.lock().await;
        if self.is_known() {
            return Ok(());
        }
        if let Some((started, error)) = &*failure
            && *started > arrived
        {
            return Err(error.clone());
        }
        let (started, generation) = (Instant::now(), self.generation.load(Relaxed));
        check.await.inspect_err(|error| *failure = Some((started, error.clone())))?;
        self.unchecked_from.store(generation + 1, Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn a_check_holds_until_the_next_doubt_even_one_that_arises_during_it() {
        let subscription_check = SubscriptionCheck::default();
        assert!(
            subscription_check.check(ready(Err(BrokerError::SubscriptionMissing))).await.is_err()
                && !subscription_check.is_known()
        );
        assert!(subscription_check.check(ready(Ok(()))).await.is_ok() && subscription_check.is_known());

        subscription_check.note_loss();
        let doubted_meanwhile = async {
            subscription_check.invalidate();
            Ok(())
        };
        subscription_check.check(doubted_meanwhile).await.unwrap();
        assert!(!subscription_check.is_known());
    }

    #[test]
    fn a_topic_near_its_limit_does_not_flap() {
        let state = TopicState::default();
        let seen = [49, 50, 46, 44, 94, 95, 91, 89, 94].map(|used| state.note_usage(Usage { used, limit: 100 }, false));
        let (low, filling, full) = (Level::Low, Level::Filling, Level::Full);
        assert_eq!(seen, [low, filling, filling, low, filling, full, full, filling, filling]);
        assert_eq!([state.note_refusal(), state.note_refusal()], [true, false]);
        assert_eq!(state.note_usage(Usage { used: 1, limit: 100 }, false), full);
    }
}
