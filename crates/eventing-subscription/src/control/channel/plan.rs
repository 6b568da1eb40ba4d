//! Which channels can be deleted.

use reconcile_core::Meta;

use crate::model::metadata;

/// Who needs a channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    /// It carries a topic that an activated Subscription asks for.
    pub(super) wanted: bool,
    /// A Knative Subscription names it, whoever made that.
    pub(super) subscribed: bool,
}

/// Whether `channel` is ours and unused. Readiness plays no part, so a broken one is deleted like any other.
pub(super) fn is_garbage(channel: &Meta, usage: Usage) -> bool {
    metadata::is_managed(channel) && !channel.is_terminating() && !usage.wanted && !usage.subscribed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{channel, kyma_channel, time};

    const UNUSED: Usage = Usage { wanted: false, subscribed: false };

    #[test]
    fn a_channel_of_ours_that_nobody_wants_is_collected_whether_ready_or_not() {
        let mut channel = channel();
        assert!(is_garbage(&channel.meta, UNUSED));
        channel.meta.deletion_timestamp = Some(time(1));
        assert!(!is_garbage(&channel.meta, UNUSED), "it is deleted only once");
    }

    #[test]
    fn a_channel_is_spared_while_a_subscription_wants_it_or_a_stranger_subscribes() {
        assert!(!is_garbage(&channel().meta, Usage { wanted: true, ..UNUSED }));
        assert!(!is_garbage(&channel().meta, Usage { subscribed: true, ..UNUSED }));
    }

    #[test]
    fn a_channel_that_we_neither_made_nor_adopted_is_never_collected() {
        assert!(!is_garbage(&kyma_channel("ordercrea-x7k2p").meta, UNUSED));
    }
}
