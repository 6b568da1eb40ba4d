//! Where a subscriber's events come from, and how many of them must give way in a full channel. All of it is pure.

use super::{options::Options, target::Settings};
use crate::{
    api::{PullSubscriptionObject, PullSubscriptionSpec, SubscriberOptions, WhenFull},
    model::storage::{
        broker::{BrokerKind, BrokerSubscription, SubscriptionSettings},
        placement::BrokerObject,
    },
};

/// Each round of shedding takes one in this many of the subscriber's events.
const SHED_ONE_IN: u64 = 5;

/// What is needed to read a subscriber's events. It is known even while none can be sent, so that they can be shed.
#[derive(Debug, PartialEq)]
pub(crate) struct Source {
    pub subscription: BrokerSubscription,
    pub settings: SubscriptionSettings,
    pub options: Options,
}

impl Source {
    pub(crate) fn of(pull: &PullSubscriptionObject, broker: BrokerKind, defaults: &SubscriberOptions) -> Option<Self> {
        let spec = pull.spec.as_ref().ok()?;
        let settings = Settings::of(spec, broker, defaults).or_else(|_| {
            // A mistake elsewhere in the spec must not keep the subscriber from giving way.
            let SubscriberOptions { when_full, ordered, park, .. } = spec.options_over(defaults);
            let options = SubscriberOptions { when_full, ordered, park, ..SubscriberOptions::default() };
            let (ordering_key, mode) = (spec.ordering_key.clone(), spec.mode);
            Settings::of(&PullSubscriptionSpec { ordering_key, mode, ..Default::default() }, broker, &options)
        });
        let Settings { subscription: settings, options, .. } = settings.ok()?;
        Some(Self { subscription: pull.provisioned(broker)?, settings, options })
    }
}

/// How many events a subscriber with this `backlog` sheds in one round, given the backlogs of its channel's others.
///
/// An event takes space until the last subscriber has it. So only the largest backlog frees any, and only down to the
/// size of one that will never give way.
pub(crate) fn events_to_shed(backlog: u64, others: &[(u64, WhenFull)]) -> u64 {
    let most = |&(other, when_full): &(u64, WhenFull)| match when_full {
        WhenFull::Shed if other <= backlog => backlog,
        _ => backlog.saturating_sub(other),
    };
    others.iter().map(most).fold(backlog.div_ceil(SHED_ONE_IN), u64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_who_holds_the_space_sheds() {
        let cases = [
            ((0, WhenFull::Block), 20),
            ((95, WhenFull::Block), 5),
            ((100, WhenFull::Block), 0),
            ((500, WhenFull::Block), 0),
            ((100, WhenFull::Shed), 20),
            ((101, WhenFull::Shed), 0),
        ];
        for (other, shed) in cases {
            assert_eq!(events_to_shed(100, &[(0, WhenFull::Shed), other]), shed, "{other:?}");
        }
    }
}
