//! Reports how subscribers stand.

use std::{cmp::Reverse, time::SystemTime};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use reconcile_core::condition::ConditionStatus;

use super::{
    protocol::{SubscriberReport, SubscriberState},
    scope::{Member, Scope},
};
use crate::{
    api::{ChannelObject, Health, PullSubscriptionObject, is_ready},
    data::dispatch::Subscribers,
    model::{delivery::failing::Failing, storage::child::SubscriberNames},
    state::State,
};

/// How many subscribers the broker is asked about at once.
const CONCURRENCY: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Overview<'a> {
    pub state: &'a State,
    pub subscribers: &'a Subscribers,
}

impl Overview<'_> {
    /// The worst subscriber of every Channel, worst first.
    pub(super) async fn channels(self) -> Vec<SubscriberReport> {
        let badness = |report: &SubscriberReport| (report.state, report.backlog, report.parked);
        let worst = stream::iter(self.state.caches.channels.all()).map(async |channel| {
            let state = if is_ready(&channel.status.conditions) {
                SubscriberState::NoSubscriber
            } else {
                SubscriberState::NotReady
            };
            let (name, none) = (channel.meta.key().to_string(), Some(0));
            let empty = SubscriberReport { channel: name, state, backlog: none, parked: none, ..Default::default() };
            self.subscribers(&[Scope::of(self.state, channel)]).await.into_iter().max_by_key(badness).unwrap_or(empty)
        });
        let mut reports: Vec<_> = worst.buffer_unordered(CONCURRENCY).collect().await;
        reports.sort_by_cached_key(|report| (Reverse(badness(report)), report.channel.clone()));
        reports
    }

    pub(super) async fn subscribers(self, scopes: &[Scope]) -> Vec<SubscriberReport> {
        let all = scopes.iter().flat_map(|scope| scope.members.iter().map(|it| self.subscriber(&scope.channel, it)));
        stream::iter(all).buffered(CONCURRENCY).collect().await
    }

    async fn subscriber(self, channel: &ChannelObject, member: &Member) -> SubscriberReport {
        let (state, name) = (self.state, member.name.clone());
        let mut report = SubscriberReport { channel: channel.meta.key().to_string(), name, ..Default::default() };
        if let Some(subscription) = &member.subscription {
            report.backlog = state.broker.backlog(subscription).await;
            report.parked = state.parked_count(subscription).await;
            report.oldest = state.broker.oldest(subscription).await.and_then(timestamp);
        }
        if let Some(pull) = &member.pull {
            self.add_dispatch(&mut report, pull);
        }
        let status = channel.status.subscribers.iter().find(|status| status.uid == member.uid);
        if let Some(status) = status.filter(|status| status.ready != ConditionStatus::True) {
            (report.state, report.last_failure_time) = (SubscriberState::NotReady, None);
            report.last_failure = Some(status.message.clone());
        }
        report
    }

    /// Adds what this replica's dispatcher has seen, or else what another has reported.
    fn add_dispatch(self, report: &mut SubscriberReport, pull: &PullSubscriptionObject) {
        let (key, reported) = (pull.meta.key(), Failing::of(&pull.meta));
        report.oldest = report.oldest.into_iter().chain(self.subscribers.oldest(&key).and_then(timestamp)).min();
        report.dropped = self.state.drops.total(&SubscriberNames::of(&pull.meta));
        report.done = pull.status.done.clone();
        let is_paused = self.state.options_of(pull).paused == Some(true);
        report.state = match reported {
            _ if is_paused => SubscriberState::Paused,
            Some(_) => SubscriberState::Failing,
            None if report.parked > Some(0) || Health::of(&pull.status.conditions).all_delivered.is_err() => {
                SubscriberState::Incomplete
            }
            None => SubscriberState::Delivering,
        };
        (report.last_failure_time, report.last_failure) = match self.subscribers.last_failure(&key) {
            Some((time, cause)) => (timestamp(time), Some(cause)),
            None => (
                None,
                reported.map(|(Failing::Requests(cause) | Failing::Destination(cause) | Failing::Pulls(cause))| cause),
            ),
        };
    }
}

pub(super) fn timestamp(time: SystemTime) -> Option<Timestamp> {
    time.try_into().ok()
}
