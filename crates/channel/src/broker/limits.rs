//! The size limits of the brokers that run in this process.

use crate::model::storage::broker::BrokerError;

/// One in this many bytes of the total is kept for small topics, so that full channels stop no others.
const RESERVE_ONE_IN: u64 = 8;
/// The most that a small topic holds. It has room for an event of 64 KiB, which CloudEvents obliges us to take.
const SMALL_TOPIC: u64 = 64 * 1024 + 256;

/// A number of bytes for one topic, and one for all topics together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub topic: u64,
    pub total: u64,
}

impl Limits {
    /// Checks that an event of `cost` bytes fits into a topic that holds `used`, while all topics hold `total`.
    pub(super) fn admit(self, cost: u64, used: u64, total: u64) -> Result<(), BrokerError> {
        let total_limit = |topic_holds| match topic_holds {
            ..=SMALL_TOPIC => self.total,
            _ => self.total - self.total / RESERVE_ONE_IN,
        };
        if cost > self.topic.min(total_limit(cost)) {
            Err(BrokerError::TooLarge)
        } else if used + cost > self.topic || total + cost > total_limit(used + cost) {
            Err(BrokerError::Full)
        } else {
            Ok(())
        }
    }
}
