//! Counts the accepted events that were given up, whichever plane gave them up.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use reconcile_core::{Key, runtime::Metrics};
use tokio::time::Instant;
use tracing::warn;

use super::{caches::Caches, labels::SharedLabels};
use crate::model::storage::child::SubscriberNames;

/// How long a count outlives its subscriber, so that it is scraped.
const KEPT_FOR: Duration = Duration::from_mins(10);

/// Why an accepted event was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    /// The answer was one that a retry would not change.
    Rejected,
    /// The last retry failed.
    Exhausted,
    /// Its retention ended.
    Expired,
    /// The broker's message was no event.
    Undecodable,
    /// Its subscriber or its topic was removed.
    Unsubscribed,
    /// It was shed to make space in a full channel.
    Overflow,
    /// It had been passed from channel to channel too often.
    Loop,
    /// Its subscriber's filters could not be evaluated for it.
    Filter,
    /// The option `discardBefore` asked for it.
    Discarded,
}

impl DropReason {
    /// The reasons whose series exist from the start. The others appear with their first drop.
    const INITIAL: [Self; 4] = [Self::Rejected, Self::Exhausted, Self::Expired, Self::Undecodable];
    const LATER: [Self; 5] = [Self::Unsubscribed, Self::Overflow, Self::Loop, Self::Filter, Self::Discarded];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Exhausted => "exhausted",
            Self::Expired => "expired",
            Self::Undecodable => "undecodable",
            Self::Unsubscribed => "unsubscribed",
            Self::Overflow => "overflow",
            Self::Loop => "loop",
            Self::Filter => "filter",
            Self::Discarded => "discarded",
        }
    }
}

/// The labels of a subscriber, and that of a reason.
type Series = (SharedLabels, [(&'static str, &'static str); 1]);

pub(crate) struct Drops {
    dropped: Family<Series, Counter>,
    /// The subscribers that have gone and left a count, each with the time of that.
    retired: Mutex<HashMap<SubscriberNames, Instant>>,
}

impl Drops {
    pub(crate) fn register(registry: &Metrics) -> Self {
        let dropped =
            registry.register("channel_events_dropped", "Accepted events that were given up", Family::default());
        Self { dropped, retired: Mutex::default() }
    }

    /// Starts a subscriber's series at zero.
    pub(crate) fn start(&self, names: &SubscriberNames) {
        for reason in DropReason::INITIAL {
            self.count(names, reason, 0);
        }
    }

    pub(crate) fn count(&self, names: &SubscriberNames, reason: DropReason, events: u64) {
        self.dropped.get_or_create(&labels(names, reason)).inc_by(events);
    }

    /// How many of a subscriber's events this process has dropped.
    pub(crate) fn total(&self, names: &SubscriberNames) -> u64 {
        all_series(names).filter_map(|series| self.dropped.get(&series).map(|counter| counter.get())).sum()
    }

    /// Counts and logs a whole backlog that was deleted.
    pub(crate) fn discard(&self, names: &SubscriberNames, events: u64) {
        if events > 0 {
            let (SubscriberNames { namespace, channel, subscription, subscriber }, reason) =
                (names, DropReason::Unsubscribed);
            warn!(namespace, channel, subscription, subscriber, events, reason = reason.name(), "dropped a backlog");
            self.count(names, reason, events);
            self.retired.lock().insert(names.clone(), Instant::now());
        }
    }

    /// Ends the series of a subscriber that has gone. Those that are not zero stay until [`Self::sweep`] takes them.
    pub(crate) fn retire(&self, names: &SubscriberNames) {
        for series in all_series(names) {
            if self.dropped.get(&series).is_some_and(|counter| counter.get() > 0) {
                self.retired.lock().insert(names.clone(), Instant::now());
            } else {
                self.dropped.remove(&series);
            }
        }
    }

    /// Removes the counts of subscribers that have been gone for a while.
    pub(crate) fn sweep(&self, caches: &Caches) {
        let old: Vec<_> = self.retired.lock().extract_if(|_, since| since.elapsed() >= KEPT_FOR).collect();
        for (names, _) in old {
            let pull = caches.pull_subscriptions.get(&Key::namespaced(&names.namespace, &names.subscription));
            if pull.is_none_or(|pull| pull.meta.is_terminating() || SubscriberNames::of(&pull.meta) != names) {
                for series in all_series(&names) {
                    self.dropped.remove(&series);
                }
            }
        }
    }
}

fn all_series(names: &SubscriberNames) -> impl Iterator<Item = Series> {
    DropReason::INITIAL.into_iter().chain(DropReason::LATER).map(|reason| labels(names, reason))
}

fn labels(names: &SubscriberNames, reason: DropReason) -> Series {
    (names.labels().into(), [("reason", reason.name())])
}
