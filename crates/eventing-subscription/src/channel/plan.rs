//! Which channel carries a topic, and which can go.

use std::{borrow::Borrow, cmp::Ordering};

use reconcile_core::Meta;

use crate::{api::knative::Channel, marks};

/// Who needs a channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    /// It carries a topic that an activated Subscription asks for.
    pub(super) wanted: bool,
    /// A Knative Subscription names it, be it ours or a stranger's.
    pub(super) subscribed: bool,
}

/// Readiness plays no part, so a broken channel is collected like any other.
pub(super) fn is_garbage(channel: &Meta, demand: Demand) -> bool {
    marks::is_managed(channel) && !channel.is_terminating() && !demand.wanted && !demand.subscribed
}

/// Picks among the channels that are labelled with one topic. The reconciler and every replica's
/// publisher must agree, and a newcomer must not displace the channel in use.
pub(crate) fn choose<C: Borrow<Channel>>(candidates: impl IntoIterator<Item = C>) -> Option<C> {
    candidates.into_iter().min_by(|one, other| precedence(&one.borrow().meta, &other.borrow().meta))
}

fn precedence(one: &Meta, other: &Meta) -> Ordering {
    let rank = |meta: &Meta| (meta.is_terminating(), !marks::is_managed(meta), meta.creation_timestamp.clone());
    rank(one).cmp(&rank(other)).then_with(|| one.name.cmp(&other.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{channel, kyma_channel, time};

    const NOBODY: Demand = Demand { wanted: false, subscribed: false };

    #[test]
    fn a_channel_of_ours_that_nobody_wants_is_collected_whether_ready_or_not() {
        let mut channel = channel();
        assert!(is_garbage(&channel.meta, NOBODY));
        channel.meta.deletion_timestamp = Some(time(1));
        assert!(!is_garbage(&channel.meta, NOBODY), "it is deleted only once");
    }

    #[test]
    fn a_channel_is_spared_while_a_subscription_wants_it_or_a_stranger_subscribes() {
        assert!(!is_garbage(&channel().meta, Demand { wanted: true, ..NOBODY }));
        assert!(!is_garbage(&channel().meta, Demand { subscribed: true, ..NOBODY }));
    }

    #[test]
    fn a_channel_that_we_neither_made_nor_adopted_is_never_collected() {
        assert!(!is_garbage(&kyma_channel("ordercrea-x7k2p").meta, NOBODY));
    }

    #[test]
    fn the_channel_in_use_comes_first_then_the_oldest_and_last_one_that_is_going() {
        let created = |mut channel: Channel, second| {
            channel.meta.creation_timestamp = Some(time(second));
            channel
        };
        let mut going = created(channel(), 0);
        going.meta.deletion_timestamp = Some(time(9));
        let ranked = [
            created(channel(), 5),
            created(kyma_channel("z"), 1),
            created(kyma_channel("a"), 2),
            created(kyma_channel("b"), 2),
            going,
        ];
        for best in 0..ranked.len() {
            assert_eq!(choose(ranked[best..].iter().rev()), Some(&ranked[best]));
        }
    }
}
