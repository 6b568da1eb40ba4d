//! What a subscriber's driver goes by.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    api::WhenFull,
    model::{
        delivery::{
            scheduler::{Input, Rules, Sequence},
            source::Source,
            target::Target,
        },
        event::order::Order,
    },
};

/// The latest plan, once there is one. It closes when the subscriber must end.
pub(super) type Plans = watch::Receiver<Option<Arc<Plan>>>;

#[derive(PartialEq)]
pub(super) struct Plan {
    pub source: Arc<Source>,
    /// `None` while events must wait.
    pub target: Option<Arc<Target>>,
}

impl Plan {
    /// Tells the scheduler of this plan, which follows `old`.
    pub(super) fn as_edit(&self, old: Option<&Self>, shed_after: Duration) -> Input {
        let (Source { settings, options, .. }, target) = (&*self.source, self.target.as_deref());
        let rules = Rules {
            can_send: target.is_some(),
            policy: target.map(|target| target.settings.policy).unwrap_or_default(),
            retention: settings.retention,
            max_concurrency: options.max_concurrency,
            max_rate: options.max_rate,
            sequence: match options.order {
                None => Sequence::Free,
                Some(Order::ByAttribute(_)) => Sequence::ByKey,
                Some(Order::Total) => Sequence::Total,
            },
            retry_client_errors: options.retry_client_errors,
            park: options.park,
            has_reply_url: target.is_some_and(|target| target.transformer.is_some()),
            has_dead_letter_sink: target.is_some_and(|target| target.dead_letter_sink.is_some()),
            is_subscriber_a_channel: target.is_some_and(|target| target.is_subscriber_a_channel),
            is_replayed: target.is_some() && options.replay_from.is_some() && options.only.is_empty(),
            shed_after: (options.when_full == WhenFull::Shed).then_some(shed_after),
        };
        let old_endpoints = old.and_then(|old| old.target.as_deref()).map(Target::endpoints);
        Input::Edited {
            rules,
            has_new_filters: old.is_some_and(|old| old.source.options.filters != options.filters),
            has_new_destinations: target.is_some_and(|target| Some(target.endpoints()) != old_endpoints),
        }
    }
}
