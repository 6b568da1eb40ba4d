//! Which channel carries a topic, when several are labelled with it.

use std::{borrow::Borrow, cmp::Ordering};

use reconcile_core::Meta;

use super::metadata;
use crate::api::knative::Channel;

/// Picks among the channels that are labelled with one topic. The reconciler and every replica's
/// publisher must agree, and a newcomer must not displace the channel in use.
pub(crate) fn choose<C: Borrow<Channel>>(candidates: impl IntoIterator<Item = C>) -> Option<C> {
    candidates.into_iter().min_by(|one, other| precedence(&one.borrow().meta, &other.borrow().meta))
}

fn precedence(one: &Meta, other: &Meta) -> Ordering {
    let rank = |meta: &Meta| (meta.is_terminating(), !metadata::is_managed(meta), meta.creation_timestamp.clone());
    rank(one).cmp(&rank(other)).then_with(|| one.name.cmp(&other.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{channel, kyma_channel, time};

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
