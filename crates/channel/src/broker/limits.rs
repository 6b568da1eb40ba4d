//! The size limits of the brokers that run in this process.
//!
//! Anyone may fill seven eighths of the total. The rest is a reserve, so that full channels stop no others.

use crate::model::storage::broker::BrokerError;

/// The most that a small topic holds. It has room for an event of 64 KiB, which CloudEvents obliges us to take.
const SMALL_TOPIC: u64 = 64 * 1024 + 256;
/// A namespace may always hold one in this many of the bytes that the others leave free.
const FLOOR_ONE_IN: u64 = 4;
/// The same for replacements, so that a namespace which has filled its floor can still finish its events.
const REPLACEMENT_FLOOR_ONE_IN: u64 = 3;

/// A number of bytes for one topic, and one for all topics together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub topic: u64,
    pub total: u64,
}

/// What is stored when an event comes for a topic.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Held {
    pub topic: u64,
    pub total: u64,
    /// Whether the event takes the place of one that was waiting, as a reply, a dead letter and a parked event do.
    pub is_replacement: bool,
}

impl Limits {
    /// How much of the total any topic may use.
    pub(super) fn shared(self) -> u64 {
        self.total - self.total / 8
    }

    /// Checks that an event of `cost` bytes fits. `in_namespace` gives the bytes of the topic's namespace, and is only
    /// called when the total is nearly full.
    pub(super) fn admit(self, cost: u64, held: Held, in_namespace: impl FnOnce() -> u64) -> Result<(), BrokerError> {
        // Each step leaves some of the reserve for the next: small topics, and then the floors of other namespaces.
        let total_limit = |topic_holds| match topic_holds {
            ..=SMALL_TOPIC => self.total - self.total / 32,
            _ if held.is_replacement => self.total - self.total / 16,
            _ => self.shared(),
        };
        let is_within_floor = || {
            let own = in_namespace();
            let one_in = if held.is_replacement { REPLACEMENT_FLOOR_ONE_IN } else { FLOOR_ONE_IN };
            own + cost <= self.total.saturating_sub(held.total.saturating_sub(own)) / one_in
        };
        if cost > self.topic.min(total_limit(cost)) {
            Err(BrokerError::TooLarge)
        } else if held.topic + cost <= self.topic
            && (held.total + cost <= total_limit(held.topic + cost) || is_within_floor())
        {
            Ok(())
        } else {
            Err(BrokerError::Full)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const LIMITS: Limits = Limits { topic: 1024 * MIB, total: 4096 * MIB };

    #[test]
    fn the_reserve_is_for_replacements_small_topics_and_other_namespaces() {
        // The event's size, what its topic, its namespace and all hold, whether it is a replacement, and whether it fits.
        let cases = [
            (MIB, [100, 3583, 3583], false, true),
            (MIB, [100, 3584, 3584], false, false),
            (MIB, [100, 3839, 3839], true, true),
            (MIB, [100, 3840, 3840], true, false),
            (MIB, [1024, 1024, 1024], true, false),
            (1000, [0, 3967, 3967], false, true),
            (1000, [0, 3968, 3968], false, false),
            (MIB, [127, 127, 3584 + 127], false, true),
            (MIB, [0, 128, 3584 + 128], false, false),
            (MIB, [24, 24, 4000 + 24], false, false),
            (MIB, [24, 24, 4000 + 24], true, true),
            (MIB, [32, 32, 4000 + 32], true, false),
            (MIB, [0, 0, 4092], false, true),
            (MIB, [0, 0, 4093], false, false),
            (1000, [0, 0, 5000], false, false),
        ];
        for (cost, mebibytes, is_replacement, fits) in cases {
            let [topic, namespace, total] = mebibytes.map(|held| held * MIB);
            let expected = if fits { Ok(()) } else { Err(BrokerError::Full) };
            assert_eq!(
                LIMITS.admit(cost, Held { topic, total, is_replacement }, || namespace),
                expected,
                "{mebibytes:?}"
            );
        }
    }

    #[test]
    fn fifteen_namespaces_that_take_all_they_can_leave_room_for_the_next() {
        let mut total = 0;
        for namespace in 0..16 {
            let mut own = 0;
            while LIMITS.admit(MIB, Held { total, ..Held::default() }, || own).is_ok() {
                (own, total) = (own + MIB, total + MIB);
            }
            assert!(own > 0 && total <= LIMITS.total, "namespace {namespace} holds {own} of {total}");
        }
    }
}
